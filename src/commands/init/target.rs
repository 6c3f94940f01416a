//! The URL. No error quotes any of it, since any part may be a password in the wrong place.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::config::{ServerTls, ServerTlsMode, server_address};

const FORM: &str = "expected a URL such as mysql://app@db1:3306; in a password, write @ / ? # and % \
                    as %40 %2F %3F %23 and %25, or leave it out to be asked for it";

/// MySQL's word for each mode, and the file's.
pub const TLS_MODES: [(&str, &str, ServerTlsMode); 5] = [
    ("disabled", "off", ServerTlsMode::Off),
    ("preferred", "like_client", ServerTlsMode::LikeClient),
    ("required", "required", ServerTlsMode::Required),
    ("verify_ca", "verify_ca", ServerTlsMode::VerifyCa),
    ("verify_identity", "verify_identity", ServerTlsMode::VerifyIdentity),
];

pub struct Target {
    pub address: String,
    pub user: String,
    pub password: Option<String>,
    pub tls: ServerTls,
}

impl Target {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let url = Url::parse(text).map_err(|_| FORM)?;
        // An @ after the host means that a character in the password ended the host early.
        let is_cut = url.fragment().is_some() || url[url::Position::BeforePath..].contains('@');
        if !matches!(url.scheme(), "mysql" | "mariadb") || url.username().is_empty() || is_cut {
            return Err(FORM);
        }
        let decode = |part| {
            let decoded = percent_decode_str(part).decode_utf8();
            decoded.map(String::from).map_err(|_| "the URL's user and password must be UTF-8")
        };
        Ok(Self {
            address: server_address(&url[url::Position::BeforeHost..url::Position::AfterPort])
                .ok_or(FORM)?,
            user: decode(url.username())?,
            password: url.password().map(decode).transpose()?,
            tls: tls(&url)?,
        })
    }
}

fn tls(url: &Url) -> Result<ServerTls, &'static str> {
    let mut tls = ServerTls::default();
    for (key, value) in url.query_pairs() {
        match &*key {
            "ssl-mode" => {
                let known = TLS_MODES.iter().find(|(word, ..)| value.eq_ignore_ascii_case(word));
                (_, _, tls.mode) = *known.ok_or(
                    "ssl-mode is one of DISABLED, PREFERRED, REQUIRED, VERIFY_CA and VERIFY_IDENTITY",
                )?;
            }
            // The file's paths start from its own folder, which may not be this one.
            "ssl-ca" => tls.ca = Some(std::path::absolute(&*value).map_err(|_| "ssl-ca is empty")?),
            // Another driver's way to ask for TLS must not be dropped in silence.
            _ => return Err("the only options that the URL can have are ssl-mode and ssl-ca"),
        }
    }
    if matches!(tls.mode, ServerTlsMode::VerifyCa | ServerTlsMode::VerifyIdentity)
        != tls.ca.is_some()
    {
        return Err("ssl-ca goes with an ssl-mode of VERIFY_CA or VERIFY_IDENTITY; give both");
    }
    Ok(tls)
}
