//! Workloads that choose a zone by name: the harm that `plan` predicts, and the cures that it prints.

use anyhow::Result;

use crate::cluster::Cluster;
use crate::pods::Pods;

const WORKLOADS: &str = include_str!("manifests/workloads.yaml");
const ONE_OFFS: &str = include_str!("manifests/one-offs.yaml");

/// Where each app runs from the start, and where those run that start later.
const RUNNING: [(&str, &[&str]); 8] = [
    ("agent", &["a"]),
    ("shy", &["a", "b"]),
    ("edge", &["b", "c"]),
    ("web", &["b"]),
    ("db", &["a", "a"]),
    ("legacy", &["a"]),
    ("import", &["a"]),
    ("solo", &["a"]),
];
const DORMANT: [(&str, &[&str]); 2] = [("idle", &["c"]), ("backup", &["a"])];

const EDITABLE: [&str; 8] = [
    "CronJob/default/backup",
    "DaemonSet/default/agent",
    "DaemonSet/default/edge",
    "DaemonSet/default/shy",
    "Deployment/default/idle",
    "Deployment/default/web",
    "ReplicaSet/default/legacy",
    "StatefulSet/default/db",
];
const IMMUTABLE: [&str; 2] = ["Job/default/import", "Pod/default/solo"];

#[tokio::test]
async fn accepting_the_node_selector_rule_does_the_predicted_harm() -> Result<()> {
    let (cluster, pods) = start().await?;
    let plan = cluster.plan(&[]).await?;
    let expected = EDITABLE
        .iter()
        .chain(&IMMUTABLE)
        .map(|object| format!("node-selector {object}"));
    assert_eq!(plan.summary(), expected.collect());
    for finding in plan.blockers() {
        assert_eq!(
            finding.when == "now",
            finding.object.starts_with("DaemonSet/"),
            "{finding:?}"
        );
    }

    pods.switch(&cluster, &["node-selector"]).await?;

    pods.wait_until_on("agent", &[]).await?;
    pods.wait_until_on("edge", &["b"]).await?;
    pods.wait_until_on("shy", &["a", "b", "c"]).await?;
    // The rest look healthy until they are replaced.
    wait_for(&pods, &RUNNING[3..]).await?;
    replace_everything(&cluster, &pods, ONE_OFFS).await?;
    for (app, _) in RUNNING[3..].iter().chain(&DORMANT) {
        pods.wait_until_stuck(app, "didn't match Pod's node affinity/selector")
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn with_the_printed_cures_the_plan_is_safe_and_no_pod_notices_the_switch() -> Result<()> {
    let (cluster, pods) = start().await?;
    let plan = cluster.plan(&[]).await?;

    for finding in plan
        .blockers()
        .filter(|finding| EDITABLE.contains(&finding.object.as_str()))
    {
        cluster.cure(finding).await?;
    }
    // A ReplicaSet does not roll, and its old pod would die at the next restart of its kubelet.
    cluster.plan(&[]).await?.blocker("ReplicaSet/default/legacy")?;
    pods.evict("legacy").await?;
    let one_offs = ONE_OFFS.replace(
        "topology.kubernetes.io/zone: us-east-1a",
        "topology.k8s.aws/zone-id: use1-az6",
    );
    recreate(&cluster, &pods, &one_offs).await?;
    for workload in [
        "daemonset/agent",
        "daemonset/shy",
        "daemonset/edge",
        "deployment/web",
        "statefulset/db",
    ] {
        cluster
            .rig
            .plane
            .kubectl(&["rollout", "status", "--timeout=60s", workload])
            .await?;
    }
    wait_for(&pods, &RUNNING).await?;
    cluster.wait_until_safe(&[]).await?;
    let before = pods.uids().await?;

    pods.switch(&cluster, &[]).await?;

    assert_eq!(pods.uids().await?, before);
    replace_everything(&cluster, &pods, &one_offs).await?;
    wait_for(&pods, &RUNNING).await?;
    wait_for(&pods, &DORMANT).await
}

async fn start() -> Result<(Cluster, Pods)> {
    let cluster = Cluster::labelled().await?;
    let pods = Pods::start(&cluster).await?;
    cluster.rig.plane.apply(WORKLOADS).await?;
    cluster.rig.plane.apply(ONE_OFFS).await?;
    wait_for(&pods, &RUNNING).await?;
    Ok((cluster, pods))
}

async fn wait_for(pods: &Pods, places: &[(&str, &[&str])]) -> Result<()> {
    for (app, nodes) in places {
        pods.wait_until_on(app, nodes).await?;
    }
    Ok(())
}

async fn recreate(cluster: &Cluster, pods: &Pods, one_offs: &str) -> Result<()> {
    cluster.delete(one_offs).await?;
    pods.wait_until_on("import", &[]).await?;
    cluster.rig.plane.apply(one_offs).await
}

/// Makes a new pod from every template.
async fn replace_everything(cluster: &Cluster, pods: &Pods, one_offs: &str) -> Result<()> {
    for app in ["agent", "shy", "edge", "web", "db", "legacy"] {
        pods.evict(app).await?;
    }
    cluster
        .rig
        .plane
        .kubectl(&["scale", "deployment/idle", "--replicas=1"])
        .await?;
    cluster
        .rig
        .plane
        .kubectl(&["create", "job", "tonight", "--from=cronjob/backup"])
        .await?;
    recreate(cluster, pods, one_offs).await
}
