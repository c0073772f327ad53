//! Structured control flow, as basic blocks.

use hetc_dialects::plan::{UNROLL, polls};
use hetc_dialects::{Op, Value};

use super::{Function, Platform, Result, compute, emit, type_name};

impl Function<'_> {
    pub(super) fn branch(&mut self, platform: &impl Platform, op: Op) -> Result {
        let (sides, join) = ([self.fresh(), self.fresh()], self.fresh());
        emit!(self, "br {}, label {}, label {}", self.typed(op.operand(0)), sides[0], sides[1]);
        let mut ends = Vec::new();
        for (label, block) in sides.iter().zip(op.blocks()) {
            self.start_block(label);
            self.statements(platform, block)?;
            emit!(self, "br label {join}");
            ends.push((self.label.clone(), block.yielded()));
        }
        self.start_block(&join);
        for (slot, result) in op.results().into_iter().enumerate() {
            let edges: Vec<_> =
                ends.iter().map(|(label, values)| format!("[{}, {label}]", self.get(values[slot]))).collect();
            let name = compute!(self, "phi {} {}", type_name(result.ty()), edges.join(", "));
            self.set(result, name);
        }
        Ok(())
    }

    pub(super) fn counted_loop(&mut self, platform: &impl Platform, op: Op) -> Result {
        let (body, operands) = (op.block(0), op.operands());
        let cycle = self.open_cycle(&body.arguments(), &[&operands[..1], &operands[3..]].concat());
        let counter = self.typed(body.argument(0));
        let goes_on = compute!(self, "icmp slt {counter}, {}", self.get(operands[1]));
        self.test_cycle(&cycle, &goes_on);
        platform.begin_turn(self, op);
        self.statements(platform, body)?;
        let mut next = vec![compute!(self, "add nuw nsw {counter}, 1")];
        next.extend(body.yielded().into_iter().map(|value| self.get(value).to_owned()));
        self.close_cycle(platform, op, cycle, &next);
        self.alias(&op.results(), &body.arguments()[1..]);
        Ok(())
    }

    pub(super) fn while_loop(&mut self, platform: &impl Platform, op: Op) -> Result {
        let (test, body) = (op.block(0), op.block(1));
        let cycle = self.open_cycle(&test.arguments(), &op.operands());
        self.statements(platform, test)?;
        let passed = test.yielded();
        let goes_on = self.get(passed[0]).to_owned();
        self.test_cycle(&cycle, &goes_on);
        self.alias(&body.arguments(), &passed[1..]);
        platform.begin_turn(self, op);
        self.statements(platform, body)?;
        let next: Vec<_> = body.yielded().into_iter().map(|value| self.get(value).to_owned()).collect();
        self.close_cycle(platform, op, cycle, &next);
        self.alias(&op.results(), &passed[1..]);
        Ok(())
    }

    fn open_cycle(&mut self, carried: &[Value], inits: &[Value]) -> Cycle {
        let mut cycle = Cycle { header: self.fresh(), latch: self.fresh(), exit: self.fresh(), successors: Vec::new() };
        let entry = self.label.clone();
        emit!(self, "br label {}", cycle.header);
        self.start_block(&cycle.header);
        for (value, init) in carried.iter().zip(inits) {
            let (ty, next) = (type_name(value.ty()), self.fresh());
            let name = compute!(self, "phi {ty} [{}, {entry}], [{next}, {}]", self.get(*init), cycle.latch);
            self.set(*value, name);
            cycle.successors.push((next, ty));
        }
        cycle
    }

    fn test_cycle(&mut self, cycle: &Cycle, goes_on: &str) {
        let inside = self.fresh();
        emit!(self, "br i1 {goes_on}, label {inside}, label {}", cycle.exit);
        self.start_block(&inside);
    }

    fn close_cycle(&mut self, platform: &impl Platform, op: Op, cycle: Cycle, next: &[String]) {
        // An iteration that the sequential run would never have reached may not end by itself.
        if let Some(ticks) = self.ticks.clone().filter(|_| polls(op)) {
            let count = compute!(self, "load i8, ptr {ticks}");
            let count = compute!(self, "add i8 {count}, 1");
            emit!(self, "store i8 {count}, ptr {ticks}");
            let is_early = compute!(self, "icmp ne i8 {count}, 0");
            self.unless(&is_early, |f| {
                platform.poll(f);
                emit!(f, "br label {}", cycle.latch);
            });
        }
        emit!(self, "br label {}", cycle.latch);
        self.start_block(&cycle.latch);
        for ((name, ty), value) in cycle.successors.iter().zip(next) {
            emit!(self, "{name} = bitcast {ty} {value} to {ty}");
        }
        let hint = op.attr(UNROLL).map(|count| self.unroll_hint(count.as_i64())).unwrap_or_default();
        emit!(self, "br label {}{hint}", cycle.header);
        self.start_block(&cycle.exit);
    }

    fn unroll_hint(&mut self, count: i64) -> String {
        let number = self.unit.loops;
        self.unit.loops += 1;
        let hint = match count {
            // Not vectorised either.
            0 => "!\"llvm.loop.disable_nonforced\"".into(),
            1 => "!\"llvm.loop.unroll.disable\"".into(),
            _ => format!("!\"llvm.loop.unroll.count\", i32 {count}"),
        };
        self.unit.add(&format!("!{number} = distinct !{{!{number}, !{{{hint}}}}}"));
        format!(", !llvm.loop !{number}")
    }

    fn alias(&mut self, values: &[Value], sources: &[Value]) {
        for (value, source) in values.iter().zip(sources) {
            self.set(*value, self.get(*source).to_owned());
        }
    }
}

/// A loop's labels, and the name and type of each value that its latch sends round.
struct Cycle {
    header: String,
    latch: String,
    exit: String,
    successors: Vec<(String, String)>,
}
