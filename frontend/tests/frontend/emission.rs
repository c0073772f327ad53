use hetc_dialects::{Kind, Module, Op};

use crate::support::*;

fn function(module: Module, symbol: &str) -> Op {
    module.items(Kind::CodeFunc).into_iter().find(|op| op.symbol() == symbol).unwrap()
}

/// The operations of the function `f`, without its constants.
fn operations(source: &str) -> String {
    let names = function(accepts(source), "fn.f").descendants().into_iter().map(|op| op.name().replace("code.", ""));
    names.filter(|name| name != "constant").collect::<Vec<_>>().join(" ")
}

const TOUCH: &str = "fn touch(mut a: i64[n]) -> i64 { return 0; } fn take(a: i64[n], i: i64) { }";

#[test]
fn values_are_cloned_when_they_are_evaluated() {
    let body = |body: &str| operations(&format!("{TOUCH} fn f(mut a: i64[_], mut b: i64[_]) {{ {body} }}"));
    assert_eq!(body("take(a, touch(a));"), "clone call call return");
    assert_eq!(body("let v = a[touch(a)];"), "clone call index load return");
    assert_eq!(body("let v = a[touch(b)] + len(a);"), "call index load dim binary return");
    assert_eq!(body("a[touch(a)] += a[0];"), "index load call index load binary store return");
    assert_eq!(body("a[0..1] = a[1..2];"), "slice clone slice copy return");
    assert_eq!(
        body("let v = if true { a } else { [a[0]] };"),
        "if clone yield var index load index store yield return"
    );
    assert_eq!(body("let v = [a, b];"), "clone clone dim var index copy index copy return");
}

#[test]
fn large_constant_literals_are_tables() {
    assert_eq!(operations("fn f() { var v = [1, 2]; }"), "var index store index store return");
    assert_eq!(operations(&format!("fn f() {{ var v = [{}]; }}", "1,".repeat(17))), "table clone return");
}

#[test]
fn control_flow() {
    assert_eq!(operations("fn f(p: bool) { let q = p && !p; }"), "if unary yield yield return");
    assert_eq!(operations("fn f() { while true { break; print(\"never\"); } }"), "while yield break return");
    assert_eq!(
        operations("fn f(p: bool) { if p { return; } else { return; } f2(); } fn f2() { }"),
        "if return return unreachable"
    );
    assert_eq!(operations("fn f() { @no_fusion var v: i8; v = 1; }"), "no_fusion var no_fusion store return");
}

#[test]
fn attributes_reach_the_operations() {
    let text = ir(&in_function(
        "var s = 0; @reduce(s) @expect(parallel) @unchecked for i in 0..=n { b[0..1][i] = x; }
         @sequential for i in 0..n { b[i] = x; }",
    ));
    assert!(text.contains("reduce(") && text.contains("{expect_parallel, inclusive, parallel}"), "{text}");
    assert!(text.contains("{sequential}"));
    assert_eq!(text.matches("{unchecked}").count(), 2);
    assert!(ir("@unchecked fn f(a: i8[n]) -> i8 { return a[0]; }").contains("{unchecked}"));
}

#[test]
fn operations_that_fail_point_at_their_cause() {
    let module = accepts("fn f(a: i8[n]) {\n  @parallel for i in 0..n {\n    let v = 1 + a[i] / 2; } }");
    let operations = function(module, "fn.f").descendants();
    let position = |kind| operations.iter().find(|op| op.kind() == kind).unwrap().position().unwrap().to_string();
    assert_eq!(
        [Kind::CodeFor, Kind::CodeIndex, Kind::CodeBinary].map(position),
        ["test.het:2:13", "test.het:3:17", "test.het:3:22"]
    );
    assert!(operations.iter().all(|op| op.position().is_some()));
}

#[test]
fn messages_keep_their_text() {
    let text = ir(&in_function(r#"print("{a} \"{}\"\n", k); assert(k  >  0); assert(k > 1, "few {}");"#));
    assert!(text.contains(r#"["{a} \22", "\22\0A"]"#), "{text}");
    assert!(text.contains("[\"assertion failed: k > 0\"]") && text.contains("[\"assertion failed: few {}\"]"));
}

#[test]
fn each_float_built_in_brings_its_implementation() {
    let unary = "rsqrt exp exp2 log log2 sin cos tan asin acos atan tanh erf erfc log1p expm1 round".split(' ');
    let unary = unary.map(|name| (name, format!("x = {name}(x);")));
    let others =
        [("pow", "x = pow(x, x);"), ("atan2", "x = atan2(x, x);"), ("fmod", "x = x % x;"), ("fmod", "x %= x;")];
    for (name, body) in unary.chain(others.map(|(name, body)| (name, body.to_owned()))) {
        for (ty, suffix) in [("bf16", "f32"), ("f32", "f32"), ("f64", "f64")] {
            let module = accepts(&format!("fn f(mut x: {ty}) {{ {body} }}"));
            assert!(function(module, &format!("math.{name}_{suffix}")).has("library"));
        }
    }
    assert!(!ir("fn f(x: f32, k: i8) { sqrt(x); let r = k % 2; }").contains("math."));
}
