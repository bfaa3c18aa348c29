//! Makes the changes of a cure, to prove it.

use zonewise_diagnosis::{ClientEdit, NomadChange};
use zonewise_model::nomad::constraint::key_of;
use zonewise_model::nomad::resources::Resource;
use zonewise_model::nomad::{
    Address, Driver, HostVolume, Node, NodeNetwork, NodePlugin, Topology, ZONE_ATTRIBUTE, is_zone_key,
};
use zonewise_model::{Labels, Str};
use zonewise_simulator::state::NodeId;

use crate::demand::Demand;
use crate::filter::{Filter, NodeFilter};
use crate::fleet::Fleet;

/// `group` is the position of the stuck one among `demands`. `None` where the change cannot be made.
pub fn apply(
    change: &NomadChange,
    state: &mut Fleet<'_>,
    demands: &mut [Demand<'_>],
    group: usize,
) -> Option<()> {
    let index = state.index;
    let named = |name: &Str| {
        index
            .names
            .iter()
            .position(|known| known == name)
            .map(NodeId::new)
    };
    match change {
        NomadChange::EditClient { node, edit } => edit_client(edit, state.edit_node(named(node)?))?,
        NomadChange::AddClients { like, count, edits } => {
            let mut node = state.node(named(like)?).clone();
            make_room(&mut node, &demands[group].filters);
            for edit in edits {
                edit_client(edit, &mut node)?;
            }
            for _ in 0..*count {
                let name = Str::from(format!("new-node-{}", state.node_count()));
                state.add_node(Node {
                    id: name.clone(),
                    name,
                    ..node.clone()
                });
            }
        }
        NomadChange::StopAllocation { id } => match index.nomad.allocations.get(id) {
            Some(allocation) => state.stop(allocation),
            None => drop(state.stopped.insert(id.clone())),
        },
        NomadChange::ReleaseClaims { volume } => drop(state.released.insert(volume.clone())),
        NomadChange::SetCount { count } => demands[group].count = *count,
        NomadChange::LowerResource { .. } | NomadChange::MakePortDynamic { .. } => demands[group]
            .filters
            .retain_mut(|filter| edit_filter(change, filter)),
        _ => {
            for demand in demands {
                demand.filters.retain_mut(|filter| edit_filter(change, filter));
            }
        }
    }
    Some(())
}

/// Says whether the filter stays.
fn edit_filter(change: &NomadChange, filter: &mut Filter) -> bool {
    match (change, filter) {
        (NomadChange::SetNodePool { pool }, Filter::Node(NodeFilter::Pool(old))) => *old = pool.clone(),
        (NomadChange::AddDatacenter { datacenter }, Filter::Node(NodeFilter::Datacenters(all))) => {
            all.push(datacenter.clone())
        }
        (NomadChange::ReplaceConstraint { old, new }, Filter::Node(NodeFilter::Constraint(own, None)))
            if own == old =>
        {
            match new {
                Some(new) => *own = new.clone(),
                None => return false,
            }
        }
        (NomadChange::DropDistinctHosts, Filter::DistinctHosts { .. }) => return false,
        (
            NomadChange::SetDistinctProperty { target, most },
            Filter::DistinctProperty {
                target: own,
                most: old,
                ..
            },
        ) if own == target => *old = *most,
        (NomadChange::LowerResource { resource, to }, Filter::Resource(own, amount)) if own == resource => {
            *amount = *to
        }
        (NomadChange::MakePortDynamic { port }, Filter::StaticPort { port: own, .. }) if own == port => {
            return false;
        }
        _ => {}
    }
    true
}

/// Makes a new node large enough for one allocation, if it is not.
fn make_room(node: &mut Node, filters: &[Filter]) {
    for filter in filters {
        let Filter::Resource(resource, asked) = filter else {
            continue;
        };
        let lacking = resource
            .capacity(node)
            .map_or(0, |capacity| asked.saturating_sub(capacity).max(0));
        match (resource, &mut node.node_resources) {
            (Resource::Cpu, Some(total)) => total.cpu.cpu_shares += lacking,
            (Resource::Memory, Some(total)) => total.memory.megabytes += lacking,
            (Resource::Disk, Some(total)) => total.disk.megabytes += lacking,
            _ => {}
        }
    }
}

fn edit_client(edit: &ClientEdit, node: &mut Node) -> Option<()> {
    match edit {
        ClientEdit::Ready => {
            node.status = "ready".into();
            node.scheduling_eligibility = "eligible".into();
            node.drain = false;
            node.drain_strategy = None;
        }
        ClientEdit::Set { target, value } => match key_of(target, "attr") {
            Some(key) => node.attributes = node.attributes.with([(key, value.clone())]),
            None => node.meta = node.meta.with([(key_of(target, "meta")?, value.clone())]),
        },
        ClientEdit::Driver(name) => {
            node.drivers = node.drivers.with([(
                name.clone(),
                Driver {
                    detected: true,
                    healthy: true,
                },
            )])
        }
        ClientEdit::HostVolume(name) => {
            node.host_volumes = node.host_volumes.with([(name.clone(), HostVolume::default())])
        }
        ClientEdit::NetworkMode(mode) => {
            node.node_resources.as_mut()?.node_networks.push(NodeNetwork {
                mode: mode.clone(),
                addresses: Vec::new(),
            });
        }
        ClientEdit::HostNetwork(name) => {
            let addresses = vec![Address {
                alias: name.clone(),
                ..Address::default()
            }];
            node.node_resources.as_mut()?.node_networks.push(NodeNetwork {
                mode: "host".into(),
                addresses,
            });
        }
        ClientEdit::Plugin { id, segments } => {
            let plugin: &mut NodePlugin = node.plugins.entry(id.clone()).or_default();
            plugin.healthy = Some(true);
            plugin.node_info.accessible_topology = segments.clone().map(|segments| Topology { segments });
            let zones = segments
                .iter()
                .flat_map(Labels::iter)
                .filter(|(key, _)| is_zone_key(key));
            node.attributes = node
                .attributes
                .with(zones.map(|(_, zone)| (ZONE_ATTRIBUTE, zone.clone())));
        }
    }
    Some(())
}
