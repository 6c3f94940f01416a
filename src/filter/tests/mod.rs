mod bloom;
mod canonical;
mod questions;

use std::sync::Arc;

use super::column::{Column, Sort};
use super::key::{KeyType, NoKey, Operand};
use super::keys::Keys;
use super::memory::Claim;
use super::{Memory, Size};

fn integers(data_type: &str, unsigned: bool) -> KeyType {
    KeyType::of(data_type, unsigned, "", "").unwrap()
}

fn strings(collation: &str) -> KeyType {
    KeyType::of("varchar", false, collation.split('_').next().unwrap(), collation).unwrap()
}

fn text(text: &str) -> Operand<'_> {
    Operand::Text(text.into())
}

fn key_of(key_type: &KeyType, operand: Operand<'_>) -> Result<Vec<u8>, NoKey> {
    let mut key = Vec::new();
    key_type.of_operand(&operand, &mut key).map(|()| key)
}

fn claim(size: Size) -> Claim {
    Arc::<Memory>::default().claim(size, None).unwrap()
}

fn keys(key_type: KeyType, size: Size) -> Keys {
    Keys::new(column(key_type), size, claim(size))
}

/// `db.t.k`, which has room for eight characters and the neighbours `n`, `s` and `at`.
fn column(key_type: KeyType) -> Column {
    let sorts = [("n", Sort::Number), ("s", Sort::Text), ("at", Sort::Time)];
    Column {
        schema: "db".into(),
        table: "t".into(),
        folds_case: false,
        name: "k".into(),
        position: 0,
        key_type,
        length: 8,
        is_generated: false,
        paging: None,
        estimated_rows: 0,
        sorts: sorts.into_iter().map(|(name, sort)| (name.into(), sort)).collect(),
    }
}
