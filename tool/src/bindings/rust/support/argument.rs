use std::slice;

use super::array::Array;
use super::device_array::DeviceArray;
use super::element::Element;

/// What a parameter that is only read takes.
///
/// | Rank | Argument |
/// |---|---|
/// | Any | `(&elements, [size, …])`, `&Array` or `&DeviceArray` |
/// | 0 | `&T` |
/// | 1 | `&[T]`, `&[T; N]`, `&Vec<T>` or `&Box<[T]>` |
/// | 2 | `&[[T; N]]`, `&[[T; N]; M]` or `&Vec<[T; N]>` |
///
/// # Safety
/// Only this module implements it. The memory stays valid for as long as `Self` could.
pub unsafe trait Input<T: Element, const RANK: usize> {
    #[doc(hidden)]
    fn locate(self) -> Location<RANK>;
}

/// What a `mut` parameter takes: as [`Input`], with `&mut` for `&`.
///
/// # Safety
/// As for [`Input`], and nothing else refers to the memory meanwhile.
pub unsafe trait InOut<T: Element, const RANK: usize> {
    #[doc(hidden)]
    fn locate(self) -> Location<RANK>;
}

#[doc(hidden)]
#[derive(Debug)]
pub enum Location<const RANK: usize> {
    // The shape is the caller's claim, and is yet to be checked against the length.
    Host { start: *mut u8, length: usize, shape: [usize; RANK] },
    Device(u64),
}

unsafe impl<T: Element, S: AsRef<[T]> + ?Sized, const RANK: usize> Input<T, RANK> for (&S, [usize; RANK]) {
    fn locate(self) -> Location<RANK> {
        let elements = S::as_ref(self.0);
        Location::Host { length: elements.len(), start: elements.as_ptr().cast_mut().cast(), shape: self.1 }
    }
}

unsafe impl<T: Element, S: AsMut<[T]> + ?Sized, const RANK: usize> InOut<T, RANK> for (&mut S, [usize; RANK]) {
    fn locate(self) -> Location<RANK> {
        let elements = S::as_mut(self.0);
        Location::Host { length: elements.len(), start: elements.as_mut_ptr().cast(), shape: self.1 }
    }
}

// Implements a trait for a type that gives its elements and its shape.
macro_rules! shaped {
    ($trait:ident<$rank:tt> [$($size:ident),*] for $type:ty: |$it:ident| $shape:expr, $elements:expr) => {
        unsafe impl<T: Element, $(const $size: usize),*> $trait<T, $rank> for $type {
            fn locate(self) -> Location<$rank> {
                let $it = self;
                let shape = $shape;
                $trait::<T, $rank>::locate(($elements, shape))
            }
        }
    };
}

shaped!(Input<0> [] for &T: |it| [], slice::from_ref(it));
shaped!(Input<1> [] for &[T]: |it| [it.len()], it);
shaped!(Input<1> [] for &&[T]: |it| [it.len()], it);
shaped!(Input<1> [] for &Box<[T]>: |it| [it.len()], it);
shaped!(Input<1> [N] for &[T; N]: |it| [N], it);
shaped!(Input<1> [] for &Vec<T>: |it| [it.len()], it);
shaped!(Input<2> [N] for &[[T; N]]: |it| [it.len(), N], it.as_flattened());
shaped!(Input<2> [M, N] for &[[T; N]; M]: |it| [M, N], it.as_flattened());
shaped!(Input<2> [N] for &Vec<[T; N]>: |it| [it.len(), N], it.as_flattened());
shaped!(Input<RANK> [RANK] for &Array<T, RANK>: |it| it.shape(), it);

shaped!(InOut<0> [] for &mut T: |it| [], slice::from_mut(it));
shaped!(InOut<1> [] for &mut [T]: |it| [it.len()], it);
shaped!(InOut<1> [] for &mut &mut [T]: |it| [it.len()], it);
shaped!(InOut<1> [] for &mut Box<[T]>: |it| [it.len()], it);
shaped!(InOut<1> [N] for &mut [T; N]: |it| [N], it);
shaped!(InOut<1> [] for &mut Vec<T>: |it| [it.len()], it);
shaped!(InOut<2> [N] for &mut [[T; N]]: |it| [it.len(), N], it.as_flattened_mut());
shaped!(InOut<2> [M, N] for &mut [[T; N]; M]: |it| [M, N], it.as_flattened_mut());
shaped!(InOut<2> [N] for &mut Vec<[T; N]>: |it| [it.len(), N], it.as_flattened_mut());
shaped!(InOut<RANK> [RANK] for &mut Array<T, RANK>: |it| it.shape(), it);

unsafe impl<T: Element, const RANK: usize> Input<T, RANK> for &DeviceArray<T, RANK> {
    fn locate(self) -> Location<RANK> {
        Location::Device(self.handle.id)
    }
}

unsafe impl<T: Element, const RANK: usize> InOut<T, RANK> for &mut DeviceArray<T, RANK> {
    fn locate(self) -> Location<RANK> {
        Location::Device(self.handle.id)
    }
}
