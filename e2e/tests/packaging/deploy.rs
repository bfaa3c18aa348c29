//! The manifests on a real API server, and their arguments on the real binary.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_builders::list;
use zonewise_e2e::ec2::{OTHER, role_arn};
use zonewise_e2e::{
    ControlPlane, Node, Rig, ZONE_ID, eventually, eventually_some, project_root, render_chart,
};

use crate::{container_args, pod_template, render_values};

const PODS: &str = "/api/v1/namespaces/zonewise/pods";

async fn install(plane: &ControlPlane) -> Result<()> {
    let manifests = project_root().join("manifests");
    plane
        .kubectl(&[
            "apply",
            "--warnings-as-errors",
            "--kustomize",
            &manifests.to_string_lossy(),
        ])
        .await?;
    Ok(())
}

/// Pod Security only warns about a Deployment; a Pod gets its real verdict.
async fn admit(plane: &ControlPlane, objects: &[Value]) -> Result<()> {
    plane.apply(&list(objects.to_vec()).to_string()).await?;
    let pod = json!({"metadata": {"name": "trial"}, "spec": pod_template(objects)?["spec"]});
    plane
        .api
        .post(&format!("{PODS}?dryRun=All&fieldValidation=Strict"), &pod)
        .await?;
    Ok(())
}

#[tokio::test]
async fn every_example_is_admitted_under_the_restricted_profile() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane
        .apply(&json!(render_chart(&["--set", "createNamespace=true"]).await?[0]).to_string())
        .await?;

    let examples: Vec<_> = project_root()
        .join("config/values")
        .read_dir()?
        .collect::<Result<_, _>>()?;
    assert!(!examples.is_empty());
    for example in examples {
        admit(
            &plane,
            &render_chart(&["--values", &example.path().to_string_lossy()]).await?,
        )
        .await?;
    }

    let on_the_host = render_chart(&["--set", "hostNetwork=true"]).await?;
    let refusal = admit(&plane, &on_the_host)
        .await
        .expect_err("the profile is not enforced");
    assert!(
        format!("{refusal:#}").contains("violates PodSecurity \"restricted"),
        "{refusal:#}"
    );
    Ok(())
}

#[tokio::test]
async fn the_replicas_get_a_node_each_on_a_new_cluster_without_zone_labels() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let _scheduler = plane.start_scheduler(json!({})).await?;
    let _manager = plane
        .start_controller_manager(&["deployment-controller", "replicaset-controller"])
        .await?;
    let nodes = [
        Node::bare("control")
            .uninitialized()
            .taint("node-role.kubernetes.io/control-plane", "NoSchedule"),
        Node::bare("system")
            .uninitialized()
            .taint("CriticalAddonsOnly", "NoSchedule"),
    ];
    plane.api.create_all(nodes.iter().map(Node::json)).await?;
    install(&plane).await?;

    eventually("one replica on each node", async || {
        let pods = plane.api.list(PODS).await?;
        Ok(nodes
            .iter()
            .all(|node| pods.iter().any(|pod| pod["spec"]["nodeName"] == node.name())))
    })
    .await
}

#[tokio::test]
async fn the_policys_expressions_pass_the_type_check() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let _manager = plane
        .start_controller_manager(&["validatingadmissionpolicy-status-controller"])
        .await?;
    install(&plane).await?;

    let checked = eventually_some("the type check", async || {
        let path = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/zonewise";
        Ok(plane.api.get(path).await?["status"].get("typeChecking").cloned())
    })
    .await?;
    assert_eq!(checked, json!({}));
    Ok(())
}

/// The chart's arguments, but for `run` and `--listen`, which the harness supplies.
async fn flags_for(values: &Value) -> Result<Vec<String>> {
    let args = container_args(&render_values(values).await?)?;
    Ok(args
        .into_iter()
        .filter(|arg| arg != "run" && !arg.starts_with("--listen="))
        .collect())
}

#[tokio::test]
async fn the_binary_takes_every_flag_that_the_chart_can_pass() -> Result<()> {
    let rig = Rig::start_with_switch(Some(false)).await?;
    let aws = json!({
        "region": "us-east-1",
        "assumeRoles": [role_arn(OTHER)],
        "vpcIds": ["vpc-1"],
    });
    let set_ups = [
        (
            "switch",
            json!({"zoneIdInStandardKey": false, "accept": ["karpenter", "vpc-cni"], "aws": aws}),
        ),
        ("selector", json!({"selector": "pool in (a, b)"})),
    ];
    for (name, values) in set_ups {
        let flags = flags_for(&values).await?;
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        let mut controller = rig.zonewise.start(&flags).await?;
        let nodes = [Node::ec2(name, "us-east-1a").label("pool", "a")];
        rig.join(&nodes).await?;
        rig.wait_until_labelled(&nodes).await?;
        assert_eq!(controller.terminate().await?, Some(0));
    }
    Ok(())
}

#[tokio::test]
async fn the_example_zone_map_labels_a_node_without_aws() -> Result<()> {
    let rig = Rig::start().await?;
    rig.join(&[Node::ec2("n1", "us-east-1-bos-1a")]).await?;
    let map = project_root().join("config/zone-map.yaml");
    rig.zonewise
        .output(&["run", "--once", "--zone-map", &map.to_string_lossy()])
        .await?
        .success()?;
    assert_eq!(rig.api.labels("n1").await?[ZONE_ID], "use1-bos1-az1");
    assert_eq!(rig.ec2.total_calls(), 0);
    Ok(())
}
