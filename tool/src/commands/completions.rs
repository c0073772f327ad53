//! `hetc completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::error::Result;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that is to read the script
    shell: Shell,
}

impl Completions {
    pub fn execute(&self) -> Result<()> {
        // The generator panics if its writer fails, as a closed pipe does.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "hetc", &mut script);
        Ok(hetc_runtime::print(|out| out.write_all(&script))?)
    }
}
