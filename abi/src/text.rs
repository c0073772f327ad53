//! Scalars and messages as text. Every device prints through these, so all print alike.

use half::{bf16, f16};

use crate::{Failure, Message, MessageKind, Scalar};

impl Scalar {
    /// The bits of the scalar with which `bytes` starts, zero-extended.
    pub fn load(self, bytes: &[u8]) -> u64 {
        let (mut word, length) = ([0; 8], self.bytes() as usize);
        word[..length].copy_from_slice(&bytes[..length]);
        u64::from_le_bytes(word)
    }

    /// The value of an integer or a `bool`. Bits above the width are ignored.
    #[inline]
    pub fn integer_value(self, bits: u64) -> i128 {
        let unused = if self == Self::Bool { 63 } else { 64 - 8 * self.bytes() };
        if self.is_signed() { ((bits << unused) as i64 >> unused).into() } else { (bits << unused >> unused).into() }
    }

    /// The exact value of a float, or `None` for any other type.
    #[inline]
    pub fn float_value(self, bits: u64) -> Option<f64> {
        match self {
            Self::F16 => Some(f16::from_bits(bits as u16).into()),
            Self::Bf16 => Some(bf16::from_bits(bits as u16).into()),
            Self::F32 => Some(f32::from_bits(bits as u32).into()),
            Self::F64 => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// A float takes the fewest digits that identify it as an `f64`, or as an `f32` if it is narrower.
    pub fn render(self, bits: u64) -> String {
        match self.float_value(bits) {
            Some(value) if value.is_nan() => "nan".into(),
            Some(value) if self == Self::F64 => format!("{value:?}"),
            Some(value) => format!("{:?}", value as f32),
            None if self == Self::Bool => (self.integer_value(bits) != 0).to_string(),
            None => self.integer_value(bits).to_string(),
        }
    }
}

impl Message {
    /// The text, with one word of `values` for each of [`Message::types`].
    pub fn render(&self, values: &[u64]) -> String {
        let mut values = self.types.iter().zip(values).map(|(scalar, &bits)| scalar.render(bits));
        self.pieces.iter().flat_map(|piece| [piece.clone(), values.next().unwrap_or_default()]).collect()
    }

    /// What a call reports when this check fails.
    pub fn failure(&self, values: &[u64]) -> Failure {
        let (Self { file, line, column, .. }, message) = (self, self.render(values));
        match self.kind {
            MessageKind::BadInput => Failure::BadInput(format!("{file}:{line}:{column}: {message}")),
            _ => Failure::RunTime { file: file.clone(), line: *line, column: *column, message },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalars_render_by_their_type() {
        let cases = [
            (Scalar::I8, 0xff, "-1"),
            (Scalar::U8, 0xff, "255"),
            (Scalar::U64, u64::MAX, "18446744073709551615"),
            (Scalar::Bool, 1, "true"),
            (Scalar::F32, 0.1f32.to_bits().into(), "0.1"),
            (Scalar::F64, 2f64.to_bits(), "2.0"),
            (Scalar::F16, 0xfc00, "-inf"),
            (Scalar::Bf16, 0x7fc0, "nan"),
        ];
        for (scalar, bits, text) in cases {
            assert_eq!(scalar.render(bits), text);
        }
    }

    #[test]
    fn a_failed_check_names_its_place_and_values() {
        let pieces = ["index ", " of ", ""].map(String::from).to_vec();
        let (kind, types) = (MessageKind::RunTimeError, vec![Scalar::I64; 2]);
        let message = Message { kind, file: "a.het".into(), line: 3, column: 7, pieces, types };
        assert_eq!(message.failure(&[u64::MAX, 4]).to_string(), "a.het:3:7: index -1 of 4");
    }
}
