//! The elements that a histogram updates, and the atomics that do so, for the passes that give it private copies.

use hetc_dialects::par::{Access, Address, Reduction};
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};
use indexmap::IndexMap;

use crate::analysis::effects::{same_value, same_values};
use crate::nest;

/// On the accesses of a multiplication by compare-and-swap: the type whose bits they move.
const MULTIPLIES: &str = "multiplies";

/// All the elements of a buffer that some accesses could reach.
pub struct Bins {
    first: Address,
    /// The axes along which the accesses move.
    axes: Vec<usize>,
}

/// Atomic updates with one operator, whose bins nothing else in the nest touches.
pub struct Tally {
    pub bins: Bins,
    pub accesses: Vec<Access>,
    pub reduction: Reduction,
    /// The type that the operator works on. The accesses move it, or its bits.
    operand: Type,
}

/// Sorts the accesses to one buffer into sets that plainly never meet, such as a struct's fields. Each keeps its order.
pub fn classes(accesses: &[Access]) -> Vec<Vec<Access>> {
    let mut found: Vec<Vec<usize>> = Vec::new();
    for (at, access) in accesses.iter().enumerate() {
        let is_joined = |class: &mut Vec<usize>| class.iter().any(|other| may_meet(access, &accesses[*other]));
        let mut class: Vec<_> = found.extract_if(.., is_joined).flatten().chain([at]).collect();
        class.sort_unstable();
        found.push(class);
    }
    found.into_iter().map(|class| class.into_iter().map(|at| accesses[at].clone()).collect()).collect()
}

/// For two accesses to one buffer: false if their types, or two constant indices, tell them apart.
pub fn may_meet(x: &Access, y: &Access) -> bool {
    let differ = |(x, y): (&Value, &Value)| x.as_int().zip(y.as_int()).is_some_and(|(x, y)| x != y);
    let is_alike = same_values(&x.address.shape, &y.address.shape);
    x.ty == y.ty && !(is_alike && x.address.indices.iter().zip(&y.address.indices).any(differ))
}

/// The operator of an atomic operation whose result goes unused.
pub fn atomic_reduction(op: Op) -> Option<Reduction> {
    Reduction::from_name(&op.attr("kind").filter(|_| op.is_unused())?.as_string())
}

/// Combines a term into an element. For a product, the element is an integer that holds the bits.
pub fn update_atomically(b: Builder, reduction: Reduction, term: Value, address: &Address) {
    if reduction != Reduction::Mul {
        b.atomic(reduction.name(), term, address);
        return;
    }
    let (ty, word) = (term.ty(), Type::int(term.ty().bits()));
    let mark = [(MULTIPLIES, Attr::of_type(ty))];
    let first = b.value(Kind::Load, &address.operands(), word, &mark);
    let retry = b.create(Kind::While, &[first], &[word], &[], &[&[word], &[word]]);
    let (attempt, expected) = (b.inside(retry.block(0)), retry.block(0).argument(0));
    let product = attempt.combine(&[reduction], &[attempt.convert(Kind::Bitcast, expected, ty)], &[term])[0];
    let operands = [vec![expected, attempt.convert(Kind::Bitcast, product, word)], address.operands()].concat();
    let found = attempt.value(Kind::Cas, &operands, word, &mark);
    attempt.effect(Kind::Condition, &[attempt.compare(Predicate::Ne, found, expected), found]);
    b.inside(retry.block(1)).effect(Kind::Yield, &retry.block(1).arguments());
}

/// In a stub: runs a copy of a task's nest, with the stores of its results, instead of it where the condition holds.
/// Returns the copy.
pub fn alternative(nest: Loop, condition: Value) -> Loop {
    let ops: Vec<_> =
        std::iter::once(nest.op()).chain(nest.op().results().into_iter().flat_map(Value::users)).collect();
    let mut copy = nest;
    Builder::before(nest.op()).branch(condition, |b, holds| {
        if holds {
            b.clone_ops(&ops, &mut Mapping::default());
            copy = b.block().first().and_then(Loop::of).expect("the copy");
        } else {
            ops.iter().for_each(|op| b.insert(*op));
        }
        Vec::new()
    });
    copy
}

/// Makes two `par.for`s of one: the outer has these of its counters, and the inner the others. Either may have to
/// make do with one iteration. Returns the outer.
pub fn peel_counters(nest: Loop, outer: &[usize]) -> Loop {
    let (b, reductions) = (Builder::before(nest.op()), nest.reductions());
    let inner: Vec<_> = (0..nest.depth()).filter(|axis| !outer.contains(axis)).collect();
    let trips = |axes: &[usize]| match axes {
        [] => vec![b.i64(1)],
        _ => axes.iter().map(|axis| nest.trips()[*axis]).collect(),
    };
    let [outer_trips, inner_trips] = [outer, &inner].map(trips);
    let peeled = b.par_for(&outer_trips, &reductions, &nest.inits(), |b, first, carried| {
        let rest = b.par_for(&inner_trips, &reductions, carried, |b, second, carried| {
            let mut counters = nest.counters();
            outer.iter().zip(first).chain(inner.iter().zip(second)).for_each(|(axis, new)| counters[*axis] = *new);
            b.absorb_block(nest.body(), &[&counters, carried].concat())
        });
        rest.op().results()
    });
    nest.op().replace_with(&peeled.op().results());
    peeled
}

impl Bins {
    /// `None` unless the accesses see the buffer in one shape, which is fixed throughout the nest.
    pub fn of(accesses: &[Access], nest: Op) -> Option<Self> {
        let first = accesses[0].address.clone();
        let is_fixed = |value: &Value| !value.is_defined_inside(nest);
        let stays = |axis: usize| {
            let index = first.indices[axis];
            is_fixed(&index) && accesses.iter().all(|access| same_value(access.address.indices[axis], index))
        };
        let is_alike = accesses.iter().all(|access| same_values(&access.address.shape, &first.shape));
        let axes = is_alike.then(|| (0..first.shape.len()).filter(|axis| !stays(*axis)).collect())?;
        first.shape.iter().all(is_fixed).then(|| Self { first: first.clone(), axes })
    }

    pub fn shape(&self) -> Vec<Value> {
        self.axes.iter().map(|axis| self.first.shape[*axis]).collect()
    }

    pub fn count(&self, b: Builder) -> Value {
        nest::iterations(b, &self.shape())
    }

    /// Where an access is, in [`Bins::shape`].
    pub fn indices(&self, address: &Address) -> Vec<Value> {
        self.axes.iter().map(|axis| address.indices[*axis]).collect()
    }

    pub fn number(&self, b: Builder, address: &Address) -> Value {
        b.linearize(&self.indices(address), &self.shape())
    }

    /// The bin need not exist unless an access has reached it.
    pub fn address(&self, indices: &[Value]) -> Address {
        let mut address = self.first.clone();
        self.axes.iter().zip(indices).for_each(|(axis, index)| address.indices[*axis] = *index);
        address
    }
}

impl Tally {
    pub fn all(nest: Loop) -> Vec<Self> {
        let mut by_buffer: IndexMap<_, Vec<_>> = IndexMap::new();
        for access in Access::within(nest.op()).into_iter().filter(|it| !it.buffer().is_defined_inside(nest.op())) {
            by_buffer.entry(access.buffer()).or_default().push(access);
        }
        by_buffer.retain(|_, accesses| accesses.iter().any(|access| access.reads() && access.writes()));
        by_buffer.values().flat_map(|accesses| classes(accesses)).filter_map(|class| Self::of(class, nest)).collect()
    }

    /// What a bin holds.
    pub fn ty(&self) -> Type {
        self.accesses[0].ty
    }

    pub fn neutral(&self, b: Builder) -> Value {
        b.constant(self.ty(), self.reduction.neutral_bits(self.operand))
    }

    pub fn combine(&self, b: Builder, lhs: Value, rhs: Value) -> Value {
        let [lhs, rhs] = [lhs, rhs].map(|side| b.convert(Kind::Bitcast, side, self.operand));
        b.convert(Kind::Bitcast, b.combine(&[self.reduction], &[lhs], &[rhs])[0], self.ty())
    }

    /// Whether a private bin must be combined into the real one.
    pub fn is_touched(&self, b: Builder, total: Value) -> Value {
        let bits = |value| b.convert(Kind::Bitcast, value, Type::int(self.ty().bits()));
        b.compare(Predicate::Ne, bits(total), bits(self.neutral(b)))
    }

    pub fn flush(&self, b: Builder, total: Value, address: &Address) {
        update_atomically(b, self.reduction, b.convert(Kind::Bitcast, total, self.operand), address);
    }

    fn of(accesses: Vec<Access>, nest: Loop) -> Option<Self> {
        let kind = |access: &Access| match access.op.attr(MULTIPLIES) {
            Some(ty) => Some((Reduction::Mul, ty.as_type())),
            None => Some((atomic_reduction(access.op)?, access.ty)),
        };
        let (reduction, operand) = kind(&accesses[0])?;
        let bins = Bins::of(&accesses, nest.op())?;
        let is_uniform = accesses.iter().all(|access| kind(access) == Some((reduction, operand)));
        is_uniform.then_some(Self { bins, accesses, reduction, operand })
    }
}
