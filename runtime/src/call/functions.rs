//! The functions of [`Call`]. Each is `unsafe` for one reason: it trusts compiled code to keep that contract.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Mutex, OnceLock};

use hetc_abi::call::{self, Call, DEVICE_CPU, DEVICE_GPU, Intent, Start, Worker};
use hetc_abi::{Arch, Bytes, Failure, Message, Metadata};

use super::memory::{Handle, Memory};
use super::residents::required;
use super::schedule::Job;
use super::{Invocation, without_panic};
use crate::buffer::{Buffer, Side};
use crate::gpu::{Gpu, Member};
use crate::layout::word;
use crate::output::print_lines;
use crate::profile::Forks;
use crate::threads::{self, lock};
use crate::{Transfers, host};

/// Scratch blocks are listed by their address's hash, so that threads seldom meet at a lock.
const SCRATCH_LISTS: usize = 64;

/// The part of an [`Invocation`] that workers use.
#[repr(C)]
pub struct Shared<'a> {
    call: Call,
    metadata: &'a Metadata,
    failure: Mutex<Option<Failure>>,
    is_forked: AtomicBool,
    can_schedule: bool,
    pub forks: Forks,
    /// Made on first use, since setting them up and moving them about would slow a small call.
    scratch: OnceLock<Box<[ScratchList; SCRATCH_LISTS]>>,
}

#[derive(Default)]
#[repr(align(64))]
struct ScratchList(Mutex<Vec<Bytes>>);

impl<'a> Shared<'a> {
    pub fn new(metadata: &'a Metadata, gpu: Option<&Gpu>, is_timed: bool) -> Self {
        let [failed, device, arch, matrices, processors, is_scheduled] = Default::default();
        let copies_all = gpu.is_some_and(|gpu| gpu.transfers() == Transfers::All).into();
        #[rustfmt::skip]
        let call = Call {
            failed, device, arch, matrices, processors, copies_all, is_scheduled,
            allocate, free, leave_device, swap, on_host, on_device, on_own_device, schedule, is_away, peek,
            send_all, fetch_all, check_status, fail, print, dispatch, fork, scratch, release,
        };
        let shared = Self {
            can_schedule: !metadata.tasks.is_empty() && gpu.is_some_and(|gpu| gpu.transfers() == Transfers::Planned),
            call,
            metadata,
            failure: Mutex::default(),
            is_forked: AtomicBool::default(),
            forks: Forks::new(is_timed),
            scratch: OnceLock::new(),
        };
        shared.aim(gpu);
        shared
    }

    /// Tells stubs which device they run on.
    pub fn aim(&self, gpu: Option<&Gpu>) {
        self.call.device.store(if gpu.is_some() { DEVICE_GPU } else { DEVICE_CPU }, Relaxed);
        self.call.arch.store(gpu.map_or(Arch::Sm70, Gpu::arch) as u64, Relaxed);
        self.call.matrices.store(gpu.map_or(0, Gpu::matrices), Relaxed);
        self.call.processors.store(gpu.map_or_else(|| threads::count() as u64, Gpu::processors), Relaxed);
    }

    pub fn is_scheduled(&self) -> bool {
        self.call.is_scheduled.load(Relaxed) != 0
    }

    pub fn start_scheduling(&self) {
        self.call.is_scheduled.store(self.can_schedule.into(), Relaxed);
    }

    pub fn take_failure(&self) -> Option<Failure> {
        self.call.failed.store(0, Relaxed);
        lock(&self.failure).take()
    }

    /// Records a failure for compiled code to find, and then gives zero.
    fn attempt<T: Default>(&self, action: impl FnOnce() -> Result<T, Failure>) -> T {
        without_panic(action).unwrap_or_else(|failure| {
            lock(&self.failure).get_or_insert(failure);
            self.call.failed.store(1, Release);
            T::default()
        })
    }

    fn ready_on_device(
        &self,
        buffer: &mut Buffer,
        intent: Intent,
        range: Range<u64>,
        gpu: Option<&mut Gpu>,
    ) -> Result<u64, Failure> {
        match gpu {
            Some(gpu) if self.call.copies_all != 0 => buffer.device_address(gpu),
            gpu => buffer.ready(Side::Device, intent, range, gpu),
        }
    }

    fn has_failed(&self) -> bool {
        self.call.failed.load(Relaxed) != 0
    }

    unsafe fn message(&self, index: u64, values: *const u64) -> (&Message, &[u64]) {
        let message = &self.metadata.messages[index as usize];
        (message, unsafe { words(values, message.types.len()) })
    }

    fn scratch_list(&self, address: u64) -> &Mutex<Vec<Bytes>> {
        let lists = self.scratch.get_or_init(|| Box::new(std::array::from_fn(|_| ScratchList::default())));
        &lists[(address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % SCRATCH_LISTS].0
    }
}

unsafe fn shared<'a>(call: *mut Call) -> &'a Shared<'a> {
    unsafe { &*call.cast() }
}

/// For the functions that workers may not call.
unsafe fn with_memory<T: Default>(call: *mut Call, action: impl FnOnce(&mut Memory) -> Result<T, Failure>) -> T {
    let invocation = unsafe { &*call.cast::<Invocation>() };
    invocation.shared.attempt(|| action(&mut invocation.memory.borrow_mut()))
}

/// The start may be null where there are none.
unsafe fn words<'a>(start: *const u64, count: usize) -> &'a [u64] {
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}

unsafe extern "C" fn check_status(call: *mut Call) {
    unsafe {
        with_memory(call, |memory| {
            // The CPU's share of a task runs beside the GPUs'. Its job has waited already, if it must.
            let runs_beside = memory.stub.as_ref().is_some_and(|stub| stub.member == Member::Cpu);
            memory.gpu().filter(|_| !runs_beside).map_or(Ok(()), Gpu::check_status)
        })
    }
}

fn handle(buffer: *mut call::Buffer) -> Handle {
    Handle(buffer as u64)
}

fn intent(word: u64) -> Intent {
    [Intent::Read, Intent::Update, Intent::Overwrite][word as usize]
}

fn range(start: i64, end: i64) -> Range<u64> {
    start.max(0) as u64..end.max(0) as u64
}

unsafe fn with_buffer<T: Default>(
    call: *mut Call,
    buffer: *mut call::Buffer,
    action: impl FnOnce(&mut Buffer, Option<&mut Gpu>) -> Result<T, Failure>,
) -> T {
    unsafe { with_memory(call, |memory| memory.with(handle(buffer), action)) }
}

unsafe extern "C" fn allocate(call: *mut Call, bytes: u64) -> *mut call::Buffer {
    unsafe { with_memory(call, |memory| Ok(memory.insert(Buffer::zeros(bytes)).0)) as *mut _ }
}

unsafe extern "C" fn free(call: *mut Call, buffer: *mut call::Buffer) {
    unsafe {
        with_memory(call, |memory| {
            memory.free(handle(buffer));
            Ok(())
        })
    }
}

unsafe extern "C" fn swap(call: *mut Call, first: *mut call::Buffer, second: *mut call::Buffer) {
    unsafe {
        with_memory(call, |memory| {
            memory.swap(handle(first), handle(second));
            Ok(())
        })
    }
}

unsafe extern "C" fn leave_device(call: *mut Call, buffer: *mut call::Buffer) {
    unsafe {
        with_memory(call, |memory| {
            // A later call will want a resident array where it is.
            let is_guest = memory.is_guest(handle(buffer));
            memory.with(handle(buffer), |it, gpu| {
                if !is_guest {
                    it.leave_device(gpu);
                }
                Ok(())
            })
        })
    }
}

unsafe extern "C" fn on_host(call: *mut Call, buffer: *mut call::Buffer, word: u64, start: i64, end: i64) -> u64 {
    unsafe { with_buffer(call, buffer, |it, gpu| it.ready(Side::Host, intent(word), range(start, end), gpu)) }
}

unsafe extern "C" fn on_device(call: *mut Call, buffer: *mut call::Buffer, word: u64, start: i64, end: i64) -> u64 {
    let shared = unsafe { shared(call) };
    let ready = |it: &mut Buffer, mut gpu: Option<&mut Gpu>| {
        if let Some(gpu) = gpu.as_deref_mut().filter(|_| shared.can_schedule && !it.has_device_memory())
            && (!gpu.has_room_for(it.length()) || it.device_address(gpu).is_err())
        {
            shared.start_scheduling();
            return Ok(0);
        }
        shared.ready_on_device(it, intent(word), range(start, end), gpu)
    };
    if shared.is_scheduled() { 0 } else { unsafe { with_buffer(call, buffer, ready) } }
}

unsafe extern "C" fn on_own_device(call: *mut Call, buffer: *mut call::Buffer, word: u64, start: i64, end: i64) -> u64 {
    let (shared, handle, intent) = (unsafe { shared(call) }, handle(buffer), intent(word));
    let ready = |memory: &mut Memory| {
        if let Some(member) = memory.stub.as_ref().map(|stub| stub.member) {
            return memory.ready_scratch(member, handle, intent, range(start, end));
        }
        loop {
            match memory.with(handle, |it, gpu| shared.ready_on_device(it, intent, range(start, end), gpu)) {
                Err(Failure::Device(_)) if memory.evict_oldest(0, 0..u64::MAX, false)? => {}
                outcome => return outcome,
            }
        }
    };
    unsafe { with_memory(call, ready) }
}

unsafe extern "C" fn schedule(call: *mut Call, task: u64, start: *const u64, whole: Start, part: Start) {
    let invocation = unsafe { &*call.cast::<Invocation>() };
    invocation.shared.attempt(|| {
        let task = &invocation.shared.metadata.tasks[task as usize];
        unsafe { Job::new(invocation, task, words(start, task.words), [whole, part]) }?.run()
    })
}

unsafe extern "C" fn is_away(call: *mut Call, buffer: *mut call::Buffer, mostly: u64) -> u64 {
    let test = |memory: &mut Memory| {
        let is_guest = memory.is_guest(handle(buffer));
        memory
            .with(handle(buffer), |it, _| Ok(if mostly != 0 { is_guest || it.is_mostly_away() } else { it.is_away() }))
    };
    // A few statements on a GPU would need their whole arrays there.
    unsafe { (with_memory(call, test) && !shared(call).is_scheduled()).into() }
}

unsafe extern "C" fn peek(call: *mut Call, address: u64, length: u64) -> u64 {
    let mut bytes = [0; 8];
    unsafe {
        with_memory(call, |memory| memory.with_own_gpu(|gpu| gpu.download(address, &mut bytes[..length as usize])))
    };
    word(&bytes)
}

unsafe extern "C" fn send_all(call: *mut Call, buffer: *mut call::Buffer) {
    unsafe { with_buffer(call, buffer, |it, gpu| it.send_all(required(gpu)?)) }
}

unsafe extern "C" fn fetch_all(call: *mut Call, buffer: *mut call::Buffer, is_written: u64) {
    unsafe { with_buffer(call, buffer, |it, gpu| it.fetch_all(is_written != 0, required(gpu)?)) }
}

unsafe extern "C" fn fail(call: *mut Call, message: u64, values: *const u64) {
    let shared = unsafe { shared(call) };
    shared.attempt(|| {
        let (message, values) = unsafe { shared.message(message, values) };
        Err(message.failure(values))
    })
}

unsafe extern "C" fn print(call: *mut Call, message: u64, values: *const u64) {
    let shared = unsafe { shared(call) };
    // A line after a failed kernel would never have been reached. For workers, `fork` has checked.
    if !shared.is_forked.load(Relaxed) {
        unsafe { check_status(call) };
    }
    if !shared.has_failed() {
        shared.attempt(|| {
            let (message, values) = unsafe { shared.message(message, values) };
            print_lines(&(message.render(values) + "\n"));
            Ok(())
        })
    }
}

unsafe extern "C" fn dispatch(call: *mut Call, kernel: u64, groups: u64, threads: u64, start: *const u64, count: u64) {
    unsafe {
        with_memory(call, |memory| {
            let (kernel, words) = (kernel as usize, words(start, count as usize));
            if let Some(stub) = memory.stub.as_mut().filter(|_| groups > 0) {
                stub.note_launch(&shared(call).metadata.kernels[kernel], words);
            }
            memory.with_own_gpu(|gpu| gpu.launch(kernel, groups, threads, words))
        })
    }
}

unsafe extern "C" fn fork(call: *mut Call, worker: Worker, number: u64, arguments: *const u64, chunks: u64) {
    let shared = unsafe { shared(call) };
    unsafe { check_status(call) };
    if chunks == 0 || shared.has_failed() {
        return;
    }
    let start = shared.forks.begin();
    let (call, arguments) = (call as usize, arguments as usize);
    shared.is_forked.store(true, Relaxed);
    threads::run(chunks, &|chunk| {
        unsafe { worker(call as *mut Call, arguments as *const u64, chunk) };
        !shared.has_failed()
    });
    shared.is_forked.store(false, Relaxed);
    shared.forks.end(number as usize, start);
}

unsafe extern "C" fn scratch(call: *mut Call, bytes: u64, zeroed: u64) -> u64 {
    let shared = unsafe { shared(call) };
    shared.attempt(|| {
        let block = host::allocate(bytes, zeroed != 0)?;
        let address = block.address() as u64;
        lock(shared.scratch_list(address)).push(block);
        Ok(address)
    })
}

unsafe extern "C" fn release(call: *mut Call, address: u64) {
    let mut list = lock(unsafe { shared(call) }.scratch_list(address));
    let block = list.iter().rposition(|block| block.address() as u64 == address).map(|index| list.swap_remove(index));
    drop(list);
    block.into_iter().for_each(host::release);
}
