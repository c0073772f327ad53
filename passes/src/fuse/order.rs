//! Whether a statement can move down to a later one. Whatever depends on it must then move beyond them both.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use hetc_dialects::{Kind, Op, Value};

use super::report::line_of;
use crate::analysis::effects::{is_steered_by_data, lacks_checks, written_buffers};

pub const NO_FUSION: &str = "`@no_fusion` stands between them";

/// What some statements do that fixes their order.
#[derive(Default)]
struct Footprint {
    touched: HashSet<Value>,
    written: HashSet<Value>,
    can_fail: bool,
    /// Whether it prints or might never end, either of which an earlier failure must prevent.
    is_visible: bool,
    /// Whether data that an earlier check would refuse could make it run away or stray from its arrays.
    trusts_data: bool,
    /// Whether it is a check, on which any later access may rely.
    is_guard: bool,
    is_pure: bool,
    has_fence: bool,
}

/// Remembers footprints, so a statement must be settled before it is asked about.
#[derive(Default)]
pub struct Footprints(HashMap<Op, Rc<Footprint>>);

impl Footprints {
    pub fn overlap(&mut self, first: Op, second: Op) -> bool {
        !self.of(first).touched.is_disjoint(&self.of(second).touched)
    }

    /// The statements between the two that must stay after `first`, or why `second` cannot come before those.
    pub fn followers(&mut self, first: Op, second: Op) -> Result<Vec<Op>, String> {
        let (own, other, block) = (self.of(first), self.of(second), first.parent_block());
        let users = |op: Op| op.results().into_iter().flat_map(Value::users).filter_map(|user| user.ancestor_in(block));
        let (mut followers, mut behind) = (Vec::new(), Footprint::default());
        // Each statement that uses a result of one that moves, with the first such.
        let mut needy: HashMap<_, _> = users(first).map(|user| (user, first)).collect();
        for op in std::iter::successors(first.next(), |op| op.next()).take_while(|op| *op != second) {
            let footprint = self.of(op);
            if footprint.has_fence {
                return Err(NO_FUSION.into());
            }
            if needy.contains_key(&op) || footprint.must_follow(&own) || footprint.must_follow(&behind) {
                let cause = needy.get(&op).copied().unwrap_or(op);
                users(op).for_each(|user| _ = needy.entry(user).or_insert(cause));
                behind.absorb(&footprint);
                followers.push(op);
            }
        }
        let obstacle = needy.get(&second).copied();
        match obstacle.or_else(|| followers.iter().copied().find(|op| other.must_follow(&self.of(*op)))) {
            Some(op) if op == first => Err("the second needs the first's finished reduction".into()),
            Some(op) => Err(format!("the statement at line {} must run between them", line_of(op))),
            None if own.can_fail && other.is_visible => {
                Err("a failure in the first must stop the second, which prints or might never end".into())
            }
            None if own.can_fail && other.trusts_data => {
                Err("a failure in the first must stop the second, which is unchecked or loops as data says".into())
            }
            None => Ok(followers),
        }
    }

    fn of(&mut self, op: Op) -> Rc<Footprint> {
        self.0.entry(op).or_insert_with(|| Footprint::of(op).into()).clone()
    }
}

impl Footprint {
    fn of(op: Op) -> Self {
        let ops = op.with_descendants();
        let has = |kind| ops.iter().any(|inner| inner.kind() == kind);
        let is_data = |value: &Value| value.ty().is_buffer() && value.defined_by(Kind::Table).is_none();
        Self {
            touched: ops.iter().flat_map(|inner| inner.operands()).filter(is_data).collect(),
            written: written_buffers(op).into_iter().collect(),
            can_fail: has(Kind::Check),
            is_visible: has(Kind::Print) || has(Kind::While),
            trusts_data: is_steered_by_data(op)
                || lacks_checks(op) && (has(Kind::Load) || has(Kind::Store) || has(Kind::Atomic)),
            is_guard: op.kind() == Kind::Check,
            is_pure: op.kind().is_pure(),
            has_fence: has(Kind::Fence),
        }
    }

    fn must_follow(&self, earlier: &Self) -> bool {
        !self.touched.is_disjoint(&earlier.written)
            || !self.written.is_disjoint(&earlier.touched)
            || earlier.is_guard && !self.is_pure
            || self.is_visible && (earlier.can_fail || earlier.is_visible)
            || self.trusts_data && earlier.can_fail
            || self.can_fail && earlier.is_visible
    }

    fn absorb(&mut self, other: &Self) {
        self.touched.extend(&other.touched);
        self.written.extend(&other.written);
        self.can_fail |= other.can_fail;
        self.is_visible |= other.is_visible;
        self.is_guard |= other.is_guard;
    }
}
