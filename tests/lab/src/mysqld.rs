//! The server program: where it is, which one it is, and a fresh data folder for it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::{env, fs};

use crate::scratch::Scratch;

pub struct Mysqld {
    pub path: PathBuf,
    pub version: (u32, u32, u32),
    pub is_mariadb: bool,
    /// Holds an initialised data folder. Copying it is much quicker than making another.
    template: Arc<Scratch>,
}

impl Mysqld {
    /// Clusters that overlap in time share one, and so one template.
    pub(crate) fn get() -> Arc<Mysqld> {
        static CURRENT: Mutex<Weak<Mysqld>> = Mutex::new(Weak::new());
        let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        current.upgrade().unwrap_or_else(|| {
            let mysqld = Arc::new(Mysqld::identify(find()));
            mysqld.initialise();
            *current = Arc::downgrade(&mysqld);
            mysqld
        })
    }

    fn identify(path: PathBuf) -> Mysqld {
        let output = Command::new(&path).args(["--no-defaults", "--version"]).output();
        let output =
            output.unwrap_or_else(|error| panic!("cannot run {}: {error}", path.display()));
        let banner = String::from_utf8_lossy(&output.stdout);
        let Some(version) = version_in(&banner) else {
            panic!("{} is not a MySQL or MariaDB server: {output:?}", path.display());
        };
        Mysqld { path, version, is_mariadb: banner.contains("MariaDB"), template: Scratch::new() }
    }

    /// Such as `MySQL 8.4.2`.
    pub fn name(&self) -> String {
        let (major, minor, patch) = self.version;
        format!("{} {major}.{minor}.{patch}", if self.is_mariadb { "MariaDB" } else { "MySQL" })
    }

    fn initialise(&self) {
        let home = self.template.path();
        let mut command;
        if self.is_mariadb {
            command = Command::new(self.mariadb_installer());
            command.env("MYSQLD_BOOTSTRAP", &self.path).args([
                "--no-defaults",
                "--auth-root-authentication-method=normal",
                "--skip-test-db",
                "--skip-name-resolve",
            ]);
        } else {
            command = self.command();
            command.arg("--initialize-insecure");
        }
        self.template.run(command.args(self.storage_flags(home)));
        if !self.is_mariadb {
            // It holds the server's UUID, which each copy must make anew.
            fs::remove_file(home.join("data/auto.cnf")).expect("cannot remove auto.cnf");
        }
    }

    fn mariadb_installer(&self) -> PathBuf {
        let real = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
        let near = ["../bin", "../scripts"].map(|folder| real.with_file_name(folder));
        search("mariadb-install-db", near.into_iter().chain(program_folders()))
            .expect("mariadb-install-db is neither near the server nor on PATH")
    }

    pub(crate) fn template(&self) -> PathBuf {
        self.template.path().join("data")
    }

    /// The server, deaf to the machine's own option files.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.arg("--no-defaults");
        if rustix::process::geteuid().is_root() {
            command.arg("--user=root");
        }
        command
    }

    /// Keeps all files under `home`, small, and safe from a killed process but not a power cut.
    pub(crate) fn storage_flags(&self, home: &Path) -> Vec<String> {
        let home = home.display();
        let redo = if self.is_mariadb { "log-file-size" } else { "redo-log-capacity" };
        vec![
            format!("--datadir={home}/data"),
            format!("--tmpdir={home}"),
            format!("--secure-file-priv={home}"),
            format!("--loose-innodb-{redo}=32M"),
            "--innodb-buffer-pool-size=64M".into(),
            "--innodb-flush-log-at-trx-commit=2".into(),
            "--innodb-doublewrite=0".into(),
            // The kernel's supply of asynchronous I/O contexts runs out after a few servers.
            "--innodb-use-native-aio=0".into(),
        ]
    }
}

fn find() -> PathBuf {
    match env::var("MYSQLD") {
        Ok(path) if path.contains('/') => path.into(),
        Ok(name) if !name.is_empty() => search(&name, program_folders()).unwrap_or_else(|| {
            panic!("MYSQLD is {name}, which is neither on PATH nor in /usr/sbin")
        }),
        _ => ["mysqld", "mariadbd"].iter().find_map(|name| search(name, program_folders())).expect(
            "found no mysqld or mariadbd on PATH or in /usr/sbin: run scripts/test, which \
             installs one, or set MYSQLD to its path",
        ),
    }
}

fn program_folders() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).chain(["/usr/sbin".into()]).collect()
}

fn search(name: &str, folders: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    folders.into_iter().map(|folder| folder.join(name)).find(|path| path.is_file())
}

fn version_in(banner: &str) -> Option<(u32, u32, u32)> {
    let (_, rest) = banner.split_once(" Ver ")?;
    let mut numbers = rest.split(['.', '-', ' ']).map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??, numbers.next()??))
}
