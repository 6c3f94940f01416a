//! The status as `sluice status` prints it.

use std::io::{self, Write};
use std::time::Duration;

use tabwriter::TabWriter;

use super::status::{Count, Difference, Reads, Server, Shape, Status};
use crate::filter;
use crate::output::printable;

const SHAPES: usize = 10;
/// In characters. The JSON and the page have more.
const SQL_HEAD: usize = 40;
const SQL_TAIL: usize = 70;

pub fn of(status: &Status) -> io::Result<String> {
    let mut out = TabWriter::new(Vec::new());
    let uptime = humantime::format_duration(Duration::from_secs(status.uptime_seconds));
    let Status { version, readiness, clients, .. } = status;
    let plural = if *clients == 1 { "" } else { "s" };
    writeln!(out, "Sluice {version}, up {uptime}, {clients} client{plural}, {readiness}")?;
    servers(&mut out, &status.servers)?;
    reads(&mut out, &status.reads)?;
    filters(&mut out, &status.filters)?;
    shapes(&mut out, &status.shapes)?;
    out.flush()?;
    let bytes = out.into_inner().map_err(|error| io::Error::other(error.to_string()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn servers(out: &mut impl Write, servers: &[Server]) -> io::Result<()> {
    writeln!(
        out,
        "\nSERVER\tROLE\tADDRESS\tSTATE\tLAG\tCONNECTIONS\tWAITING\tRUNNING\tSTATEMENTS"
    )?;
    for server in servers {
        let Server { name, role, address, state, connections: pool, running, .. } = server;
        let group = server.group.as_ref().map_or(String::new(), |group| format!(" ({group})"));
        let lag = server.lag_ms.map_or("-".to_owned(), |lag| format!("{lag} ms"));
        let limit = pool.limit.map_or("?".to_owned(), |limit| limit.to_string());
        writeln!(
            out,
            "{name}\t{role}{group}\t{address}\t{state}\t{lag}\t{}/{limit}\t{}\t{running}\t{}",
            pool.open, pool.waiting, server.statements
        )?;
    }
    for server in servers {
        explain(out, &server.name, &server.why)?;
        for Difference { description, effect, .. } in &server.differences {
            explain(out, &server.name, &Some(format!("{description}, so {effect}")))?;
        }
    }
    Ok(())
}

fn reads(out: &mut impl Write, reads: &Reads) -> io::Result<()> {
    let Some(ratio) = reads.offloaded_ratio else { return writeln!(out, "\nNo reads yet.") };
    let by = &reads.by_route;
    writeln!(
        out,
        "\n{:.1}% of {} reads offloaded: {} to replicas, {} answered by filters, {} on the primary",
        ratio * 100.0,
        reads.total,
        by.replica,
        by.sluice,
        by.primary
    )?;
    if by.primary > 0 {
        writeln!(out, "\nON THE PRIMARY\tREADS\tSHARE\tWHY")?;
    }
    reads.stayed_on_primary.iter().try_for_each(|Count { reason, meaning, count, .. }| {
        writeln!(out, "{reason}\t{count}\t{:.1}%\t{meaning}", percent(*count, by.primary))
    })
}

fn filters(out: &mut impl Write, filters: &[filter::Report]) -> io::Result<()> {
    if !filters.is_empty() {
        writeln!(out, "\nFILTER\tSTATE\tKEYS\tBYTES\tSTOPPED\tPASSED\tFALSE POSITIVES\tLAG")?;
    }
    for filter in filters {
        let filter::Report { state, keys, bytes, stopped, passed, lag_ms, .. } = filter;
        let (name, rate) = (printable(&filter.name), filter.false_positive_ratio * 100.0);
        writeln!(
            out,
            "{name}\t{state}\t{keys}\t{bytes}\t{stopped}\t{passed}\t{rate:.3}%\t{lag_ms} ms"
        )?;
    }
    filters.iter().try_for_each(|filter| {
        explain(out, &filter.name, &filter.why)?;
        explain(out, &filter.name, &filter.progress.as_ref().map(filter::Progress::to_string))
    })
}

fn shapes(out: &mut impl Write, shapes: &[Shape]) -> io::Result<()> {
    if !shapes.is_empty() {
        writeln!(out, "\nPER SECOND\tRUNS\tMOSTLY\tREASON\tSTATEMENT")?;
    }
    for Shape { sql, count, per_second, routes } in shapes.iter().take(SHAPES) {
        let Some(usual @ Count { route, reason, .. }) = routes.first() else { continue };
        let (share, sql) = (percent(usual.count, *count), shortened(&printable(sql)));
        writeln!(out, "{per_second:.1}\t{count}\t{route}\t{reason} {share:.0}%\t{sql}")?;
    }
    Ok(())
}

fn explain(out: &mut impl Write, name: &str, why: &Option<String>) -> io::Result<()> {
    why.iter().try_for_each(|why| writeln!(out, "  {}: {}", printable(name), printable(why)))
}

fn percent(part: u64, whole: u64) -> f64 {
    part as f64 * 100.0 / whole.max(1) as f64
}

fn shortened(sql: &str) -> String {
    let all: Vec<_> = sql.chars().collect();
    if all.len() <= SQL_HEAD + SQL_TAIL {
        return sql.to_owned();
    }
    [&all[..SQL_HEAD], &[' ', '…', ' '], &all[all.len() - SQL_TAIL..]].concat().iter().collect()
}
