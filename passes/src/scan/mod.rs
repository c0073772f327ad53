//! Scans, filters, and reductions that must keep their order.

use hetc_dialects::{Loop, Op};

use crate::Options;
use crate::parallelize::judgement::Judgement;

/// A better verdict on a loop, if it has one of these patterns.
pub fn reconsider(_nest: Loop, judgement: Judgement, _strict_float: bool) -> Judgement {
    judgement
}

/// Rewrites the loops that [`reconsider`] accepted.
pub fn expand(_function: Op, _options: &Options) {}
