//! The table from which the chart's admission policy gives pods their zone ID.
//!
//! Kubernetes copies a node's zone label to each pod that it binds there, and the policy looks that
//! up. So a node needs no entry of its own unless its label leaves the ID in doubt.

use std::borrow::Cow;
use std::collections::BTreeMap;

use zonewise_model::wire::wire;
use zonewise_model::{Node, Str, Style, ZoneTable, keys};

use crate::labelling::{Location, Problem};

/// Leaves room under etcd's 1.5 MiB. That is about 8,000 nodes with EC2's own names.
const MOST_BYTES: usize = 1280 << 10;
/// The keys and punctuation of one [`NodeEntry`] in JSON.
const ENTRY_OVERHEAD: usize = 55;

wire! {
    /// The `spec` of the custom resource.
    pub struct ZoneIdTable {
        /// The roles of the further accounts that `zones` holds for.
        pub roles: Vec<Str>,
        /// The ID for each value of the zone label on which all accounts and nodes agree.
        pub zones: BTreeMap<Str, Str>,
        /// The nodes for which `zones` has no answer, or one that must not be given.
        pub nodes: BTreeMap<Str, NodeEntry>,
    }

    /// What the pods of one node get.
    pub struct NodeEntry {
        pub uid: Str,
        /// The entry counts only while the zone label has this value, as the name may pass to another node.
        pub zone: Str,
        /// Empty where the pods get none.
        pub id: Str,
        /// Whether this node keeps `zone` out of [`ZoneIdTable::zones`].
        pub withdraws_zone: bool,
    }
}

/// What is known of the accounts that own the nodes.
#[derive(Clone, Debug)]
pub struct Accounts<'a> {
    /// The role of each account but the controller's own.
    pub roles: Vec<Str>,
    /// The zones of those that have answered.
    pub zones: &'a ZoneTable,
    /// Whether all have.
    pub have_answered: bool,
}

impl ZoneIdTable {
    /// The ID that the policy gives a pod on `node`.
    pub fn id_on(&self, node: &Node) -> Option<&Str> {
        let zone = zone_label(node);
        match self.nodes.get(node.name()).filter(|entry| entry.zone == zone) {
            Some(entry) => Some(&entry.id).filter(|id| !id.is_empty()),
            None => self.zones.get(&zone),
        }
    }

    /// The table to publish in place of this one, which stands in wherever EC2 has not answered.
    pub fn next<'a>(
        &self,
        accounts: Accounts<'_>,
        nodes: impl IntoIterator<Item = (Cow<'a, Node>, Location)>,
    ) -> Self {
        let mut zones = self.agreed_by(&accounts);
        let entry = |(node, location): (Cow<'_, Node>, Location)| {
            let entry = self.entry(&node, &location, zones.get(&zone_label(&node)))?;
            Some((node.name().clone(), entry))
        };
        let mut nodes: BTreeMap<Str, NodeEntry> = nodes.into_iter().filter_map(entry).collect();
        for entry in nodes.values().filter(|entry| entry.withdraws_zone) {
            zones.remove(&entry.zone);
        }
        nodes.retain(|_, entry| {
            entry.withdraws_zone || entry.id != zones.get(&entry.zone).cloned().unwrap_or_default()
        });
        Self {
            roles: accounts.roles,
            zones,
            nodes,
        }
    }

    /// The values of the zone label that mean one place in all the accounts, with its ID.
    fn agreed_by(&self, accounts: &Accounts<'_>) -> BTreeMap<Str, Str> {
        let table = accounts.zones;
        let mut zones = BTreeMap::new();
        if accounts.have_answered {
            zones.extend(table.iter().map(|zone| (zone.name.clone(), zone.id.clone())));
        } else if accounts.roles.iter().all(|role| self.roles.contains(role)) {
            zones.clone_from(&self.zones);
        }
        zones.retain(|name, id| table.named(Style::Name, name).all(|zone| zone.id == *id));
        // After a switch the label holds an ID, which is the same place in every account.
        zones.extend(table.iter().map(|zone| (zone.id.clone(), zone.id.clone())));
        zones
    }

    /// `agreed` is the ID that the accounts give the node's zone label. `None` leaves the node to that label.
    fn entry(&self, node: &Node, location: &Location, agreed: Option<&Str>) -> Option<NodeEntry> {
        let own_id = node
            .label(keys::ZONE_ID)
            .filter(|id| Style::by_shape(id) == Some(Style::Id));
        let (id, is_suspect) = match &location.problem {
            Some(Problem::Pending | Problem::Uninitialized) => match self.earlier_answer(node) {
                Some(earlier) if earlier.withdraws_zone => return Some(earlier.clone()),
                Some(earlier) => (Some(&earlier.id), false),
                // An ID that disagrees is either another account's or plain wrong, and only EC2 can tell.
                None => ((own_id == agreed).then_some(own_id?), false),
            },
            // No known account owns it, so only its own label can speak for it.
            Some(Problem::Foreign(_) | Problem::InstanceNotFound(_) | Problem::AddressNotFound(_)) => {
                (own_id, true)
            }
            Some(Problem::Contradiction { .. }) => (None, true),
            _ => (location.id.as_ref(), false),
        };
        Some(NodeEntry {
            uid: node.metadata.uid.clone(),
            zone: zone_label(node),
            id: id.cloned().unwrap_or_default(),
            withdraws_zone: agreed.is_some() && (is_suspect || (id.is_some() && id != agreed)),
        })
    }

    /// What was found out about this very node before a restart.
    fn earlier_answer(&self, node: &Node) -> Option<&NodeEntry> {
        let entry = self.nodes.get(node.name())?;
        let is_same = entry.uid == node.metadata.uid && entry.zone == zone_label(node);
        (is_same && (entry.withdraws_zone || !entry.id.is_empty())).then_some(entry)
    }

    /// Leaves out the nodes that the API server has no room for, and says how many those are.
    pub fn truncate(&mut self) -> usize {
        let mut entries: Vec<_> = std::mem::take(&mut self.nodes).into_iter().collect();
        let all = entries.len();
        // Without these, pods could get a wrong ID. Without the others, they only get none.
        entries.sort_by_key(|(_, entry)| !(entry.withdraws_zone || entry.id.is_empty()));
        let mut bytes = 0;
        let fits = |(name, entry): &(Str, NodeEntry)| {
            bytes += ENTRY_OVERHEAD + name.len() + entry.uid.len() + entry.zone.len() + entry.id.len();
            bytes <= MOST_BYTES
        };
        self.nodes = entries.into_iter().take_while(fits).collect();
        all - self.nodes.len()
    }
}

/// Empty where the node has none.
fn zone_label(node: &Node) -> Str {
    node.label(keys::ZONE).cloned().unwrap_or_default()
}
