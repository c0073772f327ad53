//! A buffer's memory on GPUs, as *windows*: blocks that each stand for a range of it, and hold some of those bytes.
//!
//! The whole buffer on the first GPU is one of them. The others exist only where tasks are scheduled.

use std::ops::Range;

use hetc_abi::Failure;

use super::spans::{Holder, Spans, State};
use super::{Buffer, Side, indices, lost};
use crate::gpu::Gpu;
use crate::host;

/// On one GPU, besides the whole buffer on the first. It is more than one task asks for.
const MAX_WINDOWS: usize = 7;

#[derive(Clone)]
pub struct Window {
    pub holder: Holder,
    /// The GPU's place among the call's.
    pub gpu: usize,
    pub range: Range<u64>,
    /// That of the range's start.
    pub address: u64,
    /// The round that last used it.
    pub round: u64,
}

impl Buffer {
    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn is_foreign(&self) -> bool {
        self.is_foreign
    }

    pub fn has_device_memory(&self) -> bool {
        self.device.is_some()
    }

    /// Those whose memory it may give up.
    pub fn own_windows(&self) -> impl Iterator<Item = Window> {
        self.all_windows().filter(|window| !self.is_foreign || window.holder != Side::Device.into())
    }

    /// Uses a window in this round, if one starts where the range does and ends there, or `may_exceed` it.
    pub fn reuse_window(&mut self, gpu: usize, range: &Range<u64>, may_exceed: bool, round: u64) -> Option<Window> {
        let ends_well = |end: u64| end == range.end || may_exceed && end > range.end;
        let fitting =
            self.all_windows().filter(|it| it.gpu == gpu && it.range.start == range.start && ends_well(it.range.end));
        let found = fitting.max_by_key(|window| window.range.end)?;
        let place = self.windows.iter_mut().find(|window| window.holder == found.holder);
        *place.map_or(&mut self.device_round, |window| &mut window.round) = round;
        Some(found)
    }

    /// The window that must go before the GPU can have another.
    pub fn surplus_window(&self, gpu: usize) -> Option<Window> {
        let here = || self.windows.iter().filter(|window| window.gpu == gpu);
        here().min_by_key(|window| window.round).filter(|_| here().count() >= MAX_WINDOWS).cloned()
    }

    /// Takes a new block, which was allocated with the range's length.
    pub fn add_window(&mut self, gpu: usize, range: Range<u64>, address: u64, round: u64) -> Window {
        if gpu == 0 && range == (0..self.length) && self.device.is_none() {
            (self.device, self.device_round) = (Some(address), round);
            return Window { holder: Side::Device.into(), gpu, range, address, round };
        }
        let holder = Holder::windows().find(|holder| self.windows.iter().all(|window| window.holder != *holder));
        let holder = holder.expect("the GPUs and their windows are few enough");
        self.windows.push_mut(Window { holder, gpu, range, address, round }).clone()
    }

    /// Frees a window, once the host has what nothing else holds.
    pub fn evict(&mut self, window: &Window, gpu: &mut Gpu) -> Result<(), Failure> {
        let sole =
            self.spans.within(window.range.clone()).filter(|(_, state)| *state == State::written_by(window.holder));
        for (part, _) in sole.collect::<Vec<_>>() {
            self.reserve_host()?;
            self.fill(Side::Host, part, Some(gpu))?;
        }
        self.spans.change(window.range.clone(), |state| state.with(window.holder, false));
        self.windows.retain(|other| other.holder != window.holder);
        self.device.take_if(|_| window.holder == Side::Device.into());
        gpu.member(window.gpu).free(window.address, window.range.end - window.range.start);
        Ok(())
    }

    /// Gives the buffer's address on the host, whatever that holds.
    pub fn reserve_host(&mut self) -> Result<u64, Failure> {
        self.host_address(false)
    }

    /// Forgets the contents, all of which are about to be replaced.
    pub fn discard(&mut self) {
        self.spans = Spans::new(self.length, State::BLANK);
    }

    /// As `fill`, for contents that were discarded, so that no zeros need making.
    pub fn fill_written(&mut self, holder: Holder, range: Range<u64>, gpu: &mut Gpu) -> Result<(), Failure> {
        let written = self.spans.within(range).filter(|(_, state)| !state.is_blank).map(|(part, _)| part);
        written.collect::<Vec<_>>().into_iter().try_for_each(|part| self.fill(holder, part, Some(gpu)))
    }

    pub fn mark_written(&mut self, holder: Holder, range: Range<u64>) {
        self.spans.change(range, |_| State::written_by(holder));
    }

    /// Gives a holder, which has its memory, what it lacks of a range.
    pub fn fill(
        &mut self,
        holder: impl Into<Holder>,
        range: Range<u64>,
        mut gpu: Option<&mut Gpu>,
    ) -> Result<(), Failure> {
        let holder = holder.into();
        if self.spans.within(range.clone()).all(|(_, state)| state.is_on(holder)) {
            return Ok(());
        }
        let lacking: Vec<_> = self.spans.within(range.clone()).filter(|(_, state)| !state.is_on(holder)).collect();
        for (part, state) in lacking {
            let target = self.all_windows().find(|window| window.holder == holder);
            match (target, gpu.as_deref_mut()) {
                (Some(window), Some(gpu)) => self.send(&window, part, state, gpu)?,
                (None, _) if state.is_blank => host::clear(self.host_part(part)?),
                (None, Some(gpu)) => self.fetch(part, state, gpu)?,
                _ => return Err(lost()),
            }
        }
        self.spans.change(range, |state| state.with(holder, true));
        Ok(())
    }

    /// The spans must be told too, unless the buffer is at its end.
    pub(super) fn free_windows(&mut self, gpu: &mut Gpu) {
        for window in self.windows.drain(..) {
            gpu.member(window.gpu).free(window.address, window.range.end - window.range.start);
        }
    }

    fn all_windows(&self) -> impl Iterator<Item = Window> {
        let (holder, round) = (Side::Device.into(), self.device_round);
        let whole = self.device.map(|address| Window { holder, gpu: 0, range: 0..self.length, address, round });
        whole.into_iter().chain(self.windows.iter().cloned())
    }

    fn send(&mut self, window: &Window, part: Range<u64>, state: State, gpu: &mut Gpu) -> Result<(), Failure> {
        let ((index, address), bytes) = (window.place_of(part.start), part.end - part.start);
        if state.is_blank {
            return gpu.with_member(index, |gpu| gpu.zero(address, bytes));
        }
        if !state.is_on(Side::Host) {
            if gpu.copy_between(self.source(state)?.place_of(part.start), (index, address), bytes)? {
                return Ok(());
            }
            self.reserve_host()?;
            self.fill(Side::Host, part.clone(), Some(gpu))?;
        }
        self.copies[Side::Device as usize] += u64::from(window.holder == Side::Device.into());
        let source = &self.host.as_ref().ok_or_else(lost)?.bytes()[indices(part)];
        gpu.with_member(index, |gpu| gpu.upload(address, source))
    }

    fn fetch(&mut self, part: Range<u64>, state: State, gpu: &mut Gpu) -> Result<(), Failure> {
        let source = self.source(state)?;
        self.copies[Side::Host as usize] += u64::from(source.holder == Side::Device.into());
        let ((index, address), target) = (source.place_of(part.start), self.host_part(part)?);
        gpu.with_member(index, |gpu| gpu.download(address, target))
    }

    fn source(&self, state: State) -> Result<Window, Failure> {
        self.all_windows().find(|window| state.is_on(window.holder)).ok_or_else(lost)
    }

    fn host_part(&mut self, part: Range<u64>) -> Result<&mut [u8], Failure> {
        Ok(&mut self.host.as_mut().ok_or_else(lost)?.bytes_mut()[indices(part)])
    }
}

impl Window {
    /// The GPU and the address of one of the buffer's bytes.
    fn place_of(&self, offset: u64) -> (usize, u64) {
        (self.gpu, self.address + offset - self.range.start)
    }
}
