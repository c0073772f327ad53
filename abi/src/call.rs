//! The binary interface between compiled code and the runtime.
//!
//! Compiled code names no runtime symbol: it reaches the runtime through the [`Call`] that it is given.
//! Every value travels as one 64-bit word, which holds a scalar's bits, zero-extended, or an address.
//! A runtime function that fails sets [`Call::failed`], and compiled code then returns at once. The runtime
//! frees whatever the call still holds.

use std::sync::atomic::AtomicU64;

/// The one symbol that a compiled program exports: a [`Program`].
pub const PROGRAM_SYMBOL: &str = "hetc_program";

#[repr(C)]
pub struct Program {
    pub version: u64,
    /// [`crate::Metadata`] as JSON, ending in a zero byte.
    pub metadata: *const u8,
    /// One module with every kernel that is in no [`crate::Extension`], ending in a zero byte.
    pub ptx: *const u8,
    /// For each copy of the host code in turn, one for each of [`crate::Metadata::entries`].
    pub entries: *const Entry,
    /// One module for each kernel, so that a driver compiles only those that run. Empty without the target.
    pub spirv: Slice<Slice<u8>>,
    /// Likewise, and then one source with every kernel. Zero bytes divide a module into the kernel's name in that
    /// source, its own OpenCL C, and the contents of a buffer that is the last argument unless it is empty.
    pub opencl: Slice<Slice<u8>>,
}

#[repr(C)]
pub struct Slice<T> {
    pub start: *const T,
    pub length: u64,
}

/// An argument or result is one word if it travels by value. Otherwise it is a [`Buffer`], then a word for
/// each size. Arguments do not overlap. Results are distinct buffers that the call allocated. Results and
/// `mut` arguments may be current on either side when the entry returns.
pub type Entry = unsafe extern "C" fn(call: *mut Call, arguments: *const u64, results: *mut u64);

/// Runs one chunk of a loop on the CPU. It may call `fail`, `print`, `scratch` and `release`, from any thread.
pub type Worker = unsafe extern "C" fn(call: *mut Call, arguments: *const u64, chunk: u64);

/// Runs a task or a part of one on the call's present device. Its buffers are addresses there.
pub type Start = unsafe extern "C" fn(call: *mut Call, words: *const u64);

/// Bytes with a copy on the host, the device or both. Only the runtime sees inside.
#[repr(C)]
pub struct Buffer([u8; 0]);

/// The start of the runtime's state for one call. Every field is one word.
#[repr(C)]
pub struct Call {
    /// Not zero once the call has failed. The first failure is the one reported.
    pub failed: AtomicU64,
    /// [`DEVICE_CPU`] or [`DEVICE_GPU`]. This field and the next three change only while `schedule` runs a task.
    pub device: AtomicU64,
    /// The device's [`crate::Arch`].
    pub arch: AtomicU64,
    /// A bit for each of the [`crate::shader::Factors`] for which the device has cooperative matrices.
    pub matrices: AtomicU64,
    /// The CPU's threads, or the GPU's multiprocessors.
    pub processors: AtomicU64,
    /// Not zero under `--transfers all`. `on_device` then only finds memory, and compiled code calls `send_all`
    /// before each task and `fetch_all` after it, for each of the task's buffers.
    pub copies_all: u64,
    /// Not zero if tasks must go through `schedule`: there are several devices, or memory is short. Any `on_device` may
    /// set it, and it then stays set.
    pub is_scheduled: AtomicU64,
    /// A buffer of zeros, which takes memory on a side only when that side first asks for it.
    pub allocate: unsafe extern "C" fn(*mut Call, bytes: u64) -> *mut Buffer,
    /// Kernels that are already launched may still use the buffer.
    pub free: unsafe extern "C" fn(*mut Call, *mut Buffer),
    /// Says that no task will use an argument again, so that its memory on the device may be reused.
    pub leave_device: unsafe extern "C" fn(*mut Call, *mut Buffer),
    /// Exchanges the contents of two buffers, sizes included, without copying.
    pub swap: unsafe extern "C" fn(*mut Call, *mut Buffer, *mut Buffer),
    /// The host's address of the buffer, with those of the bytes `start..end` that exist made ready for an
    /// [`Intent`]. The address holds until `swap` or `free`.
    pub on_host: unsafe extern "C" fn(*mut Call, *mut Buffer, intent: u64, start: i64, end: i64) -> u64,
    /// Likewise on the device. On `cpu` this is `on_host`; a GPU's address is good only for `dispatch` and `peek`.
    /// Once tasks are scheduled, it does nothing.
    pub on_device: unsafe extern "C" fn(*mut Call, *mut Buffer, intent: u64, start: i64, end: i64) -> u64,
    /// As `on_device`, in a stub.
    pub on_own_device: unsafe extern "C" fn(*mut Call, *mut Buffer, intent: u64, start: i64, end: i64) -> u64,
    /// Readies the arrays of [`crate::Metadata::tasks`]`[task]`, whose words are its scalars and [`Buffer`]s, and runs
    /// it on any of the devices, whole or in parts.
    pub schedule: unsafe extern "C" fn(*mut Call, task: u64, words: *const u64, whole: Start, part: Start),
    /// Whether the host lacks something that the GPU wrote in the buffer. With `mostly`, whether it lacks over half, or the
    /// buffer is resident on the GPU.
    pub is_away: unsafe extern "C" fn(*mut Call, *mut Buffer, mostly: u64) -> u64,
    /// One scalar of the GPU's memory, once the kernels so far have ended.
    pub peek: unsafe extern "C" fn(*mut Call, address: u64, bytes: u64) -> u64,
    pub send_all: unsafe extern "C" fn(*mut Call, *mut Buffer),
    pub fetch_all: unsafe extern "C" fn(*mut Call, *mut Buffer, is_written: u64),
    /// Waits for the kernels so far, if any of them can fail, and fails if one has.
    pub check_status: unsafe extern "C" fn(*mut Call),
    /// Fails with [`crate::Metadata::messages`]`[message]`.
    pub fail: unsafe extern "C" fn(*mut Call, message: u64, values: *const u64),
    pub print: unsafe extern "C" fn(*mut Call, message: u64, values: *const u64),
    /// Queues [`crate::Metadata::kernels`]`[kernel]` on a one-axis grid; zero groups launch nothing.
    /// The kernel's parameters are all words: the address of the [`status`] block, then `arguments`.
    pub dispatch:
        unsafe extern "C" fn(*mut Call, kernel: u64, groups: u64, threads: u64, arguments: *const u64, count: u64),
    /// Runs chunks `0..chunks` on the CPU's threads, and returns when all have ended or one has failed.
    /// `number` is the worker's index in [`crate::Metadata::workers`].
    pub fork: unsafe extern "C" fn(*mut Call, Worker, number: u64, arguments: *const u64, chunks: u64),
    /// Host memory for a worker, aligned to 64 bytes.
    pub scratch: unsafe extern "C" fn(*mut Call, bytes: u64, zeroed: u64) -> u64,
    pub release: unsafe extern "C" fn(*mut Call, address: u64),
}

pub const DEVICE_CPU: u64 = 0;
pub const DEVICE_GPU: u64 = 1;

/// What one side is about to do with a range of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u64)]
pub enum Intent {
    /// Makes this side current.
    Read = 0,
    /// Makes this side current, and the other stale.
    Update = 1,
    /// As `Update`, but the old contents are not needed: nothing is copied or zeroed.
    Overwrite = 2,
}

/// Word offsets in the block of device memory through which kernels report. Only `FAILED` needs reading
/// after a run that succeeds.
pub mod status {
    /// Zero, or one more than the index of the failed message. The thread that swaps it in writes `VALUES`.
    /// Portable kernels use only the low 32 bits of this word and the next.
    pub const FAILED: u64 = 0;
    /// The count of lines that kernels have begun to print.
    pub const PRINTED: u64 = 1;
    /// The device's address of the [`super::ring`]. Needed only by kernels that print.
    pub const RING: u64 = 2;
    /// For portable kernels, in place of `RING`: how many records the [`super::log`] holds, below 2^31.
    pub const LOG_RECORDS: u64 = 2;
    /// The failed message's values, as many as the longest message has.
    pub const VALUES: u64 = 3;
}

/// Word offsets in the mapped host memory through which kernels print, so that no line is ever dropped.
///
/// A thread takes a ticket from [`status::PRINTED`], waits until `ticket - CONSUMED < RECORDS`, fills record
/// `ticket % RECORDS`, and last sets its `STAMP` to `ticket + 1`. The host prints records in ticket order
/// while the kernel runs. A record is `VALUES` words plus as many as the longest message has.
pub mod ring {
    pub const RECORDS: u64 = 4096;
    pub const CONSUMED: u64 = 0;
    pub const FIRST_RECORD: u64 = 8;
    pub const STAMP: u64 = 0;
    pub const MESSAGE: u64 = 1;
    pub const VALUES: u64 = 2;
}

/// Word offsets in the records through which portable kernels print, since they may not wait for the host.
///
/// The records lie in the status block, straight after its `VALUES`. A record is `VALUES` words plus as many as the
/// longest message has. Unless [`status::PRINTED`] already exceeds [`status::LOG_RECORDS`], a thread takes a ticket
/// from it, and fills that record if there is one. The host prints them and resets the count after each kernel.
pub mod log {
    pub const MESSAGE: u64 = 0;
    pub const VALUES: u64 = 1;
}
