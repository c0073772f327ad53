//! Nests that need an expansion, a copy or a cut, and near misses that stray from them in an index or a range.

mod expansions;

use super::Generator;
use super::loops::Counter;
use super::tiled::{F32, FEW};
use crate::markup::shrinkable;
use crate::types::{OFFSET, Size, Type};

const N: Size = Size::Named(0);
const M: Size = Size::Named(1);
const K: Size = Size::Named(2);

#[derive(Clone, Copy)]
struct Style {
    ty: Type,
    /// The percentage of indices and ranges that differ from the pattern's.
    strays: u32,
}

impl Generator {
    pub(super) fn splitting_theme(&mut self) {
        let ty =
            self.pick(&[Type::Signed(32), Type::Signed(32), Type::Signed(64), Type::Unsigned(32), Type::Signed(8)]);
        let patterns = [
            Self::all_pairs,
            Self::all_pairs,
            Self::pivoted,
            Self::product_in_place,
            Self::scratch_row,
            Self::dense_updates,
            Self::crossed_sums,
            Self::handed_on,
            Self::unknown_distance,
            Self::through_scratch,
            Self::several_terms,
            Self::recurrent_rows,
        ];
        self.pick(&patterns)(self, Style { ty, strays: self.pick(&[0, 0, 0, 8, 20]) });
    }

    /// Floyd and Warshall's loops, with any update.
    fn all_pairs(&mut self, style: Style) {
        let ([d, next], ty) = ([(); 2].map(|()| self.table(style, &[N, N])), style.ty);
        let range = self.pick(&[format!("0..{N}"), format!("0..{N}"), format!("1..{N}")]);
        let (is_transposed, is_hoisted) = (self.chance(25), self.chance(25));
        let at = |this: &Self, array: &str, x: &str, y: &str| {
            this.stray(style, array, &if is_transposed { [y, x] } else { [x, y] })
        };
        self.over(N, &range, |this, k| {
            this.over(N, &range, |this, i| {
                let mut left = at(this, &d, i, k);
                if is_hoisted {
                    let name = this.name("left");
                    this.line(format!("let {name} = {left};"));
                    left = name;
                }
                let row = |this: &mut Self| {
                    this.over(N, &range, |this, j| {
                        let (own, right) = (at(this, &d, i, j), at(this, &d, k, j));
                        let (sum, hop, first) =
                            (format!("{left} + {right}"), at(this, &next, i, j), at(this, &next, i, k));
                        this.line(this.pick(&[
                            format!("{own} = min({own}, {sum});"),
                            format!("if {sum} < {own} {{ {own} = {sum}; }}"),
                            format!("if {sum} < {own} {{ {own} = {sum}; {hop} = {first}; }}"),
                            format!("if {sum} < {own} {{ {own} = {sum}; {hop} = {k} as {ty} + {left}; }}"),
                            format!("if {left} != 0 && {right} != 37 && {sum} > {own} {{ {own} = {sum}; }}"),
                            format!("{own} += {left} * {right};"),
                            format!("{own} = {own} * 3 + {left} * 5 - {right} + {j} as {ty};"),
                        ]));
                    })
                };
                if this.chance(15) { this.nested(format!("if {left} % 4 != 1"), row) } else { row(this) }
            })
        });
    }

    /// Iterations that all read one of their number, or their mirror image, or a later one.
    fn pivoted(&mut self, style: Style) {
        let a = self.table(style, &[N, M]);
        let partner = |this: &Self, own: &str, size: Size| {
            let choices = ["0".into(), format!("{size} - 1"), format!("{size} / 2"), format!("{size} - 1 - {own}")];
            this.weighted(&[(5, this.pick(&choices)), (3, own.into()), (1, format!("min({own} + 1, {size} - 1)"))])
        };
        self.over(N, &self.either_way(N), |this, i| {
            this.over(M, &this.either_way(M), |this, j| {
                let term = |_| shrinkable(&format!("{a}[{}, {}]", partner(this, i, N), partner(this, j, M)), "1");
                let terms: Vec<_> = (0..=this.below(2)).map(term).collect();
                let statement = format!("{a}[{i}, {j}] = {a}[{i}, {j}] * 3 + {};", terms.join(" - "));
                let guarded = format!("if {i} {} {OFFSET} {{ {statement} }}", this.pick(&["==", "!="]));
                this.line(this.weighted(&[(4, statement), (1, guarded)]));
            })
        });
    }

    fn product_in_place(&mut self, style: Style) {
        let (a, b) = (self.table(style, &[N, N]), self.table(style, &[N, M]));
        let (descends, is_by_columns) = (self.chance(40), self.chance(30));
        let cell = |this: &mut Self, i: &str, j: &str| {
            let gap = usize::from(!this.chance(style.strays));
            let is_below = descends != this.chance(style.strays);
            let range = if is_below { format!("0..{i} + {}", 1 - gap) } else { format!("{i} + {gap}..{N}") };
            this.over(N, &range, |this, k| {
                this.line(format!("{b}[{i}, {j}] += {a}[{k}, {i}] * {};", this.stray(style, &b, &[k, j])))
            });
            this.line(format!("{b}[{i}, {j}] *= 3;"));
        };
        let (rows, columns) =
            (if descends { format!("{N} - 1..=0 step -1") } else { format!("0..{N}") }, format!("0..{M}"));
        match is_by_columns {
            true => self.over(M, &columns, |this, j| this.over(N, &rows, |this, i| cell(this, i, j))),
            false => self.over(N, &rows, |this, i| this.over(M, &columns, |this, j| cell(this, i, j))),
        }
    }

    /// A pass that reads at a distance which only the run decides.
    fn unknown_distance(&mut self, style: Style) {
        let a = self.table(style, &[N]);
        self.rounds("2", |this| {
            let range = this.pick(&[format!("2..{N} - 2"), format!("{N} - 3..=2 step -1")]);
            this.over(N, &range, |this, i| {
                let distance = this.pick(&[format!("+ {OFFSET}"), format!("- {OFFSET}"), format!("+ {OFFSET} - 1")]);
                this.line(format!("{a}[{i}] = {a}[{i}] * 3 + {a}[{i} {distance}];"));
            })
        });
    }

    /// A cell with several products, in one sum or in two.
    fn several_terms(&mut self, style: Style) {
        let [left, right] = [[N, K], [K, M]].map(|sizes| [(); 2].map(|()| self.table(style, &sizes)));
        let c = self.table(style, &[N, M]);
        self.over(N, &format!("0..{N}"), |this, i| {
            let end = this.pick(&[M.to_string(), M.to_string(), format!("min({i} + 1, {M})")]);
            this.over(M, &format!("0..{end}"), |this, j| {
                for _ in 0..=this.below(2) {
                    let end = this.weighted(&[(4, K.to_string()), (1, format!("min({i}, {K})"))]);
                    this.over(K, &format!("0..{end}"), |this, k| {
                        let term = |_| {
                            let (sign, scale) = (this.pick(&["+", "-"]), this.pick(&["", "", "3 * "]));
                            format!(" {sign} {scale}{}[{i}, {k}] * {}[{k}, {j}]", this.pick(&left), this.pick(&right))
                        };
                        let terms: String = (0..=this.below(3)).map(term).collect();
                        this.line(format!("{c}[{i}, {j}] = {c}[{i}, {j}]{terms};"));
                    });
                    this.line(format!("{c}[{i}, {j}] *= 3;"));
                }
            })
        });
    }

    /// Sweeps there and back along each row or column. Clamping keeps the floats exact.
    fn recurrent_rows(&mut self, style: Style) {
        let style = Style { ty: self.pick(&[F32, Type::Float(64)]), ..style };
        let (is_transposed, ty) = ([(); 2].map(|()| self.chance(40)), style.ty);
        let tables = is_transposed.map(|it| self.table(style, if it { &[M, N] } else { &[N, M] }));
        let factors = self.name("factors");
        self.line(format!("var {factors}: {ty}[{N}, {M}];"));
        self.over(N, &format!("0..{N}"), |this, i| {
            let at = |table: usize, j: &str| match is_transposed[table] {
                true => format!("{}[{j}, {i}]", tables[table]),
                false => format!("{}[{i}, {j}]", tables[table]),
            };
            let (state, private) = (this.name("state"), this.chance(40).then(|| this.name("row")));
            private.iter().for_each(|row| this.line(format!("var {row}: {ty}[{M}];")));
            let at = |table, j: &str| {
                private.as_ref().filter(|_| table == 1).map_or(at(table, j), |row| format!("{row}[{j}]"))
            };
            let pivot = this.name("pivot");
            [&state, &pivot].iter().for_each(|name| this.line(format!("var {name}: {ty} = 1.0;")));
            for _ in 0..=this.below(3) {
                let (range, back) = this.pick(&[(format!("1..{M}"), "-"), (format!("{M} - 2..=0 step -1"), "+")]);
                let (to, from) = (this.below(2), this.below(2));
                this.over(M, &range, |this, j| {
                    let (own, earlier) = (at(to, j), this.pick(&[at(to, &format!("{j} {back} 1")), state.clone()]));
                    this.line(format!("{own} = clamp({} * 2.0 - {earlier}, -9.0, 9.0);", at(from, j)));
                    // The pivots are powers of two, and mostly the same in each row.
                    if this.chance(50) {
                        let (stray, factor) = (this.chance(style.strays), format!("{factors}[{i}, {j}]"));
                        let scale =
                            if stray { format!("(if {own} < 0.0 {{ 1.0 }} else {{ 2.0 }})") } else { "2.0".into() };
                        this.line(format!("{pivot} = clamp({scale} / {pivot}, 0.5, 4.0);"));
                        let uses = [format!("{factor} = {pivot};"), format!("{own} += {factor};"), String::new()];
                        this.line(this.pick(&uses));
                        this.line(format!("{own} = trunc({own} / {pivot});"));
                    }
                    if this.chance(50) {
                        this.line(format!("{state} = min(abs({state} - {own}), 7.0);"));
                    }
                });
            }
        });
        // The last sweep may take this in, unless its later steps would see the new elements.
        if self.chance(50) {
            let range = self.pick(&[format!("1..{M}"), format!("0..{M} - 1")]);
            self.over(N, &format!("0..{N}"), |this, i| {
                this.over(M, &range, |this, j| {
                    let [x, y] = [0, 1].map(|table| match is_transposed[table] {
                        true => format!("{}[{j}, {i}]", tables[table]),
                        false => format!("{}[{i}, {j}]", tables[table]),
                    });
                    this.line(format!("{} = {x} - {y};", this.pick(&[&x, &y])));
                })
            });
        }
    }

    fn table(&mut self, style: Style, sizes: &[Size]) -> String {
        let name = self.filled(style.ty, sizes, FEW);
        self.show(&name);
        name
    }

    fn over(&mut self, size: Size, range: &str, body: impl FnOnce(&mut Self, &str)) {
        let name = self.name("j");
        self.counted(format!("for {name} in {range}"), Counter::whole(&name, size), |this| body(this, &name));
    }

    fn either_way(&self, size: Size) -> String {
        let ranges = [(6, format!("0..{size}")), (2, format!("{size} - 1..=0 step -1")), (1, format!("1..{size}"))];
        self.weighted(&ranges)
    }

    /// An element, of which an index may be another variable of the same range.
    fn stray(&self, style: Style, array: &str, indices: &[&str; 2]) -> String {
        let [x, y] = indices.map(|index| {
            let own = self.scope.counters.iter().find(|counter| counter.name == index).map(|counter| counter.size);
            let others = self.scope.counters.iter().filter(|counter| Some(counter.size) == own);
            self.pick_any(others).filter(|_| self.chance(style.strays)).map_or(index.into(), |other| other.name)
        });
        format!("{array}[{x}, {y}]")
    }
}
