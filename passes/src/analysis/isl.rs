//! Presburger formulas, decided by isl within a budget.

use isl_rs::{Constraint, Context, DimType, LibISLError, LocalSpace, Options, Set, Space, Val};

/// isl's count of its own steps, for one question.
const MAX_OPERATIONS: u64 = 200_000;
/// The most alternatives that a formula may spread into.
const MAX_CASES: u64 = 256;

/// A constant plus a multiple of each numbered variable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sum {
    pub constant: i128,
    pub terms: Vec<(usize, i128)>,
}

#[derive(Clone, Debug)]
pub enum Formula {
    NotNegative(Sum),
    All(Vec<Formula>),
    Any(Vec<Formula>),
    /// Holds for some values of these variables.
    Exists(Vec<usize>, Box<Formula>),
    Not(Box<Formula>),
}

impl Sum {
    pub fn constant(constant: impl Into<i128>) -> Self {
        Self { constant: constant.into(), terms: Vec::new() }
    }

    pub fn variable(number: usize) -> Self {
        Self { constant: 0, terms: vec![(number, 1)] }
    }

    /// `self + other * factor`.
    pub fn plus(mut self, other: &Self, factor: i128) -> Self {
        self.constant += other.constant * factor;
        for (variable, coefficient) in &other.terms {
            match self.terms.iter_mut().find(|term| term.0 == *variable) {
                Some(term) => term.1 += coefficient * factor,
                None => self.terms.push((*variable, coefficient * factor)),
            }
        }
        self
    }

    pub fn at_most(&self, other: &Self) -> Formula {
        Formula::NotNegative(other.clone().plus(self, -1))
    }

    pub fn below(&self, other: &Self) -> Formula {
        self.clone().plus(&Self::constant(1), 1).at_most(other)
    }

    pub fn equals(&self, other: &Self) -> Formula {
        Formula::All(vec![self.at_most(other), other.at_most(self)])
    }

    pub fn differs(&self, other: &Self) -> Formula {
        Formula::Any(vec![self.below(other), other.below(self)])
    }
}

impl Formula {
    pub const TRUE: Self = Self::All(Vec::new());

    /// `None` if the question is too hard.
    pub fn is_unsatisfiable(&self, variables: usize) -> Option<bool> {
        thread_local! {
            static CONTEXT: Context = {
                let context = Context::alloc();
                const CONTINUE_SILENTLY: i32 = 1;
                Options::set_on_error(&context, CONTINUE_SILENTLY).expect("isl has this option");
                context.set_max_operations(MAX_OPERATIONS);
                context
            };
        }
        if self.cases() > MAX_CASES {
            return None;
        }
        CONTEXT.with(|context| {
            context.reset_operations();
            context.reset_error();
            self.to_set(context, &Space::set_alloc(context, 0, variables as u32).ok()?).ok()?.is_empty().ok()
        })
    }

    pub fn cases(&self) -> u64 {
        match self {
            Self::NotNegative(_) => 1,
            Self::All(parts) => parts.iter().map(Self::cases).fold(1, u64::saturating_mul),
            Self::Any(parts) => parts.iter().map(Self::cases).fold(0, u64::saturating_add),
            Self::Exists(_, inner) | Self::Not(inner) => inner.cases(),
        }
    }

    fn to_set(&self, context: &Context, space: &Space) -> Result<Set, LibISLError> {
        let number = |value: i128| match i64::try_from(value) {
            Ok(small) => Val::int_from_si(context, small),
            Err(_) => Val::int_from_si(context, (value >> 64) as i64)?
                .mul(Val::int_from_si(context, 64)?.pow2()?)?
                .add(Val::int_from_ui(context, value as u64)?),
        };
        match self {
            Self::NotNegative(sum) => {
                let constraint = Constraint::alloc_inequality(LocalSpace::from_space(space.copy()?)?)?;
                let mut constraint = constraint.set_constant_val(number(sum.constant)?)?;
                for (variable, coefficient) in &sum.terms {
                    constraint =
                        constraint.set_coefficient_val(DimType::Out, *variable as i32, number(*coefficient)?)?;
                }
                Set::universe(space.copy()?)?.add_constraint(constraint)
            }
            Self::All(parts) => parts
                .iter()
                .try_fold(Set::universe(space.copy()?)?, |all, part| all.intersect(part.to_set(context, space)?)),
            Self::Any(parts) => {
                parts.iter().try_fold(Set::empty(space.copy()?)?, |any, part| any.union(part.to_set(context, space)?))
            }
            Self::Exists(variables, inner) => {
                variables.iter().try_fold(inner.to_set(context, space)?, |set, variable| {
                    set.eliminate(DimType::Out, *variable as u32, 1)
                })
            }
            Self::Not(inner) => inner.to_set(context, space)?.complement(),
        }
    }
}
