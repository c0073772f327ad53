//! Computes indices of 32 bits in 64, where the guard shows that they do not wrap. The analyses know only those.

use std::collections::HashMap;

use hetc_dialects::{Kind, Op, Predicate, Type, Value};
use indexmap::IndexSet;

use super::after;
use super::guard::Guard;
use crate::analysis::bounds::{Bounds, can_bound};
use crate::analysis::linear::Interval;

const MAX_DEPTH: u32 = 12;
/// A greater factor belongs to a hash, which is meant to wrap.
const MAX_FACTOR: u64 = 1 << 24;

const SIGNED: Interval = Interval { low: i32::MIN as i128, high: i32::MAX as i128 };
const UNSIGNED: Interval = Interval { low: 0, high: u32::MAX as i128 };

struct Widening<'a> {
    guard: &'a mut Guard,
    known: HashMap<Value, Value>,
}

/// Returns whether any index changed.
pub fn indices(guard: &mut Guard) -> bool {
    let mut parts: IndexSet<_> = guard.accesses().into_iter().flat_map(|access| access.address.indices).collect();
    let (mut next, mut has_changed) = (0, false);
    while let Some(part) = parts.get_index(next).copied() {
        next += 1;
        let Some(op) = part.definition().filter(|_| guard.algebra.varies(part)) else { continue };
        match op.kind() {
            Kind::AddI | Kind::SubI | Kind::MulI => parts.extend(op.operands()),
            Kind::ExtSI | Kind::ExtUI if op.operand(0).ty().bits() == 32 => {
                let range = if op.kind() == Kind::ExtSI { SIGNED } else { UNSIGNED };
                let widen = |guard: &mut Guard| {
                    Widening { guard, known: HashMap::new() }.exact(op.operand(0), range, MAX_DEPTH).ok_or(())
                };
                has_changed |= guard.attempt(widen).map(|wide| op.replace_with(&[wide])).is_ok();
            }
            _ => {}
        }
    }
    guard.algebra.forget();
    has_changed
}

impl Widening<'_> {
    /// The value, read as a number in this range.
    fn exact(&mut self, narrow: Value, range: Interval, depth: u32) -> Option<Value> {
        let (b, branch) = (self.guard.b, self.guard.branch);
        if !narrow.is_defined_inside(branch) {
            return Some(b.convert(if range == SIGNED { Kind::ExtSI } else { Kind::ExtUI }, narrow, Type::i64()));
        }
        let wide = self.congruent(narrow, depth).filter(|wide| can_bound(*wide, branch))?;
        if !self.guard.facts_in(narrow.block()).ranges.interval(wide).is_within(range) {
            let mut bounds = Bounds::new(b, branch);
            let ((least, greatest), [low, high]) =
                (bounds.of(wide), [range.low, range.high].map(|it| b.i64(it as i64)));
            let tests = [b.compare(Predicate::Sle, low, least), b.compare(Predicate::Sle, greatest, high)];
            self.guard.test(b.and(b.all(tests), bounds.are_valid));
            // Bounds know nothing of `if j > 0`.
            self.guard.is_doubtful |= range == UNSIGNED && narrow.block().owner().kind() == Kind::If;
        }
        Some(wide)
    }

    /// A value with the same low bits.
    fn congruent(&mut self, narrow: Value, depth: u32) -> Option<Value> {
        if let Some(known) = self.known.get(&narrow) {
            return Some(*known);
        }
        let varies = self.guard.algebra.varies(narrow);
        let b = if varies { after(narrow) } else { self.guard.b };
        let op = narrow.definition().filter(|_| depth > 0);
        let is_hash = |op: Op| op.operand(1).as_int().is_some_and(|factor| factor.unsigned_abs() > MAX_FACTOR);
        let wide = match op.map(|op| (op, op.kind())) {
            Some((op, Kind::TruncI)) if op.operand(0).ty() == Type::i64() => op.operand(0),
            Some((op, kind @ (Kind::AddI | Kind::SubI | Kind::MulI))) if !is_hash(op) => {
                b.binary(kind, self.congruent(op.operand(0), depth - 1)?, self.congruent(op.operand(1), depth - 1)?)
            }
            Some((op, kind @ (Kind::MinSI | Kind::MaxSI | Kind::DivSI | Kind::RemSI))) if varies => {
                let [x, y] = [0, 1].map(|position| self.exact(op.operand(position), SIGNED, depth - 1));
                b.binary(kind, x?, y?)
            }
            _ if varies && !narrow.is_constant() => return None,
            _ => b.convert(Kind::ExtSI, narrow, Type::i64()),
        };
        self.known.insert(narrow, wide);
        Some(wide)
    }
}
