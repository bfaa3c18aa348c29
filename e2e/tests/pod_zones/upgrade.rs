//! Upgrading from the chart that kept the IDs in a ConfigMap.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use zonewise_e2e::pod_zones::{self, GATES, PUBLISH, id_of, pod, wait_for_id};
use zonewise_e2e::{ControlPlane, Fault, Node, eventually_within, render_chart};

use crate::{bound, neighbour};

const OLD_CHART: &str = "e2e/tests/pod_zones/config-map-chart";
const CONFIG_MAP: &str = "/api/v1/namespaces/zonewise/configmaps/zonewise-zone-ids";
const MARK: &str = "zonewise/stale-zone-id";

/// Our policy is the first with a ConfigMap parameter, so the neighbour's depends on its watch.
async fn old_installation() -> Result<ControlPlane> {
    let plane = ControlPlane::start_with(&GATES).await?;
    pod_zones::deploy(&plane, OLD_CHART, true, &json!({})).await?;
    let format_1 = json!({"data": {"version": "1", "use1-az6": "\nold\n"}});
    plane.api.patch(CONFIG_MAP, &format_1).await?;
    wait_for_id(&plane.api, "old", Some("use1-az6")).await?;
    neighbour::install(&plane).await?;
    Ok(plane)
}

/// The API server takes in changes to policies once a second, and gives no sign of it.
async fn let_policies_change() {
    tokio::time::sleep(Duration::from_secs(3)).await;
}

#[tokio::test]
async fn every_pod_gets_its_id_throughout_and_the_old_data_goes() -> Result<()> {
    let plane = old_installation().await?;
    let nodes = [
        Node::ec2("old", "us-east-1a").labelled(),
        Node::ec2("marked", "us-east-1b").labelled(),
    ];
    let api = plane.api.clone();
    api.create_all(nodes.iter().map(Node::json)).await?;
    api.set_labels("marked", json!({MARK: "true"})).await?;

    let upgrade = async {
        pod_zones::deploy(&plane, "manifests/chart", true, &json!({})).await?;
        let rig = pod_zones::rig(plane).await?;
        for instance in nodes.iter().filter_map(Node::instance) {
            rig.ec2.launch(instance.clone());
        }
        rig.ec2.fail_all(Fault::Throttle);
        let controller = rig.zonewise.start(&[PUBLISH]).await?;
        let_policies_change().await;
        rig.ec2.recover();
        eventually_within(Duration::from_secs(120), "the old data to go", async || {
            Ok(api.find(CONFIG_MAP).await?.is_none() && !api.labels("marked").await?.contains_key(MARK))
        })
        .await?;
        let_policies_change().await;
        anyhow::Ok((rig, controller))
    };
    let bind_pods = async {
        for index in 0.. {
            let pod = bound(&api, pod(&format!("pod-{index}"), None), "old").await?;
            ensure!(
                id_of(&pod) == Some("use1-az6"),
                "pod {index} has {:?}",
                id_of(&pod)
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    };
    let (rig, _controller) = tokio::select! {
        upgraded = upgrade => upgraded?,
        Err(error) = bind_pods => return Err(error),
    };
    wait_for_id(&api, "marked", Some("use1-az1")).await?;
    neighbour::follows_its_parameter(&rig.plane).await?;

    pod_zones::deploy(&rig.plane, "manifests/chart", true, &json!({})).await?;
    assert_eq!(api.find(CONFIG_MAP).await?, None);
    rig.plane.helm(&["uninstall", "zonewise"], &json!({})).await?;
    wait_for_id(&api, "old", None).await?;
    neighbour::follows_its_parameter(&rig.plane).await
}

#[tokio::test]
async fn turning_it_off_in_the_same_upgrade_freezes_nobody() -> Result<()> {
    let plane = old_installation().await?;
    pod_zones::deploy(&plane, "manifests/chart", false, &json!({})).await?;
    wait_for_id(&plane.api, "old", None).await?;
    let_policies_change().await;
    assert_eq!(plane.api.find(CONFIG_MAP).await?, None);
    neighbour::follows_its_parameter(&plane).await
}

#[tokio::test]
async fn a_chart_that_cannot_see_the_cluster_keeps_the_old_policy_when_told() -> Result<()> {
    let objects = render_chart(&[
        "--set=podZoneId=true,podZoneIdUpgradeFromConfigMap=true",
        "--api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy",
    ])
    .await?;
    let kept = objects
        .iter()
        .filter(|object| object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep");
    let kinds: Vec<_> = kept.map(|object| &object["kind"]).collect();
    assert_eq!(
        kinds,
        ["MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"]
    );
    assert!(
        objects
            .iter()
            .any(|object| object["metadata"]["name"] == "zonewise-zone-ids")
    );
    Ok(())
}
