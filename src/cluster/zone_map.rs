//! Reads `--zone-map`.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::Value;
use zonewise_topology::{Str, Zone, ZoneTable};

use super::text;

const FORMS: &str = "a zone map is the output of `aws ec2 describe-availability-zones --output json`, or lines such as `us-east-1a: use1-az6`";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Described {
    zone_name: Str,
    zone_id: Str,
    region_name: Option<Str>,
}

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
    for document in text::yaml_documents::<Value>(&mut text) {
        let zones =
            zones_in(&document?).map_err(|error| anyhow!("{}; {FORMS}", text::without_values(&error)))?;
        for zone in zones {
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

fn zones_in(document: &Value) -> serde_json::Result<Vec<Zone>> {
    Ok(
        match document
            .get("AvailabilityZones")
            .or(document.is_array().then_some(document))
        {
            Some(described) => Vec::<Described>::deserialize(described)?
                .into_iter()
                .map(|zone| Zone {
                    name: zone.zone_name,
                    id: zone.zone_id,
                    region: zone.region_name,
                })
                .collect(),
            None => BTreeMap::<Str, Str>::deserialize(document)?
                .into_iter()
                .map(|(name, id)| Zone::new(name, id))
                .collect(),
        },
    )
}
