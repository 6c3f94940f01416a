//! Taking server connections, saving what a session has left on them, and giving them back.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::leftovers::{LOST_INSERT_ID, SavedWarnings, Warnings, WarningsAfter};
use super::{End, SIDES, Session, Side};
use crate::cluster::{PRIMARY, PRIMARY_PATIENCE};
use crate::net::LinkError;
use crate::pool::{Connection, Mark, PoolError, Settings, Want};
use crate::sql::Plan;
use crate::wire::{Malformed, Outcome};

/// How long a server may take over Sluice's own small queries. Giving up on a replica loses little.
pub const REPLICA_PATIENCE: Duration = Duration::from_secs(2);
const SAVE_PATIENCE: Duration = Duration::from_secs(60);

impl Session {
    pub(super) fn connection(&mut self, side: Side) -> Option<&mut Connection> {
        self.connections[side as usize].as_deref_mut()
    }

    pub(super) fn want<'a>(&self, server: usize, settings: Option<&'a Settings>) -> Want<'a> {
        let (profile, collation) = (self.profile, self.login.collation);
        let last = (server == PRIMARY).then(|| self.leftovers.last_mark(self.handle.id));
        Want { server, profile, collation, settings, last, stands_in: false }
    }

    /// How long to wait on a lost primary: not at all, if its connection can be done without.
    pub(super) fn grace(&self) -> Duration {
        if self.is_free() && !self.unlearnt { Duration::ZERO } else { PRIMARY_PATIENCE }
    }

    /// A connection from the pool, which the caller then puts in its place.
    pub(super) async fn borrow(
        &mut self,
        want: Want<'_>,
    ) -> Result<Result<Box<Connection>, PoolError>, End> {
        if let Some(connection) = self.worker.pool.take(&want, self.worker.cluster().now()) {
            return Ok(Ok(connection));
        }
        Box::pin(async {
            // Two sessions must not each wait for the connection on which the other lingers.
            if self.worker.pool.is_full(want.server) {
                self.let_go().await?;
            }
            let mut obtaining = pin!(self.worker.pool.obtain(want));
            Ok(poll_fn(|cx| match self.handle.is_interrupted() {
                true => Poll::Ready(Err(PoolError::Interrupted)),
                false => obtaining.as_mut().poll(cx),
            })
            .await)
        })
        .await
    }

    fn may_release(&self, side: Side) -> bool {
        side == Side::Replica || self.is_free()
    }

    /// The servers of the connections that are kept only for what has not been saved.
    pub(super) fn lingering(&self) -> impl Iterator<Item = usize> {
        (SIDES.into_iter().filter(|&side| self.may_release(side)))
            .filter_map(|side| Some(self.connections[side as usize].as_ref()?.server))
    }

    /// Gives back each connection that has nothing of the session's on it.
    pub(super) fn release_spare(&mut self) {
        for side in SIDES {
            if self.connections[side as usize].is_some()
                && self.may_release(side)
                && !self.leftovers.is_on(side)
                && !(self.unlearnt && side == Side::Primary)
                && let Some(connection) = self.connections[side as usize].take()
            {
                self.worker.pool.give_back(connection, self.worker.cluster().now());
            }
        }
    }

    /// Stops lingering.
    pub(super) async fn let_go(&mut self) -> Result<(), End> {
        for side in SIDES {
            if self.may_release(side) {
                self.settle(side).await?;
            }
        }
        self.release_spare();
        Ok(())
    }

    /// Closes a broken connection. The session goes on only if it had nothing there that matters.
    pub(super) fn lose(&mut self, side: Side, cause: LinkError) -> Result<(), End> {
        self.connections[side as usize] = None;
        self.leftovers.lose(side);
        if side == Side::Primary && (self.unlearnt || !self.is_free()) {
            return Err(End::ServerLost(cause));
        }
        Ok(())
    }

    /// Notes what a statement has left on the connection that ran it.
    pub(super) fn record_leftovers(
        &mut self,
        plan: &Plan,
        outcome: &Outcome,
        side: Side,
        mariadb: bool,
    ) {
        let counted = self.leftovers.record(plan, outcome, side);
        let mark = self.leftovers.found_rows_mark(self.handle.id);
        let last = self.leftovers.last_mark(self.handle.id);
        let insert_id_unknown = side == Side::Primary && self.leftovers.insert_id_on_primary;
        self.record_warnings(WarningsAfter::of(plan, outcome, mariadb), side);
        let Some(connection) = self.connection(side) else { return };
        connection.row_count_of = last;
        if counted {
            connection.found_rows_of = mark;
        } else if connection.found_rows_of != mark {
            connection.found_rows_of = Mark::default();
        }
        if insert_id_unknown {
            connection.insert_id = None;
        }
    }

    pub(super) fn record_warnings(&mut self, after: WarningsAfter, side: Side) {
        self.leftovers.record_warnings(after, side);
        if after != WarningsAfter::Kept
            && let Some(connection) = self.connection(side)
        {
            connection.has_warnings = after == WarningsAfter::New;
        }
    }

    /// Reads all of the session's that is only on this connection, so that it can move.
    pub(super) async fn settle(&mut self, side: Side) -> Result<(), End> {
        let grace = if side == Side::Primary { self.grace() } else { Duration::ZERO };
        self.try_settle(side, grace).await.or_else(|error| self.lose(side, error))
    }

    /// As [`Self::settle`], but the caller decides what a broken connection means.
    pub(super) async fn try_settle(
        &mut self,
        side: Side,
        grace: Duration,
    ) -> Result<(), LinkError> {
        if !(self.leftovers.is_on(side) || self.unlearnt && side == Side::Primary) {
            return Ok(());
        }
        let Some(peer) = self.connection(side).map(|own| own.peer()) else { return Ok(()) };
        let patience = if side == Side::Primary { SAVE_PATIENCE } else { REPLICA_PATIENCE };
        let worker = self.worker.clone();
        Box::pin(async {
            let saving = worker.cluster().unless_lost(peer, grace, self.save(side));
            LinkError::within(patience, saving).await
        })
        .await
    }

    pub(super) async fn save(&mut self, side: Side) -> Result<(), LinkError> {
        let Some(connection) = &mut self.connections[side as usize] else { return Ok(()) };
        connection.verify().await?;
        let (leftovers, holds) = (&mut self.leftovers, &mut self.holds);
        let learn = self.unlearnt && side == Side::Primary;
        let mut shown = None;
        if leftovers.warnings.side() == Some(side) {
            shown = Some(connection.query("SHOW WARNINGS").await?);
        }
        // MySQL warns that FOUND_ROWS() is deprecated, so it is called only when it is needed.
        let found_rows = if leftovers.found_rows_on == Some(side) { "FOUND_ROWS()" } else { "0" };
        let last_gtid = if connection.facts.dialect.mariadb { "@@last_gtid" } else { "0" };
        let fixed = [last_gtid, "@@warning_count", "@@error_count", "LAST_INSERT_ID()", found_rows];
        let mut expressions = Vec::from(fixed.map(String::from));
        if learn {
            let is_mine = |name| format!("(IS_USED_LOCK('{name}') <=> CONNECTION_ID())");
            expressions.extend(holds.locks.iter().map(is_mine));
        }
        let had_schema = connection.settings.schema.is_some();
        let row = connection.read(&expressions, learn).await?;
        let number = |value: &Option<Vec<u8>>| str::from_utf8(value.as_deref()?).ok()?.parse().ok();
        let (last_gtid, numbers) = row.split_first().ok_or(Malformed)?;
        let numbers: Vec<u64> =
            numbers.iter().map(number).collect::<Option<_>>().ok_or(Malformed)?;
        let (&[warning_count, error_count, insert_id, found_rows], locks) =
            numbers.split_first_chunk().ok_or(Malformed)?;

        if let Some(shown) = shown {
            // MySQL's warning about `FOUND_ROWS()` has replaced the counts.
            let (warning_count, error_count) = match leftovers.found_rows_on {
                Some(on) if on == side && !connection.facts.dialect.mariadb => {
                    let is_error = |&row: &usize| shown.text(row, 0) == Some("Error");
                    (shown.rows.len() as u64, (0..shown.rows.len()).filter(is_error).count() as u64)
                }
                _ => (warning_count, error_count),
            };
            leftovers.warnings = match shown.rows.is_empty() && warning_count == 0 {
                true => Warnings::None,
                false => {
                    Warnings::Saved(Arc::new(SavedWarnings { shown, warning_count, error_count }))
                }
            };
        }
        if leftovers.found_rows_on.take_if(|on| *on == side).is_some() {
            leftovers.found_rows = found_rows;
        }
        connection.insert_id = Some(insert_id);
        if side == Side::Primary && std::mem::take(&mut leftovers.insert_id_on_primary) {
            leftovers.insert_id = insert_id;
            leftovers.has_lost_insert_id = insert_id == LOST_INSERT_ID;
        }
        if side == Side::Primary {
            let last_gtid = String::from_utf8_lossy(last_gtid.as_deref().unwrap_or_default());
            leftovers.last_gtid.save(&last_gtid);
            connection.last_gtid = Some(last_gtid.into());
            leftovers.row_count_on_primary = false;
        }
        if learn {
            let mut held = locks.iter();
            holds.locks.retain(|_| held.next() != Some(&0));
            connection.settings.variables =
                self.worker.shared.intern(&connection.settings.variables);
            self.settings.variables = connection.settings.variables.clone();
            // A schema that someone else has dropped stays the session's, though it cannot be used.
            if had_schema || connection.settings.schema.is_some() {
                self.settings.schema = connection.settings.schema.clone();
            }
            self.unlearnt = false;
            if self.holds.may_have_changed_logging() {
                self.load_logging_state().await?;
            }
        }
        Ok(())
    }
}
