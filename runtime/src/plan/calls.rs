//! Makes a plan's calls, at once or from its queue.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hetc_abi::{Array, Failure, Output, Signature};

use super::input::Operand;
use super::queue::{Job, Outcome, Submitted};
use super::{DeviceArray, Input, Plan};
use crate::buffer::HostMemory;
use crate::call::{Argument, Invocation, Memory, Passed, Resident, both_mutable, refuse, separate};
use crate::threads::lock;
use crate::{Device, host};

pub enum Value {
    Host(Array),
    Kept(DeviceArray),
}

impl Plan {
    /// Gives the results on the host. With `keeps_results`, all but the scalars stay on the device.
    pub fn call(&self, entry: usize, inputs: Vec<Input>, keeps_results: bool) -> Result<Vec<Value>, Failure> {
        let signature = self.signature(entry)?;
        let operands = self.operands(signature, inputs)?;
        self.0.queue.drain();
        if !keeps_results {
            let is_bound = uses_arrays(&operands);
            return Ok(self.call_to_host(entry, operands, is_bound)?.into_iter().map(Value::Host).collect());
        }
        let arrays = self.name_results(signature);
        self.on_device(|device| {
            let mut invocation = self.start(device, entry, operands)?;
            let outcome = invocation.run().and_then(|()| invocation.keep_results(numbers(&arrays)));
            self.count(&mut invocation).and(outcome)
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
                Operand::Host(argument) if argument.home.is_some() => *argument = argument.try_clone()?,
                _ => {}
            }
        }
        let results = self.name_results(signature);
        Ok((results.clone(), self.enqueue(Job { entry, operands, results })?))
    }

    /// Runs a submitted call as far as the GPU's queue. A failure spoils the arrays that it should have written.
    pub(super) fn run_job(&self, Job { entry, operands, results }: Job, record: &Arc<Outcome>) -> Result<(), Failure> {
        let signature = self.signature(entry)?;
        let mutable = signature.parameters.iter().zip(&operands).filter(|(parameter, _)| parameter.mutable);
        let written: Vec<_> = mutable.filter_map(|(_, operand)| operand.array().cloned()).collect();
        self.on_device(|device| {
            let outcome = self.start(device, entry, operands).and_then(|mut invocation| {
                let outcome = invocation.run_ahead().and_then(|()| invocation.keep_results(numbers(&results)));
                self.count(&mut invocation).and(outcome)
            });
            let Err(failure) = &outcome else { return Ok(()) };
            let mut memory = self.memory(device)?;
            for array in &written {
                match failure {
                    // Arguments are refused before anything is written.
                    Failure::BadInput(_) => array.note_refusal(record),
                    _ => memory.resident(array.number())?.0.failure = Some(failure.clone()),
                }
            }
            for number in numbers(&results) {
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
        operands: Vec<Operand>,
        is_bound: bool,
    ) -> Result<Vec<Array>, Failure> {
        let outcome = self.on_device(|device| {
            if is_bound {
                let mut invocation = self.start(device, entry, operands)?;
                let outcome = invocation.run().and_then(|()| invocation.take_results());
                return self.count(&mut invocation).and(outcome);
            }
            let mut arguments = operands.into_iter().map(Operand::into_argument).collect::<Result<Vec<_>, _>>()?;
            separate(device.program.entry(entry).0, arguments.iter_mut().map(Some))?;
            let (results, mut invocation) = device.invoke(entry, arguments, self.0.is_timed.load(Relaxed))?;
            self.count(&mut invocation).map(|()| results)
        });
        self.tidy();
        outcome
    }

    fn name_results(&self, signature: &Signature) -> Vec<DeviceArray> {
        signature.results.iter().map(|output| self.name_array(&output.element, output.rank, true)).collect()
    }

    fn count(&self, invocation: &mut Invocation) -> Result<(), Failure> {
        let profile = invocation.profile()?;
        lock(&self.0.profile).add(&profile);
        Ok(())
    }

    fn start<'a>(&self, device: &'a Device, entry: usize, operands: Vec<Operand>) -> Result<Invocation<'a>, Failure> {
        let ((signature, _), mut memory) = (device.program.entry(entry), self.memory(device)?);
        let (mut passed, mut places, mut arrays) = (Vec::new(), Vec::new(), Vec::new());
        for (parameter, operand) in signature.parameters.iter().zip(operands) {
            let array = match operand {
                Operand::Array(array) => array,
                Operand::Scalar(_, bits) => {
                    passed.push(Passed::Scalar(bits));
                    continue;
                }
                Operand::Host(argument) => {
                    passed.push(Passed::Host(argument));
                    continue;
                }
            };
            let (resident, gpu) = memory.resident(array.number())?;
            resident.check().and(resident.reclaim(gpu))?;
            passed.push(match resident.shared_host() {
                Some(home) => Passed::Host(Argument::borrowing(parameter, resident.shape.clone(), home)?),
                None => {
                    places.push(Place {
                        index: passed.len(),
                        number: array.number(),
                        shared: resident.shared_device(),
                    });
                    Passed::Resident(array.number())
                }
            });
            arrays.push(array);
        }
        separate(signature, passed.iter_mut().map(Passed::on_host))?;
        separate_residents(signature, &places, &mut passed, &mut memory)?;
        // An array that is dropped now is freed only by a later hold on the device.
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
        passed[place.index] = Passed::Host(Argument { element, shape, memory: HostMemory::Owned(copy), home: None });
    }
    Ok(())
}

pub fn uses_arrays(operands: &[Operand]) -> bool {
    operands.iter().any(|operand| operand.array().is_some())
}

fn numbers(arrays: &[DeviceArray]) -> impl Iterator<Item = u64> {
    arrays.iter().map(DeviceArray::number)
}
