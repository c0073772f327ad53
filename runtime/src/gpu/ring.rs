//! The host's end of [`hetc_abi::call::ring`].

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hetc_abi::call::ring::{CONSUMED, FIRST_RECORD, MESSAGE, RECORDS, STAMP, VALUES};
use hetc_abi::{Failure, Message};

use super::driver::Driver;
use super::engine::Engine;

/// Tickets count on from call to call, as the status block's do.
pub struct Ring {
    start: usize,
    record_words: u64,
    consumed: u64,
}

impl Ring {
    /// The ring, which must not outlive the driver, and its address on the GPU, if the driver can map one.
    pub fn new(driver: &mut dyn Driver, values: u64) -> Result<Option<(Self, u64)>, Failure> {
        let record_words = VALUES + values;
        let mapped = driver.map(8 * (FIRST_RECORD + RECORDS * record_words))?;
        Ok(mapped.map(|(start, address)| (Self { start, record_words, consumed: 0 }, address)))
    }

    /// Hands the kernels' lines to `print` until the queue is empty.
    pub fn drain(
        &mut self,
        engine: &mut Engine,
        messages: &[Message],
        mut print: impl FnMut(&str),
    ) -> Result<(), Failure> {
        engine.start_draining()?;
        loop {
            // Asked first: once it holds, the ring has every line that remains.
            let has_ended = engine.has_drained()?;
            let lines: String = (0..RECORDS).map_while(|_| self.next_line(messages)).collect();
            self.word(CONSUMED).store(self.consumed, Release);
            print(&lines);
            if has_ended {
                return Ok(());
            }
            if lines.is_empty() {
                std::thread::yield_now();
            }
        }
    }

    fn next_line(&mut self, messages: &[Message]) -> Option<String> {
        let record = FIRST_RECORD + self.consumed % RECORDS * self.record_words;
        if self.word(record + STAMP).load(Acquire) != self.consumed + 1 {
            return None;
        }
        self.consumed += 1;
        let values: Vec<_> = (VALUES..self.record_words).map(|at| self.word(record + at).load(Relaxed)).collect();
        let message = messages.get(self.word(record + MESSAGE).load(Relaxed) as usize);
        Some(message.map(|message| message.render(&values) + "\n").unwrap_or_default())
    }

    fn word(&self, index: u64) -> &AtomicU64 {
        // SAFETY: every index is within what `new` mapped, and the driver that owns it is alive.
        unsafe { &*(self.start as *const AtomicU64).add(index as usize) }
    }
}

#[cfg(test)]
mod tests {
    use super::RECORDS;
    use crate::gpu::driver::Launch;
    use crate::gpu::mock;
    use crate::testing::{do_nothing, program, signature};

    #[test]
    fn no_line_is_lost_when_kernels_outrun_the_ring() {
        let program = program(signature(vec![], &[]), do_nothing);
        let (mut gpu, _) = mock::gpu(&program);
        for lines in [3, 3 * RECORDS + 1, 0, RECORDS] {
            let (mut printed, messages) = (String::new(), &program.metadata().messages);
            gpu.engine
                .launch(Launch {
                    kernel: mock::PRINT as usize,
                    groups: 1,
                    threads: 1,
                    status: gpu.status,
                    words: vec![lines],
                })
                .unwrap();
            gpu.ring.as_mut().unwrap().drain(&mut gpu.engine, messages, |text| printed += text).unwrap();
            assert_eq!(printed, (0..lines).map(|line| format!("line {line}\n")).collect::<String>());
        }
    }
}
