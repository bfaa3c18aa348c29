//! The table of fields is complete: the real API server's schema has none that it lacks.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::Value;
use zonewise_builders::inert;
use zonewise_e2e::ControlPlane;
use zonewise_model::fields::{BUDGET_SPEC, Class, Fields, POD_SPEC, WORKLOAD_SPEC, class_of};

const ROOTS: [(&str, Fields); 9] = [
    ("core.v1.PodSpec", POD_SPEC),
    ("core.v1.ReplicationControllerSpec", WORKLOAD_SPEC),
    ("apps.v1.DaemonSetSpec", WORKLOAD_SPEC),
    ("apps.v1.DeploymentSpec", WORKLOAD_SPEC),
    ("apps.v1.ReplicaSetSpec", WORKLOAD_SPEC),
    ("apps.v1.StatefulSetSpec", WORKLOAD_SPEC),
    ("batch.v1.CronJobSpec", WORKLOAD_SPEC),
    ("batch.v1.JobSpec", WORKLOAD_SPEC),
    ("policy.v1.PodDisruptionBudgetSpec", BUDGET_SPEC),
];

/// Each field under the type `name` with its class, as far down as the table goes field by field.
fn walk<'s>(types: &'s Value, name: &str, table: Fields, path: &[&'s str]) -> Vec<(String, Option<Class>)> {
    let mut found = Vec::new();
    for (field, schema) in types[name]["properties"].as_object().into_iter().flatten() {
        let path = [path, &[field]].concat();
        let class = class_of(table, &path);
        found.push((path.join("."), class));
        let reference = schema["$ref"].as_str().or(schema["items"]["$ref"].as_str());
        if let (Some(Class::Within(_)), Some(reference)) = (class, reference) {
            found.extend(walk(
                types,
                reference.trim_start_matches("#/definitions/"),
                table,
                &path,
            ));
        }
    }
    found
}

#[tokio::test]
async fn every_field_of_the_api_is_classed_and_the_oracles_draw_those_of_no_effect() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let schema = plane.api.get("/openapi/v2").await?;
    let types = schema.get("definitions").context("the schema has no types")?;
    let fields = |(name, table): (&str, Fields)| walk(types, &format!("io.k8s.api.{name}"), table, &[]);

    for root in ROOTS {
        let all = fields(root);
        let unclassed = Vec::from_iter(
            all.iter()
                .filter(|(_, class)| class.is_none())
                .map(|(path, _)| path),
        );
        assert!(all.len() > 3, "{} was not walked", root.0);
        assert!(
            unclassed.is_empty(),
            "class these fields of {} in crates/model/src/fields.rs: {unclassed:?}",
            root.0
        );
    }

    let drawn = BTreeSet::from_iter(inert::pod_fields().into_iter().map(|(path, _)| path));
    let is_undrawn = |(path, class): &(String, Option<Class>)| {
        matches!(class, Some(Class::NoEffect(_)))
            && !drawn.contains(path.as_str())
            && !inert::DEPENDENT
                .iter()
                .any(|dependent| path.starts_with(dependent))
    };
    let undrawn = Vec::from_iter(
        fields(ROOTS[0])
            .into_iter()
            .filter(is_undrawn)
            .map(|(path, _)| path),
    );
    assert!(
        undrawn.is_empty(),
        "give these a value in crates/builders/src/inert.rs: {undrawn:?}"
    );
    Ok(())
}
