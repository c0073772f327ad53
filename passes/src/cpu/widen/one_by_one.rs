//! Runs an operation in a loop over the lanes. Vectors reach it through memory, which LLVM removes as it unrolls.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Mapping, Op, Type, Value};

use super::{Lanes, Mask, keep_scalar};

impl Lanes<'_> {
    /// Gives the operation's results as vectors. If it `is_rare`, the loop is not worth unrolling.
    pub(super) fn one_by_one(&self, b: Builder, op: Op, mask: Mask, is_rare: bool) -> Vec<Value> {
        let results: Vec<_> = op.result_types().into_iter().map(|ty| Cells::new(b, self, ty)).collect();
        let each = b.repeat(b.i64(self.plan.lanes as i64), |b, number| {
            let mut lane = Lane { lanes: self, b, number, known: Mapping::default() };
            let counters = self.plan.counters_at(b, b.plus(self.first, number));
            lane.known.set_all(self.plan.varying.counters(), &counters);
            op.operands().into_iter().for_each(|operand| lane.learn(operand));
            let is_active = mask.map_or(b.bool(true), |mask| lane.part_of(mask));
            let values = lane.run(op, is_active);
            results.iter().zip(values).for_each(|(cells, value)| cells.put(b, number, value));
        });
        if is_rare {
            keep_scalar(each);
        }
        results.iter().map(|cells| cells.get(b, b.i64(0), self.vector_type(cells.ty))).collect()
    }
}

/// The inside of the loop.
struct Lane<'a> {
    lanes: &'a Lanes<'a>,
    b: Builder,
    number: Value,
    known: Mapping,
}

impl Lane<'_> {
    fn run(&mut self, op: Op, is_active: Value) -> Vec<Value> {
        let (b, lanes) = (self.b, self.lanes);
        let Some(access) = Access::of(op) else {
            return b.or_zeros(is_active, |b| b.clone_op(op, &mut self.known).results());
        };
        let own = access.address.mapped(&self.known);
        let mut address = if lanes.varies(access.buffer()) { lanes.in_lane(b, own, self.number) } else { own };
        if access.writes() {
            b.when(is_active, |b| _ = b.store(self.known.get(op.operand(0)), &address));
            return Vec::new();
        }
        if access.address.shape.iter().any(|size| lanes.varies(*size)) {
            return b.or_zeros(is_active, |b| vec![b.load(&address, access.ty)]);
        }
        // Some lane is active, so no axis is empty. A branch would be hard to predict.
        for (index, _) in address.indices.iter_mut().zip(&access.address.indices).filter(|it| lanes.varies(*it.1)) {
            *index = b.select(is_active, *index, b.i64(0));
        }
        vec![b.load(&address, access.ty)]
    }

    /// Finds this lane's scalar for a value of the body. An index is cheaper to compute again than to extract.
    fn learn(&mut self, value: Value) {
        use Kind::*;
        if self.known.contains(value) {
            return;
        }
        let built = self.lanes.values.get(value);
        let is_index = |op: &Op| matches!(op.kind(), AddI | SubI | MulI | MinSI | MaxSI) && value.ty() == Type::i64();
        match value.definition().filter(is_index) {
            _ if built.ty().as_vector().is_none() => self.known.set(value, built),
            Some(op) => {
                op.operands().into_iter().for_each(|operand| self.learn(operand));
                self.b.clone_op(op, &mut self.known);
            }
            None => self.known.set(value, self.part_of(built)),
        }
    }

    fn part_of(&self, vector: Value) -> Value {
        let before = Builder::before(self.b.block().owner());
        let cells = Cells::new(before, self.lanes, vector.ty().lane());
        cells.put(before, before.i64(0), vector);
        cells.get(self.b, self.number, cells.ty)
    }
}

/// Room for one vector, in which a flag takes a byte.
struct Cells {
    buffer: Value,
    count: Value,
    ty: Type,
}

impl Cells {
    fn new(b: Builder, lanes: &Lanes, ty: Type) -> Self {
        let count = b.i64(lanes.plan.lanes as i64);
        Self { buffer: b.alloc("lanes", &[count], stored(ty).bytes()), count, ty }
    }

    /// Of one lane, or of all from the first.
    fn put(&self, b: Builder, lane: Value, value: Value) {
        b.store(b.convert(Kind::ExtUI, value, stored(value.ty())), &Address::new(self.buffer, &[lane], &[self.count]));
    }

    fn get(&self, b: Builder, lane: Value, ty: Type) -> Value {
        b.convert(Kind::TruncI, b.load(&Address::new(self.buffer, &[lane], &[self.count]), stored(ty)), ty)
    }
}

fn stored(ty: Type) -> Type {
    match ty.as_vector() {
        _ if ty.lane() != Type::bool() => ty,
        Some((_, lanes)) => Type::vector(Type::int(8), lanes),
        None => Type::int(8),
    }
}
