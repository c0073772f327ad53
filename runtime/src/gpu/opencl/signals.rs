//! Keeps the application's signal handlers while drivers load.
//!
//! PoCL and its LLVM install their own for the whole process. PoCL's skips a division by zero on any thread, so a JVM
//! would go on with a wrong quotient rather than throw. Kernels need neither: their arithmetic is total.

use std::ffi::c_int;
use std::{mem, ptr};

/// All but the real-time signals.
const SIGNALS: std::ops::Range<c_int> = 1..32;

/// Puts back, when dropped, the handlers that there were when it was made.
pub struct SavedHandlers(Vec<(c_int, libc::sigaction)>);

impl SavedHandlers {
    pub fn new() -> Self {
        let saved = |signal| {
            // SAFETY: zeros are a valid `sigaction`, and the call only writes to it.
            let mut action: libc::sigaction = unsafe { mem::zeroed() };
            let is_read = unsafe { libc::sigaction(signal, ptr::null(), &mut action) } == 0;
            (is_read && action.sa_sigaction != libc::SIG_DFL).then_some((signal, action))
        };
        Self(SIGNALS.filter_map(saved).collect())
    }
}

impl Drop for SavedHandlers {
    fn drop(&mut self) {
        for (signal, action) in &self.0 {
            // SAFETY: this is an action that the process had for this signal.
            unsafe { libc::sigaction(*signal, action, ptr::null_mut()) };
        }
    }
}
