//! How many volumes of one driver a node can attach.

use std::collections::BTreeMap;

use zonewise_model::{Rejection, Str, text};

use super::{Basis, Claims, Constraint, Driver, Need, Rule};
use crate::candidate::Candidate;
use crate::state::{Attachment, NodeId, Nodes, PodId, State};
use crate::words;

pub struct AttachLimit {
    pub driver: Str,
    /// The pod's volumes, each with the nodes where another pod has it attached already.
    volumes: Vec<(Attachment, Vec<NodeId>)>,
}

impl AttachLimit {
    /// How many attachments the pod adds on `node`.
    pub fn needed_on(&self, node: NodeId) -> i64 {
        self.volumes
            .iter()
            .filter(|(_, attached)| !attached.contains(&node))
            .count() as i64
    }

    pub fn volume_count(&self) -> usize {
        self.volumes.len()
    }

    /// `24 of 25`.
    fn usage(&self, state: &State<'_>, node: NodeId) -> (i64, i64) {
        let limit = state.attach_limit(node, &self.driver).unwrap_or_default();
        (limit - state.free_attachments(&self.driver)[node], limit)
    }
}

impl Constraint for AttachLimit {
    fn all(state: &State<'_>, candidate: &Candidate, _: &Claims<'_>) -> Vec<Self> {
        let mut by_driver = BTreeMap::<Str, BTreeMap<Attachment, Vec<NodeId>>>::new();
        for name in candidate.pod.claim_names() {
            let Some(attachment) = candidate
                .claim(state, &name)
                .and_then(|claim| state.attachment_for(claim))
            else {
                continue;
            };
            let users = state.users_of_claim(candidate.namespace(), &name);
            let nodes = state.placed(&users).map(|(_, node)| node).collect();
            by_driver
                .entry(attachment.driver.clone())
                .or_default()
                .insert(attachment, nodes);
        }
        by_driver
            .into_iter()
            .map(|(driver, volumes)| AttachLimit {
                driver,
                volumes: volumes.into_iter().collect(),
            })
            .collect()
    }

    fn rule(&self) -> Rule {
        Rule::AttachLimit
    }

    fn basis(&self) -> Basis {
        Basis::Attachments
    }

    fn retain(&self, state: &State<'_>, nodes: &mut Nodes) {
        let free = state.free_attachments(&self.driver);
        nodes.retain(|node| {
            free[node] >= self.volumes.len() as i64
                || self.needed_on(node) <= free[node].max(0)
                || state.partly_read.contains(node)
        });
    }

    fn title(&self) -> String {
        "attachments".into()
    }

    fn demand(&self, _: &State<'_>) -> String {
        format!(
            "it needs {} of {}",
            text::count(self.volumes.len(), "free attachment"),
            self.driver
        )
    }

    fn fault(&self, state: &State<'_>, nodes: &Nodes) -> String {
        let free = state.free_attachments(&self.driver);
        match nodes.ones().all(|node| free[node] <= 0) {
            true => format!("is at its attach limit for {}", self.driver),
            false => format!(
                "is too near its attach limit for {} more volumes of {}",
                self.volumes.len(),
                self.driver
            ),
        }
    }

    fn fault_in_detail(&self, state: &State<'_>, node: NodeId) -> String {
        let (used, limit) = self.usage(state, node);
        let holders = self.holders(state, node);
        let lingering = state.left_attached(node, &self.driver).len();
        let users = [
            (!holders.is_empty()).then(|| words::pod_names(state, holders, 3)),
            (lingering > 0).then(|| format!("{} that no pod uses", text::count(lingering, "volume"))),
        ];
        let users = text::and(users.into_iter().flatten());
        let held = if users.is_empty() {
            users
        } else {
            format!(", held by {users}")
        };
        format!("has {used} of its {limit} attachments in use{held}")
    }

    fn rejections(&self, state: &State<'_>, nodes: &Nodes) -> Vec<Rejection> {
        let need = format!(
            "the pod needs to attach {} of {}",
            text::count(self.volumes.len(), "volume"),
            self.driver
        );
        let words = |(used, limit): &_| (need.clone(), format!("{used} of {limit} attachments in use"));
        self.rule()
            .rejects(state, nodes, |node| self.usage(state, node), words)
    }

    fn holders(&self, state: &State<'_>, node: NodeId) -> Vec<PodId> {
        let holds = |pod: &PodId| {
            state
                .attachments_of(*pod)
                .any(|attachment| attachment.driver == self.driver)
        };
        state.pods_on(node).iter().copied().filter(holds).collect()
    }

    fn new_node_needs(&self, state: &State<'_>) -> Need {
        match Driver::runs_anywhere(state, &self.driver) {
            true => Need::Driver(self.driver.clone()),
            false => Need::Nothing,
        }
    }
}
