//! What clients ask about the server before they use it.

use super::command::{COMMANDS, Command, is, unknown_subcommand};
use super::decoder::Request;
use super::replies::Replies;

/// Clients choose their greeting by it, and this Redis's is the one that the port understands.
const REDIS_VERSION: &str = "7.0.0";
/// Those that redis-benchmark asks for. Sluice keeps nothing on disk.
const SETTINGS: [(&str, &str); 2] = [("save", ""), ("appendonly", "no")];

pub fn hello(client: i64, out: &mut Replies) {
    out.map(7);
    ["server", "sluice", "version", REDIS_VERSION, "proto"].iter().for_each(|own| out.string(own));
    out.integer(if out.is_resp3 { 3 } else { 2 });
    out.string("id");
    out.integer(client);
    ["mode", "standalone", "role", "master", "modules"].iter().for_each(|own| out.string(own));
    out.array(0);
}

pub fn info(request: Request<'_>, out: &mut Replies) {
    let server = format!(
        "redis_version:{REDIS_VERSION}\r\nredis_mode:standalone\r\nsluice_version:{}",
        env!("CARGO_PKG_VERSION")
    );
    let sections = [
        ("Server", &*server),
        ("Persistence", "loading:0"),
        ("Replication", "role:master"),
        ("Cluster", "cluster_enabled:0"),
    ];
    let is_wanted = |section: &str| {
        let names = [section, "all", "default", "everything"];
        request.count() == 1
            || request.words_from(1).any(|word| names.iter().any(|name| is(word, name)))
    };
    let wanted = sections.iter().filter(|(name, _)| is_wanted(name));
    let texts: Vec<_> = wanted.map(|(name, lines)| format!("# {name}\r\n{lines}\r\n")).collect();
    out.string(texts.join("\r\n"));
}

pub fn config(request: Request<'_>, out: &mut Replies) -> Result<(), String> {
    if !is(request.word(1), "get") || request.count() < 3 {
        return Err(unknown_subcommand(request));
    }
    let is_wanted = |name| request.words_from(2).any(|word| is(word, name));
    let wanted = SETTINGS.iter().filter(|(name, _)| is_wanted(name));
    out.map(wanted.clone().count());
    wanted.flat_map(|(name, value)| [name, value]).for_each(|own| out.string(own));
    Ok(())
}

pub fn commands(request: Request<'_>, out: &mut Replies) -> Result<(), String> {
    match (request.count(), request.word(1)) {
        (1, _) => {
            out.array(COMMANDS.len());
            COMMANDS.iter().for_each(|(name, ..)| describe(name.as_bytes(), out));
        }
        (2, word) if is(word, "count") => out.integer(COMMANDS.len() as i64),
        (count @ 3.., word) if is(word, "info") => {
            out.array(count - 2);
            request.words_from(2).for_each(|name| describe(name, out));
        }
        _ => return Err(unknown_subcommand(request)),
    }
    Ok(())
}

fn describe(word: &[u8], out: &mut Replies) {
    let Some((name, words, command)) = COMMANDS.iter().find(|(name, ..)| is(word, name)) else {
        return out.null();
    };
    let least = *words.start() as i64;
    out.array(7);
    out.string(name);
    out.integer(if words.start() == words.end() { least } else { -least });
    out.array(1);
    out.status("readonly");
    // The places of its first and last key, and the step between them.
    (0..3).for_each(|_| out.integer(matches!(command, Command::Bloom(_)).into()));
    // Its access control categories.
    out.array(0);
}
