//! Flattened indices, parities, strides and fields. Each update depends on the order, so a lost dependence shows.

mod stages;

use super::Generator;
use super::loops::Counter;
use crate::markup::shrinkable;
use crate::program::Role;
use crate::types::{I64, OFFSET, Size};

const ROWS: Size = Size::Named(0);
const COLUMNS: Size = Size::Named(1);

/// How a flat array is read as rows.
struct Layout {
    pitch: String,
    start: &'static str,
    /// The type of the index arithmetic.
    ty: &'static str,
}

impl Generator {
    pub(super) fn indexing_theme(&mut self) {
        let write: fn(&mut Self) = self.weighted(&[
            (10, Self::flat_nests as fn(&mut Self)),
            (3, Self::walk_rows),
            (3, Self::red_black),
            (6, Self::butterfly_stages),
            (1, Self::record_fields),
        ]);
        write(self);
    }

    fn flat_nests(&mut self) {
        let pitch =
            self.weighted(&[(8, "m"), (2, "(m + 1)"), (2, "(m + q)"), (2, "max(m + q - 1, 0)"), (1, "(q - 1)")]);
        let (start, ty) = (self.pick(&["", "", "", "q + ", "q * m + "]), self.pick(&["i64", "i64", "i32", "u32"]));
        let size = match (start, pitch) {
            ("", "m" | "(m + 1)" | "(m + q)") if self.chance(70) => format!("n * {pitch}"),
            _ => format!("(n + 3) * (m + 2) + {}", self.pick(&["0", "1", OFFSET])),
        };
        let (layout, grids) = (Layout { pitch: pitch.into(), start, ty }, [(); 2].map(|()| self.numbered_array(&size)));
        let sweeps = |this: &mut Self| {
            for _ in 0..this.pick(&[1, 1, 2]) {
                let [to, from] = [(); 2].map(|()| this.pick(&grids));
                match this.below(10) {
                    0 => this.line(format!("{to} = {from};")),
                    1 => this.line(format!("swap({to}, {from});")),
                    _ => this.flat_nest(&to, &from, &layout),
                }
            }
        };
        match self.chance(30) {
            true => self.loop_in("t", "0..q + 5", Size::Constant(7), |this, _| sweeps(this)),
            false => sweeps(self),
        }
        grids.iter().for_each(|grid| self.weigh_elements(grid));
    }

    fn flat_nest(&mut self, to: &str, from: &str, layout: &Layout) {
        let margin = self.below(2);
        let body = |this: &mut Self, i: &str, j: &str| {
            let near = |this: &Self, name: &str, size: Size| match this.below(12) {
                0..4 if margin > 0 || this.chance(10) => format!("({name} {} 1)", this.pick(&["+", "-"])),
                4 => format!("({size} - 1 - {name})"),
                5 => this.pick(&[format!("max({name} - 1, 0)"), format!("(({name} + 1) % {size})"), "0".into()]),
                _ => name.into(),
            };
            let at = |this: &Self| this.flat_index(&near(this, i, ROWS), &near(this, j, COLUMNS), layout);
            let own = if this.chance(85) { this.flat_index(i, j, layout) } else { at(this) };
            let read = shrinkable(&format!("{from}[{}]", at(this)), "1");
            let update =
                format!("{to}[{own}] = {}{read} + {i};", this.pick(&[String::new(), format!("3 * {to}[{own}] + ")]));
            let before = format!("if {j} > 0 {{ {to}[{own}] += {from}[{own} - 1]; }}");
            let below = format!(
                "if {i} + 1 < n {{ {to}[{own}] += {from}[{}]; }}",
                this.flat_index(&format!("({i} + 1)"), j, layout)
            );
            this.line(this.weighted(&[(8, update), (1, before), (1, below)]));
        };
        if margin == 0 && self.chance(30) {
            let count = self.pick(&["n * m", "n * m", "n * m - q"]);
            return self.loop_in("at", &format!("0..{count}"), ROWS, |this, at| {
                this.charge(&[COLUMNS]);
                let column = this.pick(&[format!("({at} % m)"), format!("({at} - {at} / m * m)")]);
                body(this, &format!("({at} / m)"), &column)
            });
        }
        let range = |size: Size| {
            let (up, down) =
                (format!("{margin}..{size} - {margin}"), format!("{size} - {margin} - 1..={margin} step -1"));
            self.weighted(&[(16, up), (3, down), (1, format!("{margin}..={size} - {margin}"))])
        };
        let (rows, columns) = (range(ROWS), range(COLUMNS));
        match self.chance(80) {
            true => self
                .loop_in("i", &rows, ROWS, |this, i| this.loop_in("j", &columns, COLUMNS, |this, j| body(this, i, j))),
            false => self
                .loop_in("j", &columns, COLUMNS, |this, j| this.loop_in("i", &rows, ROWS, |this, i| body(this, i, j))),
        }
    }

    fn flat_index(&self, row: &str, column: &str, Layout { pitch, start, ty }: &Layout) -> String {
        let [row, column, pitch] = [row, column, pitch].map(|part| format!("({part} as {ty})"));
        let sum = self.pick(&[format!("{row} * {pitch} + {column}"), format!("{column} + {pitch} * {row}")]);
        format!("{start}({sum}) as i64")
    }

    /// Rows that are found by an index which runs on, by a range or by a slice.
    fn walk_rows(&mut self) {
        let (a, at, ty) = (self.numbered_array("(n + 1) * (m + 2) + q"), self.name("at"), self.pick(&["i64", "i32"]));
        let (form, length) = (self.below(4), self.pick(&["m", "m", "m + 1", "m - q", "3"]));
        let update = |place: &str, i: &str| format!("{place} = 3 * {place} + {i};");
        self.line(format!("var {at} = {} as {ty};", self.pick(&["0", OFFSET])));
        self.loop_in("i", "0..n", ROWS, |this, i| {
            let row = format!("{i} * m..{i} * m + {length}");
            this.loop_in("j", &if form == 2 { row.clone() } else { format!("0..{length}") }, COLUMNS, |this, j| {
                this.line(match form {
                    0 => format!("{} {at} += 1;", update(&format!("{a}[{at}]"), i)),
                    1 => update(&format!("{a}[{at} + {j} as {ty}]"), i),
                    2 => update(&format!("{a}[{j}]"), i),
                    _ => update(&format!("{a}[{row}][{j}]"), i),
                })
            });
            this.line(format!("{at} += {} as {ty};", if form == 1 { "m" } else { this.pick(&["0", "0", "1"]) }));
        });
        self.line(format!("{a}[0] += {at} as i64;"));
        self.weigh_elements(&a);
    }

    fn red_black(&mut self) {
        let grid = self.numbered_array("n * m");
        let colour = self.pick(&["q % 2", "1", OFFSET, "(q - 1)"]);
        let cell = |i: &str, j: &str| format!("{grid}[({i}) * m + {j}]");
        self.loop_in("i", "1..n - 1", ROWS, |this, i| {
            let (period, is_stepped) = (this.pick(&[2, 2, 2, 3]), this.chance(40));
            let range = if is_stepped {
                format!("1 + abs(({i} + {colour}) % 2)..m - 1 step {period}")
            } else {
                "1..m - 1".into()
            };
            let range = if this.chance(70) { range.replace("abs", "") } else { range };
            this.loop_in("j", &range, COLUMNS, |this, j| {
                let steps = [("- 1", "+ 0"), ("+ 1", "+ 0"), ("+ 0", "+ 1"), ("+ 0", "- 1"), ("- 1", "+ 1")];
                let [x, y] = [(); 2]
                    .map(|()| this.pick(&steps))
                    .map(|(di, dj)| cell(&format!("{i} {di}"), &format!("{j} {dj}")));
                let tests = [
                    format!("({i} + {j}) % {period} == {colour}"),
                    format!("({i} ^ {j}) & 1 == {colour}"),
                    format!("({i} - {j}) % 2 != {colour}"),
                ];
                let test = if is_stepped { "true".into() } else { this.pick(&tests) };
                this.line(format!("if {test} {{ {} = 3 * {x} + {y}; }}", cell(i, j)));
            });
        });
        self.weigh_elements(&grid);
    }

    fn record_fields(&mut self) {
        let records = self.name("records");
        self.line(format!("var {records}: Record[n];"));
        self.loop_in("i", "0..n", ROWS, |this, i| this.line(format!("{records}[{i}].parts = [{i} as i16, 2, 3];")));
        self.loop_in("i", "0..n", ROWS, |this, i| {
            let range = this.pick(&["0..1", "0..2", "0..q"]);
            this.loop_in("c", range, Size::Constant(2), |this, c| {
                let [to, from] = [(); 2].map(|()| this.pick(&[c, "0", "2", OFFSET]));
                this.line(format!("{records}[{i}].parts[{to}] += {records}[n - 1 - {i}].parts[{from}];"));
            });
        });
        let total = self.global(I64, &[], Role::Result).name;
        self.loop_in("i", "0..n", ROWS, |this, i| {
            (0..3).for_each(|part| {
                this.line(format!("{total} += {records}[{i}].parts[{part}] as i64 * ({i} + {part} + 1);"))
            })
        });
    }

    fn loop_in(&mut self, prefix: &str, range: &str, size: Size, body: impl FnOnce(&mut Self, &str)) {
        let name = self.name(prefix);
        self.counted(format!("for {name} in {range}"), Counter::whole(&name, size), |this| body(this, &name));
    }

    /// Declares an array whose elements all differ.
    fn numbered_array(&mut self, size: &str) -> String {
        let name = self.name("g");
        self.line(format!("var {name}: i64[{size}];"));
        self.for_all_of(&name, &format!("{name}[x] = x * x + {};", self.below(9)));
        name
    }

    fn weigh_elements(&mut self, array: &str) {
        let total = self.global(I64, &[], Role::Result).name;
        self.for_all_of(array, &format!("{total} += {array}[x] * (2 * x + 1);"));
    }

    fn for_all_of(&mut self, array: &str, statement: &str) {
        self.charge(&[ROWS, COLUMNS]);
        self.charge(&[ROWS, Size::Constant(32)]);
        self.line(format!("for x in 0..len({array}) {{ {statement} }}"));
    }
}
