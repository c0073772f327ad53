//! Naming, listing and opening devices.

use std::fmt;
use std::str::FromStr;
use std::sync::Mutex;

use hetc_abi::{Array, Failure};
use serde::Serialize;

use crate::call::{Argument, Invocation};
use crate::gpu::{Gpu, cuda};
use crate::{Profile, Program, threads};

/// What `--device` takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceName {
    #[default]
    Auto,
    Cpu,
    /// The interpreter. It needs the source, so only hetc itself runs it.
    Ref,
    Cuda(u32),
    Vulkan(u32),
    OpenCl(u32),
}

/// A program, ready to run on one device. Threads may share it; their calls take turns on a GPU.
pub struct Device {
    name: DeviceName,
    pub(crate) program: Program,
    pub(crate) gpu: Option<Mutex<Gpu>>,
}

/// One line of `hetc devices`.
#[derive(Clone, Debug, Serialize)]
pub struct DeviceInfo {
    /// What `--device` takes.
    pub name: String,
    pub description: String,
    /// A GPU's own memory.
    pub memory_bytes: Option<u64>,
    /// Whether `auto` takes it.
    pub default: bool,
}

/// The devices here: the GPUs, then `cpu` and `ref`.
pub fn devices() -> Vec<DeviceInfo> {
    let automatic = DeviceName::Auto.resolve();
    let describe = |name: DeviceName, description, memory_bytes| DeviceInfo {
        name: name.to_string(),
        description,
        memory_bytes,
        default: name == automatic,
    };
    let cards = cuda::cards().unwrap_or_default().into_iter();
    let mut all: Vec<_> =
        cards.map(|card| describe(DeviceName::Cuda(card.index), card.to_string(), Some(card.memory_bytes))).collect();
    all.push(describe(DeviceName::Cpu, format!("{}, {} threads", processor_name(), threads::count()), None));
    all.push(describe(DeviceName::Ref, "the checking interpreter".into(), None));
    all
}

impl DeviceName {
    /// Replaces `Auto` with the first GPU that can run hetc's code, else `Cpu`. Only `Auto` loads a driver.
    pub fn resolve(self) -> Self {
        if self != Self::Auto {
            return self;
        }
        let usable = cuda::cards().unwrap_or_default().into_iter().find(cuda::Card::is_supported);
        usable.map_or(Self::Cpu, |card| Self::Cuda(card.index))
    }
}

impl Device {
    pub fn open(program: &Program, name: DeviceName) -> Result<Self, Failure> {
        threads::check_count()?;
        let require = |target: &str| match program.has_target(target) {
            true => Ok(()),
            false => Err(Failure::Device(format!(
                "the program cannot run on `{name}`: it was compiled for {}, without the `{target}` target",
                program.metadata().targets.join(" and ")
            ))),
        };
        let gpu = match name {
            DeviceName::Auto if !program.has_target("ptx") => return Self::open(program, DeviceName::Cpu),
            DeviceName::Auto if !program.has_target("cpu") => return Self::open(program, DeviceName::Cuda(0)),
            DeviceName::Auto => return Self::open(program, name.resolve()),
            DeviceName::Cpu => require("cpu").map(|()| None)?,
            DeviceName::Cuda(index) => {
                require("ptx")?;
                Some(Gpu::new(Box::new(cuda::Cuda::open(index, program)?), program)?)
            }
            DeviceName::Ref => {
                return Err(Failure::Device("the `ref` device needs the source: use `hetc run --device ref`".into()));
            }
            DeviceName::Vulkan(_) | DeviceName::OpenCl(_) => {
                return Err(Failure::Device(format!("the device `{name}` is not supported yet: use `cuda` or `cpu`")));
            }
        };
        Ok(Self::new(program, name, gpu))
    }

    /// Never `Auto`.
    pub fn name(&self) -> DeviceName {
        self.name
    }

    /// Gives the results, then each `mut` parameter.
    pub fn call(&self, entry: &str, arguments: Vec<Array>) -> Result<Vec<Array>, Failure> {
        Ok(self.call_with(entry, arguments, false)?.0)
    }

    /// As [`Device::call`], with counts. `timed` adds the times, for which a GPU waits after every launch.
    pub fn call_with(&self, entry: &str, arguments: Vec<Array>, timed: bool) -> Result<(Vec<Array>, Profile), Failure> {
        let mut invocation = Invocation::new(self, entry, arguments.into_iter().map(Argument::from).collect(), timed)?;
        invocation.run()?;
        Ok((invocation.take_results()?, invocation.profile()))
    }

    pub(crate) fn new(program: &Program, name: DeviceName, gpu: Option<Gpu>) -> Self {
        Self { name, program: program.clone(), gpu: gpu.map(Mutex::new) }
    }
}

impl FromStr for DeviceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, index) = text.split_once(':').unwrap_or((text, "0"));
        match (text, kind, index.parse()) {
            ("auto", ..) => Ok(Self::Auto),
            ("cpu", ..) => Ok(Self::Cpu),
            ("ref", ..) => Ok(Self::Ref),
            (_, "cuda", Ok(index)) => Ok(Self::Cuda(index)),
            (_, "vulkan", Ok(index)) => Ok(Self::Vulkan(index)),
            (_, "opencl", Ok(index)) => Ok(Self::OpenCl(index)),
            _ => Err(format!("`{text}` is not a device: expected auto, cpu, ref, cuda[:N], vulkan[:N] or opencl[:N]")),
        }
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => write!(formatter, "auto"),
            Self::Cpu => write!(formatter, "cpu"),
            Self::Ref => write!(formatter, "ref"),
            Self::Cuda(index) => write!(formatter, "cuda:{index}"),
            Self::Vulkan(index) => write!(formatter, "vulkan:{index}"),
            Self::OpenCl(index) => write!(formatter, "opencl:{index}"),
        }
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:8}{}", self.name, self.description)?;
        if let Some(bytes) = self.memory_bytes {
            write!(formatter, ", {} MiB", bytes >> 20)?;
        }
        formatter.write_str(if self.default { " (default)" } else { "" })
    }
}

fn processor_name() -> String {
    let table = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let name = table.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    name.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).into()
}
