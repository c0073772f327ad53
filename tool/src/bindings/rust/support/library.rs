// The compiled program, loaded from the copy in this executable. Every program exports the same names, so they are
// looked up rather than linked.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{FromRawFd, IntoRawFd};
use std::sync::OnceLock;

use super::error::{Error, Result};
use super::program::{FILE_NAME, FINGERPRINT, IMAGE, INTERFACE_VERSION};

const MFD_CLOEXEC: c_uint = 1;
const RTLD_NOW: c_int = 2;

unsafe extern "C" {
    fn memfd_create(name: *const c_char, flags: c_uint) -> c_int;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *mut c_char;
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        pub(super) struct Library {
            program: usize,
            $(pub(super) $name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl Library {
            // SAFETY: the caller has checked that the library has the interface which these types describe.
            unsafe fn find_functions(library: *mut c_void, program: *mut c_void) -> Result<Self, String> {
                $(let $name = symbol(library, concat!("hetc_", stringify!($name)))?;)*
                Ok(Self { program: program as usize, $($name: unsafe { std::mem::transmute($name) },)* })
            }
        }
    };
}

functions! {
    error() -> *const c_char;
    free(*mut c_void) -> ();
    release(u64) -> ();
    plan_open(*const c_void, *const c_char, u64, *mut u64) -> c_int;
    plan_default(*const c_void, *mut u64) -> c_int;
    plan_move(u64, *const c_char) -> c_int;
    plan_limit_memory(u64, u64) -> c_int;
    plan_device(u64, *mut *const c_char) -> c_int;
    plan_wait(u64) -> c_int;
    plan_time_kernels(u64, c_int) -> c_int;
    plan_take_profile(u64, *mut *const c_char) -> c_int;
    plan_call(u64, u64, *const u64, c_int, *mut u64) -> c_int;
    plan_submit(u64, u64, *const u64, *mut u64, *mut u64) -> c_int;
    plan_warm_up(u64, u64, *const u64) -> c_int;
    plan_keep_fastest(u64, u64, *const u64, *const c_char) -> c_int;
    array_new(u64, *const c_char, u64, *const i64, *const c_void, *mut u64) -> c_int;
    array_shape(u64, *mut u64, *mut i64) -> c_int;
    array_read(u64, *mut c_void, u64) -> c_int;
    array_write(u64, *const c_void, u64) -> c_int;
    call_is_done(u64, *mut c_int) -> c_int;
    call_wait(u64) -> c_int;
}

impl Library {
    pub(super) fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Library, String>> = OnceLock::new();
        let refuse = |cause| Error::Library(format!("cannot load {FILE_NAME}: {cause}"));
        LOADED.get_or_init(Self::load).as_ref().map_err(refuse)
    }

    pub(super) fn program(&self) -> *const c_void {
        self.program as *const c_void
    }

    // The outcome of this thread's last call.
    pub(super) fn check(&self, status: c_int) -> Result<()> {
        let kind = match status {
            0 => return Ok(()),
            2 => Error::BadInput,
            3 => Error::RunTime,
            _ => Error::Device,
        };
        // SAFETY: the text holds until this thread's next call.
        Err(kind(unsafe { owned_text((self.error)()) }))
    }

    fn load() -> Result<Self, String> {
        let path = file_in_memory().map_err(|error| error.to_string())?;
        // SAFETY: the image is a library that hetc linked, and these two functions are the same in every version.
        unsafe {
            let library = dlopen(path.as_ptr(), RTLD_NOW);
            if library.is_null() {
                return Err(owned_text(dlerror()));
            }
            let version: extern "C" fn() -> u64 = std::mem::transmute(symbol(library, "hetc_interface_version")?);
            if version() != INTERFACE_VERSION {
                return Err(format!("it has version {} of hetc's interface, not {INTERFACE_VERSION}", version()));
            }
            let program = symbol(library, "hetc_program")?;
            let fingerprint: unsafe extern "C" fn(*const c_void) -> u64 =
                std::mem::transmute(symbol(library, "hetc_fingerprint")?);
            if fingerprint(program) != FINGERPRINT {
                return Err("its entry points are not those of this module; compile both again".into());
            }
            Self::find_functions(library, program)
        }
    }
}

// Names a plan, an array or a call, and releases it when dropped. The library refuses one that has ended.
pub(super) struct Handle {
    pub(super) library: &'static Library,
    pub(super) id: u64,
}

impl Handle {
    pub(super) fn release(&self) {
        // SAFETY: any number may be released, any number of times.
        unsafe { (self.library.release)(self.id) }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.release();
    }
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "#{}", self.id)
    }
}

// SAFETY: `text` is null or a C string.
pub(super) unsafe fn owned_text(text: *const c_char) -> String {
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

pub(super) fn c_text(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::BadInput(format!("{text:?} holds a NUL character")))
}

// The file stays open for good: the loader knows a library by its path, so no other may get this descriptor's number.
fn file_in_memory() -> io::Result<CString> {
    let name = CString::new("hetc-program")?;
    // SAFETY: the name is a C string, and the descriptor is new.
    let mut file = match unsafe { memfd_create(name.as_ptr(), MFD_CLOEXEC) } {
        -1 => return Err(io::Error::last_os_error()),
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    file.write_all(IMAGE)?;
    Ok(CString::new(format!("/proc/self/fd/{}", file.into_raw_fd()))?)
}

fn symbol(library: *mut c_void, name: &str) -> Result<*mut c_void, String> {
    // SAFETY: the library is open, and the name ends in a zero byte.
    let address = unsafe { dlsym(library, format!("{name}\0").as_ptr().cast()) };
    if address.is_null() { Err(format!("it lacks `{name}`, so another version of hetc made it")) } else { Ok(address) }
}
