//! What is kept of a line: its vertex ids, then the app's data.

use hetc_abi::Element;

use crate::cells::{self, Cell, Number};

pub struct Record {
    /// One for a vertex, and two for an edge.
    pub ids: usize,
    pub cells: Vec<Cell>,
    pub data_bytes: usize,
    /// Whether negative data is refused.
    are_lengths: bool,
    pub is_directed: bool,
}

impl Record {
    pub fn of_vertex(data: Option<&Element>) -> Self {
        let (cells, data_bytes) = data.map_or_else(Default::default, |data| (cells::of(data), data.bytes() as usize));
        Self { ids: 1, cells, data_bytes, are_lengths: false, is_directed: false }
    }

    pub fn of_edge(data: Option<&Element>, are_lengths: bool, is_directed: bool) -> Self {
        Self { ids: 2, are_lengths, is_directed, ..Self::of_vertex(data) }
    }

    pub fn bytes(&self) -> usize {
        8 * self.ids + self.data_bytes
    }

    /// Whether the data is a plain weight, which is 1 where a file has none.
    pub fn is_weighted(&self) -> bool {
        self.ids == 2 && matches!(&self.cells[..], [only] if only.name.is_empty())
    }

    pub fn push(&self, block: &mut Vec<u8>, ids: &[u64], data: &[Number]) -> Result<(), String> {
        ids.iter().for_each(|id| block.extend_from_slice(&id.to_le_bytes()));
        let start = block.len();
        block.resize(start + self.data_bytes, 0);
        for (cell, &number) in self.cells.iter().zip(data) {
            if self.are_lengths && !(0.0..).contains(&number.to_float()) {
                let fault = if number.to_float().is_nan() { "is not a number" } else { "is negative" };
                return Err(format!(
                    "{} {fault}, and this app needs weights of 0 or more",
                    self.name(ids, cell, number)
                ));
            } else if !cell.set(&mut block[start..], number) {
                return Err(format!(
                    "{} does not fit the app's `{}`",
                    self.name(ids, cell, number),
                    cell.scalar.name()
                ));
            }
        }
        Ok(())
    }

    fn name(&self, ids: &[u64], cell: &Cell, number: Number) -> String {
        let what = match cell.name.as_str() {
            "" if self.ids == 2 => "weight".into(),
            "" => "value".into(),
            name => format!("`{name}`"),
        };
        match ids {
            [source, target] => format!("the {what} {number} of the edge from {source} to {target}"),
            _ => format!("the {what} {number} of vertex {}", ids[0]),
        }
    }
}
