//! How a kernel reports and prints. `hetc_abi::call` describes the status block.

use hetc_abi::call::{log, status};
use hetc_abi::shader::Setting;
use hetc_dialects::Op;
use rspirv::spirv::{BuiltIn, Op as Spv};

use super::hiding::hidden_zero;
use super::interface;
use super::place::Place;
use super::value::{Id, Ty};
use super::writer::Writer;
use crate::Messages;

const WIDEST_SOFTWARE_VECTOR: u32 = 16;

/// A thread's first look may be served from a cache, which keeps a large grid from queueing for one word.
pub fn has_failed(w: &Writer, is_first_look: bool) -> Id<'_> {
    let address = interface::status(w) + 8 * status::FAILED;
    let place = if is_first_look { Place::global(address, Ty::U32, None) } else { Place::volatile(address, Ty::U32) };
    place.load().differs(0)
}

pub fn report(w: &Writer, message: usize, values: &[Id]) {
    let earlier = field(w, status::FAILED).compare_and_swap(w.u32(0), w.u32(message as u32 + 1));
    w.when(earlier.equals(0), || store_words(interface::status(w) + 8 * status::VALUES, values));
}

pub fn print(w: &Writer, messages: &Messages, op: Op, values: &[Id]) {
    let (printed, capacity) = (field(w, status::PRINTED), field(w, status::LOG_RECORDS).load());
    w.when(!printed.load().above(capacity), || {
        let ticket = printed.atomic(Spv::AtomicIAdd, &[w.u32(1)]);
        w.when(ticket.below(capacity), || {
            let first = interface::status(w) + 8 * (status::VALUES + messages.most_values());
            let record = first + ticket.resize(64) * (8 * (log::VALUES + messages.most_values()));
            store_words(record + 8 * log::MESSAGE, &[w.u32(messages.number(op) as u32)]);
            store_words(record + 8 * log::VALUES, values);
        });
    });
}

/// Mesa's lavapipe gives all the loops of a thread one budget of iterations, and once that is spent it ends every
/// loop after one. So a last loop of two iterations shows whether any was cut short.
pub fn guard_loops(w: &Writer, kernel: usize, threads: u32, body: impl Fn()) {
    let alarm = w.setting(Setting::LoopAlarm);
    // The lanes that pad a group to whole vectors would run too, on zeros, and could spend the budget.
    let is_real = interface::position(w, BuiltIn::LocalInvocationId).below(hidden_zero(w) + w.u32(threads));
    if threads.is_multiple_of(WIDEST_SOFTWARE_VECTOR) {
        body()
    } else {
        w.when(alarm.equals(0) | is_real, body)
    }
    if !w.has_loops.get() {
        return;
    }
    w.when(alarm.differs(0), || {
        let trips = hidden_zero(w) + 2;
        let cycle = w.cycle(&[w.u32(0)], Some(1));
        let count = cycle.carried[0];
        cycle.test(count.below(trips));
        cycle.close(&[count + 1]);
        w.when(count.differs(2), || Place::volatile(alarm, Ty::U32).store(w.u32(kernel as u32 + 1)));
    });
}

/// The low half of a word.
fn field(w: &Writer, word: u64) -> Place<'_> {
    Place::volatile(interface::status(w) + 8 * word, Ty::U32)
}

fn store_words(start: Id, values: &[Id]) {
    for (position, value) in (0u64..).zip(values) {
        let bits = if value.ty.is_float() { value.bits() } else { *value };
        Place::global(start + 8 * position, Ty::U64, None).store(bits.resize(64));
    }
}
