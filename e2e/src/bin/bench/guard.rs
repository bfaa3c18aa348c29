//! The controller's check before a switch, on a cluster that has blockers.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use zonewise_e2e::{ApiRequest, LabelRecorder, Rig};

use crate::cluster::{Cluster, PODS_PER_NODE};
use crate::controller::join;
use crate::etcd;
use crate::measure::Cost;
use crate::table::{self, Unit};

const SIZE_WITH_TARGETS: usize = 5000;
const RECHECKS: u32 = 5;
const INTERVAL: Duration = Duration::from_secs(4);
const DEADLINE: Duration = Duration::from_secs(300);

pub async fn measure(nodes: usize) -> Result<()> {
    let mut rig = Rig::start_with_switch(Some(true)).await?;
    etcd::load(&mut rig, &Cluster::new(nodes)).await?;
    let recorder = LabelRecorder::start(&rig.api).await?;
    // A list that asks for one pod by name is no page of a full read.
    let is_page = |request: &ApiRequest| {
        request.verb == "list" && request.resource == "pods" && request.name.is_empty()
    };
    let pod_pages = || anyhow::Ok(rig.plane.requests()?.into_iter().filter(is_page).count());

    let started = Instant::now();
    let interval = INTERVAL.as_secs().to_string();
    let controller =
        rig.zonewise.start(&["--zone-id-in-standard-key", "--check-interval", &interval]).await?;
    let mut waits = Vec::new();
    while controller.metric("zonewise_switch_blockers", &[]).await? == 0.0 {
        ensure!(started.elapsed() < DEADLINE, "no blocker was found:\n{}", controller.process.log_tail());
        waits.push(join(&rig, &recorder, waits.len()).await?);
    }
    let (first_check, first_pages) =
        (Cost::new(started.elapsed(), controller.process.usage()?), pod_pages()?);

    let held = Instant::now();
    while held.elapsed() < RECHECKS * INTERVAL {
        waits.push(join(&rig, &recorder, waits.len()).await?);
    }
    let (overall, later_pages) =
        (Cost::new(started.elapsed(), controller.process.usage()?), pod_pages()? - first_pages);

    let target = |limit| (nodes == SIZE_WITH_TARGETS).then_some(limit);
    table::heading(&format!("The guard: {nodes} nodes, {} pods", nodes * PODS_PER_NODE));
    table::cost("From process start to a held switch", first_check);
    table::figure("↳ pages of pods read", first_pages as f64, Unit::Count, None);
    let what = format!("Held for {RECHECKS} check intervals: pages of pods read");
    table::figure(&what, later_pages as f64, Unit::Count, target(0.0));
    table::figure("↳ CPU", overall.cpu - first_check.cpu, Unit::Seconds, None);
    table::figure("Peak memory", overall.peak_memory, Unit::Mebibytes, target(128.0));
    let what = format!("Slowest of {} nodes that joined during the checks", waits.len());
    table::figure(&what, waits.into_iter().fold(0.0, f64::max), Unit::Seconds, target(1.0));
    Ok(())
}
