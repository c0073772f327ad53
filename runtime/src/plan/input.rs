//! What a plan's calls take, and its checks against the entry point's signature.

use std::marker::PhantomData;

use hetc_abi::{Array, Bytes, Element, Failure, Parameter, Scalar, Signature};

use super::{DeviceArray, Plan};
use crate::call::{Argument, Few, check_count, refuse};

/// One argument. It has its parameter's element type, and its bytes are row-major.
pub struct Input<'a>(Given, PhantomData<&'a mut [u8]>);

enum Given {
    Scalar(u64),
    Host { address: u64, length: Option<u64>, shape: Vec<u64>, is_writable: bool },
    Array(DeviceArray),
}

/// An input that fits its parameter.
pub enum Operand {
    /// Its bits, zero-extended. It takes no allocation, which a queued call would free on another thread.
    Scalar(Scalar, u64),
    Host(Box<Argument>),
    Array(DeviceArray),
}

impl<'a> Input<'a> {
    /// For a scalar that is not `mut`: its bits, zero-extended.
    pub fn scalar(bits: u64) -> Self {
        Self(Given::Scalar(bits), PhantomData)
    }

    pub fn host(bytes: &'a [u8], shape: &[u64]) -> Self {
        let (address, length) = (bytes.as_ptr() as u64, Some(bytes.len() as u64));
        Self(Given::Host { address, length, shape: shape.into(), is_writable: false }, PhantomData)
    }

    pub fn host_mut(bytes: &'a mut [u8], shape: &[u64]) -> Self {
        let (address, length) = (bytes.as_mut_ptr() as u64, Some(bytes.len() as u64));
        Self(Given::Host { address, length, shape: shape.into(), is_writable: true }, PhantomData)
    }

    pub fn array(array: &DeviceArray) -> Self {
        Self(Given::Array(array.clone()), PhantomData)
    }

    /// # Safety
    /// `address` is null, or covers the shape for as long as the input lives, and is writable for a `mut` parameter.
    pub(crate) unsafe fn at(address: u64, shape: Vec<u64>) -> Self {
        Self(Given::Host { address, length: None, shape, is_writable: true }, PhantomData)
    }

    fn fit(self, parameter: &Parameter, plan: &Plan) -> Result<Operand, Failure> {
        let (element, rank) = (&parameter.element, parameter.sizes.len());
        let misfit =
            |given: String| Err(refuse(parameter, format!("expected {} of rank {rank}, got {given}", element.name())));
        let read_only = || Err(refuse(parameter, "it is `mut`, and the array is read-only".into()));
        match self.0 {
            Given::Scalar(bits) => match *element {
                Element::Scalar(scalar) if parameter.is_by_value() => Ok(Operand::scalar(scalar, bits)),
                _ => misfit("a scalar by value".into()),
            },
            _ if parameter.is_by_value() => Err(refuse(parameter, "expected a scalar by value, got an array".into())),
            Given::Host { shape, .. } if shape.len() != rank => misfit(format!("rank {}", shape.len())),
            Given::Host { length: Some(length), shape, .. }
                if Array::size_in_bytes(element, &shape) != Some(length) =>
            {
                misfit(format!("{shape:?} in {length} bytes"))
            }
            Given::Host { is_writable: false, .. } if parameter.mutable => read_only(),
            // SAFETY: the input's lifetime covers the call that it is for.
            Given::Host { address, shape, .. } => unsafe { Argument::at(parameter, address, shape) }.map(Operand::from),
            Given::Array(array) if !array.belongs_to(plan) => Err(refuse(parameter, "it is on another plan".into())),
            Given::Array(array) if array.element() != element || array.rank() != rank => {
                misfit(format!("{} of rank {}", array.element().name(), array.rank()))
            }
            Given::Array(array) if parameter.mutable && !array.is_writable() => read_only(),
            Given::Array(array) => Ok(Operand::Array(array)),
        }
    }
}

impl From<Argument> for Operand {
    fn from(argument: Argument) -> Self {
        Self::Host(argument.into())
    }
}

impl Operand {
    fn scalar(scalar: Scalar, bits: u64) -> Self {
        let mask = u64::MAX >> (64 - 8 * scalar.bytes());
        Self::Scalar(scalar, if scalar == Scalar::Bool { u64::from(bits != 0) } else { bits & mask })
    }

    /// A copy on the host.
    pub fn to_array(&self) -> Result<Array, Failure> {
        match self {
            Self::Scalar(scalar, bits) => Array::scalar(*scalar, *bits),
            Self::Array(array) => array.to_host(),
            Self::Host(argument) => {
                let Argument { element, shape, memory, .. } = &**argument;
                Ok(Array { element: element.clone(), shape: shape.clone(), bytes: Bytes::copied(memory.bytes())? })
            }
        }
    }

    /// The host's memory stays where it is.
    pub fn into_argument(self) -> Result<Argument, Failure> {
        if let Self::Host(argument) = self { Ok(*argument) } else { self.to_array().map(Argument::from) }
    }

    pub fn array(&self) -> Option<&DeviceArray> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    pub fn host_bytes(&self) -> u64 {
        if let Self::Host(argument) = self { argument.memory.bytes().len() as u64 } else { 0 }
    }
}

impl Plan {
    pub(crate) fn signature(&self, entry: usize) -> Result<&Signature, Failure> {
        self.check_open()?;
        let absent = || Failure::BadInput(format!("there is no entry point number {entry}"));
        self.0.program.entries().get(entry).ok_or_else(absent)
    }

    /// The operands must not outlive the inputs' memory.
    pub(super) fn operands(&self, signature: &Signature, inputs: Vec<Input>) -> Result<Few<Operand>, Failure> {
        check_count(signature, inputs.len())?;
        let mut operands = Few::with_capacity(inputs.len());
        for (input, parameter) in inputs.into_iter().zip(&signature.parameters) {
            operands.push(input.fit(parameter, self)?);
        }
        let written = || {
            let mutable = signature.parameters.iter().zip(&operands).filter(|(parameter, _)| parameter.mutable);
            mutable.filter_map(|(parameter, operand)| Some((parameter, operand.array()?.number())))
        };
        for (index, (parameter, number)) in written().enumerate() {
            if let Some((writer, _)) = written().take(index).find(|(_, other)| *other == number) {
                return Err(crate::call::both_mutable(parameter, writer));
            }
        }
        Ok(operands)
    }
}
