use hetc_abi::{Size, SizeOperator};

use crate::support::*;

#[test]
fn constants_decide_at_compile_time() {
    let source = "fn g(a: i8[n], b: i8[n], c: i8[n]) { } fn f(v: i8[k]) { g(v, [1, 2], $[1, 2, 3]); }";
    assert_eq!(places(source, &refuses(source, "expected 2 on axis 0, found 3")), ["[1, 2, 3]", "n", "[1, 2]"]);
    refuses("fn g(a: i8[k * n], k: i64, b: i8[n]) { } fn f() { g($[1], 2, [1]); }", "expected 2");
    refuses(
        "fn g(a: i8[n]) -> i8[n + 1] { var r: i8[n + 1]; return r; } fn f() -> i8[3] { return $g([1]); }",
        "found 2",
    );
    refuses("struct S { v: i8[2] } fn f() { let s = S(v: $[1]); }", "size mismatch");
    refuses_body("let y: i32[3] = $grid[0];", "expected 3 on axis 0, found 4");
    refuses_body("grid[0, 1..3] = $grid[1];", "expected 2 on axis 0, found 4");
    refuses_body("var y: i32[4, 5]; swap(grid, $y);", "on axis 1");
    refuses_body("let y = [[1, 2], $[3]];", "size mismatch");
    refuses_body("let y = $reshape(grid, 5, 3);", "has 15 elements");
}

#[test]
fn variables_decide_at_run_time() {
    let text = ir("fn g(a: i8[n], b: i8[n + 1]) { } fn f() -> i8[2] { let k = 3; var v: i8[k]; g(v, v); return v; }");
    assert!(text.contains("parameter `b` of `g` expects n + 1 = "), "{text}");
    assert!(text.contains("the result of `f` expects \""), "{text}");
    assert_eq!(ir("fn f(a: i8[n]) -> i8[_] { let b: i8[2] = a; return b; }").matches("code.check").count(), 1);
}

#[test]
fn size_expressions() {
    accepts("const N = 2; fn f(a: i8[min(n, N)], b: i8[n, len(a)], mut k: i32) -> i8[k] { return a; }");
    refuses("fn f(a: i8[$n / 2]) { }", "cannot find");
    let unsolved = refuses("fn f(a: i8[$n * n]) -> i64 { return n; }", "cannot find");
    assert!(format!("{unsolved:?}").contains("its one unknown"));
    refuses("fn f() -> i8[$n] { return [1]; }", "cannot find");
    refuses("fn f(x: f32, a: i8[$x]) { }", "a size needs an integer");
    refuses("fn g() -> i64 { return 1; } fn f(a: i8[$g()]) { }", "a size in a signature cannot call");
    refuses_body("let y = dim(a, $k);", "an axis must be a constant");
    refuses_body("let y = dim(grid, $2);", "there is no axis 2");
}

#[test]
fn a_name_is_solved_from_a_formula() {
    accepts("fn f(a: i8[n + m], b: i8[2 * (m - k) + 1], k: i64) -> i64 { return n + m; }");
    assert_eq!(errors("fn f(a: i8[n + m]) { }").len(), 2);
    assert_eq!(errors("fn f(a: i8[n * n]) { }").len(), 1);
    refuses("fn f(a: i8[n + $k], k: i32) { }", "expected `i64`, found `i32`");
    let callee = "fn g(a: i8[2 * n + 1]) -> i8[n] { return a[..n]; }";
    refuses(&format!("{callee} fn f() {{ g($[1, 2]); }}"), "no `n` from 0 up gives 2 on axis 0");
    refuses(&format!("{callee} fn f() -> i8[2] {{ return $g([1, 2, 3]); }}"), "expected 2 on axis 0, found 1");
    refuses("fn g(a: i8[n + 1]) { } fn f() { g($[]); }", "no `n` from 0 up gives 0");
}

#[test]
fn an_entry_point_describes_and_checks_its_sizes() {
    let module = accepts("const N = 3; pub fn f(a: f32[n - 1, N], k: u8, mut b: f32[n, k, n >> 1]) { }");
    let sizes: Vec<_> = module.entries()[0].parameters.iter().flat_map(|it| it.sizes.clone()).collect();
    let n = Size::Name("n".into());
    let less = Size::Binary(SizeOperator::Subtract, n.clone().into(), Size::Constant(1).into());
    assert_eq!(sizes, [less, Size::Constant(3), n, Size::Parameter("k".into()), Size::Other("n >> 1".into())]);
    assert_eq!(module.to_text(false).matches("{input}").count(), 4);
}

#[test]
fn mut_arguments_may_not_overlap() {
    let calling = |arguments: &str| {
        format!(
            "struct S {{ p: i8[2], q: i8[2] }} fn g(mut p: i8[m], mut q: i8[n]) {{ }}
                 fn f(mut a: i8[n], mut b: i8[n, n], mut s: S, i: i64) {{ g({arguments}); }}"
        )
    };
    for certain in ["a, $a", "a[0..3], $a[2..4]", "b[1], $b[1, 0..1]", "s.p, $s.p", "b[1..4][1], $b[2]"] {
        refuses(&calling(certain), "two `mut` arguments overlap");
    }
    for open in ["a[0..2], a[2..4]", "b[i], b[i]", "a, a[1..1]", "a, a[0..i]", "s.p, s.q", "b[1..4][1], b[1]"] {
        assert!(ir(&calling(open)).contains("code.disjoint"), "{open}");
    }
    assert!(!ir(&calling("a, b[0]")).contains("code.disjoint"));
}
