//! The log on standard error. Callers append lines to a bounded queue and one thread writes them,
//! so a slow or failed write never blocks or ends the process.

mod queue;
mod rate_limit;
#[cfg(test)]
mod tests;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::error::Error;
use std::fmt::{self, Debug};
use std::io::{self, IsTerminal, Write, stderr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, panic, thread};

use parking_lot::Mutex;
use signal_hook::consts::SIGXFSZ;
use tracing::Metadata;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::layer::SubscriberExt;

use self::queue::{LineQueue, Priority};
use self::rate_limit::{RateLimitLayer, TokenBucket, is_operator_event};
use crate::output::printable;

/// The longest time for which the exit waits for queued lines.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
const QUEUE_CAPACITY_BYTES: usize = 4 << 20;

/// Why a line was not written.
#[derive(Debug, Clone, Copy)]
pub(crate) enum DropReason {
    RateLimit,
    QueueFull,
    WriteError,
}

impl DropReason {
    pub const ALL: [Self; 3] = [Self::RateLimit, Self::QueueFull, Self::WriteError];

    pub fn label(self) -> &'static str {
        match self {
            Self::RateLimit => "rate_limit",
            Self::QueueFull => "queue_full",
            Self::WriteError => "write_error",
        }
    }
}

/// Counts of dropped lines, indexed by [`DropReason`].
pub(crate) struct DropCounters([AtomicU64; 3]);

pub(crate) static DROPPED_LINES: DropCounters = DropCounters::new();

impl DropCounters {
    const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; 3])
    }

    pub fn get(&self, reason: DropReason) -> u64 {
        self.0[reason as usize].load(Relaxed)
    }

    fn add(&self, reason: DropReason, line_count: u64) {
        self.0[reason as usize].fetch_add(line_count, Relaxed);
    }
}

/// The running log. Dropping it flushes the queue, for at most `FLUSH_TIMEOUT`.
pub struct Log(Output);

impl Log {
    /// Starts the writer thread, and sends panic messages to it.
    pub fn start() -> io::Result<Self> {
        // By default, a write beyond `ulimit -f` ends the process. With a handler it returns EFBIG.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        let queue = Arc::new(LineQueue::new(QUEUE_CAPACITY_BYTES, &DROPPED_LINES));
        let writer_queue = queue.clone();
        thread::Builder::new().name("log".into()).spawn(move || writer_queue.write_to(stderr()))?;
        let is_synchronous = env::var_os("SLUICE_LOG_SYNC").is_some_and(|value| value == "1");
        let output = Output { queue, is_synchronous };
        install_panic_hook(output.clone());
        Ok(Self(output))
    }

    /// Sends the `tracing` events that `SLUICE_LOG` selects to this log.
    pub fn install_subscriber(&self) -> Result<(), Box<dyn Error>> {
        let filter = EnvFilter::builder()
            .with_default_directive(LevelFilter::INFO.into())
            .with_env_var("SLUICE_LOG")
            .from_env()
            .map_err(|error| format!("SLUICE_LOG: {error}"))?;
        let subscriber = tracing_subscriber::fmt()
            // These would go to `eprintln!`, which blocks or panics.
            .log_internal_errors(false)
            .with_env_filter(filter)
            .with_writer(self.0.clone())
            .with_ansi(stderr().is_terminal())
            .fmt_fields(debug_fn(write_field).delimited(" "))
            .finish()
            .with(RateLimitLayer::default());
        // `init` would also let in the `log` crate, where sqlparser traces each token of a statement.
        Ok(tracing::subscriber::set_global_default(subscriber)?)
    }

    /// Writes `text` as one line, regardless of `SLUICE_LOG`.
    pub fn write_line(&self, text: &str) {
        self.0.write_line(format!("{}\n", printable(text)).as_bytes(), Priority::High);
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.0.queue.close(FLUSH_TIMEOUT);
    }
}

#[derive(Clone)]
struct Output {
    queue: Arc<LineQueue>,
    /// Whether callers bypass the queue, for tests that read the log directly after an action.
    is_synchronous: bool,
}

impl Output {
    fn write_line(&self, line: &[u8], priority: Priority) {
        if !self.is_synchronous {
            self.queue.push(line, priority);
        } else if stderr().write_all(line).is_err() {
            DROPPED_LINES.add(DropReason::WriteError, 1);
        }
    }
}

/// Receives one formatted event, in one call of `write`.
struct EventWriter<'a>(&'a Output, Priority);

impl Write for EventWriter<'_> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.write_line(line, self.1);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<'a> MakeWriter<'a> for Output {
    type Writer = EventWriter<'a>;

    fn make_writer(&'a self) -> EventWriter<'a> {
        EventWriter(self, Priority::Low)
    }

    fn make_writer_for(&'a self, metadata: &Metadata<'_>) -> EventWriter<'a> {
        EventWriter(self, if is_operator_event(metadata) { Priority::High } else { Priority::Low })
    }
}

/// Replaces the default hook, which writes to standard error on the panicking thread. A panic ends
/// only one session, so a client could repeat it, and the messages are rate-limited.
fn install_panic_hook(output: Output) {
    let bucket = Mutex::new(TokenBucket::new(Instant::now()));
    panic::set_hook(Box::new(move |panic| {
        if !bucket.lock().try_acquire(Instant::now()) {
            return DROPPED_LINES.add(DropReason::RateLimit, 1);
        }
        let (thread, backtrace) = (thread::current(), Backtrace::capture());
        let mut message = format!("thread '{}' {panic}", thread.name().unwrap_or("<unnamed>"));
        if backtrace.status() == BacktraceStatus::Captured {
            message += &format!("\n{backtrace}");
        }
        output.write_line(format_line("ERROR", &message).as_bytes(), Priority::High);
    }));
}

/// Formats a line of this module's own, in the subscriber's format.
fn format_line(level: &str, message: &str) -> String {
    let mut timestamp = String::new();
    let _ = SystemTime.format_time(&mut Writer::new(&mut timestamp));
    format!("{timestamp} {level:>5} {}: {}\n", module_path!(), printable(message))
}

/// Any field may quote a server or a client, who must not be able to forge or disguise a line.
fn write_field(out: &mut Writer<'_>, field: &Field, value: &dyn Debug) -> fmt::Result {
    let text = printable(&format!("{value:?}"));
    match field.name() {
        "message" => out.write_str(&text),
        name => write!(out, "{name}={text}"),
    }
}

/// Keeps a warning that every client or statement could cause to one a minute.
#[derive(Default)]
pub(crate) struct Seldom(Cell<Option<Instant>>);

impl Seldom {
    pub fn is_due(&self) -> bool {
        let is_due = self.0.get().is_none_or(|last| last.elapsed() > Duration::from_secs(60));
        if is_due {
            self.0.set(Some(Instant::now()));
        }
        is_due
    }
}
