//! Text to a TOML tree, with syntax errors explained and never quoted.

use toml::de::DeTable;

use super::document::Source;
use super::error::{ConfigError, Result};
use super::keys;

pub(super) const SAVE_AS_UTF8: &str =
    "the file is not UTF-8 (it may be UTF-16 or a Windows code page); save it as UTF-8";

pub(super) fn parse(source: Source<'_>) -> Result<DeTable<'_>> {
    match DeTable::parse(source.text) {
        Ok(tree) => Ok(tree.into_inner()),
        Err(error) => Err(explain(source, &error)),
    }
}

fn explain(Source { text, path }: Source<'_>, error: &toml::de::Error) -> ConfigError {
    let Some(span) = error.span() else {
        return ConfigError::new(path, error.message());
    };
    let line_start = text.get(..span.start).and_then(|s| s.rfind('\n')).map_or(0, |at| at + 1);
    let line = text[line_start..].split('\n').next().unwrap_or_default();
    let message = match likely_cause(line, error.message()) {
        Some(cause) => format!("{}; {cause}", error.message()),
        None => error.message().to_owned(),
    };
    let located = ConfigError::new(path, message).at(text.as_bytes(), span.start);
    // A word that is no key of ours could be the tail of a password that was wrapped.
    match line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').find(|s| !s.is_empty()) {
        Some(word) if keys::exists(word) => located.about(word),
        _ => located,
    }
}

fn likely_cause(line: &str, message: &str) -> Option<&'static str> {
    let line = line.trim_start_matches('\u{feff}').trim_ascii();
    let value = line.split_once('=').map(|(_, value)| value.trim_ascii());
    let is_odd_space =
        |c: char| !c.is_ascii() && c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}');
    Some(if line.contains('\0') {
        SAVE_AS_UTF8
    } else if line.contains('\r') {
        "lines must end in LF or CRLF, not in CR alone"
    } else if message.contains("duplicate key") {
        "a key or [section] may appear once, and only a [[section]] may repeat"
    } else if line.starts_with(';') || line.starts_with("//") {
        "comments start with #"
    } else if line.starts_with("```") {
        "remove the Markdown fence around the file"
    } else if line.contains(['“', '”', '„', '‘', '’', '«', '»']) {
        "the line has curly quotes: use straight ones (\")"
    } else if line.contains(is_odd_space) {
        "the line has a no-break or invisible space: retype it"
    } else if message.contains("escape") || message.contains("unicode") {
        "put text that has backslashes in single quotes"
    } else if value.is_some_and(|v| !v.is_empty() && !v.starts_with(['"', '\'', '[', '{'])) {
        "text, addresses and durations go in quotes, and numbers are written like 1000 or 0.001"
    } else if value.is_none() && line.contains(':') {
        "settings are written as key = value"
    } else {
        return None;
    })
}
