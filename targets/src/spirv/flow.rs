//! SPIR-V's structured selections and loops.

use rspirv::dr::Operand::{self, IdRef};
use rspirv::spirv::{LoopControl, Op, SelectionControl, Word};

use super::hiding::hidden_flag;
use super::value::{Id, Ty};
use super::writer::Writer;

const WHOLLY: u32 = u32::MAX;

/// A loop that is being written: first the code for its condition, then [`Cycle::test`], then its body.
pub struct Cycle<'w> {
    pub carried: Vec<Id<'w>>,
    writer: &'w Writer,
    header_position: usize,
    header: Word,
    latch: Word,
    exit: Word,
}

impl Writer {
    /// The closure writes each side, told whether it is the then side, and returns its values.
    pub fn branch<'w>(&'w self, condition: Id, mut side: impl FnMut(bool) -> Vec<Id<'w>>) -> Vec<Id<'w>> {
        let (then, otherwise, join) = (self.fresh(), self.fresh(), self.fresh());
        self.effect(Op::SelectionMerge, vec![IdRef(join), SelectionControl::NONE.into()]);
        self.effect(Op::BranchConditional, vec![condition.operand(), IdRef(then), IdRef(otherwise)]);
        self.descend();
        let [(firsts, first_end), (seconds, second_end)] = [then, otherwise].map(|label| {
            self.start_block(label);
            let end = (side(label == then), self.label());
            self.effect(Op::Branch, vec![IdRef(join)]);
            end
        });
        self.ascend(join);
        let merge = |(first, second): (Id, Id)| {
            let edges = vec![first.operand(), IdRef(first_end), second.operand(), IdRef(second_end)];
            self.compute_with(Op::Phi, first.ty, edges)
        };
        firsts.into_iter().zip(seconds).map(merge).collect()
    }

    /// Computes only one of two values.
    pub fn choose<'w>(&'w self, condition: Id, then: impl Fn() -> Id<'w>, otherwise: impl Fn() -> Id<'w>) -> Id<'w> {
        self.branch(condition, |is_then| vec![if is_then { then() } else { otherwise() }])[0]
    }

    pub fn when(&self, condition: Id, then: impl Fn()) {
        self.branch(condition, |is_then| {
            is_then.then(&then);
            Vec::new()
        });
    }

    pub fn return_if(&self, condition: Id) {
        let (leave, stay) = (self.fresh(), self.fresh());
        self.effect(Op::SelectionMerge, vec![IdRef(stay), SelectionControl::NONE.into()]);
        self.effect(Op::BranchConditional, vec![condition.operand(), IdRef(leave), IdRef(stay)]);
        self.start_block(leave);
        self.effect(Op::Return, Vec::new());
        self.start_block(stay);
    }

    /// A loop whose count the driver knows, and which it should unroll wholly.
    pub fn unrolled<'w>(&'w self, count: Id<'w>, body: impl FnOnce(Id<'w>)) {
        let cycle = self.cycle(&[self.u32(0)], Some(WHOLLY));
        let counter = cycle.carried[0];
        cycle.test(counter.below(count));
        body(counter);
        cycle.close(&[counter + 1]);
    }

    /// `unroll` is how many iterations the driver should run as one.
    pub fn cycle<'w>(&'w self, inits: &[Id], unroll: Option<u32>) -> Cycle<'w> {
        let firsts: Vec<_> = inits.iter().map(|init| travelling(*init)).collect();
        let (entry, [header, condition, latch, exit]) = (self.label(), [(); 4].map(|()| self.fresh()));
        self.effect(Op::Branch, vec![IdRef(header)]);
        self.start_block(header);
        let header_position = self.blocks.borrow().len() - 1;
        let phis: Vec<_> =
            firsts.iter().map(|init| self.compute_with(Op::Phi, init.ty, vec![init.operand(), IdRef(entry)])).collect();
        let control: Vec<Operand> = match unroll {
            None => vec![LoopControl::NONE.into()],
            Some(1) => vec![LoopControl::DONT_UNROLL.into()],
            Some(WHOLLY) => vec![LoopControl::UNROLL.into()],
            Some(count) => vec![LoopControl::PARTIAL_COUNT.into(), count.into()],
        };
        self.effect(Op::LoopMerge, [vec![IdRef(exit), IdRef(latch)], control].concat());
        self.effect(Op::Branch, vec![IdRef(condition)]);
        self.start_block(condition);
        let arrived = |(phi, init): (Id<'w>, &Id)| if init.ty == Ty::Bool { phi.differs(0) } else { phi };
        let carried = phis.into_iter().zip(inits).map(arrived).collect();
        self.has_loops.set(true);
        self.descend();
        Cycle { carried, writer: self, header_position, header, latch, exit }
    }

    fn label(&self) -> Word {
        self.blocks.borrow().last().and_then(|block| block.label_id()).expect("a function is open")
    }

    fn descend(&self) {
        self.depth.update(|depth| depth + 1);
        let deepest = &mut self.shader.borrow_mut().nesting;
        *deepest = self.depth.get().max(*deepest);
    }

    fn ascend(&self, label: Word) {
        self.depth.update(|depth| depth - 1);
        self.start_block(label);
    }
}

impl Cycle<'_> {
    pub fn test(&self, goes_on: Id) {
        let body = self.writer.fresh();
        self.writer.effect(Op::BranchConditional, vec![goes_on.operand(), IdRef(body), IdRef(self.exit)]);
        self.writer.start_block(body);
    }

    pub fn close(&self, next: &[Id]) {
        let next: Vec<_> = next.iter().map(|value| travelling(*value)).collect();
        self.writer.effect(Op::Branch, vec![IdRef(self.latch)]);
        self.writer.start_block(self.latch);
        self.writer.effect(Op::Branch, vec![IdRef(self.header)]);
        for (phi, value) in self.writer.blocks.borrow_mut()[self.header_position].instructions.iter_mut().zip(next) {
            phi.operands.extend([value.operand(), IdRef(self.latch)]);
        }
        self.writer.ascend(self.exit);
    }
}

/// A value as it goes round a loop. NVIDIA's driver 580 crashes on some loops that carry a boolean.
fn travelling(value: Id) -> Id {
    if value.ty == Ty::Bool { hidden_flag(value) } else { value }
}
