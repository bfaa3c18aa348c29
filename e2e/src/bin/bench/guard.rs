//! The controller's check before a switch, on a cluster that has blockers.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use zonewise_e2e::{ApiRequest, LabelRecorder, Node, Rig, fleet};

use crate::cluster::{Cluster, PODS_PER_NODE};
use crate::controller::join;
use crate::etcd;
use crate::measure::Cost;
use crate::pod_pages::{PodPages, Pods};
use crate::table::{self, Unit};

const SIZE_WITH_TARGETS: usize = 5000;
const MOST_MEBIBYTES: f64 = 80.0;
const FULL_READS: usize = 3;
const RECHECKS: u32 = 5;
const INTERVAL: Duration = Duration::from_secs(4);
const DEADLINE: Duration = Duration::from_secs(300);

pub async fn measure(nodes: usize) -> Result<()> {
    let mut rig = Rig::start_with_switch(Some(true)).await?;
    etcd::load(
        &mut rig,
        &Cluster {
            has_slim_pods: true,
            ..Cluster::new(nodes)
        },
    )
    .await?;
    let recorder = LabelRecorder::start(&rig.api).await?;
    // A list that asks for one pod by name is no page of a full read.
    let is_page = |request: &ApiRequest| {
        request.verb == "list" && request.resource == "pods" && request.name.is_empty()
    };
    let pod_pages = || anyhow::Ok(rig.plane.requests()?.into_iter().filter(is_page).count());

    let started = Instant::now();
    let interval = INTERVAL.as_secs().to_string();
    let controller = rig
        .zonewise
        .start(&["--zone-id-in-standard-key", "--check-interval", &interval])
        .await?;
    let mut waits = Vec::new();
    while controller.metric("zonewise_switch_blockers", &[]).await? == 0.0 {
        ensure!(
            started.elapsed() < DEADLINE,
            "no blocker was found:\n{}",
            controller.process.log_tail()
        );
        waits.push(join(&rig, &recorder, waits.len()).await?);
    }
    let (first_check, first_pages) = (
        Cost::new(started.elapsed(), controller.process.usage()?),
        pod_pages()?,
    );

    let held = Instant::now();
    while held.elapsed() < RECHECKS * INTERVAL {
        waits.push(join(&rig, &recorder, waits.len()).await?);
    }
    let (overall, later_pages) = (
        Cost::new(started.elapsed(), controller.process.usage()?),
        pod_pages()? - first_pages,
    );

    let target = |limit| (nodes == SIZE_WITH_TARGETS).then_some(limit);
    table::heading(&format!(
        "The guard: {nodes} nodes, {} pods",
        nodes * PODS_PER_NODE
    ));
    table::cost("From process start to a held switch", first_check);
    table::figure("↳ pages of pods read", first_pages as f64, Unit::Count, None);
    let what = format!("Held for {RECHECKS} check intervals: pages of pods read");
    table::figure(&what, later_pages as f64, Unit::Count, target(0.0));
    table::figure("↳ CPU", overall.cpu - first_check.cpu, Unit::Seconds, None);
    table::figure(
        "Peak memory",
        overall.peak_memory,
        Unit::Mebibytes,
        target(MOST_MEBIBYTES),
    );
    let what = format!("Slowest of {} nodes that joined during the checks", waits.len());
    table::figure(
        &what,
        waits.into_iter().fold(0.0, f64::max),
        Unit::Seconds,
        target(1.0),
    );
    Ok(())
}

/// Peak memory over repeated checks, with pods that all name a zone.
pub async fn measure_large_pods(nodes: usize) -> Result<()> {
    let rig = Rig::start_with_switch(Some(true)).await?;
    rig.join(&Vec::from_iter(fleet(nodes).into_iter().map(Node::labelled)))
        .await?;
    let count = nodes * PODS_PER_NODE;
    let harmless = Pods {
        count,
        kilobytes: 12,
        zones: &["us-east-1a", "use1-az6"],
        per_owner: 10,
    };
    // The first holds the switch, the second lets it through, and the rest are audits.
    let cases = [
        (
            "12 KB, each a blocker with an owner of its own",
            Pods {
                zones: &["us-east-1a"],
                per_owner: 1,
                ..harmless
            },
        ),
        ("12 KB, with name and ID", harmless),
        (
            "100 KB, with name and ID",
            Pods {
                kilobytes: 100,
                ..harmless
            },
        ),
    ];
    table::heading(&format!(
        "The guard's peak memory over {FULL_READS} reads of {count} pods"
    ));
    for (what, pods) in cases {
        let pages = PodPages::start(&rig, pods).await?;
        let zonewise = rig.zonewise.clone().env("KUBECONFIG", &pages.kubeconfig);
        let started = Instant::now();
        let controller = zonewise
            .start(&["--zone-id-in-standard-key", "--check-interval", "1"])
            .await?;
        while pages.full_reads() < FULL_READS {
            ensure!(
                started.elapsed() < DEADLINE * 2,
                "too few checks:\n{}",
                controller.process.log_tail()
            );
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        // The last check still has the other kinds to read, and its plan to make.
        tokio::time::sleep(Duration::from_secs(2)).await;
        let is_blocked = controller.metric("zonewise_switch_blockers", &[]).await? > 0.0;
        ensure!(
            is_blocked == (pods.zones.len() == 1),
            "wrong verdict:\n{}",
            controller.process.log_tail()
        );
        let peak = Cost::new(started.elapsed(), controller.process.usage()?).peak_memory;
        table::figure(
            what,
            peak,
            Unit::Mebibytes,
            (nodes == SIZE_WITH_TARGETS).then_some(MOST_MEBIBYTES),
        );
    }
    Ok(())
}
