//! Why a command failed, with its exit status.

use std::fmt::Display;
use std::io::Write;

use hetc_abi::Failure;
use hetc_frontend::Sources;
use hetc_passes::LoopReport;

use crate::excerpt::{Excerpts, Label, Remark};

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub enum Error {
    /// The program is wrong.
    Compile(Vec<Remark>, Excerpts),
    /// The program could not be built, through no fault of its own.
    Build(String),
    /// Bad input, a run-time error or a device error.
    Run(Failure),
    /// `hetc test` has already listed them.
    FailedCases,
}

impl Error {
    pub fn internal(message: impl Display) -> Self {
        Self::Build(format!("internal error in hetc: {message}"))
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::Run(Failure::BadInput(message.into()))
    }

    pub fn from_frontend(diagnostics: Vec<hetc_frontend::Diagnostic>, sources: &Sources) -> Self {
        let label = |hetc_frontend::Label { span, message }| {
            let width = sources.files()[span.file].text.get(span.range()).map(|text| text.chars().count());
            Label { position: sources.position(span), width, message }
        };
        let remark = |hetc_frontend::Diagnostic { message, labels, help }| Remark {
            message,
            labels: labels.into_iter().map(label).collect(),
            help,
        };
        Self::Compile(diagnostics.into_iter().map(remark).collect(), Excerpts::of(sources))
    }

    pub fn from_ir(diagnostics: Vec<hetc_dialects::Diagnostic>, excerpts: Excerpts) -> Self {
        let remark = |hetc_dialects::Diagnostic { position, message, notes }| {
            let places = position.map(|position| (position, String::new())).into_iter().chain(notes);
            let labels = places.map(|(position, message)| excerpts.label(position, message)).collect();
            match message.split_once(LoopReport::HELP) {
                Some((message, help)) => Remark { message: message.into(), labels, help: Some(help.into()) },
                None => Remark { message, labels, help: None },
            }
        };
        let remarks = diagnostics.into_iter().map(remark).collect();
        Self::Compile(remarks, excerpts)
    }

    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Run(failure) => failure.exit_status(),
            _ => 1,
        }
    }

    pub fn render(&self, colour: bool) -> String {
        match self {
            Self::Compile(remarks, excerpts) => remarks.iter().map(|remark| excerpts.error(remark, colour)).collect(),
            Self::Build(message) => format!("error: {message}\n"),
            Self::Run(failure) => format!("error: {failure}\n"),
            Self::FailedCases => String::new(),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Run(failure)
    }
}

/// Writes to standard error. Unlike `eprint!`, it does not panic when that is closed.
pub fn tell(text: &str) {
    _ = std::io::stderr().write_all(text.as_bytes());
}
