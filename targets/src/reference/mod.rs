//! The `ref` device: an interpreter of the `code` dialect.
//!
//! It is the oracle for every optimisation, so it shares nothing with the passes or with the built-ins written in
//! Het, makes every check, and runs every loop in order. Walking MLIR is slow, so each operation is first resolved
//! into a closure over numbered slots.

mod control;
mod kernel;
mod machine;
mod memory;
mod numbers;
mod places;
mod promise;
mod resolve;
mod snapshot;
#[cfg(test)]
mod tests;

use hetc_abi::{Array, Element, Failure, Parameter};
use hetc_dialects::Module;

use machine::{Exit, Machine, Place};
use memory::Address;
use resolve::{Resolver, Slot};

/// Runs an entry point, and gives its results and then each `mut` parameter. `print` writes to standard error.
pub fn run(module: Module, entry: &str, arguments: Vec<Array>) -> Result<Vec<Array>, Failure> {
    let mut entries = module.body().iter().filter_map(|function| Some((function, function.signature()?)));
    let Some((function, signature)) = entries.find(|(_, signature)| signature.name == entry) else {
        return Err(Failure::BadInput(format!("there is no entry point `{entry}`")));
    };
    let (expected, given) = (signature.parameters.len(), arguments.len());
    if expected != given {
        return Err(Failure::BadInput(format!("`{entry}` takes {expected} arguments, but got {given}")));
    }

    let mut resolver = Resolver::new(module);
    let function = resolver.function(function)?;
    let mut machine = resolver.machine;
    for ((parameter, slot), argument) in signature.parameters.iter().zip(&function.parameters).zip(arguments) {
        bind(&mut machine, parameter, *slot, argument)?;
    }
    if let Err(Exit::Failed(failure)) = function.body.run(&mut machine) {
        return Err(*failure);
    }

    let results = signature.results.into_iter().map(|result| result.element).zip(&function.results);
    let parameters = signature.parameters.into_iter().zip(&function.parameters);
    let updated =
        parameters.filter(|(parameter, _)| parameter.mutable).map(|(parameter, slot)| (parameter.element, slot));
    results.chain(updated).map(|(element, slot)| take(&mut machine, element, *slot)).collect()
}

fn bind(machine: &mut Machine, parameter: &Parameter, slot: Slot, argument: Array) -> Result<(), Failure> {
    let Parameter { name, element, sizes, .. } = parameter;
    let length = Array::size_in_bytes(element, &argument.shape);
    if argument.element != *element
        || argument.shape.len() != sizes.len()
        || length != Some(argument.bytes.len() as u64)
    {
        let (expected, rank, given) = (element.name(), sizes.len(), argument.element.name());
        let message = format!("`{name}` must be {expected} of rank {rank}, but is {given}{:?}", argument.shape);
        return Err(Failure::BadInput(message));
    }
    match slot {
        Slot::Word(word, scalar) => machine.words[word] = scalar.load(&argument.bytes),
        Slot::Place(slot) => {
            let start = Address::start(machine.memory.adopt(argument.bytes));
            machine.places[slot.index] = Place::new(start, argument.shape);
        }
    }
    Ok(())
}

fn take(machine: &mut Machine, element: Element, slot: Slot) -> Result<Array, Failure> {
    match slot {
        Slot::Word(word, scalar) => Array::scalar(scalar, machine.words[word]),
        Slot::Place(slot) => {
            let (shape, extent) = (machine.shape(slot).to_vec(), machine.extent(slot));
            Ok(Array { element, shape, bytes: machine.memory.take(extent.start.storage, extent.length)? })
        }
    }
}
