//! Reads from the servers what a running Sluice would know. The statement is never sent.

use std::sync::Arc;

use super::{Asked, Known, differences};
use crate::cluster::grants::NEEDED;
use crate::cluster::{Facts, Probe};
use crate::commands::grants::{self, FOR_FILTERS, Login};
use crate::filter::{Trial, Trouble};
use crate::net::{Connector, LinkError};
use crate::pool::{Settings, Variables};
use crate::sql::{Catalog, Change, Dialect, Table, variables};

/// MySQL has deprecated the `BINARY` operator since this version.
const BINARY_DEPRECATED: u32 = 80027;

pub async fn known(asked: &Asked) -> Result<Known, String> {
    let connector = Connector::new(&asked.config.server_tls).map_err(|error| error.to_string())?;
    (ask(asked, connector.into()).await).map_err(|error| {
        format!("cannot read the catalog of the primary, {}: {error}", asked.config.primary)
    })
}

async fn ask(asked: &Asked, connector: Arc<Connector>) -> Result<Known, LinkError> {
    let config = &asked.config;
    let mut probe = Probe::open(&config.primary, &config.monitor, &connector).await?;
    let login = Login::of(&mut probe.link).await?;
    let grant_of = |needed: &[&'static str]| {
        let missing = login.lacks(needed);
        (!missing.is_empty()).then(|| grants::statement(&missing, &login.account()))
    };
    let blinding_grant = grant_of(&NEEDED);
    let facts: Arc<Facts> = probe.facts.clone();
    let mut known = Known {
        catalog: match blinding_grant {
            None => probe.load_catalog().await?,
            Some(_) => Catalog::default(),
        },
        settings: new_session(facts.dialect, |name| facts.global(name), asked.database.as_deref()),
        blinding_grant,
        warns_of_binary: !facts.dialect.mariadb && facts.dialect.version >= BINARY_DEPRECATED,
        is_statement_format: facts.global("binlog_format") == "STATEMENT",
        comparisons: Vec::new(),
        filters: Vec::new(),
    };
    let plan = known.plan(&asked.sql).plan;
    for filter in &config.filters {
        let table = Table::new(&filter.schema, &filter.table);
        let is_affected = plan.writes.tables.contains(&table)
            || plan.writes.everything
            || plan.change != Change::Nothing
            || known.invalidates_filter(&asked.sql, &plan, filter);
        if !plan.reads.contains(&table) && !is_affected {
            continue;
        }
        let trial =
            match (Trial::run_among(&mut probe, filter, config).await, grant_of(&[FOR_FILTERS])) {
                (Err(Trouble::Link(error @ LinkError::Io(_))), _) => return Err(error),
                (Ok(_), Some(grant)) => Err(Trouble::Unfit(format!("the monitor needs {grant}"))),
                (trial, _) => trial,
            };
        known.filters.push((filter.clone(), trial));
    }
    if plan.primary_only.is_none() && known.blinding_grant.is_none() && !config.replicas.is_empty()
    {
        known.comparisons = differences::compare_replicas(asked, connector, probe).await?;
    }
    Ok(known)
}

/// The settings of a client that logs in with utf8mb4 and sets nothing.
pub fn new_session<'a>(
    dialect: Dialect,
    global: impl Fn(&str) -> &'a str,
    database: Option<&str>,
) -> Settings {
    let value = |name| match name {
        "character_set_client" => "utf8mb4",
        "collation_connection" => "utf8mb4_general_ci",
        _ => global(name),
    };
    let slots = variables::movable().map(|name| Some(Some(value(name).as_bytes().into())));
    Settings {
        schema: database.map(Into::into),
        variables: Arc::new(Variables::new(dialect, slots.collect())),
    }
}
