//! Loads, stores, atomics and the memory that needs no runtime.

use hetc_dialects::par::{Access, constant_bytes};
use hetc_dialects::plan::UNCLEARED;
use hetc_dialects::{Kind, Op, Type, Value};

use super::{Function, Platform, compute, emit, type_name};

/// How to reach a buffer's bytes.
#[derive(Clone)]
pub enum Pointer {
    /// The pointer's type, which has its address space, and its name.
    Direct(String, String),
    /// A stack slot with the runtime's handle, the host's address and the device's, a word each.
    Managed(String),
}

impl Pointer {
    pub const HANDLE: u64 = 0;
    pub const HOST: u64 = 1;
    pub const DEVICE: u64 = 2;

    pub fn plain(name: String) -> Self {
        Self::Direct("ptr".into(), name)
    }
}

impl Function<'_> {
    pub fn point(&mut self, buffer: Value, pointer: Pointer) {
        self.pointers.insert(buffer, pointer);
    }

    pub fn pointer(&self, buffer: Value) -> Pointer {
        self.pointers[&buffer].clone()
    }

    /// A pointer's type and name. `side` says which word of a managed buffer's slot.
    pub fn base(&mut self, buffer: Value, side: u64) -> (String, String) {
        match self.pointer(buffer) {
            Pointer::Direct(ty, name) => (ty, name),
            Pointer::Managed(slot) => {
                let word = self.word_at("ptr", &slot, side);
                ("ptr".into(), compute!(self, "load ptr, {word}"))
            }
        }
    }

    /// A typed pointer to one word of an array.
    pub fn word_at(&mut self, ty: &str, base: &str, position: impl std::fmt::Display) -> String {
        format!("{ty} {}", compute!(self, "getelementptr inbounds i64, {ty} {base}, i64 {position}"))
    }

    /// For a `par.alloc` of constant size.
    pub fn allocate_on_stack(&mut self, alloc: Op) {
        let bytes = constant_bytes(alloc).expect("a constant size");
        let memory = self.stack(bytes);
        if !alloc.has(UNCLEARED) {
            emit!(self, "call void @llvm.memset(ptr align 16 {memory}, i8 0, i64 {bytes}, i1 false)");
        }
        self.point(alloc.result(0), Pointer::plain(memory));
    }

    pub(super) fn memory<P: Platform>(&mut self, platform: &P, op: Op) {
        let Some(access) = Access::of(op) else {
            let table = self.unit.bytes(&op.get("bytes").as_bytes(), P::CONSTANT_SPACE);
            return self.point(op.result(0), Pointer::Direct(format!("ptr {}", P::CONSTANT_SPACE), table));
        };
        // A `bool` is a byte in memory.
        let (is_bool, scope) = (access.ty == Type::bool(), P::ATOMIC_SCOPE);
        let ty = if is_bool { "i8".into() } else { type_name(access.ty) };
        let place = self.address(&access);
        let align = if op.has("aligned") { access.ty.bytes().min(16) } else { access.ty.lane().bytes() };
        let result = match op.kind() {
            Kind::Store => {
                let value = self.get(op.operand(0)).to_owned();
                let value = if is_bool { compute!(self, "zext i1 {value} to i8") } else { value };
                return emit!(self, "store {ty} {value}, {place}, align {align}");
            }
            Kind::Load => {
                let own = platform.load(self, op, &place);
                let value = own.unwrap_or_else(|| compute!(self, "load {ty}, {place}, align {align}"));
                if is_bool { compute!(self, "icmp ne i8 {value}, 0") } else { value }
            }
            Kind::Cas => {
                let pair = compute!(
                    self,
                    "cmpxchg {place}, {}, {} {scope} monotonic monotonic",
                    self.typed(op.operand(0)),
                    self.typed(op.operand(1))
                );
                compute!(self, "extractvalue {{{ty}, i1}} {pair}, 0")
            }
            _ if op.has("only_reads") => compute!(self, "load atomic {ty}, {place} {scope} monotonic, align {align}"),
            _ => {
                let kind = match op.get("kind").as_string() {
                    kind if kind == "exchange" => "xchg".into(),
                    kind if access.ty.is_float() => format!("f{kind}"),
                    kind => kind,
                };
                compute!(self, "atomicrmw {kind} {place}, {} {scope} monotonic", self.typed(op.operand(0)))
            }
        };
        self.set(op.result(0), result);
    }

    pub fn address(&mut self, access: &Access) -> String {
        let mut axes = access.address.indices.iter().zip(&access.address.shape);
        let mut position = axes.next().map_or("0".into(), |(index, _)| self.get(*index).to_owned());
        for (index, size) in axes {
            let row = compute!(self, "mul nsw i64 {position}, {}", self.get(*size));
            position = compute!(self, "add nsw i64 {row}, {}", self.get(*index));
        }
        let (ty, base) = self.base(access.buffer(), Pointer::HOST);
        format!(
            "{ty} {}",
            compute!(self, "getelementptr inbounds [{} x i8], {ty} {base}, i64 {position}", access.ty.lane().bytes())
        )
    }
}
