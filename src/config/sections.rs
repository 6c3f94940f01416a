//! The file's sections, checked against each other and put together.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::thread;
use std::time::Duration;

use super::document::{Table, Value};
use super::error::Result;
use super::model::{Account, Admin, Config, Filter, MAX_REPLICAS, Pool, Redis, Replica};
use super::table_name::{read_name, split_table_name};
use super::{address, admin, routing, secret, tls};

const PORT: u16 = 6033;
const REDIS_PORT: u16 = 6379;
const MAX_CLIENTS: usize = 100_000;

pub(super) fn config(root: &Table, path: &Path) -> Result<Config> {
    let listen = root.optional("listen", |value| address::listener(value, PORT))?;
    let listen = listen.unwrap_or((Ipv4Addr::LOCALHOST, PORT).into());
    let threads = root.optional("threads", |value| value.integer(1..=1024))?;
    let max_clients = root.optional("max_clients", |value| value.integer(1..=10_000_000))?;
    let mut addresses = Addresses::new(listen);
    let primary = root.section("primary")?;
    let primary = primary.ok_or_else(|| root.missing("primary", "[primary], with an address"))?;
    let primary = addresses.server(&primary)?;
    let replicas = replicas(root, &mut addresses)?;
    let monitor = monitor(root)?;
    let users = users(root)?;
    let rule = |table| routing::rule(table, &replicas, &users);
    let rules = root.sections("rule")?;
    Ok(Config {
        path: path.to_owned(),
        listen,
        threads: threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from)),
        busy_poll: root.optional("busy_poll", Value::boolean)?.unwrap_or(true),
        max_clients: max_clients.unwrap_or(MAX_CLIENTS),
        routing: routing::defaults(root, &replicas)?,
        rules: rules.iter().map(rule).collect::<Result<_>>()?,
        pool: pool(root)?,
        tls: tls::client(root)?,
        server_tls: tls::server(root)?,
        filters: filters(root)?,
        filter_memory: root.optional("filter_memory", Value::size)?,
        admin: admin(root, &mut addresses)?,
        redis: redis(root, &mut addresses)?,
        primary,
        replicas,
        monitor,
        users,
    })
}

/// The addresses seen so far, each with the words that point a reader to it.
struct Addresses(Vec<(String, String)>);

impl Addresses {
    fn new(listen: SocketAddr) -> Self {
        Self(vec![(listen.to_string(), "the one that Sluice listens on".into())])
    }

    fn server(&mut self, table: &Table) -> Result<String> {
        let value = table.required("address", r#""db1:3306""#)?;
        let address = address::server(&value)?;
        self.claim(&value, address.clone())?;
        Ok(address)
    }

    fn claim(&mut self, value: &Value, address: String) -> Result<()> {
        if let Some((_, first)) = self.0.iter().find(|(seen, _)| address::same(seen, &address)) {
            return Err(value.error(format!("this address must differ from {first}")));
        }
        self.0.push((address, format!("the one on line {}", value.line())));
        Ok(())
    }
}

fn replicas(root: &Table, addresses: &mut Addresses) -> Result<Vec<Replica>> {
    let tables = root.sections("replica")?;
    if let Some(extra) = tables.get(MAX_REPLICAS) {
        return Err(extra.error(format!("there can be at most {MAX_REPLICAS} replicas")));
    }
    let mut replicas: Vec<Replica> = Vec::new();
    for table in &tables {
        let value = table.required("name", r#""replica1""#)?;
        let name = destination_name(&value)?;
        if replicas.iter().any(|replica| replica.name.eq_ignore_ascii_case(&name)) {
            return Err(value.error(format!("another replica is named {name:?}; rename one")));
        }
        let address = addresses.server(table)?;
        let weight = table.optional("weight", |value| value.integer(1..=1_000_000))?.unwrap_or(1);
        let allow_errant_transactions =
            table.optional("allow_errant_transactions", |value| value.boolean())?.unwrap_or(false);
        replicas.push(Replica { name, address, weight, group: None, allow_errant_transactions });
    }
    // A group may clash with a replica further down, so groups come second.
    for (index, table) in tables.iter().enumerate() {
        replicas[index].group = table.optional("group", |value| group(value, &replicas))?;
    }
    Ok(replicas)
}

fn group(value: &Value, replicas: &[Replica]) -> Result<String> {
    let name = destination_name(value)?;
    if replicas.iter().any(|replica| replica.name.eq_ignore_ascii_case(&name)) {
        return Err(
            value.error(format!("a replica is named {name:?}; give the group its own name"))
        );
    }
    let mut groups = replicas.iter().filter_map(|replica| replica.group.as_ref());
    match groups.find(|other| **other != name && other.eq_ignore_ascii_case(&name)) {
        Some(other) => {
            Err(value.error(format!("this group is spelt {other:?} above; use one spelling")))
        }
        None => Ok(name),
    }
}

/// A name that `read` and `using=` can refer to.
fn destination_name(value: &Value) -> Result<String> {
    let wanted = "a name of ASCII letters, digits, _, - and ., so that it fits in a using= hint";
    let name = value.trimmed(wanted)?;
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
        return Err(value.expected(wanted));
    }
    if ["primary", "replicas"].iter().any(|reserved| name.eq_ignore_ascii_case(reserved)) {
        return Err(value.error(format!("{name:?} is reserved; choose another name")));
    }
    Ok(name.to_owned())
}

fn monitor(root: &Table) -> Result<Account> {
    match root.section("monitor")? {
        Some(table) => account(&table, &table.required("user", r#""sluice""#)?),
        None => Err(root.missing("monitor", "[monitor], with a user and password")),
    }
}

fn users(root: &Table) -> Result<Vec<Account>> {
    let mut users: Vec<Account> = Vec::new();
    for table in root.sections("user")? {
        let name = table.required("name", r#""app""#)?;
        let user = account(&table, &name)?;
        if users.iter().any(|other| other.name == user.name) {
            return Err(name.error("another [[user]] has this name; remove one"));
        }
        users.push(user);
    }
    if users.is_empty() {
        return Err(
            root.missing("user", "a [[user]] with a name and password, or nobody can log in")
        );
    }
    Ok(users)
}

fn account(table: &Table, name: &Value) -> Result<Account> {
    let text = name.trimmed("a user name")?;
    if text.contains(char::is_control) || text.contains("'@") || text.ends_with("@%") {
        return Err(name.expected("a user name alone, without a host or control characters"));
    }
    let password = secret::read(&table.required("password", r#"{ env = "DB_PASSWORD" }"#)?)?;
    Ok(Account { name: text.to_owned(), password })
}

fn pool(root: &Table) -> Result<Pool> {
    let mut pool = Pool { max_connections: None, wait: Duration::from_secs(10) };
    if let Some(table) = root.section("pool")? {
        pool.max_connections = table.optional("max_connections", |v| v.integer(1..=100_000))?;
        pool.wait = table.optional("wait", Value::duration)?.unwrap_or(pool.wait);
    }
    Ok(pool)
}

fn filters(root: &Table) -> Result<Vec<Filter>> {
    let mut filters: Vec<Filter> = Vec::new();
    for section in root.sections("filter")? {
        let new = filter(&section)?;
        let same_column = |old: &Filter| {
            (&old.schema, &old.table) == (&new.schema, &new.table)
                && old.column.eq_ignore_ascii_case(&new.column)
        };
        if filters.iter().any(same_column) {
            return Err(section.error("this column already has a filter; remove one"));
        }
        filters.push(new);
    }
    Ok(filters)
}

fn filter(section: &Table) -> Result<Filter> {
    let is_plain = |name: &str| !name.contains(['.', ',', ';', '|', '*', '?', '%', '{', '}']);
    let expected = r#"one table with its schema, such as "shop.customer""#;
    let value = section.required("table", r#""shop.customer""#)?;
    let (schema, table) = match split_table_name(read_name(&value, expected)?) {
        Some((Some(schema), table)) if is_plain(schema) && is_plain(table) => (schema, table),
        _ => return Err(value.expected(expected)),
    };

    let expected = r#"one column, such as "email""#;
    let value = section.required("column", r#""email""#)?;
    let column = read_name(&value, expected)?;
    if !is_plain(column) {
        return Err(value.expected(expected));
    }
    Ok(Filter {
        schema: schema.to_owned(),
        table: table.to_owned(),
        column: column.to_owned(),
        error_rate: section.optional("error_rate", Value::fraction)?.unwrap_or(0.001),
        capacity: section.optional("capacity", |value| value.integer(1..=1_000_000_000_000))?,
    })
}

fn admin(root: &Table, addresses: &mut Addresses) -> Result<Option<Admin>> {
    let Some(table) = root.section("admin")? else { return Ok(None) };
    let (value, listen) = admin::listen(&table)?;
    addresses.claim(&value, listen.to_string())?;
    Ok(Some(Admin { listen, token: table.optional("token", secret::token)? }))
}

fn redis(root: &Table, addresses: &mut Addresses) -> Result<Option<Redis>> {
    let Some(table) = root.section("redis")? else { return Ok(None) };
    let value = table.required("listen", r#""127.0.0.1:6379""#)?;
    let listen = address::listener(&value, REDIS_PORT)?;
    addresses.claim(&value, listen.to_string())?;
    let example = r#"{ env = "SLUICE_REDIS_PASSWORD" }, or on loopback "" for none"#;
    let password = secret::read(&table.required("password", example)?)?;
    let password = Some(password).filter(|password| !password.expose().is_empty());
    if password.is_none() && !listen.ip().is_loopback() {
        return Err(value.error(
            "other machines can reach this address, so [redis] needs a password that is not empty",
        ));
    }
    Ok(Some(Redis { listen, password }))
}
