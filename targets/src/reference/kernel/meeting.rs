//! Barriers, and group and warp operations. Only a barrier orders memory.

use std::rc::Rc;

use hetc_dialects::code::Collective;
use hetc_dialects::{Op, Value};

use super::Races;
use crate::reference::machine::{Exit, Flow, Frame, run_time_error};
use crate::reference::numbers::{self, Binary, Operation};
use crate::reference::resolve::{Resolved, Resolver, scalar, step, unsupported};

const WARP: usize = 32;

pub struct Meeting {
    op: Op,
    /// `None` for a barrier.
    exchange: Option<Exchange>,
}

pub struct Waiter {
    pub meeting: Rc<Meeting>,
    pub frame: Frame,
}

struct Exchange {
    rule: Rule,
    by_warp: bool,
    input: usize,
    result: usize,
}

enum Rule {
    Fold(Binary),
    Scan(Binary),
    /// Each thread names another, in this word.
    Pick(usize),
    Ballot,
}

impl Resolver {
    pub fn barrier(&mut self, op: Op) -> Resolved {
        wait(Meeting { op, exchange: None })
    }

    pub fn collective(&mut self, op: Op, kind: Collective, input: Value, thread: Option<Value>) -> Resolved {
        use Collective::*;
        let operator = |name| match numbers::operation(name, scalar(input.ty())) {
            Some(Operation::Binary(function)) => Ok(function),
            _ => Err(unsupported(op)),
        };
        let rule = match kind {
            GroupSum | WarpSum => Rule::Fold(operator("add")?),
            GroupMin | WarpMin => Rule::Fold(operator("min")?),
            GroupMax | WarpMax => Rule::Fold(operator("max")?),
            GroupScan => Rule::Scan(operator("add")?),
            GroupBroadcast | WarpShuffle => Rule::Pick(self.word(thread.ok_or_else(|| unsupported(op))?)),
            WarpBallot => Rule::Ballot,
        };
        let by_warp = matches!(kind, WarpSum | WarpMin | WarpMax | WarpShuffle | WarpBallot);
        let exchange = Exchange { rule, by_warp, input: self.word(input), result: self.word(op.result(0)) };
        wait(Meeting { op, exchange: Some(exchange) })
    }
}

/// Does what the threads wait for. `ended` is a thread that has left the kernel instead.
///
/// The compiler's proof that all threads come takes a load at a uniform position to be uniform, which an atomic
/// update of that place can undo.
pub fn hold(waiting: &mut [Waiter], ended: Option<u64>, races: &mut Races) -> Flow {
    let meeting = Rc::clone(&waiting[0].meeting);
    let elsewhere = || waiting.iter().position(|it| it.frame.trail != waiting[0].frame.trail).map(|it| it as u64);
    if let Some(thread) = ended.or_else(elsewhere) {
        let message = format!("every thread of a group must reach this point, but thread {thread} does not");
        return Err(run_time_error(meeting.op, message));
    }
    match &meeting.exchange {
        Some(exchange) if exchange.by_warp => waiting.chunks_mut(WARP).try_for_each(|it| exchange.run(meeting.op, it)),
        Some(exchange) => exchange.run(meeting.op, waiting),
        None => {
            races.barrier();
            Ok(())
        }
    }
}

impl Exchange {
    fn run(&self, op: Op, threads: &mut [Waiter]) -> Flow {
        let inputs: Vec<_> = threads.iter().map(|thread| thread.frame.words[self.input]).collect();
        let results = match self.rule {
            Rule::Fold(combine) => vec![inputs[1..].iter().copied().fold(inputs[0], combine); inputs.len()],
            Rule::Scan(add) => {
                inputs.iter().scan(0, |sum, &input| Some(std::mem::replace(sum, add(*sum, input)))).collect()
            }
            Rule::Pick(word) => {
                threads.iter().map(|it| self.pick(op, &inputs, it.frame.words[word])).collect::<Result<_, _>>()?
            }
            Rule::Ballot => vec![inputs.iter().rfold(0, |ballot, vote| ballot << 1 | vote); inputs.len()],
        };
        threads.iter_mut().zip(results).for_each(|(thread, result)| thread.frame.words[self.result] = result);
        Ok(())
    }

    fn pick(&self, op: Op, inputs: &[u64], number: u64) -> Result<u64, Exit> {
        inputs.get(number as usize).copied().ok_or_else(|| {
            let (part, whole) = if self.by_warp { ("lane", "warp") } else { ("thread", "group") };
            run_time_error(op, format!("{part} {} is out of bounds for a {whole} of {}", number as i64, inputs.len()))
        })
    }
}

fn wait(meeting: Meeting) -> Resolved {
    let (op, meeting) = (meeting.op, Rc::new(meeting));
    step(move |machine| {
        Err(if machine.launch.is_some() { Exit::Wait(Rc::clone(&meeting)) } else { unsupported(op).into() })
    })
}
