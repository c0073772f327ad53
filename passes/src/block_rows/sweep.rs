//! Recognises a loop whose steps finish a row and update the later ones.

use hetc_dialects::par::Access;
use hetc_dialects::{Kind, Loop, Op, Type, Value};

use crate::analysis::effects::{captured, is_repeatable, same_value, same_values, slice, written_buffers};
use crate::analysis::linear::{Linear, Ranges};
use crate::slices;

const MAX_PASSES: usize = 6;
const MAX_OPERATIONS: usize = 128;

pub struct Sweep {
    pub steps: Loop,
    /// The statements before the update.
    pub finish: Vec<Op>,
    /// The nest over the rows from the next step's to below `end`.
    pub update: Loop,
    pub end: Value,
    /// The trips of every pass.
    pub length: Value,
    pub table: Value,
    pub shape: Vec<Value>,
    pub ty: Type,
}

/// The row to which an index belongs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Step,
    Later,
}

impl Sweep {
    pub fn of(steps: Loop) -> Option<Self> {
        let mut finish = steps.body().statements();
        let update = Loop::parallel(finish.pop()?).filter(|update| update.depth() == 1)?;
        let range = update.trips()[0].defined_by(Kind::Trips).filter(|range| !range.has("inclusive"))?;
        let first = Ranges::default().expansion(range.operand(0)).plus(&Linear::atom(steps.counters()[0]), -1);
        let statements: Vec<_> = finish.iter().copied().chain(update.body().statements()).collect();
        let passes: Vec<_> = statements.iter().copied().filter_map(Loop::parallel).collect();
        let (length, end) = (passes.first()?.trips()[0], range.operand(1));
        let in_update = passes.iter().filter(|pass| update.op().contains(pass.op()));
        let store = in_update.flat_map(|pass| Access::within(pass.op())).find(Access::writes)?;
        let (table, shape) = (store.buffer(), store.address.shape);
        let is_plain = first.as_constant() == Some(1)
            && range.operand(2).as_int() == Some(1)
            && steps.op().result_count() + update.op().result_count() == 0
            && passes.len() <= MAX_PASSES
            && steps.op().descendants().len() <= MAX_OPERATIONS
            && shape.len() == 2
            && shape.iter().chain([&length, &end]).all(|size| !size.is_defined_inside(steps.op()))
            && passes.iter().all(|pass| slices::suits(*pass) && same_value(pass.trips()[0], length))
            && statements.iter().all(|op| op.kind() == Kind::ParFor || slices::is_plain(*op));
        let sweep = Self { steps, finish, update, end, length, table, shape, ty: store.ty };
        let written = written_buffers(steps.op());
        let can_repeat = || sweep.passed_on().into_iter().all(|op| is_repeatable(op, &written));
        (is_plain && can_repeat() && written.iter().all(|buffer| sweep.is_orderly(*buffer))).then_some(sweep)
    }

    /// What the update takes from the finish other than through memory, in order.
    pub fn passed_on(&self) -> Vec<Op> {
        let inputs = captured(&self.update.body().ops());
        let needed: Vec<_> = inputs.into_iter().flat_map(|input| slice(input, self.steps.op())).collect();
        self.finish.iter().copied().filter(|op| needed.contains(op)).collect()
    }

    /// Whether it is to the table's row that is being finished or updated.
    pub fn is_held(&self, access: &Access) -> bool {
        access.buffer() == self.table && self.owner(access, 0) == Some(self.actor(access))
    }

    /// Whether nothing but a finished row's results passes from one row to another, or between threads of a group.
    fn is_orderly(&self, buffer: Value) -> bool {
        let all: Vec<_> = Access::within(self.steps.op()).into_iter().filter(|it| it.buffer() == buffer).collect();
        let (shape, ty) = (&all[0].address.shape, all[0].ty);
        let is_result = |access: &Access, axis| {
            !access.writes() && self.actor(access) == Owner::Later && self.owner(access, axis) == Some(Owner::Step)
        };
        let is_own = |access: &Access, axis| self.owner(access, axis) == Some(self.actor(access));
        let is_at_element =
            |access: &Access| self.pass_of(access).is_some_and(|it| it.counters()[0] == access.address.indices[1]);
        let stores = || all.iter().filter(|access| access.writes());
        let writer = stores().next().and_then(|store| self.pass_of(store));
        all.iter().all(|access| access.ty == ty && same_values(&access.address.shape, shape))
            && if buffer == self.table {
                all.iter().all(|access| is_result(access, 0) || is_own(access, 0) && is_at_element(access))
            } else {
                let is_fine =
                    |access: &Access, axis| is_result(access, axis) || is_own(access, axis) && access.writes();
                (0..shape.len()).any(|axis| all.iter().all(|access| is_fine(access, axis)))
                    && stores().all(|store| self.pass_of(store) == writer)
                    && writer.is_none_or(|pass| !self.update.op().contains(pass.op()))
            }
    }

    fn actor(&self, access: &Access) -> Owner {
        if self.update.op().contains(access.op) { Owner::Later } else { Owner::Step }
    }

    fn owner(&self, access: &Access, axis: usize) -> Option<Owner> {
        let beyond =
            Ranges::default().expansion(access.address.indices[axis]).plus(&Linear::atom(self.steps.counters()[0]), -1);
        let is_later = beyond.clone().plus(&Linear::atom(self.update.counters()[0]), -1).as_constant() == Some(1);
        is_later.then_some(Owner::Later).or((beyond.as_constant() == Some(0)).then_some(Owner::Step))
    }

    fn pass_of(&self, access: &Access) -> Option<Loop> {
        access.op.parent().and_then(Loop::parallel).filter(|pass| *pass != self.update)
    }
}
