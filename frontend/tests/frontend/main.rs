//! The frontend's tests, in one binary since each links MLIR.

mod constants;
mod emission;
mod imports;
mod kernels;
mod limits;
mod mutation;
mod sizes;
mod statements;
mod support;
mod syntax;
mod types;
