mod balance;
mod choice;
mod rules;
mod stamps;
mod unreplicated;

use std::time::Duration;

use super::*;
use crate::sql::Table;

fn at(milliseconds: u64) -> Moment {
    Moment::NEVER + Duration::from_millis(milliseconds)
}

fn set(replicas: &[usize]) -> ReplicaSet {
    replicas.iter().copied().collect()
}

/// From names such as `shop.item`, with spaces between them.
fn tables(names: &str) -> Vec<Table> {
    let names = names.split_whitespace().map(|name| name.split_once('.').unwrap());
    names.map(|(schema, name)| Table::new(schema, name)).collect()
}

#[test]
fn a_set_holds_the_first_and_the_last_replica() {
    let mut replicas = set(&[63, 5]);
    replicas.insert(0);
    replicas.remove(5);
    assert_eq!(replicas.iter().collect::<Vec<_>>(), [0, 63]);
}

#[test]
fn moments_saturate() {
    assert_eq!(at(1).since(at(2)), Duration::ZERO);
    assert!(at(1) + Duration::MAX > at(1));
}

#[test]
fn each_reason_has_its_own_label_and_place() {
    for (place, reason) in Reason::ALL.iter().enumerate() {
        assert_eq!(*reason as usize, place);
        assert!(Reason::ALL[..place].iter().all(|other| other.label() != reason.label()));
    }
}
