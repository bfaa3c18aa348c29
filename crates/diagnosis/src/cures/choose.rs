//! Keeps the proposals that work, and of those the few that are worth reading.

use zonewise_model::text;

use super::{Change, Cure, Harm, Proposal, Remedy};

const MOST_CURES: usize = 4;
/// A cure with more is shown only where it is the best there is.
const MOST_STEPS: usize = 4;

/// These never help alone.
const ONLY_IN_PARTS: [Remedy; 2] = [Remedy::ReplaceSiblings, Remedy::AntiAffinityByRevision];

/// Where one of the first is enough, the nodes are right and only lack a label. The second would go round that.
const SUPPLIES: [Remedy; 3] = [Remedy::RunZonewise, Remedy::CopyZoneLabel, Remedy::InstallDriver];
const DETOURS: [Remedy; 7] = [
    Remedy::AddNode,
    Remedy::Launch,
    Remedy::WidenPool,
    Remedy::CopyVolume,
    Remedy::DropSelector,
    Remedy::SpreadAnyway,
    Remedy::PreferAffinity,
];

struct Proven {
    proposal: Proposal,
    /// How many pods are still missing with it.
    left: usize,
}

/// The best first. `missing_after` tries some changes, and is `None` where they cannot be made.
pub fn choose(
    mut proposals: Vec<Proposal>,
    missing: usize,
    mut missing_after: impl FnMut(&[Change]) -> Option<usize>,
) -> Vec<Cure> {
    proposals.sort_by_key(Proposal::rank);
    let mut tried: Vec<Vec<Change>> = Vec::new();
    let mut proven: Vec<Proven> = Vec::new();
    for proposal in proposals {
        let changes: Vec<Change> = proposal.changes().cloned().collect();
        if changes.is_empty()
            || tried.contains(&changes)
            || proven.iter().any(|earlier| earlier.makes_needless(&proposal))
        {
            continue;
        }
        if let Some(left) = missing_after(&changes).filter(|left| *left < missing) {
            proven.push(Proven { proposal, left });
        }
        tried.push(changes);
    }
    if proven.iter().any(|cure| {
        cure.left == 0
            && cure
                .proposal
                .remedies()
                .iter()
                .all(|remedy| SUPPLIES.contains(remedy))
    }) {
        proven.retain(|cure| {
            !cure
                .proposal
                .remedies()
                .iter()
                .any(|remedy| DETOURS.contains(remedy))
        });
    }
    // Several steps at once are worth reading only where no single one does as well.
    let single_and_whole = proven
        .iter()
        .filter(|cure| cure.left == 0 && cure.proposal.0.len() == 1);
    let least_harm = single_and_whole.map(|cure| cure.proposal.rank().0).min();
    proven.retain(|Proven { proposal, .. }| {
        proposal.0.len() == 1
            || proposal.0.iter().any(|step| ONLY_IN_PARTS.contains(&step.remedy))
            || least_harm.is_none_or(|harm| proposal.rank().0 < harm)
    });
    proven.sort_by_key(|cure| (cure.proposal.rank().0 >= Some(Harm::LastResort), cure.left));

    let mut shown: Vec<&Proven> = Vec::new();
    for cure in &proven {
        let is_repeat = cure.left > 0
            && shown
                .iter()
                .any(|earlier| earlier.proposal.remedies() == cure.proposal.remedies());
        let is_too_long = cure.proposal.0.len() > MOST_STEPS && !shown.is_empty();
        if !is_repeat && !is_too_long {
            shown.push(cure);
        }
    }
    shown.into_iter().take(MOST_CURES).map(Proven::cure).collect()
}

impl Proven {
    /// Advice that holds all of a cure, and more, is no better.
    fn makes_needless(&self, other: &Proposal) -> bool {
        let remedies = other.remedies();
        self.left == 0
            && self.proposal.0.iter().all(|step| remedies.contains(&step.remedy))
            && (remedies.len() > 1 || self.proposal.0[0].volume_and_zone == other.0[0].volume_and_zone)
    }

    fn cure(&self) -> Cure {
        let mut cure = Cure::joined(&Vec::from_iter(
            self.proposal.0.iter().map(|step| step.cure.clone()),
        ));
        cure.is_partial = self.left > 0;
        if cure.is_partial {
            cure.message += &format!(" ({} would still wait)", text::count(self.left, "replica"));
        }
        cure
    }
}
