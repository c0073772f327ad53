//! Any text, for the lexer and the parser. Seeded with real programs, it reaches the checker too.

#![no_main]

// In this order, the linker takes libFuzzer's `main` and not the one in MLIR's libraries.
extern crate hetc_frontend_fuzz;
extern crate libfuzzer_sys;

libfuzzer_sys::fuzz_target!(|text: &str| hetc_frontend_fuzz::check(text));
