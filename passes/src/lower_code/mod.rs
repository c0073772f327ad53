//! `lower-code`: from the code model to structured loops over buffers.
//!
//! Places become views of buffers, and every implicit check becomes a `par.check`. Variables, exit flags and
//! the results of branches all go to memory here; `promote-scalars` then makes values of them.
//!
//! A function takes and returns each place as a buffer followed by its sizes.

mod bits;
mod combiners;
mod control;
mod copy;
mod kernel;
mod scalar;
mod view;

use std::collections::HashMap;

pub use combiners::{COMBINES, set_apart as set_combiners_apart};
pub use control::REDUCED;
use hetc_abi::{Element, Size};
use hetc_dialects::code::{Atomic, Code};
use hetc_dialects::par::Address;
use hetc_dialects::{Attr, Builder, Diagnostic, Kind, Module, Op, Predicate, Type, Value};
pub use scalar::library_symbol;
use view::View;

use crate::{Options, Outcome, inline, marks, nest};

pub fn run(module: Module, options: &Options) -> Outcome {
    inline::run(module, options)?;
    let functions = module.items(Kind::CodeFunc);
    if let Some(op) = functions
        .iter()
        .flat_map(|function| function.descendants().into_iter().filter(|op| !belongs_in(*op, *function)))
        .next()
    {
        return Err(vec![Diagnostic::at(op, format!("`{}` cannot stand in this function", op.name()))]);
    }
    let kernels =
        functions.iter().filter(|function| function.has("kernel")).map(|kernel| (kernel.symbol(), *kernel)).collect();
    for function in functions.iter().filter(|function| !function.has("kernel") && !is_for_kernels(**function)) {
        let may_contract = !options.strict_float && !function.has("library");
        Lowering {
            may_contract,
            kernels: &kernels,
            grid: None,
            values: HashMap::new(),
            counters: HashMap::new(),
            scopes: Vec::new(),
        }
        .function(*function);
    }
    functions.into_iter().for_each(Op::erase);
    module.items(Kind::Func).into_iter().for_each(crate::fence::lift);
    Ok(())
}

#[derive(Clone, Debug)]
enum Lowered {
    Scalar(Value),
    Place(View),
}

struct Lowering<'a> {
    may_contract: bool,
    kernels: &'a HashMap<String, Op>,
    /// Present inside a launch.
    grid: Option<kernel::Grid>,
    values: HashMap<Value, Lowered>,
    /// The name of each loop variable, by its lowered value.
    counters: HashMap<Value, String>,
    /// The loops and function bodies around the current operation, outermost first.
    scopes: Vec<control::Scope>,
}

impl Lowering<'_> {
    fn function(&mut self, source: Op) {
        if source.has(COMBINES) {
            return self.combiner(source);
        }
        let body = source.block(0);
        let result_types = source.get("function_type").as_type().results();
        let inputs: Vec<_> = body.arguments().into_iter().flat_map(|argument| lowered_types(argument.ty())).collect();
        let results: Vec<_> = result_types.iter().flat_map(|ty| lowered_types(*ty)).collect();
        let function = Builder::before(source).func(&source.symbol(), &inputs, &results);
        function.with_flag("library", source.has("library"));
        function.with_flag(marks::HAS_UNCHECKED, source.descendants().iter().any(|op| op.has("unchecked")));
        source.attr("signature").inspect(|signature| function.set_attr("signature", *signature));

        let b = Builder::at_end(function.block(0), source.location());
        let (mut arguments, mut names) = (function.block(0).arguments().into_iter(), Vec::new());
        let mut declared = source.signature().into_iter().flat_map(|signature| signature.parameters);
        for (parameter, name) in body.arguments().into_iter().zip(source.get("names").as_strings()) {
            let words: Vec<_> = arguments.by_ref().take(lowered_types(parameter.ty()).len()).collect();
            names.extend(words.iter().map(|_| name.clone()));
            let sizes: Vec<_> = words[1..].iter().map(|size| b.unary(Kind::Size, *size)).collect();
            for (size, declared) in sizes.iter().zip(declared.next().into_iter().flat_map(|it| it.sizes)) {
                if let (Some(op), Size::Name(name) | Size::Parameter(name)) = (size.definition(), declared) {
                    op.set_attr(marks::NAME, Attr::string(&name));
                }
            }
            let place = element_of(parameter.ty()).map(|element| View::whole(b, words[0], element, &sizes));
            self.values.insert(parameter, place.map_or(Lowered::Scalar(words[0]), Lowered::Place));
        }
        function.set_attr("names", Attr::strings(names));

        let results = if inline::returns_early(source) {
            self.function_body(b, body, &result_types)
        } else {
            body.statements().into_iter().for_each(|op| self.statement(b, op));
            self.all(&body.yielded())
        };
        b.effect(Kind::Return, &owned_results(b, results));
        if source.has("library") {
            function.descendants().into_iter().filter(|op| op.kind() == Kind::Check).for_each(Op::erase);
        }
    }

    fn statement(&mut self, b: Builder, op: Op) {
        let b = b.at(op.location());
        let code = op.code().expect("only `code` operations remain");
        let results = match code {
            Code::If { condition, then_body, else_body } => {
                self.branch(b, op, self.scalar(condition), [then_body, else_body])
            }
            Code::Call { .. } => vec![self.call_combiner(b, op)],
            Code::Inlined { body } => self.function_body(b, body, &op.result_types()),
            Code::For { header, body } => {
                self.for_loop(b, &header, body);
                Vec::new()
            }
            Code::While { test, body } => {
                self.while_loop(b, test, body);
                Vec::new()
            }
            Code::Launch { callee, inputs, groups, threads } => {
                self.launch(b, self.kernels[&callee], &inputs, &groups, threads);
                Vec::new()
            }
            _ if op.result_count() == 0 => {
                self.effect(b, op, code);
                Vec::new()
            }
            _ => vec![match element_of(op.result(0).ty()) {
                Some(element) => Lowered::Place(self.place(b, code, element)),
                None => Lowered::Scalar(self.value(b, op, code)),
            }],
        };
        self.values.extend(op.results().into_iter().zip(results));
    }

    fn value(&self, b: Builder, op: Op, code: Code) -> Value {
        let ty = op.result(0).ty();
        match code {
            Code::Constant { bits } => b.constant(ty.signless(), bits),
            Code::Position { kind, axis } => self.grid().position(b, kind, axis),
            Code::Collective { kind, input, thread } => {
                let scalar = input.ty().as_scalar().expect("the verifier allows only scalars");
                self.grid().collective(b, kind, self.scalar(input), scalar, thread.map(|thread| self.scalar(thread)))
            }
            Code::Dim { place, axis } => self.view(place).shape()[axis],
            Code::Load { place } => {
                let address = self.view(place).address(b);
                let loaded = b.load(&address, ty.signless());
                loaded.definition().into_iter().for_each(|load| self.note_counters(load, &address));
                loaded
            }
            Code::Atomic { kind, place, inputs } => {
                let (address, inputs) = (self.view(place).address(b), self.scalars(&inputs));
                match kind {
                    Atomic::Cas => b.value(Kind::Cas, &[inputs, address.operands()].concat(), ty.signless(), &[]),
                    Atomic::Min | Atomic::Max if ty != ty.signless() => {
                        b.atomic(&format!("u{}", kind.name()), inputs[0], &address)
                    }
                    _ => b.atomic(kind.name(), inputs[0], &address),
                }
            }
            _ => scalar::lower(b, op, &code, &self.scalars(&op.operands()), self.may_contract),
        }
    }

    fn place(&self, b: Builder, code: Code, element: Element) -> View {
        match code {
            Code::Var { name, sizes, shared } => {
                view::check_sizes(b, &self.scalars(&sizes));
                let view = View::allocate(b, &name, element, &self.scalars(&sizes));
                view.buffer
                    .definition()
                    .into_iter()
                    .for_each(|alloc| _ = alloc.with_flag("shared", shared).with_flag(marks::DECLARED, shared));
                view
            }
            Code::Table { name, shape, bytes } => {
                let attrs = [("title", Attr::string(&name)), ("bytes", Attr::bytes(&bytes))];
                let shape: Vec<_> = shape.into_iter().map(|size| b.i64(size)).collect();
                let mut table = View::whole(b, b.value(Kind::Table, &[], Type::buffer(), &attrs), element, &shape);
                table.is_whole = false;
                table
            }
            Code::Clone { name, source } => copy::clone_of(b, &name, self.view(source)),
            Code::Field { place, position } => self.view(place).field(b, position),
            Code::Index { place, indices, unchecked } => {
                indices.iter().fold(self.view(place).clone(), |view, &written| {
                    let (index, size) = (self.scalar(written), view.shape()[0]);
                    if !unchecked {
                        self.check_bounds(b, b.compare(Predicate::Ult, index, size), "index {}", &[written], size);
                    }
                    view.index(b, index)
                })
            }
            Code::Slice { place, low, high, unchecked } => {
                let written = [low, high];
                let (view, low, high) = (self.view(place), self.scalar(low), self.scalar(high));
                let size = view.shape()[0];
                for (lesser, greater) in [(high, size), (low, high)].into_iter().filter(|_| !unchecked) {
                    let holds = b.compare(Predicate::Ule, lesser, greater);
                    self.check_bounds(b, holds, "range {}..{}", &written, size);
                }
                view.slice(b, low, high)
            }
            Code::Reshape { place, sizes } => {
                let (view, sizes) = (self.view(place), self.scalars(&sizes));
                view::check_sizes(b, &sizes);
                let (old, new) = (b.product(&view.shape()), nest::iterations(b, &sizes));
                let shape = vec!["{}"; sizes.len()].join(", ");
                let message = format!("cannot reshape {{}} elements into the shape [{shape}]");
                let is_same = b.equal(old, new);
                b.check(is_same, &message, &[&[old], &sizes[..]].concat());
                if !is_same.is_constant() {
                    is_same.users().into_iter().for_each(|check| _ = check.with_flag(marks::RESHAPE, true));
                }
                view.reshape(b, &sizes)
            }
            _ => unreachable!("no other operation makes a place"),
        }
    }

    /// `what` has a `{}` for each of the source's indices, which show with the sign that they were written with.
    fn check_bounds(&self, b: Builder, holds: Value, what: &str, written: &[Value], size: Value) {
        if holds.as_int() == Some(-1) {
            return;
        }
        let cast = |index: &Value| index.definition().filter(|cast| cast.has("unsigned_index"));
        let types = written.iter().map(|index| cast(index).map_or(index.ty(), |cast| cast.operand(0).ty()));
        let attrs = [
            ("pieces", Attr::strings(format!("{what} is out of bounds for size {{}}").split("{}"))),
            ("types", Attr::array(types.chain([size.ty()]).map(Attr::of_type))),
        ];
        b.create(Kind::Check, &[&[holds], &self.scalars(written)[..], &[size]].concat(), &[], &attrs, &[]);
    }

    fn note_counters(&self, access: Op, address: &Address) {
        let names = address.indices.iter().map(|index| self.counters.get(index).map_or("", String::as_str));
        if names.clone().any(|name| !name.is_empty()) {
            access.set_attr(marks::COUNTERS, Attr::strings(names));
        }
    }

    fn effect(&self, b: Builder, op: Op, code: Code) {
        match code {
            Code::Store { value, place } => {
                let address = self.view(place).address(b);
                self.note_counters(b.store(self.scalar(value), &address), &address);
            }
            Code::Copy { source, target, consume } => {
                copy::check_same_shape(b, self.view(source), self.view(target));
                copy::assign(b, self.view(source), self.view(target), consume);
            }
            Code::Swap { lhs, rhs } => copy::swap(b, self.view(lhs), self.view(rhs)),
            Code::Disjoint { lhs, rhs } => copy::check_disjoint(b, self.view(lhs), self.view(rhs)),
            Code::Check { values, input, .. } => {
                _ = self.message(b, op, Kind::Check, &values).with_flag("input", input)
            }
            Code::Print { values, .. } => _ = self.message(b, op, Kind::Print, &values),
            Code::Barrier => b.barrier(),
            Code::NoFusion => _ = b.effect(Kind::Fence, &[]),
            _ => {}
        }
    }

    fn message(&self, b: Builder, op: Op, kind: Kind, values: &[Value]) -> Op {
        let types = Attr::array(values.iter().map(|value| Attr::of_type(value.ty())));
        b.create(kind, &self.scalars(&op.operands()), &[], &[("pieces", op.get("pieces")), ("types", types)], &[])
    }

    fn grid(&self) -> &kernel::Grid {
        self.grid.as_ref().expect("only kernels have threads")
    }

    fn scalar(&self, value: Value) -> Value {
        let Lowered::Scalar(scalar) = self.values[&value] else { unreachable!("the verifier allows only a scalar") };
        scalar
    }

    fn scalars(&self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|value| self.scalar(*value)).collect()
    }

    fn view(&self, place: Value) -> &View {
        let Lowered::Place(view) = &self.values[&place] else { unreachable!("the verifier allows only a place") };
        view
    }

    fn all(&self, values: &[Value]) -> Vec<Lowered> {
        values.iter().map(|value| self.values[value].clone()).collect()
    }
}

fn belongs_in(op: Op, function: Op) -> bool {
    match op.kind() {
        Kind::CodeLaunch => !function.has("kernel"),
        kind if needs_threads(kind) => !function.has("signature") && !function.has("library"),
        kind => kind != Kind::CodeFunc && op.name().starts_with("code."),
    }
}

fn needs_threads(kind: Kind) -> bool {
    matches!(kind, Kind::CodePosition | Kind::CodeBarrier | Kind::CodeCollective)
}

/// A helper for kernels that none of them calls.
fn is_for_kernels(function: Op) -> bool {
    function.descendants().iter().any(|op| needs_threads(op.kind()))
}

fn element_of(place: Type) -> Option<Element> {
    place.as_place()?.0.as_element()
}

fn lowered_types(ty: Type) -> Vec<Type> {
    match ty.as_place() {
        Some((_, rank)) => [vec![Type::buffer()], vec![Type::i64(); rank]].concat(),
        None => vec![ty.signless()],
    }
}

/// The caller gets a buffer of its own for each place.
fn owned_results(b: Builder, results: Vec<Lowered>) -> Vec<Value> {
    let mut words = Vec::new();
    for result in results {
        match result {
            Lowered::Scalar(value) => words.push(value),
            Lowered::Place(view) => {
                let is_free = view.is_local() && !words.contains(&view.buffer);
                words.push(if is_free { view.buffer } else { copy::clone_of(b, "the result", &view).buffer });
                words.extend(view.shape());
            }
        }
    }
    words
}
