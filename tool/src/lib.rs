//! The `hetc` command. docs/cli.md is its manual. As a library, it offers the code [`model`].

mod bindings;
mod c_api;
mod cache;
mod commands;
mod driver;
mod error;
mod excerpt;
mod link;
mod mlir_limits;
pub mod model;
mod sizes;
mod staging;
mod threads;
mod tuning_file;

use std::process::ExitCode;

use clap::Parser;

/// Compiles plain loops for the GPU and the CPU.
#[derive(Parser)]
#[command(version, after_help = EXIT_STATUSES)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    flags: driver::Flags,
}

const EXIT_STATUSES: &str =
    "Exit status: 0 success, 1 compile error, 2 bad usage or input, 3 run-time error, 4 device missing or failed.";

#[doc(hidden)]
pub fn main() -> ExitCode {
    let Cli { command, flags } = Cli::parse();
    threads::silence_panics();
    match threads::on_large_stack(|| command.execute(&flags)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error::tell(&error.render(excerpt::wants_colour(&std::io::stderr())));
            ExitCode::from(error.exit_status())
        }
    }
}
