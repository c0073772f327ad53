//! Recognises a *system*: a time loop whose step is any sequence of stages and of swaps of their grids.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};
use indexmap::IndexMap;

use super::stage::Stage;
use crate::analysis::effects::{is_repeatable, same_values, written_buffers};
use crate::marks;

const MAX_STATEMENTS: usize = 12;

pub struct System {
    pub steps: Loop,
    pub statements: Vec<Statement>,
    /// The arrays that it writes, with their shapes.
    pub grids: IndexMap<Value, Vec<Value>>,
    /// What a step computes for its stages, from its number and from other arrays.
    scalars: Vec<Op>,
}

pub enum Statement {
    Stage(Stage),
    Swap([Value; 2]),
}

impl System {
    pub fn of(steps: Loop) -> Option<Self> {
        let (scope, written) = (steps.op(), written_buffers(steps.op()));
        let is_left_alone = scope.result_count() > 0 || scope.has(marks::LIKELY_TO_FAIL);
        let (scalars, others): (Vec<_>, Vec<_>) =
            steps.body().statements().into_iter().partition(|op| is_repeatable(*op, &written));
        (!is_left_alone && others.len() <= MAX_STATEMENTS).then_some(())?;
        let statement = |op: Op| match op.kind() {
            Kind::Swap if op.operand(2).is_defined_inside(scope) => None,
            Kind::Swap => Some(Statement::Swap([op.operand(0), op.operand(1)])),
            _ => Stage::of(Loop::parallel(op)?, &written, scope).map(Statement::Stage),
        };
        let statements = others.into_iter().map(statement).collect::<Option<_>>()?;
        let mut system = Self { steps, statements, grids: IndexMap::new(), scalars };
        let accesses: Vec<_> = Access::within(scope).into_iter().filter(|it| written.contains(&it.buffer())).collect();
        system.grids = accesses.iter().map(|access| (access.buffer(), access.address.shape.clone())).collect();
        let rank = system.stages().next()?.counters.len();
        let has_shape = |grid: Value, shape: &[Value]| system.grids.get(&grid).is_some_and(|it| same_values(it, shape));
        let is_even = |statement: &Statement| match statement {
            Statement::Stage(stage) => stage.counters.len() == rank,
            Statement::Swap([one, other]) => system.grids.get(one).is_some_and(|shape| has_shape(*other, shape)),
        };
        let has_neighbours = system.stages().flat_map(Stage::loads).any(|(_, at)| at.iter().any(|it| *it != 0));
        let suits = has_neighbours
            && system.statements.iter().all(is_even)
            && accesses.iter().all(|access| has_shape(access.buffer(), &access.address.shape));
        suits.then_some(system)
    }

    pub fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.statements.iter().filter_map(|it| if let Statement::Stage(stage) = it { Some(stage) } else { None })
    }

    pub fn rank(&self) -> usize {
        self.grids[0].len()
    }

    /// The most that a cell of all grids and coefficients takes, as a register does.
    pub fn cell_bytes(&self) -> u64 {
        let widest = self.stages().map(|stage| stage.store.ty.bytes()).fold(4, u64::max);
        self.grids.len() as u64 * widest + self.stages().map(|stage| stage.coefficient_bytes).sum::<u64>()
    }

    /// Whether the grids' shapes cover all that each swap exchanges. Rows found in a flat array may leave a tail.
    pub fn swaps_only_cells(&self, b: Builder, ty: Type) -> Value {
        let bytes = |count: Value, ty: Type| b.times(count, b.i64(ty.bytes() as i64));
        b.all(self.steps.body().iter().filter(|op| op.kind() == Kind::Swap).map(|swap| {
            let exchanged = bytes(swap.operand(2), swap.get("unit").as_type());
            b.equal(exchanged, bytes(b.product(&self.grids[&swap.operand(0)]), ty))
        }))
    }

    /// Copies what the step with this number computes for its stages.
    pub fn begin_step(&self, b: Builder, number: Value, mapping: &mut Mapping) {
        mapping.set(self.steps.counters()[0], number);
        b.clone_ops(&self.scalars, mapping);
    }

    /// Makes the loop leave out its first steps.
    pub fn skip(&self, count: Value) {
        let (op, counter) = (self.steps.op(), self.steps.counters()[0]);
        op.set_operand(1, Builder::before(op).minus(self.steps.trips()[0], count));
        let uses = counter.uses();
        if !uses.is_empty() {
            let number = Builder::at_start(self.steps.body()).plus(counter, count);
            uses.into_iter().for_each(|(user, position)| user.set_operand(position, number));
        }
    }
}

/// Exchanges what a table has for two grids.
pub fn swap<T: Clone>(by_grid: &mut IndexMap<Value, T>, [one, other]: [Value; 2]) {
    by_grid.extend([(one, by_grid[&other].clone()), (other, by_grid[&one].clone())]);
}
