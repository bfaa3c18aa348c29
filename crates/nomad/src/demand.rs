//! Turns a task group into filters.

use itertools::Itertools;
use zonewise_model::Str;
use zonewise_model::nomad::resources::{self, Resource};
use zonewise_model::nomad::{
    Constraint, DEFAULT, Group, Job, Network, Nomad, Task, Volume, VolumeRequest, is_single_writer,
};
use zonewise_topology::segments;

use crate::filter::{Filter, NodeFilter, VolumeFault, parse_bool};
use crate::fleet::Fleet;
use crate::implied;

/// What each allocation of one group asks for.
#[derive(Clone)]
pub struct Demand<'a> {
    pub job: &'a Job,
    pub group: &'a Group,
    pub count: usize,
    /// All but those of volumes, which can differ from one allocation to the next.
    pub filters: Vec<Filter>,
}

impl<'a> Demand<'a> {
    pub fn new(job: &'a Job, group: &'a Group, checks_cni_plugins: bool) -> Self {
        let tasks = [group.tasks.clone(), implied::proxy_tasks(group)].concat();
        let mut filters = vec![Filter::Node(NodeFilter::Pool(job.pool().into()))];
        if !job.datacenters.is_empty() {
            filters.push(Filter::Node(NodeFilter::Datacenters(job.datacenters.clone())));
        }
        filters.extend(constraints(job, group, checks_cni_plugins));
        filters.extend(
            tasks
                .iter()
                .map(|task| Filter::Node(NodeFilter::Driver(task.driver.clone()))),
        );
        filters.extend(devices(&tasks));
        let of_tasks = tasks.iter().flat_map(|task| &task.resources.networks);
        filters.extend(group.networks.iter().chain(of_tasks).flat_map(network));
        filters.extend([NodeFilter::Described, NodeFilter::Available].map(Filter::Node));
        let asked = Resource::ALL.into_iter().zip(resources::asked_by(group, &tasks));
        filters.extend(
            asked
                .filter(|(_, amount)| *amount > 0)
                .map(|(resource, amount)| Filter::Resource(resource, amount)),
        );
        Self {
            job,
            group,
            count: group.count(),
            filters,
        }
    }

    pub fn has_volumes(&self) -> bool {
        !self.group.volumes.is_empty()
    }

    /// The filters of the allocation with this index, those that narrow the choice before those on room.
    pub fn filters_for(&self, state: &Fleet<'_>, index: usize) -> Vec<Filter> {
        let of_volumes = self
            .group
            .volumes
            .values()
            .flat_map(|request| self.volume(state, request, index));
        let mut filters: Vec<Filter> = self.filters.iter().cloned().chain(of_volumes).unique().collect();
        filters.sort_by_key(|filter| match filter {
            Filter::Volume { .. } => 0,
            Filter::Node(NodeFilter::Described | NodeFilter::Available) => 2,
            Filter::Node(_) => 1,
            _ if filter.is_about_room() => 4,
            _ => 3,
        });
        filters
    }

    pub fn csi_volume<'n>(&self, nomad: &'n Nomad, id: &Str) -> Option<&'n Volume> {
        nomad.volumes.get(&(self.job.namespace().into(), id.clone()))
    }

    fn volume(&self, state: &Fleet<'_>, request: &VolumeRequest, index: usize) -> Vec<Filter> {
        let id = request.source_for(index);
        if !request.is_csi() {
            let filter = NodeFilter::HostVolume {
                name: id,
                writes: !request.read_only,
                is_sticky: request.sticky,
            };
            return vec![Filter::Node(filter)];
        }
        let nomad = state.index.nomad;
        let Some(volume) = self.csi_volume(nomad, &id) else {
            return vec![Filter::Volume {
                volume: id,
                fault: VolumeFault::Missing,
            }];
        };
        let plugin = &volume.plugin;
        let mut filters = Vec::new();
        filters.extend(
            self.fault(state, request, volume, index)
                .map(|fault| Filter::Volume {
                    volume: id.clone(),
                    fault,
                }),
        );
        if !volume.topologies().is_empty() {
            let reach = segments::reach(volume.topologies());
            filters.push(Filter::Node(NodeFilter::Topology {
                volume: id.clone(),
                plugin: plugin.clone(),
                reach,
            }));
        }
        filters.push(Filter::Node(NodeFilter::Plugin {
            volume: id.clone(),
            plugin: plugin.clone(),
        }));
        filters.push(Filter::MaxVolumes {
            volume: id,
            plugin: plugin.clone(),
        });
        filters
    }

    fn fault(
        &self,
        state: &Fleet<'_>,
        request: &VolumeRequest,
        volume: &Volume,
        index: usize,
    ) -> Option<VolumeFault> {
        if let Some(words) = volume.unschedulable() {
            return Some(VolumeFault::Unusable(words));
        }
        if request.read_only {
            return None;
        }
        if !volume.can_be_written() {
            return Some(VolumeFault::Unusable(
                "is read-only, and the group wants to write".into(),
            ));
        }
        for writer in state
            .index
            .nomad
            .writers(volume)
            .filter(|writer| !state.stopped.contains(writer.id))
        {
            match writer.allocation {
                // The scheduler expects the job's own claim to be released in time.
                Some(allocation) if allocation.is_of(self.job) => {}
                Some(allocation) if !writer.is_stale() => {
                    let words = format!("has its one writer already: {}", allocation.title());
                    return Some(VolumeFault::InUse {
                        words,
                        holder: Some(allocation.id.clone()),
                    });
                }
                _ if state.released.contains(&volume.id) => {}
                _ => return Some(VolumeFault::StaleClaim(writer.describe_stale())),
            }
        }
        let is_shared = index > 0 && !request.per_alloc && is_single_writer(&request.access_mode);
        let words = || {
            format!(
                "takes one writer ({}), and the group has no per_alloc",
                request.access_mode
            )
        };
        is_shared.then(|| VolumeFault::InUse {
            words: words(),
            holder: None,
        })
    }
}

/// Those that were written, and then those that the server would add.
fn constraints(job: &Job, group: &Group, checks_cni_plugins: bool) -> Vec<Filter> {
    let implied = implied::constraints(group, checks_cni_plugins);
    let of_tasks = || group.tasks.iter().flat_map(|task| &task.constraints);
    let mut filters = Vec::new();
    let scoped = job.constraints.iter().map(|constraint| (constraint, None));
    for (constraint, scope) in scoped.chain(
        group
            .constraints
            .iter()
            .map(|constraint| (constraint, Some(group.name.clone()))),
    ) {
        match constraint.operand.as_str() {
            "distinct_hosts" if parse_bool(&constraint.right) == Some(false) => {}
            "distinct_hosts" => filters.push(Filter::DistinctHosts { group: scope }),
            "distinct_property" => {
                let most = if constraint.right.is_empty() {
                    1
                } else {
                    constraint.right.parse().unwrap_or(0)
                };
                filters.push(Filter::DistinctProperty {
                    target: constraint.left.clone(),
                    most,
                    group: scope,
                });
            }
            _ => {}
        }
    }
    let is_plain = |constraint: &&Constraint| {
        !matches!(
            constraint.operand.as_str(),
            "distinct_hosts" | "distinct_property"
        )
    };
    let written: Vec<&Constraint> = job
        .constraints
        .iter()
        .chain(&group.constraints)
        .chain(of_tasks())
        .filter(is_plain)
        .collect();
    for constraint in written
        .iter()
        .filter(|constraint| !implied.iter().any(|(same, _)| same == **constraint))
    {
        filters.push(Filter::Node(NodeFilter::Constraint((*constraint).clone(), None)));
    }

    let mut taken: Vec<&Str> = group
        .constraints
        .iter()
        .map(|constraint| &constraint.left)
        .collect();
    for (constraint, origin) in &implied {
        if written.contains(&constraint) || !origin.yields || !taken.contains(&&constraint.left) {
            taken.push(&constraint.left);
            filters.push(Filter::Node(NodeFilter::Constraint(
                constraint.clone(),
                Some(origin.clone()),
            )));
        }
    }
    filters
}

fn devices(tasks: &[Task]) -> impl Iterator<Item = Filter> {
    let requests = || tasks.iter().flat_map(|task| &task.resources.devices);
    requests().map(move |request| {
        let alike = requests().filter(|other| other.name == request.name);
        let count = alike.map(|other| other.count.unwrap_or(1) as usize).sum();
        Filter::Node(NodeFilter::Device {
            name: request.name.clone(),
            count,
        })
    })
}

fn network(network: &Network) -> Vec<Filter> {
    let mut filters = Vec::new();
    if !matches!(network.mode.as_str(), "" | "host" | "none") {
        filters.push(Filter::Node(NodeFilter::NetworkMode(network.mode.clone())));
    }
    for port in network.reserved_ports.iter().chain(&network.dynamic_ports) {
        if !matches!(port.host_network.as_str(), "" | DEFAULT) {
            filters.push(Filter::Node(NodeFilter::HostNetwork(port.host_network.clone())));
        }
    }
    for port in network
        .reserved_ports
        .iter()
        .filter(|port| !port.ignore_collision)
    {
        let host_network = if port.host_network.is_empty() {
            DEFAULT.into()
        } else {
            port.host_network.clone()
        };
        filters.push(Filter::StaticPort {
            port: port.value,
            host_network,
        });
    }
    filters
}
