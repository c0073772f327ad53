//! Rows of uneven length, loops around small nests, and few long rows with several passes. All are in integers.

use super::Generator;
use super::loops::Counter;
use super::tiled::FEW;
use crate::markup::shrinkable;
use crate::program::Role;
use crate::types::{I64, OFFSET, Size, Type};

const ROWS: Size = Size::Named(0);
const ENTRIES: Size = Size::Named(1);
/// Rows are cut into pieces only where they index an array of at least this size.
const MANY_ENTRIES: u64 = 1 << 18;

/// The arrays that a program's statements choose from, all of one type.
struct Arrays {
    ty: Type,
    /// Each has an element for each row, and is a result.
    vectors: [String; 3],
    /// A scalar that is a result.
    total: String,
}

impl Generator {
    pub(super) fn irregular_theme(&mut self) {
        let ty = self.pick(&[Type::Signed(32), Type::Signed(64), Type::Unsigned(32), Type::Signed(16)]);
        let vectors = [(); 3].map(|()| self.filled(ty, &[ROWS], FEW));
        vectors.iter().for_each(|vector| self.show(vector));
        let arrays = Arrays { ty, vectors, total: self.global(ty, &[], Role::Result).name };
        self.pick(&[Self::sparse_rows, Self::sparse_rows, Self::small_steps, Self::small_steps, Self::long_passes])(
            self, &arrays,
        );
    }

    fn sparse_rows(&mut self, Arrays { ty, vectors: [x, y, z], total }: &Arrays) {
        let [starts, columns, i, p, sum, own] = ["starts", "columns", "row", "p", "sum", "own"].map(|it| self.name(it));
        let (index, overlaps) = (self.pick(&[I64, Type::Signed(32), Type::Unsigned(32)]), self.chance(15));
        let start = match self.below(3) {
            _ if overlaps => format!("{i} * 7919 % ({ENTRIES} + 1)"),
            0 => format!("{ENTRIES} - {ENTRIES} / ({i} * {i} + 1)"),
            1 => format!("{ENTRIES} / ({ROWS} + 1 - {i})"),
            _ => format!("{ENTRIES} * ({i} - {i} % 3) / ({ROWS} + 1)"),
        };
        let (beyond, spare) = (u8::from(self.chance(self.hazard)), self.pick(&[0, MANY_ENTRIES]));
        self.line(format!("var {starts}: {index}[{ROWS} + 1];"));
        self.line(format!("@no_fusion for {i} in 0..={ROWS} {{ {starts}[{i}] = ({start}) as {index}; }}"));
        self.line(format!("var {columns}: i32[{ENTRIES} + {spare}];"));
        self.counted(format!("@no_fusion for {p} in 0..{ENTRIES}"), Counter::whole(&p, ENTRIES), |this| {
            this.line(format!("{columns}[{p}] = ({p} * 31 % max({ROWS} + {beyond}, 1)) as i32;"));
        });
        // Unless they overlap, the rows have each entry once between them.
        let length = if overlaps { ENTRIES } else { Size::Constant(1) };
        self.charge(&[ENTRIES, Size::Constant(2)]);
        let (pushes, other) = (self.chance(25), format!("{columns}[{p}]"));
        let body = |this: &mut Self| {
            this.line(format!("let {own} = {}[{i}];", this.pick(&[x, x, y])));
            if this.chance(20) {
                this.line(format!("{}[{i}] = {};", this.pick(&[y, z]), ty.literal(1)));
            }
            this.line(format!("var {sum} = {};", this.pick(&[ty.literal(0), own.clone()])));
            for _ in 0..this.pick(&[1, 1, 1, 2]) {
                let step = this.weighted(&[(9, ""), (1, " step 3")]);
                let head = format!("for {p} in {starts}[{i}]..{starts}[{i} + 1]{step}");
                this.counted(head, Counter::whole(&p, length), |this| {
                    // Reading what the rows write is a near miss.
                    let term = format!("({}[{other}] ^ {p} as {ty})", this.weighted(&[(12, x), (1, y)]));
                    this.line(this.weighted(&[
                        (if pushes { 30 } else { 0 }, format!("{z}[{other}] += {own} + {p} as {ty};")),
                        (4, format!("{sum} += {own} * {term};")),
                        (2, format!("{y}[{i}] += {term};")),
                        (2, format!("{sum} = min({sum}, {term});")),
                        (2, format!("if {term} % 5 == 1 {{ {sum} = {other} as {ty}; }}")),
                        (2, format!("{total} += {term};")),
                        (1, format!("{sum} = {sum} * 3 + {term};")),
                    ]));
                });
            }
            if !pushes {
                this.line(format!("{y}[{i}] {} {sum};", this.pick(&["=", "+="])));
            }
            if this.chance(25) {
                this.line(format!("{total} += {sum} * {own};"));
            }
        };
        self.counted(format!("for {i} in 0..{ROWS}"), Counter::whole(&i, ROWS), |this| match this.chance(30) {
            true => this.nested(format!("if {}[{i}] % 3 != 1", this.pick(&[x, x, y])), body),
            false => body(this),
        });
    }

    fn small_steps(&mut self, arrays: &Arrays) {
        let (t, count, total) = (self.name("t"), 6 + self.below(9), &arrays.total);
        let (end, counter) = (format!("{count} + {OFFSET}"), Counter::whole(&t, Size::Constant(count as u64 + 2)));
        let is_counted = self.chance(70);
        if !is_counted {
            self.line(format!("var {t} = 0;"));
        }
        let head =
            if is_counted { format!("for {t} in 0..{end}") } else { format!("while {t} < {end} && {total} % 29 != 7") };
        self.counted(head, counter, |this| {
            this.small_nest(arrays, &t);
            (0..this.below(4)).for_each(|_| this.small_statement(arrays, &t));
            if !is_counted {
                this.line(format!("{t} += 1;"));
            }
        });
    }

    fn small_statement(&mut self, arrays: &Arrays, t: &str) {
        let (Arrays { ty, total, .. }, [to, from]) = (arrays, self.two_vectors(arrays));
        let (cell, may_nest) = (format!("{to}[{t} % {ROWS}]"), self.scope.level < 3);
        match self.below(12) {
            0 | 1 => self.line(format!("swap({to}, {from});")),
            2 => self.line(format!("if {ROWS} > 0 {{ {cell} += {total}; {total} ^= {from}[0]; }}")),
            3 => self.line(format!(
                "if {total} % 11 == 3 {{ {}; }}",
                self.pick(&["break", "break", &format!("{total} += 1")])
            )),
            4 if may_nest => {
                let test = self.pick(&[format!("{t} % 3 == 1"), format!("{total} % 2 == 0")]);
                self.nested(format!("if {test}"), |this| this.small_statement(arrays, t));
            }
            5 if may_nest => {
                let inner = self.name("t");
                let head = format!("for {inner} in 0..{}", self.pick(&["2", &format!("{t} % 3"), OFFSET]));
                self.counted(head, Counter::whole(&inner, Size::Constant(2)), |this| {
                    this.small_statement(arrays, &inner)
                });
            }
            6 | 7 => {
                let (next, j) = (self.name("next"), self.name("j"));
                self.line(self.pick(&[format!("var {next} = {from};"), format!("var {next}: {ty}[{ROWS}];")]));
                self.counted(format!("for {j} in {}..{ROWS}", self.below(2)), Counter::whole(&j, ROWS), |this| {
                    this.line(format!("{next}[{j}] {} {to}[{ROWS} - 1 - {j}] + {total};", this.pick(&["=", "+="])));
                });
                self.line(format!("{to} = {next};"));
            }
            _ => self.small_nest(arrays, t),
        }
    }

    fn small_nest(&mut self, arrays: &Arrays, t: &str) {
        let (Arrays { ty, total, .. }, [to, from]) = (arrays, self.two_vectors(arrays));
        let [j, c] = ["j", "c"].map(|prefix| self.name(prefix));
        let end = self.weighted(&[(3, ROWS.to_string()), (1, format!("min(5 * {t}, {ROWS})"))]);
        let stray = u8::from(self.chance(self.hazard));
        let near =
            self.pick(&[j.clone(), format!("{ROWS} - 1 - {j} + {stray}"), format!("({j} + {t}) % {ROWS} + {stray}")]);
        let term = shrinkable(&format!("{from}[{near}]"), &ty.literal(1));
        self.counted(format!("for {j} in 0..{end}"), Counter::whole(&j, ROWS), |this| match this.below(8) {
            0 | 1 => this.line(format!("{total} += {term} ^ {to}[{j}];")),
            2 => this.line(format!("if {term} % 4 == 1 {{ {to}[{j}] += 3; {total} = max({total}, {term}); }}")),
            3 => this.counted(format!("for {c} in 0..{ENTRIES}"), Counter::whole(&c, ENTRIES), |this| {
                this.line(format!("{to}[{j}] += {from}[({j} + {c}) % {ROWS}];"));
            }),
            4 => this.line(format!("{to}[{j}] = {to}[{j} / 2] + {term};")),
            _ => this.line(format!("{to}[{j}] = {to}[{j}] * 3 + {term} + {total};")),
        });
    }

    fn long_passes(&mut self, Arrays { ty, vectors: [x, y, _], total }: &Arrays) {
        let [i, j, scores] = ["row", "j", "scores"].map(|prefix| self.name(prefix));
        // The sizes that a case can afford are too short by themselves.
        let length = format!("{ENTRIES} + {}", self.pick(&[0, 17_000]));
        self.counted(format!("for {i} in 0..min({ROWS}, 3)"), Counter::whole(&i, Size::Constant(3)), |this| {
            let mut last = format!("{x}[{i}]");
            this.line(format!("var {scores}: {ty}[{length}];"));
            for _ in 0..2 + this.below(2) {
                let (sum, term) = (this.name("sum"), format!("({scores}[{j}] + {last} * ({j} % 7) as {ty})"));
                this.line(format!("var {sum} = {};", ty.literal(1)));
                this.counted(format!("for {j} in 0..{length}"), Counter::whole(&j, ENTRIES), |this| {
                    this.line(this.weighted(&[
                        (3, format!("{scores}[{j}] = {term};")),
                        (3, format!("{sum} += {term};")),
                        (3, format!("{scores}[{j}] = {term}; {sum} = max({sum}, {scores}[{j}]);")),
                        (1, format!("{scores}[{j}] = {scores}[{j} / 2] + {last};")),
                    ]));
                });
                this.line(this.pick(&[
                    format!("{y}[{i}] += {sum};"),
                    format!("{total} += {sum};"),
                    format!("{sum} *= 5;"),
                ]));
                last = sum;
            }
            this.line(format!("{y}[{i}] ^= {last};"));
        });
    }

    fn two_vectors(&self, arrays: &Arrays) -> [String; 2] {
        let mut vectors = arrays.vectors.clone();
        self.shuffle(&mut vectors);
        let [first, second, _] = vectors;
        [first, second]
    }
}
