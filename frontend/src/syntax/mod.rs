//! Text to syntax tree.

pub mod ast;
mod parser;
mod token;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::type_complexity)]
    grammar,
    "/syntax/grammar.rs"
);

use self::parser::Parser;
use self::token::{Token, Tokens, tokenize};
use crate::Span;
use crate::diagnostic::Errors;

pub struct Parsed {
    /// After an error, what could be read.
    pub items: Vec<ast::Item>,
    /// Every `for` keyword.
    pub loops: Vec<Span>,
}

pub fn parse(file: usize, text: &str, errors: &mut Errors) -> Parsed {
    let tokens = tokenize(text);
    let mut parser = Parser::new(file, text, &tokens, errors);
    let keywords = tokens.list.iter().filter(|(_, token, _)| *token == Token::For);
    let loops = keywords.map(|&(start, _, end)| parser.span(start, end)).collect();
    let items = grammar::FileParser::new().parse(&mut parser, tokens.list.iter().cloned().map(Ok));
    let items = items.unwrap_or_else(|error| {
        parser.report(error).ok();
        Vec::new()
    });
    Parsed { items, loops }
}

/// Whether `text` is one identifier.
pub fn is_name(text: &str) -> bool {
    let Tokens { list, .. } = tokenize(text);
    matches!(&list[..], [(_, Token::Name(name), _)] if name == text)
}
