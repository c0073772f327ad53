//! Calls, with their arguments and results as words.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::sync::Mutex;

use hetc_abi::{Bytes, Failure};

use super::handles::{self, Object};
use super::{give, status_of, text};
use crate::call::refuse;
use crate::layout::word;
use crate::threads::lock;
use crate::{Input, Plan, Value, host};

const HOST: u64 = 0;

/// The results that callers hold, by address.
static RESULTS: Mutex<BTreeMap<usize, Bytes>> = Mutex::new(BTreeMap::new());

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_plan_call(
    plan: u64,
    entry: usize,
    arguments: *const u64,
    keeps_results: c_int,
    results: *mut u64,
) -> c_int {
    status_of(|| {
        let (plan, inputs) = unsafe { inputs(plan, entry, arguments) }?;
        let (outputs, mut words) = (&plan.program().entries()[entry].results, Vec::new());
        for (output, value) in outputs.iter().zip(plan.call(entry, inputs, keeps_results != 0)?) {
            match value {
                Value::Kept(array) => words.push(handles::insert(Object::Array(array))),
                Value::Host(array) if output.is_by_value() => words.push(word(&array.bytes)),
                Value::Host(array) => {
                    let address = array.bytes.address() as usize;
                    words.push(address as u64);
                    words.extend(array.shape);
                    lock(&RESULTS).insert(address, array.bytes);
                }
            }
        }
        words.into_iter().enumerate().for_each(|(index, word)| unsafe { results.add(index).write(word) });
        Ok(())
    })
}

/// Ignores any address but a result's, null included.
#[unsafe(no_mangle)]
pub extern "C" fn hetc_free(result: *mut c_void) {
    let bytes = lock(&RESULTS).remove(&(result as usize));
    bytes.into_iter().for_each(host::release);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_plan_submit(
    plan: u64,
    entry: usize,
    arguments: *const u64,
    results: *mut u64,
    call: *mut u64,
) -> c_int {
    status_of(|| unsafe {
        let (plan, inputs) = inputs(plan, entry, arguments)?;
        let (arrays, submitted) = plan.submit(entry, inputs)?;
        for (index, array) in arrays.into_iter().enumerate() {
            results.add(index).write(handles::insert(Object::Array(array)));
        }
        if call.is_null() { Ok(()) } else { give(call, || handles::insert(Object::Call(submitted))) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_call_is_done(call: u64, is_done: *mut c_int) -> c_int {
    status_of(|| handles::call(call).and_then(|call| unsafe { give(is_done, || call.is_done().into()) }))
}

#[unsafe(no_mangle)]
pub extern "C" fn hetc_call_wait(call: u64) -> c_int {
    status_of(|| handles::call(call)?.wait())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_plan_warm_up(plan: u64, entry: usize, arguments: *const u64) -> c_int {
    status_of(|| unsafe { inputs(plan, entry, arguments) }.and_then(|(plan, inputs)| plan.warm_up(entry, inputs)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_plan_keep_fastest(
    plan: u64,
    entry: usize,
    arguments: *const u64,
    candidates: *const c_char,
) -> c_int {
    status_of(|| {
        let ((plan, inputs), list) = unsafe { (inputs(plan, entry, arguments)?, text(candidates)) };
        let names: Vec<_> = list.split_terminator(';').collect();
        plan.keep_fastest(entry, inputs, (!candidates.is_null()).then_some(&names))
    })
}

unsafe fn inputs<'a>(plan: u64, entry: usize, mut words: *const u64) -> Result<(Plan, Vec<Input<'a>>), Failure> {
    let plan = handles::plan(plan)?;
    let mut next = || unsafe {
        words = words.add(1);
        words.sub(1).read()
    };
    let parameters = &plan.signature(entry)?.parameters;
    let mut inputs = Vec::with_capacity(parameters.len());
    for parameter in parameters {
        inputs.push(match next() {
            bits if parameter.is_by_value() => Input::scalar(bits),
            HOST => unsafe { Input::at(next(), parameter.sizes.iter().map(|_| next()).collect()) },
            _ => Input::array(&handles::array(next()).map_err(|failure| refuse(parameter, failure.to_string()))?),
        });
    }
    Ok((plan, inputs))
}
