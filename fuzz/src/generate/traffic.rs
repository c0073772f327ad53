//! The host's and the device's accesses to a few arrays, mixed under branches and loops: work for `place-transfers`.

mod regrouped;

use super::chains::plain_shape;
use super::loops::Counter;
use super::variables::Variable;
use super::{Generator, MAX_LEVEL};
use crate::program::{RETURN_RESULTS, Role};
use crate::types::{Axis, OFFSET, Size, Type, subscripted};

/// Arrays of one type and shape.
struct Pool {
    ty: Type,
    sizes: Vec<Size>,
    arrays: Vec<Variable>,
}

type Step = fn(&mut Generator, &Pool);

const ACCESSES: [(u32, Step); 11] = [
    (9, Generator::parallel_step),
    (3, Generator::flat_step),
    (2, Generator::ragged_step),
    (2, Generator::replacing_turns),
    (1, Generator::halving_walk),
    (4, Generator::element_write),
    (3, Generator::element_read),
    (3, Generator::part_copy),
    (2, Generator::whole_copy),
    (4, Generator::sequential_stretch),
    (2, Generator::host_exit),
];
const CONTROLS: [(u32, Step); 5] = [
    (3, Generator::steered_branch),
    (3, |this, pool| this.rounds(this.pick(&["2", "3", OFFSET]), |this| this.steps(pool))),
    (1, Generator::converging_loop),
    (2, Generator::steered_loop),
    (1, Generator::called_steps),
];

impl Generator {
    pub(super) fn traffic(&mut self) {
        let sizes: Vec<_> = (0..self.pick(&[1, 1, 2])).map(|_| self.size()).collect();
        let ty = self.scalar_where(|ty| ty != Type::Bool);
        let roles = [Role::MutableParameter, Role::Result, self.pick(&[Role::Temporary, Role::MutableParameter])];
        let arrays = roles.map(|role| self.global(ty, &plain_shape(&sizes), role)).to_vec();
        let pool = Pool { ty, sizes, arrays };
        // Floats start as zeros, among which a stale copy would not show.
        if ty.is_float() {
            self.overwrite(&pool.arrays[0]);
        }
        self.fuel += self.pick(self.by_length(&[2, 3], &[3, 5, 8]));
        while self.fuel > 0 {
            self.step(&pool);
        }
    }

    fn steps(&mut self, pool: &Pool) {
        (0..self.pick(&[1, 2, 2, 3])).for_each(|_| self.step(pool));
    }

    fn step(&mut self, pool: &Pool) {
        self.start_nest();
        let nests = self.fuel > 1 && self.scope.level < MAX_LEVEL / 2 && self.chance(35);
        self.fuel = self.fuel.saturating_sub(1);
        self.weighted(if nests { &CONTROLS } else { &ACCESSES })(self, pool);
    }

    fn parallel_step(&mut self, pool: &Pool) {
        let [to, from] = [(); 2].map(|()| self.pick(&pool.arrays));
        self.loops_over(&pool.sizes, 75, |this| {
            let indices = this.aligned_indices(&to.shape);
            let mut value = this.stirred(&subscripted(&from.name, &indices), pool.ty);
            if this.chance(25) {
                let element = this.any_element(pool);
                value = this.blend(&value, &element, pool.ty);
            }
            let store = format!("{} = {value};", subscripted(&to.name, &indices));
            match this.chance(15).then(|| this.number()) {
                Some(number) => this.nested(format!("if {number} % 3 != 1"), |this| this.line(store)),
                None => this.line(store),
            }
        });
    }

    fn element_write(&mut self, pool: &Pool) {
        let [to, from] = [(); 2].map(|()| self.any_element(pool));
        let value = if self.chance(70) { self.stirred(&from, pool.ty) } else { pool.ty.literal(self.pick(&[1, 7])) };
        self.line(format!("{to} = {value};"));
    }

    fn element_read(&mut self, pool: &Pool) {
        let (element, seen) = (self.any_element(pool), self.global(pool.ty, &[], Role::Result).name);
        self.line(format!("{seen} = {};", self.blend(&seen, &element, pool.ty)));
    }

    fn part_copy(&mut self, pool: &Pool) {
        let size = pool.sizes[0];
        let length = self.pick(&[format!("{size} / 2"), format!("min({size}, 2)"), format!("min({size}, {OFFSET})")]);
        let takes_rows = pool.sizes.len() == 2 && self.chance(50);
        let [to, from] = [(); 2].map(|()| {
            let part = match takes_rows {
                true => self.position(size, 0),
                false => self.pick(&[format!("0..{length}"), format!("{size} - {length}..{size}")]),
            };
            subscripted(&self.pick(&pool.arrays).name, &[part])
        });
        self.charge(&pool.sizes);
        self.line(format!("{to} = {from};"));
    }

    fn whole_copy(&mut self, pool: &Pool) {
        let [to, from] = [(); 2].map(|()| self.pick(&pool.arrays).name);
        self.charge(&pool.sizes);
        self.line(if self.chance(60) { format!("swap({to}, {from});") } else { format!("{to} = {from};") });
    }

    /// A few iterations or many, in order by request or by a dependence.
    fn sequential_stretch(&mut self, pool: &Pool) {
        let (name, size) = (self.name("j"), self.pick(&pool.sizes));
        let end = self.pick(&[format!("min({size}, 4)"), size.to_string(), format!("{size} / 2")]);
        let attribute = self.pick(&["@sequential ", "@sequential ", ""]);
        let counter = Counter { skips_first: true, ..Counter::whole(&name, size) };
        self.counted(format!("{attribute}for {name} in 1..{end}"), counter, |this| {
            let [to, from] = [(); 2].map(|()| this.pick(&pool.arrays));
            let indices = this.aligned_indices(&to.shape);
            let before: Vec<_> = indices
                .iter()
                .map(|index| if *index == name { format!("{name} - 1") } else { index.clone() })
                .collect();
            let value = this.blend(&subscripted(&to.name, &before), &subscripted(&from.name, &indices), pool.ty);
            this.line(format!("{} = {value};", subscripted(&to.name, &indices)));
        });
    }

    fn host_exit(&mut self, pool: &Pool) {
        let leave = self.scope.function_exit.clone().unwrap_or(RETURN_RESULTS.into());
        let in_loop = 4 * u32::from(self.scope.can_break);
        let exit = self.weighted(&[(in_loop, "break;".into()), (in_loop, "continue;".into()), (1, leave)]);
        let number = self.steering_number(pool);
        self.nested(format!("if {number} & 3 == {}", self.below(4)), |this| this.line(exit));
    }

    fn steered_branch(&mut self, pool: &Pool) {
        let number = self.steering_number(pool);
        self.nested(format!("if {number} & 1 == {}", self.below(2)), |this| this.steps(pool));
        if self.chance(60) {
            self.nested("else".into(), |this| this.steps(pool));
        }
    }

    /// A loop whose range, or number of rounds, comes from the data.
    fn steered_loop(&mut self, pool: &Pool) {
        let number = self.steering_number(pool);
        if self.chance(50) {
            return self.rounds(&format!("({number} & 3)"), |this| this.steps(pool));
        }
        let (name, size, array) = (self.name("j"), self.pick(&pool.sizes), self.pick(&pool.arrays));
        self.counted(format!("for {name} in ({number} & 7)..{size}"), Counter::whole(&name, size), |this| {
            let element = subscripted(&array.name, &this.aligned_indices(&array.shape));
            let value = this.blend(&element, &format!("(({number} % 9) as {})", pool.ty), pool.ty);
            this.line(format!("{element} = {value};"));
        });
    }

    /// Up to three rounds, until a reduction says to stop. The count is in the head, where shrinking leaves it.
    fn converging_loop(&mut self, pool: &Pool) {
        let ([round, state], first) = (["round", "state"].map(|prefix| self.name(prefix)), self.work.len());
        self.line(format!("var {round} = 0; var {state} = 1;"));
        self.nested(format!("while {round} < 3 && {state} & 3 != 0 {{ {round} += 1;"), |this| {
            this.scope.can_break = true;
            this.steps(pool);
            let total = this.checksum(pool);
            this.line(format!("{state} = {total};"));
        });
        self.work[first..].iter_mut().for_each(|times| times.push(Size::Constant(3)));
    }

    fn called_steps(&mut self, pool: &Pool) {
        let block = self.function_body(None, |this| this.steps(pool));
        let call = self.define("fn", block, Vec::new(), None);
        self.line(format!("{call};"));
    }

    /// An `i64` that the host knows, or that it must get from an element or a reduction.
    fn steering_number(&mut self, pool: &Pool) -> String {
        match self.below(4) {
            0 => OFFSET.into(),
            1 => {
                let (name, element) = (self.name("probe"), self.any_element(pool));
                self.line(format!("let {name} = {element} as i64;"));
                name
            }
            _ => self.checksum(pool),
        }
    }

    fn checksum(&mut self, pool: &Pool) -> String {
        let (total, array) = (self.name("total"), self.pick(&pool.arrays));
        self.line(format!("var {total} = 0;"));
        self.loops_over(&pool.sizes, 90, |this| {
            let element = subscripted(&array.name, &this.aligned_indices(&array.shape));
            this.line(format!("{total} += {element} as i64;"));
        });
        total
    }

    fn any_element(&mut self, pool: &Pool) -> String {
        let indices: Vec<_> = pool.sizes.iter().map(|size| self.index(Axis::Plain(*size), 0)).collect();
        subscripted(&self.pick(&pool.arrays).name, &indices)
    }
}
