//! The threads that compile: they have room to recurse, and a panic in one becomes an error.

use std::cell::Cell;
use std::{panic, thread};

use crate::error::{Error, Result};

/// Enough for the deepest nesting that the frontend and `mlir_limits` let through. It is only address space.
pub const STACK_BYTES: usize = 256 << 20;

thread_local! {
    static LAST_PANIC: Cell<String> = const { Cell::new(String::new()) };
}

/// Keeps each panic's message for [`on_large_stack`]. With `RUST_BACKTRACE` set, Rust's own report prints too.
pub fn silence_panics() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if std::env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0") {
            report(panic);
        }
        let words: Vec<_> = panic.payload_as_str().unwrap_or_default().split_whitespace().collect();
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        LAST_PANIC.set(format!("{} ({place})", words.join(" ")));
    }));
}

/// Runs `work` on a new thread, which therefore has an MLIR context of its own.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let guarded =
        || panic::catch_unwind(panic::AssertUnwindSafe(work)).map_err(|_| Error::internal(LAST_PANIC.take()))?;
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, guarded);
        let thread = thread.map_err(|error| Error::Build(format!("cannot start a thread: {error}")))?;
        thread.join().map_err(|_| Error::internal("a thread failed"))?
    })
}
