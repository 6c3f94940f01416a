//! `bench-redis SLUICE`: the Redis port against Redis itself. Run by `scripts/bench-redis`.

#[path = "bench/table.rs"]
mod table;

use std::env;
use std::process::Command;

use sluice_lab::{Lease, Options, Port, Proxy, Scratch, wait_for};
use table::{figure, median, ratio};

const ROUNDS: usize = 5;
/// For `__rand_int__`, which has twelve digits. One key in 64 is in the table.
const KEY_SPACE: &str = "16777216";
const DOUBLINGS: u32 = 18;
/// Commands in a pipeline, and in a run.
const LOADS: [(&str, &str); 3] = [("1", "40000"), ("16", "800000"), ("128", "2000000")];
const SAME_KEY: &str = "12345";
/// Redis refuses a random offset for its leading zeros, so it always gets the same one. Random keys
/// thus cost only Sluice's side, in the client as well as in the server.
const KEYS: [(&str, &str); 2] = [("the same", SAME_KEY), ("random", "__rand_int__")];

fn main() {
    let binary = env::args().nth(1).expect("usage: bench-redis SLUICE");
    let options = Options { replicas: 0, binlog_format: "ROW".into(), ..Options::default() };
    let cluster = Lease::private(&options, &schema());
    let [sql, sluice, redis] = [(); 3].map(|()| Port::free());
    // One thread, like Redis.
    let config = format!(
        "listen = '127.0.0.1:{}'\nthreads = 1\nredis.listen = '127.0.0.1:{}'\nredis.password = ''\n\
         filter = [{{ table = 'shop.t', column = 'k' }}]\n{}",
        sql.number(),
        sluice.number(),
        cluster.config()
    );
    let mut proxy = Proxy::launch_on(sql, binary, &config, "info");
    proxy.await_login();

    let (scratch, mut server) = (Scratch::new(), Command::new("redis-server"));
    server.args(["--bind", "127.0.0.1", "--save", "", "--port", &redis.number().to_string()]);
    let server =
        scratch.spawn(server.arg("--dir").arg(scratch.path()), &scratch.path().join("log"));
    wait_for("Redis", || server.log().contains("Ready to accept connections"));
    assert_eq!(run("redis-cli", &redis, &format!("SETBIT bits {KEY_SPACE} 1")), "0\n");
    // A filter that is not sure says 1 without looking, which would be no fair race.
    let is_answering = || run("redis-cli", &sluice, "BF.EXISTS shop.t.k 1") == "0\n";
    wait_for("the filter", is_answering);

    let heading =
        ["Pipeline", "Sluice's keys", "Redis GETBIT/s", "Sluice BF.EXISTS/s", "Ratio", "Range"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for ((depth, count), (kind, key)) in
        LOADS.into_iter().flat_map(|own| KEYS.map(|key| (own, key)))
    {
        let rate = |port, command: &str| {
            let words = format!("--csv -c 50 -P {depth} -n {count} -r {KEY_SPACE} {command}");
            let report = run("redis-benchmark", port, &words);
            let rate = report.lines().last().and_then(|line| line.split('"').nth(3)?.parse().ok());
            rate.unwrap_or_else(|| panic!("no rate in {report}"))
        };
        let get_bit = format!("GETBIT bits {SAME_KEY}");
        let exists = format!("BF.EXISTS shop.t.k {key}");
        let round = |_| -> [f64; 2] { [rate(&redis, &get_bit), rate(&sluice, &exists)] };
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        assert!(is_answering(), "the filter has stopped answering:\n{}", proxy.log());
        let mut ratios: Vec<_> = rounds.iter().map(|[redis, sluice]| sluice / redis).collect();
        ratios.sort_by(f64::total_cmp);
        let typical = |at: usize| figure(median(rounds.iter().map(|round| round[at])));
        let range = format!("{} to {}", ratio(ratios[0]), ratio(ratios[ROUNDS - 1]));
        rows.push(vec![
            depth.into(),
            kind.into(),
            typical(0),
            typical(1),
            ratio(median(ratios)),
            range,
        ]);
    }
    table::print(&rows);
}

fn schema() -> String {
    let double = |n| format!("INSERT INTO t SELECT LPAD(k + {}, 12, '0') FROM t;", 64 << n);
    format!(
        "CREATE TABLE t (k VARCHAR(12) PRIMARY KEY) CHARSET utf8mb4;
         INSERT INTO t VALUES ('000000000000'); {} ANALYZE TABLE t",
        (0..DOUBLINGS).map(double).collect::<String>()
    )
}

fn run(program: &str, port: &Port, words: &str) -> String {
    let mut command = Command::new(program);
    command.args(["-h", "127.0.0.1", "-p", &port.number().to_string()]).args(words.split(' '));
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
