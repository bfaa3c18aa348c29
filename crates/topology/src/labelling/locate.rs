use std::collections::BTreeMap;
use std::net::IpAddr;

use zonewise_model::{Kind, Node, Str, Style, Zone, ZoneTable, keys, text};

use super::Provider;

/// A question for EC2 about one node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    /// Where is the instance with this ID?
    Instance(Str),
    /// Where is the running instance with this private address?
    Address(IpAddr),
}

impl Query {
    /// What to ask about `node`, if anything. `by_address` says that VPCs to search were given.
    pub fn about(node: &Node, table: &ZoneTable, by_address: bool) -> Option<Self> {
        match Provider::of(node) {
            Provider::Instance { id, .. } => Some(Self::Instance(id.into())),
            Provider::Silent
                if by_address && !awaits_provider_id(node) && named_zone(node, table).is_none() =>
            {
                node.internal_ip().map(Self::Address)
            }
            _ => None,
        }
    }

    /// The instance ID that it asks about.
    pub fn instance(&self) -> Option<&Str> {
        match self {
            Self::Instance(id) => Some(id),
            Self::Address(_) => None,
        }
    }
}

/// What is known about a node beyond its own fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// EC2 has not answered yet.
    Pending,
    /// EC2 fails to answer. What the provider ID says holds without it.
    Unavailable,
    /// EC2 confirmed that the instance is in this zone of its own account.
    Found(Zone),
    /// EC2 gave this zone name for the instance, and its account's table lacks it.
    Unlisted(Str),
    /// No account that we can see has the instance.
    NotFound,
    /// Several running instances have the node's address.
    Ambiguous,
    /// EC2 cannot be asked about the node, so the table speaks for it.
    Table,
    /// As [`Self::Table`], but another node has contradicted the table.
    DoubtedTable,
}

/// Why a node's zone is not fully known.
///
/// Reports print these too, so a flag that only the controller takes comes with its command.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages describe the variants")]
pub enum Problem {
    #[error("the provider ID {0:?} is not that of an AWS node")]
    Foreign(Str),
    #[error("the cloud-controller-manager has not initialised this node yet")]
    Uninitialized,
    #[error("EC2 has not answered yet")]
    Pending,
    #[error(
        "EC2 does not know instance {0} in any account that zonewise can see; \
         if another account owns it, pass a role in that account to `zonewise run --assume-role`"
    )]
    InstanceNotFound(Str),
    #[error("no single running instance in the VPCs of `zonewise run --vpc-id` has the address {0}")]
    AddressNotFound(String),
    #[error(
        "the node has no instance ID and no zone label; \
         give it a zone label, or have `zonewise run --vpc-id` find it by its address"
    )]
    NoClue,
    #[error("the provider ID has no zone, which only ec2:DescribeInstances can then supply")]
    NeedsDescribeInstances,
    #[error(
        "{0} is in no zone table that zonewise has; check the region, or give a table that has it with --zone-map"
    )]
    UnknownZone(Str),
    #[error(
        "the node is in {place}, and zonewise has the zones of {region}; \
         one controller serves one region, which `zonewise run --region` sets"
    )]
    OtherRegion { zone: Str, place: String, region: Str },
    #[error("{0} means {1} in different accounts, and nothing shows which account this node is in")]
    SeveralAccounts(Str, String),
    #[error(
        "another node contradicts the zone table, so this node may be in another account; \
         allow ec2:DescribeInstances, and pass a role in each other account to `zonewise run --assume-role`"
    )]
    TableDoubted,
    #[error(
        "{key} is {found}, but the zone table gives {expected}; it stays, as the node may be in another account. \
         Changing it can delete pods. If the node is in this account, run: {command}",
        key = keys::ZONE_ID
    )]
    Contradiction {
        found: Str,
        expected: Str,
        command: String,
    },
    #[error(
        "its zone ID is {found}, but {peers}. Either a label is wrong or the nodes are in different accounts: \
         check the instance's zone in EC2, or have `zonewise run --assume-role` confirm its account"
    )]
    Disputed { found: Str, peers: String },
}

/// Where a node is, as far as is known. Never a guess.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    /// The zone's name in the node's account.
    pub name: Option<Str>,
    /// The zone's ID.
    pub id: Option<Str>,
    /// The zone's region.
    pub region: Option<Str>,
    /// Why the name or the ID is missing.
    pub problem: Option<Problem>,
}

impl Location {
    /// The zone, written in `style`.
    pub fn written(&self, style: Style) -> Option<&Str> {
        match style {
            Style::Name => self.name.as_ref(),
            Style::Id => self.id.as_ref(),
        }
    }

    fn unknown(problem: Problem) -> Self {
        Self {
            problem: Some(problem),
            ..Self::default()
        }
    }

    fn partly(style: Style, value: &str, problem: Problem) -> Self {
        match style {
            Style::Name => Self {
                name: Some(value.into()),
                ..Self::unknown(problem)
            },
            Style::Id => Self {
                id: Some(value.into()),
                ..Self::unknown(problem)
            },
        }
    }
}

impl From<&Zone> for Location {
    fn from(zone: &Zone) -> Self {
        Self {
            name: Some(zone.name.clone()),
            id: Some(zone.id.clone()),
            region: zone.region.clone(),
            problem: None,
        }
    }
}

fn awaits_provider_id(node: &Node) -> bool {
    node.spec.provider_id.is_empty() && node.is_uninitialized()
}

/// The first of the node's zone labels that holds a zone in `style`.
pub(super) fn labelled<'a>(node: &'a Node, table: &ZoneTable, style: Style) -> Option<&'a str> {
    let mut values = keys::ZONAL.iter().filter_map(|key| node.label(key));
    values
        .find(|value| table.style_of(value) == Some(style))
        .map(Str::as_str)
}

/// The zone, by name or ID, that the node itself claims: in its provider ID, else in a label.
pub fn named_zone<'a>(node: &'a Node, table: &ZoneTable) -> Option<&'a str> {
    match Provider::of(node) {
        Provider::Instance { zone: Some(zone), .. } | Provider::Zone(zone) => Some(zone),
        Provider::Foreign => None,
        _ => labelled(node, table, Style::Name).or_else(|| labelled(node, table, Style::Id)),
    }
}

/// The region that most of `nodes` are labelled with. Other clouds' nodes have no say.
pub fn region_of<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Option<&'a Str> {
    let mut counts = BTreeMap::<&Str, usize>::new();
    let on_aws = nodes
        .into_iter()
        .filter(|node| Provider::of(node) != Provider::Foreign);
    on_aws
        .filter_map(Node::region)
        .for_each(|region| *counts.entry(region).or_default() += 1);
    counts
        .into_iter()
        .max_by_key(|(_, count)| *count)
        .map(|(region, _)| region)
}

/// Whether the node's own ID label disagrees with the table, as a node of another account's would.
pub fn contradicts(node: &Node, table: &ZoneTable) -> bool {
    matches!(
        locate(node, table, &Evidence::Table).problem,
        Some(Problem::Contradiction { .. })
    )
}

/// The command that sets labels on a node.
pub(super) fn label_command(node: &Node, keys: &[&str], value: &str) -> String {
    let pairs: Vec<String> = keys
        .iter()
        .map(|key| text::shell_word(&format!("{key}={value}")))
        .collect();
    format!(
        "kubectl label {} {} --overwrite",
        crate::kubectl::target(Kind::Node, "", node.name()),
        pairs.join(" ")
    )
}

/// Works out where `node` is.
pub fn locate(node: &Node, table: &ZoneTable, evidence: &Evidence) -> Location {
    let provider = Provider::of(node);
    if provider == Provider::Foreign {
        return Location::unknown(Problem::Foreign(node.spec.provider_id.clone()));
    }
    if awaits_provider_id(node) {
        return Location::unknown(Problem::Uninitialized);
    }
    match (evidence, provider) {
        (Evidence::Found(zone), _) => zone.into(),
        _ if let Some(problem) = other_region(node, table) => Location::unknown(problem),
        (Evidence::Pending, _) => Location::unknown(Problem::Pending),
        (Evidence::Unavailable, _) => without_ec2(node, table),
        (Evidence::Unlisted(name), _) => Location::unknown(Problem::UnknownZone(name.clone())),
        (Evidence::NotFound, Provider::Instance { zone, id }) => {
            let name = zone.filter(|zone| table.named(Style::Name, zone).next().is_some());
            Location {
                name: name.map(Str::from),
                ..Location::unknown(Problem::InstanceNotFound(id.into()))
            }
        }
        (Evidence::NotFound | Evidence::Ambiguous, _) => {
            let address = node.internal_ip().map(|address| address.to_string());
            Location::unknown(Problem::AddressNotFound(address.unwrap_or_default()))
        }
        (Evidence::Table | Evidence::DoubtedTable, _) => match named_zone(node, table) {
            Some(named) => by_table(node, table, named, *evidence == Evidence::DoubtedTable),
            None if provider == Provider::Silent => Location::unknown(Problem::NoClue),
            None => Location::unknown(Problem::NeedsDescribeInstances),
        },
    }
}

/// Tells a node of another region from one in a zone that is newer than the table.
fn other_region(node: &Node, table: &ZoneTable) -> Option<Problem> {
    let zone = named_zone(node, table).filter(|zone| !table.knows(zone))?;
    let region = table.iter().find_map(|known| known.region.as_ref())?;
    let is_known = |region: &Str| table.iter().any(|known| known.region.as_ref() == Some(region));
    let is_under_known_region = table
        .iter()
        .filter_map(|known| known.region.as_ref())
        .any(|region| zone.starts_with(region.as_str()));
    let place = match node.region() {
        _ if is_under_known_region => return None,
        Some(own) if !is_known(own) => format!("the region {own} ({zone})"),
        _ if Style::by_shape(zone) == Some(Style::Name) => format!("{zone}, a zone of another region"),
        _ => return None,
    };
    Some(Problem::OtherRegion {
        zone: zone.into(),
        place,
        region: region.clone(),
    })
}

/// Only pairing a name with an ID needs the node's account. The half that the node states does not.
fn without_ec2(node: &Node, table: &ZoneTable) -> Location {
    let stated = match Provider::of(node) {
        Provider::Instance { zone, .. } => zone,
        _ => named_zone(node, table),
    };
    let stated = stated.filter(|zone| table.is_empty() || table.knows(zone));
    match stated.and_then(|zone| Some((table.style_of(zone)?, zone))) {
        Some((style, zone)) => Location::partly(style, zone, Problem::Pending),
        None => Location::unknown(Problem::Pending),
    }
}

fn by_table(node: &Node, table: &ZoneTable, named: &str, doubted: bool) -> Location {
    let Some(style) = table.style_of(named).filter(|_| table.knows(named)) else {
        return Location::unknown(Problem::UnknownZone(named.into()));
    };
    let candidates: Vec<&Zone> = table.named(style, named).collect();
    let own_id = node
        .label(keys::ZONE_ID)
        .map(Str::as_str)
        .filter(|id| table.style_of(id) == Some(Style::Id));
    let own_counterpart = match style {
        Style::Name => own_id.or_else(|| labelled(node, table, Style::Id).filter(|_| candidates.len() > 1)),
        Style::Id => labelled(node, table, Style::Name),
    };
    if let Some(agreed) = candidates
        .iter()
        .find(|zone| Some(zone.written(style.other()).as_str()) == own_counterpart)
    {
        return (*agreed).into();
    }
    // A provider ID that holds an ID is right in every account, and so needs no benefit of the doubt.
    let id_is_certain = style == Style::Id && matches!(Provider::of(node), Provider::Zone(_));
    let problem = match (
        own_id.filter(|own| !id_is_certain && *own != named),
        &candidates[..],
    ) {
        (Some(found), [zone, ..]) => Problem::Contradiction {
            found: found.into(),
            expected: zone.id.clone(),
            command: label_command(node, &[keys::ZONE_ID], &zone.id),
        },
        _ if doubted => Problem::TableDoubted,
        (None, [zone]) => return (*zone).into(),
        _ => Problem::SeveralAccounts(named.into(), text::list(table.counterparts(named), 4)),
    };
    Location::partly(style, named, problem)
}
