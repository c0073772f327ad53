//! What a runtime must know of a kernel to launch it, or to say why a device cannot.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Extended;
use crate::shader::{Factors, Shader};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    /// Where the loop that it runs stands in the source.
    pub file: String,
    pub line: u32,
    pub can_fail: bool,
    pub prints: bool,
    /// Whether a branch, a `while` or an early exit decides which barriers a group reaches.
    pub steers_barriers: bool,
    /// Those that follow the status block.
    pub parameters: Vec<KernelParameter>,
    /// The size of a group.
    pub threads: u64,
    /// A group's shared memory in SPIR-V and OpenCL C, with each array rounded up to 16 bytes.
    pub shared_bytes: u64,
    /// Likewise, the arrays of one thread.
    pub private_bytes: u64,
    /// How many groups should fit on one multiprocessor at once, if that matters.
    pub resident_groups: Option<u64>,
    pub needs: Vec<Need>,
    /// Empty without the `spirv` target.
    pub shader: Shader,
    /// Present if it needs a newer architecture. Its portable forms are then empty, and never launched.
    pub extended: Option<Extended>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KernelParameter {
    /// Its word holds the bits, zero-extended.
    Scalar {
        bytes: u64,
    },
    Buffer {
        is_written: bool,
    },
}

/// The first use that a kernel makes of a feature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub feature: Feature,
    pub file: String,
    pub line: u32,
}

/// What some GPUs lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Feature {
    /// Eight-bit integers, and memory accessed by the byte, as bools are.
    Int8,
    /// Sixteen-bit integers, which also hold `f16` and `bf16`.
    Int16,
    Float64,
    Atomics64,
    /// Vulkan's cooperative matrices, which only make products faster.
    Matrices(Factors),
}

impl Feature {
    /// Those that a program can need.
    pub const ALL: [Self; 4] = [Self::Int8, Self::Int16, Self::Float64, Self::Atomics64];
}

impl fmt::Display for Feature {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Int8 => "8-bit types",
            Self::Int16 => "16-bit types",
            Self::Float64 => "f64",
            Self::Atomics64 => "64-bit atomics",
            Self::Matrices(factors) => return write!(formatter, "{} cooperative matrices", factors.name()),
        })
    }
}
