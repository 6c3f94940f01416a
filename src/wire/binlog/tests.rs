use super::samples::*;
use super::*;

/// Each statement, and the second column of each row before and after its change.
fn decode(events: &[Vec<u8>]) -> Result<String, BinlogError> {
    let (mut decoder, mut seen, mut outcome) =
        (Decoder::new("log.1".into(), 4), Vec::new(), Ok(()));
    let show = |cell: Cell<'_>| match cell {
        Cell::Integer(bytes) => crate::wire::widen(bytes, true).to_string(),
        Cell::String(bytes) => bytes.escape_ascii().to_string(),
        other => format!("{other:?}"),
    };
    for event in events {
        decoder.read(event, &mut |event| match event {
            Event::Statement(sql) => seen.push(sql.escape_ascii().to_string()),
            Event::Other(kind) => seen.push(format!("type {kind}")),
            Event::Rows(rows) => {
                let each = |old: Cell<'_>, new: Cell<'_>| {
                    seen.push(format!("{}>{}", show(old), show(new)))
                };
                if let Err(error) = rows.for_each(1, each) {
                    outcome = Err(error);
                }
            }
        })?;
    }
    outcome.map(|()| seen.join(" "))
}

#[test]
fn events_give_their_statements_and_cells() {
    for (events, wanted) in samples() {
        assert_eq!(decode(&events).unwrap(), wanted);
        let checked = events.iter().map(|event| with_checksum(event));
        let checked: Vec<_> = [description(true)].into_iter().chain(checked).collect();
        assert_eq!(decode(&checked).unwrap(), wanted);
    }
}

#[test]
fn the_position_follows_events_and_rotations_but_not_heartbeats() {
    let rotate = |name: &[u8]| event(ROTATE, &[&4u64.to_le_bytes(), name].concat());
    let mut decoder = Decoder::new("log.1".into(), 500);
    for (event, file, offset) in [
        // The server starts with the description at the top of the file.
        (event_at(120, FORMAT_DESCRIPTION, &[0; 7]), "log.1", 500),
        (event_at(600, 16, &[]), "log.1", 600),
        (event_at(900, HEARTBEATS[0], b"log.1"), "log.1", 600),
        (event(16, &[]), "log.1", 600),
        (event_at(0x7000_0000, 16, &[]), "log.1", 0x7000_0000),
        (event_at(0xe000_0000, 16, &[]), "log.1", 0xe000_0000),
        (event_at(50, 16, &[]), "log.1", (1 << 32) + 50),
        (rotate(b"log.2"), "log.2", 4),
        (with_checksum(&rotate(b"log.3")), "log.3", 4),
    ] {
        decoder.read(&event, &mut |_| panic!("it holds no data")).unwrap();
        assert_eq!((&*decoder.file, decoder.offset), (file, offset));
    }
}

#[test]
fn what_cannot_be_read_is_an_error_and_never_passed_over() {
    let insert = rows(INSERT, b"\x02\x03\x01\x07\0");
    let packed = transaction(&[two_columns(), insert.clone()]);
    let mut short = deflated(b"\x01\x07\0");
    short[1] += 1;
    let changed = |at: usize, byte: u8| [&packed[..at], &[byte], &packed[at + 1..]].concat();
    let far = event(ROTATE, &[&(u64::MAX - 1).to_le_bytes()[..], b"log.2"].concat());
    let cases = [
        // An algorithm that is not known, and more than was announced.
        vec![changed(HEADER + 2, 1)],
        vec![changed(HEADER + 6, 70)],
        vec![query(QUERY_COMPRESSED, &[&[0x91], &deflated(b"DO 1")[1..]].concat())],
        vec![table_map(&[252, 2], &[0]), insert.clone()],
        vec![far, event_at(9, 16, &[])],
        vec![two_columns(); 200_000],
        vec![insert.clone()],
        // A table's id holds for one statement.
        vec![two_columns(), insert.clone(), insert.clone()],
        vec![table_map(&[2], &[]), insert.clone()],
        vec![table_map(&[12, 2], &[]), insert.clone()],
        vec![two_columns(), rows(INSERT, b"\x02\x03\x01\x07")],
        vec![two_columns(), rows(INSERT, b"\x02\0\0")],
        vec![two_columns(), rows(INSERT_COMPRESSED, &[b"\x02\x03", &short[..]].concat())],
        vec![packed[..packed.len() - 1].to_vec()],
        vec![transaction(&[two_columns(), insert[..insert.len() - 1].to_vec()])],
        vec![transaction(std::slice::from_ref(&packed))],
    ];
    for (at, events) in cases.iter().enumerate() {
        assert!(decode(events).is_err(), "case {at}: {:?}", decode(events));
    }
}

#[test]
fn a_checksum_catches_any_changed_bit() {
    // One bit turns a table map into a heartbeat.
    let rotate = event_at(900, ROTATE, b"\x04\0\0\0\0\0\0\0log.2");
    let events = [query(QUERY, b"DO 1"), two_columns(), rotate].map(|own| with_checksum(&own));
    let bits = events.iter().flat_map(|whole| (0..8 * whole.len()).map(move |bit| (whole, bit)));
    for (whole, bit) in bits {
        let mut changed = whole.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        let outcome = decode(&[description(true), changed]);
        assert!(matches!(outcome, Err(BinlogError::Checksum)), "bit {bit}: {outcome:?}");
    }
}

#[test]
fn no_cut_or_changed_event_causes_a_panic() {
    let mut streams: Vec<_> = samples().into_iter().map(|(events, _)| events).collect();
    streams.push(vec![description(false), event(ROTATE, b"\x04\0\0\0\0\0\0\0log.2")]);
    let (mut read, mut refused) = (0, 0);
    for events in streams {
        for (index, whole) in events.iter().enumerate() {
            let mut attempt = |spoilt: Vec<u8>| {
                let mut events = events.clone();
                events[index] = spoilt;
                *(if decode(&events).is_ok() { &mut read } else { &mut refused }) += 1;
            };
            for at in 0..whole.len() {
                attempt(whole[..at].to_vec());
                for byte in 0..=255 {
                    attempt([&whole[..at], &[byte], &whole[at + 1..]].concat());
                }
            }
        }
    }
    assert!(read > 1000 && refused > 1000, "{read} were read and {refused} refused");
}
