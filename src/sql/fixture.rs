//! A schema with one of everything, in the form in which the servers report it.

use super::*;
use crate::sql::catalog::Row;

const INNODB: &str = "t u ctr audit total logged remembers parent child grandchild nulled \
    restricted ping pong numbered updates größe line named swedish prefixed hiding computed keyword";

/// A table, then what `information_schema.columns` says of a column, from `column_key` on.
const COLUMNS: &[&str] = &[
    "t|PRI|ID|1|int(11)||",
    "u|PRI|id|1|int||auto_increment",
    "line|PRI|order_id|1|bigint unsigned||",
    "line|PRI|n|2|smallint||",
    "named|PRI|id|1|varchar(8)|utf8mb4_0900_ai_ci|",
    "swedish|PRI|id|1|varchar(8)|utf8mb4_swedish_ci|",
    "prefixed|PRI|id|1|varchar(8)|utf8mb4_bin|",
    "hiding||a|1|int||INVISIBLE",
    "hiding|PRI|id|2|int||",
    "computed|PRI|id|1|int||STORED GENERATED",
    "remembers|PRI|id|1|int||",
    "grandchild|PRI|id|1|int||",
    "keyword|PRI|true|1|int||",
    "myisam|PRI|id|1|int||",
];

/// A table, an index, a column and the length of its prefix.
const UNIQUE: &[&str] = &[
    "t|PRIMARY|ID",
    "t|pair|a",
    "t|pair|b",
    "t|expression|",
    "u|PRIMARY|id",
    "named|PRIMARY|id",
    "prefixed|PRIMARY|id|4",
];

const VIEWS: &[(&str, &str)] = &[
    ("v", "select `db`.`t`.`id` AS `id`,'it\\'s' AS `u` from `db`.`t`"),
    ("sums", "select sum(`v`.`id`) AS `s` from (`db`.`v` join `other`.`t` on((1 = 1)))"),
    ("bumping", "select `bump`() AS `n`"),
    ("over_bumping", "select `bumping`.`n` AS `n` from `db`.`bumping`"),
    ("mine", "select `db`.`t`.`id` AS `id` from `db`.`t` where (`db`.`t`.`id` = `tenant`())"),
    ("whoami", "select current_user() AS `me`"),
    ("my_id", "select connection_id() AS `id`"),
    ("over_logged", "select `db`.`logged`.`id` AS `id` from `db`.`logged`"),
    ("over_memory", "select 1 AS `1` from `db`.`memory`"),
    ("broken", "select 1 AS `1` from `db`.`gone`"),
    ("hidden", ""),
];

const TRIGGERS: &[[&str; 3]] = &[
    ["logged", "INSERT", "INSERT INTO audit VALUES (NEW.v)"],
    ["logged", "DELETE", "DELETE FROM ctr"],
    ["audit", "INSERT", "UPDATE total SET n = n + NEW.v"],
    ["remembers", "INSERT", "SET NEW.v = COALESCE(@secret, NEW.v), @secret = NEW.v"],
    ["remembers", "UPDATE", "SET NEW.v = NEW.v + 1, NEW.sql_mode = ''"],
    ["ping", "UPDATE", "UPDATE pong SET n = 1"],
    ["pong", "UPDATE", "UPDATE ping SET n = 1"],
];

const KEYS: &[[&str; 4]] = &[
    ["parent", "child", "RESTRICT", "CASCADE"],
    ["child", "grandchild", "NO ACTION", "CASCADE"],
    ["parent", "nulled", "CASCADE", "SET NULL"],
    ["parent", "restricted", "RESTRICT", "RESTRICT"],
    ["grandchild", "grandchild", "CASCADE", "CASCADE"],
];

const FUNCTIONS: &[(&str, &str)] = &[
    ("bump", "BEGIN UPDATE ctr SET n = n + 1; RETURN (SELECT n FROM ctr WHERE id = 1); END"),
    ("calls_bump", "RETURN bump() + 100"),
    ("pure", "RETURN 0"),
    ("tenant", "RETURN @tenant"),
    ("soundex", "RETURN bump()"),
];

pub fn row(cells: &[&str]) -> Row {
    cells.iter().map(|cell| Some(cell.as_bytes().to_vec())).collect()
}

/// With a procedure `p(arg)` that has this body and mode.
pub fn results(body: &str, sql_mode: &str) -> Vec<Vec<Row>> {
    let mut tables: Vec<_> =
        INNODB.split_whitespace().map(|name| row(&["db", name, "BASE TABLE", "InnoDB"])).collect();
    tables.extend(VIEWS.iter().map(|(name, _)| row(&["db", name, "VIEW"])));
    tables.extend([
        row(&["other", "t", "BASE TABLE", "InnoDB"]),
        row(&["db", "myisam", "BASE TABLE", "MyISAM"]),
        row(&["db", "memory", "BASE TABLE", "MEMORY"]),
        row(&["db", "merged", "BASE TABLE", "MRG_MYISAM"]),
        row(&["db", "s", "SEQUENCE", "InnoDB"]),
    ]);
    let mut routines: Vec<_> =
        FUNCTIONS.iter().map(|(name, body)| row(&["db", name, "FUNCTION", "SQL", body])).collect();
    routines.extend([
        row(&["db", "p", "PROCEDURE", "SQL", body, sql_mode, "SQL"]),
        row(&["other", "p", "PROCEDURE", "SQL", "DELETE FROM t"]),
        row(&["db", "script", "FUNCTION", "EXTERNAL", "return 1", "", "JAVASCRIPT"]),
    ]);
    let cells = |line: &str| row(&Vec::from_iter(["db"].into_iter().chain(line.split('|'))));
    let mut columns = vec![cells("numbered|nextval(`db`.`s`)")];
    columns.extend(COLUMNS.iter().map(|line| cells(&line.replacen('|', "||", 1))));
    vec![
        tables,
        VIEWS.iter().map(|(name, text)| row(&["db", name, text])).collect(),
        TRIGGERS.iter().map(|[table, event, body]| row(&["db", table, event, body])).collect(),
        KEYS.iter()
            .map(|[to, from, update, delete]| row(&["db", to, "db", from, update, delete]))
            .collect(),
        routines,
        vec![row(&["db", "p", "PROCEDURE", "Arg"])],
        columns,
        UNIQUE.iter().map(|line| cells(line)).collect(),
    ]
}

pub fn catalog(dialect: Dialect) -> Catalog {
    Catalog::build(dialect, &results("SELECT 1", ""))
}
