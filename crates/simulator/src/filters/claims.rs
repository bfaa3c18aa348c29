//! A pod's claims, as the scheduler finds them.

use zonewise_model::{Claim, Kind, PodVolume, Rejection, StorageClass, Str, Volume, text};

use super::{Basis, Constraint, Need, Rule};
use crate::candidate::Candidate;
use crate::state::{NodeId, Nodes, PodId, State};

#[derive(Default)]
pub struct Claims<'s> {
    pub bound: Vec<Bound<'s>>,
    /// These get their volume once the pod has a node.
    pub waiting: Vec<(&'s Claim, &'s StorageClass)>,
    /// These have yet to be created, and get their volume before the pod gets a node.
    pub immediate: Vec<(&'s Claim, &'s StorageClass)>,
    pub blocked: Vec<BlockedClaim>,
    /// Claims of which nothing can be said, each with the kind that the input lacks.
    pub unread: Vec<(Str, Kind)>,
}

pub struct Bound<'s> {
    pub claim: &'s Claim,
    pub volume: &'s Volume,
    pub is_ephemeral: bool,
}

/// A claim that keeps the pod off every node.
#[derive(Clone)]
pub struct BlockedClaim {
    pub name: Str,
    pub fault: ClaimFault,
}

#[derive(Clone)]
pub enum ClaimFault {
    Missing {
        is_ephemeral: bool,
    },
    /// An ephemeral volume's claim that belongs to something else.
    Foreign,
    Terminating,
    Lost {
        volume: Str,
    },
    InUse {
        by: PodId,
    },
    VolumeMissing {
        volume: Str,
    },
    NotYetBoundTo {
        volume: Str,
    },
    NotYetProvisioned {
        class: Str,
    },
    ClassMissing {
        class: Str,
    },
    NoClass,
}

impl<'s> Claims<'s> {
    pub fn of(state: &'s State<'_>, candidate: &'s Candidate) -> Self {
        let mut claims = Self::default();
        let mut seen = Vec::new();
        for source in &candidate.spec().volumes {
            let Some(name) = source
                .claim_name(candidate.name())
                .filter(|name| !seen.contains(name))
            else {
                continue;
            };
            seen.push(name.clone());
            if let Err(fault) = claims.add(state, candidate, source, &name) {
                match fault.rests_on().filter(|kind| !state.cluster.has_read(*kind)) {
                    Some(kind) => claims.unread.push((name, kind)),
                    None => claims.blocked.push(BlockedClaim { name, fault }),
                }
            }
        }
        claims
    }

    fn add(
        &mut self,
        state: &'s State<'_>,
        candidate: &'s Candidate,
        source: &PodVolume,
        name: &Str,
    ) -> Result<(), ClaimFault> {
        let is_ephemeral = source.ephemeral.is_some();
        let is_new = candidate.new_claim(name).is_some();
        let claim = candidate
            .claim(state, name)
            .ok_or(ClaimFault::Missing { is_ephemeral })?;
        if !is_new {
            check_usable(state, candidate, claim, is_ephemeral)?;
        }
        let volume = claim.spec.volume_name.clone();
        if claim.is_bound() {
            let volume = state
                .volume(&volume)
                .ok_or(ClaimFault::VolumeMissing { volume })?;
            self.bound.push(Bound {
                claim,
                volume,
                is_ephemeral,
            });
            return Ok(());
        }
        if !volume.is_empty() {
            return Err(ClaimFault::NotYetBoundTo { volume });
        }
        let Some(class) = claim.class().filter(|class| !class.is_empty()) else {
            // A new claim may get the default class, if that was not read, or a volume that has no class.
            let has_offers = || !state.spare_volumes(&Str::default()).free().is_empty();
            let unread = [Kind::StorageClass]
                .into_iter()
                .find(|kind| !state.cluster.has_read(*kind));
            match unread {
                Some(kind) if is_new => self.unread.push((name.clone(), kind)),
                None if is_new && has_offers() => self.unread.push((name.clone(), Kind::PersistentVolume)),
                _ => return Err(ClaimFault::NoClass),
            }
            return Ok(());
        };
        match state.class(class) {
            None if is_new && let Some(implied) = state.implied_class(class) => {
                self.waiting.push((claim, implied))
            }
            None => return Err(ClaimFault::ClassMissing { class: class.clone() }),
            Some(class) if class.waits_for_pod() => self.waiting.push((claim, class)),
            // Only an existing volume will do, whenever it is bound.
            Some(class) if is_new && !class.provisions() => self.waiting.push((claim, class)),
            Some(class) if is_new => self.immediate.push((claim, class)),
            Some(_) => return Err(ClaimFault::NotYetProvisioned { class: class.clone() }),
        }
        Ok(())
    }
}

fn check_usable(
    state: &State<'_>,
    candidate: &Candidate,
    claim: &Claim,
    is_ephemeral: bool,
) -> Result<(), ClaimFault> {
    let uid = &candidate.pod.metadata.uid;
    if is_ephemeral && !uid.is_empty() && claim.metadata.controller().map(|owner| &owner.uid) != Some(uid) {
        return Err(ClaimFault::Foreign);
    }
    if claim.metadata.is_terminating() {
        return Err(ClaimFault::Terminating);
    }
    if claim.status.phase == "Lost" {
        return Err(ClaimFault::Lost {
            volume: claim.spec.volume_name.clone(),
        });
    }
    if !is_ephemeral
        && claim
            .spec
            .access_modes
            .iter()
            .any(|mode| mode == "ReadWriteOncePod")
    {
        let users = state.users_of_claim(candidate.namespace(), &claim.metadata.name);
        if let Some((by, _)) = state.placed(&users).next() {
            return Err(ClaimFault::InUse { by });
        }
    }
    Ok(())
}

impl ClaimFault {
    /// The kind that must have been read for the fault to be a fact.
    fn rests_on(&self) -> Option<Kind> {
        match self {
            Self::Missing { .. } => Some(Kind::PersistentVolumeClaim),
            Self::VolumeMissing { .. } => Some(Kind::PersistentVolume),
            Self::ClassMissing { .. } => Some(Kind::StorageClass),
            _ => None,
        }
    }
}

impl BlockedClaim {
    /// To follow "the claim X".
    fn describe(&self, state: &State<'_>) -> String {
        let absent = |kind| state.cluster.absence_of(kind);
        let classes = || match &state.cluster.classes[..] {
            [] if state.cluster.has_read(Kind::StorageClass) => " (there is no class at all)".to_owned(),
            [] => String::new(),
            classes => format!(
                " (the classes are: {})",
                text::list(classes.iter().map(|class| &class.metadata.name), 6)
            ),
        };
        match &self.fault {
            ClaimFault::Missing { .. } => absent(Kind::PersistentVolumeClaim).to_string(),
            ClaimFault::Foreign => "was not created for this pod".into(),
            ClaimFault::Terminating => "is being deleted".into(),
            ClaimFault::Lost { volume } => format!("has lost its volume {volume}"),
            ClaimFault::InUse { by } => {
                format!(
                    "is ReadWriteOncePod, and {} uses it",
                    crate::words::pod_names(state, [*by], 1)
                )
            }
            ClaimFault::VolumeMissing { volume } => {
                format!(
                    "is bound to the volume {volume}, which {}",
                    absent(Kind::PersistentVolume)
                )
            }
            ClaimFault::NotYetBoundTo { volume } => {
                format!("names the volume {volume}, but is not bound to it")
            }
            ClaimFault::NotYetProvisioned { class } => {
                format!(
                    "has no volume yet, and its class {class} makes that first (volumeBindingMode Immediate)"
                )
            }
            ClaimFault::ClassMissing { class } => {
                format!(
                    "needs the storage class {class}, which {}{}",
                    absent(Kind::StorageClass),
                    classes()
                )
            }
            ClaimFault::NoClass
                if state.cluster.default_class().is_some() || !state.cluster.has_read(Kind::StorageClass) =>
            {
                format!("has no volume and no storage class{}", classes())
            }
            ClaimFault::NoClass => format!("has no storage class, and none is the default{}", classes()),
        }
    }
}

impl Constraint for BlockedClaim {
    fn all(_: &State<'_>, _: &Candidate, claims: &Claims<'_>) -> Vec<Self> {
        claims.blocked.clone()
    }

    fn rule(&self) -> Rule {
        match self.fault {
            ClaimFault::Missing { .. } => Rule::ClaimMissing,
            ClaimFault::Foreign | ClaimFault::Terminating | ClaimFault::Lost { .. } => Rule::ClaimUnusable,
            ClaimFault::InUse { .. } => Rule::ClaimInUse,
            ClaimFault::VolumeMissing { .. } => Rule::VolumeMissing,
            _ => Rule::ClaimUnbound,
        }
    }

    fn basis(&self) -> Basis {
        match self.fault {
            ClaimFault::InUse { .. } => Basis::OtherPods,
            _ => Basis::Fixed,
        }
    }

    fn retain(&self, _: &State<'_>, nodes: &mut Nodes) {
        nodes.clear();
    }

    fn title(&self) -> String {
        format!("claim {}", self.name)
    }

    fn demand(&self, state: &State<'_>) -> String {
        format!("its claim {} {}", self.name, self.describe(state))
    }

    fn fault(&self, _: &State<'_>, _: &Nodes) -> String {
        format!("cannot use the claim {}", self.name)
    }

    fn rejections(&self, state: &State<'_>, nodes: &Nodes) -> Vec<Rejection> {
        let words = |_: &()| {
            (
                format!("claim {} {}", self.name, self.describe(state)),
                String::new(),
            )
        };
        self.rule().rejects(state, nodes, |_| (), words)
    }

    fn holders(&self, _: &State<'_>, _: NodeId) -> Vec<PodId> {
        match self.fault {
            ClaimFault::InUse { by } => vec![by],
            _ => Vec::new(),
        }
    }

    fn new_node_needs(&self, _: &State<'_>) -> Need {
        Need::Nothing
    }
}
