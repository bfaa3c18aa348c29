//! What EC2 has said, and the evidence that it amounts to for a node.

use tokio::time::Instant;
use zonewise_topology::labelling::Evidence;
use zonewise_topology::{Style, Zone, ZoneTable};

use super::lookup::{Answer, Sighting};

/// The zone table of each account: the controller's own first, then one for each role.
pub struct Knowledge {
    accounts: Vec<Option<(ZoneTable, Instant)>>,
    /// The pairs of all accounts.
    pub table: ZoneTable,
    /// DescribeInstances is refused, so the table stands in for it.
    pub unconfirmed: bool,
    /// While it did, a node contradicted it.
    pub doubted: bool,
}

impl Knowledge {
    pub fn new(accounts: usize) -> Self {
        Self {
            accounts: vec![None; accounts],
            table: ZoneTable::default(),
            unconfirmed: false,
            doubted: false,
        }
    }

    /// Stores a table that was asked for at `asked_at`.
    pub fn learn(&mut self, account: usize, table: ZoneTable, asked_at: Instant) {
        self.accounts[account] = Some((table, asked_at));
        self.table = self.accounts.iter().flatten().flat_map(|(table, _)| table.iter().cloned()).collect();
    }

    pub fn is_complete(&self) -> bool {
        self.accounts.iter().all(Option::is_some)
    }

    pub fn accounts(&self) -> usize {
        self.accounts.len()
    }

    /// Whether the account's own table has the zone.
    pub fn lists(&self, sighting: &Sighting) -> bool {
        self.accounts[sighting.account].as_ref().is_some_and(|(table, _)| table.knows(&sighting.zone_name))
    }

    /// Whether some table is older than `moment`, and so may lack a zone that was new then.
    pub fn predates(&self, moment: Instant) -> bool {
        self.accounts.iter().flatten().any(|(_, asked_at)| *asked_at < moment)
    }

    /// The evidence for a node that EC2 cannot be asked about.
    pub fn table_alone(&self) -> Evidence {
        match (self.is_complete(), self.doubted) {
            (false, _) => Evidence::Pending,
            (true, false) => Evidence::Table,
            (true, true) => Evidence::DoubtedTable,
        }
    }

    pub fn evidence(&self, answer: Option<&Answer>) -> Evidence {
        match answer {
            None => Evidence::Pending,
            Some(Answer::Refused) => self.table_alone(),
            Some(Answer::Ambiguous) => Evidence::Ambiguous,
            Some(Answer::NotFound) if self.is_complete() => Evidence::NotFound,
            Some(Answer::NotFound) => Evidence::Pending,
            Some(Answer::Found(Sighting { account, zone_name, zone_id })) => {
                let Some((table, _)) = &self.accounts[*account] else { return Evidence::Pending };
                let region = table.iter().find_map(|zone| zone.region.clone());
                let stated = zone_id.clone().map(|id| Zone { name: zone_name.clone(), id, region });
                let stated = stated
                    .filter(|zone| zone.is_well_formed() && table.style_of(&zone.id) == Some(Style::Id));
                let zone = stated.or_else(|| table.named(Style::Name, zone_name).next().cloned());
                zone.map_or_else(|| Evidence::Unlisted(zone_name.clone()), Evidence::Found)
            }
        }
    }
}
