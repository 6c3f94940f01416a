//! What is done to the servers and the network. Each fault ends with its repair.

use std::thread;
use std::time::Duration;

use sluice_lab::{Frozen, Random, Relay, Server, Sql, wait_for};

use crate::checker::PRIMARY_PATIENCE;
use crate::history::Impact;
use crate::reloads;
use crate::stage::Stage;

/// Long enough for the monitor to give a silent server up.
const SILENCE: Duration = Duration::from_millis(3200);
/// Of the time that statements wait, what a switchover's steps leave for Sluice to follow them.
const TIME_TO_FOLLOW: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    KillReplica,
    PauseReplica,
    ResetReplica,
    BlackHoleReplica,
    DelayReplica,
    FreezeReplicas,
    KillPrimary,
    PausePrimary,
    ResetPrimary,
    BlackHolePrimary,
    Switchover,
    Failover,
    ReloadBadFiles,
    ReloadRules,
    ReloadReplicas,
    ReloadUsers,
    ReloadFilters,
}

use Fault::*;

pub const ALL: [Fault; 17] = [
    KillReplica,
    PauseReplica,
    ResetReplica,
    BlackHoleReplica,
    DelayReplica,
    FreezeReplicas,
    KillPrimary,
    PausePrimary,
    ResetPrimary,
    BlackHolePrimary,
    Switchover,
    Failover,
    ReloadBadFiles,
    ReloadRules,
    ReloadReplicas,
    ReloadUsers,
    ReloadFilters,
];

impl Fault {
    pub fn may_cut_reads(self) -> bool {
        matches!(self, ResetReplica | BlackHoleReplica | ResetPrimary | BlackHolePrimary | Failover)
    }
}

pub struct Saboteur<'a> {
    pub stage: &'a Stage,
    pub random: Random,
    /// Whether there is time for a fault that outlasts Sluice's wait for a primary.
    pub has_time: bool,
}

impl<'a> Saboteur<'a> {
    pub fn inflict(&mut self, fault: Fault) -> Impact {
        let (stage, primary) = (self.stage, self.stage.leader());
        let replica = *self.random.pick(&stage.followers());
        match fault {
            KillPrimary => {
                return self.on_primary(Impact::Outage, |own, time| own.kill(primary, time));
            }
            PausePrimary => {
                return self.on_primary(Impact::Stall, |own, time| own.pause(primary, time));
            }
            ResetPrimary => {
                return self.on_primary(Impact::Outage, |own, time| own.reset(primary, time));
            }
            BlackHolePrimary => {
                let is_cut = self.random.one_in(2);
                let impact = if is_cut { Impact::Outage } else { Impact::Stall };
                return self.on_primary(impact, |own, time| own.black_hole(primary, time, is_cut));
            }
            Switchover => return self.switch_over(replica),
            Failover => return self.fail_over(replica),
            KillReplica => self.kill(replica, Duration::ZERO),
            PauseReplica => self.pause(replica, SILENCE / 2),
            ResetReplica => self.reset(replica, Duration::ZERO),
            BlackHoleReplica => {
                let is_cut = self.random.one_in(2);
                self.black_hole(replica, SILENCE / 2, is_cut);
            }
            DelayReplica => {
                self.server(replica).delay(2);
                self.hold(Duration::from_secs(1));
                self.server(replica).delay(0);
            }
            FreezeReplicas => {
                let _frozen = Frozen::new(stage.cluster.followers());
                self.hold(Duration::from_secs(1));
            }
            ReloadBadFiles => reloads::bad_files(stage, &mut self.random),
            ReloadRules => reloads::rules(stage, &mut self.random),
            ReloadReplicas => reloads::replicas(stage, &mut self.random),
            ReloadUsers => reloads::users(stage, &mut self.random),
            ReloadFilters => reloads::filters(stage, &mut self.random),
        }
        Impact::Nothing
    }

    /// `fault` is given the least time for which to hold.
    fn on_primary(&mut self, impact: Impact, fault: impl FnOnce(&mut Self, Duration)) -> Impact {
        self.await_write_under_way();
        if self.has_time && self.random.one_in(6) {
            fault(self, PRIMARY_PATIENCE + SILENCE);
            return Impact::Outage;
        }
        fault(self, if impact == Impact::Stall { SILENCE } else { Duration::ZERO });
        impact
    }

    fn kill(&mut self, place: usize, time: Duration) {
        let (cluster, server) = (&self.stage.cluster, self.server(place));
        // Without GTIDs, MariaDB forgets in a crash how far it had applied.
        if cluster.mysqld().is_mariadb && !self.stage.has_gtids && place != self.stage.leader() {
            server.root().run("STOP REPLICA");
        }
        server.kill();
        self.hold(time);
        server.restart();
    }

    fn pause(&mut self, place: usize, time: Duration) {
        self.server(place).pause();
        self.hold(time);
        self.server(place).resume();
    }

    fn reset(&mut self, place: usize, time: Duration) {
        let relays = self.some_relays(place);
        relays.iter().for_each(|relay| relay.refuse());
        self.hold(time);
        relays.iter().for_each(|relay| relay.resume());
    }

    /// What was sent meanwhile arrives late, unless the connections are cut in the end.
    fn black_hole(&mut self, place: usize, time: Duration, is_cut: bool) {
        let relays = self.some_relays(place);
        relays.iter().for_each(|relay| relay.black_hole());
        self.hold(time);
        for relay in relays {
            if is_cut {
                relay.cut();
            }
            relay.resume();
        }
    }

    fn switch_over(&mut self, heir: usize) -> Impact {
        let stage = self.stage;
        let mut switchover = stage.cluster.switchover(self.server(heir));
        let start = stage.now();
        stage.cluster.leader().set_read_only(true);
        let read_only_by = stage.now();
        switchover.demote();
        self.hold(Duration::ZERO);
        switchover.detach();
        if self.random.one_in(2) {
            switchover.repoint();
            switchover.unlock();
        } else {
            switchover.unlock();
            self.hold(Duration::ZERO);
            switchover.repoint();
        }
        // On a slow machine the steps themselves can use up the time that statements wait.
        if stage.now() - start + TIME_TO_FOLLOW > PRIMARY_PATIENCE {
            return Impact::Outage;
        }
        Impact::Switchover { read_only_by }
    }

    /// To Sluice, the primary vanishes without warning and a replica takes over. Out of its sight
    /// the replicas catch up first, or asynchronous replication would lose writes by itself.
    fn fail_over(&mut self, heir: usize) -> Impact {
        let (stage, place) = (self.stage, self.stage.leader());
        let (old, dies) = (self.server(place), self.random.one_in(2));
        let relays = || stage.sluices.iter().map(|sluice| &sluice.relays[place]);
        let mut switchover = stage.cluster.switchover(self.server(heir));
        self.await_write_under_way();
        relays().for_each(if self.random.one_in(2) { Relay::refuse } else { Relay::black_hole });
        switchover.demote();
        if dies {
            old.kill();
        }
        self.hold(Duration::ZERO);
        switchover.detach();
        switchover.unlock();
        for other in stage.cluster.followers().filter(|server| server.name() != old.name()) {
            switchover.repoint_one(other);
        }
        self.hold(if dies { Duration::ZERO } else { SILENCE });
        if dies {
            old.restart();
        }
        switchover.repoint_one(old);
        relays().for_each(Relay::resume);
        Impact::Outage
    }

    /// A write whose reply is lost is the one that a proxy is tempted to send again.
    fn await_write_under_way(&self) {
        let sql = "SELECT COUNT(*) FROM information_schema.processlist WHERE state = 'User sleep'";
        let mut root = self.stage.cluster.leader().root();
        wait_for("a slow write", || root.one::<u64>(sql) > 0);
    }

    /// Lets a fault last a little longer than `least`, at times with a reload in the middle of it.
    fn hold(&mut self, least: Duration) {
        let half = (least + Duration::from_millis(self.random.below(700))) / 2;
        thread::sleep(half);
        if self.random.one_in(3) {
            reloads::any_offline(self.stage, &mut self.random);
        }
        thread::sleep(half);
    }

    fn server(&self, place: usize) -> &'a Server {
        &self.stage.cluster.servers()[place]
    }

    /// The ways to a server, of one Sluice or of all.
    fn some_relays(&mut self, place: usize) -> Vec<&'a Relay> {
        let all: Vec<_> = self.stage.sluices.iter().map(|sluice| &sluice.relays[place]).collect();
        if self.random.one_in(2) { vec![*self.random.pick(&all)] } else { all }
    }
}
