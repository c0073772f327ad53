//! How many rows and steps a group of the [`staged`](super::staged) kernel has room for.

use hetc_dialects::par::Access;
use hetc_dialects::{Loop, Type};

use super::chain::{Chain, Layout, Stream};
use crate::distribute::forward::carry_stored_values;
use crate::gpu::Kernels;
use crate::rows::is_long_loop;
use crate::simplify::simplify;
use crate::tuning::{GPU_RECURRENCE_ROWS, GPU_RECURRENCE_STEPS};

pub const THREADS: i64 = 256;
const SHARED_BYTES: i64 = 32_000;
const FEWEST_STEPS: i64 = 32;
/// How many groups fit on a multiprocessor, by the most bytes that a thread fetches ahead.
const RESIDENT: [(i64, i64); 2] = [(64, 4), (256, 2)];

pub struct Plan {
    pub nest: Loop,
    pub chains: Vec<Chain>,
    pub ty: Type,
    /// Of a group, and in a stretch.
    pub rows: i64,
    pub steps: i64,
}

impl Plan {
    pub fn of(nest: Loop, kernels: &Kernels) -> Option<Self> {
        let loops = || nest.body().ops().into_iter().filter(|op| is_long_loop(*op)).filter_map(Loop::of);
        loops().for_each(|steps| _ = carry_stored_values(steps));
        simplify(nest.op());
        let mut accesses: Vec<_> = loops().flat_map(|steps| Access::within(steps.op())).collect();
        accesses.sort_by_key(Access::reads);
        let ty = accesses.first().map(|access| access.ty).filter(|ty| ty.as_vector().is_none() && ty.bits() >= 32)?;
        let chains = loops().map(|steps| Chain::of(steps, nest, ty, kernels.strict_float)).collect::<Option<_>>()?;
        let [rows, steps] = [&GPU_RECURRENCE_ROWS, &GPU_RECURRENCE_STEPS].map(|knob| kernels.tuning.get(knob));
        let mut plan = Self { nest, chains, ty, rows, steps };
        while plan.shared_bytes() > SHARED_BYTES || plan.resident_groups().is_none() {
            plan.steps = Some(plan.steps / 2).filter(|steps| *steps >= FEWEST_STEPS)?;
        }
        Some(plan)
    }

    /// The padding puts neighbouring threads on different banks, whichever way they go.
    pub fn shape(&self, is_shared: bool) -> [i64; 3] {
        let streams =
            |chain: &Chain| chain.inputs_of(is_shared).count().max(if is_shared { 1 } else { chain.outputs.len() });
        let most = self.chains.iter().map(streams).fold(1, usize::max) as i64;
        [most, if is_shared { 1 } else { self.rows }, self.steps + 8 / self.ty.bytes() as i64]
    }

    fn shared_bytes(&self) -> i64 {
        [false, true].iter().map(|it| self.shape(*it).iter().product::<i64>()).sum::<i64>() * self.ty.bytes() as i64
    }

    pub fn resident_groups(&self) -> Option<i64> {
        let bytes = |input: &Stream| {
            input.loads.iter().map(|it| it.ty().bytes().max(4) as i64).sum::<i64>() * self.turns(input)
        };
        let most = self.chains.iter().map(|chain| chain.inputs.iter().map(bytes).sum()).fold(0, i64::max);
        RESIDENT.into_iter().find(|(limit, _)| most <= *limit).map(|(_, groups)| groups)
    }

    /// How many of a stretch's values each thread moves.
    pub fn turns(&self, stream: &Stream) -> i64 {
        if stream.layout == Layout::Shared { 1 } else { self.rows * self.steps / THREADS }
    }
}
