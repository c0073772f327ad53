//! Scans, filters and promised reductions, or nearly.

use super::Generator;
use super::chains::plain_shape;
use super::loops::Counter;
use crate::program::{Function, Role, Statement};
use crate::types::{Axis, I64, Size, Type, subscripted};

const LONG: Size = Size::Named(0);
const ROWS: Size = Size::Named(1);
const WORD: Type = Type::Unsigned(64);
const INTEGERS: [Type; 5] = [I64, Type::Signed(32), Type::Unsigned(32), Type::Unsigned(8), Type::Signed(16)];
/// Associative functions of `a` and `b` that do not commute: the latest that is not zero, the earliest whose low bits
/// are the greatest, and the composition of two lines with 32 bits each for slope and offset.
const COMBINERS: [&str; 3] = [
    "if b == 0 { return a; } return b;",
    "return if b & 63 > a & 63 { b } else { a };",
    "return ((a >> 32) * (b >> 32) << 32) | (a * (b >> 32) + b) & 0xffffffff;",
];
const RECORD_COMBINER: &str = "return Record(tag: a.tag, weight: b.weight, parts: [a.parts[0] + b.parts[0], \
    max(a.parts[1], b.parts[1]), b.parts[2]], total: a.total + b.total + (a.parts[2] < b.tag as i16) as i64, \
    is_set: a.is_set || b.is_set);";

impl Generator {
    pub(super) fn scan_theme(&mut self) {
        let kinds = [
            (3, Self::running_values as fn(&mut Self)),
            (3, Self::running_elements),
            (4, Self::filtering_loop),
            (3, Self::promised_update),
            (1, Self::scan),
        ];
        for _ in 0..self.pick(&[1, 1, 2]) {
            self.start_nest();
            self.weighted(&kinds)(self);
        }
    }

    /// Variables that may restart, feed each other, and span rows or not.
    fn running_values(&mut self) {
        let (ty, sizes) = (self.pick(&INTEGERS), self.pick(&[vec![LONG], vec![LONG], vec![ROWS, LONG]]));
        let (outer, inner) = sizes.split_at(self.below(sizes.len()));
        let out = self.global(ty, &plain_shape(&sizes), Role::Result).name;
        self.loops_over(outer, 80, |this| {
            let names: Vec<_> = (0..this.pick(&[1, 1, 2, 3])).map(|_| this.name("running")).collect();
            for name in &names {
                let start = this.value(ty, 0);
                this.line(format!("var {name}: {ty} = {start};"));
            }
            this.loops_over(inner, 60, |this| {
                let element = subscripted(&out, &this.counter_names(sizes.len()));
                let read_at = this.below(names.len() + 1);
                for (at, name) in names.iter().enumerate() {
                    if at == read_at {
                        this.line(format!("{element} = {};", names.join(" ^ ")));
                    }
                    if this.chance(25) {
                        let (condition, start) = (this.condition(1), this.value(ty, 0));
                        this.line(format!("if {condition} {{ {name} = {start}; }}"));
                    }
                    let term = if this.chance(25) { this.pick(&names) } else { this.value(ty, 1) };
                    this.running_step(name, name, &term);
                }
                if read_at == names.len() {
                    this.line(format!("{element} += {};", names.join(" ^ ")));
                }
            });
            this.publish(&names[names.len() - 1], ty);
        });
    }

    /// Each element follows from its neighbour, along either axis.
    fn running_elements(&mut self) {
        let (ty, mut sizes) = (self.pick(&INTEGERS), self.pick(&[vec![LONG], vec![ROWS, LONG]]));
        let is_transposed = self.chance(30);
        if is_transposed {
            sizes.reverse();
        }
        let array = self.filled(ty, &sizes, 0);
        self.show(&array);
        self.start_nest();
        self.written.insert(array.clone());
        self.loops_over(&[ROWS][..sizes.len() - 1], 80, |this| {
            let (name, gap) = (this.name("j"), this.pick(&[1, 1, 1, 1, 2]));
            let (range, own, previous) = this.pick(&[
                (format!("{gap}..{LONG}"), name.clone(), format!("{name} - {gap}")),
                (format!("{gap}..{LONG} step {gap}"), name.clone(), format!("{name} - {gap}")),
                (format!("0..{LONG} - {gap}"), format!("{name} + {gap}"), name.clone()),
                (format!("{LONG} - 1 - {gap}..=0 step -1"), name.clone(), format!("{name} + {gap}")),
                (format!("0..{LONG} - {gap}"), name.clone(), format!("{name} + {gap}")),
            ]);
            let [own, previous] = [own, previous].map(|index| {
                let mut indices = [this.counter_names(sizes.len() - 1), vec![index]].concat();
                indices.rotate_left(usize::from(is_transposed));
                subscripted(&array, &indices)
            });
            this.counted(format!("for {name} in {range}"), Counter::whole(&name, LONG), |this| {
                let term = if this.chance(50) { own.clone() } else { this.value(ty, 1) };
                this.running_step(&own, &previous, &term);
            });
        });
    }

    /// Gives `new` an update of `old`, which is mostly associative.
    fn running_step(&mut self, new: &str, old: &str, term: &str) {
        let (operator, extreme) = (self.pick(&["+", "+", "-", "*", "^", "|"]), self.pick(&["min", "max"]));
        let update = self.weighted(&[
            (8, format!("{new} = {old} {operator} ({term});")),
            (2, format!("{new} = ({term}) {operator} {old};")),
            (2, format!("{new} = {extreme}({old}, {term});")),
            (2, format!("if ({term}) > {old} {{ {new} = {term}; }} else {{ {new} = {old}; }}")),
            (1, format!("{new} = {old} / 2 + ({term});")),
            (1, format!("if {old} & 1 == 0 {{ {new} = {old} + ({term}); }}")),
        ]);
        let condition = self.condition(1);
        self.line(if self.chance(25) { format!("if {condition} {{ {update} }}") } else { update });
    }

    fn filtering_loop(&mut self) {
        let (ty, counted) = (self.pick(&INTEGERS), self.pick(&[I64, I64, Type::Signed(32), Type::Unsigned(32)]));
        let (input, is_in_place) = (self.filled(ty, &[LONG], 0), self.chance(15));
        let out = if is_in_place { input.clone() } else { self.global(ty, &[Axis::Doubled(LONG)], Role::Result).name };
        self.show(&out);
        self.start_nest();
        self.written.insert(out.clone());
        let bins = self.global(ty, &[Axis::Plain(Size::Constant(4))], Role::Result).name;
        self.written.insert(bins.clone());
        let [count, other] = ["count", "count"].map(|prefix| self.name(prefix));
        let second = self.pick(&[LONG.to_string(), format!("{LONG} / 3"), format!("2 * {LONG} - 1")]);
        self.line(format!("var {count}: {counted} = {};", self.pick(&[0, 0, 0, 1])));
        self.line(format!("var {other} = ({second}) as {counted};"));
        self.loops_over(&[LONG], 75, |this| {
            let i = this.counter_names(1).remove(0);
            let test = if this.chance(50) { format!("{input}[{i}] & 3 != 1") } else { this.condition(1) };
            let value = if this.chance(50) { format!("{input}[{i}]") } else { this.value(ty, 1) };
            let (keep, tag) = (format!("{out}[{count}] = {value}; {count} += 1;"), format!("{i} as {ty}"));
            let length = format!("({input}[{i}] as i64 {}", this.pick(&["& 1)", "& 1) * 2", "% 2)"]));
            let advance = if second.starts_with('2') { "-=" } else { "+=" };
            let line = this.pick(&[
                format!("if {test} {{ {keep} }}"),
                format!("if {test} {{ continue; }} {keep}"),
                format!("if {test} {{ {count} += 1; {out}[{count} - {}] = {value}; }}", this.below(2)),
                format!("{out}[{count}] = {value}; if {test} {{ {count} += 1; }}"),
                format!("if {test} {{ {keep} {out}[{count}] = {tag}; {count} += {}; }}", this.below(2)),
                format!("if {test} {{ {keep} }} else {{ {out}[{other}] = {tag}; {other} {advance} 1; }}"),
                format!("if {test} {{ {keep} }} else {{ {out}[{second} + {i} - {count} as i64] = {tag}; }}"),
                keep.clone(),
                format!("for copy in 0..{length} {{ {keep} }}"),
                format!("for at in 0..{length} {{ {out}[{count} as i64 + at] = {tag}; }} {count} += ({length}) as {counted};"),
                format!("if {test} {{ {keep} }} if {input}[{i}] & 15 == 0 && {i} > 9 {{ {count} -= 1; }}"),
                format!("if {test} {{ {keep} {bins}[{input}[{i}] & 3] += {tag}; }}"),
                format!("if {test} {{ {bins}[{i} & 3] += 1; {out}[{count}] = {bins}[0]; {count} += 1; }}"),
                format!("if {test} {{ {out}[{count} / 2] = {value}; {count} += 1; }}"),
                format!("if {test} {{ {out}[{count}] += {value}; {count} += 1; }}"),
                format!("if {test} {{ {count} += 1; }} {out}[{count}] {} {value};", this.pick(&["+=", "+=", "^=", "*="])),
                format!("{out}[{count}] = max({out}[{count}], {value}); if {test} {{ {count} += 1; }}"),
                format!("{out}[{count}] += {value}; if {test} {{ {count} += 1; {out}[{count}] = {tag}; }}"),
            ]);
            this.line(line);
        });
        self.publish(&format!("({count} ^ {other})"), counted);
    }

    /// A reduction, a scan or a keyed one of either. Nothing else in the loop is random, so the promise holds.
    fn promised_update(&mut self) {
        let (ty, body) = if self.chance(30) { (Type::Record, RECORD_COMBINER) } else { (WORD, self.pick(&COMBINERS)) };
        let name = self.name(&format!("f{}_", self.seed));
        let line = format!("fn {name}(a: {ty}, b: {ty}) -> {ty} {{ {body} }}");
        self.functions.push(Function { name: name.clone(), definition: Statement { line, block: None } });
        let keys = self.pick(&[None, None, Some(Size::Constant(3)), Some(ROWS)]);
        let [input, out] = [(Type::Signed(32), Role::Input), (ty, Role::Result)]
            .map(|(ty, role)| self.global(ty, &[Axis::Plain(LONG)], role).name);
        let total = self.global(ty, &[Axis::Padded(keys.unwrap_or(Size::Constant(1)))], Role::Result).name;
        let i = self.name("j");
        let range = self.pick(&[format!("0..{LONG}"), format!("{LONG} - 1..=0 step -1"), format!("1..{LONG} step 2")]);
        self.counted(format!("@reduce({total}) for {i} in {range}"), Counter::whole(&i, LONG), |this| {
            let x = format!("{input}[{i}]");
            let place = keys.map_or(format!("{total}[0]"), |keys| format!("{total}[({x} as i64 + {i}) as u64 % ({keys} + 1) as u64]"));
            let term = match ty {
                Type::Record => format!("Record(tag: {x} as u8, weight: 0.5, parts: [1, {x} as i16, {i} as i16], total: {i}, is_set: {x} == 7)"),
                _ => format!("(({x} % 5) as u64 * 0x200000001 ^ ({x} % 5 > 0) as u64 << 32)"),
            };
            let operands = if this.chance(75) { format!("{place}, {term}") } else { format!("{term}, {place}") };
            let update = format!("{place} = {name}({operands});");
            let mut lines = vec![if this.chance(35) { format!("if {x} % 3 > 0 {{ {update} }}") } else { update }];
            lines.extend(this.chance(50).then(|| format!("{out}[{i}] = {place};")));
            this.shuffle(&mut lines);
            lines.into_iter().for_each(|line| this.line(line));
        });
    }
}
