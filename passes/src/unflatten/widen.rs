//! Computes indices of 32 bits in 64, where the guard shows that they do not wrap. The analyses know only those.

use std::collections::HashMap;

use hetc_dialects::{Builder, Kind, Op, Predicate, Type, Value};
use indexmap::IndexSet;

use super::after;
use super::guard::Guard;
use crate::analysis::bounds::{Bounds, can_bound, is_loop_variable};
use crate::analysis::effects::holds;
use crate::analysis::facts::conjuncts;
use crate::analysis::linear::{Interval, Ranges};

const MAX_DEPTH: u32 = 12;
/// A greater factor belongs to a hash, which is meant to wrap.
const MAX_FACTOR: u64 = 1 << 24;

const SIGNED: Interval = Interval { low: i32::MIN as i128, high: i32::MAX as i128 };
const UNSIGNED: Interval = Interval { low: 0, high: u32::MAX as i128 };

struct Widening<'a> {
    guard: &'a mut Guard,
    known: HashMap<Value, Value>,
}

/// Widens the ends of loops, outer ones first, since they bound all else. Returns whether any changed.
pub fn ranges(guard: &mut Guard) -> bool {
    let ranges = guard.ops().into_iter().filter(|op| op.kind() == Kind::Trips);
    let has_changed = sums(guard, ranges.flat_map(Op::operands).collect());
    guard.algebra.forget();
    has_changed
}

/// Returns whether any index changed.
pub fn indices(guard: &mut Guard) -> bool {
    let has_changed = sums(guard, guard.accesses().into_iter().flat_map(|access| access.address.indices).collect());
    if has_changed {
        let branches = guard.ops().into_iter().filter(|op| op.kind() == Kind::If && holds(*op, &[Kind::Store]));
        let conditions: IndexSet<_> = branches.flat_map(|op| conjuncts(op.operand(0), true)).map(|it| it.0).collect();
        conditions.into_iter().filter_map(|it| it.defined_by(Kind::CmpI)).for_each(|test| comparison(guard, test));
    }
    guard.algebra.forget();
    has_changed
}

/// Widens the narrow terms of these values. Returns whether there were any.
fn sums(guard: &mut Guard, values: Vec<Value>) -> bool {
    let (mut parts, mut next, mut has_changed): (IndexSet<_>, _, _) = (values.into_iter().collect(), 0, false);
    let mut extensions = Vec::new();
    while let Some(part) = parts.get_index(next).copied() {
        next += 1;
        match part.definition().filter(|_| guard.algebra.varies(part)).map(|op| (op, op.kind())) {
            Some((op, Kind::AddI | Kind::SubI | Kind::MulI)) => parts.extend(op.operands()),
            Some((op, Kind::ExtSI | Kind::ExtUI)) if op.operand(0).ty().bits() == 32 => extensions.push(op),
            _ => {}
        }
    }
    for op in extensions {
        let range = if op.kind() == Kind::ExtSI { SIGNED } else { UNSIGNED };
        has_changed |= widened(guard, [op.operand(0)], range).map(|wide| op.replace_with(&wide)).is_some();
    }
    has_changed
}

/// A test that picks the iterations which store must speak of the same numbers as their indices.
fn comparison(guard: &mut Guard, test: Op) {
    use Predicate::*;
    let (operands, predicate) = ([test.operand(0), test.operand(1)], Predicate::of(test));
    let range = if matches!(predicate, Ult | Ule | Ugt | Uge) { UNSIGNED } else { SIGNED };
    let suits = operands[0].ty() == Type::int(32)
        && guard.algebra.varies(test.result(0))
        && cannot_wrap(guard, test, MAX_DEPTH);
    if suits && let Some([x, y]) = widened(guard, operands, range) {
        let signed = match predicate {
            Ult => Slt,
            Ule => Sle,
            Ugt => Sgt,
            Uge => Sge,
            other => other,
        };
        test.replace_with(&[Builder::before(test).compare(signed, x, y)]);
    }
}

/// Whether the operands are made of natural loop variables and masks, by bits and remainders alone. What is meant to
/// wrap, such as a hash or a negative number read as unsigned, would fail the guard.
fn cannot_wrap(guard: &Guard, op: Op, depth: u32) -> bool {
    let is_safe = |source: Op| match source.kind() {
        Kind::AndI | Kind::OrI | Kind::XorI | Kind::RemSI => depth > 0 && cannot_wrap(guard, source, depth - 1),
        Kind::TruncI => {
            is_loop_variable(source.operand(0), guard.branch) && Ranges::default().interval(source.operand(0)).low >= 0
        }
        _ => false,
    };
    let is_given = |operand: Value| !guard.algebra.varies(operand) || is_bitwise(&op) && is_fixed(operand, op);
    op.operands().into_iter().all(|operand| is_given(operand) || operand.definition().is_some_and(is_safe))
}

/// Such an operation keeps within the range of its operands.
fn is_bitwise(op: &Op) -> bool {
    matches!(op.kind(), Kind::AndI | Kind::OrI | Kind::XorI)
}

fn is_fixed(value: Value, user: Op) -> bool {
    user.ancestors().find(|outer| outer.kind().is_loop()).is_none_or(|nest| !value.is_defined_inside(nest))
}

fn widened<const N: usize>(guard: &mut Guard, narrow: [Value; N], range: Interval) -> Option<[Value; N]> {
    let widen = |guard: &mut Guard| {
        let mut widening = Widening { guard, known: HashMap::new() };
        let wide: Option<Vec<_>> = narrow.iter().map(|it| widening.exact(*it, range, MAX_DEPTH)).collect();
        wide.and_then(|wide| wide.try_into().ok()).ok_or(())
    };
    guard.attempt(widen).ok()
}

impl Widening<'_> {
    /// The value, read as a number in this range.
    fn exact(&mut self, narrow: Value, range: Interval, depth: u32) -> Option<Value> {
        let (b, branch) = (self.guard.b, self.guard.branch);
        let extension = if range == SIGNED { Kind::ExtSI } else { Kind::ExtUI };
        if !narrow.is_defined_inside(branch) {
            return Some(b.convert(extension, narrow, Type::i64()));
        }
        if let Some(op) = narrow.definition().filter(is_bitwise)
            && depth > 0
            && cannot_wrap(self.guard, op, depth)
        {
            let [x, y] = [0, 1].map(|position| match op.operand(position) {
                mask if is_fixed(mask, op) => Some(after(mask).convert(extension, mask, Type::i64())),
                other => self.exact(other, range, depth - 1),
            });
            return Some(after(narrow).binary(op.kind(), x?, y?));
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
