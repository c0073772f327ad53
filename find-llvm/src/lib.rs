//! The LLVM that MLIR's crates build against.

/// The folder that holds its `bin`, `include` and `lib`.
pub const PREFIX: &str = env!("LLVM_PREFIX");
