//! The engine on the [`Model`], against the same commands run one by one.

use std::sync::{Arc, Mutex, MutexGuard};

use super::model::{Counts, Dice, MIX, Model, REPORT, kernels, mix};
use super::*;
use crate::layout::word;
use crate::profile::Activity;
use crate::testing::{do_nothing, metadata, raw_program, signature};

const STATUS: usize = 0;
const LASTING: usize = 64 << 10;
const OVERLAPPED: usize = (1 << 20) + 24;

/// Every download is compared with what it should hold.
struct Twins {
    engine: Engine,
    counts: Arc<Mutex<Counts>>,
    addresses: Vec<u64>,
    expected: Vec<Vec<u8>>,
}

impl Twins {
    /// The blocks with these sizes are numbered from one.
    fn new(seed: u64, sizes: &[usize]) -> Self {
        let metadata = hetc_abi::Metadata { kernels: kernels(), ..metadata(signature(vec![], &[])) };
        let program = unsafe { Program::from_raw(raw_program(&metadata, do_nothing)) }.unwrap();
        let (model, counts) = Model::new(seed);
        let mut engine = Engine::new(Box::new(model), &program).unwrap();
        let expected: Vec<_> = [8].iter().chain(sizes).map(|&bytes| vec![0; bytes]).collect();
        let addresses = expected.iter().map(|block| engine.allocate(block.len() as u64).unwrap()).collect();
        Self { engine, counts, addresses, expected }
    }

    fn launch(&mut self, kernel: usize, target: usize, source: usize, salt: u64) {
        let [old, read, status] = [target, source, STATUS].map(|block| word(&self.expected[block][..8]));
        self.expected[target][..8].copy_from_slice(&mix(old, read, status, salt).to_le_bytes());
        if kernel == REPORT {
            self.expected[STATUS].copy_from_slice(&mix(status, 0, 0, salt).to_le_bytes());
        }
        let words = vec![self.addresses[target], self.addresses[source], salt];
        self.engine.launch(Launch { kernel, groups: 1, threads: 1, status: self.addresses[STATUS], words }).unwrap();
    }

    fn zero(&mut self, block: usize, bytes: usize) {
        self.expected[block][..bytes].fill(0);
        self.engine.zero(self.addresses[block], bytes as u64).unwrap();
    }

    fn upload(&mut self, block: usize, offset: usize, bytes: usize, salt: u8) {
        let part = &mut self.expected[block][offset..][..bytes];
        // The length is prime, so no two chunks are alike.
        part.chunks_mut(4093).zip(0u8..=255).for_each(|(piece, index)| piece.fill(index ^ salt));
        part.iter_mut().rev().step_by(4093).zip(0usize..).for_each(|(byte, index)| *byte = salt ^ (index / 7) as u8);
        self.engine.upload(self.addresses[block] + offset as u64, part).unwrap();
    }

    fn check(&mut self, parts: &[(usize, usize)]) {
        let mut targets: Vec<_> = parts.iter().map(|&(_, bytes)| vec![0xab; bytes]).collect();
        let requests = parts.iter().zip(&mut targets).map(|(part, target)| (self.addresses[part.0], &mut target[..]));
        self.engine.download(&mut requests.collect::<Vec<_>>()).unwrap();
        for (&(block, bytes), target) in parts.iter().zip(targets) {
            assert!(target == self.expected[block][..bytes], "block {block} differs");
        }
    }

    fn check_all(&mut self) {
        (0..self.expected.len()).for_each(|block| self.check(&[(block, self.expected[block].len())]));
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap()
    }

    fn act_at_random(&mut self, dice: &mut Dice) {
        let [block, other, third] = [(); 3].map(|()| 1 + dice.below(self.expected.len() - 1));
        let (salt, length) = (dice.below(1 << 30) as u64, self.expected[block].len());
        let bytes = if dice.below(2) == 0 { length } else { 8 };
        match dice.below(100) {
            0..60 => self.launch(MIX, block, other, salt),
            60..63 => self.launch(REPORT, block, other, salt),
            63..67 => self.zero(block, 8),
            67..81 => self.upload(block, 0, bytes, salt as u8),
            81..85 => (0..8).for_each(|offset| self.upload(block, offset, 1, salt as u8 ^ offset as u8)),
            85..91 => self.check(&[(block, bytes)]),
            91..93 => self.check(&[(STATUS, 8), (block, 8)]),
            93 => self.engine.mark(Mark::End).unwrap(),
            94 => self.engine.wait().unwrap(),
            _ => {
                let (mut pair, has_steps, strays) = ([block, other], dice.below(2), dice.below(400));
                for step in 0..dice.below(300) {
                    self.launch(MIX, pair[0], if step == strays { third } else { pair[1] }, (step * has_steps) as u64);
                    (0..salt % 2).for_each(|_| self.zero(third, 4));
                    pair.reverse();
                }
            }
        }
    }
}

#[test]
fn random_programs_act_as_if_they_ran_in_order() {
    let (mut streams, mut replays, mut revisions) = (0, 0, 0);
    for seed in 0..60 {
        let sizes = [64, 64, SMALL_COPY, LASTING, LASTING, LASTING, LASTING, LASTING, OVERLAPPED, OVERLAPPED];
        let (mut twins, mut dice) = (Twins::new(seed, &sizes), Dice::new(!seed));
        twins.engine.set_timed(seed % 8 == 0);
        (0..400).for_each(|_| twins.act_at_random(&mut dice));
        twins.check_all();
        let counts = twins.counts();
        streams = streams.max(counts.used_streams.len());
        (replays, revisions) = (replays + counts.replays, revisions + counts.revisions);
    }
    assert!(streams == streams::STREAMS && replays > 0 && revisions > 0);
}

#[test]
fn a_chain_keeps_to_one_stream_and_independent_kernels_do_not() {
    let mut twins = Twins::new(0, &[LASTING; 4]);
    (0..10).for_each(|step| twins.launch(MIX, 1 + step % 2, 2 - step % 2, 0));
    assert_eq!(twins.counts().used_streams.len(), 1);
    twins.launch(MIX, 3, 4, 0);
    let counts = twins.counts();
    assert_eq!((counts.used_streams.len(), counts.follows), (2, 0));
}

#[test]
fn a_large_upload_waits_only_for_kernels_that_use_its_block() {
    let mut twins = Twins::new(0, &[OVERLAPPED; 3]);
    twins.launch(MIX, 1, 2, 0);
    twins.upload(3, 0, OVERLAPPED, 1);
    assert_eq!(twins.counts().follows, 0);
    twins.upload(2, 0, OVERLAPPED, 2);
    assert_eq!(twins.counts().follows, 1);
    assert_eq!(twins.counts().waits, 0);
    twins.check_all();
}

#[test]
fn copies_longer_than_the_ring_or_the_arena_arrive_whole() {
    let long = (40 << 20) + 3;
    let mut twins = Twins::new(0, &[long, LASTING]);
    // The ring grows meanwhile.
    for salt in 0..4 {
        twins.upload(1, salt, long - salt, salt as u8);
        twins.check_all();
    }
    (0..40u8).for_each(|round| twins.upload(2, usize::from(round % 2) * SMALL_COPY, SMALL_COPY - 1, round));
    (0..400).for_each(|index| twins.upload(1, 1000 * index, 1000, index as u8));
    twins.check_all();
}

#[test]
fn downloads_that_lag_get_the_bytes_from_before_later_commands() {
    let long = (9 << 20) + 3;
    for seed in 0..12 {
        let mut twins = Twins::new(seed, &[long; 3]);
        (1..3).for_each(|block| twins.upload(block, 0, long, block as u8));
        twins.launch(MIX, 2, 1, seed);
        let (old, mut targets) = (twins.expected.clone(), [vec![0; long], vec![0; long]]);
        unsafe { twins.engine.let_downloads_lag() };
        let waits = twins.counts().waits;
        for (block, target) in (1..).zip(&mut targets) {
            twins.engine.download(&mut [(twins.addresses[block], target)]).unwrap();
        }
        assert!(twins.counts().waits == waits && targets[0] != old[1]);
        match seed % 6 {
            0 => twins.launch(MIX, 2, 1, 0),
            1 => twins.zero(2, long),
            2 => {
                twins.engine.upload(twins.addresses[3], &targets[1]).unwrap();
                twins.expected[3].clone_from(&old[2]);
            }
            case => twins.upload(case as usize - 2, 0, long, 9),
        }
        twins.upload(2, long - 8, 8, 7);
        twins.engine.catch_up().unwrap();
        assert!(targets == old[1..3]);
        twins.check_all();
    }
}

#[test]
fn neighbouring_small_copies_share_a_transfer_and_small_reads_a_wait() {
    let mut twins = Twins::new(0, &[800]);
    (0..100).for_each(|index| twins.upload(1, 8 * index, 8, index as u8));
    twins.check(&[(STATUS, 8), (1, 800)]);
    let counts = twins.counts();
    assert_eq!((counts.uploads, counts.waits), (2, 1));
}

#[test]
fn a_loop_that_swaps_is_recorded_once_and_never_revised() {
    let mut twins = Twins::new(0, &[8, 8]);
    for _ in 0..3 {
        (0..2000).for_each(|step| twins.launch(MIX, 1 + step % 2, 2 - step % 2, 7));
        twins.check_all();
    }
    let counts = twins.counts();
    assert!(counts.graphs == 1 && counts.replays > 150 && counts.revisions == 0);
}

#[test]
fn a_short_loop_or_one_that_reads_back_is_not_recorded() {
    let mut twins = Twins::new(0, &[8, 8]);
    (0..200).for_each(|step| twins.launch(MIX, 1, 2, step));
    for step in 0..1000 {
        twins.check(&[(1, 8)]);
        twins.launch(MIX, 1, 2, step);
    }
    assert_eq!(twins.counts().graphs, 0);
}

#[test]
fn steps_that_recur_between_reads_are_replayed_whatever_strays() {
    let (mut twins, mut dice) = (Twins::new(0, &[8; 4]), Dice::new(1));
    for step in 0..200 {
        let (strays, length) = (dice.below(1000), if step % 16 == 15 { dice.below(100) } else { 100 });
        for at in 0..length {
            // The kernels have no period, and every third has a word of the step's own.
            let kernel = if at.count_ones() % 2 == 0 || at == strays { MIX } else { REPORT };
            twins.launch(kernel, 1 + at % 4, 1 + at % 3, if at % 3 == 0 { step } else { 0 });
        }
        twins.check(&[(STATUS, 8), (1, 8), (2, 8), (3, 8), (4, 8)]);
    }
    let counts = twins.counts();
    assert!(counts.graphs == 3 && counts.replays > 450 && counts.revisions < 12 * counts.replays);
}

#[test]
fn timing_sees_every_command_and_seldom_waits() {
    let mut twins = Twins::new(0, &[LASTING, 8]);
    twins.engine.set_timed(true);
    twins.upload(2, 0, 8, 1);
    (0..5000).for_each(|step| twins.launch(MIX, 1, 1, step));
    let timeline = twins.engine.take_timeline().unwrap();
    let totals: Vec<_> = timeline.totals().map(|(what, it)| (what, it.count, it.seconds, it.bytes)).collect();
    assert_eq!(totals, [(Activity::Kernel(MIX), 5000, 5000.0, 5000 * LASTING as u64), (Activity::Upload, 1, 1.0, 8)]);
    assert!(twins.counts().waits < 10);
    twins.check_all();
}
