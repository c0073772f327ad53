//! Recognises a loop over k whose every step updates each cell (i, j) of some square tables from the cell itself and
//! from (i, k) and (k, j), in place.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};
use indexmap::IndexMap;

use crate::analysis::effects::{is_unconditional, same_value, same_values, written_buffers};
use crate::analysis::facts::Facts;
use crate::analysis::linear::{Linear, Ranges};
use crate::marks;

const MAX_OPERATIONS: usize = 64;

pub struct Sweep {
    /// Over k, then the outer and the inner loop of a step. A cell's *position* is its counters in those two.
    loops: [Loop; 3],
    pub tables: Vec<Table>,
    /// For each access to a table, which that is, and what it reads there unless that is the cell itself.
    accesses: IndexMap<Op, (usize, Option<Operand>)>,
    /// An index less its counter.
    offset: Linear,
}

pub struct Table {
    store: Access,
    /// Whether the inner loop goes down a column.
    is_transposed: bool,
}

/// The element of a table whose position is the cell's on one `side`, and k on the other.
#[derive(Clone, Copy)]
pub struct Operand {
    pub table: usize,
    pub side: usize,
    /// Whether it is read before the inner loop, which therefore has not changed it yet.
    pub is_early: bool,
}

impl Sweep {
    pub fn of(steps: Loop) -> Option<Self> {
        let (op, ranges) = (steps.op(), Ranges::default());
        let ops = op.with_descendants();
        let loops: [Loop; 3] = ops.iter().filter_map(|op| Loop::of(*op)).collect::<Vec<_>>().try_into().ok()?;
        let is_plain = |op: &Op| {
            op.kind().is_pure() || matches!(op.kind(), Kind::For | Kind::If | Kind::Yield | Kind::Load | Kind::Store)
        };
        let is_square = |each: &Loop| {
            let is_free = !each.op().has(marks::IN_ORDER) && !each.op().has(marks::PROMISED);
            is_free && each.op().result_count() == 0 && same_value(each.trips()[0], steps.trips()[0])
        };
        let inner = loops[2].op();
        let is_nest = loops[1].op().contains(inner) && loops.iter().all(is_square);
        (is_nest && ops.len() <= MAX_OPERATIONS && ops.iter().all(is_plain)).then_some(())?;

        let (written, mut offset) = (written_buffers(op), None::<Linear>);
        // Which loop's variable an index is.
        let mut level = |index: Value| {
            let form = ranges.expansion(index);
            let level = loops.iter().position(|each| form.coefficient(each.counters()[0]) == 1)?;
            let rest = form.plus(&Linear::atom(loops[level].counters()[0]), -1);
            let is_fixed = rest.terms.iter().all(|term| !term.0.is_defined_inside(op));
            let gap = rest.clone().plus(offset.get_or_insert(rest), -1);
            (is_fixed && gap.as_constant() == Some(0)).then_some(level)
        };
        let (mut tables, mut accesses) = (Vec::new(), IndexMap::new());
        for buffer in written {
            let own: Vec<_> = Access::within(op).into_iter().filter(|access| access.buffer() == buffer).collect();
            let first_store = own.iter().position(Access::writes)?;
            let store = own[first_store].clone();
            let is_transposed = level(*store.address.indices.first()?)? == 2;
            for (at, access) in own.iter().enumerate() {
                let &[row, column] = &access.address.indices[..] else { return None };
                let operand = |side| Operand { table: tables.len(), side, is_early: !inner.contains(access.op) };
                // An operand may be the cell itself, so it must be read before that changes.
                let operand = match if is_transposed { [column, row] } else { [row, column] }.map(&mut level) {
                    [Some(1), Some(2)] => None,
                    [Some(1), Some(0)] if at < first_store => Some(operand(0)),
                    [Some(0), Some(2)] if at < first_store => Some(operand(1)),
                    _ => return None,
                };
                (access.ty == store.ty && same_values(&access.address.shape, &store.address.shape)).then_some(())?;
                accesses.insert(access.op, (tables.len(), operand));
            }
            tables.push(Table { store, is_transposed });
        }
        let sweep = Self { loops, tables, accesses, offset: offset? };
        (sweep.operands().next().is_some() && sweep.has_all_cells()).then_some(sweep)
    }

    pub fn operands(&self) -> impl Iterator<Item = Operand> {
        self.accesses.values().filter_map(|(_, operand)| *operand)
    }

    /// Where each table has the cell.
    pub fn addresses(&self, b: Builder, position: [Value; 2]) -> Vec<Address> {
        let [outer, inner] = position.map(|counter| b.plus(counter, self.offset.evaluate(b)));
        let address = |table: &Table| Address {
            indices: if table.is_transposed { vec![inner, outer] } else { vec![outer, inner] },
            ..table.store.address.clone()
        };
        self.tables.iter().map(address).collect()
    }

    pub fn load(&self, b: Builder, position: [Value; 2]) -> Vec<Value> {
        let addresses = self.addresses(b, position);
        addresses.iter().zip(&self.tables).map(|(address, table)| b.load(address, table.ty())).collect()
    }

    /// What step k makes of a cell's values. It passes through variables, which the caller promotes.
    pub fn step(
        &self,
        b: Builder,
        k: Value,
        position: [Value; 2],
        values: &[Value],
        fetch: impl Fn(Operand) -> Value,
    ) -> Vec<Value> {
        let cells: Vec<_> = values.iter().map(|value| Address::sole(b.alloc("", &[], value.ty().bytes()))).collect();
        values.iter().zip(&cells).for_each(|(value, cell)| _ = b.store(*value, cell));
        let fetched: Vec<_> = self.accesses.values().map(|(_, operand)| operand.map(&fetch)).collect();
        let (old, mut loops) = (self.loops[0].op(), Vec::new());
        let copy = b.clone_op(old, &mut Mapping::default());
        for (old, new) in old.with_descendants().into_iter().zip(copy.with_descendants()) {
            loops.extend(Loop::of(new));
            let Some((at, _, (table, _))) = self.accesses.get_full(&old) else { continue };
            match fetched[at] {
                Some(value) => new.replace_with(&[value]),
                None => Access::of(new).into_iter().for_each(|access| access.redirect(&cells[*table])),
            }
        }
        for (each, counter) in loops.into_iter().zip([k, position[0], position[1]]) {
            Builder::before(each.op()).absorb_block(each.body(), &[counter]);
            each.op().erase();
        }
        cells.iter().zip(values).map(|(cell, like)| b.load(cell, like.ty())).collect()
    }

    /// Whether every cell exists, even if tests keep the source from touching it.
    fn has_all_cells(&self) -> bool {
        let (steps, end) = (self.loops[0], self.loops[0].body().terminator());
        self.tables.iter().enumerate().all(|(number, table)| {
            let is_sure =
                |(op, role): (&Op, &(usize, Option<Operand>))| role.0 == number && is_unconditional(*op, steps.op());
            let fits = |size: &Value| {
                let b = Builder::before(end);
                let index = b.plus(steps.counters()[0], self.offset.evaluate(b));
                Facts::at(end).proves(b.compare(Predicate::Ult, index, *size))
            };
            let shape = &table.store.address.shape;
            shape.iter().all(|size| !size.is_defined_inside(steps.op()))
                && (self.accesses.iter().any(is_sure) || shape.iter().all(fits))
        })
    }
}

impl Table {
    pub fn buffer(&self) -> Value {
        self.store.buffer()
    }

    pub fn ty(&self) -> Type {
        self.store.ty
    }
}
