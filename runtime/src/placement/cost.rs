//! Turns an [`Estimate`] into seconds. The rates are round figures from an H100, an H200 and their hosts.

use hetc_abi::estimate::{Estimate, Style, TaskLoad};

/// The seconds of one call on one side.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// Bringing the arguments and taking the results, which the sizes decide exactly.
    pub edges: f64,
    /// All the rest.
    pub work: f64,
}

struct Rates {
    /// Operations a second for one processor, in each [`Style`].
    operations: [f64; 3],
    /// The iterations that it takes to keep one processor busy.
    busy_width: f64,
    /// Bytes a second for one processor, and for all.
    bandwidth: [f64; 2],
    /// A task with fewer bytes than this for each processor finds them in a cache.
    cached_bytes: f64,
    start_seconds: f64,
    /// What a task pays besides to use more than one processor.
    sharing_seconds: f64,
}

const CPU: Rates = Rates {
    operations: [5e9, 2e10, 1.1e11],
    busy_width: 1.0,
    bandwidth: [1e10, 9e10],
    cached_bytes: 1e6,
    start_seconds: 2e-7,
    sharing_seconds: 3e-6,
};
const GPU: Rates = Rates {
    operations: [1e11, 2e11, 7e11],
    busy_width: 400.0,
    bandwidth: [2e10, 4e12],
    cached_bytes: 2e5,
    start_seconds: 4e-6,
    sharing_seconds: 0.0,
};

/// The staged copies between the sides.
const LINK_BYTES_PER_SECOND: f64 = 3.3e10;
const COPY_SECONDS: f64 = 1e-5;

impl Cost {
    pub fn of(estimate: &Estimate, words: &[u64], processors: u64, is_gpu: bool) -> Self {
        let (values, rates) = (estimate.evaluate(words, processors, is_gpu), if is_gpu { GPU } else { CPU });
        let run = |task: &TaskLoad| values[task.runs] * rates.seconds(task, &values, processors as f64);
        let on_host = values[estimate.host_operations] / CPU.operations[0];
        let mut cost = Self { edges: 0.0, work: on_host + estimate.tasks.iter().map(run).sum::<f64>() };
        for copy in estimate.copies.iter().filter(|_| is_gpu) {
            let seconds = values[copy.runs] * (COPY_SECONDS + values[copy.bytes].max(0.0) / LINK_BYTES_PER_SECOND);
            *if copy.is_at_edge { &mut cost.edges } else { &mut cost.work } += seconds;
        }
        cost
    }

    pub fn seconds(self) -> f64 {
        self.edges + self.work
    }
}

impl Rates {
    /// A roofline, lowered where the task is too narrow to fill the processors.
    fn seconds(&self, task: &TaskLoad, values: &[f64], processors: f64) -> f64 {
        let [scalar, vector, product] = self.operations;
        let each = match task.style {
            Style::Scalar => scalar,
            Style::Vector => vector,
            Style::Product => product,
        };
        let bytes = if values[task.bytes] < self.cached_bytes * processors { 0.0 } else { values[task.bytes] };
        let on = |processors: f64| {
            let computing = values[task.operations] / (each * processors.min(values[task.width] / self.busy_width));
            computing.max(bytes / (self.bandwidth[0] * processors).min(self.bandwidth[1]))
        };
        self.start_seconds + on(1.0).min(self.sharing_seconds + on(processors))
    }
}
