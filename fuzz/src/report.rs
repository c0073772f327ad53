//! What a campaign found.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

#[derive(Debug, Default)]
pub struct Report {
    pub(crate) devices: BTreeMap<String, Tally>,
    /// How many loops got each verdict.
    pub(crate) loops: BTreeMap<String, usize>,
}

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub programs: usize,
    pub calls: usize,
    pub errors: usize,
    pub faults: usize,
}

impl Report {
    /// Whether all programs agreed, and that means something.
    pub fn is_success(&self) -> bool {
        self.faults() == 0 && !self.is_vacuous()
    }

    pub(crate) fn faults(&self) -> usize {
        self.devices.values().map(|tally| tally.faults).sum()
    }

    fn is_vacuous(&self) -> bool {
        self.loops.keys().all(|verdict| verdict == "sequential")
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        for (device, Tally { programs, calls, errors, faults }) in &self.devices {
            writeln!(
                out,
                "{device}: {programs} programs agree ({calls} calls, {errors} of them errors), {faults} do not"
            )?;
        }
        let counts: String = self.loops.iter().map(|(verdict, count)| format!(", {count} {verdict}")).collect();
        writeln!(out, "{} loops{counts}", self.loops.values().sum::<usize>())?;
        if self.is_vacuous() {
            writeln!(out, "no loop was parallelised, so the run shows nothing")?;
        }
        Ok(())
    }
}
