//! Selectors outside pod templates: in admission, on pods' labels and in custom resources.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use zonewise_builders::{
    A, annotated, budget, definition, manifest, namespace, object, pod_anti_affinity, term, with,
};
use zonewise_e2e::{ZONE, eventually, render_chart};

use crate::cluster::{Cluster, Style, TO_IDS, wait_until_held, workload};

#[tokio::test]
async fn built_in_selectors_hold_the_switch_until_their_commands_are_run() -> Result<()> {
    let cluster = Cluster::labelled().await?;
    let api = &cluster.rig.api;
    let on_pods = json!({"matchLabels": {"app": "web", ZONE: A}});
    let ingress = json!([{"ports": [{"port": 80}], "from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}, {"podSelector": on_pods}]}]);
    let spread = json!({"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": on_pods});
    let apart = pod_anti_affinity(json!({"topologyKey": "rack", "labelSelector": on_pods}));
    let runtime = json!({"handler": "runsc", "scheduling": {"nodeSelector": {ZONE: A}}});
    let node_selector = "scheduler.alpha.kubernetes.io/node-selector";
    let it = |kind, spec| manifest(kind, "default/it", spec);
    let pods = with(apart, json!({"topologySpreadConstraints": [spread]}));
    api.create_all([
        object("RuntimeClass", "it", runtime),
        annotated(namespace("it"), node_selector, &format!("{ZONE}={A}")),
        it("Service", json!({"selector": {ZONE: A}, "ports": [{"port": 80}]})),
        it("NetworkPolicy", json!({"podSelector": {}, "ingress": ingress})),
        budget("default/it", json!({"selector": on_pods, "minAvailable": 1})),
        workload("Deployment", "it", pods),
    ])
    .await?;

    let plan = cluster.plan(&[]).await?;
    let expected = [
        "node-selector Namespace/it",
        "node-selector RuntimeClass/it",
        "pod-selector Deployment/default/it",
        "pod-selector NetworkPolicy/default/it",
        "pod-selector PodDisruptionBudget/default/it",
        "pod-selector Service/default/it",
    ];
    assert_eq!(Vec::from_iter(plan.summary()), expected);
    for finding in plan
        .blockers()
        .filter(|finding| finding.object != "Service/default/it")
    {
        cluster.cure(finding).await?;
    }
    assert_eq!(Vec::from_iter(cluster.plan(&[]).await?.summary()), expected[5..]);
    let policy = api
        .get("/apis/networking.k8s.io/v1/namespaces/default/networkpolicies/it")
        .await?;
    assert_eq!(policy["spec"]["ingress"][0]["ports"][0]["port"], 80);

    cluster.run_once(&[TO_IDS], 1).await?;
    api.delete("/api/v1/namespaces/default/services/it").await?;
    cluster.run_once(&[TO_IDS], 0).await?;
    cluster.is_uniform(Style::Ids).await
}

async fn define_scaled_jobs(cluster: &Cluster) -> Result<()> {
    let definition = definition("keda.sh", "v1alpha1", "ScaledJob", "scaledjobs", "Namespaced");
    cluster.rig.api.create(&definition).await?;
    let is_served = async || Ok(report(cluster).await?["customResourceGroups"] == json!(["keda.sh"]));
    eventually("the definition to be served", is_served).await
}

async fn report(cluster: &Cluster) -> Result<Value> {
    cluster.rig.admin().output(&["plan", "-o", "json"]).await?.json()
}

#[tokio::test]
async fn a_custom_resource_holds_the_switch_first_unread_and_then_as_a_blocker() -> Result<()> {
    let cluster = Cluster::labelled().await?;
    let api = &cluster.rig.api;
    define_scaled_jobs(&cluster).await?;
    let job = |selection: Value| {
        let spec = json!({"token": "hunter2", "template": selection});
        manifest("ScaledJob", "default/it", spec)
    };
    api.apply(&job(json!({"nodeSelector": {ZONE: A}}))).await?;

    assert_eq!(
        Vec::from_iter(cluster.plan(&[]).await?.summary()),
        ["custom-resource ScaledJob/default/it"]
    );
    let admin = cluster.rig.admin();
    let table = admin.output(&["plan"]).await?.stdout;
    assert!(table.contains("\n  customResourceGroups: [keda.sh]\n"), "{table}");
    let snapshot = admin.output(&["snapshot"]).await?.success()?;
    assert!(!snapshot.contains("hunter2"));
    let file = cluster.rig.plane.dir().join("snapshot.json");
    std::fs::write(&file, snapshot)?;
    assert_eq!(
        admin
            .output(&["plan", "-f", &file.to_string_lossy()])
            .await?
            .stdout,
        table
    );

    let controller = cluster.controller(&[TO_IDS]).await?;
    wait_until_held(&controller).await?;
    controller.wait_for_log("customResourceGroups: [keda.sh]").await?;

    let chart = render_chart(&[
        "--set=zoneIdInStandardKey=true",
        "--set=customResourceGroups={keda.sh}",
    ])
    .await?;
    for role in chart.iter().filter(|object| object["kind"] == "ClusterRole") {
        api.apply(role).await?;
    }
    controller
        .wait_for_metric("zonewise_switch_blockers", &[("rule", "custom-resource")], 1)
        .await?;
    cluster.is_uniform(Style::Names).await?;

    api.apply(&job(term(ZONE, "In", &[A, "use1-az6"]))).await?;
    cluster.wait_until_uniform(Style::Ids).await?;
    assert!(
        cluster
            .rig
            .plane
            .requests()?
            .iter()
            .all(|request| request.resource != "secrets")
    );
    Ok(())
}

#[tokio::test]
async fn an_api_that_is_down_is_a_gap_unless_it_serves_metrics() -> Result<()> {
    let cluster = Cluster::labelled().await?;
    for group in ["metrics.k8s.io", "widgets.example.com"] {
        let service = json!({
            "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": format!("v1.{group}")},
            "spec": {
                "group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
                "service": {"namespace": "default", "name": "absent"},
            },
        });
        // With no such Service, the API server has no address to dial.
        cluster.rig.api.create(&service).await?;
    }
    eventually("the gap", async || {
        let gaps = report(&cluster).await?["gaps"].take();
        let expected = "custom resources of widgets.example.com could not be listed: \
                        check their APIServices and conversion webhooks";
        ensure!(gaps == json!([expected]), "{gaps}");
        Ok(true)
    })
    .await?;
    cluster.run_once(&[TO_IDS], 1).await?;
    cluster.is_uniform(Style::Names).await
}
