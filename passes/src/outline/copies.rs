//! An assignment of an array that the host uses next, as in `return x`, runs on the host if its source is there.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};

use crate::analysis::effects::holds;
use crate::join_steps::is_on_gpu;
use crate::{marks, nest};

/// Leaves the nest on one side of a branch, and gives the other its sequential copy.
pub fn offer_to_host(task: Op) {
    let Some(source) = source_for_host(task) else { return };
    let b = Builder::before(task);
    let is_away = b.value(Kind::IsAway, &[source], Type::bool(), &[]);
    b.branch(b.or(is_away, b.invert(is_on_gpu(b))), |b, is_then| {
        if is_then {
            b.insert(task);
        }
        Vec::new()
    });
    let branch = task.parent().expect("the new branch");
    Builder::at_start(branch.block(1)).clone_op(task, &mut Mapping::default());
    Loop::parallel(branch.block(1).statements()[0]).into_iter().for_each(|copy| _ = nest::make_sequential(copy));
}

/// Whether it is such an assignment, from an argument that nothing changes.
pub fn copies_input_for_host(op: Op) -> bool {
    let is_input =
        |source: Value| source.definition().is_none() && source.users().iter().all(|it| it.kind() == Kind::Load);
    source_for_host(op).is_some_and(is_input)
}

fn source_for_host(task: Op) -> Option<Value> {
    let statements = Loop::parallel(task).filter(|_| task.result_count() == 0)?.body().statements();
    let is_part = |op: &Op| op.kind().is_pure() || op.kind() == Kind::Load || op.has(marks::COPY);
    statements.iter().all(is_part).then_some(())?;
    let (loads, stores): (Vec<_>, Vec<_>) = Access::within(task).into_iter().partition(Access::reads);
    let (source, target) = (loads.first()?.buffer(), stores.first()?.buffer());
    let is_copy = loads.iter().all(|load| load.buffer() == source)
        && stores.iter().all(|it| it.buffer() == target && it.op.operand(0).defined_by(Kind::Load).is_some());
    (is_copy && source.defined_by(Kind::Table).is_none() && is_next_used_by_host(target, task)).then_some(source)
}

/// Lone accesses do not count.
fn is_next_used_by_host(buffer: Value, after: Op) -> bool {
    let block = after.parent_block();
    let users = buffer.users().into_iter().filter_map(|user| Some((user.ancestor_in(block)?, user)));
    let mut later: Vec<_> = users.filter(|(statement, _)| *statement != after && after.is_before(*statement)).collect();
    later.retain(|(statement, user)| {
        Access::of(*user).is_none() || holds(*statement, &[Kind::For, Kind::While, Kind::ParFor, Kind::Kernel])
    });
    let next =
        later.iter().map(|(statement, _)| *statement).reduce(|x, y| if x != y && y.is_before(x) { y } else { x });
    let is_hosts = |user: Op| {
        !matches!(user.kind(), Kind::Swap | Kind::Move)
            && !user.ancestors().any(|outer| matches!(outer.kind(), Kind::ParFor | Kind::Kernel))
    };
    match (next, block.owner().kind()) {
        (Some(next), _) => later.iter().all(|(statement, user)| *statement != next || is_hosts(*user)),
        (None, Kind::If) => is_next_used_by_host(buffer, block.owner()),
        (None, kind) => kind == Kind::Func && buffer.definition().is_none(),
    }
}
