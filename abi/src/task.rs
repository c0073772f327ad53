//! What the runtime must know of a task in order to choose its device, and to run it in *parts*.
//!
//! A part is a run of consecutive *rows*: iterations of one of the task's loops. It sees each array through *windows*,
//! which are runs of the array's leading index. Its code takes a window for a whole array, so no kernel knows of
//! offsets. Parts that run one after another give the task's results, however their windows overlap.

use serde::{Deserialize, Serialize};

use crate::{Place, Scalar};

/// The attribute in which a `plan.task` holds its [`Task`], as JSON.
pub const ATTRIBUTE: &str = "description";
/// The suffix that names the task which runs a part of another.
pub const PART_SUFFIX: &str = ".part";

/// A position in [`Task::terms`].
pub type TermId = usize;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub place: Place,
    /// How many words it takes.
    pub words: usize,
    pub arrays: Vec<TaskArray>,
    /// Each uses only those before it.
    pub terms: Vec<Term>,
    /// About the most iterations that its innermost loops make in all.
    pub work: TermId,
    /// Whether `cpu` has no code for it.
    pub needs_gpu: bool,
    /// Whether it is sequential code, which is a task only so that its data need not move.
    pub is_serial: bool,
    /// Whether it may print or never end, on data that an earlier task has refused.
    pub awaits_checks: bool,
    /// Whether a row may never end, where an earlier one has failed.
    pub may_outrun_failure: bool,
    pub cut: Option<Cut>,
    /// Whether it would have a cut if parts had been given code of their own.
    pub lacks_part: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskArray {
    pub word: usize,
    pub name: String,
    pub is_written: bool,
    /// So many bytes from its start are sure to be stored, and none is read before that.
    pub overwritten: Option<TermId>,
    /// Present if the task only adds to its elements, as to a histogram's bins.
    pub bins: Option<Scalar>,
}

/// An integer that may differ between iterations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Term {
    Constant(i64),
    /// One of the task's words, as a signed integer of so many bits.
    Word(usize, u32),
    /// The counter of the loop that is cut.
    Row,
    /// The counter of a loop with this trip count.
    Below(TermId),
    /// The signed integer in a term's low bits.
    Narrow(TermId, u32),
    /// The second if the first is not zero, else the third.
    Choose(TermId, TermId, TermId),
    Any,
    Apply(Operator, TermId, TermId),
}

/// Wrapping arithmetic on `i64`. A comparison gives 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
    Less,
    Equal,
    /// Either operand, or anything between them.
    Between,
}

/// How a task runs in parts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    pub rows: TermId,
    pub windows: Vec<Window>,
    /// What a part's code takes.
    pub words: Vec<PartWord>,
    /// What each part leaves in a buffer of its own.
    pub totals: Vec<Total>,
    pub totals_bytes: u64,
    pub joining: Joining,
}

/// What becomes of the parts' totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Joining {
    #[default]
    None,
    /// They combine, in the order of the rows, into this one of [`Task::arrays`].
    Combine(usize),
    /// Each part starts from those of the part before, as a scan does.
    Carry,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// Its position in [`Task::arrays`].
    pub array: usize,
    /// Without them, the window is the whole array.
    pub rows: Option<WindowRows>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WindowRows {
    /// The array's leading size, and the bytes for each leading index.
    pub size: TermId,
    pub bytes: TermId,
    /// The leading indices of all accesses, and of those that write.
    pub touched: TermId,
    pub written: Option<TermId>,
    /// Present if the window has the part's own rows and so many more. Otherwise any that holds `touched` will do.
    pub reach: Option<u64>,
}

/// A number in a variant is a position in the task's words, the cut's windows or its totals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PartWord {
    Same(usize),
    FirstRow,
    RowCount,
    WindowAddress(usize),
    WindowStart(usize),
    WindowSize(usize),
    TotalsAddress,
    /// The previous part's total.
    Carried(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Total {
    pub offset: u64,
    pub scalar: Scalar,
    /// Absent if it is carried.
    pub reduction: Option<Reduction>,
}

/// As in the `par` dialect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reduction {
    Add,
    Mul,
    And,
    Or,
    Xor,
    Min,
    Max,
    UnsignedMin,
    UnsignedMax,
    /// Takes the value from the part in which the previous total is greater.
    Follow,
}
