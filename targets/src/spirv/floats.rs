//! The float operations that Vulkan lacks, or may round too loosely.

use hetc_abi::shader::Setting;
use rspirv::spirv::{GlslStd450Op as Glsl, Op};

use super::value::{Id, Term, Ty};

/// Rounds once, or as good as once where the device would round twice. The float built-ins rely on that.
pub fn fma<'w>(a: Id<'w>, b: Id<'w>, c: Id<'w>) -> Id<'w> {
    let w = a.writer;
    w.call("fma", a.ty, &[a, b, c], |x| {
        let is_fused = w.setting(Setting::FusesFma).differs(0);
        Some(w.choose(is_fused, || w.glsl(Glsl::Fma, x), || fma_by_halves(x[0], x[1], x[2])))
    })
}

/// A loose quotient takes one Newton step, which makes it exact whenever the true one is a float.
pub fn divide<'w>(dividend: Id<'w>, divisor: Id<'w>) -> Id<'w> {
    let w = dividend.writer;
    let refined = |dividend: Id<'w>, divisor: Id<'w>| {
        // The reciprocal and the remainder must both stay normal.
        let (size, bound) = (abs(divisor), if divisor.ty.bits() == 32 { 2f64.powi(32) } else { 2f64.powi(256) });
        let upwards = size.below(bound.powi(-2)).select(bound.beside(size), 1.0);
        let scale = size.above(bound.powi(2)).select(bound.recip().beside(size), upwards);
        let (dividend, divisor) = (dividend * scale, divisor * scale);
        let inverse = 1.0.beside(divisor) / divisor;
        let quotient = dividend * inverse;
        improved(quotient, fma(fma(-quotient, divisor, dividend), inverse, quotient))
    };
    w.call("divide", dividend.ty, &[dividend, divisor], |x| {
        Some(w.choose(w.setting(Setting::RoundsCorrectly).differs(0), || x[0] / x[1], || refined(x[0], x[1])))
    })
}

pub fn sqrt<'w>(square: Id<'w>) -> Id<'w> {
    let w = square.writer;
    w.call("sqrt", square.ty, &[square], |x| {
        let root = w.glsl(Glsl::Sqrt, x);
        let refined = || improved(root, fma(fma(-root, root, x[0]), w.glsl(Glsl::InverseSqrt, x) * 0.5, root));
        Some(w.choose(w.setting(Setting::RoundsCorrectly).differs(0), || root, refined))
    })
}

pub fn abs(x: Id) -> Id {
    x.writer.glsl(Glsl::FAbs, &[x])
}

/// `Floor`, `Ceil` or `Trunc`. Mesa's lavapipe may leave an `f64` beyond 2^24 as it is.
pub fn round(x: Id, function: Glsl) -> Id {
    const WHOLE: f64 = (1u64 << 52) as f64;
    if x.ty.bits() == 32 {
        return x.writer.glsl(function, &[x]);
    }
    let size = abs(x);
    let nearest = size.below(WHOLE).select(size + WHOLE - WHOLE, size);
    let inwards = nearest.above(size).select(nearest - 1.0, nearest);
    let outwards = || nearest.below(size).select(nearest + 1.0, nearest);
    let rounded = match function {
        Glsl::Floor => x.below(0.0).select(outwards(), inwards),
        Glsl::Ceil => x.above(0.0).select(outwards(), inwards),
        _ => inwards,
    };
    (rounded.bits() | (x.bits() & (1 << 63))).read_as(x.ty)
}

/// `par.saturate`. SPIR-V's own conversion is undefined out of range.
pub fn saturate(x: Id, bits: u32, is_unsigned: bool) -> Id {
    let (magnitude_bits, ty) = (bits - u32::from(!is_unsigned), Ty::Int(bits.max(32)));
    let (beyond, greatest) = (2f64.powi(magnitude_bits as i32), u64::MAX >> (64 - magnitude_bits));
    let (least, op) = if is_unsigned { (0.0, Op::ConvertFToU) } else { (-beyond, Op::ConvertFToS) };
    let inside = x.below(least).select(least.beside(x), x.below(beyond).select(x, 0.0)).convert(op, ty);
    x.compare(Op::FOrdGreaterThanEqual, beyond).select(greatest.beside(inside), inside).resize(bits)
}

/// From an `f16`'s bits to an `f32`.
pub fn widen_half(half: Id) -> Id {
    let half = half.resize(32);
    let (sign, size) = ((half & 0x8000) << 16, half & 0x7fff);
    let subnormal = (size.convert(Op::ConvertUToF, Ty::Float(32)) * 2f64.powi(-24)).bits();
    let rebias = size.below(0x7c00).select(half.writer.u32((127 - 15) << 23), (255 - 31) << 23);
    (sign | size.below(0x400).select(subnormal, (size << 13) + rebias)).read_as(Ty::Float(32))
}

/// From an `f32` to the bits of the nearest `f16`. Vulkan's conversion may truncate, and flush subnormals.
pub fn narrow_to_half(single: Id) -> Id {
    const LEAST_NORMAL: u64 = (127 - 14) << 23;
    const TOO_LARGE: u64 = (127 + 16) << 23;
    let (sign, size) = (single.bits() >> 16 & 0x8000, single.bits() & 0x7fff_ffff);
    // Beside a half, an `f32`'s last place is worth the least subnormal `f16`.
    let subnormal = (abs(single) + 0.5).bits() & 0x7ff;
    let normal = (size - ((127 - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    let special = size.above(0x7f80_0000).select(single.writer.u32(0x7e00), 0x7c00);
    (sign | size.below(LEAST_NORMAL).select(subnormal, size.below(TOO_LARGE).select(normal, special))).resize(16)
}

/// Zeros and infinities spoil a Newton step, and need none.
fn improved<'w>(estimate: Id<'w>, stepped: Id<'w>) -> Id<'w> {
    stepped.differs(estimate).select(stepped, estimate)
}

/// Adds the exact errors of the product (Dekker's method) and of the sum (Knuth's) back to the sum.
fn fma_by_halves<'w>(a: Id<'w>, b: Id<'w>, c: Id<'w>) -> Id<'w> {
    let (low_bits, huge) = if a.ty.bits() == 32 { (12, 2f64.powi(120)) } else { (27, 2f64.powi(1000)) };
    let rough = a * b;
    // The product alone may overflow.
    let is_huge = abs(rough).above(huge);
    let [shrink, restore] = [0.25, 4.0].map(|factor| is_huge.select(factor.beside(a), 1.0));
    let (a, addend) = (a * shrink, c * shrink);
    let halves = |x: Id<'w>, bias: u64| {
        let high = ((x.bits() + bias) & u64::MAX << low_bits).read_as(x.ty);
        (high, x - high)
    };
    let ((a_high, a_low), (b_high, b_low)) = (halves(a, 1 << (low_bits - 1)), halves(b, 0));
    let product = a * b;
    let product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low;
    let sum = product + addend;
    let taken = sum - product;
    let error = (product - (sum - taken)) + (addend - taken) + product_error;
    (abs(error).below(f64::INFINITY) & rough.differs(0.0)).select((sum + error) * restore, rough + c)
}
