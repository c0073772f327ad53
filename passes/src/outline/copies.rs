//! An assignment of an array that the host uses next, as in `return x`, runs on the host if its source is there.

use hetc_dialects::par::Access;
use hetc_dialects::plan::MOSTLY;
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Op, Type, Value};

use crate::analysis::effects::{is_on_host, is_unconditional};
use crate::analysis::linear::Ranges;
use crate::device::is_on_gpu;
use crate::nest::extent::spans;
use crate::{marks, nest};

/// Leaves the nest on one side of a branch, and gives the other its sequential copy.
pub fn offer_to_host(task: Op) {
    let Some(source) = source_for_host(task) else { return };
    let b = Builder::before(task);
    let is_away = b.value(Kind::IsAway, &[source], Type::bool(), &[(MOSTLY, Attr::unit())]);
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
    (is_copy && source.defined_by(Kind::Table).is_none() && is_for_host(target, task)).then_some(source)
}

/// Whether no task uses the buffer again, or not before the host has gone through all of it.
fn is_for_host(buffer: Value, copy: Op) -> bool {
    let users: Vec<_> = buffer.users().into_iter().filter(|user| !copy.contains(*user)).collect();
    let is_hosts = |user: &Op| !matches!(user.kind(), Kind::Swap | Kind::Move) && is_on_host(*user);
    let later = std::iter::successors(copy.next(), |op| op.next());
    let by_statement =
        later.map(|statement| users.iter().copied().filter(|it| statement.contains(*it)).collect::<Vec<_>>());
    users.iter().all(is_hosts) && (buffer.definition().is_none() || !users.is_empty())
        || by_statement
            .take_while(|own| own.iter().all(is_hosts))
            .flatten()
            .filter_map(Access::of)
            .any(|it| sweeps(&it, copy))
}

/// Whether loops take the access along each axis, give or take a few elements.
fn sweeps(access: &Access, copy: Op) -> bool {
    let ranges = Ranges::default();
    let scope = copy.parent_block().owner();
    let is_swept = |(index, size): (&Value, &Value)| {
        index.is_constant() && size.is_constant()
            || ranges.expansion(*index).terms.iter().any(|(counter, _)| spans(*counter, *size, scope, &ranges))
    };
    is_unconditional(access.op, scope) && access.address.indices.iter().zip(&access.address.shape).all(is_swept)
}
