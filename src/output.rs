//! Writing to a terminal or a pipe.

use std::io::{self, ErrorKind, Write};

/// Writes to standard output. A reader that has gone, as `head` does, is no error.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Escapes whatever could move a terminal's cursor, start a line or reverse the text.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let is_mark = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}');
        if c.is_control()
            || is_mark
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `a`, `a and b`, or `a, b and c`, with `word` for `and`.
pub fn list(items: impl IntoIterator<Item = impl ToString>, word: &str) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} {word} {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// As the file would spell it.
pub fn duration(duration: std::time::Duration) -> String {
    humantime::format_duration(duration).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_drive_the_terminal() {
        assert_eq!(printable("größe\x1b[2J\n\u{9b}\u{202e}"), r"größe\u{1b}[2J\n\u{9b}\u{202e}");
        assert_eq!(printable("a\u{200f}b"), r"a\u{200f}b");
    }

    #[test]
    fn lists_read_as_prose() {
        assert_eq!(list([""; 0], "or"), "");
        assert_eq!(list(["a"], "or"), "a");
        assert_eq!(list(["a", "b", "c"], "or"), "a, b or c");
    }
}
