use super::*;
use crate::wire::packet::{HEADER, MAX_PAYLOAD};
use crate::wire::{Expect, Outcome, Reply, Status};

const STYLES: [Capabilities; 2] = [CLASSIC, NO_EOF];
const AUTOCOMMIT: u8 = 0x02;
const MORE: u8 = 0x08;
const CURSOR: u8 = 0x40;

fn ok(affected: u8, insert_id: u8, status: u8) -> Vec<u8> {
    vec![0, affected, insert_id, status, 0, 0, 0]
}

/// With three warnings.
fn eof(style: Capabilities, status: u8) -> Vec<u8> {
    if style == CLASSIC { vec![0xfe, 3, 0, status, 0] } else { vec![0xfe, 0, 0, status, 0, 3, 0] }
}

fn error() -> Vec<u8> {
    b"\xff\x25\x05#70100Query execution was interrupted".to_vec()
}

fn definitions(style: Capabilities, count: usize, status: u8) -> Vec<Vec<u8>> {
    let mut payloads = vec![b"\x03def\x04shop\x04item\x04item\x01n\x01n\x0c\x3f\0".to_vec(); count];
    payloads.extend((style == CLASSIC && count > 0).then(|| eof(style, status)));
    payloads
}

/// Two columns, and rows that start as an OK, a file request and plain text do.
fn result(style: Capabilities, end: Vec<u8>) -> Vec<Vec<u8>> {
    let rows = [&b"\0\0"[..], b"\xfb\xfb", b"\x01a\x01b"].map(Vec::from);
    [vec![vec![2]], definitions(style, 2, AUTOCOMMIT), rows.into(), vec![end]].concat()
}

/// Scans a reply that arrives up to each of `cuts` in turn, and then whole with more behind it.
#[track_caller]
fn scan_in_parts(mut reply: Reply, sent: &[u8], renumbered: &[u8], cuts: &[usize]) -> Outcome {
    let mut bytes = [sent, b"\x07\0\0\x01\0\0\0\x02\0\0\0"].concat();
    let mut passed = 0;
    for &cut in cuts {
        passed += reply.scan(&mut bytes[passed..cut]).unwrap();
        assert_eq!(reply.is_done(), cut == sent.len(), "at byte {cut}");
    }
    passed += reply.scan(&mut bytes[passed..]).unwrap();
    assert!(reply.is_done() && bytes[..passed] == *renumbered, "cut at {cuts:?}");
    reply.outcome
}

/// The outcome, which must be the same wherever the reply is split, and byte by byte.
#[track_caller]
fn scan(expect: Expect, style: Capabilities, payloads: &[Vec<u8>]) -> Outcome {
    let (sent, renumbered) = (framed(1, payloads), framed(254, payloads));
    let scan =
        |cuts: &[usize]| scan_in_parts(Reply::new(expect, style, 254), &sent, &renumbered, cuts);
    let cuts: Vec<_> = (0..=sent.len()).collect();
    let outcome = scan(&cuts);
    cuts.iter().for_each(|&cut| assert_eq!(scan(&[cut]), outcome, "cut at {cut}"));
    outcome
}

#[test]
fn an_ok_with_the_widest_counts() {
    let wide = |value: u64| [&[0xfe][..], &value.to_le_bytes()].concat();
    let ok = [&[0][..], &wide(1 << 40), &wide(u64::MAX), &[3, 0, 1, 1], b"\x04info"].concat();
    let expected = Outcome {
        status: Some(Status::SERVER_STATUS_IN_TRANS | Status::SERVER_STATUS_AUTOCOMMIT),
        warnings: 257,
        affected: Some(1 << 40),
        insert_id: u64::MAX,
        ..Outcome::default()
    };
    assert_eq!(scan(Expect::Results, CLASSIC, &[ok]), expected);
}

#[test]
fn a_result_set() {
    let status = Some(Status::SERVER_STATUS_AUTOCOMMIT);
    for style in STYLES {
        let outcome = scan(Expect::Results, style, &result(style, eof(style, AUTOCOMMIT)));
        assert_eq!(outcome, Outcome { status, warnings: 3, rows: Some(3), ..Outcome::default() });
        let empty = [vec![vec![1]], definitions(style, 1, 0), vec![eof(style, 0)]].concat();
        assert_eq!(scan(Expect::Results, style, &empty).rows, Some(0));
    }
}

#[test]
fn a_column_count_of_more_than_one_byte() {
    let payloads = [vec![vec![0xfc, 251, 0]], vec![vec![3]; 251], vec![eof(NO_EOF, 0)]].concat();
    assert_eq!(scan(Expect::Results, NO_EOF, &payloads).rows, Some(0));
}

#[test]
fn a_terminator_with_session_state_is_not_a_row() {
    let end = [eof(NO_EOF, AUTOCOMMIT), vec![b'x'; 40]].concat();
    assert_eq!(scan(Expect::Results, NO_EOF, &result(NO_EOF, end)).rows, Some(3));
}

#[test]
fn several_results() {
    for style in STYLES {
        let payloads = [vec![ok(1, 9, MORE)], result(style, eof(style, MORE)), vec![ok(4, 0, 0)]];
        let outcome = scan(Expect::Results, style, &payloads.concat());
        assert_eq!((outcome.affected, outcome.insert_id, outcome.rows), (Some(4), 9, Some(3)));
        assert!(!outcome.left_warnings());
    }
}

#[test]
fn a_classic_eof_may_end_a_result_in_either_style() {
    let payloads = [result(NO_EOF, eof(CLASSIC, MORE)), vec![ok(4, 0, AUTOCOMMIT)]].concat();
    let outcome = scan(Expect::Results, NO_EOF, &payloads);
    assert_eq!((outcome.rows, outcome.affected), (Some(3), Some(4)));
}

#[test]
fn an_error_ends_a_reply_wherever_it_comes() {
    for style in STYLES {
        let whole = [vec![ok(1, 0, MORE)], result(style, eof(style, MORE))].concat();
        for place in 0..=whole.len() {
            let outcome = scan(Expect::Results, style, &[&whole[..place], &[error()]].concat());
            assert_eq!((outcome.error, outcome.affected), (Some(1317), None));
        }
    }
}

#[test]
fn a_progress_report_changes_nothing_wherever_it_comes() {
    let report = b"\xff\xff\xff\x01\x01\x02\x50\xc3\0\x11copy to tmp table".to_vec();
    for style in STYLES {
        let whole = [result(style, eof(style, MORE)), vec![ok(4, 0, AUTOCOMMIT)]].concat();
        for place in 0..whole.len() {
            let mut payloads = whole.clone();
            payloads.insert(place, report.clone());
            let outcome = scan(Expect::Results, style, &payloads);
            assert_eq!((outcome.error, outcome.rows, outcome.affected), (None, Some(3), Some(4)));
        }
        assert_eq!(scan(Expect::Results, style, &[report.clone(), error()]).error, Some(1317));
    }
}

#[test]
fn a_prepared_statement() {
    for style in STYLES {
        for (columns, parameters) in [(0, 0), (2, 0), (0, 1), (1, 2)] {
            let first = vec![0, 7, 0, 0, 0, columns, 0, parameters, 0, 0, 0, 0];
            let [one, two] = [parameters, columns].map(|n| definitions(style, n.into(), 0));
            let outcome = scan(Expect::Prepared, style, &[vec![first], one, two].concat());
            let prepared = outcome.prepared.unwrap();
            assert_eq!((prepared.id, prepared.parameters), (7, parameters.into()));
        }
    }
}

#[test]
fn a_cursor_stands_in_for_rows_that_are_fetched_later() {
    for style in STYLES {
        let opened = [vec![1], vec![3], eof(style, CURSOR)];
        let status = scan(Expect::Cursor, style, &opened).status;
        assert_eq!(status, Some(Status::SERVER_STATUS_CURSOR_EXISTS));
        assert_eq!(scan(Expect::Rows, style, &[vec![0, 0, 5], eof(style, CURSOR)]).rows, Some(1));
        // The server may decline to open one.
        assert_eq!(scan(Expect::Cursor, style, &result(style, eof(style, 0))).rows, Some(3));
    }
}

#[test]
fn free_text() {
    assert_eq!(scan(Expect::Text, CLASSIC, &[b"Uptime: 5".into()]), Outcome::default());
}

#[test]
fn a_request_for_a_file_pauses_the_reply() {
    let mut reply = Reply::new(Expect::Results, CLASSIC, 1);
    let mut request = framed(1, &[b"\xfb/a/name/that/is/longer/than/a/peek".into()]);
    assert_eq!((reply.scan(&mut request[..30]), reply.wants_file()), (Ok(30), false));
    reply.scan(&mut request[30..]).unwrap();
    assert!(reply.wants_file() && !reply.is_done());
    reply.file_sent();
    reply.scan(&mut framed(4, &[ok(2, 0, 0)])).unwrap();
    assert_eq!((reply.is_done(), reply.outcome.affected), (true, Some(2)));
}

#[test]
fn a_row_of_16_mib_is_one_row_whatever_its_packets_start_with() {
    for style in STYLES {
        for rest in [vec![], eof(style, 0), error()] {
            let row = [vec![0xfe; MAX_PAYLOAD], rest].concat();
            let payloads = [row, eof(style, 0)];
            let (sent, renumbered) = (framed(1, &payloads), framed(9, &payloads));
            let cuts: Vec<_> = (0..30).chain(MAX_PAYLOAD + HEADER - 2..=sent.len()).collect();
            let reply = Reply::new(Expect::Rows, style, 9);
            let outcome = scan_in_parts(reply, &sent, &renumbered, &cuts);
            assert_eq!((outcome.rows, outcome.error), (Some(1), None));
        }
    }
}

#[test]
fn malformed_replies_are_refused() {
    let row_for_eof = vec![vec![1], vec![3], vec![1, b'a']];
    for payloads in [vec![vec![]], vec![vec![0, 0, 0]], vec![vec![0xff, 1]], row_for_eof] {
        let scanned = Reply::new(Expect::Results, CLASSIC, 1).scan(&mut framed(1, &payloads));
        assert_eq!(scanned, Err(Malformed), "{payloads:?}");
    }
}
