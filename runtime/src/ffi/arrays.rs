//! Making, reading and lending a plan's arrays.

use std::ffi::{c_char, c_int, c_void};
use std::slice;

use hetc_abi::{Array, Element, Failure};

use super::handles::{self, Object};
use super::{give, null, status_of, text};

const MAX_RANK: u64 = 8;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_array_new(
    plan: u64,
    element: *const c_char,
    rank: u64,
    shape: *const u64,
    contents: *const c_void,
    array: *mut u64,
) -> c_int {
    status_of(|| unsafe {
        let (element, shape) = layout(element, rank, shape)?;
        let length = Array::size_in_bytes(&element, shape).filter(|_| !contents.is_null());
        let contents = length.map(|length| slice::from_raw_parts(contents.cast(), length as usize));
        let made = handles::plan(plan)?.array(&element, shape, contents)?;
        give(array, || handles::insert(Object::Array(made)))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_array_borrow_cuda(
    plan: u64,
    element: *const c_char,
    rank: u64,
    shape: *const u64,
    address: u64,
    ordinal: u64,
    is_writable: c_int,
    array: *mut u64,
) -> c_int {
    status_of(|| unsafe {
        let (element, shape) = layout(element, rank, shape)?;
        let place = (ordinal.try_into().unwrap_or(u32::MAX), address);
        let made = handles::plan(plan)?.borrow_cuda(&element, shape, place, is_writable != 0)?;
        give(array, || handles::insert(Object::Array(made)))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_array_shape(array: u64, rank: *mut u64, shape: *mut u64) -> c_int {
    status_of(|| unsafe {
        let sizes = handles::array(array)?.shape()?;
        give(rank, || sizes.len() as u64)?;
        sizes.iter().enumerate().try_for_each(|(axis, &size)| give(shape.wrapping_add(axis), || size))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_array_read(array: u64, target: *mut c_void, bytes: u64) -> c_int {
    status_of(|| match bytes {
        0 => handles::array(array)?.read(&mut []),
        _ if target.is_null() => Err(null()),
        _ => handles::array(array)?.read(unsafe { slice::from_raw_parts_mut(target.cast(), bytes as usize) }),
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_array_write(array: u64, source: *const c_void, bytes: u64) -> c_int {
    status_of(|| handles::array(array)?.write(unsafe { items(source.cast(), bytes) }?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hetc_array_lend(array: u64, address: *mut u64, ordinal: *mut i64, loan: *mut u64) -> c_int {
    status_of(|| unsafe {
        let made = handles::array(array)?.lend()?;
        give(address, || made.address)?;
        give(ordinal, || made.ordinal.map_or(-1, i64::from))?;
        give(loan, || handles::insert(Object::Loan(made)))
    })
}

unsafe fn layout<'a>(element: *const c_char, rank: u64, shape: *const u64) -> Result<(Element, &'a [u64]), Failure> {
    if rank > MAX_RANK {
        return Err(Failure::BadInput(format!("the rank is {rank}, and the limit is {MAX_RANK}")));
    }
    let element = unsafe { text(element) };
    let unknown = |_| Failure::BadInput(format!("`{element}` is not an element type"));
    Ok((serde_json::from_str(&element).map_err(unknown)?, unsafe { items(shape, rank) }?))
}

unsafe fn items<'a, T>(start: *const T, count: u64) -> Result<&'a [T], Failure> {
    match count {
        0 => Ok(&[]),
        _ if start.is_null() => Err(null()),
        _ => Ok(unsafe { slice::from_raw_parts(start, count as usize) }),
    }
}
