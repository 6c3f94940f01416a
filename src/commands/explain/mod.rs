//! `sluice explain`. `gather` asks the servers; the other files put the proxy's own plan in words.

mod differences;
mod divergence;
mod filter;
mod gather;
mod page;
mod route;
mod session;
#[cfg(test)]
mod tests;
mod writes;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::Arc;

use self::page::Page;
use super::{Outcome, tasks};
use crate::config::{self, Config};
use crate::filter::{Invalidation, Trial, Trouble};
use crate::output::{list, print};
use crate::pool::Settings;
use crate::sql::{
    Analyzer, Catalog, Constant, Context, Hint, Logged, Places, Plan, PrimaryOnly, RowKeys, Run,
};

/// Say where a statement would go, by which rule, and why.
///
/// It also says which reads a write holds back, whether the statement keeps its session on the
/// primary, and whether a filter could answer it. The statement is never sent to a server: only
/// definitions and settings are read, with the monitor's account. The answer is for a new session
/// that speaks utf8mb4 and has the primary's default settings.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  sluice explain --database shop \"SELECT * FROM customer WHERE email = ?\""
)]
pub struct Explain {
    /// The statement, with ? for any parameter. Without one, or with -, it is read from standard input.
    sql: Option<OsString>,
    /// The account that sends it [default: the first in the file].
    #[arg(short, long, value_name = "NAME")]
    user: Option<String>,
    /// The session's default database.
    #[arg(short = 'D', long, value_name = "NAME")]
    database: Option<String>,
}

/// A statement, and who sends it.
struct Asked {
    config: Arc<Config>,
    /// A place in the config.
    user: usize,
    database: Option<String>,
    sql: Vec<u8>,
}

/// What a running Sluice would know.
struct Known {
    catalog: Catalog,
    /// Those of a new session.
    settings: Settings,
    /// The `GRANT` without which Sluice does not trust the catalog.
    blinding_grant: Option<String>,
    /// Whether `= BINARY 'x'` gets a warning.
    warns_of_binary: bool,
    /// Whether the primary has `binlog_format = STATEMENT`.
    is_statement_format: bool,
    /// By replica. Empty for a statement that only the primary can run.
    comparisons: Vec<differences::Comparison>,
    /// The filters on the statement's tables.
    filters: Vec<(config::Filter, Result<Trial, Trouble>)>,
}

struct Planned<'a> {
    plan: Rc<Plan>,
    hint: Hint<'a>,
    places: Option<Places>,
    rows: Option<RowKeys>,
}

impl Explain {
    pub fn run(self, path: &Path) -> Outcome {
        let config = Arc::new(Config::load(path)?);
        let names = || config.users.iter().map(|user| &user.name);
        let user = match &self.user {
            None => 0,
            Some(name) => names().position(|own| own == name).ok_or_else(|| {
                format!("no [[user]] is named {name:?}; the file has {}", list(names(), "and"))
            })?,
        };
        let asked = Asked { config, user, database: self.database, sql: statement(self.sql)? };
        let known = tasks::run(gather::known(&asked))??;
        print(&describe(&asked, known).render())?;
        Ok(ExitCode::SUCCESS)
    }
}

fn statement(argument: Option<OsString>) -> io::Result<Vec<u8>> {
    let mut sql = Vec::new();
    match argument.filter(|text| text != "-") {
        Some(text) => sql = text.into_vec(),
        None => {
            if io::stdin().is_terminal() {
                let _ = writeln!(io::stderr(), "Type a statement, then Ctrl-D.");
            }
            io::stdin().read_to_end(&mut sql)?;
        }
    }
    let sql = sql.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&sql);
    if sql.trim_ascii().is_empty() {
        return Err(io::Error::other("give a statement, as an argument or on standard input"));
    } else if str::from_utf8(sql).is_err() {
        return Err(io::Error::other("the statement is not UTF-8"));
    }
    Ok(sql.to_vec())
}

impl Known {
    /// Whether the binary log's follower would build `filter` again after `sql`.
    fn invalidates_filter(&self, sql: &[u8], plan: &Plan, filter: &config::Filter) -> bool {
        let is_batch = plan.primary_only == Some(PrimaryOnly::Batch);
        let definitions = Logged::predict_definitions(sql, self.settings.variables.mode, is_batch);
        definitions.iter().any(|logged| Invalidation::from_statement(logged, filter).is_some())
    }

    fn plan<'a>(&self, sql: &'a [u8]) -> Planned<'a> {
        let context = Context {
            mode: self.settings.variables.mode,
            schema: self.settings.schema.as_deref(),
            catalog: &self.catalog,
            generation: 0,
        };
        let mut analyzer = Analyzer::new();
        let (plan, hint) = analyzer.plan(sql, &context);
        let places = plan.lookup.as_ref().and_then(|lookup| analyzer.places(lookup));
        // Any column that has stamps of its own, but for a UUID, takes this value.
        let parameter = |_| Constant::Text(b"1"[..].into());
        let run = Run { sql, mode: context.mode, keeps_ascii: true, parameter: &parameter };
        let rows = plan.keyed.as_ref().and_then(|keyed| analyzer.rows(keyed, &run));
        Planned { plan, hint, places, rows }
    }
}

fn describe(asked: &Asked, mut known: Known) -> Page {
    let mut page = Page::default();
    let planned = known.plan(&asked.sql);
    if divergence::describe_rejection(asked, &known, &planned.plan, &mut page) {
        return page;
    }
    let policy = route::describe(asked, &known, &planned, &mut page);
    if let Some(grant) = &known.blinding_grant {
        page.say("Why", "The monitor's account cannot see the whole catalog, so the primary runs everything. Run there:");
        page.say("Why", grant);
        return page;
    }
    writes::describe(asked, &mut known, &planned, &mut page);
    divergence::describe_divergence(asked, &known, &planned.plan, &mut page);
    session::describe(&known, &planned.plan, &mut page);
    filter::describe(asked, &known, &planned, policy, &mut page);
    page
}
