//! A *probe* is a loop over all of a search's iterations that only says which are events. It is safe to run on those that
//! the program would never reach: its accesses stay in bounds, and an inner loop that runs long is given up.

use hetc_dialects::par::Address;
use hetc_dialects::{Attr, Builder, Kind, Loop, Op, Type, Value};

use super::Search;
use crate::analysis::effects::slice;
use crate::reduce::rewrite::{Workshop, effects, soften};
use crate::simplify::simplify;
use crate::{marks, nest};

/// On a `par.print` that stands for an event if its operand holds.
const EVENT: &str = "event";
/// The turns after which an inner loop of unknown length is given up. That counts as an event.
const FUEL: i64 = 8192;

pub struct Probe {
    pub nest: Loop,
    /// Whether an event may be only an inner loop given up.
    pub may_give_up: bool,
    /// Whether an event may turn out to be none for another reason, such as a float that rounds differently.
    pub may_err: bool,
}

impl Probe {
    /// Builds it for iterations that find the search's quiet slots as they are in `state`.
    pub fn of(search: &Search, state: &[Value], b: Builder, shop: &mut Workshop) -> Self {
        let copy = search.copy(b);
        copy.quiet.iter().filter(|slot| **slot != copy.stop).for_each(|slot| copy.op.set_operand(*slot, state[*slot]));
        let checks = copy.op.descendants().into_iter().filter(|op| op.kind() == Kind::Check && copy.is_at_exit(*op));
        checks.chain(effects(copy.op)).collect::<Vec<_>>().into_iter().for_each(Op::erase);
        nest::make_all_sequential(copy.op);
        let mut flat = Vec::new();
        find_flat_loops(&copy, &mut flat);
        let body = flat.into_iter().rev().map(flatten).collect::<Vec<_>>().pop().expect("the search itself").body();
        simplify(body.owner());
        let (mut cells, mut may_give_up) = (Vec::new(), false);
        for inner in body.owner().descendants().into_iter().filter(|op| op.kind().is_loop()) {
            inner.remove_attr(super::MARK);
            inner.remove_attr(crate::reduce::histogram::MARK);
            if !is_bounded(inner, body.owner()) {
                may_give_up = true;
                cells.extend(limit(inner, shop));
            }
        }
        shop.promote(&cells);
        soften(&body.owner().descendants(), |b, fails| {
            b.create(Kind::Print, &[fails], &[], &[(EVENT, Attr::unit())], &[]);
        });
        let has_floats = body.owner().descendants().into_iter().flat_map(Op::result_types).any(Type::is_float);
        let may_err = has_floats || search.follows_inner;
        Self { nest: Loop::of(body.owner()).expect("a loop"), may_give_up, may_err }
    }

    /// In a copy of the probe's body: has `note` build what each event does, given whether it happens.
    pub fn replace_events(copy: Op, mut note: impl FnMut(Builder, Value)) {
        for event in copy.descendants().into_iter().filter(|op| op.has(EVENT)) {
            note(Builder::before(event), event.operand(0));
            event.erase();
        }
    }
}

/// A search, and the inner ones that need not leave early, since whatever ends them is an event of the outer one.
fn find_flat_loops<'a>(search: &'a Search, found: &mut Vec<&'a Search>) {
    found.push(search);
    for inner in &search.inner {
        if inner.can_be_flat() && search.leaves_unless(|case| Ok(!search.inner_leaves(case, inner)?)) {
            find_flat_loops(inner, found);
        }
    }
}

/// Replaces the loop by one that carries nothing, and fails a check where it would leave.
fn flatten(search: &Search) -> Loop {
    let (op, mut arguments) = (search.op, search.op.operands());
    let flat = Builder::before(op).repeat(search.trips, |b, counter| {
        arguments[search.counter] = counter;
        let leaves = b.absorb_block(op.block(1), &arguments)[search.stop];
        b.check(b.invert(leaves), "", &[]);
    });
    op.replace_with(&op.operands());
    flat.op().with_flag(marks::INDEPENDENT, true);
    flat
}

/// Whether an iteration that should never have run cannot spend much longer in the loop than others may.
fn is_bounded(inner: Op, probe: Op) -> bool {
    match Loop::of(inner).map(|counted| counted.trips()[0]) {
        Some(trips) => is_modest(trips) || !trips.is_defined_inside(probe) && inner.parent() == Some(probe),
        None => Search::exact(inner).is_some_and(|counted| is_modest(counted.trips)),
    }
}

/// Whether only arrays' sizes, loops' counters and small constants decide a trip count.
pub fn is_modest(trips: Value) -> bool {
    let Some(op) = trips.definition() else { return trips.block().owner().kind().is_loop() && is_counter(trips) };
    match op.kind() {
        Kind::Size => true,
        Kind::Constant => trips.as_int().is_some_and(|constant| constant.unsigned_abs() <= 1 << 24),
        Kind::AddI | Kind::SubI | Kind::MinSI | Kind::MaxSI | Kind::Trips | Kind::DivSI => {
            slice(trips, op.ancestors().last().unwrap_or(op)).len() <= 32 && op.operands().into_iter().all(is_modest)
        }
        _ => false,
    }
}

fn is_counter(value: Value) -> bool {
    let owner = value.block().owner();
    Loop::counting(value).is_some() || Search::exact(owner).is_some_and(|search| search.counter == value.position())
}

/// Has a loop fail a check rather than run long. Returns the variable that this needs, if any.
fn limit(inner: Op, shop: &mut Workshop) -> Option<Address> {
    let b = Builder::before(inner);
    if inner.kind() == Kind::For {
        let is_short = b.less(inner.operand(1), b.i64(FUEL));
        b.check(is_short, "", &[]);
        inner.set_operand(1, b.select(is_short, inner.operand(1), b.i64(0)));
        return None;
    }
    let (turns, end) = (shop.variable(b, Type::i64()), inner.block(0).terminator());
    let b = Builder::before(end);
    let count = b.load(&turns, Type::i64());
    let has_fuel = b.less(count, b.i64(FUEL));
    b.store(b.plus(count, b.i64(1)), &turns);
    b.check(has_fuel, "", &[]);
    end.set_operand(0, b.and(end.operand(0), has_fuel));
    Some(turns)
}
