//! Sends each command to what handles it.

use std::rc::Rc;

use super::request::{Body, Request};
use super::statement::Planned;
use super::{End, Session, Side};
use crate::net::Packet;
use crate::route::Reason;
use crate::sql::{Change, Plan, PrimaryOnly, Transaction};
use crate::wire::command::{self, *};
use crate::wire::packet::Reader;
use crate::wire::{self, Capabilities, Expect, ServerError, code};

impl Session {
    pub(super) async fn command(&mut self, packet: Packet) -> Result<(), End> {
        let next = packet.next;
        let request = match packet.payload.first() {
            Some(&QUERY) => command::sql_offset(&packet.payload, self.profile.capabilities)
                .map(|start| Request::new(packet.payload, next, Body::Text(start)))
                .map_err(ServerError::from),
            Some(&(STMT_EXECUTE | STMT_BULK_EXECUTE)) => self.execution(packet),
            _ => return Box::pin(self.other_command(packet)).await,
        };
        match request {
            Ok(request) => self.statement(request).await,
            Err(error) => Box::pin(self.refuse(next, error)).await,
        }
    }

    async fn other_command(&mut self, packet: Packet) -> Result<(), End> {
        let Packet { payload, next, .. } = packet;
        if command::is_cut_short(&payload) {
            return self.refuse(next, wire::Malformed.into()).await;
        }
        let plan = Plan { primary_only: Some(PrimaryOnly::ServerSpecific), ..Plan::default() };
        let (expect, plan) = match payload.first().copied().unwrap_or_default() {
            QUIT => return Err(End::Left),
            PING => return self.ping(next).await,
            INIT_DB => return self.use_schema(&payload[1..], next).await.map(drop),
            CHANGE_USER => return self.change_user(&payload[1..], next).await,
            RESET_CONNECTION => return self.reset(next).await,
            SET_OPTION => return self.set_option(payload, next, plan).await,
            STMT_PREPARE => return self.prepare(payload, next).await,
            STMT_SEND_LONG_DATA => {
                self.keep_long_data(&payload);
                return Ok(());
            }
            STMT_CLOSE => return self.close_statement(&payload).await,
            STMT_RESET => return self.reset_statement(&payload, next).await,
            STMT_FETCH => return self.fetch(payload, next).await,
            PROCESS_KILL => {
                let id = Reader(&payload[1..]).u32().unwrap_or_default();
                if let Some(victim) = self.worker.shared.registry.find(id.into()) {
                    return self.kill(&victim, false, next).await;
                }
                (Expect::Results, plan)
            }
            FIELD_LIST => (Expect::Rows, Plan { uses_tables: true, ..plan }),
            STATISTICS => (Expect::Text, plan),
            PROCESS_INFO | DEBUG | SHUTDOWN => (Expect::Results, plan),
            REFRESH => (
                Expect::Results,
                Plan { change: Change::Logins, transaction: Transaction::MayCommit, ..plan },
            ),
            _ => {
                return self
                    .refuse(next, ServerError::new(code::UNKNOWN_COMMAND, "Unknown command"))
                    .await;
            }
        };
        self.forward(Request::new(payload, next, Body::Other(expect)), plan).await.map(drop)
    }

    /// Runs a command without SQL on the primary. Returns whether it succeeded.
    async fn forward(&mut self, mut request: Request, plan: Plan) -> Result<bool, End> {
        if self.unlearnt {
            self.settle(Side::Primary).await?;
        }
        let reason = plan.primary_only.map_or(Reason::Unrecognised, Reason::from);
        let plan = Plan { keeps_warnings: true, ..plan };
        let planned = Planned { plan: Rc::new(plan), view: self.worker.view(), usage: None };
        self.ask_primary(&mut request, &planned, reason).await
    }

    pub(super) async fn use_schema(&mut self, name: &[u8], next: u8) -> Result<bool, End> {
        let payload = [&[INIT_DB], name].concat();
        let plan = Plan {
            primary_only: Some(PrimaryOnly::SessionState),
            changes_settings: true,
            repeatable: true,
            ..Plan::default()
        };
        self.forward(Request::new(payload, next, Body::Other(Expect::Results)), plan).await
    }

    async fn ping(&mut self, next: u8) -> Result<(), End> {
        // A client pings to keep its state alive, and the server times out the connection with it.
        let (worker, grace) = (self.worker.clone(), self.grace());
        if let Some(connection) = self.connection(Side::Primary) {
            let (peer, asking) = (connection.peer(), connection.ask(&[PING], Expect::Results));
            if let Err(error) = worker.cluster().unless_lost(peer, grace, asking).await {
                self.lose(Side::Primary, error)?;
            }
        }
        self.leftovers.set_row_count(0);
        self.send(next, &wire::ok(self.status)).await
    }

    async fn set_option(&mut self, payload: Vec<u8>, next: u8, plan: Plan) -> Result<(), End> {
        let turns_on = payload.get(1) == Some(&0);
        if self.forward(Request::new(payload, next, Body::Other(Expect::Results)), plan).await? {
            self.profile.capabilities.set(Capabilities::CLIENT_MULTI_STATEMENTS, turns_on);
            if let Some(connection) = &mut self.connections[Side::Primary as usize] {
                connection.profile = self.profile;
            }
        }
        Ok(())
    }
}
