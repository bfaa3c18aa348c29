//! Cures for a claim that keeps its pod off every node.

use serde_json::json;
use zonewise_model::{Claim, ClaimSpec, Demand, Kind, Meta, Owner, Quantity, StorageClass, Str};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::controllers::{self, Replaces};
use zonewise_simulator::filters::{BlockedClaim, ClaimFault, Driver};
use zonewise_simulator::state::State;
use zonewise_topology::kubectl::{self, Editable};

use super::new_volume::create_volume;
use super::{Attempt, Change, CureSearch, Remedy, Step};

pub fn install(state: &State<'_>, driver: &Str) -> Step {
    let message = match Driver::runs_anywhere(state, driver) {
        true => format!("run the CSI driver {driver} on every node"),
        false => format!("install the CSI driver {driver}"),
    };
    let driver = driver.clone();
    Step::new(Remedy::InstallDriver, message, [Change::InstallDriver { driver }])
}

/// The classes that make a volume wherever the pod goes, the default first.
fn usable_classes<'s>(state: &'s State<'_>) -> Vec<&'s StorageClass> {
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
    let Attempt { pod, .. } = attempt;
    let name = &blocked.name;
    let classes = usable_classes(state);
    if matches!(blocked.fault, ClaimFault::Missing { is_ephemeral: true }) {
        return Vec::from_iter(await_ephemeral_claim(state, pod, name));
    }
    let Some(claim) = pod.claim(state, name) else {
        return create_claim(pod, blocked, &classes);
    };
    let with_class = |class: &&StorageClass| {
        let class = &class.metadata.name;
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
    };
    match &blocked.fault {
        ClaimFault::NoClass => classes.iter().map(with_class).collect(),
        ClaimFault::ClassMissing { class } => create_class(state, class)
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
                .map(|driver| install(state, &driver.into()))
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
        _ => vec![start_afresh(attempt, state, claim)],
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

fn create_class(state: &State<'_>, name: &Str) -> Option<Step> {
    let running = state
        .cluster
        .csi_nodes
        .iter()
        .flat_map(|csi_node| &csi_node.spec.drivers)
        .map(|driver| &driver.name);
    let provisioner = usable_classes(state)
        .first()
        .and_then(|class| class.driver())
        .map(Str::from)
        .or_else(|| running.min().cloned())?;
    let message = format!(
        "create the storage class {name}, for example with the provisioner {provisioner} and WaitForFirstConsumer"
    );
    let class = StorageClass {
        metadata: Meta::named("", name),
        volume_binding_mode: "WaitForFirstConsumer".into(),
        provisioner,
        ..StorageClass::default()
    };
    Some(Step::new(
        Remedy::CreateClass,
        message,
        [Change::PutClass {
            class: Box::new(class),
        }],
    ))
}

/// Whether a StatefulSet makes the claim again. One that its pod template merely names, it does not.
fn is_from_template(search: &CureSearch<'_>, state: &State<'_>, pod: &Candidate, claim: &str) -> bool {
    let template = claim
        .strip_suffix(pod.name().as_str())
        .and_then(|prefix| prefix.strip_suffix('-'));
    let keeps_names = |owner: &&Owner| {
        matches!(
            controllers::of(owner.kind).replaces(None),
            Replaces::WhenGone { .. }
        )
    };
    let Some((owner, template)) = search.goal.owner.as_ref().filter(keeps_names).zip(template) else {
        return false;
    };
    owner.workload(state.cluster).is_none_or(|set| {
        let mut templates = set.spec.volume_claim_templates.iter();
        templates.any(|listed| listed.metadata.name == template)
    })
}

/// Only for a claim that is of no use today: its pod has no node, and no other pod names it.
fn delete_claim_and_pod(
    search: &CureSearch<'_>,
    state: &State<'_>,
    pod: &Candidate,
    claim: &Claim,
) -> Option<String> {
    let cluster = state.cluster;
    search.editable(state).filter(|_| !search.is_hypothetical)?;
    let target = Editable::unless_operated(cluster, Kind::PersistentVolumeClaim, &claim.metadata).ok()?;
    let mut commands = vec![format!("kubectl delete {target} --wait=false")];
    let users = state.users_of_claim(pod.namespace(), &claim.metadata.name);
    let users = users
        .into_iter()
        .filter(|user| state.is_real(*user))
        .map(|user| state.pod(user));
    for user in users.filter(|user| !user.finished) {
        commands.push(kubectl::delete_if_unscheduled(user).filter(|_| user.metadata.name == *pod.name())?);
    }
    cluster.has_read(Kind::Pod).then(|| commands.join(" && "))
}

/// Gives up the claim's volume for an empty one.
pub fn start_afresh(attempt: Attempt<'_>, state: &State<'_>, claim: &Claim) -> Step {
    let Attempt { search, pod, node } = attempt;
    let name = &claim.metadata.name;
    let own_class = claim.class().and_then(|class| state.class(class));
    let class = own_class.or_else(|| usable_classes(state).first().copied());
    let fresh = afresh(claim, class.map(|class| &class.metadata.name));
    let is_made_again = own_class.is_some() && is_from_template(search, state, pod, name);
    let mut message = match (is_made_again, own_class, class) {
        (true, ..) => format!("delete the claim {name} and the pod, so that the StatefulSet makes both anew"),
        (_, None, Some(class)) => format!(
            "delete the claim {name} and the pod, and create them again with the class {}",
            class.metadata.name
        ),
        _ => format!("delete the claim {name} and the pod, and create them again"),
    };
    let needs_volume = class
        .filter(|class| !class.provisions() && state.spare_volumes(&class.metadata.name).free().is_empty());
    let volume = needs_volume.map(|class| create_volume(state, &fresh, class, node).cure);
    if let Some(volume) = &volume {
        message = format!("{}, then {message}", volume.message);
    }
    let command = (is_made_again && volume.is_none())
        .then(|| delete_claim_and_pod(search, state, pod, claim))
        .flatten();
    let changes = volume
        .into_iter()
        .flat_map(|volume| volume.changes)
        .chain([put(fresh)]);
    let step = Step::new(Remedy::StartAfresh, message, changes).command(command);
    step.warning(format!(
        "This loses the data of the claim {name}: the pod starts with an empty volume."
    ))
}
