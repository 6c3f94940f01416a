//! Who gets an answer, and what the port does with requests that are not well made.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};

use sluice_lab::{Port, Proxy};

use super::rig::{Admin, BEARER, TOKEN, assert_has, lone, run, without_servers};
use crate::support::{SLUICE, await_logged};

const READS: [&str; 3] = ["GET /metrics", "GET /api/status", "GET /api/history"];
const CHANGES: [&str; 3] =
    ["POST /api/replicas/replica1/drain", "POST /api/replicas/replica1/resume", "POST /api/reload"];
const SHELL: &str = "<!doctype html>";

#[track_caller]
fn assert_all(admin: &Admin, requests: &[&str], headers: &[&str], status: u16, says: &str) {
    for request in requests {
        let reply = admin.ask(request, headers);
        assert_eq!(reply.status, status, "{request} {headers:?}: {}", reply.body);
        assert_has(&reply.body, says);
    }
}

#[test]
fn on_loopback_without_a_token_all_can_be_read_and_nothing_changed() {
    let own = lone("127.0.0.1", "");
    assert_all(&own.admin, &READS, &[], 200, "");
    assert_all(&own.admin, &["GET /"], &[], 200, SHELL);
    for headers in [&[][..], &[BEARER], &["Authorization: Bearer "]] {
        assert_all(&own.admin, &CHANGES, headers, 403, "add token =");
    }
    assert_has(&run(&own.proxy, "drain replica1", 1), "under [admin]");
    assert_has(&run(&own.proxy, "status", 0), "replica1");
    assert_eq!(own.admin.status()["servers"][1]["drained"], false);
}

#[test]
fn on_loopback_a_token_protects_all_but_the_metrics_and_health_checks() {
    let own = lone("127.0.0.1", TOKEN);
    assert_all(&own.admin, &["GET /metrics", "GET /healthz"], &[], 200, "");
    assert_all(&own.admin, &["GET /api/status", "GET /api/history"], &[], 401, "Bearer");
    assert_all(&own.admin, &["GET /"], &[], 401, SHELL);
    assert_all(&own.admin, &READS, &[BEARER], 200, "");
    assert_has(&run(&own.proxy, "status", 0), "replica1");
    assert_all(&own.admin, &CHANGES, &[], 401, "Authorization: Bearer");
    assert_all(&own.admin, &CHANGES, &["Authorization: Bearer sesam"], 401, "not the");
    assert_all(&own.admin, &["POST /api/reload?token=sesame"], &[], 401, "");
    assert_all(&own.admin, &["GET /api/replicas/replica1/drain"], &[BEARER], 405, "use POST");
    assert_eq!(own.admin.status()["servers"][1]["drained"], false);
    assert_all(&own.admin, &CHANGES, &[BEARER], 200, "");
    let shown = ["/", "/metrics", "/api/status"].map(|path| own.admin.get(path)).concat();
    assert!(!(shown + &own.proxy.log()).contains("sesame"));
}

#[test]
fn off_loopback_all_but_the_health_checks_need_the_token() {
    let own = lone("0.0.0.0", TOKEN);
    assert_all(&own.admin, &["GET /healthz"], &["Host: sluice.test"], 200, "ok");
    assert_all(&own.admin, &["GET /readyz"], &["Host: sluice.test"], 503, "not ready");
    assert_all(&own.admin, &["GET /"], &[], 401, SHELL);
    assert_all(&own.admin, &["GET /"], &[BEARER], 200, SHELL);
    assert_all(&own.admin, &["GET /nothing"], &[], 401, "token");
    for requests in [READS, CHANGES] {
        assert_all(&own.admin, &requests, &[], 401, "token");
        assert_all(&own.admin, &requests, &[BEARER, "Host: sluice.test"], 200, "");
    }
    let shell = own.admin.ask("GET /", &[]);
    assert_has(&shell.head, "www-authenticate: bearer");
    assert!(!shell.body.contains("replica1"));
    assert_has(&run(&own.proxy, "status", 0), "replica1");
}

#[test]
fn off_loopback_without_a_token_there_are_only_the_health_checks() {
    let own = lone("0.0.0.0", "");
    await_logged(&own.proxy, &["WARN", "not on loopback and has no token"]);
    assert_all(&own.admin, &["GET /healthz"], &[], 200, "ok");
    assert_all(&own.admin, &["GET /"], &[], 401, SHELL);
    for requests in [READS, CHANGES] {
        assert_all(&own.admin, &requests, &[BEARER], 403, "not on loopback and has no token");
    }
    assert_has(&run(&own.proxy, "status", 1), "add token =");
}

#[test]
fn a_page_of_another_origin_can_neither_read_nor_change() {
    let own = lone("127.0.0.1", TOKEN);
    for header in ["Origin: http://other.test", "Origin: null", "Sec-Fetch-Site: same-site"] {
        for requests in [READS, CHANGES] {
            assert_all(&own.admin, &requests, &[header, BEARER], 403, "other origins");
        }
    }
    let preflight = ["Origin: http://other.test", "Access-Control-Request-Method: POST"];
    for (request, headers) in
        [("OPTIONS /api/reload", &preflight[..]), ("GET /", &preflight), ("GET /api/status", &[])]
    {
        let head = own.admin.ask(request, headers).head;
        assert!(!head.contains("access-control-") && !head.contains("unsafe-"), "{head}");
        for part in ["default-src 'none'", "frame-ancestors 'none'", "nosniff", "no-store"] {
            assert_has(&head, part);
        }
    }
}

#[test]
fn a_name_that_has_been_pointed_at_loopback_gets_nothing() {
    let rebound = ["Host: other.test", "Origin: http://other.test"];
    for (token, status) in [("", 403), (TOKEN, 401)] {
        let own = lone("127.0.0.1", token);
        for requests in [&READS[..], &CHANGES, &["GET /"]] {
            assert_all(&own.admin, requests, &rebound, status, "token");
        }
        assert_all(&own.admin, &READS, &["Host: localhost:9999", BEARER], 200, "");
    }
}

#[test]
fn odd_requests_are_refused_and_the_port_goes_on() {
    let own = lone("127.0.0.1", TOKEN);
    let admin = &own.admin;
    assert_eq!(admin.send(b"\x16\x03\x01\xff\0\r\n\r\n").status, 400);
    let huge = format!("X-Padding: {}", "a".repeat(100_000));
    assert!(matches!(admin.ask("GET /healthz", &[&huge]).status, 0 | 431));
    let lost = ["GET /nothing", "GET //", "GET /api/../metrics", "OPTIONS *"];
    assert_all(admin, &lost, &[BEARER], 404, "nothing at this path");
    let nameless = ["POST /api/replicas/%ff%00/drain", "POST /api/replicas//resume"];
    assert_all(admin, &nameless, &[BEARER], 404, "the replicas are replica1");
    assert_all(admin, &["POST /metrics", "DELETE /healthz"], &[], 405, "use GET");
    let head = admin.ask("HEAD /healthz", &[]);
    assert_eq!((head.status, &*head.body), (200, ""));
    assert_eq!(admin.send(b"GET /healthz HTTP/1.0\r\n\r\n").status, 200);
}

#[test]
fn silent_connections_are_closed_and_shut_nobody_out() {
    let own = lone("127.0.0.1", "");
    let mut silent: Vec<_> = (0..200).map(|_| own.admin.connect()).collect();
    silent[199].write_all(b"GET /healthz HTTP/1.1\r\nX-Slow: ").unwrap();
    assert_eq!(own.admin.get("/healthz"), "ok\n");
    for socket in &mut silent {
        socket.read_to_end(&mut Vec::new()).unwrap();
    }
}

#[test]
fn a_port_that_is_taken_is_an_error_at_start_up() {
    let (admin, servers) = (Admin::new(), [Port::free(), Port::free()]);
    let _taken = TcpListener::bind((Ipv4Addr::LOCALHOST, admin.port())).unwrap();
    let config = without_servers(&servers) + &admin.section("127.0.0.1", "");
    let mut proxy = Proxy::launch(SLUICE, &config);
    assert_eq!(proxy.await_exit().code(), Some(1));
    assert_has(&proxy.log(), &format!("cannot listen on 127.0.0.1:{}", admin.port()));
}
