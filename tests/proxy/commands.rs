//! `sluice init`, `check` and `explain`, run as an operator would.

mod check;
mod explain;
mod init;

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::support::SLUICE;

/// A folder to run commands in.
struct Desk(TempDir);

struct Ran {
    succeeded: bool,
    /// Standard output, then standard error.
    text: String,
}

impl Desk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn with(config: &str) -> Self {
        let desk = Self::new();
        fs::write(desk.file(), config).unwrap();
        desk
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("config.toml")
    }

    fn config(&self) -> String {
        fs::read_to_string(self.file()).unwrap()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(SLUICE);
        command.args(arguments).current_dir(self.0.path());
        command.env_remove("SLUICE_PASSWORD").env_remove("MYSQL_PWD");
        command
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments), "")
    }
}

impl Ran {
    fn of(command: &mut Command, input: &str) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(matches!(output.status.code(), Some(0..=2)), "{text}");
        Self { succeeded: output.status.success(), text }
    }

    #[track_caller]
    fn passes(self) -> Self {
        assert!(self.succeeded, "{}", self.text);
        self
    }

    #[track_caller]
    fn fails(self) -> Self {
        assert!(!self.succeeded, "{}", self.text);
        self
    }

    #[track_caller]
    fn says(self, part: &str) -> Self {
        assert!(self.text.contains(part), "no {part:?} in:\n{}", self.text);
        self
    }

    #[track_caller]
    fn omits(self, part: &str) -> Self {
        assert!(!self.text.contains(part), "{part:?} is in:\n{}", self.text);
        self
    }

    /// The statements that it gives to paste.
    fn sql(&self) -> Vec<&str> {
        let is_sql = |line: &&str| line.starts_with("GRANT ") || line.starts_with("CREATE USER ");
        self.text.lines().map(str::trim).filter(is_sql).collect()
    }
}

/// Valid, and never connected to.
const OFFLINE: &str = "primary = { address = 'db1.invalid' }\n\
    monitor = { user = 'sluice', password = '' }\nuser = [{ name = 'app', password = '' }]\n";

#[test]
fn each_command_has_an_example_and_takes_the_file_on_either_side() {
    let desk = Desk::new();
    for name in ["init", "check", "explain"] {
        desk.run(&[name, "--help"]).passes().says(&format!("Example:\n  sluice {name} "));
    }
    fs::write(desk.0.path().join("other.toml"), OFFLINE).unwrap();
    desk.run(&["--config", "other.toml", "check", "--offline"]).passes().says("other.toml");
    desk.run(&["check", "--offline", "--config", "other.toml"]).passes().says("other.toml");
    desk.run(&["check", "--offline"]).fails().says("config.toml: cannot read the file");
}

#[test]
fn a_missing_file_leads_to_init_and_its_name_is_escaped() {
    let ran = Desk::new().run(&["--config", "a\nb.toml"]).fails();
    ran.says(r"sluice: a\nb.toml: cannot read the file").says("write one with sluice init");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (desk, (reader, writer)) = (Desk::with(OFFLINE), std::io::pipe().unwrap());
    drop(reader);
    let output = desk.command(&["check", "--offline"]).stdout(writer).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
