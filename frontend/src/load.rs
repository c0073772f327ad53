//! Reads and parses a file with its imports.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::session::Session;
use crate::syntax::{self, ast};
use crate::{Diagnostic, Span, library, limits};

/// A parsed file.
pub struct Unit {
    pub file: usize,
    pub items: Vec<ast::Item>,
    pub imports: Vec<(ast::Name, usize)>,
}

#[derive(Default)]
pub struct Loader {
    /// Parsed and not yet declared, each after its imports.
    pub units: Vec<Unit>,
    known: HashMap<PathBuf, usize>,
    /// The files whose imports are being read.
    open: Vec<usize>,
    bytes: usize,
}

/// Reads no further than shows a file to be over the limit, so that an endless one is refused too.
pub fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len())?;
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        io::Error::other(format!("line {} is not UTF-8 text", valid.split(|&byte| byte == b'\n').count()))
    })
}

pub fn check_size(bytes: usize) -> io::Result<()> {
    if bytes > limits::FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", limits::FILE_BYTES >> 20)));
    }
    Ok(())
}

impl Loader {
    pub fn root(&mut self, path: &Path, text: &str, session: &mut Session) -> usize {
        let identity = path.canonicalize().unwrap_or_default();
        self.add(identity, path, text, false, session)
    }

    /// A file of the bundled library.
    pub fn library(&mut self, path: &str, session: &mut Session) -> Option<usize> {
        let text = library::text(path)?;
        let known = self.known.get(Path::new(path)).copied();
        Some(known.unwrap_or_else(|| self.add(path.into(), Path::new(path), text, true, session)))
    }

    fn add(&mut self, identity: PathBuf, path: &Path, text: &str, bundled: bool, session: &mut Session) -> usize {
        let file = session.sources.add(path.display().to_string(), text, bundled);
        let parsed = syntax::parse(file, &session.sources.files()[file].text, &mut session.errors);
        if self.known.is_empty() {
            session.sources.loops = parsed.loops;
        }
        self.known.insert(identity, file);
        self.bytes += text.len();
        self.open.push(file);
        let mut imports = Vec::new();
        for item in &parsed.items {
            if let ast::Item::Import { path: relative, span } = item {
                match self.import(path, relative, *span, session) {
                    Ok(import) => imports.push(import),
                    Err(error) => session.errors.push(error),
                }
            }
        }
        self.open.pop();
        self.units.push(Unit { file, items: parsed.items, imports });
        file
    }

    fn import(
        &mut self,
        importer: &Path,
        relative: &str,
        span: Span,
        session: &mut Session,
    ) -> Result<(ast::Name, usize), Diagnostic> {
        let stem = Path::new(relative).file_stem().unwrap_or_default().to_string_lossy();
        if !syntax::is_name(&stem) {
            let message = format!("`{stem}` is not an identifier, so nothing could name this file's items");
            return Err(Diagnostic::new(span, message).help("rename the file"));
        }
        let file = if relative.starts_with("std/") {
            self.library(relative, session).ok_or_else(|| library::missing(relative, span))?
        } else {
            self.import_from_disk(&importer.parent().unwrap_or(importer).join(relative), span, session)?
        };
        if let Some(first) = self.open.iter().position(|&open| open == file) {
            let cycle = self.open[first..].iter().chain([&file]);
            let names: Vec<_> = cycle.map(|&file| session.sources.files()[file].path.as_str()).collect();
            return Err(Diagnostic::new(span, format!("imports form a cycle: {}", names.join(" imports "))));
        }
        Ok((ast::Name { text: stem.into_owned(), span }, file))
    }

    fn import_from_disk(&mut self, path: &Path, span: Span, session: &mut Session) -> Result<usize, Diagnostic> {
        let refuse = |cause: String| Diagnostic::new(span, format!("cannot import `{}`: {cause}", path.display()));
        let identity = path.canonicalize().map_err(|error| refuse(error.to_string()))?;
        if let Some(&file) = self.known.get(&identity) {
            return Ok(file);
        }
        let cause = if !identity.is_file() {
            "it is not a regular file".to_owned()
        } else if self.open.len() > limits::IMPORT_DEPTH {
            format!("imports nest deeper than the limit of {} levels", limits::IMPORT_DEPTH)
        } else if self.known.len() >= limits::FILES || self.bytes >= limits::PROGRAM_BYTES {
            format!(
                "the program has reached the limit of {} files or {} MiB",
                limits::FILES,
                limits::PROGRAM_BYTES >> 20
            )
        } else {
            let text = read(path).map_err(|error| refuse(error.to_string()))?;
            return Ok(self.add(identity, path, &text, false, session));
        };
        Err(refuse(cause))
    }
}
