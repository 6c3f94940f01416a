//! The syntax of table and column names, in rules and in filters.

use super::document::Value;
use super::error::Result;
use crate::output::printable;

const CURLY_QUOTES: &str = "´‘’‚‛“”„‟«»‹›＂＇";
const REMOVE_QUOTES: &str = "write the name without backticks or inner quotes";

/// Returns the string in `value`. Rejects characters that are valid in a name, but most likely come
/// from SQL or from a word processor, and would make the name match nothing.
pub(super) fn read_name<'a>(value: &Value<'a>, expected: &str) -> Result<&'a str> {
    let text = value.trimmed(expected)?;
    if text.contains('`') || text.split('.').any(|name| name.trim().starts_with(['"', '\''])) {
        return Err(value.error(REMOVE_QUOTES));
    }
    if text.contains(|character| CURLY_QUOTES.contains(character)) {
        return Err(value.error("write the name without curly quotes"));
    }
    if let Some(character) = text.chars().find(|&character| is_invisible(character)) {
        let code_point = u32::from(character);
        return Err(value.error(format!(
            "the name has the invisible character U+{code_point:04X}; remove it or type it again"
        )));
    }
    Ok(text)
}

/// Spaces other than U+0020 and zero-width characters, which a log line would not show. The
/// joiners U+200C and U+200D are part of the spelling in some scripts.
fn is_invisible(character: char) -> bool {
    character.is_whitespace() && !character.is_ascii()
        || matches!(character, '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}')
}

/// Splits `schema.table` or `table`, ignoring spaces around the dot as SQL does.
pub(super) fn split_table_name(text: &str) -> Option<(Option<&str>, &str)> {
    match *text.split('.').map(str::trim).collect::<Vec<_>>() {
        [table] => Some((None, table)),
        [schema, table] if !schema.is_empty() && !table.is_empty() => Some((Some(schema), table)),
        _ => None,
    }
}

/// Removes the spaces around each alternative in `{a, b}`, or returns why `text` is a mistake.
pub(super) fn normalize_glob(text: &str) -> std::result::Result<String, &'static str> {
    if printable(text) != text {
        return Err("the name has a tab, a line break or another control character; remove it");
    }
    let (mut glob, mut brace_depth) = (String::new(), 0_usize);
    for character in text.chars() {
        match character {
            '"' | '\'' => return Err(REMOVE_QUOTES),
            '%' => return Err("the wildcards are * and ?, not %"),
            ';' | '|' if brace_depth > 0 => return Err("separate alternatives with commas: {a,b}"),
            '.' if brace_depth > 0 => {
                return Err(r#"{a,b} cannot contain a dot; write a list, such as ["s.a", "s.b"]"#);
            }
            ',' | ';' | '|' if brace_depth == 0 => {
                return Err(r#"write several tables as a list, such as ["a", "b"]"#);
            }
            ' ' if brace_depth > 0 && glob.ends_with(['{', ',']) => continue,
            ',' | '}' => glob.truncate(glob.trim_end().len()),
            _ => {}
        }
        match character {
            '{' => brace_depth += 1,
            '}' => brace_depth = brace_depth.saturating_sub(1),
            _ => {}
        }
        glob.push(character);
    }
    Ok(glob)
}
