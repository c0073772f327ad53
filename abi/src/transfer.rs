//! What small copies cost, by which the compiler plans them and the runtime gives up on them.

/// The bytes that could move in the time that it takes to start a copy.
pub const LATENCY_BYTES: u64 = 64 << 10;
/// After so many separate copies one way, the rest follows in one, once that would have been the cheaper course.
pub const PATIENCE: u64 = 128;
