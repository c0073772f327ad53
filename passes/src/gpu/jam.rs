//! Lets a thread score several candidates of a search in one walk along its row, as for the nearest centre.
//!
//! Such a loop is bound by the number of its loads. The candidates share those of the row, and where the arrays allow,
//! each load takes 16 bytes. Every sum keeps its order.

use hetc_dialects::par::Access;
use hetc_dialects::plan::{BOUNDED, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Op, Type, Value};
use indexmap::IndexSet;

use super::wide_access::load_pack;
use crate::analysis::effects::{captured, has_side_effects, holds, slice};
use crate::analysis::stride::{Stride, Variation};
use crate::nest;

/// The most candidates in one walk, and the most operations that a step of it may then have.
const CANDIDATES: usize = 8;
const MAX_STEP: usize = 96;
const MAX_SEARCH: usize = 64;
const PLAIN_TURNS: i64 = 4;
const PACK_BYTES: u64 = 16;
const MAX_LANES: u64 = 4;

/// A loop over candidates, each of which gets its score from one inner loop, the *walk*.
struct Search {
    outer: Loop,
    walk: Loop,
    /// The statements that the walk needs, none of which depends on earlier candidates.
    approach: Vec<Op>,
    together: usize,
}

pub fn jam_searches(nest: Loop) {
    let searches: Vec<_> = nest.op().descendants().into_iter().filter_map(Search::of).collect();
    searches.iter().for_each(Search::jam);
}

/// A search that scores each candidate without a loop spends a third of its instructions on counting, unless it is unrolled.
pub fn unroll_plain_searches(nest: Loop) {
    let is_plain = |op: &Op| {
        let inside = op.descendants();
        (op.kind() == Kind::For || op.has(BOUNDED))
            && !op.has(UNROLL)
            && inside.len() <= MAX_SEARCH
            && !inside.iter().any(|it| it.kind().is_loop() || matches!(it.kind(), Kind::Check | Kind::Call))
    };
    nest.op().descendants().into_iter().filter(is_plain).for_each(|op| op.set_attr(UNROLL, Attr::i64(PLAIN_TURNS)));
}

impl Search {
    fn of(op: Op) -> Option<Self> {
        let outer = Loop::of(op).filter(|_| op.kind() == Kind::For && op.descendants().len() <= MAX_SEARCH)?;
        let [walk] = op.descendants().into_iter().filter(|it| it.kind().is_loop()).collect::<Vec<_>>()[..] else {
            return None;
        };
        let walk = Loop::of(walk).filter(|_| walk.parent() == Some(op) && walk.result_count() > 0)?;
        let needed: IndexSet<_> = captured(&[walk.op()]).into_iter().flat_map(|value| slice(value, op)).collect();
        let approach: Vec<_> = outer.body().iter().filter(|statement| needed.contains(statement)).collect();
        let inputs = captured(&[&approach[..], &[walk.op()]].concat());
        let [across, along] = [outer, walk].map(|each| Variation::of(each.counters()[0]));
        let is_shared = |load: &Access| across.stride(load) == Stride::Fixed && along.stride(load) != Stride::Fixed;
        let together = 1 << (MAX_STEP / walk.op().descendants().len()).clamp(1, CANDIDATES).ilog2();
        let suits = !has_side_effects(op)
            && !holds(op, &[Kind::Check, Kind::Alloc])
            && together > 1
            && walk.depth() == 1
            && !walk.trips()[0].is_defined_inside(op)
            && approach.iter().all(|statement| statement.region_count() == 0)
            && outer.carried().iter().all(|carried| !inputs.contains(carried))
            && Access::within(walk.op()).iter().any(is_shared);
        suits.then_some(Self { outer, walk, approach, together })
    }

    fn jam(&self) {
        let (outer, b) = (self.outer, Builder::before(self.outer.op()));
        let (count, together) = (nest::iterations(b, &outer.trips()), b.i64(self.together as i64));
        let turns = b.for_(b.divide_up(count, together), &outer.inits(), |b, turn, state| {
            self.turn(b, [b.times(turn, together), count], state)
        });
        turns.op().set_attr(UNROLL, Attr::i64(1));
        outer.op().replace_with(&turns.op().results());
    }

    /// Candidates beyond the `count` repeat the last one's walk, and are then left out.
    fn turn(&self, b: Builder, [first, count]: [Value; 2], state: &[Value]) -> Vec<Value> {
        let (outer, walk) = (self.outer, self.walk);
        let numbers: Vec<_> = (0..self.together).map(|own| b.plus(first, b.i64(own as i64))).collect();
        let begin = |number: &Value| {
            let mut mapping = Mapping::default();
            mapping.set(outer.counters()[0], b.min(*number, b.minus(count, b.i64(1))));
            b.clone_ops(&self.approach, &mut mapping);
            mapping
        };
        let mut mappings: Vec<_> = numbers.iter().map(begin).collect();
        let scores = self.walk_together(b, &mappings);
        let mut others = outer.body().statements();
        others.retain(|op| *op != walk.op() && !self.approach.contains(op));
        let each = mappings.iter_mut().zip(numbers).zip(scores.chunks(walk.op().result_count()));
        each.fold(state.to_vec(), |state, ((mapping, number), score)| {
            mapping.set_all(&outer.body().arguments(), &[&[number], &state[..]].concat());
            mapping.set_all(&walk.op().results(), score);
            b.branch(b.less(number, count), |b, exists| {
                if !exists {
                    return state.clone();
                }
                b.clone_ops(&others, mapping);
                mapping.get_all(&outer.body().yielded())
            })
        })
    }

    /// Whole packs first, and then single steps.
    fn walk_together(&self, b: Builder, mappings: &[Mapping]) -> Vec<Value> {
        let (walk, packed) = (self.walk, self.packed_loads());
        let mut sums: Vec<_> = mappings.iter().flat_map(|mapping| mapping.get_all(&walk.inits())).collect();
        let (length, mut done) = (b.max(walk.trips()[0], b.i64(0)), b.i64(0));
        let mut run = |turns: Value, first: Value, lanes: usize, packed: &[Access]| {
            let each = b.for_(turns, &sums, |b, turn, sums| {
                let start = b.plus(first, b.times(turn, b.i64(lanes as i64)));
                let own = mappings.iter().zip(sums.chunks(walk.op().result_count()));
                own.flat_map(|(mapping, sum)| self.steps(b, start, lanes, packed, sum, mapping.clone())).collect()
            });
            each.op().set_attr(UNROLL, Attr::i64(1));
            sums = each.op().results();
        };
        let lanes = packed.iter().map(|load| (PACK_BYTES / load.ty.bytes()).min(MAX_LANES) as i64).min();
        if let Some(lanes) = lanes {
            let pitches = packed.iter().filter_map(|load| load.address.shape[1..].last());
            let is_aligned = b.all(pitches.map(|pitch| b.equal(b.and(*pitch, b.i64(lanes - 1)), b.i64(0))));
            let packs = b.select(is_aligned, b.quotient(length, b.i64(lanes)), b.i64(0));
            run(packs, done, lanes as usize, &packed);
            done = b.times(packs, b.i64(lanes));
        }
        run(b.minus(length, done), done, 1, &[]);
        sums
    }

    /// The loads that go along a row from its start.
    fn packed_loads(&self) -> Vec<Access> {
        let (walk, counter) = (self.walk, self.walk.counters()[0]);
        let is_packed = |load: &Access| {
            let Some((last, others)) = load.address.indices.split_last() else { return false };
            *last == counter
                && load.ty != Type::bool()
                && others.iter().all(|index| !index.is_defined_inside(walk.op()))
                && load.address.shape.iter().all(|size| !size.is_defined_inside(self.outer.op()))
        };
        walk.body().iter().filter_map(Access::of).filter(is_packed).collect()
    }

    /// Some steps of one candidate's walk, in order.
    fn steps(
        &self,
        b: Builder,
        start: Value,
        lanes: usize,
        packed: &[Access],
        sum: &[Value],
        mut mapping: Mapping,
    ) -> Vec<Value> {
        let walk = self.walk;
        mapping.set(walk.counters()[0], start);
        let packs: Vec<_> = packed.iter().map(|it| load_pack(b, &it.address.mapped(&mapping), it.ty, lanes)).collect();
        let mut others = walk.body().statements();
        others.retain(|op| packed.iter().all(|load| load.op != *op));
        (0..lanes).fold(sum.to_vec(), |sum, lane| {
            mapping.set_all(&walk.body().arguments(), &[vec![b.plus(start, b.i64(lane as i64))], sum].concat());
            packed.iter().zip(&packs).for_each(|(load, pack)| mapping.set(load.op.result(0), pack[lane]));
            b.clone_ops(&others, &mut mapping);
            mapping.get_all(&walk.body().yielded())
        })
    }
}
