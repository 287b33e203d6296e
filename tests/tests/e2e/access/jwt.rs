//! Signs tokens, with no use of the library that the hub verifies them with.

use std::time::SystemTime;

use aws_lc_rs::{
    rand::SystemRandom,
    rsa::KeySize,
    signature::{self, EcdsaKeyPair, KeyPair, RsaKeyPair},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use serde_json::{Value, json};

pub enum Key {
    Rsa(RsaKeyPair),
    P256(EcdsaKeyPair),
    P384(EcdsaKeyPair),
}

/// In seconds since the epoch.
pub fn from_now(seconds: i64) -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().cast_signed() + seconds
}

pub fn unsigned(header: &Value, claims: &Value) -> String {
    format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(claims.to_string()))
}

pub fn claims_of(token: &str) -> Value {
    serde_json::from_slice(&BASE64.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap()
}

impl Key {
    pub fn rsa() -> Self {
        Self::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap())
    }

    pub fn p256() -> Self {
        Self::P256(EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap())
    }

    pub fn p384() -> Self {
        Self::P384(EcdsaKeyPair::generate(&signature::ECDSA_P384_SHA384_FIXED_SIGNING).unwrap())
    }

    pub fn p256_from_pem(pem: &str) -> Self {
        let der = rcgen::KeyPair::from_pem(pem).unwrap().serialize_der();
        Self::P256(EcdsaKeyPair::from_pkcs8(&signature::ECDSA_P256_SHA256_FIXED_SIGNING, &der).unwrap())
    }

    /// Its public half, with no id.
    pub fn jwk(&self) -> Value {
        let on_curve = |curve, key: &EcdsaKeyPair| {
            let point = &key.public_key().as_ref()[1..];
            let (x, y) = point.split_at(point.len() / 2);
            json!({"kty": "EC", "crv": curve, "x": BASE64.encode(x), "y": BASE64.encode(y)})
        };
        match self {
            Self::Rsa(key) => json!({
                "kty": "RSA",
                "n": BASE64.encode(key.public_key().modulus().big_endian_without_leading_zero()),
                "e": BASE64.encode(key.public_key().exponent().big_endian_without_leading_zero()),
            }),
            Self::P256(key) => on_curve("P-256", key),
            Self::P384(key) => on_curve("P-384", key),
        }
    }

    pub fn sign(&self, header: &Value, claims: &Value) -> String {
        let (text, random) = (unsigned(header, claims), SystemRandom::new());
        let signature = match self {
            Self::P256(key) | Self::P384(key) => {
                key.sign(&random, text.as_bytes()).unwrap().as_ref().to_vec()
            }
            Self::Rsa(key) => {
                let padding = match header["alg"].as_str().unwrap() {
                    "RS256" => &signature::RSA_PKCS1_SHA256,
                    "RS512" => &signature::RSA_PKCS1_SHA512,
                    "PS384" => &signature::RSA_PSS_SHA384,
                    other => panic!("no padding is known for {other}"),
                };
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(padding, &random, text.as_bytes(), &mut signature).unwrap();
                signature
            }
        };
        format!("{text}.{}", BASE64.encode(signature))
    }
}
