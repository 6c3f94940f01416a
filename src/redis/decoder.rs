//! Cuts a client's bytes into requests, however they are split.
//!
//! The library reads an array by recursion, and from its start each time that more has arrived.
//! So it is given one string at a time, and what has been read of a request is kept.

use std::ops::Range;

use memchr::memchr;
use redis_protocol::resp2::decode::decode_range;
use redis_protocol::resp2::types::RangeFrame;

pub const LONGEST_REQUEST: usize = 16 << 20;
pub const MOST_WORDS: usize = 1 << 20;
pub const LONGEST_INLINE: usize = 16 << 10;
/// Of a line such as `$5`, with its end.
const LONGEST_HEADER: usize = 24;
const LEAST_ROOM: usize = 16 << 10;
/// Memory beyond this is given back between requests.
const BYTES_KEPT: usize = 128 << 10;
const WORDS_KEPT: usize = 1 << 10;

/// Why no more can be read from a client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Malformed(&'static str),
    TooLong,
    /// A web page can have a browser send that here, with commands in its body.
    Http,
}

/// A command's name and its arguments. A blank line has no words.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// As it was sent.
    pub bytes: &'a [u8],
    words: &'a [Range<u32>],
}

impl<'a> Request<'a> {
    pub fn count(self) -> usize {
        self.words.len()
    }

    pub fn words_from(self, first: usize) -> impl ExactSizeIterator<Item = &'a [u8]> {
        let words = self.words.get(first..).unwrap_or_default();
        words.iter().map(move |word| &self.bytes[word.start as usize..word.end as usize])
    }

    /// Empty if there are fewer.
    pub fn word(self, at: usize) -> &'a [u8] {
        self.words_from(at).next().unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    /// Of the request that is being read. The other places count from here.
    start: usize,
    progress: Progress,
}

#[derive(Default)]
struct Progress {
    read: usize,
    announced: usize,
    words: Vec<Range<u32>>,
}

impl Decoder {
    /// For more bytes to be appended to.
    pub fn room(&mut self) -> &mut Vec<u8> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        if self.buffer.is_empty() {
            self.buffer.shrink_to(BYTES_KEPT);
            self.progress.words.clear();
            self.progress.words.shrink_to(WORDS_KEPT);
        }
        self.buffer.reserve(LEAST_ROOM);
        &mut self.buffer
    }

    pub fn is_midway(&self) -> bool {
        self.start < self.buffer.len()
    }

    /// The next request, once it is whole. It may have `longest` bytes.
    pub fn next(&mut self, longest: usize) -> Result<Option<Request<'_>>, Fault> {
        let (bytes, progress) = (&self.buffer[self.start..], &mut self.progress);
        if progress.read == 0 {
            progress.words.clear();
        }
        let is_whole = match bytes.first() {
            None => false,
            Some(b'*') => progress.array(bytes, longest.min(LONGEST_REQUEST))?,
            Some(first) if first.is_ascii_alphabetic() || first.is_ascii_whitespace() => {
                progress.line(bytes, longest.min(LONGEST_INLINE))?
            }
            Some(_) => return Err(Fault::Malformed("expected a command in RESP, without TLS")),
        };
        if !is_whole {
            return Ok(None);
        }
        let length = std::mem::take(&mut progress.read);
        self.start += length;
        Ok(Some(Request { bytes: &bytes[..length], words: &progress.words }))
    }
}

impl Progress {
    /// Reads on in an array of strings, and returns whether it has ended.
    fn array(&mut self, bytes: &[u8], longest: usize) -> Result<bool, Fault> {
        const BAD_STRING: Fault = Fault::Malformed("a string does not have its stated length");
        if self.read == 0 {
            let Some((count, length)) = header(bytes)? else { return Ok(false) };
            if count > MOST_WORDS || length + count * b"$0\r\n\r\n".len() > longest {
                return Err(Fault::TooLong);
            }
            (self.announced, self.read) = (count, length);
        }
        while self.words.len() < self.announced {
            let rest = &bytes[self.read..];
            if rest.first().is_some_and(|&kind| kind != b'$') {
                return Err(Fault::Malformed("a command must be an array of bulk strings"));
            }
            let Some((claimed, length)) = header(rest)? else { return Ok(false) };
            if claimed.saturating_add(self.read + length + 2) > longest {
                return Err(Fault::TooLong);
            }
            match decode_range(rest).map_err(|_| BAD_STRING)? {
                None => return Ok(false),
                // The library skips the last two bytes unseen.
                Some((RangeFrame::BulkString((start, end)), length))
                    if rest[end..length] == *b"\r\n" =>
                {
                    self.words.push((self.read + start) as u32..(self.read + end) as u32);
                    self.read += length;
                }
                Some(_) => return Err(BAD_STRING),
            }
        }
        Ok(true)
    }

    /// The same for words on one line, which is what health checks and people send.
    fn line(&mut self, bytes: &[u8], longest: usize) -> Result<bool, Fault> {
        let allowed = &bytes[..bytes.len().min(longest)];
        let Some(more) = memchr(b'\n', allowed.get(self.read..).unwrap_or_default()) else {
            self.read = allowed.len();
            return if bytes.len() >= longest { Err(Fault::TooLong) } else { Ok(false) };
        };
        self.read += more + 1;
        let line = &bytes[..self.read];
        let mut words = line.split(u8::is_ascii_whitespace);
        if words.clone().nth(2).is_some_and(|third| third.starts_with(b"HTTP/")) {
            return Err(Fault::Http);
        }
        // Taken as part of a key, a quote would have the wrong key called absent.
        if line.iter().any(|byte| b"\"'".contains(byte)) {
            return Err(Fault::Malformed("an inline command cannot have quotes"));
        }
        let mut start = 0;
        for length in words.by_ref().map(|word| word.len() as u32) {
            self.words.extend((length > 0).then_some(start..start + length));
            start += length + 1;
        }
        Ok(true)
    }
}

/// The number in a line such as `*3` or `$5`, and the length of that line.
fn header(bytes: &[u8]) -> Result<Option<(usize, usize)>, Fault> {
    let mut number = 0usize;
    for (at, &byte) in bytes.iter().enumerate().skip(1) {
        match (byte, bytes.get(at + 1)) {
            (b'0'..=b'9', _) if at + 2 < LONGEST_HEADER => {
                number = number.saturating_mul(10).saturating_add(usize::from(byte - b'0'));
            }
            (b'\r', None) if at > 1 => break,
            (b'\r', Some(b'\n')) if at > 1 => return Ok(Some((number, at + 2))),
            _ => return Err(Fault::Malformed("invalid length")),
        }
    }
    Ok(None)
}
