//! The admission policy, against every way of patching.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use zonewise_builders::object;
use zonewise_e2e::{Api, BETA, ControlPlane, Node, REGION, ZONE, ZONE_ID, path_of};

const REFRESHED_AT: &str = "zonewise/zones-refreshed-at";

#[derive(Clone, Copy, Debug)]
enum PatchType {
    Json,
    Merge,
    Strategic,
    Apply,
}

use PatchType::{Apply, Json, Merge, Strategic};

/// A field's path and its new value; null removes it.
type Change = (&'static [&'static str], Value);

impl PatchType {
    fn content_type(self) -> &'static str {
        match self {
            Json => "application/json-patch+json",
            Merge => "application/merge-patch+json",
            Strategic => "application/strategic-merge-patch+json",
            Apply => "application/apply-patch+yaml",
        }
    }

    fn body(self, object: &Value, (path, value): &Change) -> Value {
        if let Json = self {
            let op = if value.is_null() { "remove" } else { "add" };
            return json!([{"op": op, "path": pointer(path), "value": value}]);
        }
        let name = &object["metadata"]["name"];
        let mut body = json!({"apiVersion": "v1", "kind": object["kind"], "metadata": {"name": name}});
        *path.iter().fold(&mut body, |parent, key| &mut parent[key]) = value.clone();
        body
    }

    async fn send(self, api: &Api, object: &Value, change: &Change) -> Result<Value> {
        // A manager for each field, so that no apply takes back what an earlier one set.
        let manager = change.0.concat();
        let force = if let Apply = self { "&force=true" } else { "" };
        let request = http::Request::patch(format!("{}?fieldManager={manager}{force}", path_of(object)))
            .header("content-type", self.content_type())
            .body(self.body(object, change).to_string().into_bytes())?;
        Ok(api.client().request(request).await?)
    }
}

fn pointer(path: &[&str]) -> String {
    path.iter()
        .map(|key| format!("/{}", key.replace('/', "~1")))
        .collect()
}

struct Confined {
    plane: ControlPlane,
    account: Api,
    node: Value,
    service: Value,
}

impl Confined {
    async fn start() -> Result<Self> {
        let plane = ControlPlane::start().await?;
        let account = Api::connect(&plane.install_chart(Some(true)).await?).await?;
        let mut node = Node::ec2("n1", "us-east-1a")
            .label(ZONE, "us-east-1a")
            .label("pool", "a")
            .json();
        node["metadata"]["annotations"] = json!({"note": "a"});
        node["spec"]["taints"] = json!([{"key": "dedicated", "effect": "NoSchedule"}]);
        let node = plane.api.create(&node).await?;
        let service = plane.api.create(&service("web", json!({"note": "a"}))).await?;
        Ok(Self {
            plane,
            account,
            node,
            service,
        })
    }

    async fn assert_allowed(&self, object: &Value, path: &'static [&'static str]) -> Result<()> {
        for patch in [Json, Merge, Strategic, Apply] {
            let value = json!(format!("{patch:?}"));
            let patched = patch.send(&self.account, object, &(path, value.clone())).await;
            let patched = patched.with_context(|| format!("{patch:?} patch of {path:?}"))?;
            assert_eq!(patched.pointer(&pointer(path)), Some(&value));
        }
        Ok(())
    }

    async fn assert_denied(&self, object: &Value, changes: &[Change]) -> Result<()> {
        for change in changes {
            // An apply removes by leaving out, which has a test of its own.
            let apply = (!change.1.is_null()).then_some(Apply);
            for patch in [Json, Merge, Strategic].into_iter().chain(apply) {
                let outcome = patch.send(&self.account, object, change).await;
                assert!(denied(&outcome), "{patch:?} patch {change:?}: {outcome:?}");
            }
        }
        assert_eq!(&self.plane.api.get(&path_of(object)).await?, object);
        Ok(())
    }
}

fn service(name: &str, annotations: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"namespace": "default", "name": name, "labels": {"app": name}, "annotations": annotations},
        "spec": {"selector": {"app": name}, "ports": [{"port": 80}]},
    })
}

fn denied(outcome: &Result<Value>) -> bool {
    outcome
        .as_ref()
        .is_err_and(|error| format!("{error:#}").contains("denied request: zonewise may"))
}

fn metadata_changes() -> Vec<Change> {
    let owner = json!([{"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "1"}]);
    vec![
        (&["metadata", "labels", "new"], json!("b")),
        (&["metadata", "labels", "empty"], json!("")),
        (&["metadata", "labels"], Value::Null),
        (&["metadata", "annotations", "new"], json!("b")),
        (&["metadata", "annotations", "note"], json!("b")),
        (&["metadata", "annotations", "note"], Value::Null),
        (&["metadata", "annotations", ZONE], json!("b")),
        (&["metadata", "finalizers"], json!(["example.com/hold"])),
        (&["metadata", "ownerReferences"], owner),
        (&["metadata", "generateName"], json!("b")),
    ]
}

#[tokio::test]
async fn the_account_may_set_its_labels_and_its_annotation() -> Result<()> {
    let confined = Confined::start().await?;
    confined
        .assert_allowed(&confined.node, &["metadata", "labels", ZONE])
        .await?;
    confined
        .assert_allowed(&confined.node, &["metadata", "labels", BETA])
        .await?;
    confined
        .assert_allowed(&confined.node, &["metadata", "labels", ZONE_ID])
        .await?;
    confined
        .assert_allowed(&confined.node, &["metadata", "labels", REGION])
        .await?;
    confined
        .assert_allowed(&confined.service, &["metadata", "annotations", REFRESHED_AT])
        .await
}

#[tokio::test]
async fn the_account_may_add_an_objects_first_label_or_annotation() -> Result<()> {
    let Confined { plane, account, .. } = Confined::start().await?;
    let node = object("Node", "bare", json!({}));
    let firsts = [
        (node, "labels", ZONE_ID),
        (service("bare", Value::Null), "annotations", REFRESHED_AT),
    ];
    for (object, field, key) in firsts {
        plane.api.create(&object).await?;
        let patched = account
            .patch(&path_of(&object), &json!({"metadata": {field: {key: "a"}}}))
            .await?;
        assert_eq!(patched["metadata"][field], json!({key: "a"}));
    }
    Ok(())
}

#[tokio::test]
async fn every_other_change_to_a_node_is_denied() -> Result<()> {
    let confined = Confined::start().await?;
    let mut changes = metadata_changes();
    changes.extend::<[Change; _]>([
        (&["metadata", "labels", "pool"], json!("b")),
        (&["metadata", "labels", "pool"], Value::Null),
        (&["metadata", "labels", ZONE], Value::Null),
        (
            &["metadata", "labels", "topology.kubernetes.io/zone2"],
            json!("b"),
        ),
        (&["metadata", "annotations", REFRESHED_AT], json!("b")),
        (&["spec", "unschedulable"], json!(true)),
        (
            &["spec", "taints"],
            json!([{"key": "evict", "effect": "NoExecute"}]),
        ),
        (&["spec", "taints"], Value::Null),
    ]);
    confined.assert_denied(&confined.node, &changes).await
}

#[tokio::test]
async fn every_other_change_to_a_service_is_denied() -> Result<()> {
    let confined = Confined::start().await?;
    let mut changes = metadata_changes();
    changes.extend::<[Change; _]>([
        (&["metadata", "labels", ZONE], json!("b")),
        (&["spec", "selector"], json!({"app": "other"})),
        (&["spec", "externalIPs"], json!(["192.0.2.1"])),
    ]);
    confined.assert_denied(&confined.service, &changes).await
}

#[tokio::test]
async fn an_allowed_label_does_not_carry_another_change_through() -> Result<()> {
    let Confined {
        plane: _plane,
        account,
        node,
        ..
    } = Confined::start().await?;
    let both = json!({"metadata": {"labels": {ZONE_ID: "use1-az6", "pool": "b"}}});
    assert!(denied(&account.patch(&path_of(&node), &both).await));

    let with_status = json!({"metadata": {"labels": {ZONE_ID: "use1-az6"}}, "status": {"conditions": null}});
    assert_eq!(
        account.patch(&path_of(&node), &with_status).await?["status"],
        node["status"]
    );
    Ok(())
}

#[tokio::test]
async fn an_apply_cannot_remove_a_label_by_leaving_it_out() -> Result<()> {
    let Confined {
        plane: _plane,
        account,
        node,
        ..
    } = Confined::start().await?;
    let labels = &["metadata", "labels"];
    Apply
        .send(
            &account,
            &node,
            &(labels, json!({ZONE_ID: "use1-az6", REGION: "us-east-1"})),
        )
        .await?;
    assert!(denied(
        &Apply
            .send(&account, &node, &(labels, json!({REGION: "us-east-1"})))
            .await
    ));
    Ok(())
}

#[tokio::test]
async fn other_users_are_not_confined() -> Result<()> {
    let Confined { plane, node, .. } = Confined::start().await?;
    let cordoned = plane
        .api
        .patch(&path_of(&node), &json!({"spec": {"unschedulable": true}}))
        .await?;
    assert_eq!(cordoned["spec"]["unschedulable"], true);
    Ok(())
}
