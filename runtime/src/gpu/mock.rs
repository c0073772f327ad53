//! A GPU for tests. Its memory is the host's, starts as rubbish, and is checked on every copy.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use hetc_abi::call::{ring, status};
use hetc_abi::{Bytes, Failure};

use super::Gpu;
use super::driver::{Command, Driver, Launch, ManagedMemory, Mark, Peers};
use crate::testing::{CHECK, LINE};
use crate::{Program, Transfers};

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
    pinned: Vec<Bytes>,
    printer: Option<JoinHandle<()>>,
    log: Log,
}

/// The log starts after the status block is ready.
pub fn gpu(program: &Program) -> (Gpu, Log) {
    gpu_with(program, Transfers::Planned)
}

pub fn gpu_with(program: &Program, transfers: Transfers) -> (Gpu, Log) {
    let mock = Mock::default();
    let log = mock.log.clone();
    let gpu = Gpu::new(Box::new(mock), program, transfers).unwrap();
    log.lock().unwrap().clear();
    (gpu, log)
}

impl Mock {
    fn note(&self, call: &'static str) -> Result<(), Failure> {
        self.log.lock().unwrap().push(call);
        Ok(())
    }

    fn launch(&mut self, launch: &Launch) -> Result<(), Failure> {
        let status = launch.status;
        match (launch.kernel as u64, &launch.words[..]) {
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
        self.memory(address, bytes as usize).fill(0);
        Ok(Some((address as usize, address)))
    }

    fn pin(&mut self, bytes: usize) -> Result<usize, Failure> {
        Ok(self.pinned.push_mut(Bytes::zeroed(bytes as u64)?).address() as usize)
    }

    fn queue(&mut self, command: &Command) -> Result<(), Failure> {
        let pinned = |start: usize, bytes| unsafe { std::slice::from_raw_parts_mut(start as *mut u8, bytes) };
        match *command {
            Command::Zero { address, bytes } => {
                self.memory(address, bytes as usize).fill(0);
                self.note("zero")
            }
            Command::Upload(it) => {
                self.memory(it.address, it.bytes).copy_from_slice(pinned(it.pinned, it.bytes));
                self.note("upload")
            }
            Command::Download(it) => {
                pinned(it.pinned, it.bytes).copy_from_slice(self.memory(it.address, it.bytes));
                self.note("download")
            }
            Command::Launch(ref launch) => self.launch(launch),
        }
    }

    fn wait(&mut self) -> Result<(), Failure> {
        self.printer.take().into_iter().for_each(|printer| printer.join().unwrap());
        Ok(())
    }

    fn signal(&mut self, _: usize) -> Result<(), Failure> {
        Ok(())
    }

    fn wait_for(&mut self, _: usize) -> Result<(), Failure> {
        self.wait()
    }

    fn has_happened(&mut self, _: usize) -> Result<bool, Failure> {
        Ok(self.printer.as_ref().is_none_or(JoinHandle::is_finished))
    }

    fn stamp(&mut self, _: usize) -> Result<(), Failure> {
        Ok(())
    }

    /// Each command takes a second.
    fn read_stamps(&mut self, count: usize) -> Result<Vec<f64>, Failure> {
        Ok((0..count).map(|stamp| stamp as f64).collect())
    }

    fn peers(&mut self) -> Option<&mut dyn Peers> {
        Some(self)
    }

    fn managed_memory(&mut self) -> Option<&mut dyn ManagedMemory> {
        Some(self)
    }

    fn mark(&mut self, mark: Mark) -> Result<(), Failure> {
        self.note(["start", "end"][mark as usize])
    }

    fn seconds_between_marks(&mut self) -> Result<f64, Failure> {
        Ok(1.0)
    }
}

impl Peers for Mock {
    fn identity(&self) -> usize {
        0
    }

    fn pull(&mut self, target: u64, _: usize, source: u64, bytes: u64) -> Result<(), Failure> {
        let source = unsafe { std::slice::from_raw_parts(source as *const u8, bytes as usize) };
        self.memory(target, source.len()).copy_from_slice(source);
        self.note("pull")
    }
}

/// As on a real card, managed memory is neither refused nor counted before it is used.
impl ManagedMemory for Mock {
    fn free_bytes(&mut self) -> Result<u64, Failure> {
        Ok(CAPACITY)
    }

    fn allocate_managed(&mut self, bytes: u64) -> Result<u64, Failure> {
        let block = Bytes::zeroed(bytes)?;
        let address = block.address() as u64;
        self.blocks.insert(address, block);
        self.note("allocate").map(|()| address)
    }
}
