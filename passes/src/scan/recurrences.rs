//! Makes a carried value of an element that each iteration stores and the next loads, as in `s[i] = s[i - 1] + a[i]`.

use hetc_dialects::par::{Access, Address, source_name};
use hetc_dialects::{Builder, Kind, Loop, Op, Predicate, Value};
use indexmap::IndexSet;

use crate::analysis::effects::{between, same_values};
use crate::analysis::facts::Facts;
use crate::analysis::linear::{Linear, Ranges};
use crate::promote_scalars;
use crate::simplify::simplify;

pub struct Recurrence {
    /// All to the iteration's own element.
    pub stores: Vec<Access>,
    /// Of the previous iteration's.
    loads: Vec<Op>,
    /// A load of its own that every iteration makes before it stores.
    old: Option<Op>,
    walk: Walk,
}

/// An access whose indices depend on nothing in the loop but its counter.
pub struct Walk {
    pub access: Access,
    pub indices: Vec<Linear>,
    counter: Value,
}

pub fn find(nest: Loop) -> Vec<Recurrence> {
    let (accesses, ranges, mut found) = (Access::within(nest.op()), Ranges::default(), Vec::<Recurrence>::new());
    for store in accesses.iter().filter(|access| access.op.kind() == Kind::Store) {
        if !found.iter().flat_map(|known| &known.stores).any(|known| known.op == store.op) {
            found
                .extend(Walk::of(store, nest, &ranges).and_then(|walk| Recurrence::of(walk, &accesses, nest, &ranges)));
        }
    }
    found
}

/// Returns the loop, which may be a new operation.
pub fn carry(nest: Loop) -> Loop {
    let (body, recurrences) = (nest.body(), find(nest));
    if recurrences.is_empty() {
        return nest;
    }
    let (facts, before) = (Facts::at(nest.op()), Builder::before(nest.op()));
    let (first, top, mut cells) = (before.i64(-1), Builder::at_start(body), IndexSet::new());
    for Recurrence { stores, loads, old, walk } in recurrences {
        let cell = Address::sole(before.alloc(&source_name(walk.access.buffer()), &[], walk.access.ty.bytes()));
        before.store(walk.load(before, first, Some(&facts)), &cell);
        let previous = top.load(&cell, walk.access.ty);
        // An iteration that stores nothing passes on what its element held.
        match old {
            Some(load) => Builder::after(load).store(load.result(0), &cell),
            None => top.store(walk.load(top, walk.counter, None), &cell),
        };
        stores.iter().for_each(|store| _ = Builder::after(store.op).store(store.op.operand(0), &cell));
        loads.into_iter().for_each(|load| load.result(0).replace_uses(previous));
        cells.insert(cell.buffer);
    }
    let span = std::iter::successors(first.definition(), |op| op.next().filter(|_| *op != nest.op()));
    promote_scalars::promote(&cells, &span.collect::<Vec<_>>());
    simplify(body.owner());
    Loop::of(body.owner()).expect("still a loop")
}

impl Recurrence {
    fn of(walk: Walk, accesses: &[Access], nest: Loop, ranges: &Ranges) -> Option<Self> {
        let steps: Vec<_> = walk.indices.iter().map(|index| index.coefficient(walk.counter)).collect();
        let (mut stores, mut loads, mut old) = (Vec::new(), Vec::new(), None);
        for other in
            accesses.iter().filter(|other| (other.buffer(), other.ty) == (walk.access.buffer(), walk.access.ty))
        {
            let behind =
                |(own, index): (&Linear, &Value)| own.clone().plus(&ranges.expansion(*index), -1).as_constant();
            let is_alike = same_values(&other.address.shape, &walk.access.address.shape);
            let distances: Vec<_> = walk.indices.iter().zip(&other.address.indices).map(behind).collect();
            let pairs = || distances.iter().zip(&steps).filter(|_| is_alike);
            let is_behind_by = |count: i64| is_alike && pairs().all(|(distance, step)| *distance == Some(count * step));
            let is_beside = pairs().any(|(distance, step)| *step == 0 && distance.is_some_and(|it| it != 0));
            let is_once = between(other.op, nest.op()).all(|outer| outer.kind() == Kind::If);
            match other.op.kind() {
                Kind::Load if is_behind_by(0) && stores.is_empty() && other.op.parent() == Some(nest.op()) => {
                    old = Some(other.op)
                }
                Kind::Load => loads.extend(is_behind_by(1).then_some(other.op)),
                Kind::Store if is_behind_by(0) && is_once => stores.push(other.clone()),
                _ if is_beside => {}
                _ => return None,
            }
        }
        (!loads.is_empty()).then_some(Self { stores, loads, old, walk })
    }
}

impl Walk {
    /// `None` unless it moves, in a buffer from outside.
    pub fn of(access: &Access, nest: Loop, ranges: &Ranges) -> Option<Self> {
        let (counter, is_fixed) = (nest.counters()[0], |value: &Value| !value.is_defined_inside(nest.op()));
        let indices: Vec<_> = access.address.indices.iter().map(|index| ranges.expansion(*index)).collect();
        let fits = access.address.shape.iter().chain([&access.buffer()]).all(is_fixed)
            && indices.iter().flat_map(|index| &index.terms).all(|term| term.0 == counter || is_fixed(&term.0))
            && indices.iter().all(|index| index.coefficient(counter).unsigned_abs() < 1 << 16)
            && indices.iter().any(|index| index.coefficient(counter) != 0);
        fits.then(|| Self { access: access.clone(), indices, counter })
    }

    pub fn address(&self, b: Builder, counter: Value) -> Address {
        let index = |form: &Linear| form.evaluate_with(b, |atom| if atom == self.counter { counter } else { atom });
        Address { indices: self.indices.iter().map(index).collect(), ..self.access.address.clone() }
    }

    /// The element of an iteration, or zero if there is none.
    pub fn load(&self, b: Builder, counter: Value, facts: Option<&Facts>) -> Value {
        let address = self.address(b, counter);
        let tests = address.indices.iter().zip(&address.shape).map(|(at, size)| b.compare(Predicate::Ult, *at, *size));
        let open: Vec<_> = tests.filter(|test| !facts.is_some_and(|facts| facts.proves(*test))).collect();
        b.or_zeros(b.all(open), |b| vec![b.load(&address, self.access.ty)])[0]
    }
}
