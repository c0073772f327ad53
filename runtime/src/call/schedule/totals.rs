//! Joins what the parts of a reduction leave, on the host.

use hetc_abi::task::{Reduction, Total};
use hetc_abi::{Failure, Scalar};

use crate::buffer::Buffer;
use crate::gpu::Gpu;
use crate::layout::word;
use crate::number::convert;

/// The bits of each total.
pub fn read(totals: &[Total], buffer: &mut Buffer, gpu: Option<&mut Gpu>) -> Result<Vec<u64>, Failure> {
    let bytes = buffer.host_bytes(false, gpu)?;
    Ok(totals.iter().map(|total| word(&bytes[total.offset as usize..][..total.scalar.bytes() as usize])).collect())
}

pub fn write(totals: &[Total], values: &[u64], buffer: &mut Buffer, gpu: Option<&mut Gpu>) -> Result<(), Failure> {
    let bytes = buffer.host_bytes(true, gpu)?;
    totals.iter().zip(values).for_each(|(total, value)| put(total.scalar, *value, &mut bytes[total.offset as usize..]));
    Ok(())
}

/// The totals of two neighbouring runs of rows, together.
pub fn combine(totals: &[Total], earlier: &[u64], later: &[u64]) -> Vec<u64> {
    let one = |(at, total): (usize, &Total)| match total.reduction {
        Some(Reduction::Follow) => {
            let [before, after] = [earlier, later].map(|values| signed(totals[at - 1].scalar, values[at - 1]));
            if before < after { later[at] } else { earlier[at] }
        }
        Some(reduction) => apply(reduction, total.scalar, earlier[at], later[at]),
        None => later[at],
    };
    totals.iter().enumerate().map(one).collect()
}

/// Adds a device's own bins to the program's.
pub fn add_bins(scalar: Scalar, own: &mut Buffer, bins: &mut Buffer, mut gpu: Option<&mut Gpu>) -> Result<(), Failure> {
    let (counts, size) = (own.host_bytes(false, gpu.as_deref_mut())?, scalar.bytes() as usize);
    for (bin, count) in bins.host_bytes(true, gpu)?.chunks_exact_mut(size).zip(counts.chunks_exact(size)) {
        // Adding nothing would lose the sign of a zero.
        if word(count) != 0 {
            put(scalar, apply(Reduction::Add, scalar, word(bin), word(count)), bin);
        }
    }
    Ok(())
}

fn put(scalar: Scalar, bits: u64, target: &mut [u8]) {
    let size = scalar.bytes() as usize;
    target[..size].copy_from_slice(&bits.to_le_bytes()[..size]);
}

fn apply(reduction: Reduction, scalar: Scalar, lhs: u64, rhs: u64) -> u64 {
    if let Some((x, y)) = scalar.float_value(lhs).zip(scalar.float_value(rhs)) {
        // An `f64` has over twice the digits of the narrower floats, so rounding twice does no harm.
        let wide = match reduction {
            Reduction::Mul => x * y,
            Reduction::Min => x.min(y),
            Reduction::Max => x.max(y),
            _ => x + y,
        };
        return convert(wide.to_bits(), Scalar::F64, scalar).expect("any float rounds to another");
    }
    let result = match reduction {
        Reduction::Add => lhs.wrapping_add(rhs),
        Reduction::Mul => lhs.wrapping_mul(rhs),
        Reduction::And => lhs & rhs,
        Reduction::Or => lhs | rhs,
        Reduction::Xor => lhs ^ rhs,
        Reduction::Min => signed(scalar, lhs).min(signed(scalar, rhs)) as u64,
        Reduction::Max | Reduction::Follow => signed(scalar, lhs).max(signed(scalar, rhs)) as u64,
        Reduction::UnsignedMin => lhs.min(rhs),
        Reduction::UnsignedMax => lhs.max(rhs),
    };
    result & u64::MAX >> spare_bits(scalar)
}

fn signed(scalar: Scalar, bits: u64) -> i64 {
    (bits as i64) << spare_bits(scalar) >> spare_bits(scalar)
}

fn spare_bits(scalar: Scalar) -> u64 {
    if scalar == Scalar::Bool { 63 } else { 64 - 8 * scalar.bytes() }
}
