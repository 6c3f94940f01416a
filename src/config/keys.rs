//! The keys that each part of the file may hold.

const SETTINGS: &[&str] = &["listen", "threads", "busy_poll", "max_clients", "filter_memory"];

const SECTIONS: &[(&str, &[&str])] = &[
    ("[primary]", &["address"]),
    ("[[replica]]", &["name", "address", "weight", "group", "allow_errant_transactions"]),
    ("[monitor]", &["user", "password"]),
    ("[[user]]", &["name", "password"]),
    ("[routing]", &["read", "consistency", "max_lag"]),
    ("[[rule]]", &["table", "user", "read", "consistency", "max_lag", "wait"]),
    ("[pool]", &["max_connections", "wait"]),
    ("[tls]", &["cert", "key", "required"]),
    ("[server_tls]", &["mode", "ca", "cert", "key"]),
    ("[[filter]]", &["table", "column", "error_rate", "capacity"]),
    ("[admin]", &["listen", "token"]),
    ("[redis]", &["listen", "password"]),
];

/// The top level of the file, where a section's name is asked for.
pub(super) const TOP: &str = "";

fn name_of(header: &str) -> &str {
    header.trim_matches(['[', ']'])
}

fn keys_of(section: &str) -> &'static [&'static str] {
    let found = SECTIONS.iter().find(|(header, _)| name_of(header) == section);
    found.map_or(SETTINGS, |(_, keys)| keys)
}

pub(super) fn allows(section: &str, key: &str) -> bool {
    keys_of(section).contains(&key)
        || section == TOP && SECTIONS.iter().any(|(header, _)| name_of(header) == key)
}

pub(super) fn exists(key: &str) -> bool {
    allows(TOP, key) || SECTIONS.iter().any(|(_, keys)| keys.contains(&key))
}

/// What to tell someone who wrote `key` in a section that does not allow it.
pub(super) fn advice(section: &str, key: &str) -> String {
    if SETTINGS.contains(&key) {
        return "this key belongs at the top of the file, above the first [section]".into();
    }
    let mut expected = keys_of(section).to_vec();
    if section == TOP {
        expected.extend(SECTIONS.iter().map(|(header, _)| header));
    }
    let mut advice = format!("unknown key; expected {}", either(&expected));
    let homes = SECTIONS.iter().filter(|(_, keys)| keys.contains(&key));
    let homes: Vec<_> = homes.map(|(header, _)| *header).collect();
    if !homes.is_empty() {
        advice += &format!(" ({key} belongs under {})", either(&homes));
    }
    advice
}

/// `a, b or c`.
pub(super) fn either(words: &[impl AsRef<str>]) -> String {
    let words: Vec<_> = words.iter().map(AsRef::as_ref).collect();
    match words.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => words.concat(),
    }
}
