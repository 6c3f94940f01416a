//! Reads and compares what the grant tables allow accounts to read.
//!
//! Only `SELECT` matters, because a read that needs another privilege runs on the primary.
//! Passwords, timestamps and resource limits are not read.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use super::difference::{Difference, Evidence, Scope, list_examples};
use crate::cluster::Probe;
use crate::net::LinkError;
use crate::wire::Malformed;

/// The kind of entry, the SQL for its user, host and two names, and the rows that have one.
type Source = (Kind, [&'static str; 4], &'static str);

const COMMON_SOURCES: &[Source] = &[
    (Kind::Account, ["User", "Host", "''", "''"], "user"),
    (Kind::Global, ["User", "Host", "''", "''"], "user WHERE Select_priv = 'Y'"),
    (Kind::Schema, ["User", "Host", "Db", "''"], "db WHERE Select_priv = 'Y'"),
    (Kind::SchemaWithoutSelect, ["User", "Host", "Db", "''"], "db WHERE Select_priv <> 'Y'"),
    (
        Kind::Table,
        ["User", "Host", "Db", "Table_name"],
        "tables_priv WHERE FIND_IN_SET('Select', Table_priv)",
    ),
    (
        Kind::Table,
        ["User", "Host", "Db", "CONCAT(Table_name, '.', Column_name)"],
        "columns_priv WHERE FIND_IN_SET('Select', Column_priv)",
    ),
    (Kind::Proxy, ["User", "Host", "Proxied_user", "Proxied_host"], "proxies_priv"),
];
const MYSQL_SOURCES: &[Source] = &[
    (Kind::Role, ["To_user", "To_host", "From_user", "From_host"], "role_edges"),
    (
        Kind::DefaultRole,
        ["User", "Host", "Default_role_user", "Default_role_host"],
        "default_roles",
    ),
    (
        Kind::PartialRevoke,
        ["User", "Host", "''", "User_attributes ->> '$.Restrictions[*].Database'"],
        "user WHERE User_attributes ->> '$.Restrictions' LIKE '%\"SELECT\"%'",
    ),
];
const MARIADB_SOURCES: &[Source] = &[
    (Kind::Role, ["User", "Host", "Role", "''"], "roles_mapping"),
    (Kind::DefaultRole, ["User", "Host", "Default_role", "''"], "user WHERE Default_role <> ''"),
];
const DEFINERS_QUERY: &str = "SELECT DISTINCT definer FROM information_schema.views \
    WHERE security_type = 'DEFINER' AND table_schema NOT IN ('mysql', 'sys')";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Account {
    pub user: String,
    /// Empty for a MariaDB role.
    pub host: String,
}

impl Account {
    /// Parses `user@host` or `user`, with or without quotes.
    pub fn parse(text: &str, default_host: &str) -> Self {
        let (user, host) = text.rsplit_once('@').unwrap_or((text, default_host));
        let unquote = |name: &str| name.trim().trim_matches(['`', '\'', '"']).to_owned();
        Self { user: unquote(user), host: unquote(host) }
    }

    pub async fn read_definers(probe: &mut Probe) -> Result<Vec<Self>, LinkError> {
        let rows = probe.patient_rows(DEFINERS_QUERY).await?;
        Ok((0..rows.rows.len())
            .filter_map(|row| Some(Self::parse(rows.text(row, 0)?, "")))
            .collect())
    }
}

impl fmt::Display for Account {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.as_str() {
            "" => write!(formatter, "'{}'", self.user),
            host => write!(formatter, "'{}'@'{host}'", self.user),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Global,
    Schema,
    /// `SELECT` on a table or a column.
    Table,
    Role,
    DefaultRole,
    Proxy,
    Account,
    /// A server uses only the most specific row of `mysql.db`, so this can hide a [`Self::Schema`].
    SchemaWithoutSelect,
    PartialRevoke,
}

/// One row of a grant table.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub kind: Kind,
    pub grantee: Account,
    /// A schema and an object in it, or the user and host of another account.
    pub names: [String; 2],
}

impl Entry {
    /// A prefix, in lower case, of every schema that the entry applies to.
    fn get_schema_prefix(&self) -> String {
        match self.kind {
            Kind::Table => self.names[0].to_lowercase(),
            Kind::Schema | Kind::SchemaWithoutSelect => get_literal_prefix(&self.names[0]),
            _ => String::new(),
        }
    }

    /// The account whose privileges the entry gives to its grantee.
    fn get_inherited_account(&self) -> Option<Account> {
        let [user, host] = &self.names;
        matches!(self.kind, Kind::Role | Kind::DefaultRole | Kind::Proxy)
            .then(|| Account { user: user.clone(), host: host.clone() })
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [first, second] = &self.names;
        let text = match self.kind {
            Kind::Account => return write!(formatter, "the account {}", self.grantee),
            Kind::Global => "SELECT on *.*".to_owned(),
            Kind::Schema => format!("SELECT on {first}.*"),
            Kind::Table => format!("SELECT on {first}.{second}"),
            Kind::Role => format!("the role {first}"),
            Kind::DefaultRole => format!("the default role {first}"),
            Kind::Proxy => format!("PROXY on '{first}'"),
            Kind::SchemaWithoutSelect => format!("a grant without SELECT on {first}.*"),
            Kind::PartialRevoke => format!("a partial revoke on {second}"),
        };
        write!(formatter, "{text} for {}", self.grantee)
    }
}

/// The part of a `LIKE` pattern before its first wildcard or escape, in lower case.
fn get_literal_prefix(pattern: &str) -> String {
    pattern.split(['%', '_', '\\']).next().unwrap_or_default().to_lowercase()
}

#[derive(Debug, Default, PartialEq)]
pub struct Privileges {
    pub entries_by_user: BTreeMap<String, BTreeSet<Entry>>,
    /// The roles that every account has.
    pub implicit_roles: Vec<Account>,
    /// Sluice's host name or IP address, as this server sees it.
    pub client_host: String,
}

impl Privileges {
    pub async fn read(probe: &mut Probe) -> Result<Self, LinkError> {
        let is_mariadb = probe.facts.dialect.mariadb;
        let specific = if is_mariadb { MARIADB_SOURCES } else { MYSQL_SOURCES };
        let sources: Vec<_> = COMMON_SOURCES.iter().chain(specific).collect();
        let build_select = |(index, (_, columns, rows)): (usize, &&Source)| {
            let columns = columns.map(|column| format!("CAST({column} AS BINARY)")).join(", ");
            format!("SELECT {index}, {columns} FROM mysql.{rows}")
        };
        let mut selects: Vec<_> = sources.iter().enumerate().map(build_select).collect();
        selects.push("SELECT NULL, CAST(USER() AS BINARY), NULL, NULL, NULL".into());
        let rows = probe.patient_rows(&selects.join(" UNION ALL ")).await?;
        let mut privileges = Self::default();
        for row in 0..rows.rows.len() {
            let get_text = |column| rows.text(row, column).unwrap_or_default().to_owned();
            let Some(index) = rows.number::<usize>(row, 0) else {
                privileges.client_host = Account::parse(&get_text(1), "").host.to_lowercase();
                continue;
            };
            privileges.insert(Entry {
                kind: sources.get(index).ok_or(Malformed)?.0,
                grantee: Account { user: get_text(1), host: get_text(2) },
                names: [get_text(3), get_text(4)],
            });
        }
        let (roles, default_host) =
            if is_mariadb { ("PUBLIC", "") } else { (probe.facts.global("mandatory_roles"), "%") };
        let roles = roles.split(',').filter(|role| !role.is_empty());
        privileges.implicit_roles = roles.map(|role| Account::parse(role, default_host)).collect();
        Ok(privileges)
    }

    pub fn insert(&mut self, entry: Entry) {
        self.entries_by_user.entry(entry.grantee.user.clone()).or_default().insert(entry);
    }

    pub fn count_entries(&self) -> usize {
        self.entries_by_user.values().map(BTreeSet::len).sum()
    }

    fn list_entries(&self, user: &str) -> impl Iterator<Item = &Entry> {
        self.entries_by_user.get(user).into_iter().flatten()
    }

    /// Returns false only if the host `pattern` certainly does not match Sluice.
    fn can_match_client(&self, pattern: &str) -> bool {
        let is_address = |c: char| c.is_ascii_digit() || ".%_".contains(c);
        // The server also matches the client's IP address, which it does not show after a name.
        let has_hidden_address = self.client_host.parse::<IpAddr>().is_err();
        pattern.is_empty()
            || pattern.contains('/')
            || has_hidden_address && (pattern.chars().all(is_address) || pattern.contains(':'))
            || can_match_host(pattern, &self.client_host)
    }

    /// The entries that apply to `user` on a host that `matches_host` accepts, with its roles'.
    fn collect_entries(&self, user: &str, matches_host: impl Fn(&str) -> bool) -> Vec<&Entry> {
        // The anonymous user's rows in `mysql.db` apply to every user.
        let anonymous = (self.list_entries(""))
            .filter(|entry| matches!(entry.kind, Kind::Schema | Kind::SchemaWithoutSelect));
        let mut entries: Vec<_> = (self.list_entries(user).chain(anonymous))
            .filter(|entry| matches_host(&entry.grantee.host))
            .collect();
        let mut pending = self.implicit_roles.clone();
        pending.extend(entries.iter().filter_map(|entry| entry.get_inherited_account()));
        let mut visited = BTreeSet::new();
        while let Some(role) = pending.pop() {
            if visited.insert(role.clone()) {
                for entry in self.list_entries(&role.user) {
                    if entry.grantee == role && entry.kind != Kind::Account {
                        pending.extend(entry.get_inherited_account());
                        entries.push(entry);
                    }
                }
            }
        }
        // MariaDB keeps a default role after the role has been dropped.
        entries.retain(|entry| {
            entry.kind != Kind::DefaultRole || self.list_entries(&entry.names[0]).next().is_some()
        });
        entries
    }
}

fn can_match_host(pattern: &str, host: &str) -> bool {
    match pattern.contains(['%', '_']) {
        true => host.to_lowercase().starts_with(&get_literal_prefix(pattern)),
        false => pattern.eq_ignore_ascii_case(host),
    }
}

/// The entries that apply to one user on each server.
struct EntryComparison {
    primary: BTreeSet<Entry>,
    replica: BTreeSet<Entry>,
}

impl EntryComparison {
    fn new(primary: Vec<&Entry>, replica: Vec<&Entry>) -> Self {
        let [primary_account, replica_account] = [&primary, &replica].map(|entries| {
            let mut accounts = entries.iter().filter(|entry| entry.kind == Kind::Account);
            accounts.next().filter(|_| accounts.next().is_none()).map(|entry| &entry.grantee)
        });
        // With one account on each server, the host patterns of the two need not be equal.
        let rename_account = |entry: &&Entry| match primary_account {
            Some(account) if Some(&entry.grantee) == replica_account => {
                Entry { grantee: account.clone(), ..Entry::clone(entry) }
            }
            _ => Entry::clone(entry),
        };
        let replica = replica.iter().map(rename_account).collect();
        Self { primary: primary.iter().copied().cloned().collect(), replica }
    }

    /// The entries on one server only that can let the replica allow a read that the primary denies.
    fn list_permissive(&self) -> Vec<&Entry> {
        let has_select =
            |entry: &Entry| self.primary.contains(&Entry { kind: Kind::Global, ..entry.clone() });
        let mut accounts = self.primary.iter().filter(|entry| entry.kind == Kind::Account);
        let is_unrestricted = has_account(&self.primary)
            && accounts.all(has_select)
            && !self.primary.iter().any(|entry| entry.kind == Kind::PartialRevoke);
        if is_unrestricted {
            return Vec::new();
        }
        let hides_schema_grant = |entry: &Entry| {
            let prefix = entry.get_schema_prefix();
            let mut grants = self.replica.iter().filter(|grant| grant.kind == Kind::Schema);
            grants.any(|grant| prefix.starts_with(&grant.get_schema_prefix()))
        };
        let extra =
            self.replica.difference(&self.primary).filter(|entry| entry.kind <= Kind::Account);
        let missing = self.primary.difference(&self.replica).filter(|entry| match entry.kind {
            Kind::Account | Kind::PartialRevoke => true,
            Kind::SchemaWithoutSelect => hides_schema_grant(entry),
            _ => false,
        });
        extra.chain(missing).collect()
    }

    fn describe_entries(&self, entries: &[&Entry]) -> String {
        let (extra, missing): (Vec<&Entry>, Vec<&Entry>) =
            entries.iter().partition(|entry| self.replica.contains(entry));
        let clauses = [("only it has", extra), ("only the primary has", missing)];
        let clauses = (clauses.iter().filter(|(_, entries)| !entries.is_empty()))
            .map(|(text, entries)| format!("{text} {}", list_examples(entries)));
        clauses.collect::<Vec<_>>().join("; ")
    }
}

fn has_account(entries: &BTreeSet<Entry>) -> bool {
    entries.iter().any(|entry| entry.kind == Kind::Account)
}

pub fn compare_users<'a>(
    primary: &Privileges,
    replica: &Privileges,
    user_names: impl Iterator<Item = &'a str>,
) -> Vec<Difference> {
    let compare_user = |user: &str| {
        let [on_primary, on_replica] = [primary, replica]
            .map(|server| server.collect_entries(user, |host| server.can_match_client(host)));
        let comparison = EntryComparison::new(on_primary, on_replica);
        let mut entries = comparison.list_permissive();
        let scope = if entries.is_empty() || !has_account(&comparison.replica) {
            let missing = comparison.primary.difference(&comparison.replica);
            entries = missing.filter(|entry| entry.kind <= Kind::Account).collect();
            Scope::NoReads
        } else {
            let schema_prefixes = entries.iter().map(|entry| entry.get_schema_prefix()).collect();
            Scope::User { user: user.to_owned(), schema_prefixes }
        };
        entries.first()?;
        let description =
            format!("{user} has other grants ({})", comparison.describe_entries(&entries));
        let difference = Difference::new(format!("grants of {user}"), description, scope);
        Some(difference.with_evidence(Evidence::MayBeLag))
    };
    if primary == replica { Vec::new() } else { user_names.filter_map(compare_user).collect() }
}

pub fn compare_definers(
    primary: &Privileges,
    replica: &Privileges,
    definers: &[Account],
) -> Vec<Difference> {
    let compare_definer = |definer: &Account| {
        let [on_primary, on_replica] = [primary, replica].map(|server| {
            let entries =
                server.collect_entries(&definer.user, |host| can_match_host(host, &definer.host));
            // A definer is one exact account, whichever others match its host.
            let is_relevant =
                |entry: &&Entry| entry.kind != Kind::Account || entry.grantee == *definer;
            entries.into_iter().filter(is_relevant).collect()
        });
        let comparison = EntryComparison::new(on_primary, on_replica);
        let entries = comparison.list_permissive();
        entries.first().filter(|_| has_account(&comparison.replica))?;
        let description = format!(
            "{definer}, which defines a view, has other grants ({})",
            comparison.describe_entries(&entries)
        );
        let difference = Difference::new(format!("grants of {definer}"), description, Scope::Views);
        Some(difference.with_evidence(Evidence::MayBeLag))
    };
    definers.iter().filter_map(compare_definer).collect()
}
