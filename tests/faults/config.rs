//! The configuration file, as an operator keeps changing it.

use sluice_lab::{APP, Account, MONITOR, SCHEMA};

pub const GUEST: Account = Account { user: "guest", password: "guest-secret" };

/// Servers are given by their places in the cluster.
#[derive(Clone)]
pub struct File {
    pub consistency: &'static str,
    pub max_lag: &'static str,
    pub primary: usize,
    pub replicas: Vec<usize>,
    pub monitor: Account,
    pub users: Vec<Account>,
    /// TOML, in which `REPLICA` stands for the name of the first replica.
    pub rules: Vec<&'static str>,
    pub filters: Vec<&'static str>,
    /// A change in this makes every filter a new one.
    pub edition: u32,
}

impl File {
    pub fn new(consistency: &'static str) -> File {
        File {
            consistency,
            // Nothing but the test of freshness then keeps a read from a replica that is behind.
            max_lag: "1h",
            primary: 0,
            replicas: vec![1, 2],
            monitor: MONITOR,
            users: vec![APP],
            rules: Vec::new(),
            filters: vec!["busy_keys", "quiet_keys"],
            edition: 0,
        }
    }

    /// All but `listen`.
    pub fn text(&self, address: impl Fn(usize) -> String) -> String {
        let File { consistency, max_lag, monitor: Account { user, password }, .. } = self;
        let mut sections = vec![
            "threads = 2".to_owned(),
            format!("[routing]\nconsistency = '{consistency}'\nmax_lag = '{max_lag}'"),
            format!("[primary]\naddress = '{}'", address(self.primary)),
            format!("[monitor]\nuser = '{user}'\npassword = '{password}'"),
        ];
        for &place in &self.replicas {
            sections
                .push(format!("[[replica]]\nname = 'db{place}'\naddress = '{}'", address(place)));
        }
        for Account { user, password } in &self.users {
            sections.push(format!("[[user]]\nname = '{user}'\npassword = '{password}'"));
        }
        for rule in &self.rules {
            let rule = rule.replace("REPLICA", &format!("db{}", self.replicas[0]));
            sections.push(format!("[[rule]]\n{rule}"));
        }
        for table in &self.filters {
            let capacity = 50_000 + self.edition;
            sections.push(format!(
                "[[filter]]\ntable = '{SCHEMA}.{table}'\ncolumn = 'k'\ncapacity = {capacity}"
            ));
        }
        sections.join("\n") + "\n"
    }
}
