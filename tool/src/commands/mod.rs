//! One module for each command.

mod compile;
mod completions;
mod devices;
mod explain;
mod graph;
mod opt;
mod python_module;
mod run;
mod test;
mod tune;

use std::path::PathBuf;

pub use self::compile::Compile;
use crate::driver::{Flags, Unit};
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Compile a program, run one entry point and print its results
    Run(run::Run),
    /// Write device code, an executable, a shared library and a C header
    Compile(compile::Compile),
    /// Report errors, and build nothing
    Check {
        /// A .het file
        file: PathBuf,
    },
    /// Say what became of each loop, which kernels run and what is copied, and why
    Explain(explain::Explain),
    /// Time an entry point
    Bench(run::Bench),
    /// Find the fastest variants and device for a call, and save them
    Tune(tune::Tune),
    /// Run a graph algorithm, in one process or under mpirun
    Graph(hetc_graph::Args),
    /// Print Graph.java, with which a Java program runs graph algorithms
    GraphJava,
    /// Run the cases written in .het files' comments
    Test(test::Test),
    /// Run passes and print the MLIR
    Opt(opt::Opt),
    /// List the devices here
    Devices(devices::Devices),
    /// Print a script that completes hetc's commands and flags in a shell
    Completions(completions::Completions),
    #[command(hide = true)]
    PythonModule(python_module::PythonModule),
}

impl Command {
    pub fn execute(&self, flags: &Flags) -> Result<()> {
        match self {
            Self::Run(command) => command.run(flags),
            Self::Compile(command) => command.execute(flags),
            Self::Check { file } => Unit::read(file)?.analyse(flags).map(drop),
            Self::Explain(command) => command.execute(flags),
            Self::Bench(command) => command.bench(flags),
            Self::Tune(command) => command.execute(flags),
            Self::Graph(args) => graph::execute(args, flags),
            Self::GraphJava => graph::print_java_class(),
            Self::Test(command) => command.execute(flags),
            Self::Opt(command) => command.execute(flags),
            Self::Devices(command) => command.execute(),
            Self::Completions(command) => command.execute(),
            Self::PythonModule(command) => command.execute(flags),
        }
    }
}
