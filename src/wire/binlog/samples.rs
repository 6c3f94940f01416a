//! Events as the servers write them.

use std::io::Write;

use super::*;

pub const INSERT: u8 = 23;
const UPDATE: u8 = 24;
const DELETE: u8 = 25;
const INSERT_V2: u8 = 30;
const PARTIAL_UPDATE: u8 = 39;
pub const INSERT_COMPRESSED: u8 = 166;
const TABLE_ID: [u8; 6] = [9, 0, 0, 0, 0, 0];

pub fn event_at(end: u32, kind: u8, body: &[u8]) -> Vec<u8> {
    let size = ((HEADER + body.len()) as u32).to_le_bytes();
    [&[0, 0, 0, 0, kind, 1, 0, 0, 0][..], &size, &end.to_le_bytes(), &[0, 0], body].concat()
}

pub fn event(kind: u8, body: &[u8]) -> Vec<u8> {
    event_at(0, kind, body)
}

pub fn with_checksum(event: &[u8]) -> Vec<u8> {
    [event, &crc32fast::hash(event).to_le_bytes()].concat()
}

pub fn description(has_checksums: bool) -> Vec<u8> {
    with_checksum(&event(FORMAT_DESCRIPTION, &[4, 0, has_checksums.into()]))
}

pub fn query(kind: u8, sql: &[u8]) -> Vec<u8> {
    event(kind, &[&[0; 8][..], &[2, 0, 0, 3, 0], b"varDB\0", sql].concat())
}

pub fn table_map(types: &[u8], metadata: &[u8]) -> Vec<u8> {
    let (names, count, size) =
        (b"\0\0\x02db\0\x01t\0", [types.len() as u8], [metadata.len() as u8]);
    event(TABLE_MAP, &[&TABLE_ID[..], names, &count, types, &size, metadata, &[0xff]].concat())
}

/// A `VARCHAR(10)`, and then the `SMALLINT` that the tests ask for.
pub fn two_columns() -> Vec<u8> {
    table_map(&[15, 2], &[10, 0])
}

/// The last event of its statement. `rest` starts with the column count, or any extra data.
pub fn rows(kind: u8, rest: &[u8]) -> Vec<u8> {
    event(kind, &[&TABLE_ID[..], &[1, 0], rest].concat())
}

pub fn deflated(bytes: &[u8]) -> Vec<u8> {
    let mut packer =
        flate2::write::ZlibEncoder::new(vec![0x81, bytes.len() as u8], Default::default());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

pub fn transaction(events: &[Vec<u8>]) -> Vec<u8> {
    let events = events.concat();
    let (size, packed) = (events.len() as u64, zstd::encode_all(&events[..], 1).unwrap());
    let fields = [&[2, 1, 0, 3, 9, 0xfe][..], &size.to_le_bytes(), &[0]].concat();
    event(TRANSACTION_PAYLOAD, &[fields, packed].concat())
}

/// Streams, each with its statements and the second column of its rows before and after.
pub fn samples() -> Vec<(Vec<Vec<u8>>, &'static str)> {
    let changed = |kind, rest: &[u8]| vec![two_columns(), rows(kind, rest)];
    let insert = b"\x02\x03\0\x02ab\x07\0";
    vec![
        (vec![query(QUERY, b"BEGIN"), event(16, &[0; 8])], "BEGIN"),
        (vec![query(QUERY_COMPRESSED, &deflated(b"DO 1"))], "DO 1"),
        (
            changed(INSERT, b"\x02\x03\0\x02ab\x07\0\x01\x08\0\x02\0"),
            "Missing>7 Missing>8 Missing>Null",
        ),
        (changed(INSERT_V2, &[b"\x04\0xx", &insert[..]].concat()), "Missing>7"),
        (changed(UPDATE, b"\x02\x03\x03\x01\x07\0\0\x01a\x08\0"), "7>8"),
        (changed(DELETE, insert), "7>Missing"),
        // Minimal images, in which the bits for NULL count only the columns that are there.
        (changed(UPDATE, b"\x02\x01\x02\0\x01a\0\x08\0\0\x01b\x01"), "Missing>8 Missing>Null"),
        (changed(INSERT, b"\x02\x01\0\x01a"), "Missing>Missing"),
        (changed(INSERT, b"\x02\0"), "Missing>Missing"),
        (
            changed(INSERT_COMPRESSED, &[&insert[..2], &deflated(&insert[2..])].concat()),
            "Missing>7",
        ),
        (
            vec![transaction(&[query(QUERY, b"BEGIN"), two_columns(), rows(INSERT, insert)])],
            "BEGIN Missing>7",
        ),
        (
            vec![
                table_map(&[245, 2], &[4]),
                rows(PARTIAL_UPDATE, b"\x02\0\x02\x02\x03\0\x07\0\x01\x01\0\x01\0\0\0x\x08\0"),
            ],
            "7>8",
        ),
        // A CHAR of 1,020 bytes, whose length spills into its type.
        (
            vec![table_map(&[1, 254], &[0xce, 0xfc]), rows(INSERT, b"\x02\x03\0\x01\x02\0ab")],
            "Missing>ab",
        ),
        // DECIMAL(10, 2), then DATETIME(3), BIT(9), DOUBLE and ENUM.
        (
            vec![
                table_map(&[246, 3, 18, 16, 5, 254], &[10, 2, 3, 1, 1, 8, 247, 1]),
                rows(INSERT, &[&b"\x06\x3f\0five.\x07\0\0\0"[..], &[0; 7 + 2 + 8 + 1]].concat()),
            ],
            "Missing>7",
        ),
        (
            vec![event(ROTATE, b"\x04\0\0\0\0\0\0\0log.2"), event_at(99, HEARTBEATS[0], b"log.2")],
            "",
        ),
        (vec![event(26, &[1, 0]), event(18, &[]), event(200, &[])], "type 26 type 18 type 200"),
    ]
}
