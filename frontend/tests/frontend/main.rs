//! The frontend's tests, in one binary since each links MLIR.

mod constants;
mod emission;
mod imports;
mod kernels;
mod limits;
mod mutation;
mod short_forms;
mod sizes;
mod split_structs;
mod statements;
mod support;
mod syntax;
mod types;
