//! Tests a range of seeds, several programs to a file and several files at once.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{fs, io, slice, thread};

use clap::{Parser, value_parser};

use crate::generate::{Theme, generate};
use crate::hetc::{Fault, Hetc};
use crate::program::{Program, Variant, test_file};
use crate::report::Report;
use crate::shrink::shrink;

const QUOTED_LINES: usize = 12;
/// A quick campaign surveys one batch in this many.
const SAMPLE_PERIOD: u64 = 8;

/// Checks that generated programs do on each device what they do on `ref`.
#[derive(Parser)]
#[command(name = "hetc-fuzz")]
pub struct Campaign {
    /// The hetc to test [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    hetc: Option<PathBuf>,
    /// The devices to compare with `ref`
    #[arg(long, value_delimiter = ',', default_value = "cpu")]
    device: Vec<String>,
    /// The ways in which to compile and run each program
    #[arg(long, value_enum, value_delimiter = ',', default_value = "planned")]
    variant: Vec<Variant>,
    /// Turn off the optimisers that follow hetc's passes, and count loops and fusions in a sample only
    #[arg(long)]
    quick: bool,
    /// The first program's seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many programs, with consecutive seeds
    #[arg(long, default_value_t = 1000)]
    count: u64,
    /// What every program is mostly made of [default: its seed chooses]
    #[arg(long, value_enum)]
    theme: Option<Theme>,
    /// Write programs of only a few statements, and call them with less data
    #[arg(long)]
    short: bool,
    /// Start no file after this long
    #[arg(long, value_name = "SECONDS")]
    time_limit: Option<u64>,
    /// Start no file after this many faults
    #[arg(long, default_value_t = 10)]
    max_faults: usize,
    /// How many files to test at once
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    jobs: u16,
    /// How many programs to test together
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u16).range(1..))]
    batch: u16,
    /// How long hetc may take over one file before that counts as a hang
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    patience: u64,
    /// How long to go on shrinking one fault
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    shrink_limit: u64,
    /// Also save each fault's test file here
    #[arg(long, value_name = "DIR")]
    faults: Option<PathBuf>,
    /// Save every file here before it is tested, for other tools to run
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

impl Campaign {
    /// Gives each fault to `announce` as soon as it is shrunk, as the text of a test file.
    pub fn run(&self, announce: impl Fn(&str) + Sync) -> io::Result<Report> {
        let executable = match &self.hetc {
            Some(path) => std::path::absolute(path)?,
            None => std::env::current_exe()?.with_file_name("hetc"),
        };
        let (start, taken, report) = (Instant::now(), AtomicU64::new(0), Mutex::default());
        let work = || {
            let hetc =
                Hetc { executable: &executable, patience: Duration::from_secs(self.patience), is_quick: self.quick };
            let worker = Worker { campaign: self, hetc, report: &report, announce: &announce };
            while self.time_limit.is_none_or(|limit| start.elapsed().as_secs() < limit)
                && worker.report().faults() < self.max_faults
                && let Some(seeds) = self.next_seeds(&taken)
            {
                let batch = (seeds.start - self.seed) / u64::from(self.batch);
                let (strict, relaxed): (Vec<_>, Vec<_>) = seeds
                    .map(|seed| generate(seed, self.theme, self.short).with_variants(&self.variant))
                    .partition(|program| program.strict_float);
                for file in [strict, relaxed].iter().filter(|file| !file.is_empty()) {
                    if !self.quick || batch.is_multiple_of(SAMPLE_PERIOD) {
                        worker.survey(file)?;
                    }
                    worker.test_file(file)?;
                }
            }
            io::Result::Ok(())
        };
        thread::scope(|scope| {
            let workers: Vec<_> = (0..self.jobs).map(|_| scope.spawn(work)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("no worker panics"))
        })?;
        Ok(report.into_inner().expect("no worker panics"))
    }

    fn next_seeds(&self, taken: &AtomicU64) -> Option<Range<u64>> {
        let first = taken.fetch_add(self.batch.into(), Relaxed);
        let end = self.count.min(first + u64::from(self.batch));
        (first < end).then(|| self.seed.saturating_add(first)..self.seed.saturating_add(end))
    }
}

struct Worker<'a> {
    campaign: &'a Campaign,
    hetc: Hetc<'a>,
    report: &'a Mutex<Report>,
    announce: &'a dyn Fn(&str),
}

impl Worker<'_> {
    fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock().expect("no worker panics")
    }

    /// Counts the verdicts and the fusions.
    fn survey(&self, programs: &[Program]) -> io::Result<()> {
        for verdict in self.hetc.verdicts(programs)? {
            *self.report().loops.entry(verdict).or_default() += 1;
        }
        let fused = self.hetc.fused(programs)?;
        self.report().add_programs(programs.len(), fused);
        Ok(())
    }

    fn test_file(&self, programs: &[Program]) -> io::Result<()> {
        save(&self.campaign.keep, &format!("seed{}", programs[0].seed), &test_file(programs))?;
        // Together, the devices share one run on `ref`.
        let devices = &self.campaign.device;
        if devices.len() == 1 || self.agree(programs, devices)?.is_err() {
            devices.iter().try_for_each(|device| self.test(programs, device).map(drop))?;
        }
        Ok(())
    }

    /// Counts the programs if they agree on all these devices.
    fn agree(&self, programs: &[Program], devices: &[String]) -> io::Result<Result<(), Fault>> {
        Ok(self.hetc.test(programs, devices)?.map(|agreements| {
            for (device, agreement) in devices.iter().zip(agreements) {
                self.report().devices.entry(device.clone()).or_default().add(programs.len(), agreement);
            }
        }))
    }

    /// Halves a failing file until it finds the programs at fault. Returns whether all agree.
    fn test(&self, programs: &[Program], device: &str) -> io::Result<bool> {
        let Err(fault) = self.agree(programs, &[device.into()])? else { return Ok(true) };
        if let [program] = programs {
            let (program, fault) = self.shrunk(program, device, fault);
            self.record(&[program], device, &fault)?;
        } else if self.report().faults() < self.campaign.max_faults {
            let (front, back) = programs.split_at(programs.len() / 2);
            // Some faults need programs from both halves, or do not come every time.
            if self.test(front, device)? & self.test(back, device)? {
                self.record(programs, device, &fault)?;
            }
        }
        Ok(false)
    }

    fn shrunk(&self, program: &Program, device: &str, mut fault: Fault) -> (Program, Fault) {
        let start = Instant::now();
        let program = shrink(program.clone(), |candidate| {
            let has_time = start.elapsed().as_secs() < self.campaign.shrink_limit;
            match has_time.then(|| self.hetc.test(slice::from_ref(candidate), &[device.into()])) {
                Some(Ok(Err(again))) if again.kind == fault.kind => fault = again,
                _ => return false,
            }
            true
        });
        (program, fault)
    }

    /// The comment follows the programs, so that the line numbers in it hold.
    fn record(&self, programs: &[Program], device: &str, fault: &Fault) -> io::Result<()> {
        self.report().devices.entry(device.into()).or_default().faults += 1;
        let seed = programs[0].seed;
        let mut text = format!("{}\n// Seed {seed} on {device}: {:?}\n", test_file(programs), fault.kind);
        text.extend(fault.output.lines().take(QUOTED_LINES).map(|line| format!("// > {line}\n")));
        (self.announce)(&text);
        save(&self.campaign.faults, &format!("seed{seed}-{}", device.replace(':', "")), &text)
    }
}

fn save(folder: &Option<PathBuf>, stem: &str, text: &str) -> io::Result<()> {
    let Some(folder) = folder else { return Ok(()) };
    let written = fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(format!("{stem}.het")), text));
    written.map_err(|error| io::Error::other(format!("cannot write in {}: {error}", folder.display())))
}
