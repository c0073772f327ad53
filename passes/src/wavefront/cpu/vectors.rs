//! Restates a loop's body for all of its iterations at once, one in each lane of a vector.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};

use crate::analysis::stride::{Stride, Variation};

/// Builds the body for `lanes` iterations that each carry their own values, and returns what they yield.
/// It may leave dead code behind.
pub fn vectorise(b: Builder, nest: Loop, carried: &[Value], lanes: usize) -> Option<Vec<Value>> {
    let (counter, variation) = (nest.counters()[0], Variation::of(nest.counters()[0]));
    // What each value is in the first lane, and in all lanes if they differ.
    let (mut scalars, mut vectors) = (Mapping::default(), Mapping::default());
    scalars.set_all(&nest.body().arguments(), &[vec![b.i64(0)], nest.inits()].concat());
    vectors.set(counter, b.pack(&(0..lanes as i64).map(|lane| b.i64(lane)).collect::<Vec<_>>()));
    vectors.set_all(&nest.carried(), carried);
    let widen = |value: Value, scalars: &Mapping, vectors: &Mapping| {
        if vectors.contains(value) { vectors.get(value) } else { b.broadcast(scalars.get(value), lanes) }
    };
    for op in nest.body().statements() {
        b.clone_op(op, &mut scalars);
        if !op.with_descendants().into_iter().flat_map(Op::operands).any(|operand| vectors.contains(operand)) {
            continue;
        }
        let ty = op.results().first()?.ty();
        let vector = match Access::of(op) {
            Some(load) if ty != Type::bool() && variation.stride(&load) == Stride::Unit => {
                b.load(&load.address.mapped(&scalars), Type::vector(ty, lanes))
            }
            None if is_lanewise(op) => {
                let operands: Vec<_> = op.operands().into_iter().map(|it| widen(it, &scalars, &vectors)).collect();
                let attrs: Vec<_> =
                    op.attr("predicate").map(|predicate| ("predicate", predicate)).into_iter().collect();
                b.value(op.kind(), &operands, Type::vector(ty, lanes), &attrs)
            }
            _ => return None,
        };
        vectors.set(op.result(0), vector);
    }
    Some(nest.body().yielded().into_iter().map(|value| widen(value, &scalars, &vectors)).collect())
}

/// Whether the later passes and the emitter take the operation with vectors.
fn is_lanewise(op: Op) -> bool {
    use Kind::*;
    let is_half = |value: Value| value.ty().is_float() && value.ty().bits() == 16;
    let is_on_integers =
        matches!(op.kind(), AddI | SubI | MulI | AndI | OrI | XorI | MinSI | MaxSI | MinUI | MaxUI | CmpI | ShlI);
    let is_on_floats = matches!(op.kind(), AddF | SubF | MulF | DivF | NegF | AbsF | MinNumF | MaxNumF);
    (is_on_integers || is_on_floats || matches!(op.kind(), Select | ExtSI | ExtUI | TruncI | ExtF | SiToFp | UiToFp))
        && !op.operands().into_iter().chain(op.results()).any(is_half)
}
