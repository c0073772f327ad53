//! Turns an independent loop that carries accumulators into a `par.for` with reductions.
//!
//! Most accumulators need only their operator named. Two kinds depend on the order of iterations, and are
//! restated so that they do not:
//!
//! - An assigned variable follows the greatest iteration number that assigns it.
//! - A minimum or maximum of floats, spelt as a comparison, also tracks which zero came first or last. If the
//!   spelling lets a NaN replace the accumulator, meeting one reruns the loop in order.

use std::collections::HashMap;

use hetc_dialects::par::{Address, Reduction};
use hetc_dialects::{Builder, FloatPredicate, Kind, Loop, Mapping, Type, Value};
use indexmap::IndexSet;

use super::farthest;
use super::rank::is_nan;
use crate::analysis::accumulator::{Chain, Extreme, Update};
use crate::analysis::effects::has_side_effects;
use crate::{marks, nest, promote_scalars};

/// Whether a loop with such an accumulator can run in parallel.
pub fn is_possible(nest: Loop, update: Update) -> bool {
    !matches!(update, Update::Compared(Extreme { takes_nan: true, .. })) || !has_side_effects(nest.op())
}

pub fn reduce(mut nest: Loop) -> Option<Loop> {
    // Until the chains are restated, the reductions here are only placeholders.
    let placeholders = vec![Reduction::Add; chains(nest)?.len()];
    nest = nest::make_parallel(nest, &placeholders);
    while let Some(inner) = nest::sole_inner_loop(nest)
        .filter(|inner| inner.op().has(marks::INDEPENDENT) && nest::shares_carried_values(nest, *inner))
    {
        nest = nest::merge(nest, inner, &placeholders);
    }
    let chains = chains(nest).expect("merging keeps the chains");
    let b = Builder::before(nest.op());
    let reruns = chains.iter().any(|chain| matches!(chain.update, Update::Compared(Extreme { takes_nan: true, .. })));
    let in_order = reruns.then(|| b.clone_op(nest.op(), &mut Mapping::default()));

    let mut restatement = Restatement { nest, cells: IndexSet::new(), shadows: HashMap::new() };
    let accumulators: Vec<_> =
        chains.iter().enumerate().map(|(slot, chain)| restatement.restate(slot, chain)).collect();
    let parts = || accumulators.iter().flatten();
    let (reductions, inits): (Vec<_>, Vec<_>) = parts().map(|part| (part.reduction, part.init)).unzip();
    let reduced = b.par_for(&nest.trips(), &reductions, &inits, |b, counters, carried| {
        let (mut arguments, mut next, mut rest) = (counters.to_vec(), Vec::new(), carried);
        let end = nest.body().terminator();
        end.set_operands(&parts().map(|part| part.term).collect::<Vec<_>>());
        for (chain, accumulator) in chains.iter().zip(&accumulators) {
            arguments.push(start_of_iteration(b, chain, rest[0]));
            rest = &rest[accumulator.len()..];
        }
        let terms = b.absorb_block(nest.body(), &arguments);
        for (chain, accumulator) in chains.iter().zip(&accumulators) {
            let range = next.len()..next.len() + accumulator.len();
            next.extend(match chain.update {
                Update::Plain(_) => terms[range].to_vec(),
                _ => b.combine(&reductions[range.clone()], &carried[range.clone()], &terms[range]),
            });
        }
        next
    });

    let (mut totals, mut results, mut met_nan) = (reduced.op().results().into_iter(), Vec::new(), b.bool(false));
    for ((chain, accumulator), init) in chains.iter().zip(&accumulators).zip(nest.inits()) {
        let totals: Vec<_> = totals.by_ref().take(accumulator.len()).collect();
        results.push(if let Update::Compared(extreme) = chain.update {
            finish_extreme(b, extreme, init, &totals, &mut met_nan)
        } else {
            totals[totals.len() - 1]
        });
    }
    if let Some(in_order) = in_order {
        results = b.branch(met_nan, |b, reruns| {
            if !reruns {
                return results.clone();
            }
            b.insert(in_order);
            in_order.descendants().into_iter().for_each(|op| op.remove_attr(marks::INDEPENDENT));
            nest::make_sequential(Loop::of(in_order).expect("a loop"))[0].op().results()
        });
    }
    nest.op().replace_with(&results);
    promote_scalars::promote(&restatement.cells, &reduced.body().ops());
    Some(reduced)
}

fn chains(nest: Loop) -> Option<Vec<Chain>> {
    let chain = |slot| Chain::of_carried(nest, slot).ok().filter(|chain| is_possible(nest, chain.update));
    (0..nest.op().result_count()).map(chain).collect()
}

/// One accumulator of the `par.for`, and what an iteration contributes to it.
struct Part {
    reduction: Reduction,
    init: Value,
    term: Value,
}

struct Restatement {
    nest: Loop,
    /// Flags for one iteration, which are made values afterwards.
    cells: IndexSet<Value>,
    shadows: HashMap<Value, Value>,
}

impl Restatement {
    fn restate(&mut self, slot: usize, chain: &Chain) -> Vec<Part> {
        let (before, end) = (Builder::before(self.nest.op()), Builder::before(self.nest.body().terminator()));
        let (init, term) = (self.nest.inits()[slot], self.nest.body().yielded()[slot]);
        let number = || end.linearize(&self.nest.counters(), &self.nest.trips());
        match chain.update {
            Update::Plain(reduction) => vec![Part { reduction, init, term }],
            Update::Assigned => {
                let number = number();
                self.shadows.insert(chain.values[0], before.bool(false));
                let key = end.select(self.is_assigned(term, chain), number, end.i64(-1));
                vec![
                    Part { reduction: Reduction::Max, init: before.i64(-1), term: key },
                    Part { reduction: Reduction::Follow, init, term },
                ]
            }
            Update::Compared(extreme) => {
                // The iteration's number, then the sign of its zero; negated where the first is wanted.
                let sign = end.less(
                    end.convert(Kind::Bitcast, term, Type::int(term.ty().bits())),
                    end.zero(Type::int(term.ty().bits())),
                );
                let number = if extreme.takes_ties { number() } else { end.invert(number()) };
                let key = end.or(end.shift_left(number, end.i64(1)), end.convert(Kind::ExtUI, sign, Type::i64()));
                let is_zero = end.compare_floats(FloatPredicate::Oeq, term, end.zero(term.ty()));
                let reduction = if extreme.is_minimum { Reduction::Min } else { Reduction::Max };
                let mut parts = vec![
                    Part { reduction, init: farthest(before, extreme, term.ty()), term },
                    Part {
                        reduction: Reduction::Max,
                        init: before.i64(i64::MIN),
                        term: end.select(is_zero, key, end.i64(i64::MIN)),
                    },
                ];
                if extreme.takes_nan {
                    let flag = self.flag();
                    for (select, offer) in &chain.offers {
                        let b = Builder::before(*select);
                        b.store(b.or(b.load(&flag, Type::bool()), is_nan(b, *offer)), &flag);
                    }
                    parts.push(Part {
                        reduction: Reduction::Or,
                        init: is_nan(before, init),
                        term: end.load(&flag, Type::bool()),
                    });
                }
                parts
            }
        }
    }

    /// Whether the iteration has assigned the variable by the time that it holds `value`.
    fn is_assigned(&mut self, value: Value, chain: &Chain) -> Value {
        if !chain.values.contains(&value) {
            return Builder::before(self.nest.op()).bool(true);
        }
        if let Some(known) = self.shadows.get(&value) {
            return *known;
        }
        let op = value.definition().unwrap_or_else(|| value.block().owner());
        if op.kind() == Kind::Select {
            let [then, otherwise] = [1, 2].map(|side| self.is_assigned(op.operand(side), chain));
            let shadow = Builder::before(op).select(op.operand(0), then, otherwise);
            self.shadows.insert(value, shadow);
            return shadow;
        }
        // A flag goes the same way through the branch or loop as the value does.
        let count = if value.definition().is_some() { op.result_count() } else { value.block().argument_count() };
        let pick = |values: Vec<Value>| values.len().checked_sub(count - value.position()).map(|at| values[at]);
        let flag = self.flag();
        let receivers = op.blocks().into_iter().map(|block| (Builder::at_start(block), pick(block.arguments())));
        for (b, receiver) in receivers.chain([(Builder::after(op), pick(op.results()))]).collect::<Vec<_>>() {
            self.shadows.extend(receiver.map(|receiver| (receiver, b.load(&flag, Type::bool()))));
        }
        let senders =
            op.blocks().into_iter().map(|block| block.terminator()).chain((op.kind() != Kind::If).then_some(op));
        for sender in senders.collect::<Vec<_>>() {
            let shadow = self.is_assigned(pick(sender.operands()).expect("each block passes the value on"), chain);
            Builder::before(sender).store(shadow, &flag);
        }
        self.shadows[&value]
    }

    fn flag(&mut self) -> Address {
        let buffer = Builder::at_start(self.nest.body()).alloc("", &[], 1);
        self.cells.insert(buffer);
        Address::sole(buffer)
    }
}

/// What an iteration's own spelling of the update starts from.
fn start_of_iteration(b: Builder, chain: &Chain, accumulator: Value) -> Value {
    match chain.update {
        Update::Plain(_) => accumulator,
        Update::Assigned => b.zero(chain.values[0].ty()),
        Update::Compared(extreme) => farthest(b, extreme, accumulator.ty()),
    }
}

fn finish_extreme(b: Builder, extreme: Extreme, init: Value, totals: &[Value], met_nan: &mut Value) -> Value {
    let (zero, is_positive) = (b.zero(init.ty()), b.equal(b.and(totals[1], b.i64(1)), b.i64(0)));
    let signed_zero = b.select(is_positive, zero, b.constant(init.ty(), 1 << (init.ty().bits() - 1)));
    let best = b.select(b.compare_floats(FloatPredicate::Oeq, totals[0], zero), signed_zero, totals[0]);
    totals.get(2).into_iter().for_each(|flag| *met_nan = b.or(*met_nan, *flag));
    b.select(b.compare_floats(extreme.predicate(), best, init), best, init)
}
