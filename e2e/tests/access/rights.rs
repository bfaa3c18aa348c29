//! What the reports do with less than an administrator's rights.

use anyhow::Result;
use serde_json::json;
use zonewise_builders::{object, using, with};
use zonewise_e2e::{ControlPlane, Zonewise, eventually, project_root};

use crate::{cluster, pod};

/// The account `shop/on-call`, once `kubectl create` with each of these lines has let it list `resource`.
async fn account(plane: &ControlPlane, lines: &[&str], resource: &str) -> Result<Zonewise> {
    let account = object("ServiceAccount", "shop/on-call", json!({}));
    plane.api.apply(&account).await?;
    for line in lines {
        plane.shell(&format!("kubectl create {line}")).await?;
    }
    let question =
        format!("kubectl auth can-i list {resource} -n shop --as system:serviceaccount:shop:on-call");
    eventually("the right to take effect", async || {
        Ok(plane.shell(&question).await.is_ok())
    })
    .await?;
    Ok(Zonewise::offline().env("KUBECONFIG", plane.kubeconfig_for("shop", "on-call").await?))
}

#[tokio::test]
async fn one_namespace_and_then_nodes_give_what_they_allow() -> Result<()> {
    let plane = cluster().await?;
    plane
        .api
        .create_all([
            pod("no-claim", using("gone")),
            pod("web", json!({"nodeName": "a"})),
        ])
        .await?;
    let in_shop = [
        "role view -n shop --verb=list --resource=pods,pvc,deployments,replicasets,statefulsets",
        "rolebinding view -n shop --role=view --serviceaccount=shop:on-call",
    ];
    let zonewise = account(&plane, &in_shop, "pods").await?;
    let output = zonewise.output(&["explain", "-o", "json"]).await?;
    let causes = [0, 1].map(|index| {
        output
            .json()
            .map(|report| report["pods"][index]["cause"]["rules"][0].clone())
            .ok()
    });
    assert_eq!(
        (output.code, causes),
        (Some(1), [Some(json!("claim-missing")), Some(json!("not-judged"))]),
        "{output:?}"
    );
    let table = zonewise.output(&["explain", "web"]).await?;
    assert!(
        table.code == Some(1) && table.stdout.starts_with("shop/web cannot be judged"),
        "{table:?}"
    );
    zonewise
        .output(&["explain", "-A"])
        .await?
        .assert_refused("pass -n");
    zonewise.output(&["what-if"]).await?.assert_refused("list nodes");

    let on_nodes = [
        "clusterrole nodes --verb=list --resource=nodes",
        "clusterrolebinding nodes --clusterrole=nodes --serviceaccount=shop:on-call",
    ];
    let zonewise = account(&plane, &on_nodes, "nodes").await?;
    let verdict = zonewise
        .output(&["explain", "stuck", "-o", "json"])
        .await?
        .json()?["pods"][0]
        .take();
    assert_eq!(verdict["cause"]["rules"], json!(["node-selector"]));
    assert!(
        verdict["notJudged"]
            .to_string()
            .contains("pods outside the namespace shop"),
        "{verdict}"
    );
    let scenario = zonewise
        .output(&["what-if", "--zone-fails=us-east-1a", "-o", "json"])
        .await?
        .json()?["scenarios"][0]
        .take();
    assert_eq!(
        (
            &scenario["workloads"][0]["after"],
            &scenario["workloads"][0]["certain"]
        ),
        (&json!(0), &json!(false))
    );
    assert!(
        scenario["notJudged"]
            .to_string()
            .contains("pods outside the namespace shop"),
        "{scenario}"
    );

    plane.api.create(&pod("refused", json!({}))).await?;
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "Insufficient cpu"});
    plane
        .api
        .patch(
            "/api/v1/namespaces/shop/pods/refused/status",
            &json!({"status": {"conditions": [condition]}}),
        )
        .await?;
    let table = zonewise.output(&["explain", "refused"]).await?;
    assert!(
        table.code == Some(1) && table.stdout.contains("Insufficient cpu"),
        "{table:?}"
    );

    let file = plane.dir().join("snapshot.json").display().to_string();
    std::fs::write(&file, zonewise.output(&["snapshot"]).await?.success()?)?;
    let saved = zonewise
        .output(&["explain", "-f", &file, "stuck", "-o", "json"])
        .await?
        .json()?;
    assert_eq!(saved["pods"][0], verdict);
    zonewise
        .output(&["explain", "-f", &file, "-n", "other"])
        .await?
        .assert_refused("only the pods of the namespace shop");
    let plan = zonewise
        .output(&["plan", "-f", &file, "-o", "json"])
        .await?
        .json()?;
    assert!(
        plan["gaps"].to_string().contains("the namespace shop alone"),
        "{plan}"
    );
    Ok(())
}

#[tokio::test]
async fn the_shipped_role_reads_all_that_an_administrator_would() -> Result<()> {
    let plane = cluster().await?;
    for (group, version, kind) in [
        ("karpenter.sh", "v1", "NodePool"),
        ("karpenter.sh", "v1", "NodeClaim"),
        ("karpenter.k8s.aws", "v1", "EC2NodeClass"),
        ("eks.amazonaws.com", "v1", "NodeClass"),
        ("crd.k8s.amazonaws.com", "v1alpha1", "ENIConfig"),
    ] {
        plane.api.serve(group, version, kind).await?;
    }
    let role = format!(
        "-f '{}'",
        project_root().join("manifests/reports-role.yaml").display()
    );
    let binding = "clusterrolebinding reports --clusterrole=zonewise-reports --serviceaccount=shop:on-call";
    let zonewise = account(&plane, &[&role, binding], "nodes").await?;
    let ours = zonewise.output(&["snapshot"]).await?;
    let administrators = Zonewise::offline()
        .env("KUBECONFIG", plane.kubeconfig())
        .output(&["snapshot"])
        .await?;
    let timeless = |snapshot| with(snapshot, json!({"zonewise": {"clock": null}}));
    assert_eq!(
        (ours.stderr.as_str(), timeless(ours.json()?)),
        ("", timeless(administrators.json()?))
    );
    Ok(())
}
