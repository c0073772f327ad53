//! Makes one nest of two. They share the counters that walk a common array in step; any that a nest has left
//! over become an inner loop of its half.

use std::collections::HashSet;

use hetc_dialects::par::{Access, source_name};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};

use super::{Fuser, cost, epilogue, reshapes, temporaries};
use crate::analysis::dependence::{Dependences, Meeting, Order};
use crate::analysis::effects::holds;
use crate::analysis::linear::Ranges;
use crate::outline;
use crate::rows::shared_loops;
use crate::simplify::simplify;

/// The most pairs of accesses that are compared to line two nests up.
const MAX_COMPARED: usize = 4096;

/// For each shared counter, its position in each nest.
type Pairing = Vec<[usize; 2]>;

impl Fuser {
    /// Builds the merged nest before `second`. Its results are those of both.
    pub(super) fn merge_in_any_shape(&mut self, first: Loop, second: Loop) -> Result<Op, String> {
        let mut outcome = self.merge([first, second], first.op());
        for side in [1, 0] {
            let mut halves = [first, second];
            let recut = || reshapes::recut(halves[side], halves[1 - side].op(), second.op());
            let Some(copy) = outcome.is_err().then(recut).flatten() else { continue };
            halves[side] = copy;
            self.on_trial.push([copy.op(); 2]);
            outcome = self.merge(halves, first.op());
            self.on_trial.pop();
            copy.op().erase();
        }
        outcome
    }

    /// `since` is the first of the statements that the merged nest replaces.
    fn merge(&mut self, halves: [Loop; 2], since: Op) -> Result<Op, String> {
        let [first, second] = halves;
        if halves.iter().any(|half| holds(half.op(), &[Kind::Print])) {
            return Err("one of them prints".into());
        }
        if halves
            .iter()
            .any(|half| holds(half.op(), &[Kind::Swap, Kind::Move]) || outline::obstacle(half.op()).is_some())
        {
            return Err("one of them replaces whole arrays, or sizes them by data".into());
        }
        cost::check_size(halves)?;
        let mut refusal = None;
        for pairing in pairings(halves) {
            let (merged, first_half) = build(halves, &pairing);
            let mark = self.reports.mark();
            match check_dependences(merged, &first_half).and_then(|()| self.settle(merged, halves, &first_half, since))
            {
                Ok(()) => {
                    self.reports.fuse(first.op(), second.op(), merged.op());
                    return Ok(merged.op());
                }
                Err(reason) => {
                    self.reports.undo(mark, first.op(), second.op(), None);
                    merged.op().erase();
                    refusal.get_or_insert(reason);
                }
            }
        }
        Err(refusal.unwrap_or_else(|| "they do not go through their common arrays in step, over the same range".into()))
    }

    fn settle(&mut self, merged: Loop, halves: [Loop; 2], first_half: &HashSet<Op>, since: Op) -> Result<(), String> {
        let shares_rows = cost::shares_rows(merged, first_half);
        simplify(merged.op());
        self.join_statements(merged.body());
        if shared_loops(halves[0]).is_empty() && shared_loops(merged).len() == 1 {
            epilogue::absorb(merged);
        }
        simplify(merged.op());
        temporaries::shrink(merged, since, |buffer| self.users(buffer));
        cost::check_mapping(merged, halves, shares_rows)
    }
}

/// The ways to line the nests up, best first.
fn pairings(halves: [Loop; 2]) -> Vec<Pairing> {
    let ranges = Ranges::default();
    let (counters, trips) = (halves.map(Loop::counters), halves.map(Loop::trips));
    let fits = |pair: &[usize; 2]| {
        ranges.expansion(trips[0][pair[0]]).plus(&ranges.expansion(trips[1][pair[1]]), -1).as_constant() == Some(0)
    };
    let extend = |mut pairing: Pairing, pair: [usize; 2]| {
        if fits(&pair) && pairing.iter().all(|known| known[0] != pair[0] && known[1] != pair[1]) {
            pairing.push(pair);
        }
        pairing
    };
    // A run-time step hides its counter in a product.
    let walker = |side: usize, index: Value| {
        let atoms = ranges.expansion(index).terms.into_iter().map(|term| term.0);
        let factors = atoms.flat_map(|atom| atom.defined_by(Kind::MulI).map_or(vec![atom], Op::operands));
        factors.filter_map(|factor| counters[side].iter().position(|counter| *counter == factor)).collect::<Vec<_>>()
    };
    let [left, right] = halves.map(|half| Access::within(half.op()));
    let mut meetings: Vec<_> = left
        .iter()
        .flat_map(|x| right.iter().filter(|y| x.buffer() == y.buffer()).map(move |y| (x, y)))
        .take(MAX_COMPARED)
        .collect();
    meetings.sort_by_key(|(x, y)| !x.writes() && !y.writes());
    let indices = meetings.iter().flat_map(|(x, y)| x.address.indices.iter().zip(&y.address.indices));
    let suggested = indices.flat_map(|(x, y)| walker(0, *x).into_iter().zip(walker(1, *y)).map(|(x, y)| [x, y]));
    let in_step = suggested.fold(Vec::new(), extend);
    let others = (0..counters[0].len()).flat_map(|x| (0..counters[1].len()).map(move |y| [x, y]));
    let mut found = vec![others.fold(in_step.clone(), extend), in_step];
    found.iter_mut().for_each(|pairing| pairing.sort_unstable());
    found.dedup();
    found.retain(|pairing| !pairing.is_empty());
    found
}

/// Also returns the operations that came from the first nest.
fn build(halves: [Loop; 2], pairing: &Pairing) -> (Loop, HashSet<Op>) {
    let trips: Vec<_> = pairing.iter().map(|pair| halves[0].trips()[pair[0]]).collect();
    let (reductions, inits) = (halves.map(Loop::reductions).concat(), halves.map(Loop::inits).concat());
    let b = Builder::before(halves[1].op()).at(halves[0].op().location());
    let mut first_half = HashSet::new();
    let merged = b.par_for(&trips, &reductions, &inits, |b, counters, carried| {
        let (own, rest) = carried.split_at(halves[0].op().result_count());
        let shared =
            |side: usize| pairing.iter().map(|pair| pair[side]).zip(counters.iter().copied()).collect::<Vec<_>>();
        let results = clone_half(b, halves[0], &shared(0), own);
        first_half.extend(b.block().iter().flat_map(Op::with_descendants));
        [results, clone_half(b, halves[1], &shared(1), rest)].concat()
    });
    (merged, first_half)
}

fn clone_half(b: Builder, half: Loop, shared: &[(usize, Value)], carried: &[Value]) -> Vec<Value> {
    let given = |axis: usize| shared.iter().find(|pair| pair.0 == axis).map(|pair| pair.1);
    let body = |b: Builder, own: &[Value], carried: &[Value]| {
        let mut own = own.iter().copied();
        let counters: Vec<_> = (0..half.depth()).filter_map(|axis| given(axis).or_else(|| own.next())).collect();
        b.clone_block(half.body(), &[&counters, carried].concat(), &mut Mapping::default())
    };
    let left_over: Vec<_> =
        (0..half.depth()).filter(|axis| given(*axis).is_none()).map(|axis| half.trips()[axis]).collect();
    if left_over.is_empty() {
        return body(b, &[], carried);
    }
    b.at(half.op().location()).par_for(&left_over, &half.reductions(), carried, body).op().results()
}

/// The merged nest is parallel if the halves meet only within one of its iterations.
fn check_dependences(merged: Loop, first_half: &HashSet<Op>) -> Result<(), String> {
    let dependences = Dependences::of(merged);
    for (buffer, accesses) in &dependences.accesses {
        let (early, late): (Vec<_>, Vec<_>) = accesses.iter().partition(|access| first_half.contains(&access.op));
        for (x, y) in early.iter().flat_map(|x| late.iter().map(move |y| (x, y))) {
            let meets = |counter: Value| dependences.meeting(x, y, Order::Differ(counter)) != Meeting::Never;
            if (x.writes() || y.writes()) && merged.counters().into_iter().any(meets) {
                let [early, late] = [x, y].map(|access| if access.writes() { "write" } else { "read" });
                let name = source_name(*buffer);
                return Err(format!(
                    "the second {late}s elements of `{name}` that other iterations of the first {early}"
                ));
            }
        }
    }
    Ok(())
}
