//! A profile for a person.

use std::io::{self, Write};
use std::time::Duration;

use super::{Activity, Profile};

impl Profile {
    /// The slowest kernel comes first. A call that ran nothing on its device has no table.
    pub(crate) fn write_table(&self, out: &mut dyn Write) -> io::Result<()> {
        if !self.devices.is_empty() {
            return self.devices.iter().try_for_each(|own| own.write_table(out));
        }
        let mut kernels: Vec<_> = self.kernels.iter().collect();
        kernels.sort_by(|first, second| second.seconds.total_cmp(&first.seconds));
        let mut rows: Vec<_> = kernels
            .iter()
            .map(|it| (format!("{}:{}", it.file, it.line), it.launches, it.seconds, it.buffer_bytes))
            .collect();
        for (activity, total) in self.timeline.totals() {
            let (name, count) = match activity {
                Activity::Kernel(_) => continue,
                Activity::Upload => ("copies to the device", self.transfers_to_device),
                Activity::Download => ("copies to the host", self.transfers_to_host),
                Activity::Zero => ("zero fills", total.count),
            };
            rows.push((name.into(), count, total.seconds, Some(total.bytes)));
        }
        let title = format!("On {}", self.device);
        let Some(width) = rows.iter().map(|row| row.0.chars().count().max(title.len())).max() else { return Ok(()) };
        writeln!(out, "{title:width$}  {:>9}  {:>11}  {:>9}", "Launches", "Time", "GB/s")?;
        for (name, count, seconds, bytes) in rows {
            let rate = bytes.filter(|_| seconds > 0.0).map(|bytes| format!("{:.1}", bytes as f64 / seconds / 1e9));
            let time = Duration::try_from_secs_f64(seconds).unwrap_or_default();
            writeln!(out, "{name:width$}  {count:>9}  {time:>11.3?}  {:>9}", rate.as_deref().unwrap_or("-"))?;
        }
        if kernels.iter().any(|kernel| kernel.buffer_bytes.is_some()) {
            writeln!(out, "A kernel's GB/s counts each of its buffers once a launch, whatever part it touches.")?;
        }
        Ok(())
    }
}
