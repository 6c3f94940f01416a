//! The handshake and `COM_CHANGE_USER`, which give a session its account.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;

use super::admission::{
    self, Admitted, admit, bad_handshake, default_plugin, login_packet, turn_away,
};
use super::registry::Handle;
use super::{End, Session, Side, Worker};
use crate::net::Channel;
use crate::pool::Settings;
use crate::sql::Lasting;
use crate::wire::handshake::{self, Credentials, Greeting, Nonce};
use crate::wire::{self, Capabilities, ServerError, auth, code};

/// For all steps together. A client that stalls in one is told so first.
const PATIENCE: Duration = admission::PATIENCE.saturating_add(Duration::from_secs(1));
/// MariaDB refuses `COM_CHANGE_USER` after this many failures. MySQL closes at the first.
const MARIADB_TRIES: u8 = 3;

impl Session {
    pub(super) async fn log_in(
        worker: &Rc<Worker>,
        handle: &Arc<Handle>,
        socket: TcpStream,
    ) -> Result<Self, End> {
        handle.set_timeout(Some(PATIENCE));
        let mut client = Channel::new(socket)?;
        let mut random = Nonce::default();
        aws_lc_rs::rand::fill(&mut random).map_err(std::io::Error::other)?;
        let primary = &worker.view().primary.greeting;
        let offers_tls = worker.cluster().setup().config.offers_tls(primary.offers_tls());
        let mut capabilities = handshake::offered(primary.capabilities);
        capabilities.set(Capabilities::CLIENT_SSL, offers_tls);
        let greeting = Greeting {
            connection_id: handle.id,
            nonce: auth::nonce_from(random),
            capabilities,
            mariadb_capabilities: primary.mariadb_capabilities & handshake::RELAYED_MARIADB,
            plugin: default_plugin(worker).name().into(),
            ..primary.clone()
        };
        client.write_packets(0, &[greeting.payload()]).await?;
        let mut packet = login_packet(&mut client).await?;
        if handshake::asks_for_tls(&packet.payload) {
            if !offers_tls {
                return Err(turn_away(&mut client, packet.next, bad_handshake()).await);
            }
            client = client.accept_tls(&worker.cluster().setup().acceptor).await?;
            packet = login_packet(&mut client).await?;
        }
        let Ok(credentials) = Credentials::parse(&packet.payload, greeting.capabilities) else {
            return Err(turn_away(&mut client, packet.next, bad_handshake()).await);
        };
        if handshake::insists_on_compression(&packet.payload) {
            let message =
                "Sluice does not compress the protocol; turn compression off in the driver";
            let error = ServerError::new(code::NOT_SUPPORTED, message);
            return Err(turn_away(&mut client, packet.next, error).await);
        }
        let mut next = packet.next;
        let admitted =
            match admit(worker, handle, &mut client, &greeting.nonce, &credentials, &mut next)
                .await?
            {
                Ok(admitted) => admitted,
                Err(error) => return Err(turn_away(&mut client, next, error).await),
            };
        let mut session = Self {
            worker: worker.clone(),
            handle: handle.clone(),
            client,
            nonce: greeting.nonce,
            knows_plugins: credentials.capabilities.contains(Capabilities::CLIENT_PLUGIN_AUTH),
            failed_logins: 0,
            login: admitted.login.clone(),
            profile: admitted.profile,
            settings: Settings { schema: None, variables: admitted.login.variables.clone() },
            unlearnt: false,
            status: admitted.login.status,
            connections: [None, None],
            transaction: Default::default(),
            holds: Default::default(),
            leftovers: Default::default(),
            prepared: Default::default(),
            unsent: None,
        };
        let begun = session.begin_as(admitted, &credentials.schema, next).await;
        if begun.map_err(|end| session.blame(end))? {
            return Ok(session);
        }
        session.leave();
        Err(End::Left)
    }

    /// Gives a session without state its account and schema, and answers the login.
    /// Returns whether the schema was accepted.
    async fn begin_as(&mut self, admitted: Admitted, schema: &[u8], next: u8) -> Result<bool, End> {
        let Admitted { profile, login, confined_to } = admitted;
        self.handle.set_user(profile.user);
        // A reload that removed it meanwhile did not find this session.
        self.worker.cluster().setup().account(profile.user).ok_or(End::Closed)?;
        self.settings = Settings { schema: None, variables: login.variables.clone() };
        (self.profile, self.status, self.login) = (profile, login.status, login);
        if self.holds.is_reset
            && confined_to.is_none()
            && let Err(error) = self.remove_init_connect_settings().await
        {
            return Err(turn_away(&mut self.client, next, error.into()).await);
        }
        if confined_to.is_some() {
            self.holds.add_lasting(Lasting::Setting);
            self.connections[Side::Primary as usize] = confined_to;
            self.settings.schema =
                (!schema.is_empty()).then(|| String::from_utf8_lossy(schema).into());
        } else if !schema.is_empty() {
            return self.use_schema(schema, next).await;
        }
        self.send(next, &wire::ok(self.status)).await.map(|()| true)
    }

    pub(super) async fn change_user(&mut self, body: &[u8], mut next: u8) -> Result<(), End> {
        self.drop_state(false).await?;
        if self.failed_logins >= MARIADB_TRIES {
            let error = ServerError::new(code::UNKNOWN_COMMAND, "Unknown command");
            return self.refuse(next, error).await;
        }
        let mut capabilities = (self.profile.capabilities, self.profile.mariadb_capabilities);
        capabilities.0.set(Capabilities::CLIENT_PLUGIN_AUTH, self.knows_plugins);
        let Ok(credentials) =
            Credentials::parse_change_user(body, capabilities, self.login.collation)
        else {
            return Err(turn_away(&mut self.client, next, bad_handshake()).await);
        };
        let before =
            Admitted { profile: self.profile, login: self.login.clone(), confined_to: None };
        let schema_before = self.settings.schema.clone();
        self.handle.set_timeout(Some(PATIENCE));
        let admitted = admit(
            &self.worker,
            &self.handle,
            &mut self.client,
            &self.nonce,
            &credentials,
            &mut next,
        );
        let changed = match admitted.await? {
            Ok(admitted) => self.begin_as(admitted, &credentials.schema, next).await?,
            Err(error) => self.refuse(next, error).await.map(|()| false)?,
        };
        if !changed {
            self.drop_state(false).await?;
            self.failed_logins += 1;
            if !self.worker.view().primary.dialect.mariadb {
                return Err(End::Left);
            }
            self.handle.set_user(before.profile.user);
            self.settings =
                Settings { schema: schema_before, variables: before.login.variables.clone() };
            (self.profile, self.status, self.login) =
                (before.profile, before.login.status, before.login);
            self.remove_init_connect_settings().await.map_err(|_| End::Closed)?;
        }
        Ok(())
    }
}
