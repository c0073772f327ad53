//! Forms that work on every element of an array. They become the loops that a program would spell out.

use hetc_dialects::Value;
use hetc_dialects::code::{CodeBuilder, ForHeader};

use super::{Emitter, scalar_of};
use crate::Span;
use crate::typed::{Declared, ExprId, ExprKind, LocalId};

impl Emitter<'_> {
    /// New storage that holds each element of an array, converted.
    pub(super) fn cast_array(&mut self, id: ExprId, name: &str) -> Value {
        let expr = &self.body.exprs[id];
        let ExprKind::Cast(input) = expr.kind else { unreachable!("it is a cast") };
        let (code, element) = (self.at(expr.span), self.context.element_type(expr.ty.element));
        let source = self.place(input);
        let sizes: Vec<_> = (0..expr.ty.rank).map(|axis| code.dim(source, axis)).collect();
        let storage = code.var(if name.is_empty() { "converted" } else { name }, element, &sizes, false);
        self.each_element(&sizes, &[], expr.span, &|code, indices| {
            let value = code.cast(code.load(code.index(source, indices, false)), element);
            code.store(value, code.index(storage, indices, false));
        });
        storage
    }

    pub(super) fn filled(&mut self, local: LocalId, declared: &Declared, filler: ExprId, span: Span) {
        let (value, sizes) = (self.value(filler, ""), self.sizes(declared));
        let storage = self.variable(local, &sizes);
        let element = self.body.locals[local].ty.element;
        if self.facts[filler].number().is_some_and(|number| number.to_bits(scalar_of(element)) == 0) {
            return;
        }
        self.each_element(&sizes, &[], span, &|code, indices| {
            let target = code.index(storage, indices, false);
            if element.scalar().is_some() { code.store(value, target) } else { code.copy(value, target) }
        });
    }

    /// Loops over the axes that follow those of `indices`.
    fn each_element(&mut self, sizes: &[Value], indices: &[Value], span: Span, visit: &dyn Fn(CodeBuilder, &[Value])) {
        let Some(&high) = sizes.get(indices.len()) else { return visit(self.at(span), indices) };
        let header = ForHeader {
            name: format!("i{}", indices.len()),
            low: self.i64(0, span),
            high,
            step: self.i64(1, span),
            inclusive: false,
            parallel: false,
            expect_parallel: false,
            sequential: false,
            reduce: Vec::new(),
        };
        let body = self.at(span).for_(&header).block(0);
        self.inside(body, |this| {
            this.each_element(sizes, &[indices, &[body.argument(0)]].concat(), span, visit);
            this.at(span).yield_(&[]);
        });
    }
}
