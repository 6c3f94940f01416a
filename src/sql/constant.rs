//! The values of literals, as far as they are certain.

use super::lexer::{Kind, Lexer, Token};
use super::mode::Mode;
use super::tokens::unquote;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Constant {
    Integer(i128),
    /// A parameter of that type, whose value is whole.
    Double(i128),
    /// A plain string, without its quotes and escapes.
    Text(Box<[u8]>),
    Placeholder,
    /// `NULL` or `DEFAULT`.
    Null,
    Other,
}

/// Those of a list with commas. `None` if a placeholder is part of another.
pub fn constants(text: &[u8], mode: Mode) -> Option<Vec<Constant>> {
    let tokens: Vec<Token> = Lexer::new(text, mode).collect();
    let items = tokens.split(|token| token.kind == Kind::Symbol(b','));
    items.map(|item| constant(item, text, mode)).collect()
}

/// What these tokens of `text` stand for. `None` if a placeholder is only one of them.
pub fn constant(item: &[Token], text: &[u8], mode: Mode) -> Option<Constant> {
    let integer = |token: &Token| str::from_utf8(&text[token.span()]).ok()?.parse::<u64>().ok();
    let is = |token: &Token, word: &[u8]| text[token.span()].eq_ignore_ascii_case(word);
    Some(match item {
        [only] if only.kind == Kind::Placeholder => Constant::Placeholder,
        [only] if only.kind == Kind::Text => {
            Constant::Text(unquote(&text[only.span()], mode.backslash_escapes))
        }
        [only] if is(only, b"null") || is(only, b"default") => Constant::Null,
        [only] => integer(only).map_or(Constant::Other, |value| Constant::Integer(value.into())),
        _ if item.iter().any(|token| token.kind == Kind::Placeholder) => return None,
        [sign, digits] if sign.kind == Kind::Symbol(b'-') => {
            integer(digits).map_or(Constant::Other, |value| Constant::Integer(-i128::from(value)))
        }
        _ => Constant::Other,
    })
}
