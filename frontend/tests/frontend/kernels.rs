use crate::support::*;

const HELPERS: &str = "
    fn sync() { barrier(); }
    fn sync_if(c: bool) { if c { barrier(); } }
    fn lane() -> i64 { return local_id(0) % 32; }
    fn first(a: i64, b: i64) -> i64 { return a; }
    fn sign(v: i64) -> i64 { if v < 0 { return -1; } return 1; }
    fn set(mut v: i64, to: i64) { v = to; }
    fn sync_each(v: i64[k]) { for i in 0..k { barrier(); } }
    fn publish(mut v: i64[k]) { v[local_id(0)] = local_id(0); barrier(); if v[0] > 0 { barrier(); } }";

fn kernel(body: &str) -> String {
    format!("kernel fn k(n: i64, mut a: i64[m]) {{ shared s: i64[8]; let t = local_id(0); {body} }} {HELPERS}")
}

#[test]
fn uniform_control_may_synchronise() {
    for body in [
        "if group_id(0) < n && group_size(0) < group_count(1) { barrier(); }",
        "if t == 0 { s[0] = t; a[t] = t; } barrier(); if s[0] > a[n] { barrier(); }",
        "if group_max(t) > group_broadcast(t, 0) { barrier(); }",
        "for i in t..n { if a[i] > 0 { break; } } barrier();",
        "for i in 0..n { barrier(); if t > i { continue; } a[t] = i; }",
        "var v = t; v = 4; while v > 0 { barrier(); v -= 1; } v = t;",
        "var v = 1; while v > 0 { v = a[t]; v = group_sum(v); }",
        "var v = 0; if n > 0 { v = t; return; } if v == 0 { barrier(); }",
        "var own: i64[2]; own[0] = t; sync_each(own); for i in 0..len(own) { barrier(); }",
        "sync_if(first(n, t) > 0); sign(t); sync();",
        "var v = t; set(v, n); sync_if(v > 0);",
        "publish(s); publish(a);",
        "for i in 0..n { barrier(); if i == m { if t > 0 { return; } a[0] = i; return; } } barrier();",
        "barrier(); if t > 0 { return; } a[0] = 1;",
    ] {
        accepts(&kernel(body));
    }
}

#[test]
fn thread_dependent_control_may_not() {
    for body in [
        "if t > 0 { } else { $barrier(); }",
        "if global_id(1) > 0 { return; } $barrier();",
        "let v = t > 0 && $group_sum(1) > 0;",
        "let v = if t > 0 { $warp_sum(1) } else { 0 };",
        "for i in 0..t { $barrier(); }",
        "while a[t] > 0 { $barrier(); }",
        "for i in 0..n { $barrier(); if t > i { break; } }",
        "for i in 0..n { if t > i { continue; } $barrier(); }",
        "for i in 0..n { for j in 0..n { if t > j { return; } } } $barrier();",
        "for i in 0..n { $barrier(); for j in 0..n { if t > j { return; } } }",
        "var v = 0; if t > 0 { v = 1; } if v > 0 { $barrier(); }",
        "var v = 0; for i in 0..t { v += 1; } if v > 0 { $barrier(); }",
        "var (v, w) = (0, 0); for i in 0..n { if w > 0 { $barrier(); } w = v; v = t; }",
        "var v = 0; for i in 0..n { v = t; if i > 1 { break; } v = 0; } if v > 0 { $barrier(); }",
        "var own: i64[2]; own[t] = 1; own[1] = 0; if own[0] > 0 { $barrier(); }",
        "var (v, w) = (t, 0); swap(v, w); if w > 0 { $barrier(); }",
        "if group_scan(1) > 0 { $barrier(); }",
        "if warp_ballot(true) > 0 { $barrier(); }",
        "if atomic_add(a[0], 1) > 0 { $barrier(); }",
        "if t > 0 { $sync(); }",
        "for i in 0..n { if i == m { if t > 0 { return; } break; } } $barrier();",
        "for i in 0..n { $barrier(); if i == m { if t > 0 { continue; } return; } }",
        "if n > 0 { if t > 0 { return; } $barrier(); return; }",
        "$sync_if(lane() > 0);",
        "if sign(t) > 0 { $barrier(); }",
        "var v = 0; set(v, t); if v > 0 { $barrier(); }",
        "$sync_each(a[0..t]);",
    ] {
        refuses(&kernel(body), "every thread of a group must reach");
    }
    assert!(errors(&kernel("var own: i64[8]; publish(own);"))[0].message.contains("must reach `barrier`"));
}

#[test]
fn the_error_traces_the_dependence() {
    let source = kernel("if t > 0 { return; } $barrier();");
    assert_eq!(places(&source, &refuses(&source, "barrier")), ["barrier();", "return;", "t > 0", "local_id(0)"]);
}

#[test]
fn arrays_have_constant_sizes() {
    accepts(&kernel("var own: i64[len(s)]; let copy = s; let part: i64[2] = a[t..t + 2];"));
    accepts(&kernel("let part = a[t..t + 2]; let again = part;"));
    let helper = "fn like(v: i64[k]) -> i64[_] { var w: i64[k + 1]; let u = w; return u; }";
    accepts(&(kernel("let own = like(s);") + helper));
    refuses(&kernel("shared u: i64[$n];"), "the size of a `shared` array must be a constant");
    refuses(&kernel("var own: i64[$m];"), "the size of a kernel's array must be a constant");
    refuses(&kernel("let own = $a;"), "the size of a kernel's array must be a constant");
    refuses(&kernel("if n > 0 { $shared u: i64[1]; }"), "top level of a kernel");
    refuses(&kernel("$shared u: i64;"), "declares an array");
    refuses(&kernel("$shared u: i64[1] = [0];"), "takes no value");
    refuses_body("$shared u: i64[1];", "top level of a kernel");
}

#[test]
fn built_ins_stay_in_kernels() {
    refuses_body("$barrier();", "only for kernels");
    refuses("fn id() -> i64 { return $group_id(0); } kernel fn k() { id(); } pub fn f() { id(); }", "only for kernels");
    refuses(&kernel("let v = local_id($n);"), "an axis must be a constant");
    refuses(&kernel("let v = local_id($3);"), "there is no axis 3");
    refuses(&kernel("let v = group_sum($true);"), "needs a number");
    refuses("kernel fn k() -> $i8 { return 1; }", "returns nothing");
    refuses("pub kernel fn $k() { }", "cannot be an entry point");
}

#[test]
fn launches() {
    let host = |body: &str| {
        format!(
            "kernel fn k() {{ }} kernel fn w() {{ warp_sum(1); }} fn go() {{ launch k() groups(1) threads(1); }}
                 fn f(n: i32) {{ {body} }}"
        )
    };
    assert!(ir(&host("launch w() groups(n, 2) threads(16, 2);")).contains("threads [16, 2, 1]"));
    refuses(&host("launch w() groups(n) $threads(16, 3);"), "a multiple of 32, and this is 48");
    refuses(&host("launch k() groups(n) $threads(1025);"), "at most 1024 threads");
    refuses(&host("launch k() groups(n) threads($0);"), "at least one thread");
    refuses(&host("launch k() groups(n) threads($n);"), "must be a constant");
    refuses(&host("launch k() $groups(1, 1, 1, 1) threads(1);"), "one to three sizes");
    refuses(&host("launch $go() groups(1) threads(1);"), "only a `kernel fn`");
    refuses(&host("$k();"), "can only be launched");
    refuses(&host("@parallel for i in 0..n { $launch k() groups(1) threads(1); }"), "promised to be parallel");
    refuses(&host("@parallel for i in 0..n { for j in 0..n { $go(); } }"), "promised to be parallel");
    refuses(&format!("{} kernel fn outer() {{ $go(); }}", host("")), "inside a kernel");
}
