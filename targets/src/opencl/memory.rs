//! Buffers, each seen as one array for every type that it is accessed as, and their loads and stores.

use hetc_dialects::par::{Access, Address, constant_bytes, source_name};
use hetc_dialects::{Kind, Loop, Op, Value};
use indexmap::{IndexMap, IndexSet};

use super::expression::Expression;
use super::function::Function;
use super::types::{CType, Lane};
use super::{Result, unsupported};
use crate::kernels::holds;

/// The most bytes that an `aligned` vector is aligned to.
pub const ALIGNMENT: usize = 16;

pub struct Memory {
    /// The address space, after `const` if nothing writes to it.
    pub space: &'static str,
    /// Each array's name, with the type of its elements. Only a table's may differ from the type accessed.
    pub arrays: IndexMap<Lane, Expression>,
}

/// One element of an array.
pub struct Place {
    pub space: &'static str,
    pub element: Expression,
}

impl Function<'_, '_> {
    pub(super) fn buffer_parameter(&mut self, buffer: Value, kernel: Op) -> String {
        let (name, lanes) = (self.names.local(&source_name(buffer), "buffer"), accessed_types(buffer));
        let is_written = accesses(buffer).any(|access| access.writes());
        let space = if is_written { "__global" } else { "const __global" };
        // A compiler may move accesses to a `restrict` buffer across a barrier.
        let restrict = if is_written && holds(kernel, Kind::Barrier) { "" } else { "restrict " };
        let mut array = |&lane: &Lane| {
            if lanes.len() == 1 {
                return (lane, Expression::name(&name, lane));
            }
            let view = self.names.local(&format!("{name}_{lane}"), "view");
            self.prologue.push(format!("{space} {lane} *{view} = {name};"));
            (lane, Expression::name(&view, lane))
        };
        let arrays = lanes.iter().map(&mut array).collect();
        self.memories.insert(buffer, Memory { space, arrays });
        let element = if lanes.len() == 1 { lanes[0].to_string() } else { "void".into() };
        format!("{space} {element} *{restrict}{name}")
    }

    /// Memory that is accessed as several types is a union.
    pub(super) fn allocate(&mut self, op: Op) -> Result {
        let (buffer, lanes) = (op.result(0), accessed_types(op.result(0)));
        let bytes = constant_bytes(op).ok_or_else(|| unsupported(op))?.max(1) as usize;
        let Some(widest) = lanes.iter().map(|lane| lane.bytes()).max() else { return Ok(()) };
        let name = self.names.local(&source_name(buffer), "array");
        let array =
            |lane: Lane, name: &str| format!("{lane} {name}[{}]", bytes.next_multiple_of(widest) / lane.bytes());
        let (declaration, zeros, arrays) = if lanes.len() == 1 {
            (array(lanes[0], &name), "{0}", IndexMap::from([(lanes[0], Expression::name(&name, lanes[0]))]))
        } else {
            let members: Vec<_> = lanes.iter().map(|&lane| array(lane, &format!("{lane}s"))).collect();
            let arrays = lanes.iter().map(|&lane| (lane, Expression::name(&format!("{name}.{lane}s"), lane)));
            (format!("union {{ {}; }} {name}", members.join("; ")), "{{0}}", arrays.collect())
        };
        let declaration = declaration + &alignment(buffer);
        match op.has("shared") {
            true if may_become_scalars(buffer) => self.prologue.push(format!("volatile __local {declaration};")),
            true => self.prologue.push(format!("__local {declaration};")),
            false => self.line(format!("{declaration} = {zeros};")),
        }
        self.memories.insert(buffer, Memory { space: if op.has("shared") { "__local" } else { "__private" }, arrays });
        Ok(())
    }

    pub(super) fn access(&mut self, op: Op) -> Result {
        let access = Access::of(op).ok_or_else(|| unsupported(op))?;
        let ty = CType::of(access.ty);
        let memory = self.memories.get(&access.buffer()).ok_or_else(|| unsupported(op))?;
        let (space, array) = (memory.space, memory.arrays[&ty.lane.stored()].clone());
        let mut position = self.position(&access.address);
        if ty.lanes * ty.lane.bytes() > ALIGNMENT && !position.is_atom() {
            position = self.temporary(&position);
        }
        let place = Place { space, element: array.postfix(&format!("[{position}]"), array.ty) };
        match op.kind() {
            Kind::Load => {
                let mut value = place.load(ty.lanes, op.has("aligned"));
                if array.ty.lane != ty.lane.stored() {
                    value = Expression::call(&format!("as_{ty}"), &[value], ty);
                } else if ty.lane == Lane::Bool {
                    value = value.to(Lane::Bool);
                }
                value.reads_memory = true;
                self.define(op.result(0), value);
            }
            Kind::Store => self.store(op, &place, ty),
            _ => self.atomic(op, &place)?,
        }
        Ok(())
    }

    fn store(&mut self, op: Op, place: &Place, ty: CType) {
        if ty.lanes == 1 {
            let value = self.assigned(op.operand(0));
            return self.effect(format!("{} = {value};", place.element));
        }
        if !op.has("aligned") {
            let value = self.get(op.operand(0));
            return self.effect(format!("vstore{}({value}, 0, &{});", ty.lanes, place.element));
        }
        let pieces = place.aligned_pieces(ty.lanes);
        let value = if pieces.len() == 1 { self.get(op.operand(0)) } else { self.atom(op.operand(0)) };
        for (first, piece) in (0..).step_by(pieces[0].ty.lanes).zip(&pieces) {
            let lanes: String = (first..first + piece.ty.lanes).map(|lane| format!("{lane:x}")).collect();
            let part = if pieces.len() == 1 { value.clone() } else { value.postfix(&format!(".s{lanes}"), piece.ty) };
            self.effect(format!("{piece} = {part};"));
        }
    }

    /// Every index is within its size, so nothing here overflows.
    fn position(&mut self, address: &Address) -> Expression {
        let (long, mut position) = (Lane::Signed(64), None::<Expression>);
        for (&index, &size) in address.indices.iter().zip(&address.shape) {
            let row = position.map(|position| {
                let size = self.get(size);
                position.infix("*", &if position.is_literal() { size } else { size.implicitly(long) }, long)
            });
            position = match (row, index.as_int() == Some(0)) {
                (row, true) => row,
                (None, false) => Some(self.get(index)),
                (Some(row), false) => Some(row.infix("+", &self.get(index).implicitly(long), long)),
            };
        }
        position.unwrap_or(Expression::constant(long, 0)).implicitly(long)
    }
}

impl Place {
    fn load(&self, lanes: usize, is_aligned: bool) -> Expression {
        let ty = self.element.ty.lane.times(lanes);
        if lanes == 1 {
            return self.element.clone();
        }
        if !is_aligned {
            let arguments = [Expression::constant(Lane::Signed(32), 0), self.element.prefix("&", ty)];
            return Expression::call(&format!("vload{lanes}"), &arguments, ty);
        }
        match &self.aligned_pieces(lanes)[..] {
            [whole] => whole.clone(),
            pieces => Expression::vector(pieces, ty),
        }
    }

    /// The vectors that start here, each of which is aligned to its size. `vload` would move one scalar at a time.
    fn aligned_pieces(&self, lanes: usize) -> Vec<Expression> {
        let lane = self.element.ty.lane;
        let piece = lane.times(lanes.min(ALIGNMENT / lane.bytes()));
        let pointer = self.element.prefix(&format!("({} {piece} *)&", self.space), piece);
        match lanes / piece.lanes {
            1 => vec![pointer.prefix("*", piece)],
            count => (0..count).map(|index| pointer.postfix(&format!("[{index}]"), piece)).collect(),
        }
    }
}

fn accesses(buffer: Value) -> impl Iterator<Item = Access> {
    buffer.users().into_iter().filter_map(Access::of)
}

pub fn accessed_types(buffer: Value) -> IndexSet<Lane> {
    accesses(buffer).map(|access| Lane::of(access.ty).stored()).collect()
}

/// Whether a compiler might resolve every access to a fixed element. LLVM then takes a shared array for a thread's
/// own variables, on a device that has only one address space, unless the array is `volatile`.
fn may_become_scalars(buffer: Value) -> bool {
    let is_plain =
        |access: &Access| matches!(access.op.kind(), Kind::Load | Kind::Store) && access.ty == access.ty.lane();
    let mut pending: IndexSet<Value> = accesses(buffer).flat_map(|access| access.address.indices).collect();
    let mut next = 0;
    while let Some(value) = pending.get_index(next) {
        match value.definition() {
            Some(op) if op.kind().is_pure() => pending.extend(op.operands()),
            _ if Loop::counting(*value).is_some() => {}
            _ => return false,
        }
        next += 1;
    }
    accesses(buffer).all(|access| is_plain(&access))
}

pub fn alignment(buffer: Value) -> String {
    let has_vectors = accesses(buffer).any(|access| access.op.has("aligned"));
    if has_vectors { format!(" __attribute__((aligned({ALIGNMENT})))") } else { String::new() }
}
