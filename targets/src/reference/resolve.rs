//! Gives values their slots, and turns blocks and scalar operations into steps.

use std::io::Write;
use std::rc::Rc;

use hetc_abi::{Element, Failure, Message, MessageKind, Scalar};
use hetc_dialects::code::{Binary, Code};
use hetc_dialects::{Block, Kind, Module, Op, Position, Type, Value};
use rustc_hash::FxHashMap;

use super::control::{Function, Target};
use super::kernel::Kernel;
use super::machine::{Exit, Flow, Machine, Place, PlaceSlot, Step, Steps, StorageSlot, run_time_error};
use super::memory::SMALL;
use super::numbers::{self, Operation};
use super::promise::{Promises, selects_part};

pub struct Resolver {
    pub machine: Machine,
    pub(super) definitions: Rc<FxHashMap<String, Op>>,
    pub(super) kernels: FxHashMap<Op, Rc<Kernel>>,
    pub(super) scope: Scope,
    elements: FxHashMap<Type, Rc<Element>>,
}

/// What has been resolved for the host, or for one kernel.
#[derive(Default)]
pub struct Scope {
    pub(super) functions: FxHashMap<Op, Rc<Function>>,
    /// Where a `yield` or a `return` puts its values, by the operation that it leaves.
    pub(super) targets: FxHashMap<Op, Vec<Target>>,
    slots: FxHashMap<Value, Slot>,
    storages: FxHashMap<Value, StorageSlot>,
}

#[derive(Clone, Copy)]
pub enum Slot {
    Word(usize, Scalar),
    Place(PlaceSlot),
}

/// `None` for an operation that has nothing to do while running.
pub type Resolved = Result<Option<Step>, Failure>;

pub fn step(action: impl Fn(&mut Machine) -> Flow + 'static) -> Resolved {
    Ok(Some(Box::new(action)))
}

impl Resolver {
    pub fn new(module: Module) -> Self {
        let functions = module.items(Kind::CodeFunc).into_iter().map(|function| (function.symbol(), function));
        let definitions = Rc::new(functions.collect());
        let machine = Machine::new(Promises::new(Rc::clone(&definitions)));
        Self {
            machine,
            definitions,
            kernels: FxHashMap::default(),
            scope: Scope::default(),
            elements: FxHashMap::default(),
        }
    }

    /// Storage is released right after its last use, so that a dead clone never forces a copy.
    pub fn block(&mut self, block: Block) -> Result<Steps, Failure> {
        let mut resolved = Steps { steps: Vec::new(), owned: Vec::new() };
        let mut dying: FxHashMap<Op, Vec<StorageSlot>> = FxHashMap::default();
        for op in block.iter() {
            resolved.steps.extend(self.operation(op)?);
            for result in op.results() {
                if let Some(&storage) = self.scope.storages.get(&result)
                    && let PlaceSlot { rank: 1.., .. } | PlaceSlot { element_bytes: SMALL.., .. } = self.place(result)
                {
                    resolved.owned.push(storage);
                    dying.entry(last_use(result, op)).or_default().push(storage);
                }
            }
            for storage in dying.remove(&op).unwrap_or_default() {
                resolved.steps.push(Box::new(move |machine| machine.release(storage)));
            }
        }
        Ok(resolved)
    }

    pub fn new_slot(&mut self, ty: Type) -> Slot {
        let Some((_, rank)) = ty.as_place() else {
            self.machine.words.push(0);
            return Slot::Word(self.machine.words.len() - 1, scalar(ty));
        };
        let index = self.machine.places.len();
        self.machine.places.push(Place::default());
        Slot::Place(PlaceSlot { index, rank, element_bytes: self.element(ty).bytes() as usize })
    }

    /// What a place holds. A large struct is slow to decode, so that is done once.
    pub fn element(&mut self, place: Type) -> Rc<Element> {
        let decode = || place.as_place().and_then(|(element, _)| element.as_element());
        Rc::clone(self.elements.entry(place).or_insert_with(|| decode().expect("the verifier demands a place").into()))
    }

    pub fn slot(&mut self, value: Value) -> Slot {
        if !self.scope.slots.contains_key(&value) {
            let slot = self.new_slot(value.ty());
            self.scope.slots.insert(value, slot);
        }
        self.scope.slots[&value]
    }

    pub fn slots(&mut self, values: &[Value]) -> Vec<Slot> {
        values.iter().map(|&value| self.slot(value)).collect()
    }

    pub fn word(&mut self, value: Value) -> usize {
        let Slot::Word(word, _) = self.slot(value) else { unreachable!("the verifier demands a scalar") };
        word
    }

    pub fn words(&mut self, values: &[Value]) -> Vec<usize> {
        values.iter().map(|&value| self.word(value)).collect()
    }

    pub fn place(&mut self, value: Value) -> PlaceSlot {
        let Slot::Place(place) = self.slot(value) else { unreachable!("the verifier demands a place") };
        place
    }

    /// The storage of a place that nothing else refers to.
    pub fn storage(&mut self, value: Value) -> StorageSlot {
        *self.scope.storages.entry(value).or_insert_with(|| self.machine.add_storage())
    }

    fn operation(&mut self, op: Op) -> Resolved {
        match op.code().ok_or_else(|| unsupported(op))? {
            Code::Constant { bits } => {
                let word = self.word(op.result(0));
                self.machine.words[word] = bits;
                Ok(None)
            }
            Code::Unary { kind, .. } => self.compute(op, kind.name(), false),
            Code::Binary { kind, lhs, .. } => {
                self.compute(op, kind.name(), matches!(kind, Binary::Div | Binary::Rem) && lhs.ty().is_integer())
            }
            Code::Compare { kind, .. } => self.compute(op, kind.name(), false),
            Code::Builtin { kind, .. } => self.compute(op, kind.name(), false),
            Code::Cast { input } => {
                let (from, to) = (scalar(input.ty()), scalar(op.result(0).ty()));
                self.assign(op, [input], move |[bits]| numbers::cast(bits, from, to))
            }
            Code::Var { sizes, shared: true, .. } => self.shared(op, &sizes),
            Code::Var { sizes, .. } => self.var(op, &sizes),
            Code::Table { shape, bytes, .. } => self.table(op, &shape, &bytes),
            Code::Clone { source, .. } => self.hand_over(&[source], op),
            Code::Dim { place, axis } => self.dim(op, place, axis),
            Code::Index { place, indices, .. } => self.index(op, place, &indices),
            Code::Slice { place, low, high, .. } => self.slice(op, place, low, high),
            Code::Field { place, position } => self.field(op, place, position),
            Code::Reshape { place, sizes } => self.reshape(op, place, &sizes),
            Code::Load { place } => self.load(op, place),
            Code::Store { value, place } => self.store(op, value, place),
            Code::Atomic { kind, place, inputs } => self.atomic(op, kind, place, &inputs),
            Code::Copy { source, target, .. } => self.copy(op, source, target),
            Code::Swap { lhs, rhs } => self.swap(op, lhs, rhs),
            Code::Disjoint { lhs, rhs } => self.disjoint(op, lhs, rhs),
            Code::Call { callee, inputs } => self.call(op, &callee, &inputs),
            Code::Inlined { body } => self.inlined(body),
            Code::If { condition, then_body, else_body } => self.branch(condition, then_body, else_body),
            Code::For { header, body } => self.counted_loop(op, header, body),
            Code::While { test, body } => self.tested_loop(test, body),
            Code::Yield { values } => self.yield_values(op, &values),
            Code::Return { values } => self.return_values(op, &values),
            Code::Break => step(|_| Err(Exit::Break)),
            Code::Continue => step(|_| Err(Exit::Continue)),
            Code::Unreachable => step(move |_| Err(run_time_error(op, "this point should be unreachable".into()))),
            Code::NoFusion => Ok(None),
            Code::Check { condition, pieces, values, input } => {
                let kind = if input { MessageKind::BadInput } else { MessageKind::RunTimeError };
                let message = message(op, kind, pieces, &values);
                let (condition, values) = (self.word(condition), self.words(&values));
                step(move |machine| match machine.words[condition] {
                    0 => Err(message.failure(&gather(machine, &values)).into()),
                    _ => Ok(()),
                })
            }
            Code::Print { pieces, values } => {
                let (message, values) = (message(op, MessageKind::Print, pieces, &values), self.words(&values));
                step(move |machine| {
                    let line = message.render(&gather(machine, &values)) + "\n";
                    // A closed standard error does not fail the call.
                    let _ = std::io::stderr().write_all(line.as_bytes());
                    Ok(())
                })
            }
            Code::Launch { callee, inputs, groups, threads } => self.launch(op, &callee, &inputs, groups, &threads),
            Code::Position { kind, axis } => self.position(op, kind, axis),
            Code::Barrier => self.barrier(op),
            Code::Collective { kind, input, thread } => self.collective(op, kind, input, thread),
        }
    }

    fn compute(&mut self, op: Op, name: &str, checks_divisor: bool) -> Resolved {
        let inputs = op.operands();
        match (numbers::operation(name, scalar(inputs[0].ty())), inputs.as_slice()) {
            (Some(Operation::Binary(divide)), &[a, b]) if checks_divisor => {
                let [a, b, result] = [a, b, op.result(0)].map(|value| self.word(value));
                step(move |Machine { words, .. }| {
                    if words[b] == 0 {
                        return Err(run_time_error(op, "division by zero".into()));
                    }
                    words[result] = divide(words[a], words[b]);
                    Ok(())
                })
            }
            (Some(Operation::Unary(function)), &[a]) => self.assign(op, [a], move |[a]| function(a)),
            (Some(Operation::Binary(function)), &[a, b]) => self.assign(op, [a, b], move |[a, b]| function(a, b)),
            (Some(Operation::Ternary(function)), &[a, b, c]) => {
                self.assign(op, [a, b, c], move |[a, b, c]| function(a, b, c))
            }
            _ => Err(unsupported(op)),
        }
    }

    fn assign<const N: usize>(
        &mut self,
        op: Op,
        inputs: [Value; N],
        function: impl Fn([u64; N]) -> u64 + 'static,
    ) -> Resolved {
        let (inputs, result) = (inputs.map(|input| self.word(input)), self.word(op.result(0)));
        step(move |Machine { words, .. }| {
            words[result] = function(std::array::from_fn(|position| words[inputs[position]]));
            Ok(())
        })
    }
}

pub fn scalar(ty: Type) -> Scalar {
    ty.as_scalar().expect("the verifier demands a scalar")
}

pub fn unsupported(op: Op) -> Failure {
    let position = op.position().unwrap_or_default();
    Failure::Device(format!("{position}: the ref device cannot run this `{}`", op.name()))
}

/// The last statement, from `definition` on in its block, that uses `place` or a part of it.
fn last_use(place: Value, definition: Op) -> Op {
    place.users().into_iter().fold(definition, |last, user| {
        let statement = user.ancestor_in(definition.parent_block()).unwrap_or(last);
        let last = if last != statement && last.is_before(statement) { statement } else { last };
        if selects_part(user) { last_use(user.result(0), last) } else { last }
    })
}

fn message(op: Op, kind: MessageKind, pieces: Vec<String>, values: &[Value]) -> Message {
    let Position { file, line, column } = op.position().unwrap_or_default();
    Message { kind, file, line, column, pieces, types: values.iter().map(|value| scalar(value.ty())).collect() }
}

fn gather(machine: &Machine, words: &[usize]) -> Vec<u64> {
    words.iter().map(|&word| machine.words[word]).collect()
}
