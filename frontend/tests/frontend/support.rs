//! Hands minimal source to the frontend.

use hetc_dialects::Module;
use hetc_frontend::{Diagnostic, Sources, compile_text};

/// Runs on a stack as large as the tool's.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, work).unwrap();
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub fn verified(source: &str) -> Result<Module, Vec<Diagnostic>> {
    let module = compile_text("test.het", source, &mut Sources::default())?;
    module.verify().unwrap_or_else(|errors| panic!("invalid IR: {errors:?}\n{source}"));
    Ok(module)
}

#[track_caller]
pub fn accepts(source: &str) -> Module {
    verified(source).unwrap_or_else(|errors| panic!("{source}\nis refused: {errors:#?}"))
}

#[track_caller]
pub fn ir(source: &str) -> String {
    accepts(source).to_text(false)
}

#[track_caller]
pub fn errors(source: &str) -> Vec<Diagnostic> {
    verified(source).err().unwrap_or_else(|| panic!("{source}\nis accepted"))
}

/// The source has exactly one error, which says `message` and starts at the `$`.
#[track_caller]
pub fn refuses(marked: &str, message: &str) -> Diagnostic {
    let found = errors(&marked.replace('$', ""));
    let matches = found.len() == 1 && found[0].message.contains(message);
    assert!(matches && Some(found[0].labels[0].span.start) == marked.find('$'), "{marked}\ngives {found:#?}");
    found[0].clone()
}

/// As [`refuses`], for statements in a function that has some variables.
#[track_caller]
pub fn refuses_body(marked: &str, message: &str) -> Diagnostic {
    refuses(&in_function(marked), message)
}

pub fn in_function(body: &str) -> String {
    format!("pub fn f(x: f32, k: i32, a: f32[n], mut b: f32[n], mut grid: i32[4, 4]) {{ {body} }}")
}

#[track_caller]
pub fn assert_help(error: &Diagnostic, help: &str) {
    assert!(error.help.as_ref().is_some_and(|found| found.contains(help)), "{error:#?}");
}

/// The text at each of an error's places.
pub fn places(marked: &str, error: &Diagnostic) -> Vec<String> {
    let source = marked.replace('$', "");
    error.labels.iter().map(|label| source[label.span.range()].to_owned()).collect()
}
