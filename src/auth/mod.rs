//! Limits on password guessing: by client address, and by the primary's account lockout.

mod lockout;
mod lockout_policy;
mod throttle;

use std::time::Duration;

pub use lockout::{AccountLockout, PasswordCheck};
pub use throttle::LoginThrottle;

/// For the logins to the primary that this module makes.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(3);
