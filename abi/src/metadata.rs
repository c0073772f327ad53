//! What a compiled program says about itself. It is embedded as JSON.

use serde::{Deserialize, Serialize};

use crate::estimate::Estimate;
use crate::task::Task;
use crate::{Extension, Kernel, Scalar, Signature};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    pub entries: Vec<Signature>,
    pub messages: Vec<Message>,
    pub kernels: Vec<Kernel>,
    /// The loops that run on the CPU's threads.
    pub workers: Vec<Place>,
    pub targets: Vec<Target>,
    pub extensions: Vec<Extension>,
    /// For each copy of the host code, best first, the instruction sets that it may use, under LLVM's names.
    pub cpu_features: Vec<Vec<String>>,
    /// What `auto` takes, on a machine that has it.
    pub tuned_device: Option<TunedDevice>,
    /// One for each entry point, if the program runs on both a GPU and the CPU.
    pub estimates: Vec<Estimate>,
    /// Empty if the program runs on no GPU.
    pub tasks: Vec<Task>,
}

/// The device on which `hetc tune` found a program fastest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TunedDevice {
    /// As `--device` takes it.
    pub name: String,
    pub hardware: String,
}

/// Where a loop stands in the source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub line: u32,
}

/// A form of code that implements the parallel loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    Ptx,
    Spirv,
    OpenCl,
    Cpu,
}

/// The text of a check or a `print`: `pieces[0]`, a value, `pieces[1]`, and so on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Message {
    pub kind: MessageKind,
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub pieces: Vec<String>,
    pub types: Vec<Scalar>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MessageKind {
    Print,
    RunTimeError,
    /// The arguments do not fit the entry point's signature.
    BadInput,
}

impl Target {
    pub const ALL: [Self; 4] = [Self::Ptx, Self::Spirv, Self::OpenCl, Self::Cpu];

    /// What `--target` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ptx => "ptx",
            Self::Spirv => "spirv",
            Self::OpenCl => "opencl",
            Self::Cpu => "cpu",
        }
    }

    pub fn is_gpu(self) -> bool {
        self != Self::Cpu
    }
}
