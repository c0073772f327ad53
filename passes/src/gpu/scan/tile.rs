//! A *tile* is the consecutive iterations that a group takes at once, a few *items* for each thread.
//!
//! Iterations run *striped*, with neighbours on neighbouring threads, so their accesses are whole whatever their
//! alignment or direction, and a filter's stores are too. Only their partials are combined *blocked*, a run of
//! neighbours by each thread. Shared memory has a cell for each iteration, which holds its partial and later the state
//! before it. The number of items is odd, so neither order meets a bank twice.

use std::collections::HashMap;

use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Op, Type, Value};

use super::group::Group;
use crate::scan::{Monoid, Table, combiners};

/// On a load that a scan's loop and its summary share: a number that tells it from the others.
const INPUT: &str = "input";
/// Every device has this much shared memory to spare.
const SHARED_BYTES: i64 = 30 << 10;
/// The most operations, and bytes of loaded values, that all of a thread's items should have.
const MAX_OPERATIONS: i64 = 480;
const MAX_HELD_BYTES: i64 = 160;
/// With a partial of more bytes, a group has fewer threads.
const WIDE_STATE: i64 = 48;

/// The loops whose bodies a tile copies.
pub struct Work<'a> {
    pub monoid: &'a Monoid,
    /// Given the neutral partial, its body yields the iteration's.
    pub summary: Loop,
    /// It carries the state, with each of whose scalars `order` gives its place there.
    pub body: Loop,
    pub order: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub threads: i64,
    pub items: i64,
}

/// What a thread has loaded for each item, by the loads' numbers.
pub struct Inputs(HashMap<i64, Vec<Value>>);

pub struct Tile<'a> {
    pub group: Group<'a>,
    work: &'a Work<'a>,
    shape: Shape,
    cells: Table,
    /// For each scalar of a partial, its type in a cell, unless it is a flag that is always set.
    stored: Vec<Option<Type>>,
}

/// Lets a loop's iterations reuse what its summary, made after this, has loaded.
pub fn number_inputs(nest: Loop) {
    let loads = nest.body().iter().filter(|op| op.kind() == Kind::Load);
    loads.zip(0..).for_each(|(load, number)| load.set_attr(INPUT, Attr::i64(number)));
}

impl Work<'_> {
    pub fn shape(&self, most_threads: i64, most_items: i64) -> Shape {
        let bytes = |types: Vec<Type>| types.into_iter().map(|ty| ty.bytes() as i64).sum::<i64>();
        let (partial, cell) =
            (bytes(self.monoid.partial_types()), bytes(self.stored().into_iter().flatten().collect()));
        let threads = most_threads.min(if partial > WIDE_STATE { 64 } else { 256 });
        let inputs = self.summary.body().iter().filter(|op| op.has(INPUT)).map(|op| op.result(0).ty().bytes().max(4));
        let limits = [
            most_items,
            (SHARED_BYTES / threads - partial * 5 / 4) / cell,
            MAX_OPERATIONS / combiners::size(self.body.op()).max(1) as i64,
            MAX_HELD_BYTES / inputs.sum::<u64>().max(1) as i64,
        ];
        Shape { threads, items: (limits.into_iter().min().unwrap_or(1).max(1) - 1) | 1 }
    }

    /// A tile's iterations move a sum with small steps so little that its low half tells the rest.
    fn stored(&self) -> Vec<Option<Type>> {
        let values = self.monoid.0.iter().flat_map(|accumulator| {
            let narrowed = |ty: &Type| if accumulator.has_small_steps && ty.bits() > 32 { Type::int(32) } else { *ty };
            accumulator.types.iter().map(narrowed).map(Some).collect::<Vec<_>>()
        });
        values.chain(self.monoid.flagged().map(|it| (!it.always_flags).then(Type::bool))).collect()
    }

    pub fn group(&self, b: Builder, threads: i64) -> Group<'_> {
        Group::new(b, self.monoid, threads, 8 * combiners::size(self.summary.op()) as i64 <= MAX_OPERATIONS)
    }

    /// The partial of each of a thread's items in the tile from `start`. Unless the tile is known to be whole, an item
    /// beyond the `end` repeats the last iteration, so that the loads need no branch and are all under way at once.
    pub fn summarise(
        &self,
        b: Builder,
        shape: Shape,
        start: Value,
        end: Option<Value>,
        row: &Mapping,
    ) -> (Vec<Vec<Value>>, Inputs) {
        let (thread, narrow) = (b.grid_position(Kind::ThreadId), |value| b.convert(Kind::TruncI, value, Type::int(32)));
        let last = end.map(|end| narrow(b.minus(b.min(b.minus(end, start), b.i64(shape.size())), b.i64(1))));
        let arguments = |item: i64| {
            let place = b.plus(thread, b.i64(item * shape.threads));
            let clamped = |last| b.convert(Kind::ExtUI, b.binary(Kind::MinUI, narrow(place), last), Type::i64());
            [vec![b.plus(start, last.map_or(place, clamped))], self.monoid.neutral(b)].concat()
        };
        let mut inputs = Inputs(HashMap::new());
        (copy_in_step(b, self.summary, (0..shape.items).map(arguments).collect(), row, &mut inputs), inputs)
    }
}

impl Shape {
    pub fn size(self) -> i64 {
        self.threads * self.items
    }
}

impl<'a> Tile<'a> {
    pub fn new(b: Builder, work: &'a Work, shape: Shape) -> Self {
        let stored = work.stored();
        let cells = Table::shared(b, "items", &stored.iter().flatten().copied().collect::<Vec<_>>(), shape.size());
        Self { group: work.group(b, shape.threads), work, shape, cells, stored }
    }

    /// Returns the partial of the iterations before this thread's run, and the tile's if it is whole.
    pub fn gather(&self, b: Builder, partials: &[Vec<Value>]) -> (Vec<Value>, Vec<Value>) {
        (0..).zip(partials).for_each(|(item, partial)| self.put(b, self.striped(b, b.i64(item)), partial));
        b.barrier();
        let (monoid, first) = (self.work.monoid, self.blocked(b, b.i64(0)));
        let own = self.group.fold(b, self.shape.items - 1, &self.partial(b, first), |b, step, total| {
            monoid.combine(b, total, &self.partial(b, b.plus(b.plus(first, step), b.i64(1))))
        });
        self.group.scan(b, &own)
    }

    /// Runs the tile's iterations before `end`, from the state `carry`. Returns the state after this thread's last
    /// one, or else `otherwise`.
    pub fn run(
        &self,
        b: Builder,
        [start, end]: [Value; 2],
        [carry, before, otherwise]: [&[Value]; 3],
        row: &Mapping,
        mut inputs: Inputs,
    ) -> Vec<Value> {
        let (monoid, body, threads) = (self.work.monoid, self.work.body, b.i64(self.shape.threads));
        self.group.fold(b, self.shape.items, &monoid.advance(b, carry, before), |b, step, state| {
            let partial = self.partial(b, self.blocked(b, step));
            self.put(b, self.blocked(b, step), state);
            monoid.advance(b, state, &partial)
        });
        b.barrier();
        let arguments = |b: Builder, item| {
            let (place, mut arguments) = (self.striped(b, item), vec![start; 1 + carry.len()]);
            arguments[0] = b.plus(start, place);
            self.work.order.iter().zip(self.state(b, place, carry)).for_each(|(at, value)| arguments[1 + at] = value);
            arguments
        };
        let as_state = |carried: &[Value]| self.work.order.iter().map(|at| carried[*at]).collect::<Vec<_>>();
        let left = b.minus(b.minus(end, start), self.group.thread);
        b.branch(b.less(left, b.i64(self.shape.size() - self.shape.threads + 1)), |b, is_short| {
            if is_short {
                let own = b.divide_up(b.max(left, b.i64(0)), threads);
                return b.fold(own, otherwise, |b, item, _| {
                    as_state(&b.clone_block(body.body(), &arguments(b, item), &mut row.clone()))
                });
            }
            let all = (0..self.shape.items).map(|item| arguments(b, b.i64(item))).collect();
            as_state(&copy_in_step(b, body, all, row, &mut inputs).pop().unwrap_or_default())
        })
    }

    fn striped(&self, b: Builder, item: Value) -> Value {
        b.plus(self.group.thread, b.times(item, b.i64(self.shape.threads)))
    }

    fn blocked(&self, b: Builder, item: Value) -> Value {
        b.plus(b.times(self.group.thread, b.i64(self.shape.items)), item)
    }

    fn put(&self, b: Builder, place: Value, values: &[Value]) {
        let cut =
            values.iter().zip(&self.stored).filter_map(|(value, ty)| Some(b.convert(Kind::TruncI, *value, (*ty)?)));
        self.cells.store(b, &[place], &cut.collect::<Vec<_>>());
    }

    fn partial(&self, b: Builder, place: Value) -> Vec<Value> {
        let mut loaded = self.cells.load(b, &[place]).into_iter();
        let widen = |(stored, ty): (&Option<Type>, Type)| match stored.and_then(|_| loaded.next()) {
            Some(value) => b.convert(Kind::ExtSI, value, ty),
            None => b.bool(true),
        };
        self.stored.iter().zip(self.work.monoid.partial_types()).map(widen).collect()
    }

    fn state(&self, b: Builder, place: Value, carry: &[Value]) -> Vec<Value> {
        let widen = |(value, near): (Value, &Value)| match value.ty() == near.ty() {
            true => value,
            false => {
                let distance = b.minus(value, b.convert(Kind::TruncI, *near, value.ty()));
                b.plus(*near, b.convert(Kind::ExtSI, distance, near.ty()))
            }
        };
        self.cells.load(b, &[place]).into_iter().zip(carry).map(widen).collect()
    }
}

/// Copies a loop's body for each set of arguments, an operation at a time, and returns what each copy yields.
fn copy_in_step(
    b: Builder,
    nest: Loop,
    arguments: Vec<Vec<Value>>,
    row: &Mapping,
    inputs: &mut Inputs,
) -> Vec<Vec<Value>> {
    let mut mappings = vec![row.clone(); arguments.len()];
    mappings.iter_mut().zip(&arguments).for_each(|(mapping, own)| mapping.set_all(&nest.body().arguments(), own));
    for op in nest.body().statements() {
        let mut copy = |op: Op| mappings.iter_mut().flat_map(|mapping| b.clone_op(op, mapping).results()).collect();
        let Some(number) = op.attr(INPUT).map(Attr::as_i64) else {
            let _: Vec<_> = copy(op);
            continue;
        };
        let values = inputs.0.entry(number).or_insert_with(|| copy(op));
        mappings.iter_mut().zip(values).for_each(|(mapping, value)| mapping.set(op.result(0), *value));
    }
    mappings.iter().map(|mapping| mapping.get_all(&nest.body().yielded())).collect()
}
