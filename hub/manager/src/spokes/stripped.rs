//! Puts back the enrollment record of a Spoke that lost it, as one does under `kubectl replace`.
//!
//! Otherwise that everyday command would lock a cluster out. Revoking is done by `spec.join.generation`.

use std::collections::HashMap;

use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use spokewire_api::{
    Spoke,
    enrollment::{ANNOTATION, Enrollment},
};

use crate::{
    Context,
    failure::{Failure, Stage},
};

/// By name: each Spoke's UID, and the record that it lost.
#[derive(Default)]
pub struct Stripped(Mutex<HashMap<String, (Option<String>, Enrollment)>>);

impl Stripped {
    pub fn notice(&self, name: &str, old: Option<&Spoke>, new: Option<&Spoke>) {
        let mut lost = self.0.lock();
        let same_spoke = new.filter(|new| old.is_some_and(|old| old.metadata.uid == new.metadata.uid));
        if same_spoke.is_none_or(|new| new.annotations().contains_key(ANNOTATION)) {
            lost.remove(name);
        } else if let Some((old, record)) = old.and_then(|old| Some((old, Enrollment::of(old)?))) {
            lost.insert(name.to_owned(), (old.uid(), record));
        }
    }

    /// Says whether there was a record to put back. The Spoke's watch then reports what became of it.
    pub async fn restore(&self, context: &Context, name: &str) -> Result<bool, Failure> {
        let Some((uid, record)) = self.0.lock().get(name).cloned() else { return Ok(false) };
        let api = Api::<Spoke>::all(context.client.clone());
        let restore = async {
            let stripped =
                |spoke: &Spoke| spoke.uid() == uid && !spoke.annotations().contains_key(ANNOTATION);
            if let Some(spoke) = api.get_opt(name).await?.filter(stripped) {
                record.store(&api, &spoke).await?;
                tracing::warn!(
                    spoke = name,
                    "the annotation {ANNOTATION} had been removed, and was restored"
                );
            }
            Ok(true)
        };
        restore.await.map_err(Stage::JoinToken.cannot(format!("restore the enrollment of the Spoke {name}")))
    }
}
