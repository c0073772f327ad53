//! The Java binding: a jar with the library, the classes in `support/`, and classes generated for the program.
//!
//! Each jar has all of these in a package of its own, so jars from any versions of hetc can share a JVM.

mod arguments;
mod entries;
mod jdk;
mod names;
mod results;
mod scalars;
mod types;

use std::fs;
use std::io;
use std::path::Path;

use hetc_abi::{Element, Scalar, Signature};
use hetc_runtime::ffi::{INTERFACE_VERSION, fingerprint};

use self::jdk::{Jdk, RELEASE};
use self::names::{Namer, string_literal};
use self::types::Types;
use super::Library;
use crate::error::{Error, Result};
use crate::staging::Staging;

/// Of the JVM's 255, one is for `this`.
const MAX_SLOTS: usize = 254;

macro_rules! support {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("support/", $name, ".java")))),*] };
}

const SUPPORT: &[(&str, &str)] = &support!(
    "Call" "DeviceArray" "DeviceException" "Downcalls" "ElementType" "HetException" "HostArray" "HostStorage" "Mirror"
    "NativeArguments" "NativeCall" "NativeLibrary" "OpenPlans" "Operand" "PlainArray" "Plan"
);

struct Class {
    name: String,
    /// All of its file but the package.
    text: String,
}

pub fn write(library: &Library, staging: &Staging) -> Result<()> {
    library.entries.iter().try_for_each(check_width)?;
    check_package(library.name, staging.destination())?;
    let jdk = Jdk::find()?;
    let folder = tempfile::Builder::new().prefix("hetc-").tempdir().map_err(cannot_build)?;
    let folder = folder.path();
    lay_out(folder, library).map_err(cannot_build)?;

    let release = RELEASE.to_string();
    // The class path is given so that the user's CLASSPATH has no say.
    let options = ["--release", &release, "-encoding", "UTF-8", "-g", "-parameters", "-proc:none", "-cp", "classes"];
    jdk.run("javac", folder, &[&options[..], &["-d", "classes", "@files"]].concat())?;
    // A fixed date makes the jars reproducible.
    let create = ["--create", "--date=2000-01-01T00:00:00Z", "--file=built.jar"];
    for (suffix, contents) in [("", &["--manifest=manifest", "-C", "classes"][..]), ("-sources", &["-C", "sources"])] {
        jdk.run("jar", folder, &[&create, contents, &["."]].concat())?;
        let jar = fs::read(folder.join("built.jar")).map_err(cannot_build)?;
        staging.write(&format!("{}{suffix}.jar", library.name), jar)?;
    }
    Ok(())
}

/// Writes all that the JDK's tools read.
fn lay_out(folder: &Path, library: &Library) -> io::Result<()> {
    let package = names::package(library.name);
    let [sources, classes] = ["sources", "classes"].map(|root| format!("{root}/{}", package.replace('.', "/")));
    fs::create_dir_all(folder.join(&sources))?;
    fs::create_dir_all(folder.join(&classes))?;
    let mut files = String::new();
    for Class { name, text } in all_classes(library) {
        let file = format!("{sources}/{name}.java");
        fs::write(folder.join(&file), format!("// Written by hetc.\npackage {package};\n\n{text}"))?;
        files += &format!("{file}\n");
    }
    fs::write(folder.join("files"), files)?;
    fs::write(folder.join("manifest"), format!("Automatic-Module-Name: {package}\n"))?;
    fs::copy(library.path, folder.join(classes).join("library.so")).map(drop)
}

fn all_classes(library: &Library) -> Vec<Class> {
    let mut namer = Namer::for_classes();
    let main = namer.class(library.name);
    let types = Types::new(library.entries, &mut namer);
    let entries = entries::classes(library.name, &main, library.entries, &types, &mut namer);
    let support = SUPPORT.iter().map(|&(name, text)| Class { name: name.into(), text: text.into() });
    support.chain([built_for(library)]).chain(types.classes()).chain(entries).collect()
}

fn built_for(library: &Library) -> Class {
    let (name, fingerprint) = (string_literal(&format!("lib{}.so", library.name)), fingerprint(library.entries));
    let text = format!(
        "/** The library that these classes call. */
final class BuiltFor {{
    static final String LIBRARY = {name};
    static final long INTERFACE_VERSION = {INTERFACE_VERSION};
    static final long FINGERPRINT = {fingerprint:#x}L;

    private BuiltFor() {{}}
}}
"
    );
    Class { name: "BuiltFor".into(), text }
}

/// `my-file` has the package of `my_file`, and with both jars on its class path a JVM would take the first for both.
fn check_package(name: &str, folder: &Path) -> Result<()> {
    let package = names::package(name);
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut programs =
        files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix("-sources.jar")?.to_owned()));
    let Some(other) = programs.find(|other| other != name && names::package(other) == package) else { return Ok(()) };
    let jar = folder.join(format!("{other}.jar"));
    let problem =
        format!("{} has the package {package} too: rename one program, or choose another folder", jar.display());
    if jar.exists() { Err(Error::usage(problem)) } else { Ok(()) }
}

fn check_width(entry: &Signature) -> Result<()> {
    let slots = |element: &Element, is_by_value: bool| {
        1 + usize::from(is_by_value && matches!(element, Element::Scalar(Scalar::I64 | Scalar::U64 | Scalar::F64)))
    };
    let parameters: usize = entry.parameters.iter().map(|it| slots(&it.element, it.is_by_value())).sum();
    let results: usize = entry.results.iter().map(|it| slots(&it.element, it.is_by_value())).sum();
    if parameters.max(results) <= MAX_SLOTS {
        return Ok(());
    }
    Err(Error::usage(format!(
        "`{}` is too wide for Java, which takes {MAX_SLOTS} parameters or results and counts a 64-bit scalar twice",
        entry.name
    )))
}

fn cannot_build(error: io::Error) -> Error {
    Error::Build(format!("cannot build the jar in a temporary folder: {error}"))
}
