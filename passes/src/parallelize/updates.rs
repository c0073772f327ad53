//! Reductions into the elements of an array, such as a histogram.

use hetc_dialects::par::{Access, Address, Reduction};
use hetc_dialects::{Builder, Kind, Loop, Op, Predicate, Type, Value};
use indexmap::IndexSet;

use crate::analysis::accumulator::{Chain, Update};
use crate::analysis::effects::{between, same_values};

/// An element that is loaded, combined with something and stored back.
pub struct ElementUpdate {
    load: Access,
    stores: Vec<Op>,
    reduction: Reduction,
}

/// If all of a buffer's accesses are updates with one operator: that operator, and the updates not yet atomic.
pub fn updates(accesses: &[Access], nest: Loop) -> Option<(Reduction, Vec<ElementUpdate>)> {
    let (mut operators, mut plain) = (IndexSet::new(), Vec::new());
    for access in accesses.iter().filter(|access| access.reads()) {
        if access.writes() {
            operators
                .insert(Reduction::from_name(&access.op.attr("kind").filter(|_| access.op.is_unused())?.as_string())?);
            continue;
        }
        let chain =
            Chain::trace(access.op.result(0), |user, position| position == 0 && stores_to(user, access), nest.op())
                .ok()?;
        let Update::Plain(reduction) = chain.update else { return None };
        operators.insert(reduction);
        plain.push(ElementUpdate {
            load: access.clone(),
            stores: chain.sinks.into_iter().map(|sink| sink.0).collect(),
            reduction,
        });
    }
    // An update must not span another: its store would undo that one, should they share an element.
    let is_accounted = |(at, store): (usize, &Access)| {
        let update = plain.iter().find(|update| update.stores.contains(&store.op));
        let since_load = |update: &ElementUpdate| {
            accesses[..at]
                .iter()
                .rev()
                .take_while(|other| other.op != update.load.op)
                .all(|other| update.stores.contains(&other.op))
        };
        store.reads() || update.is_some_and(since_load)
    };
    (operators.len() == 1 && accesses.iter().enumerate().all(is_accounted)).then(|| (operators[0], plain))
}

/// Whether a load could be part of a reduction in a spelling that [`updates`] does not know: its value meets at
/// most one operator, and is stored nowhere but back.
pub fn may_be_reduction(load: &Access) -> bool {
    let mut seen = IndexSet::from([(load.op.result(0), None)]);
    let mut next = 0;
    while let Some((value, operator)) = seen.get_index(next).copied() {
        next += 1;
        for (user, position) in value.uses() {
            let used = Reduction::of(user.kind()).or((user.kind() == Kind::Fma).then_some(Reduction::Add));
            let is_term = position == 1 && matches!(user.kind(), Kind::SubI | Kind::SubF);
            match user.kind() {
                Kind::Select if position > 0 => _ = seen.insert((user.result(0), operator)),
                Kind::Store if !stores_to(user, load) => return false,
                _ if used.is_some() && !is_term && operator.is_none_or(|operator| used == Some(operator)) => {
                    _ = seen.insert((user.result(0), used))
                }
                Kind::CmpI | Kind::CmpF | Kind::Select | Kind::Bitcast => {}
                kind if kind.is_pure() => return false,
                _ => {}
            }
        }
    }
    true
}

pub fn stores_to(op: Op, place: &Access) -> bool {
    let is_same =
        |store: Access| store.ty == place.ty && same_values(&store.address.operands(), &place.address.operands());
    op.kind() == Kind::Store && Access::of(op).is_some_and(is_same)
}

impl ElementUpdate {
    pub fn can_be_atomic(&self) -> bool {
        let is_once =
            |store: &Op| between(*store, self.load.op.parent_block().owner()).all(|outer| !outer.kind().is_loop());
        self.stores.len() == 1 && self.stores.iter().all(is_once) && self.load.ty.bits() >= 32
    }

    pub fn make_atomic(self) {
        let Self { load, stores, reduction } = self;
        for store in stores {
            match reduction {
                Reduction::Mul => multiply_atomically(Builder::before(store), store.operand(0), &load.address),
                _ => _ = Builder::before(store).atomic(reduction.name(), store.operand(0), &load.address),
            }
            store.erase();
        }
        load.op.replace_with(&Builder::before(load.op).neutrals(&[reduction], &load.op.results()));
    }
}

fn multiply_atomically(b: Builder, factor: Value, address: &Address) {
    let word = Type::int(factor.ty().bits());
    let retry = b.create(
        Kind::While,
        &[b.convert(Kind::Bitcast, b.load(address, factor.ty()), word)],
        &[word],
        &[],
        &[&[word], &[word]],
    );
    let (attempt, expected) = (b.inside(retry.block(0)), retry.block(0).argument(0));
    let product =
        attempt.combine(&[Reduction::Mul], &[attempt.convert(Kind::Bitcast, expected, factor.ty())], &[factor])[0];
    let operands = [vec![expected, attempt.convert(Kind::Bitcast, product, word)], address.operands()].concat();
    let found = attempt.value(Kind::Cas, &operands, word, &[]);
    attempt.effect(Kind::Condition, &[attempt.compare(Predicate::Ne, found, expected), found]);
    b.inside(retry.block(1)).effect(Kind::Yield, &retry.block(1).arguments());
}
