//! The starts of recent statements, already split into tokens. An ORM's list of columns is most of
//! its text and never varies, and comparing it is many times quicker than lexing it.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use memchr::memchr3;

use super::lexer::Token;
use super::mode::Mode;

const SLOTS: usize = 256;
const LENGTHS: std::ops::RangeInclusive<usize> = 16..=4096;

/// Each head has the one slot that its hash picks.
pub struct Heads {
    slots: Box<[Head]>,
    hasher: RandomState,
}

#[derive(Default)]
pub struct Head {
    mode: Option<Mode>,
    text: Vec<u8>,
    /// The shape of the text, without its last byte.
    pub bytes: Vec<u8>,
    pub tokens: Vec<Token>,
}

impl Default for Heads {
    fn default() -> Self {
        Self { slots: (0..SLOTS).map(|_| Head::default()).collect(), hasher: Default::default() }
    }
}

/// The text up to and with its first `=`, `(` or `/`. If a token starts at that byte, then no
/// list or executable comment is open there, and nothing after it affects the tokens before.
pub fn of(sql: &[u8]) -> Option<&[u8]> {
    let last = memchr3(b'=', b'(', b'/', &sql[..sql.len().min(*LENGTHS.end())])?;
    LENGTHS.contains(&last).then(|| &sql[..=last])
}

impl Heads {
    pub fn slot(&mut self, text: &[u8]) -> &mut Head {
        &mut self.slots[self.hasher.hash_one(text) as usize % SLOTS]
    }
}

impl Head {
    pub fn is(&self, text: &[u8], mode: Mode) -> bool {
        self.mode == Some(mode) && self.text == text
    }

    pub fn set(&mut self, text: &[u8], mode: Mode, bytes: &[u8], tokens: &[Token]) {
        self.mode = Some(mode);
        text.clone_into(&mut self.text);
        bytes.clone_into(&mut self.bytes);
        tokens.clone_into(&mut self.tokens);
    }
}
