use std::fs;
use std::os::unix::fs::PermissionsExt;

use sluice::config::Config;
use sluice_lab::{Cluster, Lease, Options, Port, Server, Sql};

use super::{Desk, Ran};
use crate::support::{ADD_ADMIN, start, tables};

fn url(login: &str, server: &Server) -> String {
    format!("mysql://{login}@{}", server.address())
}

#[track_caller]
fn assert_names_all(desk: &Desk, cluster: &Cluster) {
    let config = Config::load(&desk.file()).unwrap();
    let found: Vec<_> = config.replicas.into_iter().map(|replica| replica.address).collect();
    let mut wanted: Vec<_> = cluster.replicas().iter().map(Server::address).collect();
    wanted.sort();
    assert_eq!((config.primary, found), (cluster.primary().address(), wanted), "{}", desk.config());
}

#[test]
fn it_finds_the_replicas_and_writes_a_private_file_that_passes_the_check() {
    let odd = r#"CREATE USER boss IDENTIFIED BY 'p@/#"\\ é'; GRANT ALL ON *.* TO boss"#;
    let (cluster, desk) = (Lease::shared(odd), Desk::new());
    let url = url("boss:p%40%2F%23%22%5C%20%C3%A9", cluster.primary());
    desk.run(&["init", &url]).passes().says("sluice check && sluice").omits("p@/").omits("GRANT");
    assert_names_all(&desk, &cluster);
    assert_eq!(fs::metadata(desk.file()).unwrap().permissions().mode() & 0o777, 0o600);
    desk.run(&["check"]).passes();
}

#[test]
fn a_replica_leads_to_its_source_and_one_that_is_stopped_is_left_out() {
    let (cluster, desk) = (Lease::shared(ADD_ADMIN), Desk::new());
    let [primary, first, second] =
        [0, 1, 2].map(|at| url("admin:admin-secret", &cluster.servers()[at]));
    desk.run(&["init", &first]).passes().says("is a replica, so its source is the primary");
    assert_names_all(&desk, &cluster);
    cluster.replicas()[1].root().run("STOP REPLICA SQL_THREAD");
    desk.run(&["init", "--force", &primary]).passes().says("its SQL thread is stopped");
    assert_eq!(Config::load(&desk.file()).unwrap().replicas.len(), 1);
    cluster.replicas()[1].root().run("STOP REPLICA");
    desk.run(&["init", "--force", &second]).fails().says("give the primary's address");
    let blind = url("app:app-secret", &cluster.replicas()[0]);
    desk.run(&["init", "--force", &blind]).fails().says("is read-only, like a replica");
    desk.run(&["init", "--force", "--primary", &blind]).passes();
}

#[test]
fn an_application_account_is_led_to_a_working_proxy() {
    let (cluster, desk) = (Lease::shared(&tables("item")), Desk::new());
    let url = url("app:app-secret", cluster.primary());
    let ran = desk.run(&["init", &url]).passes().says("--force").omits("app-secret");
    let ran = ran.says("If sluice exists already");
    // Until the account exists, another run proposes the same one.
    assert_eq!(desk.run(&["init", "--force", &url]).passes().sql(), ran.sql());
    // The lab has an account of that name already.
    let renamed =
        |text: &str| text.replace("'sluice'", "'watcher'").replace("\"sluice\"", "\"watcher\"");
    fs::write(desk.file(), renamed(&desk.config())).unwrap();
    assert_eq!(ran.sql().len(), 2, "{}", ran.text);
    ran.sql().iter().for_each(|sql| cluster.primary().root().run(&renamed(sql)));
    cluster.sync();
    // A password that has been moved out of the file stays out of it.
    let password = Config::load(&desk.file()).unwrap().monitor.password;
    let password = str::from_utf8(password.expose()).unwrap();
    let kept = desk.file().with_file_name("kept");
    fs::write(&kept, password).unwrap();
    let moved =
        desk.config().replace(&format!("\"{password}\""), &format!("{{ file = {kept:?} }}"));
    fs::write(desk.file(), moved).unwrap();
    let ran = desk.run(&["init", "--force", &url]).passes().omits("CREATE USER");
    assert!(!desk.config().contains(password));
    // The lab's replicas have ports of their own, which MariaDB shows only to an administrator.
    if cluster.mysqld().is_mariadb {
        ran.says("is read from 127.0.0.1").says("REPLICATION MASTER ADMIN");
    } else {
        assert_names_all(&desk, &cluster);
    }
    desk.run(&["check"]).passes();
    let admin = Port::free();
    let config = desk.config().replace(":6034", &format!(":{}", admin.number()));
    let proxy = start(&config.replacen("listen =", "# listen =", 1));
    let mut client = sluice_lab::mysql::Conn::new(proxy.options()).unwrap();
    assert_eq!(client.one::<i32>("SELECT n FROM shop.item"), 0);
    fs::write(desk.file(), config).unwrap();
    desk.run(&["status"]).passes().says(&cluster.primary().address());
    fs::write(desk.file(), desk.config().replace("\ntoken =", "\n# token =")).unwrap();
    desk.run(&["status"]).fails().says("token");
}

#[test]
fn a_password_from_the_environment_stays_there() {
    let (cluster, desk) = (Lease::shared(ADD_ADMIN), Desk::new());
    let url = url("admin", cluster.primary());
    desk.run(&["init", &url]).fails().says("put the password in SLUICE_PASSWORD");
    let with = |password, arguments: &[&str]| {
        Ran::of(desk.command(arguments).env("SLUICE_PASSWORD", password), "")
    };
    with("wrong-secret", &["init", &url]).fails().says("1045").omits("secret");
    assert!(!desk.file().exists());
    with("admin-secret", &["init", &url]).passes().says("with SLUICE_PASSWORD still set");
    assert!(!desk.config().contains("secret"));
    with("admin-secret", &["check"]).passes();
}

#[test]
fn a_file_is_replaced_only_by_force_and_only_on_success() {
    let (desk, closed) = (Desk::with("mine"), Port::free());
    let url = format!("mysql://app:my-secret@127.0.0.1:{}", closed.number());
    desk.run(&["init", &url]).fails().says("--force");
    desk.run(&["init", "--force", &url]).fails().says("cannot log in").omits("secret");
    desk.run(&["init", "--force", &url.replace("my-", "my/")]).fails().omits("secret");
    assert_eq!(desk.config(), "mine");
}

#[test]
fn a_reported_host_is_used_and_one_that_is_no_address_is_passed_over() {
    for (host, wanted) in [("localhost", "localhost"), ("x\"[[user]]", "127.0.0.1")] {
        let options = Options {
            replicas: 1,
            flags: vec![format!("--report-host={host}")],
            ..Options::default()
        };
        let (cluster, desk) = (Lease::private(&options, ADD_ADMIN), Desk::new());
        desk.run(&["init", &url("admin:admin-secret", cluster.primary())]).passes();
        let replicas = Config::load(&desk.file()).unwrap().replicas;
        let found: Vec<_> = replicas.into_iter().map(|replica| replica.address).collect();
        assert_eq!(found, [format!("{wanted}:{}", cluster.replicas()[0].port())]);
    }
}
