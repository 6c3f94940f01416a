//! The commands of binary prepared statements.

use mysql_common::io::BufMutExt;

use super::reply::Reply;
use super::{Caps, Client, Expect, com};

#[derive(Debug, Clone, Copy)]
pub enum Param<'a> {
    Int(i64),
    Double(f64),
    Text(&'a str),
    Null,
    /// Sent beforehand, as long data.
    Long,
}

impl Client {
    pub fn try_prepare(&mut self, sql: &str) -> Reply {
        self.ask(&[&[com::PREPARE], sql.as_bytes()].concat(), Expect::Prepared)
    }

    #[track_caller]
    pub fn prepare(&mut self, sql: &str) -> u32 {
        let reply = self.try_prepare(sql);
        assert!(!reply.failed(), "{sql}: {reply}");
        reply.statement
    }

    pub fn execute_payload(&self, id: u32, params: &[Param], typed: bool, cursor: bool) -> Vec<u8> {
        let mut out = about(com::EXECUTE, id, &[cursor.into(), 1, 0, 0, 0]);
        if params.is_empty() {
            return out;
        }
        let named = self.caps.contains(Caps::CLIENT_QUERY_ATTRIBUTES);
        out.extend(named.then_some(params.len() as u8));
        let (mut nulls, mut types, mut values) =
            (vec![0; params.len().div_ceil(8)], vec![], vec![]);
        for (at, param) in params.iter().enumerate() {
            match param {
                Param::Int(number) => values.extend(number.to_le_bytes()),
                Param::Double(number) => values.extend(number.to_le_bytes()),
                Param::Text(text) => values.put_lenenc_str(text.as_bytes()),
                Param::Null => nulls[at / 8] |= 1 << (at % 8),
                Param::Long => {}
            }
            types.extend(match param {
                Param::Int(_) => [8, 0],
                Param::Double(_) => [5, 0],
                _ => [0xfe, 0],
            });
            types.extend(named.then_some(0));
        }
        [out, nulls, vec![typed.into()], if typed { types } else { vec![] }, values].concat()
    }

    pub fn execute(&mut self, id: u32, params: &[Param]) -> Reply {
        self.ask(&self.execute_payload(id, params, true, false), Expect::BinaryResults)
    }

    /// Relies on the types of an earlier execution.
    pub fn execute_untyped(&mut self, id: u32, params: &[Param]) -> Reply {
        self.ask(&self.execute_payload(id, params, false, false), Expect::BinaryResults)
    }

    pub fn open_cursor(&mut self, id: u32, params: &[Param]) -> Reply {
        self.ask(&self.execute_payload(id, params, true, true), Expect::BinaryResults)
    }

    /// From a cursor over one `INT` column.
    pub fn fetch(&mut self, id: u32, rows: u32) -> Reply {
        self.ask(&about(com::FETCH, id, &rows.to_le_bytes()), Expect::Fetched(1))
    }

    pub fn send_long_data(&mut self, id: u32, param: u8, data: &str) {
        self.send(&about(com::LONG_DATA, id, &[&[param, 0], data.as_bytes()].concat()));
    }

    pub fn reset_statement(&mut self, id: u32) -> Reply {
        self.command(&about(com::RESET_STATEMENT, id, &[]))
    }

    pub fn close(&mut self, id: u32) {
        self.send(&about(com::CLOSE, id, &[]));
    }

    /// Prepares, executes and closes.
    pub fn query_prepared(&mut self, sql: &str, params: &[Param]) -> Reply {
        let prepared = self.try_prepare(sql);
        if prepared.failed() {
            return prepared;
        }
        self.send(&self.execute_payload(prepared.statement, params, true, false));
        let reply = self.read(sql, Expect::BinaryResults);
        self.close(prepared.statement);
        reply
    }
}

fn about(command: u8, id: u32, rest: &[u8]) -> Vec<u8> {
    [&[command][..], &id.to_le_bytes(), rest].concat()
}
