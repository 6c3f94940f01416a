//! From a request to its reply.

use std::cell::RefCell;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use hyper::header::{ALLOW, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use tokio::task::{spawn_blocking, spawn_local};
use tokio::time::MissedTickBehavior;
use tracing::warn;

use super::access::{self, Guard, Need, Refusal};
use super::history::{self, History};
use super::prometheus::{self, Exporter};
use super::readiness::Readiness;
use super::reply::{self, Reply};
use super::status::Status;
use super::{drain, page};
use crate::config::AdminSection;
use crate::log::Seldom;
use crate::reload::Reloader;
use crate::session::Shared;

#[derive(PartialEq)]
enum Route {
    Health,
    Ready,
    Page,
    Metrics,
    Status,
    History,
    Reload,
    Drain(String),
    Resume(String),
}

impl Route {
    fn of(path: &str) -> Option<Self> {
        let decoded = |name| percent_decode_str(name).decode_utf8_lossy().into_owned();
        Some(match path.strip_prefix('/')?.split('/').collect::<Vec<_>>()[..] {
            [""] => Self::Page,
            ["healthz"] => Self::Health,
            ["readyz"] => Self::Ready,
            ["metrics"] => Self::Metrics,
            ["api", "status"] => Self::Status,
            ["api", "history"] => Self::History,
            ["api", "reload"] => Self::Reload,
            ["api", "replicas", name, "drain"] => Self::Drain(decoded(name)),
            ["api", "replicas", name, "resume"] => Self::Resume(decoded(name)),
            _ => return None,
        })
    }

    fn need(&self) -> Need {
        match self {
            Self::Health | Self::Ready => Need::Health,
            Self::Page => Need::Page,
            Self::Metrics => Need::Metrics,
            Self::Status | Self::History => Need::Read,
            Self::Reload | Self::Drain(_) | Self::Resume(_) => Need::Change,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Reloaded {
    /// The keys whose new values are not in force.
    pub needs_restart: Vec<String>,
}

pub struct Routes {
    shared: Arc<Shared>,
    reloader: Arc<Reloader>,
    /// Of the address that was bound, whatever the file says by now.
    is_loopback: bool,
    exporter: Exporter,
    history: RefCell<History>,
    warning: Seldom,
}

impl Routes {
    pub fn new(
        address: SocketAddr,
        shared: Arc<Shared>,
        reloader: Arc<Reloader>,
    ) -> io::Result<Self> {
        let (is_loopback, exporter) = (access::is_loopback(address.ip()), Exporter::install()?);
        let (history, warning) = Default::default();
        let routes = Self { shared, reloader, is_loopback, exporter, history, warning };
        if routes.check(Need::Read, &HeaderMap::new()) == Err(Refusal::Exposed) {
            routes.warn_of_exposure();
        }
        Ok(routes)
    }

    pub async fn keep_history(&self) -> Infallible {
        let mut ticks = tokio::time::interval(history::INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            ticks.tick().await;
            self.history.borrow_mut().sample(&self.shared);
        }
    }

    pub async fn answer(&self, request: &Parts) -> Reply {
        let route = Route::of(request.uri.path());
        let need = route.as_ref().map_or(Need::Read, Route::need);
        if let Err(refusal) = self.check(need, &request.headers)
            && !(route == Some(Route::Reload) && self.has_next_token(&request.headers).await)
        {
            return self.refuse(need, refusal);
        }
        let Some(route) = route else {
            return reply::error(StatusCode::NOT_FOUND, "there is nothing at this path");
        };
        let (allowed, is_allowed) = match need {
            Need::Change => ("POST", request.method == Method::POST),
            _ => ("GET, HEAD", matches!(request.method, Method::GET | Method::HEAD)),
        };
        if !is_allowed {
            let mut reply = reply::error(StatusCode::METHOD_NOT_ALLOWED, format!("use {allowed}"));
            reply.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
            return reply;
        }
        self.follow(route).await
    }

    async fn follow(&self, route: Route) -> Reply {
        const OK: StatusCode = StatusCode::OK;
        let shared = &self.shared;
        let changed = |outcome| match outcome {
            Ok(replica) => reply::json(OK, &replica),
            Err(unknown) => reply::error(StatusCode::NOT_FOUND, unknown),
        };
        match route {
            Route::Health => reply::text(OK, "ok"),
            Route::Ready => match Readiness::of(shared) {
                readiness if readiness.is_ready() => reply::text(OK, readiness),
                readiness => reply::text(StatusCode::SERVICE_UNAVAILABLE, readiness),
            },
            Route::Page => page::reply(OK),
            Route::Metrics => reply::new(OK, prometheus::FORMAT, self.exporter.render(shared)),
            Route::Status => reply::json(OK, &Status::of(shared)),
            Route::History => reply::json(OK, &*self.history.borrow()),
            Route::Reload => self.reload().await,
            Route::Drain(name) => changed(drain::drain(shared, &name).await),
            Route::Resume(name) => changed(drain::resume(shared, &name)),
        }
    }

    async fn reload(&self) -> Reply {
        let reloader = self.reloader.clone();
        // In a task of its own, so that a lost connection cannot leave it half done.
        match spawn_local(async move { reloader.reload().await }).await {
            Ok(Ok(keys)) => {
                let needs_restart = keys.into_iter().map(String::from).collect();
                reply::json(StatusCode::OK, &Reloaded { needs_restart })
            }
            Ok(Err(error)) => reply::error(StatusCode::UNPROCESSABLE_ENTITY, error),
            Err(error) => reply::error(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }

    fn check(&self, need: Need, headers: &HeaderMap) -> Result<(), Refusal> {
        let setup = self.shared.cluster.setup();
        let token = setup.config.admin.as_ref().and_then(|admin| admin.token.as_ref());
        Guard { is_loopback: self.is_loopback, token }.check(need, headers)
    }

    /// Whether the request has the token that a reload would put in force. That is the only one
    /// that `sluice reload` can know once the file has been changed.
    async fn has_next_token(&self, headers: &HeaderMap) -> bool {
        if access::bearer(headers).is_none() {
            return false;
        }
        let path = self.shared.cluster.setup().config.path.clone();
        let next = spawn_blocking(move || AdminSection::load(&path).ok()?.token.ok()?).await;
        let token = next.ok().flatten();
        let guard = Guard { is_loopback: self.is_loopback, token: token.as_ref() };
        guard.check(Need::Change, headers).is_ok()
    }

    fn refuse(&self, need: Need, refusal: Refusal) -> Reply {
        if refusal == Refusal::Exposed {
            self.warn_of_exposure();
        }
        let lacks_token = matches!(refusal, Refusal::TokenMissing | Refusal::TokenWrong);
        match need {
            // The shell asks for the token, or shows why the API refuses it.
            Need::Page if lacks_token || refusal == Refusal::Exposed => {
                page::reply(StatusCode::UNAUTHORIZED)
            }
            _ if lacks_token => reply::error(StatusCode::UNAUTHORIZED, refusal),
            _ => reply::error(StatusCode::FORBIDDEN, refusal),
        }
    }

    fn warn_of_exposure(&self) {
        if self.warning.is_due() {
            warn!("{}", Refusal::Exposed);
        }
    }
}
