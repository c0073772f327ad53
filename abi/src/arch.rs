//! NVIDIA's architectures, and what the kernels for one of them need at a launch.

use serde::{Deserialize, Serialize};

/// A card runs the kernels of its own architecture, and those of the older ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[repr(u64)]
pub enum Arch {
    /// No matrix units. Devices that are not CUDA's count as this too.
    Sm70 = 70,
    Sm80 = 80,
    /// Only compute capability 9.0: later cards count as `Sm80`.
    Sm90a = 90,
}

/// A set of architectures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Archs([bool; Arch::ALL.len()]);

/// A PTX module with the kernels that need one architecture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extension {
    pub arch: Arch,
    pub ptx: String,
}

/// How to launch a kernel of an [`Extension`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extended {
    pub arch: Arch,
    /// All of a group's shared memory, which the launch asks for.
    pub shared_bytes: u64,
    /// The runtime encodes these, and passes them by value after the words.
    pub tile_maps: Vec<TileMap>,
}

/// A batch of matrices, which the copy engine reads in swizzled tiles of 128-byte rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TileMap {
    /// A buffer and an offset, three sizes in elements from the contiguous axis out, and the two outer strides.
    pub words: [Word; 7],
    pub element_bytes: u32,
    pub rows: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Word {
    Constant(u64),
    /// The launch's word at this position.
    Parameter(usize),
}

impl Arch {
    pub const ALL: [Self; 3] = [Self::Sm70, Self::Sm80, Self::Sm90a];

    /// What `--arch` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sm70 => "sm_70",
            Self::Sm80 => "sm_80",
            Self::Sm90a => "sm_90a",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|arch| arch.name() == name)
    }
}

impl Archs {
    pub fn matching(test: impl Fn(Arch) -> bool) -> Self {
        Self(Arch::ALL.map(test))
    }

    pub fn contains(self, arch: Arch) -> bool {
        Arch::ALL.into_iter().zip(self.0).any(|member| member == (arch, true))
    }
}
