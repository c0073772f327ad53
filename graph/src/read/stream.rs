//! A file's contents, unpacked and decoded.
//!
//! Every rank passes over all of them, and parses only its turns. That serves gzip as it does plain text, and gives
//! each line its number.

use std::cell::Cell;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::rc::Rc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use hetc_abi::Failure;

use crate::progress::Progress;
use crate::team::Team;
use crate::{Result, bad};

/// How much is parsed as one piece of work.
pub const CHUNK_BYTES: usize = 1 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub struct Stream<'a> {
    path: &'a Path,
    reader: Box<dyn Read>,
    /// Read, but not yet taken.
    ahead: Vec<u8>,
    /// The file's size is 0 for a pipe.
    file_bytes: u64,
    bytes_read: Rc<Cell<u64>>,
    progress: &'a Progress,
}

struct Counted(File, Rc<Cell<u64>>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&bytes| self.1.set(self.1.get() + bytes as u64))
    }
}

impl<'a> Stream<'a> {
    pub fn open(path: &'a Path, progress: &'a Progress) -> Result<Self> {
        let open = || {
            let (file, bytes_read) = (File::open(path)?, Rc::default());
            let file_bytes = file.metadata()?.len();
            let mut file = BufReader::with_capacity(1 << 16, Counted(file, Rc::clone(&bytes_read)));
            let unpacked: Box<dyn Read> = match file.fill_buf()?.starts_with(&GZIP_MAGIC) {
                true => Box::new(MultiGzDecoder::new(file)),
                false => Box::new(file),
            };
            let reader = Box::new(DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(unpacked));
            Ok(Self { path, reader, ahead: Vec::new(), file_bytes, bytes_read, progress })
        };
        open().map_err(unreadable(path))
    }

    /// At least this many of the bytes to come, unless the file ends first.
    pub fn peek(&mut self, bytes: usize) -> Result<&[u8]> {
        let missing = bytes.saturating_sub(self.ahead.len());
        self.ahead.reserve_exact(missing);
        (&mut self.reader).take(missing as u64).read_to_end(&mut self.ahead).map_err(unreadable(self.path))?;
        self.progress.note(|| match (self.path.display(), self.bytes_read.get()) {
            (path, read) if self.file_bytes == 0 => format!("reading {path}: {} MB", read / 1_000_000),
            (path, read) => format!("reading {path}: {}%", read * 100 / self.file_bytes),
        });
        Ok(&self.ahead)
    }

    pub fn starts_with(&mut self, prefix: &str) -> Result<bool> {
        Ok(self.peek(prefix.len())?.starts_with(prefix.as_bytes()))
    }

    /// Takes bytes that `peek` has shown.
    pub fn take(&mut self, bytes: usize) -> Vec<u8> {
        let rest = self.ahead.split_off(bytes);
        std::mem::replace(&mut self.ahead, rest)
    }

    pub fn fault(&self, problem: impl Display) -> Failure {
        bad(format!("{}: {problem}", self.path.display()))
    }

    pub fn fault_at(&self, line: u64, problem: impl Display) -> Failure {
        bad(format!("{}:{line}: {problem}", self.path.display()))
    }

    pub fn check_all_read_the_same(&self, team: &Team) -> Result<()> {
        let sizes = team.share_words(&[self.bytes_read.get()])?;
        match sizes.iter().position(|&size| size != sizes[0]) {
            None => Ok(()),
            Some(rank) => Err(self.fault(format!(
                "rank 0 read {} bytes and rank {rank} read {}, but every rank needs the whole file",
                sizes[0], sizes[rank]
            ))),
        }
    }
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| bad(format!("cannot read {}: {error}", path.display()))
}
