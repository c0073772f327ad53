//! Integer values as linear forms and intervals.
//!
//! Arithmetic wraps, so a value's *expansion* is only congruent to it. The expansion is *exact* when its
//! interval fits the type. An *atom* is a value that is not expanded, read as a signed number.

mod induction;

use std::cell::RefCell;
use std::collections::HashMap;

use hetc_abi::MAX_ARRAY_SIZE;
use hetc_dialects::{Builder, Kind, Loop, Op, Type, Value};
pub use induction::{Induction, start_and_next};

use crate::marks;

/// A longer sum is no index, and stays an atom.
const MAX_TERMS: usize = 12;

#[derive(Clone, Debug, Default)]
pub struct Linear {
    pub constant: i64,
    pub terms: Vec<(Value, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub low: i128,
    pub high: i128,
}

/// Intervals at one point of the program.
#[derive(Default)]
pub struct Ranges {
    refined: HashMap<Value, Interval>,
    intervals: RefCell<HashMap<Value, Interval>>,
    expansions: RefCell<HashMap<Value, Linear>>,
}

impl Linear {
    pub fn atom(value: Value) -> Self {
        Self { constant: 0, terms: vec![(value, 1)] }
    }

    pub fn coefficient(&self, atom: Value) -> i64 {
        self.terms.iter().find(|term| term.0 == atom).map_or(0, |term| term.1)
    }

    /// `self + other * factor`.
    pub fn plus(mut self, other: &Self, factor: i64) -> Self {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        for (atom, coefficient) in &other.terms {
            let added = coefficient.wrapping_mul(factor);
            match self.terms.iter_mut().find(|term| term.0 == *atom) {
                Some(term) => term.1 = term.1.wrapping_add(added),
                None => self.terms.push((*atom, added)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// Builds the form's value as an `i64`, where its atoms are at hand.
    pub fn evaluate(&self, b: Builder) -> Value {
        self.evaluate_with(b, |atom| atom)
    }

    /// The same, with other values for its atoms.
    pub fn evaluate_with(&self, b: Builder, value_of: impl Fn(Value) -> Value) -> Value {
        let term = |(atom, factor): &(Value, i64)| {
            b.times(b.convert(Kind::ExtSI, value_of(*atom), Type::i64()), b.i64(*factor))
        };
        // With the constant last, neighbouring indices share the rest.
        b.plus(self.terms.iter().fold(b.i64(0), |sum, it| b.plus(sum, term(it))), b.i64(self.constant))
    }

    pub fn interval(&self, of_atom: impl Fn(Value) -> Interval) -> Interval {
        self.terms.iter().fold(Interval::point(self.constant.into()), |sum, (atom, coefficient)| {
            let term = of_atom(*atom).times(Interval::point((*coefficient).into()));
            Interval { low: sum.low.saturating_add(term.low), high: sum.high.saturating_add(term.high) }
        })
    }
}

impl Interval {
    pub fn point(value: i128) -> Self {
        Self { low: value, high: value }
    }

    pub fn of_type(ty: Type) -> Self {
        let high = i128::MAX >> (128 - ty.bits().min(128));
        Self { low: -high - 1, high }
    }

    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    /// Code that never runs can have contradictory facts; any interval serves there.
    pub fn meet(self, other: Self) -> Self {
        let met = Self { low: self.low.max(other.low), high: self.high.min(other.high) };
        if met.low <= met.high { met } else { self }
    }

    pub fn times(self, other: Self) -> Self {
        let corners = [self.low, self.high].map(|x| [x.saturating_mul(other.low), x.saturating_mul(other.high)]);
        let corners = corners.as_flattened().iter().copied();
        Self { low: corners.clone().fold(i128::MAX, i128::min), high: corners.fold(i128::MIN, i128::max) }
    }
}

impl Ranges {
    pub fn refine(&mut self, value: Value, bound: Interval) {
        let (old, new) = (self.interval(value), self.interval(value).meet(bound));
        if new == old {
            return;
        }
        let form = self.exact(value);
        self.refined.insert(value, new);
        self.intervals.get_mut().clear();
        self.expansions.get_mut().clear();
        if let [(atom, 1)] = form.terms[..]
            && atom != value
        {
            let shift = i128::from(form.constant);
            self.refine(atom, Interval { low: new.low - shift, high: new.high - shift });
        }
    }

    pub fn interval(&self, value: Value) -> Interval {
        if let Some(known) = self.intervals.borrow().get(&value) {
            return *known;
        }
        let (whole, expansion) = (Interval::of_type(value.ty()), self.expansion(value));
        let found = if expansion.coefficient(value) == 0 {
            Some(self.interval_of(&expansion))
        } else {
            self.atom_interval(value)
        };
        let found = found.filter(|interval| interval.is_within(whole)).unwrap_or(whole);
        let interval = self.refined.get(&value).map_or(found, |refined| found.meet(*refined));
        self.intervals.borrow_mut().insert(value, interval);
        interval
    }

    pub fn interval_of(&self, form: &Linear) -> Interval {
        form.interval(|atom| self.interval(atom))
    }

    /// A form that equals the value.
    pub fn exact(&self, value: Value) -> Linear {
        let expansion = self.expansion(value);
        if self.interval_of(&expansion).is_within(Interval::of_type(value.ty())) {
            return expansion;
        }
        match value.definition().filter(|op| op.has(marks::NO_WRAP)).map(|op| (op, op.kind())) {
            Some((op, kind @ (Kind::AddI | Kind::SubI))) => {
                self.exact(op.operand(0)).plus(&self.exact(op.operand(1)), if kind == Kind::AddI { 1 } else { -1 })
            }
            _ => Linear::atom(value),
        }
    }

    /// A form that is congruent to the value.
    pub fn expansion(&self, value: Value) -> Linear {
        if let Some(known) = self.expansions.borrow().get(&value) {
            return known.clone();
        }
        let expanded = value
            .definition()
            .filter(|_| value.ty().is_integer() && value.ty().bits() <= 64)
            .and_then(|op| self.expand(op));
        let form = expanded.filter(|form| form.terms.len() <= MAX_TERMS).unwrap_or_else(|| Linear::atom(value));
        self.expansions.borrow_mut().insert(value, form.clone());
        form
    }

    /// Whether a multiplication cannot wrap.
    pub fn is_exact_product(&self, product: Op) -> bool {
        product.has(marks::NO_WRAP)
            || self.product_interval(product).is_within(Interval::of_type(product.result(0).ty()))
    }

    fn product_interval(&self, product: Op) -> Interval {
        let ends_of = |op: Op| [0, 1].map(|position| self.interval(op.operand(position)));
        match stepped_range(product).map(ends_of) {
            Some([low, high]) => Interval { low: (high.low - low.high).min(0), high: (high.high - low.low).max(0) },
            None => ends_of(product).into_iter().fold(Interval::point(1), Interval::times),
        }
    }

    fn expand(&self, op: Op) -> Option<Linear> {
        let part = |position| self.expansion(op.operand(position));
        let scaled = |form: Linear, factor| Linear::default().plus(&form, factor);
        Some(match op.kind() {
            Kind::Constant => Linear { constant: op.result(0).as_int()?, terms: Vec::new() },
            Kind::AddI => part(0).plus(&part(1), 1),
            Kind::SubI => part(0).plus(&part(1), -1),
            Kind::MulI => part(1)
                .as_constant()
                .map(|y| scaled(part(0), y))
                .or_else(|| Some(scaled(part(1), part(0).as_constant()?)))?,
            Kind::ShlI => scaled(part(0), 1i64.checked_shl(op.operand(1).as_int()?.try_into().ok()?)?),
            Kind::TruncI if op.operand(0).ty().bits() <= 64 => part(0),
            Kind::ExtSI => self.exact(op.operand(0)),
            Kind::ExtUI => {
                let unsigned = Interval { low: 0, high: (1 << op.operand(0).ty().bits()) - 1 };
                Some(part(0)).filter(|form| self.interval_of(form).is_within(unsigned))?
            }
            _ => return None,
        })
    }

    fn atom_interval(&self, value: Value) -> Option<Interval> {
        if let Some((_, trips)) = Loop::counting(value) {
            return Some(Interval { low: 0, high: (self.interval(trips).high - 1).max(0) });
        }
        let Some(op) = value.definition() else { return Some(Induction::of(value, self)?.interval) };
        (value.ty().bits() <= 64).then_some(())?;
        let part = |position| self.interval(op.operand(position));
        let positive = || op.operand(1).as_int().filter(|constant| *constant > 0).map(i128::from);
        let (low, high) = match op.kind() {
            Kind::Size => (0, MAX_ARRAY_SIZE.into()),
            Kind::Trips => (0, ((part(1).high - part(0).low).max(part(0).high - part(1).low) + 1).min(i64::MAX.into())),
            Kind::MulI => return Some(self.product_interval(op)),
            Kind::ExtUI => (0, (1 << op.operand(0).ty().bits()) - 1),
            Kind::DivSI if part(1).low > 0 => {
                let (x, y) = (part(0), part(1));
                ((x.low / y.low).min(x.low / y.high), (x.high / y.low).max(x.high / y.high))
            }
            Kind::DivSI => (-part(0).high.max(-part(0).low), part(0).high.max(-part(0).low)),
            Kind::DivUI if part(0).low >= 0 => (0, part(0).high),
            Kind::RemSI => {
                let most = (part(1).high.max(-part(1).low) - 1).max(0);
                (part(0).low.min(0).max(-most), part(0).high.max(0).min(most))
            }
            Kind::RemUI => (0, positive()? - 1),
            Kind::AndI if part(0).low >= 0 && part(1).low >= 0 => (0, part(0).high.min(part(1).high)),
            Kind::AndI if part(1).low >= 0 => (0, part(1).high),
            Kind::AndI if part(0).low >= 0 => (0, part(0).high),
            Kind::OrI | Kind::XorI if part(0).low >= 0 && part(1).low >= 0 => (0, part(0).high + part(1).high),
            Kind::ShlI if part(1).is_within(Interval { low: 0, high: 62 }) => {
                return Some(part(0).times(Interval { low: 1 << part(1).low, high: 1 << part(1).high }));
            }
            Kind::ShrSI | Kind::ShrUI if part(0).low >= 0 && positive().is_none() => (0, part(0).high),
            Kind::ShrSI => (part(0).low >> positive()?.min(63), part(0).high >> positive()?.min(63)),
            Kind::ShrUI => (0, ((1 << value.ty().bits()) - 1) >> positive()?.min(63)),
            Kind::MinSI => (part(0).low.min(part(1).low), part(0).high.min(part(1).high)),
            Kind::MaxSI => (part(0).low.max(part(1).low), part(0).high.max(part(1).high)),
            Kind::Select => (part(1).low.min(part(2).low), part(1).high.max(part(2).high)),
            _ => return None,
        };
        Some(Interval { low, high })
    }
}

/// If the product is a loop's counter times its step, and so how far the loop has gone, that loop's `par.trips`.
pub fn stepped_range(product: Op) -> Option<Op> {
    Loop::counting(product.operand(0))?.1.defined_by(Kind::Trips).filter(|trips| trips.operand(2) == product.operand(1))
}
