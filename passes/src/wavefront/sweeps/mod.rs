//! The last resort, for a loop whose body is no band: several *sweeps* over different ranges, with statements between
//! them, or one whose dependences reach further than the usual skews.
//!
//! isl's scheduler proposes a [`placement`] of each along a common axis. One loop along that axis then runs them all,
//! as a band. The proposal is not trusted: its order within a row is proved here, and across rows by the skewing.

mod placement;

use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};
use indexmap::IndexSet;
use placement::Placement;

use super::band::{is_level, is_plain, partition_free};
use crate::analysis::effects::{captured, has_side_effects, holds, written_buffers};
use crate::rows::is_long_loop;
use crate::simplify::simplify;

const MAX_STAGES: usize = 8;
const MAX_OPERATIONS: usize = 400;

/// A sweep, or else statements that end in a store.
struct Stage {
    /// Before a sweep: the statements that give it values, which run with its first iteration.
    head: Vec<Op>,
    sweep: Option<Loop>,
}

struct Sweeps {
    outer: Loop,
    /// The statements that give the same at any time.
    free: Vec<Op>,
    stages: Vec<Stage>,
}

pub struct Aligned {
    pub nest: Op,
    /// Of a skew that should serve it.
    pub slope: i64,
    /// Whether the stages fill most of its rows, rather than lie far apart or drift so.
    pub is_dense: Value,
}

/// Builds the nest with one inner loop, before the root. It stands for the root if what this adds to `inputs` is small.
pub fn aligned(root: Op, inputs: &mut IndexSet<Value>) -> Option<Aligned> {
    let sweeps = Sweeps::of(root).filter(Sweeps::waits_on_recurrences)?;
    let placement = Placement::find(&sweeps, inputs)?;
    let is_dense = placement.is_dense(Builder::before(root), sweeps.outer.trips()[0]);
    Some(Aligned { nest: sweeps.build(&placement), slope: placement.slope, is_dense })
}

impl Stage {
    fn ops(&self) -> Vec<Op> {
        self.head.iter().copied().chain(self.sweep.map(Loop::op)).collect()
    }

    /// What passes from one iteration to the next: the sweep's own values, then those that it takes from the head.
    fn state(&self) -> Vec<Value> {
        let is_from_head = |value: &Value| value.definition().is_some_and(|op| self.head.contains(&op));
        let of_sweep = |sweep: Loop| {
            sweep.carried().into_iter().chain(captured(&sweep.body().ops()).into_iter().filter(is_from_head))
        };
        self.sweep.into_iter().flat_map(of_sweep).collect()
    }

    /// Runs what it has at a value of its counter, and gives its next state.
    fn step(&self, b: Builder, free: &Mapping, counter: Value, state: &[Value]) -> Vec<Value> {
        let start = |b: Builder| {
            b.branch(b.equal(counter, b.i64(0)), |b, is_first| {
                if !is_first {
                    return state.to_vec();
                }
                let (mut mapping, inits) = (free.clone(), self.sweep.map(Loop::inits).unwrap_or_default());
                b.clone_ops(&self.head, &mut mapping);
                mapping.get_all(&[&inits[..], &self.state()[inits.len()..]].concat())
            })
        };
        let Some(sweep) = self.sweep else { return start(b) };
        b.branch(b.and(b.less(b.i64(-1), counter), b.less(counter, free.get(sweep.trips()[0]))), |b, is_due| {
            if !is_due {
                return state.to_vec();
            }
            let (mut mapping, state) = (free.clone(), start(b));
            let (own, kept) = state.split_at(sweep.op().result_count());
            mapping.set_all(&self.state()[own.len()..], kept);
            [b.clone_block(sweep.body(), &[&[counter], own].concat(), &mut mapping), kept.to_vec()].concat()
        })
    }
}

impl Sweeps {
    fn of(root: Op) -> Option<Self> {
        let outer = Loop::of(root).filter(|_| is_level(root) && root.result_count() == 0)?;
        let (statements, all) = (outer.body().statements(), root.descendants());
        let is_sweep = |op: &Op| {
            let is_flat = Loop::parallel(*op).is_some_and(|it| it.depth() == 1) || is_level(*op);
            is_flat && op.parent() == Some(root) && op.is_unused()
        };
        let suits =
            all.len() <= MAX_OPERATIONS && all.iter().all(|op| is_plain(*op) && (!is_long_loop(*op) || is_sweep(op)));
        suits.then_some(())?;

        let others: Vec<_> = statements.iter().copied().filter(|op| !is_long_loop(*op)).collect();
        let (free, _) = partition_free(&others, &written_buffers(root), &mut IndexSet::new());
        let bound: Vec<_> = statements.into_iter().filter(|op| !free.contains(op)).collect();
        let stage = |ops: &[Op]| {
            let sweep = ops.last().filter(|op| is_long_loop(**op)).and_then(|op| Loop::of(*op));
            Stage { head: ops[..ops.len() - usize::from(sweep.is_some())].to_vec(), sweep }
        };
        let stages: Vec<_> =
            bound.split_inclusive(|op| is_long_loop(*op) || has_side_effects(*op)).map(stage).collect();
        // Later stages may rest on a check, and an empty sweep skips its head.
        let stands_alone = |stage: &Stage| {
            let is_bound = |value: &Value| value.definition().is_some_and(|op| bound.contains(&op));
            !stage.head.iter().any(|op| op.kind() == Kind::Alloc || holds(*op, &[Kind::Check]))
                && !captured(&stage.ops()).iter().chain(stage.sweep.map(|it| it.trips()[0]).as_ref()).any(is_bound)
        };
        (stages.len() <= MAX_STAGES && stages.iter().all(stands_alone)).then_some(Self { outer, free, stages })
    }

    /// Whether sequential sweeps take most of the time. In a cell, the parallel ones lose their vectors.
    fn waits_on_recurrences(&self) -> bool {
        let sweeps = self.stages.iter().filter_map(|stage| stage.sweep);
        let (parallel, sequential): (Vec<_>, Vec<_>) = sweeps.partition(|sweep| sweep.is_parallel());
        let size = |sweeps: &[Loop]| sweeps.iter().map(|sweep| sweep.op().descendants().len()).sum::<usize>();
        sequential.iter().any(|sweep| has_side_effects(sweep.op()))
            && !parallel.iter().any(|sweep| holds(sweep.op(), &[Kind::Call]))
            && size(&parallel) <= size(&sequential)
    }

    fn build(&self, placement: &Placement) -> Op {
        let b = Builder::before(self.outer.op());
        let starts: Vec<_> = self.stages.iter().flat_map(Stage::state).map(|value| b.zero(value.ty())).collect();
        let [first, width] = placement.first_row(b);
        let lags: Vec<_> = placement.places.iter().map(|place| b.minus(place.fixed.evaluate(b), first)).collect();
        let nest = b.repeat(self.outer.trips()[0], |b, row| {
            let mut free = Mapping::default();
            free.set(self.outer.counters()[0], row);
            b.clone_ops(&self.free, &mut free);
            let moved = |start: Value, slope: i64| b.plus(start, b.times(row, b.i64(slope)));
            let length = b.trips(b.i64(0), moved(width, placement.growth), b.i64(1), false);
            let lags: Vec<_> =
                placement.places.iter().zip(lags).map(|(it, lag)| moved(lag, it.slope - placement.slope)).collect();
            b.for_(length, &starts, |b, column, mut state| {
                let mut next = Vec::new();
                for ((stage, place), lag) in self.stages.iter().zip(&placement.places).zip(lags) {
                    let own;
                    (own, state) = state.split_at(stage.state().len());
                    next.extend(stage.step(b, &free, b.times(b.minus(column, lag), b.i64(place.direction)), own));
                }
                next
            });
        });
        simplify(nest.op());
        nest.op()
    }
}
