//! How the time of a drain and of an upgrade grows, where budgets let one pod go at a time.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_builders::{A, B, C, budget, labelled, list, node, owned, running, selector};

use crate::table::{self, Unit};
use crate::what_if::report;

pub async fn measure(nodes: usize, runs: usize) -> Result<()> {
    let file = tempfile::NamedTempFile::with_suffix(".json")?;
    for (title, sizes) in [
        ("1,000 replicas, then 10,000", [(1, 1000), (1, 10_000)]),
        ("500 budgets, then 5,000", [(500, 3), (5000, 3)]),
    ] {
        table::heading(&format!("Half of {nodes} nodes: {title}"));
        for arguments in ["what-if --drain-selector=half=0", "what-if --replace=half=0"] {
            let mut walls = Vec::new();
            for (workloads, replicas) in sizes {
                std::fs::write(&file, cluster(nodes, workloads, replicas).to_string())?;
                let cost = report(arguments, file.path(), runs).await?;
                table::cost(&format!("`{arguments}`"), cost);
                walls.push(cost.wall);
            }
            table::figure(
                "↳ growth of time",
                walls[1] / walls[0],
                Unit::Times("a tenth of the size"),
                Some(20.0),
            );
        }
    }
    Ok(())
}

fn cluster(nodes: usize, workloads: usize, replicas: usize) -> Value {
    let nth_node = |number: usize| {
        labelled(
            node(&format!("n{number}"), [A, B, C][number % 3]),
            json!({"half": (number % 2).to_string()}),
        )
    };
    let mut objects = Vec::from_iter((0..nodes).map(nth_node));
    for workload in 0..workloads {
        let app = format!("app-{workload}");
        objects.push(budget(
            &app,
            json!({"maxUnavailable": 1, "selector": selector(&app)}),
        ));
        for replica in 0..replicas {
            let pod = running(
                &format!("{app}-{replica}"),
                &format!("n{}", (workload * replicas + replica) % nodes),
            );
            objects.push(labelled(owned(pod, "Deployment", &app), json!({"app": app})));
        }
    }
    list(objects)
}
