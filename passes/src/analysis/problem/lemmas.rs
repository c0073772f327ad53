//! Affine truths about operations that are not affine, which hold between two executions of a loop's body.
//!
//! - Two multiples of one factor are equal, or at least that factor apart. That tells apart the rows of `a[i * n + j]`,
//!   the iterations of a loop with a run-time step, and, since `x - x % d` is a multiple, quotients and remainders.
//! - An xor with one mask pairs the numbers off, as a sorting network does.

use hetc_dialects::{Kind, Op, Value};

use super::{Formula, Instance, MAX_VARIABLES, Problem, Sum, Symbol, choice};
use crate::analysis::linear::Interval;

/// The lemmas of one problem may split it into this many cases.
const MAX_CASES: u64 = 64;

/// `value` is `index` times `factor`, or is `index` xor `factor`. The factor is the same in both instances.
struct Image {
    op: Op,
    value: Sum,
    index: Sum,
    factor: Value,
    copy: usize,
}

impl Image {
    fn is_xor(&self) -> bool {
        matches!(self.op.kind(), Kind::AndI | Kind::OrI | Kind::XorI)
    }
}

impl Problem<'_> {
    /// Adds the lemmas for the atoms that the problem has so far.
    pub fn relate_instances(&mut self, instances: [Instance; 2]) {
        let (mut images, mut next, mut cases) = (Vec::new(), 0, 1);
        while let Some(symbol) = self.symbols.get_index(next).cloned().filter(|_| next < MAX_VARIABLES) {
            next += 1;
            let Symbol::Atom(atom, copy) = symbol else { continue };
            let (instance, variable) = (instances[usize::from(copy == instances[1].number)], Sum::variable(next - 1));
            let found = atom.definition().map(|op| self.images(op, &variable, instance)).unwrap_or_default();
            for image in found {
                let is_same = |known: &Image| (&known.value, known.factor) == (&image.value, image.factor);
                if !images.iter().any(is_same) {
                    images.push(image);
                }
            }
        }
        let are_partners = |(one, other): &(&Image, &Image)| {
            other.is_xor() == one.is_xor() && other.factor == one.factor && other.copy != one.copy
        };
        let pairs = images.iter().enumerate().flat_map(|(at, one)| images[..at].iter().map(move |other| (one, other)));
        let mut pairs: Vec<_> = pairs.filter(are_partners).collect();
        // Two runs of one operation say the most.
        pairs.sort_by_key(|(one, other)| one.op != other.op);
        for (one, other) in pairs {
            let lemma = if one.is_xor() { pair_off(one, other) } else { self.keep_apart(one, other) };
            if cases * lemma.cases() <= MAX_CASES {
                cases *= lemma.cases();
                self.require(lemma);
            }
        }
    }

    fn images(&mut self, op: Op, variable: &Sum, instance: Instance) -> Vec<Image> {
        let (kind, copy) = (op.kind(), instance.copy_of(op.result(0)));
        let sides: &[usize] = match kind {
            _ if !(2..=64).contains(&op.result(0).ty().bits()) => &[],
            Kind::MulI if self.ranges.is_exact_product(op) => &[0, 1],
            Kind::AndI | Kind::OrI | Kind::XorI if copy != 0 && !is_low_bits(op) => &[0, 1],
            Kind::DivSI | Kind::RemSI if copy != 0 && !op.operand(1).is_constant() => &[1],
            _ => &[],
        };
        let image = |side: &usize| {
            let (other, factor) = (op.operand(1 - side), op.operand(*side));
            (!instance.varies(factor)).then_some(())?;
            let (value, index) = match kind {
                Kind::MulI => (variable.clone(), self.exact(other, instance)),
                Kind::DivSI | Kind::RemSI => self.divide(op, variable, instance)?,
                _ => (self.bitwise(Kind::XorI, op, instance)?, self.exact(other, instance)),
            };
            Some(Image { op, value, index, factor, copy })
        };
        sides.iter().filter_map(image).collect()
    }

    /// The multiple of the divisor that a division rounds to, and the quotient.
    fn divide(&mut self, op: Op, variable: &Sum, instance: Instance) -> Option<(Sum, Sum)> {
        let (operands, zero) = ([op.operand(0), op.operand(1)], Sum::constant(0));
        let least = self.ranges.interval(operands[0]).low;
        // The least integer by -1 wraps.
        (least > Interval::of_type(operands[0].ty()).low).then_some(())?;
        let [quotient, rest] =
            [Kind::DivSI, Kind::RemSI].map(|kind| self.variable(Symbol::Result(kind, operands, instance.number)));
        self.require(variable.equals(if op.kind() == Kind::DivSI { &quotient } else { &rest }));
        if least >= 0 {
            let divisor = self.unwrapped(operands[1], instance);
            let below = Formula::Any(vec![
                rest.below(&divisor),
                rest.below(&zero.clone().plus(&divisor, -1)),
                rest.equals(&zero),
            ]);
            self.require(zero.at_most(&rest));
            self.assume(if self.ranges.interval(operands[1]).low > 0 { rest.below(&divisor) } else { below });
        }
        Some((self.exact(operands[0], instance).plus(&rest, -1), quotient))
    }

    fn keep_apart(&mut self, one: &Image, other: &Image) -> Formula {
        let (factor, zero) = (self.unwrapped(one.factor, Instance::SHARED), Sum::constant(0));
        let is_natural = self.ranges.interval(one.factor).low >= 0;
        let mut cases = vec![Formula::All(vec![one.index.equals(&other.index), one.value.equals(&other.value)])];
        for (lesser, greater) in [(one, other), (other, one)] {
            let (next, value) = (lesser.index.clone().plus(&Sum::constant(1), 1), &greater.value);
            let [once, twice] = [1, 2].map(|steps| lesser.value.clone().plus(&factor, steps));
            let beyond = match is_natural {
                true => twice.at_most(value),
                false => {
                    choice(zero.at_most(&factor), twice.at_most(value), factor.below(&zero), value.at_most(&twice))
                }
            };
            cases.push(Formula::All(vec![next.equals(&greater.index), once.equals(value)]));
            cases.push(Formula::All(vec![next.below(&greater.index), beyond]));
        }
        // A divisor of zero counts as one.
        if [one, other].iter().any(|image| image.op.kind() != Kind::MulI) && self.ranges.interval(one.factor).low <= 0 {
            cases.push(factor.equals(&zero));
        }
        Formula::Any(cases)
    }
}

fn pair_off(one: &Image, other: &Image) -> Formula {
    let ([x, p], [y, q]) = ([&one.index, &one.value], [&other.index, &other.value]);
    Formula::Any(vec![
        Formula::All(vec![x.equals(y), p.equals(q)]),
        Formula::All(vec![x.equals(q), p.equals(y)]),
        Formula::All(vec![p.differs(q), x.differs(q), p.differs(y)]),
    ])
}

/// Such an operation is a remainder, and affine as it is.
fn is_low_bits(op: Op) -> bool {
    op.kind() == Kind::AndI
        && op.operand(1).as_int().is_some_and(|mask| mask > 0 && (mask as u64 + 1).is_power_of_two())
}
