//! A whole program: parsing, verifying and printing it.

use std::ffi::c_void;

use hetc_abi::Signature;
use mlir_sys::*;

use super::context::{attic, context, take_diagnostics};
use super::{Block, Location, Op, owned, string_ref};
use crate::{Builder, Diagnostic, Kind, Loop, Mapping};

#[derive(Clone, Copy, Debug)]
pub struct Module(Op);

impl Module {
    pub fn empty() -> Self {
        Self(Self::attic().create(Kind::Module, &[], &[], &[], &[&[]]))
    }

    /// Reads MLIR text, and verifies it. `name` stands in messages.
    pub fn parse(text: &str, name: &str) -> Result<Self, Vec<Diagnostic>> {
        // MLIR's lexer relies on a zero byte after the text.
        let terminated = format!("{text}\0");
        let raw =
            unsafe { mlirOperationCreateParse(context(), string_ref(&terminated[..text.len()]), string_ref(name)) };
        let op = Op::nullable(raw).ok_or_else(take_diagnostics)?;
        unsafe { mlirBlockAppendOwnedOperation(attic(), raw) };
        let module = if op.kind() == Kind::Module { Self(op) } else { Self::empty() };
        if module.0 != op {
            module.builder().insert(op);
        }
        module.refuse_foreign_operations().map_err(|error| vec![error])?;
        Ok(module)
    }

    pub fn verify(self) -> Result<(), Vec<Diagnostic>> {
        if unsafe { mlirOperationVerify(self.0.raw()) } { Ok(()) } else { Err(take_diagnostics()) }
    }

    pub fn to_text(self, with_locations: bool) -> String {
        unsafe extern "C" fn append(piece: MlirStringRef, text: *mut c_void) {
            unsafe { &mut *text.cast::<String>() }.push_str(&owned(piece));
        }
        let mut text = String::new();
        unsafe {
            let flags = mlirOpPrintingFlagsCreate();
            mlirOpPrintingFlagsEnableDebugInfo(flags, with_locations, false);
            mlirOperationPrintWithFlags(self.0.raw(), flags, Some(append), (&raw mut text).cast());
            mlirOpPrintingFlagsDestroy(flags);
        }
        text
    }

    pub fn duplicate(self) -> Self {
        Self(Self::attic().clone_op(self.0, &mut Mapping::default()))
    }

    pub fn op(self) -> Op {
        self.0
    }

    pub fn body(self) -> Block {
        self.0.block(0)
    }

    /// A builder that adds items at the end.
    pub fn builder(self) -> Builder {
        Builder::at_end(self.body(), Location::unknown())
    }

    /// The top-level operations of one kind.
    pub fn items(self, kind: Kind) -> Vec<Op> {
        self.body().iter().filter(|op| op.kind() == kind).collect()
    }

    pub fn entries(self) -> Vec<Signature> {
        self.body().iter().filter(|op| !op.has(crate::plan::GUARD)).filter_map(Op::signature).collect()
    }

    fn attic() -> Builder {
        Builder::at_end(Block::wrap(attic()), Location::unknown())
    }

    /// Text may hold much that upstream's dialects allow and the passes do not expect.
    fn refuse_foreign_operations(self) -> Result<(), Diagnostic> {
        for op in self.0.descendants() {
            let problem = match op.kind() {
                Kind::Unknown | Kind::Module => "is not an operation that hetc uses",
                Kind::For if !Loop::counts_from_zero(op) => "must count an i64 from 0 in steps of 1",
                _ if !op.has_one_block_in_each_region() => "must have one block in each region",
                _ if op.attr("signature").is_some() && op.signature().is_none() => "has an unreadable signature",
                _ => continue,
            };
            return Err(Diagnostic::at(op, format!("`{}` {problem}", op.name())));
        }
        Ok(())
    }
}
