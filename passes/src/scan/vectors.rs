//! Scans of a few values side by side, as in `for k in 0..3 { total[k] += a[i, k]; }`.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Loop, Mapping};

use crate::nest;
use crate::outline::is_tiny;
use crate::parallelize::cells;
use crate::simplify::simplify;

/// The tiny loops in an iteration that store to an array from outside which the iteration also reads.
pub fn find(nest: Loop) -> Vec<Loop> {
    let accesses = Access::within(nest.op());
    let is_updated = |write: &Access| {
        let is_read = accesses.iter().any(|other| other.reads() && other.buffer() == write.buffer());
        write.writes() && is_read && !write.buffer().is_defined_inside(nest.op())
    };
    let inner: Vec<_> = nest.op().descendants().into_iter().filter(|op| op.kind().is_loop()).collect();
    let tiny: Vec<_> = inner.iter().filter_map(|op| Loop::of(*op)).filter(|found| is_tiny(*found)).collect();
    let are_all = tiny.len() == inner.len() && tiny.iter().any(|it| Access::within(it.op()).iter().any(is_updated));
    if are_all { tiny } else { Vec::new() }
}

/// Writes out those loops, so that each element becomes a value of its own. Returns the loop, which may be new.
pub fn write_out(nest: Loop) -> Loop {
    for inner in find(nest) {
        let loops = if inner.is_parallel() { nest::make_sequential(inner) } else { vec![inner] };
        loops.into_iter().rev().for_each(unroll);
    }
    simplify(nest.op());
    cells::promote(nest)
}

fn unroll(inner: Loop) {
    let b = Builder::before(inner.op());
    let results = (0..inner.trips()[0].as_int().unwrap_or(0)).fold(inner.inits(), |carried, step| {
        b.clone_block(inner.body(), &[vec![b.i64(step)], carried].concat(), &mut Mapping::default())
    });
    inner.op().replace_with(&results);
}
