//! Handles to MLIR's objects.
//!
//! # Safety
//! Each `unsafe` block here calls MLIR's C API on handles of this thread's context. Nothing is freed before
//! the context is, so a handle is never dangling; null results, positions and kinds are checked on the way.

mod attribute;
mod block;
mod context;
mod module;
mod op;
mod types;
mod value;

pub use attribute::{Attr, Location};
pub use block::Block;
pub use module::Module;
pub use op::Op;
pub use types::Type;
pub use value::Value;

use mlir_sys::MlirStringRef;

/// Defines a comparable, hashable handle for one of the C API's pointer structs.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident, $raw:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(std::ptr::NonNull<std::ffi::c_void>);

        impl $name {
            pub(super) fn raw(self) -> mlir_sys::$raw {
                mlir_sys::$raw { ptr: self.0.as_ptr() }
            }

            pub(super) fn nullable(raw: mlir_sys::$raw) -> Option<Self> {
                std::ptr::NonNull::new(raw.ptr as *mut std::ffi::c_void).map(Self)
            }

            #[track_caller]
            pub(super) fn wrap(raw: mlir_sys::$raw) -> Self {
                Self::nullable(raw).expect(concat!("a live ", stringify!($name)))
            }
        }
    };
}
use handle;

fn string_ref(text: &str) -> MlirStringRef {
    MlirStringRef { data: text.as_ptr().cast(), length: text.len() }
}

/// Copies a string that MLIR has just returned.
fn owned(text: MlirStringRef) -> String {
    if text.length == 0 {
        return String::new();
    }
    String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(text.data.cast(), text.length) }).into_owned()
}
