//! Global variables that cost offloading, or let a replica diverge from the primary.

use super::replication::uses_gtids;
use super::report::Section;
use crate::commands::look::Look;
use crate::config::Config;

/// In milliseconds. A position that moves less often than this holds reads back noticeably.
const SLOW_CHECKPOINT: u64 = 100;

pub fn judge_primary(config: &Config, look: &Look, section: &mut Section) {
    let binding = [
        ("autocommit", "OFF"),
        ("transaction_isolation", "READ-UNCOMMITTED"),
        ("tx_isolation", "READ-UNCOMMITTED"),
        ("sql_auto_is_null", "ON"),
    ];
    let mut found: Vec<_> =
        binding.iter().filter(|(name, bad)| look.global(name) == *bad).collect();
    // Some versions have both names for the isolation level.
    found.dedup_by_key(|(_, value)| *value);
    for (name, value) in found {
        section.warning(format!(
            "{name} is {value} by default, so a session that does not change it reads only from \
             the primary"
        ));
    }
    if look.global("binlog_format") == "STATEMENT" && !config.replicas.is_empty() {
        section.warning(
            "with binlog_format = STATEMENT, the tables that an unsafe statement (one with UUID() \
             or the like) writes through Sluice become primary-only, and such a write that \
             bypasses Sluice makes replicas diverge; use ROW, on the replicas first",
        );
    }
    let image = look.global("binlog_row_image");
    if image == "MINIMAL" && !config.filters.is_empty() {
        section.warning(
            "with binlog_row_image = MINIMAL, a row that is logged without its key stands a \
             filter down; use FULL",
        );
    }
}

pub fn judge_replica(look: &Look, primary: &Look, section: &mut Section) {
    let number = |suffix: &str| {
        ["replica", "slave"].iter().find_map(|prefix| {
            let name = format!("{prefix}_{suffix}");
            Some((look.global(&name).parse::<u64>().ok()?, name))
        })
    };
    if !uses_gtids(primary)
        && number("parallel_workers").is_some_and(|(workers, _)| workers > 0)
        && let Some((period @ SLOW_CHECKPOINT.., name)) = number("checkpoint_period")
    {
        section
            .warning(format!(
                "without GTIDs it reports its position only every {period} ms, so a table that is \
                 written more often is hardly ever read here. Use GTIDs, or run on it:"
            ))
            .with_sql(format!("SET PERSIST {name} = 10;"));
    }
    let skipped =
        ["replica_skip_errors", "slave_skip_errors"].map(|name| (name, look.global(name)));
    if let Some((name, errors)) = skipped.iter().find(|(_, value)| !matches!(*value, "" | "OFF")) {
        section.warning(format!("{name} is {errors}, so it can diverge from the primary unseen"));
    }
}

pub fn judge_pool(config: &Config, look: &Look, section: &mut Section) {
    if let Some(wanted) = config.pool.max_connections
        && let Ok(most) = look.global("max_connections").parse::<usize>()
        && wanted >= most
    {
        section.warning(format!(
            "[pool] allows {wanted} connections and the server only {most}, which leaves none for \
             the monitor under load"
        ));
    }
}
