//! What `explain` and `snapshot` read of Karpenter and the Cluster Autoscaler on a live cluster.

use anyhow::Result;
use serde_json::json;
use zonewise_builders::{
    B, config_map, labelled, manifest, node_class, node_pool, object, runnable_pod, with_spec,
};
use zonewise_e2e::{Node, Rig, ZONE};

#[tokio::test]
async fn pools_claims_and_the_autoscalers_status_are_read_and_user_data_is_not() -> Result<()> {
    let rig = Rig::start().await?;
    rig.join(&[Node::ec2("a", "us-east-1a").label(ZONE, "us-east-1a")])
        .await?;
    for (group, kind) in [
        ("karpenter.sh", "NodePool"),
        ("karpenter.sh", "NodeClaim"),
        ("karpenter.k8s.aws", "EC2NodeClass"),
    ] {
        rig.api.serve(group, "v1", kind).await?;
    }
    let labels = json!({"app.kubernetes.io/name": "karpenter"});
    let controller =
        json!({"name": "controller", "image": "registry.example.com/karpenter/controller:1.8.2"});
    let status = "nodeGroups: [{name: workers, health: {cloudProviderTarget: 4, maxSize: 4}}]";
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [controller]}});
    let karpenter = json!({"selector": {"matchLabels": labels}, "template": template});
    let claim = object("NodeClaim", "general-x", json!({}));
    let objects = [
        with_spec(node_class(&[B]), json!({"userData": "hunter2"})),
        node_pool("general", json!({})),
        labelled(claim, json!({"karpenter.sh/nodepool": "general"})),
        labelled(manifest("Deployment", "kube-system/karpenter", karpenter), labels),
        config_map("kube-system/cluster-autoscaler-status", json!({"status": status})),
        runnable_pod("default/web", json!({"nodeSelector": {ZONE: B}})),
    ];
    rig.api.create_all(objects).await?;

    let admin = rig.admin();
    let live = admin.output(&["explain", "web", "-o", "json"]).await?.json()?;
    let pod = &live["pods"][0];
    assert_eq!(
        pod["pools"],
        json!([{"pool": "general", "mayLaunch": true, "zones": ["us-east-1b"], "rejected": []}])
    );
    assert_eq!(pod["notJudged"], json!([]));
    let advice = pod["advice"].to_string();
    assert!(
        advice.contains("general-x") && advice.contains("workers is at its maximum size of 4"),
        "{advice}"
    );

    let snapshot = admin.output(&["snapshot"]).await?.stdout;
    assert!(!snapshot.contains("hunter2") && !snapshot.contains("registry.example.com"));
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, snapshot)?;
    let saved = admin
        .output(&[
            "explain",
            "web",
            "-o",
            "json",
            "-f",
            &file.path().to_string_lossy(),
        ])
        .await?;
    assert_eq!(saved.json()?, live);
    Ok(())
}
