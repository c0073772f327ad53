//! SSA values and their uses.

use mlir_sys::*;

use super::{Block, Op, Type, handle};
use crate::Kind;

handle!(Value, MlirValue);

impl Value {
    pub fn ty(self) -> Type {
        Type::wrap(unsafe { mlirValueGetType(self.raw()) })
    }

    /// The operation whose result this is; `None` for a block's argument.
    pub fn definition(self) -> Option<Op> {
        unsafe { mlirValueIsAOpResult(self.raw()).then(|| Op::wrap(mlirOpResultGetOwner(self.raw()))) }
    }

    pub fn defined_by(self, kind: Kind) -> Option<Op> {
        self.definition().filter(|op| op.kind() == kind)
    }

    /// The block in which the value comes into being.
    pub fn block(self) -> Block {
        match self.definition() {
            Some(op) => op.parent_block(),
            None => Block::wrap(unsafe { mlirBlockArgumentGetOwner(self.raw()) }),
        }
    }

    /// Which result or argument this is.
    pub fn position(self) -> usize {
        match self.definition() {
            Some(_) => unsafe { mlirOpResultGetResultNumber(self.raw()) as usize },
            None => unsafe { mlirBlockArgumentGetArgNumber(self.raw()) as usize },
        }
    }

    pub fn is_defined_inside(self, op: Op) -> bool {
        op.contains(self.block().owner())
    }

    /// Each user, with the position of its operand.
    pub fn uses(self) -> Vec<(Op, usize)> {
        let mut found = Vec::new();
        unsafe {
            let mut operand = mlirValueGetFirstUse(self.raw());
            while !mlirOpOperandIsNull(operand) {
                found.push((Op::wrap(mlirOpOperandGetOwner(operand)), mlirOpOperandGetOperandNumber(operand) as usize));
                operand = mlirOpOperandGetNextUse(operand);
            }
        }
        found
    }

    pub fn users(self) -> Vec<Op> {
        self.uses().into_iter().map(|(op, _)| op).collect()
    }

    pub fn is_unused(self) -> bool {
        unsafe { mlirOpOperandIsNull(mlirValueGetFirstUse(self.raw())) }
    }

    pub fn replace_uses(self, with: Value) {
        if self != with {
            unsafe { mlirValueReplaceAllUsesOfWith(self.raw(), with.raw()) }
        }
    }

    pub fn replace_uses_inside(self, op: Op, with: Value) {
        for (user, position) in self.uses().into_iter().filter(|(user, _)| op.contains(*user)) {
            user.set_operand(position, with);
        }
    }
}
