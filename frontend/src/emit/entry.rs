//! The functions that callers outside the module reach, and their signatures.

use hetc_abi::{self as abi, SizeOperator};
use hetc_dialects::{Attr, Module};

use super::call::Blame;
use super::{Context, Emitter};
use crate::number::Binary;
use crate::syntax::ast;
use crate::typed::{Declared, ExprId, ExprKind, Function, LocalId, Role, Size, Solution};
use crate::types::Type;

/// A deeper size is described by its text, since readers of JSON limit its nesting.
const FORMULA_DEPTH: usize = 16;

impl<'a> Context<'a> {
    /// A function that checks its arguments' sizes, then calls the instance.
    pub(super) fn entry_point(&'a self, module: Module, id: usize) {
        let function = &self.instances[id].function;
        let syntax = &self.program.functions[self.instances[id].used.function].syntax;
        let (op, mut emitter) = self.open_function(module, id, &syntax.name.text);
        let signature = abi::Signature {
            name: syntax.name.text.clone(),
            doc: syntax.doc.clone(),
            parameters: emitter.describe_parameters(false),
            results: self.describe_results(syntax, function),
        };
        op.set_attr("signature", Attr::string(&serde_json::to_string(&signature).expect("a signature is plain data")));
        emitter.check_parameters(Blame::Input);

        let code = emitter.at(syntax.name.span);
        let arguments = signature.parameters.iter().zip(op.block(0).arguments()).map(|(parameter, value)| {
            if parameter.mutable || parameter.is_by_value() { value } else { code.clone_place(&parameter.name, value) }
        });
        let results = self.value_types(function.results.iter().map(|result| result.ty));
        code.return_(&code.call(&self.symbols[&id], &arguments.collect::<Vec<_>>(), &results));
    }

    fn describe_results(&self, syntax: &ast::Function, function: &Function) -> Vec<abi::Output> {
        let has_names = !syntax.result_names.is_empty() || function.results.iter().any(|result| result.ty.is_split());
        let unnamed = |at| if function.results.len() == 1 { "return".into() } else { format!("return{at}") };
        let parts = function.results.iter().enumerate().flat_map(|(at, result)| {
            let name = syntax.result_names.get(at).map(|name| name.text.clone());
            self.parts(&name.unwrap_or_else(|| unnamed(at)), result.ty)
        });
        let describe = |(name, ty): (String, Type)| abi::Output {
            name: has_names.then_some(name),
            element: self.describe(ty.element),
            rank: ty.rank,
        };
        parts.map(describe).collect()
    }
}

impl Emitter<'_> {
    /// With `all_mutable`, they are the fields of a `mut` parameter.
    fn describe_parameters(&self, all_mutable: bool) -> Vec<abi::Parameter> {
        let describe = |(id, declared): &(LocalId, Declared)| {
            let local = &self.body.locals[*id];
            let mutable = all_mutable || local.role.is_mutable();
            if let Some(fields) = self.within(*id) {
                return fields.describe_parameters(mutable);
            }
            let sizes = declared.sizes.iter().map(|size| match *size {
                Size::Binds(name) => abi::Size::Name(self.path(name)),
                Size::Equals(formula) | Size::Solves(Solution { formula, .. }) => self.formula(formula, FORMULA_DEPTH),
                Size::Any => abi::Size::Other("_".to_owned()),
            });
            let element = self.context.describe(local.ty.element);
            vec![abi::Parameter { name: self.path(*id), element, sizes: sizes.collect(), mutable }]
        };
        self.function.parameters.iter().flat_map(describe).collect()
    }

    fn path(&self, local: LocalId) -> String {
        format!("{}{}", self.prefix, self.body.locals[local].name)
    }

    /// What callers know a parameter, a size name, or a member of a split parameter as.
    fn member_path(&self, id: ExprId) -> Option<String> {
        let header = |base: ExprId| Some(&self.context.program.split_of(self.body.exprs[base].ty.element)?.header);
        let (base, member) = match self.body.exprs[id].kind {
            ExprKind::Local(local) => return Some(self.path(local)),
            ExprKind::Field(base, position) => (base, header(base)?.parameters[position].0),
            ExprKind::SizeName(base, name) => (base, name),
            _ => return None,
        };
        Some(format!("{}.{}", self.member_path(base)?, header(base)?.body.locals[member].name))
    }

    fn formula(&self, id: ExprId, depth: usize) -> abi::Size {
        let expr = &self.body.exprs[id];
        let is_wide = expr.ty == Type::I64 && depth > 0;
        let described = match (self.facts[id].integer(), &expr.kind) {
            (Some(size), _) => Some(abi::Size::Constant(size)),
            (_, &ExprKind::Local(local)) if self.body.locals[local].role == Role::Size => {
                Some(abi::Size::Name(self.path(local)))
            }
            (_, ExprKind::SizeName(..)) => self.member_path(id).map(abi::Size::Name),
            (_, ExprKind::Local(_) | ExprKind::Field(..)) => self.member_path(id).map(abi::Size::Parameter),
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
