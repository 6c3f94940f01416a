//! Decides whether a read may run again after its connection has broken.
//!
//! An operator's `KILL` breaks a connection too, and a read that was killed must stay dead.

use std::time::Duration;

use super::relay::{Broken, Tail};
use super::{Session, Side};
use crate::net::LinkError;
use crate::wire::{ServerError, code};

/// Longer than the monitor takes to give up a server that is silent.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(5);

impl Tail {
    /// Treats a response that only says that the server is closing the connection as a failure.
    pub fn into_response(self) -> Result<Self, Broken> {
        use code::{CONNECTION_KILLED, IDLE_TIMEOUT, SESSION_KILLED, SHUTTING_DOWN};
        match self.outcome.error {
            Some(code @ (SHUTTING_DOWN | CONNECTION_KILLED | SESSION_KILLED | IDLE_TIMEOUT))
                if self.is_whole =>
            {
                let error = ServerError::new(code, "the server is closing the connection");
                Err(Broken::Unanswered(error.into()))
            }
            _ => Ok(self),
        }
    }
}

impl Session {
    /// Whether the client is still waiting, and the server was lost or never started the read.
    /// `cause` has broken the connection of `side`.
    pub(super) async fn may_rerun_read(&mut self, side: Side, cause: &LinkError) -> bool {
        // No `KILL` causes these.
        let is_explained = match cause {
            LinkError::Server(error) => error.is_outage() || error.code == code::IDLE_TIMEOUT,
            _ => cause.is_timeout(),
        };
        !self.client.has_ended()
            && (is_explained || self.is_server_lost(side).await || self.is_unread(side))
    }

    /// The monitor may not have noticed yet, so this tries to log in.
    async fn is_server_lost(&self, side: Side) -> bool {
        let Some(connection) = &self.connections[side as usize] else { return true };
        let (cluster, (server, term)) = (self.worker.cluster(), connection.peer());
        if connection.is_outdated() || cluster.has_given_up(server, term, Duration::ZERO) {
            return true;
        }
        let setup = cluster.setup();
        let login = self.profile.connect(&setup, server, self.login.collation);
        let login = cluster.unless_lost((server, term), Duration::ZERO, login);
        // A server that is merely overloaded is where operators kill reads.
        (LinkError::within(LOGIN_TIMEOUT, login).await)
            .is_err_and(|error| error.is_outage() && !error.is_timeout())
    }

    /// Whether the server closed the connection without reading the statement. TCP answers unread
    /// data with a reset, which disconnects the socket. After an orderly close it keeps its peer.
    /// The login of [`Self::is_server_lost`] has given the reset time to arrive.
    fn is_unread(&mut self, side: Side) -> bool {
        self.connection(side).is_some_and(|connection| connection.link.channel.peer().is_err())
    }
}
