//! One request to the admin port that the configuration file names.

use std::error::Error;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, HOST};
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::port;
use super::reply::Failure;
use crate::config::{AdminSection, ConfigError, Secret};

const READ_PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_REPLY: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(
        "cannot reach Sluice at {0}: {1}. Is it running, and was it started with this admin.listen?"
    )]
    Unreachable(SocketAddr, Box<dyn Error + Send + Sync>),
    #[error("what answers at {0} is not the admin port of this version of Sluice")]
    Stranger(SocketAddr),
    #[error(
        "the file's [admin] token is not the one in force. To put a new one in force, run \
         sluice reload or send SIGHUP; one from the environment needs a restart"
    )]
    OtherToken,
    #[error("{0}")]
    Refused(String),
}

pub struct Client {
    address: SocketAddr,
    token: Result<Option<Secret>, ConfigError>,
}

impl Client {
    pub fn new(config: &Path) -> Result<Self, ConfigError> {
        let AdminSection { listen, token } = AdminSection::load(config)?;
        Ok(Self { address: reachable(listen), token })
    }

    /// Whether Sluice is ready, and what it says of that.
    pub fn readiness(&self) -> Result<(bool, String), ClientError> {
        let (status, body) = self.send(Method::GET, "/readyz", None)?;
        let line = String::from_utf8_lossy(&body).trim().to_owned();
        match status {
            StatusCode::OK if line.starts_with("ready") => Ok((true, line)),
            StatusCode::SERVICE_UNAVAILABLE if line.starts_with("not ready") => Ok((false, line)),
            _ => Err(ClientError::Stranger(self.address)),
        }
    }

    pub fn call<T: DeserializeOwned>(&self, method: Method, path: &str) -> Result<T, ClientError> {
        let token = self.token.as_ref().ok().and_then(Option::as_ref);
        let (status, body) = self.send(method, path, token)?;
        let stranger = |_| ClientError::Stranger(self.address);
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(stranger);
        }
        let Failure { error } = serde_json::from_slice(&body).map_err(stranger)?;
        Err(match (status, &self.token) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, Err(unread)) => {
                unread.clone().into()
            }
            // With 403, Sluice has no token yet and would advise adding the one that the file has.
            (StatusCode::UNAUTHORIZED, _) | (StatusCode::FORBIDDEN, Ok(Some(_))) => {
                ClientError::OtherToken
            }
            _ => ClientError::Refused(error),
        })
    }

    fn send(
        &self,
        method: Method,
        path: &str,
        token: Option<&Secret>,
    ) -> Result<(StatusCode, Bytes), ClientError> {
        let patience = if method == Method::GET { READ_PATIENCE } else { port::PATIENCE };
        let mut request =
            Request::builder().method(method).uri(path).header(HOST, self.address.to_string());
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, [b"Bearer ", token.expose()].concat());
        }
        let exchange = async {
            let socket = TokioIo::new(TcpStream::connect(self.address).await?);
            let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await?;
            tokio::spawn(connection);
            let reply = sender.send_request(request.body(Empty::<Bytes>::new())?).await?;
            let (head, body) = reply.into_parts();
            Ok((head.status, Limited::new(body, LONGEST_REPLY).collect().await?.to_bytes()))
        };
        let run = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let outcome = runtime.block_on(async { timeout(patience, exchange).await });
            outcome.map_err(|_| format!("no answer in {patience:?}"))?
        };
        run().map_err(|error| ClientError::Unreachable(self.address, error))
    }
}

/// A port that listens on every address is reached on loopback.
pub fn reachable(listen: SocketAddr) -> SocketAddr {
    match listen.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, listen.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, listen.port()).into(),
        _ => listen,
    }
}
