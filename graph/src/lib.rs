//! Runs graph algorithms in the PIE model of GRAPE (Fan et al., SIGMOD 2017). docs/graph.md is the manual.
//!
//! `read` parses each rank's share of the files, `fragment` deals the edges out and builds the CSR, `run` calls the
//! app round by round, and `write` gathers the result. The crate knows neither the compiler nor MPI: it is given a
//! [`Code`] and a [`Transport`]. The Rust interface is unstable.

mod app;
mod cells;
mod command;
mod fragment;
mod handover;
mod machine;
mod pages;
mod progress;
mod read;
mod run;
mod team;
mod write;

pub use app::{BUILT_IN, exchange_source};
pub use command::Args;
pub use handover::{Handover, Launch};
use hetc_abi::Failure;
pub use machine::Code;
pub use team::{Alone, Transport};

/// The source of the class with which Java runs an app.
pub const JAVA_CLASS: &str = include_str!("../java/Graph.java");

type Result<T, E = Failure> = std::result::Result<T, E>;

fn bad(message: impl Into<String>) -> Failure {
    Failure::BadInput(message.into())
}
