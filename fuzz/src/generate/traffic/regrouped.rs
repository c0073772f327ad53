//! Steps that go through a pool's arrays otherwise than along their axes, or several times.

use super::{Generator, Pool};
use crate::types::{OFFSET, Size, subscripted};

impl Generator {
    /// A loop over the flat arrays, often through a temporary that an ordinary loop then reads.
    pub(super) fn flat_step(&mut self, pool: &Pool) {
        let ([to, from], [name, flat]) =
            ([(); 2].map(|()| self.pick(&pool.arrays)), ["k", "flat"].map(|it| self.name(it)));
        let (count, sizes) = (joined(&pool.sizes, " * "), joined(&pool.sizes, ", "));
        let value = self.stirred(&format!("reshape({}, {count})[{name}]", from.name), pool.ty);
        let head = format!("for {name} in {}..{count}", self.pick(&[0, 0, 0, 1]));
        self.charge(&pool.sizes);
        if self.chance(50) {
            return self.line(format!("{head} {{ reshape({}, {count})[{name}] = {value}; }}", to.name));
        }
        self.line(format!("var {flat}: {}[{count}]; {head} {{ {flat}[{name}] = {value}; }}", pool.ty));
        self.loops_over(&pool.sizes, 75, |this| {
            let indices = this.aligned_indices(&to.shape);
            let value = this.stirred(&subscripted(&format!("reshape({flat}, {sizes})"), &indices), pool.ty);
            this.line(format!("{} = {value};", subscripted(&to.name, &indices)));
        });
    }

    /// Stores in blocks or in turns that `min` cuts short, and that may leave gaps.
    pub(super) fn ragged_step(&mut self, pool: &Pool) {
        let ([to, from], [block, name]) =
            ([(); 2].map(|()| self.pick(&pool.arrays).name), ["b", "k"].map(|it| self.name(it)));
        let (size, width) = (pool.sizes[0], self.pick(&[1, 2, 3, 8]));
        let (first, length) = (self.pick(&["0", "0", "1", OFFSET]), self.pick(&[width, width, width, width - 1]));
        let blocks = self.pick(&[format!("({size} + {width} - 1) / {width}"), format!("{size} / {width}")]);
        let (start, end) = (format!("({first} + {block} * {width})"), format!("{size} - {}", self.pick(&[0, 0, 2])));
        let (outer, inner, index) = self.pick(&[
            (blocks.clone(), format!("{start}..min({start} + {length}, {end})"), name.clone()),
            (blocks, format!("0..min({length}, {end} - {start})"), format!("{start} + {name}")),
            (length.to_string(), format!("{first} + {block}..{end} step {width}"), name.clone()),
        ]);
        let store = format!("{to}[{index}] = {from}[{index}];");
        self.charge(&pool.sizes);
        self.line(format!("for {block} in 0..{outer} {{ for {name} in {inner} {{ {store} }} }}"));
    }

    /// Each turn fills a new array, which replaces the old one.
    pub(super) fn replacing_turns(&mut self, pool: &Pool) {
        let ([state, other], next) = ([(); 2].map(|()| self.pick(&pool.arrays)), self.name("next"));
        self.rounds(self.pick(&["2", "3", OFFSET]), |this| {
            this.line(format!("var {next}: {}[{}];", pool.ty, joined(&pool.sizes, ", ")));
            this.loops_over(&pool.sizes, 85, |this| {
                let indices = this.aligned_indices(&state.shape);
                let second = if this.chance(80) { subscripted(&other.name, &indices) } else { this.any_element(pool) };
                let value = this.blend(&subscripted(&state.name, &indices), &second, pool.ty);
                this.line(format!("{} = {value};", subscripted(&next, &indices)));
            });
            this.line(format!("{} = {next};", state.name));
        });
    }

    /// The host halves its way down the first axis.
    pub(super) fn halving_walk(&mut self, pool: &Pool) {
        let ([to, from], at) = ([(); 2].map(|()| self.pick(&pool.arrays).name), self.name("at"));
        let indices = [at.clone()].into_iter().chain(pool.sizes[1..].iter().map(|size| self.position(*size, 0)));
        let indices: Vec<_> = indices.collect();
        let [to, from] = [to, from].map(|array| subscripted(&array, &indices));
        let value = self.blend(&to, &from, pool.ty);
        self.line(format!("var {at} = {}; while {at} > 0 {{ {at} /= 2; {to} = {value}; }}", pool.sizes[0]));
    }
}

fn joined(sizes: &[Size], separator: &str) -> String {
    sizes.iter().map(Size::to_string).collect::<Vec<_>>().join(separator)
}
