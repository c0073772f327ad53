//! Makes room on a GPU, by sending home the windows that have been idle longest: the call's own, and a plan's.

use std::ops::Range;

use hetc_abi::Failure;

use super::memory::{Handle, Memory};
use super::residents::required;
use crate::buffer::Window;
use crate::pool::size_class;

/// Why memory could not be had.
pub enum Setback {
    /// Nothing idle is left. Asking for less may do.
    Shortage(Failure),
    Failure(Failure),
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
}

impl Memory<'_> {
    /// Starts a round, from which on all memory is idle until it is used.
    pub fn next_round(&mut self) -> Result<u64, Failure> {
        let group = &mut required(self.gpu())?.group;
        group.round += 1;
        Ok(group.round)
    }

    /// A window that serves for a range in this round, if there is one already.
    pub fn old_window(
        &mut self,
        handle: Handle,
        gpu: usize,
        range: &Range<u64>,
        may_exceed: bool,
    ) -> Result<Option<Window>, Failure> {
        self.with(handle, |buffer, first| Ok(buffer.reuse_window(gpu, range, may_exceed, required(first)?.group.round)))
    }

    /// As `old_window`, or else a new one.
    pub fn window(
        &mut self,
        handle: Handle,
        gpu: usize,
        range: &Range<u64>,
        may_exceed: bool,
    ) -> Result<Window, Setback> {
        if let Some(window) = self.old_window(handle, gpu, range, may_exceed)? {
            return Ok(window);
        }
        let (round, bytes) = (required(self.gpu())?.group.round, range.end - range.start);
        self.with(handle, |buffer, first| match buffer.surplus_window(gpu) {
            Some(surplus) if surplus.round == round => {
                Err(Failure::Device("a loop uses too many parts of one array".into()))
            }
            Some(surplus) => buffer.evict(&surplus, required(first)?),
            None => Ok(()),
        })?;
        while !required(self.gpu())?.member(gpu).has_room_for(bytes) && self.evict_oldest(gpu, 0..round, true)? {}
        let address = loop {
            match required(self.gpu())?.with_member(gpu, |gpu| gpu.allocate(bytes)) {
                Ok(address) => break address,
                Err(_) if self.evict_oldest(gpu, 0..round, true)? => {}
                Err(refusal) => {
                    let gpu = required(self.gpu())?.member(gpu);
                    if gpu.left_under_limit(size_class(bytes)).is_ok() {
                        gpu.standing.refused = Some(size_class(bytes).min(gpu.standing.refused.unwrap_or(u64::MAX)));
                    }
                    return Err(Setback::Shortage(refusal));
                }
            }
        };
        Ok(self.with(handle, |buffer, _| Ok(buffer.add_window(gpu, range.clone(), address, round)))?)
    }

    /// Of the windows last used in these rounds. Gives whether there was one. Until tasks are scheduled, compiled code
    /// holds the addresses of the call's own buffers, which must then stay.
    pub fn evict_oldest(&mut self, gpu: usize, rounds: Range<u64>, includes_own: bool) -> Result<bool, Failure> {
        let (own, resident, first) = self.all_buffers();
        let oldest = own.filter(|_| includes_own).chain(resident).filter_map(|buffer| {
            let idle = buffer.own_windows().filter(|window| window.gpu == gpu && rounds.contains(&window.round));
            Some((idle.min_by_key(|window| window.round)?, buffer))
        });
        let Some((window, buffer)) = oldest.min_by_key(|(window, _)| window.round) else { return Ok(false) };
        buffer.evict(&window, required(first)?).map(|()| true)
    }
}
