//! Branches, `while`, and early exits.

use super::Generator;
use super::loops::Counter;
use crate::program::RETURN_RESULTS;
use crate::types::{OFFSET, Size};

impl Generator {
    pub(super) fn branch(&mut self) {
        let condition = self.condition(self.pick(&[0, 0, 1, 2]));
        self.nested(format!("if {condition}"), Self::statements);
        if self.chance(15) {
            let condition = self.condition(0);
            self.nested(format!("else if {condition}"), Self::statement);
        }
        if self.chance(40) {
            self.nested("else".into(), Self::statements);
        }
    }

    /// A block that indexes by a number which only a test keeps in bounds, as at the edge of a stencil.
    pub(super) fn guarded(&mut self) {
        let which = self.below(self.scope.counters.len());
        let Counter { name: old, size: old_size, .. } = self.scope.counters[which].clone();
        let (name, size) = (self.name("j"), if self.chance(60) { old_size } else { self.size() });
        let shift =
            self.pick(&["+ 1", "- 1", "* 2", "* 3 - 2", "* 4611686018427387905", &format!("- {OFFSET}")]).to_owned();
        self.line(format!("let {name} = {old} {shift};"));
        let test = self.pick(&[
            format!("{name} >= 0 && {name} < {size}"),
            format!("!({name} < 0 || {size} <= {name})"),
            format!("({name} as u64) < ({size} as u64)"),
        ]);
        let first = self.work.len();
        self.nested(format!("if {test}"), |this| {
            this.scope.counters[which] = Counter::whole(&name, size);
            this.statements();
        });
        self.work[first..].iter_mut().for_each(|times| times[which] = old_size);
    }

    /// The count and its step are part of the head, where shrinking cannot remove them.
    pub(super) fn while_loop(&mut self) {
        let (name, size) = (self.name("w"), if self.chance(30) { self.size() } else { Size::Constant(3) });
        let also = if self.chance(60) { format!(" && {}", self.condition(1)) } else { String::new() };
        self.line(format!("var {name} = -1;"));
        let head = format!("while {name} + 1 < {size}{also} {{ {name} += 1;");
        self.counted(head, Counter::whole(&name, size), Self::statements);
    }

    pub(super) fn exit(&mut self) {
        if self.chance(self.hazard * 5) {
            let conditions = [(); 2].map(|()| self.condition(1));
            return self.line(format!("assert({});", conditions.join(" || ")));
        }
        let in_loop = u32::from(self.scope.can_break);
        let leave = self.scope.function_exit.clone().unwrap_or(RETURN_RESULTS.into());
        let exit = self.weighted(&[(3 * in_loop, "break;".into()), (4 * in_loop, "continue;".into()), (1, leave)]);
        let conditions: Vec<_> = (0..self.pick(&[1, 2, 2])).map(|_| self.condition(0)).collect();
        self.nested(format!("if {}", conditions.join(" && ")), |this| {
            if this.chance(30) {
                this.store();
            }
            this.line(exit);
        });
    }
}
