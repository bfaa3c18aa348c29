//! The report of `zonewise explain`. Verdicts are worked out as they are printed, so few are held at once.

mod draw;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use zonewise_diagnosis::{Answer, Detail, Evidence, Explainer, Subject, Verdict, ZoneOutage};
use zonewise_model::Str;
use zonewise_nomad as nomad;
use zonewise_nomad::TaskGroup;

/// How many verdicts are kept for pods that are yet to be printed.
const MOST_KEPT: usize = 64;

#[derive(Default)]
pub struct Explained<'c> {
    /// Each subject, by the position of its group and its own position there.
    subjects: Vec<(usize, usize)>,
    groups: Vec<Group<'c>>,
    /// What to say where there is nothing to explain.
    pub if_none: String,
    outages: Vec<ZoneOutage>,
    /// What is wrong beyond the pods that were asked about.
    pub remarks: Vec<String>,
    pub all_reasons: bool,
}

/// Subjects that get one verdict.
struct Group<'c> {
    members: Vec<Member<'c>>,
    answer: Answer,
    terms: Terms,
    judge: Box<dyn Fn(Detail) -> Verdict + 'c>,
}

/// A pod, a workload or a task group.
struct Member<'c> {
    title: String,
    /// Only for a bound pod.
    node: Option<&'c Str>,
}

/// An orchestrator's own words.
#[derive(Clone, Copy)]
struct Terms {
    pod: &'static str,
    replica: &'static str,
}

const KUBERNETES: Terms = Terms {
    pod: "pod",
    replica: "replica",
};
const NOMAD: Terms = Terms {
    pod: "allocation",
    replica: "allocation",
};

impl<'c> Explained<'c> {
    pub fn add_pods(&mut self, explainer: Explainer<'c>, subjects: Vec<Subject<'c>>) {
        self.outages = explainer.outages();
        let explainer = Rc::new(RefCell::new(explainer));
        let mut positions = HashMap::new();
        for subject in subjects {
            let position = match explainer.borrow().likeness(subject) {
                Some(likeness) => *positions.entry(likeness).or_insert(self.groups.len()),
                None => self.groups.len(),
            };
            if position == self.groups.len() {
                let answer = explainer.borrow_mut().answer(subject);
                let explainer = explainer.clone();
                let judge = Box::new(move |detail| explainer.borrow_mut().explain(subject, detail));
                self.groups.push(Group {
                    members: Vec::new(),
                    answer,
                    terms: KUBERNETES,
                    judge,
                });
            }
            self.add_member(
                position,
                Member {
                    title: subject.title(),
                    node: subject.node(),
                },
            );
        }
    }

    pub fn add_task_groups(&mut self, explainer: &'c nomad::Explainer<'c>, groups: Vec<TaskGroup<'c>>) {
        for group in groups {
            let judge = Box::new(move |detail| explainer.explain(group, detail));
            self.groups.push(Group {
                members: Vec::new(),
                answer: explainer.answer(group),
                terms: NOMAD,
                judge,
            });
            self.add_member(
                self.groups.len() - 1,
                Member {
                    title: group.title(),
                    node: None,
                },
            );
        }
    }

    fn add_member(&mut self, group: usize, member: Member<'c>) {
        self.subjects.push((group, self.groups[group].members.len()));
        self.groups[group].members.push(member);
    }

    pub fn all_pass(&self) -> bool {
        self.count(Answer::Pass) == self.subjects.len()
    }

    fn count(&self, answer: Answer) -> usize {
        self.groups
            .iter()
            .filter(|group| group.answer == answer)
            .map(|group| group.members.len())
            .sum()
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let mut kept = HashMap::new();
        self.subjects.iter().map(move |&(position, member)| {
            let group = &self.groups[position];
            let verdict = kept
                .remove(&position)
                .unwrap_or_else(|| Rc::new(group.verdict(Detail::EveryReason)));
            if member + 1 < group.members.len() && kept.len() < MOST_KEPT {
                kept.insert(position, verdict.clone());
            }
            let Member { title, node } = &group.members[member];
            let [first, own] = [&group.members[0].title, title].map(|pod| format!("Pod/{pod}"));
            let mut evidence = verdict.evidence.clone();
            for one in evidence.iter_mut().filter(|one| one.object == first) {
                one.object.clone_from(&own);
            }
            Entry {
                pod: title,
                node: *node,
                verdict,
                evidence,
            }
        })
    }
}

impl Group<'_> {
    fn verdict(&self, detail: Detail) -> Verdict {
        (self.judge)(detail)
    }
}

#[derive(Serialize)]
struct Entry<'a> {
    pod: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<&'a Str>,
    #[serde(flatten)]
    verdict: Rc<Verdict>,
    evidence: Vec<Evidence>,
}

struct Entries<'a, 'c>(&'a Explained<'c>);

impl Serialize for Entries<'_, '_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.entries())
    }
}

impl Serialize for Explained<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut report = serializer.serialize_struct("Explained", 3)?;
        report.serialize_field("outages", &self.outages)?;
        report.serialize_field("pods", &Entries(self))?;
        report.serialize_field("remarks", &self.remarks)?;
        report.end()
    }
}
