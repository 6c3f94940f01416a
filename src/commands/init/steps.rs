//! What was found, and what to do next.

use super::draft::Draft;
use crate::config::Config;
use crate::output::printable;

pub fn describe(draft: &Draft, config: &Config) -> String {
    let Draft { target, topology, monitor, user, sql, .. } = draft;
    let mut lines = Vec::new();
    if topology.primary != target.address {
        lines.push(format!("{} is a replica, so its source is the primary.", target.address));
    }
    lines.push(format!("primary   {} ({})", topology.primary, topology.look.product()));
    lines.extend(config.replicas.iter().map(|own| format!("{:9} {}", own.name, own.address)));
    lines.extend(
        topology.left_out.iter().map(|(address, why)| format!("left out  {address}: {why}")),
    );
    lines.extend(topology.gap.clone());
    let is_whole = topology.gap.is_none() && topology.left_out.is_empty();
    if is_whole && topology.replicas.is_empty() {
        lines.push("No replica is connected to it.".into());
    }

    let path = config.path.display().to_string();
    let written = format!("Wrote {path}. It holds secrets, so only you can read it. Next:");
    lines.extend([String::new(), written]);

    let option =
        if path == "config.toml" { String::new() } else { format!(" --config {}", word(&path)) };
    let mut steps: Vec<(String, Vec<String>)> = Vec::new();
    if !sql.is_empty() {
        steps.push((
            "On the primary, as an administrator, let Sluice monitor the servers:".into(),
            sql.clone(),
        ));
    }
    // An account that needs a new monitor cannot see whether that name is taken.
    if sql.iter().any(|statement| statement.starts_with("CREATE USER")) {
        let name = &monitor.name;
        steps.push((
            format!("If {name} exists already, put its password under [monitor] in {path}."),
            vec![],
        ));
    }
    if !is_whole && !sql.is_empty() {
        steps.push((
            "Repeat this command with --force, to look for replicas as the monitor.".into(),
            vec![],
        ));
    } else if !is_whole {
        steps.push((format!("Add the missing replicas to {path}."), vec![]));
    }
    let keeping = user.password.variable().map(|name| format!(", with {name} still set"));
    steps.push((
        format!("Check the servers and start Sluice{}:", keeping.unwrap_or_default()),
        vec![format!("sluice check{option} && sluice{option}")],
    ));
    let (ip, port) = (config.listen.ip(), config.listen.port());
    steps.push((
        format!("Point the application at {}, or try it:", config.listen),
        vec![format!("mysql -h {ip} -P {port} -u {} -p", word(&user.name))],
    ));
    if let Some(admin) = &config.admin {
        steps.push((
            format!(
                "See where its reads go, at http://{}/ with the token in {path}, or with:",
                admin.listen
            ),
            vec![format!("sluice status{option}")],
        ));
    }
    for (at, (step, commands)) in steps.into_iter().enumerate() {
        lines.push(format!("{}. {step}", at + 1));
        lines.extend(commands.iter().map(|command| format!("     {command}")));
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// As one word of a shell command.
fn word(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
