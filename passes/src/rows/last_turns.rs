//! A loop that leaves early keeps its variables as they were in its last turn, by a selection in every turn.
//! A variable that nothing reads afterwards needs none.

use hetc_dialects::{Kind, Op, Value};

pub fn drop_selections(root: Op) {
    for repeat in root.descendants().into_iter().filter(|op| op.kind() == Kind::While) {
        let (test, body) = (repeat.block(0), repeat.block(1));
        if test.yielded()[1..] != test.arguments() || !test.statements().iter().all(|op| op.kind().is_pure()) {
            continue;
        }
        let next = body.yielded();
        let stops = parts(test.yielded()[0], Kind::AndI).into_iter().filter_map(Value::negation_of);
        let stops: Vec<_> = stops.filter(|flag| test.arguments().contains(flag)).map(Value::position).collect();
        let exits: Vec<_> = stops.iter().flat_map(|slot| parts(next[*slot], Kind::OrI)).collect();
        for slot in (0..next.len()).filter(|slot| repeat.result(*slot).is_unused() && !stops.contains(slot)) {
            if let Some(choice) = next[slot].defined_by(Kind::Select).filter(|it| exits.contains(&it.operand(0))) {
                body.terminator().set_operand(slot, choice.operand(2));
            }
        }
    }
}

/// The operands of a tree of one operator.
fn parts(value: Value, kind: Kind) -> Vec<Value> {
    value.defined_by(kind).map_or(vec![value], |op| op.operands().into_iter().flat_map(|it| parts(it, kind)).collect())
}
