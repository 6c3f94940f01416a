//! What must hold of each parser for any input. `.fuzz/` gives these checks to libFuzzer, and the
//! tests here give them changed samples. Each check lies beside its parser, in a `fuzz` module.

#[cfg(test)]
mod tests;

use std::path::Path;
use std::{fs, io};

use memchr::memmem;

pub use crate::cluster::fuzz::POSITIONS;
pub use crate::sql::fuzz::LEXER;
pub use crate::wire::binlog::fuzz::BINLOG;
pub use crate::wire::fuzz::{COMMANDS, HANDSHAKE, REPLY};

/// Parts an input's pieces. Unlike a length, it stays right when a piece is changed.
const SEPARATOR: &[u8] = b"\xa5\x5a";

pub struct Target {
    /// Takes two bytes of options and a run of pieces. Panics if something does not hold, and
    /// otherwise returns whether the parser took all of the input for valid.
    pub(crate) check: fn([u8; 2], &[&[u8]]) -> bool,
    /// Valid inputs, made with [`input`].
    pub(crate) samples: fn() -> Vec<Vec<u8>>,
    /// What means something to the parser, with spaces between.
    pub(crate) words: &'static [u8],
}

impl Target {
    pub fn check(&self, input: &[u8]) -> bool {
        let Some((&options, mut rest)) = input.split_first_chunk() else { return false };
        let mut pieces = Vec::new();
        while let Some(at) = memmem::find(rest, SEPARATOR) {
            pieces.push(&rest[..at]);
            rest = &rest[at + SEPARATOR.len()..];
        }
        pieces.push(rest);
        (self.check)(options, &pieces)
    }

    /// Writes the samples and a dictionary for libFuzzer, if `SLUICE_FUZZ_DIR` says where.
    pub fn write_seeds(&self) -> io::Result<()> {
        let Some(folder) = std::env::var_os("SLUICE_FUZZ_DIR") else { return Ok(()) };
        let folder = Path::new(&folder);
        for (number, sample) in (self.samples)().iter().enumerate() {
            fs::write(folder.join(format!("corpus/sample-{number}")), sample)?;
        }
        let line = |word: &[u8]| {
            let escaped: String = word.iter().map(|byte| format!("\\x{byte:02x}")).collect();
            format!("\"{escaped}\"\n")
        };
        fs::write(folder.join("words"), self.words().map(line).collect::<String>())
    }

    fn words(&self) -> impl Iterator<Item = &[u8]> {
        self.words.split(|&byte| byte == b' ').chain([SEPARATOR])
    }
}

pub(crate) fn input(options: [u8; 2], pieces: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let pieces: Vec<_> = pieces.iter().map(AsRef::as_ref).collect();
    [&options[..], &pieces.join(SEPARATOR)].concat()
}
