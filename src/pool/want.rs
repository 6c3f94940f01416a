//! What a session asks the pool for.

use super::Settings;
use crate::cluster::{PRIMARY, Setup};
use crate::net::{Dial, Link, LinkError};
use crate::wire::Capabilities;

/// What connections must share to stand in for each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Profile {
    /// The account's id in the [`Setup`].
    pub user: usize,
    pub capabilities: Capabilities,
    pub mariadb_capabilities: u32,
    /// Whether the server connection must use TLS because the client does, unless `[server_tls]`
    /// has `mode = "off"`.
    pub encrypted: bool,
}

impl Profile {
    pub async fn connect(
        &self,
        setup: &Setup,
        server: usize,
        collation: u8,
    ) -> Result<Link, LinkError> {
        let removed = || LinkError::Unusable("a reload has removed the server or the user".into());
        let dial = Dial {
            address: setup.address(server).ok_or_else(removed)?,
            account: setup.account(self.user).ok_or_else(removed)?,
            capabilities: self.capabilities,
            mariadb_capabilities: self.mariadb_capabilities,
            collation,
            connector: &setup.connector,
            encrypt: setup.connector.encrypts(self.encrypted),
        };
        let link = setup
            .host_error_guard
            .open_link(&dial, &setup.config.monitor, server == PRIMARY)
            .await?;
        // After the login, because a server counts an aborted handshake against Sluice's host.
        if dial.encrypt && !link.channel.is_encrypted() {
            let message = "the client uses TLS, but the server offers none; enable TLS on it, or \
                           allow plaintext with mode = \"off\" under [server_tls]";
            return Err(LinkError::Unusable(message.into()));
        }
        Ok(link)
    }
}

#[derive(Clone, Copy)]
pub struct Want<'a> {
    pub server: usize,
    pub profile: Profile,
    /// For the handshake, if a connection has to be opened.
    pub collation: u8,
    /// Without these, only a connection that has never been used will do.
    pub settings: Option<&'a Settings>,
    /// The session's last statement. The connection that ran it is the best.
    pub last: Option<Mark>,
    /// Whether a replica is to do, on a new connection, what the primary would if it were there.
    pub stands_in: bool,
}

/// Names one statement of one session.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Mark {
    pub session: u32,
    pub statement: u32,
}
