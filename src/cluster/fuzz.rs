//! Positions, each piece a server's status as `name=value` lines.

use super::position::{Gtids, Position};
use super::replication::{self, Source};
use crate::fuzzing::{Target, input};
use crate::wire::Rows;

pub const POSITIONS: Target = Target {
    check,
    samples,
    words: b": - , . :tag :1-5 0-1-9 18446744073709551615 4294967296 Yes No \nReplicate_Do_DB=",
};

fn check(_: [u8; 2], pieces: &[&[u8]]) -> bool {
    let positions: Vec<_> = pieces.iter().take(3).filter_map(|piece| position(piece)).collect();
    for a in &positions {
        assert!(a.has_reached(a) || a.file.is_none());
        assert!(a.gtids.includes(&a.gtids) || a.gtids == Gtids::Off);
        for b in &positions {
            compare(a, b);
            for c in &positions {
                assert!(!(a.is_beyond(b) && b.is_beyond(c)) || a.is_beyond(c));
                let by_way_of_b = a.gtids.includes(&b.gtids) && b.gtids.includes(&c.gtids);
                assert!(!by_way_of_b || a.gtids.includes(&c.gtids));
            }
        }
    }
    positions.len() == pieces.len()
}

fn position(status: &[u8]) -> Option<Position> {
    let mut rows = Rows::default();
    let fields = status.split(|&byte| byte == b'\n').filter_map(|line| {
        let (name, value) = line.split_at(memchr::memchr(b'=', line)?);
        Some((String::from_utf8_lossy(name).into_owned(), Some(value[1..].to_vec())))
    });
    let row;
    (rows.names, row) = fields.unzip();
    rows.rows.push(row);
    let primary = Source { server_id: "1".into(), uuid: String::new() };
    let position = replication::position(&rows, &primary);
    if let Ok(applied) = replication::applied(&rows, &primary) {
        assert_eq!(Some(applied.position), position);
        assert_eq!(applied.receiving, replication::connected_source(&rows).is_some());
    }
    let gtids = rows.field(&["Executed_Gtid_Set"]).and_then(Gtids::parse_set).unwrap_or_default();
    position.or(replication::primary_position(&rows, gtids).ok())
}

/// A server has reached a sample only if its files say so, or if it lacks no transaction of it.
fn compare(own: &Position, sample: &Position) {
    assert!(!(own.is_beyond(sample) && sample.is_beyond(own)));
    let files = own.file.as_ref().zip(sample.file.as_ref());
    if !own.has_reached(sample) || files.is_some_and(|(own, sample)| own >= sample) {
        return;
    }
    let (Gtids::Set(own), Gtids::Set(wanted)) = (&own.gtids, &sample.gtids) else {
        panic!("nothing shows that {own:?} has reached {sample:?}");
    };
    for (source, ranges) in wanted {
        let own = &own[source];
        // A hole would begin at the start of a wanted range, or just after one that it has.
        let after_own = own.iter().map(|range| range.end().saturating_add(1));
        for id in ranges.iter().map(|range| *range.start()).chain(after_own) {
            let is_wanted = ranges.iter().any(|range| range.contains(&id));
            assert!(!is_wanted || own.iter().any(|range| range.contains(&id)), "{id} is missing");
        }
    }
}

fn samples() -> Vec<Vec<u8>> {
    let mysql = |file: &str, set: &str| {
        format!(
            "Source_Server_Id=1\nReplica_IO_Running=Yes\nReplica_SQL_Running=Yes\n\
             Relay_Source_Log_File={file}\nExec_Source_Log_Pos=50\nExecuted_Gtid_Set={set}"
        )
    };
    let mariadb = |offset: u32, domains: &str| {
        format!(
            "Master_Server_Id=1\nSlave_SQL_Running=Yes\nRelay_Master_Log_File=log.2\n\
             Exec_Master_Log_Pos={offset}\nUsing_Gtid=Slave_Pos\nGtid_Slave_Pos={domains}"
        )
    };
    let primary = "File=log.1000000\nPosition=4\nBinlog_Do_DB=\nExecuted_Gtid_Set=u:2-4:7".into();
    vec![
        input([0, 0], &[mysql("log.999999", "u:1-5:7:tag:1-2, v:3"), primary]),
        input([0, 0], &[mysql("log.1", "u:1-9"), mysql("log.2", "u:1-3:5"), mysql("x.3", "u:5")]),
        input(
            [0, 0],
            &[mariadb(50, "0-1-5,1-1-9"), mariadb(90, "0-1-6,1-1-8"), mariadb(4, "0-1-1")],
        ),
    ]
}
