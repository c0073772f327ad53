//! `forward-zeros`: a nest that is the first to touch an array of zeros need not load them.
//!
//! `c[i, j] += …` then only stores, and the array need never be cleared. An array holds zeros when it is new, and after
//! a loop has filled it with them. Such a *fill* goes if its array is new, or if the next loop overwrites all of it.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Module, Op, Value};

use crate::analysis::effects::{between, is_on_host, same_values, written_buffers};
use crate::analysis::footprint::Coverage;
use crate::analysis::linear::Ranges;
use crate::simplify::simplify;
use crate::{Options, Outcome};

/// A statement that only loads and stores a buffer, with those accesses in order.
struct Visit {
    statement: Op,
    accesses: Vec<Access>,
}

pub fn run(module: Module, options: &Options) -> Outcome {
    for function in module.items(Kind::Func) {
        let ops = function.descendants();
        let allocs = ops.iter().filter(|op| op.kind() == Kind::Alloc && !op.has("shared"));
        let (allocs, nests): (Vec<_>, Vec<_>) =
            (allocs.collect(), ops.iter().filter(|op| op.kind() == Kind::ParFor && is_on_host(**op)).collect());
        for alloc in allocs {
            let first = || Visit::after(*alloc, alloc.result(0));
            while let Some(fill) = first().filter(|it| it.stores_zeros() && it.may_go(options)) {
                fill.erase();
            }
            first().inspect(Visit::forward_zeros);
        }
        for nest in nests {
            written_buffers(*nest).into_iter().for_each(|buffer| _ = forward_fill(*nest, buffer, options));
        }
        simplify(function);
    }
    Ok(())
}

fn forward_fill(nest: Op, buffer: Value, options: &Options) -> Option<()> {
    let fill = Visit::of(nest, buffer).filter(|it| it.stores_zeros() && it.replaces_all() && it.may_go(options))?;
    Visit::after(nest, buffer)?.forward_zeros();
    Visit::after(nest, buffer)?.replaces_all().then(|| fill.erase())
}

impl Visit {
    fn of(statement: Op, buffer: Value) -> Option<Self> {
        let users = statement.with_descendants().into_iter().filter(|op| op.operands().contains(&buffer));
        Some(Self { statement, accesses: users.map(Access::of).collect::<Option<_>>()? })
    }

    /// The buffer's next user in the same block.
    fn after(op: Op, buffer: Value) -> Option<Self> {
        let statements = buffer.users().into_iter().filter_map(|user| user.ancestor_in(op.parent_block()));
        let later = statements.filter(|statement| *statement != op && op.is_before(*statement));
        Self::of(
            later.reduce(|first, other| if other != first && other.is_before(first) { other } else { first })?,
            buffer,
        )
    }

    fn stores_zeros(&self) -> bool {
        let is_zero =
            |value: Value| value.defined_by(Kind::Constant).and_then(|it| it.get("value").try_bits()) == Some(0);
        self.accesses.iter().all(|access| access.op.kind() == Kind::Store && is_zero(access.op.operand(0)))
    }

    /// Whether nothing is left of what the buffer held before, nor read.
    fn replaces_all(&self) -> bool {
        let coverage = Coverage::of(&[self.statement], &self.accesses);
        coverage.is_complete() && coverage.serves_all(&self.accesses)
    }

    /// A loop that the user keeps from fusing stays as it is.
    fn may_go(&self, options: &Options) -> bool {
        let is_fenced = |step: fn(Op) -> Option<Op>| {
            let others = std::iter::successors(step(self.statement), |op| step(*op));
            others.take_while(|op| op.region_count() == 0).any(|op| op.kind() == Kind::Fence)
        };
        self.statement.kind() == Kind::ParFor && !options.no_fusion && !is_fenced(Op::previous) && !is_fenced(Op::next)
    }

    fn erase(self) {
        self.accesses.into_iter().for_each(|access| access.op.erase());
    }

    fn forward_zeros(&self) {
        let ranges = Ranges::default();
        let loads = self.accesses.iter().take_while(|access| !access.writes());
        for load in loads.filter(|load| self.is_fresh(load, &ranges)).collect::<Vec<_>>() {
            load.op.replace_with(&[Builder::before(load.op).zero(load.ty)]);
        }
    }

    /// Every loop around the load must move it to another element, as it does each store in that loop.
    fn is_fresh(&self, load: &Access, ranges: &Ranges) -> bool {
        let follows = |index: Value, counter: Value| {
            let form = ranges.expansion(index);
            let is_fixed = |(atom, _): &(Value, i64)| *atom == counter || !atom.is_defined_inside(self.statement);
            index == counter || form.coefficient(counter).unsigned_abs() == 1 && form.terms.iter().all(is_fixed)
        };
        let is_moved_by = |counter: Value| load.address.indices.iter().any(|index| follows(*index, counter));
        between(load.op, self.statement.parent_block().owner()).filter(|outer| outer.kind().is_loop()).all(|outer| {
            let moves = Loop::of(outer).is_some_and(|nest| nest.counters().into_iter().all(is_moved_by));
            let mut inside = self.accesses.iter().filter(|access| outer.contains(access.op));
            moves && inside.all(|access| same_values(&access.address.operands(), &load.address.operands()))
        })
    }
}
