//! `COM_RESET_CONNECTION`.

use std::sync::{Arc, OnceLock};

use super::admission::turn_away;
use super::statement::LASTING_FLAGS;
use super::{End, Session, Side};
use crate::pool::{PoolError, Variables};
use crate::wire::{self, Status};

impl Session {
    pub(super) async fn reset(&mut self, next: u8) -> Result<(), End> {
        self.drop_state(true).await?;
        match self.load_reset_state(&self.login.after_reset, None).await {
            Ok((variables, status)) => {
                (self.settings.variables, self.status) = (variables, status);
                self.send(next, &wire::ok(status)).await
            }
            Err(error) => Err(turn_away(&mut self.client, next, error.into()).await),
        }
    }

    /// Ends the transaction and all other state except the settings, and a role if that is to stay.
    pub(super) async fn drop_state(&mut self, keep_role: bool) -> Result<(), End> {
        // The default schema stays, and may have just changed.
        if self.unlearnt {
            self.settle(Side::Primary).await?;
        }
        let keep_role = keep_role && self.holds.has_role();
        if !self.is_free()
            && let Some(connection) = self.connection(Side::Primary)
        {
            // Closing alone would let the client's next statement meet its own old locks.
            connection.reset().await?;
        }
        self.holds = self.holds.after_reset(keep_role);
        self.transaction = Default::default();
        self.prepared = self.prepared.cleared();
        self.leftovers.clear();
        if !keep_role {
            self.settings.variables = self.login.variables.clone();
            self.release_spare();
        }
        Ok(())
    }

    /// Removes the settings that `init_connect` has made from a session that has changed its user.
    pub(super) async fn remove_init_connect_settings(&mut self) -> Result<(), PoolError> {
        let primary = self.worker.view().primary.clone();
        if !primary.global("init_connect").is_empty() {
            let names = primary.collations.get(&self.login.collation.into());
            (self.settings.variables, self.status) =
                self.load_reset_state(&self.login.after_change_user, names).await?;
        }
        Ok(())
    }

    /// Servers differ in what a reset keeps of the handshake, so a new connection is asked, once.
    /// `names` is an argument for `SET NAMES` to run after the reset.
    async fn load_reset_state(
        &self,
        cache: &OnceLock<(Arc<Variables>, Status)>,
        names: Option<&String>,
    ) -> Result<(Arc<Variables>, Status), PoolError> {
        if let Some(known) = cache.get() {
            return Ok(known.clone());
        }
        let mut connection = self.worker.new_connection(self.profile, self.login.collation).await?;
        let status = connection.reset().await? & LASTING_FLAGS;
        if let Some(names) = names {
            connection.query(&format!("SET NAMES {names}")).await?;
            connection.read(&[], true).await?;
        }
        let variables = self.worker.shared.intern(&connection.settings.variables);
        Ok(cache.get_or_init(|| (variables, status)).clone())
    }
}
