//! What the compiler, compiled programs and the runtime agree on. Unstable: only hetc's own crates use it.

mod arch;
mod array;
pub mod call;
pub mod estimate;
mod failure;
mod kernel;
mod metadata;
pub mod ptx;
pub mod shader;
mod signature;
pub mod task;
mod text;
pub mod transfer;
mod types;

pub use arch::{Arch, Archs, Extended, Extension, TileMap, Word};
pub use array::{Array, Bytes};
pub use failure::Failure;
pub use kernel::{Feature, Kernel, KernelParameter, Need};
pub use metadata::{Message, MessageKind, Metadata, Place, Target, TunedDevice};
pub use signature::{Output, Parameter, Signature, Size, SizeOperator};
pub use types::{Element, Field, Scalar, Struct};

/// Changes whenever [`call`] or [`Metadata`] changes.
pub const VERSION: u64 = 11;

/// The most elements on one axis, and the most bytes in one array. Index analysis relies on it.
pub const MAX_ARRAY_SIZE: i64 = 1 << 46;
