//! Memory for the stages of loading. Unlike the allocator's, it goes back to the system as soon as it is dropped, so
//! one stage shrinks while the next grows.

use hetc_abi::Failure;
pub use memmap2::MmapMut as Pages;

use crate::Result;

pub fn zeroed(bytes: usize) -> Result<Pages> {
    Pages::map_anon(bytes).map_err(|_| Failure::Device(format!("out of host memory: cannot allocate {bytes} bytes")))
}

pub fn copied(bytes: &[u8]) -> Result<Pages> {
    let mut pages = zeroed(bytes.len())?;
    pages.copy_from_slice(bytes);
    Ok(pages)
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
