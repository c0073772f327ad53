//! The ranks of a run.
//!
//! They meet in only one way, by an exchange of parcels. So a rank that fails needs no signal of its own: it joins
//! whichever exchange the others come to next, with its failure for a parcel.

use std::cell::Cell;

use hetc_abi::Failure;

use crate::Result;
use crate::pages::{bytes_of, u64s};

pub trait Transport {
    fn rank(&self) -> usize;
    fn ranks(&self) -> usize;
    /// Sends parcel `r` to rank `r`, and receives what each rank sent here. Every rank calls it, equally often. The
    /// caller keeps the memory of both, whose pages would cost more to take afresh in each round than to fill.
    fn exchange(&self, sent: &mut [Vec<u8>], received: &mut [Vec<u8>]);
}

/// A run in one process.
pub struct Alone;

impl Transport for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn ranks(&self) -> usize {
        1
    }

    fn exchange(&self, sent: &mut [Vec<u8>], received: &mut [Vec<u8>]) {
        sent.swap_with_slice(received);
    }
}

pub struct Team<'a> {
    pub rank: usize,
    pub ranks: usize,
    transport: &'a dyn Transport,
    has_stopped: Cell<bool>,
}

/// A parcel's last byte is this, or the exit status of the failure that it describes.
const SOUND: u8 = 0;

impl<'a> Team<'a> {
    /// Either succeeds on every rank, or gives every rank a failure.
    pub fn run(transport: &'a dyn Transport, work: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let team = Self { rank: transport.rank(), ranks: transport.ranks(), transport, has_stopped: false.into() };
        match work(&team) {
            Ok(()) => team.meet(),
            Err(failure) if team.has_stopped.get() => Err(failure),
            Err(failure) => {
                let mut received = vec![Vec::new(); team.ranks];
                transport.exchange(&mut vec![encode(&failure); team.ranks], &mut received);
                Err(team.open(&mut received).err().unwrap_or(failure))
            }
        }
    }

    pub fn exchange(&self, mut parcels: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let mut received = vec![Vec::new(); self.ranks];
        self.exchange_into(&mut parcels, &mut received).map(|()| received)
    }

    /// Afterwards `sent` has any contents.
    pub fn exchange_into(&self, sent: &mut [Vec<u8>], received: &mut [Vec<u8>]) -> Result<()> {
        sent.iter_mut().for_each(|parcel| parcel.push(SOUND));
        self.transport.exchange(sent, received);
        self.open(received)
    }

    /// Each rank's bytes, in the order of the ranks.
    pub fn share(&self, bytes: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        self.exchange(vec![bytes; self.ranks])
    }

    pub fn share_words(&self, words: &[u64]) -> Result<Vec<u64>> {
        Ok(self.share(bytes_of(words))?.iter().flat_map(|parcel| u64s(parcel)).collect())
    }

    pub fn sum(&self, word: u64) -> Result<u64> {
        Ok(self.share_words(&[word])?.into_iter().sum())
    }

    pub fn max(&self, word: u64) -> Result<u64> {
        Ok(self.share_words(&[word])?.into_iter().fold(0, u64::max))
    }

    pub fn meet(&self) -> Result<()> {
        self.share(Vec::new()).map(drop)
    }

    fn open(&self, parcels: &mut [Vec<u8>]) -> Result<()> {
        for (rank, parcel) in parcels.iter_mut().enumerate() {
            if let Some(status) = parcel.pop().filter(|&status| status != SOUND) {
                self.has_stopped.set(true);
                let place = if self.ranks > 1 { format!(" (on rank {rank})") } else { String::new() };
                return Err(decode(parcel, status, &place));
            }
        }
        Ok(())
    }
}

fn encode(failure: &Failure) -> Vec<u8> {
    let (file, line, column, message) = match failure {
        Failure::BadInput(message) | Failure::Device(message) => ("", 0, 0, message),
        Failure::RunTime { file, line, column, message } => (file.as_str(), *line, *column, message),
    };
    let mut parcel = serde_json::json!([file, line, column, message]).to_string().into_bytes();
    parcel.push(failure.exit_status());
    parcel
}

fn decode(parcel: &[u8], status: u8, place: &str) -> Failure {
    let (file, line, column, message): (String, u32, u32, String) = serde_json::from_slice(parcel).unwrap_or_default();
    let message = message + place;
    match status {
        2 => Failure::BadInput(message),
        3 => Failure::RunTime { file, line, column, message },
        _ => Failure::Device(message),
    }
}
