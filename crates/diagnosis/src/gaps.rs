//! What a verdict does not cover: what is not modelled, and what was not read.

use zonewise_model::{Cluster, Coverage, Kind, Str, annotation, text};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::findings::Findings;
use zonewise_simulator::filters::{Claims, Filter};
use zonewise_simulator::goal::Goal;
use zonewise_simulator::state::State;

/// What the input as a whole leaves open, worked out once.
pub struct Gaps {
    /// A cluster has pods in several namespaces, so a dump with one has left the others out.
    only_namespace: Option<Str>,
    /// Set where other namespaces were refused, and not merely left out.
    refusal: Option<String>,
    pods_on_unknown_nodes: usize,
}

impl Gaps {
    pub fn new(state: &State<'_>) -> Self {
        let cluster = state.cluster;
        let is_partial = |kind| cluster.coverage.get(&kind) == Some(&Coverage::Some);
        let ends = cluster
            .pods
            .first()
            .zip(cluster.pods.last())
            .filter(|_| is_partial(Kind::Pod));
        let namespaces = ends.map(|(first, last)| (&first.metadata.namespace, &last.metadata.namespace));
        let refusal = cluster.only_namespace_of(Kind::Pod).map(|namespace| {
            format!("pods outside the namespace {namespace}, which may not be listed: the room that they take, and their anti-affinity")
        });
        Self {
            only_namespace: namespaces
                .filter(|(first, last)| first == last && refusal.is_none())
                .map(|(first, _)| first.clone()),
            refusal,
            pods_on_unknown_nodes: if is_partial(Kind::Node) {
                state.pods_on_unknown_nodes()
            } else {
                0
            },
        }
    }

    pub fn list(&self, state: &State<'_>, goal: &Goal, pod: &Candidate, findings: &Findings) -> Vec<String> {
        let mut gaps = not_modelled(state, pod);
        gaps.extend(in_claims(state, pod));
        gaps.extend(in_attachments(state, findings));
        gaps.extend(self.in_other_pods(state, pod, findings));
        if goal.needs_admission {
            gaps.extend(in_admission(state.cluster, pod));
        }
        if goal.rollout.is_some() && state.cluster.oldest_format == Some(1) {
            gaps.push("the Deployment's maxUnavailable, which this old snapshot lacks".into());
        }
        gaps.sort();
        gaps.dedup();
        gaps
    }

    /// What the input leaves open for every pod of a scenario.
    pub fn of_input(&self) -> Vec<String> {
        let unknown = (self.pods_on_unknown_nodes > 0).then(|| {
            format!(
                "{} on nodes that the input lacks",
                text::count(self.pods_on_unknown_nodes, "pod")
            )
        });
        self.only_namespace
            .iter()
            .map(only_one_namespace)
            .chain(self.refusal.clone())
            .chain(unknown)
            .collect()
    }

    /// What is left open about whether this pod starts.
    pub fn of_placement(state: &State<'_>, pod: &Candidate) -> Vec<String> {
        let mut gaps = not_modelled(state, pod);
        gaps.extend(in_claims(state, pod));
        let immediate = Claims::of(state, pod).immediate.into_iter();
        gaps.extend(
            immediate
                .map(|(_, class)| format!("the zone that the Immediate class {} picks", class.metadata.name)),
        );
        gaps
    }

    fn in_other_pods(&self, state: &State<'_>, pod: &Candidate, findings: &Findings) -> Vec<String> {
        let cluster = state.cluster;
        let spec = pod.spec();
        let counts_other_pods = !spec.pod_selectors(&pod.pod.metadata.labels).is_empty();
        let fits = findings.fits();
        let asks_for_room = findings.filters.iter().any(|filter| match filter {
            Filter::Resource(resource) => resource.name != "pods",
            Filter::AttachLimit(limit) => fits
                .ones()
                .any(|node| state.attach_limit(node, &limit.driver).is_some()),
            other => matches!(other, Filter::HostPort(_)),
        });
        let mut gaps = Vec::from_iter(self.refusal.clone());
        let mut selectors = spec
            .required_pod_terms()
            .filter_map(|term| term.namespace_selector.as_ref());
        if selectors.any(|selector| !selector.selector().is_anything()) && !cluster.has_read(Kind::Namespace)
        {
            gaps.push("namespaceSelector: the labels of Namespaces were not read".into());
        }
        if counts_other_pods && !state.nominated(spec.priority, pod.id).is_empty() {
            gaps.push("how pods that preemption has nominated change spread and affinity".into());
        }
        if !cluster.has_read(Kind::Pod) {
            gaps.push("what other pods use: the input has no Pods".into());
        }
        if cluster.was_refused(Kind::Node) {
            gaps.push("all that depends on nodes, which may not be listed".into());
        } else if !cluster.has_read(Kind::Node) {
            gaps.push("existing nodes: the input has no Nodes".into());
        }
        if let Some(namespace) = self
            .only_namespace
            .as_ref()
            .filter(|_| asks_for_room && state.partly_read.is_clear())
        {
            gaps.push(only_one_namespace(namespace));
        }
        if self.pods_on_unknown_nodes > 0 && counts_other_pods {
            let pods = text::count(self.pods_on_unknown_nodes, "pod");
            gaps.push(format!(
                "{pods} on nodes that the input lacks, for spread and affinity"
            ));
        }
        if !state.partly_read.is_clear() {
            let nodes = text::count(state.partly_read.count(), "node");
            gaps.push(format!("the room on, and the anti-affinity of pods on, {nodes} already ruled out; --all-reasons reads them too"));
        }
        gaps
    }
}

fn only_one_namespace(namespace: &Str) -> String {
    format!("how full the nodes are: the input has only the pods of the namespace {namespace}")
}

fn not_modelled(state: &State<'_>, pod: &Candidate) -> Vec<String> {
    let spec = pod.spec();
    let mut gaps = Vec::new();
    if !matches!(spec.scheduler_name.as_str(), "" | "default-scheduler") {
        gaps.push(format!(
            "the scheduler {}: this is the verdict of the default one",
            spec.scheduler_name
        ));
    }
    if !spec.scheduling_gates.is_empty() {
        let gates = text::list(spec.scheduling_gates.iter().map(|gate| &gate.name), 5);
        gaps.push(format!(
            "scheduling gates ({gates}): the pod waits until they are removed"
        ));
    }
    if !spec.resource_claims.is_empty() {
        let claims = text::list(spec.resource_claims.iter().map(|claim| &claim.name), 5);
        gaps.push(format!("device claims in resourceClaims ({claims})"));
    }
    if spec
        .tolerations
        .iter()
        .any(|toleration| matches!(toleration.operator.as_str(), "Gt" | "Lt"))
    {
        gaps.push("tolerations with Gt or Lt: they count as tolerating nothing".into());
    }
    for volume in spec.volumes.iter().filter(|volume| volume.is_inline_disk()) {
        gaps.push(format!(
            "conflicts and attach limits of the inline disk {}",
            volume.name
        ));
    }
    for resource in spec.resource_names().filter(|name| name.contains('/')) {
        if state
            .cluster
            .nodes
            .iter()
            .all(|node| node.status.allocatable.get(resource).is_none())
        {
            gaps.push(format!(
                "whether dynamic resource allocation serves {resource}, which no node lists"
            ));
        }
    }
    gaps
}

fn in_claims(state: &State<'_>, pod: &Candidate) -> Vec<String> {
    let cluster = state.cluster;
    let claims = Claims::of(state, pod);
    let mut gaps = Vec::new();
    for (claim, kind) in &claims.unread {
        gaps.push(match kind {
            Kind::PersistentVolume if cluster.has_read(*kind) => {
                format!("the claim {claim}: which volume with no class it gets")
            }
            _ => format!("the claim {claim}: no {} were read", kind.plural()),
        });
    }
    for driver in claims.waiting.iter().filter_map(|(_, class)| class.driver()) {
        if cluster
            .csi_driver(driver)
            .is_some_and(|known| known.spec.storage_capacity)
        {
            gaps.push(format!("the storage capacity that {driver} reports"));
        }
    }
    gaps
}

fn in_attachments(state: &State<'_>, findings: &Findings) -> Vec<String> {
    let cluster = state.cluster;
    let mut gaps = Vec::new();
    let fits = findings.fits();
    for (filter, passing) in findings.filters.iter().zip(&findings.passing) {
        if let Filter::Driver(driver) = filter
            && !fits.is_subset(passing)
            && !fits.is_disjoint(passing)
        {
            gaps.push(format!(
                "whether the scheduler picks a node that lacks the driver {}, where it would hang",
                driver.driver
            ));
        }
    }
    for filter in findings.filters.iter().filter(|_| !fits.is_clear()) {
        let Filter::AttachLimit(limit) = filter else {
            continue;
        };
        let free = state.free_attachments(&limit.driver);
        if limit.driver.contains('/') {
            continue;
        } else if !cluster.has_read(Kind::CSINode) {
            gaps.push(format!(
                "whether {} runs, and its attach limits: no csinodes were read",
                limit.driver
            ));
        } else if !cluster.has_read(Kind::VolumeAttachment)
            && fits.ones().all(|node| free[node] <= limit.volume_count() as i64)
        {
            gaps.push(format!(
                "volumes of {} that are attached with no pod: the pod would take a node's last attachment",
                limit.driver
            ));
        }
    }
    gaps
}

fn in_admission(cluster: &Cluster, pod: &Candidate) -> Vec<String> {
    let spec = pod.spec();
    let needed = [
        (Kind::ResourceQuota, true),
        (Kind::LimitRange, true),
        (Kind::RuntimeClass, !spec.runtime_class_name.is_empty()),
        (
            Kind::PriorityClass,
            !spec.priority_class_name.is_empty() && spec.priority == 0,
        ),
    ];
    let unread = needed
        .iter()
        .filter(|(kind, is_needed)| *is_needed && !cluster.has_read(*kind));
    let unread = text::or(unread.map(|(kind, _)| kind.plural()));
    let mut gaps = Vec::from_iter(
        (!unread.is_empty()).then(|| format!("what admission does to a new pod: no {unread} were read")),
    );
    let namespace = cluster.named(Kind::Namespace, pod.namespace());
    if let Some(selector) = namespace
        .and_then(|namespace| namespace.metadata.annotations.get(annotation::NODE_SELECTOR))
        .filter(|selector| !selector.is_empty())
    {
        gaps.push(format!(
            "the namespace's node selector {selector}, which holds only where PodNodeSelector is turned on"
        ));
    }
    gaps
}
