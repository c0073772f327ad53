//! `simplify`: puts the program in the few forms that the analyses know.
//!
//! One walk folds integer arithmetic, shares equal computations, checks and loads, moves invariant arithmetic
//! out of loops, and turns small branches into selections. Once two sizes are checked to be equal, one stands
//! for both. Dead code goes next. Unlike upstream's canonicaliser, it leaves every source loop standing.

mod dead_code;
mod scoped;

use std::collections::HashMap;
use std::ops::Range;

pub use dead_code::remove_dead_code;
use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Attr, Block, Builder, Kind, Module, Op, Predicate, Type, Value};
use scoped::ScopedMap;

use crate::analysis::effects::{self, dominates};
use crate::{Options, Outcome, marks, promote_scalars};

/// A branch becomes a selection if it holds at most this much arithmetic.
const MAX_SPECULATED: usize = 12;
const MAX_ROUNDS: usize = 8;

pub fn run(module: Module, _: &Options) -> Outcome {
    for function in module.items(Kind::Func) {
        simplify(function);
        // Folding makes more indices constant.
        if promote_scalars::promote_in(function) {
            simplify(function);
        }
    }
    Ok(())
}

/// Simplifies what is inside an operation, which itself stays. Invariant arithmetic may move before it.
pub fn simplify(root: Op) {
    for _ in 0..MAX_ROUNDS {
        let mut walk = Walk {
            root,
            pure: HashMap::new(),
            known: ScopedMap::default(),
            versions: HashMap::new(),
            unread: HashMap::new(),
            barriers: 0,
            changed: false,
        };
        walk.regions(root);
        if !(remove_dead_code(root) | walk.changed) {
            break;
        }
    }
}

/// What holds at a point because of what came before it.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Fact {
    /// Another value may stand for this one.
    Equal(Value),
    /// What an address holds, in one version of its buffer.
    Content(Address, Type, usize),
}

/// Attributes are slow to list, so all but a constant's are compared only once the rest agrees.
type Computation = (Kind, Vec<Value>, Vec<Type>, Option<Attr>);

struct Walk {
    root: Op,
    pure: HashMap<Computation, Vec<Op>>,
    known: ScopedMap<Fact, Value>,
    /// How often each buffer may have been written so far.
    versions: HashMap<Value, usize>,
    /// For each buffer, the stores since it was last read.
    unread: HashMap<Value, HashMap<(Address, Type), Op>>,
    /// At a barrier, other threads may have read and written anything.
    barriers: usize,
    changed: bool,
}

impl Walk {
    fn regions(&mut self, op: Op) {
        if op.kind().is_loop() {
            self.forget(op);
        }
        for (position, block) in op.blocks().into_iter().enumerate() {
            let scope = self.known.enter();
            if op.kind() == Kind::If && marks::knows_condition(op, position == 0) {
                let (b, condition) = (Builder::before(op), op.operand(0));
                self.assume(condition, b.bool(position == 0));
                condition.negation_of().inspect(|positive| self.assume(*positive, b.bool(position != 0)));
            }
            self.block(block);
            self.known.leave(scope);
        }
    }

    fn block(&mut self, block: Block) {
        block.ops().into_iter().for_each(|op| self.visit(op));
    }

    fn visit(&mut self, op: Op) {
        for (position, operand) in op.operands().into_iter().enumerate() {
            let mut best = operand;
            while let Some(better) = self.known.get(&Fact::Equal(best)) {
                best = *better;
            }
            if best != operand {
                op.set_operand(position, best);
                self.changed = true;
            }
        }
        match op.kind() {
            kind if kind.is_pure() => self.computation(op),
            Kind::Check => self.check(op),
            Kind::Load => self.load(op),
            Kind::If => self.branch(op),
            _ if op.region_count() > 0 => self.regions(op),
            _ => self.write(op),
        }
    }

    fn computation(&mut self, op: Op) {
        let previous = op.previous();
        if let Some(simpler) = op.fold() {
            let built: Vec<_> = std::iter::successors(op.previous(), |op| op.previous())
                .take_while(|op| Some(*op) != previous)
                .collect();
            op.replace_with(&[simpler]);
            built.into_iter().rev().for_each(|op| self.computation(op));
            self.changed = true;
            return;
        }
        let value = (op.kind() == Kind::Constant).then(|| op.get("value"));
        let earlier = self.pure.entry((op.kind(), op.operands(), op.result_types(), value)).or_default();
        // What the walk has left behind serves nothing later either.
        earlier.retain(|other| !other.is_erased() && dominates(*other, op));
        match earlier.iter().rev().find(|other| value.is_some() || other.attrs() == op.attrs()) {
            Some(same) => op.replace_with(&same.results()),
            None => {
                hoist(op, self.root);
                earlier.push(op);
            }
        }
    }

    fn check(&mut self, op: Op) {
        let condition = op.operand(0);
        if condition.as_int() == Some(-1) {
            return op.erase();
        }
        self.assume(condition, Builder::before(op).bool(true));
        let is_equality = |test: &Op| Predicate::of(*test) == Predicate::Eq && test.operand(0).ty() == Type::i64();
        if let Some(test) = condition.defined_by(Kind::CmpI).filter(is_equality) {
            let (lhs, rhs) = (test.operand(0), test.operand(1));
            let (worse, better) = if standing(lhs, rhs) > standing(rhs, lhs) { (rhs, lhs) } else { (lhs, rhs) };
            if self.known.get(&Fact::Equal(better)).is_none() && worse != better {
                self.assume(worse, better);
            }
        }
    }

    fn assume(&mut self, value: Value, equal: Value) {
        if !value.is_constant() {
            self.known.insert(Fact::Equal(value), equal);
        }
    }

    fn load(&mut self, op: Op) {
        let Some(access) = Access::of(op) else { return };
        let content = self.content(&access);
        match self.known.get(&content).copied().or_else(|| table_entry(&access)) {
            Some(value) => {
                op.replace_with(&[value]);
                self.changed = true;
            }
            None => {
                if self.is_parameter(&access) {
                    hoist(op, self.root);
                }
                self.known.insert(content, op.result(0));
                self.unread.remove(&access.buffer());
            }
        }
    }

    /// Whether a load is of an integer that the caller passed in a struct, which may well be a loop's bound or a pitch.
    fn is_parameter(&self, load: &Access) -> bool {
        let Address { buffer, indices, shape } = &load.address;
        let exists = |(index, size): (&Value, &Value)| {
            index.as_int().zip(size.as_int()).is_some_and(|(index, size)| (0..size).contains(&index))
        };
        buffer.definition().is_none()
            && buffer.block().owner() == self.root
            && self.root.has("signature")
            && !self.versions.contains_key(buffer)
            && load.ty.is_integer()
            && indices.iter().zip(shape).all(exists)
    }

    fn write(&mut self, op: Op) {
        self.forget(op);
        let Some(store) = Access::of(op).filter(|_| op.kind() == Kind::Store) else {
            return op.operands().iter().for_each(|buffer| _ = self.unread.remove(buffer));
        };
        self.known.insert(self.content(&store), op.operand(0));
        let overwritten = self.unread.entry(store.buffer()).or_default().insert((store.address, store.ty), op);
        overwritten.filter(|earlier| earlier.parent_block() == op.parent_block()).into_iter().for_each(Op::erase);
    }

    fn content(&self, access: &Access) -> Fact {
        Fact::Content(
            access.address.clone(),
            access.ty,
            self.barriers + self.versions.get(&access.buffer()).copied().unwrap_or(0),
        )
    }

    fn forget(&mut self, writer: Op) {
        if effects::holds(writer, &[Kind::Barrier]) {
            self.barriers += 1;
            self.unread.clear();
        }
        for buffer in effects::written_buffers(writer) {
            *self.versions.entry(buffer).or_default() += 1;
        }
    }

    fn branch(&mut self, op: Op) {
        let b = Builder::before(op);
        if let Some(known) = op.operand(0).as_int() {
            let taken = op.block(usize::from(known == 0));
            let statements = taken.statements();
            op.replace_with(&b.absorb_block(taken, &[]));
            statements.into_iter().for_each(|op| self.visit(op));
            self.changed = true;
            return;
        }
        if let Some(either) = spell_as_or(op) {
            self.changed = true;
            return self.visit(either);
        }
        if nest_under_short_circuit(op) {
            self.forget(op);
            self.unread.clear();
            self.changed = true;
            return;
        }
        self.regions(op);
        let (then, otherwise) = (op.block(0), op.block(1));
        let work: Vec<_> = [then, otherwise]
            .into_iter()
            .flat_map(Block::statements)
            .filter(|op| op.kind() != Kind::Constant)
            .collect();
        if work.len() <= MAX_SPECULATED && work.iter().all(|op| is_cheap(*op)) {
            [then, otherwise].into_iter().for_each(|block| _ = b.absorb_block(block, &[]));
        }
        // A result needs no branch if both of its values exist without one.
        for (result, (x, y)) in op.results().into_iter().zip(then.yielded().into_iter().zip(otherwise.yielded())) {
            if !result.is_unused() && !x.is_defined_inside(op) && !y.is_defined_inside(op) {
                result.replace_uses(b.select(op.operand(0), x, y));
                self.changed = true;
            }
        }
    }
}

/// Turns `if p && q { … }` into `if p { if q { … } }`, where the body sees what `q` loaded.
fn nest_under_short_circuit(op: Op) -> bool {
    let Some(test) = op.operand(0).defined_by(Kind::If) else { return false };
    let is_short_circuit = test.result_count() == 1 && test.block(1).yielded()[0].as_int() == Some(0);
    let otherwise = op.block(1).yielded();
    let is_adjacent = test.next() == Some(op) && op.operand(0).uses().len() == 1;
    if !is_short_circuit || !is_adjacent || !op.block(1).statements().is_empty() {
        return false;
    }
    let test = test.extend(&[], &op.result_types());
    op.results().into_iter().zip(&test.results()[1..]).for_each(|(old, new)| old.replace_uses(*new));
    op.set_operand(0, test.block(0).yielded()[0]);
    Builder::before(test.block(0).terminator()).insert(op);
    for (block, values) in test.blocks().into_iter().zip([op.results(), otherwise]) {
        block.terminator().set_operands(&[block.yielded(), values].concat());
    }
    true
}

/// Turns `if !p { q } else { true }` into `p || q`.
fn spell_as_or(op: Op) -> Option<Op> {
    let positive = op.operand(0).negation_of()?;
    let is_or = op.result_types() == [Type::bool()] && op.block(1).yielded()[0].as_int() == Some(-1);
    (is_or && op.attrs().is_empty()).then_some(())?;
    let either = Builder::before(op).create(Kind::If, &[positive], &[Type::bool()], &[], &[&[], &[]]);
    for (new, old) in either.blocks().into_iter().zip([1, 0]) {
        let b = Builder::before(op).inside(new);
        b.effect(Kind::Yield, &b.absorb_block(op.block(old), &[]));
    }
    op.replace_with(&either.results());
    Some(either)
}

/// How well a value stands for an equal one: constants best, then expressions, which relate sizes, then the older size.
fn standing(value: Value, rival: Value) -> (u8, bool) {
    let is_older = value.definition().zip(rival.definition()).is_some_and(|(op, other)| dominates(op, other));
    let class = match value.definition().map(Op::kind) {
        Some(Kind::Constant) => 3,
        Some(Kind::AddI | Kind::SubI) => 2,
        Some(Kind::Size) => 1,
        _ => 0,
    };
    (class, is_older)
}

fn is_cheap(op: Op) -> bool {
    let divides =
        matches!(op.kind(), Kind::DivSI | Kind::DivUI | Kind::RemSI | Kind::RemUI) && !op.operand(1).is_constant();
    op.kind().is_pure() && !divides && !matches!(op.kind(), Kind::Call | Kind::DivF | Kind::Sqrt)
}

/// Moves a computation before the outermost loop that it does not depend on. A constant leaves branches too.
fn hoist(op: Op, root: Op) {
    let operands = op.operands();
    let limit = root.parent().filter(|_| root.kind().is_loop()).unwrap_or(root);
    // A nest may become a kernel, which takes only scalars and buffers.
    let is_vector = op.results().iter().any(|result| result.ty().as_vector().is_some());
    let crossed = op
        .ancestors()
        .take_while(|outer| *outer != limit && !operands.iter().any(|value| value.is_defined_inside(*outer)))
        .take_while(|outer| !is_vector || !matches!(outer.kind(), Kind::ParFor | Kind::Kernel));
    if let Some(outermost) = crossed.filter(|outer| outer.kind().is_loop() || operands.is_empty()).last() {
        Builder::before(outermost).insert(op);
    }
}

/// The scalars of a buffer that is a table, each with its bits extended by their sign. `wanted` are their positions.
pub fn table_entries(buffer: Value, ty: Type, wanted: Range<usize>) -> Option<Vec<i64>> {
    let (bytes, size) = (buffer.defined_by(Kind::Table)?.get("bytes").as_bytes(), ty.as_scalar()?.bytes() as usize);
    let signed = |entry: &[u8]| {
        entry.iter().rev().fold(i64::from(entry[size - 1] as i8) >> 8, |high, low| high << 8 | i64::from(*low))
    };
    Some(bytes.chunks_exact(size).skip(wanted.start).take(wanted.len()).map(signed).collect())
}

fn table_entry(load: &Access) -> Option<Value> {
    load.buffer().defined_by(Kind::Table)?;
    load.address.operands()[1..].iter().all(|operand| operand.is_constant()).then_some(())?;
    let b = Builder::before(load.op);
    let at = usize::try_from(b.linearize(&load.address.indices, &load.address.shape).as_int()?).ok()?;
    let entry = table_entries(load.buffer(), load.ty, at..at + 1)?.pop()?;
    Some(b.constant(load.ty, entry as u64 & u64::MAX >> (64 - load.ty.bits())))
}
