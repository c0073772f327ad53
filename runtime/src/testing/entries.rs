//! Entry points written as compiled code would be.

use std::sync::atomic::Ordering::Relaxed;

use hetc_abi::call::{Buffer as RawBuffer, Call, Intent};
use hetc_abi::{Array, Bytes, Element, Scalar, Signature};

use super::{parameter, program, signature};
use crate::gpu::mock::{self, INCREMENT, Log, VERIFY};
use crate::{Device, DeviceName, Program};

pub const WORD: Element = Element::Scalar(Scalar::U64);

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
pub(crate) use call;

pub fn words<const N: usize>(start: *const u64) -> [u64; N] {
    unsafe { start.cast::<[u64; N]>().read() }
}

pub fn array(values: &[u64]) -> Array {
    let bytes: Vec<_> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    Array { element: WORD, shape: vec![values.len() as u64], bytes: Bytes::copied(&bytes).unwrap() }
}

pub fn on_mock(program: &Program) -> (Device, Log) {
    let (gpu, log) = mock::gpu(program);
    (Device::new(program, DeviceName::Cuda(0), Some(gpu)), log)
}

/// `f(mut a: u64[n], steps: u64) -> u64`: verifies and increments `a` so many times, and gives `a[0]`.
pub fn stepper() -> Program {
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

pub fn steps(first: u64, count: u64) -> Vec<Array> {
    vec![array(&[first, 0, 5]), Array::scalar(Scalar::U64, count).unwrap()]
}

/// `f(mut a: u64[n], mut b: u64[n]) -> u64[n]`: gives the old `a`, leaves `b + 1` in `a`, and zeros in `b`.
pub unsafe extern "C" fn rotate(call: *mut Call, arguments: *const u64, results: *mut u64) {
    let [a, n, b, _] = words(arguments);
    let old: *mut RawBuffer = call!(call.allocate(8 * n));
    call!(call.swap(a, old));
    call!(call.swap(a, b));
    let address = call!(call.on_device(a, Intent::Update, 0, i64::MAX));
    (0..n as usize).for_each(|index| unsafe { *(address as *mut u64).add(index) += 1 });
    unsafe { results.cast::<[u64; 2]>().write([old as u64, n]) };
}

pub fn two_arrays(first: &str) -> Signature {
    signature(vec![parameter(first, WORD, &["n"]), parameter("mut b", WORD, &["n"])], &[1])
}
