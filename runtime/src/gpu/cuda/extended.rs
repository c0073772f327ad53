//! Kernels that need a newer architecture: their shared memory, and the tensor maps through which they read.

use std::ptr;

use cudarc::driver::sys::{self, CUfunction, CUtensorMap};
use hetc_abi::{Extended, Failure, TileMap, Word};

use super::cards::check;

const ROW_BYTES: u32 = 128;

/// # Safety
/// The function is loaded in the current context.
pub unsafe fn allow_shared_memory(function: CUfunction, kernel: &Extended) -> Result<(), Failure> {
    let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    check("reserve shared memory", unsafe { sys::cuFuncSetAttribute(function, limit, kernel.shared_bytes as i32) })
}

/// The tensor maps for a launch with these words.
pub fn tensor_maps(kernel: &Extended, words: &[u64]) -> Result<Vec<CUtensorMap>, Failure> {
    kernel.tile_maps.iter().map(|map| encode(map, words)).collect()
}

fn encode(map: &TileMap, words: &[u64]) -> Result<CUtensorMap, Failure> {
    let [buffer, offset, width, height, batches, row_bytes, batch_bytes] = map.words.map(|word| match word {
        Word::Constant(constant) => constant,
        Word::Parameter(position) => words[position],
    });
    let element = match map.element_bytes {
        1 => sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT8,
        2 => sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT16,
        4 => sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT32,
        _ => sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT64,
    };
    let (sizes, strides) = ([width, height, batches], [row_bytes, batch_bytes]);
    let (tile, steps) = ([ROW_BYTES / map.element_bytes, map.rows, 1], [1; 3]);
    let mut encoded = CUtensorMap { opaque: [0; 16] };
    // SAFETY: the arrays have the lengths that three axes need, and the device's address is not followed.
    let result = unsafe {
        sys::cuTensorMapEncodeTiled(
            &mut encoded,
            element,
            3,
            ptr::without_provenance_mut(buffer.wrapping_add(offset) as usize),
            sizes.as_ptr(),
            strides.as_ptr(),
            tile.as_ptr(),
            steps.as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
            sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
    };
    check("describe a matrix to the copy engine", result).map(|()| encoded)
}
