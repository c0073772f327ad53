//! What launchers and generated bindings call. Unstable: generated code wraps it, and users see only the wrappers.
//!
//! The runtime's threads outlive a call, so a shared library that holds it is linked with `-z nodelete`.
//!
//! # Safety
//! `interface.h` has each function's contract. A `program` is `hetc_program`, and stays loaded.

#![allow(clippy::missing_safety_doc)]

mod arrays;
mod calls;
mod handles;
mod plans;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

use clap::{Args as _, FromArgMatches};
use hetc_abi::{Failure, Signature, call};

use crate::call::without_panic;
use crate::{Args, FileUse, Program, input};

/// The declarations, for C.
pub const INTERFACE: &str = include_str!("interface.h");
/// It rises with any change to those.
pub const INTERFACE_VERSION: u64 = 1;

thread_local! {
    static ERROR: RefCell<CString> = RefCell::default();
    static ANSWER: RefCell<CString> = RefCell::default();
}

/// Differs between programs whose entry points a binding would call differently.
pub fn fingerprint(entries: &[Signature]) -> u64 {
    let undocumented: Vec<_> = entries.iter().map(|entry| (&entry.name, &entry.parameters, &entry.results)).collect();
    crc32fast::hash(&serde_json::to_vec(&undocumented).unwrap_or_default()).into()
}

/// A launcher's whole `main`.
///
/// # Safety
/// `program` is a compiled program, and the rest are `main`'s parameters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_main(program: *const call::Program, argc: c_int, argv: *const *const c_char) -> c_int {
    // As in a Rust `main`, a closed pipe becomes an error that the writer sees.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    let words =
        (0..argc as usize).map(|index| OsStr::from_bytes(unsafe { CStr::from_ptr(*argv.add(index)) }.to_bytes()));
    let outcome = without_panic(|| {
        let program = unsafe { Program::from_raw(program) }?;
        let command = Args::augment_args(clap::Command::new("launcher")).after_help(input::usage(program.entries()));
        match command.try_get_matches_from(words).and_then(|matches| Args::from_arg_matches(&matches)) {
            Ok(args) => {
                let launcher = std::env::current_exe().map(|path| FileUse::new(path, "this program"));
                args.check_files(program.entries(), &[], &Vec::from_iter(launcher))?;
                args.run(&program).map(|()| 0)
            }
            Err(usage) => {
                let _ = usage.print();
                Ok(usage.exit_code())
            }
        }
    });
    outcome.unwrap_or_else(|failure| {
        let _ = writeln!(io::stderr(), "error: {failure}");
        failure.exit_status().into()
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hetc_interface_version() -> u64 {
    INTERFACE_VERSION
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_fingerprint(program: *const call::Program) -> u64 {
    unsafe { Program::from_raw(program) }.map_or(0, |program| fingerprint(program.entries()))
}

#[unsafe(no_mangle)]
pub extern "C" fn hetc_error() -> *const c_char {
    ERROR.try_with(|error| error.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn hetc_release(handle: u64) {
    let _ = without_panic(|| {
        handles::release(handle);
        Ok(())
    });
}

fn status_of(action: impl FnOnce() -> Result<(), Failure>) -> c_int {
    let failure = without_panic(action).err();
    let _ = ERROR.try_with(|error| {
        if failure.is_some() || !error.borrow().is_empty() {
            error.replace(c_string(&failure.as_ref().map(Failure::to_string).unwrap_or_default()));
        }
    });
    failure.map_or(0, |failure| failure.exit_status().into())
}

/// Makes the value only if there is a place for it.
unsafe fn give<T>(place: *mut T, value: impl FnOnce() -> T) -> Result<(), Failure> {
    if place.is_null() {
        return Err(null());
    }
    unsafe { place.write(value()) };
    Ok(())
}

unsafe fn answer(place: *mut *const c_char, text: &str) -> Result<(), Failure> {
    ANSWER.set(c_string(text));
    unsafe { give(place, || ANSWER.with_borrow(|answer| answer.as_ptr())) }
}

fn null() -> Failure {
    Failure::BadInput("an address is null".into())
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

unsafe fn text(string: *const c_char) -> String {
    if string.is_null() { String::new() } else { unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned() }
}
