//! TLS, which is independent on the two legs.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{fs, thread};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use sluice_lab::{Lease, Proxy, Sql, wait_for};

use crate::raw::{Caps, Client, Login, NATIVE, SHA2, SLUICE, Stage, private, through};
use crate::support::{PATIENT, await_logged, start};

fn authority(folder: &Path, name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    fs::write(folder.join(format!("{name}.pem")), pem("CERTIFICATE", authority.der())).unwrap();
    authority
}

/// Writes `ca.pem`, and `cert.pem` and `key.pem` for the address 127.0.0.1. Returns the certificate.
fn write_certificates(folder: &Path) -> Vec<u8> {
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let certificate = params.signed_by(&key, &authority(folder, "ca")).unwrap();
    fs::write(folder.join("cert.pem"), pem("CERTIFICATE", certificate.der())).unwrap();
    fs::write(folder.join("key.pem"), pem("PRIVATE KEY", &key.serialize_der())).unwrap();
    certificate.der().to_vec()
}

fn pem(label: &str, der: &[u8]) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let base64 = |three: &[u8]| {
        let bits = (0..3).fold(0, |bits, at| bits << 8 | usize::from(*three.get(at).unwrap_or(&0)));
        let digit = |at| char::from(DIGITS[bits >> (18 - 6 * at) & 63]);
        (0..4).map(|at| if at > three.len() { '=' } else { digit(at) }).collect::<String>()
    };
    let lines: String =
        der.chunks(48).map(|line| line.chunks(3).map(base64).collect::<String>() + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

fn server_leg_is_encrypted(client: &mut Client) -> bool {
    client.run("SHOW SESSION STATUS LIKE 'Ssl_cipher'") != "Ssl_cipher,"
}

/// Servers with TLS, and the directory that has their certificates.
fn with_tls(replica_count: usize, setup: &str, steps: impl FnOnce(&Stage, &Path)) {
    let folder = tempfile::tempdir().unwrap();
    write_certificates(folder.path());
    let flags = ["ca", "cert", "key"]
        .map(|name| format!("--ssl-{name}={}/{name}.pem", folder.path().display()));
    private(replica_count, &flags.each_ref().map(String::as_str), setup, |stage| {
        steps(stage, folder.path())
    });
}

/// Asserts that a Sluice with this configuration says `why` and lets nobody in.
fn assert_unusable(config: &str, why: &str) {
    let mut proxy = Proxy::launch(SLUICE, config);
    wait_for(why, || proxy.log().contains(why));
    let options = proxy.options().read_timeout(Some(std::time::Duration::from_secs(1)));
    assert!(proxy.exit_status().is_some() || sluice_lab::mysql::Conn::new(options).is_err());
}

#[test]
fn clients_are_offered_a_generated_certificate() {
    through("", "[server_tls]\nmode = 'off'", |stage| {
        let mut client = stage.client_as(Login::app().tls());
        let p256_oid = b"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";
        let certificate = client.certificate.as_ref().unwrap();
        assert!(certificate.windows(p256_oid.len()).any(|part| part == p256_oid));
        client.await_replica();
        let text = "x".repeat(300_000);
        client.check(&format!("SELECT '{text}' AS x FROM place"), &text);
        assert_eq!(client.change_user(Login::app()).text, "ok 0");
    });
}

#[test]
fn the_configured_certificate_is_used_and_can_be_required() {
    let folder = tempfile::tempdir().unwrap();
    let certificate = write_certificates(folder.path());
    let path = folder.path().display();
    let config =
        format!("[tls]\ncert = '{path}/cert.pem'\nkey = '{path}/key.pem'\nrequired = true");
    through("", "", |stage| {
        let proxy = Proxy::start(SLUICE, stage.cluster, &config);
        assert_eq!(Login::app().tls().connect(proxy.port()).certificate, Some(certificate));
        assert_eq!(Login::app().outcome(proxy.port()), "error 3159");
    });
}

#[test]
fn a_reload_reads_the_certificate_again() {
    let folder = tempfile::tempdir().unwrap();
    let (first, path) = (write_certificates(folder.path()), folder.path().display());
    let config = format!("[tls]\ncert = '{path}/cert.pem'\nkey = '{path}/key.pem'\n");
    through("", "", |stage| {
        let proxy = Proxy::start(SLUICE, stage.cluster, &config);
        let mut earlier = Login::app().tls().connect(proxy.port());
        let second = write_certificates(folder.path());
        assert!(proxy.reload(&(config + &stage.cluster.config())));
        assert_eq!(Login::app().tls().connect(proxy.port()).certificate, Some(second));
        assert_eq!(earlier.certificate, Some(first));
        earlier.check("SELECT name FROM item WHERE id = 1", "one");
    });
}

#[test]
fn the_server_leg_follows_the_mode() {
    with_tls(0, "", |stage, folder| {
        let ca = |name| format!("ca = '{}/{name}.pem'", folder.display());
        let config = |mode, ca: &str| format!("[server_tls]\nmode = '{mode}'\n{ca}\n");
        for (mode, ca, encrypted) in [
            ("off", String::new(), [false, false]),
            ("like_client", String::new(), [false, true]),
            ("required", String::new(), [true, true]),
            ("verify_ca", ca("ca"), [true, true]),
            ("verify_identity", ca("ca"), [true, true]),
        ] {
            let proxy = Proxy::start(SLUICE, stage.cluster, &config(mode, &ca));
            let found = [Login::app(), Login::app().tls()]
                .map(|login| server_leg_is_encrypted(&mut login.connect(proxy.port())));
            assert_eq!(found, encrypted, "{mode}");
        }

        authority(folder, "stranger");
        let servers = stage.cluster.config();
        assert_unusable(&(config("verify_ca", &ca("stranger")) + &servers), "UnknownIssuer");
        // The same server, by a name that its certificate lacks.
        let renamed = servers.replace("127.0.0.1", "localhost");
        assert_unusable(&(config("verify_identity", &ca("ca")) + &renamed), "not valid for name");
        Proxy::launch(SLUICE, &(config("verify_ca", &ca("ca")) + &renamed)).await_login();
    });
}

#[test]
fn an_account_that_requires_tls_refuses_a_plain_client() {
    let setup = "CREATE USER careful IDENTIFIED BY 'pw' REQUIRE SSL;
                 CREATE USER certified IDENTIFIED BY 'pw' REQUIRE X509";
    with_tls(0, setup, |stage, folder| {
        let path = folder.display();
        let users = "[[user]]\nname = 'careful'\npassword = 'pw'\n\
                     [[user]]\nname = 'certified'\npassword = 'pw'";
        let [careful, certified] = ["careful", "certified"].map(|u| Login::of(u, "pw").schema(""));
        let identity = format!("cert = '{path}/cert.pem'\nkey = '{path}/key.pem'");
        for (mode, identity) in [("like_client", ""), ("required", &identity)] {
            let config = format!("threads = 1\n[server_tls]\nmode = '{mode}'\n{identity}\n{users}");
            let proxy = Proxy::start(SLUICE, stage.cluster, &config);
            careful.tls().connect(proxy.port()).check("SELECT CURRENT_USER()", "careful@%");
            assert_eq!(careful.outcome(proxy.port()), "error 1045", "{mode}");
            let mut plain = Login::app().connect(proxy.port());
            assert_eq!(plain.change_user(careful).text, "error 1045", "{mode}");
            let expected = if identity.is_empty() { "error 1045" } else { "ok 0" };
            assert_eq!(certified.tls().outcome(proxy.port()), expected, "{mode}");
        }

        let proxy = Proxy::start(SLUICE, stage.cluster, "[server_tls]\nmode = 'required'");
        stage.cluster.primary().root().run("SET GLOBAL require_secure_transport = ON");
        wait_for("plain clients to be refused", || Login::app().outcome(proxy.port()) != "ok 0");
        assert_eq!(Login::app().tls().outcome(proxy.port()), "ok 0");
    });
}

fn is_tls_offered(proxy: &Proxy) -> bool {
    Login::app().attempt(proxy.port()).0.offered.contains(Caps::CLIENT_SSL)
}

#[test]
fn with_a_primary_without_tls_clients_are_offered_it_only_by_choice() {
    let is_mariadb = Lease::shared("").mysqld().is_mariadb;
    private(0, &[if is_mariadb { "--skip-ssl" } else { "--tls-version=" }], "", |stage| {
        let proxy = Proxy::start(SLUICE, stage.cluster, "");
        assert!(!is_tls_offered(&proxy));
        await_logged(&proxy, &["clients are not offered TLS", "[server_tls]"]);
        for plugin in [NATIVE, SHA2] {
            stage.cluster.primary().root().run("FLUSH PRIVILEGES");
            let login = Login { plugin: Some(plugin), ..Login::app() };
            login.connect(proxy.port()).check("SELECT name FROM place", "primary");
        }

        let directory = tempfile::tempdir().unwrap();
        write_certificates(directory.path());
        let path = directory.path().display();
        let certificate = format!("[tls]\ncert = '{path}/cert.pem'\nkey = '{path}/key.pem'\n");
        for choice in ["[server_tls]\nmode = 'off'\n", "[tls]\nrequired = true\n", &certificate] {
            assert!(proxy.reload(&(stage.cluster.config() + choice)));
            assert!(is_tls_offered(&proxy), "{choice}");
            assert!(!server_leg_is_encrypted(&mut Login::app().tls().connect(proxy.port())));
        }
        await_logged(&proxy, &["WARN", "[tls] encrypts only the connections from clients"]);
        let config = format!("[server_tls]\nmode = 'required'\n{}", stage.cluster.config());
        assert_unusable(&config, "the server offers none");
    });
}

/// Returns the address of a relay to `port` that hides the server's TLS while `hides_tls` is set.
fn start_tls_hiding_relay(port: u16, hides_tls: &'static AtomicBool) -> String {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let relay = move |mut client: TcpStream| -> io::Result<()> {
        let (mut server, mut header) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port))?, [0; 4]);
        server.read_exact(&mut header)?;
        let mut greeting = vec![0; header[0].into()];
        server.read_exact(&mut greeting)?;
        if hides_tls.load(SeqCst) {
            // The capabilities follow the version, the id, 8 bytes of the nonce and a filler.
            let version_end = greeting.iter().position(|&byte| byte == 0).unwrap();
            greeting[version_end + 15] &= !Caps::CLIENT_SSL.bits().to_le_bytes()[1];
        }
        client.write_all(&[&header, &greeting[..]].concat())?;
        for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
            to.set_nodelay(true)?;
            thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
        }
        Ok(())
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(relay(client))));
    address
}

#[test]
fn a_tls_client_never_uses_a_server_that_has_lost_tls() {
    static HIDES_TLS: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
    with_tls(1, "", |stage, _| {
        let mut config = format!("threads = 1\n{}{PATIENT}", stage.cluster.config());
        for (server, hides_tls) in stage.cluster.servers().iter().zip(&HIDES_TLS) {
            let relay_address = start_tls_hiding_relay(server.port(), hides_tls);
            config = config.replace(&server.address(), &relay_address);
        }
        let proxy = start(&config);
        let mut client = Login::app().tls().connect(proxy.port());
        client.await_replica();
        // Only this client's connections, so that the monitor does not notice the change.
        let disable_tls = |index: usize| {
            HIDES_TLS[index].store(true, SeqCst);
            let mut root = stage.cluster.servers()[index].root();
            let sql = "SELECT id FROM information_schema.processlist WHERE user = 'app'";
            root.rows::<u64>(sql).iter().for_each(|id| root.run(&format!("KILL {id}")));
            wait_for("the connections to close", || root.rows::<u64>(sql).is_empty());
        };

        disable_tls(1);
        Login::app().connect(proxy.port()).await_replica();
        let mut client = Login::app().tls().connect(proxy.port());
        (0..4).for_each(|_| assert_eq!(client.place(), "primary"));
        await_logged(&proxy, &["replica1", "the client uses TLS, but the server offers none"]);

        let mut client = Login::app().tls().schema("").connect(proxy.port());
        disable_tls(0);
        let reply = client.query("SELECT name FROM shop.place");
        assert!(reply.message.contains("the server offers none"), "{reply}");

        stage.cluster.primary().restart();
        wait_for("TLS to be withdrawn", || !is_tls_offered(&proxy));
        wait_for("a plain login", || Login::app().outcome(proxy.port()) == "ok 0");
        HIDES_TLS[0].store(false, SeqCst);
        stage.cluster.primary().restart();
        wait_for("TLS to be offered", || is_tls_offered(&proxy));
        assert!(server_leg_is_encrypted(&mut Login::app().tls().connect(proxy.port())));
    });
}
