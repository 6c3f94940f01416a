//! Whether the monitor's account can see the whole catalog. Without these grants the server hides
//! triggers, view definitions and other accounts' threads, and gives no error.

pub const NEEDED: [&str; 4] = ["SELECT", "SHOW VIEW", "TRIGGER", "PROCESS"];

/// Those of the global privileges in `needed` that the lines of `SHOW GRANTS` lack.
pub fn missing_among<'a>(
    needed: &[&'static str],
    lines: impl Iterator<Item = &'a str>,
) -> Vec<&'static str> {
    let (mut granted, mut revoked) = (Vec::new(), Vec::new());
    for line in lines {
        let Some((privileges, on)) = line.split_once(" ON ") else { continue };
        match privileges.split_once(' ') {
            Some(("GRANT", list)) if on.starts_with("*.* ") => granted.extend(list.split(", ")),
            // MySQL's partial revokes take a global privilege away in one schema.
            Some(("REVOKE", list)) => revoked.extend(list.split(", ")),
            _ => {}
        }
    }
    let has =
        |list: &[&str], privilege| list.contains(&privilege) || list.contains(&"ALL PRIVILEGES");
    needed.iter().copied().filter(|need| !has(&granted, *need) || has(&revoked, *need)).collect()
}
