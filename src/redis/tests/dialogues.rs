//! Logins, greetings and transactions.

use super::*;
use crate::config::Redis;

#[test]
fn nothing_is_answered_before_the_password() {
    for login in ["AUTH sesame", "auth default sesame", "HELLO 2 AUTH default sesame"] {
        let mut talk = Talk::new(sesame());
        talk.check(&[
            ("AUTH sesam", "-WRONGPASS"),
            ("AUTH app sesame", "-WRONGPASS"),
            ("HELLO 3 AUTH default x", "-WRONGPASS"),
            ("HELLO 3", "-NOAUTH"),
            ("PING", "-NOAUTH"),
            ("MULTI", "-NOAUTH"),
            ("INFO", "-NOAUTH"),
            ("BF.EXISTS f 1", "-NOAUTH"),
            (login, if login.starts_with("HELLO") { "*14 " } else { "+OK" }),
            ("BF.EXISTS f 1", "+Exists"),
        ]);
    }
}

#[test]
fn a_client_that_has_not_logged_in_may_send_little() {
    let mut talk = Talk::new(sesame());
    let replies = talk.send(&b"AUTH guess\r\n".repeat(2000));
    assert_eq!(replies.matches("WRONGPASS").count(), 128);
    assert!(talk.is_closed && replies.ends_with("within 128 commands and 16384 bytes."));
    assert!(Talk::new(sesame()).send(b"*2\r\n$4\r\nAUTH\r\n$20000\r\n").starts_with("-NOAUTH"));

    let long = encoded(["BF.EXISTS", "f", &"x".repeat(20_000)]);
    let pipelined = [encoded(["AUTH", "sesame"]), long].concat();
    assert_eq!(Talk::new(sesame()).send(&pipelined), "+OK +Exists");
}

#[test]
fn only_a_port_that_is_bound_to_loopback_goes_without_a_password() {
    let [near, far] = ["127.0.0.1:1", "0.0.0.0:1"].map(|address| address.parse().unwrap());
    let open = Redis { listen: near, password: None };
    let guarded = Redis { password: Some(Secret::new("sesame")), ..open };
    assert_eq!(Access::of(near, Some(&open)), Access::Open);
    assert_eq!(Access::of(far, Some(&guarded)), sesame());
    for (bound, section) in [(far, Some(&open)), (far, None), (near, None)] {
        assert_eq!(Access::of(bound, section), Access::Closed);
    }
}

#[test]
fn greetings() {
    Talk::new(Access::Open).check(&[
        ("AUTH x", "-ERR AUTH <password> called without"),
        ("AUTH default x", "+OK"),
        ("CLIENT GETNAME", "$-1"),
        ("HELLO 4", "-NOPROTO"),
        ("HELLO 3 SETNAME", "-ERR Syntax error"),
        ("HELLO", "*14 $6 server $6 sluice $7 version $5 7.0.0 $5 proto :2 $2 id :7 "),
        ("HELLO 3", "%7 "),
        ("CLIENT GETNAME", "_"),
        ("HELLO 2 SETNAME web AUTH default x", "*14 "),
        ("CLIENT GETNAME", "$3 web"),
        ("CLIENT SETNAME a\nb", "-ERR"),
        ("CLIENT SETINFO LIB-NAME x", "+OK"),
        ("CLIENT TRACKING ON", "-ERR unknown subcommand 'TRACKING'"),
        ("CLIENT ID", ":7"),
        ("SELECT 3", "+OK"),
        ("SELECT -1", "-ERR"),
        ("ping", "+PONG"),
        ("PING a", "$1 a"),
        ("INFO replication", "$28 # Replication role:master"),
        ("COMMAND INFO BF.EXISTS get", "*2 *7 $9 bf.exists :3 *1 +readonly :1 :1 :1 *0 $-1"),
        ("CONFIG GET appendonly", "*2 $10 appendonly $2 no"),
        ("CONFIG SET save 1", "-ERR unknown subcommand"),
        ("BF.EXISTS f", "-ERR wrong number of arguments for 'bf.exists' command"),
        ("BF.RESERVE f 0.01 100", "-ERR keys come from the table"),
        ("a\r\n:0", r"-ERR unknown command 'a\r\n:0'"),
        ("QUIT", "+OK"),
    ]);
}

#[test]
fn a_transaction_runs_whole_or_not_at_all() {
    let mut talk = Talk::new(Access::Open);
    assert_eq!(talk.send(b"MULTI\nBF.CARD f\nPING\nEXEC\n"), "+OK +QUEUED +QUEUED *2 +Card +PONG");
    assert_eq!(
        talk.send(b"MULTI\nPING\nDISCARD\nEXEC\n"),
        "+OK +QUEUED +OK -ERR EXEC without MULTI"
    );
    talk.check(&[("MULTI", "+OK"), ("MULTI", "-ERR"), ("EXEC", "*0")]);
    talk.check(&[("MULTI", "+OK"), ("BF.ADD f 1", "-ERR"), ("PING", "+QUEUED")]);
    talk.check(&[("EXEC", "-EXECABORT"), ("MULTI", "+OK")]);
    let long = format!("ECHO {}", "x".repeat(9 << 20));
    talk.check(&[(&long, "+QUEUED"), (&long, "-ERR a transaction may have 16 MiB")]);
    talk.check(&[("EXEC", "-EXECABORT"), ("PING", "+PONG")]);
}
