use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{Allocation, DEFAULT, Nomad, Topology, api, or_default_name};
use crate::{Labels, Str};

/// The allocations that claim a volume, by ID. Some versions of Nomad give each in full.
type Claims = BTreeMap<Str, Option<Allocation>>;

api! {
    /// A CSI volume.
    pub struct Volume {
        #[serde(rename = "ID")]
        pub id: Str,
        namespace: Str,
        #[serde(rename = "PluginID")]
        pub plugin: Str,
        /// Nomad prints `null` entries, which match nothing.
        topologies: Vec<Option<Topology>>,
        schedulable: Option<bool>,
        /// A time. Go writes "never" as the year 1.
        resource_exhausted: Str,
        /// That of its present claims, or nothing.
        pub access_mode: Str,
        requested_capabilities: Vec<Capability>,
        write_allocs: Option<Claims>,
        read_allocs: Claims,
        /// Those of the claiming allocations that Nomad still knows.
        allocations: Vec<Allocation>,
        /// A list has these counts in place of the claims.
        pub current_writers: usize,
        pub current_readers: usize,
    }

    pub struct Capability {
        access_mode: Str,
    }
}

/// An allocation that holds a volume's only writer claim.
#[derive(Clone, Copy, Debug)]
pub struct Writer<'a> {
    pub id: &'a Str,
    /// `None` once Nomad has forgotten it.
    pub allocation: Option<&'a Allocation>,
}

/// A volume that an allocation has mounted.
#[derive(Clone, Copy, Debug)]
pub struct Attachment<'a> {
    pub volume: &'a Volume,
    pub allocation: &'a Allocation,
}

impl Writer<'_> {
    /// What has become of a stale claim's allocation, to follow "the volume".
    pub fn describe_stale(&self) -> String {
        let fate = self.allocation.map_or("no longer exists".to_owned(), |ended| {
            format!("is {}", ended.client_status)
        });
        format!(
            "is still claimed for writing by the allocation {}, which {fate}",
            super::short_id(self.id)
        )
    }

    /// Whether the claim has outlived its allocation.
    pub fn is_stale(&self) -> bool {
        self.allocation.is_none_or(Allocation::has_ended)
    }
}

/// Whether an access mode lets only one allocation write.
pub fn is_single_writer(access_mode: &str) -> bool {
    matches!(access_mode, "single-node-writer" | "multi-node-single-writer")
}

impl Volume {
    pub fn namespace(&self) -> &str {
        or_default_name(&self.namespace)
    }

    /// Its ID, with the namespace in front unless that is the default one.
    pub fn title(&self) -> String {
        if self.namespace() == DEFAULT {
            self.id.to_string()
        } else {
            format!("{}/{}", self.namespace, self.id)
        }
    }

    pub fn topologies(&self) -> Vec<Option<&Labels>> {
        self.topologies
            .iter()
            .map(|topology| Some(&topology.as_ref()?.segments))
            .collect()
    }

    /// Whether its claims are known: a line of the list has only their number.
    pub fn has_claims(&self) -> bool {
        self.write_allocs.is_some() || self.current_writers + self.current_readers == 0
    }

    /// Why Nomad lets nothing mount it, to follow its name.
    pub fn unschedulable(&self) -> Option<String> {
        if self.schedulable == Some(false) {
            Some(format!(
                "is not schedulable, as its plugin {} has no healthy controller or node",
                self.plugin
            ))
        } else if !self.resource_exhausted.is_empty() && !self.resource_exhausted.starts_with("0001-") {
            Some("is not schedulable, as its provider has reported that it is out of resources".into())
        } else {
            None
        }
    }

    pub fn can_be_written(&self) -> bool {
        let writes = |mode: &Str| mode.ends_with("writer");
        let mut capabilities = self
            .requested_capabilities
            .iter()
            .map(|capability| &capability.access_mode);
        match self.access_mode.is_empty() {
            true => self.requested_capabilities.is_empty() || capabilities.any(writes),
            false => writes(&self.access_mode),
        }
    }
}

impl Nomad {
    fn claimant<'a>(
        &'a self,
        volume: &'a Volume,
        id: &Str,
        given: Option<&'a Allocation>,
    ) -> Option<&'a Allocation> {
        let listed = || volume.allocations.iter().find(|allocation| allocation.id == *id);
        self.allocations.get(id).or_else(listed).or(given)
    }

    /// Whatever keeps a second writer from the volume.
    pub fn writers<'a>(&'a self, volume: &'a Volume) -> impl Iterator<Item = Writer<'a>> {
        let claims = volume
            .write_allocs
            .iter()
            .flatten()
            .filter(|_| is_single_writer(&volume.access_mode));
        claims.map(move |(id, given)| Writer {
            id,
            allocation: self.claimant(volume, id, given.as_ref()),
        })
    }

    /// What counts towards `MaxVolumes`, by node ID. A volume may come twice.
    pub fn attachments(&self) -> HashMap<&str, Vec<Attachment<'_>>> {
        let mut attachments: HashMap<_, Vec<_>> = HashMap::default();
        for volume in self.volumes.values() {
            let claims = volume.write_allocs.iter().flatten().chain(&volume.read_allocs);
            let claimants = claims.filter_map(|(id, given)| self.claimant(volume, id, given.as_ref()));
            for allocation in claimants
                .chain(&volume.allocations)
                .filter(|allocation| !allocation.has_ended())
            {
                attachments
                    .entry(allocation.node_id.as_str())
                    .or_default()
                    .push(Attachment { volume, allocation });
            }
        }
        attachments
    }
}
