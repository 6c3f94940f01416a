//! A key has one form, whether it comes from a scan, the binary log or a lookup.

use super::*;
use crate::filter::faithful_charset;
use crate::filter::key::Charset;
use crate::filter::weights::Block;
use crate::wire::Row;
use crate::wire::binlog::Cell;

fn scanned(key_type: &KeyType, value: &[u8]) -> Result<Vec<u8>, NoKey> {
    let mut key = Vec::new();
    key_type.of_scanned(value, &mut key).map(|()| key)
}

fn logged(key_type: &KeyType, cell: Cell<'_>) -> Result<Vec<u8>, NoKey> {
    let mut key = Vec::new();
    key_type.of_logged(cell, &mut key).map(|()| key)
}

/// A server's reply for the first block, in a collation that is much like `unicode_ci`.
fn first_block() -> Row {
    let weight = |byte: u8| match byte {
        0 => vec![],
        0xa0 => vec![1, b' '],
        0xdf => vec![1, b'S', 1, b'S'],
        _ => vec![1, byte.to_ascii_uppercase()],
    };
    let weights: Vec<_> = (0..=255).map(weight).collect();
    let together = weights.concat();
    [vec![b'0']].into_iter().chain(weights).chain([together]).map(Some).collect()
}

#[test]
fn an_integer_takes_its_sign_from_the_column() {
    let cases: [(_, _, &[u8], &str); 6] = [
        ("tinyint", false, &[0x80], "-128"),
        ("mediumint", false, &[0xfb, 0xff, 0xff], "-5"),
        ("mediumint", true, &[0xfb, 0xff, 0xff], "16777211"),
        ("int", true, &[0xff; 4], "4294967295"),
        ("int", true, &[7, 0, 0, 0], "0007"),
        ("bigint", true, &[0xff; 8], "18446744073709551615"),
    ];
    for (data_type, unsigned, bytes, digits) in cases {
        let key_type = integers(data_type, unsigned);
        let key = key_of(&key_type, Operand::Integer(digits.parse().unwrap())).unwrap();
        assert_eq!(logged(&key_type, Cell::Integer(bytes)).unwrap(), key, "{digits}");
        assert_eq!(scanned(&key_type, digits.as_bytes()).unwrap(), key, "{digits}");
        assert_ne!(key_of(&key_type, Operand::Integer(1)).unwrap(), key);
    }
}

#[test]
fn what_the_server_would_convert_has_no_key() {
    let bigint = integers("bigint", false);
    assert_eq!(key_of(&bigint, text("-007")), key_of(&bigint, Operand::Integer(-7)));
    assert!(key_of(&bigint, text("9007199254740991")).is_ok());
    for odd in ["", "-", "+7", " 7", "7 ", "7x", "7.0", "7e0", "７", "9007199254740992"] {
        assert_eq!(key_of(&bigint, text(odd)), Err(NoKey::Doubtful), "{odd:?}");
    }
    for (key_type, operand) in [
        (integers("tinyint", false), Operand::Integer(128)),
        (integers("bigint", true), Operand::Integer(-1)),
        (KeyType::Binary, Operand::Integer(7)),
        (strings("utf8mb4_bin"), Operand::Integer(7)),
        (strings("utf8mb3_bin"), text("😀")),
        (strings("latin1_bin"), text("ж")),
        (strings("ascii_bin"), text("é")),
    ] {
        assert_eq!(key_of(&key_type, operand.clone()), Err(NoKey::Doubtful), "{operand:?}");
    }
}

#[test]
fn a_value_that_does_not_fit_the_column_has_no_key() {
    for cell in [Cell::Integer(&[1, 0]), Cell::String(b"1"), Cell::Other, Cell::Null, Cell::Missing]
    {
        assert_eq!(logged(&integers("int", false), cell), Err(NoKey::Doubtful), "{cell:?}");
    }
    assert_eq!(scanned(&strings("utf8mb4_bin"), b"a\xed\xa0\x80"), Err(NoKey::Doubtful));
}

#[test]
fn padding_and_the_columns_character_set_make_no_difference() {
    let binary = KeyType::Binary;
    assert_eq!(scanned(&binary, b"ab\0\0"), logged(&binary, Cell::String(b"ab")));
    assert_eq!(key_of(&binary, text("a\0b \0")).unwrap(), b"a\0b ");
    let latin = strings("latin1_bin");
    assert_eq!(logged(&latin, Cell::String(b"\xe9\x80\x81  ")), key_of(&latin, text("é€\u{81}")));
    assert_eq!(key_of(&latin, text(" A ")).unwrap(), b" A");
}

#[test]
fn text_is_weighed_before_its_spaces_are_taken_off() {
    let key_type = strings("utf8mb4_unicode_ci");
    assert_eq!(key_of(&key_type, text("a")), Err(NoKey::Unlearnt(Block::ASCII)));
    assert!(key_type.weights().unwrap().learn(Block::ASCII, first_block()));
    let key = |value| key_of(&key_type, text(value)).unwrap();
    for equal in ["ASS", "aß", "a\0ss", "ass \u{a0}\0 "] {
        assert_eq!(key(equal), key("ass"), "{equal:?}");
    }
    for other in ["as", " ass", "a ss"] {
        assert_ne!(key(other), key("ass"), "{other:?}");
    }
    assert!(
        matches!(key_of(&key_type, text("aж")), Err(NoKey::Unlearnt(block)) if block != Block::ASCII)
    );
}

#[test]
fn weights_that_do_not_add_up_are_not_learnt() {
    let spoilers: [fn(&mut Row); 4] = [
        |row| row[257].as_mut().unwrap().truncate(100),
        |row| row[65] = None,
        |row| drop(row.remove(1)),
        Row::clear,
    ];
    for spoil in spoilers {
        let (key_type, mut row) = (strings("utf8mb4_unicode_ci"), first_block());
        spoil(&mut row);
        let weights = key_type.weights().unwrap();
        assert!(!weights.learn(Block::ASCII, row) && !weights.has(Block::ASCII));
    }
}

#[test]
fn other_types_and_collations_are_refused_by_name() {
    for data_type in ["enum", "set", "year", "date", "uuid", "decimal", "double", "bit", "text"] {
        let refusal = KeyType::of(data_type, false, "utf8mb4", "utf8mb4_bin").err().unwrap();
        assert!(refusal.contains(data_type), "{refusal}");
    }
    for collation in [
        "utf8mb4_czech_ci",
        "utf8mb4_da_0900_ai_ci",
        "utf8mb4_uca1400_ai_ci",
        "utf8mb4_myanmar_ci",
        "utf8mb4_thai_520_w2",
        "latin1_german2_ci",
        "utf16_bin",
        "gbk_bin",
    ] {
        let charset = collation.split('_').next().unwrap();
        let refusal = KeyType::of("char", false, charset, collation).err().unwrap();
        assert!(refusal.contains(collation), "{refusal}");
    }
}

#[test]
fn only_what_both_character_sets_leave_alone_is_trusted() {
    for (client, connection, wanted) in [
        ("utf8mb4", "utf8mb4_bin", Some(Charset::Utf8mb4)),
        ("utf8mb4", "utf8mb3_bin", Some(Charset::Utf8mb3)),
        ("utf8mb4", "ascii_bin", Some(Charset::Ascii)),
        ("latin1", "latin1_bin", Some(Charset::Ascii)),
        ("swe7", "utf8mb4_bin", None),
        ("utf8mb4", "utf16_bin", None),
        ("binary", "binary", None),
    ] {
        assert_eq!(faithful_charset(client, connection), wanted, "{client}, {connection}");
    }
}
