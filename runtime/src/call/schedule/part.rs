//! Starts a task, or one part of it, on one device: finds it memory, fills that, and calls its stub.

use std::ops::Range;

use hetc_abi::call::{Intent, Start};
use hetc_abi::task::{Cut, PartWord};
use hetc_abi::{Failure, Kernel, KernelParameter, Place};

use super::needs::Needs;
use super::{Job, LACKS_PARTS};
use crate::buffer::{Buffer, Holder, Side};
use crate::call::memory::{Handle, Memory};
use crate::call::residents::required;
use crate::call::room::Setback;
use crate::gpu::Member;

const SHORTAGE: &str = "out of device memory: ";

pub struct Part {
    member: Member,
    pub rows: Range<u64>,
    needs: Needs,
    /// For each block: whose it is, which of its holders, and where.
    places: Vec<(Handle, Holder, u64)>,
    /// The buffer for its totals, and its address.
    pub totals: Option<(Handle, u64)>,
}

/// What the runtime's functions must know while a scheduled task's stub runs.
pub struct Stub {
    pub member: Member,
    /// The buffers that it has allocated and not yet freed.
    pub scratch: Vec<Handle>,
    /// The addresses of the program's arrays.
    arrays: Vec<u64>,
    /// Whether it has done what must not be done twice.
    has_effects: bool,
    /// The bytes of scratch that it could not have.
    shortage: Option<u64>,
}

impl Stub {
    pub fn note_launch(&mut self, kernel: &Kernel, words: &[u64]) {
        let writes = |(parameter, word): (&KernelParameter, &u64)| {
            *parameter == KernelParameter::Buffer { is_written: true } && self.arrays.contains(word)
        };
        self.has_effects |= kernel.prints || kernel.parameters.iter().zip(words).any(writes);
    }
}

impl Memory<'_> {
    /// Readies a range of a stub's own buffer on its device, and gives the buffer's address there.
    pub fn ready_scratch(
        &mut self,
        member: Member,
        handle: Handle,
        intent: Intent,
        range: Range<u64>,
    ) -> Result<u64, Failure> {
        let length = self.with(handle, |buffer, _| Ok(buffer.length()))?;
        let (holder, address) = match self.place(member, handle, &(0..length), false) {
            Ok(place) => place,
            Err(Setback::Failure(failure)) => return Err(failure),
            Err(Setback::Shortage(refusal)) => {
                self.stub.iter_mut().for_each(|stub| stub.shortage = Some(length));
                return Err(refusal);
            }
        };
        let range = range.start.min(length)..range.end.min(length);
        self.with(handle, |buffer, gpu| {
            buffer.fill(holder, if intent == Intent::Overwrite { 0..0 } else { range.clone() }, gpu)?;
            buffer.mark_written(holder, if intent == Intent::Read { 0..0 } else { range });
            Ok(address)
        })
    }

    /// Memory for a range of a buffer, and the address of the range's start.
    fn place(
        &mut self,
        member: Member,
        handle: Handle,
        range: &Range<u64>,
        may_exceed: bool,
    ) -> Result<(Holder, u64), Setback> {
        match member {
            Member::Gpu(gpu) => {
                self.window(handle, gpu, range, may_exceed).map(|window| (window.holder, window.address))
            }
            Member::Cpu => Ok((Side::Host.into(), self.with(handle, |buffer, _| buffer.reserve_host())? + range.start)),
        }
    }
}

impl Job<'_> {
    pub(super) fn run_whole(&self, member: Member, needs: Needs) -> Result<(), Setback> {
        self.memory().next_round()?;
        let part = self.place(member, 0..self.rows, needs, &self.handles, true)?;
        self.fill(&part)?;
        let mut words = self.words.to_vec();
        self.task.arrays.iter().zip(&part.places).for_each(|(array, (.., address))| words[array.word] = *address);
        self.start(&part, self.starts[0], &words)
    }

    pub(super) fn place_part(
        &self,
        cut: &Cut,
        member: Member,
        rows: Range<u64>,
        handles: &[Handle],
        may_exceed: bool,
    ) -> Result<Part, Setback> {
        let mut part = self.place(member, rows.clone(), self.part_needs(cut, &rows), handles, may_exceed)?;
        if cut.totals_bytes > 0 {
            let (mut memory, all) = (self.memory(), 0..cut.totals_bytes);
            let handle = memory.insert(Buffer::zeros(cut.totals_bytes));
            let placed = memory.place(member, handle, &all, false).inspect_err(|_| memory.free(handle));
            let (holder, address) = placed.map_err(|setback| self.explain(setback, &part.needs, 0))?;
            memory.with(handle, |buffer, _| {
                buffer.mark_written(holder, all);
                Ok(())
            })?;
            part.totals = Some((handle, address));
        }
        Ok(part)
    }

    /// Gives a part the bytes that it touches.
    pub(super) fn fill(&self, part: &Part) -> Result<(), Failure> {
        let mut memory = self.memory();
        if !self.has_discarded.replace(true) {
            for (handle, _) in self.handles.iter().zip(&self.are_overwritten).filter(|(_, is_replaced)| **is_replaced) {
                memory.with(*handle, |buffer, _| {
                    buffer.discard();
                    Ok(())
                })?;
            }
        }
        part.needs.blocks.iter().zip(&part.places).try_for_each(|(need, &(handle, holder, _))| {
            memory.with(handle, |buffer, gpu| match self.are_overwritten[need.array] {
                true => buffer.fill_written(holder, need.touched.clone(), required(gpu)?),
                false => buffer.fill(holder, need.touched.clone(), gpu),
            })
        })
    }

    pub(super) fn start_part(&self, cut: &Cut, part: &Part, carried: Option<&[u64]>) -> Result<(), Setback> {
        let rows_of = |window: usize| &part.needs.blocks[part.needs.block_of[window]].rows;
        let word = |word: &PartWord| match *word {
            PartWord::Same(position) => self.words[position],
            PartWord::FirstRow => part.rows.start,
            PartWord::RowCount => part.rows.end - part.rows.start,
            PartWord::WindowAddress(window) => part.places[part.needs.block_of[window]].2,
            PartWord::WindowStart(window) => rows_of(window).start,
            PartWord::WindowSize(window) => rows_of(window).end - rows_of(window).start,
            PartWord::TotalsAddress => part.totals.map_or(0, |(_, address)| address),
            PartWord::Carried(total) => carried.map_or(0, |totals| totals[total]),
        };
        self.start(part, self.starts[1], &cut.words.iter().map(word).collect::<Vec<_>>())
    }

    fn place(
        &self,
        member: Member,
        rows: Range<u64>,
        needs: Needs,
        handles: &[Handle],
        may_exceed: bool,
    ) -> Result<Part, Setback> {
        let mut memory = self.memory();
        if let Member::Gpu(gpu) = member {
            // What is there already must not make room for the rest.
            for need in &needs.blocks {
                memory.old_window(handles[need.array], gpu, &need.window, may_exceed)?;
            }
        }
        let places = needs.blocks.iter().map(|need| {
            let (holder, address) = memory.place(member, handles[need.array], &need.window, may_exceed)?;
            Ok((handles[need.array], holder, address))
        });
        let places = places.collect::<Result<_, _>>().map_err(|setback| self.explain(setback, &needs, 0))?;
        Ok(Part { member, rows, needs, places, totals: None })
    }

    /// After a shortage, the same rows may start again.
    fn start(&self, part: &Part, code: Start, words: &[u64]) -> Result<(), Setback> {
        let (mut memory, shared) = (self.memory(), &self.invocation.shared);
        for (need, &(handle, holder, _)) in part.needs.blocks.iter().zip(&part.places) {
            memory.with(handle, |buffer, _| {
                buffer.mark_written(holder, need.written.clone());
                Ok(())
            })?;
        }
        let first = required(memory.gpu())?;
        shared.aim(if let Member::Gpu(index) = part.member { Some(first.member(index)) } else { None }.as_deref());
        let arrays = part.places.iter().map(|(.., address)| *address).collect();
        memory.stub =
            Some(Stub { member: part.member, scratch: Vec::new(), arrays, has_effects: false, shortage: None });
        drop(memory);
        // SAFETY: the code is the task's, and each address is of memory on its device that holds all that it touches.
        unsafe { code(self.invocation.as_call(), words.as_ptr()) };
        let mut memory = self.memory();
        shared.aim(memory.gpu().as_deref());
        let Some((stub, failure)) = memory.stub.take().zip(shared.take_failure()) else { return Ok(()) };
        stub.scratch.into_iter().for_each(|handle| memory.free(handle));
        match stub.shortage.map(|bytes| self.explain(Setback::Shortage(failure.clone()), &part.needs, bytes)) {
            Some(Setback::Shortage(refusal)) if stub.has_effects => Err(Setback::Failure(refusal)),
            setback => Err(setback.unwrap_or(Setback::Failure(failure))),
        }
    }

    /// Names the largest of what a part could not have together.
    fn explain(&self, setback: Setback, needs: &Needs, scratch_bytes: u64) -> Setback {
        let Setback::Shortage(refusal) = setback else { return setback };
        let arrays = needs.blocks.iter().map(|need| match self.task.arrays[need.array].name.as_str() {
            "" => (need.bytes(), "a temporary array".to_owned()),
            name => (need.bytes(), format!("`{name}`")),
        });
        let all: Vec<_> = [(scratch_bytes, "scratch memory".to_owned())].into_iter().chain(arrays).collect();
        let total = all.iter().fold(0, |sum: u64, (bytes, _)| sum.saturating_add(*bytes));
        let (bytes, name) = all.into_iter().max_by_key(|(bytes, _)| *bytes).unwrap_or_default();
        let (Place { file, line }, cause) = (&self.task.place, refusal.to_string());
        let remark = if self.task.lacks_part { format!("; {LACKS_PARTS}") } else { String::new() };
        Setback::Shortage(Failure::Device(format!(
            "{SHORTAGE}the loop at {file}:{line} needs {bytes} bytes of {name} at once, and {total} in all: {}{remark}",
            cause.trim_start_matches(SHORTAGE)
        )))
    }
}
