//! What the grammar's actions share, and the wording of syntax errors.

use super::ast::Name;
use super::token::{Token, Tokens};
use crate::diagnostic::Errors;
use crate::{Diagnostic, Span, habits, limits};

type ParseError = lalrpop_util::ParseError<usize, Token, Diagnostic>;

pub struct Parser<'a> {
    file: usize,
    text: &'a str,
    tokens: &'a Tokens,
    errors: &'a mut Errors,
    /// The end of the text last skipped. An error right after it is an echo of the one before.
    resumed: Option<usize>,
    recoveries: usize,
}

impl<'a> Parser<'a> {
    pub fn new(file: usize, text: &'a str, tokens: &'a Tokens, errors: &'a mut Errors) -> Self {
        Self { file, text, tokens, errors, resumed: None, recoveries: 0 }
    }

    pub fn span(&self, start: usize, end: usize) -> Span {
        Span { file: self.file, start, end }
    }

    /// The documentation before a function's attributes, or after them.
    pub fn doc(&self, starts: [usize; 2]) -> String {
        starts.iter().find_map(|start| self.tokens.docs.get(start)).cloned().unwrap_or_default()
    }

    /// Checks a word that is a keyword only in this position.
    pub fn expect_word(&mut self, found: &Name, word: &str) {
        if found.text != word {
            self.errors.push(Diagnostic::new(found.span, format!("expected `{word}`, found `{}`", found.text)));
        }
    }

    pub fn resume_after(&mut self, end: usize) {
        self.resumed = Some(end);
    }

    /// Records an error, and fails when there have been too many to go on.
    pub fn report(&mut self, error: ParseError) -> Result<(), Diagnostic> {
        let (diagnostic, is_echo) = match error {
            ParseError::User { error } => (error, false),
            ParseError::UnrecognizedToken { token: (start, token, end), expected } => {
                let is_echo = self.resumed.is_some() && self.resumed == self.previous(start).map(|(_, end)| end);
                (self.unexpected(&token, self.span(start, end), &expected), is_echo)
            }
            ParseError::UnrecognizedEof { expected, .. } => (self.unexpected_end(&expected), false),
            ParseError::InvalidToken { location } | ParseError::ExtraToken { token: (location, ..) } => {
                (Diagnostic::new(self.span(location, location), "unexpected text"), false)
            }
        };
        if !is_echo {
            self.errors.push(diagnostic.clone());
        }
        self.recoveries += 1;
        if self.recoveries < limits::ERRORS { Ok(()) } else { Err(diagnostic) }
    }

    /// The token before an offset, and its end.
    fn previous(&self, offset: usize) -> Option<(&Token, usize)> {
        let count = self.tokens.list.partition_point(|&(start, ..)| start < offset);
        self.tokens.list[..count].last().map(|(_, token, end)| (token, *end))
    }

    /// The name, if `.name` stands just before an offset.
    fn field_before(&self, offset: usize) -> Option<&str> {
        match &self.tokens.list[..self.tokens.list.partition_point(|&(start, ..)| start < offset)] {
            [.., (_, Token::Dot, _), (_, Token::Name(name), _)] => Some(name),
            _ => None,
        }
    }

    fn unexpected(&self, token: &Token, span: Span, expected: &[String]) -> Diagnostic {
        if let Token::Invalid(reason) = token {
            // The character may be invisible, or look like another.
            return match self.text[span.range()].chars().next().filter(|first| !first.is_ascii_graphic()) {
                Some(first) => Diagnostic::new(span, *reason).here(format!("this starts with U+{:04X}", first as u32)),
                None if &self.text[span.range()] == "#" => {
                    Diagnostic::new(span, *reason).help("a comment starts with `//`")
                }
                None => Diagnostic::new(span, *reason),
            };
        }
        let expected = Expected::new(expected);
        let found = &self.text[span.range()];
        let (previous, previous_end) = self.previous(span.start).unwrap_or((&Token::Semicolon, 0));
        let ends_statement = *token == Token::CloseBrace || self.text[previous_end..span.start].contains('\n');
        let is_bare_value = expected.has("+=") && *previous != Token::CloseParen;
        if expected.has(";") && ends_statement && !is_bare_value && !expected.has("a number") {
            let last = self.span(self.text.floor_char_boundary(previous_end.saturating_sub(1)), previous_end);
            return Diagnostic::new(last, format!("expected `;`, found `{found}`")).here("add `;` after this");
        }
        let error = Diagnostic::new(span, format!("expected {}, found `{found}`", expected.summary()));
        match token {
            Token::Less
            | Token::LessEqual
            | Token::Greater
            | Token::GreaterEqual
            | Token::EqualEqual
            | Token::NotEqual
                if expected.has("&&") =>
            {
                Diagnostic::new(span, "comparisons cannot be chained").help("join them with `&&`")
            }
            Token::OpenParen if let Some(name) = self.field_before(span.start) => {
                let error = Diagnostic::new(span, format!("Het has no methods, so `.{name}` cannot be called"));
                error.help(habits::size_help(name).map_or(format!("call a function, as in `{name}(x)`"), String::from))
            }
            _ if *previous == Token::For || expected.has("..=") && !expected.has("*") => {
                error.help("a loop is written `for i in 0..n { … }`")
            }
            Token::DotDotEqual if expected.has("..") || matches!(previous, Token::OpenBracket | Token::Comma) => {
                error.help("a range of an array excludes its end: write `..last + 1`")
            }
            Token::OpenBracket if matches!(previous, Token::Scalar(_)) && expected.has("*") => {
                error.help("`as` takes only the element type, and an array keeps its shape")
            }
            Token::Colon if expected.has("{") && expected.has("::") && !expected.has("*") => {
                error.help("named results stand in parentheses: `-> (total: f64)`")
            }
            Token::Star if *previous == Token::Star => error.help("raise to a power with `pow(x, y)`"),
            _ if ["++", "--"].iter().any(|it| self.text[span.start..].starts_with(it)) && expected.has("+=") => {
                error.help(format!("write `{found}= 1`"))
            }
            Token::Mut if *previous == Token::Let => error.help("declare a mutable variable with `var`"),
            Token::Scalar(scalar) if expected.has("a number") => {
                error.help(format!("convert a value with `x as {}`", scalar.name()))
            }
            _ if expected.has("+=") || expected.has("while") => error
                .help("a statement starts with a keyword, or is a call or an assignment; give a result with `return`"),
            Token::Equal if expected.has("==") => error.help("compare with `==`"),
            Token::Dot if expected.has("a number") => error.help("a point needs a digit on both sides"),
            _ if *previous == Token::Dot && self.text[..previous_end - 1].ends_with(|c: char| c.is_ascii_digit()) => {
                error.help("a point needs a digit on both sides")
            }
            Token::Name(_) | Token::Number(_) => error,
            _ if expected.has("a name") && found.starts_with(char::is_alphabetic) => {
                error.here(format!("`{found}` is a reserved word"))
            }
            _ => error,
        }
    }

    fn unexpected_end(&self, expected: &[String]) -> Diagnostic {
        let mut open = Vec::new();
        let mut last = self.span(0, 0);
        for (start, token, end) in &self.tokens.list {
            last = self.span(*start, *end);
            match token {
                Token::OpenBrace => open.push(last),
                Token::CloseBrace => drop(open.pop()),
                Token::Invalid(reason) if *end == self.text.len() => return Diagnostic::new(last, *reason),
                _ => {}
            }
        }
        match open.last() {
            Some(&brace) => Diagnostic::new(brace, "this `{` is never closed").and(last, "the file ends here"),
            None => {
                Diagnostic::new(last, format!("expected {} before the file ends", Expected::new(expected).summary()))
            }
        }
    }
}

/// The terminals that could come next, as the grammar names them.
struct Expected<'a>(Vec<&'a str>);

impl<'a> Expected<'a> {
    fn new(quoted: &'a [String]) -> Self {
        Self(quoted.iter().map(|terminal| terminal.trim_matches('"')).collect())
    }

    fn has(&self, terminal: &str) -> bool {
        self.0.contains(&terminal)
    }

    fn summary(&self) -> String {
        const GROUPS: [(&str, &str); 5] = [
            ("invalid", "`;` or `}`"),
            ("struct", "an item (`fn`, `struct`, `const` or `import`)"),
            ("while", "a statement"),
            ("a number", "an expression"),
            ("a type", "a type"),
        ];
        const SHOWN_WITH_OPERATORS: [&str; 8] = [")", "]", "{", "}", ",", ";", "..", "..="];
        if let Some((_, group)) = GROUPS.iter().find(|(terminal, _)| self.has(terminal)) {
            return (*group).to_owned();
        }
        let takes_operator = self.has("*");
        let shown = self.0.iter().filter(|terminal| !takes_operator || SHOWN_WITH_OPERATORS.contains(terminal));
        let mut words: Vec<_> =
            shown.map(|&word| if word.starts_with("a ") { word.to_owned() } else { format!("`{word}`") }).collect();
        words.extend(takes_operator.then(|| "an operator".to_owned()));
        match words.split_last() {
            Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
            _ => words.concat(),
        }
    }
}
