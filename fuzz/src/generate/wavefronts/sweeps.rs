//! A loop around several sweeps with statements between them, and near misses that no shift serves.

use crate::generate::Generator;
use crate::generate::loops::Counter;
use crate::generate::tiled::FEW;
use crate::markup::shrinkable;
use crate::types::{OFFSET, Size, Type};

const ROWS: Size = Size::Named(0);
const COLUMNS: Size = Size::Named(1);

struct Sweeps {
    ty: Type,
    arrays: Vec<String>,
    /// The outer loop's variable, if the arrays have a row for each of its values.
    row: Option<String>,
}

impl Generator {
    pub(super) fn sweeps(&mut self, ty: Type) {
        let (outer, has_rows) = (self.name("round"), self.chance(50));
        let sizes = if has_rows { vec![ROWS, COLUMNS] } else { vec![COLUMNS] };
        let arrays: Vec<_> = (0..self.pick(&[2, 2, 3])).map(|_| self.filled(ty, &sizes, FEW)).collect();
        arrays.iter().for_each(|array| self.show(array));
        let start = if has_rows { "1" } else { OFFSET };
        let sweeps = Sweeps { ty, arrays, row: has_rows.then(|| outer.clone()) };
        self.counted(format!("for {outer} in {start}..{ROWS}"), Counter::whole(&outer, ROWS), |this| {
            for number in 0..this.pick(&[1, 2, 2, 2, 3]) {
                this.one_sweep(&sweeps, &sweeps.arrays[number % sweeps.arrays.len()], &outer);
                if this.chance(25) {
                    let ends = this.pick(&[["0", "1"].map(String::from), [1, 2].map(|it| format!("{COLUMNS} - {it}"))]);
                    let [edge, inside] = ends.map(|end| this.swept(&sweeps, &this.pick(&sweeps.arrays), &end, false));
                    this.line(format!("if {COLUMNS} > 2 {{ {edge} += {inside}; }}"));
                }
            }
        });
    }

    fn one_sweep(&mut self, sweeps: &Sweeps, array: &str, outer: &str) {
        let (ty, name, [before, after]) =
            (sweeps.ty, self.name("j"), [self.pick(&[1, 1, 2]), self.pick(&[0, 1, 2, 6])]);
        let low =
            if sweeps.row.is_some() && self.chance(10) { format!("{outer} + {before}") } else { before.to_string() };
        let is_recurrence = self.chance(75);
        let range = match self.chance(if is_recurrence { 5 } else { 40 }) {
            true => format!("{COLUMNS} - {after} - 1..={low} step -1"),
            false => format!("{low}..{COLUMNS} - {after}"),
        };
        let running = (is_recurrence && self.chance(25)).then(|| self.name("running"));
        if let Some(running) = &running {
            let first = self.swept(sweeps, &self.pick(&sweeps.arrays), self.pick(&["0", "0", "3"]), true);
            self.line(format!("var {running} = if {COLUMNS} > 3 {{ {first} }} else {{ {} }};", ty.literal(1)));
        }
        self.counted(format!("for {name} in {range}"), Counter::whole(&name, COLUMNS), |this| {
            let others: Vec<_> =
                sweeps.arrays.iter().map(String::as_str).filter(|other| is_recurrence || *other != array).collect();
            let near = |_| {
                let index = match this.chance(2) {
                    true => this.pick(&[format!("{COLUMNS} - 1 - {name}"), format!("{name} / 2")]),
                    false => format!("{name} + {} - {before}", this.below(before + after + 1)),
                };
                shrinkable(&this.swept(sweeps, this.pick(&others), &index, true), &ty.literal(1))
            };
            let mut terms: Vec<_> = (0..2 + this.below(2)).map(near).collect();
            let last = running.clone().unwrap_or(this.swept(sweeps, array, &format!("{name} - 1"), false));
            terms.extend(is_recurrence.then(|| format!("{} * {last}", ty.literal(3))));
            let cell = this.swept(sweeps, array, &name, false);
            this.line(format!("{cell} = ({}) % {};", terms.join(" + "), ty.literal(101)));
            running.iter().for_each(|running| this.line(format!("{running} = {running} / 2 + {cell};")));
        });
    }

    fn swept(&self, sweeps: &Sweeps, array: &str, column: &str, may_look_up: bool) -> String {
        let row = sweeps.row.as_ref().map(|row| format!("{row} - {}, ", u8::from(may_look_up && self.chance(50))));
        format!("{array}[{}{column}]", row.unwrap_or_default())
    }
}
