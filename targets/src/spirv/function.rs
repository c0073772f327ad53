//! The statements of a kernel or a library function.

use hetc_abi::shader::Setting;
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Block, Kind, Op, Value};
use rspirv::spirv::{BuiltIn, Capability, MemorySemantics, Op as Spv, Scope};
use rustc_hash::FxHashMap;

use super::hiding::hidden_zero;
use super::memory::Memory;
use super::value::{Id, Ty};
use super::writer::Writer;
use super::{Kernel, interface, status};

pub struct Function<'w> {
    pub writer: &'w Writer,
    pub kernel: &'w Kernel<'w>,
    pub buffers: FxHashMap<Value, Memory<'w>>,
    /// The lanes of each scalar or vector.
    values: FxHashMap<Value, Vec<Id<'w>>>,
    /// Zero, which only a driver that oversimplifies cannot see.
    veil: Id<'w>,
    /// Whether no `plan.failed` can have run yet.
    is_first_look: bool,
}

impl<'w> Function<'w> {
    pub fn new(writer: &'w Writer, kernel: &'w Kernel<'w>) -> Self {
        let veil = hidden_zero(writer) & writer.setting(Setting::Oversimplifies).resize(32);
        let (buffers, values) = Default::default();
        Self { writer, kernel, veil, buffers, values, is_first_look: true }
    }

    /// Translates a block with these arguments, and gives what it yields. Vectors are listed lane by lane,
    /// and buffers are left out.
    pub fn run(&mut self, block: Block, arguments: &[Id<'w>]) -> Vec<Id<'w>> {
        self.set_all(&block.arguments(), arguments);
        for op in block.statements() {
            let mut results = self.statement(op).unwrap_or_else(|| self.refuse(op));
            if op.region_count() == 0 && !op.operands().iter().any(|operand| Ty::of(operand.ty()).is_float()) {
                results
                    .iter_mut()
                    .filter(|source| source.ty.is_float())
                    .for_each(|source| *source = self.veiled(*source));
            }
            self.set_all(&op.results(), &results);
        }
        self.get_all(&block.yielded())
    }

    pub fn get(&self, value: Value) -> Id<'w> {
        self.lane(value, 0)
    }

    /// A scalar is in every lane.
    pub fn lane(&self, value: Value, lane: usize) -> Id<'w> {
        let lanes = &self.values[&value];
        lanes[lane % lanes.len()]
    }

    pub fn get_all(&self, values: &[Value]) -> Vec<Id<'w>> {
        values.iter().flat_map(|value| &self.values[value]).copied().collect()
    }

    /// The same value. A driver that oversimplifies cannot tell what it is or where it came from. Every
    /// float that does not come from another is veiled, and so is every one that is negated or subtracted.
    pub fn veiled(&self, value: Id<'w>) -> Id<'w> {
        (value.bits() ^ self.veil.resize(value.ty.bits())).read_as(value.ty)
    }

    fn set_all(&mut self, values: &[Value], lanes: &[Id<'w>]) {
        let mut lanes = lanes.iter().copied();
        for value in values.iter().filter(|value| !value.ty().is_buffer()) {
            self.values.insert(*value, lanes.by_ref().take(lane_count(*value)).collect());
        }
    }

    /// Notes that the module is void, and makes up the results so that the translation can end.
    fn refuse(&self, op: Op) -> Vec<Id<'w>> {
        self.kernel.unsupported.set(Some(op));
        let zeros = |value: Value| vec![self.writer.constant(Ty::of(value.ty()), 0); lane_count(value)];
        op.results().into_iter().flat_map(zeros).collect()
    }

    fn statement(&mut self, op: Op) -> Option<Vec<Id<'w>>> {
        let w = self.writer;
        let operands = |f: &Self| f.get_all(&op.operands());
        match op.kind() {
            Kind::Barrier => self.barrier(),
            Kind::NewSums => self.new_sums(op)?,
            Kind::AddProduct => self.add_product(op)?,
            Kind::StoreSums => self.store_sums(op)?,
            Kind::Leave => w.return_if(self.get(op.operand(0))),
            Kind::Report => status::report(w, self.kernel.messages.number(op), &operands(self)),
            Kind::Print => status::print(w, self.kernel.messages, op, &operands(self)),
            _ => return self.expression(op),
        }
        Some(Vec::new())
    }

    fn expression(&mut self, op: Op) -> Option<Vec<Id<'w>>> {
        let w = self.writer;
        Some(match op.kind() {
            Kind::If => w.branch(self.get(op.operand(0)), |is_then| {
                op.blocks().get(usize::from(!is_then)).map_or_else(Vec::new, |side| self.run(*side, &[]))
            }),
            Kind::For => self.counted_loop(op),
            Kind::While => self.while_loop(op),
            Kind::Call => self.call(op)?,
            Kind::Alloc | Kind::Table => self.allocate(op)?,
            Kind::Load | Kind::Store | Kind::Atomic | Kind::Cas => self.access(op)?,
            Kind::ThreadId => vec![interface::position(w, BuiltIn::LocalInvocationId).resize(64)],
            Kind::BlockId => vec![interface::group(w).resize(64)],
            Kind::HasWarps => vec![w.setting(Setting::HasWarps).differs(0)],
            Kind::Failed => {
                let is_first = std::mem::take(&mut self.is_first_look);
                vec![status::has_failed(w, is_first && !op.ancestors().any(|outer| outer.kind().is_loop()))]
            }
            Kind::Shuffle => {
                w.need(Capability::GroupNonUniformShuffle);
                let operands = [w.u32(Scope::Subgroup as u32), self.get(op.operand(0)), self.get(op.operand(1))];
                vec![w.compute(Spv::GroupNonUniformShuffle, Ty::U32, &operands)]
            }
            _ => self.arithmetic(op)?,
        })
    }

    fn counted_loop(&mut self, op: Op) -> Vec<Id<'w>> {
        let (w, body, inits) = (self.writer, op.block(0), self.get_all(&op.operands()[3..]));
        let unroll = op.attr(UNROLL).map(|count| count.as_i64() as u32);
        let known = op.operand(1).as_int().and_then(|trips| u32::try_from(trips).ok());
        if let Some(trips) = known.filter(|trips| Some(*trips) <= unroll) {
            let once =
                |carried, count: u32| self.run(body, &[vec![w.constant(Ty::U64, count.into())], carried].concat());
            return (0..trips).fold(inits, once);
        }
        // Drivers analyse narrow counters better.
        let trips = known.map_or(self.get(op.operand(1)), |trips| w.u32(trips));
        let cycle = w.cycle(&[vec![w.constant(trips.ty, 0)], inits].concat(), unroll);
        let (counter, carried) = (cycle.carried[0], &cycle.carried[1..]);
        cycle.test(counter.compare(if known.is_some() { Spv::ULessThan } else { Spv::SLessThan }, trips));
        let next = self.run(body, &[&[counter.resize(64)], carried].concat());
        cycle.close(&[vec![counter + 1], next].concat());
        carried.to_vec()
    }

    fn while_loop(&mut self, op: Op) -> Vec<Id<'w>> {
        let cycle = self.writer.cycle(&self.get_all(&op.operands()), None);
        let mut passed = self.run(op.block(0), &cycle.carried);
        cycle.test(passed.remove(0));
        cycle.close(&self.run(op.block(1), &passed));
        passed
    }

    /// Library functions take and return scalars.
    fn call(&self, op: Op) -> Option<Vec<Id<'w>>> {
        let (w, callee) = (self.writer, self.kernel.functions.iter().find(|callee| callee.symbol() == op.callee())?);
        let types: Vec<_> = op.result_types().into_iter().map(Ty::of).collect();
        let members: Vec<_> = types.iter().map(|ty| w.ty(*ty)).collect();
        let result = if let [only] = types[..] { only } else { Ty::Other(w.tuple(members)) };
        let returned = w.call(&format!("@{}", op.callee()), result, &self.get_all(&op.operands()), |parameters| {
            Some(match Function::new(w, self.kernel).run(callee.block(0), parameters)[..] {
                [only] => only,
                ref several => w.compute(Spv::CompositeConstruct, result, several),
            })
        });
        let part = |(position, ty)| if result == ty { returned } else { returned.part(position, ty) };
        Some((0..).zip(types).map(part).collect())
    }

    fn barrier(&self) {
        let mut semantics = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::WORKGROUP_MEMORY;
        semantics.set(MemorySemantics::UNIFORM_MEMORY, !self.kernel.exchanged.is_empty());
        semantics.set(MemorySemantics::MAKE_AVAILABLE | MemorySemantics::MAKE_VISIBLE, self.writer.factors().is_some());
        let operands = [Scope::Workgroup as u32, Scope::Workgroup as u32, semantics.bits()];
        self.writer.effect(Spv::ControlBarrier, operands.map(|word| self.writer.u32(word).operand()).into());
    }
}

fn lane_count(value: Value) -> usize {
    value.ty().as_vector().map_or(1, |(_, lanes)| lanes)
}
