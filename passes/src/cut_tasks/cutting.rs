//! Where a task can be cut, and whether its own code can run a part.

use hetc_abi::task::{self, PartWord, Total};
use hetc_dialects::par::{Access, Reduction};
use hetc_dialects::plan::is_written;
use hetc_dialects::{Kind, Loop, Op, Value};

use super::terms::Terms;
use super::windows::{self, Anchor, Group, distance, is_fixed};
use crate::analysis::effects::{is_computation, same_value};
use crate::scan;

pub struct Cutting {
    pub task: Op,
    /// The task's nest, or the scan in its one row.
    pub nest: Loop,
    pub axis: usize,
    pub groups: Vec<Group>,
    /// The buffer that takes the nest's results, if it reduces.
    pub totals: Option<Value>,
    /// The greatest [`distance`] in the groups that start at the row.
    pub reach: i64,
    pub terms: Terms,
}

impl Cutting {
    /// Along the counter that gives the most arrays a window.
    pub fn of(task: Op) -> Option<Self> {
        let (nest, after) = sole_loop(task.block(0).statements())?;
        let (nest, totals) = match scan::is_shared_out(nest.op()) {
            true => (carried_scan(nest).filter(|_| after.is_empty())?, None),
            false => (Loop::parallel(nest.op())?, totals_buffer(nest, &after)?),
        };
        let can_cut = |trips: Value| is_fixed(trips, task) && trips.as_int().is_none_or(|count| count > 1);
        let axes = (0..nest.depth()).rev().filter(|axis| can_cut(nest.trips()[*axis]));
        let best = axes.map(|axis| Self::along(task, nest, axis, totals)).max_by_key(Self::windowed_arrays)?;
        // With no window, only devices that share the work gain, and they cannot all write one array.
        let can_share = |group: &Group| !is_written(group.buffer) || super::bins(group.buffer).is_some();
        (best.windowed_arrays() > 0 || nest.is_parallel() && best.groups.iter().all(can_share)).then_some(best)
    }

    pub fn row(&self) -> Value {
        self.nest.counters()[self.axis]
    }

    pub fn rows(&self) -> Value {
        self.nest.trips()[self.axis]
    }

    /// What stands in a part for a group's leading size. Sizes that were equal stay so, as the lowerings like.
    pub fn size_word(&self, group: usize) -> PartWord {
        let own = &self.groups[group];
        let is_alike = |other: &Group| other.anchor == Anchor::Row && same_value(other.size(), own.size());
        match own.anchor {
            Anchor::Row if self.reach == 0 && same_value(own.size(), self.rows()) => PartWord::RowCount,
            Anchor::Row => PartWord::WindowSize(self.groups.iter().position(is_alike).unwrap_or(group)),
            _ => PartWord::WindowSize(group),
        }
    }

    /// Whether every part may start an accumulator as the whole nest does.
    pub fn can_repeat_start(&self, slot: usize) -> bool {
        let start = self.nest.inits()[slot];
        let bits = start.defined_by(Kind::Constant).and_then(|constant| constant.get("value").try_bits());
        match self.nest.reductions().get(slot) {
            Some(kind @ (Reduction::Add | Reduction::Xor)) => {
                [Some(0), Some(kind.neutral_bits(start.ty()))].contains(&bits)
            }
            Some(kind @ Reduction::Mul) => bits == Some(kind.neutral_bits(start.ty())),
            kind => kind.is_some(),
        }
    }

    /// The words with which the task itself runs a part, if it does the same to any rows that it is given.
    pub fn own_words(&self) -> Option<Vec<PartWord>> {
        let in_windows: Vec<_> = self.groups.iter().flat_map(|group| &group.accesses).collect();
        // An access's operands end with its indices and then its sizes.
        let leads = |(user, position): (Op, usize), lists: usize| {
            let rank = in_windows.iter().find(|access| access.op == user).map(|access| access.address.shape.len());
            rank.is_some_and(|rank| position + lists * rank == user.operand_count())
        };
        let only_indexes = |value: Value| value.uses().into_iter().all(|it| leads(it, 2));
        let is_index =
            |(user, at): (Op, usize)| leads((user, at), 2) || user.kind() == Kind::AddI && only_indexes(user.result(0));
        let sizes_fit = |group: &Group| match group.anchor {
            Anchor::Row => !group.size().is_constant() && (self.reach == 0 || group.size() != self.rows()),
            anchor => anchor == Anchor::Whole,
        };
        let fits = self.groups.iter().all(sizes_fit)
            && self.nest.is_parallel()
            && !self.rows().is_constant()
            && self.row().uses().into_iter().all(is_index)
            && (0..self.nest.op().result_count()).all(|slot| self.can_repeat_start(slot));
        let word = |argument: Value| {
            let sized = self.groups.iter().position(|it| it.anchor == Anchor::Row && it.size() == argument);
            let changed =
                if argument == self.rows() { Some(PartWord::RowCount) } else { sized.map(|at| self.size_word(at)) };
            let only_counts = argument.uses().into_iter().all(|it| it == (self.nest.op(), self.axis) || leads(it, 1));
            changed.map_or(Some(self.plain_word(argument)), |word| only_counts.then_some(word))
        };
        fits.then(|| self.task.block(0).arguments().into_iter().map(word).collect()).flatten()
    }

    /// What a part is given in place of one of the task's arguments, sizes apart.
    pub fn plain_word(&self, argument: Value) -> PartWord {
        match self.groups.iter().position(|group| group.buffer == argument) {
            Some(group) => PartWord::WindowAddress(group),
            None if Some(argument) == self.totals => PartWord::TotalsAddress,
            None => PartWord::Same(argument.position()),
        }
    }

    /// A scan's totals take a word each.
    pub fn describe_totals(&self) -> Option<Vec<Total>> {
        let total = |(slot, result): (usize, Value)| {
            let (scalar, reduction) = (result.ty().as_scalar()?, self.nest.reductions().get(slot).copied());
            let position = || match &Access::of(result.users()[0])?.address.indices[..] {
                [] => Some(0),
                [index] => index.as_int(),
                _ => None,
            };
            let offset = if reduction.is_some() { position()? as u64 * scalar.bytes() } else { 8 * slot as u64 };
            Some(Total { offset, scalar, reduction: reduction.map(for_runtime) })
        };
        self.nest.op().results().into_iter().enumerate().map(total).collect()
    }

    fn along(task: Op, nest: Loop, axis: usize, totals: Option<Value>) -> Self {
        let row = nest.counters()[axis];
        let mut terms = Terms::new(task, Some(row));
        let buffers = task.block(0).arguments().into_iter().filter(|it| it.ty().is_buffer() && Some(*it) != totals);
        let groups: Vec<_> = buffers.flat_map(|buffer| windows::groups(buffer, task, row, &mut terms)).collect();
        let at_row = groups.iter().filter(|group| group.anchor == Anchor::Row).flat_map(|group| &group.accesses);
        let reach = at_row.filter_map(|access| distance(access, row)).max().unwrap_or(0);
        Self { task, nest, axis, groups, totals, reach, terms }
    }

    fn windowed_arrays(&self) -> usize {
        let windowed = self.groups.iter().filter(|group| group.anchor != Anchor::Whole);
        windowed.map(|group| group.buffer).collect::<indexmap::IndexSet<_>>().len()
    }
}

/// The one loop among some statements, if every part may repeat those before it, and the stores after it.
fn sole_loop(statements: Vec<Op>) -> Option<(Loop, Vec<Access>)> {
    let at = statements.iter().position(|op| op.kind().is_loop())?;
    let can_repeat = |op: &Op| is_computation(*op) || op.kind() == Kind::Load && !is_written(op.operand(0));
    let effects = statements[at + 1..].iter().filter(|op| !is_computation(**op));
    let stores = effects.map(|op| Access::of(*op).filter(|_| op.kind() == Kind::Store)).collect::<Option<_>>()?;
    statements[..at].iter().all(can_repeat).then_some((Loop::of(statements[at])?, stores))
}

/// The scan in a nest of one row, if the last part's stores after it replace those of the others.
fn carried_scan(nest: Loop) -> Option<Loop> {
    let (scan, stores) = sole_loop(nest.body().statements())?;
    let is_replaced = |store: &Access| {
        let is_apart = |user: Op| stores.iter().any(|other| other.op == user);
        store.address.indices.iter().all(|index| index.is_constant())
            && store.buffer().users().into_iter().all(is_apart)
    };
    (scan::is_marked(scan.op()) && nest.op().result_count() == 0 && stores.iter().all(is_replaced)).then_some(scan)
}

/// The buffer that has a nest's results and nothing else. The outer `None` is for any other use of them.
fn totals_buffer(nest: Loop, stores: &[Access]) -> Option<Option<Value>> {
    let (results, buffer) = (nest.op().results(), stores.first().map(Access::buffer));
    let only_stores =
        |(result, store): (&Value, &Access)| result.uses() == [(store.op, 0)] && Some(store.buffer()) == buffer;
    let fits = stores.len() == results.len()
        && results.iter().zip(stores).all(only_stores)
        && buffer.is_none_or(|buffer| buffer.users().len() == stores.len());
    fits.then_some(buffer)
}

fn for_runtime(reduction: Reduction) -> task::Reduction {
    match reduction {
        Reduction::Add => task::Reduction::Add,
        Reduction::Mul => task::Reduction::Mul,
        Reduction::And => task::Reduction::And,
        Reduction::Or => task::Reduction::Or,
        Reduction::Xor => task::Reduction::Xor,
        Reduction::Min => task::Reduction::Min,
        Reduction::Max => task::Reduction::Max,
        Reduction::UnsignedMin => task::Reduction::UnsignedMin,
        Reduction::UnsignedMax => task::Reduction::UnsignedMax,
        Reduction::Follow => task::Reduction::Follow,
    }
}
