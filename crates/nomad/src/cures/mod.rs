//! What might help a Nomad job. These are proposals: only those that work are shown.

mod clients;
mod new_nodes;
mod room;

use zonewise_diagnosis::NomadChange;
use zonewise_diagnosis::cures::{MOST_NODES, Proposal, Remedy, Step, combinations};
use zonewise_model::nomad::Allocation;
use zonewise_simulator::filters::Findings;
use zonewise_simulator::state::NodeId;

use crate::cause::nearest;
use crate::demand::Demand;
use crate::filter::{Filter, NodeFilter};
use crate::fleet::Fleet;
use crate::plan::Placed;
use crate::typos::Typos;

pub struct GroupCures<'a> {
    /// As the stuck allocation found it.
    pub state: &'a Fleet<'a>,
    pub findings: &'a Findings<Filter>,
    pub demand: &'a Demand<'a>,
    pub outcome: &'a Placed<'a>,
    pub typos: &'a Typos<'a>,
}

impl GroupCures<'_> {
    pub fn propose(&self) -> Vec<Proposal> {
        let mut proposals = Vec::new();
        let candidates = self.findings.passing_all([]);
        for node in nearest(self.state, self.findings, &candidates)
            .into_iter()
            .take(MOST_NODES)
        {
            let failing: Vec<usize> = self.findings.failing_on(node).collect();
            let is_alike = |other: &NodeId| {
                *other != node && self.findings.failing_on(*other).eq(failing.iter().copied())
            };
            let nodes: Vec<NodeId> = [node]
                .into_iter()
                .chain(candidates.ones().filter(is_alike))
                .take(self.outcome.missing())
                .collect();
            let failing: Vec<&Filter> = failing
                .iter()
                .map(|position| &self.findings.filters[*position])
                .collect();
            proposals.extend(self.for_nodes(&nodes, &failing).into_iter().map(Proposal::from));
            proposals.extend(
                self.add_nodes(node, &failing)
                    .map(|step| Proposal::from(vec![step])),
            );
        }
        let count = self.outcome.wanted - self.outcome.missing().min(self.outcome.wanted);
        if count > 0 && self.outcome.replaces.is_none() && !self.demand.job.is_system() {
            let lower = Step::new(
                Remedy::LowerCount,
                format!("lower its count to {count}"),
                [NomadChange::SetCount { count }],
            );
            proposals.push(vec![lower].into());
        }
        proposals
    }

    /// The ways to make `nodes` pass: each takes one step for every filter that they fail.
    fn for_nodes(&self, nodes: &[NodeId], failing: &[&Filter]) -> Vec<Vec<Step>> {
        let is_implied =
            |filter: &&&Filter| matches!(filter, Filter::Node(NodeFilter::Constraint(_, Some(_))));
        let choices = failing
            .iter()
            .filter(|filter| !is_implied(filter))
            .map(|filter| self.steps(filter, nodes));
        let choices = self
            .install_implied(nodes, failing)
            .map(|step| vec![step])
            .into_iter()
            .chain(choices);
        combinations(
            choices
                .map(|steps| steps.into_iter().map(|step| vec![step]).collect())
                .collect(),
        )
    }

    fn steps(&self, filter: &Filter, nodes: &[NodeId]) -> Vec<Step> {
        let missing = self.outcome.missing();
        match filter {
            Filter::Node(filter) => self.steps_for_node(filter, nodes),
            Filter::Volume { volume, fault } => Vec::from_iter(self.free_volume(volume, fault)),
            Filter::MaxVolumes { .. } => Vec::new(),
            Filter::DistinctHosts { .. } if self.demand.job.is_system() => Vec::new(),
            Filter::DistinctHosts { .. } => {
                vec![Step::new(
                    Remedy::DropDistinctHosts,
                    "remove distinct_hosts",
                    [NomadChange::DropDistinctHosts],
                )]
            }
            Filter::DistinctProperty { target, most, .. } => {
                let placed = self.outcome.wanted.saturating_sub(missing).max(1);
                let most = (most * self.outcome.wanted).div_ceil(placed).max(most + 1);
                let message = format!("set value = {most} in its distinct_property on {target}");
                vec![Step::new(
                    Remedy::RaiseDistinctProperty,
                    message,
                    [NomadChange::SetDistinctProperty {
                        target: target.clone(),
                        most,
                    }],
                )]
            }
            Filter::StaticPort { port, .. } => {
                let message = format!("use a dynamic port in place of the static {port}");
                let holds_it =
                    |allocation: &&Allocation| allocation.ports().iter().any(|held| held.value == *port);
                let holder = self
                    .strangers(nodes[0])
                    .find(holds_it)
                    .map(|allocation| self.stop(&[allocation]));
                [Step::new(
                    Remedy::UseDynamicPort,
                    message,
                    [NomadChange::MakePortDynamic { port: *port }],
                )]
                .into_iter()
                .chain(holder)
                .collect()
            }
            Filter::Resource(resource, asked) => self
                .ask_for_less(*resource, nodes)
                .into_iter()
                .chain(self.make_room(*resource, *asked, nodes[0]))
                .collect(),
        }
    }
}
