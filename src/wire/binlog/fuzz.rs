//! A binary log, one event to a piece. The options pick another form to compare it in, and a
//! column or a bit.

use super::samples::{description, samples, transaction, with_checksum};
use super::*;
use crate::fuzzing::{Target, input};

pub const BINLOG: Target = Target {
    check,
    samples: || {
        let forms = |(events, _): (Vec<_>, _)| [0, 1, 2].map(|form| input([form, 1], &events));
        samples().into_iter().flat_map(forms).collect()
    },
    words: b"\x09\0\0\0\0\0 \xff\xff\xff\0\0\0 \x28\xb5\x2f\xfd \x02\x03\xfc\xff\0 \xf6\x11\x12\x13\x10",
};

fn check([form, choice]: [u8; 2], events: &[&[u8]]) -> bool {
    let column = usize::from(choice % 8);
    let plain = decode(events, column);
    let kinds: Option<Vec<_>> = events.iter().map(|own| Some(header(own).ok()?.0)).collect();
    let Some(kinds) = kinds else {
        assert_eq!(plain, None);
        return false;
    };
    let lacks = |unwanted: &[u8]| !kinds.iter().any(|kind| unwanted.contains(kind));
    match form % 3 {
        _ if !lacks(&[FORMAT_DESCRIPTION, ROTATE]) => {}
        1 => {
            let checked = events.iter().map(|event| with_checksum(event));
            let mut checked: Vec<_> = [description(true)].into_iter().chain(checked).collect();
            assert_eq!(decode(&checked, column), plain);
            // Only a changed type could pass for one of those that open a file.
            let last = checked.last_mut().expect("there is a description");
            let at = 5 + usize::from(choice) % (last.len() - 5);
            last[at] ^= 1 << (form % 8);
            assert_eq!(decode(&checked, column), None);
        }
        2 if lacks(&[TRANSACTION_PAYLOAD]) && lacks(&HEARTBEATS) => {
            let sized = |event: &&[u8]| {
                [&event[..9], &(event.len() as u32).to_le_bytes(), &event[13..]].concat()
            };
            let packed = transaction(&events.iter().map(sized).collect::<Vec<_>>());
            assert_eq!(decode(&[packed], column), plain);
        }
        _ => {}
    }
    plain.is_some()
}

/// A checksum of all that the follower would see, or `None` if it would stand down.
fn decode(events: &[impl AsRef<[u8]>], column: usize) -> Option<u32> {
    let (mut decoder, mut seen) = (Decoder::new("log.1".into(), 4), crc32fast::Hasher::new());
    let mut is_whole = true;
    for event in events.iter().map(AsRef::as_ref) {
        let before = decoder.offset;
        let mut note = |event: Event<'_>| match event {
            Event::Statement(sql) => seen.update(sql),
            Event::Other(kind) => seen.update(&[kind]),
            Event::Rows(rows) => {
                seen.update(&rows.table.name);
                let each = |old: Cell<'_>, new: Cell<'_>| {
                    assert!(rows.change != RowChange::Insert || old == Cell::Missing);
                    assert!(rows.change != RowChange::Delete || new == Cell::Missing);
                    [old, new].into_iter().for_each(|cell| note_cell(cell, &mut seen));
                };
                is_whole &= rows.for_each(column, each).is_ok();
            }
        };
        decoder.read(event, &mut note).ok()?;
        assert!(decoder.offset >= before || event[4] == ROTATE, "the position went back");
    }
    is_whole.then(|| seen.finalize())
}

fn note_cell(cell: Cell<'_>, seen: &mut crc32fast::Hasher) {
    seen.update(match cell {
        Cell::Integer(bytes) => {
            assert!(matches!(bytes.len(), 1..=4 | 8));
            bytes
        }
        Cell::String(bytes) => bytes,
        Cell::Missing => b"missing",
        Cell::Null => b"null",
        Cell::Other => b"other",
    });
}
