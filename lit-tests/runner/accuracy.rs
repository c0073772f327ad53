//! The float built-ins, on every device, against 256-bit arithmetic. Zeros, infinities and NaN follow libm.

use std::collections::BTreeMap;
use std::f64::consts::{FRAC_PI_2, PI};
use std::sync::Mutex;

use astro_float::{BigFloat, Consts, RoundingMode::ToEven};
use libtest_mimic::{Completion, Failed, Trial};
use serde_json::{Value, json};

use crate::programs::{DEVICES, absence};
use crate::{HETC, command, succeed};

const BITS: usize = 256;
const SEED: u64 = 2718;
const RANDOM_SAMPLES: usize = 1500;

/// By expression and arguments. They take longer than a device's whole run, so all the tests share them.
static PRECISE_VALUES: Mutex<BTreeMap<(&str, [u64; 2]), BigFloat>> = Mutex::new(BTreeMap::new());

pub fn trials() -> Vec<Trial> {
    let trial = |(format, device): (Format, &'static str)| {
        Trial::ignorable_test(format!("accuracy of {}::{device}", format.name), move || check(format, device))
    };
    [SINGLE, DOUBLE].into_iter().flat_map(|format| DEVICES.map(|device| (format, device))).map(trial).collect()
}

#[derive(Clone, Copy)]
struct Format {
    name: &'static str,
    digits: i32,
    /// The exponent of the smallest subnormal.
    lowest: i32,
    largest: f64,
    round: fn(f64) -> f64,
}

const SINGLE: Format =
    Format { name: "f32", digits: 24, lowest: -149, largest: f32::MAX as f64, round: |x| (x as f32).into() };
const DOUBLE: Format = Format { name: "f64", digits: 53, lowest: -1074, largest: f64::MAX, round: |x| x };

struct Builtin {
    /// In terms of `x` and `y`.
    expression: &'static str,
    libm: fn(f64, f64) -> f64,
    /// `None` if the result must be exactly libm's.
    precise: Option<fn(&BigFloat, &BigFloat, &mut Consts) -> BigFloat>,
    /// In units in the last place. The language promises 4.
    bound: f64,
}

macro_rules! unary {
    ($name:ident, $precise:ident, $bound:literal) => {
        Builtin {
            expression: concat!(stringify!($name), "(x)"),
            libm: |x, _| libm::$name(x),
            precise: Some(|x, _, cache| x.$precise(BITS, ToEven, cache)),
            bound: $bound,
        }
    };
}

const BUILTINS: [Builtin; 20] = [
    unary!(exp, exp, 1.5),
    unary!(log, ln, 1.5),
    unary!(log2, log2, 2.5),
    unary!(sin, sin, 2.0),
    unary!(cos, cos, 2.0),
    unary!(tan, tan, 3.5),
    unary!(asin, asin, 2.5),
    unary!(acos, acos, 2.0),
    unary!(atan, atan, 2.0),
    Builtin { expression: "tanh(x)", libm: |x, _| libm::tanh(x), precise: Some(tanh), bound: 3.0 },
    Builtin { expression: "erf(x)", libm: |x, _| libm::erf(x), precise: Some(erf), bound: 2.0 },
    Builtin { expression: "erfc(x)", libm: |x, _| libm::erfc(x), precise: Some(erfc), bound: 3.5 },
    Builtin { expression: "log1p(x)", libm: |x, _| libm::log1p(x), precise: Some(log1p), bound: 2.5 },
    Builtin { expression: "expm1(x)", libm: |x, _| libm::expm1(x), precise: Some(expm1), bound: 2.5 },
    Builtin { expression: "rsqrt(x)", libm: |x, _| x.sqrt().recip(), precise: Some(rsqrt), bound: 2.0 },
    Builtin { expression: "exp2(x)", libm: |x, _| libm::exp2(x), precise: Some(exp2), bound: 1.5 },
    Builtin { expression: "pow(x, y)", libm: libm::pow, precise: Some(pow), bound: 2.0 },
    Builtin { expression: "atan2(x, y)", libm: libm::atan2, precise: Some(atan2), bound: 2.5 },
    Builtin { expression: "round(x)", libm: |x, _| libm::round(x), precise: None, bound: 0.0 },
    Builtin { expression: "x % y", libm: libm::fmod, precise: None, bound: 0.0 },
];

fn check(format: Format, device: &str) -> Result<Completion, Failed> {
    if let Some(skipped) = absence(device)? {
        return Ok(skipped);
    }
    let samples = samples(format);
    let mut cache = Consts::new()?;
    let mut problems = Vec::new();
    for (builtin, results) in BUILTINS.iter().zip(run(format, device, &samples)?) {
        let errors =
            samples.iter().zip(results).map(|(&at, got)| (error(format, builtin, at, got, &mut cache), at, got));
        let (error, [x, y], got) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).ok_or("no results")?;
        if error > builtin.bound {
            problems.push(format!("{} is {got:e} for x = {x:e}, y = {y:e}: {error:.2} units out", builtin.expression));
        }
    }
    if problems.is_empty() { Ok(Completion::Completed) } else { Err(problems.join("\n").into()) }
}

/// A row of results for each built-in. Numbers travel as the bits of an `f64`.
fn run(format: Format, device: &str, samples: &[[f64; 2]]) -> Result<Vec<Vec<f64>>, Failed> {
    let (ty, count) = (format.name, BUILTINS.len());
    let mut source = format!("pub fn main(at: u64[n, 2]) -> u64[{count}, n] {{\nvar out: u64[{count}, n];\n");
    for (row, Builtin { expression, .. }) in BUILTINS.iter().enumerate() {
        source += &format!(
            "for i in 0..n {{
                let x = f64_from_bits(at[i, 0]) as {ty};
                let y = f64_from_bits(at[i, 1]) as {ty};
                out[{row}, i] = to_bits(({expression}) as f64);
            }}\n"
        );
    }
    let scratch = tempfile::tempdir()?;
    let bits: Vec<_> = samples.iter().map(|sample| sample.map(f64::to_bits)).collect();
    std::fs::write(scratch.path().join("builtins.het"), source + "return out;\n}\n")?;
    std::fs::write(scratch.path().join("at.json"), json!(bits).to_string())?;
    let arguments = ["run", "builtins.het", "at=at.json", "--format", "json", "--device", device];
    let output = succeed(command(HETC, scratch.path()).current_dir(&scratch).args(arguments))?;
    let rows: [Vec<u64>; BUILTINS.len()] = serde_json::from_value(output.parse::<Value>()?["return"].take())?;
    Ok(rows.map(|row| row.into_iter().map(f64::from_bits).collect()).into())
}

/// All pairs of special values, then seeded random ones from the ranges where each kind of error is largest.
fn samples(format: Format) -> Vec<[f64; 2]> {
    let (tiny, below_one) = (libm::scalbn(1.0, format.lowest), 1.0 - libm::scalbn(1.0, -format.digits));
    let special =
        [0.0, tiny, 0.5, below_one / 2.0, below_one, 1.0, 2.0, 3.0, PI, format.largest, f64::INFINITY, f64::NAN];
    let special: Vec<_> = special.into_iter().flat_map(|x| [x, -x]).collect();
    let mut samples: Vec<_> = special.iter().flat_map(|&x| special.iter().map(move |&y| [x, y])).collect();
    // The floats that come closest to a multiple of a right angle.
    samples.extend([[libm::scalbn(16367173.0, 72), 1.0], [libm::scalbn(6381956970095103.0, 797), 1.0]]);

    let mut random = fastrand::Rng::with_seed(SEED);
    let mut within = |limit: f64| (2.0 * random.f64() - 1.0) * limit;
    let exponents = -f64::from(format.lowest);
    samples.extend((0..RANDOM_SAMPLES).map(|turn| {
        let x = match turn % 6 {
            0 => within(1.0),
            1 => within(6.0),
            2 => within(exponents),
            3 => 1.0 + within(within_digits(format, turn)),
            4 => within(45.0).abs().exp2().round() * FRAC_PI_2,
            _ => within(exponents).exp2().copysign(within(1.0)),
        };
        let y = match turn / 6 % 4 {
            0 => within(exponents) / x.abs().log2(),
            1 => within(20.0).round(),
            2 => x * within(3.0),
            _ => within(exponents).exp2(),
        };
        [x, y]
    }));
    // Where `erfc` falls to zero, and where adding 1 loses digits.
    samples
        .extend((0..100).flat_map(|_| [[14.0 + within(14.0), 1.0], [within(1.0) * (within(30.0) - 30.0).exp2(), 1.0]]));
    samples.into_iter().map(|sample| sample.map(format.round)).collect()
}

/// A power of two between the format's precision and one half.
fn within_digits(format: Format, turn: usize) -> f64 {
    libm::scalbn(0.5, -(turn as i32 / 24 % format.digits))
}

/// In units in the last place.
fn error(format: Format, builtin: &Builtin, [x, y]: [f64; 2], got: f64, cache: &mut Consts) -> f64 {
    let wanted = (format.round)((builtin.libm)(x, y));
    let is_ordinary = |value: f64| value.is_finite() && value != 0.0;
    let Some(precise) = builtin.precise.filter(|_| is_ordinary(wanted) && got.is_finite()) else {
        return if got.to_bits() == wanted.to_bits() || got.is_nan() && wanted.is_nan() { 0.0 } else { f64::INFINITY };
    };
    let has_precise_value = is_ordinary(x) && (is_ordinary(y) || !builtin.expression.contains('y'));
    let (key, known) = ((builtin.expression, [x, y].map(f64::to_bits)), || PRECISE_VALUES.lock().expect("no panic"));
    let found = if has_precise_value { known().get(&key).cloned() } else { Some(big(wanted)) };
    let exact = found.unwrap_or_else(|| {
        let value = precise(&big(x), &big(y), cache);
        known().entry(key).or_insert(value).clone()
    });
    let unit = libm::scalbn(1.0, (libm::ilogb(wanted) + 1 - format.digits).max(format.lowest));
    let units = big(got).sub(&exact, BITS, ToEven).div(&big(unit), BITS, ToEven).abs();
    units.to_string().parse().ok().filter(|units: &f64| !units.is_nan()).unwrap_or(f64::INFINITY)
}

fn big(x: f64) -> BigFloat {
    let (fraction, exponent) = libm::frexp(x);
    let mut value = BigFloat::from_f64(fraction, BITS);
    value.set_exponent(exponent);
    value
}

fn rsqrt(x: &BigFloat, _: &BigFloat, _: &mut Consts) -> BigFloat {
    x.sqrt(BITS, ToEven).reciprocal(BITS, ToEven)
}

fn exp2(x: &BigFloat, _: &BigFloat, cache: &mut Consts) -> BigFloat {
    pow(&big(2.0), x, cache)
}

fn pow(x: &BigFloat, y: &BigFloat, cache: &mut Consts) -> BigFloat {
    let size = x.abs().ln(BITS, ToEven, cache).mul(y, BITS, ToEven).exp(BITS, ToEven, cache);
    if x.is_negative() && !y.div(&big(2.0), BITS, ToEven).is_int() { size.neg() } else { size }
}

fn atan2(y: &BigFloat, x: &BigFloat, cache: &mut Consts) -> BigFloat {
    let angle = y.div(x, BITS, ToEven).atan(BITS, ToEven, cache);
    let half_turn = if y.is_negative() { cache.pi(BITS, ToEven).neg() } else { cache.pi(BITS, ToEven) };
    if x.is_negative() { angle.add(&half_turn, BITS, ToEven) } else { angle }
}

/// Whether `x` is its own `log1p` and `expm1`, to far more digits than a float has.
fn is_tiny(x: &BigFloat) -> bool {
    x.abs() < big(1e-30)
}

fn log1p(x: &BigFloat, _: &BigFloat, cache: &mut Consts) -> BigFloat {
    if is_tiny(x) { x.clone() } else { x.add(&big(1.0), BITS, ToEven).ln(BITS, ToEven, cache) }
}

fn expm1(x: &BigFloat, _: &BigFloat, cache: &mut Consts) -> BigFloat {
    if is_tiny(x) { x.clone() } else { x.max(&big(-100.0)).exp(BITS, ToEven, cache).sub(&big(1.0), BITS, ToEven) }
}

/// Beyond the clamp, the result is 1 to far more digits than a float has. So too for [`erf`].
fn tanh(x: &BigFloat, _: &BigFloat, cache: &mut Consts) -> BigFloat {
    x.clamp(&big(-30.0), &big(30.0)).tanh(BITS, ToEven, cache)
}

/// By the Taylor series, whose largest term leaves most of the bits intact.
fn erf(x: &BigFloat, _: &BigFloat, cache: &mut Consts) -> BigFloat {
    let x = x.clamp(&big(-7.0), &big(7.0));
    let factor = x.mul(&x, BITS, ToEven).neg();
    let (mut power, mut sum) = (x.clone(), x);
    for n in (1..220).map(f64::from) {
        power = power.mul(&factor, BITS, ToEven).div(&big(n), BITS, ToEven);
        sum = sum.add(&power.div(&big(2.0 * n + 1.0), BITS, ToEven), BITS, ToEven);
    }
    sum.mul(&big(2.0), BITS, ToEven).div(&cache.pi(BITS, ToEven).sqrt(BITS, ToEven), BITS, ToEven)
}

/// By Laplace's continued fraction, where that converges quickly.
fn erfc(x: &BigFloat, y: &BigFloat, cache: &mut Consts) -> BigFloat {
    if *x < big(3.0) {
        return big(1.0).sub(&erf(x, y, cache), BITS, ToEven);
    }
    let level = |rest: BigFloat, n: i32| big(f64::from(n) / 2.0).div(&rest, BITS, ToEven).add(x, BITS, ToEven);
    let divisor = (1..100).rev().fold(x.clone(), level).mul(&cache.pi(BITS, ToEven).sqrt(BITS, ToEven), BITS, ToEven);
    x.mul(x, BITS, ToEven).neg().exp(BITS, ToEven, cache).div(&divisor, BITS, ToEven)
}
