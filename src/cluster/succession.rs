//! Whether a replica has been promoted. Sluice follows a promotion and never makes one.

use std::time::Duration;

use super::position::{Gtids, Position};
use super::replication::Source;
use crate::route::Moment;

/// Every Sluice waits this long before it follows a promotion, and trusts its primary for only
/// this long after it last saw none. So no Sluice writes the new primary while another still
/// reads the old one.
pub const LEASE: Duration = Duration::from_millis(500);
/// How long start-up waits to hear from every replica.
const ROLL_CALL: Duration = Duration::from_secs(1);

/// What was last seen of the primary.
#[derive(Debug, Clone, Default)]
pub enum Role {
    #[default]
    Unheard,
    /// It answers, but not the monitor's questions.
    Refusing,
    /// `is_root` if it is known to replicate from nothing.
    Writable { as_of: Moment, is_root: bool },
    /// `end` was read after it had turned read-only. `source` is what it replicates from.
    ReadOnly { as_of: Moment, end: Option<Position>, source: Option<Source> },
    /// `end` is its last sample.
    Gone { end: Option<Position> },
}

/// One look at a replica.
#[derive(Debug, Clone)]
pub struct Sighting {
    pub asked: Moment,
    pub heard: Moment,
    pub own: Source,
    pub upstream: Upstream,
    /// How far it has applied the primary's log, if that is its source.
    pub applied: Option<Position>,
    /// The transactions that it has. Needed only if it does not replicate.
    pub gtids: Gtids,
    pub is_writable: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Upstream {
    Running,
    /// It has a source, but both threads are stopped.
    Stopped,
    Nothing,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Verdict {
    /// No replica had been promoted by then.
    pub unchallenged_as_of: Moment,
    /// The replica that is now the primary.
    pub successor: Option<usize>,
    /// Replicas that look promoted, when the primary takes no writes and none can be followed.
    pub refused: Vec<usize>,
    /// At start-up, a replica that looks as much like a primary as the primary does.
    pub rival: Option<usize>,
}

pub struct Succession {
    role: Role,
    last_writable: Moment,
    replicas: Vec<Replica>,
    /// The one replica that qualifies, and since when.
    heir: Option<(usize, Moment)>,
    /// Until every replica has been heard, the time of start-up, or of the primary's first answer.
    starting: Option<Moment>,
}

#[derive(Clone, Default)]
struct Replica {
    /// It was not the primary's successor at that time.
    cleared: Moment,
    is_failing: bool,
    has_followed: bool,
    applied: Option<Position>,
    was_read_only: bool,
    /// When it was first seen writable after being read-only.
    unlocked: Moment,
    claim: Option<Claim>,
}

/// A replica is writable, and no longer replicates.
#[derive(Clone)]
struct Claim {
    since: Moment,
    /// Whether the primary was still writable after that, and not in doubt.
    is_stray: bool,
    last: Sighting,
}

impl Succession {
    pub fn new(replicas: usize, starting: Option<Moment>) -> Self {
        Self {
            role: Role::Unheard,
            last_writable: Moment::NEVER,
            replicas: vec![Replica::default(); replicas],
            heir: None,
            starting,
        }
    }

    /// Takes, for each replica after a reload, its number before.
    pub fn rearrange(&mut self, before: impl Iterator<Item = Option<usize>>) {
        let known = |at: Option<usize>| self.replicas.get(at?).cloned();
        self.replicas = before.map(|at| known(at).unwrap_or_default()).collect();
        self.heir = None;
    }

    /// Whether a promotion could come at any moment.
    fn is_open(&self) -> bool {
        matches!(self.role, Role::ReadOnly { .. } | Role::Gone { .. })
    }

    pub fn saw_primary(&mut self, role: Role) {
        if let Role::Writable { as_of, .. } = role {
            if matches!(self.role, Role::Unheard) {
                self.starting = self.starting.map(|_| as_of);
            }
            self.last_writable = as_of;
        }
        self.role = role;
    }

    /// The primary is not in doubt, so a replica that it has outlasted as a writer is a stray.
    pub fn mark_strays(&mut self) {
        let Role::Writable { as_of, .. } = self.role else { return };
        for replica in &mut self.replicas {
            if let Some(claim) = replica.claim.as_mut().filter(|claim| claim.since < as_of) {
                claim.is_stray = true;
                (replica.has_followed, replica.applied) = (false, None);
            }
        }
    }

    pub fn is_stray(&self, replica_index: usize) -> bool {
        self.replicas[replica_index].claim.as_ref().is_some_and(|claim| claim.is_stray)
    }

    /// It may come back with less than it had.
    pub fn lost_replica(&mut self, replica: usize) {
        let replica = &mut self.replicas[replica];
        (replica.is_failing, replica.applied) = (true, None);
    }

    pub fn saw_replica(&mut self, replica: usize, seen: Sighting) {
        let is_followed = matches!(&self.role, Role::ReadOnly { source: Some(source), .. } if *source == seen.own);
        let replica = &mut self.replicas[replica];
        replica.is_failing = false;
        if seen.upstream == Upstream::Running || seen.applied.is_some() {
            replica.has_followed |= seen.applied.is_some() && seen.upstream == Upstream::Running;
            replica.applied = seen.applied.clone();
        }
        if std::mem::replace(&mut replica.was_read_only, !seen.is_writable) && seen.is_writable {
            replica.unlocked = seen.heard;
        }
        let is_detached = match seen.upstream {
            Upstream::Running => false,
            // Stopping a replica that has been writable all along promotes nothing.
            Upstream::Stopped => {
                is_followed || replica.claim.is_some() || replica.unlocked > self.last_writable
            }
            Upstream::Nothing => true,
        };
        match &mut replica.claim {
            claim if !(is_detached && seen.is_writable) => {
                (*claim, replica.cleared) = (None, seen.asked);
            }
            Some(claim) => claim.last = seen,
            none => *none = Some(Claim { since: seen.heard, is_stray: false, last: seen }),
        }
    }

    pub fn review(&mut self, now: Moment) -> Verdict {
        let heir = self.find_heir();
        let since = self.heir.filter(|(before, _)| Some(*before) == heir).map_or(now, |own| own.1);
        self.heir = heir.map(|heir| (heir, since));
        let (mut refused, is_open) = (Vec::new(), self.is_open());
        let mut all_cleared = Moment::NEVER + Duration::MAX;
        for (at, replica) in self.replicas.iter_mut().enumerate() {
            let is_judged = |claim: &&Claim| match self.role {
                Role::Unheard => false,
                Role::Refusing | Role::Gone { .. } => true,
                Role::Writable { as_of, .. } | Role::ReadOnly { as_of, .. } => as_of > claim.since,
            };
            if let Some(claim) = replica.claim.as_ref().filter(is_judged)
                && heir != Some(at)
            {
                // Another Sluice may have seen enough to follow a claim that this one refuses.
                if claim.is_stray || !is_open {
                    replica.cleared = claim.last.asked;
                }
                refused.extend((heir.is_none() && !replica.is_failing).then_some(at));
            }
            if !replica.is_failing {
                all_cleared = all_cleared.min(replica.cleared);
            }
        }
        let is_rival = |&at: &usize| {
            let claim = self.replicas[at].claim.as_ref();
            self.starting.is_some()
                && matches!(self.role, Role::Writable { is_root: true, .. })
                && claim.is_some_and(|claim| claim.last.upstream == Upstream::Nothing)
        };
        let rival = refused.iter().copied().find(is_rival);
        // However slow the primary is, a claim that was seen at start-up is judged as such.
        let has_unjudged_claim = match self.role {
            Role::Unheard => true,
            Role::Writable { as_of, .. } => (self.replicas.iter())
                .any(|replica| replica.claim.as_ref().is_some_and(|claim| claim.since >= as_of)),
            _ => false,
        };
        if rival.is_none() && !has_unjudged_claim {
            self.starting.take_if(|at| all_cleared > Moment::NEVER || now.since(*at) > ROLL_CALL);
        }
        Verdict {
            unchallenged_as_of: match self.starting {
                Some(_) => Moment::NEVER,
                None => all_cleared.max(self.last_writable),
            },
            successor: heir.filter(|_| now.since(since) >= LEASE),
            refused: if is_open { refused } else { Vec::new() },
            rival,
        }
    }

    fn find_heir(&self) -> Option<usize> {
        let (end, source) = match &self.role {
            Role::ReadOnly { end, source, .. } => (end.as_ref(), source.as_ref()),
            Role::Gone { end } => (end.as_ref(), None),
            _ => return None,
        };
        let claims = || {
            (self.replicas.iter().enumerate().filter(|(_, replica)| !replica.is_failing))
                .filter_map(|(at, replica)| Some((at, replica, replica.claim.as_ref()?)))
        };
        // Whoever points the old primary at a replica has said which one was promoted.
        if let Some((at, ..)) = claims().find(|(.., claim)| Some(&claim.last.own) == source) {
            return Some(at);
        }
        let end = end?;
        let mut qualified = claims().filter(|(_, replica, claim)| {
            let has_all = replica.applied.as_ref().is_some_and(|own| own.has_reached(end))
                || claim.last.gtids.includes(&end.gtids);
            !claim.is_stray && replica.has_followed && has_all
        });
        let (first, ..) = qualified.next()?;
        qualified.next().is_none().then_some(first)
    }
}
