//! What speaks against taking a running pod off its node.

use zonewise_model::{Addition, Kind, Owner, Pod};
use zonewise_simulator::admission::budgets::Standing;
use zonewise_simulator::controllers::{self, Replaces};
use zonewise_simulator::state::{PodId, State};
use zonewise_simulator::words;

const MOST_NAMES: usize = 3;

#[derive(Clone, PartialEq)]
pub enum Objection {
    Budget(String),
    SeveralBudgets(Vec<String>),
    /// The annotation by which the pod asks to be left alone.
    Protected(&'static str),
    Job,
    NoController,
    /// A controller that is not modelled, by kind and name.
    UnknownController(String),
    /// An earlier pod of its OrderedReady StatefulSet, which is not ready.
    WaitsFor(String),
    LastReadyPod(Owner),
    SiblingsNotRead(Owner),
    BudgetsRefused,
    OldSnapshot,
    /// A dump with no budget may well be of a cluster with none.
    BudgetsNotInDump,
    LocalData,
}

/// What an objection does to a cure, the least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// The cure names it.
    Warning,
    /// The cure cannot be shown to be safe, and gets no command.
    Unknown,
    /// The cure comes after all harmless ones, and gets no command.
    LastResort,
    /// The cure is not offered.
    Forbidden,
}

impl Objection {
    pub fn weight(&self) -> Weight {
        match self {
            Self::Budget(_) | Self::SeveralBudgets(_) | Self::Protected(_) => Weight::Forbidden,
            Self::Job
            | Self::NoController
            | Self::UnknownController(_)
            | Self::WaitsFor(_)
            | Self::LastReadyPod(_) => Weight::LastResort,
            Self::SiblingsNotRead(_) | Self::BudgetsRefused | Self::OldSnapshot => Weight::Unknown,
            Self::BudgetsNotInDump | Self::LocalData => Weight::Warning,
        }
    }

    fn clause(&self, pods: &str) -> String {
        match self {
            Self::Budget(budget) => format!("the budget {budget} does not let {pods} go"),
            Self::SeveralBudgets(budgets) => words::overlapping_budgets(budgets, pods),
            Self::Protected(annotation) => format!("the annotation {annotation} protects {pods}"),
            Self::Job => format!("ending {pods} loses work, and can fail the Job"),
            Self::NoController => format!("no controller would replace {pods}"),
            Self::UnknownController(controller) => format!("the {controller} may not replace {pods}"),
            Self::WaitsFor(earlier) => format!("nothing replaces {pods} until {earlier} is ready"),
            Self::LastReadyPod(owner) => format!("that ends the last ready pod of {owner}"),
            Self::SiblingsNotRead(owner) => format!("whether {owner} has another ready pod was not read"),
            Self::BudgetsRefused => {
                format!("you may not list the disruption budgets that could cover {pods}")
            }
            Self::OldSnapshot => "this old snapshot does not show which pods may be evicted".into(),
            Self::BudgetsNotInDump => format!("no disruption budgets were read, and one could cover {pods}"),
            Self::LocalData => format!("the data in emptyDir and ephemeral volumes goes with {pods}"),
        }
    }
}

/// The objections to ending some pods, each with the pods that it is about.
#[derive(Default)]
pub struct Objections(Vec<(Objection, Vec<PodId>)>);

impl Objections {
    /// Each pod is judged with those before it gone, so that they count together.
    pub fn to_ending(state: &mut State<'_>, pods: &[PodId]) -> Self {
        state.trial(|state| {
            let mut all = Self::default();
            for pod in pods {
                for objection in objections(state, *pod) {
                    match all.0.iter_mut().find(|(known, _)| *known == objection) {
                        Some((_, pods)) => pods.push(*pod),
                        None => all.0.push((objection, vec![*pod])),
                    }
                }
                state.evict(*pod);
            }
            all
        })
    }

    pub fn only(mut self, matters: impl Fn(&Objection) -> bool) -> Self {
        self.0.retain(|(objection, _)| matters(objection));
        self
    }

    pub fn weight(&self) -> Option<Weight> {
        self.0.iter().map(|(objection, _)| objection.weight()).max()
    }

    /// The weightiest, as one clause. The others are beside the point.
    pub fn clause(&self, state: &State<'_>) -> String {
        let weightiest = self
            .0
            .iter()
            .filter(|(objection, _)| Some(objection.weight()) == self.weight());
        let clauses: Vec<String> = weightiest
            .map(|(objection, pods)| {
                objection.clause(&words::pod_names(state, pods.iter().copied(), MOST_NAMES))
            })
            .collect();
        clauses.join("; ")
    }
}

fn objections(state: &State<'_>, id: PodId) -> Vec<Objection> {
    let pod = state.pod(id);
    if pod.metadata.is_terminating() {
        return Vec::new();
    }
    let has_local_data = pod.spec.volumes.iter().any(|volume| volume.ends_with_pod());
    [
        pod.protection().map(Objection::Protected),
        of_budgets(state, pod),
        of_controller(state, id),
        state
            .cluster
            .predates(Addition::EvictionRules)
            .then_some(Objection::OldSnapshot),
        has_local_data.then_some(Objection::LocalData),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn of_budgets(state: &State<'_>, pod: &Pod) -> Option<Objection> {
    // The eviction API asks no budget about a pod that has not started.
    if pod.is_starting {
        return None;
    }
    let (cluster, kind) = (state.cluster, Kind::PodDisruptionBudget);
    let is_out_of_sight = cluster
        .only_namespace_of(kind)
        .is_some_and(|listed| *listed != pod.metadata.namespace);
    let budgets: Vec<_> = cluster.budgets_of(pod).map(|(_, budget)| budget).collect();
    match budgets[..] {
        [] if cluster.was_refused(kind) || is_out_of_sight => Some(Objection::BudgetsRefused),
        [] => (!cluster.has_read(kind)).then_some(Objection::BudgetsNotInDump),
        [budget] => (!Standing::of(state, budget).lets_go(&budget.spec, pod.is_ready()))
            .then(|| Objection::Budget(budget.metadata.path())),
        _ => Some(Objection::SeveralBudgets(
            budgets.iter().map(|budget| budget.metadata.path()).collect(),
        )),
    }
}

fn of_controller(state: &State<'_>, id: PodId) -> Option<Objection> {
    let pod = state.pod(id);
    let Some(owner) = Owner::of(state.cluster, pod) else {
        return Some(
            pod.metadata
                .controller()
                .map_or(Objection::NoController, |controller| {
                    Objection::UnknownController(format!("{} {}", controller.kind, controller.name))
                }),
        );
    };
    let (controller, workload) = (controllers::of(owner.kind), owner.workload(state.cluster));
    if controller.runs_to_completion() {
        return Some(Objection::Job);
    }
    let mut siblings = state.real_pods_of(&owner).map(|sibling| state.pod(sibling));
    if controller.replaces(workload) == (Replaces::WhenGone { in_order: true })
        && let Some(earlier) =
            siblings.find(|sibling| !sibling.is_ready() && sibling.ordinal() < pod.ordinal())
    {
        return Some(Objection::WaitsFor(earlier.metadata.path()));
    }
    let serves_too = |other| other != id && state.is_serving(other);
    if !pod.is_ready() || state.real_pods_of(&owner).any(serves_too) {
        None
    } else if state.partly_read.is_clear() {
        Some(Objection::LastReadyPod(owner))
    } else {
        Some(Objection::SiblingsNotRead(owner))
    }
}
