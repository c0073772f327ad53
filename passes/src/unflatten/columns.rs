//! Shows that each part of a flat index is within its axis: by a proof, or else by a test in the guard.

use hetc_dialects::{Block, Builder, Kind, Op, Predicate, Type, Value};
use indexmap::IndexSet;

use super::after;
use super::guard::Guard;
use super::polynomial::Polynomial;
use crate::analysis::bounds::{Bounds, can_bound};
use crate::analysis::effects::{between, slice};

#[derive(Clone)]
pub struct Index {
    pub flat: Value,
    /// The accesses that use it, and its checks.
    pub sites: Vec<Op>,
    /// What remains to be divided.
    pub rows: Polynomial,
    /// The innermost first.
    pub parts: Vec<Value>,
    /// Whether only the guard keeps a column within its row.
    pub is_tested: bool,
}

impl Index {
    pub fn new(flat: Value, sites: Vec<Op>, guard: &Guard) -> Self {
        Self { flat, sites, rows: guard.algebra.of(flat), parts: Vec::new(), is_tested: false }
    }

    /// `length` is the pitch's value.
    pub fn divide(&self, pitch: &Polynomial, length: Value, may_test: bool, guard: &mut Guard) -> Option<Self> {
        let (rows, column) = self.rows.divide(pitch);
        guard.algebra.strides(&rows).and(guard.algebra.strides(&column))?;
        let ends = guard.algebra.loop_ends(&self.rows);
        ends.iter().for_each(|end| guard.limit(&guard.algebra.nominal(*end), false));
        let with = |rows, part, is_tested: bool| Self {
            rows,
            parts: [&self.parts[..], &[part]].concat(),
            is_tested: is_tested || self.is_tested,
            ..self.clone()
        };
        // In `i * n + n - 1 - j`, the second `n` belongs to the column.
        for carry in [0, -1, 1] {
            let part = self.value_of(&column.clone().plus(pitch, -carry), guard);
            if self.proves(Predicate::Ult, part, length, guard) {
                return Some(with(rows.plus(&Polynomial::constant(carry), 1), part, false));
            }
        }
        may_test.then_some(())?;
        let (rows, column) = share_out_offset(rows, column, length, guard);
        let part = self.value_of(&column, guard);
        guard.is_doubtful = true;
        self.test(part, &column, length, guard).then(|| with(rows, part, true))
    }

    pub fn confine_rows(&mut self, size: Value, guard: &mut Guard) -> bool {
        let part = self.value_of(&self.rows, guard);
        self.parts.push(part);
        self.proves(Predicate::Ult, part, size, guard) || self.test(part, &self.rows, size, guard)
    }

    /// Builds on the source's own expression where there is one, since other passes compare values.
    fn value_of(&self, part: &Polynomial, guard: &Guard) -> Value {
        let algebra = &guard.algebra;
        if !algebra.atoms(part).iter().any(|atom| algebra.varies(*atom)) {
            return algebra.emit_fixed(part);
        }
        let own = slice(self.flat, guard.branch).into_iter().flat_map(Op::operands);
        let near = own
            .filter(|value| value.ty() == Type::i64())
            .filter_map(|value| Some((value, part.clone().plus(&algebra.of(value), -1).as_constant()?)));
        match near.min_by_key(|(_, distance)| distance.unsigned_abs()) {
            Some((value, distance)) => after(self.flat).plus(value, guard.b.i64(distance)),
            None => algebra.emit(part, after(self.flat)),
        }
    }

    fn proves(&self, predicate: Predicate, lhs: Value, rhs: Value, guard: &mut Guard) -> bool {
        let claim = Builder::before(self.sites[0]).compare(predicate, lhs, rhs);
        let blocks: IndexSet<Block> = self.sites.iter().map(|site| site.parent_block()).collect();
        blocks.into_iter().all(|block| guard.facts_in(block).proves(claim))
    }

    /// Has the guard test what cannot be proved, unless that is sure to fail.
    fn test(&self, value: Value, part: &Polynomial, size: Value, guard: &mut Guard) -> bool {
        let (b, branch) = (guard.b, guard.branch);
        let is_conditional = self.sites.iter().all(|site| between(*site, branch).any(|it| it.kind() == Kind::If));
        let mut bounds = Bounds::new(b, branch);
        let mut ends = || can_bound(value, branch).then(|| bounds.of(value));
        let mut tests = Vec::new();
        if !self.proves(Predicate::Sle, b.i64(0), value, guard) {
            tests.push(ends().map(|(least, _)| b.compare(Predicate::Sle, b.i64(0), least)));
        }
        if !self.proves(Predicate::Slt, value, size, guard) {
            // Bounds know nothing of `if i + 1 < m`, or of a selection.
            let is_needed = is_conditional || !can_bound(value, branch);
            let mut limits = guard.algebra.loop_ends(part).into_iter().filter(|end| !end.is_defined_inside(branch));
            tests.push(match limits.find(|end| is_needed && self.proves(Predicate::Slt, value, *end, guard)) {
                Some(limit) => Some(b.compare(Predicate::Sle, limit, size)),
                None => ends().map(|(_, greatest)| b.less(greatest, size)),
            });
        }
        let facts = guard.facts_in(branch.block(0));
        let may_pass = |test: Option<Value>| test.filter(|test| !facts.proves(b.invert(*test)));
        let Some(tests) = tests.into_iter().map(may_pass).collect::<Option<Vec<_>>>() else { return false };
        guard.is_doubtful |= is_conditional && !tests.is_empty();
        tests.into_iter().chain([bounds.are_valid]).for_each(|test| guard.test(test));
        true
    }
}

/// A fixed term that has nothing to do with the column's loops is where the rows start: so many rows and columns in.
fn share_out_offset(rows: Polynomial, column: Polynomial, length: Value, guard: &Guard) -> (Polynomial, Polynomial) {
    let (b, algebra) = (guard.b, &guard.algebra);
    let related: Vec<_> =
        algebra.loop_ends(&column).iter().flat_map(|end| algebra.atoms(&algebra.nominal(*end))).collect();
    let is_offset = |term: &Polynomial| {
        term.degree() > 0 && algebra.atoms(term).iter().all(|atom| !algebra.varies(*atom) && !related.contains(atom))
    };
    let offset = column.terms().filter(is_offset).fold(Polynomial::default(), |sum, term| sum.plus(&term, 1));
    let [down, across] =
        [Kind::DivSI, Kind::RemSI].map(|kind| algebra.of(b.binary(kind, algebra.emit_fixed(&offset), length)));
    match offset.as_constant() {
        Some(_) => (rows, column),
        None => (rows.plus(&down, 1), column.plus(&offset, -1).plus(&across, 1)),
    }
}
