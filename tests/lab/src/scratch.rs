//! A scratch folder and its processes, none of which outlives this program.
//!
//! `Drop` does not run for statics or on a signal, so each folder has a janitor: a shell that
//! cleans up when its pipe from us closes.

use std::fs::{self, Permissions};
use std::io::{self, PipeWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process_group};

pub struct Scratch {
    path: PathBuf,
    // Fields drop in order: the pipe closes, and then we wait for the janitor.
    events: PipeWriter,
    _janitor: Janitor,
}

struct Janitor(Child);

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

impl Scratch {
    pub fn new() -> Arc<Scratch> {
        let (input, events) = io::pipe().expect("cannot make a pipe");
        let path = tempfile::Builder::new()
            .prefix("sluice-lab-")
            // The servers' sockets in it let anyone in as root.
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .expect("cannot make a scratch folder")
            .keep();
        let janitor = Command::new("sh")
            .args(["-c", include_str!("janitor.sh"), "janitor"])
            .arg(&path)
            .stdin(input)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .expect("cannot start sh");
        Arc::new(Scratch { path, events, _janitor: Janitor(janitor) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Starts the command's program, with its arguments and added variables, logging to `log`.
    pub fn spawn(self: &Arc<Self>, command: &Command, log: &Path) -> Process {
        let file = fs::File::options().create(true).append(true).open(log);
        // The child announces itself, so there is no moment at which the janitor could miss it.
        let child = Command::new("sh")
            .args(["-c", r#"echo "start $$" && exec "$@" >&2"#, "sh"])
            .arg(command.get_program())
            .args(command.get_args())
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .stdin(Stdio::null())
            .stdout(self.events.try_clone().expect("cannot share the janitor's pipe"))
            .stderr(file.expect("cannot open a log file"))
            .process_group(0)
            .spawn()
            .expect("cannot start sh");
        Process { child, status: None, log: log.to_owned(), scratch: self.clone() }
    }

    /// Runs the command to its end.
    pub fn run(self: &Arc<Self>, command: &Command) {
        let mut process = self.spawn(command, &self.path.join("commands.log"));
        assert!(process.wait().success(), "{command:?} failed:\n{}", process.log());
    }
}

/// A process group, killed on drop.
pub struct Process {
    child: Child,
    status: Option<ExitStatus>,
    log: PathBuf,
    scratch: Arc<Scratch>,
}

impl Process {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Does nothing after the process has ended, when its id may be someone else's.
    pub fn signal(&self, signal: Signal) {
        if self.status.is_none() {
            let _ = kill_process_group(Pid::from_child(&self.child), signal);
        }
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("cannot ask after a child");
        status.map(|status| self.ended(status))
    }

    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.wait();
    }

    fn wait(&mut self) -> ExitStatus {
        let status = self.child.wait().expect("cannot wait for a child");
        self.ended(status)
    }

    fn ended(&mut self, status: ExitStatus) -> ExitStatus {
        if self.status.replace(status).is_none() {
            // One write, so that lines from several threads do not mix.
            let _ = (&self.scratch.events).write_all(format!("end {}\n", self.pid()).as_bytes());
        }
        status
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
