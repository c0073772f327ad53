//! Matching `code` operations.

use super::{Atomic, Binary, Builtin, Collective, Comparison, ForHeader, ThreadPosition, Unary};
use crate::{Block, Kind, Op, Value};

/// An operation's operands, attributes and blocks, by name. Its results stay with the [`Op`].
#[derive(Clone, Debug)]
pub enum Code {
    Call { callee: String, inputs: Vec<Value> },
    Inlined { body: Block },
    Launch { callee: String, inputs: Vec<Value>, groups: [Value; 3], threads: Vec<i64> },
    Constant { bits: u64 },
    Unary { kind: Unary, input: Value },
    Binary { kind: Binary, lhs: Value, rhs: Value },
    Compare { kind: Comparison, lhs: Value, rhs: Value },
    Cast { input: Value },
    Builtin { kind: Builtin, inputs: Vec<Value> },
    Var { name: String, sizes: Vec<Value>, shared: bool },
    Table { name: String, shape: Vec<i64>, bytes: Vec<u8> },
    Clone { name: String, source: Value },
    Dim { place: Value, axis: usize },
    Index { place: Value, indices: Vec<Value>, unchecked: bool },
    Slice { place: Value, low: Value, high: Value, unchecked: bool },
    Field { place: Value, position: usize },
    Reshape { place: Value, sizes: Vec<Value> },
    Load { place: Value },
    Store { value: Value, place: Value },
    Atomic { kind: Atomic, place: Value, inputs: Vec<Value> },
    Copy { source: Value, target: Value, consume: bool },
    Swap { lhs: Value, rhs: Value },
    Disjoint { lhs: Value, rhs: Value },
    If { condition: Value, then_body: Block, else_body: Block },
    For { header: ForHeader, body: Block },
    While { test: Block, body: Block },
    Break,
    Continue,
    Yield { values: Vec<Value> },
    Return { values: Vec<Value> },
    Unreachable,
    NoFusion,
    Check { condition: Value, pieces: Vec<String>, values: Vec<Value>, input: bool },
    Print { pieces: Vec<String>, values: Vec<Value> },
    Position { kind: ThreadPosition, axis: usize },
    Barrier,
    Collective { kind: Collective, input: Value, thread: Option<Value> },
}

impl Op {
    /// `None` for `code.func` and for other dialects.
    pub fn code(self) -> Option<Code> {
        let at = |position| self.operand(position);
        let from = |position| self.operands().split_off(position);
        let text = |name| self.get(name).as_string();
        let number = |name| self.get(name).as_i64() as usize;
        let pieces = || self.get("pieces").as_strings();
        Some(match self.kind() {
            Kind::CodeCall => Code::Call { callee: self.callee(), inputs: from(0) },
            Kind::CodeInlined => Code::Inlined { body: self.block(0) },
            Kind::CodeLaunch => Code::Launch {
                callee: self.callee(),
                inputs: from(3),
                groups: [at(0), at(1), at(2)],
                threads: self.get("threads").as_i64s(),
            },
            Kind::CodeConstant => Code::Constant { bits: self.get("value").try_bits()? },
            Kind::CodeUnary => Code::Unary { kind: Unary::from_name(&text("kind"))?, input: at(0) },
            Kind::CodeBinary => Code::Binary { kind: Binary::from_name(&text("kind"))?, lhs: at(0), rhs: at(1) },
            Kind::CodeCompare => Code::Compare { kind: Comparison::from_name(&text("kind"))?, lhs: at(0), rhs: at(1) },
            Kind::CodeCast => Code::Cast { input: at(0) },
            Kind::CodeBuiltin => Code::Builtin { kind: Builtin::from_name(&text("kind"))?, inputs: from(0) },
            Kind::CodeVar => Code::Var { name: text("title"), sizes: from(0), shared: self.has("shared") },
            Kind::CodeTable => Code::Table {
                name: text("title"),
                shape: self.get("shape").as_i64s(),
                bytes: self.get("bytes").as_bytes(),
            },
            Kind::CodeClone => Code::Clone { name: text("title"), source: at(0) },
            Kind::CodeDim => Code::Dim { place: at(0), axis: number("axis") },
            Kind::CodeIndex => Code::Index { place: at(0), indices: from(1), unchecked: self.has("unchecked") },
            Kind::CodeSlice => Code::Slice { place: at(0), low: at(1), high: at(2), unchecked: self.has("unchecked") },
            Kind::CodeField => Code::Field { place: at(0), position: number("position") },
            Kind::CodeReshape => Code::Reshape { place: at(0), sizes: from(1) },
            Kind::CodeLoad => Code::Load { place: at(0) },
            Kind::CodeStore => Code::Store { value: at(0), place: at(1) },
            Kind::CodeAtomic => Code::Atomic { kind: Atomic::from_name(&text("kind"))?, place: at(0), inputs: from(1) },
            Kind::CodeCopy => Code::Copy { source: at(0), target: at(1), consume: self.has("consume") },
            Kind::CodeSwap => Code::Swap { lhs: at(0), rhs: at(1) },
            Kind::CodeDisjoint => Code::Disjoint { lhs: at(0), rhs: at(1) },
            Kind::CodeIf => Code::If { condition: at(0), then_body: self.block(0), else_body: self.block(1) },
            Kind::CodeFor => Code::For {
                header: ForHeader {
                    name: text("title"),
                    low: at(0),
                    high: at(1),
                    step: at(2),
                    inclusive: self.has("inclusive"),
                    parallel: self.has("parallel"),
                    expect_parallel: self.has("expect_parallel"),
                    sequential: self.has("sequential"),
                    reduce: from(3),
                },
                body: self.block(0),
            },
            Kind::CodeWhile => Code::While { test: self.block(0), body: self.block(1) },
            Kind::CodeBreak => Code::Break,
            Kind::CodeContinue => Code::Continue,
            Kind::CodeYield => Code::Yield { values: from(0) },
            Kind::CodeReturn => Code::Return { values: from(0) },
            Kind::CodeUnreachable => Code::Unreachable,
            Kind::CodeNoFusion => Code::NoFusion,
            Kind::CodeCheck => {
                Code::Check { condition: at(0), pieces: pieces(), values: from(1), input: self.has("input") }
            }
            Kind::CodePrint => Code::Print { pieces: pieces(), values: from(0) },
            Kind::CodePosition => {
                Code::Position { kind: ThreadPosition::from_name(&text("kind"))?, axis: number("axis") }
            }
            Kind::CodeBarrier => Code::Barrier,
            Kind::CodeCollective => {
                Code::Collective { kind: Collective::from_name(&text("kind"))?, input: at(0), thread: from(1).pop() }
            }
            _ => return None,
        })
    }
}
