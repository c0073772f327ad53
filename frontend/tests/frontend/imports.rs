use std::fs;

use hetc_dialects::Module;
use hetc_frontend::{Diagnostic, Sources, compile};

use crate::support::*;

/// Compiles the first of these files.
pub fn project(files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Result<Module, Vec<Diagnostic>> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name.as_ref());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    compile(&folder.path().join(files[0].0.as_ref()), &mut Sources::default())
}

#[track_caller]
fn refusal(files: &[(&str, &str)], message: &str) -> Diagnostic {
    let errors = project(files).unwrap_err();
    assert!(errors.len() == 1 && errors[0].message.contains(message), "{errors:#?}");
    errors[0].clone()
}

#[test]
fn a_file_reached_twice_is_one_file_and_gives_no_entry_points() {
    let module = project(&[
        ("main.het", "import \"sub/b.het\"; import \"a.het\"; pub fn f() -> a::S { return b::g(); }"),
        ("a.het", "struct S { v: i8[N] } const N = 2; fn unused() { }"),
        ("sub/b.het", "import \"../a.het\"; pub fn g() -> a::S { return a::S(v: [a::N, 0]); }"),
    ])
    .unwrap();
    module.verify().unwrap();
    assert_eq!(module.entries().iter().map(|entry| entry.name.as_str()).collect::<Vec<_>>(), ["f"]);
    assert!(!module.to_text(false).contains("unused"));
}

#[test]
fn imported_names_are_qualified_and_not_transitive() {
    let with = |main| [("main.het", main), ("a.het", "import \"b.het\"; fn twice() { }"), ("b.het", "const N = 1;")];
    assert_help(&refusal(&with("import \"a.het\"; fn f() { twice(); }"), "cannot find"), "`a::twice`");
    assert_help(&refusal(&with("import \"a.het\"; fn f() { a::twise(); }"), "`twise` in `a`"), "`twice`");
    refusal(&with("import \"a.het\"; const M = b::N;"), "no file is imported as `b`");
    refusal(&with("import \"a.het\"; const M = a::sqrt(1.0);"), "cannot find");
}

#[test]
fn bad_imports() {
    refusal(&[("main.het", "import \"gone.het\";")], "cannot import");
    refusal(&[("main.het", "import \"sub\";"), ("sub/a.het", "")], "not a regular file");
    refusal(&[("main.het", "import \"a.het\";"), ("a.het", "import \"main.het\";")], "form a cycle");
    refusal(&[("main.het", "import \"my-a.het\";"), ("my-a.het", "")], "not an identifier");
    refusal(&[("main.het", "import \"a.het\"; import \"x/a.het\";"), ("a.het", ""), ("x/a.het", "")], "appears twice");
    assert_eq!(
        refusal(&[("main.het", "import \"a.het\";"), ("a.het", "fn f() { g(); }")], "`g`").labels[0].span.file,
        1
    );
}

#[test]
fn the_bundled_library() {
    let text = ir("import \"std/math.het\"; fn f(x: f32) -> f32 { return math::exp_f32(x) + exp(x); }");
    assert_eq!(text.matches("code.func @math.exp_f32 ").count(), 1);
    assert_help(&refuses("import $\"std/sorting.het\";", "library has no"), "`std/sort.het`");
}

#[test]
fn unreadable_roots() {
    assert!(project(&[("main.het", b"//\n\xff")]).unwrap_err()[0].message.contains("line 2 is not UTF-8"));
    let folder = tempfile::tempdir().unwrap();
    let errors = compile(&folder.path().join("gone.het"), &mut Sources::default()).unwrap_err();
    assert!(errors[0].message.contains("cannot read") && errors[0].labels.is_empty());
}
