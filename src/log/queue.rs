//! The bounded queue of formatted lines, and the loop that writes them.

use std::io::{ErrorKind, Write};
use std::time::{Duration, Instant};
use std::{mem, thread};

use parking_lot::{Condvar, Mutex};

use super::{DropCounters, DropReason, format_line};

/// A longer line is truncated.
pub const MAX_LINE_BYTES: usize = 16 << 10;
const DROP_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const MIN_DROP_REPORT_INTERVAL: Duration = Duration::from_secs(5);
/// For a non-blocking descriptor that is full.
const WRITE_RETRY_DELAY: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy)]
pub enum Priority {
    /// May fill three quarters of the queue, which reserves the rest for `High`.
    Low,
    High,
}

pub struct LineQueue {
    state: Mutex<State>,
    state_changed: Condvar,
    capacity_bytes: usize,
    dropped: &'static DropCounters,
}

#[derive(Default)]
struct State {
    lines: Vec<u8>,
    is_closed: bool,
    has_writer_finished: bool,
}

impl LineQueue {
    pub fn new(capacity_bytes: usize, dropped: &'static DropCounters) -> Self {
        Self { state: Mutex::default(), state_changed: Condvar::new(), capacity_bytes, dropped }
    }

    /// Appends `line`, which ends in a newline, or drops it if the queue is full. Does no I/O.
    pub fn push(&self, line: &[u8], priority: Priority) {
        let (line, suffix) = truncate_line(line);
        let limit_bytes = match priority {
            Priority::Low => self.capacity_bytes / 4 * 3,
            Priority::High => self.capacity_bytes,
        };
        let mut state = self.state.lock();
        if state.lines.len() + line.len() + suffix.len() > limit_bytes {
            return self.dropped.add(DropReason::QueueFull, 1);
        }
        state.lines.extend_from_slice(line);
        state.lines.extend_from_slice(suffix);
        drop(state);
        self.state_changed.notify_all();
    }

    /// Ends [`Self::write_to`], and waits up to `timeout` for it to write the queued lines.
    pub fn close(&self, timeout: Duration) {
        let mut state = self.state.lock();
        state.is_closed = true;
        self.state_changed.notify_all();
        self.state_changed.wait_while_for(&mut state, |state| !state.has_writer_finished, timeout);
    }

    /// Writes lines, and reports of dropped lines, to `destination` until the queue is closed.
    pub fn write_to(&self, destination: impl Write) {
        let mut writer = LineWriter { destination, is_mid_line: false };
        let (mut batch, mut reporter) = (Vec::new(), DropReporter::default());
        let mut is_closed = false;
        while !is_closed {
            is_closed = self.take_batch(&mut batch);
            self.dropped.add(DropReason::WriteError, writer.write_lines(&batch));
            batch.clear();
            if is_closed || reporter.is_due() {
                reporter.write_report(self.dropped, &mut writer);
            }
        }
        self.state.lock().has_writer_finished = true;
        self.state_changed.notify_all();
    }

    /// Swaps the queued lines into `batch`, which is empty. Returns whether the queue is closed.
    fn take_batch(&self, batch: &mut Vec<u8>) -> bool {
        let mut state = self.state.lock();
        let is_idle = |state: &mut State| state.lines.is_empty() && !state.is_closed;
        self.state_changed.wait_while_for(&mut state, is_idle, DROP_CHECK_INTERVAL);
        mem::swap(&mut state.lines, batch);
        state.is_closed
    }
}

/// Returns the part of `line` to keep, which ends at a character boundary, and what follows it.
fn truncate_line(line: &[u8]) -> (&[u8], &'static [u8]) {
    if line.len() <= MAX_LINE_BYTES {
        return (line, b"");
    }
    let valid_prefix = line[..MAX_LINE_BYTES].utf8_chunks().next().map_or("", |part| part.valid());
    (valid_prefix.as_bytes(), b" [truncated]\n")
}

struct LineWriter<W> {
    destination: W,
    /// Whether the last byte that was written is not a newline.
    is_mid_line: bool,
}

impl<W: Write> LineWriter<W> {
    /// Returns the number of lines that were not completely written.
    fn write_lines(&mut self, lines: &[u8]) -> u64 {
        if self.is_mid_line && !lines.is_empty() {
            self.write_until_error(b"\n");
        }
        let unwritten = if self.is_mid_line { lines } else { self.write_until_error(lines) };
        memchr::memchr_iter(b'\n', unwritten).count() as u64
    }

    /// Returns the bytes that were not written.
    fn write_until_error<'a>(&mut self, mut bytes: &'a [u8]) -> &'a [u8] {
        while !bytes.is_empty() {
            match self.destination.write(bytes) {
                Ok(byte_count @ 1..) => {
                    self.is_mid_line = bytes[byte_count - 1] != b'\n';
                    bytes = &bytes[byte_count..];
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    thread::sleep(WRITE_RETRY_DELAY);
                }
                Ok(0) | Err(_) => break,
            }
        }
        bytes
    }
}

#[derive(Default)]
struct DropReporter {
    /// The counters' values in the last report that was written.
    reported_counts: [u64; 3],
    last_attempt: Option<Instant>,
}

impl DropReporter {
    fn is_due(&self) -> bool {
        self.last_attempt.is_none_or(|attempt| attempt.elapsed() >= MIN_DROP_REPORT_INTERVAL)
    }

    /// Writes how many lines were dropped since the last report, if any were.
    fn write_report(&mut self, dropped: &DropCounters, writer: &mut LineWriter<impl Write>) {
        let counts = DropReason::ALL.map(|reason| dropped.get(reason));
        if counts == self.reported_counts {
            return;
        }
        let increases = DropReason::ALL.map(|reason| {
            (reason.label(), counts[reason as usize] - self.reported_counts[reason as usize])
        });
        let total: u64 = increases.iter().map(|(_, increase)| increase).sum();
        let fields = increases.map(|(label, increase)| format!("{label}={increase}")).join(" ");
        let line = format_line("WARN", &format!("dropped {total} log lines: {fields}"));
        self.last_attempt = Some(Instant::now());
        if writer.write_lines(line.as_bytes()) == 0 {
            self.reported_counts = counts;
        }
    }
}
