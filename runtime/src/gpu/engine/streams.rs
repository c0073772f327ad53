//! Spreads commands over streams, so that they overlap and still act as if they ran in order.
//!
//! A command joins the stream whose last command it needs, so a chain of dependent commands uses no events. Leaving a
//! stream queues a *checkpoint* on it: the event that other streams follow when they need anything up to there.

use hetc_abi::Failure;

use super::hazards::{Access, Hazards, Progress, add_accesses, advance};
use super::timer::Timer;
use crate::Program;
use crate::gpu::driver::{Command, Driver, Mark};
use crate::profile::{Activity, Timeline};

const TRACKS: [&str; 6] = ["stream 0", "stream 1", "stream 2", "stream 3", "large uploads", "large downloads"];
pub const STREAMS: usize = TRACKS.len();
/// Kernels have those before it.
const UPLOAD_STREAM: usize = STREAMS - 2;
const DOWNLOAD_STREAM: usize = STREAMS - 1;
/// Each stream keeps so many, and a need older than them all takes the oldest.
const CHECKPOINTS: usize = 8;
/// The events from here on are the rest of the engine's.
pub const FIRST_FREE_EVENT: usize = STREAMS * CHECKPOINTS;
/// A kernel with less data ends before another stream could start the next.
const LASTING_BYTES: u64 = 64 << 10;

pub struct Streams {
    pub driver: Box<dyn Driver>,
    pub hazards: Hazards,
    program: Program,
    timer: Option<Timer>,
    selected: usize,
    /// The stream of the latest command that was not a large copy.
    home: usize,
    /// Whether that command was a kernel that leaves multiprocessors idle for a while.
    home_has_room: bool,
    count: u64,
    queued: Progress,
    /// What the host has seen end.
    ended: Progress,
    /// What each stream has been told to follow.
    followed: [Progress; STREAMS],
    /// The number of the command that each checkpoint comes after.
    checkpoints: [[u64; CHECKPOINTS]; STREAMS],
    /// The latest mark, which everything follows.
    fence: Progress,
    accesses: Vec<Access>,
}

impl Streams {
    pub fn new(driver: Box<dyn Driver>, program: &Program) -> Self {
        Self {
            driver,
            hazards: Hazards::default(),
            program: program.clone(),
            timer: None,
            selected: 0,
            home: 0,
            home_has_room: false,
            count: 0,
            queued: Progress::default(),
            ended: Progress::default(),
            followed: Default::default(),
            checkpoints: Default::default(),
            fence: Progress::default(),
            accesses: Vec::new(),
        }
    }

    pub fn submit(&mut self, command: &Command) -> Result<(), Failure> {
        let needs = self.needs(std::slice::from_ref(command));
        let may_fork = self.home_has_room && matches!(command, Command::Launch(_));
        self.home = self.choose(&needs, may_fork);
        self.home_has_room = match command {
            Command::Launch(launch) if self.driver.streams().is_some() => {
                launch.groups <= 2 * self.driver.processors() && self.describe(command).1 >= LASTING_BYTES
            }
            _ => false,
        };
        self.queue(command, self.home, &needs)
    }

    /// As `submit`, on a stream where no kernel stands in the way.
    pub fn submit_aside(&mut self, command: &Command) -> Result<(), Failure> {
        let needs = self.needs(std::slice::from_ref(command));
        self.queue_aside(command, &needs)
    }

    /// A copy that needs only what the last one in its direction did. The host orders later users of its bytes.
    pub fn continue_aside(&mut self, command: &Command) -> Result<(), Failure> {
        self.accesses.clear();
        self.queue_aside(command, &Progress::default())
    }

    /// The graph holds these commands.
    pub fn replay(&mut self, graph: usize, commands: &[Command]) -> Result<(), Failure> {
        let needs = self.needs(commands);
        (self.home, self.home_has_room) = (self.choose(&needs, false), false);
        self.take_turn(self.home, &needs)?;
        self.driver.graphs().map_or(Ok(()), |graphs| graphs.replay(graph))
    }

    /// Selects a stream whose next event comes after everything so far.
    pub fn join(&mut self) -> Result<(), Failure> {
        self.accesses.clear();
        self.take_turn(self.home, &{ self.queued })
    }

    /// Comes after all that was queued, and before all that will be.
    pub fn mark(&mut self, mark: Mark) -> Result<(), Failure> {
        self.join()?;
        (self.fence[self.home], self.home_has_room) = (self.count, false);
        self.driver.mark(mark)
    }

    /// Waits for the stream of the latest command.
    pub fn wait_for_latest(&mut self) -> Result<(), Failure> {
        self.driver.wait()?;
        self.ended[self.selected] = self.queued[self.selected];
        advance(&mut self.ended, &self.followed[self.selected]);
        Ok(())
    }

    pub fn wait(&mut self) -> Result<(), Failure> {
        if !self.is_idle() {
            self.join()?;
            self.wait_for_latest()?;
        }
        Ok(())
    }

    /// Whether the host has seen everything end.
    pub fn is_idle(&self) -> bool {
        self.ended == self.queued
    }

    /// Whether a large upload was among the last few commands, and may still be running.
    pub fn is_copying(&self) -> bool {
        self.is_busy(UPLOAD_STREAM) && self.count - self.queued[UPLOAD_STREAM] < 8
    }

    pub fn home(&self) -> usize {
        self.home
    }

    pub fn is_timed(&self) -> bool {
        self.timer.is_some()
    }

    pub fn set_timed(&mut self, is_timed: bool) {
        self.timer = is_timed.then(Timer::new);
    }

    pub fn take_timeline(&mut self) -> Result<Timeline, Failure> {
        self.wait()?;
        self.timer.take().map_or(Ok(Timeline::default()), |timer| timer.finish(self.driver.as_mut()))
    }

    /// Also keeps the commands' accesses, for `take_turn`.
    fn needs(&mut self, commands: &[Command]) -> Progress {
        self.accesses.clear();
        let kernels = &self.program.metadata().kernels;
        commands.iter().for_each(|command| add_accesses(&mut self.accesses, command, kernels));
        let mut needs = self.hazards.needs(&self.accesses);
        advance(&mut needs, &self.fence);
        needs
    }

    fn choose(&self, needs: &Progress, may_fork: bool) -> usize {
        let continues = |&stream: &usize| self.is_busy(stream) && needs[stream] == self.queued[stream];
        // Unused streams come last, since a driver makes them on demand.
        let least_busy =
            || (0..UPLOAD_STREAM).min_by_key(|&stream| self.is_busy(stream).then_some(self.queued[stream]));
        let forked = || least_busy().filter(|_| may_fork && self.is_busy(self.home));
        [self.home].into_iter().chain(0..UPLOAD_STREAM).find(continues).or_else(forked).unwrap_or(self.home)
    }

    fn queue_aside(&mut self, command: &Command, needs: &Progress) -> Result<(), Failure> {
        let own = if matches!(command, Command::Download(_)) { DOWNLOAD_STREAM } else { UPLOAD_STREAM };
        let stream = if self.driver.streams().is_some() { own } else { self.home };
        self.queue(command, stream, needs)
    }

    fn queue(&mut self, command: &Command, stream: usize, needs: &Progress) -> Result<(), Failure> {
        if self.timer.as_ref().is_some_and(Timer::needs_restart) {
            let accesses = std::mem::take(&mut self.accesses);
            self.wait()?;
            self.accesses = accesses;
            self.timer.iter_mut().try_for_each(|timer| timer.restart(self.driver.as_mut()))?;
        }
        self.take_turn(stream, needs)?;
        match self.is_timed().then(|| self.describe(command)).zip(self.timer.as_mut()) {
            Some(((activity, bytes), timer)) => {
                timer.queue(self.driver.as_mut(), command, activity, TRACKS[stream], bytes)
            }
            None => self.driver.queue(command),
        }
    }

    /// Selects the stream, makes it follow what is needed, and numbers the command that the caller will queue.
    fn take_turn(&mut self, stream: usize, needs: &Progress) -> Result<(), Failure> {
        if stream != self.selected {
            self.leave_checkpoint()?;
            self.driver.streams().map_or(Ok(()), |streams| streams.select(stream))?;
            self.selected = stream;
        }
        for other in (0..STREAMS).filter(|&other| other != stream) {
            if needs[other] > self.ended[other].max(self.followed[stream][other]) {
                let covering = self.checkpoints[other].into_iter().zip(0..).filter(|(it, _)| *it >= needs[other]);
                let (number, slot) = covering.min().expect("a stream that was left has a checkpoint");
                self.driver.streams().map_or(Ok(()), |streams| streams.follow(other * CHECKPOINTS + slot))?;
                self.followed[stream][other] = number;
            }
        }
        self.count += 1;
        self.queued[stream] = self.count;
        self.hazards.note(&self.accesses, stream, self.count);
        Ok(())
    }

    fn leave_checkpoint(&mut self) -> Result<(), Failure> {
        let (stream, latest) = (self.selected, self.queued[self.selected]);
        if self.is_busy(stream) && !self.checkpoints[stream].contains(&latest) {
            let oldest = (0..CHECKPOINTS).min_by_key(|&slot| self.checkpoints[stream][slot]).unwrap_or_default();
            self.driver.signal(stream * CHECKPOINTS + oldest)?;
            self.checkpoints[stream][oldest] = latest;
        }
        Ok(())
    }

    fn is_busy(&self, stream: usize) -> bool {
        self.queued[stream] > self.ended[stream]
    }

    fn describe(&self, command: &Command) -> (Activity, u64) {
        match command {
            &Command::Zero { bytes, .. } => (Activity::Zero, bytes),
            Command::Upload(transfer) => (Activity::Upload, transfer.bytes as u64),
            Command::Download(transfer) => (Activity::Download, transfer.bytes as u64),
            Command::Launch(launch) => {
                let kernel = &self.program.metadata().kernels[launch.kernel];
                (Activity::Kernel(launch.kernel), self.hazards.buffer_bytes(launch, kernel))
            }
        }
    }
}
