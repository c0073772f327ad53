//! Branches, loops and early exits. An exit sets flags, and what follows it runs only while they are clear.

use hetc_dialects::code::ForHeader;
use hetc_dialects::par::{Address, source_name};
use hetc_dialects::{Attr, Block, Builder, Kind, Op, Predicate, Type, Value};

use super::view::View;
use super::{Lowered, Lowering, copy, element_of};
use crate::marks;

/// On a `@reduce` loop: the names of the buffers that hold its accumulators.
pub const REDUCED: &str = "reduced";

/// A loop, or a function's body.
pub struct Scope {
    /// Set when the rest of this iteration, or of the function, must not run.
    skip: Address,
    /// Set when a loop must not go round again. `None` for a function.
    stop: Option<Address>,
    returns: Vec<Exit>,
}

/// The end of a block, and the values that leave by it.
struct Exit {
    block: Block,
    values: Vec<Lowered>,
}

impl Lowering<'_> {
    pub(super) fn branch(&mut self, b: Builder, op: Op, condition: Value, sides: [Block; 2]) -> Vec<Lowered> {
        let branch = b.create(Kind::If, &[condition], &[], &[], &[&[], &[]]);
        let mut exits = Vec::new();
        for (side, block) in sides.into_iter().zip(branch.blocks()) {
            exits.extend(self.block(b.inside(block), side));
            b.inside(block).effect(Kind::Yield, &[]);
        }
        join(branch, &exits, &op.result_types())
    }

    pub(super) fn function_body(&mut self, b: Builder, body: Block, results: &[Type]) -> Vec<Lowered> {
        // A branch that is always taken marks which buffers and sizes belong to the function.
        let wrapper = b.create(Kind::If, &[b.bool(true)], &[], &[], &[&[], &[]]);
        let returns = self.scope(b.inside(wrapper.block(0)), body, None);
        wrapper.blocks().into_iter().for_each(|block| _ = b.inside(block).effect(Kind::Yield, &[]));
        join(wrapper, &returns, results)
    }

    pub(super) fn for_loop(&mut self, b: Builder, header: &ForHeader, body: Block) {
        let [low, high, step] = [header.low, header.high, header.step].map(|value| self.scalar(value));
        b.check(b.compare(Predicate::Ne, step, b.i64(0)), "the loop's step is zero", &[]);
        let (trips, stop) = (b.trips(low, high, step, header.inclusive), new_flag(b));
        let iteration = |this: &mut Self, b: Builder, counter| {
            let variable = b.plus(low, b.times(counter, step));
            this.values.insert(body.argument(0), Lowered::Scalar(variable));
            this.counters.insert(variable, header.name.clone());
            this.scope(b, body, Some(stop.clone()));
        };
        let lowered = if exits_of(body).contains(&Kind::CodeBreak) || exits_of(body).contains(&Kind::CodeReturn) {
            let count = Address::sole(b.alloc(&header.name, &[], 8));
            let repeat = b.create(Kind::While, &[], &[], &[], &[&[], &[]]);
            let (test, inside) = (b.inside(repeat.block(0)), b.inside(repeat.block(1)));
            let more = test.less(test.load(&count, Type::i64()), trips);
            test.effect(Kind::Condition, &[test.and(is_clear(test, &stop), more)]);
            let counter = inside.load(&count, Type::i64());
            inside.store(inside.plus(counter, inside.i64(1)), &count);
            iteration(self, inside, counter);
            inside.effect(Kind::Yield, &[]);
            repeat
        } else {
            b.repeat(trips, |b, counter| iteration(self, b, counter)).op()
        };
        lowered.set_attr(marks::NAME, Attr::string(&header.name));
        if !header.reduce.is_empty() {
            let names = header.reduce.iter().map(|place| source_name(self.view(*place).buffer));
            lowered.set_attr(REDUCED, Attr::strings(names));
        }
        lowered
            .with_flag(marks::SOURCE_LOOP, true)
            .with_flag(marks::PROMISED, header.parallel || !header.reduce.is_empty())
            .with_flag(marks::USER_REDUCTION, !header.reduce.is_empty())
            .with_flag(marks::EXPECTED, header.expect_parallel)
            .with_flag(marks::IN_ORDER, header.sequential);
    }

    pub(super) fn while_loop(&mut self, b: Builder, test: Block, body: Block) {
        let stop = new_flag(b);
        let repeat = b.create(Kind::While, &[], &[], &[], &[&[], &[]]);
        let before = b.inside(repeat.block(0));
        let goes_on = before.or_zeros(is_clear(before, &stop), |b| {
            test.statements().into_iter().for_each(|op| self.statement(b, op));
            vec![test.yielded().first().map_or_else(|| b.bool(false), |value| self.scalar(*value))]
        });
        before.effect(Kind::Condition, &goes_on);
        self.scope(b.inside(repeat.block(1)), body, Some(stop));
        b.inside(repeat.block(1)).effect(Kind::Yield, &[]);
    }

    fn scope(&mut self, b: Builder, body: Block, stop: Option<Address>) -> Vec<Exit> {
        self.scopes.push(Scope { skip: new_flag(b), stop, returns: Vec::new() });
        self.block(b, body);
        self.scopes.pop().map(|scope| scope.returns).unwrap_or_default()
    }

    /// Lowers a block, and returns its `code.yield`, if it ends in one.
    fn block(&mut self, mut b: Builder, block: Block) -> Option<Exit> {
        let (mut pending, mut guarded): (Vec<_>, _) = (block.statements().into_iter().rev().collect(), Vec::new());
        while let Some(op) = pending.pop() {
            let leaves = |side: &usize| op.block(*side).terminator().kind() != Kind::CodeYield;
            let is_statement = op.kind() == Kind::CodeIf && op.result_count() == 0;
            if let Some(leaving) = (0..2).find(|side| is_statement && leaves(side) && !leaves(&(1 - side))) {
                // All that follows belongs to the side that stays, so it needs no flag.
                let branch = b.at(op.location()).create(Kind::If, &[self.scalar(op.operand(0))], &[], &[], &[&[], &[]]);
                self.block(b.inside(branch.block(leaving)), op.block(leaving));
                pending.extend(op.block(1 - leaving).statements().into_iter().rev());
                guarded.extend(branch.blocks());
                b = b.inside(branch.block(1 - leaving));
                continue;
            }
            self.statement(b, op);
            if let Some(scope) = self.scopes.last().filter(|_| !exits_through(op).is_empty()) {
                let rest = b.create(Kind::If, &[is_clear(b, &scope.skip)], &[], &[], &[&[], &[]]);
                guarded.extend(rest.blocks());
                b = b.inside(rest.block(0));
            }
        }
        let end = block.terminator();
        let exit = self.leave(b, end.kind(), Exit { block: b.block(), values: self.all(&end.operands()) });
        guarded.into_iter().for_each(|block| _ = b.inside(block).effect(Kind::Yield, &[]));
        exit
    }

    fn leave(&mut self, b: Builder, how: Kind, exit: Exit) -> Option<Exit> {
        if !matches!(how, Kind::CodeBreak | Kind::CodeContinue | Kind::CodeReturn) {
            return (how == Kind::CodeYield).then_some(exit);
        }
        for scope in self.scopes.iter_mut().rev() {
            b.store(b.bool(true), &scope.skip);
            let Some(stop) = &scope.stop else {
                scope.returns.push(exit);
                break;
            };
            if how != Kind::CodeContinue {
                b.store(b.bool(true), stop);
            }
            if how != Kind::CodeReturn {
                break;
            }
        }
        None
    }
}

fn new_flag(b: Builder) -> Address {
    Address::sole(b.alloc("", &[], 1))
}

fn is_clear(b: Builder, flag: &Address) -> Value {
    b.invert(b.load(flag, Type::bool()))
}

/// The kinds of exit that can leave a block.
fn exits_of(block: Block) -> Vec<Kind> {
    let mut exits = Vec::new();
    for exit in block.iter().flat_map(exits_through) {
        if !exits.contains(&exit) {
            exits.push(exit);
        }
    }
    exits
}

fn exits_through(op: Op) -> Vec<Kind> {
    let inner = || op.blocks().into_iter().flat_map(exits_of);
    match op.kind() {
        Kind::CodeBreak | Kind::CodeContinue | Kind::CodeReturn => vec![op.kind()],
        Kind::CodeIf => inner().collect(),
        Kind::CodeFor | Kind::CodeWhile => inner().filter(|exit| *exit == Kind::CodeReturn).collect(),
        _ => Vec::new(),
    }
}

/// Gives each result of `construct` a home before it, and fills that at every exit.
fn join(construct: Op, exits: &[Exit], types: &[Type]) -> Vec<Lowered> {
    let one = |(position, ty): (usize, &Type)| match element_of(*ty) {
        Some(element) => {
            Lowered::Place(join_places(construct, exits, position, element, ty.as_place().map_or(0, |place| place.1)))
        }
        None => {
            let values = exits.iter().filter_map(|exit| match exit.values[position] {
                Lowered::Scalar(value) => Some((exit.block, value)),
                Lowered::Place(_) => None,
            });
            Lowered::Scalar(join_scalars(construct, values, ty.signless()))
        }
    };
    types.iter().enumerate().map(one).collect()
}

fn join_scalars(construct: Op, values: impl Iterator<Item = (Block, Value)>, ty: Type) -> Value {
    let home = Address::sole(Builder::before(construct).alloc("", &[], ty.bytes()));
    values.for_each(|(block, value)| _ = Builder::before(block.terminator()).store(value, &home));
    Builder::after(construct).load(&home, ty)
}

fn join_places(construct: Op, exits: &[Exit], position: usize, element: hetc_abi::Element, rank: usize) -> View {
    let before = Builder::before(construct);
    let view_of = |value: &Lowered| if let Lowered::Place(view) = value { Some(view.clone()) } else { None };
    // Each view, and whether its buffer dies at the exit and so may be taken.
    let views: Vec<_> = exits
        .iter()
        .filter_map(|exit| {
            let view = view_of(&exit.values[position])?;
            let sharers = exit.values.iter().filter_map(view_of).filter(|other| other.buffer == view.buffer).count();
            let dies = view.is_local() && view.buffer.is_defined_inside(construct) && sharers == 1;
            Some((exit.block, view, dies))
        })
        .collect();
    let sizes = |axis: usize| views.iter().map(move |(block, view, _)| (*block, view.shape()[axis]));
    let common_size = |axis| {
        let Some((_, first)) = sizes(axis).next() else { return Some(before.i64(0)) };
        match first.as_int() {
            Some(size) => sizes(axis).all(|(_, other)| other.as_int() == Some(size)).then(|| before.i64(size)),
            None => {
                (!first.is_defined_inside(construct) && sizes(axis).all(|(_, other)| other == first)).then_some(first)
            }
        }
    };
    if let Some(shape) = (0..rank).map(common_size).collect::<Option<Vec<_>>>() {
        let home = View::allocate(before, "a result", element, &shape);
        for (block, view, dies) in &views {
            copy::assign(Builder::before(block.terminator()), view, &home, *dies);
        }
        return home;
    }
    let home = before.alloc("a result", &[before.i64(0)], element.bytes());
    for (block, view, dies) in &views {
        let b = Builder::before(block.terminator());
        b.effect(Kind::Move, &[if *dies { view.buffer } else { copy::clone_of(b, "a result", view).buffer }, home]);
    }
    let shape: Vec<_> = (0..rank).map(|axis| join_scalars(construct, sizes(axis), Type::i64())).collect();
    let after = Builder::at_end(construct.parent_block(), construct.location());
    let shape: Vec<_> = shape.into_iter().map(|size| after.unary(Kind::Size, size)).collect();
    View::whole(after, home, element, &shape)
}
