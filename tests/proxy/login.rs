//! Logins, which must go as they would on the server.

mod failures;

use sluice_lab::{Sql, wait_for};

use crate::raw::{Caps, Login, NATIVE, SHA2, Stage, TIGHT, com, compare, compare_with, through};

const GUEST: &str = "CREATE USER guest IDENTIFIED BY 'pw'; GRANT SELECT ON shop.* TO guest;";
const CONFIG: &str = "[[user]]\nname = 'guest'\npassword = 'pw'\n";
/// Has Sluice offer TLS even if the servers have none, as MariaDB 10 by default.
const CLIENT_TLS: &str = "[server_tls]\nmode = 'off'\n";

fn guest() -> Login {
    Login::of("guest", "pw")
}

/// Asserts that a login fails with this error, and with the very words of the primary.
#[track_caller]
fn assert_refused(stage: &Stage, login: Login, error: &str) {
    let (mut client, reply) = login.attempt(stage.port());
    assert_eq!(reply.text, error, "{reply}");
    assert_eq!(reply.message, login.attempt(stage.cluster.primary().port()).1.message);
    client.await_close();
}

#[test]
fn a_client_may_begin_with_any_plugin() {
    through("", CLIENT_TLS, |stage| {
        for plugin in [NATIVE, SHA2, "sha256_password", "no_such_plugin"] {
            for login in [Login::app(), Login::app().tls()] {
                let login = Login { plugin: Some(plugin), ..login };
                stage.client_as(login).check("SELECT CURRENT_USER()", "app@%");
                let wrong = Login { password: "wrong", ..login };
                assert_eq!(wrong.outcome(stage.port()), "error 1045", "{plugin}");
            }
        }
        let old = Login { plugin: Some(NATIVE), ..Login::app().without(Caps::CLIENT_PLUGIN_AUTH) };
        stage.client_as(old).check("SELECT DATABASE()", "shop");
    });
}

#[test]
fn a_change_of_user_without_a_proof_is_asked_for_one() {
    through(GUEST, CONFIG, |stage| {
        for plugin in [NATIVE, SHA2] {
            let mut client = stage.client();
            let login = Login { plugin: Some(plugin), ..guest() };
            assert_eq!(client.change_user_without_proof(login).text, "ok 0", "{plugin}");
            client.check("SELECT CURRENT_USER()", "guest@%");
            for password in ["wrong", ""] {
                let reply = stage.client().change_user_without_proof(Login { password, ..login });
                assert_eq!(reply.text, "error 1045", "{plugin}");
            }
        }
    });
}

#[test]
fn sluice_logs_in_with_the_accounts_plugin() {
    let setup = "CREATE USER guest IDENTIFIED /*!80000 WITH mysql_native_password */ BY 'pw';
                 GRANT SELECT ON shop.* TO guest";
    through(setup, CONFIG, |stage| {
        // MySQL's greeting names the other plugin, so this takes a switch.
        stage.client_as(guest()).await_replica();
        // With its cache emptied, MySQL wants the password itself: by RSA, or inside TLS.
        let fresh = Login::app().with(Caps::CLIENT_FOUND_ROWS);
        for login in [fresh, stage.by_flavour(fresh, fresh.tls())] {
            stage.cluster.primary().root().run("FLUSH LOCAL PRIVILEGES");
            stage.client_as(login).check("SELECT CURRENT_USER()", "app@%");
        }
    });
}

#[test]
fn wrong_credentials_are_refused() {
    through(GUEST, "[[user]]\nname = 'ghost'\npassword = 'pw'", |stage| {
        assert_refused(stage, Login { password: "wrong", ..Login::app() }, "error 1045");
        assert_refused(stage, Login { password: "", ..Login::app() }, "error 1045");
        // Known to the server alone, to Sluice alone, and to neither.
        for login in [guest(), Login::of("ghost", "pw"), Login::of("nobody", "-")] {
            let outcome = login.outcome(stage.port());
            // MariaDB picks the error for an unknown name by a hash of it.
            assert!(["error 1045", "error 1698"].contains(&&*outcome), "{login:?}: {outcome}");
        }
    });
}

#[test]
fn an_account_may_have_no_password() {
    let setup = "CREATE USER guest; GRANT SELECT ON shop.* TO guest";
    through(setup, "[[user]]\nname = 'guest'\npassword = ''", |stage| {
        for plugin in [NATIVE, SHA2] {
            stage
                .client_as(Login { plugin: Some(plugin), ..Login::of("guest", "") })
                .await_replica();
        }
        assert_refused(stage, guest(), "error 1045");
    });
}

#[test]
fn an_expired_password_confines_the_session() {
    compare_with(&format!("{GUEST} ALTER USER guest PASSWORD EXPIRE"), CONFIG, |stage| {
        let mut client = stage.client_as(guest().with(Caps::CLIENT_CAN_HANDLE_EXPIRED_PASSWORDS));
        client.check("SELECT n FROM digit WHERE n = 1", "error 1820");
        // MariaDB lets in even a client that does not know what to do about it.
        assert_eq!(guest().outcome(stage.port()), stage.by_flavour("ok 0", "error 1862"));
        client.run(stage.by_flavour("SET PASSWORD = PASSWORD('pw')", "SET PASSWORD = 'pw'"));
        client.check("SELECT n FROM digit WHERE n = 1", "1");
        stage.client_as(guest()).check("SELECT n FROM digit WHERE n = 2", "2");
    });
}

#[test]
fn changes_to_an_account_apply_though_its_connections_are_pooled() {
    through(GUEST, &format!("threads = 1\n{CONFIG}"), |stage| {
        let mut root = stage.cluster.primary().root();
        let changes = [
            ("ALTER USER guest ACCOUNT LOCK", "ALTER USER guest ACCOUNT UNLOCK", [4151, 3118]),
            (
                "ALTER USER guest IDENTIFIED BY 'new'",
                "ALTER USER guest IDENTIFIED BY 'pw'",
                [1045; 2],
            ),
            ("REVOKE SELECT ON shop.* FROM guest", "GRANT SELECT ON shop.* TO guest", [1044; 2]),
        ];
        for (change, undo, [mariadb, mysql]) in changes {
            stage.client_as(guest()).await_replica();
            root.run(change);
            let error = format!("error {}", stage.by_flavour(mariadb, mysql));
            wait_for(change, || guest().outcome(stage.port()) == error);
            root.run(undo);
            wait_for(undo, || guest().outcome(stage.port()) == "ok 0");
        }
    });
}

#[test]
fn a_revoked_right_is_gone_on_the_replicas_too() {
    let setup = "CREATE USER guest IDENTIFIED BY 'pw';
                 GRANT SELECT ON shop.place TO guest; GRANT SELECT ON shop.item TO guest";
    through(setup, CONFIG, |stage| {
        let mut client = stage.client_as(guest());
        client.await_replica();
        client.check("SELECT COUNT(*) FROM item", "2");
        let _frozen = stage.cluster.freeze();
        stage.cluster.primary().root().run("REVOKE SELECT ON shop.item FROM guest");
        wait_for("the refusal", || client.query("SELECT COUNT(*) FROM item").text == "error 1142");
    });
}

#[test]
fn accounts_never_share_a_connection_and_host_grants_apply() {
    let setup = "CREATE USER guest IDENTIFIED BY 'pw'; GRANT ALL ON shop.* TO guest;
        CREATE USER guest@'127.0.0.1' IDENTIFIED BY 'pw'; REVOKE ALL ON shop.* FROM guest;
        GRANT SELECT ON shop.digit TO guest@'127.0.0.1'";
    compare_with(setup, CONFIG, |stage| {
        let (mut app, mut guest) = (stage.client(), stage.client_as(guest()));
        for _ in 0..3 {
            app.check("SELECT CURRENT_USER(), COUNT(*) FROM item", "app@%,2");
            guest.check("SELECT CURRENT_USER(), COUNT(*) FROM digit", "guest@127.0.0.1,10");
            app.prepare("SELECT * FROM item");
            assert_eq!(guest.try_prepare("SELECT * FROM item").text, "error 1142");
            app.run("SELECT * FROM item");
            guest.check("SELECT * FROM item", "error 1142");
            stage.crowd(2);
        }
    });
}

#[test]
fn a_role_is_active_for_the_session_that_set_it() {
    let setup = format!(
        "{GUEST} DROP ROLE IF EXISTS editor; CREATE ROLE editor;
         GRANT DELETE ON *.* TO editor; GRANT editor TO guest"
    );
    through(&setup, &format!("{TIGHT}{CONFIG}"), |stage| {
        let (mut editor, mut other) = (stage.client_as(guest()), stage.client_as(guest()));
        let delete = "DELETE FROM item WHERE id = 9";
        editor.run("SET ROLE editor");
        other.check(delete, "error 1142");
        editor.check(delete, "ok 0");
        editor.command(&[com::RESET]);
        other.check(delete, "error 1142");
        editor.quit();
        other.check(delete, "error 1142");
        stage.client_as(guest()).check(delete, "error 1142");
        stage.cluster.primary().root().run("DROP ROLE editor");
    });
}

#[test]
fn a_missing_or_forbidden_schema_fails_the_login() {
    through(&format!("{GUEST} CREATE DATABASE secret"), &format!("{TIGHT}{CONFIG}"), |stage| {
        stage.client_as(Login::app().schema("secret")).run("DO 1");
        assert_refused(stage, guest().schema("secret"), "error 1044");
        assert_refused(stage, Login::app().schema("absent"), "error 1049");
        stage.client().run("DROP DATABASE secret");
        assert_refused(stage, Login::app().schema("secret"), "error 1049");
    });
}

#[test]
fn no_schema_is_inherited_from_the_pool() {
    compare("", |stage| {
        let mut client = stage.client_as(Login::app().schema(""));
        for _ in 0..2 {
            stage.crowd(2);
            client.check("SELECT n FROM digit", "error 1046");
            client.check("DELETE FROM item", "error 1046");
            client.check("SELECT DATABASE(), COUNT(*) FROM shop.digit", "NULL,10");
            assert_eq!(client.command(b"\x02absent").text, "error 1049");
            client.check("SELECT n FROM digit FOR UPDATE", "error 1046");
        }
    });
}

#[test]
fn an_account_may_use_the_older_sha256_plugin() {
    through(GUEST, CONFIG, |stage| {
        // MariaDB has no such plugin, so there the account keeps its own.
        let plugin = stage.by_flavour("", "WITH sha256_password");
        stage
            .cluster
            .primary()
            .root()
            .run(&format!("ALTER USER guest IDENTIFIED {plugin} BY '{}'", guest().password));
        for login in [guest(), stage.by_flavour(guest(), guest().tls())] {
            stage.client_as(login).check("SELECT CURRENT_USER()", "guest@%");
        }
    });
}
