//! The tilings, and the stub's estimate of which is fastest for a launch's sizes, with its sum whole or in pieces.
//!
//! Times are cycles of the busiest multiprocessor. They depend only on sizes and the device, so results repeat.

use hetc_abi::Arch;
use hetc_dialects::nv::Format;
use hetc_dialects::{Builder, Value};

use super::{Variant, registers, subgroups, warp_groups, warps};
use crate::Options;
use crate::contraction::Contraction;
use crate::tuning::GPU_F32_STAGES;

/// A piece is a whole number of every tiling's stages, and at least two of these.
pub const PIECE_GRAIN: i64 = 128;
/// What a kernel that adds pieces or packs an operand costs to start, and what a multiprocessor then does in a cycle.
const LAUNCH_CYCLES: i64 = 6000;
const PARTIALS_PER_CYCLE: i64 = 2;
const PACKED_BYTES_PER_CYCLE: i64 = 4;
/// The cells that a multiprocessor finishes in a cycle.
const CELLS_PER_CYCLE: i64 = 8;

/// For values of four bytes, and of eight. The first of each fits any size.
const NARROW_REGISTERS: [registers::Tiling; 3] = [
    registers::Tiling {
        speed: speed([registers::LEAST_CELLS; 2], 50, 8),
        thread: [4, 4],
        depth: 16,
        moves_back: false,
    },
    registers::Tiling { speed: speed([64, 128], 85, 3), thread: [8, 8], depth: 8, moves_back: false },
    registers::Tiling { speed: speed([128, 128], 89, 2), thread: [16, 8], depth: 8, moves_back: true },
];
const WIDE_REGISTERS: [registers::Tiling; 2] = [
    registers::Tiling { speed: speed([registers::LEAST_CELLS; 2], 16, 6), thread: [4, 4], depth: 8, moves_back: false },
    registers::Tiling { speed: speed([64, 64], 20, 2), thread: [4, 4], depth: 8, moves_back: true },
];
/// Only tuning offers these, and sets their stages. Their rates are raised, so that large products then take them.
const SINGLE_WARPS: [warps::Tiling; 2] = [
    warps::Tiling { speed: speed([64, 128], 95, 2), warp: [32, 64], stages: 0 },
    warps::Tiling { speed: speed([128, 128], 102, 2), warp: [64, 64], stages: 0 },
];
const DOUBLE_WARPS: [warps::Tiling; 2] = [
    warps::Tiling { speed: speed([64, 64], 81, 3), warp: [32, 32], stages: 3 },
    warps::Tiling { speed: speed([128, 64], 101, 2), warp: [32, 32], stages: 3 },
];
const DOUBLE_WARP_GROUPS: [warp_groups::Tiling; 2] = [
    warp_groups::Tiling { speed: speed([64, 64], 109, 2), stages: 4, is_persistent: false },
    warp_groups::Tiling { speed: speed([64, 128], 115, 2), stages: 3, is_persistent: false },
];
/// These three give their rates for halves.
const WARPS: [warps::Tiling; 2] = [
    warps::Tiling { speed: speed([64, 64], 400, 3), warp: [32, 32], stages: 3 },
    warps::Tiling { speed: speed([128, 128], 540, 1), warp: [64, 32], stages: 3 },
];
const WARP_GROUPS: [warp_groups::Tiling; 2] = [
    warp_groups::Tiling { speed: speed([64, 128], 850, 1), stages: 8, is_persistent: true },
    warp_groups::Tiling { speed: speed([128, 256], 1500, 1), stages: 4, is_persistent: true },
];
const SUBGROUPS: [subgroups::Tiling; 2] = [
    subgroups::Tiling { speed: speed([64, 64], 300, 4), threads: 128, across: 2 },
    subgroups::Tiling { speed: speed([128, 128], 530, 2), threads: 128, across: 2 },
];

#[derive(Clone, Copy)]
pub struct Speed {
    /// A group's cells along i and j.
    pub cells: [i64; 2],
    /// The steps of single cells that a busy multiprocessor makes in a cycle.
    pub rate: i64,
    /// The groups that keep a multiprocessor busy.
    pub busy_groups: i64,
}

#[derive(Clone, Copy)]
pub struct Choice {
    pub variant: Value,
    pub pieces: Value,
    /// The steps in each piece but the last, which has at least one.
    pub piece_steps: Value,
}

pub struct Offer {
    pub speed: Speed,
    pub is_possible: Value,
    /// The operands' copies that it needs.
    pub packed_bytes: [Value; 2],
}

const fn speed(cells: [i64; 2], rate: i64, busy_groups: i64) -> Speed {
    Speed { cells, rate, busy_groups }
}

/// Those for any GPU come first. Where every target has matrix units, they are only a last resort.
pub fn variants(contraction: &Contraction, formats: Option<[Format; 2]>, options: &Options) -> Vec<Variant> {
    let archs = [Arch::Sm80, Arch::Sm90a].into_iter().filter(|arch| options.archs.contains(*arch));
    let mut newer: Vec<_> =
        archs.flat_map(|arch| formats.map_or(Vec::new(), |it| newer_variants(it, arch, options))).collect();
    let types = [contraction.accumulator_type(), contraction.operand_type(0), contraction.operand_type(1)];
    let mut ordinary =
        if types.iter().all(|ty| ty.bits() == 32) { NARROW_REGISTERS.to_vec() } else { WIDE_REGISTERS.to_vec() };
    if contraction.is_limited() {
        // The largest tile leaves a thread no registers for a triangle's masks.
        ordinary.truncate(2);
        // Small tiles of doubles are nearly as fast, and waste less at a diagonal.
        newer.retain(|it| formats != Some([Format::F64; 2]) || it.speed().cells == [64; 2]);
    }
    if !newer.is_empty() && !options.archs.contains(Arch::Sm70) && formats != Some([Format::F32; 2]) {
        ordinary.truncate(1);
    }
    let on_vulkan = formats.filter(|_| options.vulkan).and_then(vulkan_variants).into_iter().flatten();
    ordinary.into_iter().map(Variant::Registers).chain(newer).chain(on_vulkan).collect()
}

fn vulkan_variants(formats: [Format; 2]) -> Option<[Variant; 2]> {
    let factors = subgroups::factors(formats)?;
    Some(SUBGROUPS.map(|it| Variant::Subgroups(subgroups::Tiling { speed: it.speed.on(formats[0]), ..it }, factors)))
}

fn newer_variants([left, right]: [Format; 2], arch: Arch, options: &Options) -> Vec<Variant> {
    let on_warps = |tilings: [warps::Tiling; 2]| tilings.map(|tiling| Variant::Warps(tiling, arch)).to_vec();
    match left {
        Format::F64 if arch == Arch::Sm90a => DOUBLE_WARP_GROUPS.map(Variant::WarpGroups).to_vec(),
        Format::F64 => on_warps(DOUBLE_WARPS),
        // `wgmma` mixes signs only with a newer driver than we ask for.
        _ if arch == Arch::Sm90a && left == right && left != Format::F32 => {
            WARP_GROUPS.map(|it| Variant::WarpGroups(warp_groups::Tiling { speed: it.speed.on(left), ..it })).to_vec()
        }
        _ if arch == Arch::Sm90a && options.archs.contains(Arch::Sm80) => Vec::new(),
        Format::F32 => {
            on_warps(SINGLE_WARPS.map(|it| warps::Tiling { stages: options.tuning.get(&GPU_F32_STAGES), ..it }))
        }
        _ => on_warps(WARPS.map(|it| warps::Tiling { speed: it.speed.on(left), ..it })),
    }
}

impl Choice {
    /// The first offer is always possible. Of equals, the later wins.
    pub fn fastest(b: Builder, contraction: &Contraction, offers: &[Offer]) -> Self {
        let ([rows, columns, steps], processors) = (contraction.extents(), b.processors());
        let cells = contraction.work(b, [rows, columns]).0;
        let (mut best, mut least) = ([b.i64(0), b.i64(1), steps], b.i64(i64::MAX));
        for (variant, Offer { speed, is_possible, packed_bytes }) in (0..).zip(offers) {
            let packing = packed_bytes.map(|bytes| {
                let copying = b.quotient(bytes, b.times(processors, b.i64(PACKED_BYTES_PER_CYCLE)));
                b.select(b.equal(bytes, b.i64(0)), bytes, b.plus(copying, b.i64(LAUNCH_CYCLES)))
            });
            let along = [0, 1].map(|side| b.divide_up(contraction.extents()[side], b.i64(speed.cells[side])));
            let tiles = contraction.work(b, along).0;
            let wanted = b.max(b.quotient(b.times(processors, b.i64(speed.busy_groups)), tiles), b.i64(1));
            let grains = b.max(b.divide_up(steps, b.times(wanted, b.i64(PIECE_GRAIN))), b.i64(2));
            for piece_steps in [steps, b.min(steps, b.times(grains, b.i64(PIECE_GRAIN)))] {
                let pieces = b.divide_up(steps, piece_steps);
                let partials = b.quotient(b.times(cells, pieces), b.times(processors, b.i64(PARTIALS_PER_CYCLE)));
                let adding = b.select(b.equal(pieces, b.i64(1)), b.i64(0), b.plus(partials, b.i64(LAUNCH_CYCLES)));
                let groups = b.divide_up(b.times(tiles, pieces), processors);
                let time = b.plus(speed.cycles(b, groups, piece_steps), b.plus(adding, b.plus(packing[0], packing[1])));
                let is_better = b.and(*is_possible, b.invert(b.less(least, time)));
                let offer = [b.i64(variant), pieces, piece_steps];
                best = [0, 1, 2].map(|part| b.select(is_better, offer[part], best[part]));
                least = b.select(is_better, time, least);
            }
        }
        let [variant, pieces, piece_steps] = best;
        Self { variant, pieces, piece_steps }
    }
}

impl Speed {
    /// From that on halves.
    fn on(self, format: Format) -> Self {
        Self { rate: self.rate * 2 / format.bytes(), ..self }
    }

    /// Each group that a multiprocessor lacks to be busy costs a third of one's time.
    fn cycles(self, b: Builder, groups: Value, steps: Value) -> Value {
        let thirds = b.plus(b.times(groups, b.i64(3)), b.max(b.minus(b.i64(self.busy_groups), groups), b.i64(0)));
        let cells = self.cells[0] * self.cells[1];
        let each = b.plus(b.quotient(b.times(steps, b.i64(cells)), b.i64(self.rate)), b.i64(cells / CELLS_PER_CYCLE));
        b.quotient(b.times(thirds, each), b.i64(3))
    }
}
