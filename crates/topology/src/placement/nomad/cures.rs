//! What might help a Nomad job. These are proposals: only those that work are shown.

use super::cause::nearest;
use super::change::{Change, ClientEdit};
use super::constraint::{DATACENTER, key_of};
use super::demand::Demand;
use super::filter::{Filter, NodeFilter, VolumeFault};
use super::plan::Outcome;
use super::resources::{self, Resource};
use super::slips::Slips;
use super::state::State;
use crate::matcher::Selector;
use crate::model::Labels;
use crate::model::nomad::{Allocation, Constraint, Node, Unavailable, is_zone_key};
use crate::placement::cures::{Harm, MOST_COMBINATIONS, MOST_NODES, Proposal, Step};
use crate::placement::findings::Findings;
use crate::{Str, placement, text};

/// More than this is no longer a command to paste.
const MOST_COMMANDS: usize = 4;
const MOST_NEW_NODES: usize = 1000;

pub struct Search<'a> {
    /// As the stuck allocation found it.
    pub state: &'a State<'a>,
    pub findings: &'a Findings<Filter>,
    pub demand: &'a Demand<'a>,
    pub outcome: &'a Outcome<'a>,
    pub slips: &'a Slips<'a>,
}

fn step(kind: &'static str, harm: Harm, message: String, changes: impl IntoIterator<Item = Change>) -> Step {
    Step::new(
        kind,
        harm,
        message,
        changes.into_iter().map(placement::Change::Nomad).collect(),
    )
}

impl Search<'_> {
    pub fn propose(&self) -> Vec<Proposal> {
        let mut proposals = Vec::new();
        let candidates = self.findings.passing_all([]);
        for node in nearest(self.state, self.findings, &candidates)
            .into_iter()
            .take(MOST_NODES)
        {
            let failing: Vec<usize> = self.findings.failing_on(node).collect();
            let is_alike = |other: &usize| {
                *other != node && self.findings.failing_on(*other).eq(failing.iter().copied())
            };
            let nodes: Vec<usize> = [node]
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
            let lower = step(
                "count",
                Harm::Displaces,
                format!("lower its count to {count}"),
                [Change::SetCount { count }],
            );
            proposals.push(vec![lower].into());
        }
        proposals
    }

    /// The ways to make `nodes` pass: each takes one step for every filter that they fail.
    fn for_nodes(&self, nodes: &[usize], failing: &[&Filter]) -> Vec<Vec<Step>> {
        let mut ways = vec![Vec::from_iter(self.install_implied(nodes, failing))];
        for filter in failing
            .iter()
            .filter(|filter| !matches!(filter, Filter::Node(NodeFilter::Constraint(_, Some(_)))))
        {
            let steps = self.steps(filter, nodes);
            let longer = ways.iter().flat_map(|way| {
                steps
                    .iter()
                    .map(|step| [way.as_slice(), std::slice::from_ref(step)].concat())
            });
            ways = longer.take(MOST_COMBINATIONS).collect();
        }
        ways
    }

    fn names(&self, nodes: &[usize]) -> String {
        text::list(
            nodes.iter().map(|node| &self.state.index.names[*node]),
            MOST_COMMANDS,
        )
    }

    fn edits(&self, nodes: &[usize], edit: impl Fn(&Node) -> ClientEdit) -> Vec<Change> {
        let change = |node: &usize| Change::EditClient {
            node: self.state.index.names[*node].clone(),
            edit: edit(self.state.node(*node)),
        };
        nodes.iter().map(change).collect()
    }

    fn command(&self, nodes: &[usize], for_id: impl Fn(&str) -> String) -> Option<String> {
        let commands = nodes
            .iter()
            .map(|node| for_id(&text::shell_word(&self.state.node(*node).id)));
        (nodes.len() <= MOST_COMMANDS).then(|| commands.collect::<Vec<_>>().join(" && "))
    }

    /// Bridge mode alone implies five constraints, which are one piece of work.
    fn install_implied(&self, nodes: &[usize], failing: &[&Filter]) -> Option<Step> {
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
        (!needs.is_empty()).then(|| step("implied", Harm::Restart, message, changes))
    }

    fn steps(&self, filter: &Filter, nodes: &[usize]) -> Vec<Step> {
        let missing = self.outcome.missing();
        match filter {
            Filter::Node(filter) => self.steps_for_node(filter, nodes),
            Filter::Volume { volume, fault } => Vec::from_iter(self.free_volume(volume, fault)),
            Filter::MaxVolumes { .. } => Vec::new(),
            Filter::DistinctHosts { .. } if self.demand.job.is_system() => Vec::new(),
            Filter::DistinctHosts { .. } => {
                vec![step(
                    "distinct-hosts",
                    Harm::Weakens,
                    "remove distinct_hosts".into(),
                    [Change::DropDistinctHosts],
                )]
            }
            Filter::DistinctProperty { target, most, .. } => {
                let placed = self.outcome.wanted.saturating_sub(missing).max(1);
                let most = (most * self.outcome.wanted).div_ceil(placed).max(most + 1);
                let message = format!("set value = {most} in its distinct_property on {target}");
                vec![step(
                    "distinct-property",
                    Harm::Weakens,
                    message,
                    [Change::SetDistinctProperty {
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
                [step(
                    "dynamic-port",
                    Harm::Weakens,
                    message,
                    [Change::MakePortDynamic { port: *port }],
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

    fn steps_for_node(&self, filter: &NodeFilter, nodes: &[usize]) -> Vec<Step> {
        let (node, names) = (self.state.node(nodes[0]), self.names(nodes));
        let configure = |kind, message: String, edit: ClientEdit| {
            step(kind, Harm::Restart, message, self.edits(nodes, |_| edit.clone()))
        };
        let harm_of_moving = |target, wanted: &Str| {
            if self.slips.similar_value(target, wanted).is_some() {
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
                let change = Change::SetNodePool {
                    pool: node.pool().into(),
                };
                step(
                    "pool",
                    harm_of_moving("${node.pool}", wanted),
                    format!("set node_pool = \"{}\"", node.pool()),
                    [change],
                )
            }
            NodeFilter::Datacenters(wanted) => {
                let change = Change::AddDatacenter {
                    datacenter: node.datacenter.clone(),
                };
                step(
                    "datacenter",
                    harm_of_moving(DATACENTER, &wanted[0]),
                    format!("add {} to its datacenters", node.datacenter),
                    [change],
                )
            }
            NodeFilter::Driver(name) => configure(
                "driver",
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
                    "network",
                    format!("{work} on {names}, and restart Nomad there"),
                    ClientEdit::NetworkMode(mode.clone()),
                )
            }
            NodeFilter::HostNetwork(name) => configure(
                "host-network",
                format!("add host_network \"{name}\" to the client's configuration on {names}"),
                ClientEdit::HostNetwork(name.clone()),
            ),
            NodeFilter::HostVolume { name, .. } if node.host_volumes.get(name).is_some() => configure(
                "host-volume",
                format!("set read_only = false in host_volume \"{name}\" on {names}"),
                ClientEdit::HostVolume(name.clone()),
            ),
            NodeFilter::HostVolume { name, .. } => {
                let message = format!("add host_volume \"{name}\" to the client's configuration on {names}");
                step(
                    "host-volume",
                    Harm::CopiesData,
                    message,
                    self.edits(nodes, |_| ClientEdit::HostVolume(name.clone())),
                )
                .warning("It will not have the data that the volume has on any other node.".to_owned())
            }
            NodeFilter::Plugin { plugin, .. } => {
                let edit = |node: &Node| ClientEdit::Plugin {
                    id: plugin.clone(),
                    segments: self.segments_on(node, plugin),
                };
                step(
                    "plugin",
                    Harm::None,
                    format!("run a healthy node plugin {plugin} on {names}"),
                    self.edits(nodes, edit),
                )
            }
        }]
    }

    fn steps_for_constraint(&self, constraint: &Constraint, nodes: &[usize]) -> Vec<Step> {
        let replace = |new| {
            [Change::ReplaceConstraint {
                old: constraint.clone(),
                new,
            }]
        };
        if let Some(slip) = self.slips.in_constraint(constraint) {
            return vec![step(
                "slip",
                Harm::None,
                format!("correct its constraint to {}", slip.meant),
                replace(Some(slip.meant)),
            )];
        }
        let mut steps = vec![step(
            "constraint",
            Harm::Weakens,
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
            steps.push(step("meta", Harm::Money, message, self.edits(nodes, edit)).command(command));
        }
        steps
    }

    fn bring_back(&self, nodes: &[usize]) -> Option<Step> {
        let why = self.state.node(nodes[0]).unavailable()?;
        let nodes: Vec<usize> = nodes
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
        Some(
            step(
                "status",
                Harm::None,
                message,
                self.edits(&nodes, |_| ClientEdit::Ready),
            )
            .command(command),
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

    fn free_volume(&self, volume: &Str, fault: &VolumeFault) -> Option<Step> {
        match fault {
            VolumeFault::StaleClaim(_) => Some(
                step("claim", Harm::Restart, format!("release the stale claim on {volume}"), [Change::ReleaseClaims { volume: volume.clone() }])
                    .command("nomad system gc".to_owned())
                    .warning("If the claim stays, make sure that the disk is detached, deregister the volume with -force, and register it again.".to_owned()),
            ),
            VolumeFault::InUse { holder: Some(id), .. } => {
                let volume = self.demand.csi_volume(self.state.index.nomad, volume)?;
                let holder = self.state.index.nomad.writers(volume).find(|writer| writer.id == id)?.allocation?;
                Some(self.stop(&[holder]))
            }
            _ => None,
        }
    }

    fn strangers(&self, node: usize) -> impl Iterator<Item = &Allocation> {
        self.state
            .residents(node)
            .filter(|allocation| !allocation.is_of(self.demand.job))
    }

    /// There is no command: Nomad would place an allocation that is only stopped again, perhaps in the same spot.
    fn stop(&self, allocations: &[&Allocation]) -> Step {
        let titles = text::and(allocations.iter().map(|allocation| allocation.title()));
        let changes = allocations.iter().map(|allocation| Change::StopAllocation {
            id: allocation.id.clone(),
        });
        step(
            "stop",
            Harm::Displaces,
            format!("take {titles} away, by stopping or scaling down that job"),
            changes,
        )
    }

    fn make_room(&self, resource: Resource, asked: i64, node: usize) -> Option<Step> {
        let held = |allocation: &Allocation| {
            resources::held_by(allocation).map_or(0, |held| held[resource as usize])
        };
        let lacking = asked.saturating_sub(self.state.free(node, resource)?);
        let enough = self
            .strangers(node)
            .filter(|allocation| held(allocation) >= lacking);
        Some(self.stop(&[enough.min_by_key(|allocation| held(allocation))?]))
    }

    fn ask_for_less(&self, resource: Resource, nodes: &[usize]) -> Option<Step> {
        let to = nodes
            .iter()
            .filter_map(|node| self.state.free(*node, resource))
            .min()?;
        let asked = self.demand.filters.iter().find_map(|filter| match filter {
            Filter::Resource(own, asked) if *own == resource => Some(*asked),
            _ => None,
        })?;
        let message = format!("ask for at most {} in all", resource.spell(to));
        // A sliver of what was asked for would place, and then not run.
        (to >= asked.div_euclid(2).max(1)).then(|| {
            step(
                "lower",
                Harm::Weakens,
                message,
                [Change::LowerResource { resource, to }],
            )
        })
    }

    fn add_nodes(&self, like: usize, failing: &[&Filter]) -> Option<Step> {
        let node = self.state.node(like);
        let (mut edits, mut traits) = (vec![ClientEdit::Ready], String::new());
        for filter in failing {
            match filter {
                Filter::Node(NodeFilter::Topology { plugin, reach, .. }) => {
                    let segments = moved_to(node.plugins.get(plugin)?.segments()?, reach)?;
                    let zone = segments
                        .iter()
                        .find(|(key, _)| is_zone_key(key))
                        .map(|(_, zone)| zone);
                    traits += &zone.map_or_else(|| format!(" where {reach}"), |zone| format!(" in {zone}"));
                    edits.push(ClientEdit::Plugin {
                        id: plugin.clone(),
                        segments: Some(segments),
                    });
                }
                Filter::Resource(resource, asked) if resource.capacity(node) < Some(*asked) => {
                    traits += &format!(" with {}", resource.spell(*asked));
                }
                Filter::Node(NodeFilter::Available) => {}
                Filter::Node(_) | Filter::Volume { .. } => return None,
                _ => {}
            }
        }
        let fit = |filter: &Filter| match filter {
            Filter::Resource(resource, asked) => Some((resource.capacity(node)? / asked).max(1) as usize),
            Filter::DistinctHosts { .. } | Filter::StaticPort { .. } => Some(1),
            _ => None,
        };
        let each = self
            .demand
            .filters
            .iter()
            .filter_map(fit)
            .min()
            .unwrap_or(usize::MAX);
        let count = self.outcome.missing().div_ceil(each).min(MOST_NEW_NODES);
        let like = self.state.index.names[like].clone();
        let but = if traits.is_empty() { "" } else { ", but" };
        let message = format!(
            "add {} like {like}{but}{traits}",
            if count == 1 {
                "a node".into()
            } else {
                format!("{count} nodes")
            }
        );
        // A copy of a node has its host volumes' names, and none of their data.
        let is_stateless = self.demand.group.volumes.values().all(|request| request.is_csi());
        let added = step(
            "add-nodes",
            if is_stateless {
                Harm::Money
            } else {
                Harm::CopiesData
            },
            message,
            [Change::AddClients { like, count, edits }],
        );
        Some(added.warning((!is_stateless).then(|| "Its host volumes start out empty.".to_owned())))
    }
}

/// A node's segments, were it where the volume is. Every key that held its zone then holds the new one.
fn moved_to(segments: &Labels, reach: &Selector) -> Option<Labels> {
    let term = reach
        .terms
        .iter()
        .find(|term| term.iter().all(|wanted| segments.get(&wanted.key).is_some()))?;
    let moved = |value: &Str| {
        let wanted = term
            .iter()
            .find(|wanted| segments.get(&wanted.key) == Some(value));
        wanted.map_or(value, |wanted| &wanted.values[0]).clone()
    };
    Some(
        segments
            .iter()
            .map(|(key, value)| (key.clone(), moved(value)))
            .collect(),
    )
}
