//! A server's reply, one packet to a piece. The first option is what is expected and in which
//! style, and the second is the size of the reads.

use crate::fuzzing::{Target, input};
use crate::wire::packet::{self, HEADER, MAX_PAYLOAD};
use crate::wire::reply::{PEEK, PROGRESS_REPORT};
use crate::wire::{Capabilities, Expect, Malformed, Outcome, Reply, Rows, Status};
use crate::wire::{end_of_rows, ok, set_status_of_eofs};

pub const REPLY: Target = Target {
    check,
    samples,
    words: b"\xfe\0\0\x0a\0 \xfe\0\0\x42\0\0\0 \0\0\0\x0a\0\0\0 \xff\xff\xff \xff\x25\x05 \xfb \xfc\x01\0",
};

/// A piece that starts with this is padded to the largest size, so that the next continues it.
const FULL: &[u8] = b"full";
const MOST_FULL: usize = 2;
const EXPECTS: [Expect; 5] =
    [Expect::Results, Expect::Cursor, Expect::Rows, Expect::Prepared, Expect::Text];

/// Packets in a row, with where each starts and how long its payload is.
struct Stream {
    bytes: Vec<u8>,
    packets: Vec<(usize, usize)>,
}

#[derive(Debug, PartialEq)]
struct Scanned {
    length: usize,
    is_done: bool,
    files: usize,
    outcome: Outcome,
}

fn check([kind, step]: [u8; 2], pieces: &[&[u8]]) -> bool {
    let mut style = Capabilities::CLIENT_PROTOCOL_41;
    style.set(Capabilities::CLIENT_DEPRECATE_EOF, kind & 1 != 0);
    let expect = EXPECTS[usize::from(kind >> 1) % EXPECTS.len()];
    let mut stream = Stream::of(pieces);
    let size = stream.bytes.len();
    // Every place near a header, and so every place at all unless there is padding.
    let near = |&(start, length): &(usize, usize)| {
        let end = start + HEADER + length;
        (start..end.min(start + 64)).chain(end - length.min(2)..end)
    };
    let mut cuts: Vec<_> = stream.packets.iter().flat_map(near).collect();
    cuts.sort_unstable();
    let mut scan = |sequence, cuts: &mut dyn Iterator<Item = usize>| {
        stream.scan(Reply::new(expect, style, sequence), cuts.chain([size]))
    };
    let whole = scan(1, &mut [].into_iter());
    assert_eq!(scan(255, &mut cuts.iter().copied()), whole);
    assert_eq!(scan(step, &mut cuts.iter().copied().step_by(usize::from(step) + 2)), whole);
    if size < MAX_PAYLOAD {
        decode(&mut stream, whole.as_ref().ok().filter(|_| expect == Expect::Results), style);
    }
    whole.is_ok_and(|whole| whole.is_done && whole.length == size)
}

/// The decoder of Sluice's own results finds the rows that the scanner counted.
fn decode(stream: &mut Stream, scanned: Option<&Scanned>, style: Capabilities) {
    let rows = Rows::parse(&stream.bytes, style);
    if let (Ok(rows), Some(Scanned { length, is_done: true, files: 0, outcome })) = (rows, scanned)
        && let (Some(count), None) = (outcome.rows, outcome.error)
    {
        let eofs = if style.contains(Capabilities::CLIENT_DEPRECATE_EOF) { 1 } else { 2 };
        let payloads = packet::payloads(&stream.bytes[..*length]);
        let packets = payloads.filter(|own| !own.starts_with(&PROGRESS_REPORT)).count();
        // With more, there were several results.
        if !rows.names.is_empty() && packets == 1 + rows.names.len() + count as usize + eofs {
            assert_eq!(rows.rows.len() as u64, count);
            assert!(rows.rows.iter().all(|row| row.len() == rows.names.len()));
        }
    }
    set_status_of_eofs(&mut stream.bytes, Status::all());
    let lengths = packet::payloads(&stream.bytes).map(<[u8]>::len);
    assert!(lengths.eq(stream.packets.iter().map(|&(_, length)| length)));
}

impl Stream {
    fn of(pieces: &[&[u8]]) -> Self {
        let (mut packets, mut heads, mut size) = (Vec::new(), Vec::new(), 0);
        for &piece in pieces {
            let padded = piece.strip_prefix(FULL).filter(|_| size < MOST_FULL * MAX_PAYLOAD);
            let (head, length) = padded.map_or((piece, piece.len()), |head| (head, MAX_PAYLOAD));
            packets.push((size, length));
            heads.push([&(length as u32).to_le_bytes(), head].concat());
            size += HEADER + length;
        }
        let mut bytes = vec![0; size];
        for (&(start, _), head) in packets.iter().zip(heads) {
            bytes[start..][..head.len()].copy_from_slice(&head);
        }
        Self { bytes, packets }
    }

    /// Scans as the relay does, with the bytes arriving up to each of `cuts` in turn.
    fn scan(
        &mut self,
        mut reply: Reply,
        cuts: impl Iterator<Item = usize>,
    ) -> Result<Scanned, Malformed> {
        let (first, mut length, mut files) = (reply.sequence, 0, 0);
        for cut in cuts {
            length += reply.scan(&mut self.bytes[length..cut])?;
            while reply.wants_file() {
                files += 1;
                reply.file_sent();
                length += reply.scan(&mut self.bytes[length..cut])?;
            }
            // Otherwise the relay's buffer could fill up.
            assert!(reply.is_done() || cut - length < HEADER + PEEK);
        }
        let passed: Vec<_> = self.packets.iter().filter(|(start, _)| *start < length).collect();
        for (number, (start, _)) in passed.iter().enumerate() {
            assert_eq!(self.bytes[start + 3], first.wrapping_add(number as u8));
        }
        let &&(start, last) = passed.last().expect("a whole packet is passed over or refused");
        assert_eq!(length, start + HEADER + last);
        assert!(if reply.is_done() { last < MAX_PAYLOAD } else { length == self.bytes.len() });
        Ok(Scanned { length, is_done: reply.is_done(), files, outcome: reply.outcome })
    }
}

fn samples() -> Vec<Vec<u8>> {
    let (more, none) = (Status::SERVER_MORE_RESULTS_EXISTS, Status::empty());
    let column = &b"\x03def\0\x01t\x01t\x01n\x01n\x0c\x3f\0\x0b\0\0\0\x03\0\0\0\0\0"[..];
    let (error, report) =
        (&b"\xff\x25\x05#70100killed"[..], &b"\xff\xff\xff\x01\x01\x02\0\0\0\0"[..]);
    let mut samples = Vec::new();
    for (bit, style) in [(0, Capabilities::empty()), (1, Capabilities::CLIENT_DEPRECATE_EOF)] {
        let eof = |status| end_of_rows(style, status);
        let (end, next, done) = (&eof(none)[..], &eof(more)[..], &ok(none)[..]);
        let cursor = &eof(Status::SERVER_STATUS_CURSOR_EXISTS)[..];
        let outs = &eof(more | Status::SERVER_PS_OUT_PARAMS)[..];
        // Only the classic style has an EOF after the columns.
        let after = |eof| if bit == 0 { vec![eof] } else { vec![] };
        let prepared = &b"\0\x07\0\0\0\x01\0\x01\0\0\0\0"[..];
        let replies: [(u8, Vec<&[u8]>); 9] = [
            (
                0,
                [vec![b"\x02", column, column], after(end), vec![b"\x01a\xfb", b"\0\0", end]]
                    .concat(),
            ),
            (0, [vec![b"\x01", column], after(next), vec![b"\x01a", next, report, error]].concat()),
            (0, [vec![b"\x01", column], after(outs), vec![b"\0\0\x05", next, done]].concat()),
            (0, vec![b"\xfbfile", b"\0\xfc\0\x01\xfd\0\0\x01\x0a\0\x01\0", end]),
            (1, vec![b"\x01", column, cursor]),
            (2, vec![b"\0\0\x05", b"\0\0\x06", cursor]),
            (2, vec![b"full\xfe", end, end]),
            (3, [vec![prepared, column], after(end), vec![column], after(end)].concat()),
            (4, vec![b"Uptime: 5"]),
        ];
        samples.extend(replies.iter().map(|(kind, pieces)| input([kind << 1 | bit, 3], pieces)));
    }
    samples
}
