//! Calls. A function is a block that takes as parameters whatever it mentions, and some views of one array.

use super::Generator;
use super::variables::Variable;
use crate::markup::mentions;
use crate::program::{Function, Statement, source};
use crate::types::{OFFSET, SIZE_NAMES, Type};

impl Generator {
    pub(super) fn call(&mut self) {
        let result = Some(self.scalar()).filter(|_| self.chance(50));
        let shared = self.writable(|old| !old.shape.is_empty()).filter(|_| self.chance(70));
        let mut views = Vec::new();
        // Two `mut` arguments must not overlap, so within the function the array itself is only read.
        self.set_mutable(shared.as_ref(), false);
        let block = self.function_body(result, |this| {
            if let Some(array) = &shared {
                views = this.aliases(array);
            }
            this.statements();
            if let Some(ty) = result {
                let value = this.any_value(ty);
                this.line(format!("return {value};"));
            }
        });

        let call = self.define("fn", block, views, result);
        self.set_mutable(shared.as_ref(), true);
        match result {
            Some(ty) => self.publish(&call, ty),
            None => self.line(format!("{call};")),
        }
    }

    pub(super) fn function_body(&mut self, result: Option<Type>, body: impl FnOnce(&mut Self)) -> Vec<Statement> {
        self.detached(|this| {
            this.scope.can_break = false;
            this.scope.accumulators.clear();
            let early = result.map_or(String::new(), |ty| format!(" {}", ty.literal(1)));
            this.scope.function_exit = Some(format!("return{early};"));
            body(this);
        })
    }

    /// Makes a function of a block, and returns the call. `views` are further parameters, each with its argument.
    pub(super) fn define(
        &mut self,
        keyword: &str,
        block: Vec<Statement>,
        views: Vec<(String, String)>,
        result: Option<Type>,
    ) -> String {
        let (parameters, arguments): (Vec<_>, Vec<_>) = self.captures(&block, &views).into_iter().chain(views).unzip();
        let name = self.name(&format!("f{}_", self.seed));
        let arrow = result.map_or(String::new(), |ty| format!(" -> {ty}"));
        let line = format!("{keyword} {name}({}){arrow}", parameters.join(", "));
        let call = format!("{name}({})", arguments.join(", "));
        self.functions.push(Function { name, definition: Statement { line, block: Some(block) } });
        call
    }

    /// Declares a `mut` view of the array and a plain one, and writes through the first while reading the second.
    fn aliases(&mut self, array: &Variable) -> Vec<(String, String)> {
        let (changed, seen) = (self.any_part(array), self.any_part(array));
        let seen = self.reshaped(seen);
        self.charge_copy(&seen);
        self.written.insert(array.name.clone());
        let (target, copy) = (self.declare(array.ty, &changed.shape, true), self.declare(array.ty, &seen.shape, false));
        let sizes = self.sizes_to_cover(&target.shape);
        self.loops_over(&sizes, 70, |this| {
            let [to, from] = [&target, &copy].map(|view| {
                let indices = this.indices(&view.shape);
                this.place(view, &indices)
            });
            let value = this.altered(&this.convert(&from.text, from.ty, to.ty), to.ty);
            this.line(format!("{} = {value};", to.text));
        });
        vec![(parameter(&target), changed.text), (parameter(&copy), seen.text)]
    }

    /// The parameters and arguments for what a block uses from outside. Shrinking can add no other names.
    fn captures(&self, block: &[Statement], views: &[(String, String)]) -> Vec<(String, String)> {
        let text = source(block, 0);
        let variables = self.variables.iter().filter(|variable| mentions(&text, &variable.name));
        let variables: Vec<_> = variables.map(|variable| (parameter(variable), variable.name.clone())).collect();
        let is_used = |name: &&str| {
            mentions(&text, name) || variables.iter().chain(views).any(|(parameter, _)| mentions(parameter, name))
        };
        let counters = self.scope.counters.iter().map(|counter| counter.name.as_str());
        let numbers = SIZE_NAMES.into_iter().chain([OFFSET]).chain(counters).filter(is_used);
        numbers.map(|name| (format!("{name}: i64"), name.into())).chain(variables.iter().cloned()).collect()
    }

    fn set_mutable(&mut self, array: Option<&Variable>, is_mutable: bool) {
        let is_it = |variable: &&mut Variable| array.is_some_and(|array| array.name == variable.name);
        self.variables.iter_mut().filter(is_it).for_each(|variable| variable.is_mutable = is_mutable);
    }
}

fn parameter(Variable { name, ty, shape, is_mutable, .. }: &Variable) -> String {
    format!("{}{name}: {}", if *is_mutable { "mut " } else { "" }, ty.with_shape(shape))
}
