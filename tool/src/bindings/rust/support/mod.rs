//! Shows the binding's modules to rustfmt and clippy. No build has it.

// The table of functions gives each `transmute` its type.
#![allow(dead_code, clippy::missing_transmute_annotations)]

mod argument;
mod array;
mod call;
mod device_array;
mod element;
mod error;
mod library;
mod plan;

/// In place of the generated one.
mod program {
    pub(super) static IMAGE: &[u8] = &[];
    pub(super) const FILE_NAME: &str = "";
    pub(super) const INTERFACE_VERSION: u64 = 0;
    pub(super) const FINGERPRINT: u64 = 0;
}
