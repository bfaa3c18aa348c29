//! Gathers pods and templates under the object that a person would edit.

use std::collections::BTreeMap;

use foldhash::HashMap;
use zonewise_model::matcher::Selector;
use zonewise_model::{Cluster, Kind, Meta, Owner, OwnerReference, Pod, PodSpec, Str, Workload};

use super::check::Selection;

/// An owner, with all that it makes or has made.
#[derive(Default)]
pub(super) struct Family<'a> {
    pub name: FamilyName<'a>,
    /// The owner itself, where it is a workload that was read.
    pub head: Option<(Kind, &'a Workload)>,
    /// The templates of its ReplicaSets or Jobs that can still make pods.
    pub older_templates: Vec<&'a PodSpec>,
    pub pods: Vec<&'a Pod>,
}

/// Kind, namespace and name.
type FamilyName<'a> = (&'a str, &'a str, &'a str);

pub(super) fn is_deployments(set: &Workload) -> bool {
    Owner::controller_of(&set.metadata).is_some_and(|owner| owner.kind == Kind::Deployment)
}

/// Every workload that can still make a pod.
pub(super) fn live_workloads(cluster: &Cluster) -> impl Iterator<Item = (Kind, &Workload)> {
    fn owner(set: &Workload) -> Option<(&str, &str)> {
        Some((&set.metadata.namespace, &set.metadata.controller()?.name))
    }
    let mut newest: HashMap<_, Option<u64>> = HashMap::default();
    for set in cluster.workloads_of(Kind::ReplicaSet) {
        let revision = newest.entry(owner(set)).or_default();
        *revision = set.revision().max(*revision);
    }
    // A Deployment's own template speaks for its newest ReplicaSet. Other owners' templates we cannot see.
    let is_superseded = move |set: &Workload| {
        set.spec.replicas == Some(0)
            && owner(set).is_some()
            && (is_deployments(set) || set.revision() < newest[&owner(set)])
    };
    let all = cluster
        .workloads
        .iter()
        .flat_map(|(kind, workloads)| workloads.iter().map(|workload| (*kind, workload)));
    all.filter(move |(kind, workload)| match kind {
        Kind::ReplicaSet => !is_superseded(workload),
        Kind::Job => !workload.is_finished(),
        _ => true,
    })
}

fn workload_family<'a>(kind: Kind, metadata: &'a Meta) -> FamilyName<'a> {
    let is_parent =
        |owner: &&OwnerReference| kind.parent().is_some() && owner.workload_kind() == kind.parent();
    match metadata.controller().filter(is_parent) {
        Some(owner) => (&owner.kind, &metadata.namespace, &owner.name),
        None => (kind.name(), &metadata.namespace, &metadata.name),
    }
}

fn pod_family<'a>(cluster: &'a Cluster, pod: &'a Meta) -> FamilyName<'a> {
    // A static pod's owner is its node.
    let Some(owner) = pod.controller().filter(|owner| owner.kind != "Node") else {
        return ("Pod", &pod.namespace, &pod.name);
    };
    let workload = owner
        .workload_kind()
        .and_then(|kind| Some((kind, cluster.workload(kind, &pod.namespace, &owner.name)?)));
    workload.map_or((&owner.kind, &pod.namespace, &owner.name), |(kind, workload)| {
        workload_family(kind, &workload.metadata)
    })
}

/// The families in which some spec is `relevant`, each with only its relevant pods.
pub(super) fn families<'a>(cluster: &'a Cluster, relevant: impl Fn(&PodSpec) -> bool) -> Vec<Family<'a>> {
    let mut families: BTreeMap<_, Family<'_>> = BTreeMap::new();
    let mut verdicts: HashMap<*const PodSpec, bool> = HashMap::default();
    let mut relevant = |spec: &PodSpec| *verdicts.entry(spec).or_insert_with(|| relevant(spec));
    for pod in cluster
        .pods
        .iter()
        .filter(|pod| !pod.finished && relevant(&pod.spec))
    {
        families
            .entry(pod_family(cluster, &pod.metadata))
            .or_default()
            .pods
            .push(pod);
    }
    for (kind, workload) in
        live_workloads(cluster).filter(|(_, workload)| relevant(&workload.template().spec))
    {
        let name = workload_family(kind, &workload.metadata);
        let family = families.entry(name).or_default();
        if name.0 == kind.name() {
            family.head = Some((kind, workload));
        } else {
            family.older_templates.push(&workload.template().spec);
        }
    }
    let named = |(name, family)| Family { name, ..family };
    families.into_iter().map(named).collect()
}

impl<'a> Family<'a> {
    /// A spec on its own, for judging it before its owner is known.
    pub fn of_spec(spec: &'a PodSpec) -> Self {
        Self {
            older_templates: vec![spec],
            ..Self::default()
        }
    }

    /// As a finding names it.
    pub fn title(&self) -> String {
        let (kind, namespace, name) = self.name;
        format!("{kind}/{namespace}/{name}")
    }

    /// The owner, if its own template is at fault.
    pub fn head_if(&self, shifts: impl Fn(&PodSpec) -> bool) -> Option<(Kind, &'a Workload)> {
        self.head
            .filter(|(_, workload)| shifts(&workload.template().spec))
    }

    /// A pod that is at fault where the template is not: see [`super::Finding::witness`].
    pub fn witness(&self, shifts: impl Fn(&PodSpec) -> bool) -> Option<(Str, Str)> {
        if self.head_if(&shifts).is_some() {
            return None;
        }
        let pod = self.pods.iter().find(|pod| shifts(&pod.spec))?;
        Some((pod.metadata.namespace.clone(), pod.metadata.name.clone()))
    }

    /// What `selectors` finds in each of its specs.
    pub fn selections<I: IntoIterator<Item = Selector>>(
        &self,
        selectors: impl Fn(&'a PodSpec) -> I,
    ) -> Vec<Selection> {
        self.specs()
            .into_iter()
            .flat_map(selectors)
            .map(Selection::from)
            .collect()
    }

    /// Every different spec in the family.
    pub fn specs(&self) -> Vec<&'a PodSpec> {
        let head = self.head.map(|(_, workload)| &*workload.template().spec);
        let mut specs: Vec<&PodSpec> = head
            .into_iter()
            .chain(self.older_templates.iter().copied())
            .chain(self.pods.iter().map(|pod| &*pod.spec))
            .collect();
        specs.sort_by_key(|spec| std::ptr::from_ref(*spec));
        specs.dedup_by_key(|spec| std::ptr::from_ref(*spec));
        specs
    }
}
