//! What a `while` loop's test and step say of a variable inside its body. A `for` that can leave early is such a loop.

use hetc_dialects::{Block, Kind, Op, Predicate, Value};

use super::{Interval, Ranges};
use crate::analysis::facts::{comparison, conjuncts};

pub struct Induction {
    pub interval: Interval,
    /// Values from before the loop that it is at least, and at most, each with the least distance.
    pub floors: Vec<(Value, i128)>,
    pub ceilings: Vec<(Value, i128)>,
}

impl Induction {
    pub fn of(variable: Value, ranges: &Ranges) -> Option<Self> {
        let (test, repeat) = (test_of(variable).filter(|_| variable.ty().is_integer())?, variable.block().owner());
        let tested = test.yielded()[variable.position() + 1];
        let mut found = Self { interval: Interval::of_type(variable.ty()), floors: Vec::new(), ceilings: Vec::new() };
        for (predicate, lesser, greater) in
            conjuncts(test.yielded()[0], true).filter_map(|(it, truth)| comparison(it, truth))
        {
            let gap = match predicate {
                Predicate::Slt => 1,
                Predicate::Sle => 0,
                _ => continue,
            };
            if lesser == tested && !greater.is_defined_inside(repeat) {
                found.add_ceiling(greater, gap, ranges);
            } else if greater == tested && !lesser.is_defined_inside(repeat) {
                found.add_floor(lesser, gap, ranges);
            }
        }
        if let Some([start, next]) = start_and_next(variable) {
            match next.definition().and_then(|step| found.rises(variable, step, start, ranges)) {
                Some(true) => found.add_floor(start, 0, ranges),
                Some(false) => found.add_ceiling(start, 0, ranges),
                None => {}
            }
        }
        Some(found)
    }

    fn add_floor(&mut self, floor: Value, gap: i128, ranges: &Ranges) {
        self.interval = self.interval.meet(Interval { low: ranges.interval(floor).low + gap, ..self.interval });
        self.floors.push((floor, gap));
    }

    fn add_ceiling(&mut self, ceiling: Value, gap: i128, ranges: &Ranges) {
        self.interval = self.interval.meet(Interval { high: ranges.interval(ceiling).high - gap, ..self.interval });
        self.ceilings.push((ceiling, gap));
    }

    /// Whether the step never lowers the variable, or never raises it, given what the test lets through.
    fn rises(&self, variable: Value, step: Op, start: Value, ranges: &Ranges) -> Option<bool> {
        let [old, by] = step.operands().try_into().ok().filter(|[old, _]: &[Value; 2]| *old == variable)?;
        let (kind, by) = match step.kind() {
            Kind::AddI if by == old => (Kind::MulI, Interval::point(2)),
            Kind::ShlI => (Kind::MulI, Interval::point(1 << by.as_int().filter(|count| (0..63).contains(count))?)),
            _ if by.is_defined_inside(variable.block().owner()) => return None,
            kind => (kind, ranges.interval(by)),
        };
        let (Interval { low, high }, whole) = (self.interval, Interval::of_type(variable.ty()));
        let is_natural = low >= 0 || ranges.interval(start).low >= 0;
        match kind {
            Kind::AddI if by.low >= 0 && high + by.high <= whole.high => Some(true),
            Kind::AddI if by.high <= 0 && low + by.low >= whole.low => Some(false),
            Kind::MulI if is_natural && by.low >= 1 && high * by.high <= whole.high => Some(true),
            Kind::DivSI | Kind::ShrSI if is_natural && by.low >= 1 => Some(false),
            _ => None,
        }
    }
}

/// Of a variable in the body of a `while`, if the test passes it on unchanged.
pub fn start_and_next(variable: Value) -> Option<[Value; 2]> {
    let (test, repeat) = (test_of(variable)?, variable.block().owner());
    let slot = test.arguments().iter().position(|argument| *argument == test.yielded()[variable.position() + 1])?;
    Some([repeat.operand(slot), variable.block().yielded()[slot]])
}

fn test_of(variable: Value) -> Option<Block> {
    let (body, repeat) = (variable.block(), variable.block().owner());
    (variable.definition().is_none() && repeat.kind() == Kind::While && body == repeat.block(1))
        .then(|| repeat.block(0))
}
