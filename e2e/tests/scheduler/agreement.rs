//! Pods, templates and replacements get the node set that kube-scheduler gives.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use zonewise_builders::keys::HOSTNAME;
use zonewise_builders::{EBS, csi_volume, reachable_from, runnable_pod, with_spec};
use zonewise_e2e::{Api, Node, path_of};

use crate::coverage::Coverage;
use crate::generate::PendingPod;
use crate::objects::items;
use crate::oracle::{Verdict, verdicts};
use crate::stage::Stage;

#[tokio::test]
async fn a_pending_pod_fits_exactly_the_nodes_that_the_scheduler_accepts() -> Result<()> {
    let mut stage = Stage::start().await?;
    let (mut coverage, mut tally) = (Coverage::default(), Tally::default());
    while let Some(scenario) = stage.next().await? {
        let verdicts = verdicts(&stage.plane).await?;
        coverage.add(&scenario, &verdicts);
        let report = stage.report(&["explain", "-A"]).await?;
        assert_eq!(
            report["pods"].as_array().map(Vec::len),
            Some(scenario.pending.len())
        );

        let nodes: BTreeSet<_> = stage.plane.api.all_labels().await?.into_keys().collect();
        for pod in &scenario.pending {
            let entry = pod.entry_in(&report);
            tally
                .compare(&stage, "pending", pod, &verdicts[&pod.id()], entry)
                .await?;
            assert_eq!(
                accounted_for(entry),
                nodes,
                "{}: each node fits or has a reason",
                pod.id()
            );
        }
    }
    println!("{coverage}");
    tally.assert_agreement();
    coverage.assert_complete();
    Ok(())
}

/// The API server completes a pod with defaults that a template lacks, and `explain` must do the same.
#[tokio::test]
async fn a_template_fits_where_a_pod_made_from_it_does() -> Result<()> {
    let mut stage = Stage::start().await?;
    let mut tally = Tally::default();
    while let Some(scenario) = stage.next().await? {
        let verdicts = verdicts(&stage.plane).await?;
        for pod in scenario.pending.iter().filter(|pod| pod.is_replaceable()) {
            let metadata = &pod.object["metadata"];
            let deployment = json!({
                "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
                "spec": {
                    "selector": {"matchLabels": metadata["labels"]},
                    "template": {"metadata": {"labels": metadata["labels"]}, "spec": pod.object["spec"]},
                },
            });
            stage.plane.api.create(&deployment).await?;
            let report = stage.explain(pod, &format!("deployment/{}", pod.name())).await?;
            tally
                .compare(&stage, "template", pod, &verdicts[&pod.id()], &report)
                .await?;
        }
    }
    tally.assert_agreement();
    Ok(())
}

/// A replacement faces the cluster that the pod itself faced before it was bound.
#[tokio::test]
async fn a_bound_pods_replacement_fits_where_the_pod_did_while_pending() -> Result<()> {
    let mut stage = Stage::start().await?;
    let mut tally = Tally::default();
    while let Some(scenario) = stage.next().await? {
        let verdicts = verdicts(&stage.plane).await?;
        for pod in scenario.pending.iter().filter(|pod| pod.is_replaceable()) {
            let verdict = &verdicts[&pod.id()];
            let Some(node) = verdict.fits.first() else {
                continue;
            };
            bind(&stage.plane.api, pod, node).await?;
            let report = stage.explain(pod, pod.name()).await?;
            tally.compare(&stage, pod.name(), pod, verdict, &report).await?;
            stage.plane.api.delete(&path_of(&pod.object)).await?;
        }
    }
    tally.assert_agreement();
    Ok(())
}

/// The model holds no disk's address, so this is the one filter of the scheduler's that it cannot run.
#[tokio::test]
async fn a_conflict_over_an_inline_disk_is_listed_as_not_judged() -> Result<()> {
    let stage = Stage::start().await?;
    let disk = json!({"targetPortal": "10.0.0.9:3260", "iqn": "iqn.2020-01.com.example:data", "lun": 0});
    let pod = |name: &str, node: &str| {
        let spec = json!({"nodeName": node, "volumes": [{"name": "data", "iscsi": disk}]});
        runnable_pod(&format!("shop/{name}"), spec)
    };
    stage
        .plane
        .api
        .create_all([Node::bare("only").json(), pod("first", "only"), pod("second", "")])
        .await?;

    let verdict = &verdicts(&stage.plane).await?["shop/second"];
    let report = stage.report(&["explain", "-n", "shop", "second"]).await?;

    assert!(verdict.message.contains("no available disk"), "{verdict:?}");
    assert!(
        report["pods"][0]["notJudged"]
            .to_string()
            .contains("inline disk data"),
        "{report:#}"
    );
    Ok(())
}

#[derive(Default)]
struct Tally {
    exact: usize,
    disagreements: Vec<String>,
}

impl Tally {
    async fn compare(
        &mut self,
        stage: &Stage,
        label: &str,
        pod: &PendingPod,
        verdict: &Verdict,
        entry: &Value,
    ) -> Result<()> {
        let fits: Vec<String> = serde_json::from_value(entry["fits"].clone())?;
        if fits == verdict.fits {
            self.exact += 1;
        } else {
            let dump = stage.save(label).await?;
            self.disagreements.push(format!(
                "{} in {}\n  features:  {:?}\n  zonewise:  {fits:?}\n  scheduler: {:?}\n  {}",
                pod.id(),
                dump.display(),
                pod.features,
                verdict.fits,
                verdict.message
            ));
        }
        Ok(())
    }

    fn assert_agreement(&self) {
        let Self { exact, disagreements } = self;
        println!("{exact} agree, {} disagree", disagreements.len());
        assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
        assert!(*exact > 0, "nothing was compared");
    }
}

fn accounted_for(entry: &Value) -> BTreeSet<String> {
    let rejected = items(&entry["rejected"]).flat_map(|reason| items(&reason["nodes"]));
    items(&entry["fits"])
        .chain(rejected)
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}

/// Binds the pod, and provisions its ephemeral volumes on that node alone.
async fn bind(api: &Api, pod: &PendingPod, node: &str) -> Result<()> {
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod.name()}, "target": {"name": node}});
    api.post(&format!("{}/binding", path_of(&pod.object)), &binding)
        .await?;

    let hostname = &api.labels(node).await?[HOSTNAME];
    let here = reachable_from(HOSTNAME, &[hostname]);
    for volume in items(&pod.object["spec"]["volumes"]).filter(|volume| volume["ephemeral"].is_object()) {
        let name = format!(
            "{}-{}",
            pod.name(),
            volume["name"].as_str().context("a volume name")?
        );
        let spec = json!({"claimRef": {"namespace": pod.namespace(), "name": name}, "nodeAffinity": here});
        api.create(&with_spec(csi_volume(&name, EBS, "10Gi"), spec))
            .await?;
        let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": name}});
        api.patch(
            &format!(
                "/api/v1/namespaces/{}/persistentvolumeclaims/{name}",
                pod.namespace()
            ),
            &bound,
        )
        .await?;
    }
    Ok(())
}
