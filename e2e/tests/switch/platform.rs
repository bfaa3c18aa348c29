//! Parts of the platform that need zone names: CSI drivers, Karpenter and the VPC CNI.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_builders::{EBS, csi_node, manifest, object};
use zonewise_e2e::{ZONE, path_of};

use crate::cluster::{Cluster, Style, TO_IDS, TO_NAMES, three_nodes, wait_until_held, workload};

#[tokio::test]
async fn a_driver_or_karpenter_blocks_the_way_to_ids_but_never_the_way_back() -> Result<()> {
    let cluster = Cluster::labelled().await?;
    let api = &cluster.rig.api;
    cluster.rig.api.serve("karpenter.sh", "v1", "NodePool").await?;
    let signs = [
        ("csi-collision", ebs_driver()),
        ("karpenter", object("NodePool", "default", json!({}))),
    ];

    for (rule, sign) in signs {
        api.create(&sign).await?;
        assert_holds(&cluster, rule).await?;

        cluster.run_once(&[TO_IDS, "--accept", rule], 0).await?;
        cluster.is_uniform(Style::Ids).await?;
        cluster.run_once(&[TO_NAMES], 0).await?;
        cluster.is_uniform(Style::Names).await?;
        api.delete(&path_of(&sign)).await?;
    }
    Ok(())
}

#[tokio::test]
async fn signs_on_a_single_node_hold_the_switch() -> Result<()> {
    let cluster = Cluster::labelled().await?;
    let api = &cluster.rig.api;

    for (key, value) in [
        ("karpenter.sh/nodepool", "default"),
        ("eks.amazonaws.com/compute-type", "auto"),
    ] {
        api.set_labels("b", json!({key: value})).await?;
        assert_holds(&cluster, "karpenter").await?;
        api.set_labels("b", json!({key: null})).await?;
    }

    api.create(&csi_node("b", "disk.csi.example.com", &[ZONE]))
        .await?;
    assert_holds(&cluster, "csi-collision").await
}

#[tokio::test]
async fn a_cluster_with_no_zone_labels_yet_is_checked_too() -> Result<()> {
    let cluster = Cluster::with(Some(true), three_nodes()).await?;
    cluster.rig.api.create(&ebs_driver()).await?;

    let controller = cluster.controller(&[TO_IDS]).await?;

    wait_until_held(&controller).await?;
    cluster.wait_until_uniform(Style::Names).await?;
    assert_eq!(cluster.recorded_style().await?, Value::Null);
    Ok(())
}

#[tokio::test]
async fn custom_networking_blocks_until_each_eni_config_has_a_copy_under_its_id() -> Result<()> {
    let cluster = Cluster::labelled().await?;
    let api = &cluster.rig.api;
    cluster
        .rig
        .api
        .serve("crd.k8s.amazonaws.com", "v1alpha1", "ENIConfig")
        .await?;
    let eni_configs = |style: Style| {
        cluster.nodes.iter().map(move |node| {
            let spec = json!({"subnet": format!("subnet-{}", node.name())});
            manifest("ENIConfig", style.of(node), spec)
        })
    };
    let mut cni = workload("DaemonSet", "aws-node", json!({}));
    cni["metadata"]["namespace"] = "kube-system".into();
    cni["spec"]["template"]["spec"]["containers"][0] = json!({"name": "aws-node", "image": "cni", "env": [
        {"name": "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", "value": "true"},
        {"name": "ENI_CONFIG_LABEL_DEF", "value": ZONE},
    ]});
    api.create_all(eni_configs(Style::Names).chain([cni])).await?;
    assert_holds(&cluster, "vpc-cni").await?;

    api.create_all(eni_configs(Style::Ids)).await?;

    cluster.wait_until_safe(&[]).await?;
    cluster.run_once(&[TO_IDS], 0).await?;
    cluster.is_uniform(Style::Ids).await
}

/// The plan names this rule and no other, and the controller agrees with it.
async fn assert_holds(cluster: &Cluster, rule: &str) -> Result<()> {
    let plan = cluster.plan(&[]).await?;
    assert_eq!(plan.verdict, "blocked", "{rule}: {plan:#?}");
    assert!(
        plan.blockers().all(|finding| finding.rule == rule),
        "{rule}: {plan:#?}"
    );
    cluster.run_once(&[TO_IDS], 1).await?;
    cluster.is_uniform(Style::Names).await
}

fn ebs_driver() -> Value {
    manifest("CSIDriver", EBS, json!({}))
}
