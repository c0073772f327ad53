//! Makes a copy of a nest that suits vectors: it has no calls, and its inner loops gather as little as possible.

use std::collections::HashMap;

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};

use crate::analysis::effects::{between, holds, same_value, written_buffers};
use crate::analysis::stride::{Stride, Variation};
use crate::nest;
use crate::rows::is_long_loop;

/// Loops over longer rows fill vectors of their own.
const MAX_COPIED_ROW: i64 = 128;

pub struct Prepared {
    pub copy: Loop,
    /// Whether the sizes suit the copy.
    pub applies: Value,
    /// Its inner loops that LLVM would vectorise well.
    pub streams: Vec<Loop>,
}

pub fn prepare(nest: Loop) -> Prepared {
    let copy = Loop::of(Builder::before(nest.op()).clone_op(nest.op(), &mut Mapping::default())).expect("a loop");
    let mut streams = Vec::new();
    for inner in copy.op().descendants().into_iter().rev().filter_map(Loop::parallel) {
        let is_stream = is_stream(inner);
        streams.extend(nest::make_sequential(inner).pop().filter(|_| is_stream));
    }
    inline_calls(copy.op());
    let written = written_buffers(copy.op());
    let loads = || copy.op().descendants().into_iter().filter(|op| op.kind() == Kind::Load).filter_map(Access::of);
    loads().for_each(|load| hoist(&load, copy));
    let applies = copy_rows(copy, loads().filter(|load| !written.contains(&load.buffer())));
    Prepared { copy, applies, streams }
}

/// Whether it calls a built-in with a rare, slow branch. LLVM's vectors would take both sides each time.
pub fn is_branching_call(op: Op) -> bool {
    let branches = |inner: Op| inner.kind() == Kind::Load || inner.kind() == Kind::While || is_branching_call(inner);
    callee(op).is_some_and(|function| function.descendants().into_iter().any(branches))
}

fn callee(op: Op) -> Option<Op> {
    let (name, module) = ((op.kind() == Kind::Call).then(|| op.callee())?, op.ancestors().last()?);
    module.block(0).iter().find(|item| item.kind() == Kind::Func && item.symbol() == name)
}

fn inline_calls(root: Op) {
    while let Some((call, function)) = root.descendants().into_iter().find_map(|op| Some((op, callee(op)?))) {
        let results = Builder::before(call).clone_block(function.block(0), &call.operands(), &mut Mapping::default());
        call.replace_with(&results);
    }
}

fn is_stream(inner: Loop) -> bool {
    let along = Variation::of(inner.counters()[inner.depth() - 1]);
    let strides: Vec<_> = Access::within(inner.op()).iter().map(|access| along.stride(access)).collect();
    let is_obstacle = |op: Op| is_long_loop(op) || op.kind() == Kind::Check || is_branching_call(op);
    is_long_loop(inner.op())
        && !inner.op().descendants().into_iter().any(is_obstacle)
        && strides.contains(&Stride::Unit)
        && !strides.contains(&Stride::Far)
}

/// Whether the access is sure to run, and within its array, if this loop around it and those between them run at all.
fn is_plain_loop(op: Op) -> bool {
    op.kind() == Kind::For && !holds(op, &[Kind::Check])
}

/// Moves a load before the counted loops in which it always gives the same.
fn hoist(load: &Access, nest: Loop) {
    let (mut needed, mut trips, mut outermost) = (load.op.operands(), Vec::new(), None);
    for outer in between(load.op, nest.op()).take_while(|outer| is_plain_loop(*outer)) {
        if needed.iter().any(|it| it.is_defined_inside(outer)) || written_buffers(outer).contains(&load.buffer()) {
            break;
        }
        needed.push(outer.operand(1));
        trips.push(outer.operand(1));
        outermost = Some(outer);
    }
    if let Some(b) = outermost.map(Builder::before) {
        let runs = b.all(trips.into_iter().map(|trips| b.less(b.i64(0), trips)));
        load.op.replace_with(&b.or_zeros(runs, |b| vec![b.load(&load.address, load.ty)]));
    }
}

/// Where each turn of a loop reads the iteration's own row again, as in a search for the nearest centre, reads a
/// private copy instead. Returns whether the rows are short enough.
fn copy_rows(nest: Loop, loads: impl Iterator<Item = Access>) -> Value {
    let (stub, across) = (Builder::before(nest.op()), Variation::of(nest.counters()[nest.depth() - 1]));
    let (mut copies, mut applies) = (HashMap::new(), stub.bool(true));
    for load in loads {
        let (Address { buffer, indices, shape }, ty) = (&load.address, load.ty);
        let Some(((column, row), length)) = indices.split_last().zip(shape.last().copied()) else { continue };
        let Some((along, trips)) = Loop::counting(*column) else { continue };
        let Some(again) = along.op().parent().filter(|again| is_plain_loop(*again)) else { continue };
        let is_repeated = load.op.parent() == Some(along.op())
            && same_value(trips, length)
            && !length.is_defined_inside(nest.op())
            && again.parent() == Some(nest.op())
            && ![&[*buffer], row, shape].concat().iter().any(|value| value.is_defined_inside(again));
        if !is_repeated || !row.iter().any(|index| across.contains(*index)) {
            continue;
        }
        let length = stub.min(length, stub.i64(MAX_COPIED_ROW));
        applies = stub.and(applies, stub.equal(length, trips));
        let copy = *copies.entry((again, Address::new(*buffer, row, shape), ty)).or_insert_with(|| {
            let b = Builder::before(again);
            let copy = b.alloc("row", &[length], ty.bytes());
            b.repeat(b.select(b.less(b.i64(0), again.operand(1)), length, b.i64(0)), |b, column| {
                let value = b.load(&Address::new(*buffer, &[row, &[column]].concat(), shape), ty);
                b.store(value, &Address::new(copy, &[column], &[length]));
            });
            copy
        });
        load.redirect(&Address::new(copy, &[*column], &[length]));
    }
    applies
}
