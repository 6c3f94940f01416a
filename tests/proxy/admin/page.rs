//! The status page, in headless Chromium.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, thread};

use serde_json::{Value, json};
use sluice_lab::{Proxy, Signal, Sql, wait_for};
use tempfile::TempDir;

use super::rig::{Admin, TOKEN, edit, lab, lone, run};
use crate::support::{ITEM, QUIET, SLUICE, hinted};

const FLAGS: [&str; 7] = [
    "--headless",
    "--remote-debugging-pipe",
    // Its sandbox does not start as root or in most containers, and it opens only our own pages.
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// One tab, driven by the DevTools protocol. Chromium ends when its pipe closes.
struct Browser {
    process: Child,
    messages: Receiver<Value>,
    calls: u64,
    session: Option<Value>,
    events: Vec<Value>,
    home: TempDir,
}

impl Browser {
    fn open(url: &str) -> Self {
        let program = env::var("CHROMIUM").unwrap_or("chromium".to_owned());
        assert!(
            Command::new(&program).arg("--version").output().is_ok_and(|own| own.status.success()),
            "cannot run {program}. Install Chromium (on Debian, apt-get install chromium), or set \
             CHROMIUM to the path of Chromium or Chrome"
        );
        let home = TempDir::new().unwrap();
        // It reads from descriptor 3 and writes to 4.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >&2"#, "sh", &program])
            .args(FLAGS)
            .arg(format!("--user-data-dir={}", home.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(home.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        let (output, (sender, messages)) = (process.stdout.take().unwrap(), mpsc::channel());
        thread::spawn(move || {
            let mut each = BufReader::new(output).split(0).map_while(Result::ok);
            each.try_for_each(|bytes| sender.send(serde_json::from_slice(&bytes).ok()?).ok())
        });
        let mut browser = Self { process, messages, calls: 0, session: None, events: vec![], home };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let tab = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", tab)["sessionId"].take());
        for method in ["Runtime.enable", "Log.enable", "Network.enable"] {
            browser.call(method, json!({}));
        }
        browser.go(url);
        browser
    }

    #[track_caller]
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({ "id": self.calls, "method": method, "params": params });
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        // If it has ended, the wait below says so, with its log.
        let _ = self.process.stdin.as_ref().unwrap().write_all(format!("{call}\0").as_bytes());
        loop {
            let Ok(mut message) = self.messages.recv_timeout(Duration::from_secs(120)) else {
                let log = fs::read_to_string(self.home.path().join("log")).unwrap();
                panic!("Chromium did not answer {method}:\n{log}");
            };
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{call}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    #[track_caller]
    fn go(&mut self, url: &str) {
        assert_eq!(self.call("Page.navigate", json!({ "url": url }))["errorText"], Value::Null);
        wait_for("the page to load", || self.eval("document.readyState") == "complete");
    }

    #[track_caller]
    fn eval(&mut self, script: &str) -> Value {
        let params = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        let mut outcome = self.call("Runtime.evaluate", params);
        assert!(outcome["exceptionDetails"].is_null(), "{script}: {outcome}");
        outcome["result"]["value"].take()
    }

    /// What can be seen of each element that matches, on one line.
    #[track_caller]
    fn texts(&mut self, selector: &str) -> Vec<String> {
        let script = format!(
            "[...document.querySelectorAll('{selector}')].filter(own => own.checkVisibility())
                .map(own => own.innerText.replace(/\\s+/g, ' ').trim())"
        );
        serde_json::from_value(self.eval(&script)).unwrap()
    }

    #[track_caller]
    fn await_text(&mut self, selector: &str, part: &str) {
        let what = format!("{part:?} in {selector}");
        wait_for(&what, || self.texts(selector).iter().any(|text| text.contains(part)));
    }

    fn click(&mut self, selector: &str) {
        self.eval(&format!("document.querySelector('{selector}').click()"));
    }

    fn enter_token(&mut self, token: &str) {
        self.call("Input.insertText", json!({ "text": token }));
        self.click("#login button");
    }

    /// That no script has failed, nothing has run into the policy, and only `url` was asked.
    #[track_caller]
    fn assert_clean(&self, url: &str) {
        for event in &self.events {
            let params = &event["params"];
            assert_ne!(event["method"], "Runtime.exceptionThrown", "{params}");
            assert_ne!(params["entry"]["source"], "security", "{params}");
            if let Some(asked) = params["request"]["url"].as_str() {
                assert!(asked.starts_with(url) || asked.starts_with("data:"), "{asked}");
            }
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        // Its end of the other pipe closes as it exits.
        while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn url(admin: &Admin) -> String {
    format!("http://127.0.0.1:{}/", admin.port())
}

/// Serves an empty page, at the address that it returns.
fn other_origin() -> String {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut socket in listener.incoming().map_while(Result::ok) {
            // A thread each, since a browser opens connections that it may never use.
            thread::spawn(move || {
                BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
                socket.write_all(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<p>other")
            });
        }
    });
    url
}

#[test]
fn it_shows_the_progress_of_a_build() {
    let (lab, admin) = lab("", "");
    let mut browser = Browser::open(&format!("{}#token=sesame", url(&admin)));
    // The scan waits for this, as long as so many keys would take to read.
    let mut writer = lab.direct();
    writer.run("BEGIN; UPDATE item SET n = 1");
    let filter = "[[filter]]\ntable = 'shop.quiet'\ncolumn = 'id'\ncapacity = 30_000_000\n";
    let rule = "[[rule]]\ntable = 'quiet'\nread = 'primary'\n";
    edit(&lab.proxy, "[admin]", &format!("{filter}{rule}[admin]"));
    run(&lab.proxy, "reload", 0);
    browser.await_text("#filters li", "awaiting transactions: 0 of about 1 row, on primary");
    writer.run("ROLLBACK");
    browser.await_text("#filters li", "shop.quiet.id answering");
}

#[test]
fn it_shows_servers_filters_and_shapes_as_they_change_and_no_literal() {
    let (lab, admin) = lab("", "[[filter]]\ntable = 'shop.quiet'\ncolumn = 'id'");
    let mut browser = Browser::open(&format!("{}#token=sesame", url(&admin)));
    for server in lab.servers() {
        let line = format!("{} serving {}", server.name(), server.address());
        browser.await_text("#servers li", &line);
    }
    browser.await_text("#filters li", "shop.quiet.id answering");
    assert_eq!(browser.texts("#reasons"), ["No reads yet."]);

    let mut client = lab.connect();
    let anywhere = hinted("consistency=eventual", &format!("{ITEM} WHERE n <> 4711471"));
    (0..3).for_each(|_| client.run(&anywhere));
    client.run(&format!("{ITEM} WHERE 'hush' = 'hush' FOR UPDATE /* hush */"));
    browser.await_text("#figures", "75.0% of 4 since the start");
    browser.await_text("#reasons li", "locking_read It locks rows. 1 100%");
    for (sql, end) in
        [("n <> ?", " 3 replica fresh 100%"), ("UPDATE", " 1 primary locking_read 100%")]
    {
        let rows = browser.texts("#shapes tr");
        assert!(rows.iter().any(|row| row.contains(sql) && row.ends_with(end)), "{rows:?}");
    }
    wait_for("a lookup that the filter stops", || {
        client.run(&format!("{QUIET} WHERE id = 4711471"));
        browser.texts("#shapes li").iter().any(|way| way.starts_with("Sluice filter"))
    });

    wait_for("the plots", || {
        client.run(&anywhere);
        let drawn = "['#traffic .area', '#lag .line'].map(marks =>
            [...document.querySelectorAll(marks)].filter(own => own.getBBox().width > 0).length)";
        browser.eval(drawn) == json!([4, 2]) && browser.texts("#traffic b")[1..3] != ["0", "0"]
    });
    browser.click("#pause");
    run(&lab.proxy, "drain replica2", 0);
    thread::sleep(Duration::from_secs(2));
    assert!(browser.texts("#servers li")[2].starts_with("replica2 serving"));
    browser.click("#pause");
    browser.await_text("#servers li", "replica2 drained");
    browser.await_text("#figures", "Replicas serving 1 of 2");

    let all = browser.eval("document.documentElement.outerHTML").to_string();
    assert!(!all.contains("hush") && !all.contains("4711471"), "{all}");
    browser.assert_clean(&url(&admin));
}

#[test]
fn names_and_sql_stay_text_and_fit_a_phone() {
    const TABLE: &str = "<img src=x onerror=alert(1)>";
    let setup = format!("CREATE TABLE `{TABLE}` (id INT PRIMARY KEY);");
    let config = format!(
        "[[filter]]\ntable = 'shop.{TABLE}'\ncolumn = 'id'\n\
         [[filter]]\ntable = \"shop.<i>absent\\u202e\"\ncolumn = '<i>'\n"
    );
    let (lab, admin) = lab(&setup, &config);
    let alias = format!("</code></script><i>{}&amp;", "w".repeat(150));
    let sql = format!("SELECT id AS `{alias}` FROM `{TABLE}`");
    lab.connect().run(&sql);

    let mut browser = Browser::open(&format!("{}#token=sesame", url(&admin)));
    browser.await_text("#filters li", &format!("shop.{TABLE}.id answering"));
    browser.await_text("#filters li", r"shop.<i>absent\u{202e}.<i> down");
    browser.await_text("#filters .why", "<i>");
    browser.await_text("#shapes td", "www … www");
    browser.click("#more");
    browser.await_text("#shapes td", &sql);
    assert_eq!(browser.eval("document.querySelectorAll('img, i, main script').length"), 0);

    let phone = json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true });
    browser.call("Emulation.setDeviceMetricsOverride", phone);
    wait_for("the page to fit", || browser.eval("document.documentElement.scrollWidth") == 360);
    browser.assert_clean(&url(&admin));

    let markup = "try { document.body.innerHTML = '<i>' } catch (error) { error.name }";
    assert_eq!(browser.eval(markup), "TypeError");
}

#[test]
fn the_token_comes_from_the_address_or_is_asked_for() {
    let own = lone("127.0.0.1", "token = 'a+b/c='\n");
    let url = url(&own.admin);
    let mut browser = Browser::open(&format!("{url}#token=a+b%2Fc="));
    browser.await_text("#servers li", "replica1");
    assert_eq!(browser.eval("location.href"), url);
    browser.go(&format!("{url}?again"));
    browser.await_text("#servers li", "replica1");

    edit(&own.proxy, "a+b/c=", "sesame");
    own.proxy.signal(Signal::HUP);
    browser.await_text("#login", "not the token in force");
    assert!(browser.texts("#servers li").is_empty());
    browser.go(&url);
    browser.await_text("#login", "Admin token");
    assert!(browser.texts("#rejected").is_empty());
    browser.enter_token("wrong €");
    browser.await_text("#login", "not the token in force");
    browser.enter_token("sesame");
    browser.await_text("#servers li", "replica1");
    assert_eq!(browser.eval("location.href"), url);
    browser.assert_clean(&url);
}

#[test]
fn it_says_when_sluice_is_gone_or_refuses_and_recovers() {
    let own = lone("127.0.0.1", "");
    let mut browser = Browser::open(&url(&own.admin));
    browser.await_text("#readiness", "the primary has not been found yet");
    assert_eq!(browser.texts("#shapes"), ["No statements yet."]);

    let config = fs::read_to_string(own.proxy.config_path()).unwrap();
    let (_listen, config) = config.split_once('\n').unwrap();
    drop(own.proxy);
    browser.await_text("#notice", "Sluice does not answer. These figures are from");
    assert_eq!(browser.eval("document.title"), "Sluice: disconnected");

    let exposed =
        Proxy::launch(SLUICE, &config.replace("listen = '127.0.0.1", "listen = '0.0.0.0"));
    browser.await_text("#notice", "not on loopback and has no token");
    drop(exposed);

    let _again = Proxy::launch(SLUICE, &config.replace("replica1", "renamed"));
    browser.await_text("#servers li", "renamed");
    assert!(browser.texts("#notice").is_empty());
    browser.assert_clean(&url(&own.admin));
}

#[test]
fn a_page_of_another_origin_can_neither_read_nor_change_even_with_the_token() {
    let own = lone("127.0.0.1", TOKEN);
    let url = url(&own.admin);
    let attempts = format!(
        "Promise.all(['cors', 'no-cors'].flatMap(mode => [
            fetch('{url}api/status', {{ mode }}),
            fetch('{url}metrics', {{ mode }}),
            fetch('{url}api/replicas/replica1/drain',
                {{ mode, method: 'POST', headers: {{ Authorization: 'Bearer sesame' }} }}),
        ]).map(reply => reply.then(reply => reply.status, () => 'blocked')))"
    );
    let mut browser = Browser::open(&other_origin());
    assert_eq!(browser.texts("p"), ["other"]);
    assert_eq!(browser.eval(&attempts), json!(vec!["blocked"; 6]));

    browser.eval(&format!(
        "new Promise(onload => document.body.append(
            Object.assign(document.createElement('iframe'), {{ src: '{url}', onload }})))"
    ));
    let frames = browser.call("Page.getFrameTree", json!({}));
    assert_eq!(frames["frameTree"]["childFrames"][0]["frame"]["unreachableUrl"], url, "{frames}");

    // A form needs no leave from the browser, so this one reaches Sluice.
    browser.eval(&format!(
        "document.body.appendChild(Object.assign(document.createElement('form'),
            {{ method: 'POST', action: '{url}api/replicas/replica1/drain' }})).submit()"
    ));
    wait_for("the form's reply", || {
        let tab = browser.call("Target.getTargetInfo", json!({}));
        tab["targetInfo"]["url"].as_str().unwrap().starts_with(&url)
    });
    browser.await_text("body", "does not answer web pages of other origins");
    assert_eq!(own.admin.status()["servers"][1]["drained"], false);

    // From the page's own origin, the same attempts are answered according to their token.
    browser.go(&url);
    assert_eq!(browser.eval(&attempts), json!([401, 200, 200, 401, 200, 401]));
    assert_eq!(own.admin.status()["servers"][1]["drained"], true);
}
