//! Follows the primary's binary log, and adds each new key to the filters.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Trouble;
use super::keeper::{Keeper, Keepers};
use super::key::NoKey;
use super::keys::Keys;
use crate::cluster::{Cluster, FilePosition, Probe};
use crate::config;
use crate::net::LinkError;
use crate::sql::{Dialect, Logged};
use crate::wire::binlog::{self, Cell, Decoder, Event, RowChange, Rows};
use crate::wire::{ServerError, code};

/// The server sends a heartbeat each second.
const SILENCE: Duration = Duration::from_secs(30);
const SET_UP: &str = "SET @master_binlog_checksum = @@global.binlog_checksum, \
    @source_binlog_checksum = @@global.binlog_checksum, @master_heartbeat_period = 1000000000, \
    @source_heartbeat_period = 1000000000, @mariadb_slave_capability = 4";

const STATEMENT_LOGGED: &str = "a write was logged as a statement, which can add keys unseen; keep binlog_format = ROW in every session";
const KEY_NOT_LOGGED: &str =
    "a row was logged without the column; keep binlog_row_image = FULL in every session";

/// Why a statement in the binary log makes a filter stop answering until it is built again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Invalidation {
    TableDefinition,
    StatementLoggedWrite,
}

impl Invalidation {
    /// `None` if `filter` stays valid. `sluice explain` calls this too.
    pub fn from_statement(logged: &Logged, filter: &config::Filter) -> Option<Self> {
        match logged {
            Logged::Harmless => None,
            Logged::Write => Some(Self::StatementLoggedWrite),
            Logged::Definition(names) => {
                names.may_include(&filter.schema, &filter.table).then_some(Self::TableDefinition)
            }
        }
    }
}

/// Follows from `start`, telling `reached` of each position up to which all keys have been added.
pub async fn follow(
    cluster: &Cluster,
    keepers: &Keepers,
    start: FilePosition,
    mut reached: impl FnMut(&str, u64),
) -> Result<Infallible, Trouble> {
    let mut probe = Probe::connect_to_primary(cluster).await?;
    probe.rows(SET_UP).await?;
    let offset = start.offset.try_into().map_err(|_| {
        Trouble::unfit("the binary log's file is over 4 GiB; run FLUSH BINARY LOGS")
    })?;
    let mut server_id = [0; 4];
    aws_lc_rs::rand::fill(&mut server_id)
        .map_err(|error| LinkError::Io(std::io::Error::other(error)))?;
    // The server drops an earlier follower with the same id, so it must be nobody else's.
    probe.link.queue(&binlog::dump_command(
        &start.name,
        offset,
        u32::from_le_bytes(server_id) | 0xc000_0000,
    ));
    probe.link.flush().await?;
    let mut decoder = Decoder::new(start.name, start.offset);
    let mut applier = Applier {
        keepers,
        dialect: probe.facts.dialect,
        scratch: Vec::new(),
        unweighed: Vec::new(),
    };
    loop {
        let next =
            async { Ok(probe.link.channel.read_packet(binlog::LARGEST_EVENT, false).await?) };
        let packet = LinkError::within(SILENCE, next).await?;
        let event = match packet.payload.split_first() {
            Some((0, event)) if !packet.too_large => event,
            _ => return Err(refusal(&packet.payload, cluster)),
        };
        (decoder.read(event, &mut |event| applier.apply(event)))
            .map_err(|error| Trouble::Unfit(format!("the binary log cannot be read: {error}")))?;
        if !applier.unweighed.is_empty() {
            applier.weigh(cluster).await;
        }
        reached(&decoder.file, decoder.offset);
    }
}

fn refusal(payload: &[u8], cluster: &Cluster) -> Trouble {
    Trouble::Unfit(match ServerError::parse(payload) {
        Ok(error) if matches!(error.code, code::ACCESS_DENIED | code::PRIVILEGE_NEEDED) => {
            format!(
                "the binary log cannot be read; run: GRANT REPLICATION SLAVE ON *.* TO {:?}",
                cluster.setup().config.monitor.name
            )
        }
        Ok(error) => format!("the binary log's stream ended: {error}"),
        Err(_) => "the binary log's stream ended".to_owned(),
    })
}

struct Applier<'a> {
    keepers: &'a Keepers,
    dialect: Dialect,
    scratch: Vec<u8>,
    /// Values with characters whose weights must be learnt before the follower moves on.
    unweighed: Vec<(Rc<Keeper>, Arc<Keys>, Vec<u8>)>,
}

impl Applier<'_> {
    fn apply(&mut self, event: Event<'_>) {
        match event {
            Event::Rows(rows) => {
                for keeper in &*self.keepers.borrow() {
                    let [serving, building] = keeper.builds();
                    let builds = [(serving, false), (building, true)].into_iter();
                    let added = (builds.filter_map(|(keys, scanning)| Some((keys?, scanning))))
                        .filter(|(keys, _)| keys.column.is_in(&rows.table.schema, &rows.table.name))
                        .try_for_each(|(keys, scanning)| self.add(&rows, keeper, &keys, scanning));
                    if let Err(trouble) = added {
                        keeper.stand_down(&trouble.to_string());
                    }
                }
            }
            Event::Statement(sql) => {
                let logged = Logged::of(sql, self.dialect);
                for keeper in &*self.keepers.borrow() {
                    match Invalidation::from_statement(&logged, &keeper.filter().config) {
                        None => {}
                        Some(Invalidation::StatementLoggedWrite) => {
                            keeper.stand_down(STATEMENT_LOGGED)
                        }
                        Some(Invalidation::TableDefinition) => {
                            keeper.forget_rows();
                            keeper.stand_down(
                                "DDL may have changed its table, so it will be built again",
                            );
                        }
                    }
                }
            }
            Event::Other(kind) => self.stand_all_down(&format!(
                "the binary log has an event of type {kind}, which can add keys unseen"
            )),
        }
    }

    fn stand_all_down(&self, why: &str) {
        self.keepers.borrow().iter().for_each(|keeper| keeper.stand_down(why));
    }

    fn add(
        &mut self,
        rows: &Rows<'_>,
        keeper: &Rc<Keeper>,
        keys: &Arc<Keys>,
        scanning: bool,
    ) -> Result<(), Trouble> {
        let column = &keys.column;
        // An update that leaves the key out has kept it, but may have moved the row behind the scan.
        // MariaDB also logs a REPLACE that way, which gives the key its default.
        let may_differ =
            self.dialect.mariadb || column.is_generated || scanning && column.is_paged_by_another();
        let may_omit =
            rows.change == RowChange::Delete || rows.change == RowChange::Update && !may_differ;
        let (mut growth, mut removed, mut trouble) = (0, 0, None);
        let each = |before: Cell<'_>, after: Cell<'_>| {
            let is_replaced = after != Cell::Missing
                && !matches!(before, Cell::Missing | Cell::Null)
                && before != after;
            removed += u64::from(rows.change == RowChange::Delete || is_replaced);
            growth += i64::from(rows.change == RowChange::Insert)
                - i64::from(rows.change == RowChange::Delete);
            self.scratch.clear();
            match (after, column.key_type.of_logged(after, &mut self.scratch)) {
                (_, Ok(())) => keys.insert(&self.scratch),
                (Cell::Null, _) => {}
                (Cell::Missing, _) if may_omit => {}
                (Cell::Missing, _) => trouble = Some(Trouble::unfit(KEY_NOT_LOGGED)),
                (Cell::String(value), Err(NoKey::Unlearnt(_))) => {
                    self.unweighed.push((keeper.clone(), keys.clone(), value.to_vec()))
                }
                _ => trouble = Some(Trouble::undecodable()),
            }
        };
        rows.for_each(column.position, each).map_err(|error| {
            Trouble::Unfit(format!("its table's rows in the binary log cannot be read: {error}"))
        })?;
        keys.growth.fetch_add(growth, Relaxed);
        keys.removed.fetch_add(removed, Relaxed);
        trouble.map_or(Ok(()), Err)
    }

    async fn weigh(&mut self, cluster: &Cluster) {
        let mut probe = Probe::connect_to_primary(cluster).await;
        for (keeper, keys, value) in std::mem::take(&mut self.unweighed) {
            let inserted = match &mut probe {
                Ok(probe) => keys.insert_scanned(&value, &mut self.scratch, probe).await,
                Err(error) => Err(Trouble::Unfit(error.to_string())),
            };
            if let Err(trouble) = inserted {
                keeper.stand_down(&trouble.to_string());
            }
        }
    }
}
