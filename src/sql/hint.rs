//! Finds `/* sluice: .. */` among the comments that lead a query.

use memchr::{memchr, memmem};

use super::lexer::is_space;
use super::plan::Hint;

const MARKER: &[u8] = b"sluice:";

pub fn find(mut sql: &[u8]) -> Hint<'_> {
    loop {
        sql = match sql {
            [first, rest @ ..] if is_space(*first) => rest,
            [b'#', ..] | [b'-', b'-', 0..=b' ', ..] => {
                &sql[memchr(b'\n', sql).unwrap_or(sql.len())..]
            }
            [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] => break,
            [b'/', b'*', rest @ ..] => {
                let Some(length) = memmem::find(rest, b"*/") else { break };
                match rest[..length].trim_ascii_start().split_at_checked(MARKER.len()) {
                    Some((marker, parts)) if marker.eq_ignore_ascii_case(MARKER) => {
                        return parse(parts);
                    }
                    _ => &rest[length + 2..],
                }
            }
            _ => break,
        };
    }
    Hint::default()
}

fn parse(parts: &[u8]) -> Hint<'_> {
    let mut hint = Hint::default();
    for part in parts.split(|&byte| is_space(byte) || byte == b',').filter(|p| !p.is_empty()) {
        let (key, value) =
            memchr(b'=', part).map_or((part, &[][..]), |at| (&part[..at], &part[at + 1..]));
        let is = |name: &[u8]| key.eq_ignore_ascii_case(name) && !value.is_empty();
        if is(b"using") && hint.using.is_none() {
            hint.using = Some(value);
        } else if is(b"consistency") && hint.consistency.is_none() {
            hint.consistency = Some(value);
        } else {
            hint.stray.get_or_insert(part);
        }
    }
    hint
}
