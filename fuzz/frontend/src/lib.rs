//! What must hold for any source text.

use hetc_frontend::{Sources, compile_text};

/// As much as hetc gives the frontend.
const STACK_BYTES: usize = 256 << 20;

/// Panics unless the text gives a valid module, or errors that lie within their files.
pub fn check(text: &str) {
    // An import would read whatever path the fuzzer spelt.
    if text.contains("import") {
        return;
    }
    // A thread's MLIR context keeps all that was built in it, so each input gets a new thread.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        thread.spawn_scoped(scope, || compile(text)).expect("room for a thread");
    });
}

fn compile(text: &str) {
    let mut sources = Sources::default();
    match compile_text("fuzz.het", text, &mut sources) {
        Ok(module) => module.verify().unwrap_or_else(|errors| panic!("invalid IR: {errors:?}\n{text}")),
        Err(errors) => {
            assert!(!errors.is_empty(), "refused without a reason:\n{text}");
            for span in errors.iter().flat_map(|error| &error.labels).map(|label| label.span) {
                assert!(sources.files()[span.file].text.get(span.range()).is_some(), "a stray label:\n{text}");
            }
        }
    }
}
