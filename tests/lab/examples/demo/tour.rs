//! A few statements, each with the server whose own log shows that it ran there.

use std::thread;
use std::time::Duration;

use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::mysql::{self, Conn};
use sluice_lab::{Cluster, Proxy, SCHEMA};

const STOCK: &str = "SELECT stock FROM product WHERE id = 1";
const BY_EMAIL: &str = "SELECT name FROM customer WHERE email";
const LOOKUPS: usize = 10_000;
/// Several of Sluice's probes, by which it learns that the replicas have caught up.
const PROBES: Duration = Duration::from_secs(1);

pub fn show(cluster: &Cluster, proxy: &Proxy) -> mysql::Result<()> {
    let mut connection = Conn::new(proxy.options().db_name(Some(SCHEMA)))?;
    let mut step = |caption: &str, sql: &str| -> mysql::Result<()> {
        let watch = cluster.watch();
        let answer: Option<String> = connection.query_first(sql)?;
        // A comment is not part of what is looked for, in case it is not passed on.
        let statement = sql.rsplit("*/ ").next().unwrap_or(sql);
        let servers = watch.ran_on(statement).join(", ");
        println!("\n{caption}\n  {sql}");
        println!("  -> {}, from {servers}", answer.as_deref().unwrap_or("OK"));
        Ok(())
    };

    thread::sleep(PROBES);
    step("A read goes to a replica.", STOCK)?;

    let frozen = cluster.freeze();
    step(
        "A write goes to the primary. The demo holds the replicas back, so they lag.",
        "UPDATE product SET stock = stock - 1 WHERE id = 1",
    )?;
    step("The read right after it would be stale on a replica.", STOCK)?;
    drop(frozen);

    cluster.sync();
    thread::sleep(PROBES);
    step("The replicas have caught up, and get the read again.", STOCK)?;
    step("A rule keeps shop.payment* on the primary.", "SELECT SUM(amount) FROM payment")?;
    step(
        "A hint picks the server for one statement.",
        "/* sluice: using=replica2 */ SELECT name FROM customer WHERE id = 1",
    )?;
    flood(cluster, &mut connection)
}

/// Lookups of customers who do not exist.
fn flood(cluster: &Cluster, connection: &mut Conn) -> mysql::Result<()> {
    let watch = cluster.watch();
    for number in 0..LOOKUPS {
        connection.query_drop(format!("{BY_EMAIL} = 'nobody{number}@example.com'"))?;
    }
    let seen: usize = watch.counts(BY_EMAIL).iter().sum();
    println!("\nA filter on shop.customer.email stops lookups of absent customers.");
    println!("  {BY_EMAIL} = 'nobody..@example.com', {LOOKUPS} times");
    println!("  -> no rows; the servers saw {seen} of them");

    connection
        .query_drop("INSERT INTO customer (name, email) VALUES ('Grace', 'nobody7@example.com')")?;
    let lookup = format!("{BY_EMAIL} = 'Nobody7@example.com'");
    let name: Option<String> = connection.query_first(&lookup)?;
    println!("\nA customer who has just signed up is found at once.\n  {lookup}");
    println!("  -> {}", name.as_deref().unwrap_or("no rows"));
    Ok(())
}
