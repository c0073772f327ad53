//! Host code that asks where the call runs.

use hetc_dialects::{Attr, Builder, Kind, Type, Value};

use crate::marks;

pub fn is_on_gpu(b: Builder) -> Value {
    has_processors(b, [marks::GPU_ONLY])
}

/// Whether one GPU holds all the call's arrays, so that no task has to run in parts.
pub fn has_one_gpu(b: Builder) -> Value {
    has_processors(b, [marks::GPU_ONLY, marks::UNSCHEDULED_ONLY])
}

fn has_processors<const N: usize>(b: Builder, flags: [&str; N]) -> Value {
    b.less(b.i64(0), b.value(Kind::Processors, &[], Type::i64(), &flags.map(|flag| (flag, Attr::unit()))))
}
