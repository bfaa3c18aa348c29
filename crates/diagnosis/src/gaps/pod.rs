//! Finds the gaps in an answer about one pod.

use std::collections::BTreeSet;

use zonewise_model::keys::{HOSTNAME, KARPENTER_POOL, ZONE};
use zonewise_model::{Addition, Cluster, Coverage, Kind, Owner, Pod, StorageClass, Str, annotation};
use zonewise_simulator::admission::webhooks;
use zonewise_simulator::autoscalers::karpenter::Pool;
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::controllers;
use zonewise_simulator::filters::{self, Capacity, Claims, Filter, Findings};
use zonewise_simulator::goal::{Arrivals, Goal, Question};
use zonewise_simulator::scheduler::bind;
use zonewise_simulator::state::{NodeId, Nodes, State};

use super::{Accepted, Gap, Unjudged};
use crate::evidence;

/// What the input as a whole leaves open, worked out once.
pub struct InputGaps {
    /// A cluster has pods in several namespaces, so a dump with one has left the others out.
    one_namespace: Option<Unjudged>,
    /// Set where other namespaces were refused, and not merely left out.
    refusal: Option<Unjudged>,
    pods_on_unknown_nodes: Option<usize>,
    pub accepted: Accepted,
}

impl InputGaps {
    pub fn new(state: &State<'_>) -> Self {
        let cluster = state.cluster;
        let is_partial = |kind| cluster.coverage.get(&kind) == Some(&Coverage::Some);
        let refusal = cluster.only_namespace_of(Kind::Pod).cloned();
        let [first, last] =
            [cluster.pods.first(), cluster.pods.last()].map(|pod| Some(&pod?.metadata.namespace));
        let only = first.filter(|_| first == last && is_partial(Kind::Pod) && refusal.is_none());
        Self {
            one_namespace: only.cloned().map(Unjudged::OneNamespace),
            accepted: Accepted::default(),
            refusal: refusal.map(Unjudged::OtherNamespacesRefused),
            pods_on_unknown_nodes: Some(state.pods_on_unknown_nodes())
                .filter(|pods| *pods > 0 && is_partial(Kind::Node)),
        }
    }

    /// What is left open about a goal, where `pod` is the one that is reported.
    pub fn of_goal(&self, state: &State<'_>, goal: &Goal, pod: &Candidate, findings: &Findings) -> Vec<Gap> {
        let cluster = state.cluster;
        let mut gaps = not_modelled(state, pod);
        gaps.extend(in_claims(state, pod));
        gaps.extend(in_attachments(state, findings));
        gaps.extend(self.in_other_pods(state, pod, findings));
        gaps.extend(in_devices_and_systems(state, pod, findings));
        gaps.extend(in_evidence(state, goal));
        gaps.extend(shared_volume(state, goal, findings));
        if goal.needs_admission {
            gaps.extend(in_admission(cluster, pod));
            gaps.extend(in_webhooks(state, pod));
        }
        if goal.rollout.is_some() && cluster.predates(Addition::Strategies) {
            gaps.push(Unjudged::OldSnapshotLacks("the Deployment's maxUnavailable"));
        }
        let is_job = |owner: &Owner| controllers::of(owner.kind).runs_to_completion();
        if goal.count() > 1 && goal.owner.iter().any(is_job) && cluster.predates(Addition::Completions) {
            gaps.push(Unjudged::OldSnapshotLacks("the Job's completions"));
        }
        // A pod that runs shows that there is room for its replacement, and that no other pod minds it there.
        let has_its_place = matches!(goal.question, Question::Replacement(old)
        if state.node_named(&state.pod(old).node).is_some_and(|node| findings.fits().contains(node)) && findings.filters.iter().all(|filter| match filter {
        Filter::Resource(resource) => resource.request <= state.pod(old).spec.request(&resource.name),
        _ => true,
        }));
        let settle = |unjudged: Unjudged| {
            let is_about_other_pods = matches!(
                unjudged,
                Unjudged::OneNamespace(_) | Unjudged::OtherNamespacesRefused(_)
            );
            let gap = self.gap(cluster, unjudged);
            Gap {
                withholds: gap.withholds && !(has_its_place && is_about_other_pods),
                ..gap
            }
        };
        Vec::from_iter(BTreeSet::from_iter(gaps.into_iter().map(settle)))
    }

    pub fn gap(&self, cluster: &Cluster, unjudged: Unjudged) -> Gap {
        self.accepted.waive(unjudged.into_gap(cluster))
    }

    /// What is left open for every pod of a scenario.
    pub fn of_scenario(&self) -> impl Iterator<Item = Unjudged> {
        let unknown = self.pods_on_unknown_nodes.map(Unjudged::MissingNodes);
        [self.one_namespace.clone(), self.refusal.clone(), unknown]
            .into_iter()
            .flatten()
    }

    fn in_other_pods(&self, state: &State<'_>, pod: &Candidate, findings: &Findings) -> Vec<Unjudged> {
        let cluster = state.cluster;
        let spec = pod.spec();
        let has_peers = !spec.pod_selectors(&pod.pod.metadata.labels).is_empty();
        let fits = findings.fits();
        let asks_for_room = findings.filters.iter().any(|filter| match filter {
            // Every pod asks for that.
            Filter::Resource(resource) if resource.name == "pods" => false,
            Filter::AttachLimit(limit) => fits
                .ones()
                .any(|node| state.attach_limit(node, &limit.driver).is_some()),
            other => other.is_about_room(),
        });
        let mut namespace_selectors = spec
            .required_pod_terms()
            .filter_map(|term| term.namespace_selector.as_ref());
        let selects_namespaces = namespace_selectors.any(|selector| !selector.selector().is_anything());
        let has_nominated_peers = has_peers && !state.nominated(spec.priority, pod.id).is_empty();
        let ruled_out = state.partly_read.count();
        let without_nodes = match cluster.was_refused(Kind::Node) {
            true => Unjudged::NodesRefused,
            false => Unjudged::NoNodes,
        };
        let gaps = [
            self.refusal.clone(),
            self.one_namespace
                .clone()
                .filter(|_| asks_for_room && ruled_out == 0),
            self.pods_on_unknown_nodes
                .filter(|_| has_peers)
                .map(Unjudged::PeersOnMissingNodes),
            (selects_namespaces && !cluster.has_read(Kind::Namespace)).then_some(Unjudged::NamespaceLabels),
            has_nominated_peers.then_some(Unjudged::NominatedPods),
            (!cluster.has_read(Kind::Pod)).then_some(Unjudged::NoPods),
            (!cluster.has_read(Kind::Node)).then_some(without_nodes),
            (ruled_out > 0).then_some(Unjudged::NodesRuledOut(ruled_out)),
        ];
        gaps.into_iter().flatten().collect()
    }
}

/// What is left open about where a scenario puts this pod. It is on `node`, if it has got one.
pub fn in_placement(state: &State<'_>, pod: &Candidate, node: Option<NodeId>) -> Vec<Unjudged> {
    let mut gaps = not_modelled(state, pod);
    gaps.extend(in_claims(state, pod));
    let mut immediate = Claims::of(state, pod).immediate;
    immediate.retain(|(claim, class)| {
        node.is_none_or(|node| !bind::is_regional(state, claim, class.driver(), node))
    });
    let is_lone = immediate.len() == 1;
    for (_, class) in immediate {
        let is_safe = node.is_some_and(|node| could_follow(state, pod, node, class, is_lone));
        gaps.extend((!is_safe).then(|| Unjudged::ImmediateClass(class.metadata.name.clone())));
    }
    gaps
}

/// Whether the pod on `node` would also have run in any other zone where `class` may make its volume.
/// Several volumes may each land in another.
fn could_follow(
    state: &State<'_>,
    pod: &Candidate,
    node: NodeId,
    class: &StorageClass,
    is_lone: bool,
) -> bool {
    let zones = |nodes: Nodes| BTreeSet::from_iter(nodes.ones().filter_map(|node| state.label(node, ZONE)));
    let possible = zones(&state.matching(&class.allowed()) & &state.nodes_in_use());
    let spreads = pod
        .spec()
        .topology_spread_constraints
        .iter()
        .filter(|spread| spread.is_required());
    let goes_by_its_peers = spreads
        .map(|spread| &spread.topology_key)
        .any(|key| state.zones.is_zone_key(key));
    possible.len() <= 1
        || (is_lone
            && !goes_by_its_peers
            && possible.is_subset(&zones(&filters::feasible(state, pod) | &state.only(node))))
}

/// What the verdicts on pools take for granted.
pub fn in_karpenter(state: &State<'_>) -> Vec<Unjudged> {
    let cluster = state.cluster;
    let unread = cluster.node_pools.iter().filter(|pool| !pool.is_read());
    let unread: Vec<Str> = unread.map(|pool| pool.metadata.name.clone()).collect();
    let mut gaps = Vec::new();
    if !unread.is_empty() {
        gaps.push(Unjudged::NodePools(unread));
    } else if cluster
        .nodes
        .iter()
        .any(|node| node.label(KARPENTER_POOL).is_some())
    {
        gaps.extend(Unjudged::unless_read(
            cluster,
            Kind::NodePool,
            "what Karpenter would launch",
        ));
    }
    let pools = Pool::all(state);
    let without_subnets = pools.iter().filter(|pool| !pool.knows_subnets());
    let classes: BTreeSet<String> = without_subnets.map(Pool::class_title).collect();
    if !classes.is_empty() {
        gaps.push(Unjudged::Subnets(Vec::from_iter(classes)));
    }
    if !pools.is_empty() && state.karpenter_version.is_none() {
        gaps.push(Unjudged::KarpenterVersion);
    }
    gaps
}

fn not_modelled(state: &State<'_>, pod: &Candidate) -> Vec<Unjudged> {
    let spec = pod.spec();
    let mut gaps = Vec::new();
    if !matches!(spec.scheduler_name.as_str(), "" | "default-scheduler") {
        gaps.push(Unjudged::OtherScheduler(spec.scheduler_name.clone()));
    }
    if !spec.scheduling_gates.is_empty() {
        let gates = spec.scheduling_gates.iter().map(|gate| gate.name.clone());
        gaps.push(Unjudged::SchedulingGates(gates.collect()));
    }
    if !spec.resource_claims.is_empty() {
        let claims = spec.resource_claims.iter().map(|claim| claim.name.clone());
        gaps.push(Unjudged::DeviceClaims(claims.collect()));
    }
    if (spec.tolerations.iter()).any(|toleration| matches!(toleration.operator.as_str(), "Gt" | "Lt")) {
        gaps.push(Unjudged::NumericTolerations);
    }
    for volume in spec.volumes.iter().filter(|volume| volume.is_inline_disk()) {
        gaps.push(Unjudged::InlineDisk(volume.name.clone()));
    }
    let (gang, fields): (Vec<Str>, Vec<Str>) = spec
        .unmodelled_fields
        .iter()
        .cloned()
        .partition(|path| path.ends_with("schedulingGroup"));
    gaps.extend((!gang.is_empty()).then_some(Unjudged::GangScheduling));
    gaps.extend((!fields.is_empty()).then_some(Unjudged::UnmodelledField(fields)));
    for resource in spec.resource_names().filter(|name| name.contains('/')) {
        let mut nodes = state.cluster.nodes.iter();
        if !state.cluster.has_read(Kind::DeviceClass)
            && nodes.all(|node| node.status.allocatable.get(resource).is_none())
        {
            gaps.push(Unjudged::UnlistedResource(resource.clone()));
        }
    }
    gaps
}

fn in_devices_and_systems(state: &State<'_>, pod: &Candidate, findings: &Findings) -> Vec<Unjudged> {
    let fits = findings.fits();
    let mut gaps = Vec::new();
    for filter in &findings.filters {
        if let Filter::Resource(resource) = filter
            && resource.has_device_class
            && fits.ones().all(|node| resource.is_too_small(state, node))
        {
            gaps.push(Unjudged::DeviceClass(resource.name.clone()));
        }
    }
    // Only the kubelet looks at `os`.
    let system = &pod.spec().os.name;
    let runs_another = |node| {
        state
            .label(node, "kubernetes.io/os")
            .is_some_and(|own| own != system)
    };
    if !system.is_empty() && fits.ones().any(runs_another) {
        gaps.push(Unjudged::OperatingSystem(system.clone()));
    }
    gaps
}

/// What could not be seen of one pod, where that could show it to be stuck.
pub fn in_evidence_of(cluster: &Cluster, pod: &Pod) -> Option<Unjudged> {
    let waits_for_volume = pod.is_unscheduled() && evidence::unbound_claims(cluster, pod).next().is_some();
    if cluster.predates(Addition::Evidence) {
        let could_be_stuck = pod.trouble.is_some() || pod.metadata.is_terminating();
        could_be_stuck.then_some(Unjudged::OldSnapshotLacks(
            "why a pod that has a node does not run",
        ))
    } else if !pod.is_starting && !waits_for_volume {
        None
    } else if cluster.was_refused(Kind::Event) {
        Some(Unjudged::EventsRefused)
    } else {
        (!cluster.has_read(Kind::Event)).then_some(Unjudged::NoEvents)
    }
}

fn in_evidence(state: &State<'_>, goal: &Goal) -> Option<Unjudged> {
    let own = goal.first.id.iter().chain(&goal.leaving).copied();
    let of_workload = goal
        .owner
        .iter()
        .filter(|_| goal.needs_admission)
        .flat_map(|owner| state.real_pods_of(owner));
    let mut pods = own.chain(of_workload).filter(|pod| state.is_real(*pod));
    pods.find_map(|pod| in_evidence_of(state.cluster, state.pod(pod)))
}

fn in_webhooks(state: &State<'_>, pod: &Candidate) -> Vec<Unjudged> {
    let cluster = state.cluster;
    let doubtful = webhooks::in_the_way(state, &pod.pod.metadata)
        .into_iter()
        .filter(|hook| !hook.is_certain_in(state, pod.namespace()));
    let mut gaps = Vec::from_iter(doubtful.map(|hook| Unjudged::WebhookMatch(hook.webhook.name.clone())));
    gaps.extend(unread_webhooks(cluster));
    gaps
}

pub fn unread_webhooks(cluster: &Cluster) -> Option<Unjudged> {
    let mut kinds = vec![
        Kind::MutatingWebhookConfiguration,
        Kind::ValidatingWebhookConfiguration,
    ];
    // A dump may have one kind alone because the cluster has none of the other.
    let matters = kinds.iter().all(|kind| !cluster.has_read(*kind))
        || kinds.iter().any(|kind| cluster.was_refused(*kind));
    kinds.retain(|kind| !cluster.has_read(*kind));
    matters.then(|| Unjudged::NotRead {
        about: "whether a webhook is down".into(),
        kinds,
    })
}

fn in_claims(state: &State<'_>, pod: &Candidate) -> Vec<Unjudged> {
    let cluster = state.cluster;
    let claims = Claims::of(state, pod);
    let mut gaps = Vec::new();
    for (claim, kind) in claims.unread {
        let unread = Unjudged::unless_read(cluster, kind, &format!("the claim {claim}"));
        gaps.push(unread.unwrap_or(Unjudged::ClasslessClaim(claim)));
    }
    for (_, class) in claims
        .waiting
        .iter()
        .filter(|_| !cluster.has_read(Kind::CSIStorageCapacity))
    {
        gaps.extend(
            Capacity::is_tracked(state, class).then(|| Unjudged::StorageCapacity(class.provisioner.clone())),
        );
    }
    gaps
}

/// The scheduler does not mind that replicas share a disk.
fn shared_volume(state: &State<'_>, goal: &Goal, findings: &Findings) -> Option<Unjudged> {
    let Question::Replicas { wanted: 2.., .. } = goal.question else {
        return None;
    };
    let spec = goal.first.spec();
    let stay_together = spec
        .required_affinity()
        .iter()
        .any(|term| term.topology_key == HOSTNAME);
    let shares =
        matches!(goal.arrivals, Arrivals::Copies(_)) && findings.fits().count() > 1 && !stay_together;
    let claim = state
        .exclusive_claims(&goal.first.pod)
        .next()
        .filter(|_| shares)?;
    Some(Unjudged::SharedVolume(claim.metadata.name.clone()))
}

fn in_attachments(state: &State<'_>, findings: &Findings) -> Vec<Unjudged> {
    let cluster = state.cluster;
    let fits = findings.fits();
    let gap = |(filter, passing): (&Filter, &Nodes)| match filter {
        Filter::Driver(driver) if !fits.is_subset(passing) && !fits.is_disjoint(passing) => {
            Some(Unjudged::DriverOnSomeNodes(driver.driver.clone()))
        }
        Filter::AttachLimit(limit) if !fits.is_clear() && !limit.driver.contains('/') => {
            let free = state.free_attachments(&limit.driver);
            let may_be_too_many = !cluster.has_read(Kind::VolumeAttachment)
                && fits.ones().all(|node| free[node] <= limit.volume_count() as i64);
            let about = format!("whether {} runs, and its attach limits", limit.driver);
            Unjudged::unless_read(cluster, Kind::CSINode, &about)
                .or_else(|| may_be_too_many.then(|| Unjudged::LastAttachment(limit.driver.clone())))
        }
        _ => None,
    };
    findings
        .filters
        .iter()
        .zip(&findings.passing)
        .filter_map(gap)
        .collect()
}

fn in_admission(cluster: &Cluster, pod: &Candidate) -> Vec<Unjudged> {
    let spec = pod.spec();
    let mut kinds = vec![Kind::ResourceQuota, Kind::LimitRange];
    if !spec.runtime_class_name.is_empty() {
        kinds.push(Kind::RuntimeClass);
    }
    if !spec.priority_class_name.is_empty() && spec.priority == 0 {
        kinds.push(Kind::PriorityClass);
    }
    kinds.retain(|kind| !cluster.has_read(*kind));
    let about = "what admission does to a new pod".into();
    let mut gaps = Vec::from_iter((!kinds.is_empty()).then_some(Unjudged::NotRead { about, kinds }));
    let namespace = cluster.named(Kind::Namespace, pod.namespace());
    let selector =
        namespace.and_then(|namespace| namespace.metadata.annotations.get(annotation::NODE_SELECTOR));
    gaps.extend(
        selector
            .filter(|selector| !selector.is_empty())
            .cloned()
            .map(Unjudged::NamespaceNodeSelector),
    );
    gaps
}
