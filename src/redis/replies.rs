//! Replies that are waiting to be sent, in the version of RESP that the client has chosen.

use std::io::Write;

use redis_protocol::resp2::{self, types::BorrowedFrame as Frame};
use redis_protocol::resp3;

/// Memory beyond this is given back once all has been sent.
const BYTES_KEPT: usize = 64 << 10;
const LONGEST_QUOTE: usize = 200;

#[derive(Default)]
pub struct Replies {
    pub is_resp3: bool,
    bytes: Vec<u8>,
    sent: usize,
}

impl Replies {
    pub fn unsent(&self) -> &[u8] {
        &self.bytes[self.sent..]
    }

    pub fn mark_sent(&mut self, count: usize) {
        self.sent += count;
        // No sooner, or the rest would be moved over and over.
        if self.sent >= self.unsent().len() {
            self.bytes.drain(..std::mem::take(&mut self.sent));
        }
        if self.bytes.is_empty() {
            self.bytes.shrink_to(BYTES_KEPT);
        }
    }

    pub fn status(&mut self, text: &str) {
        self.put(&Frame::SimpleString(text.as_bytes()));
    }

    /// Anything of the client's in it must have been [`quoted`].
    pub fn error(&mut self, text: &str) {
        self.put(&Frame::Error(text));
    }

    pub fn integer(&mut self, value: i64) {
        self.put(&Frame::Integer(value));
    }

    pub fn string(&mut self, bytes: impl AsRef<[u8]>) {
        self.put(&Frame::BulkString(bytes.as_ref()));
    }

    /// Nearly all replies are these, so they are not encoded anew each time.
    pub fn boolean(&mut self, value: bool) {
        self.bytes.extend_from_slice(match (self.is_resp3, value) {
            (false, false) => b":0\r\n",
            (false, true) => b":1\r\n",
            (true, false) => b"#f\r\n",
            (true, true) => b"#t\r\n",
        });
    }

    pub fn null(&mut self) {
        match self.is_resp3 {
            true => self.bytes.extend_from_slice(resp3::types::NULL.as_bytes()),
            false => self.put(&Frame::Null),
        }
    }

    /// Its items follow. The library would want them all first.
    pub fn array(&mut self, items: usize) {
        let _ = write!(self.bytes, "*{items}\r\n");
    }

    /// Each key and its value follow.
    pub fn map(&mut self, entries: usize) {
        match self.is_resp3 {
            true => drop(write!(self.bytes, "%{entries}\r\n")),
            false => self.array(2 * entries),
        }
    }

    fn put(&mut self, frame: &Frame<'_>) {
        let end = self.bytes.len();
        self.bytes.resize(end + frame.encode_len(false), 0);
        let encoded = resp2::encode::encode_borrowed(&mut self.bytes[end..], frame, false);
        debug_assert!(encoded.is_ok(), "it has the room that it asked for");
    }
}

/// The start of a client's word, with nothing in it that could end an error's line.
pub fn quoted(word: &[u8]) -> String {
    format!("'{}'", word[..word.len().min(LONGEST_QUOTE)].escape_ascii())
}

/// For a client that is turned away at a limit. Clients know it by its first words.
pub fn refusal(why: &str) -> Vec<u8> {
    let mut replies = Replies::default();
    replies.error(&format!("ERR max number of clients reached: {why}"));
    replies.bytes
}
