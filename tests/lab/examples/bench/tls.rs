//! One certificate for the servers and for Sluice, so that their handshakes are the same work.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::client::Resumption;
use rustls::crypto::aws_lc_rs;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use sluice_lab::Scratch;

use crate::Result;

pub struct Certificate {
    folder: Arc<Scratch>,
    client: Arc<ClientConfig>,
}

impl Certificate {
    pub fn generate() -> Result<Certificate> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let made = CertificateParams::new([Ipv4Addr::LOCALHOST.to_string()])?.self_signed(&key)?;
        let folder = Scratch::new();
        fs::write(folder.path().join("cert.pem"), pem("CERTIFICATE", made.der()))?;
        fs::write(folder.path().join("key.pem"), pem("PRIVATE KEY", &key.serialize_der()))?;

        let mut roots = RootCertStore::empty();
        roots.add(made.der().clone())?;
        let mut client = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        // As with most MySQL clients.
        client.resumption = Resumption::disabled();
        Ok(Certificate { folder, client: client.into() })
    }

    pub fn server_flags(&self) -> [String; 2] {
        let folder = self.folder.path().display();
        ["cert", "key"].map(|name| format!("--ssl-{name}={folder}/{name}.pem"))
    }

    pub fn sluice_section(&self) -> String {
        let folder = self.folder.path().display();
        format!("[tls]\ncert = '{folder}/cert.pem'\nkey = '{folder}/key.pem'\n")
    }

    pub fn encrypt(&self, socket: TcpStream) -> Result<StreamOwned<ClientConnection, TcpStream>> {
        let connection = ClientConnection::new(self.client.clone(), Ipv4Addr::LOCALHOST.into())?;
        Ok(StreamOwned::new(connection, socket))
    }
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}
