//! Copies a list of chunks with all the CPU's threads, in order, while the caller tends the link.
//!
//! The threads take small pieces and never wait for each other, so neither a slow thread nor the caller's talk with
//! the driver holds the rest up.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::threads::{self, lock};

const PIECE: usize = 32 << 10;
/// One thread copies this much before others could wake.
const UNSHARED_PIECES: usize = 2;

pub struct Copier<'a> {
    /// Each with the index of its chunk.
    pieces: Vec<(usize, Mutex<&'a mut [u8]>, Source)>,
    copy: fn(&mut [u8], &[u8]),
    next: AtomicUsize,
    /// How many chunks may be copied so far.
    opened: AtomicUsize,
    /// For each chunk.
    pieces_left: Vec<AtomicUsize>,
    is_abandoned: AtomicBool,
}

/// Memory that the GPU may be writing until its chunk is opened, so that no slice of it may exist before.
#[derive(Clone, Copy)]
pub struct Source(pub usize);

impl<'a> Copier<'a> {
    /// # Safety
    /// From the opening of its chunk to the end of [`Copier::run`], each source holds as many bytes as its target, and
    /// nothing writes them.
    pub unsafe fn new(chunks: impl Iterator<Item = (&'a mut [u8], Source)>, copy: fn(&mut [u8], &[u8])) -> Self {
        let (mut pieces, mut pieces_left) = (Vec::new(), Vec::new());
        for (chunk, (target, Source(start))) in chunks.enumerate() {
            pieces_left.push(target.len().div_ceil(PIECE).into());
            let parts = target.chunks_mut(PIECE).zip((start..).step_by(PIECE));
            pieces.extend(parts.map(|(piece, start)| (chunk, Mutex::new(piece), Source(start))));
        }
        let (next, opened, is_abandoned) = Default::default();
        Self { pieces, copy, next, opened, pieces_left, is_abandoned }
    }

    /// `lead` opens chunks and completes them. The threads spin on a chunk that is not open, and stop when it returns.
    pub fn run<T>(&self, lead: impl FnOnce() -> T) -> T {
        struct Ending<'a>(&'a AtomicBool);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }
        let lead = || {
            let _ending = Ending(&self.is_abandoned);
            lead()
        };
        if self.pieces.len() <= UNSHARED_PIECES {
            lead()
        } else {
            threads::run_with_help(&|| while self.step() {}, lead)
        }
    }

    pub fn open(&self, chunks: usize) {
        self.opened.store(chunks, Release);
    }

    /// Helps until this chunk has been copied. All are open.
    pub fn complete(&self, chunk: usize) {
        let is_left = || self.pieces_left[chunk].load(Acquire) > 0;
        while is_left() && self.step() {}
        spin_while(is_left);
    }

    /// Copies the next piece, if there is one.
    fn step(&self) -> bool {
        let Some((chunk, target, Source(start))) = self.pieces.get(self.next.fetch_add(1, Relaxed)) else {
            return false;
        };
        let is_open = || *chunk < self.opened.load(Acquire);
        spin_while(|| !is_open() && !self.is_abandoned.load(Relaxed));
        if self.is_abandoned.load(Relaxed) {
            return false;
        }
        let mut target = lock(target);
        // SAFETY: promised to `new`, since the chunk is open.
        let source = unsafe { std::slice::from_raw_parts(*start as *const u8, target.len()) };
        (self.copy)(&mut target, source);
        self.pieces_left[*chunk].fetch_sub(1, Release);
        true
    }
}

/// For memory that the GPU reads next. In a core's cache, it would slow both that read and the next write.
pub fn copy_past_cache(target: &mut [u8], source: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: any bytes are a vector, each load lies in `source`, and the fence comes before any other access.
    unsafe {
        use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
        assert_eq!(target.len(), source.len());
        let (head, vectors, tail) = target.align_to_mut::<__m128i>();
        head.copy_from_slice(&source[..head.len()]);
        tail.copy_from_slice(&source[source.len() - tail.len()..]);
        let first = source[head.len()..].as_ptr().cast::<__m128i>();
        for (index, vector) in vectors.iter_mut().enumerate() {
            _mm_stream_si128(vector, _mm_loadu_si128(first.add(index)));
        }
        _mm_sfence();
    }
    #[cfg(not(target_arch = "x86_64"))]
    target.copy_from_slice(source);
}

fn spin_while(holds: impl Fn() -> bool) {
    let mut spins = 0u32;
    while holds() {
        spins = spins.wrapping_add(1);
        // The thread that is waited for may need this core.
        if spins.is_multiple_of(1024) { std::thread::yield_now() } else { std::hint::spin_loop() }
    }
}
