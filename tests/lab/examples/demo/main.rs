//! `demo SLUICE CONFIG`: a cluster, Sluice in front of it, and a short tour. Run by `scripts/demo`.

mod tour;

use std::error::Error;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, io, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use sluice_lab::{APP, Cluster, Lease, Options, Port, Proxy, SCHEMA};
use toml::{Table, Value};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("demo: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let [_, binary, path] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: demo SLUICE CONFIG".into());
    };
    let text = fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))?;
    let mut config: Table = text.parse().map_err(|error| format!("{path}: {error}"))?;
    let listen = config.get("listen").and_then(Value::as_str).and_then(|s| s.parse().ok());
    let listen: SocketAddr = listen.ok_or(format!("{path} needs listen = \"127.0.0.1:PORT\""))?;
    let port = Port::claim(listen.port()).ok_or(format!(
        "port {} is in use, perhaps by another demo. Stop what listens there, or change \
         `listen` in {path}.",
        listen.port()
    ))?;

    println!("Starting a primary and two replicas...");
    let cluster = Lease::private(&Options::default(), include_str!("shop.sql"));
    for server in cluster.servers() {
        println!("  {:<9} {}  {}", server.name(), server.address(), cluster.mysqld().name());
    }
    fill_in_addresses(&mut config, &cluster)
        .ok_or(format!("{path} needs a [primary] and two [[replica]] sections"))?;
    println!("Starting Sluice with {path}...");
    let mut proxy = Proxy::launch_on(port, binary, &config.to_string(), "info");
    proxy.await_login();

    tour::show(&cluster, &proxy)?;
    serve(&mut proxy)?;
    drop((proxy, cluster));
    println!("\nStopped the servers and removed their data.");
    Ok(())
}

fn fill_in_addresses(config: &mut Table, cluster: &Cluster) -> Option<()> {
    let set = |section: &mut Value, address: String| {
        section.as_table_mut().map(|section| drop(section.insert("address".into(), address.into())))
    };
    set(config.get_mut("primary")?, cluster.primary().address())?;
    let sections = config.get_mut("replica")?.as_array_mut()?;
    if sections.len() != cluster.replicas().len() {
        return None;
    }
    sections.iter_mut().zip(cluster.replicas()).try_for_each(|(to, from)| set(to, from.address()))
}

/// Passes Sluice's log on until Ctrl-C.
fn serve(proxy: &mut Proxy) -> Result<()> {
    // A signal that comes before this ends the demo at once, and the lab's janitors clean up.
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    let (user, password, port) = (APP.user, APP.password, proxy.port());
    println!("\nSluice is serving. Ctrl-C stops it and removes everything.\n");
    println!("  mysql://{user}:{password}@127.0.0.1:{port}/{SCHEMA}");
    println!("  mysql -h 127.0.0.1 -P {port} -u {user} -p{password} --comments {SCHEMA}\n");

    let mut log = File::open(proxy.log_path())?;
    while !stop.load(Ordering::Relaxed) {
        let ended = proxy.exit_status();
        io::copy(&mut log, &mut io::stderr())?;
        if let Some(status) = ended {
            return Err(format!("sluice ended ({status})").into());
        }
        thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}
