//! `[tls]` and `[server_tls]`.

use std::fs;
use std::path::PathBuf;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::document::{Table, Value};
use super::error::Result;
use super::model::{ClientTls, Identity, ServerTls, ServerTlsMode};

const MODES: &[(&str, ServerTlsMode)] = &[
    ("off", ServerTlsMode::Off),
    ("like_client", ServerTlsMode::LikeClient),
    ("required", ServerTlsMode::Required),
    ("verify_ca", ServerTlsMode::VerifyCa),
    ("verify_identity", ServerTlsMode::VerifyIdentity),
];

pub(super) fn client(root: &Table) -> Result<ClientTls> {
    let Some(table) = root.section("tls")? else { return Ok(ClientTls::default()) };
    let required = table.optional("required", Value::boolean)?.unwrap_or(false);
    Ok(ClientTls { identity: identity(&table)?, required })
}

pub(super) fn server(root: &Table) -> Result<ServerTls> {
    let Some(table) = root.section("server_tls")? else { return Ok(ServerTls::default()) };
    let mode = table.optional("mode", |value| value.choice(MODES))?.unwrap_or_default();
    let ca = if matches!(mode, ServerTlsMode::VerifyCa | ServerTlsMode::VerifyIdentity) {
        Some(certificate(&table.required("ca", r#""ca.pem""#)?)?)
    } else if let Some(ca) = table.get("ca") {
        return Err(
            ca.error(r#"nothing is verified unless mode is "verify_ca" or "verify_identity""#)
        );
    } else {
        None
    };
    if let (ServerTlsMode::Off, Some(cert)) = (mode, table.get("cert")) {
        return Err(cert.error(r#"a certificate is of no use while mode is "off""#));
    }
    Ok(ServerTls { mode, ca, identity: identity(&table)? })
}

fn identity(table: &Table) -> Result<Option<Identity>> {
    if table.get("cert").is_none() && table.get("key").is_none() {
        return Ok(None);
    }
    let cert = table.required("cert", r#""cert.pem""#)?;
    let key = table.required("key", r#""key.pem""#)?;
    Ok(Some(Identity {
        cert: certificate(&cert)?,
        key: pem_file::<PrivateKeyDer>(&key, "an unencrypted private key")?,
    }))
}

fn certificate(value: &Value) -> Result<PathBuf> {
    pem_file::<CertificateDer>(value, "a certificate")
}

fn pem_file<T: PemObject>(value: &Value, wanted: &str) -> Result<PathBuf> {
    let path = value.path()?;
    let shown = path.display();
    let pem =
        fs::read(&path).map_err(|error| value.error(format!("cannot read {shown}: {error}")))?;
    T::from_pem_slice(&pem)
        .map_err(|_| value.expected(format!("{wanted} in PEM form in {shown}")))?;
    Ok(path)
}
