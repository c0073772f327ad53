use crate::imports::project;
use crate::support::*;

#[track_caller]
fn passes_limit(source: &str, message: &str) {
    let found = on_large_stack(|| verified(source).err()).expect("an error");
    assert!(found.iter().any(|error| error.message.contains(message)), "{found:#?}");
}

fn within_limits(source: &str) {
    assert_eq!(on_large_stack(|| verified(source).err()), None);
}

fn numbered(count: usize, item: impl Fn(usize) -> String) -> String {
    (1..=count).map(item).collect()
}

#[test]
fn text() {
    passes_limit(&" ".repeat((4 << 20) + 1), "limit of 4 MiB");
    passes_limit(&format!("const {} = 1;", "a".repeat(1025)), "longer than the limit");
    assert_eq!(errors(&"fn;fn f(){}".repeat(1000)).len(), 50);
    assert_eq!(errors(&in_function(&"y = 1;".repeat(1000))).len(), 50);
}

#[test]
fn expression_depth() {
    for (open, close) in [("", " + k"), ("-", ""), ("abs(", ")"), ("if k > 0 { k } else ", "")] {
        let last = if open.starts_with("if") { "{ k }" } else { "k" };
        let nested = |depth| in_function(&format!("let y = {}{last}{};", open.repeat(depth), close.repeat(depth)));
        within_limits(&nested(4000));
        passes_limit(&nested(100_000), "limit of 4096 levels");
    }
    within_limits(&format!("const A = {}1{};", "(".repeat(500_000), ")".repeat(500_000)));
    passes_limit(&format!("const A = {}{}", "(-".repeat(500_000), ":".repeat(500_000)), "expected an expression");
}

#[test]
fn block_depth() {
    let nested = |depth| {
        format!(
            "kernel fn k(n: i64) {{ var v = 0; {} barrier(); {} }}",
            "while v < n { v += 1;".repeat(depth),
            "}".repeat(depth)
        )
    };
    let chained = |depth| in_function(&format!("{} {{ }}", "if k > 0 { } else ".repeat(depth)));
    within_limits(&nested(1000));
    within_limits(&chained(1000));
    passes_limit(&nested(100_000), "limit of 1024 levels");
    passes_limit(&chained(100_000), "limit of 1024 levels");
}

#[test]
fn signatures() {
    passes_limit(&format!("fn f({}) {{ }}", numbered(257, |i| format!("p{i}: i8,"))), "limit of 256 parameters");
    passes_limit(&format!("fn f(g: {}{}) {{ }}", "fn(".repeat(9), ")".repeat(9)), "limit of 8 levels");
}

#[test]
fn structs() {
    let nested = |count, fields: &str| {
        let outer = numbered(count, |i| format!("struct S{i} {{ {} }}", fields.replace('#', &format!("S{}", i - 1))));
        format!("struct S0 {{ a: i8 }} {outer} pub fn f(s: S{count}) {{ }}")
    };
    within_limits(&nested(15, "a: #"));
    passes_limit(&nested(10_000, "a: #"), "limit of 16 levels");
    passes_limit(&nested(60, "a: #, b: #"), "limit of 4096 fields");
    passes_limit("struct S { a: f64[0, 1 << 40, 1 << 40], b: i8 }", "limit of 16 MiB");
}

#[test]
fn constants() {
    within_limits(&format!("{} const C20001 = 1;", numbered(20_000, |i| format!("const C{i} = C{0} * C{0};", i + 1))));
    let repeated = numbered(7, |i| format!("const C{i} = [{}];", format!("C{},", i - 1).repeat(10)));
    passes_limit(&format!("const C0 = 1; {repeated}"), "at most 1048576 scalars");
}

#[test]
fn calls_and_instances() {
    let chain =
        |depth| numbered(depth, |i| format!("fn g{i}() {{ g{0}(); g{0}(); }}", i - 1)) + "fn g0() { barrier(); }";
    within_limits(&chain(256));
    passes_limit(&chain(10_000), "limit of 256");

    let list = |item: fn(usize) -> String| numbered(20, item);
    let (generics, parameters) = (list(|i| format!("T{i},")), list(|i| format!("p{i}: T{i},")));
    let rest = numbered(19, |i| format!("p{i},"));
    let doubling = |padding: &str| {
        let body =
            |i| if i < 30 { format!("g{0}(1, {rest}); g{0}(1.0, {rest}); {padding}", i + 1) } else { String::new() };
        numbered(30, |i| format!("fn g{i}<{generics}>({parameters}) {{ {} }}", body(i)))
    };
    passes_limit(&doubling(""), "limit of 16384 functions and instances");
    passes_limit(&doubling(&" ".repeat(50_000)), "limit of 32 MiB");
}

#[test]
fn imports() {
    let refusal = |files: Vec<(String, String)>| project(&files).unwrap_err().remove(0).message;
    let file = |i: usize, text| (format!("m{i}.het"), text);
    let import = |i: usize| format!("import \"m{i}.het\";");
    assert!(refusal((0..100).map(|i| file(i, import(i + 1))).collect()).contains("limit of 64 levels"));
    let wide = (0..=1100).map(|i| file(i, if i == 0 { numbered(1100, import) } else { String::new() }));
    assert!(refusal(wide.collect()).contains("limit of 1024 files"));
}
