use super::*;
use crate::wire::{Expect, Gate, Reply};

const END: &[u8] = b"\xfe\0\0\x02\0\0\0";
const TIMEOUT: &[u8] = b"\xff\xd0\x0b#HY000Query execution was interrupted, time exceeded";
const BUFFER: usize = 64 << 10;

fn result(rows: usize, width: usize, end: &[u8]) -> Vec<u8> {
    let head = [vec![1], b"\x03def".to_vec()];
    framed(7, &[&head[..], &vec![vec![b'x'; width]; rows], &[end.to_vec()]].concat())
}

/// What is left for the client if the last `late` bytes arrive alone, and the reply's rows.
fn through(sent: &[u8], least_rows: u64, late: usize) -> (Vec<u8>, Option<u64>) {
    let mut reply = Reply::new(Expect::Results, NO_EOF, 7);
    let mut gate = Gate::new(&reply, least_rows);
    let (mut passed, mut buffer, mut held) = (Vec::new(), Vec::<u8>::new(), 0);
    let (early, late) = sent.split_at(sent.len() - late);
    for piece in early.chunks(4000).chain([late]) {
        buffer.extend(piece);
        assert!(buffer.len() <= BUFFER);
        held += reply.scan(&mut buffer[held..]).unwrap();
        let dropped = gate.trim(&mut reply, &mut buffer[..held]);
        held -= buffer.drain(..dropped).len();
        if gate.is_open() || reply.is_done() {
            passed.extend(buffer.drain(..std::mem::take(&mut held)));
        }
    }
    assert!(reply.is_done());
    (passed, reply.outcome.rows)
}

#[test]
fn a_reply_passes_whole_if_its_rows_begin_in_time() {
    for (rows, width, least_rows) in [(3, 100, 3), (1, 200_000, 1), (3, 25_000, 3), (9, 30_000, 0)]
    {
        for (end, count) in [(END, Some(rows as u64)), (TIMEOUT, None)] {
            let sent = result(rows, width, end);
            (0..80).for_each(|late| {
                assert!(through(&sent, least_rows, late) == (sent.clone(), count))
            });
        }
    }
}

#[test]
fn of_a_reply_that_is_too_long_to_hold_only_an_error_is_left() {
    for late in 0..80 {
        assert_eq!(through(&result(9, 30_000, END), 9, late), (Vec::new(), None));
        let error = framed(7, &[TIMEOUT.to_vec()]);
        assert_eq!(through(&result(5, 30_000, TIMEOUT), 9, late), (error, None));
    }
}
