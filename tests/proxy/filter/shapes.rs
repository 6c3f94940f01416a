//! Which statements a filter answers, and that its replies are the server's own.

use sluice_lab::{Lease, Sql, wait_for};

use super::ask::{Ask, Value, lookup, prepared, text};
use super::rig::{Rig, table};
use crate::raw::{Caps, Login};

const CUSTOMER: &str = "
    CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE, name VARCHAR(20), v INT,
        expires DATETIME(6), deleted_at DATETIME, active BOOL);
    INSERT INTO t VALUES (7, '7@example.org', 'Ann', 0, '2037-01-01', NULL, 1);";

/// `KEY` is the filtered column and `#` a key. `%int`, `%text` and `%time` change each time.
/// `%1` and `%0` are bounds, which are parameters in a prepared statement.
const ORM_SHAPES: &[&str] = &[
    // Django.
    "SELECT `t`.`id`, `t`.`email`, `t`.`expires` FROM `t` WHERE `t`.`KEY` = # LIMIT 21",
    "SELECT `t`.`id` FROM `t` WHERE `t`.`KEY` = # ORDER BY `t`.`id` ASC LIMIT 1",
    "SELECT 1 AS `a` FROM `t` WHERE `t`.`KEY` = # LIMIT 1",
    "SELECT (1) AS `a` FROM `t` WHERE `t`.`KEY` = # LIMIT 1",
    "SELECT COUNT(*) AS `__count` FROM `t` WHERE `t`.`KEY` = #",
    "SELECT `t`.`name` FROM `t` WHERE (`t`.`expires` > %time AND `t`.`KEY` = # ) LIMIT 21",
    "SELECT `t`.`id` FROM `t` WHERE (`t`.`active` AND `t`.`KEY` IN ( # , # , # ))",
    // Rails.
    "SELECT `t`.* FROM `t` WHERE `t`.`KEY` = # ORDER BY `t`.`id` ASC LIMIT 1",
    "SELECT 1 AS one FROM `t` WHERE `t`.`KEY` = # AND `t`.`id` != %int LIMIT 1",
    "SELECT COUNT(*) FROM `t` WHERE `t`.`KEY` = #",
    "SELECT COUNT(*) FROM (SELECT 1 AS one FROM `t` WHERE `t`.`KEY` = # LIMIT 2) subquery_for_count",
    // Laravel.
    "select * from `t` where `t`.`KEY` = # limit 1",
    "select * from `t` where `KEY` in ( # , # ) and `name` <> %text limit 2",
    "select exists(select * from `t` where `KEY` = # ) as `exists`",
    "select count(*) as aggregate from `t` where `KEY` = # and `v` < %int",
    // SQLAlchemy.
    "SELECT t.id AS t_id, t.email AS t_email \nFROM t \nWHERE t.KEY = #",
    "SELECT EXISTS (SELECT 1 \nFROM t \nWHERE t.KEY = # ) AS anon_1",
    "SELECT count(*) AS count_1 \nFROM (SELECT t.id AS t_id \nFROM t \nWHERE t.KEY = # ) AS anon_1",
    // Hibernate.
    "select u1_0.id,u1_0.email from t u1_0 where u1_0.KEY= #",
    "select u1_0.id from t u1_0 where u1_0.KEY= # limit %1",
    "select count(*) from t u1_0 where u1_0.KEY= #",
    // GORM.
    "SELECT * FROM `t` WHERE `t`.`KEY` = # AND `t`.`deleted_at` IS NULL ORDER BY `t`.`id` LIMIT %1",
    "SELECT count(*) FROM `t` WHERE KEY = # AND `t`.`deleted_at` IS NULL",
    // Prisma.
    "SELECT `shop`.`t`.`id` FROM `shop`.`t` WHERE (`shop`.`t`.`KEY` = # AND 1=1) LIMIT %1 OFFSET %0",
    "SELECT `shop`.`t`.`id` FROM `shop`.`t` WHERE `shop`.`t`.`KEY` IN ( # , # ) LIMIT %1 OFFSET %0",
    "SELECT COUNT(*) AS `_count._all` FROM (SELECT `shop`.`t`.`id` FROM `shop`.`t` \
     WHERE `shop`.`t`.`KEY` = # LIMIT %1 OFFSET %0 ) AS `sub`",
];

/// The last key is `n`. Any others are absent.
fn fill(shape: &str, column: &str, n: i64, is_prepared: bool) -> Ask {
    let (mut values, mut keys_left) = (Vec::new(), shape.matches('#').count() as i64);
    let shape = shape.replace("KEY", column);
    let words = shape.split(' ').map(|word| {
        keys_left -= i64::from(word == "#");
        let key = n + 100_000 * keys_left;
        let value = match word {
            "#" if column == "id" => Value::Int(key),
            "#" => Value::Text(format!("{key}@example.org")),
            "%int" => Value::Int(n + 1),
            "%text" => Value::Text(format!("name {n}")),
            "%time" => Value::Text(format!("2027-01-02 03:04:05.{n:06}")),
            "%1" => Value::Int(1),
            "%0" => Value::Int(0),
            _ => return word.to_owned(),
        };
        values.push(value.clone());
        match value {
            _ if is_prepared => "?".into(),
            Value::Int(number) => number.to_string(),
            Value::Text(text) => format!("'{text}'"),
            _ => unreachable!(),
        }
    });
    let sql = words.collect::<Vec<_>>().join(" ");
    if is_prepared { prepared(&sql, &values) } else { text(sql) }
}

#[test]
fn the_lookups_of_orms_get_the_servers_own_bytes() {
    let cluster = Lease::shared(CUSTOMER);
    let mut rig = Rig::start(&cluster, "t.id t.email");
    let modern =
        Caps::CLIENT_DEPRECATE_EOF | Caps::CLIENT_SESSION_TRACK | Caps::CLIENT_QUERY_ATTRIBUTES;
    let mut n = 100;
    for login in [Login::app(), Login::app().with(modern)] {
        rig.log_in(login);
        for shape in ORM_SHAPES {
            for (column, is_prepared) in
                [("id", false), ("id", true), ("email", false), ("email", true)]
            {
                // No values are used twice, so the reply was learnt from other ones.
                wait_for(&format!("a stop of {}", fill(shape, column, n, is_prepared)), || {
                    (0..2).any(|_| {
                        n += 1;
                        rig.compare(&fill(shape, column, n, is_prepared)).1
                    })
                });
                rig.assert_found(&fill(shape, column, 7, is_prepared));
            }
        }
    }
}

#[test]
fn a_lookup_by_bytes_is_stopped_unless_the_server_warns_of_it() {
    let cluster = Lease::shared(CUSTOMER);
    let mut rig = Rig::start(&cluster, "t.email");
    // Rails sends this to check that a value is unique.
    let shape = "SELECT 1 AS one FROM `t` WHERE `t`.`KEY` = BINARY # LIMIT 1";
    let [absent, present] = [99, 7].map(|n| fill(shape, "email", n, false));
    if rig.is_mariadb() {
        rig.await_stopped(&absent);
    } else {
        rig.await_stopped(&text("SELECT 1 FROM t WHERE email = 'x'"));
        rig.assert_passed(&absent);
        assert!(rig.client.run("SHOW WARNINGS").contains("'BINARY expr' is deprecated"));
    }
    rig.assert_found(&present);
}

#[test]
fn a_reply_follows_the_select_list_the_result_settings_and_ddl() {
    let cluster = Lease::shared(CUSTOMER);
    let mut rig = Rig::start(&cluster, "t.email");
    let find = |list: &str, rest: &str| text(format!("SELECT {list} FROM t WHERE email {rest}"));
    for list in
        ["1", "22", "name", "name AS a", "name AS 'b'", "name AS 'c'", "COUNT(1)", "COUNT(2)"]
    {
        for rest in ["= 'x'", "= 'x' LIMIT 0", "= 'x' LIMIT 1", "IN ('x', 'y') ORDER BY 1"] {
            rig.await_stopped(&find(list, rest));
        }
    }
    // A count has a row only if its bounds let it through.
    let counted =
        |limit| prepared("SELECT COUNT(*) FROM t WHERE email = 'x' LIMIT ?", &[Value::Int(limit)]);
    rig.await_stopped(&counted(1));
    assert_eq!(rig.compare(&counted(0)).0, "empty");
    assert_eq!(rig.compare(&find("COUNT(1)", "= 'x' LIMIT 1, 1")).0, "empty");

    rig.await_stopped(&find("name", &format!("= '{}'", "x".repeat(300))));
    for charset in ["latin1", "NULL", "utf8mb4"] {
        rig.run_on_both(&format!("SET character_set_results = {charset}"));
        rig.await_stopped(&find("*", "= 'x'"));
    }
    rig.client.run("ALTER TABLE t ADD extra INT");
    rig.await_stopped(&find("*", "= 'x'"));
}

#[test]
fn a_statement_that_can_have_rows_errors_or_effects_without_a_match_is_passed_on() {
    let cluster = Lease::shared(&(table("t", "INT", &["7", "0"]) + &table("u", "INT", &["99"])));
    cluster.primary().root().run("CREATE FUNCTION shop.f() RETURNS INT RETURN @ran := 1");
    let mut rig = Rig::start(&cluster, "t");
    let statements = [
        "SELECT MAX(v) $",
        "SELECT COUNT(*), k $",
        "SELECT COUNT(*) + 1 $",
        "SELECT (SELECT MAX(t.v)) $",
        "SELECT 1 $ HAVING COUNT(*) = 0",
        "SELECT 1 $ ORDER BY COUNT(*)",
        "SELECT 1 $ UNION SELECT 2",
        "SELECT NOT EXISTS (SELECT 1 $) AS a",
        "SELECT EXISTS (SELECT COUNT(*) $) AS a",
        "SELECT EXISTS (SELECT 1 $)",
        "SELECT DISTINCT v $",
        "SELECT 1 FROM u LEFT JOIN t ON t.k = 99",
        "SELECT 1 FROM u AS t WHERE t.k = 99",
        "SELECT 1 $ OR k = 7",
        "SELECT 1 $ AND v = 1 OR v = 0",
        "SELECT 1 $ AND v = 1 XOR 1",
        "SELECT 1 $ AND v = 1 || 1",
        "SELECT 1 $ IS FALSE",
        "SELECT 1 $ = 0",
        "SELECT 1 $-92",
        "SELECT 1 $--1-93",
        "SELECT 1 $ /*!50000 OR k = 7 */",
        "SELECT 1 FROM t WHERE NOT k = 99",
        "SELECT 1 FROM t WHERE NOT (k = 99 AND v = 0)",
        "SELECT 1 FROM t WHERE k NOT IN (99)",
        "SELECT 1 FROM t WHERE k != 99",
        "SELECT 1 FROM t WHERE k <= 99",
        "SELECT 1 FROM t WHERE v BETWEEN 0 AND k = 99",
        "SELECT 1 FROM t WHERE CASE WHEN 1 AND k = 99 AND 1 THEN 0 ELSE 1 END",
        "SELECT nothing $",
        "SELECT 1 $ AND nothing = 1",
        "SELECT 1 FROM t WHERE u.k = 99",
        "SELECT 1 $ AND v = (SELECT 1 UNION SELECT 2)",
        "SELECT 1 $ AND v = 18446744073709551615 + 1",
        "SELECT 1 $ AND GET_LOCK('a', 0) AND RELEASE_LOCK('a')",
        "SELECT 1 $ AND v = f()",
        "SELECT 1 $ INTO @x",
        "SELECT 1 $ FOR UPDATE",
        "SELECT SQL_CALC_FOUND_ROWS 1 $",
        "SELECT 1 $; SELECT 2",
    ];
    for statement in statements {
        rig.log_in(Login::app());
        rig.await_stopped(&lookup("t", "99"));
        rig.assert_passed(&text(statement.replace('$', "FROM t WHERE k = 99")));
    }
    // Only MariaDB runs this comment.
    rig.log_in(Login::app());
    rig.await_stopped(&lookup("t", "99"));
    let wanted = if rig.is_mariadb() { "1" } else { "empty" };
    assert_eq!(rig.compare(&lookup("t", "99 /*M! OR k = 7 */")).0, wanted);
}

#[test]
fn a_bad_value_in_another_term_gets_the_servers_error_or_warning() {
    let cluster =
        Lease::shared(&format!("{CUSTOMER} ALTER TABLE t ADD old CHAR(5) CHARSET latin1"));
    let mut rig = Rig::start(&cluster, "t.email");
    let find = |term: &str| format!("SELECT 1 FROM t WHERE email = 'x' AND {term}");
    for (column, good, bad) in [
        ("expires", "'2027-01-02'", &["'2027-02-30'", "'2027-01-02 25:00:00'", "'soon'", "''"][..]),
        ("v", "'1'", &["'x'", "'1x'", "''"]),
        ("old", "'a'", &["'😀'"]),
    ] {
        rig.await_stopped(&text(find(&format!("{column} = {good}"))));
        for value in bad.iter().flat_map(|value| [value; 3]) {
            rig.compare(&text(find(&format!("{column} = {value}"))));
        }
    }
    let on = |month, day| prepared(&find("expires > ?"), &[Value::Date(2027, month, day)]);
    rig.await_stopped(&on(1, 2));
    assert!(rig.compare(&on(3, 4)).1);
    for _ in 0..3 {
        rig.compare(&on(2, 30));
    }
}

#[test]
fn a_stopped_lookup_clears_warnings_and_counts_as_a_real_one_does() {
    let cluster = Lease::shared(&table("t", "INT", &["1", "2"]));
    let mut rig = Rig::start(&cluster, "t");
    for ask in [lookup("t", "99"), text("SELECT COUNT(*) FROM t WHERE k = 99")] {
        for after in ["SHOW WARNINGS", "SELECT FOUND_ROWS()", "SELECT ROW_COUNT()"] {
            wait_for("a stopped lookup", || {
                rig.run_on_both("SELECT CAST('x' AS SIGNED) FROM t");
                rig.compare(&ask).1
            });
            assert_eq!(rig.client.run(after), rig.direct.run(after), "{after} after {ask}");
        }
    }
}
