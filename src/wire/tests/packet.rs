use super::*;
use crate::wire::packet::{self, HEADER, MAX_PAYLOAD, Reader};
use crate::wire::{Rows, ServerError, Status, code, end_of_rows};

#[test]
fn a_payload_of_the_largest_size_is_followed_by_an_empty_packet() {
    for (extra, next) in [(0, Some((0, 0))), (1, Some((1, 0)))] {
        let mut bytes = Vec::new();
        assert_eq!(packet::frame(&mut bytes, 255, &vec![7; MAX_PAYLOAD + extra]), 1);
        assert_eq!(packet::header(&bytes), Some((MAX_PAYLOAD, 255)));
        assert_eq!(packet::header(&bytes[HEADER + MAX_PAYLOAD..]), next);
        assert_eq!(bytes.len(), 2 * HEADER + MAX_PAYLOAD + extra);
    }
}

#[test]
fn counts_of_every_width_are_read_whole_or_not_at_all() {
    for (bytes, value) in [
        (&[0xfa][..], 250),
        (&[0xfc, 0xfb, 0], 251),
        (&[0xfd, 0, 0, 1], 1 << 16),
        (&[0xfe, 0, 0, 0, 0, 0, 0, 0, 0x80], 1 << 63),
    ] {
        assert_eq!(Reader(bytes).count(), Ok(value));
        assert!((0..bytes.len()).all(|cut| Reader(&bytes[..cut]).count().is_err()));
        assert_eq!(Reader(bytes).counted(), Err(Malformed));
    }
    assert_eq!(Reader(&[0xfb]).count(), Err(Malformed));
}

#[test]
fn errors_round_trip_with_and_without_a_state() {
    let error = ServerError::new(code::ACCESS_DENIED, "no");
    assert_eq!(error.payload(), b"\xff\x15\x04#28000no");
    assert_eq!(error.greeting_payload(), b"\xff\x15\x04no");
    assert_eq!(ServerError::parse(&error.payload()).as_ref(), Ok(&error));
    assert_eq!(ServerError::parse(&error.greeting_payload()), Ok(error));
    assert_eq!(&ServerError::new(code::SHUTTING_DOWN, "").state, b"08S01");
    assert_eq!(ServerError::parse(b"\xff\x15"), Err(Malformed));
    assert_eq!(ServerError::parse(b"\0\0\0"), Err(Malformed));
}

#[test]
fn rows_tell_null_from_empty_in_both_styles() {
    let column = |name| [b"\x03def\0\0\0\x01", &[name][..]].concat();
    let rows = [b"\x0242\xfb".to_vec(), b"\0\x01x".to_vec()];
    for style in [CLASSIC, NO_EOF] {
        let end = end_of_rows(style, Status::empty());
        let mut payloads = vec![vec![2], column(b'a'), column(b'b')];
        payloads.extend((style == CLASSIC).then(|| end.clone()));
        payloads.extend(rows.iter().cloned().chain([end]));
        let parsed = Rows::parse(&framed(1, &payloads), style).unwrap();
        assert_eq!(parsed.rows, [[Some(b"42".into()), None], [Some(vec![]), Some(b"x".into())]]);
        assert_eq!(parsed.field(&["other", "a"]), Some("42"));
        assert_eq!(parsed.reply(rows.iter().cloned(), style, Status::empty()), payloads);
        assert_eq!(Rows::parse(&framed(1, &payloads[..2]), style), Err(Malformed));
    }
}

#[test]
fn rows_are_read_past_one_of_16_mib_and_past_a_progress_report() {
    let (value, mut long) = (vec![b'x'; MAX_PAYLOAD + 1], Vec::new());
    packet::put_counted(&mut long, &value);
    let (column, report) = (b"\x03def\0\0\0\x01a".into(), b"\xff\xff\xff\x01".into());
    let end = end_of_rows(NO_EOF, Status::empty());
    let reply = framed(1, &[vec![1], column, long, report, b"\x01y".into(), end]);
    assert!(Rows::parse(&reply, NO_EOF).unwrap().rows == [[Some(value)], [Some(b"y".into())]]);
}
