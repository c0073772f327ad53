//! The functions that `@reduce` promises to be associative.
//!
//! Once such a function is inlined, nothing tells its second operand from the arithmetic around it. So its result comes
//! from a *combiner*, a copy on plain scalars that cannot fail and stays a call until `scan` has regrouped the calls.
//! The original call stays too, for its checks.

use std::collections::{HashMap, HashSet};

use hetc_abi::Element;
use hetc_dialects::code::Code;
use hetc_dialects::par::Access;
use hetc_dialects::{Attr, Builder, Kind, Mapping, Module, Op, Type, Value};

use super::view::View;
use super::{Lowered, Lowering, copy, element_of, needs_threads};
use crate::marks;

/// On a combiner: the shape of its operands. On a call of one: which of the two comes from a place that `@reduce` names.
pub const COMBINES: &str = "combines";

/// Gives a combiner to each call that may be an update which `@reduce` speaks of.
pub fn set_apart(module: Module) {
    let mut functions: HashMap<_, _> = module.items(Kind::CodeFunc).into_iter().map(|it| (it.symbol(), it)).collect();
    for call in module.op().descendants().into_iter().filter(|op| op.kind() == Kind::CodeCall && !op.has(COMBINES)) {
        let Some((sides, shape)) = as_update(call, &functions) else { continue };
        let symbol = shape.iter().fold(call.callee() + ".combiner", |symbol, size| format!("{symbol}.{size}"));
        let original = functions[&call.callee()];
        functions.entry(symbol.clone()).or_insert_with(|| {
            let combiner = Builder::after(original).clone_op(original, &mut Mapping::default());
            combiner.set_attr("sym_name", Attr::string(&symbol));
            combiner.set_attr(COMBINES, Attr::i64s(&shape));
            combiner
        });
        let attrs = [("callee", Attr::symbol(&symbol)), (COMBINES, Attr::bools(&sides))];
        call.result(0).replace_uses(Builder::after(call).value(
            Kind::CodeCall,
            &call.operands(),
            call.result(0).ty(),
            &attrs,
        ));
    }
}

fn as_update(call: Op, functions: &HashMap<String, Op>) -> Option<([bool; 2], Vec<i64>)> {
    let reduced =
        |outer: Op| if let Some(Code::For { header, .. }) = outer.code() { header.reduce } else { Vec::new() };
    let roots: Vec<_> = call.ancestors().flat_map(reduced).filter_map(|place| sources(place).last()).collect();
    let (inputs, [ty]) = (<[Value; 2]>::try_from(call.operands()).ok()?, call.result_types().try_into().ok()?);
    let sides = inputs.map(|input| sources(input).any(|source| roots.contains(&source)));
    let accumulator = inputs[sides.iter().position(|is_named| *is_named)?];
    let shape = constant_shape(accumulator)?;
    let bytes = |element: Element| shape.iter().try_fold(element.bytes(), |all, size| all.checked_mul(*size as u64));
    let is_small = |element| bytes(element).is_some_and(|bytes| (1..=copy::UNROLLED_BYTES).contains(&bytes));
    let callee = functions[&call.callee()];
    let fits = inputs.iter().all(|input| input.ty() == ty)
        && element_of(ty).is_none_or(is_small)
        && callee.get("mutables").as_bools() == [false; 2]
        && only_computes(callee, functions, &mut HashSet::new());
    fits.then_some((sides, shape))
}

/// A value, what it was read, copied or selected from, and so on.
fn sources(value: Value) -> impl Iterator<Item = Value> {
    use Kind::*;
    let passes_on = |op: &Op| matches!(op.kind(), CodeLoad | CodeClone | CodeIndex | CodeField);
    std::iter::successors(Some(value), move |value| Some(value.definition().filter(passes_on)?.operand(0)))
}

fn constant_shape(value: Value) -> Option<Vec<i64>> {
    let rank = value.ty().as_place().map_or(0, |place| place.1);
    if rank == 0 {
        return Some(Vec::new());
    }
    let variable =
        sources(value).filter_map(Value::definition).find(|op| matches!(op.kind(), Kind::CodeVar | Kind::CodeField));
    let Code::Var { sizes, .. } = variable?.code()? else { return None };
    let constant = |size: &Value| match size.definition()?.code()? {
        Code::Constant { bits } => i64::try_from(bits).ok(),
        _ => None,
    };
    sizes[sizes.len() - rank..].iter().map(constant).collect()
}

fn only_computes(function: Op, functions: &HashMap<String, Op>, seen: &mut HashSet<Op>) -> bool {
    !seen.insert(function)
        || function.descendants().into_iter().all(|op| match op.kind() {
            Kind::CodeCall => !op.has(COMBINES) && only_computes(functions[&op.callee()], functions, seen),
            Kind::CodeFor => !matches!(op.code(), Some(Code::For { header, .. }) if !header.reduce.is_empty()),
            kind => !needs_threads(kind) && !matches!(kind, Kind::CodePrint | Kind::CodeLaunch),
        })
}

impl Lowering<'_> {
    pub(super) fn combiner(&mut self, source: Op) {
        let (body, shape) = (source.block(0), source.get(COMBINES).as_i64s());
        let ty = body.argument(0).ty();
        let types = match element_of(ty) {
            Some(element) => scalar_types(&element).repeat(shape.iter().product::<i64>() as usize),
            None => vec![ty.signless()],
        };
        let function = Builder::before(source).func(&source.symbol(), &types.repeat(2), &types);
        function.with_flag("library", true).with_flag(COMBINES, true);
        let b = Builder::at_end(function.block(0), source.location());
        let shape: Vec<_> = shape.into_iter().map(|size| b.i64(size)).collect();
        for (parameter, scalars) in body.arguments().into_iter().zip(function.block(0).arguments().chunks(types.len()))
        {
            self.values.insert(parameter, assemble(b, ty, &shape, scalars));
        }
        let result = self.function_body(b, body, &[ty]).remove(0);
        b.effect(Kind::Return, &take_apart(b, &result, &shape));
        // Regrouped operands could fail a check that the real ones pass, in a part that then goes unused.
        for op in function.descendants() {
            op.remove_attr(marks::SOURCE_LOOP);
            Access::of(op).into_iter().for_each(keep_in_bounds);
            if op.kind() == Kind::Check {
                op.erase();
            }
        }
    }

    pub(super) fn call_combiner(&self, b: Builder, call: Op) -> Lowered {
        let operands = self.all(&call.operands());
        let named = call.get(COMBINES).as_bools().into_iter().position(|is_named| is_named).unwrap_or(0);
        let shape = if let Lowered::Place(view) = &operands[named] { view.shape() } else { Vec::new() };
        let inputs: Vec<_> = operands.iter().flat_map(|operand| take_apart(b, operand, &shape)).collect();
        let types: Vec<_> = inputs[..inputs.len() / 2].iter().map(|input| input.ty()).collect();
        let attrs = [("callee", call.get("callee")), (COMBINES, call.get(COMBINES))];
        assemble(b, call.result(0).ty(), &shape, &b.create(Kind::Call, &inputs, &types, &attrs, &[]).results())
    }
}

fn scalar_types(element: &Element) -> Vec<Type> {
    match element {
        Element::Scalar(scalar) => vec![Type::scalar(*scalar).signless()],
        Element::Struct(record) => {
            let fields = record.fields.iter();
            fields.flat_map(|it| scalar_types(&it.element).repeat(it.shape.iter().product::<u64>() as usize)).collect()
        }
    }
}

fn assemble(b: Builder, ty: Type, shape: &[Value], scalars: &[Value]) -> Lowered {
    let Some(element) = element_of(ty) else { return Lowered::Scalar(scalars[0]) };
    let view = View::allocate(b, "an operand", element, shape);
    copy::scalars(b, &view, &view).iter().zip(scalars).for_each(|((address, _), value)| _ = b.store(*value, address));
    Lowered::Place(view)
}

fn take_apart(b: Builder, operand: &Lowered, shape: &[Value]) -> Vec<Value> {
    match operand {
        Lowered::Scalar(value) => vec![*value],
        Lowered::Place(view) => {
            let model = View::allocate(b, "an operand", view.element.clone(), shape);
            copy::check_same_shape(b, view, &model);
            copy::scalars(b, view, &model).iter().map(|(address, ty)| b.load(address, *ty)).collect()
        }
    }
}

fn keep_in_bounds(access: Access) {
    let (b, mut address) = (Builder::before(access.op), access.address.clone());
    for (index, size) in address.indices.iter_mut().zip(&address.shape) {
        *index = b.binary(Kind::MinUI, *index, b.minus(*size, b.i64(1)));
    }
    access.redirect(&address);
}
