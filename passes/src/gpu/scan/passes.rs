//! The kernels that take a scan's rows a tile at a time.
//!
//! A group walks through one *piece* of a row. With enough rows a piece is a whole row, and one pass over memory does.
//! Otherwise a first kernel leaves each piece's partial, and in the second a group starts by combining those before
//! its own.

use hetc_dialects::plan::{STEERS_BARRIERS, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Mapping, Op, Predicate, Type, Value};

use super::tile::{self, Shape, Tile, Work};
use super::{Kernels, look_back};
use crate::scan::{Frame, Scan, Table, combiners};
use crate::tuning::{GPU_ONE_PASS_ITEMS, GPU_SCAN_ITEMS, GPU_SCAN_LOOKS_BACK};

const THREADS: i64 = 256;
/// For rows that would leave most of a large tile empty.
const SMALL: Shape = Shape { threads: 32, items: 7 };
/// Rows are cut until there are about this many groups for each multiprocessor, a few times what is resident.
const GROUPS: i64 = 16;
/// With this many rows for each multiprocessor, a second pass would cost more than the idle ones do.
const ENOUGH_ROWS: i64 = 2;

pub struct Job<'a> {
    pub frame: &'a Frame,
    pub work: Work<'a>,
    pub inits: Vec<Value>,
    /// If not, only the final state is wanted.
    pub has_effects: bool,
}

/// For a scan with one level and no long loop in an iteration.
pub fn build_light(frame: &Frame, scan: &Scan, kernels: &mut Kernels) {
    tile::number_inputs(scan.nest);
    let (monoid, summary) = (&scan.levels[0], scan.summary(0));
    let work = Work { monoid, summary, body: scan.nest, order: monoid.slots() };
    Job { frame, work, inits: monoid.pick(&scan.nest.inits()), has_effects: scan.needs_second_pass() }.build(kernels);
}

impl Job<'_> {
    pub fn build(&self, kernels: &mut Kernels) {
        let (b, rows, length) = (Builder::before(self.frame.nest.op()), self.frame.rows, self.frame.length);
        let large = self.work.shape(THREADS, kernels.tuning.get(&GPU_SCAN_ITEMS));
        let is_small = if rows.as_int() == Some(1) { b.bool(false) } else { b.less(length, b.i64(large.size() / 2)) };
        either(b, is_small, |b, is_small| {
            if is_small {
                let shape = self.work.shape(SMALL.threads, SMALL.items);
                self.launch(b, kernels, rows, shape, |b| {
                    let (tile, row) = (Tile::new(b, &self.work, shape), b.grid_position(Kind::BlockId));
                    let (mapping, tiles) = (self.frame.begin(b, row), b.divide_up(length, b.i64(shape.size())));
                    let last =
                        self.run_tiles(b, &tile, shape, [b.i64(0), tiles], &mapping.get_all(&self.inits), &mapping);
                    self.end(b, shape, b.bool(true), row, &last, &mapping);
                });
                return;
            }
            let are_few = b.less(rows, b.times(b.processors(), b.i64(ENOUGH_ROWS)));
            let looks_back = match self.has_effects && kernels.tuning.get(&GPU_SCAN_LOOKS_BACK) == 1 {
                true => {
                    let arch = b.value(Kind::Arch, &[], Type::i64(), &[]);
                    let is_cuda = b.compare(Predicate::Sge, arch, b.i64(hetc_abi::Arch::Sm80 as i64));
                    b.all([is_cuda, are_few, b.less(b.i64(large.size()), length)])
                }
                false => b.bool(false),
            };
            either(b, looks_back, |b, looks_back| match looks_back {
                true => look_back::build(
                    b,
                    self,
                    self.work.shape(THREADS, kernels.tuning.get(&GPU_ONE_PASS_ITEMS)),
                    kernels,
                ),
                false => self.in_pieces(b, large, are_few, kernels),
            });
        });
    }

    pub fn launch(
        &self,
        b: Builder,
        kernels: &mut Kernels,
        groups: Value,
        shape: Shape,
        body: impl FnOnce(Builder),
    ) -> Op {
        let kernel = kernels.dispatch(b, groups, shape.threads, |b| {
            body(b);
            combiners::inline_all(b.block().owner());
        });
        // PoCL's optimiser packs the items' conditions into a vector, which it then loses at a barrier.
        kernel.with_flag(STEERS_BARRIERS, true)
    }

    /// In the group that has a row's last tile, has the thread of the last iteration end the row.
    pub fn end(&self, b: Builder, shape: Shape, is_last: Value, row: Value, state: &[Value], mapping: &Mapping) {
        let owner = b.and(b.max(b.minus(self.frame.length, b.i64(1)), b.i64(0)), b.i64(shape.threads - 1));
        b.when(b.and(is_last, b.equal(b.grid_position(Kind::ThreadId), owner)), |b| {
            self.frame.end(b, row, &self.work.monoid.slots(), state, mapping)
        });
    }

    fn in_pieces(&self, b: Builder, shape: Shape, are_few: Value, kernels: &mut Kernels) {
        let (monoid, rows, one) = (self.work.monoid, self.frame.rows, b.i64(1));
        let tiles = b.divide_up(self.frame.length, b.i64(shape.size()));
        let wanted = b.select(are_few, b.quotient(b.times(b.processors(), b.i64(GROUPS)), b.max(rows, one)), one);
        let (span, whole) = (b.max(b.divide_up(tiles, wanted), one), b.max(b.minus(tiles, one), b.i64(0)));
        // If only the final state is wanted, the second kernel has only the last tile.
        let summed = if self.has_effects { b.quotient(whole, span) } else { b.divide_up(whole, span) };
        let (skipped, run) = if self.has_effects { (b.i64(0), b.plus(summed, one)) } else { (summed, one) };
        let partials = Table::scratch(b, "partials", &monoid.partial_types(), &[rows, summed]);
        let range = |b: Builder, piece, end| {
            let first = b.min(b.times(piece, span), whole);
            [first, b.min(span, b.minus(end, first))]
        };
        self.launch(b, kernels, b.times(rows, summed), shape, |b| {
            let (row, piece) = self.frame.locate(b, b.grid_position(Kind::BlockId), summed);
            let total = self.sum_tiles(b, shape, range(b, piece, whole), &self.frame.begin(b, row));
            b.when(b.equal(b.grid_position(Kind::ThreadId), b.i64(0)), |b| partials.store(b, &[row, piece], &total));
        });
        self.launch(b, kernels, b.times(rows, run), shape, |b| {
            let (row, piece) = self.frame.locate(b, b.grid_position(Kind::BlockId), run);
            let (tile, piece, mapping) =
                (Tile::new(b, &self.work, shape), b.plus(piece, skipped), self.frame.begin(b, row));
            let each = b.divide_up(piece, b.i64(shape.threads));
            let first = b.times(tile.group.thread, each);
            let own = b.fold(b.min(each, b.minus(piece, first)), &monoid.neutral(b), |b, step, total| {
                monoid.combine(b, total, &partials.load(b, &[row, b.plus(first, step)]))
            });
            let carry = monoid.advance(b, &mapping.get_all(&self.inits), &tile.group.scan(b, &own).1);
            let last = self.run_tiles(b, &tile, shape, range(b, piece, tiles), &carry, &mapping);
            self.end(b, shape, b.equal(piece, summed), row, &last, &mapping);
        });
        partials.free(b);
    }

    /// The partial of `count` whole tiles.
    fn sum_tiles(&self, b: Builder, shape: Shape, [first, count]: [Value; 2], mapping: &Mapping) -> Vec<Value> {
        let monoid = self.work.monoid;
        let partials = |b: Builder, turn| {
            let start = b.times(b.plus(first, turn), b.i64(shape.size()));
            self.work.summarise(b, shape, start, None, mapping).0
        };
        if monoid.reductions().is_some() {
            let group = self.work.group(b, shape.threads);
            let own = turns(b, count, &monoid.neutral(b), |b, turn, total| {
                partials(b, turn).iter().fold(total.to_vec(), |total, next| monoid.combine(b, &total, next))
            });
            return group.scan(b, &own).1;
        }
        let tile = Tile::new(b, &self.work, shape);
        turns(b, count, &monoid.neutral(b), |b, turn, total| {
            monoid.combine(b, total, &tile.gather(b, &partials(b, turn)).1)
        })
    }

    /// Runs `count` tiles, and returns the state after this thread's last iteration.
    fn run_tiles(
        &self,
        b: Builder,
        tile: &Tile,
        shape: Shape,
        [first, count]: [Value; 2],
        carry: &[Value],
        mapping: &Mapping,
    ) -> Vec<Value> {
        let mut both = turns(b, count, &carry.repeat(2), |b, turn, both| {
            let ((carry, last), start) =
                (both.split_at(carry.len()), b.times(b.plus(first, turn), b.i64(shape.size())));
            let (partials, inputs) = self.work.summarise(b, shape, start, Some(self.frame.length), mapping);
            let (before, total) = tile.gather(b, &partials);
            let last = tile.run(b, [start, self.frame.length], [carry, &before, last], mapping, inputs);
            [self.work.monoid.advance(b, carry, &total), last].concat()
        });
        both.split_off(carry.len())
    }
}

fn turns(
    b: Builder,
    count: Value,
    inits: &[Value],
    body: impl FnOnce(Builder, Value, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let each = b.for_(count, inits, body).op();
    each.set_attr(UNROLL, Attr::i64(1));
    each.results()
}

/// Builds only the side that a constant condition takes.
fn either(b: Builder, condition: Value, mut side: impl FnMut(Builder, bool)) {
    match condition.as_int() {
        Some(truth) => side(b, truth != 0),
        None => {
            b.branch(condition, |b, holds| {
                side(b, holds);
                Vec::new()
            });
        }
    }
}
