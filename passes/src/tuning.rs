//! The choices that change only a program's speed. `hetc tune` searches them, and docs/tuning.md lists them.
//!
//! Tuning files hold these names, so a knob may go but never changes its meaning. Each of a knob's values is right
//! for every program, alone or with any others, and no other value can be set.

use std::collections::BTreeMap;

pub struct Knob {
    pub name: &'static str,
    /// The default comes first.
    pub values: &'static [i64],
}

/// The knobs that are not at their defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tuning(BTreeMap<&'static str, i64>);

macro_rules! knobs {
    ($($(#[$doc:meta])* $constant:ident = $name:literal $values:expr;)*) => {
        $($(#[$doc])* pub const $constant: Knob = Knob { name: $name, values: &$values };)*
        /// In the order in which to search them.
        pub const KNOBS: &[Knob] = &[$($constant),*];
    };
}

knobs! {
    /// The vectors across a product's register tile.
    CPU_TILE_VECTORS = "cpu_tile_vectors" [2, 3, 4];
    /// The most steps of a product's sum that are packed at once.
    CPU_STAGE_STEPS = "cpu_stage_steps" [512, 128, 256, 1024];
    /// How much of a product's right operand waits in the second-level cache.
    CPU_SLAB_KIB = "cpu_slab_kib" [512, 128, 256, 1024];
    /// Less work than this, in operations, is not worth another chunk.
    CPU_GRAIN = "cpu_grain" [1 << 16, 1 << 13, 1 << 19];
    /// Several chunks for each thread even out uneven work.
    CPU_CHUNKS_PER_THREAD = "cpu_chunks_per_thread" [8, 1, 32];
    /// The columns that a walk down a table takes together. Their totals stay in the first-level cache.
    CPU_COLUMNS = "cpu_columns" [4096, 256, 1024];
    /// The cells in the tile that products prefer. With 0, or where none has so many, the stub's estimate decides.
    GPU_PRODUCT_CELLS = "gpu_product_cells" [0, 1024, 4096, 8192, 16384, 32768];
    /// The stages in the ring of asynchronous copies that feeds an `f32` product. With 0, registers feed it.
    GPU_F32_STAGES = "gpu_f32_stages" [0, 2, 3];
    /// The threads in each group of a map or a reduction.
    GPU_GROUP_THREADS = "gpu_group_threads" [256, 64, 128];
    /// The accesses that a lane makes in one piece of a map.
    GPU_MAP_STEPS = "gpu_map_steps" [2, 1, 4, 8];
    /// A reduction is cut into about this many groups for each multiprocessor, a few times what is resident.
    GPU_REDUCTION_GROUPS = "gpu_reduction_groups" [32, 8, 16, 128];
    /// Sums of 16-bit values: the groups for each multiprocessor in their one wave, or 0 for a warp a row at least.
    GPU_NARROW_WAVE = "gpu_narrow_wave" [3, 0, 2, 4, 6];
    /// The groups of such sums whose registers must fit on a multiprocessor.
    GPU_NARROW_GROUPS = "gpu_narrow_groups" [3, 2, 4];
    /// The packs that each of their lanes loads at once.
    GPU_NARROW_STEPS = "gpu_narrow_steps" [4, 8];
    /// A row no longer than this gets one thread, if the rows fill the GPU.
    GPU_SHORT_ROW = "gpu_short_row" [8, 0, 32];
    /// The rows that one thread of a stencil takes.
    GPU_STENCIL_ROWS = "gpu_stencil_rows" [4, 2, 8];
    /// The steps of a stencil that one launch makes, if each reads only the nearest neighbours.
    GPU_STENCIL_STEPS = "gpu_stencil_steps" [7, 1, 3, 5, 9, 11, 15];
    /// The rows that a group serves, where each is a long recurrence.
    GPU_RECURRENCE_ROWS = "gpu_recurrence_rows" [16, 8, 32];
    /// The most steps of such rows that wait in shared memory.
    GPU_RECURRENCE_STEPS = "gpu_recurrence_steps" [128, 64, 256];
    /// Whether a scan on CUDA reads its input once, with each group waiting for the totals of earlier ones.
    GPU_SCAN_LOOKS_BACK = "gpu_scan_looks_back" [1, 0];
    /// The most iterations that each thread has in one tile of a scan.
    GPU_SCAN_ITEMS = "gpu_scan_items" [15, 7, 11, 23];
    /// The same, for a scan in one pass.
    GPU_ONE_PASS_ITEMS = "gpu_one_pass_items" [23, 15, 19, 27];
    /// Sparse rows up to this length are laid end to end, so that a group shares out their entries evenly.
    GPU_SPARSE_SHORT = "gpu_sparse_short" [32, 0, 16, 64];
    /// The longest side of a transposition's tile.
    GPU_TRANSPOSE_SIDE = "gpu_transpose_side" [64, 32];
}

impl Knob {
    pub fn is_for_gpu(&self) -> bool {
        self.name.starts_with("gpu_")
    }
}

impl Tuning {
    pub fn get(&self, knob: &Knob) -> i64 {
        self.0.get(knob.name).copied().unwrap_or(knob.values[0])
    }

    /// `None` if the knob has no such value.
    pub fn with(&self, knob: &Knob, value: i64) -> Option<Self> {
        let mut changed = self.0.clone();
        match knob.values.iter().position(|known| *known == value)? {
            0 => changed.remove(knob.name),
            _ => changed.insert(knob.name, value),
        };
        Some(Self(changed))
    }

    pub fn changes(&self) -> impl Iterator<Item = (&'static str, i64)> {
        self.0.iter().map(|(name, value)| (*name, *value))
    }
}
