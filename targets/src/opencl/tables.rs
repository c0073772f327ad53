//! Constant arrays. Those that would not fit a device's constant memory travel in a buffer.

use hetc_dialects::par::source_name;
use hetc_dialects::{Kind, Op, Value};

use super::expression::Expression;
use super::function::Function;
use super::memory::{ALIGNMENT, Memory, accessed_types, alignment};
use super::types::Lane;

/// Half of what every device has. The rest is for the built-ins' tables and the driver's own.
const CONSTANT_BYTES: usize = 32 << 10;
const PARAMETER: &str = "hetc_tables";
const COLUMNS: usize = 8;

/// Those of one function.
#[derive(Default)]
pub struct Tables {
    constant_bytes: usize,
    pub buffer: Vec<u8>,
}

impl Tables {
    pub fn parameter(&self) -> Option<String> {
        (!self.buffer.is_empty()).then(|| format!("const __global uchar *restrict {PARAMETER}"))
    }
}

impl Function<'_, '_> {
    pub(super) fn table(&mut self, op: Op) {
        let (table, bytes) = (op.result(0), op.get("bytes").as_bytes());
        let lanes = accessed_types(table);
        let total = self.tables.constant_bytes + lanes.len() * bytes.len();
        let memory = if total > CONSTANT_BYTES && op.ancestors().any(|outer| outer.kind() == Kind::GpuFunc) {
            let offset = self.tables.buffer.len().next_multiple_of(ALIGNMENT);
            self.tables.buffer.resize(offset, 0);
            self.tables.buffer.extend(bytes);
            let arrays = lanes.into_iter().map(|lane| (lane, self.array_in_buffer(table, lane, offset))).collect();
            Memory { space: "const __global", arrays }
        } else {
            self.tables.constant_bytes = total;
            let arrays = lanes.into_iter().map(|lane| (lane, self.constant_array(table, lane, &bytes))).collect();
            Memory { space: "__constant", arrays }
        };
        self.memories.insert(table, memory);
    }

    fn array_in_buffer(&mut self, table: Value, lane: Lane, offset: usize) -> Expression {
        let (name, ty) = (self.names.local(&source_name(table), "table"), format!("const __global {lane} *"));
        self.prologue.push(format!("{ty}{name} = ({ty})&{PARAMETER}[{offset}];"));
        Expression::name(&name, lane)
    }

    fn constant_array(&mut self, table: Value, lane: Lane, bytes: &[u8]) -> Expression {
        let (stored, contents) = contents(bytes, lane);
        let (unit, rest) = (&mut *self.unit, format!("[]{} = {{\n{contents}}};\n", alignment(table)));
        let name = unit.tables.entry(format!("{stored}{rest}")).or_insert_with(|| {
            let name = unit.names.global(&source_name(table));
            unit.items.push(format!("__constant {stored} {name}{rest}"));
            name
        });
        Expression::name(name, stored)
    }
}

/// The type of a table's elements, and their lines. Floats are kept as bits unless each has a literal.
fn contents(bytes: &[u8], lane: Lane) -> (Lane, String) {
    let mut words: Vec<u64> = bytes
        .chunks(lane.bytes())
        .map(|word| word.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte)))
        .collect();
    words.resize(words.len().max(1), 0);
    let stored = match lane {
        Lane::Float(32) if words.iter().any(|bits| !f32::from_bits(*bits as u32).is_finite()) => Lane::Unsigned(32),
        Lane::Float(64) if words.iter().any(|bits| !f64::from_bits(*bits).is_finite()) => Lane::Unsigned(64),
        lane => lane,
    };
    let literal = |bits: &u64| format!(" {},", Expression::constant(stored, *bits).implicitly(stored));
    let line = |row: &[u64]| format!("   {}\n", row.iter().map(literal).collect::<String>());
    (stored, words.chunks(COLUMNS).map(line).collect())
}
