//! Lets a row's recurrence take in the light loop after it, which uses each step's result, as the sum of a recursive
//! filter's two directions does.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};

use crate::analysis::dependence::{Dependences, Meeting, Order};
use crate::analysis::effects::holds;
use crate::analysis::linear::{Linear, Ranges};
use crate::rows::is_long_loop;
use crate::{scan, wavefront};

/// Each step waits for these, so they must cost less than a pass over memory.
const MAX_OPERATIONS: usize = 16;

/// For a nest whose body ends in the two loops.
pub fn absorb(nest: Loop) -> Option<()> {
    let mut last = nest.body().statements().into_iter().rev().filter(|op| !op.kind().is_pure());
    let (after, steps) = (Loop::parallel(last.next()?)?, Loop::of(last.next()?)?);
    let is_light = |op: Op| match op.kind() {
        Kind::Call | Kind::DivF | Kind::Sqrt => false,
        kind => kind.is_pure() || matches!(kind, Kind::Load | Kind::Store | Kind::ParYield),
    };
    let ops = after.op().descendants();
    let is_at_hand = |value: Value| {
        let statement = value.definition().filter(|op| op.parent_block() == nest.body());
        statement.is_none_or(|op| op != steps.op() && op.is_before(steps.op()))
    };
    let suits = steps.op().kind() == Kind::For
        && is_long_loop(steps.op())
        && !scan::is_marked(steps.op())
        && !holds(steps.op(), &[Kind::Check])
        && !steps.op().descendants().iter().any(|op| op.kind().is_loop())
        && (after.depth(), after.op().result_count()) == (1, 0)
        && ops.len() <= MAX_OPERATIONS
        && ops.iter().all(|op| is_light(*op) && op.operands().into_iter().all(is_at_hand));
    suits.then_some(())?;

    let (index, offset) = place_of_step(steps, after)?;
    let joined = Loop::of(Builder::before(steps.op()).clone_op(steps.op(), &mut Mapping::default()))?;
    let own = joined.op().descendants();
    let position = steps.op().descendants().into_iter().position(|op| op == index.0)?;
    let b = Builder::before(joined.body().terminator());
    let counter = b.minus(Access::of(own[position])?.address.indices[index.1], b.i64(offset));
    b.clone_block(after.body(), &[counter], &mut Mapping::default());
    if is_overtaken(joined, &own) {
        joined.op().erase();
        return None;
    }
    steps.op().replace_with(&joined.op().results());
    after.op().erase();
    Some(())
}

/// A store and an axis, whose index less the offset goes through the second loop's range, in either direction.
fn place_of_step(steps: Loop, after: Loop) -> Option<((Op, usize), i64)> {
    let ranges = Ranges::default();
    let expanded = |form: Linear| {
        let start = Linear { constant: form.constant, terms: Vec::new() };
        form.terms.iter().fold(start, |sum, (atom, factor)| sum.plus(&ranges.expansion(*atom), *factor))
    };
    let [length, other] = [steps, after].map(|each| expanded(wavefront::length(each.trips()[0])));
    (length.clone().plus(&other, -1).as_constant() == Some(0)).then_some(())?;
    let (step, counter) = (Linear::atom(steps.counters()[0]), Linear::atom(after.counters()[0]));
    let backwards = Linear { constant: -1, terms: Vec::new() }.plus(&length, 1).plus(&step, -1);
    let offset = |(stored, loaded): (&Value, &Value)| {
        let offset = ranges.expansion(*loaded).plus(&counter, -1).as_constant()?;
        let gaps = [&step, &backwards].map(|way| ranges.expansion(*stored).plus(way, -1).as_constant());
        gaps.contains(&Some(offset)).then_some(offset)
    };
    let loads: Vec<_> = Access::within(after.op()).into_iter().filter(Access::reads).collect();
    steps.body().iter().filter_map(Access::of).filter(Access::writes).find_map(|store| {
        let load = loads.iter().find(|load| load.buffer() == store.buffer())?;
        let mut axes = store.address.indices.iter().zip(&load.address.indices).enumerate();
        axes.find_map(|(axis, indices)| Some(((store.op, axis), offset(indices)?)))
    })
}

/// Whether the added part of a step may meet what the recurrence does in a later one.
fn is_overtaken(joined: Loop, own: &[Op]) -> bool {
    let dependences = Dependences::of(joined);
    dependences.accesses.values().any(|accesses| {
        let (early, late): (Vec<_>, Vec<_>) = accesses.iter().partition(|access| own.contains(&access.op));
        let meets = |x: &Access, y: &Access| dependences.meeting(x, y, Order::Earlier) != Meeting::Never;
        late.iter().any(|x| early.iter().any(|y| (x.writes() || y.writes()) && meets(x, y)))
    })
}
