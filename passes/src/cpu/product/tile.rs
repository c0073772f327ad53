//! The innermost loop of a product: a few rows of a few vectors of cells, all in registers.

use hetc_dialects::par::Address;
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Kind, Type, Value};

use super::packed::{Packed, Span};
use crate::contraction::Contraction;
use crate::tuning::{CPU_TILE_VECTORS, Tuning};

#[derive(Clone, Copy)]
pub struct Tile<'a> {
    contraction: &'a Contraction,
    rows: i64,
    vectors: i64,
    lanes: i64,
}

impl<'a> Tile<'a> {
    /// The cells take three quarters of the registers, and the operands the rest.
    pub fn new(contraction: &'a Contraction, vector_bytes: i64, tuning: &Tuning) -> Self {
        let registers = if cfg!(target_arch = "x86_64") && vector_bytes < 64 { 16 } else { 32 };
        let (vectors, element) = (tuning.get(&CPU_TILE_VECTORS), contraction.accumulator_type().bytes() as i64);
        Self { contraction, rows: registers * 3 / 4 / vectors, vectors, lanes: vector_bytes / element }
    }

    /// Along i and j.
    pub fn cells(self) -> [i64; 2] {
        [self.rows, self.vectors * self.lanes]
    }

    /// Reduces one panel of each operand into the totals, which the first stage only writes. `home` gives the place
    /// of a row and column's total.
    pub fn run(
        self,
        b: Builder,
        operands: &[Packed; 2],
        panels: [Value; 2],
        steps: Span,
        is_first_stage: Value,
        home: impl Fn(Builder, Value, Value) -> Address,
    ) {
        let homes: Vec<_> = (0..self.rows * self.vectors)
            .map(|at| home(b, b.i64(at / self.vectors), b.i64(at % self.vectors * self.lanes)))
            .collect();
        for home in &homes {
            let bytes = b.i64(self.contraction.accumulator_type().bytes() as i64);
            b.effect(Kind::Prefetch, &[home.buffer, b.times(b.linearize(&home.indices, &home.shape), bytes)]);
        }
        let cells = self.accumulate(b, operands, panels, steps);
        let reductions = self.contraction.rows.inner.reductions();
        b.branch(is_first_stage, |b, is_first| {
            for (cell, home) in cells.iter().zip(&homes) {
                let total =
                    if is_first { *cell } else { b.combine(&reductions, &[b.load(home, cell.ty())], &[*cell])[0] };
                b.store(total, home);
            }
            Vec::new()
        });
    }

    fn accumulate(self, b: Builder, [left, right]: &[Packed; 2], panels: [Value; 2], steps: Span) -> Vec<Value> {
        let (contraction, lanes) = (self.contraction, self.lanes as usize);
        let cells = vec![b.broadcast(contraction.neutral(b), lanes); (self.rows * self.vectors) as usize];
        let each = b.for_(steps.count, &cells, |b, step, cells| {
            let step = b.plus(steps.first, step);
            let ty = Type::vector(contraction.operand_type(1), lanes);
            let load = |vector| b.load(&right.address(panels[1], step, b.i64(vector * self.lanes)), ty);
            let across: Vec<_> = (0..self.vectors).map(load).collect();
            let mut next = Vec::new();
            for (row, cells) in (0..).zip(cells.chunks(across.len())) {
                let scalar = b.load(&left.address(panels[0], step, b.i64(row)), contraction.operand_type(0));
                let down = b.broadcast(scalar, lanes);
                next.extend(
                    cells.iter().zip(&across).map(|(cell, across)| contraction.step(b, *cell, [down, *across])),
                );
            }
            next
        });
        each.op().set_attr(UNROLL, Attr::i64(2));
        each.op().results()
    }
}
