use super::*;
use crate::sql::RowKeys;

fn writes(names: &str) -> WriteSet {
    let mut writes = WriteSet::default();
    tables(names).iter().for_each(|table| writes.insert(table));
    writes
}

fn everything() -> WriteSet {
    WriteSet { everything: true, ..WriteSet::default() }
}

#[test]
fn a_write_marks_only_its_tables() {
    let stamps = Stamps::default();
    stamps.begin(&writes("s.a"));
    assert_eq!(stamps.last_write(&tables("s.b S.A")), None);
    assert_eq!(stamps.last_write(&tables("s.b other.a")), Some(Moment::NEVER));
    stamps.end(&writes("s.a"), at(5));
    assert_eq!(stamps.last_write(&tables("s.a s.b")), Some(at(5)));
}

#[test]
fn overlapping_writes_end_with_the_last_and_keep_the_latest_time() {
    let (stamps, write) = (Stamps::default(), writes("s.a"));
    stamps.begin(&write);
    stamps.begin(&write);
    stamps.end(&write, at(9));
    assert_eq!(stamps.last_write(&tables("s.a")), None);
    stamps.end(&write, at(8));
    assert_eq!(stamps.last_write(&tables("s.a")), Some(at(9)));
}

#[test]
fn a_write_to_everything_marks_any_table() {
    let stamps = Stamps::default();
    stamps.begin(&everything());
    assert_eq!(stamps.last_write(&tables("s.a")), None);
    stamps.end(&everything(), at(3));
    assert_eq!(stamps.last_write(&tables("s.a")), Some(at(3)));
    stamps.touch_everything(at(4));
    assert_eq!(stamps.last_write(&tables("s.b")), Some(at(4)));
}

#[test]
fn tables_that_share_a_slot_do_not_end_each_others_writes() {
    let first = Table::new("s", "a");
    let second = Table { hash: first.hash ^ 1 << 63, ..Table::new("s", "b") };
    let (stamps, mut both) = (Stamps::default(), writes("s.a"));
    both.insert(&second);
    stamps.begin(&writes("s.a"));
    stamps.begin(&both);
    stamps.end(&both, at(1));
    assert_eq!(stamps.last_write(&tables("s.a")), None);
    stamps.end(&writes("s.a"), at(2));
    assert_eq!(stamps.last_write(&[second]), Some(at(2)));
}

#[test]
fn write_sets_are_sets() {
    let mut union = writes("s.b s.a s.b");
    union.extend(&writes("s.c s.a"));
    assert_eq!(union, writes("s.a s.b s.c"));
    assert!(union.covers(&writes("s.c s.a")) && !union.covers(&writes("s.a s.d")));
    assert!(everything().covers(&union) && !union.covers(&everything()));
    union.extend(&everything());
    assert!(union.covers(&everything()));
    assert!(writes("").is_empty() && !everything().is_empty());
}

fn rows(hashes: &[u64], generates: bool) -> RowKeys {
    let table = Table::new("s", "a").hash;
    RowKeys { table, hashes: hashes.into(), generates, highest_id: 10 }
}

fn write(stamps: &Stamps, writes: &WriteSet, time: u64) {
    stamps.begin(writes);
    stamps.end(writes, at(time));
}

#[test]
fn a_row_is_marked_by_its_own_writes_and_by_those_of_unknown_rows() {
    let stamps = Stamps::default();
    let last = |hashes: &[u64]| stamps.writes_to(&rows(hashes, false)).last;
    write(&stamps, &writes("s.a"), 1);
    write(&stamps, &stamps.write_set(&rows(&[7, 8], false)), 2);
    stamps.begin(&stamps.write_set(&rows(&[9], false)));
    assert_eq!([last(&[6]), last(&[6, 7]), last(&[9])], [Some(at(1)), Some(at(2)), None]);
    assert_eq!(stamps.last_write(&tables("s.a")), None);
    stamps.touch_everything(at(3));
    assert_eq!(last(&[6]), Some(at(3)));
}

#[test]
fn generated_ids_mark_no_row_that_exists() {
    let stamps = Stamps::default();
    write(&stamps, &stamps.write_set(&rows(&[], true)), 1);
    let wanted = RowWrites { last: Some(at(1)), last_to_existing: Some(Moment::NEVER) };
    assert_eq!(stamps.writes_to(&rows(&[7], false)), wanted);
}

#[test]
fn a_commit_in_flight_holds_back_the_ids_that_had_not_been_found_when_it_inserted() {
    let (stamps, lookup) = (Stamps::default(), rows(&[7], false));
    let insert = || stamps.write_set(&rows(&[], true));
    let holds_back = |writes: &WriteSet| {
        stamps.begin(writes);
        let is_held = stamps.writes_to(&lookup).last_to_existing.is_none();
        stamps.saw(&lookup);
        stamps.end(writes, at(1));
        is_held
    };
    let mut transaction = insert();
    assert!(holds_back(&insert()));
    assert!(!holds_back(&insert()));
    transaction.extend(&insert());
    assert!(holds_back(&transaction));
    // This may be a TRUNCATE.
    write(&stamps, &writes("s.a"), 2);
    assert!(holds_back(&insert()));
}

#[test]
fn a_transaction_of_very_many_rows_marks_their_table() {
    let (stamps, mut all) = (Stamps::default(), WriteSet::default());
    (0..5000).for_each(|row| all.extend(&stamps.write_set(&rows(&[row], false))));
    stamps.begin(&all);
    assert_eq!(stamps.writes_to(&rows(&[4999], false)).last_to_existing, None);
    assert_eq!(stamps.last_write(&tables("s.b")), Some(Moment::NEVER));
}
