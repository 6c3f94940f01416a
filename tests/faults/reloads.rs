//! Changes to the configuration. None weakens the consistency that the checker expects.

use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::mysql::{self, Conn};
use sluice_lab::{APP, Account, Port, Random, SCHEMA, Sql, wait_for};

use crate::config::{File, GUEST};
use crate::recovery;
use crate::stage::{Sluice, Stage};

const ACCESS_DENIED: u16 = 1045;

/// Under any of them, each replica still gets reads of `quiet`, and `quiet_keys` has its filter.
const RULES: [&str; 6] = [
    "table = 'busy'\nread = 'primary'",
    "table = 'shop.busy*'\nread = 'REPLICA'",
    "table = 'busy_keys'\nconsistency = 'strict'",
    "table = 'quiet'\nmax_lag = '500ms'",
    "table = ['busy', 'busy_keys']\nuser = 'app'\nmax_lag = '200ms'",
    "table = 'quiet_keys'\nread = 'replicas'",
];

/// One of those that need no server, to go with another fault.
pub fn any_offline(stage: &Stage, random: &mut Random) {
    random.pick(&[rules, filters, unreadable_file])(stage, random);
}

pub fn rules(stage: &Stage, random: &mut Random) {
    stage.reload(|file| {
        file.rules = RULES.into_iter().filter(|_| random.one_in(2)).collect();
        random.shuffle(&mut file.rules);
        file.max_lag = *random.pick(&["1s", "1h"]);
    });
}

/// One filter comes or goes, and the other stays as it is.
pub fn filters(stage: &Stage, _: &mut Random) {
    stage.reload(|file| match file.filters.len() {
        1 => file.filters.insert(0, "busy_keys"),
        _ => file.filters = vec!["quiet_keys"],
    });
}

pub fn renew_filters(stage: &Stage) {
    stage.reload(|file| file.edition += 1);
}

/// A replica goes, and comes back. In passing, the file learns of any promotion.
pub fn replicas(stage: &Stage, random: &mut Random) {
    let mut replicas = stage.followers();
    random.shuffle(&mut replicas);
    stage.reload(|file| (file.primary, file.replicas) = (stage.leader(), vec![replicas[0]]));
    recovery::await_writes(stage);
    recovery::await_full_service(stage);
    random.shuffle(&mut replicas);
    stage.reload(|file| file.replicas = replicas);
}

/// A user comes and goes, and only that user notices.
pub fn users(stage: &Stage, random: &mut Random) {
    const READ: &str = "SELECT place FROM server";
    let log_in = |sluice: &Sluice| Conn::new(GUEST.at(sluice.proxy.port()).db_name(Some(SCHEMA)));
    stage.reload(|file| file.users.insert(random.below(2) as usize, GUEST));
    let mut guests: Vec<_> = stage.sluices.iter().map(|own| log_in(own).unwrap()).collect();
    guests.iter_mut().for_each(|guest| guest.run(READ));
    recovery::await_writes(stage);
    stage.reload(|file| file.users = vec![APP]);
    for (sluice, mut guest) in stage.sluices.iter().zip(guests) {
        wait_for("a removed user to be disconnected", || guest.query_drop(READ).is_err());
        let refusal = log_in(sluice).err();
        assert!(
            matches!(&refusal, Some(mysql::Error::MySqlError(error)) if error.code == ACCESS_DENIED),
            "a removed user's login gave {refusal:?}"
        );
    }
}

pub fn bad_files(stage: &Stage, random: &mut Random) {
    unreadable_file(stage, random);
    let file = poisoned(stage);
    let monitor = Account { password: "mistyped", ..file.monitor };
    refuse(stage, |sluice| sluice.text_of(&File { monitor, ..file.clone() }));
    let closed = Port::free();
    refuse(stage, |sluice| {
        let primary = sluice.relays[file.primary].address();
        sluice.text_of(&file).replace(&primary, &format!("127.0.0.1:{}", closed.number()))
    });
}

fn unreadable_file(stage: &Stage, random: &mut Random) {
    let mistakes = ["[[rule]", "[pool]\nsize = 1", "[[rule]]\ntable = 'busy'\nread = 'nowhere'"];
    let (file, mistake) = (poisoned(stage), random.pick(&mistakes));
    refuse(stage, |sluice| sluice.text_of(&file) + mistake);
}

/// If a part of it were applied, the history would show that.
fn poisoned(stage: &Stage) -> File {
    let (users, rules) = (vec![GUEST], Vec::new());
    File { consistency: "eventual", max_lag: "1h", users, rules, ..stage.file() }
}

fn refuse(stage: &Stage, text: impl Fn(&Sluice) -> String) {
    for sluice in &stage.sluices {
        assert!(!sluice.proxy.reload(&text(sluice)), "a bad file was taken:\n{}", text(sluice));
    }
}
