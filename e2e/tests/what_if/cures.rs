//! Pastes the commands of `what-if`'s cures, and then lets the disruption come.

use anyhow::Result;
use serde_json::Value;
use tempfile::NamedTempFile;
use zonewise_builders::read::text;
use zonewise_e2e::setting;

use crate::case::Outcome;
use crate::compare::{Answer, predict};
use crate::generate::{Change, Scenario};
use crate::play;

fn command_of(answer: &Answer) -> Option<&str> {
    let proven = answer.cures.iter().filter(|cure| cure["proven"] == true);
    proven
        .filter_map(|cure| cure["command"].as_str())
        .next()
        .filter(|_| answer.certain)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cure_that_is_pasted_beforehand_works() -> Result<()> {
    let (mut cluster, webhook) = play::start().await?;
    let (first, wanted) = (
        setting("ZONEWISE_WHAT_IF_SEED", 1)?,
        setting("ZONEWISE_WHAT_IF_CURES", 1)?,
    );
    let (mut tried, mut failed) = (0, Vec::new());
    for seed in first..first + 100 * wanted {
        let scenario = Scenario::generate(seed);
        let change @ (Change::Drain(_) | Change::ZoneFails { .. }) = &scenario.changes[0] else {
            continue;
        };
        let dump = NamedTempFile::with_suffix(".json")?;
        std::fs::write(
            &dump,
            play::set_up(&mut cluster, &webhook, &scenario).await?.to_string(),
        )?;
        let prediction = predict(
            dump.path(),
            &Outcome {
                flags: change.flags(),
                ..Outcome::default()
            },
        )
        .await?;
        let Some((answer, command)) = prediction
            .workloads
            .iter()
            .find_map(|answer| Some((answer, command_of(answer)?)))
        else {
            continue;
        };

        cluster.plane.shell(command).await?;
        cluster.settle().await?;
        play::make(&mut cluster, change, &mut Outcome::default()).await?;
        let name = &answer.workload;
        let is_its_own =
            |pod: &Value| name.rsplit('/').next() == Some(text(&pod["metadata"]["labels"]["app"]));
        let has_worked = match change {
            Change::Drain(nodes)
                if prediction
                    .blocked_by
                    .iter()
                    .any(|blocked| blocked["workload"] == *name) =>
            {
                !cluster.pods_to_evict(nodes).await?.iter().any(is_its_own)
            }
            _ => cluster.running().await?[name] > answer.after,
        };
        println!(
            "seed {seed}, {name}: {} {command}",
            if has_worked { "cured by" } else { "NOT cured by" }
        );
        failed.extend((!has_worked).then_some(seed));
        tried += 1;
        if tried == wanted {
            break;
        }
    }
    assert_eq!((tried, failed), (wanted, Vec::new()));
    Ok(())
}
