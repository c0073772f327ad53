//! Where new operations go, and copying old ones there.

use std::collections::HashMap;

use crate::{Attr, Block, Kind, Location, Op, Type, Value};

/// A point between two operations, and the source location of what is built there.
#[derive(Clone, Copy, Debug)]
pub struct Builder {
    block: Block,
    before: Option<Op>,
    location: Location,
}

/// What stands for each original value in a copy. A value without an entry stands for itself.
#[derive(Clone, Debug, Default)]
pub struct Mapping(HashMap<Value, Value>);

impl Builder {
    pub fn at_end(block: Block, location: Location) -> Self {
        Self { block, before: None, location }
    }

    pub fn at_start(block: Block) -> Self {
        Self { block, before: block.first(), location: block.owner().location() }
    }

    pub fn before(op: Op) -> Self {
        Self { block: op.parent_block(), before: Some(op), location: op.location() }
    }

    pub fn after(op: Op) -> Self {
        Self { block: op.parent_block(), before: op.next(), location: op.location() }
    }

    /// The same point, for another source location.
    pub fn at(self, location: Location) -> Self {
        Self { location, ..self }
    }

    /// The end of another block, for the same source location.
    pub fn inside(self, block: Block) -> Self {
        Self::at_end(block, self.location)
    }

    pub fn block(self) -> Block {
        self.block
    }

    /// Any operation. Each of `regions` gets one empty block with those argument types.
    pub fn create(
        self,
        kind: Kind,
        operands: &[Value],
        results: &[Type],
        attrs: &[(&str, Attr)],
        regions: &[&[Type]],
    ) -> Op {
        let op = Op::create(kind, self.location, operands, results, attrs, regions.len());
        for (region, arguments) in regions.iter().enumerate() {
            let block = op.add_block(region);
            arguments.iter().for_each(|ty| _ = block.add_argument(*ty));
        }
        self.insert(op);
        op
    }

    /// An operation with one result and no region.
    pub fn value(self, kind: Kind, operands: &[Value], ty: Type, attrs: &[(&str, Attr)]) -> Value {
        self.create(kind, operands, &[ty], attrs, &[]).result(0)
    }

    /// An operation with operands only.
    pub fn effect(self, kind: Kind, operands: &[Value]) -> Op {
        self.create(kind, operands, &[], &[], &[])
    }

    /// Moves an operation here.
    pub fn insert(self, op: Op) {
        op.move_to(self.block, self.before);
    }

    /// Copies an operation with all that it holds, and adds its results to the mapping.
    pub fn clone_op(self, op: Op, mapping: &mut Mapping) -> Op {
        let copy = op.deep_copy();
        self.insert(copy);
        for user in copy.with_descendants() {
            for (position, operand) in user.operands().into_iter().enumerate() {
                if let Some(new) = mapping.0.get(&operand) {
                    user.set_operand(position, *new);
                }
            }
        }
        mapping.set_all(&op.results(), &copy.results());
        copy
    }

    pub fn clone_ops(self, ops: &[Op], mapping: &mut Mapping) {
        ops.iter().for_each(|op| _ = self.clone_op(*op, mapping));
    }

    /// Copies a block's statements with these arguments, and returns what the copy would yield.
    pub fn clone_block(self, block: Block, arguments: &[Value], mapping: &mut Mapping) -> Vec<Value> {
        mapping.set_all(&block.arguments(), arguments);
        self.clone_ops(&block.statements(), mapping);
        mapping.get_all(&block.yielded())
    }

    /// As [`Builder::clone_block`], but moves the statements. The caller erases the block's owner.
    pub fn absorb_block(self, block: Block, arguments: &[Value]) -> Vec<Value> {
        assert_eq!(block.argument_count(), arguments.len());
        for (old, new) in block.arguments().into_iter().zip(arguments) {
            old.replace_uses(*new);
        }
        block.statements().into_iter().for_each(|op| self.insert(op));
        block.yielded()
    }
}

impl Mapping {
    pub fn get(&self, value: Value) -> Value {
        self.0.get(&value).copied().unwrap_or(value)
    }

    pub fn get_all(&self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|value| self.get(*value)).collect()
    }

    pub fn contains(&self, value: Value) -> bool {
        self.0.contains_key(&value)
    }

    pub fn set(&mut self, old: Value, new: Value) {
        self.0.insert(old, new);
    }

    #[track_caller]
    pub fn set_all(&mut self, old: &[Value], new: &[Value]) {
        assert_eq!(old.len(), new.len());
        self.0.extend(old.iter().copied().zip(new.iter().copied()));
    }
}
