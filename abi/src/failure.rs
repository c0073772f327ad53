//! Why a call did not give its results.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Bad usage, or arguments that do not fit.
    BadInput(String),
    /// A check in the program failed.
    RunTime { file: String, line: u32, column: u32, message: String },
    /// The device is missing or failed, or memory ran out.
    Device(String),
}

impl Failure {
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::BadInput(_) => 2,
            Self::RunTime { .. } => 3,
            Self::Device(_) => 4,
        }
    }
}

/// Without a leading `error: `.
impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BadInput(message) | Self::Device(message) => formatter.write_str(message),
            Self::RunTime { file, line, column, message } => write!(formatter, "{file}:{line}:{column}: {message}"),
        }
    }
}

impl std::error::Error for Failure {}
