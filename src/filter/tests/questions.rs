//! What a filter says of a lookup, and which lookups may share the reply to a miss.

use super::*;
use crate::filter::key::Charset;
use crate::filter::{Question, Verdict};
use crate::sql::{Analyzer, Catalog, Context, Dialect, Mode};
use crate::wire::Parameter;

const ABSENT: Option<Verdict> = Some(Verdict::Absent { term: 0 });
const MAYBE: Option<Verdict> = Some(Verdict::Maybe { is_single: true });
const MAYBE_ONE_OF: Option<Verdict> = Some(Verdict::Maybe { is_single: false });

fn with_question<T>(
    sql: &str,
    parameters: &[Parameter<'_>],
    judge: impl Fn(Question<'_>) -> T,
) -> T {
    let dialect = Dialect { mariadb: false, version: 80402 };
    let table = |name| ["db", name, "BASE TABLE", "InnoDB"].map(|cell| Some(cell.into())).into();
    let mut results = vec![Vec::new(); crate::sql::queries::QUERIES.len()];
    results[0] = vec![table("t"), table("u")];
    let (catalog, mode) = (Catalog::build(dialect, &results), Mode::new(dialect, "utf8mb4", ""));
    let context = Context { mode, schema: Some("db"), catalog: &catalog, generation: 1 };
    let mut analyzer = Analyzer::new();
    let (plan, _) = analyzer.plan(sql.as_bytes(), &context);
    let lookup = plan.lookup.as_ref().unwrap_or_else(|| panic!("{sql} is no lookup"));
    let places = analyzer.places(lookup).unwrap();
    let reading = (mode, Some(Charset::Utf8mb3));
    judge(Question::new(sql.as_bytes(), lookup, &places, parameters, reading).unwrap())
}

fn holding_7(key_type: KeyType) -> Keys {
    let key = key_of(&key_type, text("7")).unwrap();
    let keys = keys(key_type, Size::new(0, None, 0.001));
    keys.insert(&key);
    keys
}

fn verdict(keys: &Keys, rest: &str, parameters: &[Parameter<'_>]) -> Option<Verdict> {
    with_question(&format!("SELECT 1 FROM {rest}"), parameters, |question| question.verdict(keys))
}

/// The key is the first term.
fn signature(sql: &str, parameters: &[Parameter<'_>]) -> Vec<u8> {
    with_question(&sql.replace('$', "FROM t WHERE k ="), parameters, |question| {
        let mut signature = Vec::new();
        question.signature(0, &column(KeyType::Binary), &mut signature);
        signature
    })
}

fn tiny(value: &[u8; 1]) -> Parameter<'_> {
    Parameter { kind: [1, 0], value: Some(value) }
}

fn string(value: &str) -> Parameter<'_> {
    Parameter { kind: [0xfd, 0], value: Some(value.as_bytes()) }
}

#[test]
fn a_lookup_is_absent_only_if_each_of_its_keys_is_known_to_be() {
    let keys = holding_7(integers("int", false));
    for (rest, wanted) in [
        ("t WHERE k = 8", ABSENT),
        ("t WHERE K IN ('8', '9')", ABSENT),
        ("t WHERE n = 7 AND k = 8", Some(Verdict::Absent { term: 1 })),
        ("t WHERE k = '07'", MAYBE),
        ("t WHERE k IN (8, 7)", MAYBE_ONE_OF),
        ("t WHERE k IN (8, '9')", None),
        ("t WHERE k IN (8, 9.0)", None),
        ("t WHERE k = 4294967296", None),
        ("t WHERE n = 8 AND k > 8", None),
        ("u WHERE k = 8", None),
        ("T WHERE k = 8", None),
    ] {
        assert_eq!(verdict(&keys, rest, &[]), wanted, "{rest}");
    }
    let keys = holding_7(strings("utf8mb4_bin"));
    for (rest, wanted) in [
        ("t WHERE k = 'é'", ABSENT),
        ("t WHERE k = BINARY 'e'", ABSENT),
        ("t WHERE k = '7 '", MAYBE),
        ("t WHERE k = 8", None),
        ("t WHERE k = BINARY 'é'", None),
        // The session's character set lacks it.
        ("t WHERE k = '😀'", None),
    ] {
        assert_eq!(verdict(&keys, rest, &[]), wanted, "{rest}");
    }
}

#[test]
fn parameters_are_taken_in_order_and_by_their_type() {
    let keys = holding_7(integers("int", false));
    let second =
        |key| verdict(&keys, "t WHERE n > ? AND k = ? LIMIT ?", &[tiny(&[7]), key, tiny(&[7])]);
    assert_eq!(second(tiny(&[8])), Some(Verdict::Absent { term: 1 }));
    assert_eq!(second(tiny(&[7])), MAYBE);
    assert_eq!(second(string("7")), MAYBE);
    assert_eq!(second(Parameter { kind: [0xfc, 0], ..string("8") }), None);
    assert_eq!(second(Parameter { kind: [5, 0], value: Some(&[0; 8]) }), None);
    assert_eq!(second(Parameter { value: None, ..tiny(&[8]) }), None);
}

#[test]
fn lookups_share_a_signature_if_they_differ_in_harmless_values() {
    for (one, other) in [
        ("SELECT a $ 'x'", "/* a */ SELECT a $ 'yé' /* b */"),
        ("SELECT a $ 1 AND n > 1", "SELECT a $ 22 AND n > -22"),
        ("SELECT a $ 1 AND n > '1'", "SELECT a $ 1 AND n > '22'"),
        ("SELECT a $ 1 AND s IN ('a', 'b')", "SELECT a $ 1 AND s IN ('c','dd')"),
        ("SELECT a $ 1 AND at > '2027-01-02'", "SELECT a $ 1 AND at > '2028-02-29 23:59:59.5'"),
    ] {
        assert_eq!(signature(one, &[]), signature(other, &[]), "{other}");
    }
    let sql = "SELECT a $ ? AND n = ? LIMIT ?";
    assert_eq!(
        signature(sql, &[string("x"), tiny(&[1]), tiny(&[1])]),
        signature(sql, &[string("yy"), tiny(&[2]), tiny(&[1])])
    );
}

#[test]
fn whatever_can_change_the_reply_changes_the_signature() {
    let mut statements = Vec::from(
        [
            "SELECT a $ 'x'",
            "SELECT a $ 'too long for it'",
            "SELECT a $ 1",
            "SELECT 1 $ 1",
            "SELECT 2 $ 1",
            "SELECT COUNT(*) $ 1",
            "SELECT count(*) $ 1",
            "SELECT COUNT( *) $ 1",
            "SELECT COUNT(*) $ 1 LIMIT 1",
            "SELECT COUNT(*) $ 1 LIMIT 1, 1",
            "SELECT COUNT(*) $ 1 LIMIT 0, 1",
        ]
        .map(String::from),
    );
    let terms = [
        "n = 1",
        "n = '1'",
        "n = '1x'",
        "n = ''",
        "n = 1e999",
        "s = 'a'",
        "s = 'é'",
        "s = 1",
        "s = 2",
        "other = 1",
        "other = 2",
        "at = '2027-01-02'",
        "at = '2027-02-29'",
        "at = '2027-13-01'",
        "at = '2027-01-02 24:00:00'",
        "at = '2027-01-02 23:59:60'",
        "at = '2027-01-02 03:04:05Z'",
        "at = '2027-01-02 03:04:05.1234567'",
        "at = '2040-01-02'",
        "at = '0000-00-00'",
    ];
    statements.extend(terms.map(|term| format!("SELECT a $ 1 AND {term}")));
    let mut all: Vec<_> = statements.iter().map(|sql| (signature(sql, &[]), sql.clone())).collect();
    for parameters in [
        [string("x"), tiny(&[1]), tiny(&[1])],
        [string("x"), tiny(&[1]), tiny(&[0])],
        [tiny(&[1]), tiny(&[1]), tiny(&[1])],
        [string("x"), string("a"), tiny(&[1])],
        [string("x"), string("b"), tiny(&[1])],
        [string("x"), Parameter { value: None, ..string("") }, tiny(&[1])],
    ] {
        all.push((
            signature("SELECT a $ ? AND n = ? LIMIT ?", &parameters),
            format!("{parameters:?}"),
        ));
    }
    all.sort();
    for pair in all.windows(2) {
        assert!(pair[0].0 != pair[1].0, "{} and {}", pair[0].1, pair[1].1);
    }
}
