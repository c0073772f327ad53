//! Entry points written as compiled code would be, on the CPU and on the mock GPU.

use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hetc_abi::call::{Buffer as RawBuffer, Intent};
use hetc_abi::{Bytes, Scalar};

use super::*;
use crate::ffi::{hetc_call, hetc_error, hetc_free, hetc_use_device};
use crate::gpu::mock::{self, INCREMENT, Log, VERIFY};
use crate::testing::{CHECK, do_nothing, metadata, parameter, program, raw_program, signature};
use crate::{DeviceName, Program};

const WORD: Element = Element::Scalar(Scalar::U64);

/// Calls a function of the runtime, and returns as compiled code does if the call has failed.
macro_rules! call {
    ($call:ident.$function:ident($($argument:expr),*)) => {{
        let result = unsafe { ((*$call).$function)($call, $($argument as _),*) };
        if unsafe { (*$call).failed.load(Relaxed) } != 0 {
            return;
        }
        result
    }};
}

fn words<const N: usize>(start: *const u64) -> [u64; N] {
    unsafe { start.cast::<[u64; N]>().read() }
}

fn array(values: &[u64]) -> Array {
    let bytes: Vec<_> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    Array { element: WORD, shape: vec![values.len() as u64], bytes: Bytes::copied(&bytes).unwrap() }
}

fn on_mock(program: &Program) -> (Device, Log) {
    let (gpu, log) = mock::gpu(program);
    (Device::new(program, DeviceName::Cuda(0), Some(gpu)), log)
}

/// `f(mut a: u64[n], steps: u64) -> u64`: verifies and increments `a` so many times, and gives `a[0]`.
fn stepper() -> Program {
    unsafe extern "C" fn entry(call: *mut Call, arguments: *const u64, results: *mut u64) {
        let [a, n, steps] = words(arguments);
        for _ in 0..steps {
            let launch = [call!(call.on_device(a, Intent::Update, 0, i64::MAX)), n];
            call!(call.dispatch(VERIFY, 1, 1, launch.as_ptr(), 1));
            call!(call.dispatch(INCREMENT, 1, 1, launch.as_ptr(), 2));
        }
        let [first] = words(call!(call.on_host(a, Intent::Read, 0, 8)) as *const u64);
        unsafe { *results = first };
    }
    program(signature(vec![parameter("mut a", WORD, &["n"]), parameter("steps", WORD, &[])], &[0]), entry)
}

fn steps(first: u64, count: u64) -> Vec<Array> {
    vec![array(&[first, 0, 5]), Array::scalar(Scalar::U64, count).unwrap()]
}

/// `f(mut a: u64[n], mut b: u64[n]) -> u64[n]`: gives the old `a`, leaves `b + 1` in `a`, and zeros in `b`.
unsafe extern "C" fn rotate(call: *mut Call, arguments: *const u64, results: *mut u64) {
    let [a, n, b, _] = words(arguments);
    let old: *mut RawBuffer = call!(call.allocate(8 * n));
    call!(call.swap(a, old));
    call!(call.swap(a, b));
    let address = call!(call.on_device(a, Intent::Update, 0, i64::MAX));
    (0..n as usize).for_each(|index| unsafe { *(address as *mut u64).add(index) += 1 });
    unsafe { results.cast::<[u64; 2]>().write([old as u64, n]) };
}

fn two_arrays(first: &str) -> Signature {
    signature(vec![parameter(first, WORD, &["n"]), parameter("mut b", WORD, &["n"])], &[1])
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
    assert!(Invocation::new(&device, "f", arguments, false).unwrap().run_timed().unwrap() >= 1.0);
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
        let words = [a.as_mut_ptr() as u64, 2, b.as_mut_ptr() as u64, 2];
        let arguments = unsafe { borrow_arguments(&program.entries()[0], words.as_ptr()) }.unwrap();
        let mut invocation = Invocation::new(&device, "f", arguments, false).unwrap();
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
fn the_c_interface_checks_addresses_and_hands_results_over() {
    let program = raw_program(&metadata(two_arrays("mut a")), rotate);
    let (mut memory, mut results) = ([1u64, 2, 10, 20], [0; 2]);
    let start = memory.as_mut_ptr() as u64;
    let error = || unsafe { CStr::from_ptr(hetc_error()) }.to_str().unwrap();
    let mut call =
        |a, n| unsafe { hetc_call(program, c"f".as_ptr(), [a, n, start + 16, 2].as_ptr(), results.as_mut_ptr()) };
    assert_eq!(unsafe { [c"cpu", c"gpu"].map(|name| hetc_use_device(program, name.as_ptr())) }, [0, 2]);
    assert_eq!((call(0, 2), error()), (2, "argument `a`: its address is null"));
    assert_eq!((call(start + 1, 2), error()), (2, "argument `a`: its address is not a multiple of 8"));
    assert_eq!((call(start, u64::MAX), error()), (2, "argument `a`: the sizes [-1] are negative or too large"));
    assert_eq!((call(start + 8, 2), error()), (2, "argument `b`: it overlaps `a`, and both are `mut`"));
    assert_eq!((call(start, 2), error()), (0, ""));
    assert_eq!((memory, words(results[0] as *const u64), results[1]), ([11, 21, 0, 0], [1, 2], 2));
    [results[0] as *mut _, ptr::null_mut()].into_iter().for_each(|result| hetc_free(result));
}

#[test]
fn an_input_that_overlaps_a_mut_argument_keeps_its_value() {
    let mut memory = [1u64, 2];
    let words = [memory.as_mut_ptr() as u64, 2].repeat(2);
    let arguments = unsafe { borrow_arguments(&two_arrays("a"), words.as_ptr()) }.unwrap();
    unsafe { *(words[0] as *mut u64) = 9 };
    assert_eq!([0, 1].map(|index| arguments[index].memory.bytes()[0]), [1, 9]);
}
