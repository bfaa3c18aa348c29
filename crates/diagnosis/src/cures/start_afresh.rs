//! The cure that gives up a pod's volumes for empty ones.

use itertools::Itertools;
use zonewise_model::{Claim, Kind, Owner, text};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::controllers::{self, Replaces};
use zonewise_simulator::state::State;
use zonewise_topology::kubectl::{self, Editable};

use super::new_volume::create_volume;
use super::storage::{afresh, put, usable_classes};
use super::{Attempt, CureSearch, Remedy, Step};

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

/// Only for claims that are of no use today: their pod has no node, and no other pod names them.
fn delete_claims_and_pod(
    search: &CureSearch<'_>,
    state: &State<'_>,
    pod: &Candidate,
    claims: &[&Claim],
) -> Option<String> {
    let cluster = state.cluster;
    search.editable(state).filter(|_| !search.is_hypothetical)?;
    let mut commands = Vec::new();
    for claim in claims {
        let target = Editable::unless_operated(cluster, Kind::PersistentVolumeClaim, &claim.metadata).ok()?;
        commands.push(format!("kubectl delete {target} --wait=false"));
    }
    let users = claims
        .iter()
        .flat_map(|claim| state.users_of_claim(pod.namespace(), &claim.metadata.name));
    let users = users
        .unique()
        .filter(|user| state.is_real(*user))
        .map(|user| state.pod(user));
    for user in users.filter(|user| !user.finished) {
        commands.push(kubectl::delete_if_unscheduled(user).filter(|_| user.metadata.name == *pod.name())?);
    }
    cluster.has_read(Kind::Pod).then(|| commands.join(" && "))
}

pub fn start_afresh(attempt: Attempt<'_>, state: &State<'_>, claims: &[&Claim]) -> Step {
    let Attempt { search, pod, node } = attempt;
    let (mut changes, mut first, mut new_class) = (Vec::new(), String::new(), None);
    let mut are_made_again = true;
    for claim in claims {
        let own_class = claim.class().and_then(|class| state.class(class));
        let class = own_class.or_else(|| usable_classes(state).first().copied());
        let fresh = afresh(claim, class.map(|class| &class.metadata.name));
        are_made_again &= own_class.is_some() && is_from_template(search, state, pod, &claim.metadata.name);
        new_class = new_class.or(class.filter(|_| own_class.is_none()));
        let needs_volume = class.filter(|class| {
            !class.provisions() && state.spare_volumes(&class.metadata.name).free().is_empty()
        });
        if let Some(volume) = needs_volume.map(|class| create_volume(state, &fresh, class, node).cure) {
            first += &format!("{}, then ", volume.message);
            changes.extend(volume.changes);
        }
        changes.push(put(fresh));
    }
    let (noun, all, volumes) = match claims.len() {
        1 => ("claim", "both", "an empty volume"),
        _ => ("claims", "them", "empty volumes"),
    };
    let names = format!(
        "the {noun} {}",
        text::and(claims.iter().map(|claim| &claim.metadata.name))
    );
    let then = match (are_made_again, new_class) {
        (true, _) => format!("so that the StatefulSet makes {all} anew"),
        (_, Some(class)) => format!("and create them again with the class {}", class.metadata.name),
        _ => "and create them again".into(),
    };
    let place = if state.outages.is_empty() {
        ""
    } else {
        ", in a zone that is up"
    };
    let command = (are_made_again && first.is_empty())
        .then(|| delete_claims_and_pod(search, state, pod, claims))
        .flatten();
    Step::new(
        Remedy::StartAfresh,
        format!("{first}delete {names} and the pod, {then}{place}"),
        changes,
    )
    .command(command)
    .warning(format!(
        "This loses the data of {names}: the pod starts with {volumes}."
    ))
}
