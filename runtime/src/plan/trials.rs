//! Calls that are made only for what they load or how long they take.

use hetc_abi::{Failure, Parameter};

use super::calls::uses_arrays;
use super::input::Operand;
use super::{Input, Plan, open_device};
use crate::call::Argument;
use crate::{DeviceName, host};

impl Plan {
    /// Loads the call's code, takes its memory and uploads the arrays that it reads. It changes no argument.
    pub fn warm_up(&self, entry: usize, inputs: Vec<Input>) -> Result<(), Failure> {
        let signature = self.signature(entry)?;
        let spare = |(parameter, operand): (&Parameter, Operand)| match parameter.mutable {
            true => operand.to_array().map(|array| Operand::from(Argument::from(array))),
            false => Ok(operand),
        };
        let operands = self.operands(signature, inputs)?;
        // The copies must not take it to another side than the real call's.
        let is_bound = uses_arrays(&operands);
        let operands = signature.parameters.iter().zip(operands).map(spare).collect::<Result<_, _>>()?;
        self.0.queue.drain();
        self.call_to_host(entry, operands, is_bound)?.into_iter().for_each(|result| host::release(result.bytes));
        Ok(())
    }

    /// Times the call on each candidate, or on each device worth trying, and moves to the fastest. It changes no
    /// argument. A device that cannot run the call is passed over, unless it was named.
    pub fn keep_fastest(&self, entry: usize, inputs: Vec<Input>, candidates: Option<&[&str]>) -> Result<(), Failure> {
        let signature = self.signature(entry)?;
        let operands = self.operands(signature, inputs)?;
        let from_host = !uses_arrays(&operands);
        let memory_limit = self.0.setting.read().map_or(None, |setting| setting.memory_limit);
        let names: Vec<_> = match candidates {
            Some(names) => names.iter().map(ToString::to_string).collect(),
            None => DeviceName::worth_trying().iter().map(ToString::to_string).collect(),
        };
        let (mut times, mut last_failure) = (Vec::new(), Failure::BadInput("no device was named".into()));
        for name in names {
            let arguments = operands.iter().map(Operand::to_array).collect::<Result<_, _>>()?;
            let device = open_device(self.program(), &name, memory_limit);
            match device.and_then(|device| device.least_seconds(signature, arguments, from_host)) {
                Ok(seconds) => times.push((seconds, name)),
                Err(failure @ Failure::Device(_)) if candidates.is_none() => last_failure = failure,
                Err(failure) => return Err(failure),
            }
        }
        self.move_to(&times.into_iter().min_by(|one, other| one.0.total_cmp(&other.0)).ok_or(last_failure)?.1)
    }
}
