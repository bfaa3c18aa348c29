//! Claims that wait for their pod: each needs a free volume that the node can reach, or a class
//! that can make one there.

use std::borrow::Cow;

use foldhash::HashMap;

use super::trial::{Outcome, Site, Trial};
use crate::keys::HOSTNAME;
use crate::matcher::{Operator, Selector, Target};
use crate::model::{Claim, ClaimRef, Cluster, StorageClass, Volume};
use crate::rejection::{LabelMiss, Reason};
use crate::{Str, text};

pub(super) struct Unbound<'a> {
    name: String,
    claim: Cow<'a, Claim>,
    pub class: &'a StorageClass,
    allowed: Selector,
    /// The existing volumes that suit the claim, the smallest first.
    volumes: Vec<(&'a Volume, Selector)>,
    /// Positions in `volumes`. Local volumes go by host, so that no node has to try them all.
    by_host: HashMap<Str, Vec<usize>>,
    anywhere: Vec<usize>,
}

/// The volumes that the scheduler would offer `claim`, node aside.
fn suitable<'a>(cluster: &'a Cluster, claim: &Claim, class: &StorageClass) -> Vec<&'a Volume> {
    let is_block = |mode: &Str| mode == "Block";
    let size = |volume: &Volume| volume.spec.capacity.get("storage").copied().unwrap_or_default();
    let compatible = cluster.volumes.iter().filter(|volume| {
        *volume.class() == class.metadata.name
            && size(volume) >= claim.size()
            && is_block(&volume.spec.volume_mode) == is_block(&claim.spec.volume_mode)
            && volume.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
            && !volume.metadata.is_terminating()
    });
    let is_ours = |reserved: &ClaimRef| {
        (&reserved.namespace, &reserved.name) == (&claim.metadata.namespace, &claim.metadata.name)
            && (reserved.uid.is_empty() || reserved.uid == claim.metadata.uid)
    };
    if let Some(reserved) =
        compatible.clone().find(|volume| volume.spec.claim_ref.as_ref().is_some_and(is_ours))
    {
        return vec![reserved];
    }
    let selector =
        claim.spec.selector.as_ref().map_or_else(Selector::anything, |selector| selector.selector());
    let mut free: Vec<&Volume> = compatible
        .filter(|volume| {
            volume.spec.claim_ref.is_none() && matches!(volume.status.phase.as_str(), "Available" | "")
        })
        .filter(|volume| selector.matches_labels(&volume.metadata.labels))
        .filter(|volume| claim.spec.access_modes.iter().all(|mode| volume.spec.access_modes.contains(mode)))
        .collect();
    free.sort_by_key(|volume| size(volume));
    free
}

/// The only hosts that `selector` can match, if it lists them.
fn hosts(selector: &Selector) -> Option<Vec<&Str>> {
    let listed = selector
        .terms
        .iter()
        .map(|term| term.iter().find(|wanted| wanted.key == HOSTNAME && wanted.operator == Operator::In));
    Some(listed.collect::<Option<Vec<_>>>()?.into_iter().flat_map(|wanted| &wanted.values).collect())
}

impl<'a> Unbound<'a> {
    pub fn new(cluster: &'a Cluster, name: String, claim: Cow<'a, Claim>, class: &'a StorageClass) -> Self {
        let offered =
            if claim.selected_node().is_some() { Vec::new() } else { suitable(cluster, &claim, class) };
        let volumes: Vec<_> = offered.into_iter().map(|volume| (volume, volume.affinity())).collect();
        let (mut by_host, mut anywhere) = (HashMap::<Str, Vec<usize>>::default(), Vec::new());
        for (position, (_, affinity)) in volumes.iter().enumerate() {
            match hosts(affinity) {
                Some(hosts) => {
                    hosts.into_iter().for_each(|host| by_host.entry(host.clone()).or_default().push(position))
                }
                None => anywhere.push(position),
            }
        }
        Self { name, claim, class, allowed: class.allowed(), volumes, by_host, anywhere }
    }

    pub fn selectors(&self) -> Vec<Selector> {
        self.anywhere
            .iter()
            .map(|position| self.volumes[*position].1.clone())
            .chain([self.allowed.clone()])
            .collect()
    }

    /// The smallest volume that `node` can reach and that no other claim of the pod has taken.
    fn pick(&self, node: Target<'_>, taken: &[&Volume]) -> Option<&'a Volume> {
        let usable = |position: &&usize| {
            let (volume, affinity) = &self.volumes[**position];
            affinity.matches(node) && !taken.iter().any(|other| std::ptr::eq(*other, *volume))
        };
        let local = node.get(HOSTNAME).and_then(|host| self.by_host.get(host)?.iter().find(usable));
        local
            .into_iter()
            .chain(self.anywhere.iter().find(usable))
            .min()
            .map(|position| self.volumes[*position].0)
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Miss<'a> {
    OtherNode(&'a Str),
    NoVolume { taken_by_sibling: bool },
    NotAllowed(LabelMiss<'a>),
}

pub(super) fn outcomes<'t>(trial: &Trial<'_, '_>, mut claims: Vec<&Unbound<'_>>) -> Vec<Outcome<'t>> {
    // The scheduler serves the smallest claim first.
    claims.sort_by_key(|unbound| unbound.claim.size());
    claims
        .iter()
        .enumerate()
        .map(|(position, unbound)| outcome(trial, unbound, &claims[..position]))
        .collect()
}

fn outcome<'t, 's>(
    trial: &'s Trial<'_, '_>,
    unbound: &'s Unbound<'_>,
    earlier: &[&Unbound<'_>],
) -> Outcome<'t> {
    let (name, class) = (&unbound.name, &unbound.class.metadata.name);
    let judge = |site: Site<'s>| {
        if let Some(selected) =
            unbound.claim.selected_node().filter(|selected| *selected != site.target.name())
        {
            return Some(Miss::OtherNode(selected));
        }
        let mut taken = Vec::new();
        for claim in earlier {
            taken.extend(claim.pick(site.target, &taken));
        }
        match unbound.pick(site.target, &taken) {
            Some(_) => None,
            None if unbound.class.provisions() => {
                trial.label_miss(&unbound.allowed, site).map(Miss::NotAllowed)
            }
            None => Some(Miss::NoVolume { taken_by_sibling: unbound.pick(site.target, &[]).is_some() }),
        }
    };
    let size = unbound.claim.size();
    let subject = format!("class {class}, for {name},");
    let describe = |miss: &Miss<'_>| match miss {
        Miss::OtherNode(node) => Reason::new(
            "claim-node",
            format!("the volume of {name} is already being made for the node {node}"),
            "",
        ),
        Miss::NotAllowed(miss) => miss.reason("storage-class", &subject),
        Miss::NoVolume { taken_by_sibling } => {
            let places = unbound
                .volumes
                .iter()
                .map(|(volume, affinity)| format!("{} needs {affinity}", volume.metadata.name));
            let offer = if unbound.volumes.is_empty() {
                "no free volume suits it".to_owned()
            } else {
                text::list(places, 2)
            };
            let found =
                if *taken_by_sibling { "one, which another claim of the pod takes" } else { "none in reach" };
            Reason::new(
                "no-volume",
                format!("{name} needs an existing volume of class {class} with {size} ({offer})"),
                found,
            )
        }
    };
    let outcome = trial
        .check(format!("class {class}"), judge, describe)
        .hinting(trial.index.hints.about(&format!("class {class}"), &unbound.allowed));
    if unbound.class.provisions() {
        return outcome;
    }
    let class = class.clone();
    outcome.cured_by(move |nodes| {
        Some(format!("create a volume of class {class} with {size} for {}", nodes.iter().next()?))
    })
}
