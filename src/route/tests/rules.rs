use std::sync::Arc;

use super::*;
use crate::config::Config;
use crate::config::Consistency::{self, Causal, Eventual, Strict};
use crate::sql::Hint;

const ACCOUNTS: &str = "
    primary = { address = 'db' }
    monitor = { user = 'sluice', password = '' }
    user = [{ name = 'app', password = '' }, { name = 'batch', password = '' }]
";
const REPLICAS: &str = "
    replica = [
        { name = 'a', address = 'a' },
        { name = 'b', address = 'b' },
        { name = 'c', address = 'c', group = 'reports' },
        { name = 'd', address = 'd', group = 'reports' },
    ]
";

fn parse(text: &str) -> Rules {
    Rules::new(Arc::new(Config::parse(text, "config.toml".as_ref()).unwrap()))
}

fn rules(text: &str) -> Rules {
    parse(&format!("{ACCOUNTS}{REPLICAS}{text}"))
}

fn policy(replicas: &[usize], consistency: Consistency, seconds: u64) -> Result<Policy, Reason> {
    let max_lag = Duration::from_secs(seconds);
    Ok(Policy {
        replicas: set(replicas),
        consistency,
        max_lag,
        wait: Duration::ZERO,
        is_bound: false,
    })
}

fn read(rules: &mut Rules, names: &str) -> Result<Policy, Reason> {
    rules.policy(0, &tables(names), Hint::default())
}

fn using(name: &str) -> Hint<'_> {
    Hint { using: Some(name.as_bytes()), ..Hint::default() }
}

#[test]
fn by_default_reads_are_causal_on_replicas_in_no_group() {
    assert_eq!(read(&mut rules(""), "s.t"), policy(&[0, 1], Causal, 1));
    assert_eq!(read(&mut rules(""), ""), policy(&[0, 1], Causal, 1));
}

#[test]
fn each_setting_falls_through_to_the_first_rule_that_states_it() {
    let mut rules = rules(
        "routing = { read = 'a', consistency = 'eventual', max_lag = '9s' }
         rule = [
            { table = 'pay', consistency = 'strict' },
            { table = 'pay*', read = 'reports', consistency = 'causal' },
            { table = 'p*', read = 'b', max_lag = '2s' },
         ]",
    );
    // The second round is answered from memory.
    for _ in 0..2 {
        assert_eq!(read(&mut rules, "s.pay"), policy(&[2, 3], Strict, 2));
        assert_eq!(read(&mut rules, "s.payment"), policy(&[2, 3], Causal, 2));
        assert_eq!(read(&mut rules, "s.post"), policy(&[1], Eventual, 2));
        assert_eq!(read(&mut rules, "s.other"), policy(&[0], Eventual, 9));
    }
}

#[test]
fn a_rule_can_be_looser_than_the_default() {
    let mut rules = rules(
        "routing = { read = 'primary', consistency = 'strict' }
         rule = [{ table = 't', read = 'replicas', consistency = 'eventual', max_lag = '5s' }]",
    );
    assert_eq!(read(&mut rules, "s.t"), policy(&[0, 1], Eventual, 5));
    assert_eq!(read(&mut rules, "s.t s.u"), Err(Reason::Rule));
}

#[test]
fn a_rule_can_name_a_schema_or_a_user() {
    let mut rules = rules(
        "rule = [
            { table = '*', user = 'batch', read = 'c' },
            { table = ['Shop.T', 'annex.*'], read = 'primary' },
         ]",
    );
    assert_eq!(read(&mut rules, "shop.t"), Err(Reason::Rule));
    assert_eq!(read(&mut rules, "annex.u"), Err(Reason::Rule));
    assert_eq!(read(&mut rules, "other.t"), policy(&[0, 1], Causal, 1));
    assert_eq!(rules.policy(1, &tables("shop.t"), Hint::default()), policy(&[2], Causal, 1));
}

#[test]
fn several_tables_get_what_satisfies_them_all() {
    let mut rules = rules(
        "rule = [
            { table = 'x', read = 'reports', consistency = 'eventual', max_lag = '3s' },
            { table = 'y', read = 'd', consistency = 'strict', max_lag = '7s' },
         ]",
    );
    assert_eq!(read(&mut rules, "s.x s.y"), policy(&[3], Strict, 3));
    assert_eq!(read(&mut rules, "s.y s.x"), policy(&[3], Strict, 3));
    assert_eq!(read(&mut rules, "s.x s.other"), Err(Reason::Rule));
}

#[test]
fn a_hint_replaces_only_what_it_states() {
    let mut rules = rules("rule = [{ table = 't', read = 'primary', max_lag = '4s' }]");
    let mut hinted = |hint| rules.policy(0, &tables("s.t"), hint);
    assert_eq!(hinted(using("b")), policy(&[1], Causal, 4));
    assert_eq!(hinted(using("c")), policy(&[2], Causal, 4));
    assert_eq!(hinted(using("reports")), policy(&[2, 3], Causal, 4));
    assert_eq!(hinted(using("REPLICAS")), policy(&[0, 1], Causal, 4));
    assert_eq!(hinted(using("Primary")), Err(Reason::Hint));
    let consistency = Some(&b"Eventual"[..]);
    assert_eq!(hinted(Hint { consistency, ..using("a") }), policy(&[0], Eventual, 4));
    assert_eq!(hinted(Hint { consistency, ..Hint::default() }), Err(Reason::Rule));
}

#[test]
fn any_bad_part_spoils_a_hint() {
    let odd = Some(&b"odd"[..]);
    let hints =
        [using("odd"), Hint { consistency: odd, ..using("a") }, Hint { stray: odd, ..using("a") }];
    for hint in hints {
        assert_eq!(rules("").policy(0, &tables("s.t"), hint), Err(Reason::BadHint), "{hint:?}");
    }
}

#[test]
fn a_want_of_replicas_is_not_blamed_on_a_rule() {
    // A filter may still answer, unless a rule does name the primary.
    assert_eq!(read(&mut parse(ACCOUNTS), "s.t"), policy(&[], Causal, 1));
    assert_eq!(read(&mut parse(ACCOUNTS), "s.t s.u"), policy(&[], Causal, 1));
    let mut bound = parse(&format!("{ACCOUNTS}routing = {{ read = 'primary' }}"));
    assert_eq!(read(&mut bound, "s.t"), Err(Reason::Rule));
}

#[test]
fn no_table_is_ruled_out_that_its_glob_matches() {
    let globs =
        r"Shop.Pay* s?op.* *_log pay[mn]ent {pay,item}* p{a,e}y* **/item pa\y* STRAßE é* a-b";
    let names = tables("shop.payment shop.item Old.Web_LOG db.Straße db.Été db.a-b pay.shop");
    for glob in globs.split(' ') {
        let text = format!("{ACCOUNTS}[[rule]]\ntable = '{glob}'\nread = 'primary'");
        let rules = Config::parse(&text, "config.toml".as_ref()).unwrap().rules;
        let by_glob = |table: &&Table| rules[0].tables[0].matches(&table.schema, &table.name);
        let by_rule = |table: &&Table| Deciders::of(&rules, "app", table).read.is_some();
        let expected: Vec<_> = names.iter().filter(by_glob).collect();
        assert!(!expected.is_empty(), "{glob}");
        assert_eq!(names.iter().filter(by_rule).collect::<Vec<_>>(), expected, "{glob}");
    }
}
