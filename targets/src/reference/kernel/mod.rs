//! Explicit kernels.
//!
//! Groups run one after another. Each thread of a group runs in turn, in a frame of its own, until it ends or
//! comes to a meeting: a barrier, or a group or warp operation. It leaves the steps with [`Exit::Wait`], and finds
//! its way back by its trail once every thread has come.

mod grid;
mod history;
mod meeting;
mod races;

use std::cell::RefCell;
use std::mem;
use std::rc::Rc;

use hetc_abi::Failure;
use hetc_dialects::code::ThreadPosition;
use hetc_dialects::{Op, Value};

use super::control::{Function, until_return};
use super::machine::{Exit, Flow, Frame, Machine, Place, run_time_error};
use super::memory::Address;
use super::places::{checked_bytes, set_place};
use super::resolve::{Resolved, Resolver, Slot, step, unsupported};
use grid::Grid;
pub use meeting::Meeting;
use meeting::Waiter;
pub use races::Races;

/// A kernel and the functions that it calls, with slots apart from the host's.
pub struct Kernel {
    function: Rc<Function>,
    /// Holds the constants.
    template: Frame,
    /// The frames of threads that have ended.
    spare: RefCell<Vec<Frame>>,
}

/// The launch that is running.
pub struct Launch {
    grid: Grid,
    /// Counts through all groups.
    thread: u64,
    pub races: Races,
}

enum Argument {
    Word(usize, u64),
    Place(usize, Place),
}

impl Resolver {
    pub fn launch(&mut self, op: Op, callee: &str, inputs: &[Value], groups: [Value; 3], threads: &[i64]) -> Resolved {
        let definition = *self.definitions.get(callee).ok_or_else(|| unsupported(op))?;
        let (kernel, inputs, groups) = (self.kernel(definition)?, self.slots(inputs), groups.map(|it| self.word(it)));
        let threads = [0, 1, 2].map(|axis| threads[axis] as u64);
        let parameters = definition.block(0).arguments().into_iter().zip(inputs.clone());
        let mutable = parameters.zip(definition.get("mutables").as_bools()).filter_map(|parameter| match parameter {
            ((value, Slot::Place(slot)), true) => Some((value, slot)),
            _ => None,
        });
        let mutable: Vec<_> = mutable.collect();
        step(move |machine| {
            let groups = groups.map(|word| machine.words[word]);
            if let Some(count) = groups.iter().map(|&count| count as i64).find(|&count| count < 0) {
                return Err(run_time_error(op, format!("the number of groups {count} is negative")));
            }
            let grid = Grid { groups, threads };
            let mut races = Races::new(grid);
            for &(parameter, slot) in &mutable {
                races.watch(parameter, machine.extent(slot), machine.shape(slot));
            }
            let pairs = inputs.iter().zip(&kernel.function.parameters);
            let arguments: Vec<_> = pairs.map(|(&from, &to)| Argument::new(machine, from, to)).collect();
            machine.launch = Some(Box::new(Launch { grid, thread: 0, races }));
            (0..grid.group_count()).try_for_each(|group| kernel.run_group(machine, &arguments, group))?;
            machine.launch = None;
            Ok(())
        })
    }

    pub fn position(&mut self, op: Op, kind: ThreadPosition, axis: usize) -> Resolved {
        let result = self.word(op.result(0));
        step(move |machine| {
            let launch = machine.launch.as_ref().ok_or_else(|| unsupported(op))?;
            machine.words[result] = launch.grid.position(launch.thread, kind, axis);
            Ok(())
        })
    }

    /// The storage belongs to no frame. The first thread of each group to come here makes it anew.
    pub fn shared(&mut self, op: Op, sizes: &[Value]) -> Resolved {
        let (result, storage, sizes) = (self.place(op.result(0)), self.machine.memory.add_storage(), self.words(sizes));
        step(move |machine| {
            set_place(machine, result, Address::start(storage), &sizes);
            let length = checked_bytes(op, machine.shape(result), result.element_bytes)?;
            let (extent, place) = (machine.extent(result), machine.places[result.index]);
            let races = &mut machine.launch.as_mut().ok_or_else(|| unsupported(op))?.races;
            if races.watch(op.result(0), extent, &place.sizes[..result.rank]) {
                machine.memory.set_to_zeros(storage, length)?;
            }
            Ok(())
        })
    }

    fn kernel(&mut self, definition: Op) -> Result<Rc<Kernel>, Failure> {
        if let Some(kernel) = self.kernels.get(&definition) {
            return Ok(Rc::clone(kernel));
        }
        let (host, mut template) = (mem::take(&mut self.scope), Frame::default());
        self.machine.exchange(&mut template);
        let function = self.function(definition)?;
        self.machine.exchange(&mut template);
        self.scope = host;
        let kernel = Rc::new(Kernel { function, template, spare: RefCell::default() });
        self.kernels.insert(definition, Rc::clone(&kernel));
        Ok(kernel)
    }
}

impl Kernel {
    fn run_group(&self, machine: &mut Machine, arguments: &[Argument], group: u64) -> Flow {
        let launch = running(machine);
        launch.races.begin_group();
        let size = launch.grid.group_size();
        let mut waiting: Vec<Waiter> = Vec::new();
        loop {
            let mut resumed = mem::take(&mut waiting).into_iter();
            let (mut ended, mut undefined) = (None, None);
            for thread in 0..size {
                let mut frame = resumed.next().map_or_else(|| self.new_frame(machine, arguments), |it| it.frame);
                running(machine).thread = group * size + thread;
                machine.exchange(&mut frame);
                let flow = until_return(&self.function.body, machine);
                machine.exchange(&mut frame);
                match flow {
                    Ok(()) => {
                        ended.get_or_insert(thread);
                        self.spare.borrow_mut().push(frame);
                    }
                    Err(Exit::Wait(meeting)) => waiting.push(Waiter { meeting, frame }),
                    // If a later thread writes that place, the race says more about the missing barrier.
                    Err(Exit::Undefined(failure)) => _ = undefined.get_or_insert(failure),
                    Err(exit) => return Err(exit),
                }
            }
            if let Some(failure) = undefined {
                return Err(Exit::Failed(failure));
            }
            if waiting.is_empty() {
                return Ok(());
            }
            meeting::hold(&mut waiting, ended, &mut running(machine).races)?;
        }
    }

    fn new_frame(&self, machine: &mut Machine, arguments: &[Argument]) -> Frame {
        let mut frame = self.spare.borrow_mut().pop().unwrap_or_else(|| self.template.fork(&mut machine.memory));
        for argument in arguments {
            match *argument {
                Argument::Word(word, bits) => frame.words[word] = bits,
                Argument::Place(index, place) => frame.places[index] = place,
            }
        }
        frame
    }
}

impl Argument {
    fn new(host: &Machine, from: Slot, to: Slot) -> Self {
        match (from, to) {
            (Slot::Word(from, _), Slot::Word(to, _)) => Self::Word(to, host.words[from]),
            (Slot::Place(from), Slot::Place(to)) => Self::Place(to.index, host.places[from.index]),
            _ => unreachable!("the verifier demands equal types"),
        }
    }
}

fn running(machine: &mut Machine) -> &mut Launch {
    machine.launch.as_mut().expect("a kernel launches no other")
}
