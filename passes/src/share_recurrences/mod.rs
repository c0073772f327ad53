//! `share-recurrences`: computes once what the recurrences of all rows have in common, such as the factors of
//! tridiagonal systems that differ only in their right sides.
//!
//! The host runs the [`common`] part of one row, before any time loop that does not change it, and leaves the values
//! that the rest needs in tables.

mod common;

use common::Common;
use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Module, Op, Value};
use indexmap::IndexMap;

use crate::analysis::effects::{holds, is_on_host, written_buffers};
use crate::fuse::temporaries::drop_unread;
use crate::simplify::simplify;
use crate::{Options, Outcome, marks};

pub fn run(module: Module, _: &Options) -> Outcome {
    for function in module.items(Kind::Func).into_iter().filter(|function| function.has("signature")) {
        let nests =
            function.descendants().into_iter().filter(|op| op.kind() == Kind::ParFor).filter(|op| is_on_host(*op));
        if nests.filter_map(Loop::of).filter_map(Common::of).map(|common| share(&common)).count() > 0 {
            simplify(function);
            drop_unread(function);
            simplify(function);
        }
    }
    Ok(())
}

fn share(common: &Common) {
    let (nest, inputs) = (common.nest, common.inputs());
    let is_idle = |outer: &Op| {
        let written = written_buffers(*outer);
        outer.kind() == Kind::For
            && !outer.has(marks::FENCED)
            && !holds(*outer, &[Kind::Check])
            && inputs.iter().all(|input| !input.is_defined_inside(*outer) && !written.contains(input))
    };
    let mut around: Vec<_> = nest.op().ancestors().take_while(is_idle).filter_map(Loop::of).collect();
    while let Some(outermost) = around.last().map(|outer| outer.op())
        && around.iter().any(|outer| outer.trips()[0].is_defined_inside(outermost))
    {
        around.pop();
    }
    let b = Builder::before(around.last().unwrap_or(&nest).op());
    // The loads are in bounds, and a table no longer than some array, only if a row runs.
    let runs = b.all(around.iter().chain([&nest]).flat_map(|each| each.trips()).map(|it| b.less(b.i64(0), it)));
    let length = |b: Builder, size: Value| b.select(runs, b.max(size, b.i64(0)), b.i64(0));

    let (in_loops, scalars): (Vec<_>, Vec<_>) = common.needed().into_iter().partition(|it| it.block() != nest.body());
    let table = |value: Value| {
        let steps = Loop::of(value.block().owner()).expect("a recurrence");
        let shape = [length(b, steps.trips()[0])];
        (value, Address::new(b.alloc("common", &shape, value.ty().bytes()), &steps.counters(), &shape))
    };
    let tables: IndexMap<_, _> = in_loops.into_iter().map(table).collect();
    let values = b.or_zeros(runs, |b| {
        let own = |(array, slicing): (&Value, &Option<_>)| (*array, common.allocate(b, *array, slicing));
        let mut row = Row { common, tables: &tables, mapping: Mapping::default(), arrays: IndexMap::new() };
        row.arrays = common.arrays.iter().map(own).collect();
        row.copy(b, nest.body());
        row.mapping.get_all(&scalars)
    });
    scalars.iter().zip(values).for_each(|(old, new)| old.replace_uses(new));
    for (value, home) in &tables {
        value.replace_uses(Builder::at_start(value.block()).load(home, value.ty()));
    }
}

/// The host's copy of the common part.
struct Row<'a> {
    common: &'a Common,
    tables: &'a IndexMap<Value, Address>,
    mapping: Mapping,
    /// What stands for a row's part of each common array.
    arrays: IndexMap<Value, Value>,
}

impl Row<'_> {
    fn copy(&mut self, b: Builder, block: Block) {
        for op in block.statements() {
            if let Some(steps) = Loop::of(op).filter(|steps| self.common.recurrences.contains(steps)) {
                self.copy_loop(b, steps);
            } else if let Some(access) = Access::of(op).filter(|access| self.arrays.contains_key(&access.buffer())) {
                let home = self.common.within(self.arrays[&access.buffer()], &access).mapped(&self.mapping);
                match access.writes() {
                    true => _ = b.store(self.mapping.get(op.operand(0)), &home),
                    false => self.mapping.set(op.result(0), b.load(&home, access.ty)),
                }
            } else if self.common.computes(op) {
                b.clone_op(op, &mut self.mapping);
            }
        }
        for (value, home) in self.tables.iter().filter(|(value, _)| value.block() == block) {
            b.store(self.mapping.get(*value), &home.mapped(&self.mapping));
        }
    }

    fn copy_loop(&mut self, b: Builder, steps: Loop) {
        let slots: Vec<_> = (0..steps.op().result_count()).filter(|it| self.common.has(steps.carried()[*it])).collect();
        let kept = |values: Vec<Value>| slots.iter().map(|slot| values[*slot]).collect::<Vec<_>>();
        let each = b.for_(steps.trips()[0], &self.mapping.get_all(&kept(steps.inits())), |b, counter, carried| {
            self.mapping.set(steps.counters()[0], counter);
            self.mapping.set_all(&kept(steps.carried()), carried);
            self.copy(b, steps.body());
            self.mapping.get_all(&kept(steps.body().yielded()))
        });
        self.mapping.set_all(&kept(steps.op().results()), &each.op().results());
    }
}
