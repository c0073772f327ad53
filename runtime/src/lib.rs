//! Runs compiled programs: devices, buffers, threads, and the files that hold arguments and results.
//!
//! It links neither MLIR nor LLVM, and loads drivers at run time. The Rust interface is unstable: only hetc's own
//! crates use it. [`Args`] is a whole command line; [`Program`], [`Device`], [`bind`] and [`write_json`] are its
//! steps; a [`Plan`] keeps arrays on a device between calls; [`ffi`] is what launchers and bindings call.

mod bench;
mod buffer;
mod call;
mod command;
mod device;
mod devices;
pub mod ffi;
mod gpu;
mod host;
mod input;
mod layout;
mod listing;
mod number;
mod output;
mod placement;
mod plan;
mod pool;
mod profile;
mod program;
#[cfg(test)]
mod testing;
mod threads;

pub use call::lacks_parts;
pub use command::{Args, Format, select_entry};
pub use device::{Device, DeviceName, Transfers};
pub use devices::{Devices, parse_memory};
pub use input::{bind, heading};
pub use listing::Listing;
pub use output::{FileUse, print, refuse_overwrites, result_names, write_json};
pub use plan::{DeviceArray, Input, Loan, Plan, Submitted, Value};
pub use profile::Profile;
pub use program::Program;
