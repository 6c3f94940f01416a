//! A statement to send as text or prepared, with parameters of any type.

use std::fmt;

use mysql_common::io::BufMutExt;

use crate::raw::{Caps, Client, Expect, com};

#[derive(Clone)]
pub struct Ask {
    pub sql: Vec<u8>,
    /// `None` for the text protocol.
    values: Option<Vec<Value>>,
}

#[derive(Debug, Clone)]
pub enum Value {
    Int(i64),
    Unsigned(u64),
    Double(f64),
    Text(String),
    Blob(Vec<u8>),
    /// Year, month and day.
    Date(u16, u8, u8),
    Null,
}

pub struct Answer {
    /// Such as `empty`, `error 1054`, or `1,a;2,b` for two rows.
    pub text: String,
    pub packets: Vec<Vec<u8>>,
}

pub fn text(sql: impl AsRef<[u8]>) -> Ask {
    Ask { sql: sql.as_ref().into(), values: None }
}

pub fn prepared(sql: &str, values: &[Value]) -> Ask {
    Ask { sql: sql.into(), values: Some(values.into()) }
}

/// `key` is SQL.
pub fn lookup(table: &str, key: &str) -> Ask {
    text(format!("SELECT 1 FROM {table} WHERE k = {key}"))
}

impl Ask {
    pub fn hinted(&self, hint: &str) -> Self {
        let sql = [format!("/* sluice: {hint} */ ").as_bytes(), &self.sql].concat();
        Self { sql, values: self.values.clone() }
    }

    pub fn strict(&self) -> Self {
        self.hinted("consistency=strict")
    }

    pub fn eventual(&self) -> Self {
        self.hinted("consistency=eventual")
    }

    pub fn send(&self, client: &mut Client) -> Answer {
        let reply = match &self.values {
            None => client.command(&client.query_payload(&self.sql)),
            Some(values) => {
                let id = client.prepare(str::from_utf8(&self.sql).unwrap());
                let reply = client.ask(&execution(client, id, values), Expect::BinaryResults);
                client.close(id);
                reply
            }
        };
        Answer { text: reply.text, packets: reply.packets }
    }
}

impl fmt::Display for Ask {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", String::from_utf8_lossy(&self.sql))?;
        self.values.iter().try_for_each(|values| write!(out, " with {values:?}"))
    }
}

fn execution(client: &Client, id: u32, values: &[Value]) -> Vec<u8> {
    let mut out = [&[com::EXECUTE][..], &id.to_le_bytes(), &[0, 1, 0, 0, 0]].concat();
    if values.is_empty() {
        return out;
    }
    let named = client.caps.contains(Caps::CLIENT_QUERY_ATTRIBUTES);
    out.extend(named.then_some(values.len() as u8));
    let (mut nulls, mut types, mut data) = (vec![0; values.len().div_ceil(8)], vec![1], vec![]);
    let counted = |bytes: &[u8]| {
        let mut out = Vec::new();
        out.put_lenenc_str(bytes);
        out
    };
    for (at, value) in values.iter().enumerate() {
        let (kind, bytes) = match value {
            Value::Int(number) => ([8, 0], number.to_le_bytes().into()),
            Value::Unsigned(number) => ([8, 0x80], number.to_le_bytes().into()),
            Value::Double(number) => ([5, 0], number.to_le_bytes().into()),
            Value::Text(text) => ([0xfd, 0], counted(text.as_bytes())),
            Value::Blob(bytes) => ([0xfc, 0], counted(bytes)),
            Value::Date(year, month, day) => {
                ([12, 0], counted(&[year.to_le_bytes(), [*month, *day]].concat()))
            }
            Value::Null => ([6, 0], Vec::new()),
        };
        nulls[at / 8] |= u8::from(matches!(value, Value::Null)) << (at % 8);
        types.extend(kind.into_iter().chain(named.then_some(0)));
        data.extend(bytes);
    }
    [out, nulls, types, data].concat()
}
