//! `hetc test`.

mod cases;
mod compare;
mod file;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use hetc_runtime::{DeviceName, Devices, Transfers, parse_memory};
use walkdir::WalkDir;

use self::file::Outcome;
use crate::driver::Flags;
use crate::error::{Error, Result};
use crate::threads::on_large_stack;

#[derive(clap::Args)]
pub struct Test {
    /// .het files, and folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The devices to run the cases on, one after another
    #[arg(long, value_delimiter = ',', default_value = "auto")]
    device: Vec<DeviceName>,
    /// Let the devices share each call instead; `profile` cases then do not apply
    #[arg(long)]
    together: bool,
    /// The most memory to use on each GPU; `profile` cases then do not apply
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    device_memory: Option<u64>,
    /// How arrays reach a GPU; `profile` cases apply only to planned
    #[arg(long, value_enum, default_value = "planned")]
    transfers: Transfers,
}

impl Test {
    pub fn execute(&self, flags: &Flags) -> Result<()> {
        let files = self.paths.iter().map(|path| het_files(path)).collect::<Result<Vec<_>>>()?.concat();
        let names = self.device.iter().map(|device| device.resolve());
        let devices = match self.together {
            true => vec![Devices::new(names.collect()).map_err(Error::usage)?],
            false => names.map(Devices::from).collect(),
        };
        let [next, passed, failed] = [const { AtomicUsize::new(0) }; 3];

        let work = || {
            while let Some(path) = files.get(next.fetch_add(1, Relaxed)) {
                let outcomes = on_large_stack(|| file::test(path, &devices, self.transfers, self.device_memory, flags));
                for Outcome { label, problem } in outcomes.unwrap_or_else(|error| vec![Outcome::of_file(&error)]) {
                    if problem.is_some() { &failed } else { &passed }.fetch_add(1, Relaxed);
                    if let Some(problem) = problem {
                        // The closing line reports an output that cannot be written.
                        _ = hetc_runtime::print(|out| {
                            writeln!(out, "{}{label}: {}", path.display(), problem.trim_end())
                        });
                    }
                }
            }
        };
        let workers = thread::available_parallelism().map_or(1, usize::from).min(files.len());
        thread::scope(|scope| (0..workers).for_each(|_| _ = scope.spawn(work)));

        let (passed, failed) = (passed.into_inner(), failed.into_inner());
        hetc_runtime::print(|out| writeln!(out, "{passed} passed, {failed} failed"))?;
        if failed == 0 { Ok(()) } else { Err(Error::FailedCases) }
    }
}

fn het_files(path: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(path).sort_by_file_name() {
        let entry = entry.map_err(|error| Error::usage(error.to_string()))?;
        if entry.path().is_file() && (entry.depth() == 0 || entry.path().extension() == Some("het".as_ref())) {
            files.push(entry.into_path());
        }
    }
    if files.is_empty() { Err(Error::usage(format!("there is no .het file in {}", path.display()))) } else { Ok(files) }
}
