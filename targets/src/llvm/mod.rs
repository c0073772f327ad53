//! Writes LLVM IR as text. The host and the GPU share all but what a [`Platform`] supplies.

mod arithmetic;
mod control;
pub mod machine;
mod memory;
pub mod processor;
pub mod together;

use std::collections::HashMap;
use std::fmt::Write;

use hetc_abi::Scalar;
use hetc_dialects::{Block, Kind, Op, Type, Value};
use indexmap::IndexMap;
pub use memory::Pointer;

pub type Result<T = ()> = std::result::Result<T, String>;

/// What differs between processors.
pub trait Platform {
    /// Where constants live, and the scope of atomics, in LLVM's syntax.
    const CONSTANT_SPACE: &str;
    const ATOMIC_SCOPE: &str;

    /// An operation that is not arithmetic, control flow or an access.
    fn special(&self, f: &mut Function, op: Op) -> Result;
    /// Whether a load is of memory that this processor can address. If not, it is special.
    fn can_reach(&self, _load: Op) -> bool {
        true
    }
    /// The value, in a form in which a float comparison [cannot be mistaken](crate::zeros) for part of a minimum.
    fn hide(&self, f: &mut Function, float: Value) -> String {
        f.get(float).to_owned()
    }
    /// A better spelling than LLVM's of a load from `place`, if there is one.
    fn load(&self, _: &mut Function, _load: Op, _place: &str) -> Option<String> {
        None
    }
    /// Likewise of a `vector.extract`.
    fn extract(&self, _: &mut Function, _: Op) -> Option<String> {
        None
    }
    /// And of a `math.sqrt`.
    fn root(&self, _: &mut Function, _: Op) -> Option<String> {
        None
    }
    /// And of a `par.saturate`.
    fn saturate(&self, _: &mut Function, _: Op) -> Option<String> {
        None
    }
    /// What stands first in a loop's body.
    fn begin_turn(&self, _: &mut Function, _loop: Op) {}
    /// Reports a failed check and leaves, ending the current block.
    fn fail(&self, f: &mut Function, check: Op);
    /// Leaves if another thread has failed.
    fn poll(&self, f: &mut Function);
    /// Releases what an operation acquired, at the end of its block.
    fn release(&self, _: &mut Function, _: Op) {}
}

/// A module's text so far.
#[derive(Clone, Default)]
pub struct Unit {
    text: String,
    globals: usize,
    loops: usize,
    structures: HashMap<String, String>,
    /// The names that it shares with other modules, and what each stands for if this one defines it.
    links: IndexMap<String, Option<String>>,
}

/// A function's body so far.
pub struct Function<'a> {
    pub unit: &'a mut Unit,
    /// The entry block, which holds the stack's allocations.
    prologue: String,
    text: String,
    label: String,
    names: usize,
    values: HashMap<Value, String>,
    pointers: HashMap<Value, Pointer>,
    /// The count of turns between looks at other threads' failures, if any can fail.
    ticks: Option<String>,
}

/// Appends one instruction.
macro_rules! emit {
    ($f:expr, $($text:tt)*) => {{ let text = format!($($text)*); $f.line(&text) }};
}
/// Appends an instruction that has a result, and gives its name.
macro_rules! compute {
    ($f:expr, $($text:tt)*) => {{ let text = format!($($text)*); $f.named(&text) }};
}
pub(crate) use {compute, emit};

impl Unit {
    pub fn add(&mut self, item: &str) {
        self.text.extend([item, "\n"]);
    }

    /// Defines a private global from the text after its name, and returns the name.
    pub fn global(&mut self, definition: &str) -> String {
        self.globals += 1;
        let name = format!("@data{}", self.globals);
        self.add(&format!("{name} = internal {definition}"));
        name
    }

    pub fn bytes(&mut self, bytes: &[u8], space: &str) -> String {
        let mut escaped = String::new();
        for &byte in bytes {
            let digit = |half: u8| char::from(b"0123456789ABCDEF"[usize::from(half)]);
            match byte {
                b' '..=b'~' if !matches!(byte, b'"' | b'\\') => escaped.push(byte.into()),
                _ => escaped.extend(['\\', digit(byte >> 4), digit(byte & 15)]),
            }
        }
        self.global(&format!("{space} constant [{} x i8] c\"{escaped}\", align 16", bytes.len()))
    }

    /// A name for the structure of these types, which is shorter to repeat.
    pub fn structure(&mut self, fields: &[String]) -> String {
        let (fields, fresh) = (fields.join(", "), format!("%structure{}", self.structures.len()));
        if !self.structures.contains_key(&fields) {
            self.add(&format!("{fresh} = type {{{fields}}}"));
        }
        self.structures.entry(fields).or_insert(fresh).clone()
    }

    /// Lets the module use the address of what it, or another of the program's, exports. Returns the name.
    pub fn import(&mut self, name: String) -> String {
        self.links.entry(name.clone()).or_default();
        name
    }

    pub fn export(&mut self, own: &str, name: &str) {
        self.links.insert(name.into(), Some(own.into()));
    }

    pub fn length(&self) -> usize {
        self.text.len()
    }

    pub fn finish(mut self) -> String {
        for (name, own) in std::mem::take(&mut self.links) {
            match own {
                Some(own) => self.add(&format!("{name} = hidden alias i8, ptr {own}")),
                None => self.add(&format!("{name} = external hidden global i8")),
            }
        }
        self.text
    }

    /// Translates a library function, which takes and returns scalars.
    pub fn library_function(&mut self, platform: &impl Platform, source: Op) -> Result {
        let mut f = Function::new(self);
        let body = source.block(0);
        let parameters: Vec<_> = body.arguments().into_iter().map(|argument| f.parameter(argument)).collect();
        f.statements(platform, body)?;
        let result = body.yielded()[0];
        emit!(f, "ret {}", f.typed(result));
        f.define(&format!(
            "internal {} {}({}) inlinehint",
            type_name(result.ty()),
            symbol(&source.symbol()),
            parameters.join(", ")
        ));
        Ok(())
    }
}

impl<'a> Function<'a> {
    pub fn new(unit: &'a mut Unit) -> Self {
        let (values, pointers) = Default::default();
        Self {
            unit,
            prologue: String::new(),
            text: String::new(),
            label: "%start".into(),
            names: 0,
            values,
            pointers,
            ticks: None,
        }
    }

    /// Adds the function to its unit. `header` stands between `define` and the body.
    pub fn define(self, header: &str) {
        self.unit.add(&format!(
            "define {header} nounwind {{\nentry:\n{}  br label %start\nstart:\n{}}}",
            self.prologue, self.text
        ));
    }

    /// Makes long loops look now and then at whether another thread has failed.
    pub fn enable_polling(&mut self) {
        let ticks = self.stack(1);
        emit!(self, "store i8 0, ptr {ticks}");
        self.ticks = Some(ticks);
    }

    pub fn line(&mut self, text: &str) {
        self.text.extend(["  ", text, "\n"]);
    }

    pub fn named(&mut self, instruction: &str) -> String {
        let name = self.fresh();
        emit!(self, "{name} = {instruction}");
        name
    }

    pub fn fresh(&mut self) -> String {
        self.names += 1;
        format!("%v{}", self.names)
    }

    pub fn start_block(&mut self, label: &str) {
        self.text.extend([&label[1..], ":\n"]);
        self.label = label.into();
    }

    /// Runs `leave`, which ends its block, in the rare case that the condition is false.
    pub fn unless(&mut self, condition: &str, leave: impl FnOnce(&mut Self)) {
        let (usual, rare) = (self.fresh(), self.fresh());
        emit!(self, "br i1 {condition}, label {usual}, label {rare}, !prof !{{!\"branch_weights\", i32 2000, i32 1}}");
        self.start_block(&rare);
        leave(self);
        self.start_block(&usual);
    }

    pub fn stack(&mut self, bytes: u64) -> String {
        let name = self.fresh();
        _ = writeln!(self.prologue, "  {name} = alloca [{bytes} x i8], align 16");
        name
    }

    pub fn set(&mut self, value: Value, name: String) {
        self.values.insert(value, name);
    }

    pub fn get(&self, value: Value) -> &str {
        &self.values[&value]
    }

    pub fn typed(&self, value: Value) -> String {
        format!("{} {}", type_name(value.ty()), self.get(value))
    }

    /// Names a scalar argument, and returns its declaration.
    pub fn parameter(&mut self, argument: Value) -> String {
        let name = self.fresh();
        self.set(argument, name);
        self.typed(argument)
    }

    /// Calls an intrinsic. The arguments have their types, and LLVM works out the overload from them.
    pub fn intrinsic(&mut self, name: &str, result: &str, arguments: &[String]) -> String {
        compute!(self, "call {result} @llvm.{name}({})", arguments.join(", "))
    }

    /// A scalar's bits, zero-extended.
    pub fn word(&mut self, value: Value) -> String {
        let bits = value.ty().bits();
        let raw = compute!(self, "bitcast {} to i{bits}", self.typed(value));
        if bits == 64 { raw } else { compute!(self, "zext i{bits} {raw} to i64") }
    }

    pub fn set_from_word(&mut self, value: Value, word: String) {
        let bits = value.ty().bits();
        let raw = if bits == 64 { word } else { compute!(self, "trunc i64 {word} to i{bits}") };
        let name = compute!(self, "bitcast i{bits} {raw} to {}", type_name(value.ty()));
        self.set(value, name);
    }

    /// Translates all of a block but its terminator.
    pub fn statements(&mut self, platform: &impl Platform, block: Block) -> Result {
        let ops = block.statements();
        for op in ops.iter().copied() {
            match op.kind() {
                Kind::If => self.branch(platform, op)?,
                Kind::For => self.counted_loop(platform, op)?,
                Kind::While => self.while_loop(platform, op)?,
                Kind::Check => {
                    let holds = self.get(op.operand(0)).to_owned();
                    self.unless(&holds, |f| platform.fail(f, op));
                }
                Kind::Load if !platform.can_reach(op) => platform.special(self, op)?,
                Kind::Load | Kind::Store | Kind::Atomic | Kind::Cas | Kind::Table => self.memory(platform, op),
                kind if kind.is_pure() => self.arithmetic(platform, op)?,
                _ => platform.special(self, op)?,
            }
        }
        ops.into_iter().for_each(|op| platform.release(self, op));
        Ok(())
    }
}

/// LLVM's `bfloat` needs library calls on most targets, and a `bf16` is only ever moved.
pub fn type_name(ty: Type) -> String {
    match (ty.as_vector(), ty.as_scalar()) {
        (Some((element, lanes)), _) => format!("<{lanes} x {}>", type_name(element)),
        (_, Some(Scalar::F16)) => "half".into(),
        (_, Some(Scalar::F32)) => "float".into(),
        (_, Some(Scalar::F64)) => "double".into(),
        _ if ty == Type::index() => "i64".into(),
        _ => format!("i{}", ty.bits()),
    }
}

/// A function's name. Only hetc's own names come here, and PTX allows no dots.
pub fn symbol(name: &str) -> String {
    format!("@{}", name.replace('.', "_"))
}

pub fn unsupported(op: Op) -> String {
    format!("`{}` cannot be emitted here; the module is not fully lowered", op.name())
}
