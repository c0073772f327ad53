use crate::support::*;

#[test]
fn only_a_bare_integer_literal_becomes_a_float() {
    assert!(ir(&in_function("let y: f32[2] = [1, -2]; b[0] = 3;")).contains("-2.000000e+00 : f32"));
    accepts("fn g<T>(a: T, b: T) { } fn f(x: f16) { g(1, x); }");
    refuses_body("let y = $1 / 2 * x;", "expected `f32`, found an integer");
    refuses_body("let two = 2; let y = $two * x;", "expected `f32`, found an integer");
    refuses_body("let two = 2; let y = clamp(0, $two, x);", "mismatched types");
    refuses_body("let y = 1 & $x;", "needs an integer or a `bool`");
    refuses_body("let y: f16 = $70000;", "does not fit `f16`");
    refuses_body("let y = $k * 2.0;", "mismatched types");
}

#[test]
fn a_comparison_decides_only_what_nothing_else_does() {
    assert!(ir("fn f(k: u8) { var s = 7; let c = s < k; }").contains("7 : ui8"));
    assert!(ir("fn f(k: u8, w: i32) { var s = 7; let c = s < k; s = w; }").contains("7 : i32"));
    assert!(ir("fn f(k: u8, w: i32) { var (s, t) = (7, 1); let c = s < k && t < w && s < t; }").contains("7 : i64"));
    assert!(ir(&in_function("let y = k < 3_000_000_000;")).contains("3000000000 : i64"));
    refuses_body("let y = k < $30_000_000_000_000_000_000;", "does not fit");
    accepts(&in_function("let y = 1.0; let c = to_bits(y) < n && y == x && to_bits(2.0) > k;"));
    refuses_body("let y = k + $3_000_000_000 > 0;", "does not fit `i32`");
    refuses_body("let y = $k < x;", "mismatched types");
    refuses_body("let y = k == $true;", "mismatched types");
    refuses_body("let y = k + $n;", "mismatched types");
}

#[test]
fn filled_arrays() {
    refuses_body("var y: f32[n] = $k;", "expected `f32`, found `i32`");
    refuses_body("var y: $f32[_] = x;", "needs all its sizes");
    refuses_body("var y: f32[n, n] = $a;", "mismatched types");
    refuses_body("b = $x;", "mismatched types");
    refuses_body("b = $0;", "found an integer");
    refuses("const Z: $f32[_] = 1;", "needs all its sizes");
    refuses("const Z: $f32[1 << 40] = 1;", "a constant holds at most");
    refuses("const Z: i8[2] = $1.5;", "mismatched types");
    refuses("kernel fn k(n: i64) { var y: i8[$n] = 1; }", "must be a constant");
    assert!(!ir(&in_function("var y: f32[n] = 0;")).contains("code.for"));
}

#[test]
fn a_part_of_a_converted_array_converts_no_more() {
    assert!(!ir(&in_function("let y = (a as f64)[k];")).contains("code.for"));
    refuses_body("let y: f32[3] = $grid[0] as f32;", "expected 3 on axis 0, found 4");
}

#[test]
fn open_ranges() {
    refuses_body("let y = grid[$.., 2];", "must be the last index");
    refuses_body("let y: i32[2] = $grid[0, 1..];", "expected 2 on axis 0, found 3");
    refuses_body("let y = a[..$x];", "needs an integer");
}

#[test]
fn reshaped_places_overlap_as_their_elements_do() {
    let calling =
        |arguments| format!("fn g(mut p: i8[m], mut q: i8[n]) {{ }} fn f(mut a: i8[2, 4]) {{ g({arguments}); }}");
    refuses(&calling("reshape(a, 8), $a[1, 2..]"), "overlap");
    assert!(ir(&calling("reshape(a, 4, 2)[1], a[1]")).contains("code.disjoint"));
}

#[test]
fn several_places_at_once() {
    refuses_body("(b[0], $a[0]) = (x, x);", "not a `mut` parameter");
    refuses_body("(b[0], $1) = (x, 1);", "not a variable");
    refuses_body("(b[0], b[1]) = $(x, x, x);", "expected 2 values, found 3");
    refuses_body("(b[0], b[1]) = (x, $k);", "expected `f32`");
    refuses_body("(_, grid[0]) = (x, $[1, 2]);", "size mismatch");
    refuses("fn g() -> (i8, i8) { return (1, 2); } fn f(mut a: i8, mut b: u8) { (a, b) = $g(); }", "expected `u8`");
    refuses(
        "kernel fn k() { var (a, b) = (0, 0); (a, b) = (1, local_id(0)); if b > 0 { $barrier(); } }",
        "every thread",
    );
    accepts("kernel fn k() { var (a, b) = (0, 0); (a, b) = (1, local_id(0)); if a > 0 { barrier(); } }");
}

#[test]
fn local_constants() {
    accepts("fn f(a: u8, b: i64, c: f32[3]) { const N = 3; let y = a + N; let z = b + N; let w: f32[N] = c; }");
    accepts("fn unused<T>(x: T) -> T { const ONE = 1 as T; return x + ONE; }");
    refuses_body("const N = $k + 1;", "a constant cannot use the variable `k`");
    refuses("const k = 1; fn f(k: i64) { const N = $k; }", "cannot use the variable");
    refuses("fn g() -> i64 { return 1; } fn f() { const N = $g(); }", "a constant cannot call");
    refuses_body("const N = $absent;", "cannot find");
    refuses_body("const N = 1; $N = 2;", "not a variable");
    refuses_body("if true { const N = 1; } let y = $N;", "cannot find");
    refuses_body("const N = 1 $/ 0;", "divides by zero");
}

#[test]
fn assert_shows_values() {
    refuses_body("assert(true, $\"{} {}\", x);", "2 `{}`, but 1 value");
    refuses_body("assert(true, \"{}\", $a);", "`assert` needs a scalar");
}

#[test]
fn named_results() {
    let entry = accepts("pub fn f(key: i64) -> (key: i64, total: f64[_]) { return (key, [1]); }").entries().remove(0);
    assert_eq!(entry.results.iter().map(|it| it.name.as_deref()).collect::<Vec<_>>(), [Some("key"), Some("total")]);
    refuses("fn f() -> (a: i8, $a: i8) { return (1, 2); }", "the result `a` appears twice");
    refuses("fn f() -> ($a: i8, i8) { return (1, 2); }", "every result has a name, or none");
    refuses("fn f(mut a: i8) -> ($a: i8) { return 1; }", "both a result and a `mut` parameter");
    refuses("fn f() -> (a: i8) { return $a; }", "cannot find");
}

#[test]
fn near_misses_get_the_spelling() {
    assert_help(&refuses("fn f(a: i8[n]) { let b = a as f32$[n]; }", "expected"), "only the element type");
    assert_help(&refuses("fn f(a: i8[n]) { let b = a[$..=1]; }", "expected"), "excludes its end");
    assert_help(&refuses("fn f(a: i8[n]) { let b = a[0$..=1]; }", "expected"), "excludes its end");
    assert_help(&refuses("fn f() -> total$: i8 { return 1; }", "expected"), "in parentheses");
}

#[test]
fn limits_of_types() {
    accepts("const TOP = u16::MAX - 1; fn f(a: i8[u8::MAX]) -> u16 { return TOP; }");
    refuses_body("let y: i64 = $i32::MAX;", "expected `i64`, found `i32`");
    refuses_body("let y = $i32::BITS;", "`MIN` and `MAX`");
    refuses_body("let y = $bool::MAX;", "only a number has limits");
}

#[test]
fn new_built_ins_fold_and_yield_to_a_programs_names() {
    let folded = ir("fn f() -> u64 { return mul_hi(u64::MAX, u64::MAX) - reverse_bits(3 as u8) as u64; }");
    assert!(folded.contains(&format!("{} : ui64", u64::MAX - 1 - 192)), "{folded}");
    assert!(ir("fn f() -> i8 { return mul_hi(-100, 100); }").contains("-40 : i8"));
    assert!(!ir("fn erfc(k: i8) -> i8 { return k; } fn f(log1p: i8) { erfc(log1p); }").contains("code.builtin"));
    refuses_body("let y = mul_hi($x, x);", "needs an integer");
    refuses_body("let y = log1p($k);", "needs a float");
}
