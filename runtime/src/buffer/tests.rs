use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use super::*;
use crate::gpu::mock::{self, CAPACITY, Log};
use crate::testing::{do_nothing, program, signature};

fn gpu() -> (Gpu, Log) {
    mock::gpu(&program(signature(vec![], &[]), do_nothing))
}

fn moved(gpu: &Gpu) -> (u64, u64) {
    (gpu.profile().bytes_to_device, gpu.profile().bytes_to_host)
}

#[test]
fn any_sequence_of_uses_sees_what_a_plain_array_would() {
    let (mut gpu, _) = gpu();
    for seed in 0..2000 {
        let mut generator = SplitMix64::seed_from_u64(seed);
        let mut below = |limit: usize| generator.next_u64() as usize % limit;
        let length = [0, 8, 300, 40_000][below(4)];
        let (mut buffer, mut model, has_gpu) = (Buffer::zeros(length as u64), vec![0; length], below(4) > 0);
        for _ in 0..8 {
            let mut gpu = has_gpu.then_some(&mut gpu);
            if length > 0 && below(2) == 0 {
                for _ in 0..[1, 3, 2 * MAX_PATCHES][below(3)] {
                    let (width, bits) = (1 << below(4), (below(2) * below(usize::MAX)) as u64);
                    let [written, read] = [(); 2].map(|()| below(length.min(32) - width + 1));
                    buffer.write(written as u64, width as u64, bits, gpu.as_deref_mut()).unwrap();
                    model[written..][..width].copy_from_slice(&bits.to_le_bytes()[..width]);
                    let found = buffer.read(read as u64, width as u64, gpu.as_deref_mut());
                    assert_eq!(found, Ok(word(&model[read..][..width])), "seed {seed}");
                }
                continue;
            }
            let intent = [Intent::Read, Intent::Read, Intent::Update, Intent::Overwrite][below(4)];
            let address =
                [Buffer::on_host, Buffer::on_device][below(2)](&mut buffer, intent, gpu.as_deref_mut()).unwrap();
            // The engine holds neighbouring small uploads back until the next command, and this looks without one.
            gpu.into_iter().for_each(|gpu| gpu.synchronize().unwrap());
            let memory = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, length) };
            assert!(intent == Intent::Overwrite || *memory == model, "seed {seed}");
            if intent != Intent::Read {
                model.fill(below(256) as u8);
                memory.copy_from_slice(&model);
            }
        }
        buffer.free(Some(&mut gpu));
    }
}

#[test]
fn zeros_and_a_few_stores_never_travel_as_an_array() {
    let (mut gpu, log) = gpu();
    let mut buffer = Buffer::zeros(1 << 20);
    buffer.write(8, 4, 7, Some(&mut gpu)).unwrap();
    assert_eq!((buffer.read(8, 8, Some(&mut gpu)), buffer.read(16, 8, Some(&mut gpu))), (Ok(7), Ok(0)));
    assert!(log.lock().unwrap().is_empty() && buffer.host.is_none());
    buffer.on_device(Intent::Read, Some(&mut gpu)).unwrap();
    buffer.on_host(Intent::Read, Some(&mut gpu)).unwrap();
    assert_eq!(moved(&gpu), (4, 0));
}

#[test]
fn an_array_moves_only_when_the_other_side_needs_it() {
    let (mut gpu, _) = gpu();
    let mut buffer = Buffer::holding(HostMemory::Owned(Bytes::zeroed(1000).unwrap()));
    let first = buffer.on_device(Intent::Overwrite, Some(&mut gpu)).unwrap();
    buffer.write(0, 2, 9, Some(&mut gpu)).unwrap();
    assert_eq!((buffer.read(0, 1, Some(&mut gpu)), moved(&gpu)), (Ok(9), (2, 1)));
    for _ in 0..2 {
        buffer.on_host(Intent::Read, Some(&mut gpu)).unwrap();
        assert_eq!((buffer.on_device(Intent::Read, Some(&mut gpu)), moved(&gpu)), (Ok(first), (2, 1001)));
    }
    buffer.on_host(Intent::Update, Some(&mut gpu)).unwrap();
    assert_eq!((buffer.on_device(Intent::Update, Some(&mut gpu)), moved(&gpu)), (Ok(first), (1002, 1001)));
}

#[test]
fn device_memory_is_reused_and_given_up_on_a_miss() {
    let (mut gpu, log) = gpu();
    for bytes in [CAPACITY / 2, CAPACITY / 2, CAPACITY / 8, CAPACITY / 8, CAPACITY * 9 / 10] {
        let address = gpu.allocate(bytes).unwrap();
        gpu.free(address, bytes);
    }
    assert_eq!(*log.lock().unwrap(), ["allocate", "free", "allocate", "free", "allocate"]);
    assert_eq!(gpu.allocate(CAPACITY).unwrap_err().exit_status(), 4);
}
