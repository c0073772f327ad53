//! The numbers by which C names plans, arrays and calls. A stale or made-up one is an error, never a crash.

use std::collections::BTreeMap;
use std::sync::Mutex;

use hetc_abi::Failure;

use crate::plan::{DeviceArray, Loan, Plan, Submitted};
use crate::threads::lock;

pub enum Object {
    Plan(Plan),
    DefaultPlan(Plan),
    Array(DeviceArray),
    Call(Submitted),
    Loan(#[expect(dead_code, reason = "it is held only to be dropped")] Loan),
}

/// How many were ever made, and those that are live.
static TABLE: Mutex<(u64, BTreeMap<u64, Object>)> = Mutex::new((0, BTreeMap::new()));

pub fn insert(object: Object) -> u64 {
    let (made, live) = &mut *lock(&TABLE);
    *made += 1;
    // Each library has its own table, whose address keeps its handles from meaning anything in another's.
    let handle = ((&raw const TABLE as u64) << 16).wrapping_add(*made);
    live.insert(handle, object);
    handle
}

pub fn release(handle: u64) {
    let mut table = lock(&TABLE);
    if matches!(table.1.get(&handle), Some(Object::DefaultPlan(_))) {
        return;
    }
    let object = table.1.remove(&handle);
    drop(table);
    if let Some(Object::Plan(plan)) = object {
        plan.close();
    }
}

pub fn plan(handle: u64) -> Result<Plan, Failure> {
    match lock(&TABLE).1.get(&handle) {
        Some(Object::Plan(plan) | Object::DefaultPlan(plan)) => Ok(plan.clone()),
        _ => Err(gone("plan")),
    }
}

pub fn array(handle: u64) -> Result<DeviceArray, Failure> {
    if let Some(Object::Array(array)) = lock(&TABLE).1.get(&handle) { Ok(array.clone()) } else { Err(gone("array")) }
}

pub fn call(handle: u64) -> Result<Submitted, Failure> {
    if let Some(Object::Call(call)) = lock(&TABLE).1.get(&handle) { Ok(call.clone()) } else { Err(gone("call")) }
}

fn gone(kind: &str) -> Failure {
    Failure::BadInput(format!("the {kind} is closed, or is not this library's"))
}
