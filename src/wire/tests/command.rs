use super::*;
use crate::wire::command::{self, bind_types, sql_offset};

const NAMED: Capabilities = CLASSIC.union(Capabilities::CLIENT_QUERY_ATTRIBUTES);

/// A `COM_STMT_EXECUTE` of statement 7.
fn execute(flags: u8, parameters: &[u8]) -> Vec<u8> {
    [&[command::STMT_EXECUTE, 7, 0, 0, 0, flags, 1, 0, 0, 0], parameters].concat()
}

#[test]
fn the_sql_of_a_plain_query_is_found() {
    for capabilities in [CLASSIC, NAMED] {
        let query = command::query(b"DO 1", capabilities);
        assert_eq!(&query[sql_offset(&query, capabilities).unwrap()..], b"DO 1");
    }
}

#[test]
fn query_attributes_of_each_width_are_passed_over() {
    let values: [(u8, &[u8]); 9] = [
        (1, b"1"),
        (2, b"22"),
        (3, b"4444"),
        (4, b"4444"),
        (5, b"88888888"),
        (8, b"88888888"),
        (10, b"\x04date"),
        (254, b"\x06SELECT"),
        // The bitmap's second byte marks it as NULL.
        (8, b""),
    ];
    let mut head = vec![command::QUERY, 9, 1, 0, 1, 1];
    head.extend(values.iter().flat_map(|&(kind, _)| [kind, 0, 1, b'k']));
    head.extend(values.iter().flat_map(|&(_, value)| value));
    assert_eq!(sql_offset(&[&head[..], b"DO 1"].concat(), NAMED), Ok(head.len()));
    for cut in 0..head.len() {
        assert_eq!(sql_offset(&head[..cut], NAMED), Err(Malformed), "{cut}");
    }
}

#[test]
fn absurd_attributes_are_refused() {
    assert_eq!(sql_offset(b"\x03\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01", NAMED), Err(Malformed));
    assert_eq!(sql_offset(b"\x03\x01\x01\0\x01\x80\0\0\0DO 1", NAMED), Err(Malformed));
}

#[test]
fn types_that_were_sent_once_are_added_to_later_executions() {
    for (capabilities, count, types) in [
        (CLASSIC, &b""[..], [&b"\x01\0\xfe\0"[..], b"\x01\x80\xfd\0"]),
        (NAMED, b"\x02", [b"\x01\0\0\xfe\0\0", b"\x01\x80\0\xfd\0\0"]),
    ] {
        let mut known = Vec::new();
        for types in types {
            let typed = execute(0, &[count, b"\0\x01", types, b"\x05\x01a"].concat());
            let untyped = execute(0, &[count, b"\0\0\x05\x01a"].concat());
            for mut sent in [typed.clone(), untyped] {
                assert_eq!(bind_types(&mut sent, 2, capabilities, &mut known), Ok(()));
                assert_eq!(sent, typed);
            }
        }
    }
}

#[test]
fn a_bulk_execution_shares_its_types_with_plain_ones() {
    let bulk = |rest: &[u8]| [&[command::STMT_BULK_EXECUTE, 7, 0, 0, 0], rest].concat();
    let (mut known, mut sent) = (Vec::new(), bulk(b"\0\0\0\x05\0\x06"));
    bind_types(&mut execute(0, b"\0\x01\x01\0\x04"), 1, CLASSIC, &mut known).unwrap();
    bind_types(&mut sent, 1, CLASSIC, &mut known).unwrap();
    assert_eq!(sent, bulk(b"\x80\0\x01\0\0\x05\0\x06"));
}

#[test]
fn an_execution_without_parameters_is_left_alone() {
    for (capabilities, original) in [
        (CLASSIC, execute(0, b"")),
        (NAMED, execute(0, b"")),
        (NAMED, execute(8, b"\0")),
        (NAMED, execute(8, b"\x01\0\x01\x01\0\x01k\x05")),
    ] {
        let mut sent = original.clone();
        assert_eq!(bind_types(&mut sent, 0, capabilities, &mut Vec::new()), Ok(()));
        assert_eq!(sent, original);
    }
}

#[test]
fn an_execution_whose_types_are_cut_or_were_never_sent_is_refused() {
    let typed = execute(0, b"\0\x01\x01\0");
    let cut = (0..typed.len()).map(|cut| typed[..cut].to_vec());
    for mut sent in cut.chain([execute(0, b"\0\0\x05")]) {
        assert_eq!(bind_types(&mut sent, 1, CLASSIC, &mut Vec::new()), Err(Malformed), "{sent:?}");
    }
}

#[test]
fn statements_are_renamed_in_place() {
    let mut sent = execute(1, b"");
    command::set_statement_id(&mut sent, 0x0102_0304);
    assert_eq!(command::statement_id(&sent), Ok(0x0102_0304));
    assert!(command::wants_cursor(&sent) && !command::wants_cursor(&execute(8, b"")));
    assert_eq!(command::close_statement(0x0102_0304), [command::STMT_CLOSE, 4, 3, 2, 1]);
    assert_eq!(command::statement_id(&sent[..4]), Err(Malformed));
}

#[test]
fn a_type_that_the_servers_measure_differently_is_read_only_as_mysql_does() {
    // NULL without its bit, INT24 and YEAR.
    for kind in [6, 9, 13] {
        let query = [&[command::QUERY, 1, 1, 0, 1, kind, 0, 0][..], b"\x03-- DO 1"].concat();
        assert_eq!(&query[sql_offset(&query, NAMED).unwrap()..], b"DO 1");
        let sent = execute(0, &[0, 1, kind, 0, 3, 0, 0, 0]);
        assert_eq!(command::parameters(&sent, 1, CLASSIC), Err(Malformed));
        let null = execute(0, &[1, 1, kind, 0]);
        assert_eq!(command::parameters(&null, 1, CLASSIC).unwrap()[0].value, None);
    }
    assert_eq!(sql_offset(b"\x03\x01\x01\0\x01\x01\x01\0\x03-- DO 1", NAMED), Err(Malformed));
}

#[test]
fn any_flag_but_zero_says_that_types_follow() {
    let typed = execute(0, b"\0\x02\x01\0\x05");
    let (mut sent, mut known) = (typed.clone(), vec![[8, 0]]);
    bind_types(&mut sent, 1, CLASSIC, &mut known).unwrap();
    assert_eq!((sent, known), (typed, vec![[1, 0]]));
}

#[test]
fn only_the_types_of_a_statements_own_parameters_are_kept() {
    let mut known = Vec::new();
    let mut bind = |rest: &[u8]| bind_types(&mut execute(0, rest), 1, NAMED, &mut known);
    assert_eq!(bind(b"\x02\0\x01\x01\x80\x01a\x01\0\x01k\x05\x06"), Ok(()));
    assert_eq!(bind(b"\x02\0\0\x05\x06"), Err(Malformed));
    assert_eq!(bind(b"\0"), Err(Malformed));
    assert_eq!(known, [[1, 0x80]]);
}

#[test]
fn a_time_has_one_of_four_lengths() {
    let time = |bytes| crate::wire::Parameter { kind: [12, 0], value: Some(bytes) }.time();
    let whole = b"\xe8\x07\x02\x03\x04\x05\x06\x07\0\0\0\0";
    assert_eq!(time(&whole[..11]).unwrap(), "2024-02-03 04:05:06.000007");
    let lengths: Vec<_> = (0..=12).filter(|&length| time(&whole[..length]).is_some()).collect();
    assert_eq!(lengths, [0, 4, 7, 11]);
}
