//! Naming, choosing and opening devices.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Mutex;

use hetc_abi::{Arch, Array, Failure, Signature, Target, TunedDevice};

use crate::call::{Argument, Residents};
use crate::gpu::{APIS, Api, Gpu, Standing};
use crate::placement::Placement;
use crate::{Devices, Profile, Program, bench, listing, threads};

/// Names the GPU that `auto` considers, which may then be a software one. Unstable.
const AUTO_GPU: &str = "HETC_AUTO_GPU";

/// One of the names that `--device` takes.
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

/// How arrays reach a GPU. Other devices have nothing to move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Transfers {
    /// Copy only what the other side is about to read
    #[default]
    Planned,
    /// Copy each kernel's arrays up before it and down after it
    All,
    /// Leave it to CUDA's managed memory
    Unified,
}

/// A program, ready to run on one device or several. Threads may share it; their calls take turns on a GPU.
pub struct Device {
    names: Devices,
    /// The names as text, for the profile of every call.
    pub(crate) label: String,
    pub(crate) program: Program,
    pub(crate) gpu: Option<Mutex<Gpu>>,
    /// A plan's arrays. It is locked before the GPU.
    pub(crate) residents: Mutex<Residents>,
    /// Under `auto`: `cpu`, and what decides when a call runs there instead.
    pub(crate) rival: Option<Box<(Device, Placement)>>,
}

impl DeviceName {
    /// Replaces `Auto` with the first real GPU, else `Cpu`. Only `Auto` loads a driver.
    pub fn resolve(self) -> Self {
        if self == Self::Auto { first_real_gpu(&Target::ALL).unwrap_or(Self::Cpu) } else { self }
    }

    /// The newest architecture whose kernels the device runs.
    pub fn arch(self) -> Arch {
        let Self::Cuda(index) = self else { return Arch::Sm70 };
        crate::gpu::cuda::arch(index).unwrap_or(Arch::Sm70)
    }

    /// What `auto` takes, then each other kind of real GPU through each driver, and `cpu`.
    pub fn worth_trying() -> Vec<Self> {
        let mut devices = Vec::new();
        for api in apis_with_hardware(&Target::ALL) {
            let adapters = (api.adapters)().unwrap_or_default();
            let is_new = |at: &usize| adapters[..*at].iter().all(|it| it.description != adapters[*at].description);
            let real = (0..adapters.len()).filter(|at| adapters[*at].is_real);
            devices.extend(real.filter(is_new).map(|at| (api.device)(at as u32)));
        }
        devices.push(Self::Cpu);
        devices
    }

    /// The card's or the processor's name, if the device is here.
    pub fn hardware(self) -> Option<String> {
        let (Self::Cuda(index) | Self::Vulkan(index) | Self::OpenCl(index)) = self else {
            return (self == Self::Cpu).then(listing::processor_name);
        };
        let api = APIS.iter().find(|api| (api.device)(index) == self)?;
        Some((api.adapters)().ok()?.into_iter().nth(index as usize)?.description)
    }

    /// The code that the device runs. Those that are not GPUs count as the CPU.
    pub fn target(self) -> Target {
        match self {
            Self::Cuda(_) => Target::Ptx,
            Self::Vulkan(_) => Target::Spirv,
            Self::OpenCl(_) => Target::OpenCl,
            Self::Auto | Self::Cpu | Self::Ref => Target::Cpu,
        }
    }
}

impl Device {
    pub fn open(program: &Program, name: DeviceName) -> Result<Self, Failure> {
        Self::open_with(program, name, Transfers::Planned)
    }

    pub fn open_with(program: &Program, name: DeviceName, transfers: Transfers) -> Result<Self, Failure> {
        Self::open_all(program, &name.into(), transfers, None)
    }

    /// The limit is on each GPU's memory.
    pub fn open_all(
        program: &Program,
        names: &Devices,
        transfers: Transfers,
        limit: Option<u64>,
    ) -> Result<Self, Failure> {
        threads::check_count()?;
        let open = |name: DeviceName| Self::open_all(program, &name.into(), transfers, limit);
        if names.main() == DeviceName::Auto {
            return tuned(program)
                .map_or_else(|| open(automatic(&program.metadata().targets)).map(Self::with_rival), open);
        }
        if transfers != Transfers::Planned
            && names.main().target().is_gpu()
            && (limit.is_some() || names.names().len() > 1)
        {
            return Err(Failure::BadInput("several devices and a memory limit need `--transfers planned`".into()));
        }
        let opened = names.names().iter().filter_map(|name| open_gpu(program, *name, transfers, limit).transpose());
        let mut gpus = opened.collect::<Result<Vec<_>, _>>()?.into_iter();
        let mut first = gpus.next();
        if let Some(Gpu { group, .. }) = &mut first {
            (group.others, group.has_cpu) = (gpus.collect(), names.names().contains(&DeviceName::Cpu));
        }
        Ok(Self { names: names.clone(), label: names.to_string(), ..Self::new(program, names.main(), first) })
    }

    /// Of several, the first GPU. Never `Auto`, under which a call may also run on `cpu`.
    pub fn name(&self) -> DeviceName {
        self.names.main()
    }

    pub fn names(&self) -> &Devices {
        &self.names
    }

    /// Gives the results, then each `mut` parameter.
    pub fn call(&self, entry: &str, arguments: Vec<Array>) -> Result<Vec<Array>, Failure> {
        Ok(self.call_with(entry, arguments, false)?.0)
    }

    /// As [`Device::call`], with counts. `timed` adds the times, which cost a little at every launch.
    pub fn call_with(&self, entry: &str, arguments: Vec<Array>, timed: bool) -> Result<(Vec<Array>, Profile), Failure> {
        let arguments = arguments.into_iter().map(Argument::from).collect();
        let (results, mut invocation) = self.invoke(self.program.find(entry)?, arguments, timed)?;
        Ok((results, invocation.profile()?))
    }

    /// The time of the fastest of a few calls: whole calls from the host, or with the arguments on the device.
    pub fn least_seconds(&self, entry: &Signature, arguments: Vec<Array>, from_host: bool) -> Result<f64, Failure> {
        let (_, seconds) = bench::measure(self, entry, arguments, from_host, bench::BRIEF)?;
        Ok(seconds.into_iter().fold(f64::INFINITY, f64::min))
    }

    pub(crate) fn new(program: &Program, name: DeviceName, gpu: Option<Gpu>) -> Self {
        Self {
            names: name.into(),
            label: name.to_string(),
            program: program.clone(),
            gpu: gpu.map(Mutex::new),
            residents: Mutex::default(),
            rival: None,
        }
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

/// `None` for `cpu`.
fn open_gpu(
    program: &Program,
    name: DeviceName,
    transfers: Transfers,
    limit: Option<u64>,
) -> Result<Option<Gpu>, Failure> {
    let index = match name {
        DeviceName::Ref => {
            return Err(Failure::Device("the `ref` device needs the source: use `hetc run --device ref`".into()));
        }
        _ if !program.has_target(name.target()) => {
            return Err(Failure::Device(format!(
                "the program cannot run on `{name}`: it was compiled for {}, without the `{}` target",
                program.metadata().targets.iter().map(|target| target.name()).collect::<Vec<_>>().join(" and "),
                name.target().name()
            )));
        }
        DeviceName::Auto | DeviceName::Cpu => return Ok(None),
        DeviceName::Cuda(index) | DeviceName::Vulkan(index) | DeviceName::OpenCl(index) => index,
    };
    let absent = |why: &str| Failure::Device(format!("there is no device `{name}`: {why}"));
    let api = APIS.iter().find(|api| (api.device)(index) == name).ok_or_else(|| absent("hetc has no such driver"))?;
    let adapters = (api.adapters)().map_err(|failure| absent(&failure.to_string()))?;
    let Some(adapter) = adapters.get(index as usize) else {
        return Err(absent(&format!("its driver finds {} here, which `hetc devices` lists", adapters.len())));
    };
    let mut gpu = Gpu::new((api.open)(index, program)?, program, transfers)?;
    gpu.standing = Standing::new(name, adapter, limit);
    Ok(Some(gpu))
}

fn tuned(program: &Program) -> Option<DeviceName> {
    let TunedDevice { name, hardware } = program.metadata().tuned_device.as_ref()?;
    let name: DeviceName = name.parse().ok()?;
    (program.has_target(name.target()) && name.hardware()? == *hardware).then_some(name)
}

/// A program without the `cpu` target takes a software GPU rather than none.
fn automatic(targets: &[Target]) -> DeviceName {
    let candidates = || apis_for(targets).filter(|_| !targets.contains(&Target::Cpu));
    let any = || candidates().find(|api| (api.adapters)().is_ok_and(|all| !all.is_empty())).or(candidates().next());
    first_real_gpu(targets).or_else(|| Some((any()?.device)(0))).unwrap_or(DeviceName::Cpu)
}

fn first_real_gpu(targets: &[Target]) -> Option<DeviceName> {
    if let Some(name) = std::env::var(AUTO_GPU).ok().and_then(|name| name.parse::<DeviceName>().ok()) {
        return Some(name).filter(|name| name.target().is_gpu() && targets.contains(&name.target()));
    }
    let mut apis = apis_with_hardware(targets);
    apis.find_map(|api| Some((api.device)((api.adapters)().ok()?.iter().position(|it| it.is_real)? as u32)))
}

/// Drivers other than CUDA load their software GPUs too, which takes longer than most programs run.
fn apis_with_hardware(targets: &[Target]) -> impl Iterator<Item = &'static Api> {
    apis_for(targets).filter(|api| (api.device)(0).target() == Target::Ptx || has_gpu_hardware())
}

fn apis_for(targets: &[Target]) -> impl Iterator<Item = &'static Api> {
    APIS.iter().filter(|api| targets.contains(&(api.device)(0).target()))
}

/// Whether Linux offers a file through which a driver could reach a GPU.
fn has_gpu_hardware() -> bool {
    let files = ["/dev/dri", "/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/mali0", "/dev/kgsl-3d0"];
    files.iter().any(|file| Path::new(file).exists())
}
