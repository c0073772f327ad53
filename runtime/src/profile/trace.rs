//! A timeline in Chrome's Trace Event format, which Perfetto opens.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde_json::json;

use super::{Activity, Profile, Span};

impl Profile {
    /// Each device is a process, and each of its tracks a thread.
    pub(crate) fn write_trace(&self, out: &mut dyn Write) -> io::Result<()> {
        let devices = if self.devices.is_empty() { std::slice::from_ref(self) } else { &self.devices };
        let dropped: u64 = devices.iter().map(|own| own.timeline.dropped_spans()).sum();
        write!(out, "{{\"otherData\":{},\"traceEvents\":[", json!({"version": 1, "dropped_events": dropped}))?;
        for (own, process) in devices.iter().zip(1..) {
            own.write_events(process, out)?;
        }
        writeln!(out, "\n]}}")
    }

    fn write_events(&self, process: u32, out: &mut dyn Write) -> io::Result<()> {
        let spans = self.timeline.spans();
        let names: BTreeSet<_> = spans.iter().map(|span| span.track).collect();
        let tracks: BTreeMap<_, u32> = names.into_iter().zip(1..).collect();
        let places: BTreeMap<_, _> =
            self.kernels.iter().map(|it| (it.number, format!("{}:{}", it.file, it.line))).collect();
        let naming =
            |kind, track, name| json!({"ph": "M", "name": kind, "pid": process, "tid": track, "args": {"name": name}});
        let event = |span: &Span| {
            let (category, name) = match span.activity {
                Activity::Kernel(number) => ("kernel", places[&number].as_str()),
                Activity::Upload => ("transfer", "copy to the device"),
                Activity::Download => ("transfer", "copy to the host"),
                Activity::Zero => ("fill", "zero fill"),
            };
            let [start, end] = [span.start, span.start + span.seconds].map(|seconds| (seconds * 1e9).round());
            json!({
                "ph": "X", "cat": category, "name": name, "pid": process, "tid": tracks[span.track],
                "ts": start / 1e3, "dur": (end - start) / 1e3,
                "args": if span.bytes > 0 { json!({"bytes": span.bytes}) } else { json!({}) },
            })
        };
        write!(out, "{}\n{}", if process == 1 { "" } else { "," }, naming("process_name", 0, self.device.as_str()))?;
        let mut events =
            tracks.iter().map(|(name, track)| naming("thread_name", *track, name)).chain(spans.iter().map(event));
        events.try_for_each(|event| write!(out, ",\n{event}"))
    }
}
