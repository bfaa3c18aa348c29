//! What the kubelet reports of a pod.

use crate::wire::wire;
use crate::{Condition, Demand, PodSpec, Resources, Str, Time, redact};

pub(super) const READY: &str = "Ready";
pub(super) const SCHEDULED: &str = "PodScheduled";
const HAS_SANDBOX: &str = "PodReadyToStartContainers";

/// Why a container waits where nothing is wrong with it.
const ORDINARY_WAITS: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];

/// The messages of other reasons come from the runtime, which can repeat a command or its environment.
const WAITS_WITH_PLAIN_MESSAGES: [&str; 6] = [
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
];

wire! {
    pub struct PodStatus {
        pub phase: Str,
        pub reason: Str,
        pub message: Str,
        /// When the pod got its node.
        pub start_time: Time,
        pub conditions: Vec<Condition>,
        pub container_statuses: Vec<ContainerStatus>,
        pub init_container_statuses: Vec<ContainerStatus>,
        pub(super) nominated_node_name: Str,
        resources: Option<Demand>,
        allocated_resources: Resources,
    }

    pub struct ContainerStatus {
        pub name: Str,
        pub restart_count: u32,
        pub state: ContainerState,
        pub last_state: ContainerState,
        resources: Option<Demand>,
        allocated_resources: Resources,
    }

    pub struct ContainerState {
        pub waiting: Option<Waiting>,
        pub running: Option<Running>,
        pub terminated: Option<Terminated>,
    }

    pub struct Waiting {
        pub reason: Str,
        pub message: Str,
    }

    pub struct Running {
        pub started_at: Time,
    }

    /// Its message is the container's own output, and is not read.
    pub struct Terminated {
        pub reason: Str,
        pub exit_code: i32,
        pub finished_at: Time,
    }
}

impl ContainerStatus {
    /// Set where it waits because of an error.
    pub fn obstacle(&self) -> Option<&Waiting> {
        let waiting = self.state.waiting.as_ref();
        waiting.filter(|waiting| !ORDINARY_WAITS.contains(&waiting.reason.as_str()))
    }

    /// Whether it has ever run.
    pub fn has_started(&self) -> bool {
        self.state.running.is_some() || self.state.terminated.is_some() || self.restart_count > 0
    }

    fn last_change(&self) -> Time {
        let started = self.state.running.iter().map(|running| running.started_at);
        let ended = self.state.terminated.iter().chain(&self.last_state.terminated);
        started
            .chain(ended.map(|end| end.finished_at))
            .max()
            .unwrap_or_default()
    }
}

impl PodStatus {
    /// Init containers first.
    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses
            .iter()
            .chain(&self.container_statuses)
    }

    pub fn has_failed(&self) -> bool {
        self.phase == "Failed"
    }

    /// Whether its volumes are mounted and its network is up.
    pub fn has_sandbox(&self) -> bool {
        Condition::find(&self.conditions, HAS_SANDBOX).is_some_and(|sandbox| sandbox.status == "True")
            || self.containers().any(ContainerStatus::has_started)
    }

    /// The condition Ready, where that is false.
    pub fn unreadiness(&self) -> Option<&Condition> {
        Condition::find(&self.conditions, READY).filter(|ready| ready.status == "False")
    }

    pub(super) fn shows_trouble(&self) -> bool {
        match self.phase.as_str() {
            "Succeeded" => false,
            "Pending" | "Failed" => true,
            _ => self.unreadiness().is_some() || self.containers().any(|one| one.obstacle().is_some()),
        }
    }

    pub(super) fn last_change(&self) -> Time {
        let containers = self.containers().map(ContainerStatus::last_change);
        containers.fold(
            self.start_time.max(Condition::last_change(&self.conditions)),
            Time::max,
        )
    }

    /// Keeps what says why a pod is in trouble. `created` stands in where it does not say when it was bound.
    pub(super) fn trim(&mut self, created: Time) {
        let scheduled = Condition::find(&self.conditions, SCHEDULED).map(|bound| bound.last_transition_time);
        let times = [self.start_time, scheduled.unwrap_or_default(), created];
        self.start_time = times.into_iter().find(|time| time.is_known()).unwrap_or_default();
        self.message = redact::message(&self.message);
        self.conditions.retain(|one| {
            matches!(
                (one.r#type.as_str(), one.status.as_str()),
                (READY, "False") | (HAS_SANDBOX, "True")
            )
        });
        self.conditions.shrink_to_fit();
        (self.resources, self.allocated_resources) = Default::default();
        for container in self
            .init_container_statuses
            .iter_mut()
            .chain(&mut self.container_statuses)
        {
            (container.resources, container.allocated_resources) = Default::default();
            container.last_state.waiting = None;
            if let Some(Waiting { reason, message }) = &mut container.state.waiting {
                let is_plain = WAITS_WITH_PLAIN_MESSAGES.contains(&reason.as_str());
                *message = redact::message(if is_plain { message } else { "" });
            }
        }
    }

    /// While a pod is resized in place, the scheduler counts the larger of its old and new size.
    pub(super) fn apply_resizes(&self, spec: &mut PodSpec) {
        let is_refusal = |c: &Condition| c.r#type == "PodResizePending" && c.reason == "Infeasible";
        let is_infeasible = self.conditions.iter().any(is_refusal);
        let sidecars = spec
            .init_containers
            .iter_mut()
            .filter(|container| container.is_sidecar());
        for container in spec.containers.iter_mut().chain(sidecars) {
            if let Some(status) = self.containers().find(|status| status.name == container.name)
                && let Some(actual) = &status.resources
            {
                let held = [&actual.requests, &status.allocated_resources];
                hold(&mut container.resources.requests, held, is_infeasible);
            }
        }
        // Only Kubernetes 1.36 and later report these for the pod as a whole.
        if let Some(actual) = self
            .resources
            .as_ref()
            .filter(|_| !spec.resources.requests.is_empty())
        {
            let asked = spec.resources.requests.clone();
            let held = [&actual.requests, &self.allocated_resources];
            hold(&mut spec.resources.requests, held, is_infeasible);
            spec.resources.requests.retain(|name| asked.get(name).is_some());
        }
    }
}

fn hold(requests: &mut Resources, held: [&Resources; 2], is_infeasible: bool) {
    if is_infeasible {
        *requests = Resources::default();
    }
    for (name, &held) in held.into_iter().flat_map(Resources::iter) {
        if requests.get(name).is_none_or(|asked| *asked < held) {
            *requests = requests.with([(name.clone(), held)]);
        }
    }
}
