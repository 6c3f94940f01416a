//! Random schedules give the same results through Sluice as on one server.
//!
//! Four clients share a pool of two connections, and each reply is compared packet by packet. A
//! failing schedule is shrunk and printed, and the run continues with the next seed.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `SLUICE_SEED` | the seed of the first schedule; each later one adds 1 | 0 |
//! | `SLUICE_STATEMENTS` | no schedule starts after this many statements; 1 plays one seed | 20000 |
//! | `SLUICE_SCHEDULE` | a file with a schedule to play instead, as a failure prints it | |
//! | `SLUICE_DIRECT` | 1 bypasses Sluice, to test that the grammar is deterministic | |

mod comparison;
mod environment;
mod generator;
mod known_differences;
mod model;
mod player;
mod regressions;
mod schedule;
mod session;
mod shrink;

use std::collections::BTreeMap;
use std::time::Instant;
use std::{env, fs};

use sluice_lab::setting;

use comparison::Difference;
use environment::{Environment, Variant};
use generator::{Generator, Grammar};
use known_differences::KnownDifference;
use player::{play_schedule, play_steps};
use schedule::{Step, format_schedule};
use shrink::shrink_schedule;

const DEFAULT_STATEMENT_COUNT: u64 = 20_000;
/// Consecutive seeds that use one Sluice process.
const SEEDS_PER_VARIANT: u64 = 10;
/// With one thread, all clients use the same two connections, which exposes the most leaks.
const BASE_VARIANT: Variant =
    Variant { threads: 1, consistency: "causal", init_connect: "", has_diagnostic_routines: true };
const VARIANTS: [Variant; 5] = [
    BASE_VARIANT,
    Variant { has_diagnostic_routines: false, ..BASE_VARIANT },
    Variant { threads: 2, ..BASE_VARIANT },
    Variant { consistency: "strict", has_diagnostic_routines: false, ..BASE_VARIANT },
    Variant { init_connect: "SET div_precision_increment = 6, @y = 5", ..BASE_VARIANT },
];

#[test]
fn random_schedules_match_one_server() {
    if let Ok(path) = env::var("SLUICE_SCHEDULE") {
        let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
        return regressions::check_schedules(&text);
    }
    let statement_limit = setting("SLUICE_STATEMENTS").unwrap_or(DEFAULT_STATEMENT_COUNT);
    let is_direct = setting("SLUICE_DIRECT") == Some(1);
    let mut environment = Environment::start(is_direct);
    let grammar = Grammar::load(environment.is_mariadb());
    let first_seed = setting("SLUICE_SEED").unwrap_or(0);
    let (mut seed, mut statement_count) = (first_seed, 0);
    let mut failure_counts = BTreeMap::<String, u64>::new();
    let mut known_counts = BTreeMap::<KnownDifference, u64>::new();
    let start = Instant::now();
    while statement_count < statement_limit {
        let variant = VARIANTS[(seed / SEEDS_PER_VARIANT) as usize % VARIANTS.len()];
        environment.select_variant(variant);
        let _seed_reporter = SeedReporter(seed);
        let mut generator = Generator::new(&grammar, seed);
        let outcome = play_steps(&mut environment, |model| generator.generate_step(model));
        statement_count += outcome.steps.len() as u64;
        for known in outcome.known_differences {
            *known_counts.entry(known).or_default() += 1;
        }
        if let Some(difference) = outcome.difference {
            let signature = build_signature(&outcome.steps, &difference);
            let failure_count = failure_counts.entry(signature).or_default();
            *failure_count += 1;
            if *failure_count == 1 {
                let report = build_report(&mut environment, outcome.steps, difference);
                let server_name = environment.get_server_name();
                println!("SLUICE_SEED={seed} fails on {server_name}, {variant:?}\n{report}\n");
            }
        }
        seed += 1;
    }
    let counts = environment.get_routing_counts();
    println!(
        "{statement_count} statements of seeds {first_seed}..{seed} in {:.0?} on {}; \
         replicas served {} of {} reads ({}%)",
        start.elapsed(),
        environment.get_server_name(),
        counts.replica_reads,
        counts.reads,
        100 * counts.replica_reads / counts.reads.max(1),
    );
    println!("known differences: {known_counts:?}");
    assert!(failure_counts.is_empty(), "failing schedules by signature: {failure_counts:#?}");
    let expects_replica_reads = !is_direct && statement_limit >= DEFAULT_STATEMENT_COUNT;
    assert!(!expects_replica_reads || counts.replica_reads > counts.reads / 20, "{counts:?}");
}

/// Prints the seed of a schedule that panics.
struct SeedReporter(u64);

impl Drop for SeedReporter {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("SLUICE_SEED={} panicked", self.0);
        }
    }
}

/// Failures with the same signature probably have the same cause, so only the first is shrunk.
fn build_signature(steps: &[Step], difference: &Difference) -> String {
    let words = get_last_command(steps).trim_start_matches("binary ").split([' ', ',']);
    let prefix: Vec<_> = words.filter(|word| word.parse::<i64>().is_err()).take(2).collect();
    format!("{}: {:?}", prefix.join(" "), difference.kind)
}

fn get_last_command(steps: &[Step]) -> &str {
    steps.last().map_or("", |step| &step.text)
}

fn build_report(environment: &mut Environment, steps: Vec<Step>, difference: Difference) -> String {
    // A failure can depend on what Sluice has not cached yet, and then needs a new process.
    for restarts_proxy in [false, true] {
        let mut last_difference = difference.clone();
        let mut reproduce = |candidate: &[Step]| {
            if restarts_proxy {
                environment.restart_proxy();
            }
            let outcome = play_schedule(environment, candidate);
            if get_last_command(&outcome.steps) != get_last_command(&steps) {
                return None;
            }
            last_difference = outcome.difference.filter(|other| other.kind == difference.kind)?;
            Some(outcome.steps)
        };
        if let Some(reproduced_steps) = reproduce(&steps) {
            let minimal_steps = shrink_schedule(reproduced_steps, reproduce);
            return format!("{}{last_difference}", format_schedule(&minimal_steps));
        }
    }
    format!("  not reproducible, so not shrunk:\n{}{difference}", format_schedule(&steps))
}
