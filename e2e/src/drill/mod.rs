//! Fault drills, which the fault tests check for correctness and the soak for speed.

mod outage;
mod takeover;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::{Controller, LabelRecorder, Node, Proxy, Rig, eventually};
pub use outage::Outage;
pub use takeover::Replica;

/// How long work took to go on after a fault.
pub struct Recovery {
    pub fault: String,
    pub took: Duration,
    pub target: Duration,
}

impl Recovery {
    pub fn is_on_target(&self) -> bool {
        self.took <= self.target
    }
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let verdict = if self.is_on_target() { "met" } else { "MISSED" };
        let (took, target) = (self.took.as_secs_f64(), self.target.as_secs());
        write!(
            f,
            "{:<52} {took:>6.2} s   target {target:>2} s   {verdict}",
            self.fault
        )
    }
}

/// A rig that knows the right labels of every node that joined through it, and watches for others.
pub struct Drill {
    pub rig: Rig,
    pub proxy: Proxy,
    pub recorder: LabelRecorder,
    /// By uid, as a name can be used again.
    joined: HashMap<String, Node>,
    present: BTreeMap<String, Node>,
}

impl Drill {
    pub async fn start() -> Result<Self> {
        Self::on(Rig::start().await?).await
    }

    pub async fn on(rig: Rig) -> Result<Self> {
        let (proxy, recorder) = (
            Proxy::start(&rig.kubeconfig).await?,
            LabelRecorder::start(&rig.api).await?,
        );
        Ok(Self {
            rig,
            proxy,
            recorder,
            joined: HashMap::new(),
            present: BTreeMap::new(),
        })
    }

    /// Starts a controller behind the drill's proxy, and sees it label a first node.
    pub async fn start_controller(&mut self, flags: &[&str]) -> Result<Controller> {
        let controller = self.proxy.front(&self.rig.zonewise).start(flags).await?;
        self.join_next().await?;
        self.wait_until_right().await?;
        Ok(controller)
    }

    pub async fn join(&mut self, node: Node) -> Result<()> {
        self.rig
            .ec2
            .launch(node.instance().context("drills use EC2 nodes")?.clone());
        let created = self.rig.api.create(&node.json()).await?;
        let uid = created["metadata"]["uid"]
            .as_str()
            .context("a created node has a uid")?;
        self.joined.insert(uid.to_owned(), node.clone());
        self.present.insert(node.name().to_owned(), node);
        Ok(())
    }

    /// A node that has not joined yet.
    pub fn next_node(&self) -> Node {
        Node::numbered(self.joined.len())
    }

    pub async fn join_next(&mut self) -> Result<()> {
        self.join(self.next_node()).await
    }

    pub async fn leave(&mut self, name: &str) -> Result<()> {
        self.present.remove(name);
        self.rig.api.delete(&format!("/api/v1/nodes/{name}")).await
    }

    /// Waits until every node is right, and fails if a wrong value was ever seen.
    pub async fn wait_until_right(&self) -> Result<()> {
        eventually("every node to be right", async || {
            let latest = self.recorder.latest();
            for (name, node) in &self.present {
                let labels = latest.get(name);
                ensure!(
                    labels.is_some_and(|labels| node.is_labelled_in(labels)),
                    "{name} has {labels:?}"
                );
            }
            Ok(latest.len() == self.present.len())
        })
        .await?;
        for sighting in self.recorder.history() {
            let node = self
                .joined
                .get(&sighting.uid)
                .context("a node appeared that never joined")?;
            for (key, right) in node.right_labels() {
                let is_wrong = sighting.labels.get(key).is_some_and(|found| found != right);
                ensure!(!is_wrong, "{key} should only ever be {right}: {sighting:?}");
            }
        }
        Ok(())
    }

    /// The time from `since` to the last change of a node, once all are right.
    async fn recovery(&self, fault: String, since: Instant, target: Duration) -> Result<Recovery> {
        self.wait_until_right()
            .await
            .with_context(|| format!("after: {fault}"))?;
        let last_change = self.recorder.history().last().context("no node was seen")?.at;
        Ok(Recovery {
            fault,
            took: last_change.saturating_duration_since(since),
            target,
        })
    }
}
