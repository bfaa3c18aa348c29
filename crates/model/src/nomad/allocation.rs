use std::collections::BTreeMap;

use super::{Cpu, Job, Lifecycle, Memory, Network, Port, api, or_default_name};
use crate::Str;

api! {
    pub struct Allocation {
        #[serde(rename = "ID")]
        pub id: Str,
        /// `job.group[index]`.
        pub name: Str,
        namespace: Str,
        #[serde(rename = "JobID")]
        pub job_id: Str,
        pub task_group: Str,
        #[serde(rename = "NodeID")]
        pub node_id: Str,
        pub desired_status: Str,
        pub client_status: Str,
        /// A list has them only with `resources=true`.
        #[serde(rename = "AllocatedResources")]
        pub resources: Option<AllocatedResources>,
    }

    pub struct AllocatedResources {
        pub tasks: BTreeMap<Str, AllocatedTask>,
        pub task_lifecycles: BTreeMap<Str, Option<Lifecycle>>,
        pub shared: Shared,
    }

    pub struct AllocatedTask {
        pub cpu: Cpu,
        pub memory: Memory,
        pub networks: Vec<Network>,
    }

    pub struct Shared {
        #[serde(rename = "DiskMB")]
        pub disk: i64,
        pub ports: Vec<Port>,
        pub networks: Vec<Network>,
    }
}

impl Allocation {
    pub fn namespace(&self) -> &str {
        or_default_name(&self.namespace)
    }

    pub fn is_of(&self, job: &Job) -> bool {
        self.job_id == job.id && self.namespace() == job.namespace()
    }

    /// Whether its tasks are over. Until then it holds its resources, even if it was told to stop.
    pub fn has_ended(&self) -> bool {
        matches!(self.client_status.as_str(), "complete" | "failed" | "lost")
    }

    pub fn is_meant_to_run(&self) -> bool {
        !matches!(self.desired_status.as_str(), "stop" | "evict")
    }

    pub fn index(&self) -> Option<usize> {
        self.name.strip_suffix(']')?.rsplit_once('[')?.1.parse().ok()
    }

    /// Its name, or else its ID.
    pub fn title(&self) -> &str {
        if self.name.is_empty() {
            super::short_id(&self.id)
        } else {
            &self.name
        }
    }

    /// The host ports that it holds.
    pub fn ports(&self) -> Vec<&Port> {
        let Some(AllocatedResources { tasks, shared, .. }) = &self.resources else {
            return Vec::new();
        };
        // `Ports` repeats the group's networks, and adds the address.
        let of_group = shared.networks.iter().filter(|_| shared.ports.is_empty());
        let networks = of_group.chain(tasks.values().flat_map(|task| &task.networks));
        let ports = networks.flat_map(|network| network.reserved_ports.iter().chain(&network.dynamic_ports));
        shared.ports.iter().chain(ports).collect()
    }
}
