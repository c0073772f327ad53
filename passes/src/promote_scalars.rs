//! `promote-scalars`: turns variables into SSA values, and small arrays of constants into tables.
//!
//! A *cell* is one scalar of a buffer that is only ever loaded and stored at constant indices: a variable, a
//! flag, or part of a struct or a small array. A branch or a loop that stores a cell gains a result for it.

pub mod mentions;

use std::collections::HashMap;

use hetc_dialects::par::{Access, constant_bytes, source_name};
use hetc_dialects::{Attr, Block, Builder, Kind, Module, Op, Type, Value};
use indexmap::IndexSet;

use crate::analysis::effects::dominates;
use crate::{Options, Outcome, marks};

const MAX_TABLE_BYTES: u64 = 512;

pub fn run(module: Module, _: &Options) -> Outcome {
    for function in module.items(Kind::Func) {
        promote_in(function);
        function.descendants().into_iter().filter(|op| op.kind() == Kind::Alloc).for_each(|op| _ = make_table(op));
    }
    Ok(())
}

/// A small array that gets constants, and from then on is only read, is as good as a `const`.
fn make_table(alloc: Op) -> Option<()> {
    let (buffer, size) = (alloc.result(0), constant_bytes(alloc).filter(|size| *size <= MAX_TABLE_BYTES)?);
    let (loads, others): (Vec<_>, Vec<_>) = buffer.users().into_iter().partition(|op| op.kind() == Kind::Load);
    let is_filling =
        |op: &Op| op.kind() == Kind::Store && op.parent_block() == alloc.parent_block() && op.operand(0).is_constant();
    (!loads.is_empty() && !others.is_empty() && !alloc.has("shared") && others.iter().all(is_filling)).then_some(())?;
    let later = std::iter::successors(alloc.next(), |op| op.next());
    let stores: Vec<_> = later.filter(|op| others.contains(op)).take(others.len()).collect();
    let last = *stores.last()?;
    loads.iter().all(|load| dominates(last, *load)).then_some(())?;
    let mut bytes = vec![0; size as usize];
    for store in &stores {
        let (cell, bits) = (Cell::of(*store)?, store.operand(0).defined_by(Kind::Constant)?.get("value").try_bits()?);
        let (width, bits) = (cell.ty.bytes() as usize, if cell.ty == Type::bool() { bits & 1 } else { bits });
        bytes
            .chunks_exact_mut(width)
            .nth(cell.position.try_into().ok()?)?
            .copy_from_slice(&bits.to_le_bytes()[..width]);
    }
    stores.into_iter().for_each(Op::erase);
    let attrs = [("title", Attr::string(&source_name(buffer))), ("bytes", Attr::bytes(&bytes))];
    alloc.replace_with(&[Builder::before(alloc).value(Kind::Table, &[], Type::buffer(), &attrs)]);
    Some(())
}

/// Returns whether any buffer was promoted.
pub fn promote_in(function: Op) -> bool {
    let buffers = function.descendants().into_iter().filter(|op| op.kind() == Kind::Alloc).map(|op| op.result(0));
    let buffers: IndexSet<_> = buffers.filter(|buffer| is_promotable(*buffer)).collect();
    promote(&buffers, &function.block(0).ops());
    !buffers.is_empty()
}

/// Promotes buffers whose every use is in `ops`, consecutive operations of one block.
pub fn promote(buffers: &IndexSet<Value>, ops: &[Op]) {
    Promotion { buffers, current: HashMap::new() }.visit(ops);
    buffers.iter().filter_map(|buffer| buffer.definition()).for_each(Op::erase);
}

fn is_promotable(buffer: Value) -> bool {
    let is_concurrent =
        |outer: Op| matches!(outer.kind(), Kind::Kernel | Kind::ParFor) && !buffer.is_defined_inside(outer);
    let is_plain = |op: Op| Cell::of(op).is_some() && (op.kind() == Kind::Load || !op.ancestors().any(is_concurrent));
    buffer.definition().is_some_and(|alloc| !alloc.has("shared")) && buffer.users().into_iter().all(is_plain)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Cell {
    buffer: Value,
    position: i64,
    ty: Type,
}

impl Cell {
    fn of(op: Op) -> Option<Self> {
        let access = Access::of(op).filter(|_| matches!(op.kind(), Kind::Load | Kind::Store))?;
        let step = |sum: i64, (index, size): (&Value, &Value)| {
            Some(sum.wrapping_mul(size.as_int()?).wrapping_add(index.as_int()?))
        };
        let position = access.address.indices.iter().zip(&access.address.shape).try_fold(0, step)?;
        Some(Self { buffer: access.buffer(), position, ty: access.ty })
    }
}

struct Promotion<'a> {
    buffers: &'a IndexSet<Value>,
    /// A cell with no entry is still zero.
    current: HashMap<Cell, Value>,
}

impl Promotion<'_> {
    fn visit(&mut self, ops: &[Op]) {
        for op in ops.iter().copied() {
            match (op.kind(), self.cell(op)) {
                (Kind::Load, Some(cell)) => op.replace_with(&self.read(op, &[cell])),
                (Kind::Store, Some(cell)) => {
                    self.current.insert(cell, op.operand(0));
                    op.erase();
                }
                (Kind::If, _) => self.branch(op),
                (Kind::For | Kind::While, _) => self.repetition(op),
                _ => op.blocks().into_iter().for_each(|block| self.visit(&block.ops())),
            }
        }
    }

    fn branch(&mut self, op: Op) {
        let cells = self.stored_in(op);
        let before = self.read(op, &cells);
        for block in op.blocks() {
            self.write(&cells, &before);
            self.visit_and_yield(block, &cells);
        }
        self.finish(op, &cells, &[]);
    }

    fn repetition(&mut self, op: Op) {
        let cells = self.stored_in(op);
        let inits = self.read(op, &cells);
        if op.has(marks::SOURCE_LOOP) && !cells.is_empty() {
            let accesses: Vec<_> = op.descendants().into_iter().filter_map(|it| Some((self.cell(it)?, it))).collect();
            let of_cell = |cell: &Cell| accesses.iter().filter(|it| it.0 == *cell).map(|it| it.1).collect();
            mentions::record(op, cells.iter().map(of_cell));
        }
        for block in op.blocks() {
            self.write(&cells, &cells.iter().map(|cell| block.add_argument(cell.ty)).collect::<Vec<_>>());
            self.visit_and_yield(block, &cells);
        }
        if (op.kind() == Kind::For || op.has(marks::SOURCE_LOOP)) && !cells.is_empty() {
            let mut names = op.attr(marks::VARIABLES).map(Attr::as_strings).unwrap_or_default();
            names.resize(op.result_count(), String::new());
            names.extend(cells.iter().map(|cell| source_name(cell.buffer)));
            op.set_attr(marks::VARIABLES, Attr::strings(names));
        }
        self.finish(op, &cells, &inits);
    }

    fn visit_and_yield(&mut self, block: Block, cells: &[Cell]) {
        self.visit(&block.ops());
        let end = block.terminator();
        end.set_operands(&[end.operands(), self.read(end, cells)].concat());
    }

    fn finish(&mut self, op: Op, cells: &[Cell], inits: &[Value]) {
        if !cells.is_empty() {
            let types: Vec<_> = cells.iter().map(|cell| cell.ty).collect();
            self.write(cells, &op.extend(inits, &types).results()[op.result_count()..]);
        }
    }

    fn cell(&self, op: Op) -> Option<Cell> {
        Access::of(op).filter(|access| self.buffers.contains(&access.buffer())).and_then(|_| Cell::of(op))
    }

    /// The cells from outside `op` that it stores.
    fn stored_in(&self, op: Op) -> Vec<Cell> {
        let stores = op.descendants().into_iter().filter(|op| op.kind() == Kind::Store);
        let cells: IndexSet<_> = stores.filter_map(|store| self.cell(store)).collect();
        cells.into_iter().filter(|cell| !cell.buffer.is_defined_inside(op)).collect()
    }

    fn read(&self, at: Op, cells: &[Cell]) -> Vec<Value> {
        cells
            .iter()
            .map(|cell| self.current.get(cell).copied().unwrap_or_else(|| Builder::before(at).zero(cell.ty)))
            .collect()
    }

    fn write(&mut self, cells: &[Cell], values: &[Value]) {
        self.current.extend(cells.iter().copied().zip(values.iter().copied()));
    }
}
