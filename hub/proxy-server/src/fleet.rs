//! The fleet's settings, as the manager last accepted them.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use spokewire_api::{
    fleet::{CONFIG_MAP, FleetSettings},
    settings::Merged,
};
use spokewire_proto::v1::{self, HubAccess, SettingsVersion, TlsProfile};
use spokewire_runtime::{tls::Profile, watch as kube_watch};
use tokio::sync::watch;

use crate::directory::Record;

#[derive(Default, PartialEq)]
pub struct Fleet {
    pub settings: FleetSettings,
    /// None until the ConfigMap has been read. No TLS port serves before that.
    pub profile: Option<Profile>,
}

/// A missing or unreadable ConfigMap changes nothing.
pub fn spawn(config_maps: Api<ConfigMap>) -> watch::Receiver<Arc<Fleet>> {
    let (sender, receiver) = watch::channel(Arc::new(Fleet::default()));
    let mut seen = kube_watch::named(config_maps, CONFIG_MAP);
    tokio::spawn(async move {
        while seen.changed().await.is_ok() {
            match seen.borrow_and_update().present().map(|config_map| Fleet::of(config_map)) {
                Some(Some(fleet)) if fleet != **sender.borrow() => {
                    tracing::info!(revision = fleet.settings.revision, "fleet settings applied");
                    sender.send_replace(Arc::new(fleet));
                }
                Some(None) => tracing::warn!("the ConfigMap {CONFIG_MAP} is unreadable, and is ignored"),
                _ => {}
            }
        }
    });
    receiver
}

impl Fleet {
    pub fn of(config_map: &ConfigMap) -> Option<Self> {
        let settings = FleetSettings::of(config_map)?;
        Some(Self { profile: Some(Profile::parse(&settings.tls_profile).ok()?.profile), settings })
    }

    pub fn merged<'a>(&'a self, spoke: &'a Record) -> Merged<'a> {
        Merged { fleet: &self.settings.spoke_defaults, spoke: &spoke.spec.settings }
    }

    pub fn version_for(&self, spoke: &Record) -> SettingsVersion {
        SettingsVersion { fleet_revision: self.settings.revision, spoke_generation: spoke.generation }
    }

    /// What an agent is sent.
    pub fn settings_for(&self, name: &str, spoke: &Record) -> v1::Settings {
        use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
        use spokewire_api::settings::Protocol;
        let merged = self.merged(spoke);
        let exposed = merged.exposed_services().map(|entry| v1::ExposedService {
            namespace: entry.namespace.clone(),
            service: entry.service.clone(),
            port: match &entry.port {
                Some(IntOrString::Int(number)) => number.to_string(),
                Some(IntOrString::String(name)) => name.clone(),
                None => String::new(),
            },
            protocol: match entry.protocol {
                Some(Protocol::Http) => "http".into(),
                Some(Protocol::Https) => "https".into(),
                None => String::new(),
            },
        });
        let FleetSettings { tunnel_addresses, tunnel_ca, tls_profile, .. } = &self.settings;
        v1::Settings {
            spoke: name.to_owned(),
            version: Some(self.version_for(spoke)),
            supersedes: None,
            hub: Some(HubAccess { addresses: tunnel_addresses.clone(), ca_pem: tunnel_ca.clone() }),
            central_profile: Some(TlsProfile { data: tls_profile.clone() }),
            spoke_profile: spoke
                .spec
                .tls_profile
                .as_ref()
                .map(|profile| TlsProfile { data: profile.to_data() }),
            exposed_services: exposed.collect(),
            spoke_tokens: merged.spoke_tokens(),
            max_concurrent_streams: merged.max_concurrent_streams(),
            log_level: merged.log_level().map(|level| level.as_str().to_owned()).unwrap_or_default(),
            key_lifetime_seconds: merged.key_lifetime().0.as_secs(),
        }
    }
}
