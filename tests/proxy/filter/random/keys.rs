//! Keys in many spellings, some of which each collation calls equal.

use encoding_rs::WINDOWS_1252;
use sluice_lab::Random;

/// Each is a set of look-alikes, with `|` between them.
const KIN: &[&str] = &[
    "a|A|á|a\u{301}|ª|ａ|Å|\u{212b}|𝐚",
    "e|E|é|É|e\u{301}|e\u{323}\u{302}|ệ",
    "ss|ß|SS|s|ſs|ẞ",
    "u|ü|y|Ü|u\u{308}|ue",
    "ae|æ|Æ|ä|AE",
    "i|I|ı|İ|i\u{307}",
    "fi|ﬁ|FI",
    "ch|CH|c\u{34f}h",
    "l·|ŀ|L·|l\u{387}|l",
    "dž|ǆ|ǅ|dz",
    "й|и\u{306}|Й|и",
    "σ|ς|Σ",
    "\u{fdfa}|صلى الله عليه وسلم|صلى الله|صلى الل",
    "آ|ا\u{653}|ا",
    "한|\u{1112}\u{1161}\u{11ab}|하\u{11ab}",
    "豈|\u{f900}",
    "一|\u{2f00}|㊀",
    "𠀀|𠀁",
    "が|ガ|か\u{3099}|ｶﾞ|か",
    "㍿|株式会社",
    "เก|กเ",
    "ো|\u{9c7}\u{9be}",
    "😀|🎉|\u{fffd}|😀\u{fe0f}",
    " |\u{a0}|\u{3000}|\u{2003}",
    "'|’|＇",
    "\\|＼",
    "€|\u{81}|?",
];
const IGNORABLE: &[&str] =
    &["\0", "\u{1}", "\u{ad}", "\u{200b}", "\u{200d}", "\u{feff}", "\u{301}"];
const ENDINGS: &[&str] = &[" ", "  ", "\u{a0}", " \u{200b}", "\u{3000} ", "\t", "\0"];

pub struct Column {
    pub kind: String,
    values: Values,
}

enum Values {
    /// The least, and the step between keys.
    Integers(i128, i128),
    /// Whether the column can hold a text.
    Strings(fn(&str) -> bool),
}

#[derive(Debug)]
pub enum Key {
    Integer(i128),
    Text(String),
}

impl Key {
    pub fn sql(&self) -> String {
        match self {
            Self::Integer(value) => value.to_string(),
            Self::Text(text) => {
                format!("'{}'", text.replace('\\', r"\\").replace('\'', "''").replace('\0', r"\0"))
            }
        }
    }
}

impl Column {
    pub fn integers(kind: &str, least: i128, step: i128) -> Self {
        Self { kind: kind.into(), values: Values::Integers(least, step) }
    }

    pub fn strings(kind: &str) -> Self {
        let holds: fn(&str) -> bool = match kind {
            _ if kind.contains("ascii") => |text| text.is_ascii(),
            _ if kind.contains("latin1") => |text| !WINDOWS_1252.encode(text).2,
            _ if kind.contains("utf8mb3") => |text| text.chars().all(|own| own.len_utf8() < 4),
            _ => |_| true,
        };
        Self { kind: kind.into(), values: Values::Strings(holds) }
    }

    /// One spelling of the `n`th key, as it can be stored.
    pub fn stored(&self, seed: u64, n: u64, spelling: u64) -> Key {
        match self.values {
            Values::Integers(least, step) => Key::Integer(least + step * i128::from(n)),
            Values::Strings(holds) => Key::Text(spell(seed, n, spelling, holds)),
        }
    }

    /// Now and then it is of another type, or has characters that the column cannot hold.
    pub fn asked(&self, seed: u64, n: u64, random: &mut Random) -> Key {
        let spelling = if random.one_in(2) { random.below(2) } else { random.bits() };
        match self.stored(seed, n, spelling) {
            Key::Integer(value) if random.one_in(4) => {
                let (start, end) =
                    random.pick(&[("", ""), ("", ""), (" ", ""), ("", ".0"), ("", "x")]);
                Key::Text(format!("{start}{value}{end}"))
            }
            Key::Text(_) if random.one_in(30) => Key::Text(spell(seed, n, spelling, |_| true)),
            key => key,
        }
    }
}

fn spell(seed: u64, n: u64, spelling: u64, holds: fn(&str) -> bool) -> String {
    let mut letters = Random(seed ^ n << 20);
    let mut choices = Random(letters.bits() ^ spelling);
    let mut parts = Vec::new();
    for _ in 0..=letters.below(3) {
        let kin: Vec<_> = letters.pick(KIN).split('|').collect();
        parts.push(if choices.one_in(2) { kin[0] } else { choices.pick(&kin) }.to_owned());
        if choices.one_in(8) {
            parts.push(choices.pick(IGNORABLE).to_string());
        }
    }
    if letters.one_in(4) {
        // Any character of a few blocks, which differ with the seed.
        let block = Random(seed.wrapping_add(letters.below(4))).below(0x200);
        parts.extend(char::from_u32((block << 8 | letters.below(256)) as u32).map(String::from));
    }
    // The number keeps keys apart, wherever it is.
    parts.insert(if letters.one_in(2) { 0 } else { parts.len() }, n.to_string());
    if choices.one_in(4) {
        parts.push(choices.pick(ENDINGS).to_string());
    }
    parts.into_iter().filter(|part| holds(part)).collect()
}
