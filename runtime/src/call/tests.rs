//! Calls on the CPU and on the mock GPU.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hetc_abi::Scalar;
use hetc_abi::call::Intent;

use super::*;
use crate::testing::entries::{WORD, array, call, on_mock, rotate, stepper, steps, two_arrays, words};
use crate::testing::{CHECK, do_nothing, metadata, parameter, program, raw_program, signature};
use crate::{DeviceName, Program};

fn borrow(signature: &Signature, addresses: [*mut u64; 2]) -> Vec<Argument> {
    let at = |(parameter, address)| unsafe { Argument::at(parameter, address as u64, vec![2]) }.unwrap();
    let mut arguments: Vec<_> = signature.parameters.iter().zip(addresses).map(at).collect();
    separate(signature, arguments.iter_mut().map(Some)).unwrap();
    arguments
}

#[test]
fn a_loop_of_kernels_moves_its_array_once_each_way() {
    let (device, log) = on_mock(&stepper());
    for _ in 0..2 {
        let (results, profile) = device.call_with("f", steps(1, 50), false).unwrap();
        assert_eq!(results, [Array::scalar(Scalar::U64, 51).unwrap(), array(&[51, 50, 55])]);
        assert_eq!((profile.kernel_launches, profile.transfers_to_device, profile.bytes_to_device), (100, 1, 24));
        // The status, the scalar, and the rest of the array.
        assert_eq!((profile.transfers_to_host, profile.bytes_to_host), (3, 8 + 8 + 16));
    }
    assert_eq!(log.lock().unwrap().iter().filter(|&&call| call == "allocate").count(), 1);
}

#[test]
fn a_failed_kernel_stops_an_endless_loop_and_leaves_the_device_usable() {
    let (device, _) = on_mock(&stepper());
    for count in [5, u64::MAX] {
        assert_eq!(device.call("f", steps(99, count)).unwrap_err().to_string(), "test.het:2:5: too large: 101");
        assert_eq!(device.call("f", steps(1, 1)).unwrap()[1], array(&[2, 1, 6]));
    }
}

#[test]
fn the_stopwatch_leaves_out_uploads_and_the_final_reads() {
    let (device, log) = on_mock(&stepper());
    let arguments = steps(1, 1).into_iter().map(Argument::from).collect();
    assert!(Invocation::new(&device, 0, arguments, false).unwrap().run_timed().unwrap() >= 1.0);
    let expected =
        ["allocate", "upload", "allocate", "zero", "start", "launch", "launch", "end", "download", "download"];
    assert_eq!(*log.lock().unwrap(), expected);
}

#[test]
fn swapped_arguments_end_in_their_callers_memory() {
    let program = program(two_arrays("mut a"), rotate);
    for device in [Device::open(&program, DeviceName::Cpu).unwrap(), on_mock(&program).0] {
        let owned = device.call("f", vec![array(&[1, 2]), array(&[10, 20])]).unwrap();
        assert_eq!(owned, [array(&[1, 2]), array(&[11, 21]), array(&[0, 0])]);
        let (mut a, mut b) = ([1u64, 2], [10u64, 20]);
        let arguments = borrow(&program.entries()[0], [a.as_mut_ptr(), b.as_mut_ptr()]);
        let mut invocation = Invocation::new(&device, 0, arguments, false).unwrap();
        invocation.run().unwrap();
        assert_eq!(invocation.take_results().unwrap(), [array(&[1, 2])]);
        drop(invocation);
        assert_eq!((a, b), ([11, 21], [0, 0]));
        assert_eq!(device.call("f", vec![array(&[]), array(&[])]).unwrap(), [(); 3].map(|()| array(&[])));
    }
}

#[test]
fn workers_get_clean_scratch_and_report_failures() {
    unsafe extern "C" fn worker(call: *mut Call, arguments: *const u64, chunk: u64) {
        let [total] = words(arguments);
        let scratch = call!(call.scratch(100 << (chunk % 14), true)) as *mut u64;
        unsafe { (*(total as *const AtomicU64)).fetch_add(scratch.add(9).replace(7) + chunk, Relaxed) };
        if chunk == 500 {
            call!(call.fail(CHECK, &raw const chunk));
        }
        call!(call.release(scratch));
    }
    unsafe extern "C" fn entry(call: *mut Call, arguments: *const u64, results: *mut u64) {
        let total = results as u64;
        call!(call.fork(worker, 0, &raw const total, words::<1>(arguments)[0]));
    }
    let program = program(signature(vec![parameter("chunks", WORD, &[])], &[0]), entry);
    let device = Device::open(&program, DeviceName::Cpu).unwrap();
    let run = |chunks| device.call_with("f", vec![Array::scalar(Scalar::U64, chunks).unwrap()], true);
    assert_eq!(run(1000).unwrap_err().to_string(), "test.het:2:5: too large: 500");
    let (results, profile) = run(100).unwrap();
    assert_eq!((word(&results[0].bytes), profile.kernel_launches, profile.bytes_to_device), (4950, 1, 0));
}

#[test]
fn too_much_memory_is_a_device_error() {
    unsafe extern "C" fn entry(call: *mut Call, _: *const u64, _: *mut u64) {
        let buffer = call!(call.allocate(1u64 << 62));
        call!(call.on_device(buffer, Intent::Update, 0, i64::MAX));
    }
    let program = program(signature(vec![], &[]), entry);
    let failure = |device: Device| device.call("f", vec![]).unwrap_err().to_string();
    assert!(failure(Device::open(&program, DeviceName::Cpu).unwrap()).starts_with("out of host memory"));
    assert!(failure(on_mock(&program).0).starts_with("out of device memory"));
}

#[test]
fn programs_that_cannot_run_here_are_refused_by_name() {
    let mut metadata = metadata(signature(vec![], &[]));
    metadata.targets = vec![hetc_abi::Target::Ptx];
    let raw = raw_program(&metadata, do_nothing);
    let refusal = |raw: &hetc_abi::call::Program, device: &str| {
        let opened = unsafe { Program::from_raw(raw) }.and_then(|it| Device::open(&it, device.parse().unwrap()));
        opened.err().filter(|failure| failure.exit_status() == 4).unwrap().to_string()
    };
    assert!(refusal(raw, "cpu").contains("without the `cpu` target"));
    assert!(refusal(raw, "vulkan:1").contains("without the `spirv` target"));
    assert!(refusal(raw, "cuda:999").contains("CUDA"));
    raw.version += 1;
    assert!(refusal(raw, "cpu").contains("compile it again"));
    if cfg!(target_arch = "x86_64") {
        // No processor has both.
        metadata.cpu_features = vec![vec!["+tbm".into(), "avx512f".into()]];
        assert!(refusal(raw_program(&metadata, do_nothing), "cpu").contains("needs a processor with"));
    }
}

#[test]
fn an_input_that_overlaps_a_mut_argument_keeps_its_value() {
    let mut memory = [1u64, 2];
    let address = memory.as_mut_ptr();
    let arguments = borrow(&two_arrays("a"), [address; 2]);
    unsafe { *address = 9 };
    assert_eq!([0, 1].map(|index| arguments[index].memory.bytes()[0]), [1, 9]);
}
