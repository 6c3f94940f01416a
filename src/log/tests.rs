use super::queue::MAX_LINE_BYTES;
use super::rate_limit::{BURST_LINE_COUNT, REFILL_INTERVAL, is_operator_target};
use super::*;

fn create_queue(capacity_bytes: usize) -> (LineQueue, &'static DropCounters) {
    let dropped = Box::leak(Box::new(DropCounters::new()));
    (LineQueue::new(capacity_bytes, dropped), dropped)
}

/// Returns each scripted result once, as a byte count or an error, and then accepts all bytes.
#[derive(Default)]
struct ScriptedWriter {
    results: Vec<Result<usize, io::ErrorKind>>,
    written: Vec<u8>,
}

impl Write for ScriptedWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let byte_count =
            if self.results.is_empty() { bytes.len() } else { self.results.remove(0)? };
        self.written.extend(&bytes[..byte_count]);
        Ok(byte_count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn drain_queue(queue: &LineQueue, results: Vec<Result<usize, io::ErrorKind>>) -> Vec<String> {
    let mut writer = ScriptedWriter { results, ..ScriptedWriter::default() };
    queue.close(Duration::ZERO);
    queue.write_to(&mut writer);
    String::from_utf8(writer.written).unwrap().lines().map(String::from).collect()
}

#[test]
fn a_full_queue_drops_low_priority_lines_first_and_reports_them() {
    let (queue, dropped) = create_queue(20);
    (0..5).for_each(|_| queue.push(b"low.\n", Priority::Low));
    (0..2).for_each(|_| queue.push(b"high\n", Priority::High));
    assert_eq!(dropped.get(DropReason::QueueFull), 3);
    let lines = drain_queue(&queue, vec![]);
    assert_eq!(lines[..4], ["low.", "low.", "low.", "high"]);
    let report = "WARN sluice::log: dropped 3 log lines: rate_limit=0 queue_full=3 write_error=0";
    assert!(lines.len() == 5 && lines[4].ends_with(report), "{lines:?}");
}

#[test]
fn a_failed_write_is_counted_and_the_next_line_starts_on_its_own() {
    use io::ErrorKind::{Interrupted, StorageFull, WouldBlock};
    let (queue, dropped) = create_queue(100);
    ["one\n", "two\n", "three\n"]
        .iter()
        .for_each(|line| queue.push(line.as_bytes(), Priority::Low));
    let results = vec![Ok(2), Err(WouldBlock), Err(Interrupted), Ok(4), Err(StorageFull)];
    let lines = drain_queue(&queue, results);
    assert_eq!(lines[..2], ["one", "tw"]);
    assert!(lines[2].ends_with("write_error=2"), "{lines:?}");
    assert_eq!(dropped.get(DropReason::WriteError), 2);
}

#[test]
fn a_long_line_is_truncated_at_a_character_boundary() {
    let (queue, _) = create_queue(1 << 20);
    queue.push(format!("{}\n", "€".repeat(MAX_LINE_BYTES)).as_bytes(), Priority::Low);
    assert_eq!(drain_queue(&queue, vec![]), ["€".repeat(MAX_LINE_BYTES / 3) + " [truncated]"]);
}

#[test]
fn a_bucket_allows_a_burst_and_then_one_line_per_interval() {
    let start = Instant::now();
    let mut bucket = TokenBucket::new(start);
    let mut count_tokens = |now| (0..1000).filter(|_| bucket.try_acquire(now)).count() as u32;
    assert_eq!(count_tokens(start), BURST_LINE_COUNT);
    assert_eq!(count_tokens(start + REFILL_INTERVAL * 2), 2);
    assert_eq!(count_tokens(start + REFILL_INTERVAL * 1000), BURST_LINE_COUNT);
}

#[test]
fn only_operator_modules_are_exempt_from_the_rate_limit() {
    for target in ["sluice::reload", "sluice::cluster::replica_watch", "sluice::server"] {
        assert!(is_operator_target(target), "{target}");
    }
    for target in ["sluice::session", "sluice::server::listener", "sluice::filters", "sluice::new"]
    {
        assert!(!is_operator_target(target), "{target}");
    }
}
