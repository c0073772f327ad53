//! What one call did: its counts, each kernel's share of its time, and its timeline.

mod forks;
mod table;
mod timeline;
mod trace;

use serde::Serialize;

use crate::DeviceName;
pub use forks::Forks;
pub use timeline::{Activity, Span, Timeline};

/// The object that `--profile` writes. On `cpu`, each parallel loop is a launch and nothing is transferred.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Profile {
    pub device: String,
    pub kernel_launches: u64,
    pub bytes_to_device: u64,
    pub bytes_to_host: u64,
    /// Those that went straight from one GPU's memory to another's, or within one.
    pub bytes_between_devices: u64,
    pub transfers_to_device: u64,
    pub transfers_to_host: u64,
    /// The most memory in use at once on any one GPU.
    pub peak_device_bytes: u64,
    /// The same, with the idle blocks that its pool keeps.
    pub peak_held_bytes: u64,
    pub kernel_seconds: f64,
    pub transfer_seconds: f64,
    /// Those that ran in a timed call, in the order of the program.
    pub kernels: Vec<KernelProfile>,
    /// If there are several, each one's own part of all the above.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<Profile>,
    #[serde(skip)]
    pub(crate) timeline: Timeline,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct KernelProfile {
    pub file: String,
    pub line: u32,
    pub launches: u64,
    pub seconds: f64,
    /// The sizes of the buffers that it was given, summed over its launches. Only a GPU knows them.
    pub buffer_bytes: Option<u64>,
    #[serde(skip)]
    number: usize,
}

impl Profile {
    pub(crate) fn new(device: DeviceName) -> Self {
        Self { device: device.to_string(), ..Self::default() }
    }

    /// Counts a later call too, but leaves its timeline out.
    pub(crate) fn add(&mut self, later: &Self) {
        if !later.device.is_empty() {
            self.device.clone_from(&later.device);
        }
        for (at, own) in later.devices.iter().enumerate() {
            match self.devices.get_mut(at) {
                Some(known) => known.add(own),
                None => self.devices.push(Self { timeline: Timeline::default(), ..own.clone() }),
            }
        }
        self.add_counts(later);
    }

    /// Counts one more of the devices that shared a call.
    pub(crate) fn add_device(&mut self, own: Self) {
        self.add_counts(&own);
        self.devices.push(own);
    }

    fn add_counts(&mut self, later: &Self) {
        self.bytes_between_devices += later.bytes_between_devices;
        self.kernel_launches += later.kernel_launches;
        self.bytes_to_device += later.bytes_to_device;
        self.bytes_to_host += later.bytes_to_host;
        self.transfers_to_device += later.transfers_to_device;
        self.transfers_to_host += later.transfers_to_host;
        self.peak_device_bytes = self.peak_device_bytes.max(later.peak_device_bytes);
        self.peak_held_bytes = self.peak_held_bytes.max(later.peak_held_bytes);
        self.kernel_seconds += later.kernel_seconds;
        self.transfer_seconds += later.transfer_seconds;
        for kernel in &later.kernels {
            match self.kernels.binary_search_by_key(&kernel.identity(), KernelProfile::identity) {
                Ok(known) => self.kernels[known].add(kernel),
                Err(place) => self.kernels.insert(place, kernel.clone()),
            }
        }
    }

    /// `place` gives a kernel's file and line.
    pub(crate) fn set_times(&mut self, timeline: Timeline, place: impl Fn(usize) -> (String, u32)) {
        for (activity, total) in timeline.totals() {
            match activity {
                Activity::Kernel(number) => {
                    let (file, line) = place(number);
                    let (launches, seconds) = (total.count, total.seconds);
                    let buffer_bytes = (total.bytes > 0).then_some(total.bytes);
                    self.kernels.push(KernelProfile { file, line, launches, seconds, buffer_bytes, number });
                    self.kernel_seconds += seconds;
                }
                Activity::Upload | Activity::Download => self.transfer_seconds += total.seconds,
                Activity::Zero => {}
            }
        }
        self.timeline = timeline;
    }
}

impl KernelProfile {
    /// A GPU's kernels and the CPU's workers are numbered apart.
    fn identity(&self) -> (usize, u32) {
        (self.number, self.line)
    }

    fn add(&mut self, later: &Self) {
        self.launches += later.launches;
        self.seconds += later.seconds;
        self.buffer_bytes = self.buffer_bytes.zip(later.buffer_bytes).map(|(one, other)| one.saturating_add(other));
    }
}
