//! `explain POD` reads less of the cluster than `explain -A`, and must reach the same answer.

use anyhow::Result;

use crate::stage::Stage;

#[tokio::test]
async fn one_pod_gets_its_entry_in_the_full_report() -> Result<()> {
    let mut stage = Stage::start().await?;
    while let Some(scenario) = stage.next().await? {
        let report = stage.report(&["explain", "-A"]).await?;
        for pod in &scenario.pending {
            let (alone, among_all) = (stage.explain(pod, pod.name()).await?, pod.entry_in(&report));
            assert!(
                alone == *among_all,
                "{} in {}\nalone: {alone:#}\namong all: {among_all:#}",
                pod.id(),
                stage.save("alone").await?.display()
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_short_cut_on_a_large_cluster_keeps_the_nodes_and_the_zones() -> Result<()> {
    let mut stage = Stage::with_default_pods(80).await?;
    let mut short_cuts = 0;
    while let Some(scenario) = stage.next().await? {
        stage.add_reserved_nodes(0).await?;
        let report = stage.report(&["explain", "-A"]).await?;
        for pod in &scenario.pending {
            let (alone, among_all) = (stage.explain(pod, pod.name()).await?, pod.entry_in(&report));
            short_cuts += usize::from(alone["notJudged"] != among_all["notJudged"]);
            for field in ["fits", "zones"] {
                assert!(
                    alone[field] == among_all[field],
                    "{} in {}: {field} is {} alone and {} among all",
                    pod.id(),
                    stage.save("large").await?.display(),
                    alone[field],
                    among_all[field]
                );
            }
        }
    }
    println!("{short_cuts} short cuts");
    assert!(short_cuts > 0, "no pod took the short cut");
    Ok(())
}
