//! Finds the fastest device with the default knobs, and then the best value of each knob in turn.

use std::collections::HashSet;
use std::time::Duration;

use hetc_abi::{Array, Signature};
use hetc_passes::{KNOBS, Tuning};
use hetc_runtime::{Device, DeviceName, Transfers};
use xxhash_rust::xxh3::xxh3_128;

use super::agreement;
use crate::driver::{Flags, Settings, Unit};
use crate::error::{Error, Result, tell};
use crate::link::{self, Loaded};

/// A challenger must take at most this share of the best time, on each of two occasions, or it may be only noise.
const MARGIN: f64 = 0.97;

pub struct Search<'a> {
    unit: &'a Unit,
    flags: &'a Flags,
    transfers: Transfers,
    entry: &'a Signature,
    arguments: &'a [Array],
    /// What the first variant gave, which is what `hetc run` gives.
    expected: Option<Vec<Array>>,
    /// The hashes of the lowered programs, each with its device. Most knobs change nothing in any one program.
    tried: HashSet<(String, u128)>,
}

/// A build of the program that gives the expected results.
pub struct Variant {
    pub knobs: Tuning,
    pub device: Device,
    _code: Loaded,
}

impl<'a> Search<'a> {
    pub fn new(
        unit: &'a Unit,
        flags: &'a Flags,
        transfers: Transfers,
        entry: &'a Signature,
        arguments: &'a [Array],
    ) -> Self {
        Self { unit, flags, transfers, entry, arguments, expected: None, tried: HashSet::new() }
    }

    /// The first device is the default, and its failure is the command's. Times include the transfers.
    pub fn fastest_device(&mut self, devices: &[DeviceName]) -> Result<Variant> {
        let default = self.build(devices[0], Tuning::default())?;
        let mut best = default.ok_or_else(|| Error::internal("the default variant was built twice"))?;
        if devices.len() > 1 {
            let mut seconds = self.time(&best, true)?;
            report(&format!("{}, from the host", devices[0]), seconds, "");
            for device in &devices[1..] {
                let challenger = self.build(*device, Tuning::default());
                self.contest(&format!("{device}, from the host"), challenger, (&mut best, &mut seconds), true)?;
            }
        }
        Ok(best)
    }

    /// Also gives the seconds with the default knobs and with the best, for data that is already on the device.
    pub fn fastest_knobs(&mut self, mut best: Variant) -> Result<(Variant, [f64; 2])> {
        let (device, default_seconds) = (best.device.name(), self.time(&best, false)?);
        let mut seconds = default_seconds;
        report(&format!("{device}, default knobs"), seconds, "");
        let knobs: Vec<_> = KNOBS.iter().filter(|knob| knob.is_for_gpu() == device.target().is_gpu()).collect();
        for (number, knob) in (1..).zip(&knobs) {
            for value in &knob.values[1..] {
                let challenger = self.build(device, best.knobs.with(knob, *value).expect("one of its own values"));
                let label = format!("[{number}/{}] {}={value}", knobs.len(), knob.name);
                self.contest(&label, challenger, (&mut best, &mut seconds), false)?;
            }
        }
        let is_default = best.knobs == Tuning::default();
        Ok((best, [if is_default { seconds } else { default_seconds }, seconds]))
    }

    /// Replaces the best variant by the challenger, if that exists, works and is faster.
    fn contest(
        &self,
        label: &str,
        challenger: Result<Option<Variant>>,
        (best, best_seconds): (&mut Variant, &mut f64),
        from_host: bool,
    ) -> Result<()> {
        let timed = challenger.and_then(|it| it.map(|it| Ok((self.time(&it, from_host)?, it))).transpose());
        match timed {
            Ok(Some((mut seconds, challenger))) => {
                let mut wins = seconds < *best_seconds * MARGIN;
                if wins {
                    *best_seconds = best_seconds.min(self.time(best, from_host)?);
                    let again = self.time(&challenger, from_host)?;
                    (wins, seconds) = (seconds.max(again) < *best_seconds * MARGIN, seconds.min(again));
                }
                report(label, seconds, if wins { "  best so far" } else { "" });
                if wins {
                    (*best, *best_seconds) = (challenger, seconds);
                }
            }
            Ok(None) => {}
            Err(error) => {
                let why = error.render(false);
                tell(&format!("{label:40} rejected: {}", why.strip_prefix("error: ").unwrap_or(&why)));
            }
        }
        Ok(())
    }

    /// `None` if the same code has been tried before.
    fn build(&mut self, name: DeviceName, knobs: Tuning) -> Result<Option<Variant>> {
        let settings = Settings::for_device(name, self.flags).with_knobs(knobs.clone());
        let module = self.unit.lower(&settings)?;
        if !self.tried.insert((name.to_string(), xxh3_128(module.to_text(false).as_bytes()))) {
            return Ok(None);
        }
        let code = Loaded::new(&link::loadable(&settings.emit(module)?.objects)?)?;
        let device = Device::open_with(&code.program, name, self.transfers)?;
        let results = device.call(&self.entry.name, self.fresh_arguments()?)?;
        if let Some(expected) = &self.expected {
            let mut named = hetc_runtime::result_names(self.entry).into_iter().zip(results.iter().zip(expected));
            if let Some((name, _)) = named.find(|(_, (got, expected))| !agreement::holds(got, expected)) {
                return Err(Error::Build(format!("`{name}` differs from the default's")));
            }
        }
        self.expected.get_or_insert(results);
        Ok(Some(Variant { knobs, device, _code: code }))
    }

    fn time(&self, variant: &Variant, from_host: bool) -> Result<f64> {
        Ok(variant.device.least_seconds(self.entry, self.fresh_arguments()?, from_host)?)
    }

    fn fresh_arguments(&self) -> Result<Vec<Array>> {
        Ok(self.arguments.iter().map(Array::try_clone).collect::<Result<_, _>>()?)
    }
}

fn report(label: &str, seconds: f64, remark: &str) {
    tell(&format!("{label:40} {:>10.3?}{remark}\n", Duration::from_secs_f64(seconds)));
}
