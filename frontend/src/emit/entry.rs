//! The functions that callers outside the module reach, and their signatures.

use hetc_abi::{self as abi, SizeOperator};
use hetc_dialects::{Attr, Module};

use super::call::Blame;
use super::{Context, Emitter};
use crate::number::Binary;
use crate::typed::{ExprId, ExprKind, Role, Size};
use crate::types::Type;

/// A deeper size is described by its text, since readers of JSON limit its nesting.
const FORMULA_DEPTH: usize = 16;

impl<'a> Context<'a> {
    /// A function that checks its arguments' sizes, then calls the instance.
    pub(super) fn entry_point(&'a self, module: Module, id: usize) {
        let function = &self.instances[id].function;
        let name = self.program.functions[self.instances[id].used.function].name();
        let (op, mut emitter) = self.open_function(module, id, &name.text);
        let signature = serde_json::to_string(&emitter.signature()).expect("a signature is plain data");
        op.set_attr("signature", Attr::string(&signature));
        emitter.check_parameters(Blame::Input);

        let code = emitter.at(name.span);
        let arguments = function.parameters.iter().map(|(local, _)| match &function.body.locals[*local] {
            it if it.ty.is_aggregate() && !it.role.is_mutable() => code.clone_place(&it.name, emitter.locals[local]),
            _ => emitter.locals[local],
        });
        let results: Vec<_> = function.results.iter().map(|result| self.value_type(result.ty)).collect();
        code.return_(&code.call(&self.symbols[&id], &arguments.collect::<Vec<_>>(), &results));
    }
}

impl Emitter<'_> {
    fn signature(&self) -> abi::Signature {
        let function = &self.instance.function;
        let parameters = function.parameters.iter().map(|(local, declared)| {
            let sizes = declared.sizes.iter().map(|size| match *size {
                Size::Binds(name) => abi::Size::Name(self.body.locals[name].name.clone()),
                Size::Equals(expr) => self.formula(expr, FORMULA_DEPTH),
                Size::Any => abi::Size::Other("_".to_owned()),
            });
            let local = &self.body.locals[*local];
            let element = self.context.describe(local.ty.element);
            abi::Parameter {
                name: local.name.clone(),
                element,
                sizes: sizes.collect(),
                mutable: local.role.is_mutable(),
            }
        });
        let results = function.results.iter().map(|result| result.ty);
        abi::Signature {
            name: self.name().to_owned(),
            doc: self.context.program.functions[self.instance.used.function].syntax.doc.clone(),
            parameters: parameters.collect(),
            results: results
                .map(|ty| abi::Output { name: None, element: self.context.describe(ty.element), rank: ty.rank })
                .collect(),
        }
    }

    fn formula(&self, id: ExprId, depth: usize) -> abi::Size {
        let expr = &self.body.exprs[id];
        let is_wide = expr.ty == Type::I64 && depth > 0;
        let described = match (self.instance.facts[id].integer(), &expr.kind) {
            (Some(size), _) => Some(abi::Size::Constant(size)),
            (_, &ExprKind::Local(local)) => {
                let local = &self.body.locals[local];
                Some(if local.role == Role::Size { abi::Size::Name } else { abi::Size::Parameter }(local.name.clone()))
            }
            (_, &ExprKind::Cast(input)) if is_wide => {
                let is_integer = self.body.exprs[input].ty.element.scalar().is_some_and(abi::Scalar::is_integer);
                is_integer.then(|| self.formula(input, depth - 1))
            }
            (_, &ExprKind::Binary { operator, lhs, rhs, .. }) if is_wide => size_operator(operator).map(|operator| {
                let [lhs, rhs] = [lhs, rhs].map(|operand| Box::new(self.formula(operand, depth - 1)));
                abi::Size::Binary(operator, lhs, rhs)
            }),
            _ => None,
        };
        described.unwrap_or_else(|| abi::Size::Other(self.one_line(id)))
    }
}

fn size_operator(operator: Binary) -> Option<SizeOperator> {
    match operator {
        Binary::Add => Some(SizeOperator::Add),
        Binary::Sub => Some(SizeOperator::Subtract),
        Binary::Mul => Some(SizeOperator::Multiply),
        Binary::Div => Some(SizeOperator::Divide),
        Binary::Rem => Some(SizeOperator::Remainder),
        _ => None,
    }
}
