//! Host memory. Large blocks are pooled for the whole process, so a warm call takes no page faults.

use std::sync::Mutex;

use hetc_abi::{Bytes, Failure};

use crate::pool::{Pool, SLACK, size_class};
use crate::threads::{self, lock};

/// Below this, the system's allocator reuses memory faster than a shared pool would.
const POOLED: u64 = 32 << 10;
/// The least that is worth another thread's time to clear or copy.
const PIECE: usize = 256 << 10;

static POOL: Mutex<Pool<Bytes>> = Mutex::new(Pool::new());

/// Unless `zeroed`, the contents are arbitrary.
pub fn allocate(length: u64, zeroed: bool) -> Result<Bytes, Failure> {
    if length < POOLED {
        return Bytes::zeroed(length);
    }
    let class = size_class(length);
    let pooled = reused(class);
    let needs_clearing = zeroed && pooled.is_some();
    let mut bytes = pooled.map_or_else(|| fresh(class, SLACK).or_else(|_| fresh(class, 0)), Ok)?;
    bytes.set_length(length as usize);
    if needs_clearing {
        clear(&mut bytes);
    }
    Ok(bytes)
}

pub fn clear(bytes: &mut [u8]) {
    match bytes.len() {
        ..=PIECE => bytes.fill(0),
        _ => threads::for_each_piece(bytes, PIECE, |_, piece| piece.fill(0)),
    }
}

pub fn copy(source: &[u8], target: &mut [u8]) {
    threads::for_each_piece(target, PIECE, |index, piece| {
        piece.copy_from_slice(&source[index as usize * PIECE..][..piece.len()]);
    });
}

pub fn release(bytes: Bytes) {
    let capacity = bytes.capacity() as u64;
    if capacity >= POOLED && capacity == size_class(capacity) {
        lock(&POOL).put(capacity, bytes);
    }
}

/// Gives most of the idle blocks back to the system.
pub fn trim() {
    let evicted = lock(&POOL).evict(SLACK);
    drop(evicted);
}

fn reused(class: u64) -> Option<Bytes> {
    let mut pool = lock(&POOL);
    pool.take(class).or_else(|| Some(pool.take_larger(class)?.1))
}

fn fresh(class: u64, keep: u64) -> Result<Bytes, Failure> {
    let mut pool = lock(&POOL);
    let unwanted = (pool.take_outgrown(class), pool.evict(keep));
    // Freeing is slow, so other threads need not wait for it.
    drop(pool);
    drop(unwanted);
    Bytes::zeroed(class)
}
