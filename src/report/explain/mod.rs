//! The report of `zonewise explain`. Verdicts are worked out as they are printed, so few are held at once.

mod draw;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde::{Serialize, Serializer};
use zonewise_topology::Str;
use zonewise_topology::placement::{Detail, Explainer, Subject, Verdict};

/// How many verdicts are kept for pods that are yet to be printed.
const MOST_KEPT: usize = 64;

pub struct Explained<'c> {
    explainer: RefCell<Explainer<'c>>,
    /// Each with the position of its group.
    subjects: Vec<(Subject<'c>, usize)>,
    groups: Vec<Group<'c>>,
    /// Where pods were looked for, unless everywhere.
    pub namespace: Option<String>,
    /// Whether `-l` chose the pods.
    pub is_filtered: bool,
    pub all_reasons: bool,
}

/// Subjects that get one verdict.
struct Group<'c> {
    members: Vec<Subject<'c>>,
    is_stuck: bool,
}

impl<'c> Explained<'c> {
    pub fn new(mut explainer: Explainer<'c>, subjects: Vec<Subject<'c>>) -> Self {
        let mut groups: Vec<Group<'c>> = Vec::new();
        let mut positions = HashMap::new();
        let file = |subject| {
            let position = match explainer.likeness(subject) {
                Some(likeness) => *positions.entry(likeness).or_insert(groups.len()),
                None => groups.len(),
            };
            if position == groups.len() {
                groups.push(Group { members: Vec::new(), is_stuck: explainer.is_stuck(subject) });
            }
            groups[position].members.push(subject);
            (subject, position)
        };
        let subjects = subjects.into_iter().map(file).collect();
        Self {
            explainer: explainer.into(),
            subjects,
            groups,
            namespace: None,
            is_filtered: false,
            all_reasons: false,
        }
    }

    pub fn stuck(&self) -> usize {
        self.groups.iter().filter(|group| group.is_stuck).map(|group| group.members.len()).sum()
    }

    fn verdict(&self, group: &Group<'c>, detail: Detail) -> Verdict {
        self.explainer.borrow_mut().explain(group.members[0], detail)
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'c>> {
        let mut left: Vec<usize> = self.groups.iter().map(|group| group.members.len()).collect();
        let mut kept = HashMap::new();
        self.subjects.iter().map(move |(subject, group)| {
            let verdict = kept.remove(group);
            let verdict =
                verdict.unwrap_or_else(|| Rc::new(self.verdict(&self.groups[*group], Detail::EveryReason)));
            left[*group] -= 1;
            if left[*group] > 0 && kept.len() < MOST_KEPT {
                kept.insert(*group, verdict.clone());
            }
            Entry { pod: subject.title(), node: subject.node(), verdict }
        })
    }
}

#[derive(Serialize)]
struct Entry<'c> {
    pod: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<&'c Str>,
    #[serde(flatten)]
    verdict: Rc<Verdict>,
}

struct Entries<'a, 'c>(&'a Explained<'c>);

impl Serialize for Entries<'_, '_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.entries())
    }
}

impl Serialize for Explained<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([("pods", Entries(self))])
    }
}
