//! `sluice check`. `survey` asks the servers, and the other files judge what it found.

mod accounts;
mod differences;
mod filters;
mod replication;
mod report;
mod rules;
mod settings;
mod survey;
#[cfg(test)]
mod tests;

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use self::differences::ComparisonResult;
use self::report::{Report, Section};
use self::survey::Survey;
use super::{Outcome, tasks};
use crate::cluster::{PRIMARY, Setup};
use crate::config::Config;
use crate::output::{count, list, print};

/// Check the configuration file and the servers that it names.
///
/// It tries every login on every server, and checks grants, replication, the binary log, rules,
/// filters, the settings that keep reads on the primary, and how each replica differs from the
/// primary. It writes nothing to the servers. The exit status is 1 if there is an error; warnings
/// leave it at 0.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sluice check --config /etc/sluice/config.toml")]
pub struct Check {
    /// Check only the file, and contact no server.
    #[arg(long)]
    offline: bool,
}

impl Check {
    pub fn run(self, path: &Path) -> Outcome {
        let report = match load(path) {
            Ok(setup) if self.offline => judge(&setup.config, None, &[]),
            Ok(setup) => {
                let setup = Arc::new(setup);
                let (survey, comparisons) = tasks::run(async {
                    let survey = Survey::take(setup.clone()).await;
                    let comparisons = differences::compare_replicas(&setup, &survey).await;
                    (survey, comparisons)
                })?;
                judge(&setup.config, Some(&survey), &comparisons)
            }
            Err(error) => {
                let mut file = Section::new(path.display());
                file.error(error);
                Report(vec![file])
            }
        };
        let coloured = std::io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        print(&report.render(coloured))?;
        Ok(if report.has_errors() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// As at start-up, which also matches each certificate with its key.
fn load(path: &Path) -> Result<Setup, Box<dyn std::error::Error>> {
    Ok(Setup::new(Config::load(path)?)?)
}

fn judge(config: &Config, survey: Option<&Survey>, comparisons: &[ComparisonResult]) -> Report {
    let mut file = Section::new(config.path.display());
    let parts = [
        count(config.replicas.len(), "replica"),
        count(config.users.len(), "user"),
        count(config.rules.len(), "rule"),
        count(config.filters.len(), "filter"),
    ];
    file.ok(format!("valid, with {}", list(parts, "and")));
    rules::judge_destinations(config, &mut file);
    let mut sections = vec![file];
    if let Some(survey) = survey {
        for index in 0..survey.servers.len() {
            let mut section = judge_server(config, survey, index);
            if let Some(result) = comparisons.get(index) {
                differences::report_differences(survey, index, result, &mut section);
            }
            sections.push(section);
        }
    }
    sections.push(rules::judge(config, survey.map(|survey| &survey.tables)));
    sections.push(filters::judge(config, survey));
    Report(sections)
}

fn judge_server(config: &Config, survey: &Survey, place: usize) -> Section {
    let server = &survey.servers[place];
    let mut section = Section::new(format!("{} ({})", server.name, server.address));
    accounts::judge(config, survey, place, &mut section);
    let Ok(look) = &server.look else { return section };
    if place == PRIMARY {
        replication::judge_primary(config, survey, look, &mut section);
        settings::judge_primary(config, look, &mut section);
    } else if let Some(primary) = survey.primary() {
        replication::judge_replica(config, survey, place, [look, primary], &mut section);
        settings::judge_replica(look, primary, &mut section);
    } else {
        section.warning("its replication cannot be checked without the primary");
    }
    settings::judge_pool(config, look, &mut section);
    section
}
