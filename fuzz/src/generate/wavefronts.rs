//! Nests whose loops all carry dependences, in integers and large enough to be tiled, and near misses that no skew serves.

mod fields;
mod sweeps;

use super::Generator;
use super::chains::plain_shape;
use super::loops::Counter;
use super::tiled::FEW;
use crate::markup::shrinkable;
use crate::program::Role;
use crate::types::{OFFSET, Size, Type, subscripted};

const SIDE: Size = Size::Named(0);
const ROUNDS: Size = Size::Constant(20);

/// What the statements of one recurrence share.
struct Grids {
    ty: Type,
    sizes: Vec<Size>,
    /// The last is only read.
    arrays: Vec<String>,
    counters: Vec<String>,
    /// How far the loops keep from each edge.
    margin: usize,
    /// The percentage of indices that lead far away.
    strays: u32,
    /// The scalars that all the loops carry: a total, an extreme, and where that was found.
    totals: [String; 3],
}

impl Generator {
    pub(super) fn wavefront_theme(&mut self) {
        let ty = self.pick(&[Type::Signed(32), Type::Signed(32), Type::Signed(64), Type::Unsigned(16)]);
        self.weighted(&[
            (5, Self::relaxation as fn(&mut Self, Type)),
            (2, Self::intervals),
            (2, Self::fields),
            (3, Self::sweeps),
        ])(self, ty);
    }

    /// Each cell from its neighbours, once or in several rounds.
    fn relaxation(&mut self, ty: Type) {
        let (axes, has_rounds) = self.weighted(&[
            (8, (&[0, 1][..], false)),
            (4, (&[0, 1], true)),
            (2, (&[1], true)),
            (1, (&[2, 0, 1], false)),
        ]);
        let sizes: Vec<_> = axes.iter().copied().map(Size::Named).collect();
        let arrays: Vec<_> = (0..self.pick(&[2, 2, 3])).map(|_| self.filled(ty, &sizes, FEW)).collect();
        arrays.iter().for_each(|array| self.show(array));
        let counters = sizes.iter().map(|_| self.name("j")).collect();
        let totals = ["total", "best", "place"].map(|prefix| self.name(prefix));
        let (margin, strays) = (self.pick(&[1, 1, 2]), self.pick(&[0, 0, 0, 8]));
        let grids = Grids { ty, sizes, arrays, counters, margin, strays, totals };
        grids.totals.iter().for_each(|name| self.line(format!("var {name}: {ty} = 0;")));
        if has_rounds {
            let (round, size) = (self.name("round"), if axes.len() == 1 { SIDE } else { ROUNDS });
            let head = format!("for {round} in {OFFSET}..{size}");
            self.counted(head, Counter::whole(&round, size), |this| this.walk(&grids, 0, None));
        } else {
            self.walk(&grids, 0, None);
        }
        let shown = self.global(ty, &plain_shape(&[Size::Constant(3)]), Role::Result).name;
        grids.totals.iter().enumerate().for_each(|(at, name)| self.line(format!("{shown}[{at}] = {name};")));
    }

    /// The loops from an axis on. `running` is a scalar that the row carries.
    fn walk(&mut self, grids: &Grids, axis: usize, running: Option<&str>) {
        let Some((name, size)) = grids.counters.get(axis).zip(grids.sizes.get(axis)) else {
            return self.relax(grids, running);
        };
        let (is_row, margin) = (axis == grids.sizes.len() - 1, grids.margin);
        let (mut low, mut high) = (margin.to_string(), format!("{size} - {margin}"));
        if is_row && axis > 0 && self.chance(30) {
            let (outer, width) = (&grids.counters[axis - 1], self.pick(&[0, 3, 70, 200]));
            low = self.pick(&[format!("max({low}, {outer} - {width})"), outer.clone(), low]);
            high = self.pick(&[format!("min({high}, {outer} + {width})"), high]);
        }
        let range = self.weighted(&[
            (12, format!("{low}..{high}")),
            (4, format!("{high} - 1..={low} step -1")),
            (1, format!("{low}..{high} step 2")),
        ]);
        let edge = |this: &Self| {
            let column = this.pick(&["0".into(), "0".into(), format!("{size} - 1")]);
            subscripted(&grids.arrays[0], &[&grids.counters[..axis], &[column]].concat())
        };
        let running = (is_row && self.chance(25)).then(|| self.name("running"));
        if let Some(running) = &running {
            self.line(format!("var {running} = {};", self.pick(&[grids.ty.literal(1), edge(self)])));
        }
        let boundary = |this: &mut Self| {
            if is_row && this.chance(15) {
                let term = running.clone().unwrap_or(grids.ty.literal(5));
                this.line(format!("{} = {} + {term};", edge(this), edge(this)));
            }
        };
        boundary(self);
        self.counted(format!("for {name} in {range}"), Counter::whole(name, *size), |this| {
            this.walk(grids, axis + 1, running.as_deref())
        });
        boundary(self);
    }

    fn relax(&mut self, grids: &Grids, running: Option<&str>) {
        let (ty, [total, best, place]) = (grids.ty, &grids.totals);
        let across = &grids.counters[grids.counters.len() - 1];
        for array in &grids.arrays[..grids.arrays.len() - 1] {
            let near = || shrinkable(&self.nearby(grids), &ty.literal(1));
            let term = |_| {
                self.weighted(&[
                    (10, near()),
                    (4, format!("{} * {}", ty.literal(3), near())),
                    (3, format!("min({}, {})", near(), near())),
                    (2, format!("(if {} < {} {{ {} }} else {{ {across} as {ty} }})", near(), near(), near())),
                    (2, running.map_or_else(near, String::from)),
                ])
            };
            let mut value = (0..3 + self.below(3)).map(term).collect::<Vec<_>>().join(" + ");
            if self.chance(65) {
                value = format!("({value}) % {}", ty.literal(101));
            }
            let (cell, new) = (subscripted(array, &grids.counters), self.name("new"));
            self.line(format!("let {new} = {value};"));
            if self.chance(35) {
                let update = self.weighted(&[
                    (3, format!("{total} += {new} ^ {cell};")),
                    (3, format!("if {new} > {best} {{ {best} = {new}; {place} = {across} as {ty}; }}")),
                    (1, format!("if {new} >= {best} {{ {best} = {new}; {place} = {across} as {ty}; }}")),
                    (2, format!("{best} = max({best}, {new} - {cell});")),
                    (1, format!("{total} = {total} * {} + {new};", ty.literal(3))),
                    (1, format!("assert({new} != {} || {across} != 190);", ty.literal(7))),
                ]);
                let guarded = format!(
                    "if {new} % 3 != 0 {{ {update} {} }}",
                    self.pick(&[String::new(), format!("{cell} = {new};")])
                );
                self.line(self.weighted(&[(2, update), (1, guarded)]));
            }
            running.into_iter().for_each(|running| self.line(format!("{running} = {running} / 2 + {cell};")));
            let store = format!("{cell} = {new};");
            self.line(self.weighted(&[(6, store.clone()), (1, format!("if {new} % 5 != 0 {{ {store} }}"))]));
        }
    }

    fn nearby(&self, grids: &Grids) -> String {
        let index = |(name, size): (&String, &Size)| match self.chance(grids.strays) {
            true => {
                self.pick(&[format!("{size} - 1 - {name}"), format!("{name} / 2"), "1".into(), format!("{size} - 2")])
            }
            false => format!("{name} + {} - {}", self.below(2 * grids.margin + 1), grids.margin),
        };
        let array = if self.chance(50) { grids.arrays[0].clone() } else { self.pick(&grids.arrays) };
        subscripted(&array, &grids.counters.iter().zip(&grids.sizes).map(index).collect::<Vec<_>>())
    }

    /// Each interval from the ways to cut it in two, in any of the usual orders.
    fn intervals(&mut self, ty: Type) {
        let (table, weights) = (self.filled(ty, &[SIDE, SIDE], FEW), self.filled(ty, &[SIDE], FEW));
        self.show(&table);
        let [i, j, k, gap, best] = ["j", "j", "j", "gap", "best"].map(|prefix| self.name(prefix));
        let [outer, inner] = self.pick(&[
            [(&i, format!("{SIDE} - 1..=0 step -1")), (&j, format!("{i} + 1..{SIDE}"))],
            [(&j, format!("1..{SIDE}")), (&i, format!("{j} - 1..=0 step -1"))],
            [(&gap, format!("1..{SIDE}")), (&i, format!("0..{SIDE} - {gap}"))],
            [(&gap, format!("2..={SIDE} / 2")), (&j, format!("{gap}..{SIDE}"))],
            [(&i, format!("0..{SIDE}")), (&j, format!("{i} + 1..{SIDE}"))],
        ]);
        let cell = format!("{table}[{i}, {j}]");
        let cuts = |this: &mut Self| {
            if outer.0 == &gap {
                this.line(if inner.0 == &i {
                    format!("let {j} = {i} + {gap};")
                } else {
                    format!("let {i} = {j} - {gap};")
                });
            }
            if this.chance(50) {
                this.line(format!("{cell} += {table}[{i} + 1, {j}] ^ {table}[{i}, {j} - 1];"));
            }
            if this.chance(12) {
                return;
            }
            let total = this.pick(&[&cell, &best]);
            this.line(format!("var {best} = {};", ty.literal(9)));
            let range = this.weighted(&[
                (4, format!("{i}..{j}")),
                (4, format!("{i} + 1..{j}")),
                (1, format!("{j} - 1..={i} step -1")),
                (1, format!("0..{j}")),
            ]);
            let left =
                this.weighted(&[(12, format!("{i}, {k}")), (1, format!("{k}, {i}")), (1, format!("{i}, {j} - 1"))]);
            let right =
                this.weighted(&[(12, format!("{k} + 1, {j}")), (1, format!("{k}, {j}")), (1, format!("{k}, {k}"))]);
            let extra = this.pick(&[
                ty.literal(1),
                format!("{weights}[{i}] * {weights}[{k}] * {weights}[{j}]"),
                format!("({k} as {ty})"),
            ]);
            let term = format!("{table}[{left}] + {table}[{right}] + {}", shrinkable(&extra, &ty.literal(1)));
            // On average, a sixth of all triples.
            this.counted(format!("for {k} in {range}"), Counter::whole(&k, Size::Constant(40)), |this| {
                this.line(this.weighted(&[
                    (4, format!("{total} = max({total}, {term});")),
                    (2, format!("if {term} < {total} {{ {total} = {term}; }}")),
                    (3, format!("{total} += {term};")),
                    (1, format!("{total} = {total} * {} + {term};", ty.literal(3))),
                ]));
            });
            this.line(format!("{cell} ^= {best};"));
        };
        self.counted(format!("for {} in {}", outer.0, outer.1), Counter::whole(outer.0, SIDE), |this| {
            this.counted(format!("for {} in {}", inner.0, inner.1), Counter::whole(inner.0, SIDE), cuts);
        });
    }
}
