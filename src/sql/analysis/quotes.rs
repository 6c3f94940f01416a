//! Judges whether the strings in a stored program can be told from its code.
//!
//! MySQL shows a body with the escapes in its strings undone, so `'it''s'` comes back as `'it's'`.
//! After such a quote, code is read as a string, where it could hide a write or a variable. The
//! exact text needs a `SHOW CREATE` for each object. MariaDB doubles the quotes again.

use crate::sql::lexer::Kind;
use crate::sql::tokens::Tokens;

pub fn are_reliable(t: Tokens<'_>) -> bool {
    let mut after_string = false;
    for at in 0..t.len() {
        let (text, end) = (t.text(at), t.span(at).end);
        let quote = match (t.kind(at), text.last()) {
            (Kind::Text | Kind::Literal | Kind::Quoted, Some(&quote @ (b'\'' | b'"' | b'`'))) => {
                quote
            }
            _ => continue,
        };
        if t.sql().get(end).is_some_and(|&byte| in_word(byte)) {
            return false;
        }
        if t.mode().dialect.mariadb || t.kind(at) == Kind::Quoted {
            continue;
        }
        // Nothing can have gone wrong before the first quote that seems to close a string.
        let mut parts = text.split(|&byte| byte == quote).skip(if after_string { 1 } else { 2 });
        if parts.any(may_be_code) || comment_hides_quote(t, at, quote) {
            return false;
        }
        after_string = true;
    }
    true
}

/// Blanks the apostrophes of English, which are the usual cause of doubt: `'can't be empty'`.
pub fn without_apostrophes(text: &[u8]) -> Vec<u8> {
    let mut text = text.to_vec();
    for at in 1..text.len() {
        if text[at] == b'\'' && text[at - 1].is_ascii_alphabetic() {
            let is_ending = |ending: &str| {
                matches!(text[at + 1..].strip_prefix(ending.as_bytes()), Some([b' ', ..]))
            };
            if ["s", "t", "d", "m", "ll", "re", "ve"].into_iter().any(is_ending) {
                text[at] = b' ';
            }
        }
    }
    text
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

/// Whether this could follow a string as code, and then begin a statement, use a variable or call.
fn may_be_code(part: &[u8]) -> bool {
    let starts_statement = part
        .iter()
        .position(|&byte| byte == b';')
        .is_some_and(|at| part[at..].iter().any(u8::is_ascii_alphabetic));
    let acts = |pair: &[u8]| pair[1] == b'@' || pair[1] == b'(' && in_word(pair[0]);
    part.first().is_some_and(|&byte| !in_word(byte))
        && (starts_statement || part.windows(2).any(acts))
}

/// Whether the string at `at` may really end in what looks like a comment later on its line.
fn comment_hides_quote(t: Tokens<'_>, at: usize, quote: u8) -> bool {
    for next in at + 1..=t.len() {
        let end = if next == t.len() { t.sql().len() } else { t.span(next).start };
        let gap = &t.sql()[t.span(next - 1).end..end];
        match gap.iter().find(|&&byte| byte == quote || byte == b'\n') {
            Some(&byte) => return byte == quote,
            None if t.is(next, b';') || matches!(t.kind(next), Kind::Text | Kind::Literal) => break,
            None => {}
        }
    }
    false
}
