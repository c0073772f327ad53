//! Builds the `code` dialect from instances that have no errors.

mod call;
mod compare;
mod entry;
mod expression;
mod literal;
mod split;
mod statement;
mod whole;

use std::cell::OnceCell;
use std::collections::HashMap;

use hetc_abi as abi;
use hetc_dialects::code::CodeBuilder;
use hetc_dialects::{self as ir, Builder, Location, Module, Op, Value};

use crate::fold::Facts;
use crate::instance::Instance;
use crate::program::Program;
use crate::typed::{Body, Function, LocalId};
use crate::types::{Element, Type};
use crate::{Sources, Span, library};

/// What all the functions of a module refer to.
struct Context<'a> {
    program: &'a Program,
    instances: &'a [Instance],
    sources: &'a Sources,
    /// The symbol of each instance that is emitted.
    symbols: HashMap<usize, String>,
    struct_types: Vec<OnceCell<ir::Type>>,
}

/// What stands for one value of the source: a value of the IR, or one for each field of a split struct.
type Parts = Vec<Value>;

/// Emits the expressions of one instance: its body, or at a call, the sizes in its signature. The sizes of a split
/// struct are such a signature too.
struct Emitter<'a> {
    context: &'a Context<'a>,
    function: &'a Function,
    body: &'a Body,
    facts: &'a Facts,
    /// Of the function or struct, for messages.
    name: &'a str,
    /// What messages call a parameter.
    noun: &'static str,
    /// What goes before a parameter's name, such as `graph.` for the fields of an entry point's parameter.
    prefix: String,
    block: ir::Block,
    /// An immutable scalar's value, and every other variable's place.
    locals: HashMap<LocalId, Parts>,
}

pub fn module(program: &Program, instances: &[Instance], root: usize, sources: &Sources) -> Module {
    let is_root = |instance: &Instance| {
        let function = &program.functions[instance.used.function];
        function.name().span.file == root && !function.is_generic()
    };
    let roots: Vec<_> = (0..instances.len()).filter(|&id| is_root(&instances[id])).collect();
    let needed = reachable(instances, &roots);
    let struct_types = vec![Default::default(); program.structs.len()];
    let mut context = Context { program, instances, sources, symbols: HashMap::new(), struct_types };
    context.name(&needed);
    let module = Module::empty();
    for id in needed {
        let instance = &instances[id];
        if is_root(instance) && program.functions[instance.used.function].syntax.public {
            context.entry_point(module, id);
        }
        context.function(module, id);
    }
    module
}

/// The roots with everything that they need, in the order of the instances.
fn reachable(instances: &[Instance], roots: &[usize]) -> Vec<usize> {
    let mut is_needed = vec![false; instances.len()];
    let mut pending = roots.to_vec();
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut is_needed[id], true) {
            pending
                .extend(instances[id].calls().map(|(callee, _)| callee).chain(instances[id].library.iter().copied()));
        }
    }
    (0..instances.len()).filter(|&id| is_needed[id]).collect()
}

impl<'a> Context<'a> {
    /// An entry point has its bare name, so every other symbol has a prefix and a dot.
    fn name(&mut self, needed: &[usize]) {
        let mut uses = HashMap::new();
        for &id in needed {
            let used = &self.instances[id].used;
            let prefix = if self.is_library(id) { "math" } else { "fn" };
            let mut parts = vec![prefix, &self.program.functions[used.function].name().text];
            parts.extend(used.types.iter().map(|&element| self.program.element_name(element)));
            let symbol = parts.join(".");
            let count = uses.entry(symbol.clone()).and_modify(|count| *count += 1).or_insert(0);
            self.symbols.insert(id, if *count == 0 { symbol } else { format!("{symbol}.{count}") });
        }
    }

    fn function(&'a self, module: Module, id: usize) {
        let (op, mut emitter) = self.open_function(module, id, &self.symbols[&id]);
        let instance = &self.instances[id];
        op.with_flag("kernel", self.program.functions[instance.used.function].syntax.kernel)
            .with_flag("library", self.is_library(id));
        emitter.bind_size_names();
        emitter.block(&instance.function.block, |code| code.return_(&[]));
    }

    /// A function with an instance's parameters and results, and an emitter for its body.
    fn open_function(&'a self, module: Module, id: usize, symbol: &str) -> (Op, Emitter<'a>) {
        let instance = &self.instances[id];
        let function = &instance.function;
        let locals = || function.parameters.iter().map(|&(local, _)| &function.body.locals[local]);
        let parts: Vec<_> = locals()
            .flat_map(|local| self.parts(&local.name, local.ty).into_iter().map(|part| (part, local.role.is_mutable())))
            .collect();
        let parameters: Vec<_> = (parts.iter())
            .map(|&((ref name, ty), mutable)| {
                (name.as_str(), if mutable { self.place_type(ty) } else { self.value_type(ty) }, mutable)
            })
            .collect();
        let results = self.value_types(function.results.iter().map(|result| result.ty));
        let location = self.location(self.program.functions[instance.used.function].name().span);
        let op = module.builder().at(location).code().func(symbol, &parameters, &results);
        let arguments = self.group(locals().map(|local| local.ty), &op.block(0).arguments());
        (op, self.emitter(id, op.block(0), arguments))
    }

    fn emitter(&'a self, id: usize, block: ir::Block, arguments: Vec<Parts>) -> Emitter<'a> {
        let Instance { used, function, facts, .. } = &self.instances[id];
        let name = &self.program.functions[used.function].name().text;
        Emitter::new(self, (function, facts), name, block, arguments)
    }

    /// Whether it implements a built-in. The rest of the bundled library is compiled as any program is.
    fn is_library(&self, id: usize) -> bool {
        let file = self.program.functions[self.instances[id].used.function].name().span.file;
        let file = &self.sources.files()[file];
        file.bundled && file.path == library::MATH
    }

    fn location(&self, span: Span) -> Location {
        let position = self.sources.position(span);
        Location::new(&position.file, position.line, position.column)
    }

    fn value_type(&self, ty: Type) -> ir::Type {
        if ty.is_aggregate() { self.place_type(ty) } else { self.element_type(ty.element) }
    }

    fn place_type(&self, ty: Type) -> ir::Type {
        ir::Type::place(self.element_type(ty.element), ty.rank)
    }

    fn element_type(&self, element: Element) -> ir::Type {
        let build = || ir::Type::element(&self.describe(element));
        match element {
            Element::Struct(id) => *self.struct_types[id].get_or_init(build),
            _ => build(),
        }
    }

    fn describe(&self, element: Element) -> abi::Element {
        let Element::Struct(id) = element else { return abi::Element::Scalar(scalar_of(element)) };
        let record = &self.program.structs[id];
        let fields = record.fields.iter().map(|(name, field)| abi::Field {
            name: name.clone(),
            element: self.describe(field.ty.element),
            shape: field.shape.clone(),
        });
        abi::Element::Struct(abi::Struct { name: record.name.text.clone(), fields: fields.collect() })
    }
}

impl<'a> Emitter<'a> {
    fn new(
        context: &'a Context<'a>,
        (function, facts): (&'a Function, &'a Facts),
        name: &'a str,
        block: ir::Block,
        arguments: Vec<Parts>,
    ) -> Self {
        let locals = function.parameters.iter().map(|&(local, _)| local).zip(arguments).collect();
        let (body, noun, prefix) = (&function.body, "parameter", String::new());
        Self { context, function, body, facts, name, noun, prefix, block, locals }
    }

    /// Builds at the end of the current block.
    fn at(&self, span: Span) -> CodeBuilder {
        Builder::at_end(self.block, self.context.location(span)).code()
    }

    fn inside(&mut self, block: ir::Block, emit: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.block, block);
        emit(self);
        self.block = outer;
    }

    /// A variable that is not split.
    fn local(&self, local: LocalId) -> Value {
        self.locals[&local][0]
    }
}

fn scalar_of(element: Element) -> abi::Scalar {
    element.scalar().expect("a program without errors has every type decided")
}
