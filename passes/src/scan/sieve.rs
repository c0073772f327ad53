//! A filter's branch is a coin toss to a CPU. So a block of iterations first lists, with no branch, those that keep
//! something, and then runs only them. After a block that keeps nearly all or none, the next runs as written.

use hetc_dialects::par::Address;
use hetc_dialects::plan::UNCLEARED;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};

use super::accumulators::late_values;
use super::influence::Influence;
use super::positions::{Counter, constant};
use super::{Scan, is_marked, summary};
use crate::analysis::effects::holds;

const BLOCK: i64 = 256;
/// With fewer kept, or fewer dropped, the wrong guesses cost less than the list.
const FEWEST: i64 = 12;

/// Rewrites the filters in `root` that do nothing but for the iterations which move their one counter.
pub fn sieve_filters(root: Op) {
    let loops = root.descendants().into_iter().filter(|op| is_marked(*op) && op.result_count() == 1);
    let innermost = loops.filter(|op| !op.block(0).iter().any(|it| holds(it, &[Kind::For, Kind::ParFor, Kind::While])));
    let scans: Vec<_> = innermost.filter_map(Loop::of).filter_map(Scan::of).collect();
    scans.iter().filter(|scan| idles_otherwise(scan)).for_each(rewrite);
}

fn idles_otherwise(scan: &Scan) -> bool {
    let (nest, counter) = (scan.nest, Counter::new(scan.nest, 0));
    let influence = Influence::of(nest, nest.carried());
    let moves_with = |op: Op| {
        let is_beyond = |sign| counter.is_never_negative(constant(-1).plus(&counter.step(), sign), Some(op));
        op.parent() != Some(nest.op()) && [1, -1].into_iter().any(is_beyond)
    };
    // The list is made by the summary, which has the checks that no store and no running value affect.
    let is_in_summary = |op: Op| op.kind() == Kind::Check && !influence.affects(op);
    scan.levels[0].0[0].has_small_steps
        && nest.carried()[0].ty().bits() >= 32
        && late_values(nest).is_empty()
        && summary::stores_follow(nest, &influence)
        && summary::effects(nest).all(|op| is_in_summary(op) || moves_with(op))
}

fn rewrite(scan: &Scan) {
    let (nest, summary, short) = (scan.nest, scan.summary(0), Type::int(16));
    let (b, trips) = (Builder::before(nest.op()), nest.trips()[0]);
    let (size, zero) = (b.i64(BLOCK), b.zero(nest.inits()[0].ty()));
    let list = b.alloc("kept", &[size], short.bytes());
    list.definition().inspect(|alloc| _ = alloc.with_flag(UNCLEARED, true));
    let copy =
        |b: Builder, of: Loop, counter, count| b.clone_block(of.body(), &[counter, count], &mut Mapping::default());
    let blocks = b.divide_up(b.max(trips, b.i64(0)), size);
    let results = b.fold(blocks, &[nest.inits()[0], b.bool(false)], |b, block, carried| {
        let start = b.times(block, size);
        let length = b.min(size, b.minus(trips, start));
        let count = b.branch(carried[1], |b, sieves| {
            if !sieves {
                return b.fold(length, &carried[..1], |b, step, count| copy(b, nest, b.plus(start, step), count[0]));
            }
            let listed = b.fold(length, &[b.i64(0)], |b, step, listed| {
                let moves = b.compare(Predicate::Ne, copy(b, summary, b.plus(start, step), zero)[0], zero);
                b.store(b.convert(Kind::TruncI, step, short), &Address::new(list, listed, &[size]));
                vec![b.plus(listed[0], b.convert(Kind::ExtUI, moves, Type::i64()))]
            });
            b.fold(listed[0], &carried[..1], |b, at, count| {
                let step = b.convert(Kind::ExtUI, b.load(&Address::new(list, &[at], &[size]), short), Type::i64());
                copy(b, nest, b.plus(start, step), count[0])
            })
        });
        vec![count[0], is_unpredictable(b, b.minus(count[0], carried[0]))]
    });
    summary.op().erase();
    nest.op().replace_with(&results[..1]);
}

fn is_unpredictable(b: Builder, change: Value) -> Value {
    let change = b.convert(Kind::ExtSI, change, Type::i64());
    let kept = b.max(change, b.minus(b.i64(0), change));
    b.and(b.less(b.i64(FEWEST), kept), b.less(kept, b.i64(BLOCK - FEWEST)))
}
