//! Factorisations and substitutions in integers, large enough to run in blocks, and near misses that must not.

use super::Generator;
use super::loops::Counter;
use super::tiled::FEW;
use crate::markup::shrinkable;
use crate::types::{Size, Type, subscripted};

const SIDE: Size = Size::Named(0);
const COLUMNS: Size = Size::Constant(3);

struct Solver {
    ty: Type,
    /// The matrix that is factored, or that the substitution reads.
    matrix: String,
    descends: bool,
    /// The percentage of indices and ranges that differ from the algorithm's.
    strays: u32,
}

impl Generator {
    pub(super) fn triangle_theme(&mut self) {
        let ty = self.pick(&[Type::Signed(32), Type::Signed(64), Type::Unsigned(32), Type::Signed(16)]);
        let matrix = self.filled(ty, &[SIDE, SIDE], FEW);
        self.show(&matrix);
        let solver = Solver { ty, matrix, descends: self.chance(25), strays: self.pick(&[0, 0, 5, 15]) };
        let algorithm = self.pick(&[
            Self::by_rows,
            Self::by_borders,
            Self::by_elimination,
            Self::by_substitution,
            Self::by_projection,
            Self::by_reflection,
        ]);
        algorithm(self, &solver);
    }

    /// Gram-Schmidt, on the rows or the columns, in place or into another table.
    fn by_projection(&mut self, solver: &Solver) {
        let (a, other) = (&solver.matrix, self.filled(solver.ty, &[SIDE, SIDE], FEW));
        let (is_in_place, is_turned) = (self.chance(40), self.chance(50));
        let q = if is_in_place { a } else { &other };
        self.show(&other);
        let at = |this: &Self, table: &str, row: &str, i: &str| {
            this.element(solver, table, &if is_turned { [i, row] } else { [row, i] })
        };
        let project = |this: &mut Self, basis: &str, [k, j]: [&str; 2]| {
            let dot = this.name("dot");
            this.line(format!("var {dot} = {};", solver.ty.literal(1)));
            this.pass(|this, i| this.gather(&dot, [at(this, basis, k, i), at(this, a, j, i)]));
            if is_in_place {
                this.line(format!("{} = {dot};", this.element(solver, &other, &[k, j])));
            }
            dot
        };
        self.side(solver, "", "", |this, k| {
            let norm = project(this, a, [k, k]);
            this.pass(|this, i| this.line(format!("{} = {} ^ {norm};", at(this, q, k, i), at(this, a, k, i))));
            this.side(solver, k, "", |this, j| {
                let dot = project(this, q, [k, j]);
                this.pass(|this, i| this.gather(&at(this, a, j, i), [at(this, q, k, i), dot.clone()]));
            });
        });
    }

    /// Levinson's recursion, whose vector grows by a step.
    fn by_reflection(&mut self, solver: &Solver) {
        let [y, z] = [(); 2].map(|()| self.filled(solver.ty, &[SIDE], FEW));
        [&y, &z].into_iter().for_each(|vector| self.show(vector));
        let (at, total) = (|this: &Self, vector: &str, i: &str| this.element(solver, vector, &[i]), self.name("total"));
        self.line(format!("var {total} = {};", solver.ty.literal(1)));
        self.side(solver, "", "", |this, k| {
            let row = |this: &Self, i: &str| this.element(solver, &solver.matrix, &[k, i]);
            this.side(solver, "", k, |this, i| this.gather(&total, [row(this, i), at(this, &y, i)]));
            this.side(solver, "", k, |this, i| {
                let mirror = if solver.descends { format!("{SIDE} + {k} - {i}") } else { format!("{k} - 1 - {i}") };
                this.line(format!("{} = {} + {total} * {y}[{mirror}];", at(this, &z, i), at(this, &y, i)));
            });
            this.side(solver, "", k, |this, i| this.line(format!("{} = {};", at(this, &y, i), at(this, &z, i))));
            this.line(format!("{y}[{k}] = {total};"));
        });
    }

    /// LU or Cholesky, a row at a time.
    fn by_rows(&mut self, solver: &Solver) {
        let (a, is_symmetric) = (&solver.matrix, self.chance(50));
        self.side(solver, "", "", |this, i| {
            let factors = |j: &str, k: &str| {
                let right = if is_symmetric { [j, k] } else { [k, j] };
                [[i, k], right].map(|at| (a.clone(), at.map(String::from).to_vec()))
            };
            this.side(solver, "", i, |this, j| this.cell(solver, &format!("{a}[{i}, {j}]"), j, |k| factors(j, k)));
            match is_symmetric {
                true => this.cell(solver, &format!("{a}[{i}, {i}]"), i, |k| factors(i, k)),
                false => this
                    .side(solver, i, "", |this, j| this.cell(solver, &format!("{a}[{i}, {j}]"), i, |k| factors(j, k))),
            }
        });
    }

    /// LU, a row of one factor and a column of the other at a time.
    fn by_borders(&mut self, solver: &Solver) {
        let a = &solver.matrix;
        self.side(solver, "", "", |this, i| {
            for is_row in [true, false] {
                this.side(solver, i, "", |this, j| {
                    let [row, column] = if is_row { [i, j] } else { [j, i] };
                    let factors =
                        |k: &str| [[row, k], [k, column]].map(|at| (a.clone(), at.map(String::from).to_vec()));
                    this.cell(solver, &format!("{a}[{row}, {column}]"), i, factors);
                });
            }
        });
    }

    fn by_elimination(&mut self, solver: &Solver) {
        let (a, rest) = (&solver.matrix, self.chance(50).then(|| self.filled(solver.ty, &[SIDE], FEW)));
        rest.iter().for_each(|rest| self.show(rest));
        self.side(solver, "", "", |this, k| {
            this.side(solver, k, "", |this, i| {
                let (own, name) = (format!("{a}[{i}, {k}]"), this.name("factor"));
                let value = format!("{own} ^ {}", this.element(solver, a, &[k, k]));
                let (lines, factor) = this.pick(&[
                    (vec![format!("{own} = {value};")], &own),
                    (vec![format!("let {name} = {value};")], &name),
                    (vec![format!("let {name} = {value};"), format!("{own} = {name};")], &name),
                ]);
                lines.into_iter().for_each(|line| this.line(line));
                this.side(solver, k, "", |this, j| {
                    this.gather(&format!("{a}[{i}, {j}]"), [factor.clone(), this.element(solver, a, &[k, j])]);
                });
                if let Some(rest) = &rest {
                    this.gather(&format!("{rest}[{i}]"), [factor.clone(), this.element(solver, rest, &[k])]);
                }
            });
        });
    }

    fn by_substitution(&mut self, solver: &Solver) {
        let sizes = self.pick(&[&[SIDE][..], &[SIDE, COLUMNS]]);
        let x = self.filled(solver.ty, sizes, FEW);
        self.show(&x);
        self.side(solver, "", "", |this, i| {
            let row = |this: &mut Self, columns: &[String]| {
                let at = |row: &str| [&[row.to_string()], columns].concat();
                let factors = |k: &str| [(solver.matrix.clone(), vec![i.into(), k.into()]), (x.clone(), at(k))];
                this.cell(solver, &subscripted(&x, &at(i)), i, factors);
            };
            match sizes.len() {
                1 => row(this, &[]),
                _ => this.loops_over(&[COLUMNS], 100, |this| row(this, &this.counter_names(1))),
            }
        });
    }

    /// Gathers over the steps before `end`, in place or in a scalar, and finishes the cell.
    fn cell(&mut self, solver: &Solver, cell: &str, end: &str, factors: impl Fn(&str) -> [(String, Vec<String>); 2]) {
        let total = if self.chance(50) { self.name("total") } else { cell.into() };
        if total != cell {
            self.line(format!("var {total} = {};", self.pick(&[cell.into(), solver.ty.literal(1)])));
        }
        self.side(solver, "", end, |this, k| {
            let spell = |(array, at): (String, Vec<String>)| {
                this.element(solver, &array, &at.iter().map(String::as_str).collect::<Vec<_>>())
            };
            this.gather(&total, factors(k).map(spell));
        });
        let pivot = self.element(solver, &solver.matrix, &[end, end]);
        self.line(format!(
            "{cell} = {};",
            shrinkable(&format!("{total} * {} ^ {pivot}", solver.ty.literal(5)), &total)
        ));
    }

    fn gather(&mut self, total: &str, [x, y]: [String; 2]) {
        self.line(self.weighted(&[
            (10, format!("{total} -= {x} * {y};")),
            (2, format!("{total} = min({total}, {x} + {y});")),
            (1, format!("if {x} < {y} {{ {total} += {y}; }}")),
            (1, format!("{total} = {total} * {x} + {y};")),
        ]));
    }

    fn element(&self, solver: &Solver, array: &str, indices: &[&str]) -> String {
        let sides: Vec<_> = self.scope.counters.iter().filter(|counter| counter.size == SIDE).collect();
        let is_side = |index: &str| sides.iter().any(|side| side.name == index);
        let index = |index: &&str| match is_side(index) && self.chance(solver.strays) {
            true => self.pick(&sides).name.clone(),
            false => index.to_string(),
        };
        subscripted(array, &indices.iter().map(index).collect::<Vec<_>>())
    }

    fn pass(&mut self, body: impl FnOnce(&mut Self, &str)) {
        let name = self.name("j");
        self.counted(format!("for {name} in 0..{SIDE}"), Counter::whole(&name, SIDE), |this| body(this, &name));
    }

    /// A loop over the steps that come `after` one variable and `before` another. An empty name is no limit.
    fn side(&mut self, solver: &Solver, after: &str, before: &str, body: impl FnOnce(&mut Self, &str)) {
        let (above, below) = if solver.descends { (before, after) } else { (after, before) };
        let gap = usize::from(!self.chance(solver.strays));
        let low = if above.is_empty() { "0".into() } else { format!("{above} + {gap}") };
        let high = if below.is_empty() { SIDE.to_string() } else { format!("{below} + {}", 1 - gap) };
        let is_reversed = solver.descends != (!self.scope.counters.is_empty() && self.chance(10));
        let range = if is_reversed { format!("{high} - 1..={low} step -1") } else { format!("{low}..{high}") };
        let name = self.name("j");
        self.counted(format!("for {name} in {range}"), Counter::whole(&name, SIDE), |this| body(this, &name));
    }
}
