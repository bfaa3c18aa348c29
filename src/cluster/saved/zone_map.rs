//! Reads `--zone-map`.

use std::io::BufRead;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;
use zonewise_model::{Str, Style, Zone, ZoneTable};

use super::text;

const FORMS: &str = "a zone map is the output of `aws ec2 describe-availability-zones --output json`, or lines such as `us-east-1a: use1-az6`";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "a zone with a ZoneName and a ZoneId")]
struct Described {
    zone_name: Str,
    zone_id: Str,
    region_name: Option<Str>,
}

/// The zones of one document.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Zones(Vec<Zone>);

pub fn read(path: &Path) -> Result<ZoneTable> {
    parse(path).with_context(|| format!("zone map {}", path.display()))
}

fn parse(path: &Path) -> Result<ZoneTable> {
    let mut table = ZoneTable::default();
    let mut text = text::open(path)?;
    let start = text.reader.fill_buf()?.trim_ascii_start();
    let is_for_people = [&b"AVAILABILITYZONES"[..], b"-----", b"|"]
        .iter()
        .any(|sign| start.starts_with(sign));
    ensure!(
        !is_for_people,
        "this is the AWS CLI's text or table output; run the command again with --output json"
    );
    // YAML reads JSON too, and unlike serde_json it refuses a name that is given twice.
    for document in text::yaml_documents::<Zones>(&mut text, DuplicateKeyPolicy::Error) {
        for zone in document.map_err(|error| anyhow!("{error}; {FORMS}"))?.0 {
            ensure!(
                zone.is_well_formed(),
                "{:?} and {:?} are not a zone's name and its ID; {FORMS}",
                zone.name,
                zone.id
            );
            let taken = table
                .iter()
                .find(|known| (known.name == zone.name) != (known.id == zone.id));
            ensure!(
                taken.is_none(),
                "it has both {zone} and {}; within one account, names and IDs pair one to one",
                taken.unwrap_or(&zone)
            );
            table.insert(zone);
        }
    }
    ensure!(!table.is_empty(), "it has no zone; {FORMS}");
    Ok(table)
}

impl TryFrom<Value> for Zones {
    type Error = anyhow::Error;

    fn try_from(document: Value) -> Result<Self> {
        let described = document
            .get("AvailabilityZones")
            .or(document.is_array().then_some(&document));
        let zones = match (described, &document) {
            (Some(described), _) => Vec::<Described>::deserialize(described)?
                .into_iter()
                .map(|zone| Zone {
                    name: zone.zone_name,
                    id: zone.zone_id,
                    region: zone.region_name,
                })
                .collect(),
            (None, Value::Object(pairs)) => pairs.iter().map(pair).collect::<Result<_>>()?,
            (None, _) => {
                bail!("there is plain text (a pasted command, or a colon with no plain space after it?)")
            }
        };
        Ok(Self(zones))
    }
}

/// Any YAML file has keys and values, so only their shapes show that these are zones.
fn pair((name, id): (&String, &Value)) -> Result<Zone> {
    // The wrong file may hold secrets, so this value is not quoted.
    ensure!(
        Style::by_shape(name) == Some(Style::Name),
        "{name:?} and its value are not a zone's name and its ID"
    );
    match id.as_str().filter(|id| Style::by_shape(id) == Some(Style::Id)) {
        Some(id) => Ok(Zone::new(name, id)),
        None => bail!("{name:?} and {id} are not a zone's name and its ID"),
    }
}
