//! Recognises a nest that sums along each row of a table, beside one that sums down each column.

use hetc_dialects::par::{Access, Reduction};
use hetc_dialects::{Kind, Loop, Mapping, Op, Type, Value};

use crate::analysis::effects::{captured, same_values, slice, written_buffers};
use crate::analysis::stride::{Stride, Variation};
use crate::rows::{Rows, is_same_element};
use crate::slices;

const MAX_OPERATIONS: usize = 96;
/// Of one column's term, which the kernel repeats for each element that a thread holds.
const MAX_TERM_OPERATIONS: usize = 16;

pub struct Crossing {
    pub rows: Rows,
    pub columns: Rows,
    /// The rows' load of the table.
    pub element: Access,
}

impl Crossing {
    pub fn of(nests: [Loop; 2]) -> Option<Self> {
        let [first, second] = nests.map(|nest| Rows::of(nest).filter(is_plain_sum));
        let (first, second) = first.zip(second)?;
        let swapped = || are_independent(nests).then(|| Self::in_order(second.clone(), first.clone())).flatten();
        Self::in_order(first.clone(), second.clone()).or_else(swapped)
    }

    pub fn shape(&self) -> [Value; 2] {
        [self.rows.nest, self.rows.inner].map(|each| each.trips()[0])
    }

    pub fn total(&self) -> Type {
        self.columns.inner.inits()[0].ty()
    }

    /// What a row adds to a column's total, in order: the operations that all columns share, and then the others.
    pub fn term(&self) -> (Vec<Op>, Vec<Op>) {
        let Rows { nest, inner, prologue, .. } = &self.columns;
        let inputs = captured(&inner.body().ops());
        let needed: Vec<_> = inputs.into_iter().flat_map(|input| slice(input, nest.op())).collect();
        let own = [nest.counters()[0], inner.carried()[0]].map(Variation::of);
        let is_shared = |op: &Op| !op.operands().into_iter().any(|it| own.iter().any(|each| each.contains(it)));
        let before = prologue.iter().copied().filter(|op| needed.contains(op));
        before.chain(inner.body().statements()).partition(is_shared)
    }

    /// Whether either nest loads the table's element at its row and column.
    pub fn is_element(&self, access: &Access) -> bool {
        is_same_element(access, &self.counters(), &self.element)
    }

    /// What a load of the columns gets, if its row has stored it.
    pub fn stored(&self, load: &Access) -> Option<Value> {
        let store = self.rows.store_for(load, &self.counters())?;
        store.address.indices.contains(&self.rows.nest.counters()[0]).then(|| store.op.operand(0))
    }

    fn in_order(rows: Rows, columns: Rows) -> Option<Self> {
        let cross = same_values(&rows.nest.trips(), &columns.inner.trips())
            && same_values(&rows.inner.trips(), &columns.nest.trips());
        (cross && columns.inner.op().result_count() == 1 && slices::suits(rows.inner)).then_some(())?;
        let (written, along) = (written_buffers(rows.nest.op()), Variation::of(rows.inner.counters()[0]));
        let is_table = |access: &Access| {
            !written.contains(&access.buffer())
                && access.address.indices.contains(&rows.nest.counters()[0])
                && along.stride(access) == Stride::Unit
        };
        let tables = Access::within(rows.inner.op()).into_iter().filter(is_table);
        tables.map(|element| Self { rows: rows.clone(), columns: columns.clone(), element }).find(Self::can_join)
    }

    fn can_join(&self) -> bool {
        let (written, (shared, own)) = (written_buffers(self.rows.nest.op()), self.term());
        let loads: Vec<_> = shared.iter().chain(&own).copied().filter_map(Access::of).collect();
        let across = Variation::of(self.columns.nest.counters()[0]);
        // The kernel makes a row's stores last.
        let accesses: Vec<_> = self.rows.epilogue.iter().copied().filter_map(Access::of).collect();
        let mut late = accesses.iter().skip_while(|access| !access.writes());
        loads.iter().any(|load| self.is_element(load))
            && loads.iter().all(|load| !written.contains(&load.buffer()) || self.stored(load).is_some())
            && loads.iter().all(|load| across.stride(load) != Stride::Far)
            && own.len() <= MAX_TERM_OPERATIONS
            && own.iter().all(|op| op.kind() != Kind::Call)
            && late.all(|access| access.writes() || !written.contains(&access.buffer()))
    }

    /// From those of the columns to those of the rows.
    fn counters(&self) -> Mapping {
        let mut counters = Mapping::default();
        counters.set_all(&self.columns.inner.counters(), &self.rows.nest.counters());
        counters.set_all(&self.columns.nest.counters(), &self.rows.inner.counters());
        counters
    }
}

fn is_plain_sum(rows: &Rows) -> bool {
    rows.nest.depth() == 1
        && rows.inner.op().result_types().iter().map(|ty| ty.bytes()).max().is_some_and(|bytes| bytes <= 8)
        && rows.is_plain()
        && !rows.inner.reductions().contains(&Reduction::Follow)
        && rows.nest.op().descendants().len() <= MAX_OPERATIONS
}

fn are_independent(nests: [Loop; 2]) -> bool {
    [nests, [nests[1], nests[0]]].iter().all(|[writer, other]| {
        let written = written_buffers(writer.op());
        Access::within(other.op()).iter().all(|access| !written.contains(&access.buffer()))
    })
}
