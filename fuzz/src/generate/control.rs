//! Branches, `while`, and early exits.

use super::Generator;
use super::loops::Counter;
use crate::program::RETURN_RESULTS;
use crate::types::Size;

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
