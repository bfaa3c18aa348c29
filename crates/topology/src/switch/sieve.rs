//! Keeps only what decides the verdict, so that the guard's memory does not grow with the cluster.

use foldhash::HashMap;
use zonewise_model::{Cluster, CustomResource, Kind, Object, PodSpec, Str, Workload, ZoneTable};

use super::check::{Checked, Selection};
use super::owners::{self, Family};
use super::pod_labels::Peers;
use super::shift::Switch;
use super::{Request, Severity, addons};

/// Roughly the bytes kept of each [`Class`]: several hundred ordinary objects, and always one.
const BUDGET: usize = 1 << 20;
const MOST_PER_OWNER: usize = 2;

/// For each check that can block, a bit for each shape of node on which it does.
type Harms = Vec<u8>;

fn is_harmless(harms: &Harms) -> bool {
    harms.iter().all(|shapes| *shapes == 0)
}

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
            Object::Pod(pod) => self.of_spec(&pod.spec),
            Object::Workload(kind, workload) if addons::is_vpc_cni(*kind, workload) => {
                return self.cluster.add(object);
            }
            Object::Workload(kind, workload) => {
                workload.trim();
                let mut harms = self.of_spec(&workload.template().spec);
                harms.extend(self.harms(&(*kind, &*workload)));
                if workload.is_finished() || (*kind == Kind::ReplicaSet && self.sets_aside(&harms, workload))
                {
                    return;
                }
                harms
            }
            Object::PersistentVolume(volume) => self.harms(volume),
            Object::StorageClass(class) => self.harms(class),
            Object::RuntimeClass(class) => self.harms(class),
            Object::Named(Kind::Namespace, namespace) => self.harms(namespace),
            Object::Service(service) => self.harms(service),
            Object::NetworkPolicy(policy) => self.harms(policy),
            Object::PodDisruptionBudget(budget) => self.harms(budget),
            // No check reads these, and the add-ons' rules need some whole. Keeping costs memory, never the verdict.
            Object::Node(_)
            | Object::ConfigMap(_)
            | Object::PersistentVolumeClaim(_)
            | Object::CSINode(_)
            | Object::CSIDriver(_)
            | Object::EndpointSlice(_)
            | Object::PriorityClass(_)
            | Object::LimitRange(_)
            | Object::ResourceQuota(_)
            | Object::VolumeAttachment(_)
            | Object::CSIStorageCapacity(_)
            | Object::DeviceClass(_)
            | Object::HorizontalPodAutoscaler(_)
            | Object::APIService(_)
            | Object::Event(_)
            | Object::WebhookConfiguration(..)
            | Object::NodePool(_)
            | Object::NodeClaim(_)
            | Object::NodeClass(..)
            | Object::Named(..) => return self.cluster.add(object),
        };
        self.keep(harms, object);
    }

    /// As [`Self::add`].
    pub fn add_custom(&mut self, object: CustomResource) {
        let class = (None, self.harms(&object));
        if self.has_room(&class) {
            self.spend(class, &object);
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
        if !self.has_room(&class) {
            return;
        }
        if let Some(metadata) = object.metadata_mut()
            && let Some(owner) = metadata.controller()
        {
            let kept = self
                .kept_of_owner
                .entry((class.clone(), metadata.namespace.clone(), owner.name.clone()))
                .or_default();
            if *kept == MOST_PER_OWNER {
                return;
            }
            *kept += 1;
        }
        self.spend(class, &object);
        self.cluster.add(object);
    }

    fn has_room(&self, class: &Class) -> bool {
        !is_harmless(&class.1) && self.spent.get(class).is_none_or(|spent| *spent < BUDGET)
    }

    /// The debug form lists every field, so its length follows the size in memory.
    fn spend(&mut self, class: Class, object: &impl std::fmt::Debug) {
        *self.spent.entry(class).or_default() += format!("{object:?}").len();
    }

    /// Takes charge of an empty ReplicaSet that has an owner: see [`owners::live_workloads`].
    fn sets_aside(&mut self, harms: &Harms, set: &Workload) -> bool {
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
        let is_new = !is_harmless(harms) && newest.empty.iter().all(|(known, _)| known != harms);
        if is_empty && is_new && set.revision() == newest.revision {
            newest.empty.push((harms.clone(), set.clone()));
        }
        is_empty
    }

    fn of_spec(&mut self, spec: &PodSpec) -> Harms {
        let family = Family::of_spec(spec);
        [self.harms(&family), self.harms(&Peers(family))].concat()
    }

    fn harms<T: Checked>(&mut self, object: &T) -> Harms {
        let checks = T::checks().into_iter();
        checks
            .filter(|check| check.rule.severity() == Severity::Blocker)
            .map(|check| self.shapes_shifted((check.selectors)(object)))
            .collect()
    }

    fn shapes_shifted(&mut self, selections: Vec<Selection>) -> u8 {
        if !selections.iter().any(Selection::has_switched_key) {
            return 0;
        }
        self.cluster
            .sifted_by
            .get_or_insert_with(|| self.switches[0].survey.table.clone());
        let shifts = |switch| selections.iter().any(|one| !one.shift(switch).is_none());
        self.switches
            .iter()
            .fold(0, |shapes, switch| shapes << 1 | u8::from(shifts(switch)))
    }
}
