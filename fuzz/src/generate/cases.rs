//! Chooses the sizes with which a program is called.

use super::{Generator, Theme};
use crate::program::{Case, Variant};
use crate::types::{PADDING, Sizes};

/// The most statements that a call may run. [`super::floats`] relies on it.
pub const MAX_WORK: u64 = 250_000;

const SMALL: &[u64] = &[2, 3, 4, 5, 6, 7, 8, 9];
const EDGES: &[u64] = &[0, 1, 1, 2, 3];
/// Around the lengths of vectors, warps, tiles, groups and chunks.
const AWKWARD: &[u64] =
    &[1, 2, 3, 7, 12, 16, 17, 31, 32, 33, 64, 65, 70, 128, 131, 255, 256, 257, 300, 1025, 4096, 4099, 20_001, 70_001];
const TILED: &[u64] = &[5, 8, 16, 19, 33, 64, 67, 72, 128, 129, 140];

/// The sizes to draw from for each case, and the work that it may do.
const PLANS: [(&[u64], u64); 6] =
    [(SMALL, 20_000), (EDGES, 20_000), (AWKWARD, 5000), (AWKWARD, 30_000), (AWKWARD, MAX_WORK), (TILED, MAX_WORK)];
const SHORT_PLANS: usize = 4;

/// For the themes that have one large nest: the choices of each size, and the work that a case may do.
const EXTENTS: &[u64] = &[33, 64, 64, 65, 72, 96, 127, 128, 128, 129, 136, 200, 256, 257, 264];
const DEPTHS: &[u64] = &[1, 7, 8, 16, 17, 24, 32, 33, 40, 64, 64, 72, 96, 100, 128, 130, 200, 320];
const WIDE: &[u64] = &[129, 200, 257, 300, 385, 513, 700, 1025];
const THIN: &[u64] = &[1, 2, 3, 5, 8, 16, 19, 70, 300, 1025, 4099];
const LARGE_PLANS: [([&[u64]; 3], u64); 3] =
    [([EXTENTS, EXTENTS, DEPTHS], 700_000), ([EXTENTS, EXTENTS, DEPTHS], 2_500_000), ([THIN; 3], MAX_WORK)];

impl Generator {
    pub(super) fn cases(&self) -> Vec<Case> {
        let sizes: Vec<_> = match self.theme {
            Theme::Products | Theme::Stencils | Theme::Triangles | Theme::Splitting => {
                let small = PLANS[..2].iter().map(|(choices, budget)| ([*choices; 3], *budget));
                small.chain(LARGE_PLANS).filter_map(|(choices, budget)| self.unlowered(choices, budget)).collect()
            }
            Theme::Wavefronts => {
                let plans =
                    [([SMALL; 3], 20_000), ([EDGES; 3], 20_000), LARGE_PLANS[1], ([WIDE, WIDE, SMALL], 2_500_000)];
                plans.into_iter().filter_map(|(choices, budget)| self.unlowered(choices, budget)).collect()
            }
            _ => {
                let lowered = |(choices, budget)| self.affordable([(); 3].map(|()| self.pick(choices)), budget);
                self.by_length(&PLANS[..SHORT_PLANS], &PLANS).iter().copied().filter_map(lowered).collect()
            }
        };
        let offset = || self.below(PADDING as usize + 1) as u64;
        sizes.into_iter().map(|sizes| Case { sizes, offset: offset(), variant: Variant::Planned }).collect()
    }

    /// Draws until the sizes are affordable, so that they stay the multiples and near misses that they are.
    fn unlowered(&self, choices: [&[u64]; 3], budget: u64) -> Option<Sizes> {
        const DRAWS: usize = 100;
        (0..DRAWS).map(|_| choices.map(|choices| self.pick(choices))).find(|sizes| self.cost(*sizes) <= budget)
    }

    /// Lowers the sizes in a random order, so that some stay large.
    fn affordable(&self, mut sizes: Sizes, budget: u64) -> Option<Sizes> {
        let mut order = [0, 1, 2];
        self.shuffle(&mut order);
        for least in [3, 1] {
            for which in order {
                while self.cost(sizes) > budget && sizes[which] > least {
                    sizes[which] = sizes[which] * 2 / 3;
                }
            }
        }
        (self.cost(sizes) <= MAX_WORK).then_some(sizes)
    }

    fn cost(&self, sizes: Sizes) -> u64 {
        let product = |factors: Vec<u64>| factors.into_iter().fold(1, |all: u64, one| all.saturating_mul(one.max(1)));
        let runs = self.work.iter().map(|times| times.iter().map(|size| size.value(sizes)).collect());
        let elements = self.globals.iter().map(|global| global.shape.iter().map(|axis| axis.length(sizes)).collect());
        // An element costs less than a statement.
        runs.map(product).chain(elements.map(|lengths| product(lengths) / 2)).fold(0, u64::saturating_add)
    }
}
