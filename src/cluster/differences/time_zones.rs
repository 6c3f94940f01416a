//! Reads and compares the system time zone and the time zone tables.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::time::{Duration, UNIX_EPOCH};

use super::difference::{Difference, Evidence, Scope, list_examples};
use crate::cluster::Probe;
use crate::net::LinkError;
use crate::wire::Malformed;

const WEEK_SECONDS: u64 = 7 * 86_400;
/// The first pass samples every week until January 2038, in blocks of `WEEKS_PER_BLOCK`.
const BLOCK_COUNT: u64 = 91;
const WEEKS_PER_BLOCK: u64 = 39;
/// Each later pass divides the intervals that contain a transition, down to one minute.
const SUBDIVISIONS: [u64; 3] = [28, 24, 15];

pub const NAME_COUNT_QUERY: &str = "SELECT COUNT(*) FROM mysql.time_zone_name";
const NAMES_QUERY: &str = "SELECT Name, Time_zone_id, Use_leap_seconds \
    FROM mysql.time_zone_name JOIN mysql.time_zone USING (Time_zone_id)";
/// Each row has a zone's id, a checksum and a row count. The leap seconds have the id -1.
const CHECKSUMS_QUERY: &str = "\
    SELECT Time_zone_id, SUM(CRC32(CONCAT_WS(',', Transition_time, Transition_type_id))), COUNT(*) \
    FROM mysql.time_zone_transition GROUP BY Time_zone_id UNION ALL \
    SELECT Time_zone_id, SUM(CRC32(CONCAT_WS(',', Transition_type_id, `Offset`, Is_DST))), COUNT(*) \
    FROM mysql.time_zone_transition_type GROUP BY Time_zone_id UNION ALL \
    SELECT -1, SUM(CRC32(CONCAT_WS(',', Transition_time, Correction))), COUNT(*) \
    FROM mysql.time_zone_leap_second";

/// The UTC offsets that a server uses for one time zone: seconds, by the Unix time from which they
/// apply. It is empty if the server does not know the zone.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ZoneOffsets(pub BTreeMap<u64, i64>);

impl ZoneOffsets {
    /// Finds the transitions by converting times on the server. `system_time_zone` cannot be used:
    /// different zones share an abbreviation, and one zone has several.
    pub async fn read(probe: &mut Probe, zone: &str) -> Result<Self, LinkError> {
        let offset_at = |seconds: &str| {
            let utc = format!("TIMESTAMP'1970-01-01 00:00:00' + INTERVAL {seconds} SECOND");
            let zone = format!("_latin1 x'{}'", hex::encode(zone));
            format!("TIMESTAMPDIFF(SECOND, {utc}, CONVERT_TZ({utc}, '+00:00', {zone}))")
        };
        let first = probe.rows(&format!("SELECT {}", offset_at(&WEEK_SECONDS.to_string()))).await?;
        let Some(first_offset) = first.number(0, 0) else { return Ok(Self::default()) };
        let mut step = WEEK_SECONDS * WEEKS_PER_BLOCK;
        // The start of each interval to divide, and the offset at its end.
        let mut intervals: BTreeMap<u64, i64> =
            (0..BLOCK_COUNT).map(|block| (WEEK_SECONDS + block * step, 0)).collect();
        for part_count in [WEEKS_PER_BLOCK].into_iter().chain(SUBDIVISIONS) {
            if intervals.is_empty() {
                break;
            }
            step /= part_count;
            let starts = build_number_table(intervals.keys().copied());
            let parts = build_number_table((0..part_count).map(|index| index * step));
            let (before, after) =
                (offset_at("a.n + b.n"), offset_at(&format!("a.n + b.n + {step}")));
            let sql = format!(
                "SELECT a.n + b.n, {after} FROM {starts} a, {parts} b WHERE {before} <> {after}"
            );
            let rows = probe.patient_rows(&sql).await?;
            let parse_row = |row| rows.number(row, 0).zip(rows.number(row, 1)).ok_or(Malformed);
            intervals = (0..rows.rows.len()).map(parse_row).collect::<Result<_, _>>()?;
        }
        let transitions = intervals.into_iter().map(|(start, offset)| (start + step, offset));
        Ok(Self(transitions.chain([(WEEK_SECONDS, first_offset)]).collect()))
    }

    fn get_offset_at(&self, unix_seconds: u64) -> i64 {
        self.0.range(..=unix_seconds).next_back().map_or(0, |(_, &offset)| offset)
    }
}

fn build_number_table(numbers: impl Iterator<Item = u64>) -> String {
    let rows: Vec<_> = numbers.map(|number| format!("SELECT {number} n")).collect();
    format!("({})", rows.join(" UNION ALL "))
}

pub fn compare_system_zones(primary: &ZoneOffsets, replica: &ZoneOffsets) -> Option<Difference> {
    let differs = |time: &&u64| primary.get_offset_at(**time) != replica.get_offset_at(**time);
    let time = *primary.0.keys().chain(replica.0.keys()).filter(differs).max()?;
    let [on_primary, on_replica] = [primary, replica].map(|zone| {
        let minutes = zone.get_offset_at(time) / 60;
        let sign = if minutes < 0 { '-' } else { '+' };
        format!("{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60)
    });
    let time = UNIX_EPOCH + Duration::from_secs(time.min(u32::MAX.into()));
    let description = format!(
        "its system time zone is not the primary's (at {} its UTC offset is {on_replica} and the \
         primary's is {on_primary})",
        humantime::format_rfc3339_seconds(time)
    );
    Some(Difference::new("system time zone", description, Scope::SystemTimeZone))
}

/// The content of a server's time zone tables. Zone names are in lower case.
#[derive(Debug, Clone, Default)]
pub struct NamedZones {
    pub checksums: BTreeMap<String, u64>,
    pub row_count: usize,
    /// The zones whose rows were changed or deleted while the server ran. A server never reloads a
    /// zone that it has used, so equal rows do not prove equal results for these.
    pub modified: BTreeSet<String>,
    /// The offsets that the server uses, for zones that are `modified` here or on another server.
    pub measured: BTreeMap<String, ZoneOffsets>,
}

impl NamedZones {
    pub async fn read(probe: &mut Probe) -> Result<Self, LinkError> {
        let names = probe.patient_rows(NAMES_QUERY).await?;
        let sums = probe.patient_rows(CHECKSUMS_QUERY).await?;
        let (mut sums_by_id, mut row_count) = (BTreeMap::<_, BTreeSet<_>>::new(), names.rows.len());
        for row in 0..sums.rows.len() {
            sums_by_id.entry(sums.text(row, 0)).or_default().insert(sums.text(row, 1));
            row_count += sums.number(row, 2).unwrap_or(0);
        }
        let compute_checksum = |row| {
            let leap_seconds =
                sums_by_id.get(&Some("-1")).filter(|_| names.text(row, 2) == Some("Y"));
            let content = (sums_by_id.get(&names.text(row, 1)), leap_seconds);
            let checksum = foldhash::quality::FixedState::default().hash_one(content);
            (names.text(row, 0).unwrap_or_default().to_lowercase(), checksum)
        };
        let checksums = (0..names.rows.len()).map(compute_checksum).collect();
        Ok(Self { checksums, row_count, ..Self::default() })
    }

    /// The zones that have equal rows on both servers, but may be cached with other content.
    pub fn list_possibly_cached<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a String> {
        (self.modified.union(&other.modified))
            .filter(|&name| self.checksums.get(name) == other.checksums.get(name))
    }
}

/// `None` stands for tables that have not been read yet.
pub fn compare_named_zones(
    primary: Option<&NamedZones>,
    replica: Option<&NamedZones>,
) -> Vec<Difference> {
    let create_difference = |subject, description, zones, evidence| {
        Difference::new(subject, description, Scope::NamedTimeZones(zones)).with_evidence(evidence)
    };
    let Some((primary, replica)) = primary.zip(replica) else {
        let description = "its time zone tables have not been compared".to_owned();
        return vec![create_difference("time zones", description, None, Evidence::Inconclusive)];
    };
    let other_rows: BTreeSet<_> = (primary.checksums.keys().chain(replica.checksums.keys()))
        .filter(|&name| primary.checksums.get(name) != replica.checksums.get(name))
        .cloned()
        .collect();
    let (mut other_offsets, mut unmeasured) = (BTreeSet::new(), BTreeSet::new());
    for name in primary.list_possibly_cached(replica) {
        match primary.measured.get(name).zip(replica.measured.get(name)) {
            Some((on_primary, on_replica)) if on_primary == on_replica => false,
            Some(_) => other_offsets.insert(name.clone()),
            None => unmeasured.insert(name.clone()),
        };
    }
    let tables = match (primary.checksums.is_empty(), replica.checksums.is_empty()) {
        (false, true) => "its time zone tables are empty, and the primary's have",
        (true, false) => "the primary's time zone tables are empty, and its own have",
        _ => "its time zone tables differ from the primary's in",
    };
    let cached = "it or the primary needs a restart to load the current rules of";
    [
        ("time zone tables", tables, other_rows, Evidence::MayBeLag),
        ("time zone cache", cached, other_offsets, Evidence::Confirmed),
        ("time zones", "the rules have changed for", unmeasured, Evidence::Inconclusive),
    ]
    .into_iter()
    .filter(|(_, _, zones, _)| !zones.is_empty())
    .map(|(subject, text, zones, evidence)| {
        let description = format!("{text} {}", list_examples(&zones));
        create_difference(subject, description, Some(zones), evidence)
    })
    .collect()
}
