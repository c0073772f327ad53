//! Shares out a scan as a few long *pieces* of each row, one for a thread.
//!
//! A pass for each level leaves every piece's partial. In the last pass, a piece combines those before it, and runs
//! its iterations as they were written.

use hetc_dialects::{Builder, Loop, Mapping, Value};

use super::{Frame, SCAN, Scan, Table, combiners};

/// Starts so many threads, and has the closure build what one of them does, given its number.
pub type Launch<'a> = &'a mut dyn FnMut(Builder, Value, &dyn Fn(Builder, Value));

struct Pieces<'a> {
    frame: &'a Frame,
    scan: &'a Scan,
    length: Value,
    /// For the levels so far.
    partials: Vec<Table>,
}

/// `count` is positive. Neighbouring threads have the same piece of neighbouring rows.
pub fn in_pieces(frame: &Frame, scan: &Scan, count: Value, launch: Launch) {
    let b = Builder::before(frame.nest.op());
    let mut pieces = Pieces { frame, scan, length: b.divide_up(frame.length, count), partials: Vec::new() };
    // If only the final state is wanted, the last pass has one piece, which is empty.
    let last = b.minus(count, b.i64(1));
    let (summed, first, run) =
        if scan.needs_second_pass() { (last, b.i64(0), count) } else { (count, count, b.i64(1)) };
    let mut each = |first: Value, count: Value, body: &dyn Fn(Builder, Value, Value)| {
        launch(b, b.times(count, frame.rows), &|b, number| {
            let both = b.delinearize(number, &[count, frame.rows]);
            body(b, b.plus(first, both[0]), both[1]);
            combiners::inline_all(b.block().owner());
        })
    };
    for (level, monoid) in scan.levels.iter().enumerate() {
        let (summary, table) =
            (scan.summary(level), Table::scratch(b, "partials", &monoid.partial_types(), &[summed, frame.rows]));
        each(b.i64(0), summed, &|b, piece, row| {
            let mut mapping = frame.begin(b, row);
            let known = pieces.states(b, piece, row, &mapping);
            let inits = [known.clone(), monoid.neutral(b)].concat();
            let (start, length) = pieces.range(b, piece);
            let mut step =
                |b: Builder, counter, carried: &[Value]| iteration(b, summary, start, counter, carried, &mut mapping);
            let totals = match monoid.reductions().filter(|_| level == 0) {
                Some(reductions) => {
                    b.par_for(&[length], &reductions, &inits, |b, at, carried| step(b, at[0], carried)).op().results()
                }
                None => b.fold(length, &inits, step),
            };
            table.store(b, &[piece, row], &totals[known.len()..]);
        });
        summary.op().erase();
        pieces.partials.push(table);
    }
    let slots: Vec<_> = scan.levels.iter().flat_map(|monoid| monoid.slots()).collect();
    each(first, run, &|b, piece, row| {
        let (mut mapping, mut inits) = (frame.begin(b, row), scan.nest.inits());
        slots.iter().zip(pieces.states(b, piece, row, &mapping)).for_each(|(slot, state)| inits[*slot] = state);
        let (start, length) = pieces.range(b, piece);
        let step =
            |b: Builder, counter, carried: &[Value]| iteration(b, scan.nest, start, counter, carried, &mut mapping);
        let finals = match scan.needs_second_pass() {
            true => {
                let rest = b.for_(length, &inits, step).op();
                rest.set_attr(SCAN, scan.nest.op().get(SCAN));
                rest.results()
            }
            false => inits,
        };
        b.when(b.equal(piece, summed), |b| {
            frame.end(b, row, &(0..finals.len()).collect::<Vec<_>>(), &finals, &mapping)
        });
    });
    pieces.partials.iter().for_each(|table| table.free(b));
}

impl Pieces<'_> {
    /// The states of the levels so far, before a piece.
    fn states(&self, b: Builder, piece: Value, row: Value, mapping: &Mapping) -> Vec<Value> {
        let inits = mapping.get_all(&self.scan.nest.inits());
        let levels = self.scan.levels.iter().zip(&self.partials);
        let states = levels.flat_map(|(monoid, table)| {
            b.fold(piece, &monoid.pick(&inits), |b, earlier, state| {
                monoid.advance(b, state, &table.load(b, &[earlier, row]))
            })
        });
        states.collect()
    }

    /// A piece's first iteration, and how many it has.
    fn range(&self, b: Builder, piece: Value) -> (Value, Value) {
        let start = b.times(piece, self.length);
        (start, b.min(self.length, b.minus(self.frame.length, start)))
    }
}

fn iteration(
    b: Builder,
    nest: Loop,
    start: Value,
    step: Value,
    carried: &[Value],
    mapping: &mut Mapping,
) -> Vec<Value> {
    b.clone_block(nest.body(), &[&[b.plus(start, step)], carried].concat(), mapping)
}
