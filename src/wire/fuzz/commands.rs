//! A client's commands. The options are whether it has attributes, and how many parameters its
//! statement has.

use crate::fuzzing::{Target, input};
use crate::wire::command::{self, QUERY, STMT_BULK_EXECUTE, STMT_EXECUTE};
use crate::wire::{Capabilities, Parameter};

pub const COMMANDS: Target = Target {
    check,
    samples,
    words:
        b"\x17\x07\0\0\0\0\x01\0\0\0 \xfa\x07\0\0\0\x80\0 \x08\x80 \xfe\0 \x0c\0 \x06\0 \xfc\x01\0",
};

fn check([attributes, count]: [u8; 2], commands: &[&[u8]]) -> bool {
    let mut capabilities = Capabilities::CLIENT_PROTOCOL_41;
    capabilities.set(Capabilities::CLIENT_QUERY_ATTRIBUTES, attributes & 1 != 0);
    let (mut known, mut is_valid) = (Vec::new(), true);
    for &payload in commands {
        is_valid &= match payload.first() {
            Some(&QUERY) => query(payload, capabilities),
            Some(&(STMT_EXECUTE | STMT_BULK_EXECUTE)) => {
                execution(payload, count.into(), capabilities, &mut known)
            }
            _ => !command::is_cut_short(payload) && command::statement_id(payload).is_ok(),
        };
    }
    is_valid
}

/// Where the SQL starts depends on all that is before it, and on nothing in it.
fn query(payload: &[u8], capabilities: Capabilities) -> bool {
    let offset = |payload: &[u8]| command::sql_offset(payload, capabilities);
    let Ok(start) = offset(payload) else { return false };
    assert_eq!(offset(&[&payload[..start], b"\xff\xff\xff"].concat()), Ok(start));
    assert!(offset(&payload[..start - 1]).is_err());
    let plain = command::query(&payload[start..], capabilities);
    assert_eq!(offset(&plain).map(|at| &plain[at..]), Ok(&payload[start..]));
    true
}

/// An execution comes out fit for a server that has seen no earlier one, or is left as it was.
fn execution(
    sent: &[u8],
    count: u16,
    capabilities: Capabilities,
    known: &mut Vec<[u8; 2]>,
) -> bool {
    let (mut bound, before) = (sent.to_vec(), known.clone());
    if command::bind_types(&mut bound, count, capabilities, known).is_err() {
        assert_eq!((&bound[..], &*known), (sent, &before));
        return false;
    }
    assert_eq!(known.len(), usize::from(count));
    if bound != sent {
        // One flag has changed, and the types have gone in at one place.
        assert_eq!(*known, before);
        let flag = bound.iter().zip(sent).take_while(|(new, old)| new == old).count();
        let types_at = if sent[0] == STMT_EXECUTE { flag + 1 } else { flag + 2 };
        assert!(bound.ends_with(&sent[types_at..]));
    }
    let (mut again, mut learnt) = (bound.clone(), Vec::new());
    assert_eq!(command::bind_types(&mut again, count, capabilities, &mut learnt), Ok(()));
    assert_eq!((&again, &learnt), (&bound, &*known));

    command::set_statement_id(&mut again, 0x0102_0304);
    assert_eq!(command::statement_id(&again), Ok(0x0102_0304));
    assert_eq!(command::wants_cursor(&again), command::wants_cursor(sent));
    let Ok(parameters) = command::parameters(&again, count, capabilities) else {
        return sent[0] == STMT_BULK_EXECUTE;
    };
    assert!(parameters.iter().map(|parameter| &parameter.kind).eq(&*known));
    parameters.iter().for_each(value);
    true
}

/// A value is of one sort at most, and an integer keeps its bits and its sign.
fn value(parameter: &Parameter<'_>) {
    let (integer, bytes) = (parameter.integer(), parameter.value.unwrap_or_default());
    let sorts = [integer.is_some(), parameter.string().is_some(), parameter.time().is_some()];
    assert!(sorts.iter().filter(|&&is| is).count() <= parameter.value.iter().count());
    if let Some(integer) = integer {
        assert!(integer.to_le_bytes().starts_with(bytes));
        assert!(integer >= 0 || parameter.kind[1] == 0);
    }
}

fn samples() -> Vec<Vec<u8>> {
    let execute = |flags: u8, rest: &[&[u8]]| {
        [&[STMT_EXECUTE, 7, 0, 0, 0, flags, 1, 0, 0, 0][..], &rest.concat()].concat()
    };
    let bulk = |rest: &[u8]| [&[STMT_BULK_EXECUTE, 7, 0, 0, 0], rest].concat();
    let values = b"\xff\xff\xff\xff\xff\xff\xff\xff\x02ab\x07\xe8\x07\x02\x03\x04\x05\x06";
    vec![
        input(
            [0, 0],
            &[b"\x03SELECT 1".to_vec(), execute(1, &[]), b"\x1c\x07\0\0\0\x09\0\0\0".into()],
        ),
        input(
            [1, 0],
            &[b"\x03\0\x01DO 1", &b"\x03\x02\x01\x02\x01\xfe\0\x01k\x08\0\0\x01vDO 1"[..]],
        ),
        input([1, 0], &[execute(8, &[b"\x01\0\x01\x02\0\x01k\x05\0"])]),
        input(
            [0, 4],
            &[
                execute(0, &[b"\x08\x01\x08\x80\xfd\0\x0c\0\x05\0", values]),
                execute(0, &[b"\x08\0", values]),
            ],
        ),
        input(
            [1, 1],
            &[
                execute(8, &[b"\x02\0\x01\x03\0\0\x0d\0\x01k", b"\x01\0\0\x80\x042024"]),
                execute(1, &[b"\x01\0\0\x09\0\0\0"]),
            ],
        ),
        input([0, 1], &[bulk(b"\x80\0\x01\0\0\x05\x01"), bulk(b"\0\0\0\x06")]),
    ]
}
