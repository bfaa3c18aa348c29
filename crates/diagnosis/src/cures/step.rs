//! What cures are put together from, before they are proven.

use zonewise_model::{Str, text};
use zonewise_topology::kubectl::OffLimits;

use super::{Change, Cure, Harm, Remedy};

/// All or part of a cure that has yet to be proven.
#[derive(Clone)]
pub struct Step {
    pub(super) remedy: Remedy,
    /// For a copy of a volume, each of which is a choice of its own.
    pub(super) volume_and_zone: Option<(Str, Str)>,
    pub(super) harm: Harm,
    pub(super) cure: Cure,
}

impl Step {
    pub fn new(
        remedy: Remedy,
        message: impl Into<String>,
        changes: impl IntoIterator<Item = impl Into<Change>>,
    ) -> Self {
        Self::of(
            remedy,
            Cure::proven(message, changes.into_iter().map(Into::into).collect()),
        )
    }

    pub(super) fn of(remedy: Remedy, cure: Cure) -> Self {
        Self {
            remedy,
            volume_and_zone: None,
            harm: remedy.usual_harm(),
            cure,
        }
    }

    pub(crate) fn into_cure(self) -> Cure {
        self.cure
    }

    /// In place of what its remedy usually costs.
    pub fn harm(self, harm: Harm) -> Self {
        Self { harm, ..self }
    }

    pub fn command(mut self, command: impl Into<Option<String>>) -> Self {
        self.cure.command = command.into();
        self
    }

    /// Its command, or why the object that it edits gets none.
    pub(super) fn edit(self, command: Result<String, OffLimits>) -> Self {
        match command {
            Ok(command) => self.command(command),
            Err(reason) => self.warning(reason.to_string()),
        }
    }

    /// Adds a sentence to its warning.
    pub fn warning(mut self, warning: impl Into<Option<String>>) -> Self {
        self.cure = self.cure.warning(warning);
        self
    }

    /// Names what its command does besides, where it has one.
    pub(super) fn side_effect(self, sentence: &str) -> Self {
        let warning = self.cure.command.is_some().then(|| sentence.to_owned());
        self.warning(warning)
    }

    /// Ranks it after every harmless cure, says `why` ahead of all else, and leaves nothing to paste.
    pub fn last_resort(mut self, why: &str) -> Self {
        let others = self.cure.warning.replace(text::last_resort(why));
        self.cure.is_last_resort = true;
        self.warning(others).command(None)
    }
}

/// Steps that are taken together.
#[derive(Clone)]
pub struct Proposal(pub(super) Vec<Step>);

impl From<Vec<Step>> for Proposal {
    fn from(steps: Vec<Step>) -> Self {
        Self(steps)
    }
}

impl Proposal {
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.0.iter().flat_map(|step| &step.cure.changes)
    }

    pub fn then(mut self, next: Self) -> Self {
        self.0.extend(next.0);
        self
    }

    /// Among last resorts, the usual order holds.
    pub(super) fn rank(&self) -> (Option<Harm>, Option<Harm>, usize) {
        let usual = self.0.iter().map(|step| step.harm).max();
        let is_last_resort = self.0.iter().any(|step| step.cure.is_last_resort);
        (
            usual.max(is_last_resort.then_some(Harm::LastResort)),
            usual,
            self.0.len(),
        )
    }

    pub(super) fn is_harmless_move(&self) -> bool {
        self.remedies().contains(&Remedy::MovePods) && self.rank().0 <= Some(Harm::Restart)
    }

    pub(super) fn remedies(&self) -> Vec<Remedy> {
        self.0.iter().map(|step| step.remedy).collect()
    }
}
