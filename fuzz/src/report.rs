//! What a campaign found.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use crate::hetc::Agreement;

#[derive(Debug, Default)]
pub struct Report {
    pub(crate) devices: BTreeMap<String, Tally>,
    /// How many loops got each verdict.
    pub(crate) loops: BTreeMap<String, usize>,
    programs: usize,
    /// Those of them with a fusion.
    fused: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub programs: usize,
    pub calls: usize,
    pub errors: usize,
    pub skipped: usize,
    pub faults: usize,
}

impl Report {
    /// Whether all programs agreed, and that means something.
    pub fn is_success(&self) -> bool {
        self.faults() == 0 && !self.is_vacuous()
    }

    pub(crate) fn add_programs(&mut self, programs: usize, fused: usize) {
        self.programs += programs;
        self.fused += fused;
    }

    pub(crate) fn faults(&self) -> usize {
        self.devices.values().map(|tally| tally.faults).sum()
    }

    fn is_vacuous(&self) -> bool {
        self.loops.keys().all(|verdict| verdict == "sequential")
    }
}

impl Tally {
    pub fn add(&mut self, programs: usize, agreement: Agreement) {
        self.programs += programs;
        self.calls += agreement.calls;
        self.errors += agreement.errors;
        self.skipped += agreement.skipped;
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        for (device, Tally { programs, calls, errors, skipped, faults }) in &self.devices {
            let calls = format!("{calls} calls, {errors} of them errors; {skipped} more were beyond its limits");
            writeln!(out, "{device}: {programs} programs agree ({calls}), {faults} do not")?;
        }
        let counts: String = self.loops.iter().map(|(verdict, count)| format!(", {count} {verdict}")).collect();
        let (programs, fused, loops) = (self.programs, self.fused, self.loops.values().sum::<usize>());
        writeln!(out, "{programs} programs surveyed: {fused} have a fusion; {loops} loops{counts}")?;
        if self.is_vacuous() {
            writeln!(out, "no loop was parallelised, so the run shows nothing")?;
        }
        Ok(())
    }
}
