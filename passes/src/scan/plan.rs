//! Decides whether a scan's iterations meet in nothing but its accumulators, and what it takes to make them so.

use hetc_dialects::par::{Access, Address, source_name};
use hetc_dialects::{Builder, Kind, Loop, Predicate, Value};

use super::accumulators::{Scan, late_values};
use super::influence::Influence;
use super::recurrences::Walk;
use super::streams::{self, Stream};
use crate::analysis::dependence::{Dependences, Meeting, Order};
use crate::analysis::linear::Ranges;
use crate::device::is_on_gpu;
use crate::lower_code::REDUCED;
use crate::marks;
use crate::parallelize::verdict::{Scatter, updates};

/// With fewer iterations, a CPU gains nothing by its threads.
const SHORTEST_SHARED: i64 = 1 << 15;

pub struct Plan {
    pub scan: Scan,
    /// For each buffer that is filled like a filter's.
    outputs: Vec<Vec<Stream>>,
    /// Loads of elements that only the same or a later iteration stores, which read a copy instead. With each, the
    /// output that must not start ahead of it.
    copied: Vec<(Walk, Option<usize>)>,
    /// For each buffer, its updates at a running index, such as `counts[run] += 1`. They become atomic.
    tallies: Vec<Vec<Access>>,
}

impl Plan {
    pub fn of(nest: Loop) -> Option<Self> {
        let mut plan = Self::empty(nest)?;
        let dependences = Dependences::of(nest);
        for (buffer, accesses) in &dependences.accesses {
            if dependences.conflicts(*buffer, nest.counters()[0]).next().is_some() {
                plan.account_for(accesses, &dependences)?;
            }
        }
        (!plan.scan.has_unsafe_summary()).then_some(plan)
    }

    /// Whether a scan could account for the conflicts on a buffer, if the loop's variables make one.
    pub fn can_separate(dependences: &Dependences, buffer: Value) -> Option<bool> {
        let (mut plan, accesses) = (Self::empty(dependences.nest)?, &dependences.accesses[&buffer]);
        Some(plan.account_for(accesses, dependences).is_some())
    }

    fn account_for(&mut self, accesses: &[Access], dependences: &Dependences) -> Option<()> {
        self.separate(accesses, dependences).or_else(|| self.tally(accesses))
    }

    pub fn regroups_floats(&self) -> bool {
        self.scan.regroups_floats() || self.scatters().any(|scatter| scatter.regroups_floats())
    }

    pub fn is_filter(&self) -> bool {
        !self.outputs.is_empty()
    }

    /// Whether it needs work before the loop, and the loop as it stands for when a test there fails.
    pub fn needs_guard(&self) -> bool {
        !self.copied.is_empty()
            || !self.tallies.is_empty()
            || self.outputs.iter().any(|streams| needs_measuring(streams))
    }

    pub fn longest_run(&self) -> i64 {
        self.outputs.iter().flatten().map(Stream::longest_run).min().unwrap_or(i64::MAX)
    }

    /// Whether the work before the loop could pay. A copy is as long as the loop, which may be bound to fail early.
    fn is_worthwhile(&self) -> Value {
        let (b, trips) = (Builder::before(self.scan.nest.op()), self.scan.nest.trips()[0]);
        let fits = |(walk, _): &(Walk, _)| b.compare(Predicate::Sle, trips, b.product(&walk.access.address.shape));
        // In one long run, a CPU's threads would fight over a cache line.
        let repays_atomics = (!self.tallies.is_empty()).then(|| is_on_gpu(b));
        b.all(self.copied.iter().map(fits).chain([pays(b, trips)]).chain(repays_atomics))
    }

    /// Builds the tests before the loop, of which the costly ones run only if they could pay.
    pub fn guard(&self) -> Value {
        Builder::before(self.scan.nest.op()).or_zeros(self.is_worthwhile(), |b| vec![self.test(b)])[0]
    }

    fn test(&self, b: Builder) -> Value {
        let measured = self.outputs.iter().filter(|streams| needs_measuring(streams));
        let mut tests: Vec<_> = measured.map(|streams| streams::measure(b, &self.scan, streams)).collect();
        for (walk, stream) in self.copied.iter().filter_map(|(walk, at)| Some((walk, &self.outputs[(*at)?][0]))) {
            let first = b.times(walk.address(b, b.i64(0)).indices[stream.axis], b.i64(stream.direction));
            let lead = b.minus(first, stream.start(b));
            tests.push(b.compare(Predicate::Ule, lead, b.i64(i32::MAX.into())));
        }
        b.all(tests)
    }

    /// Makes the iterations independent.
    pub fn apply(&self) {
        let (b, trips) = (Builder::before(self.scan.nest.op()), self.scan.nest.trips());
        self.outputs.iter().flatten().for_each(Stream::spare_clearing);
        self.outputs.iter().flatten().for_each(Stream::drop_overwritten);
        for (walk, _) in &self.copied {
            let shape = [b.unary(Kind::Size, b.max(trips[0], b.i64(0)))];
            let copy = b.alloc(&source_name(walk.access.buffer()), &shape, walk.access.ty.bytes());
            b.par_for(&shape, &[], &[], |b, counter, _| {
                b.store(walk.load(b, counter[0], None), &Address::new(copy, counter, &shape));
                Vec::new()
            });
            walk.access.redirect(&Address::new(copy, &self.scan.nest.counters(), &shape));
        }
        self.scatters().for_each(Scatter::make_atomic);
    }

    fn empty(nest: Loop) -> Option<Self> {
        Some(Self { scan: Scan::of(nest)?, outputs: Vec::new(), copied: Vec::new(), tallies: Vec::new() })
    }

    fn scatters(&self) -> impl Iterator<Item = Scatter> {
        let current = |accesses: &[Access]| accesses.iter().filter_map(|it| Access::of(it.op)).collect::<Vec<_>>();
        self.tallies
            .iter()
            .flat_map(move |accesses| updates(&current(accesses), self.scan.nest).expect("they still are"))
    }

    /// Other indices are better served by a histogram of their own.
    fn tally(&mut self, accesses: &[Access]) -> Option<()> {
        let nest = self.scan.nest;
        let running = Influence::of(nest, nest.carried());
        let is_placed = accesses.iter().all(|access| running.reaches_any(access.address.indices.clone()));
        let are_native = |scatters: Vec<Scatter>| scatters.iter().all(|scatter| scatter.native().is_some());
        (is_placed && updates(accesses, nest).is_some_and(are_native)).then(|| self.tallies.push(accesses.to_vec()))
    }

    /// Accounts for the conflicts on one buffer.
    fn separate(&mut self, accesses: &[Access], dependences: &Dependences) -> Option<()> {
        let (nest, ranges) = (self.scan.nest, Ranges::default());
        let (writes, loads): (Vec<_>, Vec<_>) = accesses.iter().cloned().partition(Access::writes);
        if is_trusted(accesses, nest) {
            return Some(());
        }
        if writes.iter().any(Access::reads) {
            return None;
        }
        let never = |x: &Access, y: &Access, order| dependences.meeting(x, y, order) == Meeting::Never;
        let (late, apart) = (late_values(nest), Order::Differ(nest.counters()[0]));
        let loads: Vec<_> = loads.into_iter().filter(|load| !writes.iter().all(|it| never(it, load, apart))).collect();
        let walk = |load: &Access| Walk::of(load, nest, &ranges).filter(|_| !late.contains(&load.op.result(0)));
        let walks: Vec<_> = loads.iter().filter_map(walk).collect();
        if walks.len() == loads.len() && writes.iter().all(|x| writes.iter().all(|y| never(x, y, apart))) {
            let reads_ahead = loads.iter().all(|load| writes.iter().all(|write| never(write, load, Order::Earlier)));
            return reads_ahead.then(|| self.copied.extend(walks.into_iter().map(|walk| (walk, None))));
        }
        let others = loads.iter().filter(|load| walks.iter().all(|walk| walk.access.op != load.op));
        let found = streams::of(&self.scan, &writes.iter().chain(others).cloned().collect::<Vec<_>>())?;
        let is_first_level = |stream: &Stream| self.scan.levels[0].slots().contains(&stream.slot());
        // In place, the position rises by at most one in each iteration, so it never passes a load that goes its way.
        let stays_ahead = |walk: &Walk| {
            let [stream] = &found[..] else { return false };
            let sizes = |access: &Access| access.address.shape.get(..=stream.axis).map(<[_]>::to_vec);
            stream.most == Some(1)
                && sizes(&writes[0]) == sizes(&walk.access)
                && writes.iter().all(|it| it.ty != walk.access.ty || it.address.shape == walk.access.address.shape)
                && walk.indices[stream.axis].coefficient(nest.counters()[0]) == stream.direction
        };
        if needs_measuring(&found) && !found.iter().all(is_first_level) || !walks.iter().all(stays_ahead) {
            return None;
        }
        self.copied.extend(walks.into_iter().map(|walk| (walk, Some(self.outputs.len()))));
        self.outputs.push(found);
        Some(())
    }
}

/// Whether `@reduce` settles the conflicts on a buffer that it does not name: the accesses all store, or are all atomic.
pub fn is_trusted(accesses: &[Access], nest: Loop) -> bool {
    let name = source_name(accesses[0].buffer());
    nest.op().has(marks::USER_REDUCTION)
        && nest.op().attr(REDUCED).is_some_and(|names| !names.as_strings().contains(&name))
        && [Kind::Store, Kind::Atomic].into_iter().any(|kind| accesses.iter().all(|access| access.op.kind() == kind))
}

/// Whether the device can make anything of sharing out so many iterations.
pub fn pays(b: Builder, trips: Value) -> Value {
    b.or(is_on_gpu(b), b.and(b.less(b.i64(SHORTEST_SHARED), trips), b.less(b.i64(1), b.processors())))
}

fn needs_measuring(streams: &[Stream]) -> bool {
    !matches!(streams, [Stream { most: Some(_), .. }])
}
