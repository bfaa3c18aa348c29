//! A snapshot holds all that the reports read, and none of what people keep in their pods.

use anyhow::Result;
use zonewise_e2e::{Zonewise, run_with_input};

use crate::stage::Stage;

const REPORTS: &[&[&str]] = &[
    &["nodes"],
    &["plan"],
    &["plan", "--to", "name"],
    &["explain", "-A"],
    &[
        "explain",
        "-n",
        "kube-system",
        "cronjob/backup",
        "statefulset/db",
        "leaky",
    ],
    &["segments", "-A"],
];

/// The kinds that the generator does not make. Every private value starts with `hunter2`.
const WORKLOADS: &str = include_str!("workloads.yaml");

#[tokio::test]
async fn every_report_on_a_snapshot_equals_the_live_report() -> Result<()> {
    let mut stage = Stage::start().await?;
    stage.plane.apply(WORKLOADS).await?;
    while stage.next().await?.is_some() {
        let snapshot = stage.zonewise.output(&["snapshot"]).await?.success()?;
        for report in REPORTS {
            let live = stage.report(report).await?;
            let mut offline =
                Zonewise::offline().command(&[report, &["-o", "json", "-f", "-"][..]].concat())?;
            let saved = run_with_input(&mut offline, &snapshot).await?.json()?;
            assert!(
                live == saved,
                "{report:?} differs for {}\nlive: {live:#}\nsnapshot: {saved:#}",
                stage.save("snapshot").await?.display()
            );
        }
    }
    assert_eq!(stage.ec2.total_calls(), 0, "reports never call AWS");
    Ok(())
}

#[tokio::test]
async fn a_snapshot_leaves_out_environment_values_arguments_and_annotations() -> Result<()> {
    let stage = Stage::start().await?;
    stage.plane.apply(WORKLOADS).await?;

    let output = stage
        .zonewise
        .clone()
        .env("RUST_LOG", "trace")
        .output(&["snapshot"])
        .await?;

    assert!(
        !output.stderr.contains("hunter2"),
        "the log holds a private value"
    );
    let snapshot = output.success()?;
    for kept in ["leaky", "backup", "aws-node", "ENI_CONFIG_LABEL_DEF"] {
        assert!(snapshot.contains(kept), "the snapshot lacks {kept}");
    }
    assert!(
        !snapshot.contains("hunter2"),
        "the snapshot holds a private value: {snapshot}"
    );
    Ok(())
}
