//! The step in which `what-if` fails a chart, and passes it once it is fixed.

use anyhow::Result;
use zonewise_e2e::Zonewise;

use crate::{say, show_report};

const CART: &str = include_str!("cart.yaml");
const PINNED: &str = "nodeSelector: {topology.kubernetes.io/zone: us-east-1b}";
const SPREAD: &str = "topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, maxSkew: 1, \
    whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, labelSelector: {matchLabels: {app: cart}}}]";

pub async fn show_the_gate(zonewise: &Zonewise) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let chart = folder.path().join("cart.yaml");
    let apply = format!("--apply={}", chart.display());
    for (story, manifest, exit_code) in [
        (
            "As a gate in CI, it judges only what a chart changes. This one is pinned to a zone, and exits 1.",
            CART.to_owned(),
            1,
        ),
        (
            "With that fix in the chart, it exits 0, although web is as weak as before.",
            CART.replace(PINNED, SPREAD),
            0,
        ),
    ] {
        say(story);
        std::fs::write(&chart, manifest)?;
        show_report(zonewise, &["what-if", &apply, "--zone-fails"], exit_code).await?;
    }
    Ok(())
}
