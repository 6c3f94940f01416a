//! The bookkeeping that decides when a session may leave its connection.

use std::sync::Arc;

use super::Side;
use super::holds::{Executes, Holds};
use super::leftovers::{Leftovers, WarningsAfter};
use super::transaction::Transaction;
use crate::pool::{Profile, Settings, Variables};
use crate::route::WriteSet;
use crate::sql::Transaction::{Apart, Ends, Joins, MayCommit};
use crate::sql::{self, Effect, ExactName, InsertId, Lasting, Plan, Recall, Recalled, Special};
use crate::wire::{Outcome, Status};

const AUTOCOMMIT: Status = Status::SERVER_STATUS_AUTOCOMMIT;
const BEGUN: Status = AUTOCOMMIT.union(Status::SERVER_STATUS_IN_TRANS);

fn plan(transaction: sql::Transaction) -> Plan {
    Plan { transaction, ..Plan::default() }
}

fn writes(names: &[&str]) -> WriteSet {
    let mut writes = WriteSet::default();
    names.iter().for_each(|name| writes.insert(&sql::Table::new("shop", name)));
    writes
}

#[test]
fn a_write_under_autocommit_commits_by_itself() {
    let mut transaction = Transaction::default();
    let (visible, _) = transaction.start(&plan(Joins), &writes(&["a"]), true, 1).unwrap();
    assert!(visible.covers(&writes(&["a"])));
    assert!(transaction.finish(&plan(Joins), true, AUTOCOMMIT));
    let (visible, _) = transaction.start(&plan(Joins), &writes(&[]), true, 1).unwrap();
    assert!(visible.is_empty());
}

#[test]
fn a_commit_shows_all_writes_under_the_oldest_catalog() {
    let mut transaction = Transaction::default();
    assert!(!transaction.finish(&plan(MayCommit), true, BEGUN));
    for (table, generation) in [("a", 1), ("b", 2)] {
        assert!(transaction.start(&plan(Joins), &writes(&[table]), true, generation).is_none());
        assert!(!transaction.finish(&plan(Joins), true, BEGUN));
    }
    // A statement that might have committed, and did not, forgets nothing.
    for ending in [MayCommit, Ends] {
        let (visible, generation) =
            transaction.start(&plan(ending), &writes(&[]), true, 3).unwrap();
        assert!(visible.covers(&writes(&["a", "b"])));
        assert_eq!(generation, 1);
        assert_eq!(transaction.finish(&plan(ending), true, BEGUN), ending == Ends);
    }
    assert!(transaction.is_open(), "COMMIT AND CHAIN begins another");
}

#[test]
fn without_autocommit_a_transaction_opens_even_if_the_flag_does_not_say_so() {
    let mut transaction = Transaction::default();
    let steps = [
        (MayCommit, true, false),
        (Apart, true, false),
        (Joins, true, true),
        (Apart, true, true),
        (Ends, false, true),
        (Ends, true, false),
    ];
    for (kind, succeeded, open) in steps {
        transaction.finish(&plan(kind), succeeded, Status::empty());
        assert_eq!(transaction.is_open(), open, "after {kind:?}");
    }
}

#[test]
fn only_a_simple_statement_under_autocommit_fails_without_doubt() {
    let mut transaction = Transaction::default();
    assert!(!transaction.is_in_doubt_after_error(&plan(Joins), true));
    assert!(transaction.is_in_doubt_after_error(&plan(Joins), false));
    assert!(transaction.is_in_doubt_after_error(&plan(MayCommit), true));
    assert!(transaction.is_in_doubt_after_error(&Plan { compound: true, ..plan(Joins) }, true));
    transaction.finish(&plan(MayCommit), true, BEGUN);
    assert!(transaction.is_in_doubt_after_error(&plan(Joins), true));
}

fn settings() -> Settings {
    let dialect = sql::Dialect { mariadb: false, version: 80400 };
    let values = sql::variables::movable().map(|_| None).collect();
    Settings { schema: None, variables: Arc::new(Variables::new(dialect, values)) }
}

fn record(holds: &mut Holds, effect: Effect, succeeded: bool, compound: bool) {
    holds.record(
        &Plan { effects: vec![effect], compound, ..Plan::default() },
        succeeded,
        &settings(),
    );
}

fn holding(effects: impl IntoIterator<Item = Effect>) -> Holds {
    let mut holds = Holds::default();
    effects.into_iter().for_each(|effect| record(&mut holds, effect, true, false));
    holds
}

fn table(name: &str) -> ExactName {
    ExactName { schema: b"shop"[..].into(), name: name.as_bytes().into() }
}

fn prepare(text: Option<&[u8]>) -> Effect {
    Effect::Prepare { name: b"p"[..].into(), text: text.map(Into::into) }
}

#[test]
fn state_is_gained_unless_surely_not_and_lost_only_when_surely_so() {
    for (gain, loss) in [
        (Effect::CreateTemporary(table("t")), Effect::DropTable(table("t"))),
        (Effect::LockTables, Effect::UnlockTables),
        (prepare(None), Effect::Deallocate { name: b"p"[..].into() }),
    ] {
        let mut holds = Holds::default();
        record(&mut holds, gain.clone(), false, false);
        assert!(holds.is_empty(), "{gain:?} failed");
        record(&mut holds, gain.clone(), false, true);
        assert!(!holds.is_empty(), "{gain:?} may have run before its batch failed");
        record(&mut holds, loss.clone(), false, true);
        assert!(!holds.is_empty(), "{loss:?} may not have run");
        record(&mut holds, loss.clone(), true, false);
        assert!(holds.is_empty(), "{loss:?} ran");
    }
}

#[test]
fn a_temporary_table_that_is_lost_sight_of_holds_for_good() {
    let (create, drop) = (Effect::CreateTemporary(table("t")), Effect::DropTable(table("t")));
    assert!(holding([create.clone(), Effect::DropTable(table("T"))]).is_temporary(&table("t")));
    assert!(!holding([create, Effect::RenameTable, drop]).is_empty());
    assert!(holding([Effect::RenameTable]).is_empty());

    let many = || (0..300).map(|n| table(&n.to_string()));
    assert!(
        !holding(many().map(Effect::CreateTemporary).chain(many().map(Effect::DropTable)))
            .is_empty()
    );
}

#[test]
fn execute_runs_what_was_prepared_unless_hidden_code_may_have_replaced_it() {
    let known = || prepare(Some(b"DO 1"));
    assert!(matches!(Holds::default().executes(b"p"), Executes::Nothing));
    assert!(
        matches!(holding([known()]).executes(b"p"), Executes::Statement(key) if *key.sql == *b"DO 1")
    );
    assert!(matches!(holding([known(), prepare(None)]).executes(b"p"), Executes::Anything));
    let hidden = holding([known(), Effect::Lasting(Lasting::Routine)]);
    assert!(matches!(hidden.executes(b"p"), Executes::Anything));
    assert!(matches!(hidden.executes(b"other"), Executes::Anything));
}

#[test]
fn only_a_role_outlives_a_reset() {
    assert!(holding([Effect::Lasting(Lasting::UserVariable)]).after_reset(true).is_empty());
    assert!(!holding([Effect::Lasting(Lasting::Role)]).after_reset(true).is_empty());
}

#[test]
fn settings_for_the_next_transaction_hold_until_it_ends() {
    let mut holds = holding([Effect::NextTransaction]);
    assert!(!holds.is_empty());
    holds.transaction_ended(true);
    assert!(!holds.is_empty());
    holds.transaction_ended(false);
    assert!(holds.is_empty());
}

fn ok(affected: u64, insert_id: u64) -> Outcome {
    Outcome { affected: Some(affected), insert_id, ..Outcome::default() }
}

fn rows(count: u64) -> Outcome {
    Outcome { rows: Some(count), ..Outcome::default() }
}

#[test]
fn the_insert_id_stays_on_the_connection_if_it_may_have_changed() {
    let failed = Outcome { error: Some(1062), ..Outcome::default() };
    for (insert_id, outcome, stays) in [
        (InsertId::Reads, ok(1, 0), false),
        (InsertId::Generates, ok(1, 0), false),
        (InsertId::Generates, ok(1, 7), true),
        (InsertId::Generates, failed, true),
        (InsertId::Assigns, ok(0, 0), true),
    ] {
        let mut leftovers = Leftovers::default();
        leftovers.record(&Plan { insert_id, ..Plan::default() }, &outcome, Side::Primary);
        assert_eq!(leftovers.is_on(Side::Primary), stays, "{insert_id:?}, {outcome:?}");
        assert!(!leftovers.is_on(Side::Replica));
    }
}

#[test]
fn counts_come_from_the_replies() {
    let mut leftovers = Leftovers::default();
    let counting = Plan { counts_found_rows: true, ..Plan::default() };
    assert!(leftovers.record(&counting, &rows(2), Side::Replica));
    assert!(leftovers.is_on(Side::Replica));
    assert!(!leftovers.record(&Plan::default(), &ok(5, 0), Side::Primary));
    assert_eq!((leftovers.row_count, leftovers.found_rows_on), (5, Some(Side::Replica)));
    assert!(leftovers.record(&Plan::default(), &rows(3), Side::Primary));
    assert_eq!((leftovers.row_count, leftovers.found_rows, leftovers.found_rows_on), (-1, 3, None));
}

#[test]
fn mariadb_keeps_warnings_past_a_statement_without_tables() {
    let with_table = Plan { uses_tables: true, ..Plan::default() };
    let special = Some(Special::CountWarnings { errors_only: false });
    let shows = Plan { special, ..Plan::default() };
    let warned = Outcome { warnings: 1, ..rows(1) };
    use WarningsAfter::{Cleared, Kept, New};
    for (plan, outcome, mariadb_and_mysql) in [
        (&Plan::default(), rows(1), [Kept, Cleared]),
        (&with_table, rows(1), [Cleared, Cleared]),
        (&with_table, warned, [New, New]),
        (&shows, warned, [Kept, Kept]),
    ] {
        let after = [true, false].map(|mariadb| WarningsAfter::of(plan, &outcome, mariadb));
        assert_eq!(after, mariadb_and_mysql, "{plan:?}");
    }
}

#[test]
fn losing_a_connection_loses_only_what_was_on_it() {
    let mut leftovers = Leftovers::default();
    let insert = Plan { insert_id: InsertId::Generates, ..Plan::default() };
    leftovers.generates_all_ids = true;
    leftovers.record(&insert, &ok(1, 7), Side::Primary);
    leftovers.record_warnings(WarningsAfter::New, Side::Replica);
    leftovers.lose(Side::Primary);
    assert_eq!((leftovers.insert_id, leftovers.is_on(Side::Primary)), (7, false));
    assert!(leftovers.is_on(Side::Replica));
    leftovers.lose(Side::Replica);
    assert!(!leftovers.is_on(Side::Replica));
}

#[test]
fn a_recalled_value_keeps_its_columns_name() {
    let sql = b"SELECT ROW_COUNT(), FOUND_ROWS() n";
    let recalls = vec![
        Recall { what: Recalled::RowCount, span: 7..18 },
        Recall { what: Recalled::FoundRows, span: 20..32 },
    ];
    let plan = Plan { unnamed_items: vec![recalls[0].span.clone()], recalls, ..Plan::default() };
    let mut leftovers = Leftovers::default();
    leftovers.record(&Plan::default(), &rows(4), Side::Primary);
    assert_eq!(
        String::from_utf8(leftovers.fill_in(sql, &plan, Some(1))).unwrap(),
        "SELECT IF(TRUE, -1, ROW_COUNT()) AS `ROW_COUNT()`, IF(TRUE, 4, FOUND_ROWS()) n"
    );
}

#[test]
fn prepared_texts_are_followed_up_to_a_size() {
    let text = vec![b' '; 9 << 20];
    let other = Effect::Prepare { name: b"q"[..].into(), text: Some(text[..].into()) };
    let holds = holding([prepare(Some(&text)), other]);
    assert!(matches!(holds.executes(b"p"), Executes::Statement(_)));
    assert!(matches!(holds.executes(b"q"), Executes::Anything));
}

#[test]
fn writes_to_very_many_tables_stand_for_all() {
    let mut all = WriteSet::default();
    (0..4096).for_each(|n| all.insert(&sql::Table::new("shop", &format!("t{n}"))));
    assert!(!all.covers(&writes(&["a"])));
    all.extend(&writes(&["b"]));
    assert!(all.everything && all.covers(&writes(&["a"])));
}

#[test]
fn a_full_map_of_logins_keeps_the_newer_ones() {
    use super::admission::{MOST_LOGINS, make_room};
    let mut logins = foldhash::HashMap::default();
    for time in 0..3 * MOST_LOGINS {
        make_room(&mut logins, |&checked| checked);
        logins.insert(time, time);
        assert!(logins.len() <= MOST_LOGINS);
        assert!(logins.contains_key(&time.saturating_sub(MOST_LOGINS / 4)));
    }
}

#[test]
fn a_reply_with_many_warnings_is_too_large_to_repeat() {
    use super::leftovers::SavedWarnings;
    use super::memo::{Asker, Memo, Remembered};
    let capabilities = crate::wire::Capabilities::empty();
    let profile = Profile { user: 0, capabilities, mariadb_capabilities: 0, encrypted: false };
    let (memo, asker) = (Memo::default(), Asker { profile, settings: settings() });
    for (command, count, kept) in [(b"few", 3, true), (b"lot", 1000, false)] {
        let mut saved = SavedWarnings::default();
        saved.shown.rows = vec![vec![Some(vec![b'x'; 100])]; count];
        let (reply, warnings) = (Box::default(), Some(saved.into()));
        let entry = Remembered { reply, settings_after: settings(), warnings };
        memo.insert(1, asker.clone(), command, entry);
        assert_eq!(memo.get(1, &asker, command).is_some(), kept);
    }
}
