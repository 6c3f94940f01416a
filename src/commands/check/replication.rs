//! Whether each server has the role that the file gives it.

use std::time::Duration;

use super::report::{Level, Section};
use super::survey::{Lag, Survey, Surveyed};
use crate::cluster::doubt::{Doubt, DoubtDetector};
use crate::cluster::replication::{self, Unfit};
use crate::cluster::{MonitorError, PRIMARY};
use crate::commands::look::Look;
use crate::config::{Config, Rule};
use crate::output::duration;
use crate::route;

pub fn judge_primary(config: &Config, survey: &Survey, look: &Look, section: &mut Section) {
    let source = look.status.as_ref().and_then(replication::connected_source);
    let looks = || survey.servers.iter().filter_map(|own| Some((own, own.look.as_ref().ok()?)));
    let followed = looks().skip(1).find(|(_, other)| Some(other.as_source()) == source);
    let upstream = match (followed, look.upstream()) {
        (Some((server, _)), _) => Some(format!("{} ({})", server.name, server.address)),
        (None, upstream) => upstream.map(|(host, port)| format!("{host}:{port}")),
    };
    // Two writable roots are reported with the replica.
    let has_second_root = looks().skip(1).any(|(_, other)| is_root(other) && is_root(look));
    let doubt = find_doubt(config, survey).filter(|_| look.is_writable && !has_second_root);
    if let Some(doubt) = doubt {
        let message = doubt.describe(&survey.servers[doubt.replica_index + 1].name);
        section.error(format!("it gets no writes: {message}"));
    }
    match (look.is_writable, upstream) {
        _ if doubt.is_some() => {}
        (true, None) => section.ok("it is writable"),
        (true, Some(upstream)) => {
            section.warning(format!(
                "it is writable, but is itself a replica of {upstream}; writes made there bypass \
                 Sluice, so check that this is the primary"
            ));
        }
        (false, Some(upstream)) => {
            section.error(format!(
                "it is a read-only replica of {upstream}; make the server that takes writes the \
                 [primary]"
            ));
        }
        (false, None) => {
            section
                .error("it is read-only, so writes fail; turn read_only off if it is the primary");
        }
    }
    match look.log {
        Some(Ok(())) => {
            let by = if uses_gtids(look) { "with GTIDs" } else { "without GTIDs" };
            section
                .ok(format!("its binary log is in {} format, {by}", look.global("binlog_format")));
        }
        Some(Err(why)) => {
            let is_needed = !config.replicas.is_empty() || !config.filters.is_empty();
            let level = if is_needed { Level::Error } else { Level::Warning };
            section.add(level, format!("no replica or filter can be used, because it {why}"));
        }
        None => {}
    }
    // A server that could not be asked for its id may be any of them.
    if looks().count() == survey.servers.len() {
        for replica in &survey.registered {
            if looks().all(|(_, known)| known.global("server_id") != replica.id) {
                let at = match &*replica.host {
                    "" => format!("port {}", replica.port),
                    host => format!("{host}:{}", replica.port),
                };
                let id = &replica.id;
                section
                    .warning(format!("a replica of it is not in the file: server_id {id}, {at}"));
            }
        }
    }
}

/// What a Sluice that started now would conclude.
fn find_doubt(config: &Config, survey: &Survey) -> Option<Doubt> {
    let replicas = survey.servers.iter().skip(1).map(Surveyed::to_observation);
    DoubtDetector::new(config).assess_once(survey.servers[PRIMARY].to_observation()?, replicas)
}

fn is_root(look: &Look) -> bool {
    look.is_writable && look.status.is_some() && look.upstream().is_none()
}

pub fn uses_gtids(primary: &Look) -> bool {
    primary.mariadb || primary.global("gtid_mode") == "ON"
}

pub fn judge_replica(
    config: &Config,
    survey: &Survey,
    place: usize,
    [look, primary]: [&Look; 2],
    section: &mut Section,
) {
    let server = &survey.servers[place];
    let same = (survey.servers.iter().take(place))
        .find(|other| other.look.as_ref().is_ok_and(|other| other.is_same_server(look)));
    if let Some(other) = same {
        section.error(format!("it is the same server as {}; take it out of the file", other.name));
        return;
    }
    if is_root(look) && is_root(primary) {
        let (name, address) = (server.name.clone(), server.address.clone());
        let error = MonitorError::TwoPrimaries { primary: config.primary.clone(), name, address };
        section.error(format!("Sluice will not start: {error}"));
        return;
    }
    match (look.applied(primary), &server.lag) {
        (Some(Err(unfit)), lag) => {
            judge_unfit(look, &unfit, section);
            if let Some(Ok(Lag::Diverged(divergence))) = lag {
                section.error(divergence);
            }
        }
        (_, Some(Ok(lag))) => judge_lag(look, lag, loosest_lag(config, place - 1), section),
        (_, Some(Err(error))) => judge_unfit(look, &Unfit::of_outage(error), section),
        (Some(Ok(_)), None) => section.ok("it replicates from the primary; its lag is unknown"),
        // The missing grant has been reported.
        (None, None) => {}
    }
    if look.is_writable {
        section
            .warning("it is writable, so a write that bypasses Sluice makes it diverge:")
            .with_sql("SET GLOBAL read_only = ON;");
    }
}

fn judge_unfit(look: &Look, unfit: &Unfit, section: &mut Section) {
    // The text of an applier's error can quote rows, so only its number is shown.
    let detail = match (unfit, look.upstream()) {
        (Unfit::NotApplying, _) => match look.status_field(&["Last_SQL_Errno"]) {
            "" | "0" => "; run START REPLICA on it".into(),
            number => format!(", by error {number}; see SHOW REPLICA STATUS on it"),
        },
        (Unfit::NotReceiving, _) => match look.status_field(&["Last_IO_Error"]) {
            "" => "; run START REPLICA on it".into(),
            error => format!(": {error}"),
        },
        (Unfit::OtherSource, Some((host, port))) => format!(", but from {host}:{port}"),
        _ => String::new(),
    };
    section.error(format!("it gets no reads: {unfit}{detail}"));
}

fn judge_lag(look: &Look, lag: &Lag, max_lag: Duration, section: &mut Section) {
    let delay = Duration::from_secs(look.status_field(&["SQL_Delay"]).parse().unwrap_or(0));
    let limit = duration(max_lag);
    match *lag {
        Lag::Diverged(ref divergence) => {
            return judge_unfit(look, &Unfit::Diverged(divergence.clone()), section);
        }
        Lag::Ahead => return judge_unfit(look, &Unfit::Ahead, section),
        Lag::Within(took) if took <= max_lag => section.ok(format!(
            "it replicates from the primary, and caught up with it in {} ms",
            took.as_millis()
        )),
        Lag::Beyond(waited) if waited < max_lag => {
            let waited = duration(waited);
            section.warning(format!("it is more than {waited} behind; its max_lag is {limit}"));
        }
        _ => {
            section.warning(format!(
                "it gets no reads just now: it is more than max_lag, {limit}, behind the primary"
            ));
        }
    }
    if delay >= max_lag {
        section.warning(format!(
            "it is set to apply writes {} late and max_lag is {limit}, so it gets reads only \
             while the primary is idle",
            duration(delay)
        ));
    }
}

/// The largest `max_lag` of any read that may be sent to that replica.
pub fn loosest_lag(config: &Config, replica: usize) -> Duration {
    let may_use = |rule: &&Rule| {
        let names_it = |read| route::replicas(config, read).iter().any(|own| own == replica);
        rule.read.as_ref().is_none_or(names_it)
    };
    let of_rules = config.rules.iter().filter(may_use).filter_map(|rule| rule.max_lag);
    of_rules.fold(config.routing.max_lag, Duration::max)
}
