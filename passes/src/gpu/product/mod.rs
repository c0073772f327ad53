//! Implements a contraction as tiles, each computed by one group. docs/products.md describes the kernels.
//!
//! There are four kinds of kernel: [`registers`] for any arithmetic on any GPU, [`warps`] and [`warp_groups`] for CUDA's
//! matrix units, and [`subgroups`] for Vulkan's. The last three read their operands as [`matrices`].
//! At each launch the stub picks the tiling that it expects to be fastest ([`choice`]), and may cut a long sum into
//! pieces, which a last kernel adds in order ([`job`]).

mod choice;
mod doubles;
mod fragments;
mod job;
mod matrices;
mod registers;
mod singles;
mod stage;
mod subgroups;
mod warp_groups;
mod warps;

use choice::{Choice, Offer, Speed};
use hetc_abi::Arch;
use hetc_abi::shader::Factors;
use hetc_dialects::plan::FACTORS;
use hetc_dialects::{Attr, Builder, Kind, Loop, Predicate, Type, Value};
use job::Job;
use matrices::{Matrix, Sources};

use super::Kernels;
use crate::Options;
use crate::analysis::effects::holds;
use crate::contraction::{Contraction, restate};
use crate::tuning::GPU_PRODUCT_CELLS;

/// With fewer cells along i or j, or in all, tiles would be mostly empty.
const MIN_EXTENT: i64 = 8;
const MIN_CELLS: i64 = 256;
/// Where sums are this long, even mostly empty tiles beat reading the large operand once for each of a few rows.
const LONG_SUM: i64 = 256;
const MIN_EXTENT_OF_LONG_SUMS: i64 = 3;
/// The most device memory that a product may take for copies of its operands and totals.
const MAX_SCRATCH_BYTES: i64 = 2 << 30;

#[derive(Clone, Copy)]
pub enum Variant {
    Registers(registers::Tiling),
    Warps(warps::Tiling, Arch),
    WarpGroups(warp_groups::Tiling),
    Subgroups(subgroups::Tiling, Factors),
}

/// Returns whether the nest is a contraction. If so, it has tiles for the sizes where they pay, and stays for the rest.
pub fn tile(nest: Loop, kernels: &mut Kernels, options: &Options) -> bool {
    let Some(copy) = restate(nest, !options.strict_float) else { return false };
    let found = Contraction::joined(&copy);
    let is_product = found.is_some();
    if let Some((contraction, is_valid)) = found {
        let (b, [rows, columns, steps]) = (Builder::before(nest.op()), contraction.extents());
        let (cells, batches) = (b.times(rows, columns), contraction.work(b, [b.i64(1); 2]).0);
        let extent = b.select(b.less(steps, b.i64(LONG_SUM)), b.i64(MIN_EXTENT), b.i64(MIN_EXTENT_OF_LONG_SUMS));
        let is_large = [(rows, extent), (columns, extent), (cells, b.i64(MIN_CELLS)), (batches, b.i64(1))]
            .map(|(count, least)| b.compare(Predicate::Sge, count, least));
        let tiles = [rows, columns].map(|extent| b.divide_up(extent, b.i64(registers::LEAST_CELLS)));
        let fits_grid = b.less(contraction.work(b, tiles).0, b.i64(1 << 30));
        b.branch(b.all([copy.is_same, is_valid, fits_grid].into_iter().chain(is_large)), |b, suits| {
            if suits {
                launch(b, &contraction, kernels, options)
            } else {
                b.insert(nest.op())
            }
            Vec::new()
        });
    }
    copy.nest.op().erase();
    is_product
}

fn launch(b: Builder, contraction: &Contraction, kernels: &mut Kernels, options: &Options) {
    let formats = matrices::formats(contraction, options);
    let variants = choice::variants(contraction, formats, options);
    let first_unit = variants.iter().take_while(|variant| !variant.takes_matrices()).count();
    let sources = formats.filter(|_| first_unit < variants.len()).map(|formats| Sources::new(b, contraction, formats));
    // The threads of a matrix kernel wait for each other, so none may stop: the last kernel runs what can fail.
    let defers = holds(contraction.rows.nest.op(), &[Kind::Check, Kind::Print, Kind::While]);
    let deferred =
        if defers { contraction.work(b, [0, 1].map(|side| contraction.extents()[side])).0 } else { b.i64(0) };
    let has_room = sources.as_ref().map_or(b.bool(true), |sources| {
        let most_cells = MAX_SCRATCH_BYTES / contraction.accumulator_type().bytes() as i64;
        b.and(sources.fit_in(b, MAX_SCRATCH_BYTES), b.less(deferred, b.i64(most_cells)))
    });

    let packed_bytes = sources.as_ref().map_or([b.i64(0); 2], |sources| sources.packed_bytes(b));
    let offer = |variant: &Variant| {
        let (is_possible, packed_bytes) = match variant {
            Variant::Registers(tiling) => (tiling.fits(b, contraction), [b.i64(0); 2]),
            _ => (b.and(has_room, variant.is_offered(b)), packed_bytes),
        };
        Offer { speed: variant.speed(), is_possible, packed_bytes }
    };
    let mut offers: Vec<_> = variants.iter().map(offer).collect();
    prefer(b, &mut offers, options.tuning.get(&GPU_PRODUCT_CELLS));
    let choice = Choice::fastest(b, contraction, &offers);
    let uses_unit = b.compare(Predicate::Sge, choice.variant, b.i64(first_unit as i64));
    let job = Job::new(b, contraction, &choice, b.and(uses_unit, b.bool(defers)));
    let dispatch = |b: Builder, matrices: Option<&[Matrix; 2]>, kernels: &mut Kernels| {
        for (number, variant) in (0..).zip(&variants).filter(|(_, it)| it.takes_matrices() == matrices.is_some()) {
            b.when(b.equal(choice.variant, b.i64(number)), |b| match (*variant, matrices) {
                (Variant::Registers(tiling), _) => tiling.dispatch(b, &job, kernels),
                (Variant::Warps(tiling, arch), Some(matrices)) => {
                    tiling.dispatch(b, &job.deferring(b, defers), matrices, arch, kernels)
                }
                (Variant::WarpGroups(tiling), Some(matrices)) => {
                    tiling.dispatch(b, &job.deferring(b, defers), matrices, kernels)
                }
                (Variant::Subgroups(tiling, factors), Some(matrices)) => {
                    tiling.dispatch(b, &job.deferring(b, defers), matrices, factors, kernels)
                }
                _ => unreachable!("matrix kernels get matrices"),
            });
        }
    };
    dispatch(b, None, kernels);
    if let Some(sources) = sources {
        b.when(uses_unit, |b| {
            sources.with_matrices(b, kernels, |matrices, kernels| dispatch(b, Some(matrices), kernels))
        });
    }
    job.add_pieces(b, kernels);
}

/// Where a tile of so many cells is possible, rules out the others.
fn prefer(b: Builder, offers: &mut [Offer], cells: i64) {
    let matches = |offer: &Offer| offer.speed.cells[0] * offer.speed.cells[1] == cells;
    let none = b.all(offers.iter().filter(|it| matches(it)).map(|it| b.invert(it.is_possible)));
    offers.iter_mut().filter(|it| !matches(it)).for_each(|it| it.is_possible = b.and(it.is_possible, none));
}

impl Variant {
    fn takes_matrices(self) -> bool {
        !matches!(self, Self::Registers(_))
    }

    /// Whether the device can run it.
    fn is_offered(self, b: Builder) -> Value {
        let has = |arch| b.compare(Predicate::Sge, b.value(Kind::Arch, &[], Type::i64(), &[]), b.i64(arch as i64));
        match self {
            Self::Registers(_) => b.bool(true),
            Self::Warps(_, arch) => has(arch),
            Self::WarpGroups(_) => has(Arch::Sm90a),
            Self::Subgroups(_, factors) => {
                b.value(Kind::HasMatrices, &[], Type::bool(), &[(FACTORS, Attr::string(factors.name()))])
            }
        }
    }

    fn speed(self) -> Speed {
        match self {
            Self::Registers(tiling) => tiling.speed,
            Self::Warps(tiling, _) => tiling.speed,
            Self::WarpGroups(tiling) => tiling.speed,
            Self::Subgroups(tiling, _) => tiling.speed,
        }
    }
}
