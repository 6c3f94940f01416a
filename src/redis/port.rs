//! What the Redis clients on one thread share.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::Access;
use crate::auth::LoginThrottle;
use crate::cluster::Cluster;
use crate::filter::{Directory, Filters};

pub struct Port {
    address: SocketAddr,
    pub(super) cluster: Arc<Cluster>,
    filters: Arc<Filters>,
    pub(super) login_throttle: Arc<LoginThrottle>,
    /// How long a client has to give the password.
    pub(super) login_patience: Duration,
    /// How long it may stop in the middle of a command, or leave its replies unread.
    pub(super) stall_patience: Duration,
    terms: RefCell<Option<Rc<Terms>>>,
}

/// What a reload or DDL can change.
pub(super) struct Terms {
    pub directory: Directory,
    pub access: Access,
}

impl Port {
    pub fn new(
        address: SocketAddr,
        cluster: Arc<Cluster>,
        filters: Arc<Filters>,
        login_throttle: Arc<LoginThrottle>,
    ) -> Self {
        Self {
            address,
            cluster,
            filters,
            login_throttle,
            login_patience: Duration::from_secs(10),
            stall_patience: Duration::from_secs(30),
            terms: RefCell::default(),
        }
    }

    /// Those in force now.
    pub(super) fn terms(&self) -> Rc<Terms> {
        let mut terms = self.terms.borrow_mut();
        terms.take_if(|terms| !terms.directory.is_current());
        let renew = || {
            // First, so that a reload from here on outdates both.
            let directory = Directory::new(self.cluster.clone(), self.filters.clone());
            let access = Access::of(self.address, self.cluster.setup().config.redis.as_ref());
            Rc::new(Terms { directory, access })
        };
        terms.get_or_insert_with(renew).clone()
    }
}
