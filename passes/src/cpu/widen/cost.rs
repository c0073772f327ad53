//! Whether a nest gains by running in lanes.

use hetc_dialects::par::Access;
use hetc_dialects::{Kind, Loop, Op};

use super::varying::Varying;
use super::{division, is_scalar_only};
use crate::analysis::effects::between;
use crate::rows::is_long_loop;

/// The turns assumed of a loop whose length is not a constant.
const UNKNOWN_TURNS: f64 = 16.0;
/// Lanes idle where they disagree, so the estimate must promise this much.
const LEAST_GAIN: f64 = 2.0;

pub fn pays(nest: Loop, varying: &Varying, lanes: usize, streams: &[Loop]) -> bool {
    let scatters = |stream: &Loop| Access::within(stream.op()).iter().any(|access| varying.is_scattered(access));
    let (mut scalar, mut vector) = (0.0, 0.0);
    for op in nest.op().descendants().into_iter().filter(|op| op.kind() != Kind::Constant) {
        let runs: f64 = between(op, nest.op()).map(turns).product();
        scalar += runs * lanes as f64;
        vector += runs * block_cost(op, varying, lanes) as f64;
    }
    vector * LEAST_GAIN <= scalar && !streams.iter().any(scatters)
}

/// Whether the inner loops walk memory along both shared counters, as along the pixels and channels of a picture.
pub fn walks_pairs(nest: Loop, both: &Varying) -> bool {
    let mut hot = Access::within(nest.op());
    hot.retain(|access| access.address.indices.iter().any(|index| both.contains(*index)));
    if nest.op().descendants().into_iter().any(is_long_loop) {
        hot.retain(|access| between(access.op, nest.op()).any(is_long_loop));
    }
    !hot.is_empty() && hot.iter().all(|access| both.run(access).is_some())
}

fn turns(op: Op) -> f64 {
    match op.kind() {
        Kind::For => op.operand(1).as_int().map_or(UNKNOWN_TURNS, |trips| trips.clamp(1, 1 << 10) as f64),
        Kind::While => UNKNOWN_TURNS,
        _ => 1.0,
    }
}

/// In scalar operations.
fn block_cost(op: Op, varying: &Varying, lanes: usize) -> usize {
    let widest = op.operands().into_iter().filter(|it| varying.contains(*it) && !it.ty().is_buffer());
    let vectors = widest.map(|value| (value.ty().bits() as usize * lanes).div_ceil(256)).max();
    match (Access::of(op), vectors) {
        (Some(access), _) if varying.is_scattered(&access) => 3 * lanes,
        (Some(_), Some(_)) if varying.is_masked(op) => lanes,
        (_, None) => 1,
        _ if division::divides(op) => lanes,
        _ if is_scalar_only(op) => 2 * lanes,
        (_, Some(vectors)) if op.kind() == Kind::MulI => 3 * vectors,
        (_, Some(vectors)) => vectors,
    }
}
