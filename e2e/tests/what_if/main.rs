//! `what-if` against the real scheduler and controller manager, on generated scenarios.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `ZONEWISE_WHAT_IF_SCENARIOS` | How many scenarios to play |
//! | `ZONEWISE_WHAT_IF_SEED` | The first one's seed. The others count up from it |
//! | `ZONEWISE_WHAT_IF_UPGRADES` | How many upgrades to play |
//! | `ZONEWISE_WHAT_IF_CURES` | How many cures to try |
//! | `ZONEWISE_WHAT_IF_RECORD` | A file to which each played case is appended, as a line of JSON |
//! | `ZONEWISE_WHAT_IF_REPLAY` | Such a file, to compare with in place of playing |

mod case;
mod compare;
mod cures;
mod generate;
mod play;
mod webhook;

use std::env;
use std::path::PathBuf;

use anyhow::Result;
use zonewise_e2e::setting;

use crate::compare::Tally;
use crate::generate::Scenario;

const DEFAULT_SCENARIOS: u64 = 4;
/// Shares of fewer scenarios than this are mostly chance.
const LARGE_RUN: usize = 100;
const MANY_UPGRADES: usize = 24;

/// Plays as many scenarios as `variable` says, and fails on an answer that is certain and wrong.
async fn score(generate: fn(u64) -> Scenario, variable: &str, default: u64) -> Result<(Tally, usize)> {
    let cases = match env::var_os("ZONEWISE_WHAT_IF_REPLAY") {
        Some(file) => case::read_all(&PathBuf::from(file))?,
        None => {
            let first = setting("ZONEWISE_WHAT_IF_SEED", 1)?;
            let count = setting(variable, default)?;
            let record = env::var_os("ZONEWISE_WHAT_IF_RECORD").map(PathBuf::from);
            play::play_all(generate, first..first + count, record.as_deref()).await?
        }
    };

    let mut tally = Tally::default();
    for case in &cases {
        tally.compare(case).await?;
    }
    println!("{} scenarios, {tally}", cases.len());

    assert!(tally.touched > 0, "nothing was compared");
    assert!(
        tally.wrong.is_empty(),
        "certain answers were wrong:\n{}",
        tally.wrong.join("\n")
    );
    Ok((tally, cases.len()))
}

#[tokio::test(flavor = "multi_thread")]
async fn no_upgrade_that_is_foretold_to_finish_is_blocked() -> Result<()> {
    let (tally, played) = score(Scenario::upgrade, "ZONEWISE_WHAT_IF_UPGRADES", 1).await?;
    assert!(
        played < MANY_UPGRADES || (tally.finished > 0 && tally.foretold_to_finish * 10 >= tally.finished * 9),
        "too few of those that finish were foretold to"
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn what_if_predicts_what_a_real_cluster_does() -> Result<()> {
    let (tally, played) = score(
        Scenario::generate,
        "ZONEWISE_WHAT_IF_SCENARIOS",
        DEFAULT_SCENARIOS,
    )
    .await?;
    if played >= LARGE_RUN {
        assert!(tally.percent(tally.exact) >= 95.0, "too few answers are exact");
        assert!(
            tally.percent(tally.certain) >= 80.0,
            "too few answers are certain"
        );
        assert!(
            tally.harmless_passed * 10 >= tally.harmless * 9,
            "too few harmless changes pass"
        );
    }
    Ok(())
}
