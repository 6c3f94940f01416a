//! Compares each replica with the primary, as the monitor does.

use std::sync::Arc;
use std::time::Duration;

use super::report::Section;
use super::survey::{Lag, Survey, User};
use crate::cluster::differences::{
    ComparisonInput, Difference, Evidence, Inspector, Refresh, compare_servers,
};
use crate::cluster::{PRIMARY, Probe, Setup};
use crate::commands::tasks;
use crate::net::LinkError;

const INSPECTION_TIMEOUT: Duration = Duration::from_secs(30);

/// `None` for the primary, and where another finding already explains why there is no comparison.
pub type ComparisonResult = Option<Result<Vec<Difference>, String>>;

/// Returns one result for each server.
pub async fn compare_replicas(setup: &Arc<Setup>, survey: &Survey) -> Vec<ComparisonResult> {
    let can_inspect = |index: usize| {
        survey.servers[index]
            .look
            .as_ref()
            .is_ok_and(|look| look.login.lacks(&["SELECT"]).is_empty())
    };
    let inspect_server = |server_index| {
        let is_needed =
            can_inspect(PRIMARY) && can_inspect(server_index) && survey.servers.len() > 1;
        let setup = setup.clone();
        async move {
            let address = setup.address(server_index).filter(|_| is_needed)?;
            let inspecting = async {
                let probe = Probe::open(address, &setup.config.monitor, &setup.connector).await?;
                Inspector::new(probe, Refresh::default()).await
            };
            Some(LinkError::within(INSPECTION_TIMEOUT, inspecting).await)
        }
    };
    let mut inspectors = tasks::all(setup.servers().map(inspect_server)).await;
    let (mut primary, mut results) = (inspectors.remove(PRIMARY), vec![None]);
    for replica in inspectors {
        results.push(match primary.as_mut().zip(replica) {
            None => None,
            Some((Err(error), _)) => Some(Err(format!("on the primary: {error}"))),
            Some((_, Err(error))) => Some(Err(error.to_string())),
            Some((Ok(primary), Ok(replica))) => {
                Some(compare_replica(setup, primary, &replica).await.map_err(|e| e.to_string()))
            }
        });
    }
    results
}

async fn compare_replica(
    setup: &Setup,
    primary: &mut Inspector,
    replica: &Inspector,
) -> Result<Vec<Difference>, LinkError> {
    let reading = primary.read_definers(&replica.snapshot);
    let definers = LinkError::within(INSPECTION_TIMEOUT, reading).await?;
    Ok(compare_servers(&ComparisonInput {
        primary: &primary.snapshot,
        replica: &replica.snapshot,
        config: &setup.config,
        definers: &definers,
        previous: None,
    }))
}

pub fn report_differences(
    survey: &Survey,
    server_index: usize,
    result: &ComparisonResult,
    section: &mut Section,
) {
    // The lag was measured just before the comparison.
    let has_caught_up = matches!(survey.servers[server_index].lag, Some(Ok(Lag::Within(_))));
    match result {
        None => {}
        Some(Err(error)) => {
            section.error(format!(
                "it gets no reads, because it cannot be compared with the primary: {error}"
            ));
        }
        Some(Ok(differences)) => {
            if differences.is_empty() {
                section.ok("it does not differ from the primary in anything that reads depend on");
            }
            for difference in differences {
                if difference.evidence == Evidence::Confirmed
                    || difference.evidence == Evidence::MayBeLag && has_caught_up
                {
                    section.warning(difference);
                }
            }
            if has_caught_up && !differences.iter().any(|d| d.subject.starts_with("grants")) {
                report_other_grants(survey, server_index, section);
            }
        }
    }
}

/// Privileges other than `SELECT` matter once the replica is promoted.
fn report_other_grants(survey: &Survey, server_index: usize, section: &mut Section) {
    for users in survey.servers[PRIMARY].users.iter().zip(&survey.servers[server_index].users) {
        if let (Ok(on_primary), Ok(User { login, .. })) = users
            && !on_primary.login.is_like(login)
        {
            section
                .warning(format!(
                    "{} has other grants than on the primary, which no offloaded read depends on. \
                     Compare:",
                    login.user
                ))
                .with_sql(format!("SHOW GRANTS FOR {};", login.account()));
        }
    }
}
