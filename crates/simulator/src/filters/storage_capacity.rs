//! A driver that reports its capacity gets a volume only in a topology segment that has room for it.

use zonewise_model::matcher::Selector;
use zonewise_model::{Kind, Quantity, Rejection, StorageCapacity, StorageClass};

use super::{Basis, Binding, Claims, Constraint, Need, Rule};
use crate::candidate::Candidate;
use crate::state::{NodeId, Nodes, PodId, State};

pub struct Capacity {
    pub binding: Binding,
    /// The segments that have room.
    segments: Selector,
    /// A driver of local disks reports each node apart, so a new node brings room of its own.
    is_by_zone: bool,
}

fn reports<'s>(
    state: &'s State<'_>,
    class: &'s StorageClass,
) -> impl Iterator<Item = (Selector, Quantity)> + 's {
    let of_class = |report: &&StorageCapacity| report.storage_class_name == class.metadata.name;
    let reports = state.cluster.storage_capacities.iter().filter(of_class);
    reports.filter_map(|report| {
        Some((
            report.node_topology.as_ref()?.selector(),
            report.largest_volume()?,
        ))
    })
}

impl Capacity {
    /// Whether the scheduler asks for the capacity of this class.
    pub fn is_tracked(state: &State<'_>, class: &StorageClass) -> bool {
        let driver = state.cluster.csi_driver(&class.provisioner);
        driver.is_some_and(|driver| driver.spec.storage_capacity)
    }

    /// The largest volume that can be made for one of `nodes`.
    pub fn largest_for(&self, state: &State<'_>, nodes: &Nodes) -> Option<Quantity> {
        let reaching = reports(state, self.binding.class())
            .filter(|(segment, _)| !state.matching(segment).is_disjoint(nodes));
        reaching.map(|(_, largest)| largest).max()
    }

    fn need(&self) -> String {
        let (claim, class) = (self.binding.claim(), self.binding.class());
        format!(
            "claim {} needs {} of the class {}",
            claim.metadata.name,
            claim.size(),
            class.metadata.name
        )
    }
}

impl Constraint for Capacity {
    fn all(state: &State<'_>, candidate: &Candidate, claims: &Claims<'_>) -> Vec<Self> {
        let is_tracked = |class| Self::is_tracked(state, class);
        if !state.cluster.has_read(Kind::CSIStorageCapacity)
            || !claims.waiting.iter().any(|(_, class)| is_tracked(class))
        {
            return Vec::new();
        }
        let mut filters = Vec::new();
        for binding in Binding::all(state, candidate, claims) {
            let size = binding.claim().size();
            if !Self::is_tracked(state, binding.class()) || size == Quantity::ZERO {
                continue;
            }
            let (mut terms, mut is_by_zone) = (Vec::new(), true);
            for (segment, largest) in reports(state, binding.class()) {
                is_by_zone &= segment
                    .requirements()
                    .all(|wanted| state.zones.is_place_key(&wanted.key));
                terms.extend(segment.terms.into_iter().filter(|_| largest >= size));
            }
            filters.push(Self {
                binding,
                segments: Selector { terms },
                is_by_zone,
            });
        }
        filters
    }

    fn rule(&self) -> Rule {
        Rule::StorageCapacity
    }

    fn basis(&self) -> Basis {
        Basis::Fixed
    }

    fn retain(&self, state: &State<'_>, nodes: &mut Nodes) {
        let mut with_room = state.matching(&self.segments);
        if !self.is_by_zone {
            with_room.insert_range(state.names.len()..);
        }
        self.binding.retain_with(state, nodes, &with_room);
    }

    fn title(&self) -> String {
        format!("capacity of {}", self.binding.class().metadata.name)
    }

    fn demand(&self, _: &State<'_>) -> String {
        format!("its {} free", self.need())
    }

    fn fault(&self, state: &State<'_>, nodes: &Nodes) -> String {
        let reported = match self.largest_for(state, nodes) {
            Some(largest) => format!("at most {}", largest.readable()),
            None => "none".into(),
        };
        format!(
            "lacks storage capacity: its {}, and the driver reports {reported}",
            self.need()
        )
    }

    fn rejections(&self, state: &State<'_>, nodes: &Nodes) -> Vec<Rejection> {
        let mut largest = vec![None; state.node_count()];
        for (segment, size) in reports(state, self.binding.class()) {
            for node in state.matching(&segment).ones() {
                largest[node.index()] = largest[node.index()].max(Some(size.readable()));
            }
        }
        self.rule().rejects(
            state,
            nodes,
            |node| largest[node.index()],
            |largest| {
                (
                    self.need(),
                    largest.map_or("no CSIStorageCapacity".into(), |size| format!("room for {size}")),
                )
            },
        )
    }

    fn holders(&self, _: &State<'_>, _: NodeId) -> Vec<PodId> {
        Vec::new()
    }

    fn new_node_needs(&self, _: &State<'_>) -> Need {
        match self.is_by_zone {
            true => Need::Labels(self.segments.clone()),
            false => Need::Nothing,
        }
    }
}
