use hetc_abi::{Size, SizeOperator};

use crate::support::*;

fn with_csr(items: &str) -> String {
    format!("struct Csr {{ offsets: i64[n + 1], edges: i32[m] }} {items}")
}

#[test]
fn an_entry_point_lists_the_fields() {
    let source = "struct W { g: Csr, k: i64, w: f32[g.m, k] } pub fn f(mut w: W, x: f32[w.g.n, w.k]) -> (Csr, i8) { return (w.g, 1); }";
    let entry = accepts(&with_csr(source)).entries().remove(0);
    let (name, parameter) = (|it: &str| Size::Name(it.into()), || Size::Parameter("w.k".into()));
    let more = Size::Binary(SizeOperator::Add, name("w.g.n").into(), Size::Constant(1).into());
    let parameters: Vec<_> =
        entry.parameters.iter().map(|it| (it.name.as_str(), it.mutable, it.sizes.clone())).collect();
    let expected = [
        ("w.g.offsets", true, vec![more]),
        ("w.g.edges", true, vec![name("w.g.m")]),
        ("w.k", true, vec![]),
        ("w.w", true, vec![name("w.g.m"), parameter()]),
        ("x", false, vec![name("w.g.n"), parameter()]),
    ];
    assert_eq!(parameters, expected);
    let results: Vec<_> = entry.results.iter().flat_map(|it| it.name.as_deref()).collect();
    assert_eq!(results, ["return0.offsets", "return0.edges", "return1"]);
}

#[test]
fn no_array_holds_one() {
    for items in [
        "fn f(g: $Csr[2]) { }",
        "struct Pair { both: $Csr[2] }",
        "fn f(g: Csr) { let both = $[g, g]; }",
        "fn twice<T>(x: T) { var both: $T[2] = x; } fn f(g: Csr) { twice(g); }",
    ] {
        refuses(&with_csr(items), "no array can hold it");
    }
}

#[test]
fn sizes_come_from_values_and_stay() {
    refuses(&with_csr("fn f() { $var g: Csr; }"), "needs a value");
    refuses(&with_csr("const G = $Csr(offsets: [0], edges: [1]);"), "a constant cannot build a `Csr`");
    refuses(&with_csr("fn f() { let g = Csr(offsets: $[], edges: [1]); }"), "no `n` from 0 up gives 0");
    refuses(&with_csr("fn f(mut g: Csr) { $g.n = 1; }"), "a size of a struct");
    refuses(&with_csr("fn f(g: Csr) { $g.edges[0] = 1; }"), "not a `mut` parameter");
    refuses(&with_csr("fn f(g: Csr) { let k = g.$size; }"), "has no field `size`");
    refuses(&with_csr("fn h(mut g: Csr, mut e: i32[k]) { } fn f(mut g: Csr) { h(g, $g.edges); }"), "overlap");
    refuses("struct T { a: i8[n], b: i8[n] } fn f() { let t = T(a: [1], b: $[1, 2]); }", "expected 1 on axis 0");
    refuses("struct T { a: i8[n, 3] } fn f(t: T) { let row: i8[2] = $t.a[0]; }", "expected 2 on axis 0");
    refuses("struct T { n: i64, a: i8[n] } fn f(mut t: T) { $t.n += 1; }", "gives a size of its struct");
    refuses("struct T { a: i8[n], b: i8[$log2(n as f64) as i64] }", "cannot call `log2`");
}

#[test]
fn what_gives_a_size_changes_only_with_the_whole() {
    let changing = |statement| {
        let items =
            "struct V { k: i64, j: i64, a: i8[n] } struct T { v: V, ends: i64[m + 1], z: i8[v.k, ends[m], v.n] }";
        format!("{items} fn f(mut t: T, u: T) {{ {statement} }}")
    };
    for statement in ["$t.v.k = 1;", "$t.v = u.v;", "$t.ends[0] = 1;"] {
        refuses(&changing(statement), "gives a size of its struct");
    }
    accepts(&changing("t.v.j = 1; t.v.a[0] = 1; t.z = u.z; t = u;"));
    accepts(&with_csr("fn f(mut g: Csr) { g.offsets[0] = 1; }"));
}

#[test]
fn a_size_name_belongs_to_a_value() {
    assert_help(&refuses(&with_csr("fn f(g: Csr, x: f32[g.n]) { let k = $m; }"), "cannot find"), "`g.m`");
}

#[test]
fn a_constant_still_wins_over_a_field_of_its_name() {
    accepts("const n = 2; struct S { n: i64, v: f32[n] } fn f(all: S[k]) { }");
}

#[test]
fn sizes_may_differ_between_threads() {
    let kernel =
        |edges| format!("kernel fn k(a: i32[4]) {{ if Csr(offsets: [0], edges: {edges}).m > 1 {{ $barrier(); }} }}");
    refuses(&with_csr(&kernel("a[..local_id(0)]")), "every thread");
    accepts(&with_csr(&kernel("[local_id(0) as i32]").replace('$', "")));
}
