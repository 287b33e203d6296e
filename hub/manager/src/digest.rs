use sha2::{Digest, Sha256};

/// SHA-256 of the value's JSON, in hexadecimal.
pub fn digest(value: &impl serde::Serialize) -> String {
    let mut value = serde_json::to_value(value).unwrap_or_default();
    value.sort_all_objects();
    hex::encode(Sha256::digest(value.to_string()))
}
