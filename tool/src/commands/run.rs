//! `hetc run` and `hetc bench`.

use std::path::PathBuf;

use hetc_abi::{Failure, Signature};
use hetc_runtime::{Args, DeviceName, FileUse, lacks_parts};

use crate::cache::Slot;
use crate::driver::{Flags, Settings, Unit, source_file};
use crate::error::Result;
use crate::link::{self, Loaded};
use crate::tuning_file::TuningFlag;

#[derive(clap::Args)]
pub struct Run {
    /// A .het file
    file: PathBuf,
    #[command(flatten)]
    args: Args,
    #[command(flatten)]
    tuning: TuningFlag,
}

#[derive(clap::Args)]
pub struct Bench {
    #[command(flatten)]
    run: Run,
    /// Time whole calls, from arrays on the host to results on the host
    #[arg(long)]
    from_host: bool,
}

impl Bench {
    pub fn bench(&self, flags: &Flags) -> Result<()> {
        let args = &self.run.args;
        self.run.execute(flags, |ready| match ready {
            Ready::Source(unit) => {
                args.bench_reference(&unit.module.entries(), |entry, inputs| unit.interpret(entry, inputs))
            }
            Ready::Code(loaded) => args.bench(&loaded.program, self.from_host),
        })
    }
}

impl Run {
    pub fn run(&self, flags: &Flags) -> Result<()> {
        self.execute(flags, |ready| match ready {
            Ready::Source(unit) => {
                self.args.run_reference(&unit.module.entries(), |entry, inputs| unit.interpret(entry, inputs))
            }
            Ready::Code(loaded) => self.args.run(&loaded.program),
        })
    }

    /// Most calls fit their device, so the code for batches is compiled only once one has not.
    fn execute(&self, flags: &Flags, call: impl Fn(&Ready) -> Result<(), Failure>) -> Result<()> {
        let ready = self.prepare(flags, self.args.device_memory)?;
        let outcome = call(&ready);
        let can_read_again = self.file.is_file() && !self.args.reads_stream();
        let can_repeat = can_read_again && matches!(&ready, Ready::Code(loaded) if !loaded.program.prints());
        match outcome {
            Err(failure) if can_repeat && lacks_parts(&failure) => Ok(call(&self.prepare(flags, Some(u64::MAX))?)?),
            outcome => Ok(outcome?),
        }
    }

    fn prepare(&self, flags: &Flags, memory_limit: Option<u64>) -> Result<Ready> {
        // Only the source can tell whether a tuning file is for this program.
        let early = self.tuning.is_given().then(|| Unit::read(&self.file)).transpose()?;
        let tuned = early.as_ref().map_or(Ok(None), |unit| self.tuning.load(unit, self.args.device.main()))?;
        let read = || early.map_or_else(|| Unit::read(&self.file), Ok);
        let chosen = tuned.as_ref().filter(|_| self.args.device.main() == DeviceName::Auto);
        let devices = chosen.map_or_else(|| self.args.device.clone(), |tuned| tuned.device.into());
        if devices.main() == DeviceName::Ref {
            let unit = read()?;
            // A broken promise is a compile error on every device.
            unit.analyse(flags)?;
            self.check_files(&unit.module.entries(), unit.source_files())?;
            return Ok(Ready::Source(unit));
        }

        let settings = Settings::for_devices(&devices, memory_limit, flags).with_tuned(tuned);
        let slot = Slot::of(&self.file, &settings);
        if let Some((library, sources)) = slot.as_ref().and_then(Slot::read) {
            return self.load(&library, sources.iter().map(|path| source_file(path)).collect());
        }
        let unit = read()?;
        let library = link::loadable(&unit.emit(&settings)?.objects)?;
        if let Some(slot) = slot {
            // A cache that cannot be written only costs time.
            _ = slot.write(unit.inputs(), &library);
        }
        self.load(&library, unit.source_files())
    }

    fn load(&self, library: &[u8], sources: Vec<FileUse>) -> Result<Ready> {
        let loaded = Loaded::new(library)?;
        self.check_files(loaded.program.entries(), sources)?;
        Ok(Ready::Code(loaded))
    }

    fn check_files(&self, entries: &[Signature], sources: Vec<FileUse>) -> Result<()> {
        Ok(self.args.check_files(entries, &[], &self.tuning.with_sources(sources))?)
    }
}

enum Ready {
    Source(Unit),
    Code(Loaded),
}
