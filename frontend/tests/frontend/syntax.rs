use hetc_frontend::{Sources, compile_text};

use crate::support::*;

#[test]
fn lists_take_trailing_commas() {
    accepts(
        "struct P { x: i32, y: i32[2,], }
         fn two<T,>(x: T, g: fn(T,) -> T,) -> (T, T,) { return (x, g(x,),); }
         fn one() -> (i32,) { return (1,); }
         fn f() { let (a, _,) = two(1, abs,); let p = P(x: a, y: [1, 2,],); print(\"{}\", p.y[0,],); }",
    );
}

#[test]
fn contextual_words_are_names() {
    accepts("fn f(step: i64, groups: i64, threads: i64) { for _ in groups..threads step step { } }");
}

#[test]
fn positions_ignore_a_byte_order_mark_and_count_characters() {
    let mut sources = Sources::default();
    let text = "\u{feff}fn f() { for é in 0..1 { } for i in 0..1 { }\r\n/* for\r\n */ for j in 0..1 { } }";
    compile_text("ü.het", text, &mut sources).unwrap();
    let loops: Vec<_> = sources.loops().iter().map(ToString::to_string).collect();
    assert_eq!(loops, ["ü.het:1:10", "ü.het:1:28", "ü.het:3:5"]);
}

#[test]
fn documentation_reaches_the_signature() {
    let module = accepts(
        "/// Of the constant.\nconst N = 1;\n/// One.\r\n/// Two.\n//// Not this.\n@unchecked pub fn f() { }
         @unchecked\n/// After.\npub fn g() { }\n/// Plain.\npub fn h() { }\npub fn i() { }",
    );
    let docs: Vec<_> = module.entries().into_iter().map(|entry| entry.doc).collect();
    assert_eq!(docs, ["One.\nTwo.", "After.", "Plain.", ""]);
}

#[test]
fn bad_tokens() {
    refuses_body("let y = $#;", "not part of the language");
    refuses_body("let y = $1f32;", "malformed number");
    refuses_body("let y = $0b12;", "malformed number");
    refuses_body("let y = $0x;", "malformed number");
    refuses_body("let y = $1e999;", "float is too large");
    refuses_body(&format!("let y = ${};", "9".repeat(40)), "integer is too large");
    refuses_body(r#"print($"\q");"#, "unknown escape");
    refuses_body("print($\"open);\n", "not closed on its line");
    refuses("fn f() { } $/* open", "never closed");
    refuses("fn f() { $/* open", "never closed");
}

#[test]
fn unexpected_tokens() {
    refuses_body("let y = $;", "expected an expression, found `;`");
    refuses_body("let y = $1\nlet z = 2;", "expected `;`, found `let`");
    refuses_body("let y = (1 $2);", "expected `)`, `,` or an operator");
    refuses_body("let y = 1 < 2 $< 3;", "cannot be chained");
    refuses_body("for i in 0..n $by 2 { }", "expected `step`, found `by`");
    refuses_body("launch g() $threads(1) threads(1);", "expected `groups`");
    refuses("$let x = 1;", "expected an item");
    refuses("fn f(x: $3) { }", "expected a type");
    refuses("fn f() ${ if true { }", "never closed");
    refuses("const N = $1", "before the file ends");
    assert_eq!(refuses_body("let $shared = 1;", "found `shared`").labels[0].message, "`shared` is a reserved word");
}

#[test]
fn habits_from_other_languages_get_a_fix() {
    assert_help(&refuses_body("let $mut y = 1;", "found `mut`"), "`var`");
    assert_help(&refuses_body("if k $= 1 { }", "found `=`"), "`==`");
    assert_help(&refuses_body("let y = $.5;", "found `.`"), "digit on both sides");
    assert_help(&refuses_body("let y = 5.$;", "found `;`"), "digit on both sides");
    assert_help(&refuses_body("let y = a.len$();", "no methods"), "`len(a)`");
    assert_help(&refuses_body("let y = x.sqrt$();", "no methods"), "`sqrt(x)`");
    assert_help(&refuses_body("let y = a.$length;", "only a struct has fields"), "`len(a)`");
    assert_help(&refuses_body("let y: $double = 1.0;", "cannot find the type"), "`f64`");
    assert_help(&refuses_body("let y = k as $usize;", "cannot find the type"), "`i64`");
    assert_help(&refuses_body("let y = $float(k);", "cannot find the function"), "as f32");
    assert_help(&refuses_body("let y = x *$* 2.0;", "found `*`"), "`pow(x, y)`");
    assert_help(&refuses_body("b[0]$++;", "found `+`"), "`+= 1`");
    assert_help(&errors("fn f() { for i in range(9) { } }")[0], "`for i in 0..n");
    assert_help(&refuses_body("let y = $f32(k);", "found `f32`"), "as f32");
    assert_help(&refuses("fn f(x: i32) -> i32 { x $+ 1 }", "found `+`"), "`return`");
    assert_help(&refuses("fn f(x: i32) -> i32 { x $}", "found `}`"), "`return`");
}

#[test]
fn parsing_recovers_once_for_each_mistake() {
    let source = "fn f(a f32) { if true { } }
                  fn g() {
                      let x = 1 + * 2;
                      if 1 + { x = 1; } else { x = 2; }
                      let y = if true { 1 + } else { 2 };
                      let fine = 1;
                  }
                  struct S { a: }
                  fn h() { return 1 1 }";
    let lines: Vec<_> = errors(source).iter().map(|it| source[..it.labels[0].span.start].lines().count()).collect();
    assert_eq!(lines, [1, 3, 4, 5, 8, 9]);
}
