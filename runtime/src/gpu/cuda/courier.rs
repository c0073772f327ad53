//! Downloads a few bytes with a kernel that stores them in pinned memory.
//!
//! A copy must first be handed to another engine of the card, and a loop that tests a scalar at each step waits for that
//! every time. Each `unsafe` block here is a driver call on handles that [`Cuda`] owns, in their context.

use std::ffi::CStr;
use std::ptr;

use cudarc::driver::sys::{self, CUfunction};
use hetc_abi::Failure;

use super::Cuda;
use super::cards::{check, output};
use crate::gpu::driver::Transfer;

/// A thread carries each byte.
const MAX_BYTES: usize = 64;
/// Loading the kernel takes about what it would have saved on so many downloads.
const DOWNLOADS_BEFORE_LOADING: u32 = 500;

const PTX: &CStr = c"
.version 6.0
.target sm_70
.address_size 64
.visible .entry carry(.param .u64 from, .param .u64 to) {
    .reg .b64 %source, %target, %offset;
    .reg .b32 %thread, %byte;
    ld.param.u64 %source, [from];
    ld.param.u64 %target, [to];
    mov.u32 %thread, %tid.x;
    cvt.u64.u32 %offset, %thread;
    add.u64 %source, %source, %offset;
    add.u64 %target, %target, %offset;
    ld.global.u8 %byte, [%source];
    st.global.u8 [%target], %byte;
    ret;
}";

#[derive(Default)]
pub struct Courier {
    small_downloads: u32,
    function: Option<CUfunction>,
}

impl Cuda {
    pub(super) fn download(&mut self, transfer: Transfer) -> Result<(), Failure> {
        const ACTION: &str = "copy from the card";
        let (Transfer { mut address, pinned, bytes }, stream) = (transfer, self.streams.selected());
        let Some(function) = self.courier_for(bytes)? else {
            return check(ACTION, unsafe { sys::cuMemcpyDtoHAsync_v2(pinned as *mut _, address, bytes, stream) });
        };
        // In a 64-bit process, pinned memory has the same address on the card.
        let mut target = pinned as u64;
        let mut parameters = [&mut address, &mut target].map(|word| ptr::from_mut(word).cast());
        let (threads, parameters) = (bytes as u32, parameters.as_mut_ptr());
        check(ACTION, unsafe {
            sys::cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, stream, parameters, ptr::null_mut())
        })
    }

    fn courier_for(&mut self, bytes: usize) -> Result<Option<CUfunction>, Failure> {
        const ACTION: &str = "load the kernel for small copies";
        if !(1..=MAX_BYTES).contains(&bytes) {
            return Ok(None);
        }
        self.courier.small_downloads = self.courier.small_downloads.saturating_add(1);
        if self.courier.small_downloads == DOWNLOADS_BEFORE_LOADING {
            let module = output(ACTION, |module| unsafe { sys::cuModuleLoadData(module, PTX.as_ptr().cast()) })?;
            self.modules.push(module);
            let found = output(ACTION, |it| unsafe { sys::cuModuleGetFunction(it, module, c"carry".as_ptr()) })?;
            self.courier.function = Some(found);
        }
        Ok(self.courier.function)
    }
}
