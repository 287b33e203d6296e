//! An authenticated user.

use std::{collections::BTreeMap, ops::Deref};

use sha2::{Digest, Sha256};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub name: String,
    /// Empty if there is none.
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

/// An [`Identity`] that cannot change, so that its digest is computed once however many groups it has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    identity: Identity,
    digest: [u8; 32],
}

impl User {
    pub fn new(name: String, uid: String, groups: Vec<String>, extra: BTreeMap<String, Vec<String>>) -> Self {
        let mut hash = Sha256::new();
        hash_list(&mut hash, &[&name, &uid]);
        hash_list(&mut hash, &groups);
        for (key, values) in &extra {
            hash_list(&mut hash, &[key]);
            hash_list(&mut hash, values);
        }
        Self { identity: Identity { name, uid, groups, extra }, digest: hash.finalize().into() }
    }

    /// Differs between any two identities.
    pub fn digest(&self) -> &[u8; 32] {
        &self.digest
    }
}

impl Deref for User {
    type Target = Identity;

    fn deref(&self) -> &Identity {
        &self.identity
    }
}

/// With every length, so that no text can pass for a boundary.
pub(super) fn hash_list(hash: &mut Sha256, list: &[impl AsRef<str>]) {
    hash.update(list.len().to_le_bytes());
    for text in list.iter().map(AsRef::as_ref) {
        hash.update(text.len().to_le_bytes());
        hash.update(text);
    }
}
