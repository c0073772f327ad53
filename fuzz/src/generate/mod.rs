//! Writes a valid, terminating program from a seed.
//!
//! Variables are made when a statement first wants one of some shape. A nest mostly keeps what it reads apart
//! from what it writes, so that it is parallel unless a statement means otherwise.

mod arrays;
mod calls;
mod cases;
mod chains;
mod control;
mod expressions;
mod floats;
mod indexing;
mod indices;
mod irregular;
mod kernels;
mod loops;
mod patterns;
mod reductions;
mod scans;
mod splitting;
mod stencils;
mod steps;
mod stores;
mod tiled;
mod traffic;
mod triangles;
mod variables;
mod wavefronts;

use std::cell::RefCell;
use std::collections::HashSet;

use clap::ValueEnum;
use fastrand::Rng;

use self::loops::Counter;
use self::reductions::Accumulator;
use self::variables::Variable;
use crate::program::{Function, Global, Program, Statement};
use crate::types::{Size, Type};

/// Every kind of statement, with its weight outside loops and inside them. To add a kind, add a row.
const KINDS: &[Kind] = &[
    compound(30, 14, Generator::nest),
    compound(8, 10, Generator::fold),
    compound(3, 2, Generator::extreme),
    compound(2, 1, Generator::scan),
    compound(3, 1, Generator::matrix_product),
    compound(6, 1, Generator::recurrence),
    compound(2, 1, Generator::promised_loop),
    compound(1, 5, Generator::scratch_array),
    compound(0, 3, Generator::private_array),
    compound(2, 7, Generator::branch),
    compound(0, 5, Generator::guarded),
    compound(3, 0, Generator::double_buffer),
    compound(2, 2, Generator::while_loop),
    compound(2, 1, Generator::time_steps),
    compound(4, 3, Generator::call),
    compound(5, 0, Generator::launch),
    simple(1, 26, Generator::store),
    simple(4, 2, Generator::scatter),
    simple(0, 5, Generator::dependence),
    simple(0, 14, Generator::accumulate),
    simple(2, 6, Generator::local),
    simple(1, 3, Generator::exit),
    simple(4, 2, Generator::copy),
    compound(2, 2, Generator::snapshot),
];

const MAX_LOOPS: usize = 4;
const MAX_LEVEL: usize = 6;

/// What a program is mostly made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Theme {
    /// Statements of every kind
    #[default]
    Mixed,
    /// Loops that could be fused, or nearly
    Fusion,
    /// The host's and the device's accesses to the same arrays
    Transfers,
    /// One large contraction
    Products,
    /// One large stencil, with its time loop
    Stencils,
    /// Scans, filters and promised reductions, or nearly
    Scans,
    /// Argmin, histograms and searches, or nearly
    Patterns,
    /// Nests whose loops all carry dependences
    Wavefronts,
    /// Nests that need an expansion or a split
    Splitting,
    /// Flattened indices, parities, strides and fields
    Indexing,
    /// Rows of uneven length, and loops around small nests
    Irregular,
    /// Factorisations and substitutions, or nearly
    Triangles,
}

const THEMES: [(u32, Theme); 12] = [
    (34, Theme::Mixed),
    (20, Theme::Fusion),
    (15, Theme::Transfers),
    (3, Theme::Products),
    (3, Theme::Stencils),
    (5, Theme::Scans),
    (5, Theme::Patterns),
    (3, Theme::Wavefronts),
    (3, Theme::Splitting),
    (4, Theme::Indexing),
    (3, Theme::Irregular),
    (2, Theme::Triangles),
];

/// The themes that have short programs, which come first.
const SHORT_THEMES: usize = 3;

/// Without a theme, the seed chooses one.
pub fn generate(seed: u64, theme: Option<Theme>, is_short: bool) -> Program {
    let mut generator = Generator { seed, is_short, rng: RefCell::new(Rng::with_seed(seed)), ..Generator::default() };
    generator.theme = theme.unwrap_or(generator.weighted(generator.by_length(&THEMES[..SHORT_THEMES], &THEMES)));
    generator.strict_float = generator.chance(25);
    generator.hazard = generator.pick(&[0, 0, 0, 0, 0, 3, 8]);
    generator.palette = (0..generator.pick(&[1, 2, 2, 3, 5])).map(|_| generator.any_scalar()).collect();
    generator.body();
    Program {
        seed,
        strict_float: generator.strict_float,
        passes_sizes: generator.chance(30),
        cases: generator.cases(),
        globals: generator.globals,
        body: generator.block,
        functions: generator.functions,
    }
}

struct Kind {
    outside: u32,
    inside: u32,
    is_compound: bool,
    write: fn(&mut Generator),
}

#[derive(Default)]
struct Generator {
    seed: u64,
    rng: RefCell<Rng>,
    theme: Theme,
    is_short: bool,
    strict_float: bool,
    /// The percentage of indices, divisors and steps that may be invalid.
    hazard: u32,
    /// The percentage of accesses in this nest that may go to a variable which it already uses.
    tangle: u32,
    /// The types that this program favours.
    palette: Vec<Type>,
    /// How many more statements to write, roughly.
    fuel: u32,
    names: usize,

    globals: Vec<Global>,
    functions: Vec<Function>,
    block: Vec<Statement>,
    /// For each statement, the sizes whose product is how often it runs.
    work: Vec<Vec<Size>>,

    scope: Scope,
    variables: Vec<Variable>,
    /// The variables that this nest uses.
    read: HashSet<String>,
    written: HashSet<String>,
}

/// What holds until the end of a block.
#[derive(Clone, Default)]
struct Scope {
    level: usize,
    counters: Vec<Counter>,
    accumulators: Vec<Accumulator>,
    can_break: bool,
    /// The statement that leaves the function, if it is not the entry point.
    function_exit: Option<String>,
}

const fn compound(outside: u32, inside: u32, write: fn(&mut Generator)) -> Kind {
    Kind { outside, inside, is_compound: true, write }
}

const fn simple(outside: u32, inside: u32, write: fn(&mut Generator)) -> Kind {
    Kind { outside, inside, is_compound: false, write }
}

impl Generator {
    fn body(&mut self) {
        let among_others = |this: &mut Self, write: fn(&mut Self)| {
            let others = this.by_length(&[0], &[0, 0, 0, 2]);
            this.mixed(this.pick(others));
            write(this);
            this.mixed(this.pick(others));
        };
        match self.theme {
            Theme::Mixed => self.mixed(self.pick(self.by_length(&[2, 2, 3], &[2, 3, 4, 6, 8, 14]))),
            Theme::Fusion if self.chance(12) => among_others(self, |this| this.rounds("2", Self::chain)),
            Theme::Fusion => among_others(self, Self::chain),
            Theme::Transfers => among_others(self, Self::traffic),
            Theme::Products => self.contraction(),
            Theme::Stencils => self.stencil(),
            Theme::Scans => self.scan_theme(),
            Theme::Patterns => self.pattern_theme(),
            Theme::Wavefronts => self.wavefront_theme(),
            Theme::Splitting => self.splitting_theme(),
            Theme::Indexing => self.indexing_theme(),
            Theme::Irregular => self.irregular_theme(),
            Theme::Triangles => self.triangle_theme(),
        }
    }

    fn mixed(&mut self, fuel: u32) {
        self.fuel = fuel;
        while self.fuel > 0 {
            self.statement();
        }
    }

    fn statement(&mut self) {
        let loops = self.scope.counters.len();
        if loops == 0 {
            self.start_nest();
        }
        let has_room = self.fuel > 0 && self.room_for_loops() > self.below(2) + 1 && self.scope.level < MAX_LEVEL;
        self.fuel = self.fuel.saturating_sub(1);
        let kinds = KINDS.iter().filter(|kind| has_room || !kind.is_compound);
        let kinds: Vec<_> =
            kinds.map(|kind| (if loops == 0 { kind.outside } else { kind.inside }, kind.write)).collect();
        self.weighted(&kinds)(self);
    }

    fn statements(&mut self) {
        (0..self.pick(&[1, 1, 1, 2, 2, 3, 4])).for_each(|_| self.statement());
    }

    fn start_nest(&mut self) {
        self.read.clear();
        self.written = self.scope.accumulators.iter().map(|total| total.place.variable.clone()).collect();
        self.tangle = self.pick(&[0, 0, 0, 10, 40]);
    }

    fn line(&mut self, line: String) {
        self.charge(&[]);
        self.block.push(Statement { line, block: None });
    }

    /// Notes work that is done so many times in each iteration of the loops around.
    fn charge(&mut self, times: &[Size]) {
        self.work.push(self.scope.counters.iter().map(|counter| counter.size).chain(times.iter().copied()).collect());
    }

    fn nested(&mut self, head: String, body: impl FnOnce(&mut Self)) {
        let block = Some(self.detached(body));
        self.block.push(Statement { line: head, block });
    }

    /// Writes a block, in a scope of its own.
    fn detached(&mut self, body: impl FnOnce(&mut Self)) -> Vec<Statement> {
        let (outer, scope) = (std::mem::take(&mut self.block), self.scope.clone());
        self.scope.level += 1;
        body(self);
        self.variables.retain(|variable| variable.level <= scope.level);
        self.scope = scope;
        std::mem::replace(&mut self.block, outer)
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn below(&self, limit: usize) -> usize {
        self.rng.borrow_mut().u32(..limit as u32) as usize
    }

    fn chance(&self, percent: u32) -> bool {
        self.below(100) < percent as usize
    }

    fn by_length<'a, T>(&self, short: &'a [T], any: &'a [T]) -> &'a [T] {
        if self.is_short { short } else { any }
    }

    fn pick<T: Clone>(&self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    fn pick_any<'a, T: Clone + 'a>(&self, items: impl Iterator<Item = &'a T>) -> Option<T> {
        let items: Vec<_> = items.collect();
        (!items.is_empty()).then(|| self.pick(&items).clone())
    }

    fn weighted<T: Clone>(&self, items: &[(u32, T)]) -> T {
        let tickets: Vec<_> = items.iter().flat_map(|(weight, item)| (0..*weight).map(move |_| item)).collect();
        self.pick(&tickets).clone()
    }

    fn shuffle<T>(&self, items: &mut [T]) {
        self.rng.borrow_mut().shuffle(items);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::test_file;

    #[test]
    fn a_seed_decides_its_program() {
        let texts = || (0..200).map(|seed| test_file(&[generate(seed, None, false)])).collect::<Vec<_>>();
        assert_eq!(texts(), texts());
    }
}
