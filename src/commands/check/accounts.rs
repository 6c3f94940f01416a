//! Logins and grants on one server.

use super::report::{Level, Section};
use super::survey::{Survey, Surveyed};
use crate::cluster::PRIMARY;
use crate::commands::grants;
use crate::commands::look::Look;
use crate::config::Config;
use crate::net::LinkError;
use crate::output::list;
use crate::wire::code;

pub fn judge(config: &Config, survey: &Survey, place: usize, section: &mut Section) {
    let server = &survey.servers[place];
    match &server.look {
        Ok(look) => judge_grants(config, survey, place, look, section),
        // Every user would only say the same.
        Err(error @ LinkError::Io(_)) => {
            section.error(format!("it does not answer: {error}"));
            return;
        }
        Err(error) => {
            let name = &config.monitor.name;
            section.error(format!("the monitor, {name}, is refused: {}", refusal(error)));
        }
    }
    judge_users(config, server, section);
}

fn refusal(error: &LinkError) -> String {
    match error {
        LinkError::Server(own) if own.code == code::ACCESS_DENIED => {
            format!("{error}; check its password, and that the account allows this host")
        }
        _ => error.to_string(),
    }
}

fn judge_grants(config: &Config, survey: &Survey, place: usize, look: &Look, out: &mut Section) {
    let (account, product) = (look.login.account(), look.product());
    let missing = grants::missing(look, !config.filters.is_empty());
    if missing.is_empty() {
        return out.ok(format!("{product}; the monitor, {account}, has its grants"));
    }
    let (level, effect) = match (place, &look.status) {
        (PRIMARY, _) if missing == [grants::FOR_FILTERS] => (Level::Error, "that filters need"),
        (PRIMARY, _) | (_, None) => (Level::Error, "that it needs"),
        _ if missing.contains(&"SELECT") => (Level::Error, "that it needs"),
        _ => (Level::Warning, "that it will need if this replica is promoted"),
    };
    let grant = grants::statement(&missing, &account);
    // A GRANT that replicates would stop any replica that lacks this very account.
    let has_account = |server: &Surveyed| {
        server.look.as_ref().is_ok_and(|other| other.login.account() == account)
    };
    let (there, sql) = if survey.servers.iter().all(has_account) {
        ("on the primary, from where it replicates", grant)
    } else {
        let there = match look.global("super_read_only") {
            "ON" => "on this server alone, with super_read_only off",
            _ => "on this server alone",
        };
        (there, format!("SET sql_log_bin = 0; {grant} SET sql_log_bin = 1;"))
    };
    out.add(level, format!("{product}; the monitor lacks grants {effect}. Run {there}:"))
        .with_sql(sql);
}

fn judge_users(config: &Config, server: &Surveyed, section: &mut Section) {
    let names = || config.users.iter().map(|account| &account.name);
    let admitted = names().zip(&server.users).filter(|(_, user)| user.is_ok());
    let admitted = list(admitted.map(|(name, _)| name), "and");
    if !admitted.is_empty() {
        section.ok(format!("{admitted} can log in"));
    }
    for (name, user) in names().zip(&server.users) {
        let user = match user {
            Ok(user) => user,
            Err(error) => {
                section.error(format!("{name} cannot log in: {}", refusal(error)));
                continue;
            }
        };
        if let Some(error) = &user.without_tls {
            section.warning(format!(
                "{name} can log in only from clients that use TLS ({error}); to encrypt for all, \
                 set mode = \"required\" in [server_tls]"
            ));
        }
    }
    let untried = list(names().skip(server.users.len()), "and");
    if !untried.is_empty() {
        section.warning(format!("the login of {untried} was not tried"));
    }
}
