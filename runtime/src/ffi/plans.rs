//! Opening, moving and asking a plan.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::{c_char, c_int};
use std::sync::Mutex;

use hetc_abi::call;

use super::handles::{self, Object};
use super::{answer, give, status_of, text};
use crate::threads::lock;
use crate::{Plan, Program};

/// CUDA's legacy default stream, as DLPack numbers it. Any would do: a call on shared memory waits for the context.
const PRODUCERS_STREAM: u64 = 1;

/// Each program's default plan, by the program's address.
static DEFAULTS: Mutex<BTreeMap<usize, u64>> = Mutex::new(BTreeMap::new());

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_plan_open(
    program: *const call::Program,
    devices: *const c_char,
    memory_limit: u64,
    plan: *mut u64,
) -> c_int {
    status_of(|| unsafe {
        let opened = Plan::open(&Program::from_raw(program)?, &text(devices), limit(memory_limit))?;
        give(plan, || handles::insert(Object::Plan(opened)))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_plan_default(program: *const call::Program, plan: *mut u64) -> c_int {
    status_of(|| unsafe {
        let handle = match lock(&DEFAULTS).entry(program as usize) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => {
                *place.insert(handles::insert(Object::DefaultPlan(Plan::automatic(&Program::from_raw(program)?))))
            }
        };
        give(plan, || handle)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_plan_move(plan: u64, devices: *const c_char) -> c_int {
    status_of(|| handles::plan(plan)?.move_to(&unsafe { text(devices) }))
}

#[unsafe(no_mangle)]
pub extern "C" fn hetc_plan_limit_memory(plan: u64, bytes: u64) -> c_int {
    status_of(|| handles::plan(plan)?.limit_memory(limit(bytes)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_plan_device(plan: u64, devices: *mut *const c_char) -> c_int {
    status_of(|| unsafe { answer(devices, &handles::plan(plan)?.device()?) })
}

#[unsafe(no_mangle)]
pub extern "C" fn hetc_plan_wait(plan: u64) -> c_int {
    status_of(|| handles::plan(plan)?.wait())
}

#[unsafe(no_mangle)]
pub extern "C" fn hetc_plan_time_kernels(plan: u64, is_timed: c_int) -> c_int {
    status_of(|| handles::plan(plan)?.time_kernels(is_timed != 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_plan_take_profile(plan: u64, json: *mut *const c_char) -> c_int {
    status_of(|| {
        let profile = serde_json::to_string(&handles::plan(plan)?.take_profile()?).unwrap_or_default();
        unsafe { answer(json, &profile) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_plan_stream(plan: u64, stream: *mut u64) -> c_int {
    status_of(|| handles::plan(plan).and_then(|_| unsafe { give(stream, || PRODUCERS_STREAM) }))
}

fn limit(bytes: u64) -> Option<u64> {
    Some(bytes).filter(|&bytes| bytes != 0)
}
