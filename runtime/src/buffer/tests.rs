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

fn supplied(length: u64) -> Buffer {
    Buffer::holding(HostMemory::Owned(Bytes::zeroed(length).unwrap()))
}

#[test]
fn any_sequence_of_uses_sees_what_a_plain_array_would() {
    let (mut gpu, _) = gpu();
    for seed in 0..1500 {
        let mut generator = SplitMix64::seed_from_u64(seed);
        let mut below = |limit: usize| generator.next_u64() as usize % limit;
        let (length, has_gpu) = ([0, 8, 300, 40_000][below(4)], below(4) > 0);
        let mut buffer = [Buffer::zeros, supplied][below(2)](length as u64);
        // Many short ranges break the buffer into more spans than it keeps.
        let (steps, longest) = if seed % 30 == 0 { (4 * MAX_SPANS, 8) } else { (12, length + 2) };
        let mut model = vec![0; length];
        for _ in 0..steps {
            let (side, start) = ([Side::Host, Side::Device][below(2)], below(2) * below(length + 2));
            let (end, mut gpu) = (start + below(longest), has_gpu.then_some(&mut gpu));
            if below(16) == 0 {
                buffer.leave_device(gpu);
                continue;
            }
            let intent = [Intent::Read, Intent::Read, Intent::Update, Intent::Overwrite][below(4)];
            let address = buffer.ready(side, intent, start as u64..end as u64, gpu.as_deref_mut()).unwrap();
            // The engine holds neighbouring small uploads back until the next command, and this looks without one.
            gpu.into_iter().for_each(|gpu| gpu.synchronize().unwrap());
            let range = start.min(length)..end.min(length);
            let memory = &mut unsafe { std::slice::from_raw_parts_mut(address as *mut u8, length) }[range.clone()];
            assert!(intent == Intent::Overwrite || *memory == model[range.clone()], "seed {seed}");
            if intent != Intent::Read {
                memory.fill(below(256) as u8);
                model[range].copy_from_slice(memory);
            }
            assert!(buffer.spans.count() <= MAX_SPANS + 2, "seed {seed}");
        }
        let bytes = buffer.take_bytes(Some(length as u64), has_gpu.then_some(&mut gpu)).unwrap();
        assert!(*bytes == *model, "seed {seed}");
        buffer.free(Some(&mut gpu));
    }
}

#[test]
fn a_byte_moves_exactly_when_a_side_reads_what_the_other_wrote() {
    const LENGTH: usize = 64;
    let (mut gpu, _) = gpu();
    let mut expected = [0; 2];
    for seed in 0..500 {
        let mut generator = SplitMix64::seed_from_u64(seed);
        let mut below = |limit: usize| generator.next_u64() as usize % limit;
        // For each byte, the side that would have to copy it.
        let (mut buffer, mut lacking) = (Buffer::zeros(LENGTH as u64), [None; LENGTH]);
        for _ in 0..16 {
            let (side, start) = ([Side::Host, Side::Device][below(2)], below(LENGTH));
            let (intent, end) = ([Intent::Read, Intent::Update, Intent::Overwrite][below(3)], start + below(LENGTH));
            buffer.ready(side, intent, start as u64..end as u64, Some(&mut gpu)).unwrap();
            for byte in &mut lacking[start..end.min(LENGTH)] {
                let was_lacking = byte.take_if(|it| *it == side).is_some();
                expected[side as usize] += u64::from(was_lacking && intent != Intent::Overwrite);
                *byte = if intent == Intent::Read { *byte } else { Some(side.other()) };
            }
            assert_eq!(moved(&gpu), (expected[1], expected[0]), "seed {seed}");
            assert_eq!(buffer.is_away(), lacking.contains(&Some(Side::Host)), "seed {seed}");
        }
        buffer.free(Some(&mut gpu));
    }
}

#[test]
fn windows_on_two_gpus_see_what_a_plain_array_would() {
    const LENGTH: u64 = 96;
    let ((mut first, log), (second, _)) = (gpu(), gpu());
    first.group.others.push(second);
    for seed in 0..300 {
        let mut generator = SplitMix64::seed_from_u64(seed);
        let mut below = |limit: u64| generator.next_u64() % limit;
        let (mut buffer, mut model) = ([Buffer::zeros, supplied][below(2) as usize](LENGTH), [0; LENGTH as usize]);
        for round in 0..24 {
            let (index, start) = (below(2) as usize, below(2) * below(LENGTH));
            let range = start..LENGTH - below(2) * below(LENGTH - start);
            let idle = buffer.surplus_window(index).or_else(|| buffer.own_windows().nth(below(16) as usize));
            idle.iter().for_each(|window| buffer.evict(window, &mut first).unwrap());
            let window = buffer.reuse_window(index, &range, true, round).unwrap_or_else(|| {
                let address = first.member(index).allocate(range.end - start).unwrap();
                buffer.add_window(index, range.clone(), address, round)
            });
            buffer.fill(window.holder, range.clone(), Some(&mut first)).unwrap();
            first.synchronize().unwrap();
            let memory =
                unsafe { std::slice::from_raw_parts_mut(window.address as *mut u8, (range.end - start) as usize) };
            assert!(*memory == model[indices(range.clone())], "seed {seed}");
            if below(2) == 0 {
                memory.fill(below(256) as u8);
                model[indices(range.clone())].copy_from_slice(memory);
                buffer.mark_written(window.holder, range);
            }
        }
        assert!(*buffer.take_bytes(Some(LENGTH), Some(&mut first)).unwrap() == model, "seed {seed}");
        buffer.free(Some(&mut first));
    }
    assert!(log.lock().unwrap().contains(&"pull") && first.profile().bytes_between_devices > 0);
}

#[test]
fn endless_small_copies_give_way_to_one_large_one() {
    let (mut gpu, _) = gpu();
    let mut buffer = supplied(1 << 20);
    // Backwards, or the engine would join them itself.
    for start in (0..1 << 14).rev().map(|piece| piece * 64) {
        buffer.ready(Side::Device, Intent::Read, start..start + 64, Some(&mut gpu)).unwrap();
    }
    assert_eq!((gpu.profile().transfers_to_device, moved(&gpu)), (PATIENCE + 1, (1 << 20, 0)));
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
