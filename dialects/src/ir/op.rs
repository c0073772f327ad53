//! Operations: reading, moving and retiring them.

use hetc_abi::Signature;
use mlir_sys::*;

use super::context::{attic, context, hetcDropReferences, kind_named};
use super::{Attr, Block, Location, Type, Value, handle, owned, string_ref};
use crate::{Kind, Position};

unsafe extern "C" {
    fn hetcPrevious(op: MlirOperation) -> MlirOperation;
}

handle!(Op, MlirOperation);

impl Op {
    pub fn kind(self) -> Kind {
        kind_named(unsafe { mlirOperationGetName(self.raw()) })
    }

    pub fn name(self) -> String {
        owned(unsafe { mlirIdentifierStr(mlirOperationGetName(self.raw())) })
    }

    pub fn location(self) -> Location {
        Location::wrap(unsafe { mlirOperationGetLocation(self.raw()) })
    }

    pub fn position(self) -> Option<Position> {
        self.location().position()
    }

    pub fn operand_count(self) -> usize {
        unsafe { mlirOperationGetNumOperands(self.raw()) as usize }
    }

    #[track_caller]
    pub fn operand(self, position: usize) -> Value {
        assert!(position < self.operand_count());
        Value::wrap(unsafe { mlirOperationGetOperand(self.raw(), position as isize) })
    }

    pub fn operands(self) -> Vec<Value> {
        (0..self.operand_count()).map(|position| self.operand(position)).collect()
    }

    pub fn set_operand(self, position: usize, value: Value) {
        assert!(position < self.operand_count());
        unsafe { mlirOperationSetOperand(self.raw(), position as isize, value.raw()) }
    }

    pub fn set_operands(self, values: &[Value]) {
        let raw: Vec<_> = values.iter().map(|value| value.raw()).collect();
        unsafe { mlirOperationSetOperands(self.raw(), raw.len() as isize, raw.as_ptr()) }
    }

    pub fn result_count(self) -> usize {
        unsafe { mlirOperationGetNumResults(self.raw()) as usize }
    }

    #[track_caller]
    pub fn result(self, position: usize) -> Value {
        assert!(position < self.result_count());
        Value::wrap(unsafe { mlirOperationGetResult(self.raw(), position as isize) })
    }

    pub fn results(self) -> Vec<Value> {
        (0..self.result_count()).map(|position| self.result(position)).collect()
    }

    pub fn result_types(self) -> Vec<Type> {
        self.results().into_iter().map(Value::ty).collect()
    }

    pub fn is_unused(self) -> bool {
        (0..self.result_count()).all(|position| self.result(position).is_unused())
    }

    pub fn attr(self, name: &str) -> Option<Attr> {
        Attr::nullable(unsafe { mlirOperationGetAttributeByName(self.raw(), string_ref(name)) })
    }

    /// An attribute that the operation's definition requires.
    #[track_caller]
    pub fn get(self, name: &str) -> Attr {
        self.attr(name).unwrap_or_else(|| panic!("`{}` lacks `{name}`", self.name()))
    }

    pub fn has(self, name: &str) -> bool {
        self.attr(name).is_some()
    }

    pub fn attrs(self) -> Vec<(String, Attr)> {
        (0..unsafe { mlirOperationGetNumAttributes(self.raw()) })
            .map(|position| unsafe { mlirOperationGetAttribute(self.raw(), position) })
            .map(|named| (owned(unsafe { mlirIdentifierStr(named.name) }), Attr::wrap(named.attribute)))
            .collect()
    }

    pub fn set_attr(self, name: &str, value: Attr) {
        unsafe { mlirOperationSetAttributeByName(self.raw(), string_ref(name), value.raw()) }
    }

    /// Sets a unit attribute if `on`.
    pub fn with_flag(self, name: &str, on: bool) -> Self {
        if on {
            self.set_attr(name, Attr::unit());
        }
        self
    }

    pub fn remove_attr(self, name: &str) {
        unsafe { mlirOperationRemoveAttributeByName(self.raw(), string_ref(name)) };
    }

    pub fn symbol(self) -> String {
        self.get("sym_name").as_string()
    }

    pub fn callee(self) -> String {
        self.get("callee").as_string()
    }

    /// Present on the functions that are entry points.
    pub fn signature(self) -> Option<Signature> {
        serde_json::from_str(&self.attr("signature")?.try_string()?).ok()
    }

    pub fn region_count(self) -> usize {
        unsafe { mlirOperationGetNumRegions(self.raw()) as usize }
    }

    /// The one block of a region.
    #[track_caller]
    pub fn block(self, region: usize) -> Block {
        Block::wrap(unsafe { mlirRegionGetFirstBlock(self.region(region)) })
    }

    pub fn blocks(self) -> Vec<Block> {
        (0..self.region_count()).map(|region| self.block(region)).collect()
    }

    /// Every operation inside this one, in the order of the text.
    pub fn descendants(self) -> Vec<Op> {
        self.with_descendants().split_off(1)
    }

    pub fn with_descendants(self) -> Vec<Op> {
        let mut found = Vec::new();
        self.collect(&mut found);
        found
    }

    pub fn parent_block(self) -> Block {
        Block::wrap(unsafe { mlirOperationGetBlock(self.raw()) })
    }

    pub fn parent(self) -> Option<Op> {
        Op::nullable(unsafe { mlirOperationGetParentOperation(self.raw()) })
    }

    /// The operations around this one, nearest first.
    pub fn ancestors(self) -> impl Iterator<Item = Op> {
        std::iter::successors(self.parent(), |op| op.parent())
    }

    /// Whether `other` is this operation or inside it.
    pub fn contains(self, other: Op) -> bool {
        self == other || other.ancestors().any(|ancestor| ancestor == self)
    }

    /// This operation, or the one around it, that stands directly in `block`.
    pub fn ancestor_in(self, block: Block) -> Option<Op> {
        std::iter::once(self).chain(self.ancestors()).find(|op| op.parent_block() == block)
    }

    pub fn next(self) -> Option<Op> {
        Op::nullable(unsafe { mlirOperationGetNextInBlock(self.raw()) })
    }

    pub fn previous(self) -> Option<Op> {
        Op::nullable(unsafe { hetcPrevious(self.raw()) })
    }

    /// Whether this comes before another operation of the same block.
    pub fn is_before(self, other: Op) -> bool {
        assert!(self.parent_block() == other.parent_block());
        unsafe { mlirOperationIsBeforeInBlock(self.raw(), other.raw()) }
    }

    /// Takes the operation out of the program. Its operands can no longer be read.
    pub fn erase(self) {
        unsafe { hetcDropReferences(self.raw()) };
        self.move_to(Block::wrap(attic()), None);
    }

    pub fn is_erased(self) -> bool {
        self.ancestors().last().unwrap_or(self).kind() != Kind::Module
    }

    /// Gives each result's uses to one of `values`, and erases the operation.
    pub fn replace_with(self, values: &[Value]) {
        assert_eq!(self.result_count(), values.len());
        for (result, value) in self.results().into_iter().zip(values) {
            result.replace_uses(*value);
        }
        self.erase();
    }

    /// Replaces the operation by one with more operands and results, which takes over its regions.
    pub fn extend(self, operands: &[Value], results: &[Type]) -> Op {
        let (operands, results) = ([&self.operands(), operands].concat(), [&self.result_types(), results].concat());
        let attrs = self.attrs();
        let attrs: Vec<_> = attrs.iter().map(|(name, attr)| (name.as_str(), *attr)).collect();
        let new = Op::create(self.kind(), self.location(), &operands, &results, &attrs, self.region_count());
        new.move_to(self.parent_block(), Some(self));
        for region in 0..self.region_count() {
            // The new region is empty, so this frees nothing.
            unsafe { mlirRegionTakeBody(new.region(region), self.region(region)) };
        }
        self.replace_with(&new.results()[..self.result_count()]);
        new
    }

    /// A new operation with empty regions. The caller puts it in a block.
    pub(crate) fn create(
        kind: Kind,
        location: Location,
        operands: &[Value],
        results: &[Type],
        attrs: &[(&str, Attr)],
        regions: usize,
    ) -> Op {
        let operands: Vec<_> = operands.iter().map(|value| value.raw()).collect();
        let results: Vec<_> = results.iter().map(|ty| ty.raw()).collect();
        unsafe {
            let named = |&(name, attr): &(&str, Attr)| {
                mlirNamedAttributeGet(mlirIdentifierGet(context(), string_ref(name)), attr.raw())
            };
            let attrs: Vec<_> = attrs.iter().map(named).collect();
            let regions: Vec<_> = (0..regions).map(|_| mlirRegionCreate()).collect();
            let mut state = mlirOperationStateGet(string_ref(kind.name()), location.raw());
            mlirOperationStateAddOperands(&mut state, operands.len() as isize, operands.as_ptr());
            mlirOperationStateAddResults(&mut state, results.len() as isize, results.as_ptr());
            mlirOperationStateAddAttributes(&mut state, attrs.len() as isize, attrs.as_ptr());
            mlirOperationStateAddOwnedRegions(&mut state, regions.len() as isize, regions.as_ptr());
            Op::wrap(mlirOperationCreate(&mut state))
        }
    }

    /// A deep copy that still uses the original's outer values. The caller puts it in a block.
    pub(crate) fn deep_copy(self) -> Op {
        Op::wrap(unsafe { mlirOperationClone(self.raw()) })
    }

    pub(crate) fn add_block(self, region: usize) -> Block {
        let block = unsafe { mlirBlockCreate(0, std::ptr::null(), std::ptr::null()) };
        unsafe { mlirRegionAppendOwnedBlock(self.region(region), block) };
        Block::wrap(block)
    }

    pub(crate) fn move_to(self, block: Block, before: Option<Op>) {
        assert!(before.is_none_or(|anchor| anchor != self && anchor.parent_block() == block));
        let anchor = before.map_or(MlirOperation { ptr: std::ptr::null_mut() }, Op::raw);
        unsafe {
            mlirOperationRemoveFromParent(self.raw());
            mlirBlockInsertOwnedOperationBefore(block.raw(), anchor, self.raw());
        }
    }

    /// An `scf.if` without an else side gains an empty one.
    pub(super) fn has_one_block_in_each_region(self) -> bool {
        if self.kind() == Kind::If && self.first_block(1).is_none() {
            crate::Builder::at_end(self.add_block(1), self.location()).effect(Kind::Yield, &[]);
        }
        let is_last = |block: Block| unsafe { mlirBlockGetNextInRegion(block.raw()) }.ptr.is_null();
        (0..self.region_count()).all(|region| self.first_block(region).is_some_and(is_last))
    }

    fn first_block(self, region: usize) -> Option<Block> {
        Block::nullable(unsafe { mlirRegionGetFirstBlock(self.region(region)) })
    }

    #[track_caller]
    fn region(self, position: usize) -> MlirRegion {
        assert!(position < self.region_count());
        unsafe { mlirOperationGetRegion(self.raw(), position as isize) }
    }

    fn collect(self, found: &mut Vec<Op>) {
        found.push(self);
        for block in (0..self.region_count()).filter_map(|region| self.first_block(region)) {
            block.iter().for_each(|op| op.collect(found));
        }
    }
}
