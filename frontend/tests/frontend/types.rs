use crate::support::*;

#[test]
fn literals_take_their_type_from_later_uses() {
    assert!(ir("fn f() -> u8 { var s = 200; let t = s + 1; return t; }").contains("200 : ui8"));
    assert!(ir("fn f(a: f16[n]) { var s = 0.5; s += a[0]; }").contains("5.000000e-01 : f16"));
    assert!(ir("fn id<T>(x: T) -> T { return x; } fn f() -> i16 { return id(3); }").contains("@fn.id.i16"));
    assert!(ir("fn f(x: f32) { var s = 0.0; let bits = to_bits(s); s = x; }").contains("(f32) -> ui32"));
    let defaults = ir("fn f() { let i = 7; let x = 0.5; }");
    assert!(defaults.contains("7 : i64") && defaults.contains("5.000000e-01 : f64"));
}

#[test]
fn indices_sizes_bounds_and_counts_have_any_integer_type() {
    accepts(
        "fn f(i: u8, j: i16, w: u64) { var a: u64[i, j]; for k in i..j step w { a[i, j] = w << j; a[0, 0] >>= i; } }",
    );
}

#[test]
fn literals_must_fit() {
    accepts("fn f() { let a: i8 = -128; let b: u64 = 0xffff_ffff_ffff_ffff; let c: f16 = 65504.0; }");
    refuses_body("let y: i8 = $128;", "128 does not fit `i8`");
    refuses_body("let y = $9223372036854775808;", "does not fit `i64`");
    refuses_body("let y: f16 = $65520.0;", "does not fit `f16`");
    refuses_body("return; let y: u8 = $256;", "does not fit");
    refuses("const N = 300; fn f() -> u8 { return $N; }", "300 does not fit `u8`");
    refuses("const T = [1, 300]; fn f() -> u8 { return $T[0]; }", "300 does not fit `u8`");
}

#[test]
fn a_mismatch_shows_both_places_and_a_fix() {
    let source = in_function("let y = x * ($k + 1);");
    let error = refuses(&source, "expected `f32`, found `i32`");
    assert_eq!(places(&source, &error), ["k + 1", "x"]);
    assert_help(&error, "`(k + 1) as f32`");
    assert_help(&refuses_body("let y = $k * x;", "expected `f32`"), "`k as f32`");
    assert_help(&refuses_body("b[0] = $1 / 2;", "found an integer"), "`2.0`");
    assert_help(&refuses_body("if $k { }", "expected `bool`"), "`k != 0`");
    assert_help(&refuses_body("let y = a[$x];", "an index needs an integer"), "`x as i64`");

    let source = in_function("var s = 0; s += $a[0];");
    let error = refuses(&source, "expected an integer, found `f32`");
    assert_eq!(places(&source, &error), ["a[0]", "s", "0"]);
    assert_help(&error, "`0.0`");

    let source = "fn g(x: f64) { } fn f(y: f32) { g($y); }";
    assert_eq!(places(source, &refuses(source, "expected `f64`")), ["y", "x: f64"]);
    let source = "fn f(y: f32[n]) -> f32 { return $y; }";
    assert_eq!(places(source, &refuses(source, "found `f32[_]`")), ["y", "f32"]);
    refuses_body("let y: i64 = $k;", "expected `i64`, found `i32`");
    refuses_body("let y = if true { x } else { $a };", "mismatched types");
    refuses_body("let y = [x, $k];", "mismatched types");
}

#[test]
fn one_run_reports_independent_errors_and_no_echoes() {
    let found = errors("fn f(x: f32) -> i32 { let y = nope + 1; return y * x; } fn g() { let a: i8[2] = [1]; g2(); }");
    assert_eq!(found.len(), 3, "{found:#?}");
}

#[test]
fn operators_take_their_own_scalars() {
    accepts("fn f(p: bool, q: bool) -> bool { return !p & q | p ^ (p < q); }");
    refuses_body("let y = $a + a;", "`+` needs a number, found `f32[_]`");
    refuses_body("let y = $true + true;", "needs a number");
    refuses_body("let y = $x & x;", "needs an integer or a `bool`");
    refuses_body("let y = !$x;", "`!` needs");
    refuses_body("let y = $x << 1;", "`<<` needs an integer");
    refuses_body("let y = k >> $x;", "a shift count needs an integer");
    refuses_body("let y = $a == a;", "needs a scalar");
    refuses_body("let y = $k && true;", "expected `bool`");
    refuses_body("$b += a;", "needs a number");
    refuses_body("let y: u8 = $-1;", "unary `-` needs a signed");
    refuses_body("let y = 1; let z = -$y; let w: u8 = z;", "unary `-` needs a signed");
}

#[test]
fn casts() {
    refuses_body("let y = k as $bool;", "does not convert to `bool`");
    refuses("struct S { a: i8 } fn f(s: S[n]) { let y = $s as f32; }", "`as` needs a scalar");
    refuses_body("let y = a as $bool;", "does not convert to `bool`");
    refuses_body("let y: i8 = $a as i8;", "found `i8[_]`");
    refuses("struct S { a: i8 } fn f() { let y = 1 as $S; }", "to a struct");
}

#[test]
fn misspelt_names_get_a_suggestion() {
    assert_help(&refuses_body("let y = $gird;", "cannot find the variable or constant `gird`"), "`grid`");
    assert_help(&refuses_body("let y = $sqtr(x);", "cannot find the function `sqtr`"), "`sqrt`");
    assert_help(&refuses_body("let y = $pi;", "cannot find"), "`PI`");
    assert_help(&refuses("struct Body { a: i8 } fn f(b: $Bdoy) { }", "cannot find the type"), "`Body`");
    assert_help(&refuses("struct S { mass: i8 } fn f(s: S) { let y = s.$mas; }", "has no field"), "`mass`");
    assert_eq!(refuses_body("let y = $unheard_of;", "cannot find").help, None);
    refuses_body("if true { let y = 1; } let z = $y;", "cannot find");
    refuses_body("let y = $sqrt;", "cannot find the variable");
}

#[test]
fn name_spaces_and_shadowing() {
    accepts("fn f(a: i32, b: i32) -> f32 { let max = max(a, b); let max = max as f32; return max; }");
    accepts("const PI = 3; const g = 1; fn g() -> i8 { return g + PI; } fn sqrt(x: i8) { } fn f() { sqrt(g()); }");
    refuses("fn f() { } struct $f { a: i8 }", "the name `f` appears twice");
    refuses("const A = 1; const $A = 2;", "appears twice");
    refuses("fn f(a: i8, $a: i8) { }", "the parameter `a` appears twice");
    refuses("fn f<T, $T>() { }", "the type parameter `T`");
    refuses("struct S { a: i8, $a: i8 }", "the field `a`");
    refuses_body("let (y, $y) = (1, 2);", "the variable `y`");
}

#[test]
fn arrays() {
    accepts("fn f() { let none: f32[0] = []; let rows = [[1, 2], [3, 4]][1, 0..1]; }");
    refuses_body("let y = $x[0];", "only an array takes indices");
    refuses_body("let y = $a[0, 1];", "2 indices for an array of rank 1");
    refuses_body("let y = grid[$0..1, 2];", "must be the last index");
    refuses_body("let y = $[];", "empty array");
    refuses_body("var y: $i8[1, 1, 1, 1, 1, 1, 1, 1, 1];", "at most 8 axes");
    refuses_body("let y = $[[[[[[[[[1]]]]]]]]];", "at most 8 axes");
}

#[test]
fn structs() {
    let refuses =
        |body: &str, message| refuses(&format!("struct S {{ a: i8, b: i8 }} fn f(s: S) {{ {body} }}"), message);
    refuses("let y = $S(a: 1);", "lacks `b`");
    refuses("let y = S(a: 1, $a: 1, b: 2);", "appears twice");
    refuses("let y = S(a: 1, $2);", "names each field");
    refuses("let y = S(a: $1.0, b: 2);", "expected `i8`");
    refuses("let y = s.a.$b;", "only a struct has fields");
    refuses("let y = abs($v: 1);", "given by name");
}

#[test]
fn misplaced_expressions() {
    refuses_body("let y = $\"text\";", "a string is only for");
    refuses_body("let y = $_;", "`_` has no value");
    refuses_body("let y = 1 + $(1, 2);", "a list of values");
}

#[test]
fn built_ins() {
    refuses_body("let y = sqrt($k);", "`sqrt` needs a float");
    refuses_body("let y = popcount($x);", "needs an integer");
    refuses_body("let y = f32_from_bits($k);", "expected `u32`");
    refuses_body("let y = $min(x);", "takes 2 arguments, but is given 1");
    refuses_body("let y = len($x);", "needs an array");
    refuses_body("let y = $reshape(a);", "1 to 8 sizes");
    refuses_body("swap(b, $grid);", "mismatched types");
    refuses_body("atomic_or($b[0], x);", "32- or 64-bit integer");
    refuses_body("var y: i16; atomic_add($y, 1);", "32- or 64-bit integer or float");
    refuses_body("print($\"{} {}\", x);", "2 `{}`, but 1 value");
    refuses_body("print(\"{}\", $a);", "needs a scalar");
    refuses_body("print($x);", "expected a string");
    refuses_body("$print();", "takes a string");
    refuses_body("$assert();", "takes a condition");
    refuses_body("assert($k, \"no\");", "expected `bool`");
}

#[test]
fn calls() {
    refuses("fn g(a: i8) { } fn f() { $g(1, 2); }", "takes 1 argument, but is given 2");
    refuses("fn g() { } fn f() { let y = $g(); }", "returns no value");
    refuses("fn g() -> (i8, i8) { return (1, 2); } fn f() { let y = $g(); }", "returns 2 values");
    refuses("fn g() -> (i8, i8) { return (1, 2); } fn f() { let (a, b, c) = $g(); }", "expected 3 values, found 2");
    accepts("fn g() -> (i8, i8) { return (1, 2); } fn f() -> (i8, i8) { g(); var (a, _) = g(); a += 1; return g(); }");
}

#[test]
fn generics_are_checked_for_each_use() {
    let source = "fn twice<T>(x: T) -> T { return $x + x; } fn f() { twice(1); twice(true); }";
    let error = refuses(source, "needs a number, found `bool`");
    assert_eq!(places(source, &error), ["x", "twice(true)"]);
    assert!(error.labels[1].message.contains("`T` = `bool`"));
    refuses("fn g<T>() { } fn f() { $g(); }", "cannot infer `T`");
    refuses("fn g<T>(x: T) { } fn f() { g($[1]); }", "expected a scalar or a struct");
    accepts("struct S { a: u8 } fn g<T>(x: T[n]) -> u8 { return x[0].a + 200; } fn f() { g([S(a: 1)]); }");
}

#[test]
fn an_unused_generic_gets_the_checks_that_need_no_types() {
    accepts("fn g<T>(x: T, h: fn(T) -> (T, T)) -> T { let (a, b) = h(x); return a.field[1, 2] + 0xffffffffffffffff; }");
    refuses("fn g<T>(x: T) { let y = $z; }", "cannot find");
    refuses("fn g<T>(x: T) -> T { $}", "without returning");
    refuses("fn g<T>(x: T) { $g(x); }", "calls itself");
    refuses("fn g(h: fn(i8)) { h($1.0); }", "expected `i8`");
}

#[test]
fn function_parameters() {
    const APPLY: &str = "fn apply<T>(g: fn(T) -> T, x: T) -> T { return g(x); }";
    let text = ir(&format!(
        "{APPLY} fn id<U>(x: U) -> U {{ return x; }}
         fn twice(g: fn(f32) -> f32, x: f32) -> f32 {{ return apply(g, apply(g, x)); }}
         fn f(x: f32) {{ twice(sqrt, x); twice(id, x); }}"
    ));
    assert!(text.contains("code.builtin \"sqrt\"") && text.contains("code.call @fn.id.f32"));
    accepts("fn g(h: fn(mut i32, i32) -> i32) { var v: i32; h(v, 1); } fn f() { g(atomic_add); }");
    let refuses_with = |rest: &str, message| refuses(&format!("{APPLY} {rest}"), message);
    refuses_with("fn f() { apply($min, 1); }", "expected `fn(_) -> _`, found `fn(_, _) -> _`");
    refuses("fn g(h: fn(i8) -> i8) { h($1); } fn f() { g(sqrt); }", "`sqrt` needs a float");
    refuses_with("fn f() { apply($1 + 1, 1); }", "the name of a function");
    refuses_with("struct S { a: i8 } fn f() { apply($S, 1); }", "is a struct");
    refuses("fn g(h: fn($i8, i8)) { var (a, b) = (1, 2); h(a, b); } fn f() { g(swap); }", "to be `mut`");
    refuses("fn g(h: fn(bool) -> i8) { $h(true); } fn f() { g(assert); }", "does not return 1 value");
    refuses("fn g(mut h: $fn()) { }", "cannot be `mut`");
}

#[test]
fn entry_points() {
    refuses("pub fn f<$T>(x: T) { }", "cannot be generic");
    refuses("pub fn f($g: fn()) { }", "takes no function");
    refuses("pub fn f($_: i8) { }", "need names");
}

#[test]
fn recursion() {
    let source = "fn f() { g(); } fn g() { h(); } fn h() { $f(); }";
    assert_eq!(places(source, &refuses(source, "`f` calls itself")), ["f()", "g()", "h()"]);
    refuses("fn run(g: fn()) { $g(); } fn f() { run(f); }", "calls itself");
    accepts("fn run(g: fn()) { g(); } fn inner() { } fn outer() { run(inner); } fn f() { run(outer); }");
}
