//! A `return` in a loop raises one flag for the loop and one for each scope around it. A GPU would test for each anew.

use hetc_dialects::{Kind, Op, Type, Value};

/// Lets one of a `while`'s flags stand for those that start alike and rise on the same condition.
pub fn merge_equal(kernel: Op) {
    let passes_all_on = |op: &Op| op.kind() == Kind::While && op.block(0).yielded()[1..] == op.block(0).arguments();
    for each in kernel.descendants().into_iter().filter(passes_all_on) {
        let stand_ins = |slot| [each.block(0).argument(slot), each.block(1).argument(slot), each.result(slot)];
        let histories: Vec<_> = (0..each.result_count()).map(|slot| history(each, slot)).collect();
        for (slot, own) in histories.iter().enumerate().filter(|(_, own)| own.is_some()) {
            if let Some(first) = histories[..slot].iter().position(|other| other == own) {
                stand_ins(slot).into_iter().zip(stand_ins(first)).for_each(|(old, new)| old.replace_uses(new));
            }
        }
    }
}

/// How a flag starts, and what raises it.
fn history(each: Op, slot: usize) -> Option<(i64, Value)> {
    let (flag, next) = (each.block(1).argument(slot), each.block(1).yielded()[slot]);
    let update = next.defined_by(Kind::OrI).filter(|_| flag.ty() == Type::bool())?;
    let side = update.operands().iter().position(|operand| *operand == flag)?;
    Some((each.operand(slot).as_int()?, update.operand(1 - side)))
}
