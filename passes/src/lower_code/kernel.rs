//! Explicit kernels. Group and warp operations become shuffles, shared memory and barriers.

use hetc_abi::Scalar;
use hetc_dialects::code::{Collective, ThreadPosition};
use hetc_dialects::par::{Address, Reduction};
use hetc_dialects::{Builder, Kind, Op, Predicate, Type, Value};

use super::Lowering;
use crate::shuffle::shuffle;

const WARP: i64 = 32;

/// What the body of a launch knows of its grid, with axis 0 first.
#[derive(Clone)]
pub struct Grid {
    groups: Vec<Value>,
    threads: Vec<i64>,
    group_ids: Vec<Value>,
    local_ids: Vec<Value>,
}

impl Lowering<'_> {
    pub(super) fn launch(&mut self, b: Builder, callee: Op, inputs: &[Value], groups: &[Value], threads: Vec<i64>) {
        let groups = self.scalars(groups);
        for count in &groups {
            b.check(b.compare(Predicate::Sge, *count, b.i64(0)), "the number of groups {} is negative", &[*count]);
        }
        let trips: Vec<_> = groups.iter().copied().rev().chain(threads.iter().rev().map(|size| b.i64(*size))).collect();
        let kernel = b.create(Kind::Kernel, &trips, &[], &[], &[&[Type::i64(); 6]]);
        let inside = b.inside(kernel.block(0));
        let id = |(id, count): (Value, &Value)| if count.as_int() == Some(1) { inside.i64(0) } else { id };
        let mut local_ids: Vec<_> = kernel.block(0).arguments().into_iter().zip(&trips).map(id).rev().collect();
        self.grid = Some(Grid { groups, threads, group_ids: local_ids.split_off(3), local_ids });
        let arguments = self.all(inputs);
        self.values.extend(callee.block(0).arguments().into_iter().zip(arguments));
        self.function_body(inside, callee.block(0), &[]);
        inside.effect(Kind::ParYield, &[]);
        self.grid = None;
    }
}

impl Grid {
    pub fn position(&self, b: Builder, kind: ThreadPosition, axis: usize) -> Value {
        match kind {
            ThreadPosition::GlobalId => {
                b.plus(b.times(self.group_ids[axis], b.i64(self.threads[axis])), self.local_ids[axis])
            }
            ThreadPosition::LocalId => self.local_ids[axis],
            ThreadPosition::GroupId => self.group_ids[axis],
            ThreadPosition::GroupSize => b.i64(self.threads[axis]),
            ThreadPosition::GroupCount => self.groups[axis],
        }
    }

    pub fn collective(&self, b: Builder, kind: Collective, input: Value, ty: Scalar, from: Option<Value>) -> Value {
        use Collective::*;
        let thread = (0..3)
            .rev()
            .fold(b.i64(0), |sum, axis| b.plus(b.times(sum, b.i64(self.threads[axis])), self.local_ids[axis]));
        let reduction = match (kind, ty.is_signed() || ty.is_float()) {
            (GroupMin | WarpMin, true) => Reduction::Min,
            (GroupMin | WarpMin, false) => Reduction::UnsignedMin,
            (GroupMax | WarpMax, true) => Reduction::Max,
            (GroupMax | WarpMax, false) => Reduction::UnsignedMax,
            (WarpBallot, _) => Reduction::Or,
            _ => Reduction::Add,
        };
        let team =
            Team { thread, lane: b.and(thread, b.i64(WARP - 1)), size: self.threads.iter().product(), reduction };
        let from = from.unwrap_or(thread);
        match kind {
            GroupSum | GroupMin | GroupMax => team.across_warps(b, team.warp_total(b, input), None),
            GroupScan => team.exclusive_sum(b, input),
            GroupBroadcast => {
                let size = b.i64(team.size);
                b.check(
                    b.compare(Predicate::Ult, from, size),
                    "thread {} is out of bounds for a group of {}",
                    &[from, size],
                );
                team.through_memory(b, input, |b, read| read(b, from))
            }
            WarpSum | WarpMin | WarpMax => team.warp_total(b, input),
            WarpShuffle => {
                b.check(
                    b.compare(Predicate::Ult, from, b.i64(WARP)),
                    "lane {} is out of bounds for a warp of 32",
                    &[from],
                );
                shuffle(b, input, b.and(from, b.i64(WARP - 1)))
            }
            WarpBallot => {
                let [bit, lane] = [(Kind::ExtUI, input), (Kind::TruncI, team.lane)]
                    .map(|(how, value)| b.convert(how, value, Type::int(32)));
                team.warp_total(b, b.shift_left(bit, lane))
            }
        }
    }
}

/// The threads of a group, about to combine one value each. The last warp may be short.
struct Team {
    thread: Value,
    lane: Value,
    size: i64,
    reduction: Reduction,
}

impl Team {
    fn combine(&self, b: Builder, lhs: Value, rhs: Value) -> Value {
        b.combine(&[self.reduction], &[lhs], &[rhs])[0]
    }

    fn warp_total(&self, b: Builder, input: Value) -> Value {
        if self.size % WARP != 0 {
            return self.lanes_below(b, input, b.i64(WARP));
        }
        let partner = |bit: u32| b.binary(Kind::XorI, self.lane, b.i64(1 << bit));
        (0..WARP.ilog2()).fold(input, |total, bit| self.combine(b, total, shuffle(b, total, partner(bit))))
    }

    fn exclusive_sum(&self, b: Builder, input: Value) -> Value {
        let zero = b.zero(input.ty());
        let from_below = |value, distance| {
            let source = b.minus(self.lane, b.i64(distance));
            b.select(b.less(source, b.i64(0)), zero, shuffle(b, value, b.and(source, b.i64(WARP - 1))))
        };
        let within = match self.size % WARP {
            0 => {
                (0..WARP.ilog2()).fold(from_below(input, 1), |sum, bit| self.combine(b, from_below(sum, 1 << bit), sum))
            }
            _ => self.combine(b, zero, self.lanes_below(b, input, self.lane)),
        };
        let earlier_warps = b.quotient(self.thread, b.i64(WARP));
        self.combine(b, self.across_warps(b, self.combine(b, within, input), Some(earlier_warps)), within)
    }

    /// Combines what the last lane of each warp has, over all warps or the first few.
    fn across_warps(&self, b: Builder, input: Value, first: Option<Value>) -> Value {
        let count = b.i64((self.size + WARP - 1) / WARP);
        let memory = b.shared("warp_totals", &[count], input.ty());
        let home = |warp| Address::new(memory, &[warp], &[count]);
        let is_last = b.or(b.equal(self.lane, b.i64(WARP - 1)), b.equal(self.thread, b.i64(self.size - 1)));
        b.when(is_last, |b| _ = b.store(input, &home(b.quotient(self.thread, b.i64(WARP)))));
        b.barrier();
        let total = self.gather(b, input, first.unwrap_or(count), |b, warp| b.load(&home(warp), input.ty()));
        b.barrier();
        total
    }

    /// Combines the first lanes of this warp, without shuffles.
    fn lanes_below(&self, b: Builder, input: Value, limit: Value) -> Value {
        let first = b.minus(self.thread, self.lane);
        let count = b.min(limit, b.minus(b.i64(self.size), first));
        self.through_memory(b, input, |b, read| self.gather(b, input, count, |b, lane| read(b, b.plus(first, lane))))
    }

    fn gather(&self, b: Builder, like: Value, count: Value, term: impl FnOnce(Builder, Value) -> Value) -> Value {
        b.fold(count, &b.neutrals(&[self.reduction], &[like]), |b, at, total| {
            vec![self.combine(b, total[0], term(b, at))]
        })[0]
    }

    /// Lets `then` read any thread's input.
    fn through_memory(
        &self,
        b: Builder,
        input: Value,
        then: impl FnOnce(Builder, &dyn Fn(Builder, Value) -> Value) -> Value,
    ) -> Value {
        let size = b.i64(self.size);
        let memory = b.shared("group_values", &[size], input.ty());
        b.store(input, &Address::new(memory, &[self.thread], &[size]));
        b.barrier();
        let result = then(b, &|b, thread| b.load(&Address::new(memory, &[thread], &[size]), input.ty()));
        b.barrier();
        result
    }
}
