//! A *rehearsal* is a copy of a loop that has no effects, and gives some of its carried values even after it has run.
//! What the loop has overwritten by then is *stale*, and may only have gone into values that it stored.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};

use super::offers::OFFER;
use crate::analysis::effects::{between, slice};
use crate::marks;
use crate::reduce::influence::Influence;
use crate::reduce::rewrite::{effects, has_lasting_reads};
use crate::simplify::remove_dead_code;

pub fn is_possible(nest: Loop, slots: &[usize]) -> bool {
    let (op, (stale, _)) = (nest.op(), staleness(nest));
    let is_sound = |inner: Op| !matches!(inner.kind(), Kind::Check | Kind::While) || !stale.touches(inner);
    !has_lasting_reads(op)
        && slots.iter().all(|slot| !stale.reaches(nest.body().yielded()[*slot]))
        && op.descendants().into_iter().all(is_sound)
}

/// Builds it before the loop. Its other carried values stay as they are.
pub fn build(original: Loop, slots: &[usize]) -> Loop {
    let op = Builder::before(original.op()).clone_op(original.op(), &mut Mapping::default());
    let nest = Loop::of(op).expect("a loop");
    let others: Vec<_> = (0..op.result_count()).filter(|slot| !slots.contains(slot)).collect();
    let foreign = Influence::of(op, others.iter().map(|slot| nest.carried()[*slot]));
    for store in staleness(nest).1 {
        let value = store.op.operand(0);
        let (b, mut mapping) = (Builder::after(value.definition().expect("it is computed")), Mapping::default());
        store.address.operands().into_iter().for_each(|operand| b.clone_ops(&slice(operand, op), &mut mapping));
        value.replace_uses(b.load(&store.address.mapped(&mapping), store.ty));
    }
    let checks = op.descendants().into_iter().filter(|inner| inner.kind() == Kind::Check && foreign.touches(*inner));
    checks.chain(effects(op)).filter(|inner| !inner.has(OFFER)).collect::<Vec<_>>().into_iter().for_each(Op::erase);
    others.into_iter().for_each(|slot| nest.body().terminator().set_operand(slot, nest.carried()[slot]));
    remove_dead_code(op);
    nest
}

/// What is stale, and the stores from which values that would be can be loaded again.
fn staleness(nest: Loop) -> (Influence, Vec<Access>) {
    let op = nest.op();
    let mut accesses = Access::within(op);
    accesses.retain(|access| !access.buffer().is_defined_inside(op));
    // Whether the element keeps to the end what it holds just after the access.
    let is_final = |at: usize| {
        let access = &accesses[at];
        let repeats = between(access.op, op).filter(|outer| outer.kind().is_loop() && !outer.has(marks::INDEPENDENT));
        let repeats: Vec<_> = repeats.collect();
        let writes = accesses.iter().enumerate().filter(|(_, it)| it.writes() && it.buffer() == access.buffer());
        { writes }.all(|(place, write)| {
            place <= at && !write.reads() && !repeats.iter().any(|repetition| repetition.contains(write.op))
        })
    };
    let loads = (0..accesses.len()).filter(|at| !accesses[*at].writes() && !is_final(*at));
    let sources: Vec<_> = loads.map(|at| accesses[at].op.result(0)).collect();
    let unmended = Influence::of(op, sources.clone());
    let mends = |at: &usize| {
        let (store, value) = (&accesses[*at], accesses[*at].op.operand(0));
        let is_plain = |operand: Value| {
            slice(operand, op).iter().all(|source| source.kind().is_pure()) && !unmended.reaches(operand)
        };
        store.op.kind() == Kind::Store
            && unmended.reaches(value)
            && value.definition().is_some_and(|source| source.parent_block() == store.op.parent_block())
            && store.address.operands().into_iter().all(is_plain)
            && is_final(*at)
            && !is_checked_after(value, store.op)
    };
    let stores: Vec<_> = (0..accesses.len()).filter(mends).map(|at| accesses[at].clone()).collect();
    (Influence::up_to(op, sources, &stores.iter().map(|store| store.op.operand(0)).collect::<Vec<_>>()), stores)
}

/// Whether a check, on which the store may rely, comes between it and its value.
fn is_checked_after(value: Value, store: Op) -> bool {
    let earlier = std::iter::successors(store.previous(), |op| op.previous());
    earlier.take_while(|op| Some(*op) != value.definition()).any(|op| op.kind() == Kind::Check)
}
