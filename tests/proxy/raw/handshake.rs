//! Logging in, with a choice of capabilities, plugin and TLS.

use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::rsa::{OAEP_SHA1_MGF1SHA1, OaepPublicEncryptingKey, PublicEncryptingKey};
use mysql_common::io::ParseBuf;
use mysql_common::scramble::{scramble_native, scramble_sha256};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, SignatureScheme, StreamOwned};
use sluice_lab::{APP, SCHEMA};

use super::reply::Reply;
use super::{Caps, Client, com};

pub const NATIVE: &str = "mysql_native_password";
pub const SHA2: &str = "caching_sha2_password";
/// What current drivers send. MariaDB does not know it, and takes its own default.
const UTF8MB4_0900_AI_CI: u8 = 255;

#[derive(Debug, Clone, Copy)]
pub struct Login {
    pub user: &'static str,
    pub password: &'static str,
    /// Empty for none.
    pub schema: &'static str,
    /// Those that the other side does not offer are left out, except TLS and compression.
    pub caps: Caps,
    /// MariaDB's own, which MySQL ignores.
    pub mariadb_caps: u32,
    pub collation: u8,
    /// By default, the one that the greeting names.
    pub plugin: Option<&'static str>,
}

impl Login {
    pub fn app() -> Login {
        Login::of(APP.user, APP.password)
    }

    pub fn of(user: &'static str, password: &'static str) -> Login {
        let caps = Caps::CLIENT_LONG_FLAG
            | Caps::CLIENT_PROTOCOL_41
            | Caps::CLIENT_TRANSACTIONS
            | Caps::CLIENT_SECURE_CONNECTION
            | Caps::CLIENT_PLUGIN_AUTH
            | Caps::CLIENT_CONNECT_WITH_DB
            | Caps::CLIENT_MULTI_STATEMENTS
            | Caps::CLIENT_MULTI_RESULTS
            | Caps::CLIENT_PS_MULTI_RESULTS;
        let collation = UTF8MB4_0900_AI_CI;
        Login { user, password, schema: SCHEMA, caps, mariadb_caps: 0, collation, plugin: None }
    }

    pub fn with(self, caps: Caps) -> Login {
        Login { caps: self.caps | caps, ..self }
    }

    pub fn without(self, caps: Caps) -> Login {
        Login { caps: self.caps - caps, ..self }
    }

    pub fn schema(self, schema: &'static str) -> Login {
        Login { schema, ..self }
    }

    pub fn tls(self) -> Login {
        self.with(Caps::CLIENT_SSL)
    }

    #[track_caller]
    pub fn connect(self, port: u16) -> Client {
        let (client, reply) = self.attempt(port);
        assert!(!reply.failed(), "{} cannot log in: {reply}", self.user);
        client
    }

    /// `ok 0`, or the error.
    pub fn outcome(self, port: u16) -> String {
        self.attempt(port).1.text
    }

    pub fn attempt(self, port: u16) -> (Client, Reply) {
        let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let mut client = Client {
            stream: Box::new(socket.try_clone().unwrap()),
            sequence: 0,
            nonce: Vec::new(),
            transcript: None,
            id: 0,
            version: String::new(),
            offered: Caps::empty(),
            offered_by_mariadb: 0,
            caps: Caps::empty(),
            certificate: None,
        };
        let greeting = client.packet();
        let Some([10, greeting @ ..]) = greeting.as_deref() else {
            return (client, Reply::of_login(greeting));
        };
        let default_plugin = client.accept_greeting(greeting);
        let plugin = self.plugin.unwrap_or(&default_plugin);
        client.caps = self.caps & (client.offered | Caps::CLIENT_SSL | Caps::CLIENT_COMPRESS);
        client.caps.set(Caps::CLIENT_CONNECT_WITH_DB, !self.schema.is_empty());

        let mut answer = [client.caps.bits().to_le_bytes(), (1u32 << 30).to_le_bytes()].concat();
        answer.push(self.collation);
        answer.resize(28, 0);
        answer.extend((self.mariadb_caps & client.offered_by_mariadb).to_le_bytes());
        if client.caps.contains(Caps::CLIENT_SSL) {
            client.write(&answer);
            let mut tls = tls_connection();
            tls.complete_io(&mut socket).expect("the TLS handshake failed");
            client.certificate = Some(tls.peer_certificates().unwrap()[0].to_vec());
            client.stream = Box::new(StreamOwned::new(tls, socket));
        }
        answer.extend(self.name_and_proof(plugin, &client.nonce));
        if !self.schema.is_empty() {
            answer.extend(terminated(self.schema));
        }
        if client.caps.contains(Caps::CLIENT_PLUGIN_AUTH) {
            answer.extend(terminated(plugin));
        }
        client.write(&answer);
        let reply = client.authenticate(self);
        (client, reply)
    }

    fn proof(&self, plugin: &str, nonce: &[u8]) -> Vec<u8> {
        let password = self.password.as_bytes();
        match plugin {
            NATIVE => scramble_native(nonce, password).map(Vec::from).unwrap_or_default(),
            SHA2 => scramble_sha256(nonce, password).map(Vec::from).unwrap_or_default(),
            _ => Vec::new(),
        }
    }

    fn name_and_proof(&self, plugin: &str, nonce: &[u8]) -> Vec<u8> {
        let proof = self.proof(plugin, nonce);
        [terminated(self.user), vec![proof.len() as u8], proof].concat()
    }
}

impl Client {
    pub fn change_user(&mut self, login: Login) -> Reply {
        self.send_change_user(login);
        self.authenticate(login)
    }

    /// Gives no proof until the other side asks for one, as libmysqlclient does.
    pub fn change_user_without_proof(&mut self, login: Login) -> Reply {
        self.send_change_user(Login { password: "", ..login });
        self.authenticate(login)
    }

    fn send_change_user(&mut self, login: Login) {
        let plugin = login.plugin.unwrap_or(NATIVE);
        let parts = [
            vec![com::CHANGE_USER],
            login.name_and_proof(plugin, &self.nonce),
            terminated(login.schema),
            vec![login.collation, 0],
            terminated(plugin),
        ];
        self.send(&parts.concat());
    }

    /// Returns the plugin that it names.
    fn accept_greeting(&mut self, greeting: &[u8]) -> String {
        let mut fields = ParseBuf(greeting);
        self.version = String::from_utf8_lossy(fields.eat_null_str()).into();
        self.id = fields.eat_u32_le();
        self.nonce = fields.eat(9)[..8].to_vec();
        let (low, _, high) = (fields.eat_u16_le(), fields.eat(3), fields.eat_u16_le());
        self.offered = Caps::from_bits_retain(u32::from(high) << 16 | u32::from(low));
        fields.skip(7);
        self.offered_by_mariadb = fields.eat_u32_le();
        self.nonce.extend(&fields.eat(13)[..12]);
        String::from_utf8_lossy(fields.eat_null_str()).into()
    }

    fn authenticate(&mut self, login: Login) -> Reply {
        loop {
            let packet = self.packet();
            match packet.as_deref() {
                Some([0xfe, switch @ ..]) => {
                    let mut fields = ParseBuf(switch);
                    let plugin = String::from_utf8_lossy(fields.eat_null_str());
                    self.nonce = fields.eat(20).to_vec();
                    self.write(&login.proof(&plugin, &self.nonce));
                }
                // caching_sha2_password: the proof was enough, or it was not, or here is the key.
                Some([1, 3]) => {}
                Some([1, 4]) if self.certificate.is_some() => {
                    self.write(&terminated(login.password))
                }
                Some([1, 4]) => self.write(&[2]),
                Some([1, key @ ..]) => self.write(&encrypt(login.password, &self.nonce, key)),
                _ => return Reply::of_login(packet),
            }
        }
    }
}

fn terminated(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0]].concat()
}

fn encrypt(password: &str, nonce: &[u8], pem: &[u8]) -> Vec<u8> {
    let der = SubjectPublicKeyInfoDer::from_pem_slice(pem).unwrap();
    let key = OaepPublicEncryptingKey::new(PublicEncryptingKey::from_der(&der).unwrap()).unwrap();
    let masked: Vec<u8> =
        terminated(password).iter().zip(nonce.iter().cycle()).map(|(a, b)| a ^ b).collect();
    let mut room = vec![0; key.ciphertext_size()];
    key.encrypt(&OAEP_SHA1_MGF1SHA1, &masked, &mut room, None).unwrap().to_vec()
}

fn tls_connection() -> ClientConnection {
    let config = ClientConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(AnyCertificate))
        .with_no_client_auth();
    ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap()
}

/// Tests look at [`Client::certificate`] themselves.
#[derive(Debug)]
struct AnyCertificate;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        default_provider().signature_verification_algorithms.supported_schemes()
    }
}
