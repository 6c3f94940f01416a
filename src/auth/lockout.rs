//! Applies the primary's lockout after failed logins to passwords that Sluice checks itself.
//!
//! Each login to an account with a [`LockoutPolicy`] is repeated on the primary, a failed one with
//! a wrong password. So the primary counts, resets, locks and unlocks as it does for direct
//! clients. A local count takes its place while it does not answer, and for the monitor's account,
//! which must never be locked there.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::LOGIN_TIMEOUT;
use super::lockout_policy::{LockoutPolicy, PolicyCache};
use crate::cluster::{Cluster, PRIMARY, Setup};
use crate::config::{Account, Secret};
use crate::net::{Dial, LinkError, MARIADB_USER_BLOCKED};
use crate::route::Moment;
use crate::wire::{ServerError, code};

const MYSQL_USER_BLOCKED: u16 = 3955;
/// The monitor may not notice `SET GLOBAL max_password_errors`, so cached policies also expire:
/// quickly for a failed login, which must be counted, and slowly for a correct one.
const MAX_POLICY_AGE_FOR_FAILURE: Duration = Duration::from_secs(1);
const MAX_POLICY_AGE_FOR_SUCCESS: Duration = Duration::from_secs(60);

/// The result of comparing a client's password with the configured one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PasswordCheck {
    Correct,
    Wrong,
    /// The client sent no password, but the account has one. MariaDB does not count that.
    Missing,
}

#[derive(Default)]
pub struct AccountLockout {
    policies: PolicyCache,
    /// By user name. The inner mutex is FIFO, so a login is evaluated after all earlier failures.
    accounts: Mutex<HashMap<String, Arc<tokio::sync::Mutex<AccountState>>>>,
}

#[derive(Default)]
struct AccountState {
    /// Consecutive failures.
    failure_count: u32,
    last_failure: Moment,
    /// When the last login that the primary accepted was started.
    last_accepted: Moment,
    /// When a login to the primary last ended in an I/O error or a timeout.
    last_unanswered: Moment,
}

impl AccountLockout {
    /// Records a login to `account`. Returns an error if the account is locked, which does not
    /// depend on `password_check`, so that passwords cannot be tested on a locked account.
    pub async fn check_login(
        &self,
        cluster: &Cluster,
        setup: &Setup,
        account: &Account,
        password_check: PasswordCheck,
    ) -> Result<(), ServerError> {
        let (arrival, is_correct) = (cluster.now(), password_check == PasswordCheck::Correct);
        let max_age =
            if is_correct { MAX_POLICY_AGE_FOR_SUCCESS } else { MAX_POLICY_AGE_FOR_FAILURE };
        let Some(policy) = self.policies.get_policy(cluster, &account.name, max_age).await else {
            return Ok(());
        };
        let is_mariadb = cluster.knowledge.view().is_some_and(|view| view.primary.dialect.mariadb);
        let state = self.accounts.lock().entry(account.name.clone()).or_default().clone();
        let mut state = state.lock().await;
        // Concurrent correct logins share one that started after they arrived.
        if is_correct && state.failure_count == 0 && state.last_accepted > arrival {
            return Ok(());
        }
        let started = cluster.now();
        let has_expired = started.since(state.last_failure) >= policy.lock_duration;
        // Any change to accounts may have been an unlock.
        if has_expired || !cluster.is_current(PRIMARY, state.last_failure) {
            state.failure_count = 0;
        }
        let is_reachable = !cluster.primary_is_lost() && state.last_unanswered < arrival;
        let is_monitor = account.name == setup.config.monitor.name;
        if is_reachable && (!is_monitor || is_correct && !state.is_locked(&policy)) {
            match repeat_login(setup, account, password_check).await {
                Ok(()) if is_correct => (state.failure_count, state.last_accepted) = (0, started),
                Err(LinkError::Server(error))
                    if matches!(error.code, MYSQL_USER_BLOCKED | MARIADB_USER_BLOCKED) =>
                {
                    (state.failure_count, state.last_failure) = (u32::MAX, cluster.now());
                    return Err(error);
                }
                Err(LinkError::Server(error)) if error.code == code::ACCESS_DENIED => {
                    // The primary has not locked the account, whatever the local count is.
                    state.failure_count = state.failure_count.min(policy.max_failures - 1);
                    state.record_login(is_mariadb, password_check, cluster.now());
                    return Ok(());
                }
                Err(LinkError::Io(_)) => state.last_unanswered = cluster.now(),
                _ => {}
            }
        }
        state.check_locally(&policy, is_mariadb, password_check, cluster.now())
    }
}

impl AccountState {
    fn is_locked(&self, policy: &LockoutPolicy) -> bool {
        self.failure_count >= policy.max_failures
    }

    fn record_login(&mut self, is_mariadb: bool, password_check: PasswordCheck, now: Moment) {
        match password_check {
            PasswordCheck::Correct => self.failure_count = 0,
            PasswordCheck::Missing if is_mariadb => {}
            _ => (self.failure_count, self.last_failure) = (self.failure_count + 1, now),
        }
    }

    fn check_locally(
        &mut self,
        policy: &LockoutPolicy,
        is_mariadb: bool,
        password_check: PasswordCheck,
        now: Moment,
    ) -> Result<(), ServerError> {
        if !self.is_locked(policy) {
            self.record_login(is_mariadb, password_check, now);
            // MySQL reports the lock to the login that causes it, and MariaDB to the next one.
            if is_mariadb || !self.is_locked(policy) {
                return Ok(());
            }
        }
        let code = if is_mariadb { MARIADB_USER_BLOCKED } else { MYSQL_USER_BLOCKED };
        let message = "Account is blocked due to consecutive failed logins; unblock it on the \
                       primary with ALTER USER ... ACCOUNT UNLOCK";
        Err(ServerError::new(code, message))
    }
}

/// Logs in to the primary as `account`, with a password that has the result `password_check`.
async fn repeat_login(
    setup: &Setup,
    account: &Account,
    password_check: PasswordCheck,
) -> Result<(), LinkError> {
    let password = match password_check {
        PasswordCheck::Correct => account.password.clone(),
        PasswordCheck::Missing => Secret::new(""),
        PasswordCheck::Wrong => {
            let mut random_bytes = [0; 16];
            aws_lc_rs::rand::fill(&mut random_bytes).map_err(std::io::Error::other)?;
            Secret::new(hex::encode(random_bytes))
        }
    };
    let account = Account { name: account.name.clone(), password };
    let dial = Dial::own(&setup.config.primary, &account, &setup.connector);
    let login = setup.host_error_guard.open_link(&dial, &setup.config.monitor, true);
    LinkError::within(LOGIN_TIMEOUT, login).await.map(drop)
}
