//! Blocks. Every region has exactly one.

use mlir_sys::*;

use super::{Location, Op, Type, Value, handle};

unsafe extern "C" {
    fn hetcLast(block: MlirBlock) -> MlirOperation;
}

handle!(Block, MlirBlock);

impl Block {
    pub fn owner(self) -> Op {
        Op::wrap(unsafe { mlirBlockGetParentOperation(self.raw()) })
    }

    pub fn first(self) -> Option<Op> {
        Op::nullable(unsafe { mlirBlockGetFirstOperation(self.raw()) })
    }

    pub fn last(self) -> Option<Op> {
        Op::nullable(unsafe { hetcLast(self.raw()) })
    }

    #[track_caller]
    pub fn terminator(self) -> Op {
        self.last().expect("a finished block")
    }

    pub fn iter(self) -> impl Iterator<Item = Op> {
        std::iter::successors(self.first(), |op| op.next())
    }

    /// A snapshot, so that the block may change meanwhile.
    pub fn ops(self) -> Vec<Op> {
        self.iter().collect()
    }

    /// As [`Block::ops`], without the terminator.
    pub fn statements(self) -> Vec<Op> {
        let mut ops = self.ops();
        ops.pop();
        ops
    }

    /// The terminator's operands.
    pub fn yielded(self) -> Vec<Value> {
        self.terminator().operands()
    }

    pub fn argument_count(self) -> usize {
        unsafe { mlirBlockGetNumArguments(self.raw()) as usize }
    }

    #[track_caller]
    pub fn argument(self, position: usize) -> Value {
        assert!(position < self.argument_count());
        Value::wrap(unsafe { mlirBlockGetArgument(self.raw(), position as isize) })
    }

    pub fn arguments(self) -> Vec<Value> {
        (0..self.argument_count()).map(|position| self.argument(position)).collect()
    }

    pub fn add_argument(self, ty: Type) -> Value {
        Value::wrap(unsafe { mlirBlockAddArgument(self.raw(), ty.raw(), Location::unknown().raw()) })
    }
}
