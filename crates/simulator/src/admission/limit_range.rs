//! LimitRanges: the defaults that they give containers, and the bounds that they set.

use zonewise_model::{Cluster, Demand, LimitRangeItem, PodSpec, Quantity, Resources, Str};

use super::refusal::Refusal;
use crate::candidate::Candidate;

fn items<'c>(
    cluster: &'c Cluster,
    namespace: &'c Str,
    kind: &'c str,
) -> impl Iterator<Item = (&'c Str, &'c LimitRangeItem)> {
    let ranges = cluster
        .limit_ranges
        .iter()
        .filter(move |range| range.metadata.namespace == *namespace);
    let items = ranges.flat_map(|range| range.spec.limits.iter().map(|item| (&range.metadata.name, item)));
    items.filter(move |(_, item)| item.r#type == kind)
}

pub fn apply_defaults(cluster: &Cluster, namespace: &Str, spec: &mut PodSpec) {
    for (_, item) in items(cluster, namespace, "Container") {
        // The API server fills these in when it stores the LimitRange. A manifest lacks that.
        let limits = item.default.or(&item.max);
        let requests = item.default_request.or(&limits).or(&item.min);
        for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
            container.resources.limits = container.resources.limits.or(&limits);
            container.resources.requests = container.resources.requests.or(&requests);
        }
    }
}

pub fn refusal(cluster: &Cluster, candidate: &Candidate) -> Option<Refusal> {
    // Unlike a quota, a LimitRange does not count the overhead of a RuntimeClass.
    let spec = PodSpec {
        overhead: Resources::default(),
        ..candidate.spec().clone()
    };
    let by_name = |resource: &dyn Fn(&Str) -> Quantity| -> Resources {
        spec.resource_names()
            .map(|name| (name.clone(), resource(name)))
            .filter(|(_, sum)| *sum > Quantity::ZERO)
            .collect()
    };
    let whole = Demand {
        requests: by_name(&|name| spec.request(name)),
        limits: by_name(&|name| spec.limit(name)),
    };
    let containers = spec.containers.iter().chain(&spec.init_containers);
    let containers =
        containers.map(|one| ("Container", format!("its container {}", one.name), &one.resources));
    let claims = candidate.new_claims.iter().map(|claim| {
        let subject = format!("its claim {}", claim.metadata.name);
        ("PersistentVolumeClaim", subject, &claim.spec.resources)
    });
    let subjects = [("Pod", "the pod".to_owned(), &whole)]
        .into_iter()
        .chain(containers)
        .chain(claims);
    for (kind, subject, demand) in subjects {
        for (range, item) in items(cluster, candidate.namespace(), kind) {
            if let Some(violation) = violation(item, demand) {
                let range = range.clone();
                return Some(Refusal::LimitRange {
                    range,
                    subject,
                    violation,
                });
            }
        }
    }
    None
}

fn violation(item: &LimitRangeItem, demand: &Demand) -> Option<String> {
    let is_claim = item.r#type == "PersistentVolumeClaim";
    let request = |name: &Str| demand.requests.get(name).copied();
    let limits = if is_claim {
        &demand.requests
    } else {
        &demand.limits
    };
    let limit = |name: &Str| limits.get(name).copied();
    for (name, least) in item.min.iter() {
        match request(name) {
            None => return Some(format!("it must request at least {least} of {name}")),
            Some(request) if request < *least => {
                return Some(format!(
                    "it requests {request} of {name}, and the minimum is {least}"
                ));
            }
            Some(_) => {}
        }
    }
    for (name, most) in item.max.iter() {
        match limit(name).map(|limit| limit.max(request(name).unwrap_or_default())) {
            None => return Some(format!("it must have a limit of at most {most} of {name}")),
            Some(asked) if asked > *most => {
                return Some(format!(
                    "it asks for {asked} of {name}, and the maximum is {most}"
                ));
            }
            Some(_) => {}
        }
    }
    for (name, ratio) in item.max_limit_request_ratio.iter() {
        if request(name)
            .zip(limit(name))
            .is_none_or(|(request, limit)| limit > request.times(*ratio))
        {
            return Some(format!(
                "its {name} limit must be set, and at most {} times its request",
                ratio.decimal()
            ));
        }
    }
    let defaults = item.default.or(&item.max);
    defaults.iter().find_map(|(name, _)| {
        let (request, limit) = request(name)
            .zip(limit(name))
            .filter(|(request, limit)| request > limit)?;
        Some(format!(
            "it requests {request} of {name}, above the default limit of {limit}"
        ))
    })
}
