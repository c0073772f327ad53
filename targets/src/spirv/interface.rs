//! What a kernel is given: its words and its position. `hetc_abi::shader` describes the words.

use hetc_abi::shader::PUSHED_WORDS;
use rspirv::spirv::{BuiltIn, Decoration, Op, StorageClass};

use super::place::Place;
use super::value::{Id, Ty};
use super::writer::{Declaration, Writer};

const FIRST_GROUP: usize = 0;
const STATUS: usize = 1;
const ARGUMENTS: usize = 2;

pub fn arguments(w: &Writer, count: usize) -> Vec<Id<'_>> {
    let direct = if ARGUMENTS + count <= PUSHED_WORDS { PUSHED_WORDS } else { PUSHED_WORDS - 1 };
    let word = |position: usize| match position.checked_sub(direct) {
        None => pushed(w, position),
        Some(later) => {
            Place::global(pushed(w, direct) + 8 * later as u64, Ty::U64, Some(Decoration::NonWritable)).load()
        }
    };
    (ARGUMENTS..ARGUMENTS + count).map(word).collect()
}

pub fn status(w: &Writer) -> Id<'_> {
    pushed(w, STATUS)
}

/// Zero bits, which the driver cannot foresee: the upper half of a small number.
pub fn zeros(w: &Writer) -> Id<'_> {
    (pushed(w, FIRST_GROUP) >> 32).resize(32)
}

pub fn group(w: &Writer) -> Id<'_> {
    pushed(w, FIRST_GROUP).resize(32) + position(w, BuiltIn::WorkgroupId)
}

/// The first axis of a built-in input.
pub fn position(w: &Writer, built_in: BuiltIn) -> Id<'_> {
    input(w, built_in, Ty::Pack(32, 3)).part(0, Ty::U32)
}

pub fn input(w: &Writer, built_in: BuiltIn, ty: Ty) -> Id<'_> {
    let variable = w.once(Declaration::Input(built_in), || {
        let variable = w.variable(StorageClass::Input, ty);
        w.decorate(variable, Decoration::BuiltIn, Some(built_in.into()));
        variable
    });
    w.compute(Op::Load, ty, &[w.id(variable, Ty::Void)])
}

fn pushed(w: &Writer, position: usize) -> Id<'_> {
    let class = StorageClass::PushConstant;
    let variable =
        w.once(Declaration::Pushed, || w.variable(class, Ty::Other(w.block(Ty::U64, PUSHED_WORDS as u32, None))));
    Place::within(class, variable, &[w.u32(position as u32)], Ty::U64).load()
}
