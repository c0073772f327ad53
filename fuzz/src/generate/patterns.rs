//! Argmin, histograms and searches, or nearly.

mod running;

use super::Generator;
use super::loops::Counter;
use super::variables::Place;
use crate::types::{Axis, I64, Size, Type};

const SPECIAL: [&str; 10] = ["0.0", "-0.0", "0.0", "-0.0", "NAN", "1.0", "-1.0", "2.0", "INF", "-INF"];

/// With so many rows, each gets one thread on the devices that run on a CPU.
const MANY_ROWS: Size = Size::Constant(1100);

/// The variables of an argmin. Its key is a function of a position, so that the state may hold either.
struct Contest {
    key: String,
    best: String,
    at: String,
    tie: String,
    found: String,
    is_index_only: bool,
    /// Whether `found` starts true, and is cleared.
    is_inverted: bool,
}

impl Generator {
    pub(super) fn pattern_theme(&mut self) {
        for _ in 0..self.pick(self.by_length(&[1], &[1, 2, 3])) {
            self.start_nest();
            let write = self.pick(&[Self::selection, Self::selection, Self::histogram, Self::search]);
            match self.below(12) {
                0..=2 => self.loops(1, write),
                3 => self.rounds("2", write),
                4 => self.pick(&[Self::nearest, Self::nearest, Self::sum_over_pairs])(self),
                5 => self.best_stretch(),
                6 | 7 => self.running_search(),
                _ => write(self),
            }
        }
    }

    fn selection(&mut self) {
        let (size, ty) = (self.size(), self.scalar_where(|ty| ty != Type::Bool));
        let keys = self.keys(size, ty);
        let [best, at, tie, found, row] = ["best", "at", "tie", "found", "row"].map(|prefix| self.name(prefix));
        let start = if ty.is_float() { self.pick(&SPECIAL).into() } else { ty.literal(self.pick(&[0, 3, 100])) };
        let is_index_only = self.chance(35);
        let may_be_unset = !is_index_only || self.chance(40);
        self.line(format!("var {best}: {ty} = {start};"));
        let (first, is_inverted) = (-i32::from(may_be_unset), self.chance(40));
        self.line(format!("var ({at}, {tie}, {found}, {row}) = ({first}, 2, {is_inverted}, -1);"));
        let key = self.pick(&[keys.clone(), keys.clone(), format!("abs({keys})")]);
        let contest = Contest { key, best, at, tie, found, is_index_only, is_inverted };
        let sizes = [self.size(), size];
        let depth = self.pick(&[1, 1, 1, 2]);
        self.loops_over(&sizes[2 - depth..], 60, |this| {
            this.others();
            let outer = this.scope.counters[this.scope.counters.len() - depth].name.clone();
            this.guarded_by_chance(|this| this.offer(&contest, may_be_unset, &format!("{row} = {outer};")));
            this.others();
        });
        let Contest { best, at, tie, found, .. } = &contest;
        let value = if ty.is_float() { bits(best) } else { format!("({best} as i64)") };
        self.publish(&format!("({value} + 3 * {at} + 1000 * {tie} + 7777 * {row} + {found} as i64)"), I64);
    }

    /// An argmax over two loops, whose key is a value that the inner one carries, as in the maximum subarray.
    fn best_stretch(&mut self) {
        let [i, j, sum, best, from, to] = ["j", "j", "sum", "best", "from", "to"].map(|prefix| self.name(prefix));
        let size = self.size();
        let terms = self.source(&[Axis::Plain(size)], self.pick(&[Type::Signed(8), Type::Signed(32)])).name;
        self.line(format!("var ({best}, {from}, {to}) = ({}, -1, -1);", self.pick(&[0, -100, 100])));
        let (declare, is_kept) = (format!("var {sum} = 0;"), self.chance(20));
        if is_kept {
            self.line(declare.clone());
        }
        self.counted(format!("for {i} in 0..{size}"), Counter::whole(&i, size), |this| {
            if !is_kept {
                this.line(declare);
            }
            this.counted(
                format!("for {j} in {}..{size}", this.pick(&[&i, &i, "0"])),
                Counter::whole(&j, size),
                |this| {
                    let term = format!("{terms}[{j}] as i64");
                    let next = this.pick(&[format!("{sum} + {term}"), format!("max({sum}, 0) + {term} - {i}")]);
                    let test = this.ordering(&sum, &best);
                    let mut lines = [
                        format!("{sum} = {next};"),
                        format!("if {test} {{ ({best}, {from}, {to}) = ({sum}, {i}, {j}); }}"),
                    ];
                    lines.rotate_left(this.pick(&[0, 0, 1]));
                    lines.into_iter().for_each(|line| this.line(line));
                },
            );
        });
        self.publish(&format!("({best} + 1000 * {from} + 7777 * {to})"), I64);
    }

    /// Many rows that each score the same candidates.
    fn nearest(&mut self) {
        let [i, c, d, score, best, at] =
            ["point", "centre", "axis", "score", "best", "at"].map(|prefix| self.name(prefix));
        let candidates = self.pick(&[self.size(), Size::Constant(11)]);
        let length = self.pick(&[self.size(), Size::Constant(8)]);
        let ty = self.pick(&[Type::Signed(8), Type::Signed(32), I64]);
        let [points, centres] =
            [MANY_ROWS, candidates].map(|rows| self.source(&[rows, length].map(Axis::Plain), ty).name);
        let labels = self.target(&[Axis::Plain(MANY_ROWS)], Some(I64));
        self.counted(format!("for {i} in 0..{MANY_ROWS}"), Counter::whole(&i, MANY_ROWS), |this| {
            this.line(format!("var ({best}, {at}) = (90, -1);"));
            this.counted(format!("for {c} in 0..{candidates}"), Counter::whole(&c, candidates), |this| {
                this.line(format!("var {score} = {};", this.pick(&["0", "0", &c])));
                let start = this.pick(&[0, 0, 0, 1]);
                this.counted(format!("for {d} in {start}..{length}"), Counter::whole(&d, length), |this| {
                    let term = format!("({points}[{i}, {d}] ^ {centres}[{c}, {d}]) as i64");
                    this.line(this.pick(&[format!("{score} += {term};"), format!("{score} = 3 * {score} - {term};")]));
                });
                let test = this.ordering(&score, &best);
                this.line(format!("if {test} {{ {best} = {score}; {at} = {c}; }}"));
            });
            let label = this.place(&labels, std::slice::from_ref(&i)).text;
            this.line(format!("{label} = 100 * {best} + {at};"));
        });
    }

    /// Each row sums over the same elements.
    fn sum_over_pairs(&mut self) {
        let [i, j, sum] = ["body", "other", "sum"].map(|prefix| self.name(prefix));
        let (rows, length) = (self.size(), self.size());
        let (others, totals) = (self.source(&[Axis::Plain(length)], I64), self.target(&[Axis::Plain(rows)], Some(I64)));
        self.counted(format!("for {i} in 0..{rows}"), Counter::whole(&i, rows), |this| {
            let own = this.place(&totals, std::slice::from_ref(&i)).text;
            this.line(format!("var {sum} = {};", this.pick(&["0", &own])));
            this.counted(format!("for {j} in 0..{length}"), Counter::whole(&j, length), |this| {
                this.line(format!("{sum} += {}[{j}] ^ {};", others.name, this.pick(&[&i, &own])));
            });
            this.line(format!("{own} += {sum};"));
        });
    }

    /// An element, with `#` for its position, of an array with many ties and, if it holds floats, special values.
    fn keys(&mut self, size: Size, ty: Type) -> String {
        if !ty.is_float() {
            return format!("{}[#]", self.source(&[Axis::Plain(size)], ty).name);
        }
        let (table, choices) = (self.name("table"), self.source(&[Axis::Plain(size)], Type::Signed(32)).name);
        let values: Vec<_> = (0..4).map(|_| self.pick(&SPECIAL[self.pick(&[0, 5])..])).collect();
        self.line(format!("let {table}: {ty}[4] = [{}];", values.join(", ")));
        format!("{table}[{choices}[#] & 3]")
    }

    fn offer(&mut self, contest: &Contest, may_be_unset: bool, follow: &str) {
        let Contest { key, best, at, tie, found, is_index_only, is_inverted } = contest;
        let is_unset = format!("{}{found}", if *is_inverted { "" } else { "!" });
        let counter = self.scope.counters[self.scope.counters.len() - 1].name.clone();
        let new = key.replace('#', &counter);
        let old = if *is_index_only { key.replace('#', at) } else { best.clone() };
        let payload = if self.chance(30) { counter.clone() } else { self.integer(I64, 1) };
        let mut test = self.ordering(&new, &old);
        let breaks_tie = format!("{new} == {old} && {}", self.ordering(&payload, tie));
        match self.below(8) {
            0 | 1 => test = format!("({test} || {breaks_tie})"),
            2 => test = format!("({test} {} {})", self.pick(&["&&", "&&", "||"]), self.condition(0)),
            3 if may_be_unset => test = format!("({at} < 0 && {})", self.condition(1)),
            4 if may_be_unset => test = format!("({is_unset} && {})", self.condition(1)),
            _ => {}
        }
        let is_first_only = [format!("({at} < 0"), format!("({is_unset} &&")].iter().any(|it| test.starts_with(it));
        if !is_first_only && may_be_unset && (*is_index_only || self.chance(40)) {
            let starts = [format!("{at} < 0"), format!("{at} == -1"), is_unset, format!("{counter} == 0")];
            test = format!("{} || {test}", self.pick(&starts[..if *is_index_only { 3 } else { 4 }]));
        }
        let mut takes =
            vec![format!("{at} = {counter};"), format!("{found} = {};", !is_inverted), format!("{best} = {new};")];
        takes.extend([format!("{tie} = {payload};"), follow.to_owned()].into_iter().filter(|_| self.chance(75)));
        // Near misses: a count of records, a follower that only sometimes follows, and an effect of each record.
        match self.below(16) {
            0 => takes.push(format!("{tie} += 1;")),
            1 => takes.push(format!("if {} {{ {tie} = {counter}; }}", self.condition(0))),
            2 => takes.push(format!("{} = {counter};", self.own_place(self.some_counters(100), Some(I64)).text)),
            _ => {}
        }
        self.nested(format!("if {test}"), |this| takes.into_iter().for_each(|line| this.line(line)));
        if self.chance(12) {
            self.nested(format!("else if {breaks_tie}"), |this| {
                this.line(format!("{at} = {counter}; {tie} = {payload}; {follow}"));
            });
        }
    }

    fn histogram(&mut self) {
        let rows: Vec<_> = self.some_counters(80);
        let places: Vec<_> =
            (0..self.pick(&[1, 1, 2, 3])).map(|_| (self.size(), self.chance(25).then(|| self.size()))).collect();
        let mut arrays = Vec::new();
        for (bins, width) in places {
            let sizes = rows.iter().map(|row| row.size).chain([bins]).chain(width);
            arrays.push((self.target(&sizes.map(Axis::Plain).collect::<Vec<_>>(), None), bins, width));
        }
        self.loops(self.pick(&[1, 1, 1, 2]), |this| {
            for (array, bins, width) in &arrays {
                let (key, value) = (this.name("key"), this.indirect(*bins));
                this.line(format!("let {key} = {value};"));
                this.others();
                this.loops_over(width.as_slice(), 80, |this| {
                    let column = this.scope.counters.last().filter(|_| width.is_some()).map(|it| it.name.clone());
                    let indices: Vec<_> = rows.iter().map(|row| row.name.clone()).chain([key]).chain(column).collect();
                    for _ in 0..this.pick(&[1, 1, 1, 2]) {
                        let bin = this.place(array, &indices);
                        this.guarded_by_chance(|this| this.update_bin(&bin));
                    }
                });
            }
        });
    }

    fn update_bin(&mut self, Place { text: bin, ty, .. }: &Place) {
        let (ty, offer) = (*ty, self.name("offer"));
        let value = self.any_value(ty);
        self.line(format!("let {offer}: {ty} = {value};"));
        let test = self.ordering(&offer, bin);
        let line = match self.below(10) {
            0 => return self.publish(bin, ty),
            1 if ty == Type::Bool => format!("if {}{bin} {{ {bin} = true; }}", self.pick(&["!", "!", ""])),
            2..=4 if ty == Type::Bool => format!("{bin} = {};", self.chance(80)),
            _ if ty == Type::Bool => format!("{bin} = {bin} {} {offer};", self.pick(&["||", "&&", "^"])),
            1..=3 if self.can_sum(ty) => format!("{bin} {}= {};", self.pick(&["+", "+", "-"]), self.term(ty, 1)),
            4 if ty.is_float() => format!("{bin} *= if {} {{ -1.0 }} else {{ 1.0 }};", self.condition(0)),
            4 => format!("{bin} *= {offer} | 1;"),
            5 if !ty.is_float() => format!("{bin} {}= {offer};", self.pick(&["&", "|", "^"])),
            6 => format!("{bin} = {}({bin}, {offer});", self.pick(&["min", "max"])),
            7 => format!("{bin} = if {test} {{ {bin} }} else {{ {offer} }};"),
            8 => format!("if {test} && {} {{ {bin} = {offer}; }}", self.condition(0)),
            _ => format!("if {test} {{ {bin} = {offer}; }}"),
        };
        self.line(line);
    }

    fn search(&mut self) {
        let [found, at, sum] = ["found", "at", "sum"].map(|prefix| self.name(prefix));
        self.line(format!("var ({found}, {at}, {sum}) = (false, -1, 0);"));
        let leave = |this: &mut Self| {
            this.others();
            if this.chance(25) {
                let term = this.integer(I64, 0);
                this.line(format!("{sum} += {term};"));
            }
            // Each further condition puts the first hit later.
            let mut conditions: Vec<_> = (0..this.pick(&[1, 2, 3])).map(|_| this.condition(0)).collect();
            conditions.extend(this.chance(40).then(|| format!("{} > {}", this.number(), this.pick(&[2, 60, 4000]))));
            conditions.extend(this.chance(8).then(|| format!("{sum} % 3 == 1")));
            this.nested(format!("if {}", conditions.join(" && ")), |this| {
                let payload = this.integer(I64, 1);
                this.line(format!("{found} = true; {at} = {} + {payload};", this.number()));
                if this.chance(30) {
                    this.store();
                }
                this.line("break;".into());
            });
            this.others();
        };
        self.loops(1, |this| {
            if this.chance(65) {
                return leave(this);
            }
            // A value that runs along each row keeps the row's search in order.
            let level = this.chance(35).then(|| this.name("level"));
            level.iter().for_each(|level| this.line(format!("var {level} = 0;")));
            this.loops(1, |this| match &level {
                Some(level) => {
                    let (term, limit) = (this.integer(I64, 0), this.pick(&[7, 12, 90]));
                    let exit = format!("{found} = true; {at} = {}; break;", this.number());
                    this.line(format!("{level} += {term} & 7; if {level} > {limit} {{ {exit} }}"));
                }
                None => leave(this),
            });
            let test = this.pick(&[found.clone(), found.clone(), format!("{at} >= 0"), format!("!{found}")]);
            this.line(format!("if {test} {{ break; }}"));
            if test.starts_with('!') {
                this.line(format!("{found} = false;"));
            }
        });
        self.publish(&format!("({at} + 1000 * {sum} + 5 * {found} as i64)"), I64);
    }

    /// Sometimes, other work in the same loop.
    fn others(&mut self) {
        if self.chance(15) {
            self.pick(&[Self::store, Self::store, Self::accumulate, Self::local, Self::dependence])(self);
        }
    }

    fn guarded_by_chance(&mut self, body: impl FnOnce(&mut Self)) {
        if !self.chance(25) {
            return body(self);
        }
        let condition = self.condition(1);
        self.nested(format!("if {condition}"), body);
    }

    fn ordering(&self, new: &str, old: &str) -> String {
        let (operator, (left, right)) = (self.pick(&["<", "<=", ">", ">="]), self.pick(&[(new, old), (old, new)]));
        if self.chance(15) {
            format!("!(({left}) {operator} ({right}))")
        } else {
            format!("({left}) {operator} ({right})")
        }
    }
}

/// An `i64` that shows all of a float but its NaN's payload.
fn bits(float: &str) -> String {
    format!("(if is_nan({float}) {{ 1 }} else {{ to_bits({float}) as i64 }})")
}
