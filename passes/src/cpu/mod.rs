//! `lower-to-cpu`: implements each task as a stub that forks workers.
//!
//! A nest's iterations are cut into chunks, and a worker runs one chunk as plain loops that LLVM vectorises.
//! Contractions ([`product`]), [`dots`], nests that walk down columns ([`columns`]), [`short_rows`] and nests that
//! [`transpose`] are reordered first. Chunks depend only on the sizes and the number of threads, and their totals
//! combine in order, so results repeat.

mod chunks;
mod columns;
mod dots;
mod explicit;
mod histogram;
mod product;
mod scan;
mod short_rows;
mod transpose;
mod widen;

use hetc_dialects::par::{Address, Reduction, fits_on_stack};
use hetc_dialects::plan::{CPU_STUB, UNCLEARED, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Loop, Module, Op, Type, Value};

use crate::analysis::accumulator::Chain;
use crate::analysis::bounds::may_be_reached;
use crate::analysis::effects::is_unconditional;
use crate::extract::{extract, new_stubs};
use crate::reduce::bins::alternative;
use crate::rows::{in_order, last_turns};
use crate::simplify::{remove_dead_code, simplify};
use crate::{Options, Outcome, Tuning, edges, hoist_checks, marks, nest, outline};

/// With more iterations than this, a stencil's plain interior saves more than a few forks cost.
const WORTH_MORE_FORKS: i64 = 1 << 9;

pub fn run(module: Module, options: &Options) -> Outcome {
    outline::run(module, options)?;
    for stub in if options.cpu { new_stubs(module, CPU_STUB) } else { Vec::new() } {
        let mut workers = Workers { stub, count: 0, tuning: &options.tuning };
        scan::implement(stub, &mut workers);
        last_turns::drop_selections(stub);
        for found in stub.block(0).ops().into_iter().filter_map(Loop::of) {
            if found.op().has(marks::GPU_ONLY) {
                found.op().erase();
                continue;
            }
            if found.op().kind() == Kind::Kernel {
                explicit::build(found, &mut workers);
                continue;
            }
            found.op().with_descendants().into_iter().filter_map(Loop::parallel).for_each(allow_regrouping);
            let is_product = product::tile(found, &mut workers, options);
            let parts = if is_product { vec![found] } else { edges::peel(found, WORTH_MORE_FORKS) };
            parts.into_iter().for_each(|part| map_nest(part, &mut workers));
        }
        simplify(stub);
    }
    Ok(())
}

fn map_nest(nest: Loop, workers: &mut Workers) {
    let nest = nest::arrange(nest);
    for part in in_order::split_off(nest, widen::rows_to_fill).into_iter().chain([nest]) {
        let Some(rest) = histogram::avoid_atomics(part, workers) else { continue };
        dots::specialise(rest, workers);
        dots::spell_out_blocks(rest);
        transpose::tile(rest, workers);
        if let Some(test) = hoist_checks::test_for_all(rest) {
            let unchecked = alternative(rest, test);
            unchecked.op().descendants().into_iter().filter(|op| op.kind() == Kind::Check).for_each(Op::erase);
            chunks::map_task(unchecked, workers);
        }
        chunks::map_task(rest, workers);
    }
}

struct Workers<'a> {
    stub: Op,
    count: usize,
    tuning: &'a Tuning,
}

impl Workers<'_> {
    /// Builds a worker where it is forked, so that it can use the stub's values, then moves it out.
    fn fork(&mut self, b: Builder, chunks: Value, body: impl FnOnce(Builder, Value)) {
        let draft = b.repeat(chunks, body);
        nest::make_all_sequential(draft.op());
        draft
            .op()
            .descendants()
            .into_iter()
            .filter(|op| op.kind() == Kind::Alloc)
            .for_each(|alloc| allocate_once(alloc, draft));
        remove_dead_code(draft.op());

        let name = format!("{}.{}", self.stub.symbol(), self.count);
        self.count += 1;
        let make = |types: &[_]| Builder::before(self.stub).func(&name, types, &[]).with_flag("worker", true);
        let arguments = extract(&draft.body().statements(), &draft.counters(), Kind::Return, make);
        draft.op().erase();
        b.start(Kind::Fork, &name, &[&[chunks], &arguments[..]].concat());
        self.stub.previous().into_iter().for_each(simplify);
    }
}

/// A worker's own memory, with undefined contents.
fn scratch(b: Builder, name: &str, shape: &[Value], element: Type) -> Value {
    let buffer = b.alloc(name, shape, element.bytes());
    buffer.definition().into_iter().for_each(|alloc| _ = alloc.with_flag(UNCLEARED, true));
    buffer
}

/// LLVM still vectorises such a loop, which it would not after unrolling it.
fn keep_rolled(each: Loop) {
    each.op().set_attr(UNROLL, Attr::i64(1));
}

/// Lets LLVM vectorise a float sum or product, by marking the operations of its chain and no others.
fn allow_regrouping(nest: Loop) {
    let regrouped =
        nest.reductions().into_iter().enumerate().filter(|(_, kind)| matches!(kind, Reduction::Add | Reduction::Mul));
    for chain in regrouped.filter_map(|(slot, _)| Chain::of_carried(nest, slot).ok()) {
        let steps = chain.values.iter().filter_map(|value| value.definition());
        for op in steps.filter(|op| matches!(op.kind(), Kind::AddF | Kind::SubF | Kind::MulF | Kind::Fma)) {
            op.set_attr("fastmath", Attr::parse("#arith.fastmath<reassoc,contract>"));
        }
    }
}

/// A private array on the heap, of one size throughout, is allocated once for the chunk and cleared for each use.
fn allocate_once(alloc: Op, chunk: Loop) {
    let is_fixed = !alloc.operands().iter().any(|size| size.is_defined_inside(chunk.op()) && !size.is_constant());
    // Under a branch or a check, the size may be one that is never meant to be allocated.
    if fits_on_stack(alloc) && !alloc.has("shared")
        || !is_fixed
        || alloc.parent() == Some(chunk.op())
        || !is_unconditional(alloc, chunk.op())
        || has_check_before(alloc)
    {
        return;
    }
    let (b, top) = (Builder::before(alloc), Builder::at_start(chunk.body()));
    let sizes: Vec<_> =
        alloc.operands().into_iter().map(|size| size.as_int().map_or(size, |constant| top.i64(constant))).collect();
    let bytes = nest::iterations(top, &[&sizes[..], &[top.i64(alloc.get("element_bytes").as_i64())]].concat());
    let needed = top.select(may_be_reached(top, alloc, chunk.op()), bytes, top.i64(0));
    let buffer = top.alloc(&alloc.get("title").as_string(), &[needed], 1);
    if !alloc.has("shared") {
        b.repeat(bytes, |b, byte| _ = b.store(b.zero(Type::int(8)), &Address::new(buffer, &[byte], &[bytes])));
    }
    alloc.replace_with(&[buffer]);
}

fn has_check_before(op: Op) -> bool {
    std::iter::successors(op.previous(), |op| op.previous()).any(|op| op.kind() == Kind::Check)
}
