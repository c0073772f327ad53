//! What a user could change to free a loop. Each remedy states any condition that only the user can judge.

mod steps;

use hetc_dialects::par::{Access, source_name};
use hetc_dialects::{Kind, Loop, Op, Value};
pub use steps::for_variable;
use steps::{for_associative, for_composable};

use crate::analysis::dependence::{Conflict, Meeting};
use crate::analysis::effects::{between, same_values, slice};
use crate::analysis::linear::Ranges;
use crate::analysis::stride::Variation;
use crate::marks;

/// Fewer iterations are not worth an inner loop.
const LONG_DISTANCE: i64 = 32;
const FIRST: &str = "find each key's first iteration `i` by `first[key] = min(first[key], i)`";

pub fn for_array(conflict: &Conflict, name: &str) -> Option<String> {
    let Conflict { nest, write, other, meeting } = conflict;
    let (op, along) = (nest.op(), Variation::of(nest.counters()[0]));
    let moves = |access: &Access| access.address.indices.iter().any(|index| along.contains(*index));
    let second_array = for_second_array(name);
    let runs_on = |access: &Access| sources(access, op).iter().any(|value| nest.carried().contains(value));
    if runs_on(write) {
        let mut stores = accesses_to(write.buffer(), op).filter(Access::writes);
        return match stores.any(|store| is_update(&store, op) || is_chosen(&store, op)) {
            true => {
                Some(format!("keep the element of `{name}` in a variable, and store it once, as its index moves on"))
            }
            false => (!other.writes() && !runs_on(other)).then_some(second_array),
        };
    }
    if !moves(write) {
        // Where no store moves with the counter, the loop steps through time, and the parallelism lies inside it.
        let has_outputs = Access::within(op).iter().any(|access| access.writes() && moves(access));
        return match (is_filled_first(write.buffer(), op), has_outputs) {
            (true, true) if !accesses_to(write.buffer(), op).any(|it| it.writes() && moves(&it)) => {
                Some(format!("if no iteration needs what another left in `{name}`, declare it in the loop"))
            }
            (false, false) if is_update(write, op) && write.op.parent() == Some(op) => {
                Some(format!("keep the element of `{name}` in a variable `v`; {}", for_associative("v")))
            }
            _ => None,
        };
    }
    if op.has(marks::PROMISED) {
        return None;
    }
    let promise = format!("if no two iterations touch one element of `{name}`, mark the loop `@parallel`");
    let is_indirect = |access: &Access| {
        access.address.indices.iter().any(|index| along.contains(*index) && comes_from_data(*index, op))
    };
    let is_uncertain = is_indirect(write) || is_indirect(other) || hangs_on_parameters(write, other, *nest);
    if *meeting == Meeting::TooHard {
        Some(promise)
    } else if !is_uncertain && other.writes() {
        None
    } else if !is_uncertain {
        for_neighbours(conflict, name, second_array)
    } else if accesses_to(write.buffer(), op).all(|access| is_at(&access, write)) {
        Some(for_keys(write, name, *nest, promise))
    } else if sources(write, op).iter().any(|value| comes_from_inner_loop(*value, op)) {
        // Each iteration works through a stretch of the array, as the steps of a sort or a relaxation do.
        None
    } else if is_indirect(write) || other.writes() {
        Some(promise)
    } else {
        Some(format!("{promise}; {second_array}"))
    }
}

/// For a search that an element decides, which an earlier iteration may have stored.
pub fn for_visits(write: &Access, read: &Access, nest: Op) -> Option<String> {
    let is_keyed = write.address.indices.iter().any(|index| comes_from_data(*index, nest));
    let is_flat = !between(write.op, nest).any(|outer| outer.kind().is_loop());
    match is_at(read, write) {
        true => (is_flat && is_keyed).then(|| format!("{FIRST}, and search in a second loop")),
        false => is_flat.then(|| for_second_array(&source_name(write.buffer()))),
    }
}

fn for_second_array(name: &str) -> String {
    format!("if the reads may see `{name}` as it was before the loop, write to a second array")
}

/// For a loop that exchanges whole arrays, after a sequential loop has filled one.
pub fn for_rolling_rows(exchange: Op, nest: Op) -> Option<String> {
    let is_recurrence = |write: &Access| {
        let row = write.op.ancestors().find(|outer| outer.kind().is_loop()).filter(|row| row.parent() == Some(nest));
        row.is_some_and(|row| {
            !row.has(marks::INDEPENDENT) && accesses_to(write.buffer(), row).any(|access| !is_at(&access, write))
        })
    };
    let mut writes = exchange.operands().into_iter().flat_map(|it| accesses_to(it, nest)).filter(Access::writes);
    writes.any(|write| is_recurrence(&write)).then(|| {
        "keep the whole table, or one row that is updated in place, so that the nest can run as wavefronts".into()
    })
}

/// Each iteration touches only the elements at its own keys.
fn for_keys(write: &Access, name: &str, nest: Loop, promise: String) -> String {
    let op = nest.op();
    let is_count = |load: Access| {
        accesses_to(load.buffer(), op).any(|store| store.writes() && is_at(&store, &load) && is_update(&store, op))
    };
    let indices = Access::within(op).into_iter().flat_map(|access| access.address.indices);
    if indices.flat_map(|index| slice(index, op)).filter_map(Access::of).any(is_count) {
        return "to group items by key, use `sort_by_key` or `argsort` from `std/sort.het`".into();
    }
    let stores_counter = || Ranges::default().expansion(write.op.operand(0)).coefficient(nest.counters()[0]) != 0;
    match is_update(write, op) {
        true => format!(
            "{promise}; if the update is associative, write it as `{name}[key] = f({name}[key], …)` and mark it \
             `@reduce({name})`"
        ),
        false if is_chosen(write, op) => {
            format!(
                "{FIRST}; for its best, take each key's `max` in one loop, and the first that equals it in a second"
            )
        }
        false if write.op.parent() == Some(op) && stores_counter() => {
            format!("{promise}; if the greatest should win, write `{name}[key] = max({name}[key], …)`")
        }
        false => promise,
    }
}

/// The accesses are a known way apart.
fn for_neighbours(Conflict { nest, write, other, .. }: &Conflict, name: &str, second_array: String) -> Option<String> {
    let (op, ranges) = (nest.op(), Ranges::default());
    let offsets = |read: &Access| -> Option<Vec<i64>> {
        let pairs = write.address.indices.iter().zip(&read.address.indices);
        pairs.map(|(x, y)| ranges.expansion(*x).plus(&ranges.expansion(*y), -1).as_constant()).collect()
    };
    if op.descendants().iter().any(|inner| inner.kind().is_loop()) {
        // In a factorisation or a substitution, unlike a stencil, the order is the point.
        return offsets(other).map(|_| second_array);
    }
    // How many iterations ago the element was written.
    let age = |read: Access| {
        let steps = write.address.indices.iter().map(|index| ranges.expansion(*index).coefficient(nest.counters()[0]));
        offsets(&read)?.into_iter().zip(steps).find_map(|(offset, step)| offset.checked_div(step))
    };
    let ages: Option<Vec<_>> = accesses_to(write.buffer(), op).map(age).filter(|age| *age != Some(0)).collect();
    match ages.and_then(|ages| ages.into_iter().min()) {
        Some(1) => for_composable(name, other.op.result(0), write.op.operand(0), op)
            .or(is_update(write, op).then_some(second_array)),
        Some(age @ LONG_DISTANCE..) => {
            Some(format!("iterations less than {age} apart do not meet: give each block of {age} an inner loop"))
        }
        _ => Some(second_array),
    }
}

fn accesses_to(buffer: Value, nest: Op) -> impl Iterator<Item = Access> {
    Access::within(nest).into_iter().filter(move |access| access.buffer() == buffer)
}

fn is_at(access: &Access, place: &Access) -> bool {
    same_values(&access.address.operands(), &place.address.operands())
}

/// The indices, and all the values from which they are computed.
fn sources(access: &Access, nest: Op) -> Vec<Value> {
    let inputs = |op: Op| op.operands().into_iter().chain(op.blocks().into_iter().flat_map(|block| block.yielded()));
    let indices = access.address.indices.iter().copied();
    indices.clone().flat_map(|index| slice(index, nest)).flat_map(inputs).chain(indices).collect()
}

fn comes_from_inner_loop(value: Value, nest: Op) -> bool {
    let maker = value.definition().unwrap_or_else(|| value.block().owner());
    maker.kind().is_loop() && maker != nest && nest.contains(maker)
}

fn comes_from_data(value: Value, nest: Op) -> bool {
    slice(value, nest).iter().any(|op| !op.kind().is_pure())
}

fn is_filled_first(buffer: Value, nest: Op) -> bool {
    accesses_to(buffer, nest).next().is_some_and(|first| !first.reads())
}

/// Whether the stored value comes from the element that it replaces.
fn is_update(write: &Access, nest: Op) -> bool {
    slice(write.op.operand(0), nest).into_iter().filter_map(Access::of).any(|load| is_at(&load, write))
}

/// Whether the element that a store replaces decides if it is made.
fn is_chosen(write: &Access, nest: Op) -> bool {
    let reads_own =
        |value: Value| slice(value, nest).into_iter().filter_map(Access::of).any(|load| is_at(&load, write));
    between(write.op, nest).any(|outer| outer.kind() == Kind::If && reads_own(outer.operand(0)))
}

/// Whether the accesses might be apart for the values that the program really has.
fn hangs_on_parameters(write: &Access, other: &Access, nest: Loop) -> bool {
    let (ranges, indices) = (Ranges::default(), [write, other].map(|access| &access.address.indices));
    let is_counter = |atom: Value| Loop::counting(atom).is_some();
    let is_plain = |atom: Value| is_counter(atom) || !atom.is_defined_inside(nest.op());
    indices[0].iter().zip(indices[1]).any(|(x, y)| {
        let (x, y) = (ranges.expansion(*x), ranges.expansion(*y));
        !x.terms.iter().chain(&y.terms).all(|term| is_plain(term.0))
            || x.plus(&y, -1).terms.iter().any(|term| !is_counter(term.0) && term.0.defined_by(Kind::Size).is_none())
    })
}
