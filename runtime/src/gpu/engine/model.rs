//! A driver that is as unkind as the contract allows: commands run late, and streams take turns at random.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use hetc_abi::{Bytes, Failure, Kernel, KernelParameter};
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use super::streams::STREAMS;
use crate::gpu::driver::{Command, Driver, Graphs, Launch, ManyStreams, Mark};

/// The kernel that [`mix`] describes, and one that also folds its salt into the status block.
pub const MIX: usize = 0;
pub const REPORT: usize = 1;

pub struct Dice(Xoshiro256PlusPlus);

#[derive(Default)]
pub struct Counts {
    pub used_streams: HashSet<usize>,
    pub follows: usize,
    pub uploads: usize,
    pub waits: usize,
    pub graphs: usize,
    pub revisions: usize,
    pub replays: usize,
}

pub struct Model {
    dice: Dice,
    blocks: BTreeMap<u64, Bytes>,
    streams: [VecDeque<Step>; STREAMS],
    selected: usize,
    /// Each event's latest ticket, and whether each ticket has come up.
    events: HashMap<usize, usize>,
    tickets: Vec<bool>,
    graphs: Vec<Vec<Command>>,
    counts: Arc<Mutex<Counts>>,
}

enum Step {
    Run(Command),
    Signal(usize),
    Follow(usize),
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.0.next_u64() % limit as u64) as usize
    }
}

/// Each takes a target, a source and a salt.
pub fn kernels() -> Vec<Kernel> {
    let [target, source] = [true, false].map(|is_written| KernelParameter::Buffer { is_written });
    let parameters = vec![target, source, KernelParameter::Scalar { bytes: 8 }];
    [false, true].map(|can_fail| Kernel { can_fail, parameters: parameters.clone(), ..Kernel::default() }).to_vec()
}

/// What a kernel makes of its target's first word. No two such steps commute.
pub fn mix(old: u64, source: u64, status: u64, salt: u64) -> u64 {
    [source, status, salt].into_iter().fold(old, |all, word| (all ^ word).wrapping_mul(0x9e37_79b9).rotate_left(23) ^ 1)
}

impl Model {
    pub fn new(seed: u64) -> (Self, Arc<Mutex<Counts>>) {
        let (blocks, streams, events, tickets, graphs, counts) = Default::default();
        let model = Self { dice: Dice::new(seed), blocks, streams, selected: 0, events, tickets, graphs, counts };
        let counts = model.counts.clone();
        (model, counts)
    }

    fn push(&mut self, step: Step) -> Result<(), Failure> {
        self.streams[self.selected].push_back(step);
        Ok(())
    }

    /// One stream is favoured throughout, so that some commands run very early and others very late.
    fn run_until(&mut self, is_enough: impl Fn(&Self) -> bool) {
        let favourite = self.dice.below(STREAMS);
        while !is_enough(self) {
            let is_free = |&stream: &usize| match self.streams[stream].front() {
                Some(&Step::Follow(ticket)) => self.tickets[ticket],
                step => step.is_some(),
            };
            let free: Vec<_> = (0..STREAMS).filter(is_free).collect();
            assert!(!free.is_empty(), "the streams wait for each other");
            let stream = if free.contains(&favourite) { favourite } else { free[self.dice.below(free.len())] };
            match self.streams[stream].pop_front() {
                Some(Step::Run(command)) => self.run(command),
                Some(Step::Signal(ticket)) => self.tickets[ticket] = true,
                _ => {}
            }
        }
    }

    fn run(&mut self, command: Command) {
        match command {
            Command::Zero { address, bytes } => self.memory(address, bytes as usize).fill(0),
            Command::Upload(it) => self.copy(it.pinned as u64, it.address, it.bytes),
            Command::Download(it) => self.copy(it.address, it.pinned as u64, it.bytes),
            Command::Launch(Launch { kernel, status, words, .. }) => {
                let [old, source, state] =
                    [words[0], words[1], status].map(|at| crate::layout::word(self.memory(at, 8)));
                self.memory(words[0], 8).copy_from_slice(&mix(old, source, state, words[2]).to_le_bytes());
                if kernel == REPORT {
                    self.memory(status, 8).copy_from_slice(&mix(state, 0, 0, words[2]).to_le_bytes());
                }
            }
        }
    }

    fn copy(&mut self, from: u64, to: u64, bytes: usize) {
        let contents = self.memory(from, bytes).to_vec();
        self.memory(to, bytes).copy_from_slice(&contents);
    }

    fn memory(&mut self, address: u64, length: usize) -> &mut [u8] {
        let (start, block) = self.blocks.range_mut(..=address).next_back().unwrap();
        &mut block[(address - start) as usize..][..length]
    }
}

impl Driver for Model {
    fn processors(&self) -> u64 {
        4
    }

    fn allocate(&mut self, bytes: u64) -> Result<u64, Failure> {
        let block = Bytes::zeroed(bytes)?;
        let address = block.address() as u64;
        self.blocks.insert(address, block);
        Ok(address)
    }

    fn free(&mut self, address: u64) -> Result<(), Failure> {
        assert!(self.streams.iter().flatten().all(|step| !matches!(step, Step::Run(_))));
        self.blocks.remove(&address).unwrap();
        Ok(())
    }

    fn pin(&mut self, bytes: usize) -> Result<usize, Failure> {
        self.allocate(bytes as u64).map(|address| address as usize)
    }

    fn queue(&mut self, command: &Command) -> Result<(), Failure> {
        let mut counts = self.counts.lock().unwrap();
        counts.used_streams.insert(self.selected);
        counts.uploads += usize::from(matches!(command, Command::Upload(_)));
        drop(counts);
        self.push(Step::Run(command.clone()))
    }

    fn wait(&mut self) -> Result<(), Failure> {
        self.counts.lock().unwrap().waits += 1;
        self.run_until(|model| model.streams[model.selected].is_empty());
        Ok(())
    }

    fn signal(&mut self, event: usize) -> Result<(), Failure> {
        self.events.insert(event, self.tickets.len());
        self.tickets.push(false);
        self.push(Step::Signal(self.events[&event]))
    }

    fn wait_for(&mut self, event: usize) -> Result<(), Failure> {
        self.run_until(|model| model.tickets[model.events[&event]]);
        Ok(())
    }

    fn mark(&mut self, _: Mark) -> Result<(), Failure> {
        Ok(())
    }

    fn seconds_between_marks(&mut self) -> Result<f64, Failure> {
        Ok(0.0)
    }

    fn stamp(&mut self, stamp: usize) -> Result<(), Failure> {
        assert!(stamp < crate::gpu::driver::STAMPS);
        Ok(())
    }

    /// Each command takes a second.
    fn read_stamps(&mut self, count: usize) -> Result<Vec<f64>, Failure> {
        Ok((0..count).map(|stamp| stamp as f64).collect())
    }

    fn streams(&mut self) -> Option<&mut dyn ManyStreams> {
        Some(self)
    }

    fn graphs(&mut self) -> Option<&mut dyn Graphs> {
        Some(self)
    }
}

impl ManyStreams for Model {
    fn select(&mut self, stream: usize) -> Result<(), Failure> {
        self.selected = stream;
        Ok(())
    }

    fn follow(&mut self, event: usize) -> Result<(), Failure> {
        self.counts.lock().unwrap().follows += 1;
        self.push(Step::Follow(self.events[&event]))
    }
}

impl Graphs for Model {
    /// So that no test depends on this machine's speed.
    fn launch_bound_seconds(&self) -> f64 {
        f64::INFINITY
    }

    fn record(&mut self, commands: &[Command]) -> Result<(), Failure> {
        self.counts.lock().unwrap().graphs += 1;
        self.graphs.push(commands.to_vec());
        Ok(())
    }

    fn revise(&mut self, graph: usize, position: usize, launch: &Launch) -> Result<(), Failure> {
        self.counts.lock().unwrap().revisions += 1;
        let Command::Launch(old) = &mut self.graphs[graph][position] else { panic!("only a launch has words") };
        old.words.clone_from(&launch.words);
        Ok(())
    }

    fn replay(&mut self, graph: usize) -> Result<(), Failure> {
        self.counts.lock().unwrap().replays += 1;
        self.streams[self.selected].extend(self.graphs[graph].iter().cloned().map(Step::Run));
        Ok(())
    }
}
