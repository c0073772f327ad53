//! Times each command on its own stream, between two stamps that are read much later.

use std::time::Instant;

use hetc_abi::Failure;

use crate::gpu::driver::{Command, Driver, STAMPS};
use crate::profile::{Activity, Span, Timeline};

pub struct Timer {
    origin: Instant,
    /// When stamp zero was taken, on the host's clock.
    first_stamp: Option<f64>,
    /// Those whose times the later stamps hold, two for each.
    unread: Vec<Span>,
    timeline: Timeline,
}

impl Timer {
    pub fn new() -> Self {
        Self { origin: Instant::now(), first_stamp: None, unread: Vec::new(), timeline: Timeline::default() }
    }

    pub fn needs_restart(&self) -> bool {
        self.first_stamp.is_none() || self.next_stamp() + 2 > STAMPS
    }

    /// Frees the stamps, and sets the GPU's clock by the host's. The GPU is idle.
    pub fn restart(&mut self, driver: &mut dyn Driver) -> Result<(), Failure> {
        self.read(driver)?;
        driver.stamp(0)?;
        driver.wait()?;
        self.first_stamp = Some(self.origin.elapsed().as_secs_f64());
        Ok(())
    }

    pub fn queue(
        &mut self,
        driver: &mut dyn Driver,
        command: &Command,
        activity: Activity,
        track: &'static str,
        bytes: u64,
    ) -> Result<(), Failure> {
        let stamp = self.next_stamp();
        driver.stamp(stamp)?;
        let queued = driver.queue(command);
        driver.stamp(stamp + 1)?;
        self.unread.push(Span { activity, track, start: 0.0, seconds: 0.0, bytes });
        queued
    }

    /// The GPU is idle.
    pub fn finish(mut self, driver: &mut dyn Driver) -> Result<Timeline, Failure> {
        self.read(driver).map(|()| self.timeline)
    }

    fn read(&mut self, driver: &mut dyn Driver) -> Result<(), Failure> {
        let Some(first) = self.first_stamp else { return Ok(()) };
        let times = driver.read_stamps(self.next_stamp())?;
        for (span, pair) in self.unread.drain(..).zip(times[1..].chunks(2)) {
            self.timeline.add(Span { start: first + pair[0], seconds: (pair[1] - pair[0]).max(0.0), ..span });
        }
        Ok(())
    }

    fn next_stamp(&self) -> usize {
        1 + 2 * self.unread.len()
    }
}
