//! A short run of the fuzzer on each device, with fixed seeds.

use std::sync::Mutex;

use clap::Parser;
use hetc_fuzz::Campaign;
use libtest_mimic::{Completion, Failed, Trial};

use crate::HETC;
use crate::programs::absence;

/// The first seed and the number of programs. The drivers compile slowly, so they get fewer.
const RUNS: [(&str, &str, &str); 4] =
    [("cpu", "0", "40"), ("cuda", "1000", "40"), ("vulkan", "2000", "16"), ("opencl", "3000", "5")];

pub fn trials() -> [Trial; 4] {
    RUNS.map(|(device, seed, count)| {
        Trial::ignorable_test(format!("generated::{device}"), move || fuzz(device, seed, count))
    })
}

fn fuzz(device: &str, seed: &str, count: &str) -> Result<Completion, Failed> {
    if let Some(skipped) = absence(device)? {
        return Ok(skipped);
    }
    let words =
        ["hetc-fuzz", "--hetc", HETC, "--device", device, "--seed", seed, "--count", count, "--max-faults", "1"];
    let faults = Mutex::new(String::new());
    let report = Campaign::try_parse_from(words)?.run(|fault| faults.lock().expect("no panic").push_str(fault))?;
    print!("{report}");
    if report.is_success() {
        Ok(Completion::Completed)
    } else {
        Err(format!("{}{report}", faults.into_inner()?).into())
    }
}
