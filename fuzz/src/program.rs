//! A generated program, and its text as a test file.

use crate::markup::{mentions, plain};
use crate::types::{Axis, OFFSET, RECORD, SIZE_NAMES, Size, Sizes, Type};

/// Stands for the statement that returns the entry point's results, which depend on what is left of its body.
pub const RETURN_RESULTS: &str = "return results;";

#[derive(Clone, Debug)]
pub struct Program {
    pub seed: u64,
    pub strict_float: bool,
    /// Whether each size is a parameter even where an array's type could name it.
    pub passes_sizes: bool,
    /// Those that the body does not mention are left out of the text, as are functions that nothing calls.
    pub globals: Vec<Global>,
    pub body: Vec<Statement>,
    /// Each calls only earlier ones.
    pub functions: Vec<Function>,
    pub cases: Vec<Case>,
}

/// A variable that lives as long as the entry point's call.
#[derive(Clone, Debug)]
pub struct Global {
    pub name: String,
    pub ty: Type,
    pub shape: Vec<Axis>,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Input,
    MutableParameter,
    Result,
    Temporary,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub definition: Statement,
}

/// A line, in the notation of [`crate::markup`], and the block that follows it.
#[derive(Clone, Debug)]
pub struct Statement {
    pub line: String,
    pub block: Option<Vec<Statement>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case {
    pub sizes: Sizes,
    pub offset: u64,
    pub variant: Variant,
}

/// A way to compile or run a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Variant {
    /// No flag
    #[default]
    Planned,
    /// --transfers all
    All,
    /// --transfers unified
    Unified,
    /// --no-fusion
    NoFusion,
}

/// One file for `hetc test`. The programs must agree on `strict_float`.
pub fn test_file(programs: &[Program]) -> String {
    let text: String = programs.iter().map(Program::text).collect();
    let flags = if programs.iter().any(|program| program.strict_float) { "// flags: --strict-float\n" } else { "" };
    let record = if mentions(&text, "Record") { format!("\n{RECORD}\n") } else { String::new() };
    format!("// tolerance: 0\n{flags}{record}{text}")
}

/// The statements as source, indented by so many levels.
pub fn source(statements: &[Statement], level: usize) -> String {
    let indent = "    ".repeat(level);
    let write = |Statement { line, block }: &Statement| match block {
        None => format!("{indent}{}\n", plain(line)),
        // A head may end with the statement that must open its block.
        Some(block) => {
            let brace = if line.ends_with(';') { "" } else { " {" };
            format!("{indent}{}{brace}\n{}{indent}}}\n", plain(line), source(block, level + 1))
        }
    };
    statements.iter().map(write).collect()
}

impl Variant {
    fn flag(self) -> &'static str {
        match self {
            Self::Planned => "",
            Self::All => " --transfers all",
            Self::Unified => " --transfers unified",
            Self::NoFusion => " --no-fusion",
        }
    }
}

impl Program {
    /// Makes each call once in each of these ways.
    pub fn with_variants(self, variants: &[Variant]) -> Self {
        let cases = variants.iter().flat_map(|&variant| self.cases.iter().map(move |case| Case { variant, ..*case }));
        Self { cases: cases.collect(), ..self }
    }

    fn text(&self) -> String {
        let body = source(&self.body, 1);
        let globals: Vec<_> = self.globals.iter().filter(|global| mentions(&body, &global.name)).collect();
        let (parameters, locals): (Vec<&Global>, Vec<&Global>) =
            globals.iter().partition(|global| matches!(global.role, Role::Input | Role::MutableParameter));
        let numbers = self.numbers(&body, &globals, &parameters);

        let mut text = String::from("\n");
        for case in &self.cases {
            let values = [case.sizes[0], case.sizes[1], case.sizes[2], case.offset];
            let numbers = numbers.iter().map(|(which, name)| format!(" {name}={}", values[*which]));
            let arguments: String = numbers.chain(parameters.iter().map(|global| global.argument(case))).collect();
            text += &format!("// same: --entry p{}{}{arguments}\n", self.seed, case.variant.flag());
        }

        let numbers = numbers.iter().map(|(_, name)| format!("{name}: i64"));
        let parameters: Vec<_> = numbers.chain(parameters.iter().map(|global| global.declaration())).collect();
        let results = locals.iter().filter(|global| global.role == Role::Result);
        let (names, types): (Vec<_>, Vec<_>) =
            results.map(|global| (global.name.clone(), global.ty.with_shape(&global.shape))).unzip();
        let arrow = if types.is_empty() { "" } else { " ->" };
        text += &format!("pub fn p{}({}){arrow}{} {{\n", self.seed, parameters.join(", "), tuple(&types));
        text.extend(locals.iter().map(|global| format!("    var {};\n", global.declaration())));
        let ending = if names.is_empty() { String::new() } else { format!("    {RETURN_RESULTS}\n") };
        text += &format!("{body}{ending}}}\n").replace(RETURN_RESULTS, &format!("return{};", tuple(&names)));

        for Function { name, definition } in self.functions.iter().rev() {
            if mentions(&text, name) {
                text += &format!("\n{}", source(std::slice::from_ref(definition), 0));
            }
        }
        text
    }

    /// The sizes and the offset that must be parameters, each with its place among them.
    fn numbers(&self, body: &str, globals: &[&Global], parameters: &[&Global]) -> Vec<(usize, &'static str)> {
        let declarations: Vec<_> = globals.iter().map(|global| global.declaration()).collect();
        let is_used = |name| mentions(body, name) || declarations.iter().any(|text| mentions(text, name));
        let is_implied = |which| {
            !self.passes_sizes && parameters.iter().any(|array| array.shape.contains(&Axis::Plain(Size::Named(which))))
        };
        let all = SIZE_NAMES.into_iter().chain([OFFSET]).enumerate();
        all.filter(|(which, name)| is_used(name) && !is_implied(*which)).collect()
    }
}

impl Global {
    fn declaration(&self) -> String {
        let keyword = if self.role == Role::MutableParameter { "mut " } else { "" };
        format!("{keyword}{}: {}", self.name, self.ty.with_shape(&self.shape))
    }

    fn argument(&self, case: &Case) -> String {
        let lengths: Vec<_> = self.shape.iter().map(|axis| axis.length(case.sizes).to_string()).collect();
        let value = match self.ty {
            Type::Bool if lengths.is_empty() => (case.offset > 0).to_string(),
            _ if lengths.is_empty() => (case.offset + 3).to_string(),
            // Random floats are fractions, which only a reader of inputs makes whole.
            ty if ty.is_integer() || ty == Type::Bool || self.role == Role::Input => {
                format!("random:{}", lengths.join("x"))
            }
            _ => format!("zeros:{}", lengths.join("x")),
        };
        format!(" {}={value}", self.name)
    }
}

fn tuple(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [item] => format!(" {item}"),
        _ => format!(" ({})", items.join(", ")),
    }
}
