//! `for` loops.

use super::{Generator, MAX_LOOPS};
use crate::markup::shrinkable;
use crate::types::{Axis, OFFSET, Size, Type, subscripted};

/// A variable that stays from 0 to below `size`, and differs in each iteration of its loop.
#[derive(Clone)]
pub struct Counter {
    pub name: String,
    pub size: Size,
    pub skips_first: bool,
    pub skips_last: bool,
}

impl Generator {
    pub(super) fn nest(&mut self) {
        self.loops(self.pick(&[1, 1, 1, 1, 2, 2, 2, 3]).min(self.room_for_loops()), Self::statements);
    }

    pub(super) fn room_for_loops(&self) -> usize {
        MAX_LOOPS.saturating_sub(self.scope.counters.len())
    }

    /// A few rounds of parallel loops, with the host's statements between them.
    pub(super) fn time_steps(&mut self) {
        self.rounds(self.pick(&["2", "3", OFFSET]), |this| {
            this.statement();
            this.statements();
        });
    }

    /// A loop of at most three iterations, whose counter indexes nothing.
    pub(super) fn rounds(&mut self, end: &str, body: impl FnOnce(&mut Self)) {
        let (name, first) = (self.name("round"), self.work.len());
        self.nested(format!("for {name} in 0..{end}"), |this| {
            this.scope.can_break = true;
            body(this);
        });
        self.work[first..].iter_mut().for_each(|times| times.push(Size::Constant(3)));
    }

    /// A promise that holds: the iterations store one value to one place, or count atomically.
    pub(super) fn promised_loop(&mut self) {
        let (size, name, flag, count) = (self.size(), self.name("j"), self.name("flag"), self.name("count"));
        let bins = [Axis::Plain(Size::Constant(3))];
        let ty = self.pick(&[Type::Signed(32), Type::Unsigned(64)]);
        self.line(format!("var {flag} = false;"));
        self.line(format!("var {count}: {};", ty.with_shape(&bins)));
        self.counted(format!("@parallel for {name} in 0..{size}"), Counter::whole(&name, size), |this| {
            let (condition, bin, value) = (this.condition(1), this.indices(&bins), this.value(ty, 1));
            let operation = this.pick(&["add", "add", "min", "max", "or"]);
            this.nested(format!("if {condition}"), |this| this.line(format!("{flag} = true;")));
            this.line(format!("atomic_{operation}({}, {value});", subscripted(&count, &bin)));
        });
        self.publish(&format!("({count}[0] ^ {count}[1] * 3 ^ {count}[2] * 5 ^ {flag} as {ty})"), ty);
    }

    /// So many loops, directly within each other.
    pub(super) fn loops(&mut self, depth: usize, body: impl FnOnce(&mut Self)) {
        let sizes: Vec<_> = (0..depth).map(|_| self.size()).collect();
        self.loops_over(&sizes, 55, body);
    }

    /// `whole` is the percentage of the loops that go plainly over their whole size.
    pub(super) fn loops_over(&mut self, sizes: &[Size], whole: u32, body: impl FnOnce(&mut Self)) {
        let Some((&size, inner)) = sizes.split_first() else { return body(self) };
        let name = self.name("j");
        let (range, skips_first, skips_last) =
            if self.chance(whole) { (format!("0..{size}"), false, false) } else { self.range(size) };
        let attribute = if self.chance(3) { "@sequential " } else { "" };
        let head = format!("{attribute}for {name} in {}", shrinkable(&range, &format!("0..{size}")));
        self.counted(head, Counter { name, size, skips_first, skips_last }, |this| this.loops_over(inner, whole, body));
    }

    pub(super) fn counted(&mut self, head: String, counter: Counter, body: impl FnOnce(&mut Self)) {
        self.nested(head, |this| {
            this.scope.counters.push(counter);
            this.scope.can_break = true;
            this.charge(&[]);
            body(this);
        });
    }

    pub(super) fn size(&self) -> Size {
        // Constant sizes cannot be lowered to fit a budget, so only outer loops get long ones.
        let constants: &[u64] = if self.scope.level == 0 { &[1, 2, 3, 4, 8, 17] } else { &[1, 2, 3, 4, 5] };
        let constant = Size::Constant(self.pick(constants));
        self.weighted(&[(8, Size::Named(0)), (5, Size::Named(1)), (2, Size::Named(2)), (2, constant)])
    }

    /// Each counter in scope, with this chance.
    pub(super) fn some_counters(&self, percent: u32) -> Vec<Counter> {
        self.scope.counters.iter().filter(|_| self.chance(percent)).cloned().collect()
    }

    /// A range within `0..size`, and whether it surely skips the first and the last of that.
    fn range(&mut self, size: Size) -> (String, bool, bool) {
        if self.chance(self.hazard) {
            return (self.pick(&[format!("0..={size}"), format!("0..{size} step {OFFSET}")]), false, false);
        }
        let outer = self.pick_any(self.scope.counters.iter().filter(|outer| outer.size == size));
        if let Some(Counter { name, .. }) = outer.filter(|_| self.chance(70)) {
            return self.pick(&[
                (format!("0..{name}"), false, true),
                (format!("0..={name}"), false, false),
                (format!("{name}..{size}"), false, false),
                (format!("{name} + 1..{size}"), true, false),
                (format!("{name} - 1..=0 step -1"), false, true),
                (format!("{name}..min({name} + 4, {size})"), false, false),
            ]);
        }
        if self.chance(10) {
            return (format!("0..{}", self.indirect(size)), false, true);
        }
        let step = self.pick(&[2, 2, 3, 7]);
        self.pick(&[
            (format!("1..{size}"), true, false),
            (format!("0..{size} - 1"), false, true),
            (format!("1..{size} - 1"), true, true),
            (format!("0..={size} - 1"), false, false),
            (format!("{size} - 1..=0 step -1"), false, false),
            (format!("{size} - 1..0 step -{step}"), true, false),
            (format!("{size} - 2..-1 step -1"), false, true),
            (format!("0..{size} step {step}"), false, false),
            (format!("1..{size} step {step}"), true, false),
            (format!("0..{size} / 2"), false, true),
            (format!("{OFFSET}..{size}"), false, false),
            (format!("0..{size} step {OFFSET} + 1"), false, false),
        ])
    }
}

impl Counter {
    pub fn whole(name: &str, size: Size) -> Self {
        Self { name: name.into(), size, skips_first: false, skips_last: false }
    }
}
