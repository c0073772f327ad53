//! The facts of arrays and structs, and of their parts.

use hetc_abi::Scalar;

use super::{Fact, Folder, Obstacle, Shape, Value, count};
use crate::number::Number;
use crate::program::{Constant, Field};
use crate::typed::{Declared, Expr, ExprId, ExprKind};
use crate::types::Element;
use crate::{Diagnostic, Span};

impl Constant {
    /// The value of a constant without a type, or the number in it that does not fit.
    pub fn adapted_to(&self, ty: Scalar) -> Result<Value, Number> {
        let value = self.fact.value.as_ref().expect("a constant with an error has an unknown type");
        self.adapted.borrow_mut().entry(ty).or_insert_with(|| adapt(value, ty)).clone()
    }
}

impl Folder<'_, '_> {
    pub(super) fn named_constant(&mut self, constant: &Constant, ty: Option<Scalar>, span: Span) -> Fact {
        let mut fact = constant.fact.clone();
        // Each use becomes a table of its own.
        if !self.afford(self.scalars(&fact, constant.ty.element) as usize, span) {
            return Fact::shaped(fact.shape);
        }
        if let (Element::Exact, Some(ty)) = (constant.ty.element, ty) {
            fact.value = constant.adapted_to(ty).map_err(|number| self.does_not_fit(number, ty, span)).ok();
        }
        fact
    }

    pub(super) fn array(&mut self, elements: &[ExprId], expr: &Expr) -> Fact {
        let facts = self.fold_all(elements);
        // The element that says most about the shape, which the others must agree with.
        let model = (0..facts.len()).rev().max_by_key(|&at| facts[at].shape.iter().flatten().count());
        let mut fact = Fact::shaped(vec![Some(elements.len() as i64)]);
        if let Some(model) = model {
            let (shape, cause) = (&facts[model].shape, self.span(elements[model]));
            let mut others = facts.iter().zip(elements);
            if !others.all(|(other, &expr)| self.check_shapes(shape, cause, &other.shape, self.span(expr))) {
                return fact;
            }
            fact.shape.extend(shape);
        }
        if facts.iter().all(|part| part.value.is_some())
            && self.may_build(self.scalars(&fact, expr.ty.element), expr.span)
        {
            let parts = facts.iter().flat_map(|part| match part.parts() {
                Some(row) if !part.shape.is_empty() => row,
                _ => part.value.as_slice(),
            });
            fact.value = Some(Value::Parts(parts.cloned().collect()));
        }
        fact
    }

    pub(super) fn filled(&mut self, declared: &Declared, shape: &[u64], filler: Value) -> Fact {
        let sizes: Vec<_> = shape.iter().map(|&size| size as i64).collect();
        let mut fact = Fact::shaped(sizes.iter().copied().map(Some).collect());
        if self.may_build(self.scalars(&fact, declared.ty.element), declared.span) {
            fact.value = Some(Value::Parts(vec![filler; count(&sizes) as usize].into()));
        } else if let Some(Obstacle::Fault(error)) = self.obstacle.take() {
            self.error(error);
        }
        fact
    }

    pub(super) fn cast_array(&mut self, input: ExprId, ty: Option<Scalar>, span: Span) -> Fact {
        let whole = self.fold(input);
        let parts = whole.parts().filter(|parts| self.may_build(parts.len() as u64, span));
        let cast = |part: &Value| match part {
            Value::Number(number) => Some(Value::Number(number.cast(ty?))),
            Value::Parts(_) => None,
        };
        let value = parts.and_then(|parts| parts.iter().map(cast).collect::<Option<_>>()).map(Value::Parts);
        Fact { shape: whole.shape, value }
    }

    pub(super) fn struct_value(&mut self, fields: &[(usize, ExprId)], expr: &Expr) -> Fact {
        if let Some(split) = self.program.split_of(expr.ty.element) {
            let mut arguments = vec![(Fact::default(), expr.span); fields.len()];
            fields.iter().for_each(|&(position, value)| arguments[position] = (self.fold(value), self.span(value)));
            self.sizes_at_call(&split.header, &arguments);
            return Fact::default();
        }
        let Element::Struct(id) = expr.ty.element else { return Fact::default() };
        let mut values = vec![None; fields.len()];
        for &(position, value) in fields {
            let (field, fact) = (&self.program.structs[id].fields[position], self.fold(value));
            if self.check_shapes(&shape_of(field), field.span, &fact.shape, self.span(value)) {
                values[position] = fact.value;
            }
        }
        let values = values.into_iter().collect::<Option<_>>();
        let values = values.filter(|_| self.may_build(self.program.structs[id].layout.scalars, expr.span));
        Fact { shape: Shape::new(), value: values.map(Value::Parts) }
    }

    pub(super) fn field(&mut self, base: ExprId, position: usize) -> Fact {
        let whole = self.fold(base);
        if let Some(split) = self.program.split_of(self.body.exprs[base].ty.element) {
            let declared = &split.header.parameters[position].1;
            let mut shape = vec![None; declared.sizes.len()];
            for (axis, size) in declared.constraints() {
                shape[axis] = split.facts[size].integer().filter(|&size| size >= 0);
            }
            return Fact::shaped(shape);
        }
        let Element::Struct(id) = self.body.exprs[base].ty.element else { return Fact::default() };
        let shape = self.program.structs[id].fields.get_index(position).map(|(_, field)| shape_of(field));
        Fact { shape: shape.unwrap_or_default(), value: whole.parts().and_then(|fields| fields.get(position).cloned()) }
    }

    pub(super) fn index(&mut self, base: ExprId, indices: &[ExprId], range: Option<[ExprId; 2]>, span: Span) -> Fact {
        let whole = self.fold(base);
        let mut bounds: Vec<_> = (self.fold_all(indices).iter())
            .map(|index| index.integer().map(|index| (index, index.saturating_add(1))))
            .collect();
        let mut fact = Fact::shaped(whole.shape.iter().skip(indices.len()).copied().collect());
        if let Some(range) = range {
            let [low, mut high] = range.map(|bound| self.fold(bound).integer());
            if let ExprKind::End = self.body.exprs[range[1]].kind {
                high = fact.size(0);
                self.facts[range[1]] = Fact::of_size(high);
            }
            bounds.push(low.zip(high));
            if let Some(size) = fact.shape.first_mut() {
                *size = low.zip(high).filter(|&(low, high)| 0 <= low && low <= high).map(|(low, high)| high - low);
            }
        }
        let bounds: Option<Vec<_>> = bounds.into_iter().collect();
        let (Some(elements), Some(sizes), Some(bounds)) = (whole.parts(), whole.sizes(), bounds) else { return fact };
        if !bounds.iter().zip(&sizes).all(|(&(low, high), &size)| 0 <= low && low <= high && high <= size) {
            self.fault(span, format!("this constant indexes outside an array of shape {sizes:?}"));
            return fact;
        }
        let length = fact.sizes().map_or(0, |sizes| count(&sizes)) as usize;
        let offsets = bounds.iter().enumerate().map(|(axis, &(low, _))| low as u64 * count(&sizes[axis + 1..]));
        let part = if length == 0 { &[] } else { &elements[offsets.sum::<u64>() as usize..][..length] };
        if fact.shape.is_empty() {
            fact.value = part.first().cloned();
        } else if self.may_build(length as u64, span) {
            fact.value = Some(Value::Parts(part.into()));
        }
        fact
    }

    pub(super) fn reshape(&mut self, base: ExprId, sizes: &[ExprId], span: Span) -> Fact {
        let whole = self.fold(base);
        let sizes: Shape = self.fold_all(sizes).iter().map(Fact::integer).collect();
        let mut fact = Fact::shaped(sizes.iter().map(|size| size.filter(|&size| size >= 0)).collect());
        match (whole.sizes().map(|sizes| count(&sizes)), fact.sizes().map(|sizes| count(&sizes))) {
            (Some(before), Some(after)) if before != after => {
                let after = if after == u64::MAX { "2^64 or more".into() } else { after.to_string() };
                let error = Diagnostic::new(span, format!("size mismatch: the new shape has {after} elements"));
                self.error(error.and(self.span(base), format!("this has {before}")));
            }
            (Some(_), Some(_)) => fact.value = whole.value,
            _ if fact.shape != sizes => self.fault(span, "this constant has a negative size"),
            _ => {}
        }
        fact
    }

    fn scalars(&self, fact: &Fact, element: Element) -> u64 {
        fact.sizes().map_or(0, |sizes| count(&sizes)).saturating_mul(self.program.layout(element).scalars)
    }
}

fn shape_of(field: &Field) -> Shape {
    field.shape.iter().map(|&size| Some(size as i64)).collect()
}

/// Fails with the first number that does not fit.
fn adapt(value: &Value, ty: Scalar) -> Result<Value, Number> {
    match value {
        Value::Number(number) => number.adapt(ty).map(Value::Number).ok_or(*number),
        Value::Parts(parts) => parts.iter().map(|part| adapt(part, ty)).collect::<Result<_, _>>().map(Value::Parts),
    }
}
