//! Functions, branches and loops below the `code` dialect.

use crate::par::Reduction;
use crate::{Attr, Block, Builder, Kind, Op, Type, Value};

/// An `scf.for`, a `par.for` or a `par.kernel`. Each counter runs from 0 up to its trip count, which may be negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Loop(Op);

impl Loop {
    pub fn of(op: Op) -> Option<Self> {
        matches!(op.kind(), Kind::For | Kind::ParFor | Kind::Kernel).then_some(Self(op))
    }

    /// Only a `par.for`.
    pub fn parallel(op: Op) -> Option<Self> {
        (op.kind() == Kind::ParFor).then_some(Self(op))
    }

    /// The loop whose counter this is, and the counter's trip count.
    pub fn counting(value: Value) -> Option<(Self, Value)> {
        let owner = Self::of(value.definition().is_none().then(|| value.block().owner())?)?;
        owner.trips().get(value.position()).map(|trips| (owner, *trips))
    }

    pub fn op(self) -> Op {
        self.0
    }

    pub fn body(self) -> Block {
        self.0.block(0)
    }

    pub fn is_parallel(self) -> bool {
        self.0.kind() == Kind::ParFor
    }

    pub fn depth(self) -> usize {
        self.body().argument_count() - self.0.result_count()
    }

    pub fn trips(self) -> Vec<Value> {
        if self.0.kind() == Kind::For { vec![self.0.operand(1)] } else { self.0.operands()[..self.depth()].to_vec() }
    }

    pub fn counters(self) -> Vec<Value> {
        self.body().arguments()[..self.depth()].to_vec()
    }

    /// The values that pass from one iteration to the next, as the body sees them.
    pub fn carried(self) -> Vec<Value> {
        self.body().arguments().split_off(self.depth())
    }

    pub fn inits(self) -> Vec<Value> {
        self.0.operands().split_off(self.first_init())
    }

    /// The operand position of the first carried value's start.
    pub fn first_init(self) -> usize {
        self.0.operand_count() - self.0.result_count()
    }

    /// One for each carried value of a `par.for`.
    pub fn reductions(self) -> Vec<Reduction> {
        let names = if self.is_parallel() { self.0.get("reductions").as_strings() } else { Vec::new() };
        names.iter().filter_map(|name| Reduction::from_name(name)).collect()
    }

    pub(crate) fn counts_from_zero(op: Op) -> bool {
        op.operand(0).ty() == Type::i64() && op.operand(0).as_int() == Some(0) && op.operand(2).as_int() == Some(1)
    }
}

impl Builder {
    /// A `func.func` with an empty body.
    pub fn func(self, symbol: &str, inputs: &[Type], results: &[Type]) -> Op {
        let attrs =
            [("sym_name", Attr::string(symbol)), ("function_type", Attr::of_type(Type::function(inputs, results)))];
        self.create(Kind::Func, &[], &[], &attrs, &[inputs])
    }

    pub fn call(self, callee: &str, inputs: &[Value], results: &[Type]) -> Vec<Value> {
        self.create(Kind::Call, inputs, results, &[("callee", Attr::symbol(callee))], &[]).results()
    }

    /// An `scf.if`. The closure builds each side, told whether it is the then side, and returns what it yields.
    pub fn branch(self, condition: Value, mut side: impl FnMut(Builder, bool) -> Vec<Value>) -> Vec<Value> {
        let op = self.create(Kind::If, &[condition], &[], &[], &[&[], &[]]);
        for (block, is_then) in op.blocks().into_iter().zip([true, false]) {
            let values = side(self.inside(block), is_then);
            self.inside(block).effect(Kind::Yield, &values);
        }
        let results: Vec<_> = op.block(0).yielded().into_iter().map(Value::ty).collect();
        if results.is_empty() { Vec::new() } else { op.extend(&[], &results).results() }
    }

    /// Builds `then` so that it runs only under the condition; otherwise its values are zeros.
    pub fn or_zeros(self, condition: Value, then: impl FnOnce(Builder) -> Vec<Value>) -> Vec<Value> {
        if condition.as_int() == Some(-1) {
            return then(self);
        }
        let (mut then, mut values) = (Some(then), Vec::new());
        self.branch(condition, |b, _| match then.take() {
            Some(then) => {
                values = then(b);
                values.clone()
            }
            None => values.iter().map(|value| b.zero(value.ty())).collect(),
        })
    }

    pub fn when(self, condition: Value, then: impl FnOnce(Builder)) {
        self.or_zeros(condition, |b| {
            then(b);
            Vec::new()
        });
    }

    /// An `scf.for`. The body gets the counter and the carried values, and returns their successors.
    pub fn for_(
        self,
        trips: Value,
        inits: &[Value],
        body: impl FnOnce(Builder, Value, &[Value]) -> Vec<Value>,
    ) -> Loop {
        let carried: Vec<_> = inits.iter().map(|init| init.ty()).collect();
        let operands = [&[self.i64(0), trips, self.i64(1)], inits].concat();
        let op = self.create(Kind::For, &operands, &carried, &[], &[&[&[Type::i64()], &carried[..]].concat()]);
        let (inside, arguments) = (self.inside(op.block(0)), op.block(0).arguments());
        inside.effect(Kind::Yield, &body(inside, arguments[0], &arguments[1..]));
        Loop(op)
    }

    /// As [`Builder::for_`], for its results.
    pub fn fold(
        self,
        trips: Value,
        inits: &[Value],
        body: impl FnOnce(Builder, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        self.for_(trips, inits, body).0.results()
    }

    /// An `scf.while` whose test passes on all that it gets.
    pub fn while_(
        self,
        inits: &[Value],
        test: impl FnOnce(Builder, &[Value]) -> Value,
        body: impl FnOnce(Builder, &[Value]) -> Vec<Value>,
    ) -> Op {
        let types: Vec<_> = inits.iter().map(|init| init.ty()).collect();
        let op = self.create(Kind::While, inits, &types, &[], &[&types, &types]);
        let [(before, tested), (after, carried)] =
            [0, 1].map(|at| (self.inside(op.block(at)), op.block(at).arguments()));
        before.effect(Kind::Condition, &[&[test(before, &tested)], &tested[..]].concat());
        after.effect(Kind::Yield, &body(after, &carried));
        op
    }

    /// An `scf.for` that carries nothing.
    pub fn repeat(self, trips: Value, body: impl FnOnce(Builder, Value)) -> Loop {
        self.for_(trips, &[], |b, counter, _| {
            body(b, counter);
            Vec::new()
        })
    }

    /// A `par.for`. The body gets the counters and the accumulators, and returns the accumulators.
    pub fn par_for(
        self,
        trips: &[Value],
        reductions: &[Reduction],
        inits: &[Value],
        body: impl FnOnce(Builder, &[Value], &[Value]) -> Vec<Value>,
    ) -> Loop {
        let operands = [trips, inits].concat();
        let types: Vec<_> = operands.iter().map(|operand| operand.ty()).collect();
        let attrs = [
            ("reductions", Attr::strings(reductions.iter().map(|reduction| reduction.name()))),
            ("operandSegmentSizes", Attr::i32s(&[trips.len() as i32, inits.len() as i32])),
        ];
        let op = self.create(Kind::ParFor, &operands, &types[trips.len()..], &attrs, &[&types]);
        let (inside, arguments) = (self.inside(op.block(0)), op.block(0).arguments());
        inside.effect(Kind::ParYield, &body(inside, &arguments[..trips.len()], &arguments[trips.len()..]));
        Loop(op)
    }
}
