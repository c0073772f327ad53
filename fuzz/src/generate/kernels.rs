//! Explicit kernels. Each thread stirs an integer of its own, alone and with its group, and then stores it.

use super::Generator;
use super::loops::Counter;
use crate::types::{Axis, OFFSET, Type};

/// The shapes of a group.
const THREADS: [[u64; 2]; 10] =
    [[1, 1], [3, 1], [32, 1], [8, 4], [5, 3], [64, 1], [100, 1], [16, 6], [256, 1], [2, 33]];
const MAX_DEPTH: u32 = 3;

/// The names within a kernel.
struct Kernel {
    ty: Type,
    threads: u64,
    thread: String,
    state: String,
    shared: String,
    private: String,
}

impl Generator {
    pub(super) fn launch(&mut self) {
        let (size, ty, [width, height]) = (self.size(), self.scalar_where(Type::is_integer), self.pick(&THREADS));
        let [thread, state, shared, private, global, item] =
            ["thread", "state", "tile", "private", "global", "j"].map(|prefix| self.name(prefix));
        let kernel = Kernel { ty, threads: width * height, thread, state, shared, private };
        let Kernel { threads, thread, state, shared, private, .. } = &kernel;
        // A read of what the kernel writes would be a race.
        self.tangle = 0;
        let output = self.target(&[Axis::Plain(size)], Some(ty)).name;
        let block = self.detached(|this| {
            this.line(format!("shared {shared}: {ty}[{threads}];"));
            this.line(format!("let {thread} = local_id(1) * group_size(0) + local_id(0);"));
            this.line(format!("let {global} = group_id(0) * {threads} + {thread};"));
            this.line(format!("let {item} = min({global}, {size} - 1);"));
            this.scope.counters.push(Counter::whole(&item, size));
            this.scope.can_break = false;
            this.line(format!("var {private}: {ty}[3];"));
            let start = this.integer(ty, 1);
            this.line(format!("var {state} = {thread} as {ty} + {start};"));
            (0..this.pick(&[1, 2, 3, 5])).for_each(|_| this.uniform_step(&kernel, MAX_DEPTH));
            this.line(format!("if {global} < {size} {{ {output}[{global}] = {state} + {private}[1]; }}"));
        });
        let call = self.define("kernel fn", block, Vec::new(), None);
        self.line(format!("launch {call} groups(({size} + {}) / {threads}) threads({width}, {height});", threads - 1));
    }

    /// A statement that every thread of the group reaches.
    fn uniform_step(&mut self, kernel: &Kernel, depth: u32) {
        let Kernel { ty, threads, thread, state, shared, .. } = kernel;
        let steps = |this: &mut Self| (0..this.pick(&[1, 2, 3])).for_each(|_| this.uniform_step(kernel, depth - 1));
        match self.below(if depth == 0 { 8 } else { 12 }) {
            0 | 1 => self.divergent_step(kernel),
            // On one line, so that shrinking cannot leave a race.
            2 | 3 => {
                let other =
                    format!("({thread} * {} + {}) % {threads}", self.pick(&[0, 1, 7]), self.pick(&["1", OFFSET]));
                self.line(format!(
                    "{shared}[{thread}] = {state}; barrier(); {state} ^= {shared}[{other}] * 3; barrier();"
                ));
            }
            4 | 5 => {
                let mut calls = ["sum", "min", "max", "scan"].map(|name| format!("group_{name}({state})")).to_vec();
                calls.push(format!("group_broadcast({state}, {OFFSET} % {threads})"));
                self.line(format!("{state} += {};", self.pick(&calls)));
            }
            6 if threads % 32 == 0 => {
                let mut calls = ["sum", "min", "max"].map(|name| format!("warp_{name}({state})")).to_vec();
                calls.push(format!("warp_shuffle({state}, ({thread} * 5 + {OFFSET}) % 32)"));
                calls.push(format!("warp_ballot({state} & 2 == 0) as {ty}"));
                self.line(format!("{state} += {};", self.pick(&calls)));
            }
            6 | 7 => {
                let exit = if self.scope.can_break { self.pick(&["break", "continue"]) } else { "return" };
                let head = format!("if {} && {}", self.uniform_test(kernel), self.uniform_test(kernel));
                self.nested(head, |this| this.line(format!("{exit};")));
            }
            8 | 9 => {
                self.nested(format!("if {}", self.uniform_test(kernel)), steps);
                if self.chance(40) {
                    self.nested("else".into(), steps);
                }
            }
            _ => self.rounds(self.pick(&["2", OFFSET, "group_id(0) % 3"]), steps),
        }
    }

    fn divergent_step(&mut self, kernel: &Kernel) {
        let Kernel { ty, thread, state, private, .. } = kernel;
        match self.below(6) {
            0 => {
                let condition = self.condition(1);
                self.nested(format!("if {condition}"), |this| this.divergent_step(kernel));
            }
            1 => self.rounds(&format!("{thread} % 3"), |this| this.divergent_step(kernel)),
            2 => self.line(format!("{private}[{thread} % 3] += {state}; {state} ^= {private}[{OFFSET}];")),
            _ => {
                let value = self.altered(state, *ty);
                self.line(format!("{state} = {value};"));
            }
        }
    }

    fn uniform_test(&self, Kernel { state, .. }: &Kernel) -> String {
        let number =
            self.pick(&["group_id(0)".into(), "group_count(0)".into(), OFFSET.into(), format!("group_max({state})")]);
        format!("{number} % {} == {}", self.pick(&[2, 3]), self.below(2))
    }
}
