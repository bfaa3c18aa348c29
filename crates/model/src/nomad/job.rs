use std::collections::BTreeMap;

use super::{api, or_default_name};
use crate::{Present, Str};

/// Twice what Nomad's servers accept by default.
const MOST_ALLOCATIONS: u64 = 100_000;

api! {
    pub struct Job {
        #[serde(rename = "ID")]
        pub id: Str,
        pub namespace: Str,
        #[serde(rename = "Type")]
        pub kind: Str,
        node_pool: Str,
        pub datacenters: Vec<Str>,
        pub constraints: Vec<Constraint>,
        pub task_groups: Vec<Group>,
        pub multiregion: Option<Present>,
        pub update: Update,
    }

    #[derive(Eq, Hash, serde::Serialize)]
    pub struct Constraint {
        #[serde(rename = "LTarget")]
        pub left: Str,
        pub operand: Str,
        #[serde(rename = "RTarget")]
        pub right: Str,
    }

    pub struct Group {
        pub name: Str,
        count: Option<u32>,
        pub constraints: Vec<Constraint>,
        pub tasks: Vec<Task>,
        pub networks: Vec<Network>,
        pub services: Vec<Service>,
        pub volumes: BTreeMap<Str, VolumeRequest>,
        pub ephemeral_disk: EphemeralDisk,
        pub update: Update,
    }

    pub struct Update {
        pub canary: Option<u32>,
    }

    pub struct EphemeralDisk {
        #[serde(rename = "SizeMB")]
        pub megabytes: Option<u32>,
    }

    pub struct Task {
        pub name: Str,
        pub driver: Str,
        /// Marks the tasks that the server adds for Consul Connect.
        pub kind: Str,
        pub constraints: Vec<Constraint>,
        pub resources: TaskResources,
        pub lifecycle: Option<Lifecycle>,
        pub services: Vec<Service>,
        pub vault: Option<Vault>,
        pub templates: Vec<ChangeMode>,
        pub kill_signal: Str,
        pub secrets: Vec<Secret>,
        pub schedule: Option<Present>,
    }

    pub struct TaskResources {
        #[serde(rename = "CPU")]
        pub cpu: u32,
        pub cores: u32,
        #[serde(rename = "MemoryMB")]
        pub memory: u32,
        #[serde(rename = "SecretsMB")]
        pub secrets: u32,
        pub networks: Vec<Network>,
        pub devices: Vec<DeviceRequest>,
        #[serde(rename = "NUMA")]
        pub numa: Numa,
    }

    pub struct Numa {
        pub affinity: Str,
    }

    pub struct DeviceRequest {
        /// `type`, `vendor/type` or `vendor/type/model`.
        pub name: Str,
        pub count: Option<u32>,
        pub constraints: Vec<Constraint>,
    }

    pub struct Lifecycle {
        pub hook: Str,
        pub sidecar: bool,
    }

    pub struct Network {
        pub mode: Str,
        pub reserved_ports: Vec<Port>,
        pub dynamic_ports: Vec<Port>,
    }

    pub struct Port {
        pub label: Str,
        pub value: u16,
        pub host_network: Str,
        pub ignore_collision: bool,
        /// Only in an allocation.
        #[serde(rename = "HostIP")]
        pub host_ip: Str,
    }

    pub struct Service {
        pub provider: Str,
        pub cluster: Str,
        pub checks: Vec<Present>,
        pub connect: Connect,
    }

    pub struct Connect {
        pub sidecar_service: Option<SidecarService>,
        pub gateway: Option<Present>,
        /// Overrides for the task that the server adds.
        pub sidecar_task: Task,
    }

    pub struct SidecarService {
        pub proxy: Proxy,
    }

    pub struct Proxy {
        pub transparent_proxy: Option<Present>,
    }

    pub struct Vault {
        pub cluster: Str,
        pub change_mode: Str,
        pub change_signal: Str,
    }

    /// All that is kept of a template.
    pub struct ChangeMode {
        pub change_mode: Str,
        pub change_signal: Str,
    }

    pub struct Secret {
        pub provider: Str,
    }

    pub struct VolumeRequest {
        #[serde(rename = "Type")]
        pub kind: Str,
        pub source: Str,
        pub read_only: bool,
        pub per_alloc: bool,
        pub sticky: bool,
        pub access_mode: Str,
    }
}

impl Job {
    pub fn namespace(&self) -> &str {
        or_default_name(&self.namespace)
    }

    pub fn pool(&self) -> &str {
        or_default_name(&self.node_pool)
    }

    /// Whether it runs once on each node that suits it.
    pub fn is_system(&self) -> bool {
        matches!(self.kind.as_str(), "system" | "sysbatch")
    }

    /// A fault completes "the job ...".
    pub fn validate(&self) -> Result<(), String> {
        if self.task_groups.is_empty() {
            return Err("has no task group".into());
        }
        if let Some(group) = self
            .task_groups
            .iter()
            .find(|group| group.tasks.iter().any(|task| task.driver.is_empty()))
        {
            return Err(format!("has a task with no driver in its group {}", group.name));
        }
        if self
            .task_groups
            .iter()
            .map(|group| group.count() as u64)
            .sum::<u64>()
            > MOST_ALLOCATIONS
        {
            return Err(format!(
                "asks for more than the limit of {MOST_ALLOCATIONS} allocations"
            ));
        }
        Ok(())
    }
}

impl Group {
    pub fn count(&self) -> usize {
        self.count.unwrap_or(1) as usize
    }
}

impl Constraint {
    pub fn new(left: impl Into<Str>, operand: &str, right: impl Into<Str>) -> Self {
        Self {
            left: left.into(),
            operand: operand.into(),
            right: right.into(),
        }
    }
}

impl VolumeRequest {
    pub fn is_csi(&self) -> bool {
        self.kind == "csi"
    }

    /// The volume that the allocation with this index mounts.
    pub fn source_for(&self, index: usize) -> Str {
        if self.per_alloc {
            format!("{}[{index}]", self.source).into()
        } else {
            self.source.clone()
        }
    }
}
