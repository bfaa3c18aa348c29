//! A cluster with a node in each of three zones, and what an operator does to it.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use zonewise_builders::app;
use zonewise_e2e::{
    BETA, Controller, EBS_KEY, LabelRecorder, Node, Rig, ZONE, ZONE_ID, eventually, path_of, run_with_input,
};

pub const TO_IDS: &str = "--zone-id-in-standard-key";
pub const TO_NAMES: &str = "--zone-id-in-standard-key=false";
const STATE: &str = "/api/v1/namespaces/zonewise/configmaps/zonewise";

#[derive(Clone, Copy, Debug)]
pub enum Style {
    Names,
    Ids,
}

impl Style {
    pub fn of(self, node: &Node) -> &str {
        match self {
            Self::Names => node.zone(),
            Self::Ids => node.zone_id(),
        }
    }

    /// The node with ZONE and BETA in this style, and no ZONE-ID yet.
    pub fn label(self, node: Node) -> Node {
        let (value, name) = (self.of(&node).to_owned(), node.zone().to_owned());
        node.label(ZONE, &value).label(BETA, &value).label(EBS_KEY, &name)
    }
}

#[derive(Debug, Deserialize)]
pub struct Plan {
    pub verdict: String,
    findings: Vec<Finding>,
}

#[derive(Debug, Deserialize)]
pub struct Finding {
    pub rule: String,
    severity: String,
    pub object: String,
    pub when: String,
    pub command: Option<String>,
}

impl Plan {
    pub fn blockers(&self) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .filter(|finding| finding.severity == "blocker")
    }

    /// Each blocker as `rule object`.
    pub fn summary(&self) -> BTreeSet<String> {
        self.blockers()
            .map(|finding| format!("{} {}", finding.rule, finding.object))
            .collect()
    }

    pub fn blocker(&self, object: &str) -> Result<&Finding> {
        self.blockers()
            .find(|finding| finding.object == object)
            .with_context(|| format!("{object} in {self:#?}"))
    }
}

pub struct Cluster {
    pub rig: Rig,
    pub nodes: Vec<Node>,
}

impl Cluster {
    /// Nodes `a`, `b` and `c`, with zone names, and a chart that allows a switch.
    pub async fn start() -> Result<Self> {
        Self::with(Some(true), three_nodes().map(|node| Style::Names.label(node))).await
    }

    pub async fn with(chart_switch: Option<bool>, nodes: impl IntoIterator<Item = Node>) -> Result<Self> {
        let mut cluster = Self {
            rig: Rig::start_with_switch(chart_switch).await?,
            nodes: Vec::new(),
        };
        cluster.join(nodes).await?;
        Ok(cluster)
    }

    /// Like [`Cluster::start`], once the controller has added ZONE-ID.
    pub async fn labelled() -> Result<Self> {
        let cluster = Self::start().await?;
        cluster.run_once(&[], 0).await?;
        Ok(cluster)
    }

    pub async fn join(&mut self, nodes: impl IntoIterator<Item = Node>) -> Result<()> {
        let known = self.nodes.len();
        self.nodes.extend(nodes);
        self.rig.join(&self.nodes[known..]).await
    }

    /// Starts a controller that checks again every second.
    pub async fn controller(&self, flags: &[&str]) -> Result<Controller> {
        self.rig
            .zonewise
            .start(&[flags, &["--check-interval", "1"]].concat())
            .await
    }

    pub async fn run_once(&self, flags: &[&str], exit_code: i32) -> Result<()> {
        let output = self
            .rig
            .zonewise
            .output(&[&["run", "--once"], flags].concat())
            .await?;
        ensure!(
            output.code == Some(exit_code),
            "run {flags:?} should exit with {exit_code}: {output:?}"
        );
        Ok(())
    }

    pub async fn plan(&self, flags: &[&str]) -> Result<Plan> {
        let output = self
            .rig
            .admin()
            .output(&[&["plan", "-o", "json"], flags].concat())
            .await?;
        let plan: Plan = serde_json::from_value(output.json()?)?;
        ensure!(
            output.code == Some(i32::from(plan.verdict != "safe")),
            "wrong exit code: {output:?}"
        );
        Ok(plan)
    }

    pub async fn wait_until_safe(&self, flags: &[&str]) -> Result<()> {
        eventually("a safe plan", async || {
            let plan = self.plan(flags).await?;
            ensure!(plan.verdict == "safe", "{plan:#?}");
            Ok(true)
        })
        .await
    }

    /// Pastes the finding's command into a shell.
    pub async fn cure(&self, finding: &Finding) -> Result<()> {
        let command = finding
            .command
            .as_deref()
            .with_context(|| format!("no command in {finding:#?}"))?;
        self.rig.plane.shell(command).await.map(drop)
    }

    pub async fn delete(&self, yaml: &str) -> Result<()> {
        let mut kubectl = self.rig.plane.kubectl_command().await?;
        run_with_input(kubectl.args(["delete", "--filename=-"]), yaml)
            .await?
            .success()
            .map(drop)
    }

    /// Fails unless every node has its ZONE-ID, and its ZONE and any BETA in this style.
    pub async fn is_uniform(&self, style: Style) -> Result<()> {
        let all = self.rig.api.all_labels().await?;
        for node in &self.nodes {
            let labels = &all[node.name()];
            let label = |key| labels.get(key).map(String::as_str);
            let is_right = label(ZONE_ID) == Some(node.zone_id())
                && label(ZONE) == Some(style.of(node))
                && label(BETA).is_none_or(|beta| beta == style.of(node));
            ensure!(is_right, "{} does not hold {style:?}: {labels:?}", node.name());
        }
        Ok(())
    }

    pub async fn wait_until_uniform(&self, style: Style) -> Result<()> {
        eventually("uniform labels", async || {
            self.is_uniform(style).await.map(|()| true)
        })
        .await
    }

    /// Fails unless every node's ZONE went from its name straight to its ID, and stayed.
    pub async fn each_switched_once(&self, recorder: &LabelRecorder) -> Result<()> {
        recorder.catch_up().await?;
        for node in &self.nodes {
            assert_eq!(recorder.values(node.name(), ZONE), [node.zone(), node.zone_id()]);
        }
        Ok(())
    }

    /// The style in the controller's ConfigMap, or null.
    pub async fn recorded_style(&self) -> Result<Value> {
        Ok(self
            .rig
            .api
            .find(STATE)
            .await?
            .map_or(Value::Null, |state| state["data"]["style"].clone()))
    }

    /// Adds a DaemonSet that a switch would strip of its pod, and returns its path.
    pub async fn add_blocker(&self, zone: &str) -> Result<String> {
        let blocker = workload("DaemonSet", "blocker", json!({"nodeSelector": {ZONE: zone}}));
        Ok(path_of(&self.rig.api.create(&blocker).await?))
    }
}

pub fn three_nodes() -> [Node; 3] {
    ["a", "b", "c"].map(|name| Node::ec2(name, &format!("us-east-1{name}")))
}

pub fn workload(kind: &str, name: &str, pod_spec: Value) -> Value {
    app(kind, "default", name, pod_spec)
}

pub async fn wait_until_held(controller: &Controller) -> Result<()> {
    controller.wait_for_metric("zonewise_switch_held", &[], 1).await
}
