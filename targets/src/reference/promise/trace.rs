//! Follows a loaded value, to see whether it serves a reduction.
//!
//! It does if it goes back to its own place through one kind of operator, or is compared with a candidate that may
//! replace it, and goes nowhere else. The value is followed through branches, calls and scalar variables. Writes
//! that such a comparison decides, like the index of an argmin, belong to the reduction.

use hetc_dialects::code::{Binary, Builtin, Code};
use hetc_dialects::{Kind, Op, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::expression::{Spellings, enclosing_places, variable, written_places};
use super::roles::{Operator, Role};

/// The role of a read, with the writes that its comparisons decide. `None` for a plain read.
pub fn role(read: Op, functions: &FxHashMap<String, Op>, spellings: &mut Spellings) -> Option<(Role, Vec<Op>)> {
    let Code::Load { place } = read.code()? else { return None };
    let loaded = read.result(0);
    let mut trace = Trace { functions, spellings, loaded, place, found: Found::default() };
    if trace.guards_own_store() {
        return Some((Role { operator: None, certain: true }, Vec::new()));
    }
    trace.found = Found::default();
    trace.value(loaded, &[])?;
    let certain = trace.found.stored_back || trace.is_replaced_by_candidate(read);
    let Found { operator, parked, decided_writes, .. } = trace.found;
    let valid = operator != Some(Operator::Mixed) && parked == usize::from(!certain);
    valid.then_some((Role { operator, certain }, decided_writes))
}

/// Each method gives `None` if the value escapes. `calls` are those through which it came, innermost last.
struct Trace<'a> {
    functions: &'a FxHashMap<String, Op>,
    spellings: &'a mut Spellings,
    loaded: Value,
    place: Value,
    found: Found,
}

#[derive(Default)]
struct Found {
    seen: FxHashSet<(Value, Vec<Op>)>,
    operator: Option<Operator>,
    stored_back: bool,
    /// How many fields or elements of local variables receive the value.
    parked: usize,
    /// What it is compared with.
    candidates: Vec<Value>,
    /// Whether it is the index of what is compared.
    indexes_rival: bool,
    decided_writes: Vec<Op>,
}

impl Trace<'_> {
    /// As in `if !found && … { found = true; }`, where the test only saves a store.
    fn guards_own_store(&mut self) -> bool {
        if self.loaded.ty() != Type::bool() || self.condition(self.loaded, &[]).is_none() {
            return false;
        }
        let [write] = self.found.decided_writes[..] else { return false };
        self.writes_place(write) && write.operand(0).defined_by(Kind::CodeConstant).is_some()
    }

    fn is_replaced_by_candidate(&mut self, load: Op) -> bool {
        let is_copy = |op: &Op| op.kind() == Kind::CodeCopy;
        let decided = self.found.decided_writes.clone();
        let indexes_rival = self.found.indexes_rival;
        if decided.into_iter().filter(|write| indexes_rival || is_copy(write)).any(|write| self.writes_place(write)) {
            return true;
        }
        let scope = load.ancestors().find(|op| matches!(op.kind(), Kind::CodeFor | Kind::CodeFunc));
        let candidates = self.found.candidates.clone();
        candidates.into_iter().any(|candidate| {
            let mut stores = scope.into_iter().flat_map(Op::descendants).filter(|op| op.kind() == Kind::CodeStore);
            stores.any(|store| self.writes_place(store) && self.spellings.may_choose(store.operand(0), candidate))
        })
    }

    fn writes_place(&mut self, write: Op) -> bool {
        matches!(write.kind(), Kind::CodeStore | Kind::CodeCopy)
            && enclosing_places(self.place).any(|place| self.spellings.same(place, write.operand(1)))
    }

    fn value(&mut self, value: Value, calls: &[Op]) -> Option<()> {
        self.each_use(value, calls, Self::value, |trace, user, position, calls| match user.code()? {
            Code::Store { place, .. } => trace.stored(user, place, calls),
            Code::Compare { .. } | Code::Builtin { kind: Builtin::IsNan, .. } => {
                trace.found.candidates.extend(user.operands().into_iter().filter(|&operand| operand != value));
                trace.compared(user, calls)
            }
            Code::Index { .. } | Code::Cast { .. } => trace.rival(user, calls),
            code => {
                let operator = operator(&code, position)?;
                let mut others = user.operands().into_iter().enumerate().filter(|&(other, _)| other != position);
                if others.any(|(_, other)| trace.spellings.mentions(other, trace.loaded)) {
                    return None;
                }
                trace.found.operator = Some(operator.merge(trace.found.operator));
                trace.value(user.result(0), calls)
            }
        })
    }

    fn stored(&mut self, store: Op, place: Value, calls: &[Op]) -> Option<()> {
        if self.spellings.same(place, self.place) {
            self.found.stored_back = true;
            return Some(());
        }
        if place.defined_by(Kind::CodeVar).is_some() {
            return place.users().into_iter().try_for_each(|user| match user.kind() {
                Kind::CodeLoad => self.value(user.result(0), calls),
                kind => (kind == Kind::CodeStore).then_some(()),
            });
        }
        self.found.parked += 1;
        variable(place).defined_by(Kind::CodeVar).filter(|var| var.parent_block() == store.parent_block()).map(drop)
    }

    /// As in `if a[i] < a[best] { best = i; }`.
    fn rival(&mut self, op: Op, calls: &[Op]) -> Option<()> {
        match op.kind() {
            Kind::CodeCompare => self.compared(op, calls),
            Kind::CodeIndex | Kind::CodeField | Kind::CodeLoad | Kind::CodeCast | Kind::CodeBuiltin => {
                self.found.indexes_rival |= op.kind() == Kind::CodeIndex;
                op.result(0).users().into_iter().try_for_each(|user| self.rival(user, calls))
            }
            _ => None,
        }
    }

    fn compared(&mut self, comparison: Op, calls: &[Op]) -> Option<()> {
        self.found.operator = Some(Operator::Selection.merge(self.found.operator));
        self.condition(comparison.result(0), calls)
    }

    fn condition(&mut self, value: Value, calls: &[Op]) -> Option<()> {
        self.each_use(value, calls, Self::condition, |trace, user, _, calls| match user.kind() {
            Kind::CodeUnary | Kind::CodeBinary => trace.condition(user.result(0), calls),
            Kind::CodeIf => trace.decision(user, calls),
            _ => None,
        })
    }

    fn decision(&mut self, branch: Op, calls: &[Op]) -> Option<()> {
        let mut decided = branch.descendants();
        if branch.blocks().iter().any(|block| block.terminator().kind() != Kind::CodeYield) {
            decided.extend(std::iter::successors(branch.next(), |op| op.next()).flat_map(Op::with_descendants));
        }
        for result in branch.results() {
            if result.ty() == Type::bool() {
                self.condition(result, calls)?;
            }
            decided.extend(result.users());
        }
        self.found.decided_writes.extend(decided.into_iter().filter(|&op| !written_places(op).is_empty()));
        Some(())
    }

    /// Gives a value that is only passed on to `passed`, and every other use to `used`.
    fn each_use(
        &mut self,
        value: Value,
        calls: &[Op],
        passed: fn(&mut Self, Value, &[Op]) -> Option<()>,
        used: impl Fn(&mut Self, Op, usize, &[Op]) -> Option<()>,
    ) -> Option<()> {
        if !self.found.seen.insert((value, calls.to_vec())) {
            return Some(());
        }
        value.uses().into_iter().try_for_each(|(user, position)| match user.kind() {
            Kind::CodeYield => passed(self, *user.parent()?.results().get(position)?, calls),
            Kind::CodeCall => {
                let parameter = self.functions.get(&user.callee())?.block(0).argument(position);
                passed(self, parameter, &[calls, &[user]].concat())
            }
            Kind::CodeReturn => match user.ancestors().find(|op| op.kind() == Kind::CodeInlined) {
                Some(inlined) => passed(self, inlined.result(position), calls),
                None => calls.split_last().and_then(|(call, outer)| passed(self, call.result(position), outer)),
            },
            _ => used(self, user, position, calls),
        })
    }
}

/// The operator that an operation applies to an accumulator at one of its operands.
fn operator(code: &Code, position: usize) -> Option<Operator> {
    Some(match (code, position) {
        (Code::Binary { kind: Binary::Add, .. }, _)
        | (Code::Binary { kind: Binary::Sub, .. }, 0)
        | (Code::Builtin { kind: Builtin::Fma, .. }, 2) => Operator::Sum,
        (Code::Binary { kind: Binary::Mul, .. }, _) => Operator::Product,
        (Code::Binary { kind: Binary::And, .. }, _) => Operator::And,
        (Code::Binary { kind: Binary::Or, .. }, _) => Operator::Or,
        (Code::Binary { kind: Binary::Xor, .. }, _) => Operator::Xor,
        (Code::Builtin { kind: Builtin::Min, .. }, _) => Operator::Min,
        (Code::Builtin { kind: Builtin::Max, .. }, _) => Operator::Max,
        // `&&` and `||` are branches with a constant on one side.
        (Code::If { then_body, else_body, .. }, _) => match [then_body, else_body].map(|body| constant(body.yielded()))
        {
            [_, Some(false)] => Operator::And,
            [Some(true), _] => Operator::Or,
            _ => return None,
        },
        _ => return None,
    })
}

fn constant(values: Vec<Value>) -> Option<bool> {
    match values[..] {
        [value] if value.ty() == Type::bool() => match value.definition()?.code()? {
            Code::Constant { bits } => Some(bits != 0),
            _ => None,
        },
        _ => None,
    }
}
