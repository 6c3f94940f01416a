//! Who may have a session. Sluice checks the password, and the primary checks the account.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::timeout;
use tracing::{info, warn};

use super::registry::Handle;
use super::{End, Worker};
use crate::auth::{AccountLockout, LoginThrottle, PasswordCheck};
use crate::cluster::PRIMARY;
use crate::net::{Channel, LinkError, Packet};
use crate::pool::{Connection, PoolError, Profile, Timeouts, Variables};
use crate::route::Moment;
use crate::wire::auth::{self, Plugin};
use crate::wire::handshake::{self, Credentials, Nonce};
use crate::wire::{ServerError, Status, code, user_name};

/// How long a client has for each step of proving who it is.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// Servers take up to 64 KiB of connection attributes.
const PACKET_LIMIT: usize = 128 << 10;
/// Catches what no statement announces, such as a password that expires with age.
const LOGIN_LIFETIME: Duration = Duration::from_secs(60);
/// Clients choose their capabilities and collations, so the kinds of login have no other bound.
pub const MOST_LOGINS: usize = 8192;
const HOST_BLOCKED: u16 = 1129;

/// How a session on the primary begins, for one account and kind of client. While this is
/// current, more such clients log in without a round trip.
pub struct Login {
    pub collation: u8,
    pub timeouts: Timeouts,
    pub variables: Arc<Variables>,
    pub status: Status,
    /// The same after `COM_RESET_CONNECTION`, once a client has asked for that.
    pub after_reset: OnceLock<(Arc<Variables>, Status)>,
    /// The same after `COM_CHANGE_USER`, which does not run `init_connect`.
    pub after_change_user: OnceLock<(Arc<Variables>, Status)>,
    checked: Moment,
}

/// The login state that all workers share.
#[derive(Default)]
pub struct Logins {
    /// By profile and handshake collation.
    cache: parking_lot::RwLock<HashMap<(Profile, u8), Arc<Login>>>,
    lockout: AccountLockout,
    throttle: LoginThrottle,
}

/// A client that may have a session.
pub struct Admitted {
    pub profile: Profile,
    pub login: Arc<Login>,
    /// If the password has expired: the connection on which the client must change it.
    pub confined_to: Option<Box<Connection>>,
}

/// Tells the client why it gets no further.
pub async fn turn_away(client: &mut Channel, sequence: u8, error: ServerError) -> End {
    match client.write_packets(sequence, &[error.payload()]).await {
        Ok(_) => End::Refused(error.code),
        Err(failure) => failure.into(),
    }
}

pub fn bad_handshake() -> ServerError {
    ServerError::new(code::BAD_HANDSHAKE, "Bad handshake")
}

pub async fn login_packet(client: &mut Channel) -> Result<Packet, End> {
    let Ok(packet) = timeout(PATIENCE, client.read_packet(PACKET_LIMIT, false)).await else {
        let message = "Got timeout reading communication packets";
        return Err(turn_away(client, 1, ServerError::new(code::READ_TIMEOUT, message)).await);
    };
    let packet = packet?;
    if packet.too_large {
        Err(turn_away(client, packet.next, bad_handshake()).await)
    } else {
        Ok(packet)
    }
}

/// The plugin that the primary asks for, so that clients which work with it work here.
pub fn default_plugin(worker: &Worker) -> Plugin {
    Plugin::named(&worker.view().primary.greeting.plugin).unwrap_or(Plugin::Native)
}

/// Checks the password, then the account. `next` follows the packets that this takes.
pub async fn admit(
    worker: &Worker,
    handle: &Handle,
    client: &mut Channel,
    nonce: &Nonce,
    credentials: &Credentials,
    next: &mut u8,
) -> Result<Result<Admitted, ServerError>, End> {
    let setup = worker.cluster().setup();
    if setup.config.tls.required && !client.is_encrypted() {
        let message = "Connections using insecure transport are prohibited: Sluice requires TLS";
        return Ok(Err(ServerError::new(code::SECURE_TRANSPORT_REQUIRED, message)));
    }
    let (mut plugin, mut proof) = (default_plugin(worker), credentials.proof.clone());
    match Plugin::named(&credentials.plugin) {
        _ if credentials.plugin.is_empty() => plugin = Plugin::Native,
        // No proof may mean no password, or that the client is waiting to be asked for one.
        Some(named) if !auth::is_blank(&proof) => plugin = named,
        other => {
            plugin = other.unwrap_or(plugin);
            client.write_packets(*next, &[plugin.switch_request(nonce)]).await?;
            Packet { payload: proof, next: *next, .. } = login_packet(client).await?;
        }
    }
    handle.set_timeout(None);
    let name = user_name::decode(&credentials.user, credentials.collation);
    let host = client.peer()?;
    let Ok(attempt) = worker.shared.logins.throttle.begin_attempt(host, name.as_bytes()).await
    else {
        return Ok(Err(reject_throttled_login(host)));
    };
    // Otherwise clients that have given up would delay those behind them.
    if attempt.is_throttled() && client.has_ended() {
        return Err(End::Left);
    }
    // A reload may have changed the password during that wait.
    let setup = worker.cluster().setup();
    let user = setup.user_named(name.as_bytes());
    let account = user.and_then(|user| setup.account(user));
    // An unknown name takes as long to refuse as a wrong password.
    let password = account.map_or(&b"-"[..], |account| account.password.expose());
    let password_check = match plugin.verify(nonce, password, &proof) && account.is_some() {
        true => PasswordCheck::Correct,
        false if auth::is_blank(&proof) => PasswordCheck::Missing,
        false => PasswordCheck::Wrong,
    };
    let is_correct = password_check == PasswordCheck::Correct;
    if !is_correct {
        attempt.record_failure();
    }
    // Before FAST_AUTH_SUCCEEDED, which would reveal a locked account's correct password.
    let mut lock_error = None;
    if let Some(account) = account {
        let lockout = &worker.shared.logins.lockout;
        let check = lockout.check_login(worker.cluster(), &setup, account, password_check);
        lock_error = Box::pin(check).await.err();
    }
    let Some(user) = user.filter(|_| is_correct && lock_error.is_none()) else {
        if is_correct {
            attempt.record_failure();
        }
        attempt.delay_failure().await;
        return Ok(Err(match lock_error {
            Some(error) => {
                let user = account.map(|account| &account.name);
                warn!(%host, user, "refused a login: the account is locked after failed logins");
                count_refused_login();
                error
            }
            None => access_denied(&credentials.user, host, &proof),
        }));
    };
    drop(attempt);
    if plugin == Plugin::CachingSha2 && !password.is_empty() {
        *next = client.write_packets(*next, &[auth::FAST_AUTH_SUCCEEDED]).await?;
    }
    let profile = Profile {
        user,
        capabilities: credentials.capabilities & handshake::RELAYED,
        mariadb_capabilities: credentials.mariadb_capabilities
            & worker.view().primary.greeting.mariadb_capabilities,
        encrypted: client.is_encrypted()
            && (worker.view().primary.greeting.offers_tls() || !setup.config.tls.is_explicit()),
    };
    Ok(match check_account(worker, profile, credentials.collation).await {
        Ok(Some(admitted)) => Ok(admitted),
        Ok(None) => Err(access_denied(&credentials.user, host, &proof)),
        Err(error) => {
            let user = account.map(|account| &account.name);
            info!(user, "the primary did not take a login: {error}");
            Err(error.into())
        }
    })
}

fn count_refused_login() {
    metrics::counter!("sluice_logins_refused_total").increment(1);
}

fn reject_throttled_login(host: IpAddr) -> ServerError {
    warn!(%host, "refused a login without checking it: too many failed logins from this address");
    count_refused_login();
    let message = format!("Host '{host}' is throttled by Sluice because of many failed logins");
    ServerError::new(HOST_BLOCKED, message)
}

fn access_denied(user: &[u8], host: IpAddr, proof: &[u8]) -> ServerError {
    let user = String::from_utf8_lossy(&user[..user.len().min(96)]);
    // The name stays out of the log, where a password typed in its place would be kept.
    info!(%host, "refused a login");
    count_refused_login();
    let used = if auth::is_blank(proof) { "NO" } else { "YES" };
    let message = format!("Access denied for user '{user}'@'{host}' (using password: {used})");
    ServerError::new(code::ACCESS_DENIED, message)
}

/// Has the primary accept the account, unless it did so lately and no account has changed since.
/// `None` if the account needs TLS and the client has none.
async fn check_account(
    worker: &Worker,
    profile: Profile,
    collation: u8,
) -> Result<Option<Admitted>, PoolError> {
    let cluster = worker.cluster();
    let checked = cluster.now();
    let is_current = |login: &&Arc<Login>| {
        let is_recent =
            checked.since(login.checked) < LOGIN_LIFETIME && cluster.is_watching_accounts();
        cluster.is_current(PRIMARY, login.checked) && (is_recent || cluster.primary_is_lost())
    };
    if let Some(login) =
        worker.shared.logins.cache.read().get(&(profile, collation)).filter(is_current)
    {
        return Ok(Some(Admitted { profile, login: login.clone(), confined_to: None }));
    }
    let mut connection = worker.new_connection(profile, collation).await?;
    // The server cannot refuse a plain client if Sluice's own leg is encrypted.
    if connection.link.channel.is_encrypted()
        && !profile.encrypted
        && needs_tls(&mut connection).await?
    {
        return Ok(None);
    }
    let login = Arc::new(Login {
        collation,
        timeouts: connection.defaults.timeouts,
        variables: worker.shared.intern(&connection.settings.variables),
        status: connection.first_status & super::statement::LASTING_FLAGS,
        after_reset: OnceLock::new(),
        after_change_user: OnceLock::new(),
        checked,
    });
    if connection.password_expired {
        return Ok(Some(Admitted { profile, login, confined_to: Some(connection) }));
    }
    worker.pool.give_back(connection, cluster.now());
    let mut logins = worker.shared.logins.cache.write();
    logins.retain(|_, login| checked.since(login.checked) < LOGIN_LIFETIME * 60);
    make_room(&mut logins, |login| login.checked);
    logins.insert((profile, collation), login.clone());
    Ok(Some(Admitted { profile, login, confined_to: None }))
}

/// Forgets the older half of a full map.
pub fn make_room<K, V, T: Ord>(logins: &mut HashMap<K, V>, checked: impl Fn(&V) -> T) {
    if logins.len() >= MOST_LOGINS {
        let mut times: Vec<_> = logins.values().map(&checked).collect();
        let (_, middle, _) = times.select_nth_unstable(MOST_LOGINS / 2);
        logins.retain(|_, login| checked(login) > *middle);
    }
}

async fn needs_tls(connection: &mut Connection) -> Result<bool, LinkError> {
    if connection.facts.global("require_secure_transport") == "ON" {
        return Ok(true);
    }
    let account = connection.query("SHOW CREATE USER CURRENT_USER()").await?;
    let definition =
        account.rows.first().and_then(|row| row.first()?.as_deref()).unwrap_or_default();
    let definition = String::from_utf8_lossy(definition);
    Ok(definition.contains(" REQUIRE ") && !definition.contains(" REQUIRE NONE"))
}
