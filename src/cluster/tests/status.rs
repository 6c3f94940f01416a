use super::*;
use crate::cluster::replication::{self, Applied, Source, Unfit};
use crate::wire::Rows;

const MYSQL: &str = "Source_Log_File=log.9 Read_Source_Log_Pos=999 Relay_Log_File=relay.7 \
    Relay_Source_Log_File=log.2 Replica_IO_Running=Yes Replica_SQL_Running=Yes Replicate_Do_DB= \
    Replicate_Wild_Ignore_Table= Exec_Source_Log_Pos=50 Source_Server_Id=1 Source_UUID=u \
    Retrieved_Gtid_Set=u:1-9 Executed_Gtid_Set=u:1-5";
const MARIADB: &str = "Master_Log_File=log.9 Read_Master_Log_Pos=999 Relay_Log_File=relay.7 \
    Relay_Master_Log_File=log.2 Slave_IO_Running=Yes Slave_SQL_Running=Yes Replicate_Do_DB= \
    Replicate_Wild_Ignore_Table= Exec_Master_Log_Pos=50 Master_Server_Id=1 Using_Gtid=Slave_Pos \
    Gtid_IO_Pos=0-1-9 Gtid_Slave_Pos=0-1-5";

/// One row, from `name=value` words.
fn row(text: &str) -> Rows {
    let mut rows = Rows::default();
    rows.rows.push(Vec::new());
    for (name, value) in text.split_whitespace().map(|word| word.split_once('=').unwrap()) {
        rows.names.push(name.into());
        rows.rows[0].push(Some(value.into()));
    }
    rows
}

fn applied(text: &str) -> Result<Applied, Unfit> {
    let uuid = if text.contains("UUID") { "u" } else { "" };
    replication::applied(&row(text), &Source { server_id: "1".into(), uuid: uuid.into() })
}

fn old_mysql() -> String {
    MYSQL.replace("Source_", "Master_").replace("Replica_", "Slave_")
}

/// The one verdict on each kind of server's row, after these replacements.
#[track_caller]
fn receiving(changes: &[(&str, &str)]) -> Result<bool, Unfit> {
    let [first, rest @ ..] = [MYSQL.into(), old_mysql(), MARIADB.into()].map(|text| {
        let changed = changes.iter().fold(text, |text, (from, to)| text.replace(from, to));
        applied(&changed).map(|applied| applied.receiving)
    });
    assert!(rest.iter().all(|other| *other == first), "{first:?} {rest:?}");
    first
}

#[test]
fn the_position_is_what_was_applied_and_not_what_was_received() {
    for (text, gtids) in [
        (MYSQL, set("u:1-5")),
        (&old_mysql(), set("u:1-5")),
        (MARIADB, domains("0-1-5")),
        (&MARIADB.replace("=Slave_Pos", "=No"), Gtids::Off),
    ] {
        let position = position("log.2", 50, gtids);
        assert_eq!(applied(text), Ok(Applied { position, receiving: true }), "{text}");
    }
}

#[test]
fn stopped_threads_are_told_apart() {
    assert_eq!(receiving(&[("SQL_Running=Yes", "SQL_Running=No")]), Err(Unfit::NotApplying));
    assert_eq!(receiving(&[("IO_Running=Yes", "IO_Running=No")]), Ok(false));
    assert_eq!(receiving(&[("IO_Running=Yes", "IO_Running=Connecting")]), Ok(false));
}

#[test]
fn any_filter_is_named() {
    let name = "Replicate_Wild_Ignore_Table";
    assert_eq!(receiving(&[("_Table=", "_Table=a.%")]), Err(Unfit::Filtered(name.into())));
}

#[test]
fn the_source_must_be_the_primary() {
    assert_eq!(receiving(&[("Id=1", "Id=2")]), Err(Unfit::OtherSource));
    assert_eq!(applied(&MYSQL.replace("UUID=u", "UUID=v")), Err(Unfit::OtherSource));
    let unconnected = [("Id=1", "Id=0"), ("IO_Running=Yes", "IO_Running=Connecting")];
    assert_eq!(receiving(&unconnected), Err(Unfit::NotReceiving));
}

#[test]
fn there_must_be_exactly_one_source() {
    let (mut rows, source) = (row(MYSQL), Source { server_id: "1".into(), uuid: "u".into() });
    rows.rows.push(rows.rows[0].clone());
    assert_eq!(replication::applied(&rows, &source), Err(Unfit::SeveralSources));
    rows.rows.clear();
    assert_eq!(replication::applied(&rows, &source), Err(Unfit::NotReplicating));
}

#[test]
fn the_primary_must_log_everything() {
    let sample = |rows: Rows| replication::primary_position(&rows, set("u:1"));
    let status = "File=log.3 Position=7 Binlog_Do_DB= Binlog_Ignore_DB=";
    assert_eq!(sample(row(status)), Ok(position("log.3", 7, set("u:1"))));
    for filter in ["Do_DB=", "Ignore_DB="] {
        let unfit = sample(row(&status.replace(filter, &format!("{filter}shop")))).unwrap_err();
        assert!(unfit.to_string().contains("filters its binary log"), "{unfit}");
    }
    let unfit = sample(Rows::default()).unwrap_err();
    assert!(unfit.to_string().contains("keeps no binary log"), "{unfit}");
}
