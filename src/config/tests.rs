use std::fs;
use std::path::Path;
use std::time::Duration;

use super::*;

/// Eight lines, so that what a test appends starts on line 9.
const BASE: &str = r#"[primary]
address = "db1"
[monitor]
user = "sluice"
password = "monitor-secret"
[[user]]
name = "app"
password = "app-secret"
"#;
const EXAMPLE: &str = include_str!("../../config/config.example.toml");

fn parse(text: &str) -> Result<Config, ConfigError> {
    Config::parse(text, Path::new("c.toml"))
}

fn with(extra: &str) -> String {
    format!("{BASE}{extra}")
}

fn replica(name: &str, address: &str) -> String {
    format!("[[replica]]\nname = '{name}'\naddress = '{address}'\n")
}

#[track_caller]
fn assert_error(text: &str, place: &str, advice: &str) {
    let message = parse(text).expect_err(text).to_string();
    assert!(message.starts_with(&format!("c.toml{place}: ")), "{text}\n=> {message}");
    assert!(message.contains(advice), "{text}\n=> {message}");
}

#[test]
fn a_size_has_a_unit() {
    for (text, bytes) in [("4GiB", 4 << 30), ("1.5 gb", 1_500_000_000), ("500M", 500_000_000)] {
        let config = parse(&format!("filter_memory = '{text}'\n{BASE}")).unwrap();
        assert_eq!(config.filter_memory, Some(bytes));
    }
    for value in ["4096", "'4096'", "'4 gigs'", "'-1GB'", "''"] {
        assert_error(&format!("filter_memory = {value}\n{BASE}"), ":1: filter_memory", "its unit");
    }
}

#[test]
fn defaults() {
    let config = parse(BASE).unwrap();
    assert_eq!(config.listen.to_string(), "127.0.0.1:6033");
    assert_eq!(config.threads, std::thread::available_parallelism().unwrap().get());
    assert!(config.busy_poll);
    assert_eq!(config.primary, "db1:3306");
    assert_eq!(config.routing.read, ReadFrom::Replicas);
    assert_eq!(config.routing.consistency, Consistency::Causal);
    assert_eq!(config.routing.max_lag, Duration::from_secs(1));
    assert_eq!((config.pool.max_connections, config.pool.wait), (None, Duration::from_secs(10)));
    assert_eq!(config.server_tls.mode, ServerTlsMode::LikeClient);
    assert!(!config.tls.required && config.tls.identity.is_none());
    assert!(config.replicas.is_empty() && config.filters.is_empty() && config.admin.is_none());
}

#[test]
fn the_example_loads_also_when_saved_on_windows() {
    for text in [EXAMPLE.to_owned(), format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"))] {
        let config = parse(&text).unwrap();
        let replicas = config.replicas.iter();
        assert_eq!(
            replicas
                .map(|r| (&*r.name, &*r.address, r.weight, r.group.as_deref()))
                .collect::<Vec<_>>(),
            [
                ("replica1", "db2:3306", 1, None),
                ("replica2", "db3:3306", 2, None),
                ("replica3", "db4:3306", 1, Some("reporting")),
            ]
        );
        assert_eq!(config.monitor.password.expose(), b"change-me");
        assert_eq!(config.users[0].name, "app");
        assert!(config.rules.is_empty(), "a copy of the example must not change any routing");
        assert_eq!(config.routing.consistency, parse(BASE).unwrap().routing.consistency);
    }
}

#[test]
fn the_commented_rules_of_the_example_load() {
    let (start, end) = (EXAMPLE.find("# [[rule]]").unwrap(), EXAMPLE.find("# [pool]").unwrap());
    let rules = format!("\n{}", &EXAMPLE[start..end]).replace("\n# ", "\n");
    let config = parse(&(EXAMPLE[..start].replace("# allow_errant", "allow_errant") + &rules));
    let config = config.unwrap();
    let [payments, reports, _] = &config.rules[..] else { panic!("{:?}", config.rules) };
    assert_eq!((&payments.read, payments.consistency), (&Some(ReadFrom::Primary), None));
    assert_eq!(reports.read, Some(ReadFrom::Named("reporting".into())));
    assert_eq!(reports.user.as_deref(), Some("app"));
    assert_eq!(reports.consistency, Some(Consistency::Eventual));
    assert_eq!(reports.max_lag, Some(Duration::from_secs(30)));
    assert!(config.replicas[2].allow_errant_transactions);
}

#[test]
fn no_shipped_config_allows_stale_reads() {
    for path in ["config/config.example.toml", "config/demo.toml", "demo/sluice/config.toml"] {
        let config = Config::load(Path::new(path)).unwrap();
        let mut levels = config.rules.iter().filter_map(|rule| rule.consistency);
        assert!(levels.all(|level| level != Consistency::Eventual), "{path}");
        assert_ne!(config.routing.consistency, Consistency::Eventual, "{path}");
    }
}

fn build_rule(pattern: &str) -> String {
    with(&format!("[[rule]]\ntable = {}\nread = 'primary'", toml::Value::from(pattern)))
}

fn build_filter(table: &str, column: &str) -> String {
    let [table, column] = [table, column].map(toml::Value::from);
    with(&format!("[[filter]]\ntable = {table}\ncolumn = {column}"))
}

#[test]
fn spaces_around_dots_and_alternatives_are_ignored() {
    for pattern in [
        "shop. customer",
        "shop . cust*",
        "shop.{refund, customer}",
        "{ shop , archive }.{ customer , refund, }",
        "shop.{a, {b, customer }}",
        "shop.customer{, _archive}",
    ] {
        let config = parse(&build_rule(pattern)).unwrap();
        let glob = &config.rules[0].tables[0];
        assert!(glob.matches("shop", "customer") && !glob.matches("shop", "item"), "{pattern}");
    }
    let config = parse(&build_rule("shop.{item, order details}")).unwrap();
    assert!(config.rules[0].tables[0].matches("shop", "order details"));
    let config = parse(&build_filter("shop . customer", "email")).unwrap();
    assert_eq!(config.filters[0].name(), "shop.customer.email");
}

#[test]
fn mistakes_in_table_names_name_their_cause() {
    for (name, cause) in [
        ("“shop.customer”", "curly quotes"),
        ("shop.‘customer’", "curly quotes"),
        ("`shop`.`customer`", "backticks"),
        ("shop.'customer'", "inner quotes"),
        ("shop.\u{200b}customer", "U+200B"),
        ("shop.\u{a0}customer", "U+00A0"),
    ] {
        assert_error(&build_rule(name), ":10: rule.table", cause);
        assert_error(&build_filter(name, "email"), ":10: filter.table", cause);
        assert_error(&build_filter("shop.customer", name), ":11: filter.column", cause);
    }
    for (name, cause) in [
        ("shop.a, shop.b", "as a list"),
        ("a, shop.{b,c}", "as a list"),
        ("shop.{a|b}", "with commas"),
        ("{shop.a,shop.b}", "cannot contain a dot"),
        ("shop.pay%", "not %"),
        ("a\nb", "line break"),
    ] {
        assert_error(&build_rule(name), ":10: rule.table", cause);
        assert_error(&build_filter(name, "email"), ":10: filter.table", "one table");
    }
}

#[test]
fn a_pattern_that_matches_no_table_is_described_with_its_cause() {
    for (pattern, expected) in [
        ("shop", r#""shop" (that is a schema; for its tables, write "shop.*")"#),
        ("shpo.customer", r#""shpo.customer" (no such schema has tables)"#),
        ("shop.custmer", r#""shop.custmer""#),
        ("a b", r#""a b" (a space is part of the name; write several tables as ["a", "b"])"#),
    ] {
        let config = parse(&build_rule(pattern)).unwrap();
        let tables = [("shop", "customer")].into_iter();
        assert_eq!(config.rules[0].tables[0].describe_unmatched(tables), expected);
    }
}

#[test]
fn the_redis_port_has_no_password_only_if_that_is_explicit() {
    for listen in ["127.0.0.1", "0.0.0.0"] {
        assert_error(
            &with(&format!("[redis]\nlisten = '{listen}'")),
            ":9: redis.password",
            "missing",
        );
    }
    let config = parse(&with("[redis]\nlisten = '127.0.0.1'\npassword = ''")).unwrap();
    assert!(config.redis.unwrap().password.is_none());
}

#[test]
fn the_demo_file_loads() {
    let config = Config::load(Path::new("config/demo.toml")).unwrap();
    assert_eq!((config.listen.port(), config.replicas.len()), (6033, 2));
}

#[test]
fn the_compose_file_loads_and_listens_beyond_its_container() {
    let config = Config::load(Path::new("demo/sluice/config.toml")).unwrap();
    assert_eq!(config.listen.to_string(), "0.0.0.0:6033");
    assert_eq!(config.admin.unwrap().listen.to_string(), "0.0.0.0:6034");
    assert_eq!((config.replicas.len(), config.rules.len(), config.filters.len()), (2, 1, 1));
}

#[test]
fn optional_sections() {
    let config = parse(&format!(
        "threads = 3\nbusy_poll = false\n{BASE}[pool]\nmax_connections = 1_000\nwait = '1.5s'\n\
         [routing]\nread = 'primary'\nconsistency = 'strict'\nmax_lag = '250ms'\n\
         [admin]\nlisten = 'localhost'\n\
         [[filter]]\ntable = 'shop.Customer'\ncolumn = 'email'\n\
         [[filter]]\ntable = 'shop.Customer'\ncolumn = 'id'\nerror_rate = 1e-2\ncapacity = 5_000"
    ))
    .unwrap();
    assert_eq!((config.threads, config.pool.max_connections), (3, Some(1000)));
    assert!(!config.busy_poll);
    assert_eq!(config.pool.wait, Duration::from_millis(1500));
    assert_eq!(config.routing.read, ReadFrom::Primary);
    assert_eq!(config.routing.consistency, Consistency::Strict);
    assert_eq!(config.routing.max_lag, Duration::from_millis(250));
    assert_eq!(config.admin.unwrap().listen.to_string(), "127.0.0.1:6034");
    let filter = |column: &str, error_rate, capacity| Filter {
        schema: "shop".into(),
        table: "Customer".into(),
        column: column.into(),
        error_rate,
        capacity,
    };
    assert_eq!(config.filters, [filter("email", 0.001, None), filter("id", 0.01, Some(5000))]);
}

#[test]
fn addresses() {
    for (written, read) in [
        ("DB1.example.test:3307", "db1.example.test:3307"),
        ("db_1.", "db_1.:3306"),
        ("192.0.2.5", "192.0.2.5:3306"),
        ("::1", "[::1]:3306"),
        ("[::1]", "[::1]:3306"),
        ("[2001:DB8:0::1]:3307", "[2001:db8::1]:3307"),
    ] {
        assert_eq!(parse(&BASE.replace("db1", written)).unwrap().primary, read);
    }
    for bad in
        ["", "db1:", "db1:0", "db1:65536", ":3306", "3306", "192.0.2.256", "a b", "a,b", "[x]"]
    {
        assert_error(&BASE.replace("db1", bad), ":2: primary.address", "expected a host and port");
    }
    assert_error(&BASE.replace("db1", "dé1"), ":2: primary.address", "in ASCII");
    let listen = |value: &str| format!("listen = {value}\n{BASE}");
    for (written, read) in [("'localhost:7000'", "127.0.0.1:7000"), ("'::'", "[::]:6033")] {
        assert_eq!(parse(&listen(written)).unwrap().listen.to_string(), read);
    }
    for bad in ["6033", "':6033'", "'db1:6033'", "'127.0.0.1:0'"] {
        assert_error(&listen(bad), ":1: listen", "expected an IP address and port");
    }
    assert_error(&BASE.replace("db1", "localhost:6033"), ":2: primary.address", "listens on");
    assert_error(&with(&replica("r", "DB1:3306")), ":11: replica.address", "on line 2");
    assert_error(&with("[admin]\nlisten = 'localhost:6033'"), ":10: admin.listen", "listens on");
}

#[test]
fn globs() {
    let matches = |glob: &str, schema, table| {
        let config = parse(&with(&format!("[[rule]]\ntable = '{glob}'\nread = 'primary'")));
        config.unwrap().rules[0].tables[0].matches(schema, table)
    };
    assert!(matches("Shop.Payment*", "shop", "payments"));
    assert!(matches("shop.payment*", "SHOP", "Payment"));
    assert!(!matches("shop.payment*", "other", "payments"));
    assert!(matches("payment", "any", "payment"));
    assert!(!matches("payment", "any", "payments"));
    assert!(matches("t_?.{a,b}", "t_1", "b"));
    assert!(matches("Übersicht", "any", "ÜBERSICHT"));
    for (bad, advice) in [
        ("'pay%'", "not %"),
        ("'`shop`.`t`'", "backticks"),
        ("'a, b'", "as a list"),
        ("'a.b.c'", "expected a table"),
        ("'shop.'", "expected a table"),
        ("'t[0'", "not a valid glob"),
        ("'t '", "remove the space"),
        ("[]", "at least one"),
        ("['a', 1]", "bare number"),
    ] {
        assert_error(&with(&format!("[[rule]]\ntable = {bad}")), ":10: rule.table", advice);
    }
}

#[test]
fn mistakes_name_their_line_and_key() {
    for (extra, place, advice) in [
        ("[routng]", ":9: routng", "[routing]"),
        ("threads = 2", ":9: user.threads", "top of the file"),
        ("max_lag = '1s'", ":9: user.max_lag", "belongs under [routing] or [[rule]]"),
        ("[replica]\nname = 'r'", ":9: replica", "write [[replica]]"),
        ("[[routing]]", ":9: routing", "write [routing]"),
        ("[[replica]]\nname = 'r'", ":9: replica.address", "missing"),
        ("[[user]]\nname = 'app'\npassword = ''", ":10: user.name", "another [[user]]"),
        ("[[user]]\nname = 'b@%'\npassword = ''", ":10: user.name", "without a host"),
        ("[routing]\nread = 'r9'", ":10: routing.read", r#""primary" or "replicas""#),
        ("[routing]\nconsistency = 'strong'", ":10: routing.consistency", r#""strict""#),
        ("[routing]\nmax_lag = 1", ":10: routing.max_lag", "bare number"),
        ("[routing]\nmax_lag = '1'", ":10: routing.max_lag", "with its unit"),
        ("[routing]\nmax_lag = 'soon'", ":10: routing.max_lag", "with its unit"),
        ("[routing]\nmax_lag = '0s'", ":10: routing.max_lag", r#"from "1ms""#),
        ("[routing]\nmax_lag = '500m'", ":10: routing.max_lag", r#"to "1h""#),
        ("[[rule]]\ntable = 't'", ":9: rule", "states nothing"),
        ("[[rule]]\ntable = 't'\nwait = 5", ":11: rule.wait", "with its unit"),
        ("[[rule]]\ntable = 't'\nwait = '5s'", ":11: rule.wait", r#"at most "1s""#),
        ("[redis]\nlisten = '0.0.0.0'\npassword = ''", ":10: redis.listen", "needs a password"),
        ("[redis]\nlisten = '127.0.0.1:6033'", ":10: redis.listen", "must differ"),
        ("[[rule]]\nread = 'primary'", ":9: rule.table", "missing"),
        ("[[rule]]\ntable = 't'\nuser = 'bob'", ":11: rule.user", "no [[user]]"),
        ("[pool]\nmax_connections = '5'", ":10: pool.max_connections", "text in quotes"),
        ("[tls]\nrequired = 'yes'", ":10: tls.required", "true or false"),
        ("[tls]\ncert = 'c.pem'", ":9: tls.key", "missing"),
        ("[tls]\ncert = 'none.pem'\nkey = 'k'", ":10: tls.cert", "cannot read none.pem"),
        ("[tls]\ncert = 'Cargo.toml'\nkey = 'k'", ":10: tls.cert", "a certificate in PEM form"),
        ("[server_tls]\nmode = 'verify_ca'", ":9: server_tls.ca", "missing"),
        ("[server_tls]\nca = 'ca.pem'", ":10: server_tls.ca", "nothing is verified"),
        ("[server_tls]\nmode = 'off'\ncert = 'c'", ":11: server_tls.cert", "no use"),
        ("[[filter]]\ntable = 't'\ncolumn = 'c'", ":10: filter.table", "with its schema"),
        (
            "[[filter]]\ntable = 's.t'\ncolumn = 'c'\nerror_rate = 1.0",
            ":12: filter.error_rate",
            "below 1",
        ),
        (&"[[filter]]\ntable = 's.t'\ncolumn = 'c'\n".repeat(2), ":12: filter", "already has"),
    ] {
        assert_error(&with(extra), place, advice);
    }
    assert_error("", ": primary", "add [primary]");
    assert_error(BASE.split("[monitor]").next().unwrap(), ": monitor", "add [monitor]");
    assert_error(BASE.split("[[user]]").next().unwrap(), ": user", "add a [[user]]");
}

#[test]
fn mistakes_in_replicas() {
    let (a, b) = (replica("a", "db2"), replica("b", "db3"));
    let too_many: String =
        (0..=MAX_REPLICAS).map(|n| replica(&format!("r{n}"), &format!("r{n}"))).collect();
    for (extra, place, advice) in [
        (replica("Primary", "db2"), ":10: replica.name", "reserved"),
        (replica("my replica", "db2"), ":10: replica.name", "using= hint"),
        (format!("{a}{}", replica("A", "db3")), ":13: replica.name", "another replica"),
        (format!("{a}weight = 0"), ":12: replica.weight", "from 1 to"),
        (format!("{a}group = 'replicas'"), ":12: replica.group", "reserved"),
        (format!("{a}group = 'b'\n{b}"), ":12: replica.group", "a replica is named"),
        (format!("{a}group = 'g'\n{b}group = 'G'"), ":16: replica.group", "one spelling"),
        (format!("{a}group = 'g'\n[routing]\nread = 'h'"), ":14: routing.read", r#""a" or "g""#),
        (too_many, ":201: replica", "at most 64"),
    ] {
        assert_error(&with(&extra), place, advice);
    }
}

#[test]
fn syntax_errors_name_their_cause() {
    for (line, place, advice) in [
        ("read = “primary”", ":10: read", "curly quotes"),
        ("read\u{a0}= 'primary'", ":10: read", "no-break"),
        ("read = primary", ":10: read", "go in quotes"),
        ("max_lag = 1s", ":10: max_lag", "go in quotes"),
        ("read: 'primary'", ":10: read", "key = value"),
        (r#"read = "C:\certs""#, ":10: read", "single quotes"),
        ("```toml", ":10", "Markdown fence"),
        ("; a note", ":10", "comments start with #"),
        ("[routing]", ":10: routing", "may appear once"),
    ] {
        assert_error(&with(&format!("[routing]\n{line}\n")), place, advice);
    }
}

#[test]
fn files_that_are_not_utf8_are_named_as_such() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("c.toml");
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let latin1 = [BASE.as_bytes(), b"# caf\xe9\n"].concat();
    for (bytes, line) in [(utf16(&format!("\u{feff}{BASE}")), 1), (utf16(BASE), 1), (latin1, 9)] {
        fs::write(&path, bytes).unwrap();
        let message = Config::load(&path).unwrap_err().to_string();
        assert!(message.contains(&format!("c.toml:{line}: ")), "{message}");
        assert!(message.ends_with("save it as UTF-8"), "{message}");
    }
}

#[test]
fn secrets_come_from_the_environment_and_from_files() {
    let folder = tempfile::tempdir().unwrap();
    let password = |value: &str| {
        let text = BASE.replace(r#""app-secret""#, value);
        let config = Config::parse(&text, &folder.path().join("c.toml"));
        config.map(|config| config.users[0].password.expose().to_vec()).map_err(|e| e.to_string())
    };
    assert_eq!(password("{ env = 'CARGO_PKG_NAME' }").unwrap(), b"sluice-proxy");
    assert!(password("{ env = 'SLUICE_UNSET' }").unwrap_err().ends_with("SLUICE_UNSET is not set"));
    assert!(password("{ file = 'pw' }").unwrap_err().contains(":8: user.password: cannot read"));
    for (saved, read) in [("pw\n", "pw"), ("\u{feff}pw\r\n", "pw"), (" pw \n\n", " pw \n")] {
        fs::write(folder.path().join("pw"), saved).unwrap();
        assert_eq!(password("{ file = 'pw' }").unwrap(), read.as_bytes());
    }
    fs::write(folder.path().join("pw"), "\n").unwrap();
    assert!(password("{ file = 'pw' }").unwrap_err().contains("is empty"));
}

#[test]
fn certificates_are_found_beside_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let (cert, key) = (folder.path().join("c.pem"), folder.path().join("k.pem"));
    // Loading checks the PEM framing and kind only.
    let pem = |kind| format!("-----BEGIN {kind}-----\nAAAA\n-----END {kind}-----\n");
    fs::write(&cert, pem("CERTIFICATE")).unwrap();
    fs::write(&key, pem("PRIVATE KEY")).unwrap();
    let text = with(
        "[tls]\ncert = 'c.pem'\nkey = 'k.pem'\nrequired = true\n\
         [server_tls]\nmode = 'verify_identity'\nca = 'c.pem'",
    );
    let path = folder.path().join("c.toml");
    let Config { tls, server_tls, .. } = Config::parse(&text, &path).unwrap();
    let identity = tls.identity.unwrap();
    assert_eq!((tls.required, &identity.cert, &identity.key), (true, &cert, &key));
    assert_eq!((server_tls.mode, server_tls.ca), (ServerTlsMode::VerifyIdentity, Some(cert)));
    let error = Config::parse(&text.replace("k.pem", "c.pem"), &path).unwrap_err().to_string();
    assert!(error.contains(":11: tls.key: expected an unencrypted private key"), "{error}");
}

#[test]
fn secrets_appear_in_no_message() {
    let mut texts = vec![
        BASE.replace("db1", "mysql://app:pw4711@db1/shop"),
        BASE.replace("db1", "app:pw4711"),
        "primary = 'mysql://app:pw4711@db1'".to_owned(),
        with("[tls]\ncert = '-----BEGIN PRIVATE KEY----- pw4711'\nkey = 'k'"),
    ];
    for line in [
        "password = pw4711",
        "password = 4711",
        "password = 4711.5",
        "password = 47114711471147114711471147114711471147114711",
        "password = \"pw4711",
        "password = \"pw\"4711\"",
        "password = \"pw\\4711\"",
        "password = “pw4711”",
        "password = ['pw4711']",
        "password = { pw4711 = 'pw4711' }",
        "password = { env = 'pw4711' }",
        "password = { env = 'A', file = 'pw4711' }",
        "password = 'a'\npw4711==",
        "password = 'a'\npassword = 'pw4711'",
        "password: pw4711",
        "pasword = 'pw4711'",
    ] {
        texts.push(BASE.replace(r#"password = "app-secret""#, line));
    }
    for text in texts {
        let error = parse(&text).expect_err(&text);
        assert!(!format!("{error} {error:?}").contains("4711"), "{error}");
    }
    assert!(!format!("{:?}", parse(BASE).unwrap()).contains("-secret"));
}

#[test]
fn a_token_must_fit_in_a_header() {
    let file = |token: &str| with(&format!("[admin]\nlisten = 'localhost'\ntoken = {token}"));
    let token = |token| parse(&file(token)).unwrap().admin.unwrap().token.unwrap();
    assert_eq!(token("'a+b/c='").expose(), b"a+b/c=");
    assert_eq!(token("{ env = 'CARGO_PKG_NAME' }").expose(), b"sluice-proxy");
    assert_error(&file("''"), ":11: admin.token", "remove this line");
    assert_error(&file("4711"), ":11: admin.token", "a token in quotes");
    for unfit in ["'a b'", "'é'", r#""a\n""#] {
        assert_error(&file(unfit), ":11: admin.token", "without spaces");
    }
}

#[test]
fn the_admin_section_can_be_read_whatever_the_rest_is_like() {
    const ADMIN: &str = "[admin]\nlisten = '0.0.0.0'\n";
    let read = |text: String| {
        let section = AdminSection::parse(&text, "c.toml".as_ref()).map_err(|e| e.to_string())?;
        assert_eq!(section.listen.to_string(), "0.0.0.0:6034");
        Ok::<_, String>(section.token.map(|token| token.is_some()).map_err(|e| e.to_string()))
    };
    for rest in ["typo = 1", "[monitor]\npassword = { env = 'SLUICE_UNSET' }", "threads = 1 2"] {
        assert_eq!(read(format!("{rest}\n{ADMIN}token = 't'")), Ok(Ok(true)), "{rest}");
    }
    assert_eq!(read(ADMIN.into()), Ok(Ok(false)));
    let unset = read(format!("{ADMIN}token = {{ env = 'SLUICE_UNSET' }}"));
    assert!(unset.unwrap().unwrap_err().ends_with("SLUICE_UNSET is not set"));
    assert!(read(format!("{ADMIN}token: 't'")).unwrap().unwrap_err().starts_with("c.toml:3"));
    assert!(read(BASE.into()).unwrap_err().contains("admin: missing; add [admin]"));
}
