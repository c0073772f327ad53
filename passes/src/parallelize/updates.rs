//! Reductions into the elements of an array, such as a histogram.

use hetc_dialects::par::{Access, Reduction};
use hetc_dialects::{Builder, Kind, Loop, Op, Type, Value};
use indexmap::IndexSet;

use crate::analysis::accumulator::{Chain, Update};
use crate::analysis::effects::{between, same_values, written_buffers};
use crate::reduce::bins::{self, atomic_reduction};

/// Accesses that may meet, and all reduce in one way.
pub struct Scatter {
    pub accesses: Vec<Access>,
    pub update: Update,
    /// The updates that are not yet atomic.
    pub plain: Vec<ElementUpdate>,
}

/// An element that is combined with something and stored back.
pub struct ElementUpdate {
    /// There is none if a flag is only set or cleared.
    pub load: Option<Op>,
    pub stores: Vec<Op>,
    /// Each operation that takes a value in place of the element after comparing them, and that value.
    pub offers: Vec<(Op, Value)>,
    /// The element as the update sees it.
    old: Option<Value>,
    /// The comparison that decides whether to store, and its outcome when it does.
    guard: Option<(Op, bool)>,
    update: Update,
}

/// The accesses to one buffer as reductions, if each that meets a write belongs to one.
pub fn updates(accesses: &[Access], nest: Loop) -> Option<Vec<Scatter>> {
    let written = bins::classes(accesses).into_iter().filter(|class| class.iter().any(Access::writes));
    written.map(|class| Scatter::of(class, nest)).collect()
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

impl Scatter {
    pub fn ty(&self) -> Type {
        self.accesses[0].ty
    }

    pub fn regroups_floats(&self) -> bool {
        self.ty().is_float() && matches!(self.update, Update::Plain(Reduction::Add | Reduction::Mul))
    }

    /// Whether each update can be restated as one term.
    pub fn has_terms(&self) -> bool {
        self.plain.iter().all(ElementUpdate::stores_once)
    }

    /// The operator, if devices have an atomic operation for it on this type.
    pub fn native(&self) -> Option<Reduction> {
        let Update::Plain(reduction) = self.update else { return None };
        (reduction != Reduction::Mul && self.ty().bits() >= 32 && self.has_terms()).then_some(reduction)
    }

    /// Only for a [`Scatter::native`] one.
    pub fn make_atomic(self) {
        let reduction = self.native().expect("an atomic operation exists");
        for update in self.plain {
            let store = update.isolate_term(|b, like| b.neutrals(&[reduction], &[like])[0]);
            Builder::before(store.op).atomic(reduction.name(), store.op.operand(0), &store.address);
            update.load.into_iter().chain([store.op]).for_each(discard);
        }
    }

    fn of(accesses: Vec<Access>, nest: Loop) -> Option<Self> {
        let loads = accesses.iter().filter(|access| !access.writes());
        let mut plain: Vec<_> = loads.map(|load| ElementUpdate::of(load, nest)).collect::<Option<_>>()?;
        for (at, store) in accesses.iter().enumerate().filter(|(_, access)| !access.reads()) {
            let Some(update) = plain.iter().find(|update| update.stores.contains(&store.op)) else {
                plain.push(ElementUpdate::of_flag(store)?);
                continue;
            };
            // An update must not span another: its store would undo that one, should they share an element.
            let mut since_load = accesses[..at].iter().rev().take_while(|other| Some(other.op) != update.load);
            since_load.all(|other| update.stores.contains(&other.op)).then_some(())?;
        }
        let atomics = accesses.iter().filter(|access| access.reads() && access.writes());
        let mut kinds = atomics.map(|access| atomic_reduction(access.op).map(Update::Plain)).collect::<Vec<_>>();
        kinds.extend(plain.iter().map(|update| Some(update.update)));
        let update = kinds[0].filter(|_| kinds.iter().all(|kind| *kind == kinds[0]))?;
        Some(Self { accesses, update, plain })
    }
}

impl ElementUpdate {
    /// Makes the update store only what it contributes, by starting it from a neutral value. Returns that store.
    pub fn isolate_term(&self, neutral: impl FnOnce(Builder, Value) -> Value) -> Access {
        if let Some((test, takes)) = self.guard {
            test.result(0).replace_uses(Builder::before(test).bool(takes));
        }
        if let Some((old, source)) = self.old.and_then(|old| old.definition().map(|source| (old, source))) {
            old.replace_uses(neutral(Builder::before(source), old));
        }
        Access::of(self.stores[0]).expect("a store")
    }

    fn of(load: &Access, nest: Loop) -> Option<Self> {
        let (old, condition) = guarded_result(load.op).unzip();
        let old = old.unwrap_or(load.op.result(0));
        let is_sink = |user: Op, position| {
            position == 0 && stores_to(user, load) && condition.is_none_or(|condition| is_under(user, condition))
        };
        let Ok(chain) = Chain::trace(old, is_sink, nest.op()) else { return Self::of_guarded_store(load) };
        (chain.update != Update::Assigned).then(|| Self {
            load: Some(load.op),
            stores: chain.sinks.iter().map(|sink| sink.0).collect(),
            offers: chain.offers,
            old: Some(old),
            guard: None,
            update: chain.update,
        })
    }

    /// `if x > bins[k] { bins[k] = x; }` or `if !seen[k] { seen[k] = true; }`, perhaps with further conditions.
    fn of_guarded_store(load: &Access) -> Option<Self> {
        let sole_use = |value: Value| if let [only] = value.uses()[..] { Some(only) } else { None };
        let old = load.op.result(0);
        let comparison = sole_use(old).filter(|it| matches!(it.0.kind(), Kind::CmpI | Kind::CmpF));
        let test = comparison.map(|it| it.0).or((load.ty == Type::bool()).then_some(load.op))?;
        // Each gate says which outcome of the comparison it lets through.
        let (mut condition, mut is_negated, mut gates) = (test.result(0), false, Vec::new());
        let branch = loop {
            let user = sole_use(condition)?.0;
            match user.kind() {
                Kind::If => break user,
                Kind::AndI | Kind::OrI => gates.push((user.kind() == Kind::AndI) != is_negated),
                _ if user.results().first()?.negation_of() == Some(condition) => is_negated = !is_negated,
                _ => return None,
            }
            condition = user.result(0);
        };
        let is_inert = |op: &Op| op.kind().is_pure() || matches!(op.kind(), Kind::If | Kind::Yield);
        let [store] = branch.descendants().into_iter().filter(|op| !is_inert(op)).collect::<Vec<_>>()[..] else {
            return None;
        };
        let takes = store.ancestor_in(branch.block(0)).is_some() != is_negated;
        (stores_to(store, load) && branch.result_count() == 0 && gates.iter().all(|gate| *gate == takes))
            .then_some(())?;
        let offer = store.operand(0);
        let update = match comparison {
            Some((_, position)) => {
                Update::comparing(test, position, takes).filter(|_| offer == test.operand(1 - position))
            }
            None => Update::setting(offer).filter(|_| (offer.as_int() == Some(0)) == takes),
        }?;
        let guard = Some((test, takes));
        Some(Self { load: Some(load.op), stores: vec![store], offers: vec![(store, offer)], old: None, guard, update })
    }

    fn of_flag(store: &Access) -> Option<Self> {
        let update = Update::setting(store.op.operand(0))?;
        Some(Self { load: None, stores: vec![store.op], offers: Vec::new(), old: None, guard: None, update })
    }

    fn stores_once(&self) -> bool {
        let source = self.old.and_then(Value::definition).or(self.load).unwrap_or(self.stores[0]);
        let is_once = |store: Op| between(store, source.parent_block().owner()).all(|outer| !outer.kind().is_loop());
        matches!(self.stores[..], [store] if is_once(store))
    }
}

/// Drops each store that puts back what was loaded, as a struct's copy does with the fields that it leaves alone.
/// Returns whether there was one.
pub fn drop_idle_stores(nest: Loop) -> bool {
    let is_idle = |store: &Op| {
        let load = (store.kind() == Kind::Store).then(|| store.operand(0).defined_by(Kind::Load)).flatten();
        let load = load.filter(|load| load.parent_block() == store.parent_block()).and_then(Access::of);
        load.filter(|load| stores_to(*store, load)).is_some_and(|load| {
            let mut since = std::iter::successors(load.op.next(), |op| op.next()).take_while(|op| op != store);
            since.all(|op| match Access::of(op) {
                Some(other) => !other.writes() || other.buffer() != load.buffer() || !bins::may_meet(&other, &load),
                None => !written_buffers(op).contains(&load.buffer()),
            })
        })
    };
    let idle: Vec<_> = nest.op().descendants().into_iter().filter(is_idle).collect();
    idle.iter().for_each(|store| store.erase());
    !idle.is_empty()
}

/// Erases an access. Nothing that matters uses what it loaded.
pub fn discard(access: Op) {
    let b = Builder::before(access);
    access.replace_with(&access.result_types().into_iter().map(|ty| b.zero(ty)).collect::<Vec<_>>());
}

/// If a branch only loads an element where it exists, as for a loop that carries it: the result, and the condition.
fn guarded_result(load: Op) -> Option<(Value, Value)> {
    let branch = load.parent().filter(|branch| branch.kind() == Kind::If && branch.result_count() == 1)?;
    let is_all = branch.block(0).statements() == [load] && branch.block(0).yielded() == load.results();
    is_all.then(|| (branch.result(0), branch.operand(0)))
}

fn is_under(op: Op, condition: Value) -> bool {
    op.ancestors()
        .any(|it| it.kind() == Kind::If && it.operand(0) == condition && op.ancestor_in(it.block(0)).is_some())
}
