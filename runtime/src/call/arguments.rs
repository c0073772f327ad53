//! Arguments as a call takes them: owned, or in place in a C caller's memory.

use hetc_abi::{Array, Bytes, Element, Failure, Parameter, Signature};

use crate::buffer::{Borrowed, HostMemory};
use crate::layout::word;

pub struct Argument {
    pub element: Element,
    pub shape: Vec<u64>,
    pub memory: HostMemory,
    /// The caller's memory, which gets the final value of a `mut` argument.
    pub home: Option<Borrowed>,
}

/// What it takes to make a call again: each argument, and the old contents of a caller's memory that it may change.
pub struct Spare(Vec<(Argument, Option<HostMemory>)>);

impl Spare {
    pub fn of(signature: &Signature, arguments: &[Argument]) -> Result<Self, Failure> {
        let keep = |(parameter, argument): (&Parameter, &Argument)| match argument.memory {
            HostMemory::Owned(_) => Ok((argument.with_memory(argument.memory.copy()?), None)),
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
    /// # Safety
    /// `address` is null, or covers the shape until the call ends, and is writable for a `mut` parameter.
    pub unsafe fn at(parameter: &Parameter, address: u64, shape: Vec<u64>) -> Result<Self, Failure> {
        let (start, length) = match Array::size_in_bytes(&parameter.element, &shape) {
            None => return Err(refuse(parameter, bad_sizes(&shape))),
            Some(0) => (Bytes::ALIGNMENT as u64, 0),
            Some(_) if address == 0 => return Err(refuse(parameter, "its address is null".into())),
            Some(bytes) => (address, bytes),
        };
        Self::borrowing(parameter, shape, unsafe { Borrowed::new(start as *mut u8, length as usize) })
    }

    /// Misaligned memory is copied.
    pub fn borrowing(parameter: &Parameter, shape: Vec<u64>, home: Borrowed) -> Result<Self, Failure> {
        let (element, memory) = (parameter.element.clone(), HostMemory::Borrowed(home));
        let memory = if home.address().is_multiple_of(element.alignment()) { memory } else { memory.copy()? };
        Ok(Self { element, shape, memory, home: Some(home) })
    }

    /// A copy that has nothing to do with the caller's memory.
    pub fn try_clone(&self) -> Result<Self, Failure> {
        Ok(Self { home: None, ..self.with_memory(self.memory.copy()?) })
    }

    fn with_memory(&self, memory: HostMemory) -> Self {
        Self { element: self.element.clone(), shape: self.shape.clone(), memory, home: self.home }
    }
}

impl From<Array> for Argument {
    fn from(array: Array) -> Self {
        Self { element: array.element, shape: array.shape, memory: HostMemory::Owned(array.bytes), home: None }
    }
}

/// Copies each input that shares memory with a `mut` argument, since it must keep the value that it had at the call.
/// There is an item for each parameter, `None` where it is not on the host.
pub fn separate<'a>(
    signature: &Signature,
    arguments: impl Iterator<Item = Option<&'a mut Argument>>,
) -> Result<(), Failure> {
    let borrowed =
        signature.parameters.iter().zip(arguments).filter_map(|(parameter, argument)| {
            argument.and_then(|argument| Some((parameter, argument.home?, argument)))
        });
    let mut borrowed: Vec<_> = borrowed.collect();
    for written in 0..borrowed.len() {
        let (writer, target, _) = borrowed[written];
        for (index, (parameter, home, argument)) in borrowed.iter_mut().enumerate().filter(|_| writer.mutable) {
            if index != written && home.overlaps(target) {
                if parameter.mutable {
                    return Err(both_mutable(parameter, writer));
                }
                **argument = argument.try_clone()?;
            }
        }
    }
    Ok(())
}

pub fn check_count(signature: &Signature, given: usize) -> Result<(), Failure> {
    let expected = signature.parameters.len();
    let wrong = || Failure::BadInput(format!("`{}` takes {expected} arguments, got {given}", signature.name));
    if expected == given { Ok(()) } else { Err(wrong()) }
}

/// Checks what the entry point relies on and cannot check itself: all but the sizes' relations.
pub fn check(signature: &Signature, arguments: &[Argument]) -> Result<(), Failure> {
    check_count(signature, arguments.len())?;
    for (parameter, Argument { element, shape, memory, .. }) in signature.parameters.iter().zip(arguments) {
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

pub fn bad_sizes(shape: &[u64]) -> String {
    let sizes: Vec<_> = shape.iter().map(|&size| size as i64).collect();
    format!("the sizes {sizes:?} are negative or too large")
}

pub fn both_mutable(parameter: &Parameter, other: &Parameter) -> Failure {
    refuse(parameter, format!("it overlaps `{}`, and both are `mut`", other.name))
}

pub fn refuse(parameter: &Parameter, problem: String) -> Failure {
    Failure::BadInput(format!("argument `{}`: {problem}", parameter.name))
}
