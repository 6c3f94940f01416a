//! `/metrics`. Rare events are counted where they happen, in the process's recorder. All else is
//! read at each scrape into a new one, so that what a reload has removed leaves no series behind.

use std::io;

use metrics::{counter, describe_counter, describe_gauge, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use super::status::{Server, Status};
use crate::filter;
use crate::log::{DROPPED_LINES, DropReason};
use crate::session::Shared;

pub const FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";

type Labels<'a> = &'a [(&'static str, &'a str)];

pub struct Exporter(PrometheusHandle);

impl Exporter {
    pub fn install() -> io::Result<Self> {
        let events = PrometheusBuilder::new().install_recorder().map_err(io::Error::other)?;
        // They start at 0, or a rate would miss the first of each.
        total("sluice_logins_refused_total", "Logins that were refused.", &[], 0);
        total("sluice_clients_refused_total", "Clients turned away at a limit.", &[], 0);
        total("sluice_promotions_total", "Promotions that Sluice has followed.", &[], 0);
        let help = "Writes that were rejected because replicas would not get them.";
        total("sluice_unreplicated_writes_rejected_total", help, &[], 0);
        total("sluice_diverging_writes_total", "Writes that made tables primary-only.", &[], 0);
        for result in ["applied", "refused"] {
            total("sluice_reloads_total", "Reloads of the file.", &[("result", result)], 0);
        }
        describe_counter!("sluice_server_connections_opened_total", "Connections opened.");
        Ok(Self(events))
    }

    pub fn render(&self, shared: &Shared) -> String {
        let status = Status::of(shared);
        let is_known = |name: &str| status.servers.iter().any(|server| server.name == name);
        let mut statements = shared.traffic.lock().statements.clone();
        statements.retain(|name, _| name.is_empty() || is_known(name));
        let recorder = PrometheusBuilder::new().build_recorder();
        metrics::with_local_recorder(&recorder, || {
            record_sluice(&status);
            status.servers.iter().for_each(record_server);
            status.filters.iter().for_each(record_filter);
            for (server, counts) in &statements {
                for (reason, count) in counts.iter() {
                    let labels = [("server", &**server), ("reason", reason.label())];
                    total("sluice_statements_total", "Statements routed.", &labels, count);
                }
            }
        });
        let mut text = recorder.handle().render();
        // A recorder cannot forget a series. Servers' names need no escapes.
        for line in self.0.render().split_inclusive('\n') {
            let server = line.split_once("server=\"").and_then(|(_, rest)| rest.split_once('"'));
            if server.is_none_or(|(name, _)| is_known(name)) {
                text.push_str(line);
            }
        }
        text
    }
}

fn record_sluice(status: &Status) {
    level("sluice_build_info", "Always 1.", &[("version", &status.version)], 1.0);
    level("sluice_ready", "Whether /readyz succeeds.", &[], status.ready.into());
    level("sluice_clients", "Clients that are connected.", &[], status.clients as f64);
    for reason in DropReason::ALL {
        let (labels, count) = ([("reason", reason.label())], DROPPED_LINES.get(reason));
        total("sluice_log_lines_dropped_total", "Log lines that were not written.", &labels, count);
    }
    let reads = &status.reads.by_route;
    for (route, count) in
        [("primary", reads.primary), ("replica", reads.replica), ("sluice", reads.sluice)]
    {
        total("sluice_reads_total", "Reads, by what answered.", &[("route", route)], count);
    }
    for stayed in &status.reads.stayed_on_primary {
        let help = "Reads that stayed on the primary.";
        total("sluice_primary_reads_total", help, &[("reason", &stayed.reason)], stayed.count);
    }
}

fn record_server(server: &Server) {
    let own = |name, help, value| level(name, help, &[("server", &server.name)], value);
    let pool = &server.connections;
    own("sluice_server_up", "Whether it answers and, as a replica, replicates.", server.up.into());
    own("sluice_server_drained", "Whether it has been drained.", server.drained.into());
    own("sluice_server_connections", "Connections that are open.", pool.open as f64);
    own("sluice_server_waiting_clients", "Clients waiting for a connection.", pool.waiting as f64);
    own("sluice_server_running_statements", "Statements that are running.", server.running as f64);
    if let Some(limit) = pool.limit {
        own("sluice_server_connections_limit", "The most that Sluice opens.", limit as f64);
    }
    if server.role == "replica" {
        let help = "How far it is behind the primary, or NaN if that is not known.";
        let lag = server.lag_ms.map_or(f64::NAN, seconds);
        level("sluice_replica_lag_seconds", help, &[("replica", &server.name)], lag);
    }
}

fn record_filter(filter: &filter::Report) {
    let labels = [("filter", &*filter.name)];
    let own = |name, help, value| level(name, help, &labels, value);
    own("sluice_filter_answering", "Whether it answers lookups.", filter.answering.into());
    own("sluice_filter_building", "Whether its column is being scanned.", filter.building.into());
    let (rows, expected) =
        filter.progress.as_ref().map_or((0, 0), |own| (own.rows, own.expected_rows));
    own("sluice_filter_scanned_rows", "Rows that its scan has read.", rows as f64);
    own("sluice_filter_expected_rows", "Rows that its scan expects.", expected as f64);
    own("sluice_filter_keys", "Keys that it holds.", filter.keys as f64);
    own("sluice_filter_bytes", "Memory that it takes.", filter.bytes as f64);
    own("sluice_filter_lag_seconds", "How far it is behind the log.", seconds(filter.lag_ms));
    let help = "The share of lookups of one absent key that it let through.";
    own("sluice_filter_false_positive_ratio", help, filter.false_positive_ratio);
    let own = |name, help, value| total(name, help, &labels, value);
    own("sluice_filter_stopped_total", "Lookups that reached no server.", filter.stopped);
    own("sluice_filter_passed_total", "Lookups that it passed to a server.", filter.passed);
    own("sluice_filter_mismatches_total", "Rows that the tripwire found.", filter.mismatches);
}

fn seconds(milliseconds: u64) -> f64 {
    milliseconds as f64 / 1000.0
}

fn level(name: &'static str, help: &'static str, labels: Labels<'_>, value: f64) {
    describe_gauge!(name, help);
    gauge!(name, &owned(labels)).set(value);
}

fn total(name: &'static str, help: &'static str, labels: Labels<'_>, value: u64) {
    describe_counter!(name, help);
    counter!(name, &owned(labels)).absolute(value);
}

/// The exporter takes a backslash before a quote or another backslash for an escape already made.
fn owned(labels: Labels<'_>) -> Vec<(&'static str, String)> {
    labels.iter().map(|&(key, value)| (key, value.replace('\\', r"\\"))).collect()
}
