//! `hetc opt`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Instant;

use hetc_abi::Target;
use hetc_dialects::{Diagnostic, Module, Position};
use hetc_passes::{PIPELINE, Parts, Pass};

use crate::driver::{Flags, Settings, Unit, cannot_read, target_parser};
use crate::error::{Error, Result, tell};
use crate::excerpt::Excerpts;
use crate::mlir_limits::{self, MAX_BYTES};

#[derive(clap::Args)]
pub struct Opt {
    /// A .het or .mlir file, or - for standard input in either language
    #[arg(required_unless_present = "list_passes")]
    file: Option<PathBuf>,
    /// Run this pass. On Het source, the passes that prepare for the first one run before it
    #[arg(long = "pass", value_name = "NAME", value_delimiter = ',', value_parser = find_pass)]
    passes: Vec<&'static Pass>,
    /// Run every pass, as `hetc compile` does
    #[arg(long, conflicts_with = "passes")]
    all_passes: bool,
    /// List the passes, in the order in which `hetc compile` runs them
    #[arg(long)]
    list_passes: bool,
    /// The targets to lower for [default: every target]
    #[arg(long, value_parser = target_parser(), value_delimiter = ',')]
    target: Vec<Target>,
    /// Print each operation's place in the source, so that it survives being read again
    #[arg(long)]
    locations: bool,
    /// Print the MLIR to standard error after each pass
    #[arg(long)]
    print_after_all: bool,
    /// Print each pass's time to standard error
    #[arg(long)]
    time_passes: bool,
}

impl Opt {
    pub fn execute(&self, flags: &Flags) -> Result<()> {
        let Some(file) = self.file.as_deref().filter(|_| !self.list_passes) else { return list_passes() };
        // The code for parts would repeat most kernels.
        let parts =
            if self.passes.iter().any(|pass| pass.name == "cut-tasks") { Parts::All } else { Parts::Undescribed };
        let options = Settings::for_targets(&self.target, flags).with_parts(parts).pass_options();
        let Input { module, excerpts, is_het } = Input::read(file)?;
        flags.check(module)?;

        let named = if self.all_passes { PIPELINE.iter().collect() } else { self.passes.clone() };
        let preparation = named.first().filter(|_| is_het).map_or(&[][..], |first| hetc_passes::preparation(first));
        for pass in preparation.iter().chain(named.iter().copied()) {
            let start = Instant::now();
            if let Err(diagnostics) = pass.run(module, &options) {
                return Err(Error::from_ir(diagnostics, excerpts));
            }
            if self.time_passes {
                tell(&format!("{:10.3} ms  {}\n", start.elapsed().as_secs_f64() * 1e3, pass.name));
            }
            if self.print_after_all {
                tell(&format!("// ----- after {} -----\n{}\n", pass.name, self.text(module)));
            }
        }
        Ok(hetc_runtime::print(|out| writeln!(out, "{}", self.text(module)))?)
    }

    fn text(&self, module: Module) -> String {
        module.to_text(self.locations).trim_end().to_owned()
    }
}

fn find_pass(name: &str) -> Result<&'static Pass, &'static str> {
    PIPELINE.iter().find(|pass| pass.name == name).ok_or("there is no such pass; --list-passes lists them")
}

fn list_passes() -> Result<()> {
    // The pipeline may run a pass more than once.
    let is_first = |&(index, pass): &(usize, &Pass)| PIPELINE[..index].iter().all(|other| other.name != pass.name);
    let mut passes = PIPELINE.iter().enumerate().filter(is_first);
    Ok(hetc_runtime::print(|out| passes.try_for_each(|(_, pass)| writeln!(out, "{:20} {}", pass.name, pass.summary)))?)
}

struct Input {
    module: Module,
    excerpts: Excerpts,
    is_het: bool,
}

impl Input {
    fn read(path: &Path) -> Result<Self> {
        let has_extension = |extension: &str| path.extension() == Some(extension.as_ref());
        if has_extension("het") {
            return Unit::read(path).map(Self::het);
        }
        let (name, text) = match path == "-" {
            true => (Path::new("<stdin>"), read_text(io::stdin())),
            false => (path, File::open(path).and_then(read_text)),
        };
        let (text, name) = (text.map_err(cannot_read(name))?, name.to_string_lossy());
        let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
        if !has_extension("mlir") && starts_like_het(text) {
            return Unit::from_text(&name, text).map(Self::het);
        }

        let excerpts = Excerpts::of_text(&name, text);
        match parse_mlir(&name, text) {
            Ok(module) => Ok(Self { module, excerpts, is_het: false }),
            Err(diagnostics) => Err(Error::from_ir(diagnostics, excerpts)),
        }
    }

    fn het(unit: Unit) -> Self {
        Self { module: unit.module, excerpts: Excerpts::of(&unit.sources), is_het: true }
    }
}

fn read_text(reader: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    String::from_utf8(bytes).map_err(|error| io::Error::other(format!("it is not UTF-8 text: {error}")))
}

/// No MLIR starts as a Het item or block comment does.
fn starts_like_het(text: &str) -> bool {
    let code = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with("//")).unwrap_or_default();
    let word = code.split(|letter: char| !letter.is_alphanumeric()).next().unwrap_or_default();
    code.starts_with(['@', '/']) || ["const", "fn", "import", "kernel", "pub", "struct"].contains(&word)
}

fn parse_mlir(name: &str, text: &str) -> Result<Module, Vec<Diagnostic>> {
    if let Err((offset, message)) = mlir_limits::check(text) {
        let before = &text[..text.floor_char_boundary(offset)];
        let column = before.chars().rev().take_while(|&letter| letter != '\n').count() + 1;
        let position = Position { file: name.into(), line: before.split('\n').count() as u32, column: column as u32 };
        return Err(vec![Diagnostic { position: Some(position), message, notes: Vec::new() }]);
    }
    Module::parse(text, name)
}
