//! One client connection, which executes the commands of a schedule.

use std::collections::HashMap;

use super::schedule::{Command, LoginOptions};
use crate::raw::{Caps, Client, Expect, Int, Login, Long, Null, Reply, Text, com};

struct Statement {
    id: u32,
    parameter_count: usize,
    last_value: String,
}

pub struct Session {
    pub client: Client,
    statements: HashMap<usize, Statement>,
    /// Replaces `'xid'`, so that a session never reuses the XA id of one that is still closing.
    xid_literal: String,
}

impl Session {
    pub fn connect(
        port: u16,
        options: LoginOptions,
        capabilities: Caps,
        session_number: u64,
    ) -> (Self, Reply) {
        let (client, reply) = build_login(options).with(capabilities).attempt(port);
        let xid_literal = format!("'xid{session_number}'");
        (Self { client, statements: HashMap::new(), xid_literal }, reply)
    }

    /// Returns the replies to `command`, which the model has allowed.
    pub fn execute_command(&mut self, command: &Command) -> Vec<Reply> {
        let client = &mut self.client;
        let reply = match command {
            Command::Query(sql) => client.query(&sql.replace("'xid'", &self.xid_literal)),
            Command::Binary(sql) => return self.execute_once(sql),
            Command::Prepare { slot, sql } => self.prepare_statement(*slot, sql),
            Command::Execute { slot, value, opens_cursor } => {
                self.statements.get_mut(slot).unwrap().last_value = value.clone();
                self.execute_statement(*slot, true, *opens_cursor)
            }
            Command::ExecuteUntyped { slot } => self.execute_statement(*slot, false, false),
            Command::Fetch { slot, row_count } => {
                let id = self.statements[slot].id.to_le_bytes();
                let payload = [&[com::FETCH][..], &id, &row_count.to_le_bytes()].concat();
                // Rows are compared as packets, so no column needs to be decoded.
                client.ask(&payload, Expect::Fetched(0))
            }
            Command::ResetStatement { slot } => client.reset_statement(self.statements[slot].id),
            Command::Close { slot } => {
                self.close_statement(*slot);
                return Vec::new();
            }
            Command::Ping => client.command(&[com::PING]),
            Command::Reset => {
                self.statements.clear();
                client.command(&[com::RESET])
            }
            Command::ChangeUser(options) => {
                self.statements.clear();
                client.change_user(build_login(*options))
            }
            Command::InitDb(schema) => {
                client.command(&[&[com::INIT_DB], schema.as_bytes()].concat())
            }
            Command::FieldList(table) => {
                client.ask(&[&[com::FIELD_LIST], table.as_bytes(), &[0]].concat(), Expect::Fields)
            }
            Command::MultiStatements(is_enabled) => {
                client.ask(&[com::SET_OPTION, u8::from(!is_enabled), 0], Expect::Fetched(0))
            }
            _ => unreachable!("{command:?} is not a command of one connection"),
        };
        vec![reply]
    }

    fn execute_once(&mut self, sql: &str) -> Vec<Reply> {
        const SLOT: usize = usize::MAX;
        let mut replies = vec![self.prepare_statement(SLOT, sql)];
        if !replies[0].failed() {
            replies.push(self.execute_statement(SLOT, true, false));
            self.close_statement(SLOT);
        }
        replies
    }

    fn prepare_statement(&mut self, slot: usize, sql: &str) -> Reply {
        self.close_statement(slot);
        let reply = self.client.try_prepare(sql);
        if !reply.failed() {
            let (id, parameter_count) = (reply.statement, sql.matches('?').count());
            self.statements.insert(slot, Statement { id, parameter_count, last_value: "2".into() });
        }
        reply
    }

    fn close_statement(&mut self, slot: usize) {
        if let Some(statement) = self.statements.remove(&slot) {
            self.client.close(statement.id);
        }
    }

    fn execute_statement(&mut self, slot: usize, sends_types: bool, opens_cursor: bool) -> Reply {
        let Some(statement) = self.statements.get(&slot) else {
            return Reply { text: format!("no statement in slot {slot}"), ..Reply::default() };
        };
        let parameter = match &*statement.last_value {
            "null" => Null,
            "long_data" => {
                for index in 0..statement.parameter_count {
                    self.client.send_long_data(statement.id, index as u8, "3");
                }
                Long
            }
            value => value.parse().map_or(Text(value), Int),
        };
        let parameters = vec![parameter; statement.parameter_count];
        let payload =
            self.client.execute_payload(statement.id, &parameters, sends_types, opens_cursor);
        self.client.ask(&payload, Expect::BinaryResults)
    }
}

fn build_login(LoginOptions { account, schema, collation }: LoginOptions) -> Login {
    Login { schema, collation, ..Login::of(account.user, account.password) }
}
