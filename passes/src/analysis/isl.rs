//! Presburger formulas, decided within a budget: the easy parts by [`elimination`], and the rest by isl.

mod elimination;
pub mod schedule;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use isl_rs::{BasicSet, Context, DimType, LibISLError, Mat, Options, Set, Space, Val};

/// isl's count of its own steps, for one question.
const MAX_OPERATIONS: u64 = 200_000;
/// The inequalities that [`elimination`] may make for one question, before isl takes over.
const MAX_ROWS: usize = 50_000;
/// The most alternatives that a formula may spread into.
const MAX_CASES: u64 = 4096;

/// A constant plus a multiple of each numbered variable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sum {
    pub constant: i128,
    pub terms: Vec<(usize, i128)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

    /// Whether nothing satisfies the formula; `None` if the question is too hard.
    pub fn refute(self, variables: usize) -> Option<bool> {
        thread_local! {
            // Variables are numbered as they are met, so like loops ask the very same questions.
            static ANSWERS: RefCell<HashMap<Formula, Option<bool>>> = RefCell::default();
        }
        ANSWERS.with_borrow_mut(|answers| *answers.entry(self).or_insert_with_key(|formula| formula.ask_isl(variables)))
    }

    fn ask_isl(&self, variables: usize) -> Option<bool> {
        if self.cases() > MAX_CASES {
            return None;
        }
        with_budget(|context| {
            let space = Space::set_alloc(context, 0, variables as u32).ok()?;
            let solver = Solver { context, space: &space, variables, rows_left: Cell::new(MAX_ROWS) };
            solver.is_empty(Vec::new(), vec![self], Vec::new()).ok()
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
}

/// Runs one question, which fails once it has used up isl's steps.
fn with_budget<T>(question: impl FnOnce(&Context) -> T) -> T {
    thread_local! {
        static CONTEXT: Context = {
            let context = Context::alloc();
            const CONTINUE_SILENTLY: i32 = 1;
            Options::set_on_error(&context, CONTINUE_SILENTLY).expect("isl has this option");
            context.set_max_operations(MAX_OPERATIONS);
            context
        };
    }
    CONTEXT.with(|context| {
        context.reset_operations();
        context.reset_error();
        question(context)
    })
}

struct Solver<'a> {
    context: &'a Context,
    space: &'a Space,
    variables: usize,
    rows_left: Cell<usize>,
}

impl Solver<'_> {
    /// Tries one alternative at a time: most questions are settled by the first, or before any.
    fn is_empty<'f>(
        &self,
        mut bounds: Vec<&'f Sum>,
        mut pending: Vec<&'f Formula>,
        mut choices: Vec<&'f Formula>,
    ) -> Result<bool, LibISLError> {
        while let Some(formula) = pending.pop() {
            match formula {
                Formula::NotNegative(sum) => bounds.push(sum),
                Formula::All(parts) => pending.extend(parts),
                _ => choices.push(formula),
            }
        }
        let easily = elimination::is_empty(&bounds, self.variables, &self.rows_left);
        if easily.map_or_else(|| self.polyhedron(&bounds)?.is_empty(), Ok)? {
            return Ok(true);
        }
        let alternatives = choices
            .iter()
            .enumerate()
            .rev()
            .find_map(|(at, choice)| if let Formula::Any(parts) = choice { Some((at, parts)) } else { None });
        let Some((at, parts)) = alternatives else {
            return Ok(!choices.is_empty()
                && choices
                    .iter()
                    .try_fold(self.polyhedron(&bounds)?.to_set()?, |set, choice| set.intersect(self.set(choice)?))?
                    .is_empty()?);
        };
        choices.remove(at);
        for part in parts {
            if !self.is_empty(bounds.clone(), vec![part], choices.clone())? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn set(&self, formula: &Formula) -> Result<Set, LibISLError> {
        let universe = || Set::universe(self.space.copy()?);
        match formula {
            Formula::NotNegative(sum) => self.polyhedron(&[sum])?.to_set(),
            Formula::All(parts) => parts.iter().try_fold(universe()?, |all, part| all.intersect(self.set(part)?)),
            Formula::Any(parts) => {
                parts.iter().try_fold(Set::empty(self.space.copy()?)?, |any, part| any.union(self.set(part)?))
            }
            Formula::Exists(variables, inner) => variables
                .iter()
                .try_fold(self.set(inner)?, |set, variable| set.eliminate(DimType::Out, *variable as u32, 1)),
            Formula::Not(inner) => self.set(inner)?.complement(),
        }
    }

    /// Where no sum is negative. isl would simplify all of it again after each constraint that is added alone.
    fn polyhedron(&self, sums: &[&Sum]) -> Result<BasicSet, LibISLError> {
        let no_rows = || Mat::alloc(self.context, 0, 1 + self.variables as u32);
        let mut rows = no_rows()?.add_zero_rows(sums.len() as u32)?;
        for (row, sum) in (0..).zip(sums) {
            for &(column, value) in sum.terms.iter().chain([&(self.variables, sum.constant)]) {
                rows = match i32::try_from(value) {
                    Ok(small) => rows.set_element_si(row, column as i32, small)?,
                    Err(_) => rows.set_element_val(row, column as i32, self.number(value)?)?,
                };
            }
        }
        let (space, equalities) = (self.space.copy()?, no_rows()?);
        use DimType::{Cst, Div, Out, Param};
        BasicSet::from_constraint_matrices(space, equalities, rows, Out, Div, Param, Cst)
    }

    fn number(&self, value: i128) -> Result<Val, LibISLError> {
        let small = |value| Val::int_from_si(self.context, value);
        match i64::try_from(value) {
            Ok(value) => small(value),
            Err(_) => {
                small((value >> 64) as i64)?.mul(small(64)?.pow2()?)?.add(Val::int_from_ui(self.context, value as u64)?)
            }
        }
    }
}
