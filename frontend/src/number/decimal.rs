//! The exact value of a float literal.

use super::Number;

/// The most significant digits that an `f32` has.
const SINGLE_DIGITS: usize = 112;

/// The number 0.`digits` × 10^`point`. The digits neither start nor end with a zero, so it sorts by value.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Decimal {
    point: i64,
    digits: String,
}

impl Number {
    /// Takes a literal without a sign or underscores.
    pub fn from_decimal(text: &str) -> Option<Self> {
        let (double, single) = (text.parse::<f64>().ok()?, text.parse::<f32>().ok()?);
        if double == 0.0 || double.is_infinite() {
            return Some(Self::float(double));
        }
        let exact = Decimal::new(text)?;
        let excess = match double.total_cmp(&single.into()) {
            order if order.is_eq() => exact.cmp(&Decimal::new(&format!("{single:.SINGLE_DIGITS$e}"))?),
            order => order,
        };
        Some(Self::Float { double, single, excess, whole: exact.whole() })
    }

    /// The float literal that has an integer's exact value.
    pub fn float_of(integer: i128) -> Self {
        let magnitude = Self::from_decimal(&integer.unsigned_abs().to_string()).expect("digits are a decimal");
        if integer < 0 { magnitude.negated() } else { magnitude }
    }
}

impl Decimal {
    /// The number must be finite, and not zero.
    fn new(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat();
        let digits = digits.trim_start_matches('0');
        let point = exponent.parse::<i64>().ok()? + digits.len() as i64 - fraction.len() as i64;
        Some(Self { point, digits: digits.trim_end_matches('0').to_owned() })
    }

    fn whole(&self) -> u64 {
        let digits = self.digits.bytes().map(|digit| u64::from(digit - b'0')).chain(std::iter::repeat(0));
        digits.take(self.point.max(0) as usize).fold(0, |sum, digit| sum.saturating_mul(10).saturating_add(digit))
    }
}
