//! Python's `kubernetes` package, whose HTTP and TLS owe nothing to Go's.

use spokewire_cli::tools::Tool;
use spokewire_tests::*;

const SCRIPT: &str = r#"
import sys
from kubernetes import client, config, dynamic, watch

config.load_kube_config()
api, namespace = client.CoreV1Api(), sys.argv[1]
api.create_namespaced_config_map(namespace, {"metadata": {"name": "note"}, "data": {"text": "first"}})
for event in watch.Watch().stream(api.list_namespaced_config_map, namespace):
    print(event["type"], event["object"].data["text"])
    if event["type"] == "MODIFIED":
        break
    api.patch_namespaced_config_map("note", namespace, {"data": {"text": "second"}})

maps = dynamic.DynamicClient(client.ApiClient()).resources.get(api_version="v1", kind="ConfigMap")
print(maps.delete("note", namespace).status)
try:
    api.read_namespaced_config_map("note", namespace)
except client.ApiException as error:
    print(error.status)
"#;

#[tokio::test]
async fn it_writes_watches_and_discovers() {
    let (Fleet { hub, west, admin, .. }, python) = (fleet().await, Tool::Python.locate().await.must());
    let script = Run::new(python, "-c").arg(SCRIPT).arg(west.cluster.namespace("python").await);
    let script = script.env("TMPDIR", scratch_folder()).kubeconfig(hub.kubeconfig(admin, &west.name));
    assert_eq!(script.ok().await, "ADDED first\nMODIFIED second\nSuccess\n404\n");
}
