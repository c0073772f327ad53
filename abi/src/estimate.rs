//! Roughly how much work a call is, as formulas in its arguments. `auto` weighs it to choose a side.

use serde::{Deserialize, Serialize};

/// A position in [`Estimate::terms`].
pub type TermId = usize;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// Each uses only those before it.
    pub terms: Vec<Term>,
    pub tasks: Vec<TaskLoad>,
    pub copies: Vec<CopyLoad>,
    /// Those outside the tasks.
    pub host_operations: TermId,
    /// Whether the data decides how long some loop runs, so that the amounts may be far out.
    pub is_guess: bool,
}

/// A real number. A condition is the chance that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Term {
    Constant(i64),
    /// One of the entry point's words, as a signed integer of so many bits.
    Argument {
        word: usize,
        bits: u32,
    },
    /// The CPU's threads, or the GPU's multiprocessors.
    Processors,
    IsGpu,
    Apply(Operator, TermId, TermId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    /// Dividing by zero gives zero.
    Divide,
    Min,
    Max,
    Less,
}

/// A task that runs `runs` times. The other amounts are for one run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskLoad {
    pub runs: TermId,
    /// The iterations that could run at once.
    pub width: TermId,
    pub operations: TermId,
    /// Each counted once.
    pub bytes: TermId,
    pub style: Style,
}

/// How well a task's operations suit wide hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Style {
    Scalar,
    Vector,
    Product,
}

/// A transfer that is made `runs` times.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CopyLoad {
    pub runs: TermId,
    pub bytes: TermId,
    /// Whether it brings an argument or takes a result, which arrays that live on the device are spared.
    pub is_at_edge: bool,
}

impl Estimate {
    /// The value of each term.
    pub fn evaluate(&self, words: &[u64], processors: u64, is_gpu: bool) -> Vec<f64> {
        let mut values: Vec<f64> = Vec::with_capacity(self.terms.len());
        for term in &self.terms {
            values.push(match *term {
                Term::Constant(value) => value as f64,
                Term::Argument { word, bits } => ((words[word] as i64) << (64 - bits) >> (64 - bits)) as f64,
                Term::Processors => processors as f64,
                Term::IsGpu => is_gpu.into(),
                Term::Apply(operator, lhs, rhs) => operator.apply(values[lhs], values[rhs]),
            });
        }
        values
    }
}

impl Operator {
    fn apply(self, x: f64, y: f64) -> f64 {
        /// Keeps every product finite.
        const MOST: f64 = 1e100;
        match self {
            Self::Add => x + y,
            Self::Subtract => x - y,
            Self::Multiply => x * y,
            Self::Divide if y == 0.0 => 0.0,
            Self::Divide => x / y,
            Self::Min => x.min(y),
            Self::Max => x.max(y),
            Self::Less => (x < y).into(),
        }
        .clamp(-MOST, MOST)
    }
}
