//! What might help a workload that ends short, or that stops a drain.

use zonewise_model::Pod;
use zonewise_simulator::admission::webhooks;
use zonewise_simulator::autoscalers::fleet::Hindrance;
use zonewise_simulator::autoscalers::karpenter;
use zonewise_simulator::filters::Findings;
use zonewise_simulator::goal::Goal;
use zonewise_simulator::scenario::{Blocker, Essential, Event, MemberId, Run, SetId};
use zonewise_simulator::state::State;

use super::blockers::Blocked;
use super::causes;
use crate::cures::{self, Advisor, CureSearch, Proposal, budgets, workloads};
use crate::{Change, Cure};

pub struct Remedies {
    pub set: SetId,
    /// How many pods it lacks. A drain that it stops counts as one more.
    pub missing: usize,
    pub stops_drain: bool,
    pub proposals: Vec<Proposal>,
    /// What cannot be tried on the copy.
    pub untried: Vec<Cure>,
    /// The pod that changes to claims and quotas are about.
    pub goal: Option<Goal>,
}

impl Remedies {
    pub fn propose(
        state: &mut State<'_>,
        run: &Run<'_>,
        advisor: &Advisor<'_>,
        set: SetId,
        blocked: Option<&Blocked>,
    ) -> Self {
        let stops_drain = blocked.is_some();
        let missing = run.shortfall(set) + usize::from(stops_drain);
        let mut remedies = Self {
            set,
            missing,
            stops_drain,
            proposals: Vec::new(),
            untried: Vec::new(),
            goal: None,
        };
        if run.shortfall(set) > 0 || stops_drain {
            remedies.for_node(state, run, advisor);
            remedies.for_the_rest(state, run);
        }
        if let Some(tied) = blocked.filter(|blocked| blocked.blocker == Blocker::TiedToNode) {
            remedies.untie(state, run, advisor, tied.members[0]);
        }
        if let Some(blocked) = blocked {
            remedies.for_blocker(
                state,
                run,
                &blocked.blocker,
                state.pod(run.pod(blocked.members[0])),
            );
        }
        remedies
    }

    /// The changes that get the set's first stuck pod a node.
    fn for_node(&mut self, state: &mut State<'_>, run: &Run<'_>, advisor: &Advisor<'_>) {
        let Some((goal, stuck)) = causes::stuck(state, run, self.set) else {
            return;
        };
        let search = CureSearch {
            goal: &goal,
            advisor,
            is_hypothetical: true,
        };
        let pools = karpenter::judge_and_compare(state, &stuck.candidate);
        let findings = Findings::new(state, &stuck.candidate);
        self.proposals = search.propose(state, &stuck, &findings, &pools, goal.count());
        match causes::no_new_node(state, run, &stuck.candidate) {
            Some(Hindrance::PoolFull(pool)) => self.proposals.extend(cures::raise_limits(state, &pool)),
            Some(Hindrance::GroupFull(group, most)) => {
                self.untried.push(Cure::unproven(format!(
                    "raise the maximum size of the node group {group} above {most}"
                )));
            }
            _ => {}
        }
        self.goal = Some(goal);
    }

    /// The edits that would get the pod another node, had it left its own.
    fn untie(&mut self, state: &mut State<'_>, run: &Run<'_>, advisor: &Advisor<'_>, member: MemberId) {
        state.trial(|state| {
            let mut later = run.clone();
            later.play(state, &[Event::Delete(member), Event::Retry(self.set)]);
            self.for_node(state, &later, advisor);
        });
        self.proposals
            .retain(|proposal| proposal.changes().all(Change::is_made_ahead));
    }

    fn for_the_rest(&mut self, state: &State<'_>, run: &Run<'_>) {
        let set = run.set(self.set);
        if let Some(Essential::Webhook(name)) =
            causes::hindrance(state, run, self.set).map(|dependency| &dependency.on)
        {
            self.for_webhook(state, name);
        }
        if let Some(retries) = set.retries.filter(|_| run.has_failed(self.set)) {
            self.proposals.extend(
                retries
                    .backoff_limit
                    .map(|limit| workloads::allow_retries(state, set, limit)),
            );
            self.untried.push(Cure::unproven(
                "let the Job finish first, or have its podFailurePolicy ignore DisruptionTarget",
            ));
        }
        if causes::held_volume(state, run, self.set).is_some() {
            self.proposals
                .extend(set.rolling_update.map(|_| workloads::recreate(state, set)));
            let own = "give each pod a volume of its own with a StatefulSet, use a ReadWriteMany volume, or run one replica";
            self.untried.extend((set.wanted > 1).then(|| Cure::unproven(own)));
        }
    }

    fn for_webhook(&mut self, state: &State<'_>, name: &str) {
        if let Some(hook) = webhooks::all(state).find(|hook| hook.webhook.name == name) {
            self.proposals
                .push(vec![cures::webhooks::exempt_own_namespace(hook)].into());
            self.untried.push(cures::webhooks::fail_open(hook));
        }
    }

    /// `pod` is one of those that stay.
    fn for_blocker(&mut self, state: &State<'_>, run: &Run<'_>, blocker: &Blocker, pod: &Pod) {
        let (set, all) = (run.set(self.set), &state.cluster.budgets);
        if set.is_job() {
            self.proposals.push(workloads::await_job());
        }
        match blocker {
            Blocker::Budget {
                budget,
                standing,
                is_pod_ready,
            } => {
                self.proposals
                    .extend(budgets::ways_past(&all[*budget], *standing, *is_pod_ready));
                self.proposals.extend(
                    run.spare(self.set)
                        .map(|_| vec![workloads::add_replica(state, set)].into()),
                );
            }
            Blocker::SeveralBudgets(several) => self.proposals.extend(budgets::keep_one(&Vec::from_iter(
                several.iter().map(|one| &all[*one]),
            ))),
            Blocker::Primary { budget, instances } => {
                self.proposals
                    .push(budgets::disable_for_database(&all[*budget], &set.metadata));
                self.untried.push(Cure::unproven(match instances {
                    1 => format!(
                        "set instances: 2 in the Cluster {}, so that the operator can switch over",
                        set.metadata.path()
                    ),
                    _ => "get every instance ready, and one of them onto a node that stays".to_owned(),
                }));
            }
            Blocker::NoController => self.proposals.push(workloads::delete_bare_pod(pod)),
            Blocker::ComesBack if set.node_name.is_empty() => {
                self.proposals.push(workloads::heed_cordons(state, set, pod))
            }
            Blocker::ComesBack => self
                .untried
                .push(Cure::unproven("take nodeName out of its template")),
            Blocker::Webhook(name) => self.for_webhook(state, name),
            Blocker::DeadNode => self.untried.push(Cure::unproven(
                "make sure that the instance is stopped, and delete its Node",
            )),
            Blocker::DoNotDisrupt => {
                self.proposals.push(workloads::allow_disruption(pod));
                self.untried.push(Cure::unproven(
                    "set terminationGracePeriod in the NodePool, for the nodes that it launches from now on",
                ));
            }
            Blocker::TiedToNode if self.proposals.is_empty() => self
                .untried
                .push(Cure::unproven("move its data, and then delete the node")),
            Blocker::TiedToNode | Blocker::AddedBudget => {}
        }
    }
}
