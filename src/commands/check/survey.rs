//! Asks the servers, side by side and within time limits. It judges nothing.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::replication::loosest_lag;
use crate::cluster::divergence::{Divergence, DivergenceTracker, PrimaryLog};
use crate::cluster::history::History;
use crate::cluster::observation::{Identity, Observation};
use crate::cluster::replication::{self, Channel};
use crate::cluster::{PRIMARY, Position, Probe, Setup};
use crate::commands::grants::Login;
use crate::commands::look::{Look, Registered, registered_replicas};
use crate::commands::tasks;
use crate::config::{self, Account};
use crate::filter::{Trial, Trouble};
use crate::net::{Dial, Link, LinkError};
use crate::route::Moment;
use crate::sql::Table;
use crate::wire::Capabilities;

const LOGIN_PATIENCE: Duration = Duration::from_secs(5);
/// For the catalog, and for each filter.
const SCHEMA_PATIENCE: Duration = Duration::from_secs(30);
/// A replica gets its `max_lag` to catch up, but no less and no more than these.
const LAG_PATIENCE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];
const LAG_CHECKS: Duration = Duration::from_millis(5);

pub struct Survey {
    /// By place.
    pub servers: Vec<Surveyed>,
    /// Empty if the monitor may not list them.
    pub registered: Vec<Registered>,
    /// The error says why the catalog was not read.
    pub tables: Result<Vec<Table>, String>,
    /// Those that were tried, in the order of the file.
    pub filters: Vec<Result<Trial, Trouble>>,
}

pub struct Surveyed {
    pub name: String,
    pub address: String,
    pub look: Result<Look, LinkError>,
    /// In the order of the file, until the server stopped answering.
    pub users: Vec<Result<User, LinkError>>,
    pub lag: Option<Result<Lag, LinkError>>,
}

pub struct User {
    pub login: Login,
    /// What a client without TLS would be told, if only that kind is refused.
    pub without_tls: Option<LinkError>,
}

#[derive(Debug, Clone)]
pub enum Lag {
    /// It applied a sample of the primary in this time.
    Within(Duration),
    Beyond(Duration),
    Ahead,
    /// It has transactions that the primary lacks, so its lag means nothing.
    Diverged(Divergence),
}

impl Surveyed {
    /// What the monitor would have observed, if the server answered.
    pub fn to_observation(&self) -> Option<Observation> {
        let look = self.look.as_ref().ok()?;
        Some(Observation {
            identity: Identity::from_globals(|name| look.global(name)),
            is_writable: look.is_writable,
            channels: Channel::parse_all(look.status.as_ref()?),
            history: History::from_globals(look.mariadb, |name| look.global(name)),
            ..Observation::default()
        })
    }
}

impl Survey {
    pub async fn take(setup: Arc<Setup>) -> Self {
        let visits = tasks::all(setup.servers().map(|place| visit(setup.clone(), place))).await;
        let (servers, mut probes): (Vec<_>, Vec<_>) = visits.into_iter().unzip();
        let tables = Err("the monitor cannot log in to the primary".into());
        let mut survey = Self { servers, registered: vec![], tables, filters: vec![] };
        if let Some(primary) = probes.remove(PRIMARY) {
            survey.ask_primary(&setup, primary, probes).await;
        }
        survey
    }

    pub fn primary(&self) -> Option<&Look> {
        self.servers[PRIMARY].look.as_ref().ok()
    }

    async fn ask_primary(&mut self, setup: &Setup, mut probe: Probe, replicas: Vec<Option<Probe>>) {
        let asked = async {
            self.registered = registered_replicas(&mut probe).await?.unwrap_or_default();
            if self.primary().is_some_and(|primary| primary.log == Some(Ok(())))
                && let Ok(sample) = probe.primary_position().await?
            {
                self.measure_lags(setup, &sample, replicas).await;
                self.find_divergence(setup, &mut probe, sample).await?;
            }
            Ok::<_, LinkError>(())
        };
        if let Err(error) = asked.await {
            self.servers[PRIMARY].look = Err(error);
            return;
        }
        let hides_some = |own: &Look| !own.login.lacks(&["SELECT"]).is_empty();
        if self.primary().is_some_and(hides_some) {
            self.tables = Err("the monitor's account cannot see every table".into());
            return;
        }
        match LinkError::within(SCHEMA_PATIENCE, probe.load_catalog()).await {
            Ok(catalog) => self.tables = Ok(catalog.tables().cloned().collect()),
            Err(error) => {
                self.servers[PRIMARY].look = Err(error);
                self.tables = Err("the catalog could not be read".into());
                return;
            }
        }
        for filter in &setup.config.filters {
            let trial = try_filter(&mut probe, filter).await;
            let is_lost = matches!(trial, Err(Trouble::Link(LinkError::Io(_))));
            self.filters.push(trial);
            if is_lost {
                break;
            }
        }
    }

    /// `sample` is from after every replica was observed.
    async fn find_divergence(
        &mut self,
        setup: &Setup,
        probe: &mut Probe,
        sample: Position,
    ) -> Result<(), LinkError> {
        let Some(end) = sample.file else { return Ok(()) };
        let log = PrimaryLog {
            // Any time after the observations, which have none.
            started: Moment::NEVER + Duration::from_secs(1),
            source: replication::Source::of(&probe.facts),
            history: probe.read_history().await?,
            end,
            closed_files: probe.list_closed_binlogs().await?.into(),
        };
        for (server, replica) in self.servers.iter_mut().skip(1).zip(&setup.config.replicas) {
            let Some(observation) = server.to_observation() else { continue };
            let mut tracker = DivergenceTracker::default();
            tracker.observe(observation, None);
            tracker.verify(&log);
            if let Some(divergence) = tracker.get_divergence(replica.allow_errant_transactions) {
                server.lag = Some(Ok(Lag::Diverged(divergence)));
            }
        }
        Ok(())
    }

    async fn measure_lags(&mut self, setup: &Setup, sample: &Position, probes: Vec<Option<Probe>>) {
        let Some(primary) = self.primary() else { return };
        let measure = |(at, probe): (usize, Option<Probe>)| {
            let earlier =
                self.servers[at + 1].look.as_ref().ok().and_then(|own| own.applied(primary));
            let [least, most] = LAG_PATIENCE;
            let patience = loosest_lag(&setup.config, at).clamp(least, most);
            let (sample, source) = (sample.clone(), primary.as_source());
            async move {
                if earlier?.ok()?.position.is_beyond(&sample) {
                    return Some(Ok(Lag::Ahead));
                }
                Some(catch_up(probe?, &source, &sample, patience).await)
            }
        };
        let lags = tasks::all(probes.into_iter().enumerate().map(measure)).await;
        self.servers.iter_mut().skip(1).zip(lags).for_each(|(server, lag)| server.lag = lag);
    }
}

async fn catch_up(
    mut probe: Probe,
    primary: &replication::Source,
    sample: &Position,
    patience: Duration,
) -> Result<Lag, LinkError> {
    let started = Instant::now();
    loop {
        let waited = started.elapsed();
        let position = replication::position(&probe.replica_status().await?, primary);
        if position.is_some_and(|position| position.has_reached(sample)) {
            return Ok(Lag::Within(waited));
        } else if waited > patience {
            return Ok(Lag::Beyond(patience));
        }
        sleep(LAG_CHECKS.max(waited / 10)).await;
    }
}

async fn try_filter(probe: &mut Probe, filter: &config::Filter) -> Result<Trial, Trouble> {
    let trying = async {
        let trial = Trial::run(probe, filter).await?;
        trial.check_rows(probe).await.map(|()| trial)
    };
    LinkError::within(SCHEMA_PATIENCE, async { Ok(trying.await) }).await?
}

async fn visit(setup: Arc<Setup>, place: usize) -> (Surveyed, Option<Probe>) {
    let (config, address) = (&setup.config, setup.address(place).unwrap_or_default());
    let mut users = Vec::new();
    let logins = async {
        for account in &config.users {
            users.push(try_user(&setup, address, account).await);
            if matches!(users.last(), Some(Err(LinkError::Io(_)))) {
                break;
            }
        }
    };
    let (looked, ()) = tokio::join!(inspect_server(&setup, address), logins);
    let (look, probe) = match looked {
        Ok((look, probe)) => (Ok(look), Some(probe)),
        Err(error) => (Err(error), None),
    };
    let (name, address) = (setup.name(place).into(), address.into());
    (Surveyed { name, address, look, users, lag: None }, probe)
}

async fn inspect_server(setup: &Setup, address: &str) -> Result<(Look, Probe), LinkError> {
    let (mut look, mut probe) =
        Look::take(address, &setup.config.monitor, &setup.connector).await?;
    // SHOW VARIABLES truncates a long value.
    let names = match look.mariadb {
        true => ["gtid_binlog_state", "gtid_slave_pos"],
        false => ["gtid_owned", "gtid_executed"],
    };
    for name in names {
        let value = probe.rows(&format!("SELECT @@global.{name}")).await?;
        look.variables.insert(name.into(), value.text(0, 0).unwrap_or_default().into());
    }
    Ok((look, probe))
}

/// Logs in as Sluice would for a client with TLS, and then for one without.
async fn try_user(setup: &Setup, address: &str, account: &Account) -> Result<User, LinkError> {
    let connector = &setup.connector;
    let open = async |encrypt| {
        let dial = Dial { encrypt, ..Dial::own(address, account, connector) };
        LinkError::within(LOGIN_PATIENCE, Link::open(&dial)).await
    };
    let mut link = open(connector.encrypts(true)).await?;
    let login = Login::of(&mut link).await?;
    let may_be_plain = link.greeting.capabilities.contains(Capabilities::CLIENT_SSL)
        && connector.encrypts(true) != connector.encrypts(false)
        && !setup.config.tls.required;
    // The account may be allowed only one connection.
    drop(link);
    let without_tls = if may_be_plain { open(false).await.err() } else { None };
    Ok(User { login, without_tls })
}
