//! What `hetc devices` prints.

use std::fmt;

use hetc_abi::Feature;
use serde::Serialize;

use crate::gpu::APIS;
use crate::{DeviceName, threads};

#[derive(Serialize)]
pub struct Listing {
    /// The GPUs, then `cpu` and `ref`.
    devices: Vec<Present>,
    missing: Vec<Missing>,
}

#[derive(Serialize)]
struct Present {
    /// What `--device` takes.
    name: String,
    description: String,
    /// A GPU's own memory, and its limits on one group.
    memory_bytes: Option<u64>,
    max_group_threads: Option<u64>,
    max_shared_bytes: Option<u64>,
    features: Vec<String>,
    /// Whether `auto` takes it.
    default: bool,
}

/// A kind of GPU that has no working driver here.
#[derive(Serialize)]
struct Missing {
    name: String,
    reason: String,
}

impl Listing {
    /// Loads every driver.
    pub fn of_this_machine() -> Self {
        let automatic = DeviceName::Auto.resolve();
        let describe = |name: DeviceName, description, features: &[Feature]| Present {
            name: name.to_string(),
            description,
            memory_bytes: None,
            max_group_threads: None,
            max_shared_bytes: None,
            features: features.iter().map(Feature::to_string).collect(),
            default: name == automatic,
        };
        let (mut devices, mut missing) = (Vec::new(), Vec::new());
        for api in APIS {
            match (api.adapters)() {
                Ok(adapters) => devices.extend((0..).zip(adapters).map(|(index, adapter)| Present {
                    memory_bytes: Some(adapter.memory_bytes),
                    max_group_threads: Some(adapter.max_threads),
                    max_shared_bytes: Some(adapter.max_shared_bytes),
                    ..describe((api.device)(index), adapter.description, &adapter.features)
                })),
                Err(failure) => {
                    let name = (api.device)(0).to_string().trim_end_matches(":0").into();
                    missing.push(Missing { name, reason: failure.to_string() });
                }
            }
        }
        let processor = format!("{}, {} threads", processor_name(), threads::count());
        devices.push(describe(DeviceName::Cpu, processor, &Feature::ALL));
        devices.push(describe(DeviceName::Ref, "the checking interpreter".into(), &Feature::ALL));
        Self { devices, missing }
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for device in &self.devices {
            let Present { name, description, features, .. } = device;
            writeln!(formatter, "{name:9} {description}{}", if device.default { " (default)" } else { "" })?;
            if let (Some(memory), Some(threads), Some(shared)) =
                (device.memory_bytes, device.max_group_threads, device.max_shared_bytes)
            {
                let (memory, shared, features) = (memory >> 20, shared >> 10, features.join(", "));
                writeln!(
                    formatter,
                    "{:9} {memory} MiB; groups of {threads} threads share {shared} KiB; {features}",
                    ""
                )?;
            }
        }
        self.missing.iter().try_for_each(|Missing { name, reason }| writeln!(formatter, "no {name}: {reason}"))
    }
}

pub fn processor_name() -> String {
    let table = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let name = table.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    name.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).into()
}
