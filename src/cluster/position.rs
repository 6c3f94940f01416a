//! Places in the primary's binary log, by file and by GTID.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Position {
    pub file: Option<FilePosition>,
    pub gtids: Gtids,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Gtids {
    /// Not in use, or not given to every transaction.
    #[default]
    Off,
    /// MySQL: the transactions of each source and tag. A set can have holes.
    Set(BTreeMap<(String, String), Vec<RangeInclusive<u64>>>),
    /// MariaDB: the last transaction of each domain.
    Domains(BTreeMap<u32, u64>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FilePosition {
    pub name: String,
    /// From the name. Compared as a number, since file 1000000 follows 999999.
    number: u64,
    pub offset: u64,
}

impl FilePosition {
    pub fn new(name: &str, offset: u64) -> Option<Self> {
        Some(Self { name: name.to_owned(), number: name.rsplit_once('.')?.1.parse().ok()?, offset })
    }

    pub fn parse(name: &str, offset: &str) -> Option<Self> {
        Self::new(name, offset.parse().ok()?)
    }

    fn stem(&self) -> &str {
        self.name.rsplit_once('.').map_or("", |(stem, _)| stem)
    }
}

impl PartialOrd for FilePosition {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self.stem() == other.stem())
            .then(|| (self.number, self.offset).cmp(&(other.number, other.offset)))
    }
}

impl Gtids {
    /// Parses `uuid:1-5:7:tag:1-2,uuid:3`.
    pub fn parse_set(text: &str) -> Option<Self> {
        let mut set = BTreeMap::<_, Vec<_>>::new();
        for source in items(text) {
            let mut parts = source.split(':');
            let (uuid, mut tag) = (parts.next()?, "");
            for part in parts {
                if part.starts_with(|first: char| first.is_ascii_digit()) {
                    let (first, last) = part.split_once('-').unwrap_or((part, part));
                    let range = first.parse().ok()?..=last.parse().ok()?;
                    if range.is_empty() {
                        return None;
                    }
                    set.entry((uuid.to_owned(), tag.to_owned())).or_default().push(range);
                } else {
                    tag = part;
                }
            }
        }
        Some(Self::Set(set))
    }

    /// Parses `domain-server-sequence,..`.
    pub fn parse_domains(text: &str) -> Option<Self> {
        let domain = |gtid: &str| {
            Some((gtid.split_once('-')?.0.parse().ok()?, gtid.rsplit_once('-')?.1.parse().ok()?))
        };
        items(text).map(domain).collect::<Option<_>>().map(Self::Domains)
    }

    pub fn includes(&self, other: &Self) -> bool {
        match (self, other) {
            // Servers print ranges merged, so each wanted range lies within one.
            (Self::Set(own), Self::Set(wanted)) => wanted.iter().all(|(source, ranges)| {
                let own = own.get(source).map_or(&[][..], Vec::as_slice);
                let has = |range: &RangeInclusive<u64>| {
                    own.iter().any(|own| own.contains(range.start()) && own.contains(range.end()))
                };
                ranges.iter().all(has)
            }),
            (Self::Domains(own), Self::Domains(wanted)) => {
                wanted.iter().all(|(domain, last)| own.get(domain) >= Some(last))
            }
            _ => false,
        }
    }
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

impl Position {
    /// Whether a replica here has applied everything up to `sample`.
    pub fn has_reached(&self, sample: &Self) -> bool {
        let by_file = self.has_reached_by_file(sample);
        let by_gtid = self.gtids.includes(&sample.gtids);
        match (&self.gtids, &sample.gtids) {
            // Domains are applied side by side, so the file position can run ahead of one of them,
            // by way of a domain that is newer than the sample. Sequence numbers need not rise
            // within a domain, so they prove nothing alone.
            (Gtids::Domains(_), Gtids::Domains(_)) => by_file && by_gtid,
            // A replica that follows by file and position applies all domains in the log's order.
            (_, Gtids::Domains(_)) => by_file,
            // GTIDs move sooner. The file position still gets past those that never replicate.
            _ => by_gtid || by_file,
        }
    }

    /// Whether the file position has reached `sample`, whatever the GTIDs say.
    pub fn has_reached_by_file(&self, sample: &Self) -> bool {
        self.compare_files(sample).is_some_and(Ordering::is_ge)
    }

    pub fn is_beyond(&self, other: &Self) -> bool {
        self.compare_files(other).is_some_and(Ordering::is_gt)
    }

    pub fn is_in_same_file(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|at| at.file.as_ref().map(|file| file.number));
        own == other
    }

    fn compare_files(&self, other: &Self) -> Option<Ordering> {
        self.file.as_ref()?.partial_cmp(other.file.as_ref()?)
    }
}
