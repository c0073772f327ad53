//! Integers as polynomials, which are congruent to them modulo 2^64.

use std::cell::RefCell;
use std::collections::BTreeMap;

use hetc_dialects::{Builder, Kind, Loop, Op, Type, Value};
use indexmap::{IndexMap, IndexSet};

use super::sizes::Sizes;
use crate::analysis::linear::Ranges;

/// A product with more terms than this is no index, and stays an atom.
const MAX_TERMS: usize = 32;
const MAX_DEGREE: usize = 8;

/// A product of atoms, as their count and their sorted numbers. Multiplying keeps this order.
type Monomial = (usize, Vec<usize>);

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Polynomial(BTreeMap<Monomial, i64>);

/// Numbers the atoms. Those that are defined inside `scope` *vary*.
pub struct Algebra {
    scope: Op,
    sizes: Sizes,
    ranges: Ranges,
    atoms: RefCell<IndexSet<Value>>,
    known: RefCell<IndexMap<(Value, bool), Polynomial>>,
}

impl Polynomial {
    pub fn constant(value: i64) -> Self {
        Self::default().plus(&Self::term(Vec::new(), 1), value)
    }

    /// `self + other * factor`.
    pub fn plus(mut self, other: &Self, factor: i64) -> Self {
        for (monomial, coefficient) in &other.0 {
            let sum = self.0.entry(monomial.clone()).or_default();
            *sum = sum.wrapping_add(coefficient.wrapping_mul(factor));
        }
        self.0.retain(|_, coefficient| *coefficient != 0);
        self
    }

    pub fn as_constant(&self) -> Option<i64> {
        (self.degree() == 0).then(|| self.0.values().sum())
    }

    pub fn degree(&self) -> usize {
        self.0.last_key_value().map_or(0, |(monomial, _)| monomial.0)
    }

    /// From the lowest to the leading one.
    pub fn terms(&self) -> impl DoubleEndedIterator<Item = Self> {
        self.0.iter().map(|(monomial, coefficient)| Self::term(monomial.1.clone(), *coefficient))
    }

    pub fn leading_coefficient(&self) -> i64 {
        self.0.last_key_value().map_or(0, |(_, coefficient)| *coefficient)
    }

    /// The quotient and the remainder, for a divisor whose leading coefficient is positive.
    pub fn divide(&self, divisor: &Self) -> (Self, Self) {
        let (mut quotient, mut rest) = (Self::default(), self.clone());
        let Some(((_, leading), scale)) = divisor.0.last_key_value().filter(|term| *term.1 > 0) else {
            return (quotient, rest);
        };
        let share = |((_, atoms), coefficient): (&Monomial, &i64)| {
            let mut atoms = atoms.clone();
            for atom in leading {
                atoms.remove(atoms.iter().position(|own| own == atom)?);
            }
            (coefficient / scale != 0).then(|| Self::term(atoms, coefficient / scale))
        };
        for _ in 0..MAX_TERMS {
            let Some(term) = rest.0.iter().rev().find_map(share) else { break };
            (rest, quotient) = (rest.plus(&term.times(divisor), -1), quotient.plus(&term, 1));
        }
        (quotient, rest)
    }

    pub fn divide_exactly(&self, divisor: &Self) -> Option<Self> {
        let (quotient, rest) = self.divide(divisor);
        rest.0.is_empty().then_some(quotient)
    }

    fn term(mut atoms: Vec<usize>, coefficient: i64) -> Self {
        atoms.sort_unstable();
        Self([((atoms.len(), atoms), coefficient)].into())
    }

    fn times(&self, other: &Self) -> Self {
        let pairs = self.0.iter().flat_map(|x| other.0.iter().map(move |y| (x, y)));
        pairs.fold(Self::default(), |sum, (((_, x), scale), ((_, y), factor))| {
            sum.plus(&Self::term([&x[..], y].concat(), *scale), *factor)
        })
    }
}

impl Algebra {
    pub fn new(scope: Op, sizes: Sizes) -> Self {
        Self { scope, sizes, ranges: Ranges::default(), atoms: RefCell::default(), known: RefCell::default() }
    }

    /// After the code has changed.
    pub fn forget(&mut self) {
        (self.ranges, self.known) = Default::default();
    }

    pub fn of(&self, value: Value) -> Polynomial {
        self.expand(value, false)
    }

    /// What the value would be if narrow arithmetic did not wrap. Only a guess may rest on it.
    pub fn nominal(&self, value: Value) -> Polynomial {
        self.expand(value, true)
    }

    pub fn varies(&self, value: Value) -> bool {
        value.is_defined_inside(self.scope)
    }

    pub fn atoms(&self, polynomial: &Polynomial) -> IndexSet<Value> {
        polynomial.0.keys().flat_map(|monomial| &monomial.1).map(|atom| self.atoms.borrow()[*atom]).collect()
    }

    /// What multiplies each varying atom, unless two of them multiply each other.
    pub fn strides(&self, polynomial: &Polynomial) -> Option<Vec<(Value, Polynomial)>> {
        let stride = |atom: Value| {
            let stride = polynomial.divide(&self.atom(atom)).0;
            (!self.atoms(&stride).iter().any(|factor| self.varies(*factor))).then_some((atom, stride))
        };
        self.atoms(polynomial).into_iter().filter(|atom| self.varies(*atom)).map(stride).collect()
    }

    /// The ends of the loops whose counters the polynomial depends on.
    pub fn loop_ends(&self, polynomial: &Polynomial) -> IndexSet<Value> {
        let (mut atoms, mut ends, mut next) = (self.atoms(polynomial), IndexSet::new(), 0);
        while let Some(atom) = atoms.get_index(next).copied().filter(|_| next < MAX_TERMS) {
            next += 1;
            let found = match (Loop::counting(atom), atom.definition()) {
                _ if !self.varies(atom) => continue,
                (Some((_, trips)), _) => trips.defined_by(Kind::Trips).map_or(vec![trips], Op::operands),
                (_, op) => {
                    let inputs = op.filter(|op| op.kind().is_pure()).map(Op::operands).unwrap_or_default();
                    atoms.extend(inputs.into_iter().flat_map(|input| self.atoms(&self.nominal(input))));
                    continue;
                }
            };
            atoms.extend(found.iter().flat_map(|end| self.atoms(&self.nominal(*end))));
            ends.extend(found);
        }
        ends
    }

    /// Computes a polynomial that has [`Algebra::strides`]: what varies with `inside`, and the rest before the scope.
    pub fn emit(&self, polynomial: &Polynomial, inside: Builder) -> Value {
        let (mut fixed, mut sum) = (polynomial.clone(), None);
        for (atom, stride) in self.strides(polynomial).unwrap_or_default() {
            fixed = fixed.plus(&stride.times(&self.atom(atom)), -1);
            let term = inside.times(inside.convert(Kind::ExtSI, atom, Type::i64()), self.emit_fixed(&stride));
            sum = Some(sum.map_or(term, |sum| inside.plus(sum, term)));
        }
        let fixed = self.emit_fixed(&fixed);
        sum.map_or(fixed, |sum| inside.plus(sum, fixed))
    }

    /// Prefers the program's own value, of which its checks and loops speak.
    pub fn emit_fixed(&self, polynomial: &Polynomial) -> Value {
        let is_it = |((value, is_nominal), known): &(&(Value, bool), &Polynomial)| {
            !is_nominal && *known == polynomial && value.ty() == Type::i64() && !self.varies(*value)
        };
        let b = Builder::before(self.scope);
        let term = |((_, atoms), coefficient): (&Monomial, &i64)| {
            let factors = atoms.iter().map(|atom| b.convert(Kind::ExtSI, self.atoms.borrow()[*atom], Type::i64()));
            b.times(b.product(&factors.collect::<Vec<_>>()), b.i64(*coefficient))
        };
        let own = self.known.borrow().iter().find(is_it).map(|((value, _), _)| *value);
        own.unwrap_or_else(|| polynomial.0.iter().rev().map(term).fold(b.i64(0), |sum, term| b.plus(sum, term)))
    }

    fn atom(&self, value: Value) -> Polynomial {
        Polynomial::term(vec![self.atoms.borrow_mut().insert_full(value).0], 1)
    }

    fn expand(&self, value: Value, is_nominal: bool) -> Polynomial {
        if let Some(known) = self.known.borrow().get(&(value, is_nominal)) {
            return known.clone();
        }
        // A size may be checked against a product of itself.
        self.known.borrow_mut().insert((value, is_nominal), self.atom(value));
        let (form, part) = (self.ranges.expansion(value), |value| self.expand(value, is_nominal));
        let is_open = is_nominal || value.ty() == Type::i64();
        let found = match value.definition().map(|op| (op, op.kind())) {
            _ if !is_open => None,
            _ if form.coefficient(value) == 0 => {
                let constant = Polynomial::constant(form.constant);
                Some(form.terms.iter().fold(constant, |sum, (atom, factor)| sum.plus(&part(*atom), *factor)))
            }
            Some((op, Kind::MulI)) => Some(part(op.operand(0)).times(&part(op.operand(1)))),
            Some((op, Kind::ExtUI)) if is_nominal => Some(part(op.operand(0))),
            Some((_, Kind::Size)) => self.sizes.declared(value).map(part),
            _ => None,
        };
        let found = found.filter(|it| it.0.len() <= MAX_TERMS && it.degree() <= MAX_DEGREE);
        let found = found.unwrap_or_else(|| self.atom(value));
        self.known.borrow_mut().insert((value, is_nominal), found.clone());
        found
    }
}
