use super::mock::{self, CAPACITY, INCREMENT, VERIFY};
use super::*;
use crate::testing::{do_nothing, program, signature};

fn gpu(transfers: Transfers) -> (Gpu, mock::Log) {
    mock::gpu_with(&program(signature(vec![], &[]), do_nothing), transfers)
}

#[test]
fn a_scalar_that_comes_with_a_failure_is_not_delivered() {
    for transfers in [Transfers::Planned, Transfers::Unified] {
        let (mut gpu, _) = gpu(transfers);
        let (address, mut read) = (gpu.allocate(8).unwrap(), [0; 8]);
        gpu.upload(address, &100u64.to_le_bytes()).unwrap();
        let mut step = || {
            gpu.launch(VERIFY as usize, 1, 1, &[address])?;
            gpu.launch(INCREMENT as usize, 1, 1, &[address, 1])?;
            gpu.download(address, &mut read).map(|()| word(&read))
        };
        assert_eq!(step(), Ok(101));
        assert_eq!(step().unwrap_err().to_string(), "test.het:2:5: too large: 101");
        assert_eq!(gpu.finish(), Ok(()));
    }
}

#[test]
fn managed_memory_never_exceeds_what_the_card_has_free() {
    let (mut gpu, _) = gpu(Transfers::Unified);
    let first = gpu.allocate(CAPACITY / 2).unwrap();
    for bytes in [CAPACITY / 2, u64::MAX] {
        let refusal = gpu.allocate(bytes).unwrap_err();
        assert!(refusal.exit_status() == 4 && refusal.to_string().contains("bytes of managed memory, where"));
    }
    // The pool gives up its block to make room.
    gpu.free(first, CAPACITY / 2);
    assert!(gpu.allocate(CAPACITY / 4 * 3).is_ok());
}

#[test]
fn growing_arrays_leave_few_idle_blocks() {
    let (mut gpu, _) = gpu(Transfers::Planned);
    let sizes = || (16..=32).map(|units| units * (16 << 10));
    for bytes in sizes().chain(sizes()) {
        let address = gpu.allocate(bytes).unwrap();
        gpu.free(address, bytes);
    }
    assert_eq!((gpu.pool.bytes(), gpu.profile.peak_held_bytes - gpu.status_bytes), (512 << 10, 512 << 10));
}
