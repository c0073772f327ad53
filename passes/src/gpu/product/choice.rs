//! The stub's estimate of which tiling is fastest for a launch's sizes, and of whether to cut the sum into pieces.
//!
//! Times are cycles of the busiest multiprocessor. They depend only on sizes and the device, so results repeat.

use hetc_dialects::{Builder, Value};

use crate::contraction::Contraction;

/// A piece is a whole number of every tiling's stages, and at least two of these.
const PIECE_GRAIN: i64 = 128;
/// What the kernel that adds the pieces costs: to start, and for each partial total on a multiprocessor.
const ADDING_CYCLES: i64 = 6000;
const PARTIALS_PER_CYCLE: i64 = 2;
/// The cells that a multiprocessor finishes in a cycle.
const CELLS_PER_CYCLE: i64 = 8;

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

impl Choice {
    /// Each offer comes with whether it is possible, as the first always is. Of equals, the later wins.
    pub fn fastest(b: Builder, contraction: &Contraction, offers: &[(Speed, Value)]) -> Self {
        let ([rows, columns, steps], processors) = (contraction.extents(), b.processors());
        let cells = contraction.work(b, [rows, columns]).0;
        let (mut best, mut least) = ([b.i64(0), b.i64(1), steps], b.i64(i64::MAX));
        for (variant, (speed, is_possible)) in (0..).zip(offers) {
            let along = [0, 1].map(|side| b.divide_up(contraction.extents()[side], b.i64(speed.cells[side])));
            let tiles = contraction.work(b, along).0;
            let mut wanted = b.max(b.quotient(b.times(processors, b.i64(speed.busy_groups)), tiles), b.i64(1));
            let forced = super::trial("TRIAL_PIECES").map(|it| b.i64(it[0]));
            wanted = forced.unwrap_or(wanted);
            let grains = b.max(b.divide_up(steps, b.times(wanted, b.i64(PIECE_GRAIN))), b.i64(2));
            for piece_steps in
                [steps, b.min(steps, b.times(grains, b.i64(PIECE_GRAIN)))].into_iter().skip(forced.is_some().into())
            {
                let pieces = b.divide_up(steps, piece_steps);
                let partials = b.quotient(b.times(cells, pieces), b.times(processors, b.i64(PARTIALS_PER_CYCLE)));
                let adding = b.select(b.equal(pieces, b.i64(1)), b.i64(0), b.plus(partials, b.i64(ADDING_CYCLES)));
                let groups = b.divide_up(b.times(tiles, pieces), processors);
                let time = b.plus(speed.cycles(b, groups, piece_steps), adding);
                let mut is_better = b.and(*is_possible, b.invert(b.less(least, time)));
                if let Some(it) = super::trial("TRIAL_VARIANT") {
                    is_better = b.and(*is_possible, b.bool(it[0] == variant));
                }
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
    /// Each group that a multiprocessor lacks to be busy costs a third of one's time.
    fn cycles(self, b: Builder, groups: Value, steps: Value) -> Value {
        let thirds = b.plus(b.times(groups, b.i64(3)), b.max(b.minus(b.i64(self.busy_groups), groups), b.i64(0)));
        let cells = self.cells[0] * self.cells[1];
        let each = b.plus(b.quotient(b.times(steps, b.i64(cells)), b.i64(self.rate)), b.i64(cells / CELLS_PER_CYCLE));
        b.quotient(b.times(thirds, each), b.i64(3))
    }
}
