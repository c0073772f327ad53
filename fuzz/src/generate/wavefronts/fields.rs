//! Time loops that update several grids from each other, whose steps can be joined, and near misses.

use crate::generate::Generator;
use crate::generate::loops::Counter;
use crate::generate::tiled::FEW;
use crate::markup::shrinkable;
use crate::types::{OFFSET, Size, Type, subscripted};

struct Fields {
    ty: Type,
    sizes: Vec<Size>,
    grids: Vec<String>,
    round: String,
}

impl Generator {
    pub(super) fn fields(&mut self, ty: Type) {
        let axes = self.weighted(&[(6, &[0, 1][..]), (1, &[0, 2, 1]), (1, &[1])]);
        let sizes: Vec<_> = axes.iter().copied().map(Size::Named).collect();
        let grids: Vec<_> = (0..self.pick(&[2, 3, 3])).map(|_| self.filled(ty, &sizes, FEW)).collect();
        grids.iter().for_each(|grid| self.show(grid));
        let (fields, rounds) = (Fields { ty, sizes, grids, round: self.name("round") }, 5 + self.below(6));
        let head = format!("for {} in 0..{OFFSET} + {rounds}", fields.round);
        self.counted(head, Counter::whole(&fields.round, Size::Constant(rounds as u64)), |this| {
            for _ in 0..1 + this.below(3) {
                let mut grids = fields.grids.clone();
                this.shuffle(&mut grids);
                this.field_stage(&fields, &grids, &[]);
                if this.chance(20) {
                    this.line(format!("swap({}, {});", grids[0], grids[1]));
                }
            }
        });
    }

    /// Updates the first grid. `at` has each index so far, and how far its neighbours may lie before and after it.
    fn field_stage(&mut self, fields: &Fields, grids: &[String], at: &[(String, [usize; 2])]) {
        let Some(size) = fields.sizes.get(at.len()) else { return self.field_cell(fields, grids, at) };
        if self.chance(8) {
            let edge = self.pick(&[("0".into(), [0, 1]), (format!("{size} - 1"), [1, 0])]);
            return self.field_stage(fields, grids, &[at, &[edge]].concat());
        }
        let (name, [before, after]) = (self.name("j"), [(); 2].map(|()| self.pick(&[0, 1, 1, 1, 2])));
        self.counted(format!("for {name} in {before}..{size} - {after}"), Counter::whole(&name, *size), |this| {
            this.field_stage(fields, grids, &[at, &[(name.clone(), [before, after])]].concat())
        });
    }

    fn field_cell(&mut self, fields: &Fields, grids: &[String], at: &[(String, [usize; 2])]) {
        let (ty, here): (_, Vec<_>) = (fields.ty, at.iter().map(|(index, _)| index).collect());
        let near = || {
            let index = |(index, [before, after]): &(String, [usize; 2])| match self.chance(1) {
                true => format!("({index}) / 2"),
                false => format!("{index} + {} - {before}", self.below(before + after + 1)),
            };
            subscripted(&self.pick(&grids[1..]), &at.iter().map(index).collect::<Vec<_>>())
        };
        let cell = subscripted(&grids[0], &here);
        let term = |_| {
            let text = self.weighted(&[
                (6, near()),
                (2, format!("{} * {}", ty.literal(3), near())),
                (3, cell.clone()),
                (1, format!("({} as {ty})", fields.round)),
            ]);
            shrinkable(&text, &ty.literal(1))
        };
        let store = format!("{cell} = {};", (0..2 + self.below(3)).map(term).collect::<Vec<_>>().join(" + "));
        self.line(self.weighted(&[
            (6, store.clone()),
            (1, format!("if {} % 3 != 0 {{ {store} }}", near())),
            (1, format!("{store} {} ^= {cell};", subscripted(&grids[grids.len() - 1], &here))),
        ]));
    }
}
