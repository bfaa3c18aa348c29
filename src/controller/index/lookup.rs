//! One node's question to EC2, and what each account has replied.

use std::time::{Duration, Instant};

use zonewise_model::Str;
use zonewise_topology::labelling::Query;

/// EC2 is eventually consistent, so an account that found nothing is asked again, with backoff.
const FIRST_REPEAT: Duration = Duration::from_secs(1);
const SLOWEST_REPEAT: Duration = Duration::from_secs(300);

/// Where one account says that an instance is.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub account: usize,
    pub zone_name: Str,
    pub zone_id: Option<Str>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Matches(Vec<Placement>),
    Denied,
}

/// What the replies add up to.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Pending,
    /// Pending, and an account that has yet to reply is failing.
    Stalled,
    Found(Placement),
    NotFound,
    Ambiguous,
    /// An account that might own the instance does not allow the call.
    Denied,
}

#[derive(Debug)]
pub struct Lookup {
    pub uid: Str,
    pub query: Query,
    /// The zone that the node claims, which decides whom it is asked about with during a disruption.
    pub claimed_zone: Option<Str>,
    /// Nodes that lack labels are asked about first.
    pub labels_held: usize,
    answer: Answer,
    /// By account. Empty once the instance is found.
    questions: Vec<Question>,
}

#[derive(Clone, Debug)]
struct Question {
    reply: Option<Reply>,
    due: Option<Instant>,
    repeat_after: Duration,
    /// A call that named only this instance has failed, so it may be in a disrupted zone.
    is_suspect: bool,
}

impl Lookup {
    pub fn new(uid: Str, query: Query, accounts: usize, now: Instant) -> Self {
        let question = Question {
            reply: None,
            due: Some(now),
            repeat_after: FIRST_REPEAT,
            is_suspect: false,
        };
        Self {
            uid,
            query,
            claimed_zone: None,
            labels_held: 0,
            answer: Answer::Pending,
            questions: vec![question; accounts],
        }
    }

    pub fn answer(&self) -> &Answer {
        &self.answer
    }

    pub fn is_found(&self) -> bool {
        matches!(self.answer, Answer::Found(_))
    }

    pub fn is_answered(&self) -> bool {
        !matches!(self.answer, Answer::Pending | Answer::Stalled)
    }

    /// When to ask `account`, if at all. Most nodes are in the first, so the others hear only of the rest.
    pub fn due(&self, account: usize) -> Option<Instant> {
        let first_has_had_its_turn =
            self.questions.first()?.reply.is_some() || self.answer == Answer::Stalled;
        self.questions[account]
            .due
            .filter(|_| account == 0 || first_has_had_its_turn)
    }

    pub fn is_denied_by(&self, account: usize) -> bool {
        self.questions
            .get(account)
            .is_some_and(|question| question.reply == Some(Reply::Denied))
    }

    pub fn is_suspect_in(&self, account: usize) -> bool {
        self.questions
            .get(account)
            .is_some_and(|question| question.is_suspect)
    }

    pub fn suspect(&mut self, account: usize, now: Instant) {
        if let Some(question) = self.questions.get_mut(account) {
            question.is_suspect = true;
        }
        self.ask_again(account, now);
    }

    /// Has `account` asked again, behind the nodes that have waited longer. Its last reply stands till then.
    pub fn ask_again(&mut self, account: usize, now: Instant) {
        if let Some(question) = self.questions.get_mut(account) {
            question.due = Some(now);
        }
    }

    /// Notes that calls to `account` fail. Says whether the answer changed, as the next two do.
    pub fn stall(&mut self, account: usize) -> bool {
        let waits_for_it = self.answer == Answer::Pending && self.questions[account].reply.is_none();
        if waits_for_it {
            self.answer = Answer::Stalled;
        }
        waits_for_it
    }

    pub fn forget_denial(&mut self, account: usize, now: Instant) -> bool {
        self.questions[account].reply = None;
        self.ask_again(account, now);
        self.conclude()
    }

    pub fn record(&mut self, account: usize, reply: Reply, now: Instant) -> bool {
        let Some(question) = self.questions.get_mut(account) else {
            return false;
        };
        question.due = (reply != Reply::Denied).then(|| now + question.repeat_after);
        question.repeat_after = (2 * question.repeat_after).min(SLOWEST_REPEAT);
        question.reply = Some(reply);
        question.is_suspect = false;
        self.conclude()
    }

    fn conclude(&mut self) -> bool {
        let replies = || self.questions.iter().map(|question| question.reply.as_ref());
        let mut matches = Vec::new();
        for reply in replies() {
            if let Some(Reply::Matches(placements)) = reply {
                matches.extend(placements);
            }
        }
        let is_open = replies().any(|reply| reply.is_none());
        let answer = match (&self.query, &matches[..]) {
            (Query::Instance(_), [placement, ..]) => Answer::Found((*placement).clone()),
            // Address ranges overlap between VPCs, so every account has to reply first.
            _ if is_open && self.answer == Answer::Stalled => Answer::Stalled,
            _ if is_open => Answer::Pending,
            _ if replies().any(|reply| reply == Some(&Reply::Denied)) => Answer::Denied,
            (_, []) => Answer::NotFound,
            (_, [placement]) => Answer::Found((*placement).clone()),
            _ => Answer::Ambiguous,
        };
        let has_changed = answer != self.answer;
        self.answer = answer;
        if self.is_found() {
            self.questions = Vec::new();
        }
        has_changed
    }
}
