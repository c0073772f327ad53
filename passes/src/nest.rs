//! Reshaping loop nests, for the passes that make and map them.

pub mod extent;
pub mod kernel;
pub mod neighbours;

use std::collections::HashMap;

use hetc_dialects::par::{Access, Address, Reduction};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};

use crate::analysis::effects::{is_repeatable, same_value, written_buffers};
use crate::analysis::stride::Variation;
use crate::marks;
use crate::simplify::remove_dead_code;

/// Turns a loop into a `par.for`.
pub fn make_parallel(nest: Loop, reductions: &[Reduction]) -> Loop {
    let new = Builder::before(nest.op()).par_for(&nest.trips(), reductions, &nest.inits(), |b, counters, carried| {
        b.absorb_block(nest.body(), &[counters, carried].concat())
    });
    nest.op().replace_with(&new.op().results());
    new
}

/// Turns a `par.for` into ordinary loops, and returns them from the outermost in.
pub fn make_sequential(nest: Loop) -> Vec<Loop> {
    fn build(b: Builder, nest: Loop, counters: &[Value], carried: &[Value], loops: &mut Vec<Loop>) -> Vec<Value> {
        let Some(trips) = nest.trips().get(counters.len()).copied() else {
            return b.absorb_block(nest.body(), &[counters, carried].concat());
        };
        let built = b.for_(trips, carried, |b, counter, carried| {
            build(b, nest, &[counters, &[counter]].concat(), carried, loops)
        });
        loops.insert(0, built);
        built.op().results()
    }
    let mut loops = Vec::new();
    let results = build(Builder::before(nest.op()), nest, &[], &nest.inits(), &mut loops);
    nest.op().replace_with(&results);
    loops
}

/// Makes every `par.for` inside `root` sequential.
pub fn make_all_sequential(root: Op) {
    root.descendants().into_iter().rev().filter_map(Loop::parallel).for_each(|nest| _ = make_sequential(nest));
}

/// Builds loops that `parallelize` is to make parallel, which the caller knows to be right.
pub fn independent_loops(b: Builder, trips: &[Value], body: impl FnOnce(Builder, &[Value])) {
    let nest = b.par_for(trips, &[], &[], |b, counters, _| {
        body(b, counters);
        Vec::new()
    });
    make_sequential(nest).into_iter().for_each(|each| _ = each.op().with_flag(marks::INDEPENDENT, true));
}

/// The one loop in `outer`, if it has the same range each time and all else could be repeated inside it.
pub fn sole_inner_loop(outer: Loop) -> Option<Loop> {
    only_inner_loop(outer).filter(|inner| !inner.trips().iter().any(|trips| trips.is_defined_inside(outer.op())))
}

/// As [`sole_inner_loop`], with any range.
pub fn only_inner_loop(outer: Loop) -> Option<Loop> {
    let (written, mut statements) = (written_buffers(outer.op()), outer.body().statements());
    let inner = Loop::of(statements.pop()?)?;
    statements.into_iter().all(|op| is_repeatable(op, &written)).then_some(inner)
}

/// Whether the inner loop merely carries on the outer one's carried values.
pub fn shares_carried_values(outer: Loop, inner: Loop) -> bool {
    inner.inits() == outer.carried()
        && outer.body().yielded() == inner.op().results()
        && outer.carried().iter().all(|carried| carried.uses().len() == 1)
}

/// Copies the bodies of a loop and of its [`sole_inner_loop`] as one, and returns what the inner would yield.
pub fn clone_perfect_nest(
    b: Builder,
    [outer, inner]: [Loop; 2],
    arguments: [&[Value]; 2],
    mapping: &mut Mapping,
) -> Vec<Value> {
    mapping.set_all(&outer.counters(), arguments[0]);
    b.clone_ops(&outer.body().iter().take_while(|op| *op != inner.op()).collect::<Vec<_>>(), mapping);
    b.clone_block(inner.body(), arguments[1], mapping)
}

/// Makes one `par.for` of a loop and its [`sole_inner_loop`].
pub fn merge(outer: Loop, inner: Loop, reductions: &[Reduction]) -> Loop {
    let trips = [outer.trips(), inner.trips()].concat();
    let merged = Builder::before(outer.op()).par_for(&trips, reductions, &outer.inits(), |b, counters, carried| {
        let (first, second) = counters.split_at(outer.depth());
        clone_perfect_nest(b, [outer, inner], [first, &[second, carried].concat()], &mut Mapping::default())
    });
    outer.op().attr(marks::FUSED).into_iter().for_each(|sources| merged.op().set_attr(marks::FUSED, sources));
    outer.op().replace_with(&merged.op().results());
    merged
}

/// Merges every perfect nest of `par.for`s.
pub fn collapse_all(root: Op) {
    for outer in root.descendants().into_iter().rev().filter_map(Loop::parallel) {
        let fits = |inner: &Loop| {
            inner.is_parallel() && inner.reductions() == outer.reductions() && shares_carried_values(outer, *inner)
        };
        if let Some(inner) = sole_inner_loop(outer).filter(fits) {
            merge(outer, inner, &outer.reductions());
        }
    }
}

/// Gives a `par.for` the same counters in another order.
pub fn permute(nest: Loop, order: &[usize]) -> Loop {
    let trips: Vec<_> = order.iter().map(|axis| nest.trips()[*axis]).collect();
    let new = Builder::before(nest.op()).par_for(&trips, &nest.reductions(), &nest.inits(), |b, counters, carried| {
        let mut arguments = [counters, carried].concat();
        order.iter().zip(counters).for_each(|(axis, counter)| arguments[*axis] = *counter);
        b.absorb_block(nest.body(), &arguments)
    });
    nest.op().replace_with(&new.op().results());
    new
}

/// Joins a `par.for`'s last two counters for as long as they only ever walk whole rows together.
pub fn flatten(mut nest: Loop) -> Loop {
    while let [.., row, column] = nest.counters()[..] {
        let (mut trips, b) = (nest.trips(), Builder::before(nest.op()));
        let width = trips[trips.len() - 1];
        let axis_of = |access: &Access| {
            let Address { indices, shape, .. } = &access.address;
            let mentions = access.op.operands().into_iter().filter(|operand| [row, column].contains(operand)).count();
            let is_fixed = |size: &Value| !size.is_defined_inside(nest.op());
            indices
                .windows(2)
                .position(|pair| pair == [row, column])
                .filter(|axis| mentions == 2 && same_value(shape[axis + 1], width) && is_fixed(&shape[*axis]))
        };
        let users: indexmap::IndexSet<_> = [row, column].into_iter().flat_map(Value::users).collect();
        let walks: Option<Vec<_>> =
            users.iter().map(|user| Access::of(*user).and_then(|access| Some((axis_of(&access)?, access)))).collect();
        let Some(walks) = walks.filter(|walks| !walks.is_empty()) else { break };
        // Equal shapes stay the same values, by which later analyses know them.
        let mut sizes = HashMap::new();
        for (axis, access) in walks {
            let mut address = access.address.clone();
            address.indices.remove(axis + 1);
            address.shape[axis] = *sizes.entry(address.shape[axis]).or_insert_with_key(|rows| b.times(*rows, width));
            address.shape.remove(axis + 1);
            access.redirect(&address);
        }
        let joined = iterations(b, &trips.split_off(trips.len() - 2));
        trips.push(joined);
        let flat = b.par_for(&trips, &nest.reductions(), &nest.inits(), |b, counters, carried| {
            b.absorb_block(nest.body(), &[counters, &counters[counters.len() - 1..], carried].concat())
        });
        nest.op().replace_with(&flat.op().results());
        nest = flat;
    }
    nest
}

/// The number of iterations of loops with these trip counts, or 2^62 if that is less.
pub fn iterations(b: Builder, trips: &[Value]) -> Value {
    const MOST: i64 = 1 << 62;
    let counts = trips.iter().map(|trips| b.min(b.max(*trips, b.i64(0)), b.i64(MOST)));
    let times = |x: Value, y: Value| match x.as_int().zip(y.as_int()) {
        Some((x, y)) => b.i64(x.saturating_mul(y).min(MOST)),
        None if x.as_int() == Some(1) || y.as_int() == Some(1) => b.times(x, y),
        None => {
            let fits = b.less(b.i64(64), b.plus(b.unary(Kind::Ctlz, x), b.unary(Kind::Ctlz, y)));
            b.select(fits, b.min(b.times(x, y), b.i64(MOST)), b.i64(MOST))
        }
    };
    counts.reduce(times).unwrap_or_else(|| b.i64(1))
}

/// The threads in each group of a `par.kernel`.
pub fn group_size(kernel: Loop) -> i64 {
    kernel.trips()[3..].iter().filter_map(|size| size.as_int()).product()
}

/// Orders a `par.for`'s counters so that the last walks memory most closely, and joins what can be joined.
pub fn arrange(nest: Loop) -> Loop {
    remove_dead_code(nest.op());
    let accesses = Access::within(nest.op());
    let counters = nest.counters();
    let fastest = (0..nest.depth()).max_by_key(|axis| Variation::of(counters[*axis]).locality(&accesses));
    let order: Vec<_> = (0..nest.depth()).filter(|axis| Some(*axis) != fastest).chain(fastest).collect();
    flatten(if order.is_sorted() { nest } else { permute(nest, &order) })
}
