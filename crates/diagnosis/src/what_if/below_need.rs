//! How a workload comes to have fewer serving pods than it needs.

use std::fmt;

use zonewise_model::text;
use zonewise_simulator::scenario::{Disruption, Ending, Run, SetId};

use super::Need;

/// Its words are a clause.
#[derive(Clone, Debug, PartialEq)]
pub struct BelowNeed {
    pub(super) fall: Fall,
    before: usize,
    lowest: usize,
    need: usize,
    pub(crate) is_quorum: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fall {
    WithZone(String),
    Evicted,
    RolledOut,
    PreemptedBy(String),
    /// It does not get that far in the first place.
    Never,
}

impl BelowNeed {
    pub(super) fn of(
        run: &Run<'_>,
        disruption: &Disruption,
        set: SetId,
        need: Need,
        ending: &Ending,
    ) -> Self {
        let at_disruption = run.at_disruption(set).serving_together;
        let zone = disruption
            .failed_zone
            .as_ref()
            .filter(|_| ending.has_lost_a_node || !ending.is_preempted);
        let (fall, before) = match (zone, run.preemptor_of(set)) {
            _ if need.is_broken_by_change(run.set(set), ending) && !ending.is_preempted => {
                (Fall::RolledOut, need.before)
            }
            (None, Some(other)) => (Fall::PreemptedBy(run.set(other).title.clone()), need.before),
            _ if ending.dip.is_none() || at_disruption < need.pods => (Fall::Never, at_disruption),
            (Some(zone), _) => (Fall::WithZone(zone.short().into()), at_disruption),
            (None, None) => (Fall::Evicted, at_disruption),
        };
        Self {
            fall,
            before,
            lowest: ending.lowest,
            need: need.pods,
            is_quorum: need.quorum.is_some(),
        }
    }
}

impl fmt::Display for BelowNeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = if self.is_quorum { "voter" } else { "pod" };
        let lost = self.before.saturating_sub(self.lowest);
        let pods = match (self.lowest, self.before) {
            (0, 1) => format!("its only {noun}"),
            (0, 2) => format!("both its {noun}s"),
            (0, all) => format!("all {all} of its {noun}s"),
            (_, all) => format!("{lost} of its {all} {noun}s"),
        };
        match &self.fall {
            Fall::WithZone(zone) => write!(f, "{pods} {} in {zone}", if lost == 1 { "is" } else { "are" }),
            Fall::Evicted => write!(f, "no budget keeps {pods} from being evicted at once"),
            Fall::RolledOut => write!(f, "its rollout stops {pods} at once"),
            Fall::PreemptedBy(other) => write!(f, "{other} has a higher priority, and preempts {pods}"),
            Fall::Never => write!(f, "it has only {} ready", text::count(self.before, noun)),
        }?;
        if self.need > 1 {
            write!(f, ", and it needs {}", self.need)?;
        }
        Ok(())
    }
}
