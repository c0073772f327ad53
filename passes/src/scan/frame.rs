//! What stands around a scan in its row.
//!
//! Every thread that has a part of the scan repeats the *prologue*, and the one that ends it runs the *epilogue*. Where
//! that would be wrong or slow, they get nests of their own, before and after, and values wait in arrays meanwhile.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};

use super::{SCAN, Scan};
use crate::analysis::effects::{captured, has_side_effects, holds, written_buffers};
use crate::nest;
use crate::rows::device_scratch;
use crate::simplify::simplify;

pub struct Frame {
    pub nest: Loop,
    pub rows: Value,
    /// The iterations in each row.
    pub length: Value,
    inner: Loop,
    prologue: Vec<Op>,
    epilogue: Vec<Op>,
    /// The values that pass from one nest to another, each with its array.
    kept: Vec<(Value, Value)>,
    ends_apart: bool,
}

impl Frame {
    /// The first scan of a nest, if its rows are all as long and have no arrays of their own.
    pub fn scan_of(nest: Loop) -> Option<Scan> {
        let inner = nest.body().iter().find(|op| op.has(SCAN)).and_then(Loop::of)?;
        let fits = nest.op().result_count() == 0
            && !inner.trips()[0].is_defined_inside(nest.op())
            && nest.body().iter().all(|op| op.kind() != Kind::Alloc);
        fits.then(|| Scan::of(inner)).flatten()
    }

    /// Whether the scan is right at this length.
    pub fn allows(b: Builder, scan: &Scan) -> Value {
        let most = scan.nest.op().get(SCAN).as_i64();
        if most == i64::MAX { b.bool(true) } else { b.less(scan.nest.trips()[0], b.i64(most)) }
    }

    /// Replaces the nest by what `build` puts before it. `map` implements the nests that come before and after.
    pub fn replace<T>(
        nest: Loop,
        scan: &Scan,
        target: &mut T,
        map: fn(Loop, &mut T),
        build: impl FnOnce(&Self, &mut T),
    ) {
        let (b, inner, statements) = (Builder::before(nest.op()), scan.nest, nest.body().statements());
        let (prologue, epilogue) = statements.split_at(statements.iter().take_while(|op| **op != inner.op()).count());
        let mut frame = Self {
            nest,
            rows: nest::iterations(b, &nest.trips()),
            length: nest::iterations(b, &inner.trips()),
            inner,
            prologue: prologue.to_vec(),
            epilogue: epilogue[1..].to_vec(),
            kept: Vec::new(),
            ends_apart: false,
        };
        frame.start_apart(b).into_iter().for_each(|before| map(before, target));
        frame.ends_apart = !frame.epilogue.is_empty() && (scan.levels.len() > 1 || !frame.can_end_early());
        if frame.ends_apart {
            inner.op().results().into_iter().for_each(|result| frame.keep(b, result));
        }
        build(&frame, target);
        if frame.ends_apart {
            let after = frame.each_row(b, |b, row| {
                let mut mapping = frame.begin(b, row);
                frame.fetch(b, row, &inner.op().results(), &mut mapping);
                b.clone_ops(&frame.epilogue, &mut mapping);
            });
            map(after, target);
        }
        frame.kept.iter().for_each(|(_, buffer)| _ = b.effect(Kind::Free, &[*buffer]));
        nest.op().erase();
    }

    /// Gives a row the values that its scan starts from.
    pub fn begin(&self, b: Builder, row: Value) -> Mapping {
        let mut mapping = Mapping::default();
        mapping.set_all(&self.nest.counters(), &b.delinearize(row, &self.nest.trips()));
        for op in &self.prologue {
            match op.results().iter().any(|result| self.home(*result, row).is_some()) {
                true => self.fetch(b, row, &op.results(), &mut mapping),
                false => _ = b.clone_op(*op, &mut mapping),
            }
        }
        mapping
    }

    /// Takes the final values of some of the scan's slots, which must come once for each row.
    pub fn end(&self, b: Builder, row: Value, slots: &[usize], values: &[Value], mapping: &Mapping) {
        let results: Vec<_> = slots.iter().map(|slot| self.inner.op().result(*slot)).collect();
        if self.ends_apart {
            return self.put(b, row, &results, values);
        }
        let mut mapping = mapping.clone();
        mapping.set_all(&results, values);
        b.clone_ops(&self.epilogue, &mut mapping);
    }

    /// Splits a number into a row and a position among `count`, which varies faster.
    pub fn locate(&self, b: Builder, number: Value, count: Value) -> (Value, Value) {
        if self.rows.as_int() == Some(1) {
            return (b.i64(0), number);
        }
        let both = b.delinearize(number, &[self.rows, count]);
        (both[0], both[1])
    }

    /// Leaves only what can be repeated in the prologue, and returns the nest that runs all of it, if there is more.
    fn start_apart(&mut self, b: Builder) -> Option<Loop> {
        let written = written_buffers(self.nest.op());
        let can_repeat = |op: &Op| {
            !has_side_effects(*op) && !has_loop(*op) && !captured(&[*op]).iter().any(|value| written.contains(value))
        };
        if self.prologue.iter().all(can_repeat) {
            return None;
        }
        let results: Vec<_> = self.prologue.iter().filter(|op| !can_repeat(op)).flat_map(|op| op.results()).collect();
        results.iter().for_each(|result| self.keep(b, *result));
        let before = self.each_row(b, |b, row| {
            let mut mapping = Mapping::default();
            mapping.set_all(&self.nest.counters(), &b.delinearize(row, &self.nest.trips()));
            b.clone_ops(&self.prologue, &mut mapping);
            self.put(b, row, &results, &mapping.get_all(&results));
        });
        self.prologue.retain(|op| op.result_count() > 0);
        Some(before)
    }

    /// Whether the epilogue may run while other threads still have iterations to make.
    fn can_end_early(&self) -> bool {
        let inside = Access::within(self.inner.op());
        let meets = |own: Access| inside.iter().any(|it| it.buffer() == own.buffer() && (it.writes() || own.writes()));
        self.epilogue.iter().all(|op| !has_loop(*op) && !Access::within(*op).into_iter().any(meets))
    }

    fn each_row(&self, b: Builder, body: impl FnOnce(Builder, Value)) -> Loop {
        let each = b.par_for(&[self.rows], &[], &[], |b, row, _| {
            body(b, row[0]);
            Vec::new()
        });
        simplify(each.op());
        each
    }

    fn keep(&mut self, b: Builder, value: Value) {
        self.kept.push((value, device_scratch(b, "kept", self.rows, value.ty().bytes())));
    }

    fn home(&self, value: Value, row: Value) -> Option<Address> {
        self.kept.iter().find(|kept| kept.0 == value).map(|(_, buffer)| Address::new(*buffer, &[row], &[self.rows]))
    }

    fn put(&self, b: Builder, row: Value, originals: &[Value], values: &[Value]) {
        let homes = originals.iter().filter_map(|original| self.home(*original, row));
        homes.zip(values).for_each(|(home, value)| _ = b.store(*value, &home));
    }

    fn fetch(&self, b: Builder, row: Value, originals: &[Value], mapping: &mut Mapping) {
        for original in originals {
            self.home(*original, row).inspect(|home| mapping.set(*original, b.load(home, original.ty())));
        }
    }
}

fn has_loop(op: Op) -> bool {
    holds(op, &[Kind::For, Kind::ParFor, Kind::While])
}
