//! What one call did.

use serde::Serialize;

use crate::DeviceName;

/// The object that `--profile` writes. On `cpu`, each parallel loop is a launch and nothing is transferred.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Profile {
    pub device: String,
    pub kernel_launches: u64,
    pub bytes_to_device: u64,
    pub bytes_to_host: u64,
    pub transfers_to_device: u64,
    pub transfers_to_host: u64,
    /// The most GPU memory in use at once.
    pub peak_device_bytes: u64,
    pub kernel_seconds: f64,
    pub transfer_seconds: f64,
}

impl Profile {
    pub(crate) fn new(device: DeviceName) -> Self {
        Self { device: device.to_string(), ..Self::default() }
    }
}
