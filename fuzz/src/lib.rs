//! Differential fuzzing: generated programs must do on every device what they do on `ref`.
//! docs/fuzzing.md describes it. Nothing here is a stable interface.

mod campaign;
mod generate;
mod hetc;
mod markup;
mod program;
mod report;
mod shrink;
mod types;

pub use campaign::Campaign;
pub use report::Report;
