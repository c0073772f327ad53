//! What launchers and generated headers call. Unstable: generated code wraps it, and users see only the wrappers.
//!
//! ```c
//! int hetc_main(const void *program, int argc, char **argv);
//! int hetc_use_device(const void *program, const char *device);
//! int hetc_call(const void *program, const char *entry, const uint64_t *arguments, uint64_t *results);
//! void hetc_free(void *result);
//! const char *hetc_error(void);
//! ```
//!
//! `program` is `&hetc_program`. Each `int` is 0 or the command line's exit status. Any thread may call. The
//! runtime's threads outlive a call, so a shared library that holds it is linked with `-z nodelete`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex};

use clap::{Args as _, FromArgMatches};
use hetc_abi::{Bytes, Failure, call};

use crate::call::{borrow_arguments, without_panic};
use crate::threads::lock;
use crate::{Args, Device, DeviceName, FileUse, Program, host, input};

/// Each program's device, by the program's address.
static DEVICES: Mutex<BTreeMap<usize, Arc<Device>>> = Mutex::new(BTreeMap::new());
/// The results that callers hold, by address.
static RESULTS: Mutex<BTreeMap<usize, Bytes>> = Mutex::new(BTreeMap::new());

thread_local! {
    static ERROR: RefCell<CString> = RefCell::default();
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

/// Opens the device for all later calls, which otherwise take `auto`. A failure keeps the earlier choice.
///
/// # Safety
/// `program` is a compiled program that stays loaded, and `device` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_use_device(program: *const call::Program, device: *const c_char) -> c_int {
    status_of(|| {
        let name = unsafe { text(device) }.parse().map_err(Failure::BadInput)?;
        let device = unsafe { open(program, name) }?;
        lock(&DEVICES).insert(program as usize, device);
        Ok(())
    })
}

/// Calls an entry point, with the words of [`call::Entry`], except that a host address stands for each buffer.
///
/// Arguments are used where they lie, and `mut` ones hold their final values on return. The address of each result
/// that is not by value is for [`hetc_free`]. A failure leaves `results` as it was, with nothing to free.
///
/// # Safety
/// `program` is a compiled program that stays loaded, `entry` is a C string, `arguments` and `results` have all
/// their words, and each address covers its sizes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_call(
    program: *const call::Program,
    entry: *const c_char,
    arguments: *const u64,
    results: *mut u64,
) -> c_int {
    status_of(|| {
        let (device, entry) = unsafe { (chosen_device(program)?, text(entry)) };
        let (signature, _) = device.program.entry(&entry)?;
        let (arrays, _) = device.invoke(&entry, unsafe { borrow_arguments(signature, arguments) }?, false)?;
        let mut words = Vec::new();
        for (output, array) in signature.results.iter().zip(arrays) {
            if output.is_by_value() {
                words.push(crate::layout::word(&array.bytes));
            } else {
                let address = array.bytes.address() as usize;
                words.push(address as u64);
                words.extend(array.shape);
                lock(&RESULTS).insert(address, array.bytes);
            }
        }
        words.into_iter().enumerate().for_each(|(index, word)| unsafe { results.add(index).write(word) });
        Ok(())
    })
}

/// Frees a result of [`hetc_call`], and ignores any other address, null included.
#[unsafe(no_mangle)]
pub extern "C" fn hetc_free(result: *mut c_void) {
    let bytes = lock(&RESULTS).remove(&(result as usize));
    bytes.into_iter().for_each(host::release);
}

/// Why this thread's last call failed, or an empty string. It holds until the thread's next call.
#[unsafe(no_mangle)]
pub extern "C" fn hetc_error() -> *const c_char {
    ERROR.try_with(|error| error.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

fn status_of(action: impl FnOnce() -> Result<(), Failure>) -> c_int {
    let failure = without_panic(action).err();
    let message = failure.as_ref().map(|failure| failure.to_string().replace('\0', "\\0")).unwrap_or_default();
    let _ = ERROR.try_with(|error| error.replace(CString::new(message).unwrap_or_default()));
    failure.map_or(0, |failure| failure.exit_status().into())
}

unsafe fn chosen_device(program: *const call::Program) -> Result<Arc<Device>, Failure> {
    let mut devices = lock(&DEVICES);
    if let Some(device) = devices.get(&(program as usize)) {
        return Ok(device.clone());
    }
    let device = unsafe { open(program, DeviceName::Auto) }?;
    devices.insert(program as usize, device.clone());
    Ok(device)
}

unsafe fn open(program: *const call::Program, name: DeviceName) -> Result<Arc<Device>, Failure> {
    Device::open(&unsafe { Program::from_raw(program) }?, name).map(Arc::new)
}

unsafe fn text(string: *const c_char) -> String {
    if string.is_null() { String::new() } else { unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned() }
}
