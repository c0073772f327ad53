//! Compiling kernels with the driver.

use std::collections::HashMap;

use hetc_abi::ptx::spell_out_negations;
use hetc_abi::{Failure, Kernel};
use opencl3::kernel::Kernel as Built;
use opencl3::program::Program;

use super::cards::{Card, cannot};

/// Those of one NVIDIA multiprocessor, and the most that one thread can have.
const REGISTERS: u64 = 64 << 10;
const THREAD_REGISTERS: u64 = 255;
/// PoCL parses its own headers for each source, which takes as long as this much of ours.
const HEADER_BYTES: usize = 128 << 10;

pub struct Sources<'a> {
    pub alone: &'a [u8],
    /// Every kernel of the program.
    pub listing: &'a [u8],
    pub listed_name: &'a [u8],
}

#[derive(Default)]
pub struct Compiler {
    /// By their options.
    histories: HashMap<String, History>,
}

#[derive(Default)]
struct History {
    kernels: usize,
    listing: Option<Program>,
}

impl Compiler {
    pub fn build(&mut self, card: &Card, kernel: &Kernel, sources: Sources) -> Result<Built, Failure> {
        check_stack(card, kernel)?;
        let action = format!("compile the kernel of {}:{}", kernel.file, kernel.line);
        let options = options(card, kernel);
        let history = self.histories.entry(options.clone()).or_default();
        history.kernels += 1;
        // Other drivers would make machine code of every kernel in the listing, launched or not.
        if !card.is_pocl || history.kernels * HEADER_BYTES < sources.listing.len() {
            let program = compile(card, sources.alone, &options, &action)?;
            return Built::create(&program, program.kernel_names()).map_err(cannot(&action));
        }
        let listing = match &mut history.listing {
            Some(listing) => listing,
            absent => absent.insert(compile(card, sources.listing, &options, &action)?),
        };
        Built::create(listing, &String::from_utf8_lossy(sources.listed_name)).map_err(cannot(&action))
    }
}

fn compile(card: &Card, source: &[u8], options: &str, action: &str) -> Result<Program, Failure> {
    let mut program =
        Program::create_from_source(card.context()?, &String::from_utf8_lossy(source)).map_err(cannot(action))?;
    if let Err(error) = program.build(&[card.device.id()], options) {
        let log = program.get_build_log(card.device.id()).unwrap_or_default();
        return Err(Failure::Device(format!("{}\n{log}", cannot(action)(error)).trim().into()));
    }
    if card.takes_nvidia_options {
        // This driver's binaries are PTX, which goes through the same assembler as CUDA's.
        let binary = program.get_binaries().map_err(cannot(action))?.concat();
        if let Some(ptx) = spell_out_negations(&String::from_utf8_lossy(&binary)) {
            program = Program::create_and_build_from_binary(card.context()?, &[ptx.as_bytes()], options)
                .map_err(cannot(action))?;
        }
    }
    Ok(program)
}

/// Software holds the arrays of a whole group on one stack, and does not notice when that overflows.
fn check_stack(card: &Card, kernel: &Kernel) -> Result<(), Failure> {
    let Kernel { file, line, threads, private_bytes, .. } = kernel;
    match card.stack_bytes.map(|stack| stack / 4 * 3 / threads) {
        Some(limit) if *private_bytes > limit => Err(Failure::Device(format!(
            "{file}:{line}: each thread has {private_bytes} bytes of arrays, and in groups of {threads} \
             the limit on {} is {limit}; `ulimit -s` raises it",
            card.adapter.description
        ))),
        _ => Ok(()),
    }
}

fn options(card: &Card, kernel: &Kernel) -> String {
    // Some drivers print their warnings.
    let mut options = "-cl-std=CL1.2 -w".to_owned();
    if card.divides_exactly {
        options += " -cl-fp32-correctly-rounded-divide-sqrt";
    }
    // In optimised code, PoCL can send every thread the way of the first at a branch after such a barrier.
    if card.is_pocl && kernel.steers_barriers {
        options += " -cl-opt-disable";
    }
    if let Some(groups) = kernel.resident_groups.filter(|_| card.takes_nvidia_options) {
        options += &format!(" -cl-nv-maxrregcount={}", (REGISTERS / (groups * kernel.threads)).min(THREAD_REGISTERS));
    }
    options
}
