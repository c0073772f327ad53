//! The code model: parse a program, walk and rewrite its `code` dialect, and compile the result.
//!
//! ```ignore
//! use hetc::model::{self, Code};
//!
//! model::with_file("matmul.het", |program| {
//!     for op in program.operations() {
//!         if let Some(Code::For { header, .. }) = op.code() {
//!             println!("a loop over {}", header.name);
//!         }
//!     }
//!     program.compile("out", &["--target", "cpu"])
//! })?;
//! ```
//!
//! docs/code-model.md is the manual. The items defined here are stable. Those that it exports from the compiler
//! describe the dialect itself, and change as the language grows, so a pass pins its version of hetc.

#![warn(missing_docs)]

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fmt, panic, thread};

use clap::Parser;
pub use hetc_abi::Scalar;
pub use hetc_dialects::code::{
    Atomic, Binary, Builtin, Code, CodeBuilder, Collective, Comparison, ForHeader, ThreadPosition, Unary,
};
pub use hetc_dialects::{Block, Builder, Mapping, Op, Position, Type, Value};
use hetc_dialects::{Diagnostic, Kind};

use crate::commands::Compile;
use crate::driver::{Flags, Unit};
use crate::threads::STACK_BYTES;

/// The result of reading, checking or compiling a program.
pub type Result<T> = std::result::Result<T, Error>;

/// What the `hetc` command would print, with its excerpts of the source. It prints so also when `main` returns it.
pub struct Error(String);

/// A checked program with its imports, in the `code` dialect. Rewriting goes through its operations' handles.
pub struct Program {
    unit: Unit,
    path: PathBuf,
}

/// Reads a `.het` file, and hands the program to `work`.
///
/// `work` runs on a thread of its own, which has stack enough for any program and owns all its operations. No handle
/// can leave that thread, so none ever dangles, and everything is freed on return.
pub fn with_file<T: Send>(path: impl AsRef<Path>, work: impl FnOnce(&Program) -> Result<T> + Send) -> Result<T> {
    let path = path.as_ref();
    on_own_thread(|| work(&Program { unit: Unit::read(path).map_err(rendered)?, path: path.into() }))
}

/// As [`with_file`], as if the file `name` held `text`.
pub fn with_text<T: Send>(name: &str, text: &str, work: impl FnOnce(&Program) -> Result<T> + Send) -> Result<T> {
    on_own_thread(|| work(&Program { unit: Unit::from_text(name, text).map_err(rendered)?, path: name.into() }))
}

impl Program {
    /// One `code.func` for each entry point and each instance of a function, apart from the float built-ins.
    pub fn functions(&self) -> Vec<Op> {
        self.unit.module.items(Kind::CodeFunc).into_iter().filter(|function| !function.has("library")).collect()
    }

    /// Every operation inside [`Self::functions`], in the order of the text. The program may change meanwhile.
    pub fn operations(&self) -> Vec<Op> {
        self.functions().into_iter().flat_map(Op::descendants).collect()
    }

    /// Checks that the rewritten program is well formed: its types agree, each value is defined before it is used, each
    /// block is ended, it holds only the `code` dialect, and nothing is recursive.
    pub fn verify(&self) -> Result<()> {
        let refuse = |diagnostics| rendered(self.unit.error(diagnostics));
        self.unit.module.verify().map_err(refuse)?;
        if let Some(op) = self.unit.module.op().descendants().into_iter().find(|op| !op.name().starts_with("code.")) {
            return Err(refuse(vec![Diagnostic::at(op, format!("`{}` is not in the `code` dialect", op.name()))]));
        }
        match recursive_call(self.unit.module.items(Kind::CodeFunc)) {
            Some(call) => Err(refuse(vec![Diagnostic::at(call, "this call leads to recursion")])),
            None => Ok(()),
        }
    }

    /// Verifies the program, and does what `hetc compile FILE -o FOLDER FLAGS…` would. The program stays as it is.
    pub fn compile(&self, folder: impl AsRef<Path>, flags: &[&str]) -> Result<()> {
        self.verify()?;
        let folder = Path::new(".").join(folder);
        let words = ["compile"].iter().chain(flags).map(OsStr::new);
        let request =
            Request::try_parse_from(words.chain(["-o".as_ref(), folder.as_ref(), "--".as_ref(), self.path.as_ref()]));
        let Request { compile, flags } = request.map_err(|error| Error(error.to_string()))?;
        compile.build(&self.unit, &flags).map_err(rendered)
    }
}

/// The MLIR text, as `hetc opt` prints it.
impl fmt::Display for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.unit.module.to_text(false))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.0.trim_end())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {}

#[derive(Parser)]
struct Request {
    #[command(flatten)]
    compile: Compile,
    #[command(flatten)]
    flags: Flags,
}

fn rendered(error: crate::error::Error) -> Error {
    Error(error.render(false))
}

fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| Error(format!("error: cannot start a thread: {error}")))?;
        thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
    })
}

/// Sets aside the functions whose callees have all been set aside. Any that remains can call without end.
fn recursive_call(functions: Vec<Op>) -> Option<Op> {
    let is_call = |op: &Op| matches!(op.kind(), Kind::CodeCall | Kind::CodeLaunch);
    let calls = |function: Op| function.descendants().into_iter().filter(is_call).collect::<Vec<_>>();
    let mut remaining: HashMap<_, _> =
        functions.into_iter().map(|function| (function.symbol(), calls(function))).collect();
    loop {
        let goes_on = |call: &Op| remaining.contains_key(&call.callee());
        let ending: Vec<_> =
            remaining.iter().filter(|(_, calls)| !calls.iter().any(goes_on)).map(|(name, _)| name.clone()).collect();
        if ending.is_empty() {
            return remaining.values().flatten().copied().filter(goes_on).min_by_key(|call| call.position());
        }
        ending.iter().for_each(|name| _ = remaining.remove(name));
    }
}
