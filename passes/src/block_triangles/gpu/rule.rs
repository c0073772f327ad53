//! A statement as a function of the few elements that it may read.
//!
//! A *cell* is an element of an array that the nest writes, and its *own step* is the earliest of its indices. Each
//! earlier step *gathers* into it, and its own step *finishes* it. The cells that a step finishes are its *pivot* and
//! its *lines*.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Mapping, Op, Value};
use indexmap::IndexSet;

use super::domain::Domain;
use crate::analysis::effects::between;
use crate::block_triangles::order::Statement;
use crate::block_triangles::triangle::Triangle;

/// Some of the cells below, on and above the diagonal, counting in the steps' direction. A vector is a diagonal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Regions(u8);

impl Regions {
    pub const NONE: Self = Self(0);
    pub const LOWER: Self = Self(1);
    pub const DIAGONAL: Self = Self(2);
    pub const UPPER: Self = Self(4);
    pub const ALL: Self = Self(7);

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn hold(self, b: Builder, [row, column]: [Value; 2]) -> Value {
        match self.0 {
            1 => b.less(column, row),
            2 => b.equal(row, column),
            3 => b.invert(b.less(row, column)),
            4 => b.less(row, column),
            5 => b.invert(b.equal(row, column)),
            6 => b.invert(b.less(column, row)),
            _ => b.bool(self == Self::ALL),
        }
    }
}

/// What an index is to its statement.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Step,
    /// The store's first index, or the one that is not the step.
    Row,
    Column,
}

impl Role {
    /// The one that goes along a line, or the step for a pivot.
    pub fn along(roles: &[Self]) -> Self {
        roles.iter().copied().find(|role| *role != Self::Step).unwrap_or(Self::Step)
    }
}

#[derive(Clone)]
pub struct Rule<'a> {
    triangle: &'a Triangle,
    pub statement: &'a Statement,
    pub step: Value,
    /// The cells to which it applies: to every one, and a gather at every earlier step.
    pub regions: Regions,
    pub gathers: bool,
}

/// The values that are given, and not computed. It gets the operation that would compute them.
pub type Given<'a> = &'a dyn Fn(Builder, Op, &Mapping) -> Option<Value>;

impl<'a> Rule<'a> {
    pub fn of(triangle: &'a Triangle, statement: &'a Statement) -> Option<Self> {
        let (step, own) = (statement.sides[statement.step?], &statement.store.address.indices);
        let is_indexed = |access: &Access| access.address.indices.iter().all(|it| statement.sides.contains(it));
        let is_plain = (1..=2).contains(&own.len())
            && statement.loads.iter().chain([&statement.store]).all(is_indexed)
            && statement.sides.iter().all(|side| *side == step || own.contains(side));
        is_plain.then_some(())?;

        let (gathers, [row, column]) = (!own.contains(&step), [own[0], own[own.len() - 1]]);
        let mut whole = Domain::whole(triangle, &statement.sides);
        if gathers {
            whole = whole.ordered(step, row, 1).ordered(step, column, 1);
        }
        let part = |earlier, later, gap| whole.clone().ordered(earlier, later, gap);
        let shapes = [
            (whole.clone(), if row == column { Regions::DIAGONAL } else { Regions::ALL }),
            (part(column, row, 1), Regions::LOWER),
            (part(column, row, 0), Regions::LOWER.with(Regions::DIAGONAL)),
            (part(row, column, 1), Regions::UPPER),
            (part(row, column, 0), Regions::UPPER.with(Regions::DIAGONAL)),
        ];
        let domain = Domain::of(triangle, &triangle.around(statement.store.op))?;
        let (_, regions) = shapes.into_iter().take(if row == column { 1 } else { 5 }).find(|it| it.0 == domain)?;
        let rule = Self { triangle, statement, step, regions, gathers };
        let is_near = |load: &Access| rule.is_own(load) || load.address.indices.contains(&step);
        statement.loads.iter().all(is_near).then_some(rule)
    }

    pub fn store(&self) -> &Access {
        &self.statement.store
    }

    pub fn is_own(&self, load: &Access) -> bool {
        load.buffer() == self.store().buffer() && load.address.indices == self.store().address.indices
    }

    pub fn roles(&self, access: &Access) -> Vec<Role> {
        access.address.indices.iter().map(|index| self.role(*index)).collect()
    }

    /// The load that an operation is, if it reads a cell.
    pub fn cell_load(&self, op: Op) -> Option<&Access> {
        self.statement.loads.iter().find(|load| load.op == op)
    }

    /// The store, and all in the nest that decides what it stores and whether it runs.
    pub fn sources(&self) -> IndexSet<Op> {
        crate::block_triangles::order::sources(self.store().op, self.triangle.nest.op())
    }

    /// Gives the sides the values of their roles.
    pub fn at(&self, b: Builder, indices: [Value; 3]) -> Mapping {
        let mut mapping = Mapping::default();
        for side in self.triangle.around(self.store().op) {
            let index = indices[self.role(side.variable) as usize];
            let first = self.compute(b, side.first, &mut mapping, &|_, _, _| None);
            let counter = if side.descends { b.minus(first, index) } else { b.minus(index, first) };
            mapping.set_all(&[side.nest.counters()[0], side.variable], &[counter, index]);
        }
        mapping
    }

    /// The cell's new value. It is the `old` one if a branch keeps the store from running.
    pub fn apply(&self, b: Builder, mapping: Mapping, old: &dyn Fn(Builder) -> Value, given: Given) -> Value {
        let store = self.store().op;
        let branches: Vec<_> = between(store, self.triangle.nest.op()).filter(|op| op.kind() == Kind::If).collect();
        self.within(b.at(store.location()), &branches, mapping, old, given)
    }

    pub fn compute(&self, b: Builder, value: Value, mapping: &mut Mapping, given: Given) -> Value {
        let is_due = value.is_defined_inside(self.triangle.nest.op()) && !mapping.contains(value);
        let Some(op) = value.definition().filter(|_| is_due) else { return mapping.get(value) };
        if let Some(known) = (op.result_count() == 1).then(|| given(b, op, mapping)).flatten() {
            mapping.set(value, known);
        } else if op.kind() == Kind::If {
            let condition = self.compute(b, op.operand(0), mapping, given);
            let side = |b: Builder, is_then: bool| {
                let yielded = op.block(usize::from(!is_then)).yielded()[value.position()];
                vec![self.compute(b, yielded, &mut mapping.clone(), given)]
            };
            let result = b.branch(condition, side)[0];
            mapping.set(value, result);
        } else {
            op.operands().into_iter().for_each(|operand| _ = self.compute(b, operand, mapping, given));
            b.clone_op(op, mapping);
        }
        mapping.get(value)
    }

    fn within(
        &self,
        b: Builder,
        branches: &[Op],
        mut mapping: Mapping,
        old: &dyn Fn(Builder) -> Value,
        given: Given,
    ) -> Value {
        let store = self.store().op;
        let Some((outer, inner)) = branches.split_last() else {
            return self.compute(b, store.operand(0), &mut mapping, given);
        };
        let condition = self.compute(b, outer.operand(0), &mut mapping, given);
        let side = |b: Builder, is_then: bool| match store.ancestor_in(outer.block(usize::from(!is_then))) {
            Some(_) => self.within(b, inner, mapping.clone(), old, given),
            None => old(b),
        };
        match condition.as_int() {
            Some(known) => side(b, known != 0),
            None => b.branch(condition, |b, is_then| vec![side(b, is_then)])[0],
        }
    }

    fn role(&self, variable: Value) -> Role {
        let row = self.store().address.indices.iter().find(|index| **index != self.step);
        match variable {
            _ if variable == self.step => Role::Step,
            _ if Some(&variable) == row => Role::Row,
            _ => Role::Column,
        }
    }
}
