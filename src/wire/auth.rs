//! Password checks: proving a password to a server, and checking a client's proof.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::rsa::{OAEP_SHA1_MGF1SHA1, OaepPublicEncryptingKey, PublicEncryptingKey};
use mysql_common::scramble::{scramble_native, scramble_sha256};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;

use super::handshake::Nonce;
use super::packet::{Malformed, Reader, put_terminated};

/// Tells a `caching_sha2_password` client that its proof was enough.
pub const FAST_AUTH_SUCCEEDED: [u8; 2] = [1, 3];
const FULL_AUTH_NEEDED: [u8; 2] = [1, 4];
const SEND_PUBLIC_KEY: u8 = 2;
/// The older plugin, which MySQL also picks at random to hide that an account does not exist.
const SHA256: &[u8] = b"sha256_password";
const SHA256_SEND_PUBLIC_KEY: u8 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Plugin {
    Native,
    CachingSha2,
}

impl Plugin {
    pub fn named(name: &[u8]) -> Option<Self> {
        [Self::Native, Self::CachingSha2].into_iter().find(|plugin| plugin.name() == name)
    }

    pub fn name(self) -> &'static [u8] {
        match self {
            Self::Native => b"mysql_native_password",
            Self::CachingSha2 => b"caching_sha2_password",
        }
    }

    pub fn proof(self, nonce: &Nonce, password: &[u8]) -> Vec<u8> {
        match self {
            Self::Native => scramble_native(nonce, password).map(Vec::from),
            Self::CachingSha2 => scramble_sha256(nonce, password).map(Vec::from),
        }
        .unwrap_or_default()
    }

    pub fn verify(self, nonce: &Nonce, password: &[u8], proof: &[u8]) -> bool {
        let proof = if is_blank(proof) { &[] } else { proof };
        verify_slices_are_equal(&self.proof(nonce, password), proof).is_ok()
    }

    /// Asks a client to start again with this plugin.
    pub fn switch_request(self, nonce: &Nonce) -> Vec<u8> {
        let mut out = vec![0xfe];
        put_terminated(&mut out, self.name());
        put_terminated(&mut out, nonce);
        out
    }
}

/// Clients send either nothing or one NUL for an empty password.
pub fn is_blank(proof: &[u8]) -> bool {
    matches!(proof, [] | [0])
}

/// Printable, as a server's is, since some clients read it as a string.
pub fn nonce_from(random: Nonce) -> Nonce {
    random.map(|byte| b'%' + byte % 90)
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum AuthError {
    #[error(
        "the account uses the plugin {0:?}; Sluice supports caching_sha2_password, sha256_password and mysql_native_password"
    )]
    Plugin(String),
    #[error("the password cannot be encrypted with the server's public key")]
    PublicKey,
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

/// Sluice's side of a login to a server.
pub struct Prover<'a> {
    pub plugin: Plugin,
    pub nonce: Nonce,
    pub password: &'a [u8],
    pub encrypted: bool,
}

impl Prover<'_> {
    pub fn proof(&self) -> Vec<u8> {
        self.plugin.proof(&self.nonce, self.password)
    }

    /// What to send, if anything, in answer to a packet that is neither an OK nor an error.
    pub fn answer(&mut self, challenge: &[u8]) -> Result<Option<Vec<u8>>, AuthError> {
        match challenge {
            [0xfe, switch @ ..] => {
                let mut reader = Reader(switch);
                let name = reader.terminated();
                if name == SHA256 {
                    // From here on it goes as a full `caching_sha2_password` exchange does.
                    self.plugin = Plugin::CachingSha2;
                    self.nonce = *reader.0.first_chunk().ok_or(Malformed)?;
                    let in_clear = self.encrypted || self.password.is_empty();
                    return Ok(Some(if in_clear {
                        [self.password, &[0]].concat()
                    } else {
                        vec![SHA256_SEND_PUBLIC_KEY]
                    }));
                }
                self.plugin = Plugin::named(name)
                    .ok_or_else(|| AuthError::Plugin(String::from_utf8_lossy(name).into()))?;
                self.nonce = *reader.0.first_chunk().ok_or(Malformed)?;
                Ok(Some(self.proof()))
            }
            _ if self.plugin != Plugin::CachingSha2 => Err(Malformed.into()),
            _ if challenge == FAST_AUTH_SUCCEEDED => Ok(None),
            _ if challenge == FULL_AUTH_NEEDED && self.encrypted => {
                Ok(Some([self.password, &[0]].concat()))
            }
            _ if challenge == FULL_AUTH_NEEDED => Ok(Some(vec![SEND_PUBLIC_KEY])),
            [1, pem @ ..] => self.encrypt(pem).map(Some).ok_or(AuthError::PublicKey),
            _ => Err(Malformed.into()),
        }
    }

    fn encrypt(&self, pem: &[u8]) -> Option<Vec<u8>> {
        let der = SubjectPublicKeyInfoDer::from_pem_slice(pem).ok()?;
        let key = OaepPublicEncryptingKey::new(PublicEncryptingKey::from_der(&der).ok()?).ok()?;
        let password = self.password.iter().chain(&[0]);
        let masked: Vec<u8> = password.zip(self.nonce.iter().cycle()).map(|(a, b)| a ^ b).collect();
        let mut room = vec![0; key.ciphertext_size()];
        Some(key.encrypt(&OAEP_SHA1_MGF1SHA1, &masked, &mut room, None).ok()?.to_vec())
    }
}
