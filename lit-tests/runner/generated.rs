//! A short run of the fuzzer on each device, with fixed seeds.

use std::sync::Mutex;

use clap::Parser;
use hetc_fuzz::Campaign;
use libtest_mimic::{Completion, Failed, Trial};

use crate::HETC;
use crate::programs::absence;

/// The device, the first seed, the number of programs and their variants. The drivers compile slowly, so they get fewer.
const RUNS: [[&str; 4]; 4] = [
    ["cpu", "0", "40", "planned"],
    ["cuda", "1000", "40", "planned,all,unified,no-fusion"],
    ["vulkan", "2000", "10", "planned,all,no-fusion"],
    ["opencl", "3000", "4", "planned"],
];

pub fn trials() -> [Trial; 4] {
    RUNS.map(|run| Trial::ignorable_test(format!("generated::{}", run[0]), move || fuzz(run)))
}

fn fuzz([device, seed, count, variants]: [&str; 4]) -> Result<Completion, Failed> {
    if let Some(skipped) = absence(device)? {
        return Ok(skipped);
    }
    let words = [
        "hetc-fuzz",
        "--hetc",
        HETC,
        "--device",
        device,
        "--seed",
        seed,
        "--count",
        count,
        "--max-faults",
        "1",
        "--variant",
        variants,
    ];
    let faults = Mutex::new(String::new());
    let report = Campaign::try_parse_from(words)?.run(|fault| faults.lock().expect("no panic").push_str(fault))?;
    print!("{report}");
    if report.is_success() {
        Ok(Completion::Completed)
    } else {
        Err(format!("{}{report}", faults.into_inner()?).into())
    }
}
