//! rustls set-up for both legs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::config::{ClientTls, Identity, ServerTls, ServerTlsMode};

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("{}: wanted {wanted} in PEM form", path.display())]
    Pem { path: PathBuf, wanted: &'static str },
    #[error("{}: {source}", path.display())]
    Unusable { path: PathBuf, source: rustls::Error },
    #[error("cannot generate a certificate: {0}")]
    Generate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    SetUp(#[from] rustls::Error),
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::aws_lc_rs::default_provider())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, pem::Error>>)
        .ok()
        .filter(|chain| !chain.is_empty())
        .ok_or_else(|| TlsError::Pem { path: path.into(), wanted: "a certificate" })
}

/// Loads a certificate and its key into a config.
fn with_identity<T>(
    identity: &Identity,
    build: impl FnOnce(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) -> Result<T, rustls::Error>,
) -> Result<T, TlsError> {
    // The parser's own error is left out, as it can quote the key.
    let key = PrivateKeyDer::from_pem_file(&identity.key).map_err(|_| TlsError::Pem {
        path: identity.key.clone(),
        wanted: "an unencrypted private key",
    })?;
    build(certificates(&identity.cert)?, key)
        .map_err(|source| TlsError::Unusable { path: identity.cert.clone(), source })
}

/// The clients' leg.
pub fn acceptor(config: &ClientTls) -> Result<TlsAcceptor, TlsError> {
    let builder = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth();
    let mut tls = match &config.identity {
        Some(identity) => {
            with_identity(identity, |chain, key| builder.with_single_cert(chain, key))?
        }
        None => {
            // Each login has a signature made and checked, which takes several times as long on
            // rcgen's default curve, P-384.
            let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
            let certificate = CertificateParams::new(["sluice".to_owned()])?.self_signed(&key)?;
            let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
            builder.with_single_cert(vec![certificate.into()], key)?
        }
    };
    // Few MySQL clients resume sessions, and some stall on a ticket that they did not expect.
    tls.send_tls13_tickets = 0;
    Ok(Arc::new(tls).into())
}

/// The servers' leg.
#[derive(Clone)]
pub struct Connector {
    mode: ServerTlsMode,
    pub(super) tls: TlsConnector,
}

impl Connector {
    pub fn new(config: &ServerTls) -> Result<Self, TlsError> {
        let mut roots = None;
        if let Some(path) = &config.ca {
            let store = roots.insert(RootCertStore::empty());
            for certificate in certificates(path)? {
                (store.add(certificate))
                    .map_err(|source| TlsError::Unusable { path: path.clone(), source })?;
            }
        }
        let verifier = Verifier {
            roots,
            checks_name: config.mode == ServerTlsMode::VerifyIdentity,
            algorithms: provider().signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let tls = match &config.identity {
            Some(identity) => {
                with_identity(identity, |chain, key| builder.with_client_auth_cert(chain, key))?
            }
            None => builder.with_no_client_auth(),
        };
        Ok(Self { mode: config.mode, tls: Arc::new(tls).into() })
    }

    pub fn is_required(&self) -> bool {
        !matches!(self.mode, ServerTlsMode::Off | ServerTlsMode::LikeClient)
    }

    /// Whether to encrypt the server leg of a client whose own leg is, or is not, encrypted.
    pub fn encrypts(&self, client_encrypted: bool) -> bool {
        self.is_required() || (self.mode == ServerTlsMode::LikeClient && client_encrypted)
    }
}

/// Checks as much of a server's certificate as the mode asks for, like MySQL's `--ssl-mode`.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            )?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.if_verifying(|| {
            crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
        })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.if_verifying(|| {
            crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
        })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// A signature by an unchecked certificate proves nothing, and checking it would refuse the
    /// X.509 version 1 certificates that many servers have.
    fn if_verifying(
        &self,
        verify: impl FnOnce() -> Result<HandshakeSignatureValid, rustls::Error>,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.roots.is_some() { verify() } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}
