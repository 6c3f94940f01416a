//! The primary's rules for locking an account after failed logins.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::RwLock;

use super::LOGIN_TIMEOUT;
use crate::cluster::{Cluster, PRIMARY, Setup};
use crate::net::{Dial, Link, LinkError};
use crate::route::Moment;
use crate::sql::Dialect;

const MARIADB_QUERY: &str = "SELECT @@global.max_password_errors LIMIT 1";
/// The `LIMIT` overrides the server's `sql_select_limit`.
const MYSQL_QUERY: &str = "SELECT CAST(user AS BINARY), \
    CAST(user_attributes->>'$.Password_locking.failed_login_attempts' AS SIGNED), \
    CAST(user_attributes->>'$.Password_locking.password_lock_time_days' AS SIGNED) \
    FROM mysql.user WHERE user_attributes->'$.Password_locking' IS NOT NULL LIMIT 1000000";
const UNKNOWN_COLUMN: u16 = 1054;
const UNKNOWN_VARIABLE: u16 = 1193;
/// After a failed load.
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy)]
pub struct LockoutPolicy {
    /// The consecutive failures that lock the account. At least 1.
    pub max_failures: u32,
    pub lock_duration: Duration,
}

impl LockoutPolicy {
    /// For accounts whose policy cannot be read. Their logins are repeated on the primary.
    const UNKNOWN: Self = Self { max_failures: u32::MAX, lock_duration: Duration::MAX };
}

#[derive(Default)]
struct Policies {
    by_user: HashMap<String, LockoutPolicy>,
    for_all_users: Option<LockoutPolicy>,
}

impl Policies {
    fn for_all_users(policy: Option<LockoutPolicy>) -> Self {
        Self { for_all_users: policy, ..Self::default() }
    }
}

/// Loads the policies on demand, through the monitor's account.
#[derive(Default)]
pub struct PolicyCache {
    /// With the time at which their load started.
    loaded: RwLock<Option<(Policies, Moment)>>,
    /// When a load last failed. Held during a load, so that concurrent logins share it.
    last_load_failure: tokio::sync::Mutex<Option<Moment>>,
}

impl PolicyCache {
    /// Reloads the policies first if accounts have changed, or if they are older than `max_age`.
    /// While the primary does not answer, the last ones apply.
    pub async fn get_policy(
        &self,
        cluster: &Cluster,
        user: &str,
        max_age: Duration,
    ) -> Option<LockoutPolicy> {
        let arrival = cluster.now();
        let needs_load = || {
            let is_current = |&(_, loaded_at): &(Policies, Moment)| {
                loaded_at > arrival
                    || arrival.since(loaded_at) < max_age && cluster.is_current(PRIMARY, loaded_at)
            };
            !self.loaded.read().as_ref().is_some_and(is_current) && !cluster.primary_is_lost()
        };
        if needs_load() {
            let mut last_failure = self.last_load_failure.lock().await;
            let started = cluster.now();
            if needs_load() && last_failure.is_none_or(|failed| started.since(failed) > RETRY_DELAY)
            {
                match LinkError::within(LOGIN_TIMEOUT, load_policies(&cluster.setup())).await {
                    Ok(policies) => *self.loaded.write() = Some((policies, started)),
                    Err(_) => *last_failure = Some(cluster.now()),
                }
            }
        }
        self.loaded.read().as_ref().map_or(Some(LockoutPolicy::UNKNOWN), |(policies, _)| {
            policies.by_user.get(user).copied().or(policies.for_all_users)
        })
    }
}

async fn load_policies(setup: &Setup) -> Result<Policies, LinkError> {
    let dial = Dial::own(&setup.config.primary, &setup.config.monitor, &setup.connector);
    let mut link = Link::open(&dial).await?;
    let is_mariadb = Dialect::from_version(&link.greeting.version).mariadb;
    let result = match is_mariadb {
        true => load_mariadb_policies(&mut link).await,
        false => load_mysql_policies(&mut link).await,
    };
    let policies = match result {
        Err(LinkError::Server(error)) if !error.is_outage() => match error.code {
            // This version has no lockout.
            UNKNOWN_COLUMN | UNKNOWN_VARIABLE => Policies::default(),
            _ => Policies::for_all_users(Some(LockoutPolicy::UNKNOWN)),
        },
        result => result?,
    };
    setup.host_error_guard.set_concurrency_limited(is_mariadb && policies.for_all_users.is_some());
    Ok(policies)
}

async fn load_mariadb_policies(link: &mut Link) -> Result<Policies, LinkError> {
    let rows = link.rows(MARIADB_QUERY).await?;
    let max_failures = rows.text(0, 0).and_then(|text| text.parse().ok());
    // The default is `u32::MAX`.
    let max_failures = max_failures.filter(|count| (1..u32::MAX).contains(count));
    let create_policy = |max_failures| LockoutPolicy { max_failures, lock_duration: Duration::MAX };
    Ok(Policies::for_all_users(max_failures.map(create_policy)))
}

async fn load_mysql_policies(link: &mut Link) -> Result<Policies, LinkError> {
    let (rows, mut policies) = (link.rows(MYSQL_QUERY).await?, Policies::default());
    for row in 0..rows.rows.len() {
        let get_text = |column| rows.text(row, column).unwrap_or_default();
        // 0 for either turns the lockout off.
        let (Ok(max_failures @ 1..), Ok(day_count @ (..=-1 | 1..))) =
            (get_text(1).parse::<u32>(), get_text(2).parse::<i32>())
        else {
            continue;
        };
        // UNBOUNDED is stored as -1.
        let lock_duration = u64::try_from(day_count)
            .map_or(Duration::MAX, |day_count| Duration::from_secs(day_count * 86_400));
        // Of a name's accounts for different hosts, the one with the lowest limit is used.
        let policy = policies.by_user.entry(get_text(0).into()).or_insert(LockoutPolicy::UNKNOWN);
        if max_failures < policy.max_failures {
            *policy = LockoutPolicy { max_failures, lock_duration };
        }
    }
    Ok(policies)
}
