//! Which Nomad jobs to explain.

use anyhow::{Result, bail, ensure};
use zonewise_model::nomad::{Job, Nomad};
use zonewise_model::{Cluster, text};
use zonewise_nomad::TaskGroup;

use crate::cli::source::Source;
use crate::cluster::{nomad, saved};

/// Jobs under `-f` are judged against the live cluster, in place of those that it has.
pub async fn read_live(source: &Source, names: &[String]) -> Result<Cluster> {
    refuse_job_files(names)?;
    let reader = nomad::Reader::connect(source.namespace.as_deref(), source.all_namespaces)?;
    let mut cluster = Cluster::default();
    let jobs = match source.files.is_empty() {
        true => reader.jobs(names).await?,
        false => {
            let saved = saved::read(&source.files)?.nomad.jobs;
            ensure!(!saved.is_empty(), "with --nomad, -f is for jobs, and it has none");
            saved
                .into_values()
                .map(|job| reader.in_its_namespace(job))
                .collect()
        }
    };
    cluster.nomad = reader.cluster_for(jobs).await?;
    Ok(cluster)
}

fn refuse_job_files(names: &[String]) -> Result<()> {
    match names
        .iter()
        .find(|name| name.ends_with(".hcl") || name.ends_with(".nomad"))
    {
        Some(file) => bail!("{file}: {}", saved::hcl_advice(file)),
        None => Ok(()),
    }
}

/// The groups that `names` stand for, or all of them, and the names that are no job's.
pub fn choose<'c>(
    nomad: &'c Nomad,
    names: &[String],
    namespace: Option<&str>,
    is_only_nomad: bool,
) -> Result<(Vec<TaskGroup<'c>>, Vec<String>)> {
    let is_in_scope = |job: &&Job| nomad.is_live || namespace.is_none_or(|wanted| job.namespace() == wanted);
    let jobs = || nomad.jobs.values().filter(is_in_scope);
    let path = |job: &Job| format!("{}/{}", job.namespace(), job.id);
    let is_named = |job: &Job, name: &String| *name == job.id || *name == path(job);
    let others: Vec<String> = names
        .iter()
        .filter(|name| !jobs().any(|job| is_named(job, name)))
        .cloned()
        .collect();
    let chosen = jobs().filter(|job| names.is_empty() || names.iter().any(|name| is_named(job, name)));
    let groups: Vec<TaskGroup<'_>> = chosen.flat_map(TaskGroup::all_of).collect();

    if is_only_nomad {
        refuse_job_files(&others)?;
        ensure!(
            nomad.is_live || !nomad.jobs.is_empty(),
            "the input has no Nomad job; add the output of `nomad job inspect JOB` or `nomad job run -output FILE`",
        );
        let known = || text::list(nomad.jobs.values().map(path), 5);
        ensure!(
            others.is_empty(),
            "the input has no job {}; it has {}",
            text::or(&others),
            known()
        );
        ensure!(
            nomad.is_live || !groups.is_empty(),
            "the input has no job in that namespace; it has {}",
            known()
        );
    }
    ensure!(
        groups.is_empty() || nomad.is_live || nomad.nodes.values().any(|node| node.is_described),
        "the input describes no Nomad node; pass --nomad to read the live cluster, or add the output of \
         `nomad node status -json NODE_ID` for each node (without an ID it leaves out their attributes)",
    );
    Ok((groups, others))
}
