//! A scan in one pass over memory, after Merrill and Garland's decoupled look-back.
//!
//! A group draws a ticket for its tile, so every earlier tile is already running, and posts the tile's partial. Unlike
//! theirs, what a group then combines never depends on timing, so floats repeat: tiles form *blocks*, one for each
//! thread of a group, and a tile takes the partials of all before it in its block, and the state that the last tile
//! of the block before has posted.

use std::ops::Range;

use hetc_dialects::par::Address;
use hetc_dialects::plan::{Intent, POLL, RESIDENT_GROUPS};
use hetc_dialects::{Attr, Builder, Kind, Type, Value};

use super::Kernels;
use super::passes::Job;
use super::tile::{Shape, Tile};
use crate::marks;
use crate::scan::Table;

/// Set in a word that has been posted, beside 32 bits of a value. So no fence need order the two.
const POSTED: i64 = 1 << 32;
/// Groups wait for much of their time, so with a state of few bytes a multiprocessor is to hold at least so many.
const RESIDENT: i64 = 4;
const NARROW_STATE: u64 = 8;

/// Some rows of a table of words that starts as zeros, with a column for each tile. Each word is written once.
struct Board {
    buffer: Value,
    types: Vec<Type>,
    rows: Range<i64>,
    shape: [Value; 2],
}

pub fn build(b: Builder, job: &Job, shape: Shape, kernels: &mut Kernels) {
    let (monoid, frame, word) = (job.work.monoid, job.frame, Type::i64());
    let tiles = b.divide_up(frame.length, b.i64(shape.size()));
    let groups = b.times(frame.rows, tiles);
    let [tickets, partials, states] =
        Board::allocate(b, [vec![Type::int(32)], monoid.partial_types(), monoid.state_types()], groups);
    let kernel = job.launch(b, kernels, groups, shape, |b| {
        let (mut tile, only) = (Tile::new(b, &job.work, shape), [b.i64(0)]);
        tile.group.has_warps = true;
        let (thread, is_first) = (tile.group.thread, tile.group.is_first(b));
        let (drawn, carry) =
            (Table::shared(b, "ticket", &[word], 1), Table::shared(b, "carry", &monoid.state_types(), 1));
        b.when(is_first, |b| drawn.store(b, &only, &[b.atomic("add", b.i64(1), &tickets.home(b, b.i64(0), 0))]));
        b.barrier();
        // After a failure elsewhere, the first thread may have left without drawing.
        let ticket = b.binary(Kind::MinUI, drawn.load(b, &only)[0], b.minus(groups, b.i64(1)));
        let (row, number) = frame.locate(b, ticket, tiles);
        let (mapping, start) = (frame.begin(b, row), b.times(number, b.i64(shape.size())));
        let (own, inputs) = job.work.summarise(b, shape, start, Some(frame.length), &mapping);
        let (before, total) = tile.gather(b, &own);
        b.when(is_first, |b| partials.post(b, ticket, &total));

        let place = b.and(number, b.i64(shape.threads - 1));
        let block = b.minus(ticket, place);
        let previous = b.max(b.minus(block, b.i64(1)), b.i64(0));
        // This load is under way while the partials arrive.
        let glimpse = b.or_zeros(is_first, |b| states.glimpse(b, previous));
        let earlier = b.branch(b.less(thread, place), |b, exists| {
            let entry = b.plus(block, thread);
            if exists { partials.wait_for(b, entry, &partials.glimpse(b, entry)) } else { monoid.neutral(b) }
        });
        let earlier = tile.group.scan(b, &earlier).1;
        b.when(is_first, |b| {
            let base = b.branch(b.equal(number, place), |b, starts_row| {
                if starts_row { mapping.get_all(&job.inits) } else { states.wait_for(b, previous, &glimpse) }
            });
            let state = monoid.advance(b, &base, &earlier);
            b.when(b.equal(place, b.i64(shape.threads - 1)), |b| {
                states.post(b, ticket, &monoid.advance(b, &state, &total))
            });
            carry.store(b, &only, &state);
        });
        b.barrier();
        let carry = carry.load(b, &only);
        let last = tile.run(b, [start, frame.length], [&carry, &before, &carry], &mapping, inputs);
        job.end(b, shape, b.equal(b.plus(number, b.i64(1)), tiles), row, &last, &mapping);
    });
    // Threads that left after another kernel's failure may never post what this one waits for.
    kernel.with_flag(marks::CUDA_ONLY, true).with_flag(POLL, true);
    if monoid.partial_types().iter().map(|ty| ty.bytes()).sum::<u64>() <= NARROW_STATE {
        kernel.set_attr(RESIDENT_GROUPS, Attr::i64(RESIDENT));
    }
    b.effect(Kind::Free, &[tickets.buffer]);
}

impl Board {
    /// The boards share one buffer, which one fill clears.
    fn allocate(b: Builder, types: [Vec<Type>; 3], entries: Value) -> [Self; 3] {
        let words = |types: &Vec<Type>| types.iter().map(|ty| i64::from(ty.bits().div_ceil(32))).sum::<i64>();
        let (shape, mut end) = ([b.i64(types.iter().map(words).sum()), entries], 0);
        let buffer = b.alloc("board", &shape, 8);
        b.transfer(Kind::Upload, buffer, Intent::Update);
        types.map(|types| {
            let rows = end..end + words(&types);
            end = rows.end;
            Self { buffer, types, rows, shape }
        })
    }

    fn home(&self, b: Builder, entry: Value, word: usize) -> Address {
        Address::new(self.buffer, &[b.i64(self.rows.start + word as i64), entry], &self.shape)
    }

    fn post(&self, b: Builder, entry: Value, values: &[Value]) {
        let halves = values.iter().flat_map(|value| {
            let bits = b.convert(Kind::Bitcast, *value, Type::int(value.ty().bits()));
            let bits = b.convert(Kind::ExtUI, bits, Type::i64());
            (0..value.ty().bits()).step_by(32).map(move |shift| b.shift_right(bits, b.i64(shift.into())))
        });
        for (word, half) in halves.enumerate() {
            b.atomic("exchange", b.or(b.and(half, b.i64(POSTED - 1)), b.i64(POSTED)), &self.home(b, entry, word));
        }
    }

    /// The entry's words as they are now. The mark spares the memory an update of a word that many groups want.
    fn glimpse(&self, b: Builder, entry: Value) -> Vec<Value> {
        let words = 0..(self.rows.end - self.rows.start) as usize;
        let read = |word| b.atomic("umax", b.i64(0), &self.home(b, entry, word));
        let words: Vec<_> = words.map(read).collect();
        words.iter().filter_map(|word| word.definition()).for_each(|op| _ = op.with_flag("only_reads", true));
        words
    }

    fn wait_for(&self, b: Builder, entry: Value, glimpse: &[Value]) -> Vec<Value> {
        let is_missing = |b: Builder, words: &[Value]| {
            let all = words.iter().fold(b.i64(POSTED), |all, word| b.and(all, *word));
            b.equal(all, b.i64(0))
        };
        let wait = b.while_(glimpse, is_missing, |b, _| self.glimpse(b, entry));
        let mut halves = wait.results().into_iter().map(|word| b.and(word, b.i64(POSTED - 1)));
        let value = |ty: &Type| {
            let shifted =
                (0..ty.bits()).step_by(32).zip(&mut halves).map(|(by, half)| b.shift_left(half, b.i64(by.into())));
            let bits = shifted.fold(b.i64(0), |all, half| b.or(all, half));
            b.convert(Kind::Bitcast, b.convert(Kind::TruncI, bits, Type::int(ty.bits())), *ty)
        };
        self.types.iter().map(value).collect()
    }
}
