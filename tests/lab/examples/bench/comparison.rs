//! Rounds in which the targets take turns, and Sluice's rate as a ratio to theirs.

use crate::table::{self, figure, median, ratio};
use crate::target::{Kind, Target};
use crate::{Result, or_report};

/// What a load generator counted.
pub struct Count {
    pub events: f64,
    pub seconds: f64,
    pub p99_ms: f64,
}

/// The least ratio of Sluice's rate to the best of `against` that is acceptable, and the aim.
pub struct Goal {
    pub against: &'static [Kind],
    pub must: f64,
    pub aim: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WarmUp {
    Once,
    EachRound,
}

#[derive(Clone, Copy)]
struct Sample {
    kind: Kind,
    rate: f64,
    cpu_us: f64,
    p99_ms: f64,
}

pub struct Comparison {
    name: &'static str,
    /// The first whose baseline was measured applies.
    goals: &'static [Goal],
    /// Medians, one for each target.
    results: Vec<Sample>,
}

impl Comparison {
    /// `load` is told whether it is only to warm up.
    pub fn measure(
        name: &'static str,
        goals: &'static [Goal],
        targets: &[Target],
        rounds: u32,
        warm_up: WarmUp,
        mut load: impl FnMut(&Target, bool) -> Result<Count>,
    ) -> Comparison {
        eprintln!("measuring {name}");
        let mut samples = Vec::new();
        let mut targets: Vec<_> = targets.iter().collect();
        for round in 0..rounds {
            targets.retain(|target| {
                let is_cold = round == 0 || warm_up == WarmUp::EachRound;
                let warmed = if is_cold { load(target, true).map(drop) } else { Ok(()) };
                let sample = warmed.and_then(|()| sample(target, || load(target, false)));
                let sample = or_report(&format!("{name}, {:?}", target.kind), sample);
                samples.extend(sample);
                sample.is_some()
            });
            // So that none always follows the same other.
            targets.reverse();
        }
        targets.sort_by_key(|target| target.kind as u8);
        let medians = targets.iter().map(|&&Target { kind, .. }| {
            let own = || samples.iter().filter(move |sample| sample.kind == kind);
            Sample {
                kind,
                rate: median(own().map(|sample| sample.rate)),
                cpu_us: median(own().map(|sample| sample.cpu_us)),
                p99_ms: median(own().map(|sample| sample.p99_ms)),
            }
        });
        Comparison { name, goals, results: medians.collect() }
    }

    fn sluice_against(&self, other: &Sample) -> f64 {
        let sluice = self.results.iter().find(|result| result.kind == Kind::Sluice);
        sluice.map_or(f64::NAN, |sluice| sluice.rate / other.rate)
    }

    fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.results.iter().enumerate().map(|(at, result)| {
            vec![
                if at == 0 { format!("`{}`", self.name) } else { String::new() },
                format!("{:?}", result.kind),
                figure(result.rate),
                figure(result.p99_ms),
                figure(result.cpu_us),
                match result.kind {
                    Kind::Sluice => String::new(),
                    _ => ratio(self.sluice_against(result)),
                },
            ]
        })
    }

    fn verdict(&self) -> Option<Vec<String>> {
        let (goal, best) = self.goals.iter().find_map(|goal| {
            let baselines = self.results.iter().filter(|one| goal.against.contains(&one.kind));
            Some((goal, baselines.max_by(|a, b| a.rate.total_cmp(&b.rate))?))
        })?;
        let measured = Some(self.sluice_against(best)).filter(|ratio| ratio.is_finite())?;
        Some(vec![
            format!("`{}`", self.name),
            format!("{:?}", best.kind),
            ratio(measured),
            goal.must.to_string(),
            goal.aim.to_string(),
            reached(measured >= goal.must, measured >= goal.aim).to_owned(),
        ])
    }
}

pub fn reached(must: bool, aim: bool) -> &'static str {
    match (must, aim) {
        (_, true) => "aim",
        (true, _) => "must",
        _ => "neither",
    }
}

fn sample(target: &Target, load: impl FnOnce() -> Result<Count>) -> Result<Sample> {
    let before = target.cpu_time()?;
    let Count { events, seconds, p99_ms } = load()?;
    let cpu_us = (target.cpu_time()? - before) * 1e6 / events;
    Ok(Sample { kind: target.kind, rate: events / seconds, cpu_us, p99_ms })
}

/// `rate` and `cost` head the columns for events a second and for CPU time.
pub fn print(comparisons: &[Comparison], rate: &str, cost: &str) {
    let heading = ["Workload", "Through", rate, "p99 ms", cost, "Sluice's rate to this"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    rows.extend(comparisons.iter().flat_map(Comparison::rows));
    table::print(&rows);

    let heading = ["Workload", "Against", "Measured", "Must", "Aim", "Reached"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    rows.extend(comparisons.iter().filter_map(Comparison::verdict));
    table::print(&rows);
}
