//! Pointers to integers and packs of them, which is all that buffers hold, and to matrices.

use rspirv::dr::Operand;
use rspirv::spirv::{Capability, Decoration, MemoryAccess, Op, Scope, StorageClass, Word};

use super::value::{Id, Ty};
use super::writer::Declaration;

#[derive(Clone, Copy)]
pub struct Place<'w> {
    pub pointer: Id<'w>,
    class: StorageClass,
    target: Ty,
    is_volatile: bool,
}

impl<'w> Place<'w> {
    /// Device memory, at an address that is a multiple of the target's size. The address is computed beforehand,
    /// since drivers may cut an access chain's indices to 32 bits.
    pub fn global(address: Id<'w>, target: Ty, decoration: Option<Decoration>) -> Self {
        let (w, class) = (address.writer, StorageClass::PhysicalStorageBuffer);
        match target {
            Ty::Int(8) => w.need(Capability::StorageBuffer8BitAccess),
            Ty::Int(16) => w.need(Capability::StorageBuffer16BitAccess),
            _ => {}
        }
        let block = w.once(Declaration::Block(target, decoration), || w.block(target, 1, decoration));
        let start = address.convert(Op::ConvertUToPtr, w.pointer(class, Ty::Other(block)));
        Self::within(class, start.word, &[w.u32(0)], target)
    }

    /// Device memory that other groups change.
    pub fn volatile(address: Id<'w>, target: Ty) -> Self {
        let decoration = address.writer.factors().is_none().then_some(Decoration::Coherent);
        Self { is_volatile: true, ..Self::global(address, target, decoration) }
    }

    pub fn within(class: StorageClass, whole: Word, path: &[Id<'w>], target: Ty) -> Self {
        let w = path[0].writer;
        let pointer = w.compute(Op::AccessChain, w.pointer(class, target), &[&[w.id(whole, Ty::Void)], path].concat());
        Self { pointer, class, target, is_volatile: false }
    }

    pub fn load(self) -> Id<'w> {
        self.pointer.writer.compute_with(Op::Load, self.target, [vec![self.pointer.operand()], self.manner()].concat())
    }

    pub fn store(self, value: Id) {
        self.pointer.writer.effect(Op::Store, [vec![self.pointer.operand(), value.operand()], self.manner()].concat());
    }

    /// A relaxed atomic operation. It gives the old value.
    pub fn atomic(self, op: Op, operands: &[Id<'w>]) -> Id<'w> {
        let w = self.pointer.writer;
        let scope = match self.class {
            StorageClass::Workgroup => Scope::Workgroup,
            _ if w.factors().is_some() => Scope::QueueFamily,
            _ => Scope::Device,
        };
        if self.target == Ty::U64 {
            w.need(Capability::Int64Atomics);
        }
        w.compute(op, self.target, &[&[self.pointer, w.u32(scope as u32), w.u32(0)], operands].concat())
    }

    pub fn compare_and_swap(self, expected: Id<'w>, value: Id<'w>) -> Id<'w> {
        if self.is_private() {
            return self.update(|old| old.equals(expected).select(value, old));
        }
        self.atomic(Op::AtomicCompareExchange, &[self.pointer.writer.u32(0), value, expected])
    }

    /// Applies any function atomically, and gives the old value.
    pub fn update(self, change: impl Fn(Id<'w>) -> Id<'w>) -> Id<'w> {
        let w = self.pointer.writer;
        if self.is_private() {
            let old = self.load();
            self.store(change(old));
            return old;
        }
        let cycle = w.cycle(&[self.atomic(Op::AtomicLoad, &[]), w.constant(Ty::Bool, 1)], Some(1));
        let (old, is_pending) = (cycle.carried[0], cycle.carried[1]);
        cycle.test(is_pending);
        let new = change(old);
        let seen = w.choose(new.equals(old), || old, || self.compare_and_swap(old, new));
        cycle.close(&[seen, seen.differs(old)]);
        old
    }

    /// Vulkan has no atomic operations on a thread's own memory.
    pub fn is_private(self) -> bool {
        self.class == StorageClass::Function
    }

    fn manner(self) -> Vec<Operand> {
        let volatility = if self.is_volatile { MemoryAccess::VOLATILE } else { MemoryAccess::NONE };
        match self.class {
            StorageClass::PhysicalStorageBuffer => {
                vec![(MemoryAccess::ALIGNED | volatility).into(), (self.target.bits() / 8).into()]
            }
            StorageClass::Workgroup if self.pointer.writer.factors().is_some() => {
                vec![MemoryAccess::NON_PRIVATE_POINTER.into()]
            }
            _ => Vec::new(),
        }
    }
}
