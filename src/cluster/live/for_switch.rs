//! Reads what the controller's guard needs, in memory that does not grow with the cluster.

use anyhow::Result;
use tokio::sync::mpsc::{self, Receiver};
use zonewise_model::{Cluster, Coverage, Kind, Str, ZoneTable};
use zonewise_topology::switch::{self, Sieve, Stake};

use super::fetch::{Covered, Fetcher, PAGE_TIMEOUT};
use super::listing::{Batch, Item, List};

/// Enough for a hundred custom kinds in a few round trips.
const LISTS_AT_ONCE: usize = 24;

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// All that could block. Pods are read first, as they take longest, and the rest after them.
    Everything,
    /// The same, but of pods only these (namespace, name), which held the switch last time.
    WithPods(&'a [(Str, Str)]),
    /// Only the kinds that a switch harms at once (DaemonSets, NodePools, ...): a few quick lists, no pods, no discovery.
    HarmedAtOnce,
}

/// `switch::plan` on the result gives the guard's verdict. Nodes are left to the caller's survey.
pub async fn read(
    client: &kube::Client,
    table: &ZoneTable,
    request: &switch::Request,
    scope: Scope<'_>,
) -> Result<Cluster> {
    let (batches, received) = mpsc::channel(1);
    let fetcher = Fetcher {
        client: client.clone(),
        batches,
        lists_at_once: LISTS_AT_ONCE,
        pages_at_once: 1,
        page_timeout: PAGE_TIMEOUT,
        own_namespace: None,
    };
    let (covered, mut cluster) =
        tokio::try_join!(fetch(fetcher, scope), sift(Sieve::new(table, request), received))?;
    for part in covered {
        part.record_in(&mut cluster);
    }
    // What was not asked for cannot change this verdict, so its absence is no gap.
    for kind in switch::kinds(Stake::Warns).chain([Kind::Node]) {
        cluster.coverage.entry(kind).or_insert(Coverage::All);
    }
    Ok(cluster)
}

async fn fetch(fetcher: Fetcher, scope: Scope<'_>) -> Result<Vec<Covered>> {
    let but_pods = switch::kinds(Stake::Blocks).filter(|kind| *kind != Kind::Pod);
    let mut lists: Vec<List> = but_pods.map(List::all).collect();
    let mut covered = Vec::new();
    match scope {
        Scope::HarmedAtOnce => {
            let lists = switch::kinds(Stake::HarmedAtOnce).map(List::all).collect();
            return fetcher.lists(lists).await;
        }
        Scope::Everything => covered = fetcher.lists(vec![List::all(Kind::Pod)]).await?,
        Scope::WithPods(pods) => {
            lists.extend(
                pods.iter()
                    .map(|(namespace, name)| List::one_pod(namespace, name)),
            );
        }
    }
    let (built_in, custom) = tokio::try_join!(fetcher.lists(lists), fetcher.custom_resources())?;
    covered.extend(built_in.into_iter().chain(custom));
    Ok(covered)
}

/// Decodes on this thread: glibc would give each other one an arena, and keep it between checks.
async fn sift(mut sieve: Sieve, mut batches: Receiver<Batch>) -> Result<Cluster> {
    while let Some(batch) = batches.recv().await {
        for item in batch.decode() {
            match item? {
                Item::Known(object) => sieve.add(object),
                Item::Custom(object) => sieve.add_custom(object),
            }
        }
        // A batch takes well under a millisecond, so labelling never waits for a check.
        tokio::task::yield_now().await;
    }
    Ok(sieve.finish())
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::{Arc, Mutex};
    use std::time::Duration;

    use kube::client::Body;
    use serde_json::{Value, json};
    use zonewise_model::state::ControllerState;
    use zonewise_topology::labelling::Survey;
    use zonewise_topology::switch::{Request, Verdict};
    use zonewise_topology::{Style, Zone, keys};

    use super::*;

    const DAEMON_SETS: &str = "/apis/apps/v1/daemonsets";
    const WIDGETS: &str = "/apis/example.com/v1/widgets";

    /// A request's path, and how many replies had been sent before it came.
    type Asked = (String, usize);

    /// An API server with the older form of discovery, and a zone-pinned custom resource.
    fn reply(path: &str) -> (u16, Value) {
        let list = |items: Value| json!({"kind": "List", "items": items});
        let version = json!({"groupVersion": "example.com/v1", "version": "v1"});
        let widgets = json!({"name": "widgets", "kind": "Widget", "verbs": ["list", "create"]});
        match path {
            "/apis" => (
                200,
                json!({"groups": [{"name": "example.com", "versions": [version]}]}),
            ),
            "/apis/example.com/v1" => (200, json!({"resources": [widgets]})),
            "/apis/karpenter.sh" | "/apis/crd.k8s.amazonaws.com" => (404, json!({"code": 404})),
            WIDGETS => (
                200,
                list(json!([{"spec": {"nodeSelector": {keys::ZONE: "us-east-1a"}}}])),
            ),
            _ => (200, list(json!([]))),
        }
    }

    async fn check(scope: Scope<'_>, refused: Option<&'static str>) -> (Verdict, Vec<Asked>) {
        let log = Arc::new(Mutex::new((Vec::new(), 0)));
        let server_log = log.clone();
        let server = tower::service_fn(move |request: http::Request<Body>| {
            let log = server_log.clone();
            async move {
                let path = request.uri().path();
                let answered = log.lock().unwrap().1;
                log.lock().unwrap().0.push((path.to_owned(), answered));
                tokio::time::sleep(Duration::from_millis(200)).await;
                log.lock().unwrap().1 += 1;
                let (code, body) = if refused == Some(path) {
                    (403, json!({"code": 403}))
                } else {
                    reply(path)
                };
                let response = http::Response::builder()
                    .status(code)
                    .body(Body::from(body.to_string().into_bytes()));
                Ok::<_, Infallible>(response.unwrap())
            }
        });
        let known = ControllerState {
            zones: [Zone::new("us-east-1a", "use1-az6")].into_iter().collect(),
            style: None,
        };
        let request = Request {
            audit: true,
            ..Request::to(Style::Id)
        };
        let cluster = read(
            &kube::Client::new(server, "default"),
            &known.zones,
            &request,
            scope,
        )
        .await
        .unwrap();
        let verdict = switch::plan(&cluster, &Survey::new(&[], &known), &request).verdict;
        let asked = std::mem::take(&mut log.lock().unwrap().0);
        (verdict, asked)
    }

    #[tokio::test]
    async fn pods_come_first_and_the_other_kinds_side_by_side() {
        let (verdict, asked) = check(Scope::Everything, None).await;
        assert_eq!((verdict, asked[0].0.as_str()), (Verdict::Blocked, "/api/v1/pods"));
        let later = asked[1..]
            .iter()
            .filter(|(_, answered)| *answered != 1)
            .map(|(path, _)| path);
        assert_eq!(Vec::from_iter(later), ["/apis/example.com/v1", WIDGETS]);
    }

    #[tokio::test]
    async fn a_recheck_reads_only_the_given_pods() {
        let (verdict, asked) = check(Scope::WithPods(&[("shop".into(), "db".into())]), Some(WIDGETS)).await;
        let pods = asked
            .iter()
            .map(|(path, _)| path)
            .filter(|path| path.ends_with("/pods"));
        assert_eq!(Vec::from_iter(pods), ["/api/v1/namespaces/shop/pods"]);
        assert_eq!(verdict, Verdict::Incomplete);
    }

    #[tokio::test]
    async fn the_last_look_is_one_round_trip_and_only_a_refusal_is_a_gap() {
        let (verdict, asked) = check(Scope::HarmedAtOnce, None).await;
        assert_eq!((verdict, asked.len()), (Verdict::Safe, 3));
        assert!(asked.iter().all(|(_, answered)| *answered == 0), "{asked:?}");
        assert_eq!(
            check(Scope::HarmedAtOnce, Some(DAEMON_SETS)).await.0,
            Verdict::Incomplete
        );
    }
}
