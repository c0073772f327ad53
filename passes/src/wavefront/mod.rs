//! `skew`: runs a nest whose loops all carry dependences as wavefronts of tiles.
//!
//! The nest is a [`band`], whose [`skewing`] comes from its dependences alone. The host then loops over the waves of a
//! [`tiling`], each of which is an explicit kernel: one for a [`gpu`], and another for the [`cpu`]. Every cell computes
//! what it would in order, from the same values. The nest itself stays for the sizes at which waves would not pay.
//! Loops around several [`sweeps`] are first made bands, by isl's scheduler.

mod band;
mod carried;
mod cpu;
mod diagonals;
mod domain;
mod forms;
mod gpu;
mod row;
mod skewing;
mod sweeps;
mod terms;
mod tiling;

use band::Band;
use carried::{Carried, Total};
use domain::Domain;
pub use forms::length;
use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Module, Op, Position, Value};
use indexmap::IndexSet;
use skewing::{Distances, Skew};
use terms::Terms;
pub use tiling::kernel;

use crate::rows::is_long_loop;
use crate::simplify::simplify;
use crate::{Options, Outcome, device, marks, nest};

/// On a `par.kernel` that a GPU never reaches. Each of its groups is worth a chunk.
pub const CPU_ONLY: &str = "cpu_only";

const NOTE: &str = "the nest was skewed, and its tiles run in parallel wavefronts";
/// The iterations assumed of a loop in a cell, unless its length is fixed.
const UNKNOWN_TRIPS: i64 = 32;
/// A parallel loop this long is worth a task of its own in a nest that runs in order.
const LONG_LOOP: i64 = 1 << 14;

/// So few rows cannot keep a wave busy.
const FEW_ROWS: i64 = 32;

/// A band that can run as wavefronts.
struct Wavefront {
    /// The nest that it replaces: the band's own, unless that is a copy in another order.
    original: Op,
    band: Band,
    skew: Skew,
    domain: Domain,
    totals: Vec<Total>,
    terms: Option<Terms>,
    /// If a cell tests which of several sweeps it has: whether most have one. One thread may then lose by tiles.
    is_dense: Option<Value>,
}

pub fn run(module: Module, options: &Options) -> Outcome {
    rewrite(module, options, true);
    Ok(())
}

/// For `hetc explain`: leaves one version of each nest, and returns what to add to the reasons of its loops.
pub fn skew(module: Module, options: &Options) -> Vec<(Position, String)> {
    rewrite(module, options, false).into_iter().map(|position| (position, NOTE.into())).collect()
}

/// Whether this pass will tile the nest around an innermost loop. That beats a scan of each row, unless they are few.
pub fn takes(inner: Op, options: &Options) -> bool {
    let is_on_host = !inner
        .ancestors()
        .any(|outer| outer.has(marks::INDEPENDENT) || matches!(outer.kind(), Kind::ParFor | Kind::Kernel));
    let has_many_rows = |band: &Band| band.outer_trips()[0].as_int().is_none_or(|rows| rows > FEW_ROWS);
    let band = inner.parent().filter(|_| is_on_host).and_then(|outer| Band::all_from(outer).pop());
    band.filter(has_many_rows).is_some_and(|band| Wavefront::of(band, Skew::find, options).is_some())
}

fn rewrite(module: Module, options: &Options, keeps_alternatives: bool) -> Vec<Position> {
    let mut skewed = Vec::new();
    for function in module.items(Kind::Func).into_iter().filter(|function| function.has("signature")) {
        let mut found = Vec::new();
        collect(function.block(0), options, &mut found);
        // A nest's results may be in a later one's bounds.
        for front in found.iter().rev() {
            let loops = front.band.outer.iter().chain(&front.band.pieces);
            let sweeps = front.original.block(0).iter().filter(|op| op.kind() == Kind::For && is_long_loop(*op));
            let positions: Vec<_> = loops.map(|level| level.op()).chain(sweeps).filter_map(Op::position).collect();
            if front.replace(options, keeps_alternatives) {
                skewed.extend(positions);
            }
            if front.band.root() != front.original {
                front.band.root().erase();
            }
        }
        if !found.is_empty() {
            simplify(function);
        }
    }
    skewed
}

fn collect(block: Block, options: &Options, found: &mut Vec<Wavefront>) {
    for op in block.iter().filter(|op| !matches!(op.kind(), Kind::ParFor | Kind::Kernel)) {
        match Wavefront::at(op, options) {
            Some(front) => found.push(front),
            None => op.blocks().into_iter().for_each(|inner| collect(inner, options, found)),
        }
    }
}

impl Wavefront {
    fn at(root: Op, options: &Options) -> Option<Self> {
        Band::all_from(root)
            .into_iter()
            .find_map(|band| match band.has_parallel_rows() {
                true => Self::of_diagonals(&band, options),
                false => Self::of(band, Skew::find, options),
            })
            .or_else(|| Self::of_sweeps(root, options))
    }

    fn of(band: Band, skew: impl FnOnce(&Distances) -> Option<Skew>, options: &Options) -> Option<Self> {
        let (totals, mut domain) = (Total::all_of(&band, options.strict_float)?, Domain::of(&band)?);
        let distances = Distances::new(&band);
        let skew = skew(&distances)?;
        let terms = Terms::of(&band, &skew, &distances, &mut domain.inputs);
        Some(Self { original: band.root(), band, skew, domain, totals, terms, is_dense: None })
    }

    fn of_diagonals(band: &Band, options: &Options) -> Option<Self> {
        let mut inputs = IndexSet::new();
        let rows = diagonals::by_rows(band, &mut inputs)?;
        let front = Band::all_from(rows).pop().and_then(|rows| Self::of(rows, Skew::find, options));
        let Some(mut front) = front.filter(|front| front.terms.is_some() || front.band.long_loops().is_empty()) else {
            rows.erase();
            return None;
        };
        front.domain.inputs.extend(inputs);
        Some(Self { original: band.root(), ..front })
    }

    fn of_sweeps(root: Op, options: &Options) -> Option<Self> {
        let mut inputs = IndexSet::new();
        let sweeps::Aligned { nest, slope, is_dense } = sweeps::aligned(root, &mut inputs)?;
        let band = Band::all_from(nest).pop();
        let Some(mut front) = band.and_then(|band| Self::of(band, |it| Skew::with_slope(it, slope), options)) else {
            nest.erase();
            return None;
        };
        front.domain.inputs.extend(inputs);
        Some(Self { original: root, is_dense: Some(is_dense), ..front })
    }

    /// About how many cells there are, with each iteration of a loop in them as one more.
    fn work(&self, b: Builder) -> Value {
        let root = self.band.root();
        let length = |trips: Value| match &self.terms {
            _ if !trips.is_defined_inside(root) => trips,
            Some(_) => b.binary(Kind::ShrSI, self.domain.middle_length(b, &self.band), b.i64(1)),
            None => b.i64(UNKNOWN_TRIPS),
        };
        let lengths = self.band.long_loops().into_iter().filter_map(Loop::of).flat_map(Loop::trips).map(length);
        nest::iterations(b, &[self.domain.cells(b, &self.band), lengths.fold(b.i64(1), |most, it| b.max(most, it))])
    }

    /// Returns false if constant sizes show that waves would never pay.
    fn replace(&self, options: &Options, keeps_alternatives: bool) -> bool {
        let (root, b) = (self.original, Builder::before(self.original));
        let is_on_gpu = match options.gpu && options.cpu && keeps_alternatives {
            true => device::is_on_gpu(b),
            false => b.bool(options.gpu),
        };
        let holds = b.and(self.domain.holds(b, &self.band), Carried::suits(b, &self.band, &self.totals));
        let holds = self.is_dense.map_or(holds, |is_dense| b.and(holds, is_dense));
        let plans = [(is_on_gpu, gpu::plan(b, self)), (b.invert(is_on_gpu), cpu::plan(b, self))];
        let suit = plans.each_ref().map(|(is_here, (_, pays))| b.all([*is_here, holds, *pays]));
        if suit.iter().all(|suits| suits.as_int() == Some(0)) {
            return false;
        }
        let [on_gpu, on_cpu] = if keeps_alternatives { suit } else { plans.each_ref().map(|plan| plan.0) };
        let [(_, (gpu_tiling, _)), (_, (cpu_tiling, _))] = &plans;
        let results = b.branch(b.or(on_gpu, on_cpu), |b, suits| {
            if !suits {
                return self.in_order(b);
            }
            let carried = Carried::new(b, &self.band, &self.totals);
            let vector_bytes = options.vector_bytes.iter().copied().fold(16, i64::max);
            if on_gpu.as_int() != Some(0) {
                b.when(on_gpu, |b| gpu::build(b, gpu_tiling, &carried));
            }
            if on_cpu.as_int() != Some(0) {
                b.when(on_cpu, |b| cpu::build(b, cpu_tiling, &carried, vector_bytes));
            }
            carried.finish(b, &self.band, &self.totals)
        });
        root.replace_with(&results);
        true
    }

    /// A copy of the nest, whose parallel loops stay so only if one is long.
    fn in_order(&self, b: Builder) -> Vec<Value> {
        let root = self.original;
        let parallel = root.descendants().into_iter().filter_map(Loop::parallel).flat_map(Loop::trips);
        let are_short = b.all(parallel.filter(|it| !it.is_defined_inside(root)).map(|it| b.less(it, b.i64(LONG_LOOP))));
        b.branch(are_short, |b, are_short| {
            let copy = b.clone_op(root, &mut Mapping::default());
            if are_short {
                nest::make_all_sequential(copy);
            }
            copy.with_descendants()
                .into_iter()
                .for_each(|op| _ = op.with_flag(marks::IN_ORDER, op.kind() == Kind::For));
            copy.results()
        })
    }
}
