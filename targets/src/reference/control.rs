//! Calls, branches, loops and the ways out of them.

use std::rc::Rc;

use hetc_abi::Failure;
use hetc_dialects::code::ForHeader;
use hetc_dialects::{Block, Kind, Op, Value};

use super::machine::{Exit, Flow, Machine, Steps, StorageSlot, run_time_error};
use super::promise::{self, Variable};
use super::resolve::{Resolved, Resolver, Slot, step, unsupported};

/// What a `while` adds to a trail.
const IN_TEST: usize = 0;
const IN_BODY: usize = 1;

pub struct Function {
    pub parameters: Vec<Slot>,
    /// Where the results wait for the caller.
    pub results: Vec<Slot>,
    pub body: Steps,
}

/// A slot that receives a value. A place is copied into the storage if there is one, and is aliased if not.
pub type Target = (Slot, Option<StorageSlot>);

impl Resolver {
    pub fn function(&mut self, definition: Op) -> Result<Rc<Function>, Failure> {
        if let Some(function) = self.scope.functions.get(&definition) {
            return Ok(Rc::clone(function));
        }
        let types = definition.get("function_type").as_type().results();
        let results: Vec<_> = types.into_iter().map(|ty| self.new_slot(ty)).collect();
        let targets = results.iter().map(|&slot| (slot, Some(self.machine.add_storage()))).collect();
        self.scope.targets.insert(definition, targets);
        let body = definition.block(0);
        let function =
            Rc::new(Function { parameters: self.slots(&body.arguments()), results, body: self.block(body)? });
        self.scope.functions.insert(definition, Rc::clone(&function));
        Ok(function)
    }

    pub fn call(&mut self, op: Op, callee: &str, inputs: &[Value]) -> Resolved {
        let definition = *self.definitions.get(callee).ok_or_else(|| unsupported(op))?;
        let function = self.function(definition)?;
        let arguments = Moves::new(self.slots(inputs), function.parameters.iter().map(|&slot| (slot, None)));
        let results = Moves::new(function.results.clone(), self.targets(op));
        step(move |machine| {
            arguments.run(machine)?;
            until_return(&function.body, machine)?;
            results.run(machine)?;
            for result in &function.results {
                if let Slot::Place(slot) = result {
                    machine.memory.release(machine.places[slot.index].start.storage)?;
                }
            }
            Ok(())
        })
    }

    pub fn inlined(&mut self, body: Block) -> Resolved {
        let body = self.block(body)?;
        step(move |machine| until_return(&body, machine))
    }

    pub fn branch(&mut self, condition: Value, then_body: Block, else_body: Block) -> Resolved {
        let (condition, then_body, else_body) = (self.word(condition), self.block(then_body)?, self.block(else_body)?);
        step(move |machine| if machine.words[condition] != 0 { then_body.run(machine) } else { else_body.run(machine) })
    }

    pub fn tested_loop(&mut self, test: Block, body: Block) -> Resolved {
        let last = test.terminator();
        let condition = (last.kind() == Kind::CodeYield).then(|| self.word(last.operand(0)));
        let (test, body) = (self.block(test)?, self.block(body)?);
        step(move |machine| {
            let mut skips_test = machine.trail.pop() == Some(IN_BODY);
            loop {
                if !std::mem::take(&mut skips_test) {
                    test.run(machine).inspect_err(|exit| mark_wait(machine, exit, IN_TEST))?;
                    if condition.is_none_or(|word| machine.words[word] == 0) {
                        return Ok(());
                    }
                }
                if !iterate(&body, machine).inspect_err(|exit| mark_wait(machine, exit, IN_BODY))? {
                    return Ok(());
                }
            }
        })
    }

    pub fn counted_loop(&mut self, op: Op, header: ForHeader, body: Block) -> Resolved {
        let [low, high, stride, counter] =
            [header.low, header.high, header.step, body.argument(0)].map(|value| self.word(value));
        let promised = header.parallel || !header.reduce.is_empty();
        let written = if promised { promise::written_variables(op) } else { Vec::new() };
        let written: Vec<_> = written.into_iter().map(|value| (value, self.place(value))).collect();
        let reduced: Vec<_> = header.reduce.iter().map(|&value| self.place(value)).collect();
        let body = self.block(body)?;
        step(move |machine| {
            let [low, high, stride] = [low, high, stride].map(|word| machine.words[word] as i64);
            if stride == 0 {
                return Err(run_time_error(op, "the loop's step is zero".into()));
            }
            let resumed = (!machine.trail.is_empty()).then(|| machine.words[counter] as i64);
            if promised && resumed.is_none() {
                let storage = |slot| machine.extent(slot).start.storage;
                let written = written.iter().map(|&(value, slot)| Variable::new(value, storage(slot))).collect();
                let reduced = reduced.iter().map(|&slot| machine.extent(slot)).collect();
                machine.promises.begin_loop(op, (low, stride), written, reduced);
            }
            let within = |&i: &i64| if i == high { header.inclusive } else { (i < high) == (stride > 0) };
            for i in std::iter::successors(resumed.or(Some(low)), |i| i.checked_add(stride)).take_while(within) {
                machine.words[counter] = i as u64;
                if !iterate(&body, machine)? {
                    break;
                }
                if promised {
                    machine.promises.end_iteration()?;
                }
            }
            if promised { machine.promises.end_loop() } else { Ok(()) }
        })
    }

    pub fn yield_values(&mut self, op: Op, values: &[Value]) -> Resolved {
        self.hand_over(values, op.parent_block().owner())
    }

    pub fn return_values(&mut self, op: Op, values: &[Value]) -> Resolved {
        let left = op.ancestors().find(|outer| matches!(outer.kind(), Kind::CodeInlined | Kind::CodeFunc));
        let moves = Moves::new(self.slots(values), self.targets(left.ok_or_else(|| unsupported(op))?));
        step(move |machine| moves.run(machine).and(Err(Exit::Return)))
    }

    /// Makes copies of `values` the results of `receiver`.
    pub fn hand_over(&mut self, values: &[Value], receiver: Op) -> Resolved {
        let moves = Moves::new(self.slots(values), self.targets(receiver));
        if moves.0.is_empty() { Ok(None) } else { step(move |machine| moves.run(machine)) }
    }

    fn targets(&mut self, receiver: Op) -> Vec<Target> {
        if let Some(targets) = self.scope.targets.get(&receiver) {
            return targets.clone();
        }
        let target = |result: Value| (self.slot(result), result.ty().as_place().map(|_| self.storage(result)));
        receiver.results().into_iter().map(target).collect()
    }
}

struct Moves(Vec<(Slot, Target)>);

impl Moves {
    fn new(sources: Vec<Slot>, targets: impl IntoIterator<Item = Target>) -> Self {
        Self(sources.into_iter().zip(targets).collect())
    }

    #[inline]
    fn run(&self, machine: &mut Machine) -> Flow {
        for &pair in &self.0 {
            match pair {
                (Slot::Word(from, _), (Slot::Word(to, _), _)) => machine.words[to] = machine.words[from],
                (Slot::Place(from), (Slot::Place(to), None)) => machine.places[to.index] = machine.places[from.index],
                (Slot::Place(from), (Slot::Place(to), Some(storage))) => machine.clone_place(from, to, storage)?,
                _ => unreachable!("the verifier demands equal types"),
            }
        }
        Ok(())
    }
}

pub fn until_return(body: &Steps, machine: &mut Machine) -> Flow {
    match body.run(machine) {
        Err(Exit::Return) => Ok(()),
        flow => flow,
    }
}

fn mark_wait(machine: &mut Machine, exit: &Exit, part: usize) {
    if let Exit::Wait(_) = exit {
        machine.trail.push(part);
    }
}

/// Whether the loop goes on.
#[inline]
fn iterate(body: &Steps, machine: &mut Machine) -> Result<bool, Exit> {
    match body.run(machine) {
        Ok(()) | Err(Exit::Continue) => Ok(true),
        Err(Exit::Break) => Ok(false),
        Err(exit) => Err(exit),
    }
}
