//! Claims that wait for their pod: each needs a free volume that the node can reach, or a class
//! that can make one there.

use std::rc::Rc;

use zonewise_model::matcher::Selector;

use zonewise_model::{Claim, Rejection, StorageClass, Volume, text};

use super::{Basis, Claims, Constraint, Need, Rule};
use crate::candidate::Candidate;
use crate::state::{NodeId, Nodes, PodId, SpareVolume, SpareVolumes, State};

#[derive(Clone)]
pub struct Binding {
    /// The pod's waiting claims, in the order in which the scheduler serves them.
    claims: Rc<[WaitingClaim]>,
    position: usize,
}

struct WaitingClaim {
    claim: Claim,
    class: StorageClass,
    allowed: Selector,
    volume_selector: Selector,
    offer: Offer,
}

enum Offer {
    Nothing,
    Reserved(Rc<SpareVolume>),
    Free(Rc<SpareVolumes>),
}

fn is_compatible(volume: &Volume, claim: &Claim) -> bool {
    volume.size() >= claim.size()
        && (volume.spec.volume_mode == "Block") == (claim.spec.volume_mode == "Block")
        && volume.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
}

impl WaitingClaim {
    fn new(state: &State<'_>, claim: &Claim, class: &StorageClass) -> Self {
        let spares = state.spare_volumes(&class.metadata.name);
        let reserved = spares
            .reserved_for(claim)
            .find(|spare| is_compatible(&spare.volume, claim))
            .cloned();
        let offer = match reserved {
            _ if claim.selected_node().is_some() => Offer::Nothing,
            Some(reserved) => Offer::Reserved(reserved),
            None if spares.free().is_empty() => Offer::Nothing,
            None => Offer::Free(spares),
        };
        Self {
            volume_selector: claim
                .spec
                .selector
                .as_ref()
                .map_or_else(Selector::anything, |wanted| wanted.selector()),
            allowed: class.allowed(),
            claim: claim.clone(),
            class: class.clone(),
            offer,
        }
    }

    fn suits(&self, state: &State<'_>, volume: &Volume) -> bool {
        is_compatible(volume, &self.claim)
            && matches!(volume.status.phase.as_str(), "Available" | "")
            && self.volume_selector.matches_labels(&volume.metadata.labels)
            && self
                .claim
                .spec
                .access_modes
                .iter()
                .all(|mode| volume.spec.access_modes.contains(mode))
            && !state.has_taken(volume)
    }

    /// The volumes that it could have, node aside.
    fn offered(&self, state: &State<'_>) -> Vec<&Rc<SpareVolume>> {
        match &self.offer {
            Offer::Nothing => Vec::new(),
            Offer::Reserved(reserved) => vec![reserved],
            Offer::Free(spares) => spares
                .free()
                .iter()
                .filter(|spare| self.suits(state, &spare.volume))
                .collect(),
        }
    }

    /// The smallest volume that `node` can reach, and that no other claim of the pod has `taken`.
    fn pick(&self, state: &State<'_>, node: NodeId, taken: &[&Rc<SpareVolume>]) -> Option<&Rc<SpareVolume>> {
        let is_usable = |spare: &&Rc<SpareVolume>| {
            spare.affinity.matches(state.node(node).target())
                && !taken.iter().any(|other| Rc::ptr_eq(other, spare))
        };
        match &self.offer {
            Offer::Nothing => None,
            Offer::Reserved(reserved) => Some(reserved).filter(is_usable),
            Offer::Free(spares) => {
                let suitable = spares
                    .near(state, node)
                    .filter(|spare| self.suits(state, &spare.volume));
                suitable.filter(is_usable).min_by_key(|spare| spare.volume.size())
            }
        }
    }
}

impl Binding {
    fn own(&self) -> &WaitingClaim {
        &self.claims[self.position]
    }

    pub fn claim(&self) -> &Claim {
        &self.own().claim
    }

    pub fn class(&self) -> &StorageClass {
        &self.own().class
    }

    /// The existing volume that the claim gets on `node`.
    pub fn pick(&self, state: &State<'_>, node: NodeId) -> Option<&Volume> {
        let mut taken = Vec::new();
        for earlier in &self.claims[..self.position] {
            taken.extend(earlier.pick(state, node, &taken));
        }
        self.own().pick(state, node, &taken).map(|spare| &spare.volume)
    }

    /// Keeps the nodes that are in `provisioning`, or can reach an existing volume.
    pub(super) fn retain_with(&self, state: &State<'_>, nodes: &mut Nodes, provisioning: &Nodes) {
        match self.own().offer {
            Offer::Nothing => nodes.intersect_with(provisioning),
            _ => nodes.retain(|node| provisioning.contains(node) || self.pick(state, node).is_some()),
        }
    }

    fn needs_volume(&self, state: &State<'_>) -> String {
        let WaitingClaim { claim, class, .. } = self.own();
        let offered = self.own().offered(state);
        let places = offered
            .iter()
            .map(|spare| format!("{} needs {}", spare.volume.metadata.name, spare.affinity));
        format!(
            "claim {} needs an existing volume of class {} with {} ({})",
            claim.metadata.name,
            class.metadata.name,
            claim.size(),
            if offered.is_empty() {
                "no free volume suits it".into()
            } else {
                text::list(places, 2)
            },
        )
    }
}

impl Constraint for Binding {
    fn all(state: &State<'_>, _: &Candidate, claims: &Claims<'_>) -> Vec<Self> {
        let mut waiting: Vec<_> = claims
            .waiting
            .iter()
            .map(|(claim, class)| WaitingClaim::new(state, claim, class))
            .collect();
        waiting.sort_by_key(|waiting| waiting.claim.size());
        let claims: Rc<[WaitingClaim]> = waiting.into();
        (0..claims.len())
            .map(|position| Binding {
                claims: claims.clone(),
                position,
            })
            .collect()
    }

    fn rule(&self) -> Rule {
        if self.class().provisions() {
            Rule::StorageClass
        } else {
            Rule::NoVolume
        }
    }

    fn basis(&self) -> Basis {
        Basis::Fixed
    }

    fn retain(&self, state: &State<'_>, nodes: &mut Nodes) {
        let provisioning = if self.class().provisions() {
            state.matching(&self.own().allowed)
        } else {
            state.no_nodes()
        };
        self.retain_with(state, nodes, &provisioning);
    }

    fn title(&self) -> String {
        format!("class {}", self.class().metadata.name)
    }

    fn demand(&self, state: &State<'_>) -> String {
        let (claim, class, allowed) = (self.claim(), self.class(), &self.own().allowed);
        if !class.provisions() {
            return format!("its {}", self.needs_volume(state));
        }
        format!(
            "the class {} of its claim {} makes volumes only for {allowed}",
            class.metadata.name, claim.metadata.name
        )
    }

    fn fault(&self, _: &State<'_>, _: &Nodes) -> String {
        format!(
            "can get no volume of class {} for the claim {}",
            self.class().metadata.name,
            self.claim().metadata.name
        )
    }

    fn rejections(&self, state: &State<'_>, nodes: &Nodes) -> Vec<Rejection> {
        let own = self.own();
        if own.class.provisions() {
            let subject = format!(
                "class {}, for claim {},",
                own.class.metadata.name, own.claim.metadata.name
            );
            return self
                .rule()
                .rejects_by_labels(state, nodes, &subject, |_| Some(&own.allowed));
        }
        let found = |node| match own.pick(state, node, &[]) {
            Some(_) => "one, which another claim of the pod takes",
            None => "none in reach",
        };
        self.rule().rejects(state, nodes, found, |found| {
            (self.needs_volume(state), found.to_string())
        })
    }

    fn new_node_needs(&self, state: &State<'_>) -> Need {
        let own = self.own();
        let mut terms = if own.class.provisions() {
            own.allowed.terms.clone()
        } else {
            Vec::new()
        };
        terms.extend(
            own.offered(state)
                .iter()
                .flat_map(|spare| spare.affinity.terms.iter().cloned()),
        );
        Need::Labels(Selector { terms })
    }

    fn holders(&self, _: &State<'_>, _: NodeId) -> Vec<PodId> {
        Vec::new()
    }
}
