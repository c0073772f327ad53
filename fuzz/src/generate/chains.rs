//! Chains of loops that hand an array from one to the next: work for `fuse`, and near misses.

use super::Generator;
use super::variables::Variable;
use crate::markup::{plain, shrinkable};
use crate::program::Role;
use crate::types::{Axis, I64, OFFSET, Size, Type, subscripted};

/// Every array of a chain has one type, and axes from one list of sizes.
#[derive(Clone)]
struct Chain {
    ty: Type,
    sizes: Vec<Size>,
    /// The arrays so far. The next link reads the last.
    stages: Vec<Variable>,
    /// What a link has reduced: one value, or one for each row or column.
    totals: Option<Variable>,
}

type Link = fn(&mut Generator, &mut Chain);

const HEADS: [(u32, Link); 3] =
    [(6, Generator::input_head), (1, Generator::product_head), (1, Generator::convolution_head)];
const LINKS: [(u32, Link); 9] = [
    (12, Generator::map_link),
    (5, Generator::reduction_link),
    (2, Generator::in_place_link),
    (2, Generator::sibling_link),
    (2, Generator::overwriting_link),
    (3, Generator::branching_link),
    (2, Generator::called_link),
    (2, Generator::sequential_link),
    (2, Generator::replacing_link),
];

impl Generator {
    pub(super) fn chain(&mut self) {
        let sizes = (0..self.pick(&[1, 1, 2, 2, 2])).map(|_| self.size()).collect();
        let ty = self.scalar_where(|ty| ty != Type::Bool);
        let mut chain = Chain { ty, sizes, stages: Vec::new(), totals: None };
        self.link(&mut chain, self.weighted(&HEADS));
        for _ in 0..self.pick(self.by_length(&[0, 0, 1], &[1, 1, 2, 2, 3, 5])) {
            self.link(&mut chain, self.weighted(&LINKS));
        }
        let result = self.global(ty, &plain_shape(&chain.sizes), self.pick(&[Role::Result, Role::MutableParameter]));
        self.link(&mut chain, |this, chain| this.map_into(&result, chain));
    }

    fn link(&mut self, chain: &mut Chain, write: impl FnOnce(&mut Self, &mut Chain)) {
        self.start_nest();
        let first = self.block.len();
        write(self, chain);
        if self.chance(4)
            && let Some(statement) = self.block.get_mut(first)
        {
            statement.line.insert_str(0, &shrinkable("@no_fusion ", ""));
        }
    }

    fn input_head(&mut self, chain: &mut Chain) {
        let shape = plain_shape(&chain.sizes);
        let input = self.source(&shape, chain.ty);
        chain.stages.push(input);
        self.map_link(chain);
    }

    /// A matrix product, or with one axis the product of a matrix and a vector.
    fn product_head(&mut self, chain: &mut Chain) {
        let sizes = [&chain.sizes[..], &[self.size()]].concat();
        let axes = [[0, sizes.len() - 1].to_vec(), (1..sizes.len()).rev().collect()];
        let operands = axes.map(|axes| {
            let shape: Vec<_> = axes.iter().map(|axis| Axis::Plain(sizes[*axis])).collect();
            (self.source(&shape, chain.ty), axes)
        });
        self.summing_head(chain, sizes[sizes.len() - 1], |counters| {
            operands.map(|(operand, axes)| (operand, axes.iter().map(|axis| counters[*axis].clone()).collect()))
        });
    }

    fn convolution_head(&mut self, chain: &mut Chain) {
        let (taps, last) = (Size::Constant(3), chain.sizes.len() - 1);
        let mut shape = plain_shape(&chain.sizes);
        shape[last] = Axis::Padded(chain.sizes[last]);
        let (signal, filter) = (self.source(&shape, chain.ty), self.source(&[Axis::Plain(taps)], chain.ty));
        self.summing_head(chain, taps, |counters| {
            let (mut window, tap) = (counters[..=last].to_vec(), counters[last + 1].clone());
            window[last] += &format!(" + {tap}");
            [(signal, window), (filter, vec![tap])]
        });
    }

    /// Each element sums the products of two operands, which `factors` indexes by the counters.
    fn summing_head(
        &mut self,
        chain: &mut Chain,
        depth: Size,
        factors: impl FnOnce(&[String]) -> [(Variable, Vec<String>); 2],
    ) {
        let (ty, rank, stage) = (chain.ty, chain.sizes.len(), self.stage(chain));
        self.loops_over(&chain.sizes, 97, |this| {
            let cell = subscripted(&stage.name, &this.counter_names(rank));
            let total = if this.chance(50) { cell.clone() } else { this.name("total") };
            if total != cell {
                this.line(format!("var {total} = {};", ty.literal(0)));
            }
            this.loops_over(&[depth], 97, |this| {
                let [left, right] = factors(&this.counter_names(rank + 1)).map(|(operand, indices)| {
                    let (text, _) = this.read_element(&operand, &indices);
                    if ty.is_float() { this.as_factor(&text, ty, ty) } else { text }
                });
                this.line(match this.can_sum(ty) {
                    true => format!("{total} += {left} * {right};"),
                    false => format!("{total} = max({total}, {left} * {right});"),
                });
            });
            if total != cell {
                this.line(format!("{cell} = {total};"));
            }
        });
        chain.stages.push(stage);
    }

    fn map_link(&mut self, chain: &mut Chain) {
        if self.chance(8) {
            chain.sizes.reverse();
        }
        let stage = self.stage(chain);
        self.map_into(&stage, chain);
        chain.stages.push(stage);
    }

    fn in_place_link(&mut self, chain: &mut Chain) {
        self.map_into(&chain.stages[chain.stages.len() - 1], chain);
    }

    /// Another consumer of the same array.
    fn sibling_link(&mut self, chain: &mut Chain) {
        let result = self.global(chain.ty, &plain_shape(&chain.sizes), Role::Result);
        self.map_into(&result, chain);
    }

    /// Changes what an earlier link read or wrote, so that computing it again would give another answer.
    fn overwriting_link(&mut self, chain: &mut Chain) {
        let stage = self.pick_any(chain.stages.iter().filter(|stage| stage.is_mutable)).expect("the head wrote one");
        if self.chance(50) {
            return self.overwrite(&stage);
        }
        let indices = self.indices(&stage.shape);
        self.assign(&self.place(&stage, &indices));
    }

    /// Reads an array in order, so that fusion must move this loop past others, or stop at it.
    fn sequential_link(&mut self, chain: &mut Chain) {
        let (stage, hash) = (self.pick(&chain.stages), self.global(I64, &[], Role::Result).name);
        self.loops_over(&self.sizes_to_cover(&stage.shape), 97, |this| {
            let element = this.link_element(&stage);
            this.line(format!("{hash} = {hash} * 3 + {element} as i64;"));
        });
    }

    /// Assigns a whole earlier array, whose stores are then dead unless something read them in between.
    fn replacing_link(&mut self, chain: &mut Chain) {
        let old = self.pick_any(chain.stages.iter().filter(|stage| stage.is_mutable)).expect("the head wrote one");
        if self.chance(50) {
            self.sequential_link(&mut Chain { stages: vec![old.clone()], ..chain.clone() });
            self.start_nest();
            self.map_link(chain);
            self.start_nest();
        }
        let new = self.global(old.ty, &old.shape, Role::Temporary);
        self.map_into(&new, chain);
        self.charge(&self.sizes_to_cover(&old.shape));
        self.line(format!("{} = {};", old.name, new.name));
    }

    /// The producers differ by arm, and the consumer follows; or the arms hold consumers of what came before.
    fn branching_link(&mut self, chain: &mut Chain) {
        let stage = self.stage(chain);
        let condition = if self.chance(70) { format!("{OFFSET} != {}", self.below(3)) } else { self.condition(0) };
        self.nested(format!("if {condition}"), |this| this.map_into(&stage, chain));
        if self.chance(80) {
            self.nested("else".into(), |this| this.map_into(&stage, chain));
        }
        chain.stages.push(stage);
    }

    fn called_link(&mut self, chain: &mut Chain) {
        let block = self.function_body(None, |this| this.map_link(chain));
        let call = self.define("fn", block, Vec::new(), None);
        self.line(format!("{call};"));
    }

    fn reduction_link(&mut self, chain: &mut Chain) {
        let (ty, rank) = (chain.ty, chain.sizes.len());
        let kept = if rank == 2 { self.pick(&[0..1, 0..1, 0..1, 1..2, 0..0]) } else { 0..0 };
        let role = self.weighted(&[(3, Role::Temporary), (1, Role::Result)]);
        let totals = self.global(ty, &plain_shape(&chain.sizes[kept.clone()]), role);
        self.loops_over(&chain.sizes, 93, |this| {
            let total = subscripted(&totals.name, &this.counter_names(rank)[kept]);
            let value = this.link_input(chain);
            this.line(match this.below(3) {
                0 | 1 if !ty.is_float() => format!("{total} += {value};"),
                0 | 1 if this.can_sum(ty) => format!("{total} += {};", this.as_factor(&value, ty, ty)),
                _ => format!("{total} = {}({total}, {value});", this.pick(&["min", "max", "max"])),
            });
        });
        chain.totals = Some(totals);
    }

    fn stage(&mut self, chain: &Chain) -> Variable {
        let role = self.weighted(&[(8, Role::Temporary), (1, Role::Result), (1, Role::MutableParameter)]);
        self.global(chain.ty, &plain_shape(&chain.sizes), role)
    }

    /// Writes all or part of an array from the chain's last one.
    fn map_into(&mut self, target: &Variable, chain: &Chain) {
        let (ty, mut sizes) = (chain.ty, self.sizes_to_cover(&target.shape));
        if self.chance(7) {
            sizes.reverse();
        }
        self.written.insert(target.name.clone());
        self.loops_over(&sizes, 90, |this| {
            let mut value = this.link_input(chain);
            if let Some(totals) = chain.totals.as_ref().filter(|_| this.chance(80)) {
                let total = this.link_element(totals);
                value = this.blend(&value, &total, ty);
            }
            if this.chance(this.hazard * 4) {
                this.line(format!("assert({value} != {});", ty.literal(this.pick(&[5, 77, 120]))));
            }
            let value = if this.chance(70) { this.stirred(&value, ty) } else { this.altered(&value, ty) };
            let store = format!("{} = {value};", subscripted(&target.name, &this.aligned_indices(&target.shape)));
            match this.chance(8).then(|| this.condition(0)) {
                Some(condition) => this.nested(format!("if {condition}"), |this| this.line(store)),
                None => this.line(store),
            }
        });
    }

    /// An element of the last array, perhaps with a second one of it or of an earlier array.
    fn link_input(&mut self, chain: &Chain) -> String {
        let first = self.link_element(&chain.stages[chain.stages.len() - 1]);
        if self.chance(70) {
            return first;
        }
        let second = self.link_element(&self.pick(&chain.stages));
        shrinkable(&self.blend(&first, &second, chain.ty), &plain(&first))
    }

    /// Mostly the iteration's own; else shifted, reversed, transposed or gathered.
    fn link_element(&mut self, array: &Variable) -> String {
        let indices = match self.chance(75) {
            true => self.aligned_indices(&array.shape),
            false => array.shape.iter().map(|axis| self.index(*axis, 45)).collect(),
        };
        self.read_element(array, &indices).0
    }

    /// For each axis, the first counter of its size that no earlier axis took.
    pub(super) fn aligned_indices(&mut self, shape: &[Axis]) -> Vec<String> {
        let mut free = self.scope.counters.clone();
        let index = |axis: &Axis| match free.iter().position(|counter| Axis::Plain(counter.size) == *axis) {
            Some(at) => free.remove(at).name,
            None => self.index(*axis, 80),
        };
        shape.iter().map(index).collect()
    }
}

pub fn plain_shape(sizes: &[Size]) -> Vec<Axis> {
    sizes.iter().copied().map(Axis::Plain).collect()
}
