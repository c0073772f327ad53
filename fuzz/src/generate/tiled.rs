//! Contractions, alone in their programs so that they can afford the sizes at which tiles are used.
//!
//! No other statement sees their arrays, so their floats need only be exact: a cell sums at most a few hundred small
//! products.

use super::Generator;
use super::chains::plain_shape;
use super::loops::Counter;
use crate::markup::shrinkable;
use crate::program::Role;
use crate::types::{Size, Type, subscripted};

pub(super) const F32: Type = Type::Float(32);
/// The operands' type and the sum's.
const PRODUCT_TYPES: [(u32, (Type, Type)); 8] = [
    (5, (F32, F32)),
    (2, (Type::Float(64), Type::Float(64))),
    (4, (Type::Float(16), F32)),
    (4, (Type::BrainFloat, F32)),
    (3, (Type::Signed(8), Type::Signed(32))),
    (1, (Type::Unsigned(8), Type::Signed(32))),
    (1, (Type::Signed(32), Type::Signed(32))),
    (1, (Type::Signed(16), Type::Signed(64))),
];
/// How many different floats an operand holds.
pub(super) const FEW: u32 = 9;
const MANY: u32 = 99;
const ROW: usize = 0;
const COLUMN: usize = 1;
const DEPTH: usize = 2;
const BATCH: usize = 3;

/// An array, and which of the loops index it.
struct Operand {
    name: String,
    axes: Vec<usize>,
}

impl Operand {
    fn at(&self, counters: &[String]) -> String {
        subscripted(&self.name, &self.axes.iter().map(|axis| &counters[*axis]).collect::<Vec<_>>())
    }
}

impl Generator {
    /// The edge of a triangle.
    fn diagonal(&self, counter: &str) -> String {
        let shift = self.pick(&[0, 0, 1, 1, 2, 31, 64]);
        self.weighted(&[
            (4, format!("{counter} + {shift}")),
            (2, format!("{counter} - {shift}")),
            (1, format!("{shift} - {counter}")),
            (1, format!("2 * {counter} - {shift}")),
        ])
    }

    pub(super) fn contraction(&mut self) {
        let (narrow, wide) = self.weighted(&PRODUCT_TYPES);
        let sizes = [Size::Named(0), Size::Named(1), Size::Named(2), Size::Constant(2)];
        // Among few values, nearly every cell would reach the same extreme.
        let (is_sum, extreme) = (self.chance(88), if narrow == Type::Unsigned(8) { "max" } else { "min" });
        let values = if is_sum { FEW } else { MANY };
        let batch = if self.chance(20) { vec![BATCH] } else { Vec::new() };
        let [left, right] = [[ROW, DEPTH], [DEPTH, COLUMN]].map(|mut axes| {
            if self.chance(35) {
                axes.reverse();
            }
            let axes = [if self.chance(75) { &batch[..] } else { &[] }, &axes].concat();
            Operand { name: self.filled(narrow, &chosen(&sizes, &axes), values), axes }
        });
        let axes = [&batch[..], &self.weighted(&[(5, [ROW, COLUMN]), (1, [COLUMN, ROW])])].concat();
        let name = match self.chance(30) {
            true => self.filled(wide, &chosen(&sizes, &axes), FEW),
            false => self.global(wide, &plain_shape(&chosen(&sizes, &axes)), Role::Result).name,
        };
        self.show(&name);
        let output = Operand { name, axes };

        let mut order = [&batch[..], &[ROW, COLUMN, DEPTH]].concat();
        let has_scalar = self.chance(50);
        let outer = order.len() - usize::from(has_scalar);
        self.shuffle(&mut order[if self.chance(80) { batch.len() } else { 0 }..outer]);
        // The counters by their roles, given those of the loops so far.
        let counters = |this: &Self, loops: usize| {
            let mut by_role = vec![String::new(); sizes.len()];
            order.iter().zip(this.counter_names(loops)).for_each(|(role, name)| by_role[*role] = name);
            by_role
        };
        let step = |this: &mut Self, cell: &str| {
            let [x, y] = [&left, &right].map(|operand| operand.at(&counters(this, order.len())));
            let [x, y] = [x, y].map(|text| if narrow == wide { text } else { format!("({text} as {wide})") });
            if !is_sum {
                return this.line(format!("{cell} = {extreme}({cell}, {x} + {y});"));
            }
            this.line(this.weighted(&[
                (12, format!("{cell} += {x} * {y};")),
                (2, format!("{cell} = {y} * {x} + {cell};")),
                (1, format!("{cell} -= {x} * {y};")),
                (1, format!("{cell} += {} * {x} * {y};", wide.literal(3))),
                (1, format!("{cell} += abs({x}) * ({y} + {});", wide.literal(1))),
            ]));
        };
        let finish = |this: &mut Self| {
            let at = counters(this, outer);
            let cell = output.at(&at);
            if !has_scalar {
                return step(this, &cell);
            }
            let total = this.name("total");
            this.line(format!("var {total} = {};", this.pick(&[wide.literal(0), wide.literal(0), cell.clone()])));
            if this.chance(20) {
                let (name, depth) = (this.name("j"), sizes[DEPTH]);
                let [low, high] = [(); 2].map(|()| this.diagonal(&at[this.pick(&[ROW, COLUMN])]));
                let (low, high) = (format!("max({low}, 0)"), format!("min({high}, {depth})"));
                let range = this.pick(&[format!("0..{high}"), format!("{low}..{depth}"), format!("{low}..{high}")]);
                this.counted(format!("for {name} in {range}"), Counter::whole(&name, depth), |this| step(this, &total));
            } else {
                this.loops_over(&[sizes[DEPTH]], 95, |this| step(this, &total));
            }
            let value = this.epilogue(&total, &cell, &at[COLUMN], wide);
            this.line(format!("{cell} = {value};"));
        };
        self.loops_over(&chosen(&sizes, &order[..outer]), 95, |this| {
            if !this.chance(15) {
                return finish(this);
            }
            let (at, relation) = (counters(this, outer), this.pick(&["<", "<=", ">", ">="]));
            let other = if has_scalar { COLUMN } else { this.pick(&[COLUMN, DEPTH]) };
            this.nested(format!("if {} {relation} {}", at[other], this.diagonal(&at[ROW])), finish);
        });
        if self.chance(25) {
            self.loops_over(&chosen(&sizes, &output.axes), 95, |this| {
                let cell = subscripted(&output.name, &this.counter_names(output.axes.len()));
                this.line(format!("{cell} = {};", this.stirred(&cell, wide)));
            });
        }
    }

    /// An array of random whole numbers, of so many values around zero if they are floats. Mostly it must really exist, so
    /// that its reader meets plain loads.
    pub(super) fn filled(&mut self, ty: Type, sizes: &[Size], values: u32) -> String {
        let shape = plain_shape(sizes);
        let (random, array) =
            (self.global(Type::Signed(32), &shape, Role::Input), self.global(ty, &shape, Role::Temporary));
        self.loops_over(sizes, 100, |this| {
            let at = this.counter_names(sizes.len());
            let scaled = if ty.is_float() { format!("% {values} - {}", values / 2) } else { "* 37".into() };
            this.line(format!(
                "{} = ({} {scaled}) as {ty};",
                subscripted(&array.name, &at),
                subscripted(&random.name, &at)
            ));
        });
        if self.chance(85)
            && let Some(nest) = self.block.last_mut()
        {
            nest.line.insert_str(0, &shrinkable("@no_fusion ", ""));
        }
        array.name
    }

    pub(super) fn show(&mut self, name: &str) {
        self.globals.iter_mut().filter(|global| global.name == name).for_each(|global| global.role = Role::Result);
    }

    fn epilogue(&self, total: &str, cell: &str, column: &str, ty: Type) -> String {
        let text = self.weighted(&[
            (4, total.into()),
            (1, format!("{} * {total} + {} * {cell}", ty.literal(2), ty.literal(3))),
            (2, format!("max({total} + ({column} % 5) as {ty}, {})", ty.literal(0))),
        ]);
        shrinkable(&text, total)
    }
}

fn chosen(sizes: &[Size], axes: &[usize]) -> Vec<Size> {
    axes.iter().map(|axis| sizes[*axis]).collect()
}
