//! What the chart renders, and what it refuses.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_e2e::{Tool, project_root, render_chart};
use zonewise_topology::switch::Rule;

use crate::{container_args, of_kind, pod_template, read_text, render_values, run_in_root};

#[tokio::test]
async fn install_yaml_is_what_the_chart_renders() -> Result<()> {
    let committed: Vec<Value> = serde_saphyr::from_multiple(&read_text("manifests/install.yaml")?)?;
    let rendered = render_chart(&["--set", "createNamespace=true"]).await?;
    assert_eq!(committed, rendered, "run `make manifests`");
    Ok(())
}

#[tokio::test]
async fn the_chart_passes_helm_lint_and_has_the_projects_version() -> Result<()> {
    run_in_root(Tool::Helm, &["lint", "--strict", "manifests/chart"])
        .await?
        .success()?;
    let chart: Value = serde_saphyr::from_str(&read_text("manifests/chart/Chart.yaml")?)?;
    assert_eq!(chart["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
    Ok(())
}

#[tokio::test]
async fn the_switch_flag_is_passed_for_true_and_false_but_not_for_null() -> Result<()> {
    for (value, expected) in [("true", Some("=true")), ("false", Some("=false")), ("null", None)] {
        let objects = render_chart(&["--set", &format!("zoneIdInStandardKey={value}")]).await?;
        let args = container_args(&objects)?;
        assert_eq!(
            args.iter()
                .find_map(|arg| arg.strip_prefix("--zone-id-in-standard-key")),
            expected
        );
    }
    Ok(())
}

#[test]
fn the_schema_accepts_exactly_the_rules_that_block() -> Result<()> {
    let schema: Value = serde_json::from_str(&read_text("manifests/chart/values.schema.json")?)?;
    let blockers: Vec<Rule> = Rule::blockers().collect();
    assert_eq!(schema["properties"]["accept"]["items"]["enum"], json!(blockers));
    Ok(())
}

#[tokio::test]
async fn mistaken_values_are_refused_by_name() {
    let mistakes = [
        (json!({"zoneIDInStandardKey": true}), "zoneIDInStandardKey"),
        (json!({"zoneIdInStandardKey": "false"}), "zoneIdInStandardKey"),
        (
            json!({"zoneIdInStandardKey": true, "selector": "pool=a"}),
            "exclude each other",
        ),
        (
            json!({"zoneMap": "a: b", "aws": {"vpcIds": ["vpc-1"]}}),
            "zoneMap excludes",
        ),
        (json!({"accept": ["csi-colision"]}), "accept"),
        (json!({"aws": {"assumeRole": []}}), "assumeRole"),
        (json!({"aws": {"assumeRoles": ["zonewise"]}}), "assumeRoles"),
        (json!({"image": {"tag": 1.1}}), "tag"),
        (json!({"resources": {"limit": {"memory": "1Gi"}}}), "limit"),
        (
            json!({"tolerations": [{"key": "a", "efect": "NoSchedule"}]}),
            "efect",
        ),
    ];
    for (values, named) in mistakes {
        let error = format!("{:#}", render_values(&values).await.expect_err(named));
        assert!(error.contains(named), "{values}: {error}");
    }
}

#[tokio::test]
async fn values_stay_text_whatever_they_hold() -> Result<()> {
    let text = "a: \"b\" # 'c' {{ .Release.Name }} \\n\n---\nkind: Secret";
    let objects = render_values(&json!({
        "selector": text,
        "zoneMap": text,
        "priorityClassName": text,
        "log": {"filter": text},
        "podAnnotations": {"note": text},
        "podLabels": {"team": "010", "app.kubernetes.io/name": "other"},
    }))
    .await?;

    let pod = pod_template(&objects)?;
    assert!(container_args(&objects)?.contains(&format!("--selector={text}")));
    assert_eq!(of_kind(&objects, "ConfigMap")?["data"]["zone-map.yaml"], text);
    assert_eq!(pod["spec"]["priorityClassName"], text);
    assert_eq!(
        pod["spec"]["containers"][0]["env"][1],
        json!({"name": "RUST_LOG", "value": text})
    );
    assert_eq!(pod["metadata"]["annotations"]["note"], text);
    assert_eq!(pod["metadata"]["labels"]["team"], "010");
    assert_eq!(pod["metadata"]["labels"]["app.kubernetes.io/name"], "zonewise");
    Ok(())
}

#[tokio::test]
async fn a_changed_zone_map_rolls_the_pods() -> Result<()> {
    let before = render_values(&json!({"zoneMap": "us-east-1a: use1-az6"})).await?;
    let after = render_values(&json!({"zoneMap": "us-east-1a: use1-az1"})).await?;
    assert_ne!(pod_template(&before)?, pod_template(&after)?);
    Ok(())
}

#[tokio::test]
async fn the_pod_monitor_selects_the_pods_and_their_port() -> Result<()> {
    let objects = render_chart(&["--set", "podMonitor.enabled=true"]).await?;
    let (monitor, deployment) = (of_kind(&objects, "PodMonitor")?, of_kind(&objects, "Deployment")?);
    assert_eq!(monitor["spec"]["selector"], deployment["spec"]["selector"]);
    assert_eq!(
        monitor["spec"]["podMetricsEndpoints"][0]["port"],
        pod_template(&objects)?["spec"]["containers"][0]["ports"][0]["name"]
    );
    Ok(())
}

async fn kustomize(mut overlay: Value) -> Result<String> {
    let folder = tempfile::tempdir()?;
    std::os::unix::fs::symlink(project_root().join("manifests"), folder.path().join("base"))?;
    overlay["resources"] = json!(["base"]);
    std::fs::write(folder.path().join("kustomization.yaml"), overlay.to_string())?;
    run_in_root(Tool::Kubectl, &["kustomize", &folder.path().to_string_lossy()])
        .await?
        .success()
}

#[tokio::test]
async fn kustomize_can_set_the_image() -> Result<()> {
    let images = json!([{"name": "registry.example/zonewise", "newName": "mine.example/zonewise"}]);
    let objects: Vec<Value> = serde_saphyr::from_multiple(&kustomize(json!({"images": images})).await?)?;
    let image = &pod_template(&objects)?["spec"]["containers"][0]["image"];
    assert_eq!(
        image,
        concat!("mine.example/zonewise:", env!("CARGO_PKG_VERSION"))
    );
    Ok(())
}

/// The policy would keep naming the old namespace. The two Roles share a name, so the move fails.
#[tokio::test]
async fn kustomize_cannot_move_the_account_away_from_its_policy() {
    let error = kustomize(json!({"namespace": "elsewhere"}))
        .await
        .expect_err("the overlay was built");
    assert!(format!("{error:#}").contains("ID conflict"), "{error:#}");
}
