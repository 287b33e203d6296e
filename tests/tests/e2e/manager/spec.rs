//! What the API server refuses, by the CRDs alone.

use kube::api::PostParams;
use spokewire_api::{ProxyConfiguration, Spoke};

use super::*;

async fn try_create<K: kube::Resource<DynamicType = ()>>(name: &str, spec: Value) -> Result<Value, String> {
    let resource = ApiResource::erase::<K>(&());
    let api = Api::all_with(Hub::shared().await.cluster.client(), &resource);
    let object = DynamicObject::new(name, &resource).data(json!({"spec": spec}));
    let created = api.create(&PostParams { dry_run: true, field_manager: None }, &object).await;
    created.map(|object: DynamicObject| object.data).map_err(|error| match error {
        kube::Error::Api(status) => status.message,
        error => panic!("{error}"),
    })
}

#[tokio::test]
async fn a_bad_configuration_is_refused_with_the_field_and_what_is_allowed() {
    let issuer = json!({"name": "a"});
    for (spec, field, allowed) in [
        (json!({"tunnel": {"type": "Nodeport"}}), "spec.tunnel.type", "\"NodePort\""),
        (
            json!({"tunnel": {"address": "https://hub.example"}}),
            "spec.tunnel.address",
            "HOST:PORT with no scheme",
        ),
        (json!({"tunnel": {"address": "hub.example:65536"}}), "spec.tunnel.address", "HOST:PORT"),
        (json!({"tunnel": {"address": "2001:db8::1"}}), "spec.tunnel.address", "[2001:db8::1]:443"),
        (json!({"gateway": {"extraAddresses": ["a b"]}}), "spec.gateway.extraAddresses", "HOST:PORT"),
        (json!({"gateway": {"type": "Ingress"}}), "spec.gateway.address", "needs an address"),
        (json!({"gateway": {"type": "Route", "address": "192.0.2.1"}}), "spec.gateway.address", "a DNS name"),
        (json!({"gateway": {"type": "TLSRoute"}}), "spec.gateway.parentRef", "names its Gateway"),
        (json!({"gateway": {"nodePort": 30000}}), "spec.gateway.nodePort", "NodePort and LoadBalancer"),
        (json!({"gateway": {"oidcAllowedRanges": ["10.0.0.0"]}}), "spec.gateway.oidcAllowedRanges", "CIDR"),
        (json!({"proxyServer": {"replicas": 0}}), "spec.proxyServer.replicas", "equal to 1"),
        (json!({"proxyServer": {"drainTimeout": "5"}}), "spec.proxyServer.drainTimeout", "such as 90s"),
        (json!({"certificates": {"lifetime": "5s"}}), "spec.certificates.lifetime", "at least 10s"),
        (
            json!({"certificates": {"caGeneration": 1_u64 << 32}}),
            "spec.certificates.caGeneration",
            "2147483647",
        ),
        (json!({"certificates": {"gateway": {}}}), "spec.certificates.gateway", "exactly one of"),
        (
            json!({"certificates": {"metrics": {"secretName": "a", "issuerRef": issuer}}}),
            "spec.certificates.metrics",
            "exactly one of",
        ),
        (
            json!({"certificates": {"gateway": {"secretName": "spokewire-peer-tls"}}}),
            "gateway.secretName",
            "another name",
        ),
        (json!({"monitoring": {"agent": "prometheus"}}), "spec.monitoring.agent", "prometheus.io/operator"),
    ] {
        let refusal = try_create::<ProxyConfiguration>("default", spec).await.unwrap_err();
        assert_has(&refusal, field);
        assert_has(&refusal, allowed);
    }
    assert_has(try_create::<ProxyConfiguration>("second", json!({})).await.unwrap_err(), "must be default");
}

#[tokio::test]
async fn a_spoke_needs_a_dns_label_for_a_name_and_no_spec() {
    assert_eq!(try_create::<Spoke>("bare", Value::Null).await.unwrap()["spec"]["join"]["generation"], 1);
    for name in ["edge.example", &"a".repeat(64)] {
        assert_has(try_create::<Spoke>(name, json!({})).await.unwrap_err(), "must be a DNS label");
    }
    for (spec, field) in [
        (
            json!({"exposedServices": [{"namespace": "a", "service": "b", "port": 1_u64 << 32}]}),
            "exposedServices[0].port",
        ),
        (json!({"exposedServices": [{"namespace": "a"}]}), "exposedServices[0].service"),
        (json!({"join": {"tokenLifetime": "soon"}}), "spec.join.tokenLifetime"),
        (json!({"join": {"generation": -1}}), "spec.join.generation"),
        (json!({"logLevel": "loud"}), "spec.logLevel"),
    ] {
        assert_has(try_create::<Spoke>("bad", spec).await.unwrap_err(), field);
    }
}

#[tokio::test]
async fn a_mistyped_profile_is_reported_before_any_agent_joins() {
    let (hub, name) = (Hub::shared().await, unique("typo"));
    hub.install
        .register(&name, json!({"tlsProfile": {"cipherSuites": ["TLS_AES_128_GCM_SHA265"]}}))
        .await
        .must();
    let spoke = hub.install.spoke_is(&name, "SettingsApplied", false).await.must();
    let condition = spoke.condition("SettingsApplied").unwrap();
    assert_eq!(condition.reason, "InvalidTLSProfile");
    assert_has(&condition.message, "TLS_AES_128_GCM_SHA265");
}
