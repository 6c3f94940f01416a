//! Which replicas could give a read another result than the primary, by the monitor's comparison.

use std::sync::Arc;
use std::time::Duration;

use super::{Asked, Known, Page};
use crate::cluster::Probe;
use crate::cluster::differences::{
    ComparisonInput, Difference, Evidence, Inspector, ReadProfile, Refresh, compare_servers,
};
use crate::commands::tasks;
use crate::net::{Connector, LinkError};
use crate::route::{Policy, Reason};
use crate::sql::Plan;

const LABEL: &str = "Replicas";
const INSPECTION_TIMEOUT: Duration = Duration::from_secs(10);

/// A replica's differences from the primary, or why it could not be compared.
pub type Comparison = Result<Vec<Difference>, String>;

/// Returns one comparison for each replica of the config.
pub async fn compare_replicas(
    asked: &Asked,
    connector: Arc<Connector>,
    primary_probe: Probe,
) -> Result<Vec<Comparison>, LinkError> {
    let config = &asked.config;
    let mut primary = Inspector::new(primary_probe, Refresh::default()).await?;
    let inspect_replica = |index: usize| {
        let (config, connector) = (config.clone(), connector.clone());
        LinkError::within(INSPECTION_TIMEOUT, async move {
            let address = &config.replicas[index].address;
            let probe = Probe::open(address, &config.monitor, &connector).await?;
            Inspector::new(probe, Refresh::default()).await
        })
    };
    let mut comparisons = Vec::new();
    for replica in tasks::all((0..config.replicas.len()).map(inspect_replica)).await {
        comparisons.push(match replica {
            Err(error) => Err(error.to_string()),
            Ok(replica) => {
                let definers = primary.read_definers(&replica.snapshot).await?;
                Ok(compare_servers(&ComparisonInput {
                    primary: &primary.snapshot,
                    replica: &replica.snapshot,
                    config,
                    definers: &definers,
                    previous: None,
                }))
            }
        });
    }
    Ok(comparisons)
}

/// The differences of the replica at `index` that affect the statement.
fn find_differences<'a>(
    asked: &Asked,
    known: &'a Known,
    plan: &Plan,
    index: usize,
) -> Vec<&'a Difference> {
    let read = ReadProfile {
        sql: &asked.sql,
        sensitivity: plan.sensitivity,
        tables: &plan.reads,
        catalog: &known.catalog,
        time_zones: [&*known.settings.variables.time_zone; 2],
        is_encrypted: false,
    };
    let user_name = &asked.config.users[asked.user].name;
    let differences = known.comparisons.get(index).into_iter().flatten().flatten();
    // The monitor repeats an inconclusive measurement.
    let conclusive = differences.filter(|difference| difference.evidence != Evidence::Inconclusive);
    conclusive.filter(|difference| difference.affects_read(user_name, &read)).collect()
}

/// Returns `policy` without the replicas that differ from the primary for the statement.
pub fn exclude_differing_replicas(
    asked: &Asked,
    known: &Known,
    plan: &Plan,
    policy: Policy,
) -> Result<Policy, Reason> {
    let is_equivalent = |&index: &usize| find_differences(asked, known, plan, index).is_empty();
    let remaining =
        Policy { replicas: policy.replicas.iter().filter(is_equivalent).collect(), ..policy };
    match remaining.replicas.is_empty() && !policy.replicas.is_empty() {
        true => Err(Reason::ReplicaDiffers),
        false => Ok(remaining),
    }
}

/// For the replicas that `policy` allows.
pub fn describe_differences(
    asked: &Asked,
    known: &Known,
    plan: &Plan,
    policy: &Policy,
    page: &mut Page,
) {
    for index in policy.replicas.iter() {
        let name = &asked.config.replicas[index].name;
        if let Some(Err(error)) = known.comparisons.get(index) {
            page.say(
                LABEL,
                format!(
                    "{name} gets no reads while it cannot be compared with the primary: {error}."
                ),
            );
        }
        for difference in find_differences(asked, known, plan, index) {
            let may_be_lag = difference.evidence == Evidence::MayBeLag;
            let caveat = if may_be_lag { " It may only be lagging." } else { "" };
            page.say(LABEL, format!("Not {name}: {difference}.{caveat}"));
        }
    }
}
