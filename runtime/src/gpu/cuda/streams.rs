//! Streams and events, each made when its number is first used.
//!
//! Each `unsafe` block here is a driver call on handles that these lists own, in their context.

use std::ptr;

use cudarc::driver::sys::{self, CUevent, CUevent_flags, CUresult, CUstream, CUstream_flags};
use hetc_abi::Failure;

use super::cards::{check, output};

#[derive(Default)]
pub struct Streams {
    handles: Vec<CUstream>,
    selected: usize,
}

pub struct Events {
    handles: Vec<CUevent>,
    flags: CUevent_flags,
}

impl Streams {
    pub fn select(&mut self, stream: usize) -> Result<(), Failure> {
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        made(&mut self.handles, stream, "create a stream", |handle| unsafe { sys::cuStreamCreate(handle, flags) })?;
        self.selected = stream;
        Ok(())
    }

    pub fn selected(&self) -> CUstream {
        self.handles[self.selected]
    }

    /// Waits for each first.
    pub fn destroy(&mut self) {
        for stream in self.handles.drain(..).filter(|stream| !stream.is_null()) {
            unsafe {
                sys::cuStreamSynchronize(stream);
                sys::cuStreamDestroy_v2(stream);
            }
        }
    }
}

impl Events {
    pub fn timed() -> Self {
        Self { handles: Vec::new(), flags: CUevent_flags::CU_EVENT_DEFAULT }
    }

    pub fn untimed() -> Self {
        Self { handles: Vec::new(), flags: CUevent_flags::CU_EVENT_DISABLE_TIMING }
    }

    pub fn record(&mut self, event: usize, streams: &Streams) -> Result<(), Failure> {
        check("record an event", unsafe { sys::cuEventRecord(self.get(event)?, streams.selected()) })
    }

    pub fn hold_back(&mut self, event: usize, streams: &Streams) -> Result<(), Failure> {
        check("order the streams", unsafe { sys::cuStreamWaitEvent(streams.selected(), self.get(event)?, 0) })
    }

    pub fn wait_for(&mut self, event: usize) -> Result<(), Failure> {
        check("run the kernels", unsafe { sys::cuEventSynchronize(self.get(event)?) })
    }

    pub fn has_happened(&mut self, event: usize) -> Result<bool, Failure> {
        match unsafe { sys::cuEventQuery(self.get(event)?) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            result => check("run the kernels", result).map(|()| true),
        }
    }

    pub fn seconds_between(&mut self, start: usize, end: usize) -> Result<f64, Failure> {
        let (start, end) = (self.get(start)?, self.get(end)?);
        let milliseconds = output("time the kernels", |time| unsafe { sys::cuEventElapsedTime(time, start, end) })?;
        Ok(f64::from(milliseconds) / 1e3)
    }

    pub fn destroy(&mut self) {
        for event in self.handles.drain(..).filter(|event| !event.is_null()) {
            unsafe { sys::cuEventDestroy_v2(event) };
        }
    }

    fn get(&mut self, event: usize) -> Result<CUevent, Failure> {
        let flags = self.flags as u32;
        made(&mut self.handles, event, "create an event", |handle| unsafe { sys::cuEventCreate(handle, flags) })
    }
}

fn made<T>(
    handles: &mut Vec<*mut T>,
    index: usize,
    action: &str,
    create: impl FnOnce(&mut *mut T) -> CUresult,
) -> Result<*mut T, Failure> {
    handles.resize(handles.len().max(index + 1), ptr::null_mut());
    if handles[index].is_null() {
        handles[index] = output(action, create)?;
    }
    Ok(handles[index])
}
