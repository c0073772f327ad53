//! Runs each call on the side that [`Placement`] chooses.

use std::time::Instant;

use hetc_abi::{Array, Failure};

use super::{Forecast, Placement};
use crate::buffer::Side;
use crate::call::{Argument, Invocation, Spare, size_words};
use crate::threads::lock;
use crate::{Device, DeviceName, Transfers};

impl Device {
    /// One whole call, from the host's arrays to the results.
    pub(crate) fn invoke(
        &self,
        entry: usize,
        arguments: Vec<Argument>,
        is_timed: bool,
    ) -> Result<(Vec<Array>, Invocation<'_>), Failure> {
        let Some((placement, forecast)) = self.forecast(entry, &arguments) else {
            return self.invoke_here(entry, arguments, is_timed).map(|(results, invocation, _)| (results, invocation));
        };
        let mut side = placement.choose(&forecast);
        let (signature, _) = self.program.entry(entry);
        let spare = placement.is_gamble(&forecast, side).then(|| Spare::of(signature, &arguments)).transpose()?;
        let mut outcome = self.on(side).invoke_here(entry, arguments, is_timed);
        if let (Err(Failure::Device(_)), Some(spare)) = (&outcome, spare) {
            placement.rule_out_gpu(&forecast);
            side = Side::Host;
            outcome = self.on(side).invoke_here(entry, spare.restore(), is_timed);
        }
        let (results, invocation, seconds) = outcome?;
        placement.record(&forecast, side, seconds);
        Ok((results, invocation))
    }

    /// The seconds leave out the wait for another thread's call.
    fn invoke_here(
        &self,
        entry: usize,
        arguments: Vec<Argument>,
        is_timed: bool,
    ) -> Result<(Vec<Array>, Invocation<'_>, f64), Failure> {
        let mut invocation = Invocation::new(self, entry, arguments, is_timed)?;
        let start = Instant::now();
        invocation.run()?;
        Ok((invocation.take_results()?, invocation, start.elapsed().as_secs_f64()))
    }

    /// The devices that could be the fastest for a call whose arrays live on them.
    pub(crate) fn contenders(&self, entry: usize, arguments: &[Argument]) -> Vec<&Self> {
        let sides = self.forecast(entry, arguments).map(|(_, forecast)| forecast.contenders_when_resident());
        sides.map_or(vec![self], |sides| sides.into_iter().map(|side| self.on(side)).collect())
    }

    /// Any other way of transferring was asked for in order to see it.
    pub(crate) fn with_rival(mut self) -> Self {
        let processors =
            self.gpu.as_ref().map(lock).filter(|gpu| gpu.transfers() == Transfers::Planned).map(|gpu| gpu.processors());
        let rival =
            |processors| Box::new((Self::new(&self.program, DeviceName::Cpu, None), Placement::new(processors)));
        self.rival = processors.map(rival);
        self
    }

    fn forecast(&self, entry: usize, arguments: &[Argument]) -> Option<(&Placement, Forecast)> {
        let ((_, placement), metadata) = (self.rival.as_deref()?, self.program.metadata());
        let words = size_words(&metadata.entries[entry], arguments)?;
        Some((placement, placement.forecast(entry, metadata.estimates.get(entry)?, &words)))
    }

    fn on(&self, side: Side) -> &Self {
        self.rival.as_deref().filter(|_| side == Side::Host).map_or(self, |(host, _)| host)
    }
}
