/// A scalar or a struct of the program.
///
/// # Safety
/// Only this module implements it. The type has the layout that its description gives, and any bytes are a valid
/// value of it once each `bool` among them is 0 or 1.
pub unsafe trait Element: Copy + Send + Sync + 'static {
    // JSON that ends in a zero byte.
    #[doc(hidden)]
    const DESCRIPTION: &'static str;

    #[doc(hidden)]
    const HAS_BOOL: bool = false;

    // Makes each `bool` in the value 0 or 1.
    #[doc(hidden)]
    unsafe fn repair(_value: *mut Self) {}
}

/// An IEEE 754 half-precision float, as its bits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(transparent)]
pub struct F16(pub u16);

/// A bfloat16, as its bits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(transparent)]
pub struct Bf16(pub u16);

macro_rules! numbers {
    ($($type:ty = $name:literal),*) => {$(
        unsafe impl Element for $type {
            const DESCRIPTION: &'static str = concat!('"', $name, "\"\0");
        }
    )*};
}

numbers!(i8 = "i8", i16 = "i16", i32 = "i32", i64 = "i64", u8 = "u8", u16 = "u16", u32 = "u32", u64 = "u64");
numbers!(F16 = "f16", Bf16 = "bf16", f32 = "f32", f64 = "f64");

unsafe impl Element for bool {
    const DESCRIPTION: &'static str = "\"bool\"\0";
    const HAS_BOOL: bool = true;

    unsafe fn repair(value: *mut Self) {
        unsafe { value.write(value.cast::<u8>().read() != 0) }
    }
}

// What a failed call or an undefined `shared` array leaves in memory is unspecified, and Rust allows a `bool` only two
// values. So all that the library has written passes through here before anything refers to it.
//
// SAFETY: `values` is aligned, and `count` elements there may be read and written.
pub(super) unsafe fn repair<T: Element>(values: *mut u8, count: usize) {
    if T::HAS_BOOL {
        (0..count).for_each(|index| unsafe { T::repair(values.cast::<T>().add(index)) });
    }
}
