use crate::support::*;

#[test]
fn only_mutable_places_change() {
    assert_help(&refuses_body("let y = 1; $y = 2;", "cannot assign to `y`, which is declared with `let`"), "`var y`");
    assert_help(&refuses_body("$a[0] += x;", "not a `mut` parameter"), "`mut a`");
    refuses_body("$n = 1;", "which is a size");
    refuses_body("for i in 0..n { $i = 1; }", "a loop variable");
    refuses_body("swap($a, b);", "cannot swap `a`");
    refuses_body("atomic_add($k, 1);", "cannot update `k`");
    refuses_body("$reshape(a, n)[0] = x;", "not a `mut` parameter");
    refuses_body("$reshape([x], 1)[0] = x;", "not a variable");
    refuses("const T = [1]; fn f() { $T[0] = 2; }", "not a variable");
    refuses("fn g(mut v: i64) { } fn f() { g($1); }", "not a variable");
}

#[test]
fn declarations() {
    refuses_body("$let y: f32;", "`let` needs a value");
    refuses_body("$var y;", "a type or a value");
    refuses_body("$let (y, z): f32 = (x, x);", "takes its types from its values");
    refuses_body("var y: f32[$_];", "has no value");
    refuses_body("$b[0];", "only a call or an assignment");
}

#[test]
fn every_path_returns() {
    accepts("fn f(c: bool) -> i8 { if c { return 1; } else if !c { return 2; } else { return 3; } }");
    accepts("fn f(c: bool) -> i8 { while true { for i in 0..2 { break; } if c { return 1; } } }");
    refuses("fn f(c: bool) -> i8 { if c { return 1; } $}", "can end without returning");
    refuses("fn f(c: bool) -> i8 { while true { if c { break; } return 1; } $}", "can end without returning");
    refuses("fn f() -> i8 { for i in 0..2 { return 1; } $}", "can end without returning");
    refuses("fn f() -> i8 { $return; }", "expected 1 value, found 0");
    refuses("fn f() { return $1; }", "expected 0 values, found 1");
}

#[test]
fn jumps() {
    refuses_body("$break;", "outside any loop");
    refuses_body("$continue;", "outside any loop");
    accepts(&in_function("@parallel for i in 0..n { while true { break; } continue; }"));
    refuses_body("@parallel for i in 0..n { $break; }", "`break` cannot leave");
    refuses_body("var s = 0; @reduce(s) for i in 0..n { while true { $return; } }", "`return` cannot leave");
}

#[test]
fn attributes() {
    assert_help(&refuses_body("$@paralel for i in 0..n { }", "not an attribute"), "`parallel`");
    refuses_body("$@parallel while true { }", "belongs on a `for` loop");
    refuses_body("$@unchecked b[0] = x;", "a function or a `for` loop");
    refuses("$@no_fusion fn f() { }", "belongs on a statement");
    refuses_body("$@parallel(2) for i in 0..n { }", "takes no arguments");
    refuses_body("$@expect(fast) for i in 0..n { }", "`@expect(parallel)`");
    refuses_body("$@reduce for i in 0..n { }", "needs the variables");
    refuses_body("@reduce($x) for i in 0..n { }", "cannot reduce into `x`");
    refuses_body("@parallel @$parallel for i in 0..n { }", "appears twice");
    refuses_body("@parallel $@sequential for i in 0..n { }", "both sequential and parallel");
    refuses_body("$@sequential @expect(parallel) for i in 0..n { }", "both sequential and parallel");
}
