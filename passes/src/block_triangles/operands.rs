//! Copies what a phase only reads out of the arrays that it also writes. A product's operands must be apart from its
//! cells, and the copies are compact.

use std::collections::HashMap;

use hetc_dialects::par::{Access, Address, source_name};
use hetc_dialects::{Builder, Kind, Loop, Predicate, Type, Value};

use super::phases::Span;
use crate::analysis::dependence::{Dependences, Meeting, Order};
use crate::simplify::remove_dead_code;

/// What a load can reach along one axis.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reach {
    Fixed(Value),
    /// A span of a variable, and what the index adds to the variable.
    Shifted(Span, i64),
}

/// Only operands that lie within the `block` along some axis are small enough.
pub fn set_apart(phase: Loop, spans: &HashMap<Value, Span>, block: Span) {
    remove_dead_code(phase.op());
    // Some of the variables went with the dead code.
    let values =
        phase.op().with_descendants().into_iter().flat_map(|op| Loop::of(op).map_or(op.results(), Loop::counters));
    let spans: Vec<_> = values.filter_map(|value| Some((value, *spans.get(&value)?))).collect();
    let (dependences, b) = (Dependences::of(phase), Builder::before(phase.op()));
    let is_apart = |load: &&Access| {
        let mut writes = dependences.accesses[&load.buffer()].iter().filter(|access| access.writes());
        !load.writes() && writes.all(|write| dependences.meeting(write, load, Order::Any) == Meeting::Never)
    };
    let ranges = &dependences.facts.ranges;
    // Each index's reach, and the variable that goes through it.
    let reach = |(index, size): (&Value, &Value)| {
        let shift = |variable: Value| ranges.expansion(*index).plus(&ranges.expansion(variable), -1).as_constant();
        let mut owners = spans.iter().filter_map(|(variable, span)| Some((*variable, *span, shift(*variable)?)));
        match owners.find(|(.., shift)| i32::try_from(*shift).is_ok()) {
            _ if !index.is_defined_inside(phase.op()) => (Reach::Fixed(*index), *index),
            Some((variable, span, shift)) => (Reach::Shifted(span, shift), variable),
            None => (Reach::Shifted(Span { start: b.i64(0), end: *size }, 0), *index),
        }
    };
    let mut copies = HashMap::new();
    for load in dependences.accesses.values().flatten().filter(is_apart).collect::<Vec<_>>() {
        let (reaches, variables): (Vec<_>, Vec<_>) =
            load.address.indices.iter().zip(&load.address.shape).map(reach).unzip();
        if reaches.iter().any(|reach| matches!(reach, Reach::Shifted(span, _) if *span == block)) {
            let key = (load.buffer(), load.address.shape.clone(), load.ty, reaches.clone());
            let copy = copies.entry(key).or_insert_with(|| copy_out(b, &load.address, load.ty, &reaches));
            load.redirect(&copy.locate(Builder::before(load.op), &reaches, &variables));
        }
    }
    if !copies.is_empty() {
        b.effect(Kind::Fence, &[]);
    }
}

struct Operand {
    buffer: Value,
    shape: Vec<Value>,
}

impl Operand {
    fn locate(&self, b: Builder, reaches: &[Reach], variables: &[Value]) -> Address {
        let index = |(reach, variable): (&Reach, &Value)| Some(b.minus(*variable, reach.span()?.start));
        Address::new(self.buffer, &reaches.iter().zip(variables).filter_map(index).collect::<Vec<_>>(), &self.shape)
    }
}

impl Reach {
    fn span(&self) -> Option<Span> {
        if let Self::Shifted(span, _) = self { Some(*span) } else { None }
    }
}

fn copy_out(b: Builder, source: &Address, ty: Type, reaches: &[Reach]) -> Operand {
    let length = |span: Span| b.max(b.minus(span.end, span.start), b.i64(0));
    let shape: Vec<_> = reaches.iter().filter_map(Reach::span).map(length).collect();
    let copy = Operand { buffer: b.alloc(&source_name(source.buffer), &shape, ty.bytes()), shape };
    each_element(b, reaches, &source.shape, &[], &[], &|b, variables, indices| {
        let value = b.load(&Address::new(source.buffer, indices, &source.shape), ty);
        b.store(value, &copy.locate(b, reaches, variables));
    });
    copy
}

/// Loops over the elements within reach that exist. The body gets the variables and the indices.
fn each_element(
    b: Builder,
    reaches: &[Reach],
    shape: &[Value],
    variables: &[Value],
    indices: &[Value],
    body: &impl Fn(Builder, &[Value], &[Value]),
) {
    let Some(reach) = reaches.get(indices.len()) else { return body(b, variables, indices) };
    let size = shape[indices.len()];
    let go_on = |b: Builder, variable: Value, index: Value| {
        each_element(b, reaches, shape, &[variables, &[variable]].concat(), &[indices, &[index]].concat(), body)
    };
    match *reach {
        Reach::Fixed(index) => b.when(b.compare(Predicate::Ult, index, size), |b| go_on(b, index, index)),
        Reach::Shifted(span, shift) => {
            let (low, high) = (b.max(span.start, b.i64(-shift)), b.min(span.end, b.minus(size, b.i64(shift))));
            b.repeat(b.trips(low, high, b.i64(1), false), |b, counter| {
                let variable = b.plus(low, counter);
                go_on(b, variable, b.plus(variable, b.i64(shift)));
            });
        }
    }
}
