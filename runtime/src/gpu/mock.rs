//! A GPU for tests. Its memory is the host's, starts as rubbish, and is checked on every copy.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use hetc_abi::call::{ring, status};
use hetc_abi::{Bytes, Failure};

use super::{Driver, Gpu, Mark};
use crate::Program;
use crate::testing::{CHECK, LINE};

/// Takes an address and a count, and adds one to so many words.
pub const INCREMENT: u64 = 0;
/// Takes an address, and fails if the word there is above 100.
pub const VERIFY: u64 = 1;
/// Takes a count, and prints so many lines from a thread of its own.
pub const PRINT: u64 = 2;

pub const CAPACITY: u64 = 400 << 20;

/// The name of each driver call that allocates or queues something.
pub type Log = Arc<Mutex<Vec<&'static str>>>;

#[derive(Default)]
struct Mock {
    blocks: BTreeMap<u64, Bytes>,
    printer: Option<JoinHandle<()>>,
    log: Log,
}

/// The log starts after the status block is ready.
pub fn gpu(program: &Program) -> (Gpu, Log) {
    let mock = Mock::default();
    let log = mock.log.clone();
    let gpu = Gpu::new(Box::new(mock), program).unwrap();
    log.lock().unwrap().clear();
    (gpu, log)
}

impl Mock {
    fn note(&self, call: &'static str) -> Result<(), Failure> {
        self.log.lock().unwrap().push(call);
        Ok(())
    }

    fn memory(&mut self, address: u64, length: usize) -> &mut [u8] {
        let (start, block) = self.blocks.range_mut(..=address).next_back().unwrap();
        &mut block[(address - start) as usize..][..length]
    }
}

fn word(address: u64, index: u64) -> &'static AtomicU64 {
    unsafe { &*(address as *const AtomicU64).add(index as usize) }
}

fn print(status: u64, lines: u64) {
    let start = word(status, status::RING).load(SeqCst);
    for line in 0..lines {
        let ticket = word(status, status::PRINTED).fetch_add(1, SeqCst);
        while ticket - word(start, ring::CONSUMED).load(SeqCst) >= ring::RECORDS {
            thread::yield_now();
        }
        let record = ring::FIRST_RECORD + ticket % ring::RECORDS * (ring::VALUES + 1);
        for (field, value) in [(ring::MESSAGE, LINE), (ring::VALUES, line), (ring::STAMP, ticket + 1)] {
            word(start, record + field).store(value, SeqCst);
        }
    }
}

impl Driver for Mock {
    fn processors(&self) -> u64 {
        4
    }

    fn allocate(&mut self, bytes: u64) -> Result<u64, Failure> {
        if self.blocks.values().map(|block| block.len() as u64).sum::<u64>() + bytes > CAPACITY {
            return Err(Failure::Device("out of device memory".into()));
        }
        let mut block = Bytes::zeroed(bytes)?;
        block.iter_mut().take(1 << 16).for_each(|byte| *byte = 0xab);
        let address = block.address() as u64;
        self.blocks.insert(address, block);
        self.note("allocate").map(|()| address)
    }

    fn free(&mut self, address: u64) -> Result<(), Failure> {
        self.blocks.remove(&address).unwrap();
        self.note("free")
    }

    fn map(&mut self, bytes: u64) -> Result<Option<(usize, u64)>, Failure> {
        let address = self.allocate(bytes)?;
        self.zero(address, bytes).map(|()| Some((address as usize, address)))
    }

    fn zero(&mut self, address: u64, bytes: u64) -> Result<(), Failure> {
        self.memory(address, bytes as usize).fill(0);
        self.note("zero")
    }

    fn upload(&mut self, address: u64, source: &[u8]) -> Result<(), Failure> {
        self.memory(address, source.len()).copy_from_slice(source);
        self.note("upload")
    }

    fn download(&mut self, address: u64, target: &mut [u8]) -> Result<(), Failure> {
        target.copy_from_slice(self.memory(address, target.len()));
        self.note("download")
    }

    fn launch(&mut self, kernel: usize, _: u64, _: u64, status: u64, words: &[u64]) -> Result<(), Failure> {
        match (kernel as u64, words) {
            _ if word(status, status::FAILED).load(SeqCst) != 0 => {}
            (INCREMENT, &[address, count]) => (0..count).for_each(|at| _ = word(address, at).fetch_add(1, SeqCst)),
            (VERIFY, &[address]) if word(address, 0).load(SeqCst) > 100 => {
                word(status, status::FAILED).store(CHECK + 1, SeqCst);
                word(status, status::VALUES).store(word(address, 0).load(SeqCst), SeqCst);
            }
            (PRINT, &[lines]) => self.printer = Some(thread::spawn(move || print(status, lines))),
            _ => {}
        }
        self.note("launch")
    }

    fn is_idle(&mut self) -> Result<bool, Failure> {
        Ok(self.printer.as_ref().is_none_or(JoinHandle::is_finished))
    }

    fn wait(&mut self) -> Result<(), Failure> {
        self.printer.take().into_iter().for_each(|printer| printer.join().unwrap());
        Ok(())
    }

    fn mark(&mut self, mark: Mark) -> Result<(), Failure> {
        self.note(["start", "end"][mark as usize])
    }

    fn seconds_between_marks(&mut self) -> Result<f64, Failure> {
        Ok(1.0)
    }
}
