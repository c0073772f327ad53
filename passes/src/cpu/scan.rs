//! Cuts the scans of a few long rows into pieces. Any other scan runs as written, a row on one thread.

use hetc_dialects::{Builder, Loop, Mapping, Op};

use super::{Workers, allow_regrouping, chunks};
use crate::nest;
use crate::scan::{Frame, combiners, in_pieces, sieve_filters};
use crate::simplify::simplify;

/// A few pieces for each thread even out their work.
const PIECES_PER_THREAD: i64 = 4;
/// With fewer, the pass for the partials costs about as much as the threads save.
const FEWEST_PIECES: i64 = 4;

pub(super) fn implement(stub: Op, workers: &mut Workers) {
    for found in stub.block(0).ops().into_iter().filter_map(Loop::parallel) {
        if Frame::scan_of(found).is_some() {
            map(found, workers);
        }
    }
    combiners::inline_all(stub);
}

fn map(nest: Loop, workers: &mut Workers) {
    let Some(scan) = Frame::scan_of(nest) else { return map_as_written(nest, workers) };
    let b = Builder::before(nest.op());
    let (rows, threads) = (b.max(nest::iterations(b, &nest.trips()), b.i64(1)), b.processors());
    let wanted = b.min(chunks::chunks_for(b, nest, workers.tuning), b.times(threads, b.i64(PIECES_PER_THREAD)));
    let pieces = b.min(b.quotient(wanted, rows), scan.nest.trips()[0]);
    // Each level takes a pass, of which the threads must win back the time.
    let has_threads = b.less(b.times(rows, b.i64(scan.levels.len() as i64)), threads);
    let pays = b.and(has_threads, b.less(b.i64(FEWEST_PIECES - 1), pieces));
    b.branch(b.and(pays, Frame::allows(b, &scan)), |b, pays| {
        if pays {
            b.insert(nest.op());
        } else {
            map_as_written(Loop::of(b.clone_op(nest.op(), &mut Mapping::default())).expect("a loop"), workers);
        }
        Vec::new()
    });
    Frame::replace(nest, &scan, workers, map, |frame, workers| {
        in_pieces(frame, &scan, pieces, &mut |b, count, body| {
            workers.fork(b, count, |b, number| {
                body(b, number);
                sieve_filters(b.block().owner());
                b.block().owner().descendants().into_iter().filter_map(Loop::parallel).for_each(allow_regrouping);
            })
        })
    });
}

fn map_as_written(nest: Loop, workers: &mut Workers) {
    combiners::inline_all(nest.op());
    sieve_filters(nest.op());
    simplify(nest.op());
    nest.op().descendants().into_iter().filter_map(Loop::parallel).for_each(allow_regrouping);
    chunks::map_task(nest::arrange(nest), workers);
}
