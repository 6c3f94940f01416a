//! Passwords and tokens, given in the file, in the environment or in a file of their own.

use std::{env, fs};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};

use super::document::Value;
use super::error::Result;
use super::model::Secret;

impl Secret {
    /// In constant time. Comparing digests hides its length too.
    pub fn matches(&self, given: &[u8]) -> bool {
        let [own, given] = [self.expose(), given].map(|bytes| digest(&SHA256, bytes));
        verify_slices_are_equal(own.as_ref(), given.as_ref()).is_ok()
    }
}

pub(super) fn read(value: &Value) -> Result<Secret> {
    match indirect(value)? {
        Some((origin, secret)) if secret.is_empty() => {
            Err(value.error(format!(r#"{origin} is empty; for no password, write """#)))
        }
        Some((_, secret)) => Ok(Secret::new(secret)),
        None => value.string(wanted("password")).map(Secret::new),
    }
}

/// A secret that must fit in an HTTP header.
pub(super) fn token(value: &Value) -> Result<Secret> {
    let (origin, token) = match indirect(value)? {
        Some(found) => found,
        None => ("it".to_owned(), value.string(wanted("token"))?.to_owned()),
    };
    if token.is_empty() {
        return Err(value.error(format!("{origin} is empty; for no token, remove this line")));
    } else if token.len() > 1024 || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(value.expected("up to 1024 ASCII letters, digits and signs, without spaces"));
    }
    Ok(Secret::new(token))
}

fn wanted(what: &str) -> String {
    format!(r#"a {what} in quotes, {{ env = "NAME" }} or {{ file = "PATH" }}"#)
}

/// Where the secret is, in words, and the secret. `None` if it is in the file itself.
fn indirect(value: &Value) -> Result<Option<(String, String)>> {
    match value.only_entry() {
        Some(("env", name)) => from_env(&name).map(Some),
        Some(("file", path)) => from_file(&path).map(Some),
        _ => Ok(None),
    }
}

fn from_env(value: &Value) -> Result<(String, String)> {
    let wanted = r#"the name of an environment variable, such as "SLUICE_PASSWORD", without a $"#;
    let name = value.trimmed(wanted)?;
    if name.contains(['$', '=', '\0']) {
        return Err(value.expected(wanted));
    }
    // A template may have put the variable's value where its name belongs.
    let looks_like_a_name = name.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
        && !name.starts_with(|c: char| c.is_ascii_digit());
    let origin = if looks_like_a_name {
        format!("the environment variable {name}")
    } else {
        "the environment variable named here".to_owned()
    };
    match env::var(name) {
        Ok(secret) => Ok((origin, secret)),
        Err(env::VarError::NotPresent) => Err(value.error(format!("{origin} is not set"))),
        Err(env::VarError::NotUnicode(_)) => Err(value.error(format!("{origin} is not UTF-8"))),
    }
}

fn from_file(value: &Value) -> Result<(String, String)> {
    let path = value.path()?;
    let origin = path.display().to_string();
    let text = fs::read_to_string(&path)
        .map_err(|error| value.error(format!("cannot read {origin}: {error}")))?;
    let text = text.trim_start_matches('\u{feff}');
    let secret = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text);
    Ok((origin, secret.to_owned()))
}
