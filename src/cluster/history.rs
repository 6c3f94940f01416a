//! The transactions that a server has, by GTID.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use super::position::Gtids;

/// Entries that a message lists before it abbreviates.
const MAX_DISPLAYED_RANGES: usize = 3;

/// The server that first logged a transaction, and the sequence that numbers it. On MySQL these are
/// the UUID and the tag, and on MariaDB the server id and the domain.
type SequenceKey = (String, String);

/// Each value is sorted, merged and not empty. A MariaDB GTID stands for the range from 1.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct GtidSet(BTreeMap<SequenceKey, Vec<RangeInclusive<u64>>>);

impl GtidSet {
    /// Parses `uuid:1-5:tag:7`, and the `uuid:8#thread` of `gtid_owned`.
    fn parse_mysql(text: &str) -> Option<Self> {
        let mut pieces = text.split('#');
        let first = pieces.next()?;
        let rest = pieces.map(|piece| piece.trim_start_matches(|c: char| c.is_ascii_digit()));
        let text: String = [first].into_iter().chain(rest).collect();
        let Gtids::Set(entries) = Gtids::parse_set(&text)? else { return None };
        let mut set = Self::default();
        set.extend(&Self(entries));
        Some(set)
    }

    /// Parses `domain-server-sequence,..`.
    fn parse_mariadb(text: &str) -> Option<Self> {
        let mut set = Self::default();
        for gtid in text.split(',').map(str::trim).filter(|gtid| !gtid.is_empty()) {
            let (domain, rest) = gtid.split_once('-')?;
            let (server_id, sequence) = rest.split_once('-')?;
            let last @ 1.. = sequence.parse().ok()? else { continue };
            set.0.insert((server_id.into(), domain.into()), vec![1..=last]);
        }
        Some(set)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, other: &Self) {
        for (key, added) in &other.0 {
            let ranges = self.0.entry(key.clone()).or_default();
            ranges.extend_from_slice(added);
            ranges.sort_by_key(|range| *range.start());
            ranges.dedup_by(|next, previous| {
                let is_contiguous = *next.start() <= previous.end().saturating_add(1);
                if is_contiguous {
                    *previous = *previous.start()..=*previous.end().max(next.end());
                }
                is_contiguous
            });
        }
    }

    pub fn subtract(&self, other: &Self) -> Self {
        let mut difference = Self::default();
        for (key, ranges) in &self.0 {
            let removed = other.0.get(key).map_or(&[][..], Vec::as_slice);
            let remaining: Vec<_> =
                ranges.iter().flat_map(|range| subtract_ranges(range, removed)).collect();
            if !remaining.is_empty() {
                difference.0.insert(key.clone(), remaining);
            }
        }
        difference
    }

    pub fn intersect(&self, other: &Self) -> Self {
        self.subtract(&self.subtract(other))
    }

    /// The transactions that the server `origin` logged first.
    pub fn filter_by_origin(&self, origin: &str) -> Self {
        self.filter(|(key_origin, _), _| key_origin == origin)
    }

    /// `predicate` gets each key with its highest sequence number.
    fn filter(&self, predicate: impl Fn(&SequenceKey, u64) -> bool) -> Self {
        let entries = self.0.iter().filter(|(key, ranges)| predicate(key, get_last(ranges)));
        Self(entries.map(|(key, ranges)| (key.clone(), ranges.clone())).collect())
    }

    /// The highest sequence number in a MariaDB domain.
    fn get_domain_end(&self, domain: &str) -> Option<u64> {
        self.0.iter().filter(|(key, _)| key.1 == domain).map(|(_, ranges)| get_last(ranges)).max()
    }
}

fn get_last(ranges: &[RangeInclusive<u64>]) -> u64 {
    ranges.last().map_or(0, |range| *range.end())
}

/// `removed` is sorted and merged.
fn subtract_ranges(
    range: &RangeInclusive<u64>,
    removed: &[RangeInclusive<u64>],
) -> Vec<RangeInclusive<u64>> {
    let (mut remaining, mut start, end) = (Vec::new(), *range.start(), *range.end());
    let first_overlap = removed.partition_point(|other| *other.end() < start);
    for other in removed[first_overlap..].iter().take_while(|other| *other.start() <= end) {
        if *other.start() > start {
            remaining.push(start..=other.start() - 1);
        }
        if *other.end() >= end {
            return remaining;
        }
        start = other.end() + 1;
    }
    remaining.push(start..=end);
    remaining
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self.0.iter().flat_map(|(key, ranges)| ranges.iter().map(move |r| (key, r)));
        for (index, ((origin, sequence), range)) in entries.enumerate() {
            if index == MAX_DISPLAYED_RANGES {
                return f.write_str(" and more");
            } else if index > 0 {
                f.write_str(",")?;
            }
            let (first, last) = (range.start(), range.end());
            // A MySQL tag cannot start with a digit.
            if sequence.starts_with(|c: char| c.is_ascii_digit()) {
                write!(f, "{sequence}-{origin}-{last}")?;
                continue;
            }
            write!(f, "{origin}{}{sequence}:{first}", if sequence.is_empty() { "" } else { ":" })?;
            if last > first {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct History {
    /// MySQL's `gtid_executed`, or MariaDB's `gtid_binlog_state`. Unlike `gtid_binlog_pos`, that has
    /// an entry for each server id, so replicated writes do not overwrite a local one.
    logged: GtidSet,
    /// MariaDB's `gtid_slave_pos`, which has one entry for each domain.
    applied: GtidSet,
    /// Whether a MariaDB server logs the transactions that it replicates.
    logs_applied: bool,
}

impl History {
    /// From a server's global variables. `None` if it does not give every transaction a GTID.
    pub fn from_globals<'a>(is_mariadb: bool, global: impl Fn(&str) -> &'a str) -> Option<Self> {
        if is_mariadb {
            return Some(Self {
                logged: GtidSet::parse_mariadb(global("gtid_binlog_state"))?,
                applied: GtidSet::parse_mariadb(global("gtid_slave_pos"))?,
                logs_applied: global("log_slave_updates") == "ON",
            });
        } else if global("gtid_mode") != "ON" {
            return None;
        }
        let mut logged = GtidSet::parse_mysql(global("gtid_executed"))?;
        // A replica can apply a transaction that its source has logged but not yet committed.
        logged.extend(&GtidSet::parse_mysql(global("gtid_owned"))?);
        Some(Self { logged, ..Self::default() })
    }

    pub fn get_transactions(&self) -> GtidSet {
        let mut transactions = self.logged.clone();
        transactions.extend(&self.applied);
        transactions
    }

    /// Keeps the entries of an `earlier` reading that replicated writes have overwritten since.
    pub fn retain_applied(&mut self, earlier: &Self) {
        self.applied.extend(&earlier.applied);
    }

    /// Keeps all of an `earlier` reading of the same binary log, since a MariaDB session can set
    /// `gtid_seq_no` to a lower number.
    pub fn retain_all(&mut self, earlier: &Self) {
        self.retain_applied(earlier);
        if self.logged.0.keys().any(|key| key.1.starts_with(|c: char| c.is_ascii_digit())) {
            self.logged.extend(&earlier.logged);
        }
    }

    /// The transactions that this server has and `other` certainly lacks.
    pub fn find_missing_from(&self, other: &Self) -> GtidSet {
        let other_transactions = other.get_transactions();
        // `gtid_slave_pos` keeps a domain that has been deleted from every binary log.
        let mut transactions =
            self.applied.filter(|key, _| other_transactions.get_domain_end(&key.1).is_some());
        transactions.extend(&self.logged);
        (transactions.subtract(&other_transactions))
            .filter(|key, last| !other.may_have_applied(key, last))
    }

    /// Whether a MariaDB server can have applied a transaction without a record of its server id:
    /// it does not log what it applies, or it was created from a backup.
    fn may_have_applied(&self, key: &SequenceKey, sequence_number: u64) -> bool {
        self.applied.get_domain_end(&key.1) >= Some(sequence_number)
            && !(self.logs_applied && self.logged.0.contains_key(key))
    }
}
