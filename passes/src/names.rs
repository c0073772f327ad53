//! The source's names for values, which reach the kernels so that people can read them.
//!
//! A parameter is named where its kernel is extracted. Loops are rebuilt too often to keep their names, so each access
//! instead notes which loop variables its indices are, and copies of it keep the note.

use hetc_dialects::par::source_name;
use hetc_dialects::{Attr, Kind, Loop, Op, Value};

use crate::marks;

/// How far a name is sought through arithmetic.
const MAX_DEPTH: u32 = 6;
const MAX_LENGTH: usize = 24;
/// A bound beyond this only guards against overflow.
const HUGE: i64 = 1 << 40;

/// A value's own name, or one such as `n_minus_1` that spells how it is computed; else empty.
pub fn of(value: Value) -> String {
    match value.ty().is_buffer() {
        true => source_name(value),
        false => spell(value, MAX_DEPTH).unwrap_or_default(),
    }
}

pub fn copy_counters(from: Op, to: Op) {
    from.attr(marks::COUNTERS).into_iter().for_each(|names| to.set_attr(marks::COUNTERS, names));
}

fn spell(value: Value, depth: u32) -> Option<String> {
    let owner = value.definition().or_else(|| Some(Loop::counting(value)?.0.op()));
    let noted = owner.filter(|op| op.kind() == Kind::Size || value.definition().is_none());
    let own =
        noted.and_then(|op| op.attr(marks::NAME)).and_then(Attr::try_string).unwrap_or_else(|| source_name(value));
    if !own.is_empty() {
        return Some(own);
    }
    let (op, depth) = (value.definition()?, depth.checked_sub(1)?);
    let part = |position| spell(op.operand(position), depth);
    let constant = |position| op.operand(position).as_int();
    let joined = |word: &str| Some(format!("{}_{word}_{}", part(0)?, constant(1).map_or_else(|| part(1), digits)?));
    let name = match op.kind() {
        Kind::Load | Kind::ExtSI | Kind::ExtUI | Kind::ExtF | Kind::SiToFp | Kind::UiToFp => part(0),
        Kind::MaxSI | Kind::MaxUI if matches!(constant(1), Some(0 | 1)) => part(0),
        Kind::MinSI if constant(1)? >= HUGE => part(0),
        Kind::Select if constant(2)? >= HUGE => part(1),
        Kind::AddI if constant(1).is_some_and(i64::is_negative) => joined("minus"),
        Kind::AddI | Kind::AddF => joined("plus"),
        Kind::SubI | Kind::SubF => joined("minus"),
        Kind::MulI | Kind::MulF if !constant(1).is_some_and(i64::is_negative) => joined("times"),
        _ => None,
    };
    name.filter(|name| !name.is_empty() && name.len() <= MAX_LENGTH)
}

fn digits(constant: i64) -> Option<String> {
    Some(constant.unsigned_abs().to_string())
}
