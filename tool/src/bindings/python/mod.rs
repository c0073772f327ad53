//! The Python binding: a module, its stub, and the support package of `python/hetc/`, which does all the work.

mod function;
mod names;
mod types;

use std::fs;
use std::path::Path;

use hetc_abi::{Failure, Signature};

use self::function::{Source, function};
use self::names::{Scope, module_name, string};
use self::types::Types;
use crate::c_api::structs_of;
use crate::staging::Staging;

const SUPPORT_PACKAGE: &str = "_hetc_v1";
/// By this, every later release knows a file that it may replace.
const SIGNATURE: &str = "Written by hetc.";

macro_rules! support_files {
    ($($name:literal)*) => {
        [$(($name, include_str!(concat!("../../../../python/hetc/_hetc_v1/", $name, ".py")))),*]
    };
}

const SUPPORT: [(&str, &str); 12] = support_files!(
    "__init__" "arguments" "array" "call" "dlpack" "elements" "entry" "errors" "library" "native" "plan" "values"
);

/// What the two templates define.
const OWN_NAMES: &str = "Array Call DeviceError Error InputError Plan RunError bfloat16 default_plan \
    _builtins _collections _element _hetc _library _np _npt _typing";

pub struct Module {
    pub name: String,
    /// The first line of both files, which names the library.
    title: String,
    source: Source,
}

impl Module {
    /// For the library `lib{stem}.so` beside it.
    pub fn new(stem: &str, entries: &[Signature]) -> Self {
        let mut globals = Scope::without(OWN_NAMES);
        let structs: Vec<_> = structs_of(entries).into_values().collect();
        let wanted = entries.iter().map(|entry| &entry.name).chain(structs.iter().map(|record| &record.name));
        let mut names = globals.names(&wanted.collect::<Vec<_>>());
        let types = Types::new(structs.into_iter().zip(names.split_off(entries.len())).collect(), entries);

        let (library, fingerprint) = (format!("lib{stem}.so"), hetc_runtime::ffi::fingerprint(entries));
        let title = string(&format!("The entry points of {library}, for NumPy. {SIGNATURE}"));
        let (opening, declarations) = (include_str!("module.py.in"), include_str!("module.pyi.in"));
        let opening = opening.replace("LIBRARY", &format!("{}, {fingerprint:#x}", string(&library)));
        let mut source = Source {
            module: format!("{title}\n\n{opening}{}", types.definitions()),
            stub: format!("{title}\n\n{declarations}{}", types.declarations()),
        };
        for (index, (entry, name)) in entries.iter().zip(names).enumerate() {
            let Source { module, stub } = function(index, entry, &name, &types, &mut globals);
            source.module += &module;
            source.stub += &stub;
        }
        Self { name: module_name(stem), title, source }
    }

    pub fn text(&self) -> &str {
        &self.source.module
    }

    pub fn write(&self, staging: &Staging) -> Result<(), Failure> {
        for (extension, text) in [("py", &self.source.module), ("pyi", &self.source.stub)] {
            let name = format!("{}.{extension}", self.name);
            let path = staging.destination().join(&name);
            if let Ok(earlier) = fs::read(&path) {
                self.check_replacing(&path, &String::from_utf8_lossy(&earlier))?;
            }
            staging.write(&name, text)?;
        }
        SUPPORT.iter().try_for_each(|(name, text)| staging.write(&format!("{SUPPORT_PACKAGE}/{name}.py"), text))
    }

    /// A script that uses a program is easily named after it, and `my-file` has the module of `my_file`.
    fn check_replacing(&self, path: &Path, earlier: &str) -> Result<(), Failure> {
        let path = path.display();
        let problem = match earlier.lines().find(|line| line.contains(SIGNATURE)) {
            Some(title) if title == self.title => return Ok(()),
            Some(_) => format!("{path} is the module of another program, whose name Python spells alike: rename one"),
            None => format!("hetc did not write {path}, and will not replace it: rename it"),
        };
        Err(Failure::BadInput(format!("{problem}, or choose another folder")))
    }
}
