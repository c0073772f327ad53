//! The interface between a SPIR-V module, which holds one kernel, and the Vulkan runtime.

use serde::{Deserialize, Serialize};

/// The name of every module's entry point.
pub const ENTRY_POINT: &std::ffi::CStr = c"main";

/// A kernel's words are the number of the dispatch's first group, the status block's address and the arguments.
/// The first is below 2^32, which kernels rely on and drivers cannot know.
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
    /// Present if it multiplies cooperative matrices. The kernel then has no form but SPIR-V.
    pub matrices: Option<Factors>,
}

/// What cooperative matrices multiply. Floats are summed in `f32`, and integers in 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Factors {
    F16,
    Bf16,
    S8,
    U8,
}

/// The 32-bit specialisation constants of a module with cooperative matrices, by their ids. The first three are the
/// shape of one product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dimension {
    Rows = Setting::ALL.len() as isize,
    Columns,
    Depth,
    /// The threads in each subgroup. There are no fewer than `Rows`.
    Subgroup,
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

impl Factors {
    pub const ALL: [Self; 4] = [Self::F16, Self::Bf16, Self::S8, Self::U8];

    /// As the source spells the type.
    pub fn name(self) -> &'static str {
        ["f16", "bf16", "i8", "u8"][self as usize]
    }

    /// Its bit in [`crate::call::Call::matrices`].
    pub fn bit(self) -> u64 {
        1 << self as u64
    }
}

impl Dimension {
    pub const ALL: [Self; 4] = [Self::Rows, Self::Columns, Self::Depth, Self::Subgroup];

    /// Those for which every such module is right.
    pub fn values(self) -> &'static [u32] {
        match self {
            Self::Rows | Self::Columns => &[8, 16],
            Self::Depth => &[8, 16, 32],
            Self::Subgroup => &[8, 16, 32, 64],
        }
    }
}
