//! The settings that the manager has accepted, as it hands them to the proxy-servers.
//!
//! They live in a ConfigMap, not in a status, so that the last good ones survive a restore.

use std::collections::BTreeMap;

use ipnet::IpNet;
use k8s_openapi::api::core::v1::ConfigMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::settings::SpokeSettings;

pub const CONFIG_MAP: &str = "spokewire-fleet";
pub const KEY: &str = "settings.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FleetSettings {
    /// Rises with every change.
    pub revision: u64,
    /// The accepted central TLS profile, in canonical form.
    pub tls_profile: BTreeMap<String, String>,
    /// Where agents dial, each as HOST:PORT. The first is preferred.
    pub tunnel_addresses: Vec<String>,
    /// The PEM roots that agents should trust for the tunnel port.
    pub tunnel_ca: String,
    /// The `ProxyConfiguration`'s defaults, with the Services that cluster-proxy's ConfigMap exposes.
    pub spoke_defaults: SpokeSettings,
    pub gateway: GatewaySettings,
    pub per_spoke_histograms: bool,
}

impl FleetSettings {
    /// `None` if the ConfigMap holds no readable settings.
    pub fn of(config_map: &ConfigMap) -> Option<Self> {
        serde_json::from_str(config_map.data.as_ref()?.get(KEY)?).ok()
    }
}

/// What the gateway applies with no restart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct GatewaySettings {
    /// Makes `https://SPOKE.DOMAIN/` another way to reach each spoke.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"))]
    pub domain: Option<String>,
    /// Which calls get an audit line: Changes (refusals, writes and upgrades) or All.
    pub audit: Audit,
    /// The most that a request's headers may hold.
    #[schemars(range(min = 16_384, max = 524_288))]
    pub max_header_bytes: u32,
    /// How many connections to each port of a replica may be waiting to authenticate.
    #[schemars(range(min = 1))]
    pub max_unauthenticated_connections: u32,
    /// Private and other special-purpose address ranges, in CIDR form, where OIDC issuers may be.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>", length(max = 64), inner(length(max = 49)))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.all(range, isCIDR(range))",
        "message": "each must be a CIDR range, such as 10.0.0.0/8",
    }]))]
    pub oidc_allowed_ranges: Vec<IpNet>,
}

impl Default for GatewaySettings {
    fn default() -> Self {
        Self {
            domain: None,
            audit: Audit::Changes,
            max_header_bytes: 128 * 1024,
            max_unauthenticated_connections: 4096,
            oidc_allowed_ranges: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Audit {
    Changes,
    All,
}
