//! Contractions and stencils, alone in their programs so that they can afford the sizes at which tiles are used.
//!
//! No other statement sees their arrays, so their floats need only be exact: a cell sums at most a few hundred small
//! products, and a stencil's few steps add at most three bits each.

use super::Generator;
use super::chains::plain_shape;
use super::loops::Counter;
use crate::markup::shrinkable;
use crate::program::Role;
use crate::types::{OFFSET, Size, Type, subscripted};

const F32: Type = Type::Float(32);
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
const FEW: u32 = 9;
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
        self.loops_over(&chosen(&sizes, &order[..outer]), 95, |this| {
            let at = counters(this, outer);
            let cell = output.at(&at);
            if !has_scalar {
                return step(this, &cell);
            }
            let total = this.name("total");
            this.line(format!("var {total} = {};", this.pick(&[wide.literal(0), wide.literal(0), cell.clone()])));
            if this.chance(10) {
                let (name, depth) = (this.name("j"), sizes[DEPTH]);
                let head = format!("for {name} in 0..min({} + 1, {depth})", at[this.pick(&[ROW, COLUMN])]);
                this.counted(head, Counter::whole(&name, depth), |this| step(this, &total));
            } else {
                this.loops_over(&[sizes[DEPTH]], 95, |this| step(this, &total));
            }
            let value = this.epilogue(&total, &cell, &at[COLUMN], wide);
            this.line(format!("{cell} = {value};"));
        });
        if self.chance(25) {
            self.loops_over(&chosen(&sizes, &output.axes), 95, |this| {
                let cell = subscripted(&output.name, &this.counter_names(output.axes.len()));
                this.line(format!("{cell} = {};", this.stirred(&cell, wide)));
            });
        }
    }

    pub(super) fn stencil(&mut self) {
        let ty = self.pick(&[F32, F32, Type::Float(64), Type::Signed(32), Type::Unsigned(8)]);
        let axes = self.weighted(&[(2, &[0][..]), (6, &[0, 1]), (2, &[0, 0]), (1, &[0, 1, 2])]);
        let sizes: Vec<_> = axes.iter().copied().map(Size::Named).collect();
        let old = self.filled(ty, &sizes, FEW);
        let new = if self.chance(50) {
            self.filled(ty, &sizes, FEW)
        } else {
            self.global(ty, &plain_shape(&sizes), Role::Temporary).name
        };
        self.show(&old);
        if self.chance(50) {
            self.show(&new);
        }
        let (first, round) = (self.work.len(), self.name("round"));
        let sweeps_back = self.chance(25);
        let rounds = if sweeps_back { format!("{OFFSET} + 1") } else { format!("2 * {OFFSET} + {}", self.below(3)) };
        self.nested(format!("for {round} in 0..{rounds}"), |this| {
            this.sweep(&new, &old, &sizes, ty);
            match this.below(3) {
                _ if sweeps_back => this.sweep(&old, &new, &sizes, ty),
                0 => this.interior(&sizes, 1, |this, at| {
                    this.line(format!("{} = {};", subscripted(&old, at), subscripted(&new, at)));
                }),
                _ => this.line(this.weighted(&[(3, format!("swap({old}, {new});")), (1, format!("{old} = {new};"))])),
            }
        });
        // Up to six sweeps, of several loads each.
        self.work[first..].iter_mut().for_each(|times| times.push(Size::Constant(6)));
    }

    /// The edges are left alone, or their neighbours are clamped or wrap around. A square may also be transposed.
    fn sweep(&mut self, to: &str, from: &str, sizes: &[Size], ty: Type) {
        let (radius, edge) = (self.pick(&[1, 1, 1, 2]), self.below(5));
        self.interior(sizes, if edge < 2 { 0 } else { radius }, |this, at| {
            let (cell, mut at) = (subscripted(to, at), at.to_vec());
            if sizes.first() == sizes.last() && this.chance(60) {
                at.reverse();
            }
            if edge >= 2 && this.chance(20) {
                return this.window(&cell, from, at, radius, ty);
            }
            let neighbour = |_| {
                let index = |(name, size): (&String, &Size)| {
                    let shift = this.below(2 * radius + 1) as i64 - radius as i64;
                    let moved = format!("{name} {} {}", if shift < 0 { '-' } else { '+' }, shift.abs());
                    match edge {
                        _ if shift == 0 => name.clone(),
                        0 => format!("clamp({moved}, 0, {size} - 1)"),
                        1 => format!("({moved} + 2 * {size}) % {size}"),
                        _ => moved,
                    }
                };
                shrinkable(&subscripted(from, &at.iter().zip(sizes).map(index).collect::<Vec<_>>()), &ty.literal(1))
            };
            let sum = (0..this.pick(&[2, 3, 4, 5, 5, 7])).map(neighbour).collect::<Vec<_>>().join(" + ");
            let scale = if ty.is_float() { this.pick(&["0.25", "0.125", "1.0"]) } else { this.pick(&["1", "3"]) };
            this.line(format!("{cell} = {scale} * ({sum});"));
        });
    }

    /// A loop over the neighbours along one axis.
    fn window(&mut self, cell: &str, from: &str, mut at: Vec<String>, radius: usize, ty: Type) {
        let ([total, tap], axis) = (["total", "j"].map(|prefix| self.name(prefix)), self.below(at.len()));
        at[axis] += &format!(" + {tap} - {radius}");
        let end = self.pick(&[(2 * radius + 1).to_string(), format!("{OFFSET} + 1")]);
        self.line(format!("var {total} = {};", ty.literal(0)));
        self.counted(format!("for {tap} in 0..{end}"), Counter::whole(&tap, Size::Constant(3)), |this| {
            this.line(format!("{total} += {} * (({tap} % 2 + 1) as {ty});", subscripted(from, &at)));
        });
        self.line(format!("{cell} = {total};"));
    }

    /// Loops that keep a margin from each edge, and give the body their counters.
    fn interior(&mut self, sizes: &[Size], margin: usize, body: impl FnOnce(&mut Self, &[String])) {
        let Some((size, inner)) = sizes.split_first() else {
            return body(self, &self.counter_names(self.scope.counters.len()));
        };
        let name = self.name("j");
        let head = format!("for {name} in {margin}..{size} - {margin}");
        self.counted(head, Counter::whole(&name, *size), |this| this.interior(inner, margin, body));
    }

    /// An array of random whole numbers, of so many values around zero if they are floats. Mostly it must really exist, so
    /// that its reader meets plain loads.
    fn filled(&mut self, ty: Type, sizes: &[Size], values: u32) -> String {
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

    fn show(&mut self, name: &str) {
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
