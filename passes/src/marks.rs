//! The attributes with which passes leave notes on upstream's operations.

use hetc_dialects::Op;

/// On a loop or a `par.size`: the source's name for its variable, or for the size.
pub const NAME: &str = "name";
/// On an access: for each index, the name of the source's loop variable that it is, if any.
pub const COUNTERS: &str = "counters";
/// On a loop that stands for a source `for`, until it has its verdict.
pub const SOURCE_LOOP: &str = "source";
/// `@parallel`, or `@reduce`.
pub const PROMISED: &str = "promised";
/// `@reduce`.
pub const USER_REDUCTION: &str = "user_reduction";
/// `@expect(parallel)`.
pub const EXPECTED: &str = "expected";
/// `@sequential`.
pub const IN_ORDER: &str = "in_order";
/// On an `scf.for` whose iterations may run at once, given that the values it carries are reductions.
pub const INDEPENDENT: &str = "independent";
/// On an `scf.for`: the name of each variable that it carries.
pub const VARIABLES: &str = "variables";
/// On a `par.swap` whose first buffer is not read again.
pub const CONSUME: &str = "consume";
/// On arithmetic that a test before its loop has shown not to wrap.
pub const NO_WRAP: &str = "no_wrap";
/// On the copy of a loop that runs when the test before it fails. It is not worth restructuring.
pub const LIKELY_TO_FAIL: &str = "likely_to_fail";
/// On the check that a `reshape` keeps the number of elements. Its values are that number, and then the new sizes.
pub const RESHAPE: &str = "reshape";
/// On a store of a loop that stands for an assignment of a whole place.
pub const COPY: &str = "copy";
/// On a branch whose first side fetches a host loop's elements one by one.
pub const ONE_BY_ONE: &str = "one_by_one";
/// On a shared array that the source declares.
pub const DECLARED: &str = "declared";
/// On the branch between a loop's fast and checked copies. The checked one is right whatever the condition.
pub const VERSIONED: &str = "versioned";
/// On a kernel, such as one of rows, whose speed does not depend on which multiprocessors its groups are given early.
pub const OVERLAPS: &str = "overlaps";
/// On a nest: the place in the source, as `file:line:column`, of each nest that was fused into it.
pub const FUSED: &str = "fused";
/// On a function of which some part is `@unchecked`.
pub const HAS_UNCHECKED: &str = "has_unchecked";
/// On a loop that has a `@no_fusion` statement in it.
pub const FENCED: &str = "fenced";
/// On a sweep, for `hetc explain`: how many steps of its time loop one launch may make.
pub const JOINED_STEPS: &str = "joined_steps";
/// On a `plan.processors` that gives zero on `cpu`, and on a `par.kernel` or a nest that is never reached there.
pub const GPU_ONLY: &str = "gpu_only";
/// On such a kernel, if it takes the rows and columns of a block of an all-pairs sweep through their steps.
pub const CROSS: &str = "cross";
/// On a `plan.processors` that gives zero once the runtime schedules the tasks, and on a kernel or a nest that other
/// loops then replace, if all parts are compiled.
pub const UNSCHEDULED_ONLY: &str = "unscheduled_only";
/// On a kernel that only CUDA's devices are given, and that therefore has no portable form.
pub const CUDA_ONLY: &str = "cuda_only";
/// On a triangular nest that has a copy in blocks for large sizes.
pub const BLOCKED: &str = "blocked";
/// On a load in a nest: no store of the nest meets it, and its element exists for all values of the counters.
pub const OPERAND: &str = "operand";
/// On a branch whose first side runs a search in order, and is right whatever the condition.
pub const EITHER: &str = "either";

/// Whether code on one side of a branch may rely on its condition.
pub fn knows_condition(branch: Op, is_then: bool) -> bool {
    !branch.has(if is_then { EITHER } else { VERSIONED })
}
