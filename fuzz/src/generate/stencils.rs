//! Stencils, alone in their programs so that they can afford the sizes at which tiles are used.
//!
//! No other statement sees their arrays, so their floats need only be exact: each of a few steps adds at most three bits.
//! Only integers take many steps.

use super::Generator;
use super::chains::plain_shape;
use super::loops::Counter;
use super::tiled::{F32, FEW};
use crate::markup::shrinkable;
use crate::program::Role;
use crate::types::{OFFSET, Size, Type, subscripted};

impl Generator {
    pub(super) fn stencil(&mut self) {
        if self.chance(45) {
            return self.many_steps();
        }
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

    /// The edges are left alone, or their neighbours are clamped, wrap around or are tested for. A square may also be transposed.
    fn sweep(&mut self, to: &str, from: &str, sizes: &[Size], ty: Type) {
        let (radius, edge) = (self.pick(&[1, 1, 1, 2]), self.below(6));
        self.interior(sizes, if edge < 3 { 0 } else { radius }, |this, at| {
            let (cell, mut at) = (subscripted(to, at), at.to_vec());
            if sizes.first() == sizes.last() && this.chance(60) {
                at.reverse();
            }
            if !matches!(edge, 1 | 2) && this.chance(20) {
                return this.window(&cell, from, at, radius, ty, (edge == 0).then_some(sizes));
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
                let indices: Vec<_> = at.iter().zip(sizes).map(index).collect();
                let mut term = subscripted(from, &indices);
                if edge == 2 {
                    let tests: Vec<_> = indices.iter().zip(sizes).map(|(at, size)| this.is_inside(at, *size)).collect();
                    term = format!("(if {} {{ {term} }} else {{ {} }})", tests.join(" && "), ty.literal(0));
                }
                shrinkable(&term, &ty.literal(1))
            };
            let sum = (0..this.pick(&[2, 3, 4, 5, 5, 7])).map(neighbour).collect::<Vec<_>>().join(" + ");
            let scale = if ty.is_float() { this.pick(&["0.25", "0.125", "1.0"]) } else { this.pick(&["1", "3"]) };
            this.line(format!("{cell} = {scale} * ({sum});"));
        });
    }

    /// Some spellings leave out more than they must.
    fn is_inside(&self, index: &str, size: Size) -> String {
        let low = self.pick(&["# >= 0", "# > -1", "0 <= #", "!(# < 0)", "1 < #", "# >= 0 && # != 2"]);
        let high = self.pick(&["# < $", "# <= $ - 1", "$ > #", "$ - (#) > 2", "# + 1 < $", "# < $ && # != $ - 2"]);
        format!("{low} && {high}").replace('#', index).replace('$', &size.to_string())
    }

    /// A loop over the neighbours along one axis, which are clamped if there are `sizes`.
    fn window(&mut self, cell: &str, from: &str, mut at: Vec<String>, radius: usize, ty: Type, sizes: Option<&[Size]>) {
        let ([total, tap], axis) = (["total", "j"].map(|prefix| self.name(prefix)), self.below(at.len()));
        at[axis] += &format!(" + {tap} - {radius}");
        if let Some(sizes) = sizes {
            at[axis] = format!("clamp({}, 0, {} - 1)", at[axis], sizes[axis]);
        }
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
}
