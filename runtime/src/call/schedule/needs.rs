//! The bytes that a task, or a part of it, needs of each array.

use std::ops::Range;

use hetc_abi::task::{Cut, Window};

use super::Job;
use super::intervals::evaluate;
use crate::gpu::Gpu;
use crate::pool::size_class;

/// One block of memory. Its ranges are of the array's bytes.
#[derive(Clone)]
pub struct Need {
    /// A position in the task's arrays.
    pub array: usize,
    pub window: Range<u64>,
    pub touched: Range<u64>,
    pub written: Range<u64>,
    /// The window, as leading indices.
    pub rows: Range<u64>,
}

pub struct Needs {
    pub blocks: Vec<Need>,
    /// For each of the cut's windows, its block.
    pub block_of: Vec<usize>,
}

impl Job<'_> {
    /// For the task's own code, which takes whole arrays.
    pub(super) fn whole_needs(&self) -> Needs {
        let parts = self.task.cut.as_ref().map(|cut| self.part_needs(cut, &(0..self.rows)).blocks).unwrap_or_default();
        let widen = |array: usize| {
            let (whole, own) = (self.whole_array(array), || parts.iter().filter(|need| need.array == array));
            let touched = own().map(|need| need.touched.clone()).reduce(hull).unwrap_or(whole.touched.clone());
            Need { touched, written: own().next().map_or(whole.written.clone(), |need| need.written.clone()), ..whole }
        };
        Needs { blocks: (0..self.task.arrays.len()).map(widen).collect(), block_of: Vec::new() }
    }

    pub(super) fn part_needs(&self, cut: &Cut, rows: &Range<u64>) -> Needs {
        let values = evaluate(&self.task.terms, self.words, rows);
        let need = |window: &Window| {
            let Some(own) = window.rows else { return self.whole_array(window.array) };
            let (size, row_bytes, length) =
                (values[own.size].most(), values[own.bytes].most(), self.lengths[window.array]);
            let rows = match own.reach {
                Some(reach) => rows.start.min(size)..(rows.end + reach).min(size),
                None => values[own.touched].within(&(0..size)),
            };
            let bytes = |rows: Range<u64>| {
                let [start, end] = [rows.start, rows.end].map(|row| row.saturating_mul(row_bytes).min(length));
                start..end
            };
            let [touched, written] = [Some(own.touched), own.written]
                .map(|term| term.map_or(0..0, |term| bytes(values[term].within(&rows))));
            Need { array: window.array, window: bytes(rows.clone()), touched, written, rows }
        };
        let own: Vec<_> = cut.windows.iter().map(need).collect();
        let mut order: Vec<_> = (0..own.len()).collect();
        order.sort_by_key(|at| (own[*at].array, own[*at].rows.start));
        let mut needs = Needs { blocks: Vec::new(), block_of: vec![0; own.len()] };
        for (at, next) in order.into_iter().map(|at| (at, &own[at])) {
            // Only an array that is read has several windows, each of which may start anywhere.
            match needs.blocks.last_mut().filter(|last| last.array == next.array && next.rows.start <= last.rows.end) {
                Some(last) => {
                    (last.rows.end, last.window.end) =
                        (last.rows.end.max(next.rows.end), last.window.end.max(next.window.end));
                    last.touched = last.window.clone();
                }
                None => needs.blocks.push(next.clone()),
            }
            needs.block_of[at] = needs.blocks.len() - 1;
        }
        needs
    }

    /// What some needs take of a GPU's memory, or `u64::MAX` if its driver would refuse a block.
    pub(super) fn footprint(&self, needs: &Needs, index: usize, gpu: &Gpu) -> u64 {
        let is_there =
            |need: &Need| index == 0 && self.are_foreign[need.array] && need.bytes() == self.lengths[need.array];
        let classes = needs.blocks.iter().filter(|need| !is_there(need)).map(|need| size_class(need.bytes()));
        let is_refused = |class: u64| gpu.standing.refused.is_some_and(|refused| class >= refused);
        classes.fold(0, |sum: u64, class| sum.saturating_add(if is_refused(class) { u64::MAX } else { class }))
    }

    fn whole_array(&self, array: usize) -> Need {
        let all = 0..self.lengths[array];
        let written = if self.task.arrays[array].is_written { all.clone() } else { 0..0 };
        Need { array, window: all.clone(), touched: all, written, rows: 0..0 }
    }
}

impl Need {
    pub fn bytes(&self) -> u64 {
        self.window.end - self.window.start
    }

    pub fn writes_over(&self, other: &Self) -> bool {
        self.array == other.array
            && self.written.start.max(other.written.start) < self.written.end.min(other.written.end)
    }
}

fn hull(one: Range<u64>, other: Range<u64>) -> Range<u64> {
    one.start.min(other.start)..one.end.max(other.end)
}
