use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each variant holds the whole message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// An argument does not fit, or its plan is closed.
    BadInput(String),
    /// A check in the program failed. The message starts with its `FILE:LINE:COLUMN`.
    RunTime(String),
    /// The device is missing, has failed or is out of memory.
    Device(String),
    /// The compiled program cannot be loaded, or does not belong to this module.
    Library(String),
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::BadInput(message) | Self::RunTime(message) | Self::Device(message) | Self::Library(message)) = self;
        formatter.write_str(message)
    }
}

impl std::error::Error for Error {}
