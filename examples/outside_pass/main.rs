//! A pass from outside the compiler. It makes a program fail on the line that first stores or returns a NaN.
//!
//!     cargo run --release --example outside_pass -- examples/softmax.het out [FLAG]...

use hetc::model::{self, Builder, Builtin, Code, Program, Type, Unary};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let [source, folder, flags @ ..] = &words[..] else {
        return Err("usage: outside_pass FILE FOLDER [FLAG]...".into());
    };
    Ok(compile_with_traps(source, folder, flags)?)
}

fn compile_with_traps(source: &str, folder: &str, flags: &[&str]) -> model::Result<()> {
    model::with_file(source, |program| {
        trap_nans(program);
        program.compile(folder, flags)
    })
}

fn trap_nans(program: &Program) {
    for op in program.operations() {
        let (values, message) = match op.code() {
            Some(Code::Store { value, .. }) => (vec![value], "a NaN is stored"),
            Some(Code::Return { values }) => (values, "a NaN is returned"),
            _ => continue,
        };
        // New operations take their place in the source from `op`, so the error names its line.
        let code = Builder::before(op).code();
        for value in values.into_iter().filter(|value| value.ty().is_float()) {
            let is_nan = code.builtin(Builtin::IsNan, &[value], Type::bool());
            code.check(code.unary(Unary::Not, is_nan), &[message], &[], false);
        }
    }
}

#[cfg(test)]
mod tests;
