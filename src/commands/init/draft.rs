//! The text of the new file.

use std::fmt::Write;

use super::discovery::Topology;
use super::target::{TLS_MODES, Target};
use crate::config::{Account, Secret, ServerTlsMode};
use crate::output::printable;

/// With these, a generated password passes the servers' checks for each kind of character.
const GENERATED: &str = "Sluice-1";

pub struct Draft {
    pub target: Target,
    pub topology: Topology,
    pub monitor: Entry,
    pub user: Entry,
    /// What must run on the primary before the monitor can work.
    pub sql: Vec<String>,
    pub admin_token: String,
}

pub fn generate_admin_token() -> Result<String, &'static str> {
    let mut bytes = [0; 16];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| "cannot generate an admin token")?;
    Ok(hex::encode(bytes))
}

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub password: Password,
}

#[derive(Clone)]
pub struct Password {
    pub value: String,
    /// Where it came from, such as `{ env = "NAME" }`, which the file then gives in its place.
    pub origin: Option<toml::Table>,
}

impl Password {
    pub fn variable(&self) -> Option<&str> {
        self.origin.as_ref()?.get("env")?.as_str()
    }
}

impl Entry {
    pub fn generate(name: &str) -> Result<Self, &'static str> {
        let mut bytes = [0; 12];
        aws_lc_rs::rand::fill(&mut bytes).map_err(|_| "cannot generate a password")?;
        let value = format!("{GENERATED}{}", hex::encode(bytes));
        Ok(Self { name: name.into(), password: Password { value, origin: None } })
    }

    /// Only such a password is ever printed.
    pub fn is_generated(&self) -> bool {
        let random = self.password.value.strip_prefix(GENERATED);
        self.password.origin.is_none()
            && random.is_some_and(|random| random.len() == 24 && hex::decode(random).is_ok())
    }

    pub fn account(&self) -> Account {
        Account { name: self.name.clone(), password: Secret::new(&self.password.value) }
    }

    fn lines(&self, name_key: &str) -> String {
        let password = match &self.password.origin {
            Some(origin) => toml::Value::Table(origin.clone()).to_string(),
            None => string(&self.password.value),
        };
        format!("{name_key} = {}\npassword = {password}\n", string(&self.name))
    }
}

fn string(text: &str) -> String {
    toml::Value::from(text).to_string()
}

impl Draft {
    pub fn text(&self) -> String {
        let Topology { primary, replicas, left_out, gap, .. } = &self.topology;
        let mut out = format!(
            "# Written by `sluice init`. After a change, run `sluice check`.\n\n\
             # Where applications connect. Use 0.0.0.0 to let other machines in.\n\
             listen = \"127.0.0.1:6033\"\n\n[primary]\naddress = {}\n",
            string(primary)
        );
        let mut number = 0;
        let mut replica = |address: &str| {
            number += 1;
            format!("[[replica]]\nname = \"replica{number}\"\naddress = {}\n", string(address))
        };
        let commented = |note: &str, lines: &str| -> String {
            [note]
                .into_iter()
                .chain(lines.lines())
                .map(|own| format!("# {}\n", printable(own)))
                .collect()
        };
        for address in replicas {
            let _ = write!(out, "\n{}", replica(address));
        }
        for (address, why) in left_out {
            let _ = write!(out, "\n{}", commented(&format!("Left out: {why}"), &replica(address)));
        }
        if gap.is_some() || replicas.is_empty() && left_out.is_empty() {
            let note = format!(
                "{} Add each like this:",
                gap.as_deref().unwrap_or("No replica was found.")
            );
            let _ = write!(out, "\n{}", commented(&note, &replica("db2:3306")));
        }
        let _ = write!(
            out,
            "\n# Sluice's own account, with which it watches replication and reads the catalog.\n\
             # Any password can also be {{ env = \"NAME\" }} or {{ file = \"PATH\" }}.\n\
             [monitor]\n{}\n\
             # Who may log in, with the same name and password as on the servers. Add one for each.\n\
             [[user]]\n{}",
            self.monitor.lines("user"),
            self.user.lines("name")
        );
        let tls = &self.target.tls;
        if let Some((_, mode, _)) = TLS_MODES.iter().find(|(.., own)| *own == tls.mode)
            && tls.mode != ServerTlsMode::default()
        {
            let _ = writeln!(out, "\n[server_tls]\nmode = \"{mode}\"");
            if let Some(ca) = &tls.ca {
                let _ = writeln!(out, "ca = {}", string(&ca.to_string_lossy()));
            }
        }
        let _ = writeln!(
            out,
            "\n# The status page, metrics, and what `sluice status` asks. The page asks for the token.\n\
             [admin]\nlisten = \"127.0.0.1:6034\"\ntoken = {}",
            string(&self.admin_token)
        );
        out + "\n# Keep some tables' reads on the primary:\n\
               # [[rule]]\n# table = \"shop.payment*\"\n# read = \"primary\"\n\n\
               # Answer lookups of keys that do not exist without a server:\n\
               # [[filter]]\n# table = \"shop.customer\"\n# column = \"email\"\n"
    }
}
