//! Atomic operations. OpenCL C 1.2 has them only on integers, and only in memory that threads share.

use hetc_dialects::{Kind, Op};

use super::Result;
use super::expression::Expression;
use super::function::Function;
use super::memory::Place;
use super::types::Lane;

/// Far faster than a loop where threads contend.
const NVIDIA_ADD: &str = r#"#ifdef cl_nv_pragma_unroll
    float before;
    __asm__ volatile("atom.global.add.f32 %0, [%1], %2;" : "=f"(before) : "l"(place), "f"(value) : "memory");
    return before;
#else
"#;

impl Function<'_, '_> {
    pub(super) fn atomic(&mut self, op: Op, place: &Place) -> Result {
        let (kind, inputs) =
            if op.kind() == Kind::Cas { ("cmpxchg".into(), 2) } else { (op.get("kind").as_string(), 1) };
        let (stored, space) = (place.element.ty.lane, place.space);
        let (kind, lane) = match kind.as_str() {
            "exchange" => ("xchg", stored),
            "umin" | "umax" => (&kind[1..], Lane::Unsigned(stored.bits())),
            kind => (kind, stored),
        };
        let function = match lane {
            _ if space == "__private" => self.unit.helper(&format!("private_{kind}_{lane}"), &plain(kind, lane)),
            Lane::Float(_) => {
                let name = format!("{}_{kind}_{lane}", space.trim_start_matches('_'));
                self.unit.helper(&name, &retried(kind, lane, space))
            }
            _ => built_in(kind, lane),
        };
        let address = if lane == stored { "&".into() } else { format!("({space} {lane} *)&") };
        let mut arguments = vec![place.element.prefix(&address, lane)];
        arguments.extend((0..inputs).map(|position| self.get(op.operand(position)).to(lane)));
        let call = Expression::call(&function, &arguments, lane);
        self.settle();
        if op.is_unused() {
            self.line(format!("{call};"));
        } else {
            let before = self.temporary(&call);
            self.set(op.result(0), before);
        }
        Ok(())
    }
}

fn built_in(kind: &str, lane: Lane) -> String {
    format!("{}_{kind}", if lane.bits() == 32 { "atomic" } else { "atom" })
}

/// What the place holds afterwards, in terms of `old` and `value`.
fn update(kind: &str, lane: Lane) -> String {
    let is_float = matches!(lane, Lane::Float(_));
    match kind {
        "add" if is_float => "old + value".into(),
        "add" => format!("({})old + value", Lane::Unsigned(lane.bits())),
        "and" => "old & value".into(),
        "or" => "old | value".into(),
        "xor" => "old ^ value".into(),
        "min" | "max" => format!("{}{kind}(old, value)", if is_float { "f" } else { "" }),
        "cmpxchg" => "old == expected ? value : old".into(),
        _ => "value".into(),
    }
}

fn plain(kind: &str, lane: Lane) -> String {
    let expected = if kind == "cmpxchg" { format!("{lane} expected, ") } else { String::new() };
    format!(
        "static {lane} $({lane} *place, {expected}{lane} value) {{\n    \
         {lane} old = *place;\n    \
         *place = {};\n    \
         return old;\n}}",
        update(kind, lane)
    )
}

/// The first try guesses that the place holds zero, and so reads it without a race.
fn retried(kind: &str, lane: Lane, space: &str) -> String {
    let (bits, update) = (Lane::Unsigned(lane.bits()), update(kind, lane));
    let exchange = built_in("cmpxchg", lane);
    let has_instruction = (kind, lane, space) == ("add", Lane::Float(32), "__global");
    let (opening, closing) = if has_instruction { (NVIDIA_ADD, "#endif\n") } else { ("", "") };
    format!(
        "static {lane} $({space} {lane} *place, {lane} value) {{\n{opening}    \
         for ({bits} guess = 0;;) {{\n        \
         {lane} old = as_{lane}(guess);\n        \
         {bits} found = {exchange}((volatile {space} {bits} *)place, guess, as_{bits}({update}));\n        \
         if (found == guess) return old;\n        \
         guess = found;\n    \
         }}\n{closing}}}"
    )
}
