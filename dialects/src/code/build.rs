//! Building `code` operations. Those with regions come back with empty blocks, for the caller to fill and end.

use super::{Atomic, Binary, Builtin, Collective, Comparison, ForHeader, ThreadPosition, Unary};
use crate::{Attr, Builder, Kind, Op, Type, Value};

#[derive(Clone, Copy, Debug)]
pub struct CodeBuilder(Builder);

impl Builder {
    pub fn code(self) -> CodeBuilder {
        CodeBuilder(self)
    }
}

impl CodeBuilder {
    /// Each parameter is a name, a type and whether it is `mut`. The caller adds the flags `kernel` and
    /// `library`, and the attribute `signature`.
    pub fn func(self, symbol: &str, parameters: &[(&str, Type, bool)], results: &[Type]) -> Op {
        let inputs: Vec<_> = parameters.iter().map(|parameter| parameter.1).collect();
        let attrs = [
            ("sym_name", Attr::string(symbol)),
            ("function_type", Attr::of_type(Type::function(&inputs, results))),
            ("names", Attr::strings(parameters.iter().map(|parameter| parameter.0))),
            ("mutables", Attr::bools(&parameters.iter().map(|parameter| parameter.2).collect::<Vec<_>>())),
        ];
        self.0.create(Kind::CodeFunc, &[], &[], &attrs, &[&inputs])
    }

    pub fn call(self, callee: &str, inputs: &[Value], results: &[Type]) -> Vec<Value> {
        self.0.create(Kind::CodeCall, inputs, results, &[("callee", Attr::symbol(callee))], &[]).results()
    }

    pub fn inlined(self, results: &[Type]) -> Op {
        self.0.create(Kind::CodeInlined, &[], results, &[], &[&[]])
    }

    pub fn launch(self, callee: &str, inputs: &[Value], groups: [Value; 3], threads: [i64; 3]) -> Op {
        let attrs = [("callee", Attr::symbol(callee)), ("threads", Attr::i64s(&threads))];
        self.0.create(Kind::CodeLaunch, &[&groups, inputs].concat(), &[], &attrs, &[])
    }

    /// The scalar with these low bits.
    pub fn constant(self, ty: Type, bits: u64) -> Value {
        self.0.value(Kind::CodeConstant, &[], ty, &[("value", Attr::number(ty, bits))])
    }

    pub fn unary(self, kind: Unary, input: Value) -> Value {
        self.of_kind(Kind::CodeUnary, kind.name(), &[input], input.ty())
    }

    pub fn binary(self, kind: Binary, lhs: Value, rhs: Value) -> Value {
        self.of_kind(Kind::CodeBinary, kind.name(), &[lhs, rhs], lhs.ty())
    }

    pub fn compare(self, kind: Comparison, lhs: Value, rhs: Value) -> Value {
        self.of_kind(Kind::CodeCompare, kind.name(), &[lhs, rhs], Type::bool())
    }

    pub fn cast(self, input: Value, ty: Type) -> Value {
        if input.ty() == ty { input } else { self.0.value(Kind::CodeCast, &[input], ty, &[]) }
    }

    pub fn builtin(self, kind: Builtin, inputs: &[Value], result: Type) -> Value {
        self.of_kind(Kind::CodeBuiltin, kind.name(), inputs, result)
    }

    pub fn var(self, name: &str, element: Type, sizes: &[Value], shared: bool) -> Value {
        let ty = Type::place(element, sizes.len());
        self.0.create(Kind::CodeVar, sizes, &[ty], &[title(name)], &[]).with_flag("shared", shared).result(0)
    }

    pub fn table(self, name: &str, element: Type, shape: &[i64], bytes: &[u8]) -> Value {
        let attrs = [title(name), ("shape", Attr::i64s(shape)), ("bytes", Attr::bytes(bytes))];
        self.0.value(Kind::CodeTable, &[], Type::place(element, shape.len()), &attrs)
    }

    pub fn clone_place(self, name: &str, source: Value) -> Value {
        self.0.value(Kind::CodeClone, &[source], source.ty(), &[title(name)])
    }

    pub fn dim(self, place: Value, axis: usize) -> Value {
        self.0.value(Kind::CodeDim, &[place], Type::i64(), &[("axis", Attr::i64(axis as i64))])
    }

    pub fn index(self, place: Value, indices: &[Value], unchecked: bool) -> Value {
        let (element, rank) = parts(place);
        let (operands, ty) = ([&[place], indices].concat(), Type::place(element, rank - indices.len()));
        self.0.create(Kind::CodeIndex, &operands, &[ty], &[], &[]).with_flag("unchecked", unchecked).result(0)
    }

    pub fn slice(self, place: Value, low: Value, high: Value, unchecked: bool) -> Value {
        let op = self.0.create(Kind::CodeSlice, &[place, low, high], &[place.ty()], &[], &[]);
        op.with_flag("unchecked", unchecked).result(0)
    }

    /// The field is an array of `element` with this rank. The caller says so, since a large struct is slow to decode.
    pub fn field(self, place: Value, position: usize, element: Type, rank: usize) -> Value {
        let ty = Type::place(element, rank);
        self.0.value(Kind::CodeField, &[place], ty, &[("position", Attr::i64(position as i64))])
    }

    pub fn reshape(self, place: Value, sizes: &[Value]) -> Value {
        self.0.value(Kind::CodeReshape, &[&[place], sizes].concat(), Type::place(parts(place).0, sizes.len()), &[])
    }

    pub fn load(self, place: Value) -> Value {
        self.0.value(Kind::CodeLoad, &[place], parts(place).0, &[])
    }

    pub fn store(self, value: Value, place: Value) {
        self.0.effect(Kind::CodeStore, &[value, place]);
    }

    pub fn atomic(self, kind: Atomic, place: Value, inputs: &[Value]) -> Value {
        self.of_kind(Kind::CodeAtomic, kind.name(), &[&[place], inputs].concat(), parts(place).0)
    }

    pub fn copy(self, source: Value, target: Value) {
        self.0.effect(Kind::CodeCopy, &[source, target]);
    }

    pub fn swap(self, lhs: Value, rhs: Value) {
        self.0.effect(Kind::CodeSwap, &[lhs, rhs]);
    }

    pub fn disjoint(self, lhs: Value, rhs: Value) {
        self.0.effect(Kind::CodeDisjoint, &[lhs, rhs]);
    }

    /// Block 0 is the then side, and block 1 the else side.
    pub fn if_(self, condition: Value, results: &[Type]) -> Op {
        self.0.create(Kind::CodeIf, &[condition], results, &[], &[&[], &[]])
    }

    /// Block 0 takes the loop variable.
    pub fn for_(self, header: &ForHeader) -> Op {
        let operands = [&[header.low, header.high, header.step], &header.reduce[..]].concat();
        self.0
            .create(Kind::CodeFor, &operands, &[], &[title(&header.name)], &[&[Type::i64()]])
            .with_flag("inclusive", header.inclusive)
            .with_flag("parallel", header.parallel)
            .with_flag("expect_parallel", header.expect_parallel)
            .with_flag("sequential", header.sequential)
    }

    /// Block 0 yields the test, and block 1 is the body.
    pub fn while_(self) -> Op {
        self.0.create(Kind::CodeWhile, &[], &[], &[], &[&[], &[]])
    }

    pub fn break_(self) {
        self.0.effect(Kind::CodeBreak, &[]);
    }

    pub fn continue_(self) {
        self.0.effect(Kind::CodeContinue, &[]);
    }

    pub fn yield_(self, values: &[Value]) {
        self.0.effect(Kind::CodeYield, values);
    }

    pub fn return_(self, values: &[Value]) {
        self.0.effect(Kind::CodeReturn, values);
    }

    pub fn unreachable(self) {
        self.0.effect(Kind::CodeUnreachable, &[]);
    }

    pub fn no_fusion(self) {
        self.0.effect(Kind::CodeNoFusion, &[]);
    }

    /// `pieces` surround `values`, so there is one more of them.
    pub fn check(self, condition: Value, pieces: &[impl AsRef<str>], values: &[Value], input: bool) {
        let attrs = [("pieces", Attr::strings(pieces))];
        self.0.create(Kind::CodeCheck, &[&[condition], values].concat(), &[], &attrs, &[]).with_flag("input", input);
    }

    pub fn print(self, pieces: &[impl AsRef<str>], values: &[Value]) {
        self.0.create(Kind::CodePrint, values, &[], &[("pieces", Attr::strings(pieces))], &[]);
    }

    pub fn position(self, kind: ThreadPosition, axis: usize) -> Value {
        let attrs = [("kind", Attr::string(kind.name())), ("axis", Attr::i64(axis as i64))];
        self.0.value(Kind::CodePosition, &[], Type::i64(), &attrs)
    }

    pub fn barrier(self) {
        self.0.effect(Kind::CodeBarrier, &[]);
    }

    pub fn collective(self, kind: Collective, input: Value, thread: Option<Value>, result: Type) -> Value {
        self.of_kind(Kind::CodeCollective, kind.name(), &[&[input], thread.as_slice()].concat(), result)
    }

    fn of_kind(self, op: Kind, kind: &str, operands: &[Value], result: Type) -> Value {
        self.0.value(op, operands, result, &[("kind", Attr::string(kind))])
    }
}

fn title(name: &str) -> (&'static str, Attr) {
    ("title", Attr::string(name))
}

fn parts(place: Value) -> (Type, usize) {
    place.ty().as_place().expect("a place")
}
