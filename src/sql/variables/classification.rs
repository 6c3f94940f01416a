//! What Sluice does about each system variable when servers differ in it, or when it changes.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::{IMPLIED, movable, names};
use crate::sql::Sensitivity;

/// An unknown variable with one of these prefixes or suffixes configures storage, replication,
/// logging or connections, or names a resource of one server.
const INFRASTRUCTURE_PREFIXES: &str = "\
    admin_ aria_ audit_log_ aurora_ binlog_ clone_ connection_control_ group_replication_ gtid_
    have_ innodb_ keyring_ log_ mysqlx_ performance_schema_ rds_ relay_log_ replica_ rocksdb_ rpl_
    server_audit_ slave_ slow_ ssl_ thread_pool_ tls_ validate_password version_ wsrep_";
const INFRASTRUCTURE_SUFFIXES: &str =
    "_address _cache_size _dir _file _host _id _path _port _socket _threads _uuid";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VariableClass {
    /// A session's value is assigned on each connection that the session uses.
    Carried,
    /// A replica with another value gets no reads that have this sensitivity.
    MustBeEqual(Sensitivity),
    /// It has its own comparison, because different values can be equivalent.
    ComparedByMeaning,
    /// Harmless on a replica. A change on the primary applies only to new connections.
    ConnectionDefault,
    /// Harmless on a replica, and no connection has a copy of the global value.
    ServerLocal,
    /// Handled as [`Self::ConnectionDefault`]. If `must_be_equal`, a replica with another value
    /// gets no reads.
    Unclassified { must_be_equal: bool },
}

static CLASSES: LazyLock<HashMap<&str, VariableClass>> =
    LazyLock::new(|| list_classified_variables().collect());

fn list_classified_variables() -> impl Iterator<Item = (&'static str, VariableClass)> {
    use VariableClass::{Carried, ComparedByMeaning, ConnectionDefault, MustBeEqual, ServerLocal};
    let groups = [
        (names::EQUAL_FOR_ALL_READS, MustBeEqual(Sensitivity::ANY_READ)),
        (names::EQUAL_BY_DEFAULT, MustBeEqual(Sensitivity::ANY_READ)),
        (names::EQUAL_FOR_FULL_TEXT, MustBeEqual(Sensitivity::FULL_TEXT)),
        (names::EQUAL_FOR_REGEXP, MustBeEqual(Sensitivity::REGEXP)),
        (names::EQUAL_FOR_LONG_VALUES, MustBeEqual(Sensitivity::PACKET_LIMIT)),
        (names::COMPARED_BY_MEANING, ComparedByMeaning),
        (names::SESSION_DEFAULTS, ConnectionDefault),
        (names::LOGIN_SETTINGS, ConnectionDefault),
        (names::SESSION_ONLY, ServerLocal),
        (names::SERVER_LOCAL, ServerLocal),
    ];
    let listed = (groups.into_iter())
        .flat_map(|(names, class)| names.split_whitespace().map(move |name| (name, class)));
    let carried = (movable().chain(IMPLIED.iter().copied()))
        .filter(|&name| !names::EQUAL_BY_DEFAULT.split_whitespace().any(|listed| listed == name));
    listed.chain(carried.map(|name| (name, Carried)))
}

/// `name` is spelt as in `SHOW VARIABLES`.
pub fn classify_variable(name: &str) -> VariableClass {
    let has_prefix = |prefixes: &str| prefixes.split_whitespace().any(|p| name.starts_with(p));
    if let Some(&class) = CLASSES.get(name) {
        return class;
    }
    let is_infrastructure = has_prefix(INFRASTRUCTURE_PREFIXES)
        || INFRASTRUCTURE_SUFFIXES.split_whitespace().any(|suffix| name.ends_with(suffix));
    VariableClass::Unclassified { must_be_equal: !is_infrastructure || name.contains("_ft_") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_variable_has_two_classes() {
        for (name, class) in list_classified_variables() {
            assert_eq!(classify_variable(name), class, "{name}");
        }
    }

    #[test]
    fn changes_to_variables_with_cached_values_are_detected() {
        for name in crate::sql::variables::STEADY {
            assert_ne!(classify_variable(name), VariableClass::ServerLocal, "{name}");
        }
    }

    #[test]
    fn an_unknown_variable_must_be_equal_unless_it_names_infrastructure() {
        for (name, must_be_equal) in [
            ("rewriter_enabled", true),
            ("innodb_ft_ignore_stopwords", true),
            ("innodb_empty_free_list_algorithm", false),
            ("vendor_instance_id", false),
        ] {
            assert_eq!(classify_variable(name), VariableClass::Unclassified { must_be_equal });
        }
    }
}
