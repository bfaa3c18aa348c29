//! Memory over many joins and leaves.

use std::ops::Range;
use std::time::Instant;

use anyhow::Result;
use zonewise_e2e::{Controller, Node, OTHER, Rig, ZONE};

const WAVE: usize = 200;
/// Of each wave, so many are in an unknown account and so many in conflict. They leave retry timers
/// and Event records behind, which is where a leak would be.
const ODD: u32 = 5;
const ROWS: usize = 10;
/// At 20,000 nodes, a leak of 70 bytes a node exceeds this.
const ALLOWED_GROWTH_MIB: f64 = 1.0;

/// Prints memory as nodes come and go, and tells whether it stayed flat.
pub async fn measure(nodes: usize) -> Result<bool> {
    let rig = Rig::start().await?;
    let controller = rig.zonewise.start(&["--leader-elect"]).await?;
    let waves = nodes.div_ceil(WAVE);
    let started = Instant::now();

    println!(
        "{:>16} {:>9} {:>14} {:>10}",
        "joined and left", "seconds", "resident, MiB", "heap, MiB"
    );
    let mut heaps = Vec::new();
    for wave in 1..=waves {
        join_and_leave(&rig, &controller, (wave - 1) * WAVE..wave * WAVE).await?;
        let process = &controller.process;
        let [resident, heap] = [process.usage()?.rss_bytes, process.anonymous_bytes()?]
            .map(|bytes| bytes as f64 / f64::from(1 << 20));
        heaps.push(heap);
        if wave.is_multiple_of(waves / ROWS) {
            println!(
                "{:>16} {:>9} {resident:>14.1} {heap:>10.2}",
                wave * WAVE,
                started.elapsed().as_secs()
            );
        }
    }

    // The first quarter is the allocator's warm-up. The heap is judged alone, as the kernel can drop pages
    // of the program's code at any time, which would hide a leak.
    let growth = heaps[waves - 1] - heaps[waves / 4];
    let is_flat = growth <= ALLOWED_GROWTH_MIB;
    let verdict = if is_flat { "met" } else { "MISSED" };
    println!(
        "heap growth after the first quarter: {growth:+.2} MiB   target {ALLOWED_GROWTH_MIB} MiB   {verdict}\n"
    );
    Ok(is_flat)
}

async fn join_and_leave(rig: &Rig, controller: &Controller, numbers: Range<usize>) -> Result<()> {
    let mut fresh = numbers.map(Node::numbered);
    let mut odd: Vec<Node> = fresh
        .by_ref()
        .take(ODD as usize)
        .map(|node| node.account(OTHER))
        .collect();
    odd.extend(
        fresh
            .by_ref()
            .take(ODD as usize)
            .map(|node| node.label(ZONE, "us-east-1d")),
    );
    let ordinary: Vec<Node> = fresh.collect();

    rig.join(&odd).await?;
    rig.join(&ordinary).await?;
    rig.wait_until_labelled(&ordinary).await?;
    controller.wait_for_nodes("unresolved", ODD).await?;
    controller.wait_for_nodes("conflict", ODD).await?;

    rig.api.delete("/api/v1/nodes").await?;
    for instance in odd.iter().chain(&ordinary).filter_map(Node::instance) {
        rig.ec2.terminate(&instance.id);
    }
    controller.wait_for_metric("zonewise_nodes", &[], 0).await
}
