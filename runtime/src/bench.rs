//! Timing of warm runs. Each starts from the given arguments: `mut` ones are restored first, which is not timed.

use std::hint::black_box;
use std::time::{Duration, Instant};

use hetc_abi::{Array, Bytes, Failure, Parameter, Signature};
use serde::Serialize;

use crate::call::{Argument, Invocation};
use crate::{Device, Devices, Format, host, output, threads};

/// Each phase takes at least so many runs, and then goes on for so long, up to [`MAX_RUNS`]. The last one counts.
type Phases = &'static [(usize, Duration)];
pub const THOROUGH: Phases = &[(2, Duration::from_millis(100)), (5, Duration::from_millis(500))];
pub const BRIEF: Phases = &[(2, Duration::from_millis(150))];
const MAX_RUNS: usize = 1000;
/// Several times any core's L2 cache.
const FLUSH_BYTES_PER_THREAD: usize = 8 << 20;

/// What `hetc bench` prints.
#[derive(Serialize)]
pub struct Timing {
    entry: String,
    device: String,
    runs: usize,
    median_seconds: f64,
    min_seconds: f64,
    max_seconds: f64,
}

/// The device that ran last, and the seconds of each measured run.
pub fn measure(
    device: &Device,
    entry: &Signature,
    arguments: Vec<Array>,
    from_host: bool,
    phases: Phases,
) -> Result<(Devices, Vec<f64>), Failure> {
    let mutable = entry.parameters.iter().zip(&arguments).filter(|(parameter, _)| parameter.mutable);
    let originals = mutable.map(|(_, array)| array.try_clone()).collect::<Result<Vec<_>, _>>()?;
    let entry = device.program.find(&entry.name)?;
    if from_host {
        return measure_from_host(device, entry, arguments, &originals, phases);
    }
    let arguments: Vec<_> = arguments.into_iter().map(Argument::from).collect();
    let contenders = device.contenders(entry, &arguments);
    let mut fastest = (f64::INFINITY, contenders[0]);
    for contender in contenders.iter().filter(|_| contenders.len() > 1) {
        let copies = arguments.iter().map(Argument::try_clone).collect::<Result<_, _>>()?;
        for seconds in measure_on_device(contender, entry, copies, &originals, BRIEF)? {
            fastest = if seconds < fastest.0 { (seconds, contender) } else { fastest };
        }
    }
    Ok((fastest.1.names().clone(), measure_on_device(fastest.1, entry, arguments, &originals, phases)?))
}

/// The arguments are already on the device, and the L2 caches are flushed.
fn measure_on_device(
    device: &Device,
    entry: usize,
    arguments: Vec<Argument>,
    originals: &[Array],
    phases: Phases,
) -> Result<Vec<f64>, Failure> {
    let mut invocation = Invocation::new(device, entry, arguments, false)?;
    let flushing_threads = if device.gpu.is_some() { 0 } else { threads::count() };
    let mut ballast = Bytes::zeroed((flushing_threads * FLUSH_BYTES_PER_THREAD) as u64)?;
    // Untouched pages would all be one page of zeros.
    ballast.fill(1);
    repeat(phases, || {
        invocation.restore(originals)?;
        threads::for_each_piece(&mut ballast, FLUSH_BYTES_PER_THREAD, |_, piece| {
            black_box(piece.iter().step_by(Bytes::ALIGNMENT).fold(0, |all, byte| all ^ byte));
        });
        invocation.run_timed()
    })
}

/// Each run is a whole call as C makes it, from the host's arrays to results on the host.
fn measure_from_host(
    device: &Device,
    entry: usize,
    mut arguments: Vec<Array>,
    originals: &[Array],
    phases: Phases,
) -> Result<(Devices, Vec<f64>), Failure> {
    let ((signature, _), mut taken) = (device.program.entry(entry), Vec::new());
    let borrow = |(parameter, array): (&Parameter, &Array)| {
        // SAFETY: the array outlives the call, and nothing else uses it.
        unsafe { Argument::at(parameter, array.bytes.address() as u64, array.shape.clone()) }
    };
    let seconds = repeat(phases, || {
        let mutable = signature.parameters.iter().zip(&mut arguments).filter(|(parameter, _)| parameter.mutable);
        mutable.zip(originals).for_each(|((_, array), original)| host::copy(&original.bytes, &mut array.bytes));
        let start = Instant::now();
        let borrowed = signature.parameters.iter().zip(&arguments).map(borrow).collect::<Result<_, _>>()?;
        let (results, invocation) = device.invoke(entry, borrowed, false)?;
        results.into_iter().for_each(|result| host::release(result.bytes));
        taken.push(invocation.device.names());
        drop(invocation);
        Ok(start.elapsed().as_secs_f64())
    })?;
    // Now and then `auto` gives the slower side a few calls.
    let latest = &taken[taken.len().saturating_sub(15)..];
    let usual = latest.iter().max_by_key(|one| latest.iter().filter(|other| other == one).count());
    Ok((usual.copied().unwrap_or(device.names()).clone(), seconds))
}

fn repeat(phases: Phases, mut run: impl FnMut() -> Result<f64, Failure>) -> Result<Vec<f64>, Failure> {
    let mut seconds = Vec::new();
    for &(runs, duration) in phases {
        seconds.clear();
        let start = Instant::now();
        while seconds.len() < runs || (seconds.len() < MAX_RUNS && start.elapsed() < duration) {
            seconds.push(run()?);
        }
    }
    Ok(seconds)
}

impl Timing {
    /// `seconds` is not empty.
    pub fn new(entry: &str, device: &Devices, mut seconds: Vec<f64>) -> Self {
        seconds.sort_by(f64::total_cmp);
        let runs = seconds.len();
        Self {
            entry: entry.into(),
            device: device.to_string(),
            runs,
            median_seconds: seconds[(runs - 1) / 2].midpoint(seconds[runs / 2]),
            min_seconds: seconds[0],
            max_seconds: seconds[runs - 1],
        }
    }

    pub fn print(&self, format: Format) -> Result<(), Failure> {
        let Self { entry, device, runs, .. } = self;
        let [median, min, max] = [self.median_seconds, self.min_seconds, self.max_seconds].map(Duration::from_secs_f64);
        output::print(|out| match format {
            Format::Json => output::write_object(out, self),
            Format::Text => {
                writeln!(out, "{entry} on {device}: {median:.3?} (median of {runs}, {min:.3?} to {max:.3?})")
            }
        })
    }
}
