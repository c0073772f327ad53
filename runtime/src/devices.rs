//! The flags that say where a call runs: a list of devices, and the memory that each may use.

use std::fmt;
use std::str::FromStr;

use crate::DeviceName;

/// Each buffer tracks its windows on all of them in one word.
const MAX_DEVICES: usize = 8;

/// What `--device` takes: one name, or several that share each call. It is never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Devices(Vec<DeviceName>);

impl Devices {
    pub fn new(names: Vec<DeviceName>) -> Result<Self, String> {
        let stands_alone = |name: &&DeviceName| matches!(name, DeviceName::Auto | DeviceName::Ref);
        match names.iter().find(stands_alone) {
            _ if names.is_empty() => Err("no device is named".into()),
            _ if names.len() > MAX_DEVICES => {
                Err(format!("{} devices are named, and the limit is {MAX_DEVICES}", names.len()))
            }
            Some(name) if names.len() > 1 => Err(format!("`{name}` cannot share a call with another device")),
            _ if names.iter().filter(|name| **name == DeviceName::Cpu).count() > 1 => {
                Err("`cpu` is named twice, but uses all the threads already".into())
            }
            _ => Ok(Self(names)),
        }
    }

    pub fn names(&self) -> &[DeviceName] {
        &self.0
    }

    /// The first GPU, else the only name.
    pub fn main(&self) -> DeviceName {
        self.0.iter().copied().find(|name| name.target().is_gpu()).unwrap_or(self.0[0])
    }
}

impl Default for Devices {
    fn default() -> Self {
        DeviceName::default().into()
    }
}

impl From<DeviceName> for Devices {
    fn from(name: DeviceName) -> Self {
        Self(vec![name])
    }
}

impl FromStr for Devices {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::new(text.split(',').map(|name| name.trim().parse()).collect::<Result<_, _>>()?)
    }
}

impl fmt::Display for Devices {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }
}

/// Reads the value of `--device-memory`.
pub fn parse_memory(text: &str) -> Result<u64, String> {
    let bytes = parse_size::parse_size(text).ok().filter(|bytes| *bytes > 0);
    bytes.ok_or_else(|| "expected a positive number of bytes, as in 500000, 64M, 64MiB or 1.5G".into())
}
