//! Runs a task where there are several devices, or little memory. [`hetc_abi::task`] has the vocabulary.
//!
//! A large task is cut into a *share* for each device, and any other goes whole to one ([`choice`]). A share that does
//! not fit runs in *batches* ([`shares`]). Each [`part`] asks for the bytes that it [`needs`], and the buffers know who
//! has them, so no choice made here can change a result, other than by regrouping a sum.

mod choice;
mod intervals;
mod needs;
mod part;
mod shares;
mod totals;

use std::cell::{Cell, RefMut};

use hetc_abi::call::Start;
use hetc_abi::task::Task;
use hetc_abi::{Failure, Target};
pub use part::Stub;

use super::Invocation;
use super::memory::{Handle, Memory};
use super::residents::no_gpu;
use super::room::Setback;
use crate::gpu::{Gpu, Member};

/// How a shortage is explained, where a program with more code would not have it.
pub const LACKS_PARTS: &str = "the loop could run in batches if it were compiled with --all-parts";

/// One launch of a task.
pub struct Job<'a> {
    invocation: &'a Invocation<'a>,
    task: &'a Task,
    words: &'a [u64],
    /// The code for the whole, and for a part.
    starts: [Start; 2],
    /// For each array.
    handles: Vec<Handle>,
    lengths: Vec<u64>,
    are_foreign: Vec<bool>,
    are_overwritten: Vec<bool>,
    /// Whether the old contents of those have been dropped, which waits until the task is sure to start.
    has_discarded: Cell<bool>,
    rows: u64,
    work: u64,
}

impl<'a> Job<'a> {
    /// # Safety
    /// The words and the code are those of this task, in the invocation's program.
    pub unsafe fn new(
        invocation: &'a Invocation<'a>,
        task: &'a Task,
        words: &'a [u64],
        starts: [Start; 2],
    ) -> Result<Self, Failure> {
        let values = intervals::evaluate(&task.terms, words, &(0..0));
        let rows = task.cut.as_ref().map_or(0, |cut| values[cut.rows].most());
        let work = intervals::evaluate(&task.terms, words, &(0..rows))[task.work].most();
        let handles: Vec<_> = task.arrays.iter().map(|array| Handle(words[array.word])).collect();
        let describe =
            |handle: &Handle| invocation.memory.borrow_mut().with(*handle, |it, _| Ok((it.length(), it.is_foreign())));
        let (lengths, are_foreign): (Vec<_>, _) = handles.iter().map(describe).collect::<Result<_, _>>()?;
        let covered = task.arrays.iter().map(|array| array.overwritten.map(|bytes| values[bytes].most()));
        let are_overwritten = covered.zip(&lengths).map(|(bytes, length)| bytes == Some(*length)).collect();
        let has_discarded = Cell::new(false);
        Ok(Self {
            invocation,
            task,
            words,
            starts,
            handles,
            lengths,
            are_foreign,
            are_overwritten,
            has_discarded,
            rows,
            work,
        })
    }

    pub fn run(&self) -> Result<(), Failure> {
        // A kernel sees the failures of its own device only.
        if self.task.awaits_checks && !self.gpu()?.is_alone() {
            self.gpu()?.check_status()?;
        }
        if let Some((cut, shares)) = self.task.cut.as_ref().zip(self.split()?) {
            self.note_writer(None)?;
            return self.run_shares(cut, shares);
        }
        let (member, needs) = (self.choose()?, self.whole_needs());
        let fits = self.fits(&needs, member)?;
        let has_host_code = self.task.is_serial && self.invocation.device.program.has_target(Target::Cpu);
        let member = if has_host_code && !(fits && self.gpu()?.is_alone()) { Member::Cpu } else { member };
        if member == Member::Cpu && self.task.awaits_checks {
            self.gpu()?.check_status()?;
        }
        self.note_writer(Some(member))?;
        let cut = || self.task.cut.as_ref().filter(|_| self.reserve_host().is_ok());
        if let Some(cut) = (!fits).then(cut).flatten() {
            return self.run_shares(cut, vec![self.share(member, 0..self.rows)]);
        }
        let mut outcome = self.run_whole(member, needs);
        if let Err(Setback::Shortage(_)) = outcome {
            if let Some(cut) = cut() {
                return self.run_shares(cut, vec![self.share(member, 0..self.rows).in_batches()]);
            } else if self.may_use_cpu()? {
                outcome = self.run_whole(Member::Cpu, self.whole_needs());
            }
        }
        outcome.map_err(|(Setback::Shortage(failure) | Setback::Failure(failure))| failure)
    }

    /// Batches leave what they write on the host.
    fn reserve_host(&self) -> Result<(), Failure> {
        self.written().try_for_each(|handle| self.memory().with(handle, |buffer, _| buffer.reserve_host().map(drop)))
    }

    fn note_writer(&self, member: Option<Member>) -> Result<(), Failure> {
        self.written().try_for_each(|handle| {
            self.memory().with(handle, |buffer, _| {
                buffer.writer = member;
                Ok(())
            })
        })
    }

    fn written(&self) -> impl Iterator<Item = Handle> {
        self.task.arrays.iter().zip(&self.handles).filter(|(array, _)| array.is_written).map(|(_, handle)| *handle)
    }

    /// It must be let go before a stub runs.
    fn memory(&self) -> RefMut<'a, Memory<'a>> {
        self.invocation.memory.borrow_mut()
    }

    fn gpu(&self) -> Result<RefMut<'a, Gpu>, Failure> {
        RefMut::filter_map(self.memory(), Memory::gpu).map_err(|_| no_gpu())
    }
}
