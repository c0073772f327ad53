//! `lower-to-gpu`: implements each task as a stub and kernels.
//!
//! A contraction gets register and shared-memory tiles ([`product`]), a stencil register tiles ([`stencil`]), a
//! transposition shared-memory tiles ([`transpose`]), and a row chain keeps its rows in registers ([`held_rows`]).
//! Every other nest is a set of *rows*, each run by some *lanes* of one group ([`mapping`] chooses how many, [`kernel`] builds the code). The stub makes
//! each choice that depends on sizes at the launch.
//!
//! Kernels hold only arithmetic, `scf`, `par`'s accesses, allocations, checks and prints, `vector`'s `extract`
//! and `from_elements`, and `gpu`'s ids and barrier.

mod exchange;
mod explicit;
mod flags;
mod held_rows;
mod histogram;
mod interior;
mod jam;
mod kernel;
mod mapping;
mod packs;
mod pairs;
mod product;
mod rounds;
mod scan;
mod scratch;
mod stencil;
mod transpose;
mod wide_access;

use hetc_dialects::par::Access;
use hetc_dialects::plan::{GPU_STUB, NATIVE_KERNELS};
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Module, Op, Value};

use crate::analysis::stride::{Stride, Variation};
use crate::extract::{called_functions, extract, new_stubs};
use crate::rows::{in_order, last_turns};
use crate::simplify::{remove_dead_code, simplify};
use crate::tuning::GPU_GROUP_THREADS;
use crate::{Options, Outcome, Tuning, edges, nest, outline};

/// With more iterations than these, a stencil's plain interior saves more than a few launches cost: if it has a window or
/// remainders, and otherwise.
const WORTH_MORE_LAUNCHES: [i64; 2] = [1 << 19, 1 << 23];

pub fn run(module: Module, options: &Options) -> Outcome {
    outline::run(module, options)?;
    let stubs = if options.gpu { new_stubs(module, GPU_STUB) } else { Vec::new() };
    if stubs.is_empty() {
        return Ok(());
    }
    module.op().with_flag("gpu.container_module", true);
    let home =
        module.builder().create(Kind::GpuModule, &[], &[], &[("sym_name", Attr::string(NATIVE_KERNELS))], &[&[]]);
    let mut kernels = Kernels { home, count: 0, tuning: options.tuning.clone(), strict_float: options.strict_float };
    for stub in stubs {
        scan::implement(stub, &mut kernels);
        last_turns::drop_selections(stub);
        for found in stub.block(0).ops().into_iter().filter_map(Loop::of) {
            if found.op().kind() == Kind::Kernel {
                explicit::build(found, &mut kernels);
                continue;
            }
            let parts = if product::tile(found, &mut kernels, options) { vec![found] } else { peel_edges(found) };
            parts.into_iter().for_each(|part| map_nest(part, &mut kernels));
        }
        simplify(stub);
    }
    Builder::at_start(home.block(0)).clone_ops(&called_functions(module, &[home]), &mut Mapping::default());
    Ok(())
}

fn peel_edges(nest: Loop) -> Vec<Loop> {
    let along = Variation::of(nest.counters()[nest.depth() - 1]);
    // Scattered stores leave time for any arithmetic.
    if Access::within(nest.op()).iter().any(|it| it.writes() && along.stride(it) == Stride::Far) {
        return vec![nest];
    }
    let is_heavy = nest.op().descendants().iter().any(|op| op.kind().is_loop() || op.kind() == Kind::RemSI);
    edges::peel(nest, WORTH_MORE_LAUNCHES[usize::from(!is_heavy)])
}

fn map_nest(nest: Loop, kernels: &mut Kernels) {
    let nest = nest::arrange(nest);
    let searches = in_order::split_off(nest, mapping::rows_to_fill).inspect(|copy| {
        jam::jam_searches(*copy);
        jam::unroll_plain_searches(*copy);
    });
    for part in searches.into_iter().chain([nest]) {
        histogram::privatize(part, kernels);
        mapping::map_task(part, kernels);
    }
}

struct Kernels {
    home: Op,
    count: usize,
    tuning: Tuning,
    strict_float: bool,
}

impl Kernels {
    /// The threads in each group of a kernel that runs rows.
    fn threads(&self) -> i64 {
        self.tuning.get(&GPU_GROUP_THREADS)
    }

    /// Builds a kernel where it is dispatched, so that it can use the stub's values, then moves it out.
    fn dispatch(&mut self, b: Builder, groups: Value, threads: i64, body: impl FnOnce(Builder)) -> Op {
        let draft = b.create(Kind::If, &[b.bool(true)], &[], &[], &[&[], &[]]);
        body(b.inside(draft.block(0)));
        draft.blocks().into_iter().for_each(|block| _ = b.inside(block).effect(Kind::Yield, &[]));
        nest::make_all_sequential(draft);
        flags::merge_equal(draft);
        remove_dead_code(draft);

        let name = format!("line{}_{}", draft.position().map_or(0, |position| position.line), self.count);
        self.count += 1;
        let make = |types: &[_]| Builder::at_end(self.home.block(0), draft.location()).kernel(&name, types, threads);
        let arguments = extract(&draft.block(0).statements(), &[], Kind::GpuReturn, make);
        draft.erase();
        b.start(Kind::Dispatch, &name, &[&[groups], &arguments[..]].concat());
        let kernel = self.home.block(0).terminator();
        simplify(kernel);
        kernel
    }
}
