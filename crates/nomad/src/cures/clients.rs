//! Steps that change a client, or the job's demands on it.

use zonewise_diagnosis::cures::{Harm, Remedy, Step};
use zonewise_diagnosis::{ClientEdit, NomadChange};
use zonewise_model::nomad::constraint::{DATACENTER, key_of};
use zonewise_model::nomad::{Constraint, Node, Unavailable};
use zonewise_model::{Labels, Str, text};
use zonewise_simulator::state::NodeId;

use super::GroupCures;
use crate::filter::{Filter, NodeFilter};

/// More than this is no longer a command to paste.
const MOST_COMMANDS: usize = 4;

impl GroupCures<'_> {
    fn names(&self, nodes: &[NodeId]) -> String {
        text::list(
            nodes.iter().map(|node| &self.state.index.names[node.index()]),
            MOST_COMMANDS,
        )
    }

    fn edits(&self, nodes: &[NodeId], edit: impl Fn(&Node) -> ClientEdit) -> Vec<NomadChange> {
        let change = |node: &NodeId| NomadChange::EditClient {
            node: self.state.index.names[node.index()].clone(),
            edit: edit(self.state.node(*node)),
        };
        nodes.iter().map(change).collect()
    }

    fn command(&self, nodes: &[NodeId], for_id: impl Fn(&str) -> String) -> Option<String> {
        let commands = nodes
            .iter()
            .map(|node| for_id(&text::shell_word(&self.state.node(*node).id)));
        (nodes.len() <= MOST_COMMANDS).then(|| commands.collect::<Vec<_>>().join(" && "))
    }

    /// Bridge mode alone implies five constraints, which are one piece of work.
    pub(super) fn install_implied(&self, nodes: &[NodeId], failing: &[&Filter]) -> Option<Step> {
        let (mut needs, mut changes) = (Vec::new(), Vec::new());
        for filter in failing {
            if let Filter::Node(NodeFilter::Constraint(constraint, Some(implied))) = filter {
                needs.push(&implied.need);
                changes.extend(self.edits(nodes, |_| ClientEdit::Set {
                    target: constraint.left.clone(),
                    value: implied.example.clone(),
                }));
            }
        }
        let message = format!(
            "give {} {}, and restart Nomad there",
            self.names(nodes),
            text::and(&needs)
        );
        (!needs.is_empty()).then(|| Step::new(Remedy::MeetImplied, message, changes))
    }

    pub(super) fn steps_for_node(&self, filter: &NodeFilter, nodes: &[NodeId]) -> Vec<Step> {
        let (node, names) = (self.state.node(nodes[0]), self.names(nodes));
        let configure = |remedy, message: String, edit: ClientEdit| {
            Step::new(remedy, message, self.edits(nodes, |_| edit.clone()))
        };
        let harm_of_moving = |target, wanted: &Str| {
            if self.typos.similar_value(target, wanted).is_some() {
                Harm::None
            } else {
                Harm::Weakens
            }
        };
        vec![match filter {
            NodeFilter::Constraint(constraint, _) => return self.steps_for_constraint(constraint, nodes),
            NodeFilter::Topology { .. } | NodeFilter::Device { .. } | NodeFilter::Described => {
                return Vec::new();
            }
            NodeFilter::Available => return Vec::from_iter(self.bring_back(nodes)),
            NodeFilter::Pool(wanted) => {
                let change = NomadChange::SetNodePool {
                    pool: node.pool().into(),
                };
                let message = format!("set node_pool = \"{}\"", node.pool());
                Step::new(Remedy::SetNodePool, message, [change]).harm(harm_of_moving("${node.pool}", wanted))
            }
            NodeFilter::Datacenters(wanted) => {
                let change = NomadChange::AddDatacenter {
                    datacenter: node.datacenter.clone(),
                };
                let message = format!("add {} to its datacenters", node.datacenter);
                Step::new(Remedy::AddDatacenter, message, [change])
                    .harm(harm_of_moving(DATACENTER, &wanted[0]))
            }
            NodeFilter::Driver(name) => configure(
                Remedy::EnableTaskDriver,
                format!(
                    "make the driver {name} healthy on {names}: install it, or enable it in the client's configuration"
                ),
                ClientEdit::Driver(name.clone()),
            ),
            NodeFilter::NetworkMode(mode) => {
                let work = mode
                    .strip_prefix("cni/")
                    .map_or("load the kernel's bridge module".into(), |name| {
                        format!("put a network named {name} in the cni_config_dir")
                    });
                configure(
                    Remedy::AddNetworkMode,
                    format!("{work} on {names}, and restart Nomad there"),
                    ClientEdit::NetworkMode(mode.clone()),
                )
            }
            NodeFilter::HostNetwork(name) => configure(
                Remedy::AddHostNetwork,
                format!("add host_network \"{name}\" to the client's configuration on {names}"),
                ClientEdit::HostNetwork(name.clone()),
            ),
            NodeFilter::HostVolume { name, .. } if node.host_volumes.get(name).is_some() => configure(
                Remedy::ProvideHostVolume,
                format!("set read_only = false in host_volume \"{name}\" on {names}"),
                ClientEdit::HostVolume(name.clone()),
            )
            .harm(Harm::Restart),
            NodeFilter::HostVolume { name, .. } => {
                let message = format!("add host_volume \"{name}\" to the client's configuration on {names}");
                configure(
                    Remedy::ProvideHostVolume,
                    message,
                    ClientEdit::HostVolume(name.clone()),
                )
                .warning("It will not have the data that the volume has on any other node.".to_owned())
            }
            NodeFilter::Plugin { plugin, .. } => {
                let edit = |node: &Node| ClientEdit::Plugin {
                    id: plugin.clone(),
                    segments: self.segments_on(node, plugin),
                };
                Step::new(
                    Remedy::InstallDriver,
                    format!("run a healthy node plugin {plugin} on {names}"),
                    self.edits(nodes, edit),
                )
            }
        }]
    }

    fn steps_for_constraint(&self, constraint: &Constraint, nodes: &[NodeId]) -> Vec<Step> {
        let replace = |new| {
            [NomadChange::ReplaceConstraint {
                old: constraint.clone(),
                new,
            }]
        };
        if let Some(slip) = self.typos.in_constraint(constraint) {
            return vec![Step::new(
                Remedy::CorrectTypo,
                format!("correct its constraint to {}", slip.meant),
                replace(Some(slip.meant)),
            )];
        }
        let mut steps = vec![Step::new(
            Remedy::DropSelector,
            format!("remove its constraint {constraint}"),
            replace(None),
        )];
        // Overwriting a value could take the node from the jobs that go by it.
        let is_unset = |key: &&str| {
            nodes
                .iter()
                .all(|node| self.state.node(*node).meta.get(key).is_none())
        };
        if let Some(key) = key_of(&constraint.left, "meta")
            .filter(is_unset)
            .filter(|_| constraint.is_equality())
        {
            let pair = format!("{key}={}", constraint.right);
            let edit = |_: &Node| ClientEdit::Set {
                target: constraint.left.clone(),
                value: constraint.right.clone(),
            };
            let command = self.command(nodes, |id| {
                format!(
                    "nomad node meta apply -node-id {id} -- {}",
                    text::shell_word(&pair)
                )
            });
            let message = format!(
                "set the meta {pair} on {}, if that is true of it",
                self.names(nodes)
            );
            let warning = "Other jobs that go by that key then see it too.".to_owned();
            steps.push(
                Step::new(Remedy::SetMeta, message, self.edits(nodes, edit))
                    .command(command)
                    .warning(warning),
            );
        }
        steps
    }

    fn bring_back(&self, nodes: &[NodeId]) -> Option<Step> {
        let why = self.state.node(nodes[0]).unavailable()?;
        let nodes: Vec<NodeId> = nodes
            .iter()
            .copied()
            .filter(|node| self.state.node(*node).unavailable().as_ref() == Some(&why))
            .collect();
        let names = self.names(&nodes);
        let (message, verb) = match why {
            Unavailable::NotReady(status) => (
                format!("bring back the Nomad client on {names}, which is {status}"),
                None,
            ),
            Unavailable::Draining => (format!("end the drain of {names}"), Some("drain -disable -yes")),
            Unavailable::Ineligible => (format!("make {names} eligible"), Some("eligibility -enable")),
        };
        let command = verb.and_then(|verb| self.command(&nodes, |id| format!("nomad node {verb} {id}")));
        let warning = verb.map(|_| {
            "Any job may then land there, so first find out why it was taken out of use.".to_owned()
        });
        Some(
            Step::new(
                Remedy::Uncordon,
                message,
                self.edits(&nodes, |_| ClientEdit::Ready),
            )
            .command(command)
            .warning(warning),
        )
    }

    /// What the plugin would report on `node`: what it does, or does on another node of that zone.
    fn segments_on(&self, node: &Node, plugin: &str) -> Option<Labels> {
        let peers = self
            .state
            .index
            .nodes
            .iter()
            .copied()
            .filter(|peer| peer.zone().is_some() && peer.zone() == node.zone());
        [node]
            .into_iter()
            .chain(peers)
            .find_map(|node| node.plugins.get(plugin)?.segments())
            .cloned()
    }
}
