//! How the other proxies are run: on loopback only, with one thread, and otherwise as they come.

use std::fs;
use std::path::Path;
use std::process::Command;

use sluice_lab::{APP, MONITOR, Mysqld};

use crate::Result;
use crate::machine::output_of;

/// Ports of 127.0.0.1.
#[derive(Clone, Copy)]
pub struct Backends {
    pub primary: u16,
    pub replica: u16,
    /// For HAProxy and a direct connection, which have only one server.
    pub sole: u16,
}

pub fn haproxy(home: &Path, port: u16, backends: Backends) -> Result<Command> {
    let config = format!(
        "global
            nbthread 1
            maxconn 2000
        defaults
            mode tcp
            timeout connect 10s
            timeout client 10m
            timeout server 10m
        listen relay
            bind 127.0.0.1:{port}
            server sole 127.0.0.1:{}\n",
        backends.sole
    );
    configured(Path::new("haproxy"), "-f", home, &config)
}

/// `spare` are for its other listeners, which by default are open on every address.
pub fn proxysql(
    program: &Path,
    home: &Path,
    [port, spare @ ..]: [u16; 4],
    Backends { primary, replica, .. }: Backends,
    mysqld: &Mysqld,
) -> Result<Command> {
    let [admin, postgres, postgres_admin] = spare;
    let (major, minor, patch) = mysqld.version;
    let config = format!(
        r#"datadir = {home:?}
        admin_variables = {{
            mysql_ifaces = "127.0.0.1:{admin}"
            pgsql_ifaces = "127.0.0.1:{postgres_admin}"
        }}
        pgsql_variables = {{ interfaces = "127.0.0.1:{postgres}" }}
        mysql_variables = {{
            interfaces = "127.0.0.1:{port}"
            threads = 1
            server_version = "{major}.{minor}.{patch}"
            default_charset = "utf8mb4"
            monitor_username = {:?}
            monitor_password = {:?}
        }}
        mysql_servers = (
            {{ hostgroup = 0, address = "127.0.0.1", port = {primary} }},
            {{ hostgroup = 1, address = "127.0.0.1", port = {replica} }}
        )
        mysql_users = ({{ username = {:?}, password = {:?}, default_hostgroup = 0 }})
        mysql_query_rules = (
            {{ rule_id = 1, active = 1, apply = 1, destination_hostgroup = 0, match_digest = "^SELECT.*FOR UPDATE" }},
            {{ rule_id = 2, active = 1, apply = 1, destination_hostgroup = 1, match_digest = "^SELECT" }}
        )
        "#,
        MONITOR.user, MONITOR.password, APP.user, APP.password
    );
    let mut command = configured(program, "-c", home, &config)?;
    // The version check would call its maker's site.
    command.args(["-f", "--idle-threads", "--no-version-check"]);
    Ok(command)
}

pub fn maxscale(program: &Path, home: &Path, port: u16, backends: Backends) -> Result<Command> {
    let mut config = String::from(
        "[maxscale]\nthreads=1\nadmin_enabled=false\nsyslog=false\nskip_name_resolve=true\n\
         users_refresh_time=0s\n",
    );
    for folder in ["datadir", "cachedir", "piddir", "logdir"] {
        config += &format!("{folder}={}\n", home.display());
    }
    for (name, port) in [("primary", backends.primary), ("replica", backends.replica)] {
        config += &format!("[{name}]\ntype=server\naddress=127.0.0.1\nport={port}\n");
    }
    let (user, password) = (MONITOR.user, MONITOR.password);
    for section in
        ["[watch]\ntype=monitor\nmodule=mariadbmon", "[route]\ntype=service\nrouter=readwritesplit"]
    {
        config +=
            &format!("{section}\nservers=primary,replica\nuser={user}\npassword={password}\n");
    }
    config += &format!("[clients]\ntype=listener\nservice=route\naddress=127.0.0.1\nport={port}\n");
    let mut command = configured(program, "-f", home, &config)?;
    let me = output_of(Command::new("id").arg("-un"))?;
    command.args(["-d", "-l", "stdout", "-U", me.trim()]);
    Ok(command)
}

fn configured(program: &Path, flag: &str, home: &Path, config: &str) -> Result<Command> {
    let path = home.join("proxy.cnf");
    fs::write(&path, config)?;
    let mut command = Command::new(program);
    command.arg(flag).arg(path);
    Ok(command)
}
