use std::time::Duration;

use super::*;
use crate::cluster::replication::Source;
use crate::cluster::succession::{LEASE, Role, Sighting, Succession, Upstream, Verdict};
use crate::route::Moment;

/// A primary whose log ends at offset 100 and transaction 7, and two replicas. Each step takes 1 ms.
struct Scene {
    succession: Succession,
    now: Moment,
}

fn source(replica: usize) -> Source {
    Source { server_id: (replica + 2).to_string(), uuid: String::new() }
}

fn end() -> Option<Position> {
    Some(position("log.1", 100, set("u:1-7")))
}

impl Scene {
    fn starting() -> Self {
        let now = Moment::NEVER + Duration::from_millis(1);
        Self { succession: Succession::new(2, Some(now)), now }
    }

    /// Both replicas have been seen at this offset.
    fn running(offset: u64) -> Self {
        let mut scene = Self::starting();
        scene.follows(0, offset).follows(1, offset).writable();
        assert_eq!(scene.verdict().unchallenged_as_of, scene.now);
        scene
    }

    fn tick(&mut self) -> Moment {
        self.now = self.now + Duration::from_millis(1);
        self.now
    }

    fn see(&mut self, replica: usize, change: impl FnOnce(&mut Sighting)) -> &mut Self {
        let mut seen = Sighting {
            asked: self.tick(),
            heard: self.tick(),
            own: source(replica),
            upstream: Upstream::Nothing,
            applied: None,
            gtids: Gtids::Off,
            is_writable: true,
        };
        change(&mut seen);
        self.succession.saw_replica(replica, seen);
        self
    }

    fn has_source(&mut self, replica: usize, offset: u64, how: (Upstream, bool)) -> &mut Self {
        self.see(replica, |seen| {
            (seen.upstream, seen.is_writable) = how;
            seen.applied = Some(position("log.1", offset, Gtids::Off));
        })
    }

    fn follows(&mut self, replica: usize, offset: u64) -> &mut Self {
        self.has_source(replica, offset, (Upstream::Running, false))
    }

    fn claims(&mut self, replica: usize) -> &mut Self {
        self.see(replica, |_| {})
    }

    fn primary(&mut self, role: impl FnOnce(Moment) -> Role) -> &mut Self {
        let role = role(self.tick());
        self.succession.saw_primary(role);
        self.succession.mark_strays();
        self
    }

    fn writable(&mut self) -> &mut Self {
        self.primary(|as_of| Role::Writable { as_of, is_root: true })
    }

    fn read_only(&mut self, source: Option<Source>) -> &mut Self {
        self.primary(|as_of| Role::ReadOnly { as_of, end: end(), source })
    }

    fn gone(&mut self) -> &mut Self {
        self.primary(|_| Role::Gone { end: end() })
    }

    fn verdict(&mut self) -> Verdict {
        self.succession.review(self.now)
    }

    /// Nobody succeeds at once.
    fn successor(&mut self) -> Option<usize> {
        assert_eq!(self.verdict().successor, None);
        self.now = self.now + LEASE;
        self.verdict().successor
    }
}

#[test]
fn a_replica_that_was_seen_to_catch_up_succeeds() {
    assert_eq!(Scene::running(100).read_only(None).claims(1).successor(), Some(1));
    assert_eq!(Scene::running(50).gone().follows(0, 100).claims(0).successor(), Some(0));
    // A primary that hangs is found to be gone only after its successor has been promoted.
    assert_eq!(Scene::running(100).claims(0).gone().successor(), Some(0));
}

#[test]
fn gtids_show_afterwards_that_it_had_caught_up() {
    let with = |gtids| Scene::running(50).gone().see(0, |seen| seen.gtids = set(gtids)).successor();
    assert_eq!(with("u:1-7,v:1"), Some(0));
    assert_eq!((with("u:1-6"), with("u:1-5:7")), (None, None));
}

#[test]
fn a_replica_that_may_lack_a_write_is_refused() {
    let mut scene = Scene::running(99);
    assert_eq!(scene.gone().claims(1).successor(), None);
    assert_eq!(scene.verdict().refused, [1]);

    // It may have come back from a crash with less.
    let mut scene = Scene::running(100);
    scene.succession.lost_replica(0);
    assert_eq!(scene.gone().claims(0).successor(), None);

    // It has followed another source since.
    let mut scene = Scene::running(100);
    scene.see(0, |seen| seen.upstream = Upstream::Running);
    assert_eq!(scene.gone().claims(0).successor(), None);
}

#[test]
fn nobody_succeeds_a_primary_that_answers_and_may_be_writable() {
    assert_eq!(Scene::running(100).claims(0).successor(), None);
    assert_eq!(Scene::running(100).claims(0).primary(|_| Role::Refusing).successor(), None);
    let mut scene = Scene::running(100);
    assert_eq!(scene.gone().claims(0).verdict().successor, None);
    assert_eq!(scene.writable().successor(), None);
}

#[test]
fn a_stray_never_succeeds_even_with_every_write() {
    let mut scene = Scene::running(100);
    let has_all = |seen: &mut Sighting| seen.gtids = set("u:1-7");
    scene.see(0, has_all).writable().gone();
    assert_eq!(scene.successor(), None);
    assert_eq!(scene.see(0, |seen| seen.is_writable = false).see(0, has_all).successor(), None);
    assert_eq!(scene.follows(0, 100).claims(0).successor(), Some(0));
}

#[test]
fn a_detached_replica_must_also_be_writable() {
    assert_eq!(Scene::running(100).gone().see(0, |own| own.is_writable = false).successor(), None);
}

#[test]
fn stopped_threads_count_only_if_read_only_was_turned_off_too() {
    let stopped = (Upstream::Stopped, true);
    assert_eq!(Scene::running(50).gone().has_source(0, 100, stopped).successor(), Some(0));
    let mut scene = Scene::running(100);
    scene.has_source(0, 100, (Upstream::Running, true)).writable().gone();
    assert_eq!(scene.has_source(0, 100, stopped).successor(), None);
}

#[test]
fn of_two_claimants_only_the_one_that_the_old_primary_follows_succeeds() {
    let mut scene = Scene::running(100);
    assert_eq!(scene.claims(0).claims(1).read_only(None).successor(), None);
    assert_eq!(scene.verdict().refused, [0, 1]);
    assert_eq!(scene.read_only(Some(source(1))).successor(), Some(1));
}

#[test]
fn the_old_primary_is_not_trusted_past_the_promotion() {
    let mut scene = Scene::running(100);
    scene.read_only(None).follows(0, 100).follows(1, 100);
    let before = scene.now;
    assert!(before.since(scene.verdict().unchallenged_as_of) < Duration::from_millis(5));
    scene.claims(0).follows(1, 100).read_only(None).claims(0);
    assert!(scene.verdict().unchallenged_as_of < before);
}

#[test]
fn a_stray_or_a_silent_replica_holds_nothing_up() {
    let mut scene = Scene::running(99);
    scene.succession.lost_replica(1);
    let before = scene.claims(0).writable().now;
    assert!(scene.read_only(None).claims(0).verdict().unchallenged_as_of > before);
}

#[test]
fn the_old_primary_is_not_trusted_past_a_claim_that_another_sluice_may_follow() {
    let mut scene = Scene::running(99);
    let before = scene.now;
    let verdict = scene.claims(0).read_only(None).follows(1, 99).claims(0).verdict();
    assert_eq!((verdict.refused, verdict.unchallenged_as_of), (vec![0], before));
}

#[test]
fn a_stopped_replica_that_was_always_writable_succeeds_if_the_old_primary_follows_it() {
    let mut scene = Scene::running(100);
    scene.has_source(0, 100, (Upstream::Running, true)).writable().read_only(Some(source(0)));
    assert_eq!(scene.has_source(0, 100, (Upstream::Stopped, true)).successor(), Some(0));
}

#[test]
fn what_was_seen_of_a_replica_moves_with_it() {
    let mut scene = Scene::running(99);
    scene.follows(1, 100).gone().succession.rearrange([Some(1), None].into_iter());
    assert_eq!(scene.claims(1).successor(), None);
    assert_eq!(scene.claims(0).successor(), Some(0));
}

#[test]
fn at_start_up_two_writable_roots_are_rivals() {
    let mut scene = Scene::starting();
    scene.writable().follows(0, 100).claims(1);
    assert_eq!(scene.verdict(), Verdict::default());
    let verdict = scene.writable().verdict();
    assert_eq!((verdict.rival, verdict.unchallenged_as_of), (Some(1), Moment::NEVER));
    assert_eq!(Scene::running(100).claims(1).writable().verdict().rival, None);
}

#[test]
fn slow_primary_does_not_hide_a_second_root_at_start_up() {
    let mut scene = Scene::starting();
    scene.now = scene.now + Duration::from_secs(2);
    scene.follows(0, 100).verdict();
    scene.writable().verdict();
    scene.claims(1);
    scene.now = scene.now + Duration::from_secs(2);
    assert_eq!(scene.verdict().rival, None);
    assert_eq!(scene.writable().verdict().rival, Some(1));
}

#[test]
fn at_start_up_a_primary_that_follows_a_replica_is_not_used() {
    let mut scene = Scene::starting();
    scene.follows(0, 100).claims(1).read_only(Some(source(1)));
    assert_eq!(scene.verdict().unchallenged_as_of, Moment::NEVER);
    assert_eq!(scene.successor(), Some(1));
}

#[test]
fn start_up_does_not_wait_long_for_a_silent_replica() {
    let mut scene = Scene::starting();
    assert_eq!(scene.follows(0, 100).writable().verdict().unchallenged_as_of, Moment::NEVER);
    scene.now = scene.now + Duration::from_secs(1);
    assert_eq!(scene.writable().verdict().unchallenged_as_of, scene.now);
}
