//! `explain` for people: the cause, the cures, and then the evidence.

use zonewise_diagnosis::{Answer, Detail, Gap, Reason, Replicas, Symptom, Verdict};
use zonewise_model::{ZoneTable, text};
use zonewise_simulator::autoscalers::karpenter::PoolVerdict;

use super::{Explained, Group, Member, Terms};
use crate::report::page::{Block, Entry, Html, Page, Room, Span, Tone};
use crate::report::{Report, gap_line, grid};

/// In a terminal, this many verdicts come with their cures, and this many in all with their cause.
const MOST_WITH_CURES: usize = 20;
const MOST_WITH_CAUSE: usize = 200;
/// With more verdicts than this, their grids would bury them.
const MOST_WITH_GRID: usize = 3;
const MOST_POOLS: usize = 5;
const MOST_QUOTES: usize = 3;

impl Report for Explained<'_> {
    const COMMAND: &'static str = "explain";
    const WRAPS: bool = true;

    fn draw(&self, page: &mut Page, zones: &ZoneTable) {
        if self.all_reasons {
            page.room = Room::Ample;
        }
        let mut groups: Vec<&Group<'_>> = self.groups.iter().collect();
        // In an outage, the many pods on dead nodes would bury those that find no other.
        groups.sort_by_key(|group| (group.answer, group.members[0].node.is_some()));
        for outage in &self.outages {
            page.conclusion(Tone::Bad, &outage.message);
        }
        self.total(page);
        match page.room {
            Room::Ample => self.in_full(page, &groups),
            Room::Tight => self.in_brief(page, &groups),
        }
        page.bullets("Also", &self.remarks);
        page.zones_for_reference(zones);
    }
}

impl<'c> Explained<'c> {
    fn total(&self, page: &mut Page) {
        let (stuck, all) = (self.count(Answer::Fail), self.subjects.len());
        match (self.groups.len(), self.count(Answer::Unknown)) {
            (0, _) => page.conclusion(Tone::Good, &self.if_none),
            (1, _) => {}
            (_, 0) => page.conclusion(
                if stuck > 0 { Tone::Bad } else { Tone::Good },
                format!("Stuck: {stuck} of {all}"),
            ),
            (_, unknown) => page.conclusion(
                if stuck > 0 { Tone::Bad } else { Tone::Warning },
                format!("Stuck: {stuck} of {all}. Unknown: {unknown}"),
            ),
        }
    }

    fn in_full(&self, page: &mut Page, groups: &[&Group<'c>]) {
        let top = page.blocks.len();
        let mut contents = Vec::new();
        for (anchor, group) in groups.iter().enumerate() {
            let verdict = group.verdict(Detail::EveryReason);
            let link = |member| {
                (
                    anchor,
                    headline(std::slice::from_ref(member), group.terms, &verdict),
                )
            };
            contents.extend(group.members.iter().map(link));
            page.blocks.push(Block::Html(Html::Anchor(anchor)));
            answer(page, group, &verdict);
            page.blocks.push(Block::Html(Html::Fold(Span::plain(
                "Every zone, and every reason",
            ))));
            grid::draw(page, &verdict.grid);
            page.rejections(&verdict.rejected);
            page.blocks.push(Block::Html(Html::EndOfFold));
        }
        if contents.len() > 1 {
            page.blocks.insert(top, Block::Html(Html::Contents(contents)));
        }
    }

    fn in_brief(&self, page: &mut Page, groups: &[&Group<'c>]) {
        let (with_cures, others) = groups.split_at(groups.len().min(MOST_WITH_CURES));
        let mut verdicts: Vec<Verdict> = with_cures
            .iter()
            .map(|group| group.verdict(Detail::Summary))
            .collect();
        let shared_gaps = take_shared_gaps(&mut verdicts);
        for (group, verdict) in with_cures.iter().zip(&verdicts) {
            answer(page, group, verdict);
            if groups.len() <= MOST_WITH_GRID && is_about_placement(verdict) {
                grid::draw(page, &verdict.grid);
            }
        }
        page.bullets("Not judged, for any that is stuck", &shared_gaps);
        let (with_cause, unshown) = others.split_at(others.len().min(MOST_WITH_CAUSE - MOST_WITH_CURES));
        if !others.is_empty() {
            page.heading("The others, in short. Name one to see what would help it.");
            let line =
                |group: &&Group<'c>| headline(&group.members, group.terms, &group.verdict(Detail::CauseOnly));
            page.blocks
                .push(Block::Bullets(with_cause.iter().map(line).collect()));
            page.overflow(
                unshown.iter().map(|group| group.members.len()).sum(),
                0,
                "to explain",
            );
        }
    }
}

/// What several stuck verdicts all leave open is said once.
fn take_shared_gaps(verdicts: &mut [Verdict]) -> Vec<String> {
    let mut stuck: Vec<&mut Verdict> = verdicts
        .iter_mut()
        .filter(|verdict| verdict.cause.is_some())
        .collect();
    let [first, _, ..] = &stuck[..] else {
        return Vec::new();
    };
    let mut shared = first.gaps.clone();
    shared.retain(|gap| stuck.iter().all(|verdict| verdict.gaps.contains(gap)));
    for verdict in &mut stuck {
        verdict.gaps.retain(|gap| !shared.contains(gap));
    }
    shared.into_iter().map(|gap| gap.message).collect()
}

fn answer(page: &mut Page, group: &Group<'_>, verdict: &Verdict) {
    page.blocks
        .push(Block::Conclusion(headline(&group.members, group.terms, verdict)));

    match &verdict.cause {
        Some(cause) => page.paragraphs(&cause.details),
        None => page.aside(page.nodes(&verdict.fits)),
    }
    for evidence in verdict
        .evidence
        .iter()
        .take(page.most(MOST_QUOTES))
        .filter(|_| verdict.cause.is_some())
    {
        let line = evidence.short_line();
        if !verdict
            .cause
            .iter()
            .any(|cause| cause.message().contains(&*evidence.message) && !evidence.message.is_empty())
        {
            page.blocks.push(Block::Text(Span::new(
                Tone::Warning,
                format!("{} says: \"{line}\"", evidence.object),
            )));
        }
    }
    if group.members.len() > 1 {
        page.aside(format!(
            "Like it: {}",
            text::list(
                group.members[1..].iter().map(|member| &member.title),
                page.most(3)
            )
        ));
    }
    if !verdict.cures.is_empty() {
        page.heading(if verdict.cures.len() == 1 {
            "What would help"
        } else {
            "What would help (any one of these)"
        });
        page.cures(&verdict.cures);
        if verdict.cures.iter().any(|cure| !cure.is_proven) {
            page.aside(
                "Not proven: it rests on the evidence, and was not tried on zonewise's copy of the cluster.",
            );
        }
    }
    pools(page, verdict);
    page.bullets("Note", &verdict.notes);
    // Accepting a gap does not help what is stuck.
    let line = |gap: &Gap| {
        if verdict.verdict == Answer::Unknown {
            gap_line(gap)
        } else {
            gap.message.clone()
        }
    };
    let is_explained = verdict
        .cause
        .iter()
        .any(|cause| matches!(cause.reason, Reason::Constraints { .. }));
    let matters = |gap: &&Gap| match gap.is_about_evidence() {
        true => gap.withholds || !is_explained,
        false => is_about_placement(verdict),
    };
    page.bullets("Not judged", verdict.gaps.iter().filter(matters).map(line));
}

/// If not, the nodes that another pod could have are beside the point.
fn is_about_placement(verdict: &Verdict) -> bool {
    verdict.cause.as_ref().is_none_or(|cause| match &cause.reason {
        Reason::Observed(symptom) => *symptom == Symptom::SchedulerRefused,
        Reason::Refused(_) | Reason::ReplicaFailure => false,
        _ => true,
    })
}

fn pools(page: &mut Page, verdict: &Verdict) {
    let mut pools: Vec<&PoolVerdict> = verdict.pools.iter().filter(|_| verdict.cause.is_some()).collect();
    pools.sort_by_key(|pool| (pool.rejected.len(), pool.warning.is_some()));
    // The cause has the nearest pool's first reason.
    let is_told = pools.first().is_some_and(|nearest| nearest.rejected.len() <= 1);
    pools.drain(..usize::from(is_told));
    if pools.is_empty() {
        return;
    }
    page.heading(if is_told {
        "Karpenter's other pools"
    } else {
        "Karpenter's pools"
    });
    for pool in pools.iter().take(page.most(MOST_POOLS)) {
        let title = Span::new(
            if pool.may_launch { Tone::Good } else { Tone::Bad },
            pool.outcome(),
        );
        let reasons = pool
            .rejected
            .iter()
            .map(|rejection| (rejection.rule.into(), Span::plain(&rejection.message)));
        let warning = pool
            .warning
            .iter()
            .map(|warning| ("but", Span::new(Tone::Warning, warning)));
        let details = reasons.chain(warning).collect();
        page.blocks.push(Block::Entry(Entry {
            is_folded: false,
            tag: Span::plain(&pool.pool),
            title,
            details,
            command: None,
        }));
    }
    page.overflow(pools.len(), page.most(MOST_POOLS), "pools");
}

fn headline(members: &[Member<'_>], Terms { pod, replica }: Terms, verdict: &Verdict) -> Span {
    let mut who = members[0].title.clone();
    if members.len() > 1 {
        who += &format!(" (and {} like it)", members.len() - 1);
    }
    let nodes = format!(
        "{} of {}",
        verdict.fits.len(),
        text::count(verdict.fits.out_of(), "node")
    );
    let (tone, fares) = match &verdict.cause {
        Some(cause) if matches!(cause.reason, Reason::NodesRefused | Reason::OutOfSight) => {
            return Span::new(
                Tone::Warning,
                format!("{who} cannot be judged: {}.", cause.reason),
            );
        }
        Some(cause) if matches!(cause.reason, Reason::Observed(_)) => {
            let who = verdict
                .stuck_pod
                .as_ref()
                .map_or(format!("{who} is stuck"), |pod| {
                    format!("{who} has a stuck pod, {pod}")
                });
            return Span::new(Tone::Bad, format!("{who}: {}.", cause.reason));
        }
        Some(cause) if verdict.replaces.is_some() => {
            (Tone::Bad, format!("would be stuck: {}.", cause.reason))
        }
        Some(cause) => (Tone::Bad, format!("is stuck: {}.", cause.reason)),
        None if verdict.verdict == Answer::Unknown => {
            let what = if verdict.replaces.is_some() {
                "could be replaced"
            } else {
                "will run"
            };
            return Span::new(
                Tone::Warning,
                format!("Whether {who} {what} is unknown. As far as that was judged, a {pod} fits {nodes}."),
            );
        }
        None if !verdict.gaps.is_empty() => {
            (Tone::Warning, format!("fits {nodes}, as far as that was judged."))
        }
        None => (Tone::Good, format!("fits {nodes}.")),
    };
    let line = match (members[0].node, &verdict.replaces, verdict.replicas) {
        (Some(node), ..) => format!("A replacement for {who} (now on {node}) {fares}"),
        (_, Some(old), _) => format!("{who} has all its {replica}s. A replacement for {old} {fares}"),
        (.., Some(replicas)) if verdict.cause.is_some() && replicas.wanted > 0 => {
            let verb = if replicas.outdated > 0 { "update" } else { "run" };
            let (some, all) = (
                replicas.reachable.max(replicas.running),
                text::count(replicas.wanted, replica),
            );
            format!("{who} can {verb} {some} of {all}. The next {pod} {fares}")
        }
        (.., Some(Replicas { wanted, .. })) if wanted > 0 => {
            format!(
                "{who} can run its {}. Its next {pod} {fares}",
                text::count(wanted, replica)
            )
        }
        _ => format!("{who} {fares}"),
    };
    Span::new(tone, line)
}
