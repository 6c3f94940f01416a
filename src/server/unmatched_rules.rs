//! Logs each `table` pattern of a rule that matches no table of the primary.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tracing::warn;

use crate::cluster::{Cluster, Trust};
use crate::config::Config;
use crate::sql::Catalog;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Logs a pattern once for each version of the config, and again only if it has matched since.
pub async fn log_unmatched_rules(cluster: &Cluster) -> Infallible {
    let mut checked: Option<(Arc<Config>, u64)> = None;
    let mut logged = BTreeSet::new();
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let config = cluster.setup().config.clone();
        let Some(view) = cluster.knowledge.view().filter(|view| view.trust == Trust::Current)
        else {
            continue;
        };
        match checked.replace((config.clone(), view.generation)) {
            Some((previous, _)) if !Arc::ptr_eq(&previous, &config) => logged.clear(),
            Some((_, generation)) if generation == view.generation => continue,
            _ => {}
        }
        if config.rules.is_empty() {
            continue;
        }
        // This takes up to patterns × tables comparisons, which must not delay the monitor.
        let search = spawn_blocking(move || describe_unmatched_patterns(&config, &view.catalog));
        let Ok(warnings) = search.await else { continue };
        for (_, warning) in warnings.difference(&logged) {
            warn!("{warning}");
        }
        logged = warnings;
    }
}

/// Returns a rule's index and a warning for each pattern that matches nothing in `catalog`.
fn describe_unmatched_patterns(config: &Config, catalog: &Catalog) -> BTreeSet<(usize, String)> {
    let tables: Vec<_> = catalog.tables().map(|table| (&*table.schema, &*table.name)).collect();
    let mut warnings = BTreeSet::new();
    for (index, rule) in config.rules.iter().enumerate() {
        for pattern in &rule.tables {
            if !tables.iter().any(|(schema, table)| pattern.matches(schema, table)) {
                let (number, line) = (index + 1, rule.line);
                let pattern = pattern.describe_unmatched(tables.iter().copied());
                let warning =
                    format!("rule {number} (line {line}): no table or view matches {pattern}");
                warnings.insert((index, warning));
            }
        }
    }
    warnings
}
