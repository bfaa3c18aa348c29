//! Steps that free a volume, a port or resources, or ask for less.

use zonewise_diagnosis::NomadChange;
use zonewise_diagnosis::cures::{Remedy, Step};
use zonewise_model::nomad::Allocation;
use zonewise_model::nomad::resources::{self, Resource};
use zonewise_model::{Str, text};
use zonewise_simulator::state::NodeId;
use zonewise_topology::segments::SYSTEM_GC_CAVEATS;

use super::GroupCures;
use crate::filter::{Filter, VolumeFault};

impl GroupCures<'_> {
    pub(super) fn free_volume(&self, volume: &Str, fault: &VolumeFault) -> Option<Step> {
        match fault {
            VolumeFault::StaleClaim(_) => Some(
                Step::new(
                    Remedy::ReleaseClaim,
                    format!("release the stale claim on {volume}"),
                    [NomadChange::ReleaseClaims {
                        volume: volume.clone(),
                    }],
                )
                .command("nomad system gc".to_owned())
                .warning(SYSTEM_GC_CAVEATS.to_owned()),
            ),
            VolumeFault::InUse { holder: Some(id), .. } => {
                let volume = self.demand.csi_volume(self.state.index.nomad, volume)?;
                let holder = self
                    .state
                    .index
                    .nomad
                    .writers(volume)
                    .find(|writer| writer.id == id)?
                    .allocation?;
                Some(self.stop(&[holder]))
            }
            _ => None,
        }
    }

    pub(super) fn strangers(&self, node: NodeId) -> impl Iterator<Item = &Allocation> {
        self.state
            .residents(node)
            .filter(|allocation| !allocation.is_of(self.demand.job))
    }

    /// There is no command: Nomad would place an allocation that is only stopped again, perhaps in the same spot.
    pub(super) fn stop(&self, allocations: &[&Allocation]) -> Step {
        let titles = text::and(allocations.iter().map(|allocation| allocation.title()));
        let changes = allocations.iter().map(|allocation| NomadChange::StopAllocation {
            id: allocation.id.clone(),
        });
        let step = Step::new(
            Remedy::StopOthers,
            format!("take {titles} away, by stopping or scaling down that job"),
            changes,
        );
        match allocations.iter().find_map(|allocation| self.loss(allocation)) {
            Some(loss) => step.last_resort(loss),
            None => step,
        }
    }

    /// What makes stopping `allocation` worse than running one short.
    fn loss(&self, allocation: &Allocation) -> Option<&'static str> {
        let index = self.state.index;
        let job = (allocation.namespace().into(), allocation.job_id.clone());
        let runs_too = |other: &&Allocation| {
            other.id != allocation.id
                && other.task_group == allocation.task_group
                && other.is_meant_to_run()
                && !other.has_ended()
        };
        if index
            .nomad
            .jobs
            .get(&job)
            .is_some_and(|job| job.kind.ends_with("batch"))
        {
            Some("that ends a batch job before its work is done")
        } else if !index.allocations_of(&job).iter().any(runs_too) {
            Some("that ends the last allocation of its group")
        } else {
            None
        }
    }

    pub(super) fn make_room(&self, resource: Resource, asked: i64, node: NodeId) -> Option<Step> {
        let held = |allocation: &Allocation| {
            resources::held_by(allocation).map_or(0, |held| held[resource as usize])
        };
        let lacking = asked.saturating_sub(self.state.free(node, resource)?);
        let enough = self
            .strangers(node)
            .filter(|allocation| held(allocation) >= lacking);
        Some(
            self.stop(
                &[enough.min_by_key(|allocation| (self.loss(allocation).is_some(), held(allocation)))?],
            ),
        )
    }

    pub(super) fn ask_for_less(&self, resource: Resource, nodes: &[NodeId]) -> Option<Step> {
        let to = nodes
            .iter()
            .filter_map(|node| self.state.free(*node, resource))
            .min()?;
        let asked = self.demand.filters.iter().find_map(|filter| match filter {
            Filter::Resource(own, asked) if *own == resource => Some(*asked),
            _ => None,
        })?;
        let message = format!("ask for at most {} in all", resource.spell(to));
        // A sliver of what was asked for would place, and then not run.
        (to >= asked.div_euclid(2).max(1)).then(|| {
            Step::new(
                Remedy::RequestLess,
                message,
                [NomadChange::LowerResource { resource, to }],
            )
        })
    }
}
