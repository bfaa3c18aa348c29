//! One node's question to EC2, on its way through the accounts.

use std::time::Duration;

use tokio::time::Instant;
use zonewise_topology::Str;
use zonewise_topology::labelling::Query;

/// Where one account says that an instance is.
#[derive(Clone, PartialEq)]
pub struct Sighting {
    pub account: usize,
    pub zone_name: Str,
    pub zone_id: Option<Str>,
}

/// What one account said.
#[derive(Clone, PartialEq)]
pub enum Reply {
    Matches(Vec<Sighting>),
    Refused,
}

/// What the replies add up to.
#[derive(Clone, PartialEq)]
pub enum Answer {
    Found(Sighting),
    NotFound,
    Ambiguous,
    /// An account that might own the instance does not allow the question.
    Refused,
}

pub struct Lookup {
    pub query: Query,
    pub answer: Option<Answer>,
    /// By account, for the present round.
    replies: Vec<Option<Reply>>,
    not_before: Instant,
    pause: Duration,
}

impl Lookup {
    pub fn new(query: Query, accounts: usize) -> Self {
        Self {
            query,
            answer: None,
            replies: vec![None; accounts],
            not_before: Instant::now(),
            pause: Duration::ZERO,
        }
    }

    pub fn is_found(&self) -> bool {
        matches!(self.answer, Some(Answer::Found(_)))
    }

    /// When to ask `account`, if at all. Most nodes are in the first, so the others hear only of the rest.
    pub fn due_for(&self, account: usize) -> Option<Instant> {
        let is_its_turn = account == 0 || self.replies[0].is_some();
        (!self.is_found() && self.replies[account].is_none() && is_its_turn).then_some(self.not_before)
    }

    /// Forgets that `account` refused, so that it is asked again. Says whether it had.
    pub fn reopen(&mut self, account: usize) -> bool {
        !self.is_found() && self.replies[account].take_if(|reply| *reply == Reply::Refused).is_some()
    }

    /// Says whether the answer changed.
    pub fn record(&mut self, account: usize, reply: Reply) -> bool {
        self.replies[account] = Some(reply);
        let Some(answer) = self.conclude() else { return false };
        // EC2 is eventually consistent, so an account that found nothing is asked again, ever more rarely.
        if self.replies.iter().any(|reply| *reply != Some(Reply::Refused)) {
            self.pause = (self.pause * 2).clamp(Duration::from_secs(1), Duration::from_secs(300));
            self.not_before = Instant::now() + self.pause;
            self.replies.fill(None);
        }
        self.answer.replace(answer.clone()) != Some(answer)
    }

    fn conclude(&self) -> Option<Answer> {
        let matches = self.replies.iter().flat_map(|reply| match reply {
            Some(Reply::Matches(sightings)) => &sightings[..],
            _ => &[],
        });
        Some(match (&self.query, &matches.collect::<Vec<_>>()[..]) {
            (Query::Instance(_), [sighting, ..]) => Answer::Found((*sighting).clone()),
            // Address ranges overlap between VPCs, so every account has to reply first.
            _ if self.replies.contains(&None) => return None,
            _ if self.replies.contains(&Some(Reply::Refused)) => Answer::Refused,
            (_, []) => Answer::NotFound,
            (_, [sighting]) => Answer::Found((*sighting).clone()),
            _ => Answer::Ambiguous,
        })
    }
}
