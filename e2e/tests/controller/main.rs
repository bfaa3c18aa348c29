//! `zonewise run` and `zonewise nodes`, on a real API server and with the chart's own rights.

mod accounts;
mod autoscalers;
mod economy;
mod flags;
mod labelling;
mod moto;
mod once;
mod provider_ids;
mod report;
mod sign_in;
mod zone_key;
mod zones;

use anyhow::Result;
use serde_json::Value;
use zonewise_e2e::{Rig, ZONE, ZONE_ID};

/// Asserts a node's zone and zone ID labels. `None` means that the label is absent.
async fn assert_zone(rig: &Rig, node: &str, zone: Option<&str>, id: Option<&str>) -> Result<()> {
    let labels = rig.api.labels(node).await?;
    let found = [ZONE, ZONE_ID].map(|key| labels.get(key).map(String::as_str));
    assert_eq!(found, [zone, id], "{node}");
    Ok(())
}

/// Waits for a Warning about a node, and returns its text.
async fn warning(rig: &Rig, reason: &str, node: &str) -> Result<String> {
    let event = rig.api.wait_for_event(reason, node).await?;
    assert_eq!(
        (&event["type"], &event["regarding"]["kind"]),
        (&Value::from("Warning"), &Value::from("Node"))
    );
    Ok(event["note"].as_str().unwrap_or_default().to_owned())
}

/// Runs the controller to its end, and asserts its exit code.
async fn run_once(rig: &Rig, flags: &[&str], code: i32) -> Result<()> {
    let output = rig.zonewise.output(&[&["run", "--once"], flags].concat()).await?;
    assert_eq!(output.code, Some(code), "{}", output.stderr);
    Ok(())
}
