//! Results, as text, JSON and files.

mod files;
mod json;
mod npy;
mod overwrites;
mod png;
mod save;
mod text;

use std::io::{self, BufWriter, ErrorKind, Write};

use hetc_abi::{Failure, Signature};

pub(crate) use files::{Files, result_paths};
pub use json::write_json;
pub use overwrites::{FileUse, refuse_overwrites};
pub use save::Save;
pub(crate) use text::write_text;

/// The results' own names, else `return`, or `return0`, `return1` and so on; then each `mut` parameter.
pub fn result_names(signature: &Signature) -> Vec<String> {
    let count = signature.results.len();
    let unnamed = |index| if count == 1 { "return".into() } else { format!("return{index}") };
    let results = (0..count).map(|index| signature.results[index].name.clone().unwrap_or_else(|| unnamed(index)));
    let mutable = signature.parameters.iter().filter(|parameter| parameter.mutable);
    results.chain(mutable.map(|parameter| parameter.name.clone())).collect()
}

/// Writes to standard output. A reader that has left is no failure.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::BadInput(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes what the program prints, in one piece, so that threads' lines do not mix.
pub(crate) fn print_lines(lines: &str) {
    // The call goes on where nobody listens.
    let _ = io::stderr().write_all(lines.as_bytes());
}

pub(crate) fn write_object(out: &mut dyn Write, object: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, object)?;
    writeln!(out)
}
