//! Searches whose end depends on the previous element or on running values, and near misses.

use crate::generate::Generator;
use crate::program::Role;
use crate::types::{Axis, I64, Size, Type};

const LONG: Size = Size::Named(0);

impl Generator {
    pub(super) fn running_search(&mut self) {
        let [previous, level, count, at] = ["previous", "level", "count", "at"].map(|prefix| self.name(prefix));
        let input = self.source(&[Axis::Plain(LONG)], Type::Signed(32)).name;
        let room = self.pick(&[LONG, LONG, Size::Constant(40)]);
        let hits = self.global(I64, &[Axis::Plain(room)], Role::Result).name;
        self.written.insert(hits.clone());
        self.line(format!("var ({previous}, {level}, {count}, {at}) = ({}, 0, 0, -1);", self.pick(&[0, 99])));
        self.loops_over(&[LONG], 75, |this| {
            let i = this.counter_names(1).remove(0);
            let (x, limit) = (format!("({input}[{i}] as i64)"), this.pick(&[0, 3, 40, 41, 700, 9000]));
            let test = if this.chance(70) { format!("{x} & 3 == 1") } else { this.condition(0) };
            let (leave, keep) = (format!("{{ {at} = {i}; break; }}"), format!("{hits}[{count}] = {i}; {count} += 1;"));
            let remember = this.weighted(&[
                (4, format!("{previous} = {x};")),
                (2, format!("{previous} = {x} ^ {i};")),
                (1, format!("if {test} {{ {previous} = {x}; }}")),
                (1, format!("{previous} = {x} - {previous} / 2;")),
            ]);
            let advance = this.weighted(&[
                (3, format!("if {test} {{ {level} += 3; }} else {{ {level} -= 1; }}")),
                (2, format!("{level} += {x} & 7;")),
                (1, format!("if {x} == 5 {{ {level} = 0; }} {level} += 1;")),
                (1, format!("{level} = max({level}, {count}) + 1;")),
                (1, format!("if {level} & 7 != {x} {{ {level} += 1; }}")),
            ]);
            let exits = [
                [format!("if {x} - {previous} > {} {leave}", this.pick(&[50, 90, 97, 500])), remember],
                [format!("if {level} > {limit} {leave}"), advance],
                this.pick(&[
                    [format!("if {test} {{ {keep} if {count} == {limit} {leave} }}"), String::new()],
                    [format!("if {count} >= {limit} {leave}"), format!("if {test} {{ {keep} }}")],
                    [format!("if {test} {{ if {count} == {limit} {leave} {count} += 1; }}"), String::new()],
                    [format!("if {i} > {limit} {leave}"), format!("if {test} {{ {keep} }}")],
                    [format!("if {hits}[0] > 9 {leave}"), format!("if {test} {{ {keep} }}")],
                ]),
            ];
            let (first, has_more) = (this.below(exits.len()), this.chance(25));
            let chosen = exits.into_iter().enumerate().filter(|(at, _)| *at == first || has_more && this.chance(60));
            let mut lines: Vec<_> = chosen.flat_map(|(_, lines)| lines).filter(|line| !line.is_empty()).collect();
            if this.chance(30) {
                this.shuffle(&mut lines);
            }
            lines.into_iter().for_each(|line| this.line(line));
            this.others();
        });
        let shown = self.pick(&[at.clone(), format!("({at} + 1000 * {previous} + 7777 * {level} + 31 * {count})")]);
        self.publish(&shown, I64);
    }
}
