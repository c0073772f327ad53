//! Finds the part of a nest's body that is the same in every row.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};
use indexmap::{IndexMap, IndexSet};

use crate::analysis::effects::{captured, holds, written_buffers};
use crate::analysis::linear::Ranges;
use crate::analysis::private::is_always_served;
use crate::fuse::temporaries::{Slicing, is_plain};
use crate::rows::is_long_loop;
use crate::scan;

const MAX_OPERATIONS: usize = 256;

pub struct Common {
    pub nest: Loop,
    /// The sequential loops of a row that have one length, and walk along some array.
    pub recurrences: Vec<Loop>,
    /// The scratch arrays of which every row has the same contents: in its own array, or in its slice of a shared one.
    pub arrays: IndexMap<Value, Option<Slicing>>,
    /// The statements of the body and of the recurrences, in order.
    ops: Vec<Op>,
    written: IndexSet<Value>,
    /// The values that may differ between rows.
    varying: IndexSet<Value>,
}

impl Common {
    /// There is none unless a recurrence has a slow operation in it.
    pub fn of(nest: Loop) -> Option<Self> {
        let (op, ranges) = (nest.op(), Ranges::default());
        let walks = |steps: &Loop| {
            let mut indices = steps.body().iter().filter_map(Access::of).flat_map(|access| access.address.indices);
            let counter = steps.counters()[0];
            indices.any(|index| ranges.expansion(index).coefficient(counter) != 0)
        };
        let is_recurrence =
            |it: &Op| it.kind() == Kind::For && is_long_loop(*it) && !it.operand(1).is_defined_inside(op);
        let recurrences: Vec<_> = nest.body().iter().filter(is_recurrence).filter_map(Loop::of).filter(walks).collect();
        let suits = op.result_count() == 0
            && recurrences.iter().any(|steps| steps.body().iter().any(is_slow))
            && op.descendants().len() <= MAX_OPERATIONS
            && !op.descendants().into_iter().any(scan::is_marked)
            && !holds(op, &[Kind::Check, Kind::Fence, Kind::While]);
        suits.then_some(())?;

        let inside = |op: Op| Loop::of(op).filter(|it| recurrences.contains(it)).map(|it| it.body().statements());
        let ops = nest.body().iter().flat_map(|op| inside(op).into_iter().flatten().chain([op])).collect();
        let (written, varying) = (written_buffers(op), nest.counters().into_iter().collect());
        let mut common = Self { nest, recurrences, arrays: IndexMap::new(), ops, written, varying };
        common.arrays = common.written.iter().filter_map(|array| Some((*array, common.slicing(*array)?))).collect();
        common.spread();
        common.pays().then_some(())?;
        // This asks isl, so it comes last.
        common.arrays.retain(|array, slicing| slicing.is_none() || is_always_served(op, &users_in(*array, op)));
        common.spread();
        common.pays().then_some(common)
    }

    pub fn has(&self, value: Value) -> bool {
        !self.varying.contains(&value)
    }

    /// Whether it is arithmetic or a load whose result is common.
    pub fn computes(&self, op: Op) -> bool {
        (op.kind().is_pure() || op.kind() == Kind::Load) && op.results().into_iter().all(|result| self.has(result))
    }

    /// What the common part and the nest's sizes take from outside the nest.
    pub fn inputs(&self) -> IndexSet<Value> {
        let operands = |op: &Op| match Access::of(*op).filter(|access| self.arrays.contains_key(&access.buffer())) {
            Some(access) => {
                let sizes = access.buffer().definition().map(Op::operands).unwrap_or_default();
                op.operands().into_iter().filter(|it| !it.ty().is_buffer()).chain(sizes).collect()
            }
            None if self.computes(*op) || op.kind() == Kind::For => op.operands(),
            None => Vec::new(),
        };
        let yielded = self.recurrences.iter().flat_map(|steps| steps.body().yielded());
        let all = self.ops.iter().flat_map(operands).chain(yielded).chain(self.nest.trips());
        all.filter(|value| !value.is_defined_inside(self.nest.op())).collect()
    }

    /// The results of common recurrences that the rest of a row uses.
    pub fn needed(&self) -> Vec<Value> {
        let is_other = |(user, position): (Op, usize)| match user.parent().and_then(Loop::of) {
            _ if !self.ops.contains(&user) && user.kind() != Kind::Yield => true,
            Some(steps) if user.kind() == Kind::Yield && self.recurrences.contains(&steps) => {
                !self.has(steps.carried()[position])
            }
            _ => !self.computes(user),
        };
        self.recurrent().into_iter().filter(|value| value.uses().into_iter().any(is_other)).collect()
    }

    /// A new array like one row's part of a common one.
    pub fn allocate(&self, b: Builder, array: Value, slicing: &Option<Slicing>) -> Value {
        let copy = || b.clone_op(array.definition().expect("a local array"), &mut Mapping::default()).result(0);
        slicing.as_ref().map_or_else(copy, |slicing| slicing.allocate(b))
    }

    /// Where an access to a common array falls in such a new one.
    pub fn within(&self, part: Value, access: &Access) -> Address {
        let whole = || Address { buffer: part, ..access.address.clone() };
        self.arrays[&access.buffer()].as_ref().map_or_else(whole, |slicing| slicing.within(part, access))
    }

    /// For a local array that only plain statements touch, how the rows divide it, unless each has its own.
    fn slicing(&self, array: Value) -> Option<Option<Slicing>> {
        let (nest, alloc) = (self.nest.op(), array.defined_by(Kind::Alloc)?);
        let own =
            |user: Op| Access::of(user).filter(|it| is_plain(user) && it.ty.is_float() && self.ops.contains(&user));
        let accesses: Vec<_> = users_in(array, nest).into_iter().map(own).collect::<Option<_>>()?;
        match nest.contains(alloc) {
            true => {
                let is_fixed = alloc.operands().iter().all(|size| !size.is_defined_inside(nest));
                (is_fixed && alloc.parent() == Some(nest)).then_some(None)
            }
            false => Slicing::of(alloc, self.nest, &accesses).map(Some),
        }
    }

    /// Finds all that varies, and drops the arrays that it reaches.
    fn spread(&mut self) {
        loop {
            let before = (self.varying.len(), self.arrays.len());
            self.ops.clone().into_iter().for_each(|op| self.visit(op));
            if before == (self.varying.len(), self.arrays.len()) {
                return;
            }
        }
    }

    fn visit(&mut self, op: Op) {
        let all_common = |values: &[Value]| values.iter().all(|value| self.has(*value));
        if let Some(steps) = Loop::of(op).filter(|steps| self.recurrences.contains(steps)) {
            let slot = |at: usize| [steps.carried()[at], op.result(at), steps.inits()[at], steps.body().yielded()[at]];
            let lost = (0..op.result_count()).map(slot).filter(|slot| !all_common(slot) || !slot[0].ty().is_float());
            let lost: Vec<_> = lost.flat_map(|slot| [slot[0], slot[1]]).collect();
            return self.varying.extend(lost);
        }
        let is_common = match Access::of(op) {
            Some(access) if self.arrays.contains_key(&access.buffer()) => {
                let place = self.within(access.buffer(), &access);
                let is_common = all_common(&place.operands()[1..]) && (access.reads() || self.has(op.operand(0)));
                if !is_common {
                    self.arrays.shift_remove(&access.buffer());
                }
                is_common
            }
            // The host would have to fetch a larger array for little.
            Some(access) => {
                op.kind() == Kind::Load
                    && access.address.shape.len() <= 1
                    && !self.written.contains(&access.buffer())
                    && all_common(&op.operands())
            }
            // An integer that comes from floats may be an index, which a table would hide from the analyses.
            None => {
                let is_index = |result: Value| !result.ty().is_float() && result.ty().bits() > 1;
                let converts =
                    op.operands().iter().any(|it| it.ty().is_float()) && op.results().into_iter().any(is_index);
                op.kind().is_pure() && !converts && all_common(&op.operands())
            }
        };
        if !is_common {
            self.varying.extend(op.results());
        }
    }

    /// The common values that earlier steps decide.
    fn recurrent(&self) -> IndexSet<Value> {
        let slots = self.recurrences.iter().flat_map(|steps| [steps.carried(), steps.op().results()].concat());
        let mut found: IndexSet<_> = slots.filter(|value| self.has(*value)).collect();
        for op in self.ops.iter().filter(|op| self.computes(**op)) {
            if captured(&[*op]).iter().any(|input| found.contains(input) || self.arrays.contains_key(input)) {
                found.extend(op.results());
            }
        }
        found
    }

    fn pays(&self) -> bool {
        let is_saved = |value: &Value| value.block() != self.nest.body() && value.definition().is_some_and(is_slow);
        self.recurrent().iter().any(is_saved)
    }
}

fn is_slow(op: Op) -> bool {
    matches!(op.kind(), Kind::DivF | Kind::Sqrt | Kind::Call)
}

fn users_in(array: Value, nest: Op) -> Vec<Op> {
    array.users().into_iter().filter(|user| nest.contains(*user)).collect()
}
