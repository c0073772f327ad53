//! Questions about how values and places are spelt.

use hetc_dialects::code::{Builtin, Code};
use hetc_dialects::{Attr, Kind, Op, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// Whether the result is the first operand, or a part of it.
pub fn selects_part(op: Op) -> bool {
    matches!(op.kind(), Kind::CodeIndex | Kind::CodeSlice | Kind::CodeField | Kind::CodeReshape)
}

/// The place, then each larger one that it is a part of.
pub fn enclosing_places(place: Value) -> impl Iterator<Item = Value> {
    std::iter::successors(Some(place), |place| {
        place.definition().filter(|&op| selects_part(op)).map(|op| op.operand(0))
    })
}

pub fn variable(place: Value) -> Value {
    enclosing_places(place).last().unwrap_or(place)
}

/// The variables from outside an operation that it may write.
pub fn written_variables(outer: Op) -> Vec<Value> {
    let mut seen = FxHashSet::default();
    let variables = outer.descendants().into_iter().flat_map(written_places).map(variable);
    variables.filter(|&variable| !variable.is_defined_inside(outer) && seen.insert(variable)).collect()
}

pub fn written_places(op: Op) -> Vec<Value> {
    match op.kind() {
        Kind::CodeStore | Kind::CodeCopy => vec![op.operand(1)],
        Kind::CodeSwap | Kind::CodeAtomic | Kind::CodeCall => {
            op.operands().into_iter().filter(|operand| operand.ty().as_place().is_some()).collect()
        }
        _ => Vec::new(),
    }
}

pub fn variable_name(variable: Value) -> Option<String> {
    match variable.definition() {
        Some(op) => op.attr("title")?.try_string(),
        None => variable.block().owner().attr("names")?.as_strings().into_iter().nth(variable.position()),
    }
}

/// Numbers values so that two with one spelling are equal, whatever was stored between them.
#[derive(Default)]
pub struct Spellings {
    first_of_value: FxHashMap<Value, Value>,
    first_of_spelling: FxHashMap<Spelling, Value>,
}

type Spelling = (Kind, Vec<(String, Attr)>, Vec<Value>, Type, usize);

impl Spellings {
    pub fn same(&mut self, a: Value, b: Value) -> bool {
        self.first(a) == self.first(b)
    }

    /// Whether `part` appears in the expression of `whole`.
    pub fn mentions(&mut self, whole: Value, part: Value) -> bool {
        self.reaches(whole, part, |op| [op.operands(), yielded(op)].concat())
    }

    /// Whether `whole` is `candidate`, or chooses it among others.
    pub fn may_choose(&mut self, whole: Value, candidate: Value) -> bool {
        self.reaches(whole, candidate, |op| match op.code() {
            Some(Code::Builtin { kind: Builtin::Min | Builtin::Max, inputs } | Code::Call { inputs, .. }) => inputs,
            _ => yielded(op),
        })
    }

    fn reaches(&mut self, from: Value, goal: Value, inputs: impl Fn(Op) -> Vec<Value>) -> bool {
        let (mut open, mut seen) = (vec![from], FxHashSet::default());
        while let Some(value) = open.pop() {
            if self.same(value, goal) {
                return true;
            }
            open.extend(value.definition().filter(|&op| seen.insert(op)).into_iter().flat_map(&inputs));
        }
        false
    }

    fn first(&mut self, value: Value) -> Value {
        if let Some(&first) = self.first_of_value.get(&value) {
            return first;
        }
        let Some(op) = value.definition().filter(|op| !matches!(op.kind(), Kind::CodeVar | Kind::CodeInlined)) else {
            return value;
        };
        let inputs = [op.operands(), yielded(op)].concat().into_iter().map(|input| self.first(input)).collect();
        let spelling = (op.kind(), op.attrs(), inputs, value.ty(), value.position());
        let first = *self.first_of_spelling.entry(spelling).or_insert(value);
        self.first_of_value.insert(value, first);
        first
    }
}

fn yielded(op: Op) -> Vec<Value> {
    op.blocks().into_iter().flat_map(|block| block.yielded()).collect()
}
