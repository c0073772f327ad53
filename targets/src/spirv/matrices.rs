//! Cooperative matrices. Their shape and the size of a subgroup are specialisation constants, so each subgroup keeps
//! its part of a tile in an array of matrices, and the driver unrolls the loops over it.

use hetc_abi::shader::{Dimension, Factors};
use hetc_dialects::plan::group_size;
use hetc_dialects::{Op, Value};
use rspirv::spirv::{
    BuiltIn, Capability, CooperativeMatrixLayout as Layout, CooperativeMatrixOperands as Signs,
    CooperativeMatrixUse as Use, FPEncoding, MemoryAccess, Op as Spv, Scope, StorageClass,
};

use super::function::Function;
use super::interface;
use super::memory::Memory;
use super::place::Place;
use super::value::{Id, Ty};
use super::writer::{Declaration, Writer};

/// One subgroup's part of a tile. Arrays of two are for rows and columns.
#[derive(Clone, Copy)]
pub struct Sums<'w> {
    matrices: Matrices<'w>,
    counts: [Id<'w>; 2],
    corner: [Id<'w>; 2],
}

/// An array of them.
#[derive(Clone, Copy)]
struct Matrices<'w> {
    variable: Id<'w>,
    ty: Ty,
}

impl<'w> Function<'w> {
    pub fn new_sums(&mut self, op: Op) -> Option<()> {
        let (w, factors) = (self.writer, self.writer.factors()?);
        let [rows, columns, across] = ["rows", "columns", "across"].map(|name| op.get(name).as_i64() as u32);
        let rows_per_lane = w.u32(rows * across / group_size(op.parent()?) as u32);
        let cells = [w.derive(Spv::IMul, rows_per_lane, w.dimension(Dimension::Subgroup)), w.u32(columns / across)];
        let counts = [0, 1].map(|side| w.derive(Spv::UDiv, cells[side], extent(w, side)));
        w.need(Capability::GroupNonUniform);
        let subgroup = interface::input(w, BuiltIn::SubgroupId, Ty::U32);
        let corner = [subgroup / w.u32(across) * cells[0], subgroup.binary(Spv::UMod, w.u32(across)) * cells[1]];

        let (count, [_, scalar]) = (w.derive(Spv::IMul, counts[0], counts[1]), components(w, factors));
        let matrices = Matrices::new(matrix(w, factors, Use::MatrixAccumulatorKHR), count);
        let zero = w.u32(0).convert(Spv::Bitcast, scalar);
        w.unrolled(count, |at| matrices.at(at).store(w.compute(Spv::CompositeConstruct, matrices.ty, &[zero])));
        self.buffers.insert(op.result(0), Memory::Sums(Sums { matrices, counts, corner }));
        Some(())
    }

    pub fn add_product(&self, op: Op) -> Option<()> {
        let (w, factors, sums) = (self.writer, self.writer.factors()?, self.sums(op.operand(0))?);
        let (memory, depth) = (self.shared_array(op.operand(1))?, w.dimension(Dimension::Depth));
        let [starts, pitches] = ["starts", "pitches"].map(|name| op.get(name).as_i64s());
        let types = [Use::MatrixAKHR, Use::MatrixBKHR].map(|role| matrix(w, factors, role));
        let bytes = if matches!(factors, Factors::S8 | Factors::U8) { 1 } else { 2 };
        let load = |side: usize, number: Id<'w>, part: Id<'w>| {
            let (is_along_depth, pitch) = (op.get("along_depth").as_bools()[side], pitches[side] as u64);
            let mut place = [part * depth, sums.corner[side] + number * extent(w, side)];
            place.rotate_left(is_along_depth.into());
            let (start, stride) = memory.rows(place[0] * pitch + place[1] * bytes + starts[side] as u64, pitch);
            let layout = if is_along_depth == (side == 0) { Layout::RowMajorKHR } else { Layout::ColumnMajorKHR };
            let operands = [start, w.u32(layout as u32), stride].map(|id| id.operand());
            let manner = MemoryAccess::NON_PRIVATE_POINTER.into();
            w.compute_with(Spv::CooperativeMatrixLoadKHR, types[side], [&operands[..], &[manner]].concat())
        };
        let signs = (factors == Factors::S8).then(|| Signs::all().difference(Signs::SATURATING_ACCUMULATION_KHR));
        let right = Matrices::new(types[1], sums.counts[1]);
        // lavapipe takes a minute to compile a whole stage in a line, so from it this count is veiled.
        let parts = self.veiled(w.derive(Spv::UDiv, w.u32(op.get("depth").as_i64() as u32), depth));
        w.unrolled(parts, |part| {
            w.unrolled(sums.counts[1], |column| right.at(column).store(load(1, column, part)));
            w.unrolled(sums.counts[0], |row| {
                let left = load(0, row, part);
                w.unrolled(sums.counts[1], |column| {
                    let sum = sums.at(row, column);
                    let inputs = [left, right.at(column).load(), sum.load()].map(|id| id.operand());
                    let operands = inputs.into_iter().chain(signs.map(Into::into)).collect();
                    sum.store(w.compute_with(Spv::CooperativeMatrixMulAddKHR, sums.matrices.ty, operands));
                });
            });
        });
        Some(())
    }

    pub fn store_sums(&self, op: Op) -> Option<()> {
        let (w, sums, memory) = (self.writer, self.sums(op.operand(0))?, self.shared_array(op.operand(1))?);
        let [rows, pitch] = ["rows", "pitch"].map(|name| op.get(name).as_i64() as u64);
        w.unrolled(sums.counts[0], |row| {
            let top = sums.corner[0] + row * extent(w, 0) - self.get(op.operand(2)).resize(32);
            let store = |column: Id<'w>| {
                let (start, stride) = memory.rows(top * pitch + (sums.corner[1] + column * extent(w, 1)) * 4, pitch);
                let operands = [start, sums.at(row, column).load(), w.u32(Layout::RowMajorKHR as u32), stride];
                let operands = operands.iter().map(Id::operand).chain([MemoryAccess::NON_PRIVATE_POINTER.into()]);
                w.effect(Spv::CooperativeMatrixStoreKHR, operands.collect());
            };
            w.when(top.below(rows), || w.unrolled(sums.counts[1], store));
        });
        Some(())
    }

    fn sums(&self, buffer: Value) -> Option<Sums<'w>> {
        if let Memory::Sums(sums) = self.buffers.get(&buffer)? { Some(*sums) } else { None }
    }
}

impl<'w> Sums<'w> {
    fn at(&self, row: Id<'w>, column: Id<'w>) -> Place<'w> {
        self.matrices.at(row * self.counts[1] + column)
    }
}

impl<'w> Matrices<'w> {
    fn new(ty: Ty, count: Id<'w>) -> Self {
        let w = count.writer;
        Self { variable: w.id(w.variable(StorageClass::Function, w.array(ty, count)), Ty::Void), ty }
    }

    fn at(self, position: Id<'w>) -> Place<'w> {
        Place::within(StorageClass::Function, self.variable.word, &[position], self.ty)
    }
}

/// The rows or the columns of one matrix of sums.
fn extent(w: &Writer, side: usize) -> Id<'_> {
    w.dimension([Dimension::Rows, Dimension::Columns][side])
}

fn matrix(w: &Writer, factors: Factors, role: Use) -> Ty {
    Ty::Other(w.once(Declaration::Matrix(role), || {
        let ([factor, sum], depth) = (components(w, factors), w.dimension(Dimension::Depth));
        let (component, rows, columns) = match role {
            Use::MatrixAKHR => (factor, extent(w, 0), depth),
            Use::MatrixBKHR => (factor, depth, extent(w, 1)),
            Use::MatrixAccumulatorKHR => (sum, extent(w, 0), extent(w, 1)),
        };
        let (component, scope, role) = (w.ty(component), w.u32(Scope::Subgroup as u32), w.u32(role as u32));
        w.build(|it| it.type_cooperative_matrix_khr(component, scope.word, rows.word, columns.word, role.word))
    }))
}

/// The types of a factor and of a sum.
fn components(w: &Writer, factors: Factors) -> [Ty; 2] {
    match factors {
        Factors::F16 => [Ty::Float(16), Ty::Float(32)],
        Factors::Bf16 => {
            w.need(Capability::BFloat16TypeKHR);
            w.need(Capability::BFloat16CooperativeMatrixKHR);
            [Ty::Other(w.build(|it| it.type_float(16, Some(FPEncoding::BFloat16KHR)))), Ty::Float(32)]
        }
        Factors::S8 => {
            w.need(Capability::Int8);
            [8, 32].map(|bits| Ty::Other(w.build(|it| it.type_int(bits, 1))))
        }
        Factors::U8 => [Ty::Int(8), Ty::U32],
    }
}
