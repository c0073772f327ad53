use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::{Arc, OnceLock};

use super::argument::{Input, Location};
use super::array::check_shape;
use super::device_array::DeviceArray;
use super::element::Element;
use super::error::{Error, Result};
use super::library::{Handle, Library, c_text, owned_text};

/// A device, the arrays that live on it, and a queue of calls that run in order.
///
/// Each entry point is a method, whose results come to the host. A clone is the same plan, and any thread may use it.
/// It stays open until it is closed, or until it and all its arrays are dropped.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(super) handle: Arc<Handle>,
}

/// Calls whose results stay on the device: see [`Plan::on_device`].
#[derive(Clone, Copy, Debug)]
pub struct OnDevice<'a> {
    pub(super) plan: &'a Plan,
}

/// Calls that return at once: see [`Plan::submit`].
#[derive(Clone, Copy, Debug)]
pub struct Submit<'a> {
    pub(super) plan: &'a Plan,
}

/// Calls that only prepare for later ones: see [`Plan::warm_up`].
#[derive(Clone, Copy, Debug)]
pub struct WarmUp<'a> {
    pub(super) plan: &'a Plan,
}

/// Calls that choose the plan's device: see [`Plan::keep_fastest`].
#[derive(Clone, Copy, Debug)]
pub struct KeepFastest<'a> {
    pub(super) plan: &'a Plan,
    pub(super) candidates: &'a [&'a str],
}

/// A submitted call. Dropping it leaves the call to run, and [`Plan::wait`] to report its failure.
#[derive(Debug)]
pub struct Call<R> {
    /// Later calls can take these at once.
    pub results: R,
    pub(super) handle: Handle,
}

// SAFETY: each block below passes C strings, and room for what the library gives back.
impl Plan {
    /// Opens what `--device` takes, such as `"auto"`, `"cuda:1"` or `"cuda,cpu"`. The limit is in bytes.
    pub fn new(device: &str, memory_limit: Option<u64>) -> Result<Self> {
        let (device, limit) = (c_text(device)?, limit_word(memory_limit)?);
        open(|library, id| unsafe { (library.plan_open)(library.program(), device.as_ptr(), limit, id) })
    }

    /// The plan that this module's functions use. It starts on `auto`, and never closes.
    pub fn default_plan() -> Result<&'static Self> {
        static DEFAULT: OnceLock<Plan> = OnceLock::new();
        if let Some(plan) = DEFAULT.get() {
            return Ok(plan);
        }
        let plan = open(|library, id| unsafe { (library.plan_default)(library.program(), id) })?;
        Ok(DEFAULT.get_or_init(|| plan))
    }

    /// Where the plan runs.
    pub fn device(&self) -> Result<String> {
        unsafe { text(self, self.handle.library.plan_device) }
    }

    /// Waits, and moves the plan with its arrays. After a failure it stays where it was.
    pub fn move_to(&self, device: &str) -> Result<()> {
        let (Handle { library, id }, device) = (&*self.handle, c_text(device)?);
        library.check(unsafe { (library.plan_move)(*id, device.as_ptr()) })
    }

    /// Waits, and limits the device memory that the plan takes to so many bytes.
    pub fn limit_memory(&self, bytes: Option<u64>) -> Result<()> {
        let (Handle { library, id }, limit) = (&*self.handle, limit_word(bytes)?);
        library.check(unsafe { (library.plan_limit_memory)(*id, limit) })
    }

    /// Waits for all submitted calls, and gives the first failure among them that no wait has reported.
    pub fn wait(&self) -> Result<()> {
        let Handle { library, id } = &*self.handle;
        library.check(unsafe { (library.plan_wait)(*id) })
    }

    /// Adds times to the profile, which costs a little at every launch.
    pub fn time_kernels(&self, is_timed: bool) -> Result<()> {
        let Handle { library, id } = &*self.handle;
        library.check(unsafe { (library.plan_time_kernels)(*id, is_timed.into()) })
    }

    /// Waits, and gives the JSON of `--profile` for all that the plan did since it was last taken.
    pub fn take_profile(&self) -> Result<String> {
        unsafe { text(self, self.handle.library.plan_take_profile) }
    }

    /// Gives what [`Plan::wait`] does, and ends the plan and its arrays. Using a clone or an array is then an error.
    pub fn close(self) -> Result<()> {
        let outcome = self.wait();
        self.handle.release();
        outcome
    }

    /// Copies an array, a struct or a scalar from host memory to the plan.
    pub fn upload<T: Element, const RANK: usize>(&self, source: impl Input<T, RANK>) -> Result<DeviceArray<T, RANK>> {
        let Location::Host { start, length, shape } = source.locate() else {
            return Err(Error::BadInput("only host memory can be uploaded; read the device array first".into()));
        };
        check_shape(length, &shape).map_err(Error::BadInput)?;
        unsafe { new_array(self, shape, start) }
    }

    /// An array of zeros on the plan.
    pub fn zeros<T: Element, const RANK: usize>(&self, shape: [usize; RANK]) -> Result<DeviceArray<T, RANK>> {
        unsafe { new_array(self, shape, ptr::null()) }
    }

    /// `plan.on_device().f(…)` makes a whole call, and gives each result but a scalar as a [`DeviceArray`].
    pub fn on_device(&self) -> OnDevice<'_> {
        OnDevice { plan: self }
    }

    /// `plan.submit().f(…)` queues a call, and gives a [`Call`] with every result as a [`DeviceArray`]. Arguments in
    /// host memory are copied first.
    pub fn submit(&self) -> Submit<'_> {
        Submit { plan: self }
    }

    /// `plan.warm_up().f(…)` loads a call's code and takes its memory. It runs on copies, and changes no argument.
    pub fn warm_up(&self) -> WarmUp<'_> {
        WarmUp { plan: self }
    }

    /// `plan.keep_fastest(&["cuda", "cpu"]).f(…)` times a call on each candidate, and moves the plan to the fastest.
    /// No candidates means every device worth trying. It runs on copies, and changes no argument.
    pub fn keep_fastest<'a>(&'a self, candidates: &'a [&'a str]) -> KeepFastest<'a> {
        KeepFastest { plan: self, candidates }
    }
}

impl<R> Call<R> {
    /// Waits for the call, and gives its outcome as often as asked.
    pub fn wait(&self) -> Result<()> {
        let Handle { library, id } = &self.handle;
        // SAFETY: it takes no pointer.
        library.check(unsafe { (library.call_wait)(*id) })
    }

    /// Whether the call has ended, well or not.
    pub fn is_done(&self) -> Result<bool> {
        let (Handle { library, id }, mut is_done) = (&self.handle, 0);
        // SAFETY: there is room for the answer.
        library.check(unsafe { (library.call_is_done)(*id, &mut is_done) }).map(|()| is_done != 0)
    }
}

// These are no methods, so that entry points may have their names.
fn open(create: impl FnOnce(&Library, &mut u64) -> c_int) -> Result<Plan> {
    let (library, mut id) = (Library::get()?, 0);
    library.check(create(library, &mut id))?;
    Ok(Plan { handle: Arc::new(Handle { library, id }) })
}

// SAFETY: `ask` is a function of the library, and gives a C string.
unsafe fn text(plan: &Plan, ask: unsafe extern "C" fn(u64, *mut *const c_char) -> c_int) -> Result<String> {
    let mut text = ptr::null();
    plan.handle.library.check(unsafe { ask(plan.handle.id, &mut text) })?;
    Ok(unsafe { owned_text(text) })
}

// SAFETY: `contents` is null, or holds an array of this type and shape.
unsafe fn new_array<T: Element, const RANK: usize>(
    plan: &Plan,
    shape: [usize; RANK],
    contents: *const u8,
) -> Result<DeviceArray<T, RANK>> {
    let (Handle { library, id }, mut array) = (&*plan.handle, 0);
    let (element, sizes) = (T::DESCRIPTION.as_ptr().cast(), shape.map(|size| size as i64));
    let status = unsafe { (library.array_new)(*id, element, RANK as u64, sizes.as_ptr(), contents.cast(), &mut array) };
    library.check(status).map(|()| DeviceArray::adopt(plan, array))
}

fn limit_word(bytes: Option<u64>) -> Result<u64> {
    match bytes {
        Some(0) => Err(Error::BadInput("a memory limit of 0 bytes leaves no room; `None` is no limit".into())),
        bytes => Ok(bytes.unwrap_or(0)),
    }
}
