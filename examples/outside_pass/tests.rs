//! All of the code model's tests are here, so that they link the compiler only once.

use std::path::Path;
use std::process::Command;

use hetc::model::{self, Binary, Builder, Code, Op, Program};

const SOURCE: &str = "fn ratio(a: f32, b: f32) -> f32 {
    return a / b;
}

pub fn ratios(a: f32[n], b: f32[n]) -> f32[n] {
    var c: f32[n];
    for i in 0..n {
        c[i] = ratio(a[i], b[i]) * b[i];
    }
    return c;
}
";

/// The exit status of the launcher, and all that it prints.
fn run(folder: &Path, arguments: &[&str]) -> (i32, String) {
    let output = Command::new(folder.join("ratios")).args(arguments).args(["--format", "json"]).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn binary(program: &Program, wanted: Binary) -> Op {
    let is_wanted = |op: &Op| matches!(op.code(), Some(Code::Binary { kind, .. }) if kind == wanted);
    program.operations().into_iter().find(is_wanted).unwrap()
}

fn refusal(rewrite: impl FnOnce(&Program) + Send) -> String {
    let folder = tempfile::tempdir().unwrap();
    let outcome = model::with_text("ratios.het", SOURCE, |program| {
        rewrite(program);
        program.compile(folder.path(), &[])
    });
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    outcome.unwrap_err().to_string()
}

#[test]
fn the_example_traps_each_nan_on_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let (source, out) = (folder.path().join("ratios.het"), folder.path().join("out"));
    std::fs::write(&source, SOURCE).unwrap();
    super::compile_with_traps(source.to_str().unwrap(), out.to_str().unwrap(), &["--target", "cpu"]).unwrap();

    let (status, printed) = run(&out, &["a=[1,6]", "b=[2,3]"]);
    assert_eq!((status, serde_json::from_str(&printed).unwrap()), (0, serde_json::json!({"return": [1.0, 6.0]})));
    for (a, place, message) in
        [("a=[1,0]", "ratios.het:2:", "a NaN is returned"), ("a=[1,6]", "ratios.het:8:", "a NaN is stored")]
    {
        let (status, printed) = run(&out, &[a, "b=[2,0]"]);
        assert!(status == 3 && printed.contains(place) && printed.contains(message), "{printed}");
    }
}

#[test]
fn a_replaced_operation_is_what_runs() {
    let folder = tempfile::tempdir().unwrap();
    let rewrite = |program: &Program| {
        let division = binary(program, Binary::Div);
        assert_eq!((program.functions().len(), division.position().unwrap().line), (3, 2));
        let difference = Builder::before(division).code().binary(Binary::Sub, division.operand(0), division.operand(1));
        division.replace_with(&[difference]);
        assert!(program.to_string().contains("code.binary \"sub\""));
        program.compile(folder.path(), &["--target", "cpu", "--strict-float"])
    };
    model::with_text("ratios.het", SOURCE, rewrite).unwrap();
    let (status, printed) = run(folder.path(), &["a=[1,6]", "b=[2,3]"]);
    assert_eq!((status, serde_json::from_str(&printed).unwrap()), (0, serde_json::json!({"return": [-2.0, 9.0]})));
}

#[test]
fn an_ill_formed_rewrite_is_refused_with_its_line() {
    let erased = refusal(|program| binary(program, Binary::Div).erase());
    assert!(erased.contains("ratios.het:2:"), "{erased}");

    let mistyped = refusal(|program| {
        let product = binary(program, Binary::Mul);
        product.set_operand(0, product.parent_block().argument(0));
    });
    assert!(mistyped.contains("ratios.het:8:") && mistyped.contains("same type"), "{mistyped}");

    let recursive = refusal(|program| {
        let division = binary(program, Binary::Div);
        let itself = division.parent().unwrap().symbol();
        Builder::before(division).code().call(&itself, &division.operands(), &division.result_types());
    });
    assert!(recursive.contains("ratios.het:2:") && recursive.contains("recursion"), "{recursive}");

    let foreign = refusal(|program| _ = Builder::before(binary(program, Binary::Div)).i64(1));
    assert!(foreign.contains("`arith.constant` is not in the `code` dialect"), "{foreign}");
}

#[test]
fn bad_input_gets_the_messages_of_the_command() {
    let message = |outcome: model::Result<()>| outcome.unwrap_err().to_string();
    assert!(message(model::with_file("absent.het", |_| Ok(()))).contains("cannot read absent.het"));
    assert!(message(model::with_text("bad.het", "pub fn f() { g(); }", |_| Ok(()))).contains("bad.het:1:14"));
    let flagged = model::with_text("ratios.het", SOURCE, |program| program.compile("out", &["--target", "abacus"]));
    assert!(message(flagged).contains("abacus"));
}
