//! Makes a plan's calls, at once or from its queue.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hetc_abi::{Array, Failure, Output, Scalar, Signature};

use super::input::Operand;
use super::queue::{Job, Outcome, Submitted};
use super::{DeviceArray, Input, Plan};
use crate::buffer::HostMemory;
use crate::call::{Argument, Few, Invocation, Memory, Passed, Resident, both_mutable, refuse, separate};
use crate::{Device, host};

pub enum Value {
    Host(Array),
    Kept(DeviceArray),
}

impl Plan {
    /// Gives the results on the host. With `keeps_results`, all but the scalars stay on the device.
    pub fn call(&self, entry: usize, inputs: Vec<Input>, keeps_results: bool) -> Result<Vec<Value>, Failure> {
        let signature = self.signature(entry)?;
        let mut operands = self.operands(signature, inputs)?;
        self.0.queue.drain();
        if !keeps_results {
            let is_bound = uses_arrays(&operands);
            return Ok(self.call_to_host(entry, operands, is_bound)?.into_iter().map(Value::Host).collect());
        }
        let arrays = self.name_results(signature);
        self.on_device(|device| {
            let mut invocation = self.start(device, entry, &mut operands)?;
            let outcome = invocation.run().and_then(|()| invocation.keep_results(numbers(&arrays)));
            invocation.count(&self.0.profile).and(outcome)
        })?;
        let value = |(output, array): (&Output, DeviceArray)| match output.is_by_value() {
            true => array.to_host().map(Value::Host),
            false => Ok(Value::Kept(array)),
        };
        signature.results.iter().zip(arrays).map(value).collect()
    }

    /// Queues a call. Host memory is copied first. Later calls can take its results at once.
    pub fn submit(&self, entry: usize, inputs: Vec<Input>) -> Result<(Vec<DeviceArray>, Submitted), Failure> {
        let signature = self.signature(entry)?;
        let mut operands = self.operands(signature, inputs)?;
        for (parameter, operand) in signature.parameters.iter().zip(&mut operands) {
            match operand {
                Operand::Host(_) if parameter.mutable => {
                    return Err(refuse(parameter, "it is `mut`, so a submitted call needs it on the plan".into()));
                }
                Operand::Host(argument) if argument.home.is_some() => **argument = argument.try_clone()?,
                _ => {}
            }
        }
        let results = self.name_results(signature);
        Ok((results.to_vec(), self.enqueue(Job { entry, operands, results })?))
    }

    /// Runs a submitted call as far as the GPU's queue. A failure spoils the arrays that it should have written.
    pub(super) fn run_job(&self, job: &mut Job, record: &Arc<Outcome>) -> Result<(), Failure> {
        let (signature, Job { entry, operands, results }) = (self.signature(job.entry)?, job);
        self.on_device(|device| {
            let outcome = match &mut self.start(device, *entry, operands) {
                Ok(invocation) => {
                    let outcome = invocation.run_ahead().and_then(|()| invocation.keep_results(numbers(results)));
                    invocation.count(&self.0.profile).and(outcome)
                }
                Err(failure) => Err(failure.clone()),
            };
            let Err(failure) = &outcome else { return Ok(()) };
            let mut memory = self.memory(device)?;
            let mutable = signature.parameters.iter().zip(&*operands).filter(|(parameter, _)| parameter.mutable);
            for array in mutable.filter_map(|(_, operand)| operand.array()) {
                match failure {
                    // Arguments are refused before anything is written.
                    Failure::BadInput(_) => array.note_refusal(record),
                    _ => memory.resident(array.number())?.0.failure = Some(failure.clone()),
                }
            }
            for number in numbers(results) {
                let (residents, gpu) = memory.residents();
                if let Some(made) = residents.insert(number, Resident::failed(failure.clone())) {
                    made.storage.free(gpu);
                }
            }
            outcome
        })
    }

    /// Waits for what `run_job` left in the GPU's queue.
    pub(super) fn finish_jobs(&self) -> Result<(), Failure> {
        self.on_device(|device| self.memory(device)?.gpu().map_or(Ok(()), |gpu| gpu.synchronize()))
    }

    /// Unless the call `is_bound` to the side that has the plan's arrays, it uses none, and `auto` may choose.
    pub(super) fn call_to_host(
        &self,
        entry: usize,
        mut operands: Few<Operand>,
        is_bound: bool,
    ) -> Result<Vec<Array>, Failure> {
        let outcome = self.on_device(|device| {
            if is_bound {
                let mut invocation = self.start(device, entry, &mut operands)?;
                let outcome = invocation.run().and_then(|()| invocation.take_results());
                return invocation.count(&self.0.profile).and(outcome);
            }
            let mut arguments = operands.into_iter().map(Operand::into_argument).collect::<Result<Vec<_>, _>>()?;
            separate(device.program.entry(entry).0, arguments.iter_mut().map(Some))?;
            let (results, mut invocation) = device.invoke(entry, arguments, self.0.is_timed.load(Relaxed))?;
            invocation.count(&self.0.profile).map(|()| results)
        });
        self.tidy();
        outcome
    }

    fn name_results(&self, signature: &Signature) -> Few<DeviceArray> {
        signature.results.iter().map(|output| self.name_array(&output.element, output.rank, true)).collect()
    }

    /// The call takes the host's memory out of the operands.
    fn start<'a>(&self, device: &'a Device, entry: usize, operands: &mut [Operand]) -> Result<Invocation<'a>, Failure> {
        let ((signature, _), mut memory) = (device.program.entry(entry), self.memory(device)?);
        let (mut passed, mut places) = (Few::with_capacity(operands.len()), Few::new());
        for (parameter, operand) in signature.parameters.iter().zip(operands) {
            let Operand::Array(array) = operand else {
                passed.push(match std::mem::replace(operand, Operand::Scalar(Scalar::Bool, 0)) {
                    Operand::Scalar(_, bits) => Passed::Scalar(bits),
                    Operand::Host(argument) => Passed::Host(argument),
                    Operand::Array(array) => Passed::Resident(array.number()),
                });
                continue;
            };
            let (resident, gpu) = memory.resident(array.number())?;
            resident.check().and(resident.reclaim(gpu))?;
            passed.push(match resident.shared_host() {
                Some(home) => Passed::Host(Argument::borrowing(parameter, resident.shape.clone(), home)?.into()),
                None => {
                    places.push(Place {
                        index: passed.len(),
                        number: array.number(),
                        shared: resident.shared_device(),
                    });
                    Passed::Resident(array.number())
                }
            });
        }
        separate(signature, passed.iter_mut().map(Passed::on_host))?;
        separate_residents(signature, &places, &mut passed, &mut memory)?;
        Invocation::with(memory, entry, passed, self.0.is_timed.load(Relaxed))
    }
}

/// A resident array among a call's arguments.
struct Place {
    index: usize,
    number: u64,
    shared: Option<Range<u64>>,
}

impl Place {
    fn overlaps(&self, other: &Self) -> bool {
        let shared = self.shared.as_ref().zip(other.shared.as_ref());
        self.number == other.number || shared.is_some_and(|(one, two)| one.start < two.end && two.start < one.end)
    }
}

/// As [`separate`], for arrays on the device.
fn separate_residents(
    signature: &Signature,
    places: &[Place],
    passed: &mut [Passed],
    memory: &mut Memory,
) -> Result<(), Failure> {
    let parameter = |place: &Place| &signature.parameters[place.index];
    for place in places {
        let mut writers = places.iter().filter(|other| other.index != place.index && parameter(other).mutable);
        let Some(writer) = writers.find(|writer| writer.overlaps(place)) else { continue };
        if parameter(place).mutable {
            return Err(both_mutable(parameter(writer), parameter(place)));
        }
        let (resident, gpu) = memory.resident(place.number)?;
        let mut copy = host::allocate(resident.length, false)?;
        resident.read(&mut copy, gpu)?;
        let (element, shape) = (parameter(place).element.clone(), resident.shape.clone());
        let argument = Argument { element, shape, memory: HostMemory::Owned(copy), home: None };
        passed[place.index] = Passed::Host(argument.into());
    }
    Ok(())
}

pub fn uses_arrays(operands: &[Operand]) -> bool {
    operands.iter().any(|operand| operand.array().is_some())
}

fn numbers(arrays: &[DeviceArray]) -> impl Iterator<Item = u64> {
    arrays.iter().map(DeviceArray::number)
}
