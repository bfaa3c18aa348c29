//! Cures for a claim that keeps its pod off every node.

use serde_json::json;
use zonewise_model::{AUTO_MODE_DRIVER, Claim, ClaimSpec, Demand, Kind, Meta, Quantity, StorageClass, Str};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::{BlockedClaim, ClaimFault, Driver};
use zonewise_simulator::state::{NodeId, State};
use zonewise_topology::kubectl::Editable;

use super::start_afresh::start_afresh;
use super::{Attempt, Change, Cure, Remedy, Step};
use crate::causes::drivers;

/// `None` where the driver cannot run on such a node.
pub fn install(state: &State<'_>, driver: &Str, node: NodeId) -> Option<Step> {
    let cure = drivers::absence(state, driver, Some(node)).cure;
    cure.is_proven.then(|| Step::of(Remedy::InstallDriver, cure))
}

/// For a claim whose class needs a driver that the node lacks.
pub fn for_driver(attempt: Attempt<'_>, state: &State<'_>, filter: &Driver) -> Vec<Step> {
    let install = install(state, &filter.driver, attempt.node);
    let claim = attempt.pod.claim(state, &filter.claim);
    let for_auto_mode = claim
        .filter(|_| install.is_none())
        .map(|claim| use_auto_modes_class(attempt.pod, state, claim));
    install.into_iter().chain(for_auto_mode).collect()
}

fn use_auto_modes_class(pod: &Candidate, state: &State<'_>, claim: &Claim) -> Step {
    let mut classes = state.cluster.classes.iter();
    if let Some(class) = classes.find(|class| class.provisioner == AUTO_MODE_DRIVER) {
        return with_class(pod, state, claim, &class.metadata.name);
    }
    let name = Str::from("auto-ebs");
    let create = create_class(&name, AUTO_MODE_DRIVER.into());
    let cure = Cure::joined(&[create.cure, with_class(pod, state, claim, &name).cure]);
    Step::of(Remedy::CreateClass, cure)
}

fn with_class(pod: &Candidate, state: &State<'_>, claim: &Claim, class: &Str) -> Step {
    let name = &claim.metadata.name;
    let step = |message| Step::new(Remedy::SetClaimClass, message, [put(afresh(claim, Some(class)))]);
    if pod.new_claim(name).is_some() {
        return step(format!(
            "set storageClassName: {class} in the template of the claim {name}"
        ));
    } else if claim.class().is_some() {
        return step(format!(
            "create the claim {name}, which holds no data yet, again with storageClassName: {class}"
        ));
    }
    let command = Editable::unless_operated(state.cluster, Kind::PersistentVolumeClaim, &claim.metadata)
        .map(|claim| claim.merge_patch(&json!({"spec": {"storageClassName": class}})));
    step(format!(
        "give the claim {name} the class {class}, or make that the default class"
    ))
    .edit(command)
}

/// The classes that make a volume wherever the pod goes, the default first.
pub fn usable_classes<'s>(state: &'s State<'_>) -> Vec<&'s StorageClass> {
    let mut classes: Vec<&StorageClass> = state
        .cluster
        .classes
        .iter()
        .filter(|class| class.provisions())
        .collect();
    classes.sort_by_key(|class| (!class.waits_for_pod(), !class.is_default()));
    classes.truncate(4);
    classes
}

/// The claim as it would be if created again: with no volume, and nothing chosen for it.
pub fn afresh(claim: &Claim, class: Option<&Str>) -> Claim {
    let spec = ClaimSpec {
        volume_name: Str::default(),
        storage_class_name: class.or(claim.class()).cloned(),
        ..claim.spec.clone()
    };
    Claim {
        metadata: Meta::named(&claim.metadata.namespace, &claim.metadata.name),
        spec,
        ..Claim::default()
    }
}

pub fn put(claim: Claim) -> Change {
    Change::PutClaim {
        claim: Box::new(claim),
    }
}

pub fn unblock(attempt: Attempt<'_>, state: &State<'_>, blocked: &BlockedClaim) -> Vec<Step> {
    let Attempt { pod, node, .. } = attempt;
    let name = &blocked.name;
    let classes = usable_classes(state);
    if matches!(blocked.fault, ClaimFault::Missing { is_ephemeral: true }) {
        return Vec::from_iter(await_ephemeral_claim(state, pod, name));
    }
    let Some(claim) = pod.claim(state, name) else {
        return create_claim(pod, blocked, &classes);
    };
    let with_class = |class: &&StorageClass| with_class(pod, state, claim, &class.metadata.name);
    match &blocked.fault {
        ClaimFault::NoClass => classes.iter().map(with_class).collect(),
        ClaimFault::ClassMissing { class } => usual_provisioner(state)
            .map(|provisioner| create_class(class, provisioner))
            .into_iter()
            .chain(classes.iter().map(with_class))
            .collect(),
        ClaimFault::NotYetProvisioned { class } => {
            let driver = Driver::missing_for(state, class);
            let waiting = classes
                .iter()
                .filter(|class| class.waits_for_pod())
                .map(with_class);
            driver
                .map(|driver| {
                    install(state, &driver.into(), node)
                        .unwrap_or_else(|| use_auto_modes_class(pod, state, claim))
                })
                .into_iter()
                .chain(waiting)
                .collect()
        }
        ClaimFault::InUse { by } if state.is_real(*by) => {
            let user = state.pod(*by);
            let change = Change::DeletePod { pod: user.into() };
            vec![Step::new(
                Remedy::StopOthers,
                format!("stop {}, which holds the claim", user.metadata.path()),
                [change],
            )]
        }
        ClaimFault::InUse { .. } | ClaimFault::Missing { .. } => Vec::new(),
        _ => vec![start_afresh(attempt, state, &[claim])],
    }
}

/// The claim will be what the pod's template says, so no other class is on offer.
fn await_ephemeral_claim(state: &State<'_>, pod: &Candidate, name: &Str) -> Option<Step> {
    let mut pod = pod.clone();
    pod.renew_ephemeral_claims(state);
    let message = format!("see that kube-controller-manager creates the claim {name}");
    Some(Step::new(
        Remedy::CreateClaim,
        message,
        [put(pod.new_claim(name)?.clone())],
    ))
}

fn create_claim(pod: &Candidate, blocked: &BlockedClaim, classes: &[&StorageClass]) -> Vec<Step> {
    let create = |class: &&StorageClass| {
        let spec = ClaimSpec {
            storage_class_name: Some(class.metadata.name.clone()),
            access_modes: vec!["ReadWriteOnce".into()],
            resources: Demand {
                requests: [("storage", Quantity::ONE * (1 << 30))].into_iter().collect(),
                ..Demand::default()
            },
            ..ClaimSpec::default()
        };
        let metadata = Meta::named(pod.namespace(), &blocked.name);
        let message = format!(
            "create the claim {}, for example with the class {}",
            blocked.name, class.metadata.name
        );
        Step::new(
            Remedy::CreateClaim,
            message,
            [put(Claim {
                metadata,
                spec,
                ..Claim::default()
            })],
        )
    };
    classes.iter().map(create).collect()
}

fn usual_provisioner(state: &State<'_>) -> Option<Str> {
    let running = state
        .cluster
        .csi_nodes
        .iter()
        .flat_map(|csi_node| &csi_node.spec.drivers)
        .map(|driver| &driver.name);
    usable_classes(state)
        .first()
        .and_then(|class| class.driver())
        .map(Str::from)
        .or_else(|| running.min().cloned())
}

fn create_class(name: &Str, provisioner: Str) -> Step {
    let message = format!(
        "create the storage class {name}, for example with the provisioner {provisioner} and WaitForFirstConsumer"
    );
    let class = StorageClass {
        metadata: Meta::named("", name),
        volume_binding_mode: "WaitForFirstConsumer".into(),
        provisioner,
        ..StorageClass::default()
    };
    Step::new(
        Remedy::CreateClass,
        message,
        [Change::PutClass {
            class: Box::new(class),
        }],
    )
}
