//! The command line that `hetc run`, `hetc bench` and launchers share.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use hetc_abi::{Array, Failure, Signature};

use crate::bench::{self, Timing};
use crate::output::{self, Files, Save};
use crate::{
    Device, DeviceName, Devices, FileUse, Profile, Program, Transfers, bind, input, parse_memory, refuse_overwrites,
};

// Not a doc comment: clap would show it as the description of any command that flattens these flags.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Args {
    /// The entry point [default: the only one, else main]
    #[arg(long, value_name = "NAME")]
    pub entry: Option<String>,
    /// An argument: JSON, a .npy, .json, .csv or .png file, zeros:SHAPE or random:SHAPE (as in random:512x512)
    #[arg(value_name = "NAME=VALUE")]
    pub arguments: Vec<String>,
    /// auto, cpu, ref, or cuda, vulkan or opencl with an optional :N; several, with commas between, share the call
    #[arg(long, default_value = "auto")]
    pub device: Devices,
    /// The most memory to use on each GPU, as in 512M or 2GiB; larger arrays run in batches
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    pub device_memory: Option<u64>,
    /// How arrays reach a GPU
    #[arg(long, value_enum, default_value = "planned")]
    pub transfers: Transfers,
    /// How to print
    #[arg(long, value_enum, default_value = "text")]
    pub format: Format,
    /// Write each result to DIR/NAME.npy
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Write one result to a .png or .npy file; NAME may be left out if there is only one
    #[arg(long, value_name = "[NAME=]FILE")]
    pub save: Vec<Save>,
    /// Write the call's launches, transfers and times to FILE, as JSON, and show each kernel's share
    #[arg(long, value_name = "FILE")]
    pub profile: Option<PathBuf>,
    /// Write the call's timeline to FILE, for Perfetto
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Abbreviated, for a person
    #[default]
    Text,
    /// Complete, for a script
    Json,
}

impl Args {
    /// Refuses to write any file over another that the command uses. The command adds its own to those of these flags.
    pub fn check_files(&self, entries: &[Signature], outputs: &[FileUse], inputs: &[FileUse]) -> Result<(), Failure> {
        let signature = select_entry(entries, self.entry.as_deref())?;
        let results = self.out.iter().flat_map(|folder| output::result_paths(folder, signature));
        let reports = [(&self.profile, "--profile"), (&self.trace, "--trace")];
        let reports = reports.into_iter().filter_map(|(path, flag)| Some((path.clone()?, flag)));
        self.save.iter().try_for_each(|save| save.position(signature).map(drop))?;
        let reports = reports.chain(self.save.iter().map(|save| (save.path.clone(), "--save")));
        let output = |(path, flag)| FileUse::new(path, format!("the output of {flag}"));
        let mut outputs: Vec<_> = outputs.iter().cloned().chain(reports.map(output)).collect();
        refuse_overwrites(&outputs, &input::files(&self.arguments))?;
        // Results may replace arguments, which is how one run goes on from another.
        outputs.extend(results.map(|path| output((path, "--out"))));
        refuse_overwrites(&outputs, inputs)
    }

    /// Loads the arguments, calls the entry point, and prints and saves its results.
    pub fn run(&self, program: &Program) -> Result<(), Failure> {
        let signature = select_entry(program.entries(), self.entry.as_deref())?;
        let device = Device::open_all(program, &self.device, self.transfers, self.device_memory)?;
        let (results, profile) =
            device.call_with(&signature.name, bind(signature, &self.arguments)?, self.is_timed())?;
        self.save(signature, &results, &profile)?;
        self.print_results(signature, &results)
    }

    /// Times the entry point and prints the figures. `--out`, `--profile` and `--trace` describe one more call.
    pub fn bench(&self, program: &Program, from_host: bool) -> Result<(), Failure> {
        let signature = select_entry(program.entries(), self.entry.as_deref())?;
        let device = Device::open_all(program, &self.device, self.transfers, self.device_memory)?;
        let arguments = bind(signature, &self.arguments)?;
        let described = self.call_for_files(&device, signature, &arguments)?;
        let (name, seconds) = bench::measure(&device, signature, arguments, from_host, bench::THOROUGH)?;
        // The results may replace the arguments, which must stay while a failure could make the command start again.
        described.map_or(Ok(()), |(results, profile)| self.save(signature, &results, &profile))?;
        Timing::new(&signature.name, &name, seconds).print(self.format)
    }

    /// Makes a call for `--out`, `--save`, `--profile` and `--trace`, if any is given.
    pub fn save_one_call(&self, device: &Device, signature: &Signature, arguments: &[Array]) -> Result<(), Failure> {
        let described = self.call_for_files(device, signature, arguments)?;
        described.map_or(Ok(()), |(results, profile)| self.save(signature, &results, &profile))
    }

    /// Whether an argument comes from a pipe or the like, and so can be read only once.
    pub fn reads_stream(&self) -> bool {
        let mut values = self.arguments.iter().filter_map(|word| Some(Path::new(word.split_once('=')?.1)));
        values.any(|path| path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir()))
    }

    /// As [`Args::run`], on the `ref` device. `interpret` gives the results, then each `mut` parameter.
    pub fn run_reference(
        &self,
        entries: &[Signature],
        interpret: impl FnOnce(&Signature, Vec<Array>) -> Result<Vec<Array>, Failure>,
    ) -> Result<(), Failure> {
        let signature = select_entry(entries, self.entry.as_deref())?;
        let results = interpret(signature, bind(signature, &self.arguments)?)?;
        self.save(signature, &results, &Profile::new(DeviceName::Ref))?;
        self.print_results(signature, &results)
    }

    /// As [`Args::bench`], on the `ref` device, which has nothing to warm and so runs once.
    pub fn bench_reference(
        &self,
        entries: &[Signature],
        interpret: impl FnOnce(&Signature, Vec<Array>) -> Result<Vec<Array>, Failure>,
    ) -> Result<(), Failure> {
        let signature = select_entry(entries, self.entry.as_deref())?;
        let arguments = bind(signature, &self.arguments)?;
        let start = Instant::now();
        let results = interpret(signature, arguments)?;
        let timing = Timing::new(&signature.name, &DeviceName::Ref.into(), vec![start.elapsed().as_secs_f64()]);
        self.save(signature, &results, &Profile::new(DeviceName::Ref))?;
        timing.print(self.format)
    }

    fn call_for_files(
        &self,
        device: &Device,
        signature: &Signature,
        arguments: &[Array],
    ) -> Result<Option<(Vec<Array>, Profile)>, Failure> {
        if self.out.is_none() && self.save.is_empty() && !self.is_timed() {
            return Ok(None);
        }
        let copies = arguments.iter().map(Array::try_clone).collect::<Result<_, _>>()?;
        device.call_with(&signature.name, copies, self.is_timed()).map(Some)
    }

    fn save(&self, signature: &Signature, results: &[Array], profile: &Profile) -> Result<(), Failure> {
        let mut files = Files::default();
        if let Some(folder) = &self.out {
            files.add_results(folder, signature, results)?;
        }
        self.save.iter().try_for_each(|save| save.add_to(&mut files, signature, results))?;
        if let Some(path) = &self.profile {
            files.add(path, |out| output::write_object(out, profile))?;
        }
        if let Some(path) = &self.trace {
            files.add(path, |out| profile.write_trace(out))?;
        }
        files.commit()?;
        if self.profile.is_some() {
            // The file has the same figures, so nothing is lost with a closed stream.
            _ = profile.write_table(&mut io::stderr().lock());
        }
        Ok(())
    }

    fn is_timed(&self) -> bool {
        self.profile.is_some() || self.trace.is_some()
    }

    fn print_results(&self, signature: &Signature, results: &[Array]) -> Result<(), Failure> {
        output::print(|out| match self.format {
            Format::Text => output::write_text(out, signature, results),
            Format::Json => output::write_json(out, signature, results),
        })
    }
}

/// The entry point called `name`; with no name, the only one, else `main`.
pub fn select_entry<'a>(entries: &'a [Signature], name: Option<&str>) -> Result<&'a Signature, Failure> {
    if let ([only], None) = (entries, name) {
        return Ok(only);
    }
    entries.iter().find(|entry| entry.name == name.unwrap_or("main")).ok_or_else(|| {
        let names = entries.iter().map(|entry| format!("`{}`", entry.name)).collect::<Vec<_>>().join(", ");
        Failure::BadInput(match name {
            _ if entries.is_empty() => "the program has no entry point: mark a function `pub`".into(),
            Some(name) => format!("there is no entry point `{name}`; the program has {names}"),
            None => format!("the program has several entry points: choose one of {names} with --entry"),
        })
    })
}
