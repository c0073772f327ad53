use std::ptr;

use super::arrays::*;
use super::calls::*;
use super::plans::*;
use super::*;
use crate::testing::entries::{rotate, two_arrays, words};
use crate::testing::{metadata, raw_program};

fn error() -> &'static str {
    unsafe { CStr::from_ptr(hetc_error()) }.to_str().unwrap()
}

#[test]
fn addresses_are_checked_and_results_handed_over() {
    let (program, mut plan) = (raw_program(&metadata(two_arrays("mut a")), rotate), 0);
    let (mut memory, mut results) = ([1u64, 2, 10, 20], [0; 2]);
    let start = memory.as_mut_ptr() as u64;
    assert_eq!(unsafe { hetc_plan_default(program, &mut plan) }, 0);
    hetc_release(plan);
    let mut call =
        |a, n| unsafe { hetc_plan_call(plan, 0, [0, a, n, 0, start + 16, 2].as_ptr(), 0, results.as_mut_ptr()) };
    assert_eq!([c"cpu", c"gpu"].map(|name| unsafe { hetc_plan_move(plan, name.as_ptr()) }), [0, 2]);
    assert_eq!((call(0, 2), error()), (2, "argument `a`: its address is null"));
    assert_eq!((call(start, u64::MAX), error()), (2, "argument `a`: the sizes [-1] are negative or too large"));
    assert_eq!((call(start + 1, 2), error()), (2, "argument `b`: it overlaps `a`, and both are `mut`"));
    assert_eq!((call(start, 2), error()), (0, ""));
    assert_eq!((memory, words(results[0] as *const u64), results[1]), ([11, 21, 0, 0], [1, 2], 2));
    [results[0] as *mut _, ptr::null_mut()].into_iter().for_each(|result| hetc_free(result));
}

#[test]
fn released_handles_are_refused() {
    let (program, mut plan, mut arrays) = (raw_program(&metadata(two_arrays("mut a")), rotate), 0, [0; 2]);
    unsafe {
        assert_eq!(hetc_plan_open(program, c"cpu".as_ptr(), 0, &mut plan), 0);
        for array in &mut arrays {
            assert_eq!(hetc_array_new(plan, cr#""u64""#.as_ptr(), 1, &0, ptr::null(), array), 0);
        }
        hetc_release(arrays[0]);
        let submit = || hetc_plan_submit(plan, 0, [1, arrays[0], 1, arrays[1]].as_ptr(), &mut 0, ptr::null_mut());
        assert_eq!((submit(), error()), (2, "argument `a`: the array is closed, or is not this library's"));
        assert_eq!((hetc_plan_wait(arrays[1]), hetc_array_read(arrays[1], ptr::null_mut(), 0)), (2, 0));
        hetc_release(plan);
        assert_eq!((hetc_array_read(arrays[1], ptr::null_mut(), 0), error()), (2, "the plan is closed"));
        assert_eq!((submit(), error()), (2, "the plan is closed, or is not this library's"));
    }
}
