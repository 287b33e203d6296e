//! Callers who show a client certificate of the hub cluster.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use spokewire_runtime::{
    review::User,
    tls::{self, Roots},
};
use tokio::{sync::watch, time::Instant};

/// A connection can outlive its certificate, or the CA that signed it.
const RECHECK: Duration = Duration::from_secs(5);

type Verdict = Result<Arc<User>, String>;

/// A chain whose key the caller has proved to hold.
pub struct Certificate {
    chain: Vec<CertificateDer<'static>>,
    checked: Mutex<Option<(Instant, Verdict)>>,
}

impl Certificate {
    pub fn of(chain: &[CertificateDer<'static>]) -> Option<Self> {
        (!chain.is_empty()).then(|| Self { chain: chain.to_vec(), checked: Mutex::default() })
    }

    pub fn user(&self, roots: &watch::Receiver<Roots>) -> Verdict {
        let mut checked = self.checked.lock();
        checked.take_if(|(at, _)| at.elapsed() >= RECHECK);
        let check = || {
            roots.borrow().verify_client(&self.chain).map_err(|error| error.to_string())?;
            user_of(&self.chain).map(Arc::new)
        };
        checked.get_or_insert_with(|| (Instant::now(), check())).1.clone()
    }
}

/// Whom a verified chain names, as an API server reads it.
pub fn user_of(chain: &[CertificateDer<'_>]) -> Result<User, String> {
    let subject = tls::subject(chain.first().ok_or("there is none")?).map_err(|error| error.to_string())?;
    if subject.common_name.is_empty() {
        return Err("it has no common name".to_owned());
    }
    let groups = subject.organizations.into_iter().chain(["system:authenticated".to_owned()]).collect();
    Ok(User::new(subject.common_name, String::new(), groups, BTreeMap::new()))
}
