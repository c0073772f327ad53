//! Copies from one card's memory to another's, or within one.

use std::ptr;

use cudarc::driver::sys;
use hetc_abi::Failure;

use super::Cuda;
use super::cards::check;
use crate::gpu::driver::{Driver, Peers};

impl Peers for Cuda {
    fn identity(&self) -> usize {
        self.context.expose_provenance()
    }

    fn pull(&mut self, target: u64, peer: usize, source: u64, bytes: u64) -> Result<(), Failure> {
        let (context, stream) = (ptr::with_exposed_provenance_mut(peer), self.streams.selected());
        // SAFETY: a primary context is never released, and the caller answers for both ranges.
        let result = unsafe {
            if context == self.context {
                sys::cuMemcpyDtoDAsync_v2(target, source, bytes as usize, stream)
            } else {
                // Where the cards cannot reach each other this fails, and the driver copies through the host.
                if self.peers.insert(peer) {
                    sys::cuCtxEnablePeerAccess(context, 0);
                }
                sys::cuMemcpyPeerAsync(target, self.context, source, context, bytes as usize, stream)
            }
        };
        check("copy between cards", result)?;
        self.wait()
    }
}
