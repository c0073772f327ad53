//! Branches and loops, whose results and carried values become variables.

use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Block, Kind, Op, Value};

use super::Result;
use super::expression::Expression;
use super::function::Function;
use super::names::counter_name;
use super::types::{CType, Lane};

impl Function<'_, '_> {
    pub(super) fn branch(&mut self, op: Op) -> Result {
        if asks_for_warps(op) {
            return self.inline(op.block(1), &op.results());
        }
        let (condition, results) = (self.get(op.operand(0)), op.results());
        for &result in &results {
            match passed_outwards(result) {
                Some(outer) => self.alias(&[result], &[outer]),
                None => self.variable(result, "chosen", None),
            }
        }
        let mut side = |block: Block| self.nested(|f| f.run(block, &results)).map(|(lines, ())| lines);
        let (then, otherwise) = (side(op.block(0))?, side(op.block(1))?);
        if then.is_empty() && otherwise.is_empty() {
            return Ok(());
        } else if then.is_empty() {
            self.enclose(format!("if ({}) {{", condition.not()), otherwise);
            return Ok(());
        }
        self.enclose(format!("if ({condition}) {{"), then);
        if !otherwise.is_empty() {
            self.otherwise(otherwise);
        }
        Ok(())
    }

    pub(super) fn counted_loop(&mut self, op: Op) -> Result {
        let (body, long) = (op.block(0), Lane::Signed(64));
        let carried = body.arguments().split_off(1);
        let [first, end] = [0, 1].map(|position| self.atom(op.operand(position)).to(long).implicitly(long));
        self.carry(op, &carried, &op.operands()[3..]);
        let wish = op.attr("name").and_then(Attr::try_string).or_else(|| counter_name(body.argument(0)));
        let name = self.names.local(&wish.unwrap_or_default(), "step");
        self.set(body.argument(0), Expression::name(&name, long));
        let (lines, ()) = self.nested(|f| f.run(body, &carried))?;
        self.unroll(op);
        self.enclose(format!("for (long {name} = {first}; {name} < {end}; {name}++) {{"), lines);
        self.alias(&op.results(), &carried);
        Ok(())
    }

    pub(super) fn while_loop(&mut self, op: Op) -> Result {
        let (test, body, results) = (op.block(0), op.block(1), op.results());
        let (carried, passed) = (test.arguments(), test.yielded().split_off(1));
        self.carry(op, &carried, &op.operands());
        // What the test computes for the body and the results must outlive the loop.
        let (computed, kept): (Vec<_>, Vec<_>) = passed
            .into_iter()
            .zip(results.clone())
            .partition(|(value, _)| value.definition().is_some_and(|definition| op.contains(definition)));
        let ((computed, variables), (kept, aliases)): ((Vec<_>, Vec<_>), (Vec<_>, Vec<_>)) =
            (computed.into_iter().unzip(), kept.into_iter().unzip());
        self.alias(&aliases, &kept);
        variables.iter().for_each(|variable| self.variable(*variable, "latest", None));
        self.alias(&body.arguments(), &results);

        let (before, goes_on) = self.nested(|f| {
            f.statements(test)?;
            f.assign(&variables, &computed);
            Ok(f.get(test.yielded()[0]))
        })?;
        let (lines, ()) = self.nested(|f| {
            if !before.is_empty() {
                f.line(format!("if ({}) break;", goes_on.not()));
            }
            f.run(body, &carried)
        })?;
        self.unroll(op);
        let opening = if before.is_empty() { format!("while ({goes_on}) {{") } else { "for (;;) {".into() };
        self.enclose(opening, [before, lines].concat());
        Ok(())
    }

    fn inline(&mut self, block: Block, results: &[Value]) -> Result {
        self.statements(block)?;
        self.alias(results, &block.yielded());
        Ok(())
    }

    /// A block's statements, and then what it yields into `variables`.
    fn run(&mut self, block: Block, variables: &[Value]) -> Result {
        self.statements(block)?;
        self.assign(variables, &block.yielded());
        Ok(())
    }

    fn carry(&mut self, op: Op, variables: &[Value], inits: &[Value]) {
        let names = op.attr("variables").map(Attr::as_strings).filter(|names| names.len() == variables.len());
        for (position, (variable, init)) in variables.iter().zip(inits).enumerate() {
            let init = self.assigned(*init);
            self.variable(*variable, names.as_ref().map_or("carried", |names| &names[position]), Some(init));
        }
    }

    fn variable(&mut self, value: Value, wish: &str, init: Option<Expression>) {
        let (name, ty) = (self.names.local(wish, "carried"), CType::of(value.ty()));
        self.line(init.map_or(format!("{ty} {name};"), |init| format!("{ty} {name} = {init};")));
        self.set(value, Expression::name(&name, ty));
    }

    /// Assigns all at once: a value that reads a variable which is assigned before it is computed first.
    fn assign(&mut self, variables: &[Value], values: &[Value]) {
        let mut assignments: Vec<(String, Expression)> = Vec::new();
        for (variable, value) in variables.iter().zip(values) {
            let (name, value) = (self.get(*variable).to_string(), self.assigned(*value));
            if value.to_string() != name {
                let is_spoilt = assignments.iter().any(|(earlier, _)| value.mentions(earlier));
                assignments.push((name, if is_spoilt { self.temporary(&value) } else { value }));
            }
        }
        assignments.into_iter().for_each(|(name, value)| self.line(format!("{name} = {value};")));
    }

    fn alias(&mut self, values: &[Value], sources: &[Value]) {
        for (value, source) in values.iter().zip(sources) {
            let atom = self.atom(*source);
            self.set(*value, atom);
        }
    }

    fn unroll(&mut self, op: Op) {
        if let Some(count) = op.attr(UNROLL) {
            self.line(format!("#pragma unroll {}", count.as_i64()));
        }
    }
}

/// The result of the enclosing branch, if a value's only use is to become it. The two can share a variable.
fn passed_outwards(value: Value) -> Option<Value> {
    let [(user, position)] = value.uses()[..] else { return None };
    let outer = value.block().owner();
    (user == value.block().terminator() && outer.kind() == Kind::If && !asks_for_warps(outer))
        .then(|| outer.result(position))
}

/// OpenCL C 1.2 has none, so only the `else` of such a branch is translated.
fn asks_for_warps(branch: Op) -> bool {
    branch.operand(0).defined_by(Kind::HasWarps).is_some()
}
