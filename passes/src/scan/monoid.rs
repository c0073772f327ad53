//! How the effects of two runs of iterations on some accumulators combine.
//!
//! A *state* is the accumulators' values. A *partial* is what a run of iterations does to any state: a value for each,
//! followed by a flag for each accumulator that needs one.

use hetc_dialects::par::Reduction;
use hetc_dialects::{Attr, Builder, FloatPredicate, Kind, Type, Value};

use crate::analysis::accumulator::Extreme;
use crate::lower_code::COMBINES;

#[derive(Clone, PartialEq)]
pub enum Operator {
    Plain(Reduction),
    Compared(Extreme),
    /// The old value is kept or replaced.
    Assigned,
    /// A combiner, and which of its two operands the accumulator is.
    Promised(String, usize),
}

/// One variable; or the scalars of one, if a combiner updates them together.
#[derive(Clone)]
pub struct Accumulator {
    pub operator: Operator,
    /// Which of the loop's carried values.
    pub slots: Vec<usize>,
    pub types: Vec<Type>,
    /// For a combiner, which has no neutral value, the flag says that the run has an update. For any other operator,
    /// it says that the run starts the variable anew.
    pub has_flag: bool,
    /// Whether every iteration sets the flag.
    pub always_flags: bool,
    /// Whether it is an integer sum to which no iteration adds more than [`SMALL_STEP`], either way.
    pub has_small_steps: bool,
}

pub const SMALL_STEP: i64 = 1 << 16;

#[derive(Clone, Default)]
pub struct Monoid(pub Vec<Accumulator>);

impl Monoid {
    pub fn slots(&self) -> Vec<usize> {
        self.0.iter().flat_map(|accumulator| accumulator.slots.clone()).collect()
    }

    /// Those of the loop's carried values, or of what stands for them, that make a state.
    pub fn pick(&self, values: &[Value]) -> Vec<Value> {
        self.slots().into_iter().map(|slot| values[slot]).collect()
    }

    pub fn flagged(&self) -> impl Iterator<Item = &Accumulator> {
        self.0.iter().filter(|accumulator| accumulator.has_flag)
    }

    pub fn state_types(&self) -> Vec<Type> {
        self.0.iter().flat_map(|accumulator| accumulator.types.clone()).collect()
    }

    pub fn partial_types(&self) -> Vec<Type> {
        self.state_types().into_iter().chain(self.flagged().map(|_| Type::bool())).collect()
    }

    /// If the order of the iterations does not matter, the reductions that say the same.
    pub fn reductions(&self) -> Option<Vec<Reduction>> {
        self.0.iter().map(Accumulator::reduction).collect()
    }

    /// The partial of no iterations.
    pub fn neutral(&self, b: Builder) -> Vec<Value> {
        let values = self.0.iter().flat_map(|it| it.types.iter().map(move |ty| it.operator.neutral(b, *ty)));
        values.chain(self.flagged().map(|_| b.bool(false))).collect()
    }

    pub fn combine(&self, b: Builder, earlier: &[Value], later: &[Value]) -> Vec<Value> {
        let (mut values, mut flags, count) = (Vec::new(), Vec::new(), self.slots().len());
        for Accumulator { operator, slots, has_flag, .. } in &self.0 {
            let [x, y] = [earlier, later].map(|partial| &partial[values.len()..][..slots.len()]);
            let [has_x, has_y] =
                [earlier, later].map(|partial| if *has_flag { partial[count + flags.len()] } else { b.bool(false) });
            values.extend(match operator {
                Operator::Promised(..) => {
                    let both = operator.apply_if(b, b.and(has_x, has_y), x, y);
                    both.into_iter().zip(x).map(|(new, old)| b.select(has_y, new, *old)).collect()
                }
                _ => vec![b.select(has_y, y[0], operator.apply(b, x, y)[0])],
            });
            flags.extend(has_flag.then(|| b.or(has_x, has_y)));
        }
        [values, flags].concat()
    }

    /// The state after a run of iterations.
    pub fn advance(&self, b: Builder, state: &[Value], partial: &[Value]) -> Vec<Value> {
        let earlier: Vec<_> = state.iter().copied().chain(self.flagged().map(|_| b.bool(true))).collect();
        self.combine(b, &earlier, partial)[..state.len()].to_vec()
    }
}

impl Accumulator {
    pub fn reduction(&self) -> Option<Reduction> {
        if let (Operator::Plain(reduction), false) = (&self.operator, self.has_flag) { Some(*reduction) } else { None }
    }
}

impl Operator {
    /// Gives the later operand if the condition fails.
    pub fn apply_if(&self, b: Builder, condition: Value, earlier: &[Value], later: &[Value]) -> Vec<Value> {
        b.branch(condition, |b, applies| if applies { self.apply(b, earlier, later) } else { later.to_vec() })
    }

    pub fn apply(&self, b: Builder, earlier: &[Value], later: &[Value]) -> Vec<Value> {
        use FloatPredicate::*;
        let (x, y) = (earlier[0], later[0]);
        match self {
            Self::Plain(reduction) => b.combine(&[*reduction], earlier, later),
            Self::Assigned => vec![x],
            Self::Compared(Extreme { is_minimum, takes_ties, takes_nan }) => {
                let beats = [[Ogt, Oge], [Olt, Ole]][usize::from(*is_minimum)][usize::from(*takes_ties)];
                let fills_gap = b.and(b.bool(*takes_nan), b.compare_floats(Une, x, x));
                vec![b.select(b.or(b.compare_floats(beats, y, x), fills_gap), y, x)]
            }
            Self::Promised(combiner, side) => {
                let inputs = if *side == 0 { [earlier, later] } else { [later, earlier] }.concat();
                let types: Vec<_> = later.iter().map(|value| value.ty()).collect();
                let attrs = [("callee", Attr::symbol(combiner)), (COMBINES, Attr::bools(&[*side == 0, *side == 1]))];
                b.create(Kind::Call, &inputs, &types, &attrs, &[]).results()
            }
        }
    }

    fn neutral(&self, b: Builder, ty: Type) -> Value {
        match self {
            Self::Plain(reduction) => b.constant(ty, reduction.neutral_bits(ty)),
            // Anything replaces a NaN there, and a NaN among the offers counts as starting anew.
            Self::Compared(Extreme { takes_nan: true, .. }) => b.constant(ty, Reduction::Min.neutral_bits(ty)),
            Self::Compared(extreme) => crate::reduce::farthest(b, *extreme, ty),
            Self::Assigned | Self::Promised(..) => b.zero(ty),
        }
    }
}
