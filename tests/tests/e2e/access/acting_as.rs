//! `kubectl --as`, beside the same request made directly by the identity that the caller maps to.

use serde_json::{Value, json};
use spokewire_tests::*;

use super::self_review;

const USER: &str = "impersonate-user";
const GROUP: &str = "impersonate-group";
const UID: &str = "impersonate-uid";

/// Someone who may be ada, one service account, one group, one UID and one value of two extras.
async fn deputy(Fleet { hub, east, .. }: &Fleet) -> (User, User) {
    let at_hub = hub.cluster.user("deputy");
    hub.allow(&at_hub, &[&east.name]).await;
    let mapped = east.cluster.user_with(json!({"username": format!("cluster:hub:{}", at_hub.name)}));
    let rules = [
        ("", "users", "ada"),
        ("", "serviceaccounts", "builder"),
        ("", "groups", "crew"),
        ("authentication.k8s.io", "uids", "u-1"),
        ("authentication.k8s.io", "userextras/scopes", "read"),
        ("authentication.k8s.io", "userextras/example.com/Team", "blue"),
    ];
    let rules = rules.map(|(group, resource, name)| {
        json!({"apiGroups": [group], "resources": [resource], "resourceNames": [name], "verbs": ["impersonate"]})
    });
    east.cluster.allow(&mapped.name, json!(rules)).await;
    (at_hub, mapped)
}

#[tokio::test]
async fn each_part_of_an_identity_is_granted_or_refused_as_it_is_directly() {
    let fleet @ Fleet { hub, east, .. } = fleet().await;
    let (at_hub, mapped) = deputy(fleet).await;
    let direct = Caller::new(east.cluster.port.address, &east.cluster.authority.pem()).token(&mapped.token);
    let (ada, team) = ((USER, "ada"), "impersonate-extra-example.com%2f%54eam");
    let cases: &[(u16, &[(&str, &str)])] = &[
        (201, &[ada]),
        (201, &[(USER, "system:serviceaccount:ci:builder")]),
        (201, &[ada, (GROUP, "crew"), (UID, "u-1"), ("impersonate-extra-scopes", "read"), (team, "blue")]),
        (201, &[ada, (USER, "root"), (UID, "u-1"), (UID, "u-2")]),
        (403, &[(USER, "root")]),
        (403, &[(USER, "builder")]),
        (403, &[(USER, "system:serviceaccount:ci:ada")]),
        (403, &[(USER, "system:serviceaccount:Not_A_Namespace:builder")]),
        (403, &[ada, (GROUP, "crew"), (GROUP, "system:masters")]),
        (403, &[ada, (GROUP, "crew,system:masters")]),
        (403, &[ada, (GROUP, "")]),
        (403, &[ada, (UID, "u-2")]),
        (403, &[ada, ("impersonate-extra-scopes", "read"), ("impersonate-extra-scopes", "write")]),
        (403, &[ada, ("impersonate-extra-other", "read")]),
        (403, &[ada, ("impersonate-extra-example.com%2fTeam", "blue")]),
    ];
    for (status, headers) in cases {
        let expected = self_review(&direct, "", headers).await.with_status(*status).must();
        let reply = self_review(&hub.caller(&at_hub), &east.path(""), headers).await;
        assert_eq!(reply.status, *status, "{headers:?}: {}", reply.text());
        let outcome = |reply: &Reply| {
            let body = reply.json();
            let cause = body["message"].as_str().and_then(|it| it.split_once("is forbidden: "));
            json!([body["status"], body["reason"], cause.map(|(_, cause)| cause)])
        };
        assert_eq!(outcome(&reply), outcome(&expected), "{headers:?}");
    }
    let no_user = self_review(&hub.caller(&at_hub), &east.path(""), &[(GROUP, "crew")]).await;
    assert_has(no_user.refusal(400), "only together with a user");
}

#[tokio::test]
async fn kubectl_as_has_the_targets_rights_and_not_the_callers() {
    let fleet @ Fleet { hub, east, admin, .. } = fleet().await;
    let (at_hub, mapped) = deputy(fleet).await;
    let whoami = "auth whoami -o json --as ada --as-group crew --as-uid u-1";
    let direct = Run::new("kubectl", whoami).kubeconfig(east.cluster.kubeconfig_of(&mapped));
    let seen = |review: Value| review["status"]["userInfo"].clone();
    let through_hub = seen(hub.kubectl(&at_hub, &east.name, whoami).json().await);
    assert_eq!(through_hub, seen(direct.json().await));
    assert_eq!(through_hub["username"], "ada");

    let refusal = hub.kubectl(admin, &east.name, "get secrets --as ada").fails().await;
    assert_has(refusal, "User \"ada\" cannot list resource \"secrets\"");
}
