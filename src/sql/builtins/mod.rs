//! What the server's own functions and keywords mean for routing.

mod names;

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

use super::mode::Dialect;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Builtin {
    Reserved,
    /// A keyword or a type, unless a stored function has its name.
    Syntax,
    Harmless,
    /// It must run on the primary, but leaves nothing there.
    Local,
}

type Builtins = HashMap<&'static str, Builtin>;

static MYSQL: LazyLock<Builtins> =
    LazyLock::new(|| gather(names::HARMLESS_ON_MYSQL, names::LOCAL_ON_MYSQL));
static MARIADB: LazyLock<Builtins> =
    LazyLock::new(|| gather(names::HARMLESS_ON_MARIADB, names::LOCAL_ON_MARIADB));

fn gather(harmless: &'static str, local: &'static str) -> Builtins {
    [
        (names::RESERVED, Builtin::Reserved),
        (names::SYNTAX, Builtin::Syntax),
        (names::HARMLESS, Builtin::Harmless),
        (harmless, Builtin::Harmless),
        (names::LOCAL, Builtin::Local),
        (local, Builtin::Local),
    ]
    .into_iter()
    .flat_map(|(names, builtin)| names.split_whitespace().map(move |name| (name, builtin)))
    .collect()
}

/// Looks up a name in lower case. On a version that lacks one of these, a call is an error unless
/// it is of a stored function, and the catalog lists those.
pub fn find(name: &str, dialect: Dialect) -> Option<Builtin> {
    if dialect.mariadb { &MARIADB } else { &MYSQL }.get(name).copied()
}

pub fn is_grammar(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        names::RESERVED.split_whitespace().chain(names::GRAMMAR.split_whitespace()).collect()
    });
    WORDS.contains(word)
}

pub fn is_pure(name: &str) -> bool {
    names::PURE.split_whitespace().any(|pure| pure == name)
}

/// Whether a function that is not [`Builtin::Local`] may give a replica another value when the
/// statement that calls it is replayed there.
pub fn is_nondeterministic(name: &str) -> bool {
    names::NONDETERMINISTIC.split_whitespace().any(|known| known == name)
}
