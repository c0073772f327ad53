//! The conditions under which a nest's fast copy means the same as the nest.

use std::collections::HashMap;
use std::rc::Rc;

use hetc_abi::MAX_ARRAY_SIZE;
use hetc_dialects::par::Access;
use hetc_dialects::{Attr, Block, Builder, Kind, Loop, Op, Predicate, Value};

use super::PROVISO;
use super::polynomial::{Algebra, Polynomial};
use super::sizes::Sizes;
use crate::analysis::facts::Facts;
use crate::analysis::linear::{Interval, Ranges};
use crate::hoist_checks::Versions;

pub struct Guard {
    pub branch: Op,
    /// Stands before the branch.
    pub b: Builder,
    pub algebra: Algebra,
    /// Whether a correct program of an ordinary size may well fail it.
    pub is_doubtful: bool,
    /// What the analyses should know in the fast copy, and what they need not.
    facts: Vec<Value>,
    tests: Vec<Value>,
    ranges: Ranges,
    limited: Vec<(Value, i128)>,
    known: HashMap<Block, Rc<Facts>>,
    divisions: HashMap<(Value, Polynomial), Division>,
}

/// A count, seen as rows.
#[derive(Clone, Copy)]
pub struct Division {
    pub rows: Value,
    pub pitch: Value,
    /// Whether the program's own arithmetic says that nothing is left over.
    pub is_declared: bool,
    is_exact: Value,
}

impl Guard {
    pub fn new(branch: Op, sizes: Sizes) -> Self {
        Self {
            branch,
            b: Builder::before(branch),
            algebra: Algebra::new(branch, sizes),
            is_doubtful: false,
            facts: Vec::new(),
            tests: Vec::new(),
            ranges: Ranges::default(),
            limited: Vec::new(),
            known: HashMap::new(),
            divisions: HashMap::new(),
        }
    }

    /// All of the fast copy.
    pub fn ops(&self) -> Vec<Op> {
        self.branch.block(0).iter().flat_map(Op::with_descendants).collect()
    }

    pub fn accesses(&self) -> Vec<Access> {
        self.ops().into_iter().filter_map(Access::of).collect()
    }

    /// Takes back the conditions of a step that gives up.
    pub fn attempt<T, E>(&mut self, step: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let (facts, tests, limited) = (self.facts.len(), self.tests.len(), self.limited.len());
        let was_doubtful = self.is_doubtful;
        step(self).inspect_err(|_| {
            self.facts.truncate(facts);
            self.tests.truncate(tests);
            self.limited.truncate(limited);
            self.known.clear();
            self.is_doubtful = was_doubtful;
        })
    }

    pub fn assume(&mut self, fact: Value) {
        self.facts.push(fact);
        self.known.clear();
    }

    pub fn test(&mut self, test: Value) {
        self.tests.push(test);
    }

    /// Keeps the fixed atoms of a polynomial so small that sums of them do not wrap.
    pub fn limit(&mut self, polynomial: &Polynomial, are_natural: bool) {
        for atom in self.algebra.atoms(polynomial) {
            let high = match atom.ty().bits() {
                _ if self.algebra.varies(atom) => continue,
                64 => MAX_ARRAY_SIZE.into(),
                32 => 1 << 28,
                _ => continue,
            };
            let low = if are_natural { 0 } else { -high };
            let is_known = self.ranges.interval(atom).is_within(Interval { low, high })
                || self.limited.iter().any(|known| known.0 == atom && known.1 >= low);
            if !is_known {
                let (b, [least, most]) = (self.b, [low, high].map(|end| self.b.int(atom.ty(), end as i64)));
                self.assume(b.and(b.compare(Predicate::Sle, least, atom), b.compare(Predicate::Sle, atom, most)));
                self.limited.push((atom, low));
            }
        }
    }

    /// For a count within the limit on arrays. Unless `is_exact` or declared so, the rows may leave some over.
    pub fn divide(&mut self, count: Value, pitch: &Polynomial, is_exact: bool) -> Division {
        let declared = self.declared_rows(count, pitch);
        let (b, algebra) = (self.b, &self.algebra);
        let division = *self.divisions.entry((count, pitch.clone())).or_insert_with(|| {
            let pitch = algebra.emit_fixed(pitch);
            let (whole, is_multiple) = (b.quotient(count, pitch), b.equal(b.remainder(count, pitch), b.i64(0)));
            let rows = declared.as_ref().map_or_else(|| b.unary(Kind::Size, whole), |rows| algebra.emit_fixed(rows));
            let is_exact = if declared.is_some() { b.and(is_multiple, b.equal(whole, rows)) } else { is_multiple };
            Division { rows, pitch, is_declared: declared.is_some(), is_exact }
        });
        for size in [pitch].into_iter().chain(&declared) {
            self.limit(size, size.terms().filter(|term| term.degree() > 0).count() == 1);
        }
        let (least, most) = (b.less(b.i64(0), division.pitch), b.less(division.pitch, b.i64(MAX_ARRAY_SIZE + 1)));
        self.assume(b.and(least, most));
        if is_exact || division.is_declared {
            self.test(division.is_exact);
            self.is_doubtful |= !division.is_declared;
        }
        division
    }

    pub fn declared_rows(&self, count: Value, pitch: &Polynomial) -> Option<Polynomial> {
        let pitch = self.algebra.nominal(self.algebra.emit_fixed(pitch));
        self.algebra.nominal(count).divide_exactly(&pitch)
    }

    pub fn leaves_nothing_over(&self, division: &Division) -> bool {
        self.tests.contains(&division.is_exact)
    }

    /// What holds throughout a block of the fast copy, by the facts so far.
    pub fn facts_in(&mut self, block: Block) -> Rc<Facts> {
        if self.known.is_empty() {
            self.branch.set_operand(0, self.b.all(self.facts.iter().copied()));
        }
        self.known.entry(block).or_insert_with(|| Facts::at(block.first().expect("a terminator")).into()).clone()
    }

    /// Tells the user, in the verdicts of the loops that move along these strides, what they rest on.
    pub fn note_proviso(&self, index: &Polynomial, proviso: &str) {
        let counters = self.algebra.atoms(index).into_iter().filter(|atom| self.algebra.varies(*atom));
        counters.filter_map(Loop::counting).for_each(|(found, _)| found.op().set_attr(PROVISO, Attr::string(proviso)));
    }

    /// Returns the branch's condition.
    pub fn finish(&self) -> Value {
        Versions::set_test(self.branch, self.b.all(self.facts.iter().copied()), &self.tests);
        self.branch.operand(0)
    }
}
