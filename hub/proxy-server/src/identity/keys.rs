//! A JSON Web Key Set.

use jsonwebtoken::{
    DecodingKey, Validation,
    errors::{Error, ErrorKind},
    jwk::{AlgorithmParameters, Jwk},
};
use serde::{Deserialize, de::DeserializeOwned};

/// Each may cost a signature check, and a spoke chooses its own.
const MAX_KEYS: usize = 32;

pub struct KeySet(Vec<(Jwk, DecodingKey)>);

impl KeySet {
    /// Leaves out keys that are not RSA or ECDSA public keys.
    pub fn parse(json: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<serde_json::Value>,
        }
        let usable = serde_json::from_slice::<Document>(json).ok()?.keys.into_iter().filter_map(|key| {
            let jwk: Jwk = serde_json::from_value(key).ok()?;
            let is_public =
                matches!(jwk.algorithm, AlgorithmParameters::RSA(_) | AlgorithmParameters::EllipticCurve(_));
            DecodingKey::from_jwk(&jwk).ok().filter(|_| is_public).map(|key| (jwk, key))
        });
        Some(Self(usable.take(MAX_KEYS).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().any(|(own, _)| other.0.iter().any(|(theirs, _)| own.algorithm == theirs.algorithm))
    }

    /// Tries each key, or those with the given id. `InvalidSignature` means that none of them signed it.
    pub fn decode<T: DeserializeOwned>(
        &self,
        token: &str,
        id: Option<&str>,
        validation: &Validation,
    ) -> Result<T, Error> {
        let fits = |(jwk, key): &&(Jwk, DecodingKey)| {
            validation.algorithms.iter().all(|algorithm| key.family().algorithms().contains(algorithm))
                && id.zip(jwk.common.key_id.as_deref()).is_none_or(|(wanted, own)| wanted == own)
        };
        let mut attempts =
            self.0.iter().filter(fits).map(|(_, key)| jsonwebtoken::decode(token, key, validation));
        let signed = attempts.find(|attempt| {
            !attempt.as_ref().is_err_and(|error| *error.kind() == ErrorKind::InvalidSignature)
        });
        signed.unwrap_or(Err(ErrorKind::InvalidSignature.into())).map(|data| data.claims)
    }
}
