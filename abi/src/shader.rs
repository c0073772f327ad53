//! The interface between a SPIR-V module, which holds one kernel, and the Vulkan runtime.

use serde::{Deserialize, Serialize};

/// The name of every module's entry point.
pub const ENTRY_POINT: &std::ffi::CStr = c"main";

/// A kernel's words are the number of the dispatch's first group, the status block's address and the arguments.
/// Up to this many are push constants. If there are more, the last push constant is the address of the rest.
pub const PUSHED_WORDS: usize = 16;

/// What the runtime must know of a module, beyond [`crate::Kernel`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shader {
    /// More than [`crate::Kernel::shared_bytes`] if an array takes atomics that are wider than its other accesses.
    pub shared_bytes: u64,
    /// How deeply its branches and loops nest.
    pub nesting: u32,
    /// The constant arrays, which it expects at [`Setting::Tables`].
    pub tables: Vec<u8>,
}

/// The 64-bit specialisation constants, by their ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Setting {
    /// Not zero if `Fma` rounds once.
    FusesFma,
    /// Not zero if division and square roots are correctly rounded.
    RoundsCorrectly,
    /// Not zero if every subgroup is 32 consecutive threads.
    HasWarps,
    /// On a device that cuts loops short, the address of 32 bits in which a thread that suffered it stores one
    /// more than its kernel's number. Otherwise zero.
    LoopAlarm,
    /// Not zero if the driver simplifies wrongly, whatever it is told: taking a float times zero for zero, say.
    Oversimplifies,
    /// The address of [`Shader::tables`].
    Tables,
}

impl Setting {
    pub const ALL: [Self; 6] =
        [Self::FusesFma, Self::RoundsCorrectly, Self::HasWarps, Self::LoopAlarm, Self::Oversimplifies, Self::Tables];
}
