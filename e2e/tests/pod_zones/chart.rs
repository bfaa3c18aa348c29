//! Installing and uninstalling.

use anyhow::Result;
use serde_json::json;
use zonewise_e2e::pod_zones::{self, GATES, PUBLISH, PUBLISHED_IDS, id_of, pod, wait_for_id};
use zonewise_e2e::{ControlPlane, Node, render_chart};

#[tokio::test]
async fn the_install_stops_where_no_version_of_the_api_is_served() -> Result<()> {
    let error = pod_zones::install(ControlPlane::start().await?, &json!({}))
        .await
        .err();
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
    assert_eq!(versions, ["admissionregistration.k8s.io/v1"; 8]);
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
    assert_eq!(rig.api.find(PUBLISHED_IDS).await?, None);
    Ok(())
}
