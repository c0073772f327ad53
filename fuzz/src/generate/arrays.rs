//! Whole arrays and their parts: scratch space, copies, swaps and matrix products.

use super::Generator;
use super::loops::Counter;
use super::variables::Variable;
use crate::program::Role;
use crate::types::{Axis, OFFSET, Size, Type, subscripted};

/// An array, or a part of one.
pub struct View {
    pub text: String,
    pub shape: Vec<Axis>,
}

impl Generator {
    /// An array that is filled and then read. One declared outside the loops may or may not be privatisable.
    pub(super) fn scratch_array(&mut self) {
        let ty = self.scalar();
        let sizes: Vec<_> = (0..self.pick(&[1, 1, 1, 2])).map(|_| self.size()).collect();
        let shape: Vec<_> = sizes.iter().copied().map(Axis::Plain).collect();
        let array = if self.chance(50) {
            self.global(ty, &shape, self.weighted(&[(5, Role::Temporary), (1, Role::Result)]))
        } else {
            let array = self.declare(ty, &shape, true);
            self.line(format!("var {}: {};", array.name, ty.with_shape(&shape)));
            self.charge(&sizes);
            array
        };
        self.written.insert(array.name.clone());
        self.loops_over(&sizes, 85, |this| {
            let indices = this.counter_names(sizes.len());
            this.assign(&this.place(&array, &indices));
        });
        self.loops_over(if self.chance(75) { &sizes } else { &[] }, 70, |this| {
            let indices = this.indices(&shape);
            this.consume(&this.place(&array, &indices).text, ty, sizes.len());
        });
    }

    /// An array whose size differs from one iteration to the next.
    pub(super) fn private_array(&mut self) {
        let (size, ty) = (self.size(), self.scalar());
        let [length, array, writer, reader] = ["length", "private", "j", "j"].map(|prefix| self.name(prefix));
        let last = self.position(size, 60);
        self.line(format!("let {length} = min({last} + {}, {size});", self.below(2)));
        self.line(format!("var {array}: {ty}[{length}];"));
        let step = self.pick(&["", "", " step 2"]);
        self.counted(format!("for {writer} in 0..{length}{step}"), Counter::whole(&writer, size), |this| {
            let value = this.altered(&format!("{array}[{writer}{}]", this.pick(&["", " / 2"])), ty);
            this.line(format!("{array}[{writer}] = {value};"));
        });
        self.counted(format!("for {reader} in 0..len({array})"), Counter::whole(&reader, size), |this| {
            this.consume(&format!("{array}[{length} - 1 - {reader}]"), ty, 1);
        });
    }

    /// Assigns or swaps arrays, rows, slices or elements, which may overlap.
    pub(super) fn copy(&mut self) {
        let (mut shape, mut indices) = self.own_element(self.some_counters(90));
        shape.extend((0..self.pick(&[0, 1, 1, 1, 2]).min(self.room_for_loops())).map(|_| self.any_axis()));
        let target = self.target(&shape, None);
        let is_swap = self.chance(35);
        let to = self.part(&target, &indices);
        let other = match self.below(3) {
            0 => target.clone(),
            _ if is_swap => self.target(&shape, Some(target.ty)),
            _ => self.whole_source(&shape, target.ty),
        };
        if let Some(last) = indices.len().checked_sub(1).filter(|_| self.chance(50)) {
            indices[last] = self.index(shape[last], 70);
        }
        let mut parts = std::iter::repeat_with(|| self.part(&other, &indices));
        let from = parts.find(|from| from.shape == to.shape).expect("the search has no end");
        self.charge_copy(&to);
        // Slices of one array may overlap in part, and a swap of those has no stated meaning.
        let may_overlap = other.name == target.name && to.text.contains("..");
        let (to, from) = (to.text, from.text);
        self.line(if is_swap && !may_overlap { format!("swap({to}, {from});") } else { format!("{to} = {from};") });
    }

    /// Rounds of a stencil from one array to another, after which the two change places.
    pub(super) fn double_buffer(&mut self) {
        let (ty, shape): (_, Vec<_>) = (self.scalar(), (0..self.pick(&[1, 2])).map(|_| self.any_axis()).collect());
        let [old, new] = [(); 2].map(|()| self.target(&shape, Some(ty)));
        self.rounds(self.pick(&["2", "3", OFFSET]), |this| {
            this.loops_over(&this.sizes_to_cover(&shape), 40, |this| {
                let [to, from] = [&new, &old].map(|array| subscripted(&array.name, &this.indices(&shape)));
                let value = this.altered(&from, ty);
                this.line(format!("{to} = {value};"));
            });
            if this.chance(50) {
                this.statement();
            }
            let (old, new) = (&old.name, &new.name);
            this.line(this.pick(&[
                format!("swap({old}, {new});"),
                format!("{old} = {new};"),
                format!("let spare = {old}; {old} = {new}; {new} = spare;"),
            ]));
        });
    }

    /// A local copy of an array, perhaps reshaped, which later writes to either must not show in the other.
    pub(super) fn snapshot(&mut self) {
        let Some(array) = self.readable(|old| !old.shape.is_empty() && !old.holds_fractions) else {
            return self.copy();
        };
        let view = self.any_part(&array);
        let view = self.reshaped(view);
        self.charge_copy(&view);
        let copy = self.declare(array.ty, &view.shape, self.chance(60));
        self.line(format!("{} {} = {};", if copy.is_mutable { "var" } else { "let" }, copy.name, view.text));
        for variable in [&array, &copy] {
            if variable.is_mutable && self.chance(50) {
                self.overwrite(variable);
            }
        }
        let shown = self.own_part(&view.shape, array.ty);
        self.line(format!("{shown} = {};", copy.name));
    }

    /// A product in any order of loops and layout of operands, with any semiring, and perhaps an epilogue.
    pub(super) fn matrix_product(&mut self) {
        let ty =
            if self.chance(50) { Type::Float(32) } else { self.scalar_where(|ty| ty != Type::Bool && !ty.is_half()) };
        let mut sizes = [0, 1, 2].map(|which| if self.chance(85) { Size::Named(which) } else { self.size() });
        self.shuffle(&mut sizes);
        let batch = self.scope.counters.clone();
        if self.chance(50) {
            return self.loops_over(&sizes, 90, |this| {
                let mut counters = this.innermost(3);
                this.shuffle(&mut counters);
                let cell = this.own_place([&batch, &counters[..2]].concat(), Some(ty));
                this.product_step(&cell.text, ty, &counters);
            });
        }
        self.loops_over(&sizes[..2], 90, |this| {
            let (total, start) = (this.name("total"), this.value(ty, 0));
            this.line(format!("var {total}: {ty} = {};", this.pick(&[&start, &ty.literal(0)])));
            this.loops_over(&sizes[2..], 90, |this| this.product_step(&total, ty, &this.innermost(3)));
            let result = if this.chance(40) { this.altered(&total, ty) } else { total };
            this.publish(&result, ty);
        });
    }

    /// The array, one of its rows or elements, or a slice.
    pub(super) fn any_part(&mut self, array: &Variable) -> View {
        let fixed = if self.chance(50) { 0 } else { self.below(array.shape.len() + 1) };
        let indices = self.indices(&array.shape[..fixed]);
        self.part(array, &indices)
    }

    pub(super) fn reshaped(&self, view: View) -> View {
        let shape = match view.shape[..] {
            _ if self.chance(40) => return view,
            [Axis::Plain(rows), Axis::Plain(columns)] if self.chance(50) => vec![Axis::Flat(rows, columns)],
            [Axis::Plain(rows), Axis::Plain(columns)] => vec![Axis::Plain(columns), Axis::Plain(rows)],
            [Axis::Flat(rows, columns)] => vec![Axis::Plain(rows), Axis::Plain(columns)],
            [Axis::Doubled(size)] => vec![Axis::Plain(size), Axis::Plain(Size::Constant(2))],
            _ => return view,
        };
        let lengths: Vec<_> = shape.iter().map(Axis::to_string).collect();
        View { text: format!("reshape({}, {})", view.text, lengths.join(", ")), shape }
    }

    pub(super) fn charge_copy(&mut self, view: &View) {
        self.charge(&view.shape.iter().flat_map(|axis| axis.sizes()).collect::<Vec<_>>());
    }

    /// Loops that write most of a variable.
    pub(super) fn overwrite(&mut self, variable: &Variable) {
        self.written.insert(variable.name.clone());
        let sizes = self.sizes_to_cover(&variable.shape);
        self.loops_over(&sizes, 80, |this| {
            let indices = this.indices(&variable.shape);
            this.assign(&this.place(variable, &indices));
        });
    }

    /// The sizes of the loops that visit an array, or of as many inner ones as there is room for.
    pub(super) fn sizes_to_cover(&self, shape: &[Axis]) -> Vec<Size> {
        let mut sizes: Vec<_> = shape.iter().flat_map(|axis| axis.sizes()).collect();
        sizes.split_off(sizes.len().saturating_sub(self.room_for_loops()))
    }

    /// Those of the innermost loops.
    pub(super) fn counter_names(&self, count: usize) -> Vec<String> {
        self.innermost(count).into_iter().map(|counter| counter.name).collect()
    }

    fn innermost(&self, count: usize) -> Vec<Counter> {
        self.scope.counters[self.scope.counters.len() - count..].to_vec()
    }

    fn any_axis(&self) -> Axis {
        let size = self.size();
        self.pick(&[Axis::Plain(size), Axis::Plain(size), Axis::Padded(size), Axis::Doubled(size)])
    }

    /// Shows a value in the results: as it is, or by combining it over the last few loops.
    fn consume(&mut self, value: &str, ty: Type, loops: usize) {
        if self.chance(50) || ty == Type::Bool {
            return self.publish(value, ty);
        }
        let outer = self.scope.counters[..self.scope.counters.len().saturating_sub(loops)].to_vec();
        let total = self.own_place(outer, Some(ty)).text;
        self.line(if ty.is_float() {
            format!("{total} = max({total}, {value});")
        } else {
            format!("{total} += {value};")
        });
    }

    /// Room in some result for an array of this shape from each iteration.
    fn own_part(&mut self, shape: &[Axis], ty: Type) -> String {
        const MAX_RANK: usize = 8;
        let counters = self.scope.counters.iter().take(MAX_RANK - shape.len()).cloned().collect();
        let (outer, indices) = self.own_element(counters);
        subscripted(&self.target(&[&outer, shape].concat(), Some(ty)).name, &indices)
    }

    /// Like [`Self::source`], but its elements can be copied as they are.
    fn whole_source(&mut self, shape: &[Axis], ty: Type) -> Variable {
        if ty.is_integer() {
            return self.source(shape, ty);
        }
        let old = self.readable(|old| old.shape == shape && old.ty == ty && !old.holds_fractions);
        old.unwrap_or_else(|| {
            let array = self.global(ty, shape, Role::Temporary);
            self.overwrite(&array);
            array
        })
    }

    /// What the indices select, or a slice of that where its first axis has room to spare.
    fn part(&self, array: &Variable, indices: &[String]) -> View {
        let (mut indices, mut shape) = (indices.to_vec(), array.shape[indices.len()..].to_vec());
        let slice = match shape.first() {
            Some(Axis::Padded(size)) => Some((*size, self.pick(&["0", "1", "2", OFFSET]).to_owned())),
            Some(Axis::Doubled(size)) => {
                Some((*size, self.pick(&["0".into(), format!("{size} / 2"), size.to_string()])))
            }
            _ => None,
        };
        if let Some((size, start)) = slice.filter(|_| self.chance(75)) {
            let excess = if self.chance(self.hazard) { format!(" + {OFFSET}") } else { String::new() };
            indices.push(format!("{start}..{start} + {size}{excess}"));
            shape[0] = Axis::Plain(size);
        }
        View { text: subscripted(&array.name, &indices), shape }
    }

    /// The counters are those of the rows, the columns and the depth.
    fn product_step(&mut self, cell: &str, ty: Type, counters: &[Counter]) {
        let [left, right] = [0, 1].map(|side| {
            let mut own = self.scope.counters[..self.scope.counters.len() - 3].to_vec();
            own.retain(|_| self.chance(70));
            own.extend(self.pick(&[[side, 2], [2, side]]).map(|which| counters[which].clone()));
            let (shape, indices) = self.own_element(own);
            let operand = self.source(&shape, if self.chance(85) { ty } else { self.scalar() });
            let (text, from) = self.read_element(&operand, &indices);
            if ty.is_float() { self.as_factor(&text, from, ty) } else { self.convert(&text, from, ty) }
        });
        self.line(self.weighted(&[
            (8, format!("{cell} += {left} * {right};")),
            (1, format!("{cell} -= {right} * {left};")),
            (1, format!("{cell} += abs({left} - {right});")),
            (1, format!("{cell} = min({cell}, {left} - {right});")),
            (1, format!("{cell} = max({left} + {right}, {cell});")),
        ]));
    }
}
