//! `zeros:SHAPE` and `random:SHAPE`.

use half::{bf16, f16};
use hetc_abi::{Array, Element, Failure, Scalar};
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use super::{bad, check_rank};
use crate::layout::{Run, runs};
use crate::number::excerpt;
use crate::threads;

/// Each piece of this many elements has its own generator, so the values do not depend on the threads.
const PIECE: usize = 1 << 19;

pub fn zeros(shape: &str, element: &Element, rank: usize) -> Result<Array, Failure> {
    let sizes = shape.split('x').filter(|_| !shape.is_empty()).map(str::parse).collect::<Result<Vec<u64>, _>>();
    let sizes = sizes.map_err(|_| bad(format!("expected sizes such as 512x512, got `{}`", excerpt(shape))))?;
    check_rank(&sizes, rank)?;
    Array::zeros(element.clone(), sizes)
}

/// Floats in [0, 1), integers from 0 to 99, and either `bool`.
pub fn random(shape: &str, element: &Element, rank: usize, name: &str) -> Result<Array, Failure> {
    let mut array = zeros(shape, element, rank)?;
    let (seed, runs, stride) = (crc32fast::hash(name.as_bytes()), runs(element), element.bytes().max(1) as usize);
    threads::for_each_piece(&mut array.bytes, PIECE.saturating_mul(stride), |index, piece| {
        let mut generator = Xoshiro256PlusPlus::seed_from_u64(u64::from(seed) << 32 | index);
        if let &Element::Scalar(scalar) = element {
            return fill(piece, scalar, &mut generator);
        }
        for record in piece.chunks_mut(stride) {
            for &Run { scalar, offset, count } in &runs {
                fill(&mut record[offset..][..count * scalar.bytes() as usize], scalar, &mut generator);
            }
        }
    });
    Ok(array)
}

fn fill(bytes: &mut [u8], scalar: Scalar, generator: &mut Xoshiro256PlusPlus) {
    fn each<const N: usize>(bytes: &mut [u8], generator: &mut Xoshiro256PlusPlus, value: impl Fn(u64) -> [u8; N]) {
        bytes.as_chunks_mut().0.iter_mut().for_each(|slot| *slot = value(generator.next_u64()));
    }
    // With no more digits than the type holds, a value cannot round up to 1.
    let fraction = |word: u64, digits: u32| (word >> (64 - digits)) as i64 as f64 / (1u64 << digits) as f64;
    let below_100 = |word: u64| ((word >> 32) * 100) >> 32;
    match (scalar, scalar.bytes()) {
        (Scalar::Bool, _) => each(bytes, generator, |word| [(word >> 63) as u8]),
        (Scalar::F16, _) => each(bytes, generator, |word| f16::from_f64(fraction(word, 11)).to_le_bytes()),
        (Scalar::Bf16, _) => each(bytes, generator, |word| bf16::from_f64(fraction(word, 8)).to_le_bytes()),
        (Scalar::F32, _) => each(bytes, generator, |word| (fraction(word, 24) as f32).to_le_bytes()),
        (Scalar::F64, _) => each(bytes, generator, |word| fraction(word, 53).to_le_bytes()),
        (_, 1) => each(bytes, generator, |word| [below_100(word) as u8]),
        (_, 2) => each(bytes, generator, |word| (below_100(word) as u16).to_le_bytes()),
        (_, 4) => each(bytes, generator, |word| (below_100(word) as u32).to_le_bytes()),
        _ => each(bytes, generator, |word| below_100(word).to_le_bytes()),
    }
}
