//! Sluice building a filter from a real table, beside the server's own pace over the same index.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use sluice_lab::mysql::Conn;
use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{APP, Cluster, Options, Proxy, Sql};

use crate::Result;
use crate::machine::{last_lines, peak_memory};
use crate::table::{self, figure, median, with_commas};

const BATCH: u64 = 100_000;
const FILTER: &str = "[[filter]]\ntable = 'telco.subscriber'\ncolumn = 'phone'\n";
const SCAN: &str = "SELECT phone FROM telco.subscriber FORCE INDEX (phone) ORDER BY phone";
const ANSWERING: &str = "the filter is answering";

pub fn run(sluice: &Path, rows: u64, rounds: u32) -> Result<()> {
    let cluster = load(rows);
    let mut app = Conn::new(APP.at(cluster.primary().port()))?;
    let idle = peak_memory(Proxy::start(sluice, &cluster, "").pid())?;
    eprintln!("timing scans");
    let mut rounds_figures = Vec::new();
    for _ in 0..rounds {
        let walked = seconds(|| Ok(app.query_drop(format!("{SCAN} LIMIT {rows}, 1"))?))?;
        let streamed = seconds(|| Ok(app.query_drop(SCAN)?))?;
        let before = index_reads(&mut app);
        let (built, bytes, peak) = build(sluice, &cluster)?;
        let reads = (index_reads(&mut app) - before) as f64 / rows as f64;
        let [walked, streamed, built] = [walked, streamed, built].map(|time| rows as f64 / time);
        rounds_figures.push([walked, streamed, built, reads, bytes / 1e6, peak / 1e6, idle / 1e6]);
    }
    let names = [
        "The server walks the index and sends nothing, rows/s",
        "The server streams it to a client, rows/s",
        "Sluice, from its start until the filter answers, rows/s",
        "Index entries read for each row",
        "The filter, MB",
        "Sluice's peak memory, MB",
        "Sluice's peak memory without a filter, MB",
    ];
    let mut lines = vec![vec![format!("A table of {} rows", with_commas(rows)), "Median".into()]];
    lines.extend(names.iter().enumerate().map(|(at, &name)| {
        vec![name.to_owned(), figure(median(rounds_figures.iter().map(|round| round[at])))]
    }));
    table::print(&lines);
    Ok(())
}

fn load(rows: u64) -> Cluster {
    eprintln!("loading {} rows", with_commas(rows));
    // Enough for the index, which takes about 30 bytes a row.
    let flags = vec![format!("--innodb-buffer-pool-size={}M", 128 + rows / 20_000)];
    let options = Options { replicas: 0, gtid: true, binlog_format: "ROW".into(), flags };
    let cluster = Cluster::start(&options);
    let mut root = cluster.primary().root();
    let numbers: Vec<_> = (0..BATCH).map(|n| format!("({n})")).collect();
    root.run(&format!(
        "SET sql_log_bin = 0; CREATE DATABASE telco; USE telco;
         CREATE TABLE subscriber (id BIGINT PRIMARY KEY, phone VARCHAR(16) NOT NULL, KEY (phone));
         CREATE TABLE batch (n BIGINT PRIMARY KEY); INSERT INTO batch VALUES {}",
        numbers.join(",")
    ));
    for start in (0..rows).step_by(BATCH as usize) {
        root.run(&format!(
            "INSERT INTO subscriber SELECT {start} + n, CONCAT('+1', 2000000000 + ({start} + n) * 7) \
             FROM batch WHERE n < {}",
            rows - start
        ));
    }
    cluster
}

/// The seconds that it takes, the filter's bytes, and the most that Sluice has had resident.
fn build(sluice: &Path, cluster: &Cluster) -> Result<(f64, f64, f64)> {
    let started = Instant::now();
    let mut proxy = Proxy::launch(sluice, &format!("{FILTER}{}", cluster.config()));
    loop {
        let log = proxy.log();
        let bytes = log.split_once(ANSWERING).and_then(|(_, fields)| {
            fields.split_once("bytes=")?.1.split_once(' ')?.0.parse::<f64>().ok()
        });
        if let Some(bytes) = bytes {
            return Ok((started.elapsed().as_secs_f64(), bytes, peak_memory(proxy.pid())?));
        } else if log.contains("the filter is not answering") || proxy.exit_status().is_some() {
            return Err(format!("no filter was built:\n{}", last_lines(&log)).into());
        }
        thread::sleep(Duration::from_millis(10));
    }
}

fn index_reads(server: &mut Conn) -> u64 {
    server.one::<(String, u64)>("SHOW GLOBAL STATUS LIKE 'Handler_read_next'").1
}

fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    work().map(|()| started.elapsed().as_secs_f64())
}
