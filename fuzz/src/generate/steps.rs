//! Time loops long enough for several steps to run in one kernel, and near misses that must not.

use super::Generator;
use super::loops::Counter;
use super::tiled::FEW;
use crate::markup::shrinkable;
use crate::types::{OFFSET, Size, Type, subscripted};

/// What the sweeps of one time loop share.
struct Grids {
    ty: Type,
    sizes: Vec<Size>,
    /// An array of the grids' shape that no sweep writes.
    weights: String,
    round: String,
}

impl Generator {
    pub(super) fn many_steps(&mut self) {
        let ty = self.pick(&[Type::Signed(32), Type::Signed(64), Type::Signed(16), Type::Unsigned(8)]);
        let axes = self.weighted(&[(2, &[0][..]), (7, &[0, 1]), (1, &[0, 0]), (3, &[0, 1, 2])]);
        let sizes: Vec<_> = axes.iter().copied().map(Size::Named).collect();
        let [old, new, weights] = [(); 3].map(|()| self.filled(ty, &sizes, FEW));
        self.show(&old);
        if self.chance(75) {
            self.show(&new);
        }
        let (grids, first) = (Grids { ty, sizes, weights, round: self.name("round") }, self.work.len());
        let fewest = 4 + self.below(12);
        self.nested(format!("for {} in 0..3 * {OFFSET} + {fewest}", grids.round), |this| match this.below(8) {
            0 | 1 => {
                this.box_sweep(&new, &old, &grids);
                this.line(format!("swap({old}, {new});"));
            }
            2 => {
                this.line(format!("swap({new}, {old});"));
                this.box_sweep(&old, &new, &grids);
            }
            3 | 4 => {
                this.box_sweep(&new, &old, &grids);
                this.box_sweep(&old, &new, &grids);
            }
            5 => {
                this.box_sweep(&new, &old, &grids);
                this.line(format!("{old} = {new};"));
            }
            _ => {
                let next = this.name("next");
                let sizes: Vec<_> = grids.sizes.iter().map(Size::to_string).collect();
                let blank = format!("var {next}: {};", subscripted(&ty.to_string(), &sizes));
                this.line(this.pick(&[format!("var {next} = {old};"), blank]));
                this.box_sweep(&next, &old, &grids);
                this.line(format!("{old} = {next};"));
            }
        });
        self.work[first..].iter_mut().for_each(|times| times.push(Size::Constant(fewest as u64 + 3)));
    }

    /// Each side of the box has its own margin, which the neighbours mostly keep within.
    fn box_sweep(&mut self, to: &str, from: &str, grids: &Grids) {
        // A solid's steps are joined only if they read the nearest neighbours.
        let widths = if grids.sizes.len() == 3 { &[0, 1, 1, 1][..] } else { &[0, 1, 1, 1, 1, 2, 3] };
        let margins: Vec<_> = grids.sizes.iter().map(|_| [(); 2].map(|()| self.pick(widths))).collect();
        let names: Vec<_> = grids.sizes.iter().map(|_| self.name("j")).collect();
        let mut loops: Vec<_> = names.iter().zip(&grids.sizes).zip(&margins).collect();
        if self.chance(20) {
            loops.reverse();
        }
        let near = |array: &str| {
            let index = |(name, [before, after]): (&String, &[usize; 2])| {
                let stray = usize::from(self.chance(self.hazard));
                format!("{name} + {} - {before}", self.below(before + after + 1) + stray)
            };
            subscripted(array, &names.iter().zip(&margins).map(index).collect::<Vec<_>>())
        };
        let (ty, cell, across) = (grids.ty, subscripted(to, &names), &names[names.len() - 1]);
        let term = |_| {
            let text = self.weighted(&[
                (40, near(from)),
                (20, format!("{} * {}", ty.literal(3), near(from))),
                (8, format!("{} * {}", near(&grids.weights), near(from))),
                (4, format!("({} as {ty})", self.pick(&names))),
                (6, format!("(if {across} % 3 == 0 {{ {} }} else {{ {} }})", near(from), near(&grids.weights))),
                (1, format!("({} as {ty})", grids.round)),
                (1, cell.clone()),
                (1, subscripted(from, &vec!["0"; names.len()])),
            ]);
            shrinkable(&text, &ty.literal(1))
        };
        let mut statement = format!("{cell} = {};", (0..2 + self.below(4)).map(term).collect::<Vec<_>>().join(" + "));
        if self.chance(3) {
            statement = format!("if {across} % 7 != 0 {{ {statement} }}");
        }
        let head = |((name, size), [before, after]): ((&String, &Size), &[usize; 2])| {
            (format!("for {name} in {before}..{size} - {after}"), Counter::whole(name, *size))
        };
        self.within(&loops.into_iter().map(head).collect::<Vec<_>>(), statement);
    }

    fn within(&mut self, loops: &[(String, Counter)], statement: String) {
        match loops.split_first() {
            Some(((head, counter), inner)) => {
                self.counted(head.clone(), counter.clone(), |this| this.within(inner, statement))
            }
            None => self.line(statement),
        }
    }
}
