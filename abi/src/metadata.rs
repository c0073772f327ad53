//! What a compiled program says about itself. It is embedded as JSON.

use serde::{Deserialize, Serialize};

use crate::{Scalar, Signature};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    pub entries: Vec<Signature>,
    pub messages: Vec<Message>,
    pub kernels: Vec<Kernel>,
    /// Which of `ptx` and `cpu` implement the parallel loops.
    pub targets: Vec<String>,
    /// The instruction sets that the host code may use, under LLVM's names.
    pub cpu_features: Vec<String>,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    /// The source line of the loop that it runs.
    pub line: u32,
    pub can_fail: bool,
    pub prints: bool,
}
