use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeySize, OAEP_SHA1_MGF1SHA1, OaepPrivateDecryptingKey, PrivateDecryptingKey};

use super::*;
use crate::wire::auth::Plugin::{CachingSha2, Native};
use crate::wire::auth::{self, AuthError, Plugin, Prover};

fn prover(plugin: Plugin, encrypted: bool) -> Prover<'static> {
    Prover { plugin, nonce: NONCE, password: b"secret", encrypted }
}

#[test]
fn proofs_are_those_of_the_protocol() {
    let proof = |plugin| hex::encode(prover(plugin, false).proof());
    assert_eq!(proof(Native), "8817c50fa779daef010ee7577825b0847df9842e");
    assert_eq!(
        proof(CachingSha2),
        "c76e2898612a4cf042c77fa8c4702c4c64c0c2c557c53c4d75595aaa6abae809"
    );
}

#[test]
fn only_the_whole_proof_for_this_nonce_and_password_passes() {
    for plugin in [Native, CachingSha2] {
        let proof = plugin.proof(&NONCE, b"secret");
        assert!(plugin.verify(&NONCE, b"secret", &proof));
        assert!(!plugin.verify(&NONCE, b"Secret", &proof));
        assert!(!plugin.verify(&[b'x'; 20], b"secret", &proof));
        assert!(!plugin.verify(&NONCE, b"secret", &[0]));
        assert!((0..proof.len()).all(|cut| !plugin.verify(&NONCE, b"secret", &proof[..cut])));
        assert!(plugin.verify(&NONCE, b"", &[]) && plugin.verify(&NONCE, b"", &[0]));
        assert!(!plugin.verify(&NONCE, b"", &proof));
    }
}

#[test]
fn nonces_are_printable() {
    assert!((0..=255).all(|byte| auth::nonce_from([byte; 20])[0].is_ascii_graphic()));
}

#[test]
fn a_switch_changes_the_plugin_and_the_nonce() {
    let nonce = [b'x'; 20];
    let request = Native.switch_request(&nonce);
    let answer = |request| prover(CachingSha2, false).answer(request);
    assert_eq!(answer(&request), Ok(Some(Native.proof(&nonce, b"secret"))));
    assert_eq!(answer(&request[..request.len() - 2]), Err(Malformed.into()));
    let unsupported = AuthError::Plugin("mysql_clear_password".into());
    assert_eq!(answer(b"\xfemysql_clear_password\0"), Err(unsupported));
}

#[test]
fn the_password_itself_is_sent_only_over_tls() {
    assert_eq!(prover(CachingSha2, false).answer(&[1, 3]), Ok(None));
    assert_eq!(prover(CachingSha2, true).answer(&[1, 4]), Ok(Some(b"secret\0".into())));
    assert_eq!(prover(CachingSha2, false).answer(&[1, 4]), Ok(Some(vec![2])));
    assert_eq!(prover(Native, true).answer(&[1, 4]), Err(Malformed.into()));
    assert_eq!(prover(CachingSha2, false).answer(b"\x01not a key"), Err(AuthError::PublicKey));
}

fn base64(bytes: &[u8]) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let (groups, rest) = bytes.as_chunks();
    assert!(rest.is_empty(), "a 2048-bit key needs no padding");
    let bits = groups.iter().map(|&[a, b, c]| u32::from_be_bytes([0, a, b, c]) as usize);
    bits.flat_map(|bits| [18, 12, 6, 0].map(|shift| DIGITS[bits >> shift & 63] as char)).collect()
}

#[test]
fn without_tls_the_password_is_masked_and_encrypted_with_the_servers_key() {
    let key = PrivateDecryptingKey::generate(KeySize::Rsa2048).unwrap();
    let public = base64(key.public_key().as_der().unwrap().as_ref());
    let challenge = format!("\x01-----BEGIN PUBLIC KEY-----\n{public}\n-----END PUBLIC KEY-----\n");
    let password = b"longer than the nonce that masks it";
    let mut prover = Prover { password, ..prover(CachingSha2, false) };
    let sent = prover.answer(challenge.as_bytes()).unwrap().unwrap();

    let (key, mut room) = (OaepPrivateDecryptingKey::new(key).unwrap(), [0; 256]);
    let masked = key.decrypt(&OAEP_SHA1_MGF1SHA1, &sent, &mut room, None).unwrap();
    let plain: Vec<u8> = masked.iter().zip(NONCE.iter().cycle()).map(|(a, b)| a ^ b).collect();
    assert_eq!(plain, [&password[..], &[0]].concat());
}
