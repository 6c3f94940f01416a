//! Compares two replies packet by packet.

use std::fmt;

use mysql_common::io::ParseBuf;

use crate::raw::{Reply, Status};

/// The first part of a reply that differs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DifferenceKind {
    /// Each is `success`, `closed` or an error number.
    Outcome {
        expected: String,
        actual: String,
    },
    /// Includes the number of affected rows.
    Rows,
    /// The flags that differ.
    StatusFlags(Status),
    WarningCount,
    Message,
    /// For example a column definition or an insert id.
    PacketBytes,
    /// The tables or named locks on the server, after a client has disconnected.
    ServerState,
}

#[derive(Debug, Clone)]
pub struct Difference {
    pub kind: DifferenceKind,
    pub expected: String,
    pub actual: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, expected, actual } = self;
        write!(formatter, "  difference: {kind:?}\n  expected: {expected}\n  actual:   {actual}")
    }
}

pub fn compare_replies(expected: &Reply, actual: &Reply) -> Option<Difference> {
    let (expected_packets, actual_packets) = (mask_packets(expected), mask_packets(actual));
    if expected_packets == actual_packets {
        return None;
    }
    let kind = if get_outcome(expected) != get_outcome(actual) {
        DifferenceKind::Outcome {
            expected: get_outcome(expected).into(),
            actual: get_outcome(actual).into(),
        }
    } else if expected.text != actual.text {
        DifferenceKind::Rows
    } else if expected.status != actual.status {
        DifferenceKind::StatusFlags(expected.status ^ actual.status)
    } else if expected.warnings != actual.warnings {
        DifferenceKind::WarningCount
    } else if expected.message != actual.message {
        DifferenceKind::Message
    } else {
        DifferenceKind::PacketBytes
    };
    let packet_pairs = expected_packets.iter().zip(&actual_packets);
    let packet_index = packet_pairs.take_while(|(left, right)| left == right).count();
    let format_reply = |reply: &Reply| {
        let packet = reply.packets.get(packet_index).map_or(&[][..], Vec::as_slice);
        format!(
            "{:.300} [status {:#06x}, {} warnings, packet {packet_index}: {:.300}]",
            reply.text.escape_debug().to_string(),
            reply.status.bits(),
            reply.warnings,
            packet.escape_ascii().to_string(),
        )
    };
    Some(Difference { kind, expected: format_reply(expected), actual: format_reply(actual) })
}

fn get_outcome(reply: &Reply) -> &str {
    if reply.failed() { reply.text.rsplit(" / ").next().unwrap() } else { "success" }
}

/// The packets of `reply`, without what differs between two direct runs.
fn mask_packets(reply: &Reply) -> Vec<Vec<u8>> {
    const NO_OPEN_CURSOR: [&str; 2] = ["has no open cursor", "ffneten Cursor"];
    let mask_packet = |packet: &Vec<u8>| {
        // The message of error 1421 has a statement id, which each server assigns as it chooses.
        // Sluice generates this error itself, in English whatever `lc_messages` is.
        let text = String::from_utf8_lossy(packet);
        if NO_OPEN_CURSOR.iter().any(|message| text.contains(message)) {
            return NO_OPEN_CURSOR[0].into();
        }
        sort_session_changes(packet).unwrap_or_else(|| packet.clone())
    };
    reply.packets.iter().map(mask_packet).collect()
}

/// MariaDB lists the tracked changes of an OK packet in the order of a hash of their addresses.
/// Returns `None` if `packet` is not an OK packet with such a list.
fn sort_session_changes(packet: &[u8]) -> Option<Vec<u8>> {
    let mut fields = ParseBuf(packet.strip_prefix(&[0]).or(packet.strip_prefix(&[0xfe]))?);
    let _counts = (fields.checked_eat_lenenc_int()?, fields.checked_eat_lenenc_int()?);
    let status = Status::from_bits_retain(fields.checked_eat_u16_le()?);
    let _warnings_and_info = (fields.checked_eat_u16_le()?, fields.checked_eat_lenenc_str()?);
    let mut list = ParseBuf(fields.checked_eat_lenenc_str()?);
    if !status.contains(Status::SERVER_SESSION_STATE_CHANGED) || !fields.is_empty() {
        return None;
    }
    let prefix = &packet[..packet.len() - list.len()];
    let mut changes = Vec::new();
    while let Some(change_type) = list.checked_eat_u8() {
        changes.push([&[change_type], list.checked_eat_lenenc_str()?].concat());
    }
    changes.sort();
    Some([prefix, &changes.concat()].concat())
}
