//! Makes two loops of one that runs over whole rows, so that its counter need not be divided.

use hetc_abi::MAX_ARRAY_SIZE;
use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Op, Predicate, Type, Value};

use super::guard::Guard;
use super::polynomial::Polynomial;
use super::{MIN_CONSTANT_PITCH, after};
use crate::analysis::accumulator::Chain;
use crate::analysis::effects::slice;
use crate::marks;

const MAX_SPLITS: usize = 32;

/// A quotient or a remainder, in any spelling.
struct Part {
    op: Op,
    is_quotient: bool,
    divisor: Value,
    /// What else must hold for the operation to be that.
    condition: Value,
}

/// Returns whether a loop was split.
pub fn by_divisions(guard: &mut Guard, is_outermost: bool) -> bool {
    let mut split_one = || {
        let mut loops = guard.ops().into_iter().filter_map(Loop::of);
        let (found, pitch) = loops.find_map(|found| Some((found, pitch_of(found, is_outermost, guard)?)))?;
        in_rows(guard, found, &pitch);
        Some(())
    };
    (0..MAX_SPLITS).take_while(|_| split_one().is_some()).count() > 0
}

/// A scan or a filter is known only as one loop.
pub fn suits(found: Loop, guard: &Guard) -> bool {
    found.op().kind() == Kind::For
        && !found.op().has(marks::USER_REDUCTION)
        && guard.algebra.varies(found.counters()[0])
        && !guard.algebra.varies(found.trips()[0])
        && (0..found.op().result_count()).all(|slot| Chain::of_carried(found, slot).is_ok())
}

pub fn in_rows(guard: &mut Guard, old: Loop, pitch: &Polynomial) {
    let (outside, trips) = (guard.b, old.trips()[0]);
    let is_narrow = old.counters()[0].users().iter().any(|user| user.kind() == Kind::TruncI);
    let limit = outside.i64(if is_narrow { i32::MAX.into() } else { MAX_ARRAY_SIZE });
    guard.test(outside.compare(Predicate::Ule, trips, limit));
    let division = guard.divide(trips, pitch, true);
    let (mut loops, mut position) = (Vec::new(), trips);
    let outer = Builder::before(old.op()).for_(division.rows, &old.inits(), |b, row, carried| {
        let start = b.times(row, division.pitch);
        loops.push(b.for_(division.pitch, carried, |b, column, carried| {
            position = b.plus(start, column);
            b.absorb_block(old.body(), &[&[position], carried].concat())
        }));
        loops[0].op().results()
    });
    for (name, attr) in old.op().attrs() {
        [outer, loops[0]].iter().for_each(|new| new.op().set_attr(&name, attr));
    }
    old.op().replace_with(&outer.op().results());
    // Both give a verdict, and the worse one counts.
    simplify_parts(guard, position, [outer.counters()[0], loops[0].counters()[0]], division.pitch);
    guard.algebra.forget();
}

/// Turns `x << s`, for a fixed `s`, into `x * (1 << s)`.
pub fn spell_shifts_as_products(guard: &Guard) {
    for op in guard.ops().into_iter().filter(|op| op.kind() == Kind::ShlI) {
        if !op.operands().iter().any(|operand| operand.is_constant()) && !guard.algebra.varies(op.operand(1)) {
            op.replace_with(&[Builder::before(op).times(op.operand(0), power_of_two(op.operand(1)))]);
        }
    }
}

/// The divisor by which a loop is worth splitting.
fn pitch_of(found: Loop, is_outermost: bool, guard: &Guard) -> Option<Polynomial> {
    let parts = suits(found, guard).then(|| parts_of(found.counters()[0], guard))?;
    let feeds_store = |part: &Part| {
        let stores = Access::within(found.op()).into_iter().filter(Access::writes);
        stores.flat_map(|store| store.address.indices).any(|index| slice(index, found.op()).contains(&part.op))
    };
    let has_both = [true, false].iter().all(|kind| parts.iter().any(|part| part.is_quotient == *kind));
    let pitches = parts.iter().map(|part| guard.algebra.nominal(part.divisor));
    let pitch = pitches.min_by_key(|pitch| (pitch.degree(), pitch.leading_coefficient()))?;
    let is_declared = guard.declared_rows(found.trips()[0], &pitch).is_some();
    let is_long = pitch.as_constant().is_none_or(|constant| constant >= MIN_CONSTANT_PITCH && is_declared);
    let pays = has_both || (is_declared || !is_outermost) && parts.iter().any(feeds_store);
    (is_long && pays && pitch.leading_coefficient() > 0).then_some(pitch)
}

/// The divisions of a value that is not negative by fixed divisors, also in 32 bits.
fn parts_of(dividend: Value, guard: &Guard) -> Vec<Part> {
    let b = guard.b;
    let is_narrowed = |op: &Op| op.kind() == Kind::TruncI && op.result(0).ty().bits() == 32;
    let spellings = dividend.users().into_iter().filter(is_narrowed).map(|op| op.result(0)).chain([dividend]);
    let part = |(op, position): (Op, usize)| {
        let other = (op.operand_count() == 2).then(|| op.operand(1 - position))?;
        let (is_quotient, divisor) = match (op.kind(), position) {
            (Kind::SubI, 0) => (false, rounded_by(other, op.operand(0))?),
            _ if guard.algebra.varies(other) => return None,
            (Kind::DivSI | Kind::DivUI, 0) => (true, other),
            (Kind::RemSI | Kind::RemUI, 0) => (false, other),
            (Kind::ShrSI | Kind::ShrUI, 0) if !other.is_constant() => (true, power_of_two(other)),
            (Kind::AndI, _) if !other.is_constant() => (false, b.plus(other, b.int(other.ty(), 1))),
            _ => return None,
        };
        let stray_bits = if op.kind() == Kind::AndI { b.and(divisor, other) } else { b.zero(other.ty()) };
        let condition = b.equal(stray_bits, b.zero(other.ty()));
        let is_fixed = !guard.algebra.varies(divisor);
        is_fixed.then(|| Part { op, is_quotient, divisor: b.convert(Kind::ExtSI, divisor, Type::i64()), condition })
    };
    spellings.flat_map(Value::uses).filter_map(part).collect()
}

/// `d`, if the value is `x / d * d`.
fn rounded_by(value: Value, x: Value) -> Option<Value> {
    let factors = value.defined_by(Kind::MulI)?.operands();
    let is_quotient =
        |side: &usize| factors[*side].defined_by(Kind::DivSI).is_some_and(|op| op.operands() == [x, factors[1 - side]]);
    Some(factors[1 - (0..2).find(is_quotient)?])
}

/// Given that `position` is `row * length + column`, with the column within the length, divides only the row.
fn simplify_parts(guard: &mut Guard, position: Value, [row, column]: [Value; 2], length: Value) {
    let (pitch, mut parts) = (guard.algebra.nominal(length), parts_of(position, guard));
    // A remainder may be spelt with a quotient.
    parts.sort_by_key(|part| part.is_quotient);
    for Part { op, is_quotient, divisor, condition } in parts {
        let Some(rows) = guard.algebra.nominal(divisor).divide_exactly(&pitch) else { continue };
        let (outside, b, rows) = (guard.b, Builder::before(op), guard.algebra.emit_fixed(&rows));
        let is_multiple = outside.equal(outside.remainder(divisor, length), outside.i64(0));
        let is_product = outside.and(is_multiple, outside.equal(outside.quotient(divisor, length), rows));
        guard.test(outside.all([condition, outside.less(outside.i64(0), divisor), is_product]));
        guard.is_doubtful |= !condition.is_constant();
        let inner = b.binary(if is_quotient { Kind::DivSI } else { Kind::RemSI }, row, rows);
        let value = if is_quotient { inner } else { b.plus(b.times(inner, length), column) };
        op.replace_with(&[b.convert(Kind::TruncI, value, op.result(0).ty())]);
        if !is_quotient && value != column {
            simplify_parts(guard, value, [inner, column], length);
        }
    }
}

/// The program's one `1 << count`.
fn power_of_two(count: Value) -> Value {
    let is_power = |op: &Op| op.kind() == Kind::ShlI && op.operand(0).as_int() == Some(1) && op.operand(1) == count;
    let (b, known): (_, Vec<_>) = (after(count), count.users().into_iter().filter(is_power).collect());
    let Some((first, others)) = known.split_first() else { return b.shift_left(b.int(count.ty(), 1), count) };
    let one = b.int(count.ty(), 1);
    first.set_operand(0, one);
    if one.definition().and_then(Op::next) != Some(*first) {
        after(one).insert(*first);
    }
    others.iter().for_each(|other| other.replace_with(&first.results()));
    first.result(0)
}
