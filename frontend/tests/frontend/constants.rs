use crate::support::*;

/// Each condition folds to `true`.
#[track_caller]
fn hold(items: &str, conditions: &[&str]) {
    for condition in conditions {
        let text = ir(&format!("{items} const HOLDS = {condition}; fn f() -> bool {{ return HOLDS; }}"));
        assert!(text.contains("code.constant true"), "{condition} is false");
    }
}

#[test]
fn precedence() {
    hold("", &["2 + 3 * 4 == 14", "1 << 2 + 1 == 8", "7 & 6 == 6", "1 | 2 ^ 3 & 1 == 3", "9 - 3 - 2 == 4"]);
    hold(
        "",
        &["-1 as u8 == 255", "true || false && false", "1 + if false { 1 } else if true { 2 } else { 3 } * 2 == 5"],
    );
}

#[test]
fn integers() {
    let items = "const MIN: i8 = -128; const TOP: u64 = 0xffff_ffff_ffff_ffff; const ONE: u8 = 1;";
    hold(items, &["MIN - 1 == 127", "MIN / -1 == MIN", "MIN % -1 == 0", "abs(MIN) == MIN", "-MIN == MIN"]);
    hold(items, &["TOP * TOP == 1", "TOP > 1", "!ONE == 254", "-7 / 2 == -3", "-7 % 2 == -1", "clamp(5, 7, 6) == 6"]);
    hold(items, &["ONE << 9 == 2", "ONE << -1 == 128", "MIN >> 7 == -1", "TOP >> 63 == 1", "TOP << 63 > 1"]);
    hold(items, &["leading_zeros(ONE - 1) == 8", "trailing_zeros(ONE - 1) == 8", "popcount(MIN) == 1"]);
}

#[test]
fn conversions() {
    hold("", &["300 as u8 == 44", "300.7 as u8 == 255", "-1.9 as i8 == -1", "NAN as i32 == 0", "true as f32 == 1.0"]);
    hold("", &["1e40 as f32 == INF", "0xffffffffffffffff as f64 > 1e19", "16777217 as f32 == 16777216.0"]);
}

#[test]
fn a_literal_is_rounded_once() {
    hold("", &["to_bits(7.038531e-26 as f32) == 0x15ae43fd", "to_bits(1.00048828125001 as f16) == 0x3c01"]);
    hold(
        "const LONG = 1.00390625000000000001;",
        &["to_bits(LONG as bf16) == 0x3f81", "to_bits(-1.00048828125000000001 as f16) == 0xbc01"],
    );
    hold("", &["to_bits(0.0100146484374999999999e2 as f16) == 0x3c01", "to_bits(1.00146484375000 as f16) == 0x3c02"]);
    hold(
        "",
        &["0.99999999999999999999 as i8 == 0", "-9007199254740993.5 as i64 == -9007199254740993", "1e30 as u8 == 255"],
    );
    hold("", &["to_bits(1.00048828125 as f16) == 0x3c00", "to_bits(0x101_0000_0001 as bf16) == 0x5381"]);
}

#[test]
fn floats() {
    let items = "const H: f16 = 2048.0; const S: f32 = 0.1;";
    hold(items, &["H + 1.0 == H", "S as f64 != 0.1", "fma(S, 10.0, -1.0) != 0.0", "S * 10.0 - 1.0 == 0.0"]);
    hold(items, &["NAN != NAN", "!(NAN < 1.0)", "min(NAN, 1.0) == 1.0", "is_nan(0.0 / 0.0)", "-7.5 % 2.0 == -1.5"]);
    hold(items, &["round(-2.5) == -3.0", "pow(2.0, 10.0) == 1024.0", "f32_from_bits(0x3f800000) == 1.0"]);
}

#[test]
fn constants_without_a_type_adapt_from_their_exact_value() {
    let items = "const MASK = (1 << BITS) - 1; const BITS = 32; const TAU = 2.0 * PI; const W = [0.1, 0.2];";
    hold(items, &["MASK == !(0 as u32)", "MASK + 1 as i64 == 4294967296", "TAU == 6.2831855 as f32"]);
    hold(items, &["W[1] == 0.2 as f16", "W[1] == 0.2 as f64"]);
}

#[test]
fn aggregates() {
    let items = "const P = [S(b: [1, 2], a: 3), S(a: 4, b: [5, 6])]; struct S { a: u8, b: i16[N] } const N = 2;
                 const G: i32[2, _] = [[1, 2, 3], [4, 5, 6]];";
    hold(items, &["P[1].b[0] == 5", "P[0].a == 3", "G[1, 1..3][1] == 6", "reshape(G, 3, 2)[1, 0] == 3"]);
    hold(items, &["dim(G, 1) == 3", "len(G[2..2]) == 0", "true || G[9, 9] / 0 == 1"]);
    let text = ir(&format!("{items} fn f(i: i64) -> u8 {{ return P[i].a; }}"));
    assert!(text.contains("code.table \"P\" [2] = [3, 0, 1, 0, 2, 0, 4, 0, 5, 0, 6, 0]"), "{text}");
}

#[test]
fn errors_in_constants() {
    refuses("const A = 1 $/ 0;", "divides by zero");
    refuses("const A = 1 $<< 200;", "overflows");
    refuses("const A = $[1, 2][2];", "indexes outside");
    refuses("const A = $reshape([1], -1);", "negative size");
    refuses("const A: i32 = $1.0;", "mismatched types");
    refuses("const A: i8[2] = $[1];", "size mismatch");
    refuses("const A = B; const B = $A; fn f() -> i8 { return A; }", "`A` is defined in terms of itself");
    refuses("fn g() -> i8 { return 1; } const A = $g();", "a constant cannot call `g`");
    refuses("const A = $local_id(0);", "cannot call `local_id`");
}

#[test]
fn errors_in_structs() {
    refuses("struct S { a: $S[2] } fn f(s: S) { let y = s.a; }", "in terms of itself");
    refuses("struct S { a: i8[$n / 2] }", "cannot find");
    refuses("struct S { a: i8[$-1] }", "cannot be negative");
    refuses("struct $S { }", "holds no data");
}

#[test]
fn faults_in_a_function_wait_until_it_runs() {
    let text = ir("const T = [1, 2]; fn f() -> i64 { var a: i8[-1]; for i in 0..1 step 0 { } return T[2] + 1 / 0; }");
    assert!(text.contains("code.index") && text.contains("\"div\""));
}
