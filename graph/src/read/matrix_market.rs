//! What a Matrix Market file says before its entries. Entry `i j` is an edge from `i` to `j`.

use super::fields;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Symmetry {
    General,
    Symmetric,
    Skew,
}

#[derive(Clone, Copy)]
pub struct Matrix {
    pub symmetry: Symmetry,
    pub has_values: bool,
    pub sizes: [u64; 2],
    pub entries: u64,
}

impl Matrix {
    /// `None` if the line is not a banner. The sizes are still to come.
    pub fn from_banner(line: &[u8]) -> Option<Result<Self, String>> {
        let line = String::from_utf8_lossy(line).to_lowercase();
        let kind = line.trim_start().strip_prefix('%')?.trim_start_matches('%').strip_prefix("matrixmarket")?;
        let refuse = || {
            let found = fields::quoted(kind.as_bytes());
            Some(Err(format!("a graph is a `matrix coordinate` of real, integer or pattern values, not {found}")))
        };
        let words: Vec<_> = kind.split_whitespace().collect();
        let ["matrix", "coordinate", values @ ("real" | "double" | "integer" | "pattern"), symmetry] = words[..] else {
            return refuse();
        };
        let symmetry = match symmetry {
            "general" => Symmetry::General,
            "symmetric" | "hermitian" => Symmetry::Symmetric,
            "skew-symmetric" => Symmetry::Skew,
            _ => return refuse(),
        };
        Some(Ok(Self { symmetry, has_values: values != "pattern", sizes: [0, 0], entries: 0 }))
    }

    pub fn with_sizes(self, fields: &[&[u8]]) -> Result<Self, String> {
        match fields.iter().map(|field| fields::id(field)).collect::<Result<Vec<_>, _>>().as_deref() {
            Ok(&[rows, columns, entries]) => Ok(Self { sizes: [rows, columns], entries, ..self }),
            _ => Err("expected the numbers of rows, columns and entries".into()),
        }
    }

    pub fn check_entry(&self, ids: &[u64]) -> Result<(), String> {
        let [rows, columns] = self.sizes;
        match ids.iter().zip(self.sizes).all(|(id, size)| (1..=size).contains(id)) {
            true => Ok(()),
            false => Err(format!("entry {} {} is outside the matrix, which is {rows} by {columns}", ids[0], ids[1])),
        }
    }
}
