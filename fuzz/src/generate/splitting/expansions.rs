//! Loops whose statements are tied by a scalar or a scratch row.

use super::super::Generator;
use super::super::tiled::FEW;
use super::{K, M, N, Style};

impl Generator {
    /// A product into a scratch row, which may outlive the loop, and then back.
    pub(super) fn scratch_row(&mut self, style: Style) {
        let (a, c, mut row) =
            (self.table(style, &[N, M]), self.table(style, &[M, M]), self.filled(style.ty, &[M], FEW));
        if self.chance(50) {
            self.show(&row);
        }
        self.over(N, &self.either_way(N), |this, i| {
            if this.chance(25) {
                row = this.name("row");
                this.line(format!("var {row}: {}[{M}];", style.ty));
            }
            let end = if this.chance(style.strays) { format!("min({i}, {M})") } else { M.to_string() };
            this.over(M, &format!("0..{end}"), |this, p| {
                this.line(format!(
                    "{row}[{p}] = {};",
                    this.weighted(&[(7, "0".into()), (1, format!("{row}[{p}] / 2"))])
                ));
                this.over(M, &format!("0..{M}"), |this, s| {
                    this.line(format!("{row}[{p}] += {a}[{i}, {s}] * {};", this.stray(style, &c, &[s, p])))
                });
            });
            this.over(M, &format!("0..{M}"), |this, p| {
                let at = this.pick(&[p.to_string(), format!("{M} - 1 - {p}")]);
                this.line(format!("{a}[{i}, {p}] = {row}[{at}] ^ {a}[{i}, {p}];"))
            });
        });
    }

    /// A sum along a row, and an update of a whole row that may use it, over a square or a triangle.
    pub(super) fn dense_updates(&mut self, style: Style) {
        let (a, [y, other]) = (self.table(style, &[N, N]), [(); 2].map(|()| self.table(style, &[N, M])));
        let range = |this: &Self, i: &str| {
            let triangles = [format!("0..{i}"), format!("0..={i}"), format!("{i} + 1..{N}"), format!("{i}..{N} - 1")];
            this.weighted(&[(1, format!("0..{N}")), (2, this.pick(&triangles))])
        };
        let cell = |this: &mut Self, i: &str, j: &str| {
            let (total, is_joined) = (this.name("total"), this.chance(60));
            let update = |this: &mut Self, k: &str, factor: &str| {
                this.line(format!("{} += {a}[{i}, {k}] * {factor};", this.stray(style, &y, &[k, j])))
            };
            this.line(format!("var {total}: {} = 0;", style.ty));
            this.over(N, &range(this, i), |this, k| {
                let source = if this.chance(style.strays) { &y } else { &other };
                this.line(format!("{total} += {a}[{i}, {k}] * {source}[{k}, {j}];"));
                if is_joined {
                    update(this, k, &format!("{other}[{i}, {j}]"));
                }
            });
            if !is_joined {
                this.over(N, &range(this, i), |this, k| update(this, k, &total));
            }
            this.line(format!("{0}[{i}, {j}] = {0}[{i}, {j}] * 3 + {total};", this.pick(&[&y, &y, &other])));
        };
        self.over(N, &self.either_way(N), |this, i| match this.chance(50) {
            true => this.over(M, &format!("0..{M}"), |this, j| cell(this, i, j)),
            false => this.nested(format!("if {M} > 0"), |this| cell(this, i, "0")),
        });
    }

    /// Totals of a table's rows and of its columns, in one loop or two. Either may read the other's.
    pub(super) fn crossed_sums(&mut self, style: Style) {
        let (a, ty) = (self.table(style, &[N, M]), style.ty);
        let [[rows, weights], [columns, scales]] = [N, M].map(|size| [(); 2].map(|()| self.table(style, &[size])));
        let update = |this: &mut Self, total: &str, [i, j]: [&str; 2], factors: &[String]| {
            let term = format!("{} * {}", this.stray(style, &a, &[i, j]), this.pick(factors));
            let forms = ["+= $", "+= $", "^= $", "= max(#, $)"];
            this.line(format!("{total} {};", this.pick(&forms).replace('#', total).replace('$', &term)));
        };
        let along = |this: &mut Self, i: &str| {
            let total = this.name("total");
            this.line(format!("var {total}: {ty} = {};", this.pick(&["0".into(), format!("{rows}[{i}]")])));
            this.over(M, &format!("0..{M}"), |this, j| {
                let other = if this.chance(20) { &columns } else { &scales };
                update(this, &total, [i, j], &[format!("{other}[{j}]"), format!("({j} as {ty})")])
            });
            this.line(format!("{rows}[{i}] {} {total};", this.pick(&["=", "-="])));
        };
        let down = |this: &mut Self, i: &str, j: &str| {
            let row = if this.chance(style.strays) { format!("{N} - 1 - {i}") } else { i.into() };
            let factors = [format!("{rows}[{row}]"), format!("({weights}[{i}] + {scales}[{j}])")];
            update(this, &format!("{columns}[{j}]"), [i, j], &factors)
        };
        let (each_row, each_column) = (format!("0..{N}"), format!("0..{M}"));
        if self.chance(40) {
            return self.over(N, &each_row, |this, i| {
                along(this, i);
                this.over(M, &each_column, |this, j| down(this, i, j));
            });
        }
        for is_along in self.pick(&[[true, false], [false, true]]) {
            match is_along {
                true => self.over(N, &each_row, along),
                false => self.over(M, &each_column, |this, j| this.over(N, &each_row, |this, i| down(this, i, j))),
            }
        }
    }

    /// Scalars that pass from one iteration to the next: elements that could be read again, or a recurrence.
    pub(super) fn handed_on(&mut self, style: Style) {
        let (a, [x, y]) = (self.table(style, &[N, M]), [(); 2].map(|()| self.table(style, &[N])));
        let [last, older] = [(); 2].map(|()| self.name("last"));
        [&last, &older].iter().for_each(|name| self.line(format!("var {name}: {} = {};", style.ty, self.below(9))));
        self.over(N, &self.either_way(N), |this, i| {
            match this.chance(50) {
                true => this.line(format!("{y}[{i}] = {x}[{i}] - {last} * {older};")),
                false => this.over(M, &format!("0..{M}"), |this, j| this.line(format!("{a}[{i}, {j}] += {last};"))),
            }
            this.line(format!("{older} = {last};"));
            let next = [format!("{x}[{i}] * 3"), format!("{y}[{i}]"), format!("{last} * {last} + {x}[{i}]")];
            this.line(format!("{last} = {};", this.pick(&next)));
        });
        self.publish(&format!("({last} ^ {older})"), style.ty);
    }

    /// A scratch row of sums, perhaps with their maximum, that then updates a table or feeds more sums.
    pub(super) fn through_scratch(&mut self, style: Style) {
        let [x, w, out] = [[N, K], [M, K], [N, K]].map(|sizes| self.table(style, &sizes));
        let (g, mut row, ty) = (self.table(style, &[M, K]), self.filled(style.ty, &[M], FEW), style.ty);
        self.over(N, &self.either_way(N), |this, i| {
            let (end, most) =
                (this.pick(&[M.to_string(), M.to_string(), format!("min({i} + 1, {M})")]), this.name("most"));
            if this.chance(50) {
                row = this.name("row");
                this.line(format!("var {row}: {ty}[{end}];"));
            }
            this.line(format!("var {most}: {ty} = 0;"));
            this.over(M, &format!("0..{end}"), |this, j| {
                let total = this.name("total");
                let start = if this.chance(style.strays) { format!("{row}[{j}]") } else { "0".into() };
                this.line(format!("var {total}: {ty} = {start};"));
                this.over(K, &format!("0..{K}"), |this, k| {
                    this.line(format!("{total} += {x}[{i}, {k}] * {w}[{j}, {k}];"))
                });
                this.line(format!("{row}[{j}] = {total};"));
                if this.chance(50) {
                    this.line(format!("{most} = max({most}, {total});"));
                }
            });
            this.over(M, &format!("0..{end}"), |this, j| {
                this.over(K, &format!("0..{K}"), |this, k| {
                    let table = if this.chance(style.strays) { &w } else { &g };
                    this.line(this.pick(&[
                        format!("{table}[{j}, {k}] += ({row}[{j}] - {most}) * {x}[{i}, {k}];"),
                        format!("{out}[{i}, {k}] += ({row}[{j}] - {most}) * {table}[{j}, {k}];"),
                    ]))
                })
            });
        });
    }
}
