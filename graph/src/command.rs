//! The command line that `hetc graph` and the MPI executable share.

use std::num::NonZero;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use hetc_abi::Failure;
use hetc_runtime::{DeviceName, FileUse, refuse_overwrites};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::app::App;
use crate::fragment::{Fragment, Source};
use crate::handover::Launch;
use crate::machine::{Code, Machine};
use crate::run::{Engine, Settings};
use crate::team::{Team, Transport};
use crate::write::{self, Output};
use crate::{Result, bad, pages};

// Not a doc comment: clap would show it as the description of the command.
#[derive(Clone, Debug, clap::Args, Serialize, Deserialize)]
pub struct Args {
    /// A .het file, or bfs, sssp, pr, wcc, cdlp or lcc
    pub app: PathBuf,
    /// One of the app's settings, as in source=1
    #[arg(value_name = "NAME=VALUE")]
    settings: Vec<String>,
    /// An edge list, CSV or Matrix Market file, which may be gzipped
    #[arg(long, value_name = "FILE")]
    edges: PathBuf,
    /// A list of vertices, for those that have no edge, or that have data
    #[arg(long, value_name = "FILE")]
    vertices: Option<PathBuf>,
    /// Each edge leads only from its first vertex to its second
    #[arg(long)]
    directed: bool,
    /// auto, cpu, ref, or cuda, vulkan or opencl with an optional :N; under MPI, a host's ranks take a list in turn
    #[arg(long, default_value = "auto")]
    device: String,
    /// Write each vertex's id and value to FILE
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Write each rank's times, memory and traffic to FILE, as JSON
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Unstable: run the app this often, for the benchmarks
    #[arg(long, hide = true, default_value = "1")]
    runs: NonZero<usize>,
    /// Unstable: call this with `begin` before the runs and with `end` after them, for the benchmarks
    #[arg(long, hide = true, value_name = "PROGRAM")]
    around_runs: Option<PathBuf>,
    /// Unstable: time each kernel, for the profile
    #[arg(long, hide = true)]
    time_kernels: bool,
    /// Write a binary table, for the Python and Java modules
    #[arg(long, hide = true)]
    table: bool,
}

impl Args {
    /// A Python or Java program that is itself a rank has arrays of its own, so its runs are in one process.
    pub fn launch(&self) -> Launch {
        Launch::from_environment().filter(|_| !self.table).unwrap_or(Launch { ranks: 1, rank_on_host: 0 })
    }

    /// For the rank with this number on its host. Never `Auto`.
    pub fn device(&self, rank_on_host: usize) -> Result<DeviceName> {
        let names: Vec<_> = self.device.split(',').collect();
        let devices = names.iter().map(|name| name.parse()).collect::<Result<Vec<DeviceName>, _>>().map_err(bad)?;
        let device = devices[rank_on_host % devices.len()].resolve();
        if rank_on_host == 0 || device != DeviceName::Cuda(0) || self.device.contains([',', ':']) {
            return Ok(device);
        }
        let cards = (0..).take_while(|&index| DeviceName::Cuda(index).hardware().is_some()).count();
        Ok(DeviceName::Cuda((rank_on_host % cards.max(1)) as u32))
    }

    /// Refuses to write over a file that the command reads.
    pub fn check_files(&self, mut inputs: Vec<FileUse>) -> Result<()> {
        inputs.push(FileUse::new(&self.edges, "the file of edges"));
        inputs.extend(self.vertices.iter().map(|path| FileUse::new(path, "the file of vertices")));
        let settings = self.settings.iter().filter_map(|word| word.split_once('='));
        let settings = settings.filter(|(_, path)| fs::exists(path).unwrap_or_default());
        inputs.extend(settings.map(|(name, path)| FileUse::new(path, format!("the file of argument `{name}`"))));
        let mut outputs = vec![FileUse::new(&self.out, "the output of --out")];
        outputs.extend(self.profile.iter().map(|path| FileUse::new(path, "the output of --profile")));
        refuse_overwrites(&outputs, &inputs)
    }

    /// If one rank fails, each gets a failure that names the cause.
    pub fn run(&self, code: Code, device: DeviceName, transport: &dyn Transport) -> Result<()> {
        Team::run(transport, |team| self.run_as(team, code, device))
    }

    fn run_as(&self, team: &Team, code: Code, device: DeviceName) -> Result<()> {
        let start = Instant::now();
        let app = App::new(code.entries())?;
        let name = self.app.file_stem().unwrap_or_default().to_string_lossy();
        let settings = Settings::bind(&app, &name, &self.settings)?;
        let create = |path: Option<&PathBuf>| path.filter(|_| team.rank == 0).map(|path| Output::create(path));
        let (mut out, profile) = (create(Some(&self.out)).transpose()?, create(self.profile.as_ref()).transpose()?);
        let machine = Machine::open(code, device)?;
        machine.time_kernels(self.time_kernels)?;
        start_threads()?;
        team.meet()?;

        let source = Source { edges: &self.edges, vertices: self.vertices.as_deref(), is_directed: self.directed };
        let mut fragment = Fragment::load(&source, &app.needs(), team)?;
        let mut engine = Engine::new(&app, &machine, team, &mut fragment, settings)?;
        let load_seconds = start.elapsed().as_secs_f64();
        self.announce("begin", team)?;
        let mut seconds = Vec::new();
        let outcome = loop {
            // The counts are the last run's.
            machine.profile()?;
            let outcome = engine.run()?;
            seconds.push(outcome.seconds);
            if seconds.len() == self.runs.get() {
                break outcome;
            }
        };
        self.announce("end", team)?;
        // The graph is freed before the result is copied.
        drop(engine);
        write::gather(out.as_mut(), &fragment, &machine.read(&outcome.values)?, self.table, team)?;

        let counts = machine.profile()?;
        let mut figures = json!({
            "device": device.to_string(),
            "inner_vertices": fragment.inner,
            "outer_vertices": fragment.ids.count() - fragment.inner,
            "peak_host_bytes": peak_memory(),
            "bytes_to_device": counts.bytes_to_device,
            "bytes_to_host": counts.bytes_to_host,
            "bytes_sent": outcome.bytes_sent,
        });
        if self.time_kernels {
            figures["last_run"] = json!(counts);
        }
        let ranks = team.share(figures.to_string().into_bytes())?;
        if let Some(mut profile) = profile {
            let report = json!({
                "version": 1,
                "vertices": fragment.vertices,
                "edges": fragment.edges,
                "rounds": outcome.bytes_sent.len(),
                "load_seconds": load_seconds,
                "run_seconds": seconds,
                "ranks": Vec::from_iter(ranks.iter().filter_map(|rank| serde_json::from_slice::<Value>(rank).ok())),
            });
            profile.write(format!("{report:#}\n").as_bytes())?;
            profile.commit()?;
        }
        out.map_or(Ok(()), Output::commit)
    }

    fn announce(&self, step: &str, team: &Team) -> Result<()> {
        let Some(program) = &self.around_runs else { return Ok(()) };
        team.meet()?;
        if team.rank == 0 && !Command::new(program).arg(step).status().is_ok_and(|status| status.success()) {
            return Err(bad(format!("`{} {step}` failed", program.display())));
        }
        Ok(())
    }
}

/// Loading takes as many as the app does. Opening the device has checked the variable.
fn start_threads() -> Result<()> {
    let count = env::var("HETC_THREADS").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    pages::configure_heap();
    let started = rayon::ThreadPoolBuilder::new().num_threads(count).build_global();
    started.map_err(|error| Failure::Device(format!("cannot start threads: {error}")))
}

fn peak_memory() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}
