//! Tells a process from the one that it was forked from, without a system call.

use std::sync::Once;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// One more in a fork's child than in its parent.
static GENERATION: AtomicU64 = AtomicU64::new(1);

/// The process that something belongs to, if one has claimed it.
#[derive(Default)]
pub struct Origin(AtomicU64);

impl Origin {
    pub fn claim(&self) {
        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Relaxed);
        }
        static WATCHING: Once = Once::new();
        // SAFETY: the handler takes no lock, and its code stays loaded.
        WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        self.0.store(GENERATION.load(Relaxed), Relaxed);
    }

    pub fn is_inherited(&self) -> bool {
        ![0, GENERATION.load(Relaxed)].contains(&self.0.load(Relaxed))
    }
}
