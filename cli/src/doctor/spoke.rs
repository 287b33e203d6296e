//! The steps from the hub to one spoke.

use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::{Api, api::PostParams};
use serde_json::{Value, json};
use spokewire_api::{
    Spoke,
    spoke::{CONNECTED, REGISTERED, SETTINGS_APPLIED},
};

use super::{Finding, Walk, broken, cause, hub::Reached, ok, warning};
use crate::{
    gateway::Gateway,
    hub::{Hub, Selection},
    output::{age, counted, some_of},
    summary::SpokeSummary,
};

const AGENT_LOG: &str = "on the spoke, see `kubectl -n spokewire-agent logs deployment/spokewire-agent`";
const REVIEWS: &str = "apis/authorization.k8s.io/v1/selfsubjectrulesreviews";

pub async fn overview(hub: &Hub) -> Finding {
    let spokes: Vec<SpokeSummary> = match hub.select(&Selection::default()).await {
        Ok(spokes) => spokes.iter().map(SpokeSummary::of).collect(),
        Err(error) => return warning(cause(error), "name one: `spokewire doctor NAME`"),
    };
    let troubled: Vec<&str> =
        spokes.iter().filter(|spoke| spoke.problem.is_some()).map(|spoke| &*spoke.name).collect();
    let connected = spokes.iter().filter(|spoke| spoke.connected).count();
    let summary = format!("{connected} of {} connected", counted(spokes.len(), "spoke"));
    match troubled.first() {
        None => ok(summary),
        Some(first) => warning(
            format!("{summary}; in need of attention: {}", some_of(&troubled)),
            format!("run `spokewire doctor {first}`"),
        ),
    }
}

pub async fn walk(walk: &mut Walk, reached: &Reached, name: &str) -> Option<()> {
    let spoke = match reached.hub.spokes().get_opt(name).await {
        Ok(Some(spoke)) => Ok(spoke),
        Ok(None) => {
            Err(broken(format!("there is no Spoke {name}"), format!("run `spokewire register {name}`")))
        }
        Err(error) => Err(broken(cause(error), right_to_pass(name))),
    };
    let spoke = walk.need("Registration", spoke)?;
    let address = reached.status.tunnel_address.as_deref().unwrap_or_default();
    walk.step("Registration", registration(&spoke, name, address))?;
    walk.step("Tunnel", tunnel(&spoke, name, address))?;
    walk.step("Settings", settings(&spoke, name))?;
    walk.step("Hub rights", hub_rights(&reached.hub, name).await)?;
    walk.step("Spoke API", api(&reached.gateway, name).await)?;
    walk.step("Spoke rights", spoke_rights(&reached.gateway, name).await)
}

/// The reason and message of a condition that is not true.
fn unmet<'a>(spoke: &'a Spoke, kind: &str) -> Option<(&'a str, &'a str)> {
    match spoke.condition(kind) {
        Some(condition) if condition.status == "True" => None,
        Some(condition) => Some((&condition.reason, &condition.message)),
        None => Some(("", "the manager has not reported on it yet")),
    }
}

fn registration(spoke: &Spoke, name: &str, address: &str) -> Finding {
    match unmet(spoke, REGISTERED) {
        None => ok("its agent has joined"),
        Some(("TokenExpired", message)) => broken(
            message,
            format!("run `spokewire register {name}` for a new token, and the command that it prints"),
        ),
        Some(("AwaitingAgent", message)) => broken(
            message,
            format!(
                "run the command that `spokewire register {name}` prints; if you have, the spoke must reach {address}: {AGENT_LOG}"
            ),
        ),
        Some((_, message)) => broken(message, "see the manager's log"),
    }
}

fn tunnel(spoke: &Spoke, name: &str, address: &str) -> Finding {
    let since =
        spoke.condition(CONNECTED).map(|condition| age(condition.last_transition_time.0)).unwrap_or_default();
    match unmet(spoke, CONNECTED) {
        _ if spoke.spec.suspended => broken(
            "the Spoke is suspended",
            format!(r#"run `kubectl patch spoke {name} --type merge -p '{{"spec":{{"suspended":false}}}}'`"#),
        ),
        None => ok(format!("connected for {since}")),
        Some(("TLSProfileConflict", message)) => broken(message, format!("see `spokewire tls show {name}`")),
        Some((_, message)) => broken(
            format!("{message}, for {since}"),
            format!("the agent must run and reach {address}: {AGENT_LOG}"),
        ),
    }
}

fn settings(spoke: &Spoke, name: &str) -> Finding {
    let refused =
        spoke.status.as_ref().map(|status| &status.refused_services).filter(|refused| !refused.is_empty());
    match (unmet(spoke, SETTINGS_APPLIED), refused) {
        (Some(("Pending" | "", message)), _) => warning(message, format!("if that lasts: {AGENT_LOG}")),
        (Some((_, message)), _) => broken(
            message,
            format!("mend the Spoke's spec, or its local profile; see `spokewire tls show {name}`"),
        ),
        (None, Some(refused)) => warning(
            format!("the agent does not allow {}", some_of(refused)),
            "add them to the agent chart's allowedServices, as `spokewire register --expose` does",
        ),
        (None, None) => ok("the agent enforces the current settings"),
    }
}

fn right_to_pass(name: &str) -> String {
    format!(
        "ask for the ClusterRole spokewire-user, or for `spokewire register {name} --grant ROLE=user:YOU`"
    )
}

async fn hub_rights(hub: &Hub, name: &str) -> Finding {
    let attributes = json!({"group": "spokewire.io", "resource": "spokes", "subresource": "proxy", "verb": "use", "name": name});
    let ask = async {
        let review: SelfSubjectAccessReview =
            serde_json::from_value(json!({"spec": {"resourceAttributes": attributes}}))?;
        let answer = Api::all(hub.client.clone()).create(&PostParams::default(), &review).await?;
        anyhow::Ok(answer.status.is_some_and(|status| status.allowed))
    };
    match ask.await {
        Ok(true) => ok("you may use spokes/proxy"),
        Ok(false) => broken("you may not use spokes/proxy for this spoke", right_to_pass(name)),
        Err(error) => warning(format!("not checked: {}", cause(error)), "the next step shows it too"),
    }
}

async fn api(gateway: &Gateway, name: &str) -> Finding {
    match gateway.get::<Value>(&format!("/{name}/version")).await {
        Ok(version) => ok(format!(
            "answers through the tunnel: Kubernetes {}",
            version["gitVersion"].as_str().unwrap_or("?")
        )),
        Err(error) => broken(
            cause(error),
            format!("the agent must reach its API server, and have its chart's RBAC: {AGENT_LOG}"),
        ),
    }
}

/// Everyone may review themselves, so any other rule was granted.
async fn spoke_rights(gateway: &Gateway, name: &str) -> Finding {
    let ask = async |path: &str, body: Value| gateway.post::<Value>(&format!("/{name}/{path}"), &body).await;
    let rules = match ask(REVIEWS, json!({"spec": {"namespace": "default"}})).await {
        Ok(mut review) => review["status"].take(),
        Err(error) => return broken(cause(error), AGENT_LOG),
    };
    let me = ask("apis/authentication.k8s.io/v1/selfsubjectreviews", json!({})).await.unwrap_or_default();
    let me = me["status"]["userInfo"]["username"].as_str().unwrap_or("known by your hub name with a prefix");
    let resources = rules["resourceRules"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|rule| rule["resources"].as_array());
    if resources.flatten().filter_map(Value::as_str).any(|resource| !resource.starts_with("selfsubject")) {
        ok(format!("you are {me} there, and have been granted rights"))
    } else {
        // Rights in some other namespace cannot be seen from here.
        warning(
            format!("you are {me} there, with no rights cluster-wide or in the namespace default"),
            format!("run `spokewire register {name} --grant ROLE=user:YOU`, and the command that it prints"),
        )
    }
}
