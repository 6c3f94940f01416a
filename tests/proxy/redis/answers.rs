//! What a filter that is fresh says, and in what form.

use sluice_lab::{Lease, Sql, wait_for};

use super::rig::{encoded, exists, start};
use crate::filter::rig::{numbers, table};
use crate::support::PATIENT;

#[test]
fn replies_are_redisblooms_in_both_protocols() {
    let cluster = Lease::shared(&table("t", "INT", &["1", "2"]));
    let (rig, mut redis, _port) = start(&cluster, "t", PATIENT);
    redis.await_absent("t", "99");
    let before = rig.admin.status()["filters"][0].clone();
    let capacity = redis.ask("BF.INFO shop.t.k capacity").replace("*1 ", "");
    assert!(capacity[1..].parse::<u64>().unwrap() >= 10_000);
    let info = format!(
        "+Capacity {capacity} +Size :{} +Number of filters :1 +Number of items inserted :2 \
         +Expansion rate :2",
        before["bytes"]
    );
    let exchanges = [
        ("BF.EXISTS shop.t.k 1", [":1", "#t"]),
        ("bf.exists shop.t.k 99", [":0", "#f"]),
        ("BF.MEXISTS shop.t.k 2 99 x", ["*3 :1 :0 :1", "*3 #t #f #t"]),
        ("BF.CARD shop.t.k", [":2", ":2"]),
        ("BF.INFO shop.t.k", [&format!("*10 {info}"), &format!("%5 {info}")]),
        ("BF.INFO shop.t.k ITEMS", ["*1 :2", "%1 +Number of items inserted :2"]),
    ];
    for version in [2, 3] {
        assert!(redis.ask(&format!("HELLO {version}")).contains(&format!("proto :{version}")));
        for (command, replies) in exchanges {
            assert_eq!(redis.ask(command), replies[version - 2], "{command}");
        }
        for command in ["BF.EXISTS t.k 1", "BF.MEXISTS shop.t.v 1", "BF.CARD t", "BF.INFO shop.t"] {
            redis.assert_error(command, "ERR not found");
        }
        for writer in ["ADD", "MADD", "RESERVE", "INSERT", "LOADCHUNK"] {
            redis.assert_error(&format!("BF.{writer} shop.t.k 3"), "ERR keys come from the table");
        }
        redis.assert_error("BF.INFO shop.t.k colour", "ERR Invalid information value");
    }
    let after = &rig.admin.status()["filters"][0];
    let more = |name: &str| after[name].as_u64().unwrap() - before[name].as_u64().unwrap();
    assert_eq!((more("stopped"), more("passed")), (4, 6));
}

#[test]
fn a_value_is_read_as_its_column_would_or_else_may_exist() {
    let cluster = Lease::shared(
        &[
            table("small", "TINYINT", &["7", "-7"]),
            table("big", "BIGINT UNSIGNED", &["18446744073709551615"]),
            table(
                "word",
                "VARCHAR(20) COLLATE utf8mb4_unicode_ci",
                &["_utf8mb4 x'53747261c39f65'"],
            ),
            table("old", "VARCHAR(20) CHARSET latin1", &["_latin1 x'e9'"]),
            table("bytes", "BINARY(4)", &["x'ff0d0a00'"]),
        ]
        .concat(),
    );
    let (_rig, mut redis, _port) = start(&cluster, "small big word old bytes", PATIENT);
    type Values<'a> = &'a [&'a [u8]];
    let long = b"x".repeat(70_000);
    let cases: [(_, Values, Values); 5] = [
        (
            "small",
            &[b"8", b"-128"],
            &[b"7", b"-7", b"007", b"8.0", b"8x", b" 8", b"+8", b"", b"128"],
        ),
        ("big", &[b"18446744073709551614"], &[b"18446744073709551615", b"-1", &b"9".repeat(50)]),
        ("word", &[b"strase", b"", "улица".as_bytes()], &[b"STRASSE ", b"\xff", &long]),
        ("old", &[b"x"], &["É".as_bytes(), "я".as_bytes(), b"\xe9"]),
        ("bytes", &[b"\xfe\r\n\0"], &[b"\xff\r\n\0"]),
    ];
    redis.await_absent("word", "99");
    assert!(redis.exists("word", "улица"), "its weights have not been learnt");
    for (name, absent, others) in cases {
        absent.iter().for_each(|key| redis.await_absent(name, key));
        for key in others {
            assert!(redis.exists(name, key), "{} in {name}", key.escape_ascii());
        }
    }
}

#[test]
fn a_hundred_thousand_numbers_go_in_one_command_or_one_pipeline() {
    let cluster = Lease::shared(&format!(
        "{} INSERT INTO t (k) SELECT CONCAT('+1555', n * 100) FROM {}",
        table("t", "VARCHAR(16)", &[]),
        numbers(1000)
    ));
    let (_rig, mut redis, _port) = start(&cluster, "t", PATIENT);
    redis.await_absent("t", "99");
    let phones = || (0..100_000).map(|n| format!("+1555{n}"));
    redis.send(&encoded(["BF.MEXISTS".into(), "shop.t.k".into()].into_iter().chain(phones())));
    let together = redis.reply();
    let answers = Vec::from_iter(together.strip_prefix("*100000 ").unwrap().split(' '));
    assert!(answers.iter().step_by(100).all(|&answer| answer == ":1"));
    assert!(answers.iter().filter(|&&answer| answer == ":1").count() < 1200);

    redis.send(&phones().flat_map(|phone| exists("t", phone)).collect::<Vec<_>>());
    answers.iter().for_each(|&answer| assert_eq!(redis.reply(), answer));
}

#[test]
fn absent_keys_feed_the_tripwire() {
    let cluster = Lease::shared(&table("t", "VARBINARY(9)", &[]));
    let (mut rig, mut redis, _port) = start(&cluster, "t", PATIENT);
    redis.await_absent("t", b"\xff'");
    rig.root.run("SET sql_log_bin = 0; INSERT INTO t (k) VALUES (x'ff27')");
    wait_for("the alarm", || {
        (0..500).for_each(|_| _ = redis.exists("t", b"\xff'"));
        rig.logged("t", "THE FILTER HID A ROW") > 0
    });
    rig.await_logged("t", "it lacked a key that the primary has");
    redis.await_absent("t", "99");
    assert!(redis.exists("t", b"\xff'"));
}
