use std::sync::Arc;

use super::*;
use crate::config::Config;
use crate::sql::{Catalog, DdlTarget, Logging, Plan, Writes};

const ACCOUNTS: &str = "
    primary = { address = 'db' }
    monitor = { user = 'sluice', password = '' }
    user = [{ name = 'app', password = '' }, { name = 'batch', password = '' }]
";
const REPLICA: &str = "replica = [{ name = 'a', address = 'a' }]\n";

fn change_objects(table_names: &str, ddl_targets: Vec<DdlTarget>) -> ChangedObjects {
    let writes = Writes { tables: tables(table_names), ..Writes::default() };
    let logging = Logging { ddl_targets, ..Logging::default() };
    ChangedObjects::from_plan(&Plan { writes, logging, ..Plan::default() }, |_| false)
}

fn is_allowed(changed: &ChangedObjects, sections: &str) -> bool {
    let config = Config::parse(&format!("{ACCOUNTS}{sections}"), "config.toml".as_ref()).unwrap();
    changed.is_primary_only(&Arc::new(config), &Catalog::default())
}

#[test]
fn write_is_allowed_only_if_no_user_reads_its_tables_elsewhere() {
    let changed = change_objects("shop.item", vec![]);
    let rule = "[[rule]]\ntable = 'shop.i*'\nread = 'primary'\n";
    let filter = "[[filter]]\ntable = 'shop.item'\ncolumn = 'id'\n";
    for (sections, expected) in [
        (REPLICA.to_owned(), false),
        (format!("{REPLICA}{rule}"), true),
        (format!("{REPLICA}{rule}user = 'app'"), false),
        (format!("{REPLICA}[routing]\nread = 'primary'"), true),
        (String::new(), true),
        (filter.to_owned(), false),
        (format!("{filter}{rule}"), true),
    ] {
        assert_eq!(is_allowed(&changed, &sections), expected, "{sections}");
    }
}

#[test]
fn suggested_rule_allows_the_write() {
    for (changed, expected_table) in [
        (change_objects("shop.item", vec![]), r#""shop.item""#),
        (change_objects("shop.a shop.größe\"{", vec![]), r#"["shop.a", "shop.gr*e*"]"#),
        (change_objects("shop.a shop.b shop.c shop.d", vec![]), r#""shop.*""#),
        (change_objects("", vec![DdlTarget::Schema(b"Scratch"[..].into())]), r#""scratch.*""#),
        (change_objects("shop.a", vec![DdlTarget::Server]), r#""*""#),
    ] {
        let rule = changed.format_rule();
        assert_eq!(rule, format!("[[rule]]\ntable = {expected_table}\nread = \"primary\""));
        assert!(!is_allowed(&changed, REPLICA), "{rule}");
        assert!(is_allowed(&changed, &format!("{REPLICA}{rule}")), "{rule}");
    }
}
