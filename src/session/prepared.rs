//! Binary prepared statements. A client's ids are its own: each execution is routed like text,
//! and the statement is prepared again on whichever connection that leads to.

use std::sync::Arc;

use foldhash::HashMap;

use super::leftovers::WarningsAfter;
use super::long_data::{LongData, Room};
use super::patience::{Patience, Setback};
use super::relay::{Broken, Tail};
use super::request::{Body, Execution, Request};
use super::{End, Session, Side};
use crate::cluster::PRIMARY_PATIENCE;
use crate::net::{Answer, LinkError, Packet};
use crate::pool::{PoolError, StatementKey};
use crate::sql::Plan;
use crate::wire::packet::HEADER;
use crate::wire::{self, Expect, Outcome, ServerError, Status, code, command};

/// MariaDB's name for the statement prepared last.
const LAST_PREPARED: u32 = u32::MAX;

#[derive(Default)]
pub struct PreparedStatements {
    by_id: HashMap<u32, Statement>,
    last_id: u32,
    /// For each statement that has an open cursor, its id on the primary connection.
    cursors: HashMap<u32, u32>,
    /// Over all statements. Each is kept within the [`allowance`].
    text_bytes: usize,
    long_data_bytes: usize,
}

struct Statement {
    key: Arc<StatementKey>,
    parameters: u16,
    types: Vec<[u8; 2]>,
    long_data: LongData,
}

impl PreparedStatements {
    pub fn has_cursors(&self) -> bool {
        !self.cursors.is_empty()
    }

    /// What is left after a reset: no statements, and no id used twice.
    pub fn cleared(&self) -> Self {
        Self { last_id: self.last_id, ..Self::default() }
    }

    fn find(&mut self, payload: &[u8], caller: &str) -> Result<(u32, &mut Statement), ServerError> {
        let given = command::statement_id(payload)?;
        let id = if given == LAST_PREPARED { self.last_id } else { given };
        let unknown = || {
            let message = format!("Unknown prepared statement handler ({given}) given to {caller}");
            ServerError::new(code::UNKNOWN_STATEMENT, message)
        };
        Ok((id, self.by_id.get_mut(&id).ok_or_else(unknown)?))
    }

    fn next_id(&mut self) -> u32 {
        loop {
            self.last_id = self.last_id % (LAST_PREPARED - 1) + 1;
            if !self.by_id.contains_key(&self.last_id) {
                return self.last_id;
            }
        }
    }
}

impl Session {
    pub(super) async fn prepare(&mut self, payload: Vec<u8>, next: u8) -> Result<(), End> {
        if self.unlearnt {
            self.settle(Side::Primary).await?;
        }
        let view = self.worker.view();
        let id = self.prepared.next_id();
        let limit = view.primary.max_prepared_statements;
        if self.prepared.by_id.len() >= limit {
            return self.refuse(next, create_limit_error(limit)).await;
        }
        let most_bytes = allowance(view.primary.max_allowed_packet);
        if self.prepared.text_bytes + payload.len() > most_bytes {
            let message =
                format!("Can't keep more than {most_bytes} bytes of statements for one client");
            return self.refuse(next, ServerError::new(code::TOO_MANY_STATEMENTS, message)).await;
        }
        let key = StatementKey::new(&payload[1..], self.settings.clone());
        // Preparing runs nothing, so only what it does to the warnings matters.
        let executed_plan = self.analyze(&key.sql, &key.settings, &view).0;
        let uses_tables = executed_plan.uses_tables && !executed_plan.only_functions_use_tables;
        let plan = Plan { uses_tables, ..Plan::default() };
        let mariadb = view.primary.dialect.mariadb;
        // A temporary table or a user variable could give this session other columns.
        let repeatable = self.holds.is_empty();
        let (mut reply, outcome);
        if let Some(remembered) = repeatable.then(|| self.recall_reply(&view, &payload)).flatten() {
            (reply, outcome) = self.renumber(&remembered.reply, Expect::Prepared, next)?;
            wire::set_status_of_eofs(&mut reply, self.status);
            self.repeat_warnings(None, WarningsAfter::of(&plan, &outcome, mariadb));
        } else {
            let mut request = Request::new(payload, next, Body::Other(Expect::Prepared));
            let Some(answer) = self.prepare_on_primary(&mut request, &plan, &key).await? else {
                return Ok(());
            };
            (reply, outcome) = self.renumber(&answer.bytes, Expect::Prepared, next)?;
            self.record_warnings(WarningsAfter::of(&plan, &outcome, mariadb), Side::Primary);
            if outcome.error.is_some() {
                self.leftovers.set_row_count(-1);
            }
            if repeatable && !outcome.left_warnings() {
                self.remember_reply(
                    &view,
                    self.asker(),
                    &request.payload,
                    answer.bytes.into(),
                    false,
                );
            }
            self.dismiss_stand_in().await?;
        }
        if let Some(prepared) = outcome.prepared.filter(|_| outcome.error.is_none()) {
            command::set_statement_id(&mut reply[HEADER..], id);
            self.prepared.text_bytes += key.sql.len();
            let (parameters, long_data) = (prepared.parameters, LongData::default());
            self.prepared
                .by_id
                .insert(id, Statement { key, parameters, types: Vec::new(), long_data });
        }
        Ok(self.client.write(&reply).await?)
    }

    /// `None` if the client has been refused.
    async fn prepare_on_primary(
        &mut self,
        request: &mut Request,
        plan: &Plan,
        key: &Arc<StatementKey>,
    ) -> Result<Option<Answer>, End> {
        let (worker, mut patience) = (self.worker.clone(), Patience::default());
        loop {
            let setback = match self.ready_primary(request, plan, &mut patience).await? {
                Ok(()) if self.handle.is_interrupted() => PoolError::Interrupted.into(),
                Ok(()) => {
                    let grace = if patience.has_rerun { PRIMARY_PATIENCE } else { self.grace() };
                    let sent_at = worker.cluster().now();
                    let connection =
                        self.connections[Side::Primary as usize].as_mut().ok_or(End::Closed)?;
                    let (server, epoch) = connection.peer();
                    // It can wait for a metadata lock, so `KILL` must reach its thread.
                    self.handle.start_on(server, epoch, connection.thread());
                    let result = (worker.cluster())
                        .unless_lost((server, epoch), grace, connection.prepare(key))
                        .await;
                    connection.spoiled |= self.handle.finish();
                    match result.and_then(check_for_disconnect) {
                        Ok(answer)
                            if answer.outcome.error == Some(code::TOO_MANY_STATEMENTS)
                                && connection.may_reclaim_statements(sent_at) =>
                        {
                            retry_after_purge(connection.facts.max_prepared_statements)
                        }
                        Ok(answer) => return Ok(Some(answer)),
                        Err(error) if self.may_rerun_read(Side::Primary, &error).await => {
                            self.start_over(error, &mut patience)?
                        }
                        Err(error) => return Err(End::ServerLost(error)),
                    }
                }
                Err(setback) => setback,
            };
            self.dismiss_stand_in().await?;
            if !self.wait_or_refuse(setback, &mut patience, request.next).await? {
                return Ok(None);
            }
        }
    }

    /// The request for a `COM_STMT_EXECUTE`.
    pub(super) fn execution(&mut self, packet: Packet) -> Result<Request, ServerError> {
        let Packet { mut payload, next, .. } = packet;
        let (id, statement) = self.prepared.find(&payload, "mysqld_stmt_execute")?;
        let (freed, long_data) = (statement.long_data.bytes(), statement.long_data.take()?);
        let (count, capabilities) = (statement.parameters, self.profile.capabilities);
        let bound = command::bind_types(&mut payload, count, capabilities, &mut statement.types);
        let (key, wants_cursor) = (statement.key.clone(), command::wants_cursor(&payload));
        let types = statement.types.clone();
        self.prepared.long_data_bytes -= freed;
        let message = "Incorrect arguments to mysqld_stmt_execute";
        bound.map_err(|_| ServerError::new(code::WRONG_ARGUMENTS, message))?;
        self.close_cursor(id);
        Ok(Request::new(
            payload,
            next,
            Body::Execute(Execution { id, key, types, long_data, wants_cursor }),
        ))
    }

    /// Keeps a server's statement from other sessions if this execution has left state in it.
    pub(super) fn after_execution(&mut self, request: &Request, outcome: &Outcome, side: Side) {
        let Some(execution) = request.execution() else { return };
        let Some(connection) = &mut self.connections[side as usize] else { return };
        // MySQL mishandles a plain execution of a statement that has had a cursor.
        let is_used_up =
            execution.wants_cursor || outcome.error.is_some() && !execution.long_data.is_empty();
        if is_used_up && let Some(server_id) = connection.withdraw_statement(&execution.key) {
            if execution.wants_cursor && has_cursor(outcome) {
                self.prepared.cursors.insert(execution.id, server_id);
            } else {
                connection.close_statement(server_id);
            }
        }
    }

    pub(super) fn keep_long_data(&mut self, payload: &[u8]) {
        let longest_value = self.worker.view().primary.max_allowed_packet;
        let free_bytes = allowance(longest_value).saturating_sub(self.prepared.long_data_bytes);
        let Ok((_, statement)) = self.prepared.find(payload, "") else { return };
        let (parameters, before) = (statement.parameters, statement.long_data.bytes());
        statement.long_data.add(&payload[5..], Room { parameters, longest_value, free_bytes });
        let after = statement.long_data.bytes();
        self.prepared.long_data_bytes = self.prepared.long_data_bytes - before + after;
    }

    pub(super) async fn fetch(&mut self, mut payload: Vec<u8>, next: u8) -> Result<(), End> {
        let id = match self.prepared.find(&payload, "mysqld_stmt_fetch") {
            Ok((id, _)) => id,
            Err(error) => return self.refuse(next, error).await,
        };
        let (Some(&server_id), Some(connection)) =
            (self.prepared.cursors.get(&id), &mut self.connections[Side::Primary as usize])
        else {
            let message = format!("The statement ({id}) has no open cursor.");
            return self.refuse(next, ServerError::new(code::NO_OPEN_CURSOR, message)).await;
        };
        command::set_statement_id(&mut payload, server_id);
        connection.link.queue(&payload);
        let tail = match self.exchange(Side::Primary, Expect::Rows, next, PRIMARY_PATIENCE, 0).await
        {
            Ok(tail) => tail,
            Err(Broken::Unanswered(error)) => return Err(End::ServerLost(error)),
            Err(Broken::End(end)) => return Err(end),
        };
        if !has_cursor(&tail.outcome) {
            self.close_cursor(id);
        }
        self.leftovers.set_row_count(-1);
        self.send_tail(Side::Primary, &tail).await
    }

    pub(super) async fn reset_statement(&mut self, payload: &[u8], next: u8) -> Result<(), End> {
        match self.prepared.find(payload, "mysqld_stmt_reset") {
            Ok((id, statement)) => {
                let freed = std::mem::take(&mut statement.long_data).bytes();
                self.prepared.long_data_bytes -= freed;
                self.close_cursor_now(id).await?;
                self.leftovers.set_row_count(0);
                self.send(next, &wire::ok(self.status)).await
            }
            Err(error) => self.refuse(next, error).await,
        }
    }

    pub(super) async fn close_statement(&mut self, payload: &[u8]) -> Result<(), End> {
        if let Ok((id, _)) = self.prepared.find(payload, "")
            && let Some(closed) = self.prepared.by_id.remove(&id)
        {
            self.prepared.text_bytes -= closed.key.sql.len();
            self.prepared.long_data_bytes -= closed.long_data.bytes();
            self.close_cursor_now(id).await?;
        }
        Ok(())
    }

    /// Returns whether there was one. The server is told with the next write.
    fn close_cursor(&mut self, id: u32) -> bool {
        let open = self.prepared.cursors.remove(&id).zip(self.connection(Side::Primary));
        open.map(|(server_id, connection)| connection.close_statement(server_id)).is_some()
    }

    async fn close_cursor_now(&mut self, id: u32) -> Result<(), LinkError> {
        if self.close_cursor(id)
            && let Some(connection) = self.connection(Side::Primary)
        {
            connection.link.flush().await?;
        }
        Ok(())
    }
}

/// Treats a response that only says that the server is closing the connection as a failure.
fn check_for_disconnect(answer: Answer) -> Result<Answer, LinkError> {
    match (Tail { outcome: answer.outcome, length: 0, is_whole: true }).into_response() {
        Err(Broken::Unanswered(error)) => Err(error),
        _ => Ok(answer),
    }
}

/// The server's error 1461, for a `max_prepared_stmt_count` of `limit`.
fn create_limit_error(limit: usize) -> ServerError {
    let message = format!(
        "Can't create more than max_prepared_stmt_count statements (current value: {limit})"
    );
    ServerError::new(code::TOO_MANY_STATEMENTS, message)
}

/// Has a command that got error 1461 run again, while other connections close cached statements.
pub(super) fn retry_after_purge(limit: usize) -> Setback {
    Setback { error: create_limit_error(limit), may_pass: true }
}

fn has_cursor(outcome: &Outcome) -> bool {
    let flags = Status::SERVER_STATUS_CURSOR_EXISTS | Status::SERVER_STATUS_LAST_ROW_SENT;
    outcome.error.is_none()
        && outcome
            .status
            .is_some_and(|status| status & flags == Status::SERVER_STATUS_CURSOR_EXISTS)
}

/// The bytes of statements' texts that are kept for one client, and the bytes of long data.
fn allowance(max_allowed_packet: usize) -> usize {
    max_allowed_packet.saturating_mul(4).max(256 << 20)
}
