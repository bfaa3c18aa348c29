//! What the Cluster Autoscaler's status shows. It has no labels or zones, so it cannot say which group a pod needs.

use zonewise_model::{Cluster, NodeGroup};

const MOST_SHOWN: usize = 5;

pub fn notes(cluster: &Cluster) -> Vec<String> {
    match cluster.node_groups() {
        None => Vec::new(),
        Some(Err(_)) => vec!["the Cluster Autoscaler's status could not be read".into()],
        Some(Ok(mut groups)) => {
            groups.sort_by_key(|group| group.scale_up.status != "Backoff");
            let mut notes: Vec<String> = groups.iter().filter_map(describe).collect();
            if notes.len() > MOST_SHOWN {
                let rest = notes.split_off(MOST_SHOWN).len();
                notes.push(format!(
                    "the Cluster Autoscaler's status has more to say, on {rest} of its groups"
                ));
            }
            notes
        }
    }
}

fn describe(group: &NodeGroup) -> Option<String> {
    let backoff = &group.scale_up.backoff_info;
    let why = [&backoff.error_code, &backoff.error_message]
        .map(|part| part.trim())
        .join(": ");
    let state = match (group.scale_up.status.as_str(), group.health.max_size) {
        ("Backoff", _) if why == ": " => "is in backoff after a failed scale-up".to_owned(),
        ("Backoff", _) => format!("is in backoff ({})", why.trim_matches([':', ' '])),
        ("InProgress", _) => "is scaling up".into(),
        (_, Some(most)) if group.health.cloud_provider_target >= most => {
            format!("is at its maximum size of {most}")
        }
        _ if group.health.status == "Unhealthy" => "is unhealthy, so it is not scaled up".into(),
        _ => return None,
    };
    Some(format!("the Cluster Autoscaler's group {} {state}", group.name))
}
