//! Branches, loops and checks, for a block of lanes.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Op, Predicate, Value};

use super::varying::Varying;
use super::{Lanes, Mask, across, narrowed};
use crate::analysis::effects::between;
use crate::marks;

/// A loop of at most this many turns ends soon.
const SHORT_LOOP: i64 = 1 << 16;

/// Whether one lane might never leave a loop, while an earlier one waits for it and would then have failed.
pub fn may_outrun_failure(nest: Loop, varying: &Varying) -> bool {
    let ops = nest.op().descendants();
    let sizes: Vec<_> = Access::within(nest.op()).into_iter().flat_map(|access| access.address.shape).collect();
    let ends_soon = |op: Op| {
        limit(op).is_some_and(|limit| sizes.contains(&limit) || limit.as_int().is_some_and(|it| it <= SHORT_LOOP))
    };
    let may_hold_up = |op: Op| op.kind().is_loop() && (varying.diverges(op) || varying.is_masked(op)) && !ends_soon(op);
    ops.iter().enumerate().filter(|(_, op)| may_hold_up(**op)).any(|(at, slow)| {
        let around = between(*slow, nest.op()).filter(|outer| outer.kind().is_loop()).last();
        let start = around.and_then(|outer| ops.iter().position(|op| *op == outer)).unwrap_or(at);
        // A lane that leaves an inner loop early waits too before it meets that loop's checks again.
        ops[start..].iter().any(|op| op.kind() == Kind::Check && (around.is_some() || !slow.contains(*op)))
    })
}

/// The most turns of a loop that was a `for` in the source.
fn limit(op: Op) -> Option<Value> {
    if op.kind() == Kind::For {
        return Some(op.operand(1));
    }
    let counts = |test: &Op| {
        test.kind() == Kind::CmpI && Predicate::of(*test) == Predicate::Slt && test.operand(0).definition().is_none()
    };
    op.block(0).iter().find(counts).filter(|_| op.has(marks::NAME)).map(|test| test.operand(1))
}

impl Lanes<'_> {
    pub(super) fn branch(&mut self, b: Builder, op: Op, mask: Mask) -> Vec<Value> {
        let (condition, results) = (self.values.get(op.operand(0)), op.results());
        if !self.plan.varying.diverges(op) {
            return b.branch(condition, |b, is_then| {
                let yielded = self.block(b, op.block(usize::from(!is_then)), &[], mask);
                self.sent(b, &yielded, &results)
            });
        }
        let [then, otherwise] = [(0, condition), (1, self.invert(b, condition))].map(|(side, flags)| {
            let (side, active) = (op.block(side), narrowed(b, mask, flags));
            let is_due = if side.statements().is_empty() { b.bool(true) } else { across(b, "or", active) };
            b.or_zeros(is_due, |b| {
                let yielded = self.block(b, side, &[], Some(active));
                self.vectors(b, &yielded)
            })
        });
        select_all(b, condition, &then, &otherwise)
    }

    pub(super) fn counted_loop(&mut self, b: Builder, op: Op, mask: Mask) -> Vec<Value> {
        let (trips, results) = (self.values.get(op.operand(1)), op.results());
        let lengths = self.plan.varying.diverges(op).then(|| self.zero_unless(b, mask, trips));
        let (turns, inits) =
            (lengths.map_or(trips, |it| across(b, "maxsi", it)), self.sent(b, &op.operands()[3..], &results));
        b.fold(turns, &inits, |b, turn, carried| {
            let active = lengths.map(|lengths| self.compare(b, Predicate::Slt, self.spread(b, turn), lengths));
            let yielded = self.block(b, op.block(0), &[&[turn], carried].concat(), active.or(mask));
            let next = self.sent(b, &yielded, &results);
            active.map(|active| select_all(b, active, &next, carried)).unwrap_or(next)
        })
    }

    /// If lanes disagree, the loop also carries the mask, and the values with which each lane has left.
    pub(super) fn while_loop(&mut self, b: Builder, op: Op, mask: Mask) -> Vec<Value> {
        let (test, body, diverges) = (op.block(0), op.block(1), self.plan.varying.diverges(op));
        let mut extra = Vec::new();
        if diverges {
            extra.push(mask.unwrap_or_else(|| self.spread(b, b.bool(true))));
            extra.extend(op.result_types().into_iter().map(|ty| self.spread(b, b.zero(ty))));
        }
        let inits = [extra.clone(), self.sent(b, &op.operands(), &test.arguments())].concat();
        let form = |value: Value| if self.varies(value) { self.vector_type(value.ty()) } else { value.ty() };
        let given: Vec<_> = inits.iter().map(|init| init.ty()).collect();
        let passed: Vec<_> =
            given[..extra.len()].iter().copied().chain(body.arguments().into_iter().map(form)).collect();
        let new = b.create(Kind::While, &inits, &passed, &[], &[&given, &passed]);

        let (inside, arguments) = (b.inside(new.block(0)), new.block(0).arguments());
        let (extra, own) = arguments.split_at(extra.len());
        let yielded = self.block(inside, test, own, extra.first().copied().or(mask));
        let mut operands = vec![self.values.get(yielded[0])];
        if let [active, left @ ..] = extra {
            let staying = inside.and(*active, operands[0]);
            operands = vec![across(inside, "or", staying), staying];
            operands.extend(select_all(inside, *active, &self.vectors(inside, &yielded[1..]), left));
        }
        operands.extend(self.sent(inside, &yielded[1..], &body.arguments()));
        inside.effect(Kind::Condition, &operands);

        let (inside, arguments) = (b.inside(new.block(1)), new.block(1).arguments());
        let (extra, own) = arguments.split_at(extra.len());
        let yielded = self.block(inside, body, own, extra.first().copied().or(mask));
        inside.effect(Kind::Yield, &[extra, &self.sent(inside, &yielded, &test.arguments())].concat());
        if diverges { new.results()[1..extra.len()].to_vec() } else { new.results() }
    }

    pub(super) fn check(&self, b: Builder, op: Op, mask: Mask) -> Vec<Value> {
        let failing = narrowed(b, mask, self.invert(b, self.vector(b, op.operand(0))));
        b.or_zeros(across(b, "or", failing), |b| self.one_by_one(b, op, Some(failing), true))
    }

    fn zero_unless(&self, b: Builder, mask: Mask, vector: Value) -> Value {
        mask.map_or(vector, |mask| b.select(mask, vector, self.spread(b, b.zero(vector.ty().lane()))))
    }
}

fn select_all(b: Builder, flags: Value, then: &[Value], otherwise: &[Value]) -> Vec<Value> {
    then.iter().zip(otherwise).map(|(then, otherwise)| b.select(flags, *then, *otherwise)).collect()
}
