//! A collation's weight for each character, learnt from the server a block at a time.

use std::fmt::Write;
use std::sync::OnceLock;

use crate::wire::Row;

const BLOCK: u32 = 256;

/// The characters from `256 * n` on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Block(u32);

impl Block {
    pub const ASCII: Self = Self(0);

    /// Surrogates, which are no characters, fill whole blocks that are never asked for.
    fn characters(self) -> impl Iterator<Item = char> {
        (self.0 * BLOCK..(self.0 + 1) * BLOCK).filter_map(char::from_u32)
    }
}

type BlockWeights = Box<[Box<[u8]>]>;

pub struct Weights {
    charset: &'static str,
    collation: &'static str,
    blocks: Box<[OnceLock<BlockWeights>]>,
}

impl Weights {
    pub fn new(charset: &'static str, collation: &'static str) -> Self {
        Self {
            charset,
            collation,
            blocks: (0..=char::MAX as u32 / BLOCK).map(|_| OnceLock::new()).collect(),
        }
    }

    /// Appends the weights of `text`, without those of the spaces at its end. They are taken off
    /// after weighing, since other characters can weigh the same as a space.
    pub fn weigh(&self, text: &str, out: &mut Vec<u8>) -> Result<(), Block> {
        for character in text.chars() {
            out.extend_from_slice(self.of(character)?);
        }
        let space = self.of(' ')?;
        while !space.is_empty() && out.ends_with(space) {
            out.truncate(out.len() - space.len());
        }
        Ok(())
    }

    fn of(&self, character: char) -> Result<&[u8], Block> {
        let (block, index) = (character as u32 / BLOCK, character as u32 % BLOCK);
        Ok(&self.blocks[block as usize].get().ok_or(Block(block))?[index as usize])
    }

    pub fn has(&self, block: Block) -> bool {
        self.blocks[block.0 as usize].get().is_some()
    }

    /// The query whose one row [`Self::learn`] takes: each character's weight, then that of all of
    /// them together as a check.
    pub fn query(&self, block: Block) -> String {
        let Self { charset, collation, .. } = self;
        let mut sql = String::from("SELECT 0");
        for text in block.characters().map(String::from).chain([block.characters().collect()]) {
            let text = hex::encode(text);
            let _ = write!(
                sql,
                ", WEIGHT_STRING(CONVERT(_utf8mb4 x'{text}' USING {charset}) COLLATE {collation}) w"
            );
        }
        sql
    }

    /// Returns whether the server weighs a string as it does its characters one by one.
    pub fn learn(&self, block: Block, row: Row) -> bool {
        let weights: Option<Vec<Box<[u8]>>> =
            row.into_iter().skip(1).map(|weight| weight.map(Into::into)).collect();
        let Some(mut weights) = weights else { return false };
        let Some(together) = weights.pop() else { return false };
        let is_sound = weights.len() == BLOCK as usize
            && *together == *weights.concat()
            && (block != Block::ASCII || !weights[usize::from(b' ')].is_empty());
        if is_sound {
            self.blocks[block.0 as usize].get_or_init(|| weights.into());
        }
        is_sound
    }
}
