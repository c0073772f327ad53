//! The lexer.

use std::collections::HashMap;

use hetc_abi::Scalar;
use logos::{Lexer, Logos};

use super::ast::Operator;
use crate::limits;
use crate::number::{Binary, Number};

#[derive(Logos, Clone, Debug, PartialEq)]
#[logos(skip r"[ \t\r\n\f]+")]
#[rustfmt::skip]
pub enum Token {
    #[token("as")] As,
    #[token("break")] Break,
    #[token("const")] Const,
    #[token("continue")] Continue,
    #[token("else")] Else,
    #[token("false")] False,
    #[token("fn")] Fn,
    #[token("for")] For,
    #[token("if")] If,
    #[token("import")] Import,
    #[token("in")] In,
    #[token("kernel")] Kernel,
    #[token("launch")] Launch,
    #[token("let")] Let,
    #[token("mut")] Mut,
    #[token("pub")] Pub,
    #[token("return")] Return,
    #[token("shared")] Shared,
    #[token("struct")] Struct,
    #[token("true")] True,
    #[token("var")] Var,
    #[token("while")] While,

    #[token("(")] OpenParen,
    #[token(")")] CloseParen,
    #[token("[")] OpenBracket,
    #[token("]")] CloseBracket,
    #[token("{")] OpenBrace,
    #[token("}")] CloseBrace,
    #[token(",")] Comma,
    #[token(";")] Semicolon,
    #[token(":")] Colon,
    #[token("::")] ColonColon,
    #[token(".")] Dot,
    #[token("..")] DotDot,
    #[token("..=")] DotDotEqual,
    #[token("->")] Arrow,
    #[token("@")] At,
    #[token("_", priority = 3)] Underscore,

    #[token("+")] Plus,
    #[token("-")] Minus,
    #[token("*")] Star,
    #[token("/")] Slash,
    #[token("%")] Percent,
    #[token("&")] And,
    #[token("|")] Or,
    #[token("^")] Caret,
    #[token("!")] Bang,
    #[token("<<")] ShiftLeft,
    #[token(">>")] ShiftRight,
    #[token("&&")] AndAnd,
    #[token("||")] OrOr,
    #[token("==")] EqualEqual,
    #[token("!=")] NotEqual,
    #[token("<")] Less,
    #[token("<=")] LessEqual,
    #[token(">")] Greater,
    #[token(">=")] GreaterEqual,
    #[token("=")] Equal,
    #[regex(r"([-+*/%&|^]|<<|>>)=", compound_assignment)]
    Update(Binary),

    /// The callbacks put one of the tokens below in the place of a match.
    #[regex(r"[\p{XID_Start}_]\p{XID_Continue}*", |lexer| word(lexer.slice()))]
    #[regex(r"[0-9][0-9a-zA-Z_]*(\.[0-9][0-9a-zA-Z_]*)?", |lexer| number(lexer.slice()))]
    #[regex(r"[0-9][0-9_]*(\.[0-9][0-9_]*)?[eE][-+][0-9][0-9a-zA-Z_]*", |lexer| number(lexer.slice()))]
    #[regex(r#""([^"\\\n]|\\[^\n])*"?"#, |lexer| string(lexer.slice()))]
    #[regex(r"//[^\n]*", allow_greedy = true)]
    #[token("/*", block_comment)]
    Comment,
    Name(String),
    Number(Number),
    String(String),
    Scalar(Scalar),
    /// Text that is no token, with the reason. The parser reports it.
    Invalid(&'static str),
}

pub struct Tokens {
    /// Each token but the comments, between its byte offsets.
    pub list: Vec<(usize, Token, usize)>,
    /// The `///` text before the token that starts at an offset.
    pub docs: HashMap<usize, String>,
}

pub fn tokenize(text: &str) -> Tokens {
    let mut tokens = Tokens { list: Vec::new(), docs: HashMap::new() };
    let mut doc = Vec::new();
    for (token, range) in Token::lexer(text).spanned() {
        match token.unwrap_or(Token::Invalid("this character is not part of the language")) {
            Token::Comment => {
                let line = text[range].strip_prefix("///").filter(|line| !line.starts_with('/'));
                doc.extend(line.map(|line| line.strip_prefix(' ').unwrap_or(line).trim_end()));
            }
            token => {
                if !doc.is_empty() {
                    tokens.docs.insert(range.start, std::mem::take(&mut doc).join("\n"));
                }
                // In `i32::MAX`, a type stands where the name of an import would.
                if let (Token::ColonColon, Some((start, last @ Token::Scalar(_), end))) =
                    (&token, tokens.list.last_mut())
                {
                    *last = Token::Name(text[*start..*end].to_owned());
                }
                tokens.list.push((range.start, token, range.end));
            }
        }
    }
    tokens
}

fn compound_assignment(lexer: &Lexer<Token>) -> Option<Binary> {
    let symbol = lexer.slice().strip_suffix('=')?;
    Binary::ALL.iter().copied().find(|&operator| Operator::Arithmetic(operator).symbol() == symbol)
}

fn word(text: &str) -> Token {
    match Scalar::ALL.into_iter().find(|scalar| scalar.name() == text) {
        Some(scalar) => Token::Scalar(scalar),
        None if text.len() > limits::NAME_BYTES => Token::Invalid("this name is longer than the limit"),
        None => Token::Name(text.to_owned()),
    }
}

fn number(text: &str) -> Token {
    let text = text.replace('_', "");
    let (radix, digits) = match text.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0b", digits)) => (2, digits),
        _ => (10, text.as_str()),
    };
    if !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix)) {
        let value = i128::from_str_radix(digits, radix);
        value.map_or(Token::Invalid("this integer is too large"), |value| Token::Number(Number::Integer(value)))
    } else {
        match Number::from_decimal(&text) {
            Some(Number::Float { double, .. }) if double.is_infinite() => Token::Invalid("this float is too large"),
            Some(number) => Token::Number(number),
            _ => Token::Invalid("malformed number; a literal has no suffix, so write `1 as f32` to choose its type"),
        }
    }
}

fn string(quoted: &str) -> Token {
    let mut text = String::new();
    let mut characters = quoted[1..].chars();
    while let Some(character) = characters.next() {
        text.push(match character {
            '"' => return Token::String(text),
            '\\' => match characters.next() {
                Some('n') => '\n',
                Some('t') => '\t',
                Some(itself @ ('"' | '\\')) => itself,
                _ => return Token::Invalid(r#"unknown escape; a string takes `\"`, `\\`, `\n` and `\t`"#),
            },
            _ => character,
        });
    }
    Token::Invalid("this string is not closed on its line")
}

fn block_comment(lexer: &mut Lexer<Token>) -> Token {
    let length = lexer.remainder().find("*/");
    lexer.bump(length.map_or(lexer.remainder().len(), |length| length + 2));
    length.map_or(Token::Invalid("this comment is never closed"), |_| Token::Comment)
}
