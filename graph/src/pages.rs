//! Memory for the stages of loading. Unlike the allocator's, it goes back to the system as soon as it is dropped, so
//! one stage shrinks while the next grows.

use hetc_abi::Failure;
pub use memmap2::MmapMut as Pages;
use memmap2::MmapOptions;

use crate::Result;

/// Its pages come as they are first written.
pub fn zeroed(bytes: usize) -> Result<Pages> {
    map(MmapOptions::new().len(bytes), bytes)
}

/// For memory that is filled at once, which is cheaper to take in one call.
pub fn populated(bytes: usize) -> Result<Pages> {
    map(MmapOptions::new().len(bytes).populate(), bytes)
}

fn map(options: &MmapOptions, bytes: usize) -> Result<Pages> {
    options.map_anon().map_err(|_| Failure::Device(format!("out of host memory: cannot allocate {bytes} bytes")))
}

pub fn copied(bytes: &[u8]) -> Result<Pages> {
    let mut pages = populated(bytes.len())?;
    pages.copy_from_slice(bytes);
    Ok(pages)
}

/// How many of so many blocks a stage works on at once. What it takes for them is then a small part of the graph.
pub fn batch(blocks: usize) -> usize {
    (blocks / 40).clamp(2, 4 * rayon::current_num_threads())
}

/// Has large vectors go back to the system at once, and small ones stay in one heap until [`trim_heap`], which cannot
/// reach the free end of a thread's own heap.
pub fn configure_heap() {
    #[cfg(target_env = "gnu")]
    for (option, value) in
        [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_THRESHOLD, 4 << 20), (libc::M_TRIM_THRESHOLD, 4 << 20)]
    {
        // SAFETY: it only sets a limit.
        unsafe { libc::mallopt(option, value) };
    }
}

/// Has the allocator give back what a stage's small buffers took.
pub fn trim_heap() {
    // SAFETY: it touches only free memory.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Copies an edge's data. For the usual sizes, a call of `memcpy` would cost more than the copy.
#[inline]
pub fn copy_data(to: &mut [u8], from: &[u8]) {
    match from.len() {
        0 => {}
        8 => to[..8].copy_from_slice(&from[..8]),
        _ => to.copy_from_slice(from),
    }
}

/// The little-endian word of this index.
#[inline]
pub fn u64_at(bytes: &[u8], index: usize) -> u64 {
    u64::from_le_bytes(bytes.as_chunks().0[index])
}

#[inline]
pub fn u32_at(bytes: &[u8], index: usize) -> u32 {
    u32::from_le_bytes(bytes.as_chunks().0[index])
}

pub fn u64s(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

pub fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
