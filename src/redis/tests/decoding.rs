//! Bytes to requests, whatever they are and however they are split.

use redis_protocol::resp3::decode::complete::decode_range;
use sluice_lab::{Random, setting};

use super::*;
use crate::redis::decoder::{Fault, LONGEST_REQUEST, MOST_WORDS};

type Words = Vec<Vec<u8>>;

fn decode(bytes: &[u8], piece: usize) -> (Vec<Words>, Option<Fault>) {
    let (mut decoder, mut requests) = (Decoder::default(), Vec::new());
    for piece in bytes.chunks(piece) {
        decoder.room().extend_from_slice(piece);
        loop {
            match decoder.next(LONGEST_REQUEST) {
                Ok(Some(request)) => requests.push(request.words_from(0).map(Vec::from).collect()),
                Ok(None) => break,
                Err(fault) => return (requests, Some(fault)),
            }
        }
    }
    (requests, None)
}

#[test]
fn requests_are_the_same_however_they_are_split() {
    let wanted: [&[&[u8]]; 5] =
        [&[b"ECHO", b"", b"\r\n*1\r\n\xff"], &[], &[b"AUTH", b"a"], &[], &[b"PING"]];
    let bytes = [&encoded(wanted[0])[..], b"*0\r\n  AUTH \t a\r\n\r\nPING\n"].concat();
    for piece in 1..=bytes.len() {
        let (requests, fault) = decode(&bytes, piece);
        assert_eq!(requests, wanted, "in pieces of {piece}");
        assert_eq!(fault, None);
    }
}

#[test]
fn bad_bytes_are_refused_without_a_wait_for_more() {
    let nested = b"*1\r\n".repeat(100_000);
    let malformed: [&[u8]; 11] = [
        &nested,
        b"*-1",
        b"*\r",
        b"*1x",
        b"*1\r\n:",
        b"*1\r\n$-1\r\n",
        b"*1\r\n$1\r\nabc",
        b"*1\r\n$000000000000000000000000",
        b"\x16\x03\x01",
        b"BF.EXISTS f \"key\"\r\n",
        b"BF.EXISTS f 'key'\r\n",
    ];
    let too_many = format!("*{}\r\n", MOST_WORDS + 1);
    let too_long = format!("*1\r\n${LONGEST_REQUEST}\r\n");
    let endless = b"a".repeat(16 << 10);
    let long: [&[u8]; 4] =
        [too_many.as_bytes(), too_long.as_bytes(), b"*1\r\n$99999999999999999999\r\n", &endless];
    for piece in [1, usize::MAX] {
        for bytes in malformed {
            let fault = decode(bytes, piece).1;
            assert!(matches!(fault, Some(Fault::Malformed(_))), "{}", bytes.escape_ascii());
        }
        long.iter().for_each(|bytes| assert_eq!(decode(bytes, piece).1, Some(Fault::TooLong)));
        let post = b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nPING\r\n";
        assert_eq!(decode(post, piece), (vec![], Some(Fault::Http)));
    }
}

#[test]
fn a_claimed_length_takes_no_memory() {
    let mut decoder = Decoder::default();
    decoder.room().extend_from_slice(b"*1000000\r\n$16000000\r\nabc");
    assert!(matches!(decoder.next(LONGEST_REQUEST), Ok(None)));
    assert!(decoder.room().capacity() <= 64 << 10);
}

/// Starting again at each piece would take ten thousand million steps.
#[test]
fn a_long_command_in_small_pieces_is_read_once() {
    let numbers: Words = (0..100_000).map(|n| format!("+1555{n:07}").into()).collect();
    assert!(decode(&encoded(&numbers), 10) == (vec![numbers], None));
}

/// `SLUICE_SEED=n` gives other inputs.
#[test]
fn any_bytes_get_well_formed_replies_that_do_not_depend_on_the_splits() {
    const COMMANDS: &str = "AUTH sesame,AUTH default x,HELLO 3 AUTH default sesame SETNAME a,\
        HELLO 2,PING,ECHO a,SELECT 0,CLIENT SETNAME a,CLIENT GETNAME,INFO server,COMMAND,\
        COMMAND INFO ping x,CONFIG GET save,MULTI,EXEC,EXEC,DISCARD,BF.MEXISTS f 1 2,BF.ADD f 1";
    let commands = Vec::from_iter(COMMANDS.split(','));
    let seed = setting("SLUICE_SEED").unwrap_or(1);
    let (mut random, mut refused) = (Random(seed), 0);
    for _ in 0..4000 {
        let mut bytes = Vec::new();
        for _ in 0..8 {
            let mut words = Vec::from_iter(random.pick(&commands).split(' '));
            if random.one_in(4) {
                let at = random.below(words.len() as u64) as usize;
                words.splice(at..=at, vec!["\r\n+OK"; random.below(3) as usize]);
            }
            match random.one_in(8) {
                true => bytes.extend((words.join(" ") + "\r\n").bytes()),
                false => bytes.extend(encoded(words)),
            }
        }
        for _ in 0..random.below(3) {
            let at = random.below(bytes.len() as u64) as usize;
            let new = [*random.pick(b"*$\r\n-09 "), random.bits() as u8];
            bytes.splice(
                at..at + random.below(2) as usize,
                new[..random.below(3) as usize].to_vec(),
            );
        }
        let access = if random.one_in(3) { sesame() } else { Access::Open };
        let [whole, split] = [usize::MAX, 1 + random.below(9) as usize].map(|piece| {
            let (mut talk, mut decoder) = (Talk::new(access.clone()), Decoder::default());
            bytes.chunks(piece).for_each(|piece| talk.feed(&mut decoder, piece));
            talk
        });
        let input = format!("with SLUICE_SEED={seed}, for {}", bytes.escape_ascii());
        assert_eq!(whole.out.unsent(), split.out.unsent(), "{input}");
        // RESP3 has all of RESP2's forms but its null.
        let mut rest = whole.out.unsent().to_vec();
        while let Some(at) = memchr::memmem::find(&rest, b"$-1\r\n") {
            rest.splice(at..at + 3, *b"_");
        }
        while !rest.is_empty() {
            rest.drain(..decode_range(&rest).expect(&input).expect(&input).1);
        }
        refused += usize::from(whole.is_closed);
    }
    assert!((400..3600).contains(&refused), "{refused} were refused");
}
