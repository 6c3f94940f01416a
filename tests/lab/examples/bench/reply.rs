//! Packets, and where the reply to a text query ends.

const OK: u8 = 0;
const EOF: u8 = 0xfe;
pub const ERROR: u8 = 0xff;
const MORE_RESULTS: u8 = 8;
/// An OK packet that stands in for an EOF packet is longer.
const EOF_LENGTH: usize = 5;
pub const HEADER: usize = 4;
pub const LARGEST_PAYLOAD: usize = 0xff_ffff;

pub fn payload_length(header: [u8; HEADER]) -> usize {
    u32::from_le_bytes(header) as usize & LARGEST_PAYLOAD
}

/// The whole packets at the start of `bytes`, each with its header.
pub fn packets(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let packet;
        (packet, bytes) = bytes.split_at_checked(HEADER + payload_length(*bytes.first_chunk()?))?;
        Some(packet)
    })
}

pub fn error_message(payload: &[u8]) -> String {
    String::from_utf8_lossy(payload.get(3..).unwrap_or_default()).into_owned()
}

#[derive(Default)]
pub struct Reply {
    stage: Stage,
    pub rows: u64,
    pub error: Option<String>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Stage {
    #[default]
    Start,
    Columns(u64),
    AfterColumns,
    Rows,
}

impl Reply {
    /// Takes the next packet's payload, which must be under 16 MB.
    pub fn ends_with(&mut self, payload: &[u8]) -> bool {
        self.stage = match (self.stage, payload.first()) {
            (_, Some(&ERROR)) => {
                self.error = Some(error_message(payload));
                return true;
            }
            (Stage::AfterColumns, Some(&EOF)) if payload.len() == EOF_LENGTH => Stage::Rows,
            (Stage::Start, Some(&OK)) | (_, Some(&EOF)) => {
                self.stage = Stage::Start;
                return !has_more_results(payload);
            }
            (Stage::Start, _) => Stage::Columns(number(payload).0),
            (Stage::Columns(..=1), _) => Stage::AfterColumns,
            (Stage::Columns(left), _) => Stage::Columns(left - 1),
            (Stage::AfterColumns | Stage::Rows, _) => {
                self.rows += 1;
                Stage::Rows
            }
        };
        false
    }
}

fn has_more_results(last: &[u8]) -> bool {
    let status = match last {
        [EOF, _, _, status @ ..] if last.len() == EOF_LENGTH => status,
        _ => number(number(&last[1..]).1).1,
    };
    status.first().is_some_and(|flags| flags & MORE_RESULTS != 0)
}

/// A length-encoded integer, and what follows it.
fn number(bytes: &[u8]) -> (u64, &[u8]) {
    let (width, rest) = match bytes {
        [0xfc, rest @ ..] => (2, rest),
        [0xfd, rest @ ..] => (3, rest),
        [0xfe, rest @ ..] => (8, rest),
        _ => (1, bytes),
    };
    let (digits, rest) = rest.split_at_checked(width).unwrap_or_default();
    (digits.iter().rfold(0, |number, &digit| number << 8 | u64::from(digit)), rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    const COLUMN: &[u8] = b"\x03def";
    const OLD_END: &[u8] = &[EOF, 0, 0, 2, 0];
    const NEW_END: &[u8] = &[EOF, 0, 0, 2, 0, 0, 0];

    fn rows_in(payloads: &[&[u8]]) -> u64 {
        let mut reply = Reply::default();
        let end = payloads.iter().position(|payload| reply.ends_with(payload));
        assert_eq!(end, Some(payloads.len() - 1));
        reply.rows
    }

    #[test]
    fn a_result_ends_in_either_style() {
        assert_eq!(rows_in(&[&[2], COLUMN, COLUMN, OLD_END, b"\0\0", b"\x01a\0", OLD_END]), 2);
        assert_eq!(rows_in(&[&[1], COLUMN, b"\0", NEW_END]), 1);
        assert_eq!(rows_in(&[&[1], COLUMN, OLD_END, OLD_END]), 0);
        assert_eq!(rows_in(&[&[1], COLUMN, NEW_END]), 0);
    }

    #[test]
    fn a_batch_ends_with_its_last_result_or_an_error() {
        let more: &[u8] = &[OK, 0xfc, 0, 1, 0, MORE_RESULTS, 0, 0, 0];
        assert_eq!(rows_in(&[more, &[1], COLUMN, b"\x01a", NEW_END]), 1);
        assert_eq!(rows_in(&[more, b"\xff\x28\x04syntax"]), 0);
    }

    #[test]
    fn a_packet_that_is_cut_short_is_left() {
        let whole: Vec<_> = packets(b"\x01\0\0\0a\x02\0\0\x01b").collect();
        assert_eq!(whole, [b"\x01\0\0\0a"]);
    }
}
