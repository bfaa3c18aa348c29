//! Keeps only what decides the verdict, so that the guard's memory does not grow with the cluster.

use foldhash::HashMap;
use zonewise_model::keys::SWITCHED;
use zonewise_model::matcher::Selector;
use zonewise_model::{
    Cluster, CustomResource, Kind, LabelSelector, Object, PodSpec, Str, Workload, ZoneLabels, ZoneTable,
};

use super::pod_labels::{on_zone, required_peers};
use super::shift::Switch;
use super::{Request, addons, admission, owners};

/// Roughly the bytes kept of each [`Class`]: several hundred ordinary objects, and always one.
const BUDGET: usize = 1 << 20;
const MOST_PER_OWNER: usize = 2;

/// For each way in which an object can block, a bit for each shape of node on which it does.
type Harms = [u8; 3];

/// Whatever the nodes are like and whichever rules are accepted, the objects of one class all block, or
/// none does. So a few can stand for the rest. Custom resources have no `Kind`.
type Class = (Option<Kind>, Harms);

/// Takes a cluster's objects one by one. [`super::plan`] gives the same verdict on what it keeps as on
/// all of them, with no warnings and with fewer blockers where there are many.
pub struct Sieve {
    /// Nodes are read later, so there is one switch for each shape that they could have.
    switches: [Switch<'static>; 4],
    cluster: Cluster,
    spent: HashMap<Class, usize>,
    kept_of_owner: HashMap<(Class, Str, Str), usize>,
    /// By namespace and owner. Whether an empty ReplicaSet is history is known only once all are read.
    newest_sets: HashMap<(Str, Str), NewestSets>,
}

#[derive(Default)]
struct NewestSets {
    revision: Option<u64>,
    empty: Vec<(Harms, Workload)>,
}

impl Sieve {
    /// `table` must be complete.
    pub fn new(table: &ZoneTable, request: &Request) -> Self {
        Self {
            switches: Switch::for_each_shape(table, request),
            cluster: Cluster::default(),
            spent: HashMap::default(),
            kept_of_owner: HashMap::default(),
            newest_sets: HashMap::default(),
        }
    }

    /// Keeps `object` if it is needed.
    pub fn add(&mut self, mut object: Object) {
        let harms = match &mut object {
            Object::Pod(pod) if pod.finished => return,
            Object::Pod(pod) => self.of_spec(&pod.spec, None),
            Object::Workload(kind, workload) if addons::is_vpc_cni(*kind, workload) => {
                return self.cluster.add(object);
            }
            Object::Workload(kind, workload) => {
                workload.trim();
                let harms = self.of_spec(&workload.template().spec, workload.spec.selector.as_deref());
                if workload.is_finished() || (*kind == Kind::ReplicaSet && self.sets_aside(harms, workload)) {
                    return;
                }
                harms
            }
            Object::PersistentVolume(volume) => [
                self.shifts([volume.affinity()]),
                self.shifts([volume.migrated_affinity()]),
                self.label_shifts(&volume.zone_labels()),
            ],
            Object::StorageClass(class) => [self.shifts([class.allowed()]), 0, 0],
            Object::RuntimeClass(class) => [
                self.shifts([Selector::equal_to(&class.scheduling.node_selector)]),
                0,
                0,
            ],
            Object::Named(Kind::Namespace, namespace) => [
                self.shifts([Selector::equal_to(&admission::namespace_selector(namespace))]),
                0,
                0,
            ],
            Object::Service(service) => [self.shifts([on_zone(&service.pod_selector())]), 0, 0],
            Object::NetworkPolicy(policy) => [
                self.shifts(
                    policy
                        .pod_selectors()
                        .into_iter()
                        .map(|(_, selector)| on_zone(selector)),
                ),
                0,
                0,
            ],
            Object::PodDisruptionBudget(budget) => {
                [self.shifts(budget.spec.selector.iter().map(on_zone)), 0, 0]
            }
            _ => return self.cluster.add(object),
        };
        self.keep(harms, object);
    }

    /// As [`Self::add`].
    pub fn add_custom(&mut self, object: CustomResource) {
        let harms = [
            self.shifts(object.selectors.iter().map(|found| found.selector())),
            0,
            0,
        ];
        if self.has_room((None, harms)) {
            self.spend((None, harms), &object);
            self.cluster.custom.add(object);
        }
    }

    /// What was kept. The caller records its coverage.
    pub fn finish(mut self) -> Cluster {
        for (harms, set) in std::mem::take(&mut self.newest_sets)
            .into_values()
            .flat_map(|sets| sets.empty)
        {
            self.keep(harms, Object::Workload(Kind::ReplicaSet, set));
        }
        self.cluster.sort();
        self.cluster
    }

    fn keep(&mut self, harms: Harms, mut object: Object) {
        let class = (Some(object.kind()), harms);
        if !self.has_room(class) {
            return;
        }
        if let Some(metadata) = object.metadata_mut()
            && let Some(owner) = metadata.controller()
        {
            let kept = self
                .kept_of_owner
                .entry((class, metadata.namespace.clone(), owner.name.clone()))
                .or_default();
            if *kept == MOST_PER_OWNER {
                return;
            }
            *kept += 1;
        }
        self.spend(class, &object);
        self.cluster.add(object);
    }

    fn has_room(&self, class: Class) -> bool {
        class.1 != Harms::default() && self.spent.get(&class).is_none_or(|spent| *spent < BUDGET)
    }

    /// The debug form lists every field, so its length follows the size in memory.
    fn spend(&mut self, class: Class, object: &impl std::fmt::Debug) {
        *self.spent.entry(class).or_default() += format!("{object:?}").len();
    }

    /// Takes charge of an empty ReplicaSet that has an owner: see [`owners::live_workloads`].
    fn sets_aside(&mut self, harms: Harms, set: &Workload) -> bool {
        let Some(owner) = set.metadata.controller() else {
            return false;
        };
        let is_empty = set.spec.replicas == Some(0);
        if owners::is_deployments(set) {
            return is_empty;
        }
        let newest = self
            .newest_sets
            .entry((set.metadata.namespace.clone(), owner.name.clone()))
            .or_default();
        if set.revision() > newest.revision {
            *newest = NewestSets {
                revision: set.revision(),
                empty: Vec::new(),
            };
        }
        let is_new = harms != Harms::default() && newest.empty.iter().all(|(known, _)| *known != harms);
        if is_empty && is_new && set.revision() == newest.revision {
            newest.empty.push((harms, set.clone()));
        }
        is_empty
    }

    fn of_spec(&mut self, spec: &PodSpec, own_selector: Option<&LabelSelector>) -> Harms {
        let pod_selectors = required_peers(spec).chain(own_selector).map(on_zone);
        [
            self.shifts([spec.required_nodes()]),
            self.shifts(pod_selectors),
            0,
        ]
    }

    fn shifts(&mut self, selectors: impl IntoIterator<Item = Selector>) -> u8 {
        let mut shapes = 0;
        for selector in selectors {
            shapes |= self.shapes_where(&selector, |switch| !switch.shift(&selector).is_none());
        }
        shapes
    }

    fn label_shifts(&mut self, labels: &ZoneLabels) -> u8 {
        let written = labels.written();
        self.shapes_where(written, |switch| {
            !switch.shift_by_node(written, |node| labels.on(node)).is_none()
        })
    }

    fn shapes_where(&mut self, selector: &Selector, shifts: impl Fn(&Switch<'_>) -> bool) -> u8 {
        if !selector.mentions(&SWITCHED) {
            return 0;
        }
        self.cluster
            .sifted_by
            .get_or_insert_with(|| self.switches[0].survey.table.clone());
        self.switches
            .iter()
            .fold(0, |shapes, switch| shapes << 1 | u8::from(shifts(switch)))
    }
}
