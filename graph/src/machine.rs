//! The device that runs the app, and the arrays that stay there.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use hetc_abi::{Array, Element, Parameter, Scalar, Signature};
use hetc_runtime::{DeviceArray, DeviceName, Input, Plan, Profile, Program, Value};

use crate::{Result, bad};

/// Gives the results, and then each `mut` parameter.
type Interpret<'a> = &'a dyn Fn(&Signature, Vec<Array>) -> Result<Vec<Array>>;

/// An app. For more than one rank, its source ends with [`crate::exchange_source`].
#[derive(Clone, Copy)]
pub enum Code<'a> {
    Compiled(&'a Program),
    /// For the `ref` device.
    Interpreted(&'a [Signature], Interpret<'a>),
}

pub enum Machine<'a> {
    Cpu(Plan),
    Gpu(Plan),
    Interpreter(&'a [Signature], Interpret<'a>),
}

/// Clones name the same array.
#[derive(Clone)]
pub enum Operand {
    Bits(u64),
    Resident(DeviceArray),
    /// Only the interpreter's are `mut`.
    Host(Rc<RefCell<Array>>),
    /// Part of what another rank sent, for compiled code.
    Received {
        parcel: Rc<Vec<u8>>,
        bytes: Range<usize>,
        shape: [u64; 1],
    },
}

impl<'a> Code<'a> {
    pub(crate) fn entries(self) -> &'a [Signature] {
        match self {
            Self::Compiled(program) => program.entries(),
            Self::Interpreted(entries, _) => entries,
        }
    }
}

impl Operand {
    pub fn shape(&self) -> Result<Vec<u64>> {
        match self {
            Self::Bits(_) => Ok(Vec::new()),
            Self::Resident(array) => array.shape(),
            Self::Host(array) => Ok(array.borrow().shape.clone()),
            Self::Received { shape, .. } => Ok(shape.into()),
        }
    }
}

impl<'a> Machine<'a> {
    pub fn open(code: Code<'a>, device: DeviceName) -> Result<Self> {
        Ok(match code {
            Code::Interpreted(entries, interpret) => Self::Interpreter(entries, interpret),
            Code::Compiled(program) if device == DeviceName::Cpu => Self::Cpu(Plan::open(program, "cpu", None)?),
            Code::Compiled(program) => Self::Gpu(Plan::open(program, &device.to_string(), None)?),
        })
    }

    /// For an immutable parameter. The CPU reads it where it is.
    pub fn hold(&self, array: Array) -> Result<Operand> {
        Ok(match (self, &array.element) {
            (_, Element::Scalar(scalar)) if array.shape.is_empty() => Operand::Bits(scalar.load(&array.bytes)),
            (Self::Gpu(plan), element) => Operand::Resident(plan.array(element, &array.shape, Some(&array.bytes))?),
            _ => Operand::Host(Rc::new(array.into())),
        })
    }

    /// As an array of `i32`.
    pub fn hold_numbers(&self, numbers: &[u32]) -> Result<Operand> {
        let mut array = Array::zeros(Element::Scalar(Scalar::I32), vec![numbers.len() as u64])?;
        array.bytes.as_chunks_mut().0.iter_mut().zip(numbers).for_each(|(word, number)| *word = number.to_le_bytes());
        self.hold(array)
    }

    /// For a `mut` parameter.
    pub fn zeros(&self, element: &Element, shape: &[u64]) -> Result<Operand> {
        Ok(match self {
            Self::Cpu(plan) | Self::Gpu(plan) => Operand::Resident(plan.array(element, shape, None)?),
            Self::Interpreter(..) => Operand::Host(Rc::new(Array::zeros(element.clone(), shape.into())?.into())),
        })
    }

    /// Reads an array that `zeros` or a call made.
    pub fn read(&self, operand: &Operand) -> Result<Array> {
        match operand {
            Operand::Resident(array) => array.to_host(),
            Operand::Host(array) => array.borrow().try_clone(),
            _ => unreachable!("they make no other kind"),
        }
    }

    /// Reads all of an array that compiled code made or changed.
    pub fn read_into(&self, operand: &Operand, target: &mut [u8]) -> Result<()> {
        let Operand::Resident(array) = operand else { unreachable!("compiled code makes no other kind") };
        array.read(target)
    }

    /// Gives the results, on the host.
    pub fn call(&self, name: &str, operands: &[&Operand]) -> Result<Vec<Array>> {
        let on_host = |result| match result {
            Value::Host(array) => Ok(array),
            Value::Kept(array) => array.to_host(),
        };
        self.results(name, operands, false)?.into_iter().map(on_host).collect()
    }

    /// Leaves the results on the device, but for scalars.
    pub fn call_keeping(&self, name: &str, operands: &[&Operand]) -> Result<Vec<Operand>> {
        let operand = |result| match result {
            Value::Host(array) => self.hold(array),
            Value::Kept(array) => Ok(Operand::Resident(array)),
        };
        self.results(name, operands, true)?.into_iter().map(operand).collect()
    }

    pub fn time_kernels(&self, is_timed: bool) -> Result<()> {
        match self {
            Self::Cpu(plan) | Self::Gpu(plan) => plan.time_kernels(is_timed),
            Self::Interpreter(..) => Ok(()),
        }
    }

    pub fn profile(&self) -> Result<Profile> {
        match self {
            Self::Cpu(plan) | Self::Gpu(plan) => plan.take_profile(),
            Self::Interpreter(..) => Ok(Profile::default()),
        }
    }

    fn results(&self, name: &str, operands: &[&Operand], keeps: bool) -> Result<Vec<Value>> {
        let entries = match self {
            Self::Cpu(plan) | Self::Gpu(plan) => plan.program().entries(),
            Self::Interpreter(entries, _) => entries,
        };
        let index = entries.iter().position(|entry| entry.name == name);
        let index = index.ok_or_else(|| bad(format!("the app was compiled without `{name}`")))?;
        match self {
            Self::Cpu(plan) | Self::Gpu(plan) => self.call_compiled(plan, index, operands, keeps),
            Self::Interpreter(_, interpret) => {
                Ok(self.call_interpreted(interpret, &entries[index], operands)?.into_iter().map(Value::Host).collect())
            }
        }
    }

    fn call_compiled(&self, plan: &Plan, entry: usize, operands: &[&Operand], keeps: bool) -> Result<Vec<Value>> {
        let to = &plan.program().entries()[entry].parameters;
        let borrow =
            |operand: &&'_ Operand| if let Operand::Host(array) = operand { Some(array.clone()) } else { None };
        let on_host: Vec<_> = operands.iter().map(borrow).collect();
        let on_host: Vec<_> = on_host.iter().map(|array| array.as_ref().map(|array| array.borrow())).collect();
        let mut inputs = Vec::with_capacity(operands.len());
        for ((operand, host), parameter) in operands.iter().zip(&on_host).zip(to) {
            inputs.push(match (operand, host, &parameter.element) {
                (_, Some(array), _) => Input::host(&array.bytes, &array.shape),
                (Operand::Bits(bits), ..) => Input::scalar(*bits),
                (Operand::Received { parcel, bytes, shape }, ..) => Input::host(&parcel[bytes.clone()], shape),
                // A scalar of the state, in a function that only reads it.
                (_, _, Element::Scalar(scalar)) if parameter.is_by_value() => {
                    Input::scalar(scalar.load(&self.read(operand)?.bytes))
                }
                (Operand::Resident(array), ..) => Input::array(array),
                (Operand::Host(_), ..) => unreachable!("it was borrowed above"),
            });
        }
        plan.call(entry, inputs, keeps)
    }

    fn call_interpreted(&self, interpret: Interpret, entry: &Signature, operands: &[&Operand]) -> Result<Vec<Array>> {
        let pairs = || entry.parameters.iter().zip(operands);
        let argument = |(parameter, operand): (&Parameter, &&Operand)| match (operand, &parameter.element) {
            (Operand::Bits(bits), &Element::Scalar(scalar)) => Array::scalar(scalar, *bits),
            _ => self.read(operand),
        };
        let mut results = interpret(entry, pairs().map(argument).collect::<Result<_>>()?)?;
        let state = results.split_off(entry.results.len());
        for ((_, operand), array) in pairs().filter(|(parameter, _)| parameter.mutable).zip(state) {
            if let Operand::Host(place) = operand {
                place.replace(array);
            }
        }
        Ok(results)
    }
}
