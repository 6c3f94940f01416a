//! The status page: one document with no data in it, whose script asks the API.

use hyper::StatusCode;
use hyper::header::{CONTENT_SECURITY_POLICY, HeaderValue};

use super::reply::{self, POLICY, Reply};

const HTML: &str = include_str!("page/index.html");
const STYLE: &str = include_str!("page/style.css");
const SCRIPT: &str = concat!(
    include_str!("page/format.js"),
    include_str!("page/plots.js"),
    include_str!("page/views.js"),
    include_str!("page/main.js"),
);

pub fn reply(status: StatusCode) -> Reply {
    build(status).unwrap_or_else(|| {
        reply::error(StatusCode::INTERNAL_SERVER_ERROR, "the system gave no random numbers")
    })
}

fn build(status: StatusCode) -> Option<Reply> {
    let mut nonce = [0; 16];
    aws_lc_rs::rand::fill(&mut nonce).ok()?;
    let nonce = hex::encode(nonce);
    let body = HTML
        .replace("<!--style-->", &format!("<style nonce=\"{nonce}\">\n{STYLE}</style>"))
        .replace(
            "<!--script-->",
            &format!("<script type=\"module\" nonce=\"{nonce}\">\n{SCRIPT}</script>"),
        );
    // With trusted types required and none allowed, the script could not write markup if it tried.
    let policy = format!(
        "{POLICY}; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; \
         img-src data:; require-trusted-types-for 'script'; trusted-types 'none'"
    );
    let mut reply = reply::new(status, "text/html; charset=utf-8", body);
    reply.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::try_from(policy).ok()?);
    Some(reply)
}
