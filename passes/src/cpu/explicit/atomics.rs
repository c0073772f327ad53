//! A group runs on one processor, so its updates of its own memory need no atomic instruction.

use hetc_dialects::par::{Access, Reduction};
use hetc_dialects::{Builder, Kind, Op};

pub fn make_plain_in_shared_memory(kernel: Op) {
    let is_shared = |access: &Access| access.buffer().defined_by(Kind::Alloc).is_some_and(|alloc| alloc.has("shared"));
    for Access { op, address, ty } in Access::within(kernel).into_iter().filter(is_shared) {
        let kind = op.attr("kind").filter(|_| op.kind() == Kind::Atomic);
        if let Some(reduction) = kind.and_then(|kind| Reduction::from_name(&kind.as_string())) {
            let b = Builder::before(op);
            let old = b.load(&address, ty);
            b.store(b.combine(&[reduction], &[old], &[op.operand(0)])[0], &address);
            op.replace_with(&[old]);
        }
    }
}
