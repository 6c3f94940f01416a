//! Which CPUs a process runs on, and what it has used.

use std::fs;
use std::process::{self, Command};
use std::time::Duration;

use rustix::process::{Resource, getrlimit, setrlimit};

use crate::Result;

/// The unit of times in `/proc/PID/stat`.
const TICK: Duration = Duration::from_millis(10);

/// Those that this program was given. The first is the proxy's.
pub struct Cpus(Vec<u32>);

impl Cpus {
    pub fn allowed() -> Result<Cpus> {
        let mut cpus = Vec::new();
        for range in field("/proc/self/status", "Cpus_allowed_list")?.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            cpus.extend(first.parse::<u32>()?..=last.parse()?);
        }
        Ok(Cpus(cpus))
    }

    pub fn describe(&self) -> String {
        let model = field("/proc/cpuinfo", "model name").unwrap_or("unknown model".into());
        format!("{} CPUs ({model}), over loopback.", self.0.len())
    }

    /// Keeps this program, and all that it starts from now on, off the proxy's CPU.
    pub fn leave_one_free(&self) -> Result<()> {
        match &self.0[..] {
            [_, others @ ..] if !others.is_empty() => pin(process::id(), others),
            _ => Err("a proxy cannot have a CPU to itself, as there is only one".into()),
        }
    }

    pub fn give_one_to(&self, pid: u32) -> Result<()> {
        pin(pid, &self.0[..1])
    }

    pub fn use_all(&self) -> Result<()> {
        pin(process::id(), &self.0)
    }
}

fn pin(pid: u32, cpus: &[u32]) -> Result<()> {
    let list: Vec<_> = cpus.iter().map(u32::to_string).collect();
    let mut command = Command::new("taskset");
    command.args(["--all-tasks", "--cpu-list", "--pid", &list.join(","), &pid.to_string()]);
    // It fails if one of the threads ends meanwhile.
    output_of(&mut command).or_else(|_| output_of(&mut command)).map(drop)
}

/// What a command prints, if it succeeds.
pub fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run {program}: {error}"))?;
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    if !output.status.success() {
        let all = printed + &String::from_utf8_lossy(&output.stderr);
        return Err(format!("{program} failed:\n{}", last_lines(&all)).into());
    }
    Ok(printed)
}

pub fn last_lines(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(10)..].join("\n")
}

pub fn allow_many_sockets() -> Result<()> {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    Ok(setrlimit(Resource::Nofile, limit)?)
}

/// In user space and in the kernel, over all its threads.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, after_name) = stat.rsplit_once(')').ok_or("cannot read a process's times")?;
    let times = after_name.split_whitespace().skip(11).take(2);
    let ticks = times.map(str::parse::<u32>).sum::<std::result::Result<u32, _>>()?;
    // The scheduler counts nanoseconds, but not in every kernel, nor for threads that have ended.
    let threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    let nanoseconds = threads.filter_map(|thread| {
        let counts = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        counts.split(' ').next()?.parse::<u64>().ok()
    });
    Ok(Duration::from_nanos(nanoseconds.sum()).max(TICK * ticks))
}

/// The most bytes that it has had resident.
pub fn peak_memory(pid: u32) -> Result<f64> {
    let peak = field(&format!("/proc/{pid}/status"), "VmHWM")?;
    Ok(peak.trim_end_matches(" kB").parse::<f64>()? * 1024.0)
}

fn field(path: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.trim().strip_prefix(':'));
    Ok(value.ok_or(format!("{path} has no {name}"))?.trim().to_owned())
}
