//! Volumes and classes that choose a zone by name: the harm that `plan` predicts, and the cures.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_builders::{
    allowed_topologies, csi_volume, in_class, list, reachable_from, sized_claim, storage_class, using, with,
    with_spec,
};
use zonewise_e2e::{EBS_KEY, ZONE, ZONE_ID, eventually, path_of};

use crate::cluster::{Cluster, workload};
use crate::pods::Pods;

const DRIVER: &str = "disk.csi.example.com";
/// Apps, each with a volume of its own name in node `b`'s zone.
const APPS: [&str; 3] = ["pinned", "labelled", "unaffected"];

#[tokio::test]
async fn accepting_the_volume_rules_does_the_predicted_harm() -> Result<()> {
    let (cluster, pods) = start().await?;
    let plan = cluster.plan(&[]).await?;
    let expected = [
        "storage-class StorageClass/zonal",
        "volume-affinity PersistentVolume/pinned",
        "volume-label PersistentVolume/labelled",
    ];
    assert_eq!(plan.summary(), expected.map(String::from).into());
    assert_eq!(plan.blocker("StorageClass/zonal")?.when, "new-volume");

    pods.switch(&cluster, &["volume-affinity", "volume-label", "storage-class"])
        .await?;

    for app in APPS {
        pods.wait_until_on(app, &["b"]).await?;
        pods.evict(app).await?;
    }
    pods.wait_until_stuck("pinned", "didn't match PersistentVolume's node affinity")
        .await?;
    pods.wait_until_stuck("labelled", "no available volume zone")
        .await?;
    pods.wait_until_on("unaffected", &["b"]).await?;
    cluster
        .rig
        .api
        .create_all([claim("new", "zonal"), deployment("new")])
        .await?;
    pods.wait_until_stuck("new", "didn't find available persistent volumes to bind")
        .await
}

#[tokio::test]
async fn with_the_printed_cures_the_plan_is_safe_and_every_volume_stays_usable() -> Result<()> {
    let (cluster, pods) = start().await?;
    let (api, plan) = (&cluster.rig.api, cluster.plan(&[]).await?);

    cluster.cure(plan.blocker("PersistentVolume/labelled")?).await?;
    cluster.cure(plan.blocker("StorageClass/zonal")?).await?;
    // Affinity is immutable, so the cure is the same disk in a new object.
    let recreated = app_with_volume("pinned", volume("pinned", ZONE_ID, "use1-az1"));
    cluster.delete(&list(recreated.clone()).to_string()).await?;
    api.create_all(recreated).await?;
    cluster.wait_until_safe(&[]).await?;
    every_volume_is_usable(&cluster, &pods, "before").await?;

    pods.switch(&cluster, &[]).await?;

    every_volume_is_usable(&cluster, &pods, "after").await
}

#[tokio::test]
async fn a_running_pods_ephemeral_volume_blocks_because_of_its_next_mount() -> Result<()> {
    let cluster = Cluster::labelled().await?;
    let pods = Pods::start(&cluster).await?;
    let mut app = deployment("scratch");
    let template = json!({"spec": claim("", "local")["spec"]});
    app["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "data", "ephemeral": {"volumeClaimTemplate": template}}]);
    let mut disk = volume("scratch", ZONE, "us-east-1b");
    disk["spec"]["storageClassName"] = "local".into();
    cluster
        .rig
        .api
        .create_all([storage_class("local", "kubernetes.io/no-provisioner"), disk, app])
        .await?;
    pods.wait_until_on("scratch", &["b"]).await?;

    let plan = cluster.plan(&[]).await?;

    let finding = plan.blocker("PersistentVolume/scratch")?;
    assert_eq!(
        (finding.rule.as_str(), finding.when.as_str()),
        ("volume-affinity", "restart")
    );
    Ok(())
}

async fn start() -> Result<(Cluster, Pods)> {
    let cluster = Cluster::labelled().await?;
    let pods = Pods::start(&cluster).await?;
    let mut labelled = volume("labelled", "kubernetes.io/os", "linux");
    labelled["metadata"]["labels"] = json!({ZONE: "us-east-1b"});
    let volumes = [
        volume("pinned", ZONE, "us-east-1b"),
        labelled,
        volume("unaffected", EBS_KEY, "us-east-1b"),
    ];
    for (app, volume) in APPS.into_iter().zip(volumes) {
        cluster.rig.api.create_all(app_with_volume(app, volume)).await?;
    }
    let only_c = allowed_topologies(ZONE, &["us-east-1c"]);
    let class = with(storage_class("zonal", DRIVER), only_c);
    cluster.rig.api.create(&class).await?;
    for app in APPS {
        pods.wait_until_on(app, &["b"]).await?;
    }
    Ok((cluster, pods))
}

/// Replacements reach their volumes, and the scheduler asks for a new volume in the class's zone.
async fn every_volume_is_usable(cluster: &Cluster, pods: &Pods, new_app: &str) -> Result<()> {
    for app in APPS {
        pods.evict(app).await?;
        pods.wait_until_on(app, &["b"]).await?;
    }
    let (api, claim) = (&cluster.rig.api, claim(new_app, "zonal"));
    api.create_all([claim.clone(), deployment(new_app)]).await?;
    eventually("a volume to be requested on node c", async || {
        Ok(
            api.get(&path_of(&claim)).await?["metadata"]["annotations"]["volume.kubernetes.io/selected-node"]
                == "c",
        )
    })
    .await
}

fn app_with_volume(name: &str, volume: Value) -> [Value; 3] {
    let mut claim = claim(name, "");
    claim["spec"]["volumeName"] = name.into();
    [volume, claim, deployment(name)]
}

fn volume(name: &str, key: &str, value: &str) -> Value {
    let affinity = json!({"nodeAffinity": reachable_from(key, &[value])});
    with_spec(csi_volume(name, DRIVER, "1Gi"), affinity)
}

fn claim(name: &str, class: &str) -> Value {
    in_class(sized_claim(&format!("default/{name}"), "1Gi"), class)
}

/// One pod, which mounts the claim of the same name.
fn deployment(name: &str) -> Value {
    workload("Deployment", name, using(name))
}
