//! The command that a cure prints, pasted into a shell, gets a real workload running.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use zonewise_builders::{app, budget, hard_spread, manifest, pod_anti_affinity, pod_term, scaled, selector};
use zonewise_e2e::{Node, ZONE};

use crate::generate::{HOSTNAME, with};
use crate::live::{Live, is_running};
use crate::objects::{items, name, text, why_unschedulable};
use crate::stage::Stage;

const NAMESPACE: &str = "shop";
const BUDGET: &str = "/apis/policy/v1/namespaces/shop/poddisruptionbudgets/web";

#[tokio::test]
async fn a_rollout_that_its_own_old_pods_block_goes_on() -> Result<()> {
    let shop = Shop::open([Node::numbered(0), Node::numbered(1)]).await?;
    let apart = pod_anti_affinity(pod_term("web", HOSTNAME));
    shop.create(replicated("Deployment", "web", 2, "1", apart))
        .await?;
    shop.wait_for_running("web", 2).await?;
    shop.stage
        .plane
        .kubectl(&["-n", NAMESPACE, "set", "image", "deployment/web", "main=web-2"])
        .await?;

    shop.run_cure(&shop.stuck_pod().await?, "maxUnavailable").await?;

    shop.wait_for_running("web-2", 2).await
}

#[tokio::test]
async fn a_daemon_set_gets_onto_its_full_node() -> Result<()> {
    let shop = Shop::open([Node::numbered(0)]).await?;
    shop.create(replicated("Deployment", "web", 2, "2", json!({})))
        .await?;
    shop.wait_for_running("web", 2).await?;
    shop.create(workload("DaemonSet", "agent", "500m", json!({})))
        .await?;

    shop.run_cure(&shop.stuck_pod().await?, "priorityClassName")
        .await?;

    shop.wait_for_running("agent", 1).await
}

#[tokio::test]
async fn a_moved_pod_makes_room_for_one_that_is_pinned() -> Result<()> {
    for kind in ["Deployment", "StatefulSet"] {
        let shop = Shop::crowded_by(kind).await?;

        shop.run_cure("db-0", "/eviction").await?;

        shop.wait_for_running("db", 1).await?;
        shop.wait_for_running("web", 2).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_budget_that_has_closed_since_refuses_the_move_and_no_cordon_stays() -> Result<()> {
    let shop = Shop::crowded_by("Deployment").await?;
    let command = shop.first_command("db-0", "/eviction").await?;
    let api = &shop.stage.plane.api;
    api.patch(BUDGET, &json!({"spec": {"minAvailable": 2}})).await?;
    shop.wait_for_budget(0).await?;

    let output = shop.paste(&format!("exec 2>&1; {command}")).await?;

    assert!(
        output.contains("would violate the pod's disruption budget"),
        "{output}"
    );
    let pods = api.list("/api/v1/pods").await?;
    assert_eq!(pods.iter().filter(|pod| is_running(pod)).count(), 3);
    let nodes = api.list("/api/v1/nodes").await?;
    assert!(nodes.iter().all(|node| node["spec"]["unschedulable"].is_null()));
    let report = shop.stage.report(&["explain", "-n", NAMESPACE, "db-0"]).await?;
    let advice = report["pods"][0]["advice"].to_string();
    assert!(
        advice.contains("the budget shop/web does not let") && !advice.contains("/eviction"),
        "{advice}"
    );
    Ok(())
}

#[tokio::test]
async fn the_short_cut_on_a_large_cluster_finds_the_sibling_that_lets_a_pod_move() -> Result<()> {
    let shop = Shop::crowded_by("Deployment").await?;
    shop.stage.add_reserved_nodes(3).await?;

    let report = shop.stage.report(&["explain", "-n", NAMESPACE, "db-0"]).await?;

    let entry = &report["pods"][0];
    assert_ne!(entry["notJudged"], json!([]), "all pods were read");
    assert!(
        text(&entry["cures"][0]["command"]).contains("/eviction"),
        "{entry:#}"
    );
    Ok(())
}

#[tokio::test]
async fn a_spread_stops_counting_a_tainted_zone() -> Result<()> {
    let tainted = Node::numbered(2).taint("node.kubernetes.io/unreachable", "NoSchedule");
    let shop = Shop::open([Node::numbered(0), Node::numbered(1), tainted]).await?;
    let spread = hard_spread("web", ZONE, 1);
    shop.create(replicated(
        "Deployment",
        "web",
        3,
        "100m",
        json!({"topologySpreadConstraints": [spread]}),
    ))
    .await?;
    shop.wait_for_running("web", 2).await?;

    shop.run_cure(&shop.stuck_pod().await?, "nodeTaintsPolicy")
        .await?;

    shop.wait_for_running("web", 3).await
}

#[tokio::test]
async fn a_stateful_set_that_asks_for_too_much_starts_with_less() -> Result<()> {
    let shop = Shop::open([Node::numbered(0)]).await?;
    shop.create(replicated("StatefulSet", "db", 1, "64", json!({})))
        .await?;

    shop.run_cure(&shop.stuck_pod().await?, "set resources").await?;

    shop.wait_for_running("db", 1).await
}

#[tokio::test]
async fn a_raised_quota_admits_every_replica() -> Result<()> {
    let shop = Shop::open([Node::numbered(0)]).await?;
    let spec = json!({"hard": {"requests.cpu": "1", "pods": "2"}});
    shop.create(manifest("ResourceQuota", "shop/team", spec)).await?;
    shop.live.until_quotas_are_counted().await?;
    shop.create(replicated("Deployment", "web", 3, "1", json!({})))
        .await?;
    shop.wait_for_running("web", 1).await?;

    shop.run_cure("deployment/web", "resourcequota").await?;

    // A refused ReplicaSet backs off, and a raised quota does not wake it.
    shop.with_new_controllers()
        .await?
        .wait_for_running("web", 3)
        .await
}

struct Shop {
    live: Live,
    stage: Stage,
}

impl Shop {
    async fn open(nodes: impl IntoIterator<Item = Node>) -> Result<Self> {
        let stage = Stage::start().await?;
        stage
            .plane
            .api
            .create_all(nodes.into_iter().map(|node| node.labelled().json()))
            .await?;
        Ok(Self {
            live: Live::start(&stage.plane).await?,
            stage,
        })
    }

    /// `db-0` can use two nodes. One has a pod of `web` in its way, and the other has room only for that pod.
    /// The other pod of `web` is on a third node, and their budget lets one go.
    async fn crowded_by(kind: &str) -> Result<Self> {
        let for_db = |index| {
            with(
                Node::numbered(index).labelled().json(),
                json!({"metadata": {"labels": {"for": "db"}}}),
            )
        };
        let shop = Self::open([Node::numbered(0)]).await?;
        shop.create(for_db(1)).await?;
        shop.create(replicated(kind, "web", 2, "2500m", json!({})))
            .await?;
        shop.wait_for_running("web", 2).await?;
        shop.create(for_db(2)).await?;
        let on_the_other =
            json!({"nodeName": Node::numbered(2).name(), "priorityClassName": "system-cluster-critical"});
        shop.create(replicated("Deployment", "cache", 1, "1500m", on_the_other))
            .await?;
        shop.wait_for_running("cache", 1).await?;
        let one_stays = json!({"minAvailable": 1, "selector": selector("web")});
        shop.create(budget("shop/web", one_stays)).await?;
        shop.wait_for_budget(1).await?;
        shop.create(replicated(
            "StatefulSet",
            "db",
            1,
            "3",
            json!({"nodeSelector": {"for": "db"}}),
        ))
        .await?;
        shop.stuck_pod().await?;
        Ok(shop)
    }

    async fn wait_for_budget(&self, allowed: u64) -> Result<()> {
        let allows = async |_: &[Value]| {
            Ok(self.stage.plane.api.get(BUDGET).await?["status"]["disruptionsAllowed"] == allowed)
        };
        self.live.until("the budget to be counted", allows).await
    }

    async fn with_new_controllers(self) -> Result<Self> {
        drop(self.live);
        Ok(Self {
            live: Live::start(&self.stage.plane).await?,
            stage: self.stage,
        })
    }

    async fn create(&self, object: Value) -> Result<()> {
        self.stage.plane.api.create(&object).await.map(drop)
    }

    async fn wait_for_running(&self, image: &str, count: usize) -> Result<()> {
        let runs_it = |pod: &&Value| is_running(pod) && pod["spec"]["containers"][0]["image"] == image;
        let what = format!("{count} pods of {image} to run");
        self.live
            .until(&what, async |pods| {
                Ok(pods.iter().filter(runs_it).count() >= count)
            })
            .await
    }

    async fn stuck_pod(&self) -> Result<String> {
        let mut stuck = None;
        let found = self.live.until("a pod to be refused", async |pods| {
            stuck = pods
                .iter()
                .find(|pod| why_unschedulable(pod).is_some())
                .map(|pod| name(pod).to_owned());
            Ok(stuck.is_some())
        });
        found.await?;
        stuck.context("a stuck pod")
    }

    async fn run_cure(&self, target: &str, words: &str) -> Result<()> {
        self.paste(&self.first_command(target, words).await?)
            .await
            .map(drop)
    }

    /// The command of the first cure, which must hold `words`.
    async fn first_command(&self, target: &str, words: &str) -> Result<String> {
        let report = self.stage.report(&["explain", "-n", NAMESPACE, target]).await?;
        let cures = &report["pods"][0]["cures"];
        let command = items(cures).next().map_or("", |cure| text(&cure["command"]));
        ensure!(
            command.contains(words),
            "the first cure's command lacks {words:?}: {cures:#}"
        );
        Ok(command.to_owned())
    }

    async fn paste(&self, command: &str) -> Result<String> {
        // A command may wait for the kubelet to end a pod.
        let kubelets = self.live.until("the command to end", async |_| Ok(false));
        tokio::select! {
            output = self.stage.plane.shell(command) => output,
            timeout = kubelets => timeout.map(|()| String::new()),
        }
    }
}

/// Its image has its name.
fn workload(kind: &str, name: &str, cpu: &str, pod_spec: Value) -> Value {
    let container = json!({"name": "main", "image": name, "resources": {"requests": {"cpu": cpu}}});
    let pod_spec = with(pod_spec, json!({"containers": [container]}));
    app(kind, NAMESPACE, name, pod_spec)
}

fn replicated(kind: &str, name: &str, replicas: usize, cpu: &str, pod_spec: Value) -> Value {
    scaled(workload(kind, name, cpu, pod_spec), replicas)
}
