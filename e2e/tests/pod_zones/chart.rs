//! Installing and uninstalling.

use anyhow::Result;
use serde_json::json;
use zonewise_e2e::pod_zones::{self, GATES, PUBLISH, TABLE, id_of, pod, wait_for_id};
use zonewise_e2e::{ControlPlane, Node, OTHER, ZONE, eventually, render_chart};

use crate::{neighbour, rig};

#[tokio::test]
async fn the_install_stops_where_no_version_of_the_api_is_served() -> Result<()> {
    // From Kubernetes 1.36 it is served by default.
    let unserved = "--runtime-config=admissionregistration.k8s.io/v1/mutatingadmissionpolicies=false";
    let plane =
        ControlPlane::start_with(&[unserved, "--feature-gates=MutatingAdmissionPolicy=false"]).await?;
    let error = pod_zones::install(plane, &json!({})).await.err();
    let error = format!("{:#}", error.expect("the chart was installed"));
    assert!(
        error.contains("podZoneId needs MutatingAdmissionPolicy"),
        "{error}"
    );
    Ok(())
}

#[tokio::test]
async fn the_newest_version_that_is_served_is_used() -> Result<()> {
    let served =
        |version| format!("--api-versions=admissionregistration.k8s.io/{version}/MutatingAdmissionPolicy");
    let objects = render_chart(&["--set=podZoneId=true", &served("v1"), &served("v1beta1")]).await?;
    let policies = objects
        .iter()
        .filter(|object| object["kind"].to_string().contains("Mutating"));
    let versions: Vec<_> = policies.map(|policy| &policy["apiVersion"]).collect();
    assert_eq!(versions, ["admissionregistration.k8s.io/v1"; 4]);
    Ok(())
}

#[tokio::test]
async fn only_chosen_namespaces_get_ids_and_none_after_uninstalling() -> Result<()> {
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "default"}});
    let plane = ControlPlane::start_with(&GATES).await?;
    let rig = pod_zones::install(plane, &json!({"podZoneIdNamespaceSelector": selector})).await?;
    rig.join(&[Node::ec2("n1", "us-east-1a")]).await?;
    rig.zonewise
        .output(&["run", "--once", PUBLISH])
        .await?
        .success()?;
    wait_for_id(&rig.api, "n1", Some("use1-az6")).await?;
    let mut elsewhere = pod("elsewhere", Some("n1"));
    elsewhere["metadata"]["namespace"] = json!("kube-public");
    assert_eq!(id_of(&rig.api.create(&elsewhere).await?), None);

    rig.plane.helm(&["uninstall", "zonewise"], &json!({})).await?;
    wait_for_id(&rig.api, "n1", None).await?;
    let kinds = "mutatingadmissionpolicies,mutatingadmissionpolicybindings";
    assert_eq!(rig.plane.kubectl(&["get", kinds, "--output=name"]).await?, "");
    eventually("the table to go", async || {
        Ok(rig.api.find(TABLE).await?.is_none())
    })
    .await
}

#[tokio::test]
async fn off_and_on_again_works_and_no_policy_freezes_another() -> Result<()> {
    let rig = rig().await?;
    neighbour::install(&rig.plane).await?;
    rig.join(&[Node::ec2("n1", "us-east-1a")]).await?;
    let _controller = rig.zonewise.start(&[PUBLISH]).await?;
    wait_for_id(&rig.api, "n1", Some("use1-az6")).await?;

    pod_zones::deploy(&rig.plane, "manifests/chart", false, &json!({})).await?;
    wait_for_id(&rig.api, "n1", None).await?;
    neighbour::follows_its_parameter(&rig.plane).await?;

    pod_zones::deploy(&rig.plane, "manifests/chart", true, &json!({})).await?;
    wait_for_id(&rig.api, "n1", Some("use1-az6")).await?;

    neighbour::uninstall(&rig.plane).await?;
    let stranger = Node::ec2("stranger", "us-east-1a").account(OTHER).labelled();
    rig.join(&[stranger]).await?;
    wait_for_id(&rig.api, "stranger", Some("use1-az1")).await
}

#[tokio::test]
async fn the_table_does_not_hold_up_a_switch_and_serves_after_it() -> Result<()> {
    let plane = ControlPlane::start_with(&GATES).await?;
    let rig = pod_zones::install(plane, &json!({"zoneIdInStandardKey": true})).await?;
    rig.join(&[Node::ec2("n1", "us-east-1a").labelled()]).await?;
    let switch = ["run", "--once", PUBLISH, "--zone-id-in-standard-key"];
    rig.zonewise.output(&switch).await?.success()?;
    assert_eq!(rig.api.labels("n1").await?[ZONE], "use1-az6");
    wait_for_id(&rig.api, "n1", Some("use1-az6")).await
}
