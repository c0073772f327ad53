//! When each kernel and copy ran.

use std::collections::BTreeMap;

/// Later spans count towards the totals, but are left out of a trace.
const MAX_SPANS: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    spans: Vec<Span>,
    totals: BTreeMap<Activity, Total>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// By its number; on `cpu`, a worker's.
    Kernel(usize),
    Upload,
    Download,
    Zero,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub activity: Activity,
    /// What ran it. A track does one thing at a time.
    pub track: &'static str,
    /// In seconds since the call began.
    pub start: f64,
    pub seconds: f64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Total {
    pub count: u64,
    pub seconds: f64,
    pub bytes: u64,
}

impl Timeline {
    pub fn add(&mut self, span: Span) {
        let total = self.totals.entry(span.activity).or_default();
        total.count += 1;
        total.seconds += span.seconds;
        total.bytes = total.bytes.saturating_add(span.bytes);
        if self.spans.len() < MAX_SPANS {
            self.spans.push(span);
        }
    }

    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    pub fn totals(&self) -> impl Iterator<Item = (Activity, Total)> {
        self.totals.iter().map(|(&activity, &total)| (activity, total))
    }

    pub fn dropped_spans(&self) -> u64 {
        self.totals.values().map(|total| total.count).sum::<u64>() - self.spans.len() as u64
    }
}
