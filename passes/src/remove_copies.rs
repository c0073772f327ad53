//! `remove-copies`: drops each `code.clone` that nothing can observe.
//!
//! A *root* is a place that is no part of another. A clone *shares* its source if neither is written while
//! the clone is in use, and *takes over* a source that is never used again. An assignment from such a source
//! is marked `consume`. Time is the position in the text, which is sound because a loop's whole extent counts
//! as a use.

use std::collections::HashMap;

use hetc_dialects::code::Code;
use hetc_dialects::{Kind, Module, Op, Value};

use crate::{Options, Outcome};

pub fn run(module: Module, _: &Options) -> Outcome {
    let functions = module.items(Kind::CodeFunc);
    let mutables = functions.iter().map(|function| (function.symbol(), function.get("mutables").as_bools())).collect();
    for function in functions {
        let ops = function.descendants();
        let mut places = Places::of(&ops, &mutables);
        for clone in ops.iter().filter(|op| op.kind() == Kind::CodeClone) {
            if places.can_share(*clone) || places.is_last_use(clone.operand(0), *clone) {
                places.remove(*clone);
            }
        }
        for copy in ops.iter().filter(|op| op.kind() == Kind::CodeCopy) {
            copy.with_flag("consume", places.is_last_use(copy.operand(0), *copy));
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Use {
    op: Op,
    writes: bool,
}

struct Places {
    time: HashMap<Op, usize>,
    uses: HashMap<Value, Vec<Use>>,
    /// In a kernel: where other threads may write its parameters and shared arrays.
    barriers: Vec<Op>,
}

impl Places {
    fn of(ops: &[Op], mutables: &HashMap<String, Vec<bool>>) -> Self {
        let mut uses: HashMap<_, Vec<_>> = HashMap::new();
        // A place's sizes never change, so asking for them uses nothing.
        for op in ops.iter().filter(|op| op.kind() != Kind::CodeDim) {
            for (position, place) in op.operands().into_iter().enumerate() {
                if place.ty().as_place().is_some() {
                    uses.entry(root(place)).or_default().push(Use { op: *op, writes: writes(*op, position, mutables) });
                }
            }
        }
        let barriers = ops
            .iter()
            .copied()
            .filter(|op| matches!(op.kind(), Kind::CodeBarrier | Kind::CodeCollective | Kind::CodeCall))
            .collect();
        Self { time: ops.iter().enumerate().map(|(time, op)| (*op, time)).collect(), uses, barriers }
    }

    fn uses(&self, root: Value) -> &[Use] {
        self.uses.get(&root).map_or(&[], Vec::as_slice)
    }

    fn can_share(&self, clone: Op) -> bool {
        let uses = self.uses(clone.result(0));
        if uses.iter().any(|used| used.writes) {
            return false;
        }
        let statement = |op: Op| op.ancestor_in(clone.parent_block());
        let Some(last) = uses.iter().filter_map(|used| statement(used.op)).max_by_key(|op| self.time[op]) else {
            return true;
        };
        let is_during =
            |op: Op| statement(op).is_some_and(|op| (self.time[&clone]..=self.time[&last]).contains(&self.time[&op]));
        let is_harmless_assignment = |op: Op| {
            op == last
                && op.kind() == Kind::CodeCopy
                && [op.operand(0), op.operand(1), clone.operand(0)].into_iter().all(is_subobject)
        };
        let source = root(clone.operand(0));
        let mut writes = self.uses(source).iter().filter(|used| used.writes).map(|used| used.op).peekable();
        let is_contended = source.definition().is_none_or(|op| op.has("shared")) && writes.peek().is_some();
        let others_may_write = is_contended && self.barriers.iter().any(|op| is_during(*op));
        !others_may_write && !writes.any(|op| is_during(op) && !is_harmless_assignment(op))
    }

    /// Whether `place` is storage that this function made, and `op` is the last to use it.
    fn is_last_use(&self, place: Value, op: Op) -> bool {
        let is_owned = |maker: Op| {
            use Kind::*;
            matches!(maker.kind(), CodeVar | CodeClone | CodeCall | CodeIf | CodeInlined) && !maker.has("shared")
        };
        let repeats = || {
            let mut between = op.ancestors().take_while(|outer| *outer != place.block().owner());
            between.any(|outer| matches!(outer.kind(), Kind::CodeFor | Kind::CodeWhile))
        };
        place.definition().is_some_and(is_owned)
            && !repeats()
            && self.uses(place).iter().filter(|used| self.time[&used.op] >= self.time[&op]).count() == 1
    }

    fn remove(&mut self, clone: Op) {
        let inherited = self.uses.remove(&clone.result(0)).unwrap_or_default();
        let uses = self.uses.entry(root(clone.operand(0))).or_default();
        uses.retain(|used| used.op != clone);
        uses.extend(inherited);
        clone.replace_with(&[clone.operand(0)]);
    }
}

fn writes(op: Op, position: usize, mutables: &HashMap<String, Vec<bool>>) -> bool {
    match op.code() {
        Some(Code::Store { .. } | Code::Atomic { .. } | Code::Swap { .. }) => true,
        Some(Code::Copy { consume, .. }) => position == 1 || consume,
        Some(Code::Call { callee, .. }) => mutables[&callee][position],
        Some(Code::Launch { callee, groups, .. }) => mutables[&callee][position - groups.len()],
        _ => false,
    }
}

/// The selections that lead from a place back to its root.
fn path(place: Value) -> impl Iterator<Item = Op> {
    let selection = |place: Value| {
        let selects =
            |op: &Op| matches!(op.kind(), Kind::CodeIndex | Kind::CodeSlice | Kind::CodeField | Kind::CodeReshape);
        place.definition().filter(selects)
    };
    std::iter::successors(selection(place), move |op| selection(op.operand(0)))
}

fn root(place: Value) -> Value {
    path(place).last().map_or(place, |op| op.operand(0))
}

/// Two places of one type that are reached by indices and fields alone are the same or apart.
fn is_subobject(place: Value) -> bool {
    path(place).all(|op| matches!(op.kind(), Kind::CodeIndex | Kind::CodeField))
}
