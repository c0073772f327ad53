//! The host's end of [`hetc_abi::call::log`].

use hetc_abi::call::{log, status};
use hetc_abi::{Failure, Message};

use super::engine::Engine;
use crate::layout::word;

/// What the records take of the status block.
pub const BYTES: u64 = 64 << 20;

pub struct Log {
    counter: u64,
    first_record: u64,
    record_bytes: u64,
}

impl Log {
    /// The status block has room for so many `values`, and then for [`BYTES`].
    pub fn new(engine: &mut Engine, block: u64, values: u64) -> Result<Self, Failure> {
        let log = Self {
            counter: block + 8 * status::PRINTED,
            first_record: block + 8 * (status::VALUES + values),
            record_bytes: 8 * (log::VALUES + values),
        };
        engine.upload(block + 8 * status::LOG_RECORDS, &log.capacity().to_le_bytes())?;
        Ok(log)
    }

    /// Waits for the queue, and takes the lines that its kernels printed.
    pub fn drain(&self, engine: &mut Engine, messages: &[Message]) -> Result<String, Failure> {
        let (mut count, capacity) = ([0; 8], self.capacity());
        engine.download(&mut [(self.counter, &mut count)])?;
        let count = word(&count);
        if count == 0 {
            return Ok(String::new());
        }
        engine.zero(self.counter, 8)?;
        let mut records = vec![0; (count.min(capacity) * self.record_bytes) as usize];
        engine.download(&mut [(self.first_record, &mut records)])?;
        let line = |record: &[u8]| {
            let words: Vec<_> = record.chunks(8).map(word).collect();
            Some(messages.get(words[log::MESSAGE as usize] as usize)?.render(&words[log::VALUES as usize..]) + "\n")
        };
        let mut lines: String = records.chunks(self.record_bytes as usize).filter_map(line).collect();
        if count > capacity {
            lines += &format!("warning: one kernel can print {capacity} lines on this device; the rest were dropped\n");
        }
        Ok(lines)
    }

    fn capacity(&self) -> u64 {
        BYTES / self.record_bytes
    }
}
