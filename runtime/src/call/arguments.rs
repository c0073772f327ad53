//! Arguments as a call takes them: owned, or in place in a C caller's memory.

use hetc_abi::{Array, Bytes, Element, Failure, Parameter, Signature};

use crate::buffer::{Borrowed, HostMemory};
use crate::layout::word;

pub struct Argument {
    pub element: Element,
    pub shape: Vec<u64>,
    pub memory: HostMemory,
}

/// What it takes to make a call again: each argument, and the old contents of a caller's memory that it may change.
pub struct Spare(Vec<(Argument, Option<HostMemory>)>);

impl Spare {
    pub fn of(signature: &Signature, arguments: &[Argument]) -> Result<Self, Failure> {
        let keep = |(parameter, argument): (&Parameter, &Argument)| match argument.memory {
            HostMemory::Owned(_) => Ok((argument.try_clone()?, None)),
            HostMemory::Borrowed(borrowed) => {
                let contents = parameter.mutable.then(|| argument.memory.copy()).transpose()?;
                Ok((argument.with_memory(HostMemory::Borrowed(borrowed)), contents))
            }
        };
        signature.parameters.iter().zip(arguments).map(keep).collect::<Result<_, _>>().map(Self)
    }

    pub fn restore(self) -> Vec<Argument> {
        let restore = |(mut argument, contents): (Argument, Option<HostMemory>)| {
            contents.into_iter().for_each(|old| argument.memory.bytes_mut().copy_from_slice(old.bytes()));
            argument
        };
        self.0.into_iter().map(restore).collect()
    }
}

impl Argument {
    pub fn try_clone(&self) -> Result<Self, Failure> {
        Ok(self.with_memory(self.memory.copy()?))
    }

    fn with_memory(&self, memory: HostMemory) -> Self {
        Self { element: self.element.clone(), shape: self.shape.clone(), memory }
    }
}

impl From<Array> for Argument {
    fn from(array: Array) -> Self {
        Self { element: array.element, shape: array.shape, memory: HostMemory::Owned(array.bytes) }
    }
}

/// Reads the argument words of [`crate::ffi::hetc_call`]. An input that shares memory with a `mut` argument is
/// copied, since it must keep the value that it had at the call.
///
/// # Safety
/// As for `hetc_call`.
pub unsafe fn borrow_arguments(signature: &Signature, mut words: *const u64) -> Result<Vec<Argument>, Failure> {
    let mut next = || unsafe {
        words = words.add(1);
        words.sub(1).read()
    };
    let mut arguments = Vec::new();
    for parameter in &signature.parameters {
        let (first, shape) = (next(), parameter.sizes.iter().map(|_| next()).collect::<Vec<_>>());
        let memory = match parameter.element {
            Element::Scalar(scalar) if parameter.is_by_value() => {
                HostMemory::Owned(Array::scalar(scalar, first)?.bytes)
            }
            _ => unsafe { borrow(parameter, first, &shape) }?,
        };
        arguments.push(Argument { element: parameter.element.clone(), shape, memory });
    }
    for (written, writer) in signature.parameters.iter().enumerate().filter(|(_, parameter)| parameter.mutable) {
        let HostMemory::Borrowed(target) = arguments[written].memory else { continue };
        for (index, (parameter, argument)) in signature.parameters.iter().zip(&mut arguments).enumerate() {
            if index != written && matches!(argument.memory, HostMemory::Borrowed(other) if other.overlaps(target)) {
                if parameter.mutable {
                    return Err(refuse(parameter, format!("it overlaps `{}`, and both are `mut`", writer.name)));
                }
                argument.memory = argument.memory.copy()?;
            }
        }
    }
    Ok(arguments)
}

/// Checks what the entry point relies on and cannot check itself: all but the sizes' relations.
pub fn check(signature: &Signature, arguments: &[Argument]) -> Result<(), Failure> {
    let (expected, given) = (signature.parameters.len(), arguments.len());
    if expected != given {
        return Err(Failure::BadInput(format!("`{}` takes {expected} arguments, got {given}", signature.name)));
    }
    for (parameter, Argument { element, shape, memory }) in signature.parameters.iter().zip(arguments) {
        let (rank, bytes) = (parameter.sizes.len(), memory.bytes().len() as u64);
        if *element != parameter.element || shape.len() != rank || Array::size_in_bytes(element, shape) != Some(bytes) {
            let (expected, given) = (parameter.element.name(), element.name());
            let problem = format!("expected {expected} of rank {rank}, got {given}{shape:?} in {bytes} bytes");
            return Err(refuse(parameter, problem));
        }
    }
    Ok(())
}

/// The entry point's words with zero for each buffer, if the arguments fit it.
pub fn size_words(signature: &Signature, arguments: &[Argument]) -> Option<Vec<u64>> {
    check(signature, arguments).ok()?;
    let mut words = Vec::new();
    for (parameter, argument) in signature.parameters.iter().zip(arguments) {
        words.push(if parameter.is_by_value() { word(argument.memory.bytes()) } else { 0 });
        words.extend(&argument.shape);
    }
    Some(words)
}

unsafe fn borrow(parameter: &Parameter, address: u64, shape: &[u64]) -> Result<HostMemory, Failure> {
    let alignment = parameter.element.alignment();
    match Array::size_in_bytes(&parameter.element, shape) {
        None => {
            let sizes: Vec<_> = shape.iter().map(|&size| size as i64).collect();
            Err(refuse(parameter, format!("the sizes {sizes:?} are negative or too large")))
        }
        Some(0) => Bytes::zeroed(0).map(HostMemory::Owned),
        Some(_) if address == 0 => Err(refuse(parameter, "its address is null".into())),
        Some(_) if !address.is_multiple_of(alignment) => {
            Err(refuse(parameter, format!("its address is not a multiple of {alignment}")))
        }
        Some(bytes) => Ok(HostMemory::Borrowed(unsafe { Borrowed::new(address as *mut u8, bytes as usize) })),
    }
}

fn refuse(parameter: &Parameter, problem: String) -> Failure {
    Failure::BadInput(format!("argument `{}`: {problem}", parameter.name))
}
