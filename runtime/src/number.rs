//! Converting numbers to a scalar type: exactly to an integer, and with a single rounding to a float.

use std::cmp::Ordering;

use half::{bf16, f16};
use hetc_abi::Scalar;

/// The bits of a scalar's value in another type. A `bool` must be a byte that is 0 or 1.
#[inline(always)]
pub fn convert(bits: u64, source: Scalar, target: Scalar) -> Result<u64, String> {
    if source == Scalar::Bool && bits > 1 {
        return Err(misfit(&bits.to_string(), source));
    }
    let whole = source.integer_value(bits);
    let converted = match (source.float_value(bits), target) {
        _ if source == target => Some(bits),
        (Some(value), Scalar::F64) => Some(value.to_bits()),
        (Some(value), _) if target.is_float() => {
            Some(narrow(target, value as f32, |near| value.partial_cmp(&near.into())))
        }
        (Some(value), _) => integer(target, (value.fract() == 0.0).then_some(value as i128)),
        (None, Scalar::F64) => Some((whole as f64).to_bits()),
        (None, _) if target.is_float() => Some(narrow(target, whole as f32, |near| Some(whole.cmp(&(near as i128))))),
        (None, _) => integer(target, Some(whole)),
    };
    converted.ok_or_else(|| misfit(&source.render(bits), target))
}

/// Whether [`parse`] takes the text for some type.
pub fn is_scalar(text: &str) -> bool {
    text.parse::<f64>().is_ok() || truth(text).is_some()
}

/// The bits of a decimal number, `nan`, `inf`, or for a `bool`, `true` or `false`.
pub fn parse(text: &str, target: Scalar) -> Result<u64, String> {
    if let Some(truth) = truth(text).filter(|_| target == Scalar::Bool) {
        return Ok(truth.into());
    }
    let unreadable = |_| format!("expected {}, got `{}`", target.name(), excerpt(text));
    let wide: f64 = text.parse().map_err(unreadable)?;
    if target == Scalar::F64 {
        return Ok(wide.to_bits());
    }
    if !target.is_float() {
        let exact = text.parse().ok().or_else(|| wide.is_finite().then(|| Decimal::new(text).integer())?);
        return integer(target, exact).ok_or_else(|| misfit(text, target));
    }
    Ok(narrow(target, text.parse().map_err(unreadable)?, |near| match wide.partial_cmp(&near.into())? {
        // The text may still differ from `near` by less than an `f64` can show. No `f32` has more digits than these.
        Ordering::Equal if near.is_finite() && near != 0.0 => {
            let by_magnitude = Decimal::new(text).magnitude().cmp(&Decimal::new(&format!("{near:.112e}")).magnitude());
            Some(if near < 0.0 { by_magnitude.reverse() } else { by_magnitude })
        }
        ordering => Some(ordering),
    }))
}

/// The start of a user's text, for a message.
pub fn excerpt(text: &str) -> String {
    const LONGEST: usize = 60;
    let start = text.chars().take(LONGEST).map(|character| if character.is_control() { ' ' } else { character });
    start.chain(text.chars().nth(LONGEST).map(|_| '…')).collect()
}

fn truth(text: &str) -> Option<bool> {
    [false, true].into_iter().find(|&truth| text.eq_ignore_ascii_case(if truth { "true" } else { "false" }))
}

fn misfit(value: &str, target: Scalar) -> String {
    format!("{} cannot hold {}", target.name(), excerpt(value))
}

#[inline]
fn integer(target: Scalar, value: Option<i128>) -> Option<u64> {
    let bits = value? as u64 & u64::MAX >> (64 - 8 * target.bytes());
    (Some(target.integer_value(bits)) == value).then_some(bits)
}

/// Rounds to `f32` or narrower, given the nearest `f32` and how the exact value compares with it.
#[inline]
fn narrow(target: Scalar, near: f32, compare: impl FnOnce(f32) -> Option<Ordering>) -> u64 {
    if target == Scalar::F32 {
        return near.to_bits().into();
    }
    // Of the two `f32`s around an inexact value, the odd one is never a tie, so it rounds as the value would.
    let odd = match compare(near) {
        Some(Ordering::Less) if near.to_bits() & 1 == 0 => near.next_down(),
        Some(Ordering::Greater) if near.to_bits() & 1 == 0 => near.next_up(),
        _ => near,
    };
    if target == Scalar::F16 { f16::from_f32(odd).to_bits().into() } else { bf16::from_f32(odd).to_bits().into() }
}

/// Exactly ±0.`digits` × 10^`exponent`, with no zero at either end of the digits.
struct Decimal {
    is_negative: bool,
    digits: String,
    exponent: i64,
}

impl Decimal {
    /// `text` is a finite number that `f64` parses.
    fn new(text: &str) -> Self {
        let (mantissa, power) = text.trim_start_matches(['+', '-']).split_once(['e', 'E']).unwrap_or((text, "0"));
        let mantissa = mantissa.trim_start_matches(['+', '-']);
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let significant = all.trim_start_matches('0');
        // As a float, an absurd power saturates rather than fails.
        let power = power.parse::<f64>().unwrap_or(0.0) as i32;
        let exponent = significant.len() as i64 - fraction.len() as i64 + i64::from(power);
        Self { is_negative: text.starts_with('-'), digits: significant.trim_end_matches('0').into(), exponent }
    }

    /// Orders numbers that are not zero.
    fn magnitude(self) -> (i64, String) {
        (self.exponent, self.digits)
    }

    fn integer(&self) -> Option<i128> {
        if self.digits.is_empty() {
            return Some(0);
        }
        let zeros = u32::try_from(self.exponent - self.digits.len() as i64).ok()?;
        let magnitude = self.digits.parse::<i128>().ok()?.checked_mul(10i128.checked_pow(zeros)?)?;
        Some(if self.is_negative { -magnitude } else { magnitude })
    }
}

#[cfg(test)]
mod tests {
    use Scalar::*;

    use super::*;

    #[test]
    fn integers_are_exact_or_refused() {
        let accepted = [
            ("18446744073709551615", U64, u64::MAX),
            ("9007199254740993.0", I64, 9007199254740993),
            ("-1.28e2", I8, 0x80),
            ("-0.0", U8, 0),
            ("0e99999999999999999999", I32, 0),
            ("TRUE", Bool, 1),
        ];
        for (text, scalar, bits) in accepted {
            assert_eq!(parse(text, scalar), Ok(bits), "{text}");
        }
        let refused =
            [("256", U8), ("-1", U64), ("1.00000000000000000001", I32), ("1e-999", I8), ("nan", I8), ("2", Bool)];
        for (text, scalar) in refused {
            assert_eq!(parse(text, scalar), Err(format!("{} cannot hold {text}", scalar.name())));
        }
        assert!([2f64.powi(63), f64::INFINITY].iter().all(|value| convert(value.to_bits(), F64, I64).is_err()));
    }

    #[test]
    fn floats_round_once() {
        // Each lies at or just beside a tie, where rounding through a wider float would lose the difference.
        assert_eq!(parse("1.00048828125", F16), Ok(0x3c00));
        assert_eq!(parse("1.00048828125000000000000001", F16), Ok(0x3c01));
        assert_eq!(parse("-1.00146484374999999999999999", F16), Ok(0xbc01));
        assert_eq!(parse("1.00000005960464477539062500001", F32), Ok(0x3f80_0001));
        assert_eq!(convert((1.0 + 2f64.powi(-8) + 2f64.powi(-50)).to_bits(), F64, Bf16), Ok(0x3f81));
        assert_eq!(convert((1 << 60) + (1 << 52) + 1, I64, Bf16), Ok(0x5d81));
        assert_eq!(convert((1 << 60) + (1 << 36) + 1, I64, F32), Ok(0x5d80_0001));
    }

    #[test]
    fn extremes_keep_their_sign() {
        assert_eq!(["1e50", "-inf", "-1e-60"].map(|text| parse(text, Bf16).unwrap()), [0x7f80, 0xff80, 0x8000]);
        assert!(f16::from_bits(parse("nan", F16).unwrap() as u16).is_nan());
    }
}
