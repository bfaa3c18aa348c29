//! The window in which some nodes hold names and some hold IDs.

use anyhow::{Result, ensure};
use serde_json::json;
use zonewise_e2e::{BETA, Node, REGION, ZONE, ZONE_ID};

use crate::measure::median;
use crate::patching;
use crate::table::{self, Unit};

const STATE: &str = "/api/v1/namespaces/zonewise/configmaps/zonewise";

pub async fn measure(size: usize, runs: usize) -> Result<()> {
    let (rig, nodes) = patching::cluster(size, Some(true)).await?;
    let names = |node: &Node| json!({ZONE: node.zone(), BETA: node.zone(), ZONE_ID: node.zone_id(), REGION: "us-east-1"});
    let ids = |node: &Node| json!({ZONE: node.zone_id(), BETA: node.zone_id()});

    let (mut floors, mut windows) = (Vec::new(), Vec::new());
    for _ in 0..runs {
        patching::patch_all(&rig.api, &nodes, names).await?;
        floors.push(patching::floor(&rig, &nodes, ids).await?);
        patching::patch_all(&rig.api, &nodes, names).await?;

        let mut controller = rig.zonewise.spawn(&["--zone-id-in-standard-key"])?;
        let window = patching::patches(&controller, size).await?;
        windows.push((window.end - window.start).as_secs_f64());
        let labels = rig.api.all_labels().await?;
        ensure!(
            nodes
                .iter()
                .all(|node| labels[node.name()][ZONE] == node.zone_id()),
            "the switch left names behind"
        );
        controller.terminate().await?;
        rig.api.delete(STATE).await?;
    }

    let (floor, window) = (median(floors), median(windows));
    table::heading(&format!("The switch: {size} nodes"));
    table::figure(
        "Floor: one bare patch a node, 16 at a time",
        floor,
        Unit::Seconds,
        None,
    );
    table::figure("Styles are mixed for", window, Unit::Seconds, None);
    table::figure(
        "↳ time",
        window / floor,
        Unit::Times("floor"),
        (size == 1000).then_some(1.25),
    );
    Ok(())
}
