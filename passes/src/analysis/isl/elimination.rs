//! Settles easy systems of inequalities in machine integers, many times faster than isl's exact ones.
//!
//! The method is Fourier and Motzkin's, with each inequality tightened to the integers. Either answer has its
//! evidence: a contradiction that follows from the system, or a point that satisfies it. With neither, isl decides.

use std::cell::Cell;

use indexmap::IndexMap;

use super::Sum;

/// The most inequalities that one variable's elimination may make.
const MAX_NEW_ROWS: usize = 128;

/// Each variable's coefficient.
type Coefficients = Vec<i128>;
/// Coefficients, and a constant with which their sum is not negative.
type Row = (Coefficients, i128);

/// The tightest constant for each set of coefficients.
#[derive(Default)]
struct System {
    rows: IndexMap<Coefficients, i128>,
    is_contradictory: bool,
}

/// Whether no integers make all the sums at least zero. `budget` counts the inequalities that may yet be made.
pub fn is_empty(sums: &[&Sum], variables: usize, budget: &Cell<usize>) -> Option<bool> {
    let mut system = System::default();
    budget.set(budget.get().checked_sub(sums.len())?);
    for sum in sums {
        let mut coefficients = vec![0; variables];
        sum.terms.iter().for_each(|(variable, coefficient)| coefficients[*variable] = *coefficient);
        system.add(coefficients, sum.constant)?;
    }
    let mut eliminated = Vec::new();
    while !system.is_contradictory {
        let Some((variable, equality)) = system.cheapest_variable() else {
            let point = choose_point(&eliminated, variables)?;
            let holds = |sum: &&Sum| value(sum.terms.iter().copied(), sum.constant, &point).is_some_and(|it| it >= 0);
            return sums.iter().all(holds).then_some(false);
        };
        eliminated.push((variable, system.eliminate(variable, equality, budget)?));
    }
    Some(true)
}

impl System {
    fn add(&mut self, mut coefficients: Coefficients, mut constant: i128) -> Option<()> {
        let divisor = coefficients.iter().try_fold(0, |divisor, it| Some(gcd(divisor, it.checked_abs()?)))?;
        if divisor == 0 {
            self.is_contradictory |= constant < 0;
            return Some(());
        } else if divisor > 1 {
            coefficients.iter_mut().for_each(|it| *it /= divisor);
            constant = constant.div_euclid(divisor);
        }
        self.rows.entry(coefficients).and_modify(|known| *known = constant.min(*known)).or_insert(constant);
        Some(())
    }

    /// One that an equality defines, with that equality. Or else the one that makes the fewest rows and loses least.
    fn cheapest_variable(&self) -> Option<(usize, Option<Row>)> {
        let defining = self.rows.iter().find_map(|(coefficients, constant)| {
            let variable = coefficients.iter().position(|it| *it == 1)?;
            let opposite = self.rows.get(&coefficients.iter().map(|it| -it).collect::<Vec<_>>())?;
            (opposite.checked_add(*constant) == Some(0)).then(|| (variable, Some((coefficients.clone(), *constant))))
        });
        let price = |variable: usize| {
            let side = |sign| {
                let factors = self.rows.keys().map(|row| row[variable] * sign).filter(|it| *it > 0);
                factors.fold((0, false), |(count, is_coarse), factor| (count + 1, is_coarse || factor > 1))
            };
            let (lower, upper): ((usize, _), _) = (side(1), side(-1));
            (lower.0 + upper.0 > 0).then_some((lower.1 && upper.1, lower.0 * upper.0, variable))
        };
        defining.or_else(|| Some(((0..self.rows.first()?.0.len()).filter_map(price).min()?.2, None)))
    }

    /// Replaces the rows that hold a variable by what follows from them without it, and returns them.
    fn eliminate(&mut self, variable: usize, equality: Option<Row>, budget: &Cell<usize>) -> Option<Vec<Row>> {
        let bounds: Vec<Row> = self.rows.extract_if(.., |row, _| row[variable] != 0).collect();
        let (lower, upper): (Vec<_>, Vec<_>) = bounds.iter().partition(|row| row.0[variable] > 0);
        let negated = equality.as_ref().map(|(row, constant)| (row.iter().map(|it| -it).collect(), -constant));
        let pairs: Vec<_> = match equality.as_ref().zip(negated.as_ref()) {
            Some((below, above)) => {
                lower.iter().map(|row| (*row, above)).chain(upper.iter().map(|row| (below, *row))).collect()
            }
            None if lower.len() * upper.len() > MAX_NEW_ROWS => return None,
            None => lower.iter().flat_map(|below| upper.iter().map(|above| (*below, *above))).collect(),
        };
        budget.set(budget.get().checked_sub(pairs.len())?);
        for (below, above) in pairs {
            let (up, down) = (below.0[variable], -above.0[variable]);
            let cancel = |x: i128, y: i128| x.checked_mul(down)?.checked_add(y.checked_mul(up)?);
            let coefficients = below.0.iter().zip(&above.0).map(|(x, y)| cancel(*x, *y)).collect::<Option<_>>()?;
            self.add(coefficients, cancel(below.1, above.1)?)?;
        }
        Some(bounds)
    }
}

/// Gives each variable, from the last eliminated, the value nearest to zero that its bounds leave.
fn choose_point(eliminated: &[(usize, Vec<Row>)], variables: usize) -> Option<Vec<i128>> {
    let mut point = vec![0; variables];
    for (variable, bounds) in eliminated.iter().rev() {
        let (mut low, mut high) = (i128::MIN, i128::MAX);
        for (coefficients, constant) in bounds {
            let rest = value(coefficients.iter().copied().enumerate(), *constant, &point)?;
            match coefficients[*variable] {
                factor @ 1.. => low = low.max(rest.div_euclid(factor).checked_neg()?),
                factor => high = high.min(rest.div_euclid(-factor)),
            }
        }
        point[*variable] = (low <= high).then(|| 0.clamp(low, high))?;
    }
    Some(point)
}

fn value(terms: impl Iterator<Item = (usize, i128)>, constant: i128, point: &[i128]) -> Option<i128> {
    let mut terms = terms.filter(|(_, coefficient)| *coefficient != 0);
    terms.try_fold(constant, |sum, (variable, coefficient)| sum.checked_add(coefficient.checked_mul(point[variable])?))
}

fn gcd(lhs: i128, rhs: i128) -> i128 {
    if rhs == 0 { lhs } else { gcd(rhs, lhs % rhs) }
}
