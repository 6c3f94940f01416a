//! A user's name at login, which servers read in the character set that the handshake names.

use std::borrow::Cow;

use encoding_rs::*;

/// The name that a server would look up. It also takes one pair of quotes off.
pub fn decode(sent: &[u8], collation: u8) -> Cow<'_, str> {
    let bare = if let [b'\'', inner @ .., b'\''] = sent { inner } else { sent };
    encoding(collation).decode_without_bom_handling(bare).0
}

/// What to send for a server to look up this name, if the character set can spell it.
pub fn encode(name: &str, collation: u8) -> Option<Vec<u8>> {
    let (bytes, _, is_lossy) = encoding(collation).encode(name);
    (!is_lossy).then(|| bytes.into())
}

/// These ids are the same on all servers. The rarer character sets count as UTF-8.
fn encoding(collation: u8) -> &'static Encoding {
    match collation {
        5 | 8 | 15 | 31 | 47..=49 | 94 => WINDOWS_1252,
        2 | 9 | 21 | 27 | 77 => ISO_8859_2,
        26 | 34 | 44 | 66 | 99 => WINDOWS_1250,
        14 | 23 | 50..=52 => WINDOWS_1251,
        7 | 74 => KOI8_R,
        24 | 28 | 86 | 87 => GBK,
        248..=250 => GB18030,
        1 | 84 => BIG5,
        13 | 88 | 95 | 96 => SHIFT_JIS,
        12 | 91 | 97 | 98 => EUC_JP,
        19 | 85 => EUC_KR,
        _ => UTF_8,
    }
}
