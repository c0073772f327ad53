use std::process::ExitCode;

use clap::Parser;
use hetc_fuzz::Campaign;

fn main() -> ExitCode {
    match Campaign::parse().run(|fault| println!("{fault}")) {
        Ok(report) => {
            eprint!("{report}");
            ExitCode::from(u8::from(!report.is_success()))
        }
        Err(error) => {
            eprintln!("hetc-fuzz: {error}");
            ExitCode::from(2)
        }
    }
}
