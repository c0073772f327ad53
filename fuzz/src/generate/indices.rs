//! Indices. Hazards apart, they are in bounds unless the array is empty.

use super::Generator;
use super::loops::Counter;
use crate::markup::shrinkable;
use crate::types::{Axis, OFFSET, Size, Type};

impl Generator {
    /// A shape, and indices into it that differ for each value of the counters.
    pub(super) fn own_element(&mut self, mut counters: Vec<Counter>) -> (Vec<Axis>, Vec<String>) {
        if self.chance(20) {
            self.shuffle(&mut counters);
        }
        let mut axes = Vec::new();
        while let Some(counter) = counters.pop() {
            let (size, at) = (counter.size, self.shifted(&counter));
            let (axis, index) = match counters.pop_if(|_| self.chance(10)) {
                Some(row) => (Axis::Flat(row.size, size), format!("{} * {size} + {at}", row.name)),
                None => {
                    let axis =
                        self.weighted(&[(12, Axis::Plain(size)), (2, Axis::Padded(size)), (1, Axis::Doubled(size))]);
                    (axis, self.spread(axis, &at))
                }
            };
            axes.push((axis, self.finish_index(&index)));
        }
        axes.into_iter().rev().unzip()
    }

    pub(super) fn indices(&mut self, shape: &[Axis]) -> Vec<String> {
        shape.iter().map(|axis| self.index(*axis, 80)).collect()
    }

    /// `regular` is the percentage of positions that are a counter, perhaps shifted.
    pub(super) fn index(&mut self, axis: Axis, regular: u32) -> String {
        let at: Vec<_> = axis.sizes().into_iter().map(|size| self.position(size, regular)).collect();
        let index = match axis {
            Axis::Flat(rows, _) if self.chance(20) => format!("{} * {rows} + {}", at[1], at[0]),
            Axis::Flat(_, columns) => format!("{} * {columns} + {}", at[0], at[1]),
            Axis::Doubled(size) if self.chance(20) => format!("{} + {}", at[0], self.position(size, regular)),
            _ => self.spread(axis, &at[0]),
        };
        self.finish_index(&index)
    }

    /// A number below `size`.
    pub(super) fn position(&mut self, size: Size, regular: u32) -> String {
        let counter = self.pick_any(self.scope.counters.iter().filter(|counter| counter.size == size));
        match (counter, self.below(8)) {
            (Some(counter), _) if self.chance(regular) => self.shifted(&counter),
            (Some(Counter { name, .. }), 0) => format!("({name} / {})", self.pick(&[2, 3, 32])),
            (Some(Counter { name, .. }), 1) => format!("(({name} + {}) % {size})", self.pick(&["1", "5", OFFSET])),
            (Some(Counter { name, .. }), 2) => {
                let (next, last) = (format!("{name} + 1"), format!("{size} - 1"));
                self.pick(&[
                    format!("max({name} - 1, 0)"),
                    format!("min({next}, {last})"),
                    format!("({last} - {name})"),
                ])
            }
            // Casts that wrap for large sizes, and other ways to lose bits.
            (Some(Counter { name, .. }), 3) => {
                format!(
                    "({name} {})",
                    self.pick(&["as u8 as i64", "as u16 as i64", "as i32 as i64", "& 7", "& -2", ">> 1", "% 3"])
                )
            }
            (_, 0..=4) => self.pick(&["0".into(), format!("({size} - 1)"), format!("({size} / 2)")]),
            _ => self.indirect(size),
        }
    }

    /// A number below `size` that depends on data.
    pub(super) fn indirect(&mut self, size: Size) -> String {
        let (shape, indices) = self.own_element(self.some_counters(80));
        let table = self.source(&shape, Type::Unsigned(32));
        format!("({} as i64 % {size})", self.place(&table, &indices).text)
    }

    fn shifted(&self, Counter { name, size, skips_first, skips_last }: &Counter) -> String {
        self.weighted(&[
            (12, name.clone()),
            (1, format!("({size} - 1 - {name})")),
            (if *skips_first { 8 } else { 0 }, format!("({name} - 1)")),
            (if *skips_last { 8 } else { 0 }, format!("({name} + 1)")),
        ])
    }

    /// Places a position on an axis that may have more room than it needs.
    fn spread(&self, axis: Axis, at: &str) -> String {
        match axis {
            Axis::Padded(_) => format!("{at}{}", self.pick(&["", " + 1", " + 2", &format!(" + {OFFSET}")])),
            Axis::Doubled(size) => {
                self.pick(&[format!("2 * {at}"), format!("2 * {at} + 1"), format!("{at} + {size}"), at.into()])
            }
            _ => at.into(),
        }
    }

    fn finish_index(&self, index: &str) -> String {
        let index = if self.chance(self.hazard) {
            format!("{index} {}", self.pick(&["+ 1", "- 1", &format!("+ {OFFSET}"), &format!("- {OFFSET}")]))
        } else if self.chance(3) {
            format!("({index}) as {}", self.pick(&["i32", "u32", "u64"]))
        } else {
            index.into()
        };
        shrinkable(&index, "0")
    }
}
