//! Checks a row's range once, where its loop would check `start + p` in every iteration.
//!
//! `hoist-checks` cannot bound such an index before the nest, and the test here needs no second copy of the loop: if
//! the range leaves the array, some iteration is sure to fail.

use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};

use super::is_data;
use crate::analysis::effects::{holds, slice};
use crate::analysis::facts::comparison;
use crate::analysis::linear::Ranges;

pub fn check_ranges_first(nest: Loop) {
    let loops = nest.op().descendants().into_iter().filter_map(Loop::of);
    // What is printed before a failure is worth keeping, and a `while` might never let the check be reached.
    let suits =
        |it: &Loop| it.depth() == 1 && is_data(it.trips()[0], nest) && !holds(it.op(), &[Kind::Print, Kind::While]);
    for inner in loops.filter(suits) {
        inner.body().ops().into_iter().filter(|op| op.kind() == Kind::Check).for_each(|check| _ = hoist(check, inner));
    }
}

fn hoist(check: Op, inner: Loop) -> Option<()> {
    let (predicate, index, size) = comparison(check.operand(0), true)?;
    let (counter, trips, varies) =
        (inner.counters()[0], inner.trips()[0], |it: Value| it.is_defined_inside(inner.op()));
    (predicate == Predicate::Ult && index.ty() == Type::i64() && check.operands()[1..] == [index, size])
        .then_some(())?;
    let form = Ranges::default().expansion(index);
    let advances = form.coefficient(counter) == 1 && form.terms.iter().all(|term| term.0 == counter || !varies(term.0));
    let sources = slice(index, inner.op());
    let is_known = |op: &Op| op.kind().is_pure() && op.operands().iter().all(|it| !inner.carried().contains(it));
    (advances && !varies(size) && sources.iter().all(is_known)).then_some(())?;

    let (b, mut mapping) = (Builder::before(inner.op()), Mapping::default());
    mapping.set(counter, b.i64(0));
    b.clone_ops(&sources, &mut mapping);
    let first = mapping.get(index);
    let starts_inside = b.compare(Predicate::Ult, first, size);
    let fits = b.and(starts_inside, b.compare(Predicate::Ule, trips, b.minus(size, first)));
    check.set_operands(&[b.or(b.less(trips, b.i64(1)), fits), b.select(starts_inside, size, first), size]);
    b.insert(check);
    Some(())
}
