//! What a report says, apart from how it is drawn. All text is made printable on the way in.

use zonewise_diagnosis::Cure;
use zonewise_model::{NodeSet, Rejection, ZoneTable, text};

use super::printable;

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tone {
    Plain,
    Quiet,
    Good,
    Warning,
    Bad,
}

/// How much a view can show before it stops being readable. JSON always has everything.
#[derive(Clone, Copy, PartialEq)]
pub enum Room {
    Tight,
    Ample,
}

pub struct Span {
    pub tone: Tone,
    pub text: String,
}

impl Span {
    pub fn new(tone: Tone, text: impl AsRef<str>) -> Self {
        Self {
            tone,
            text: printable(text.as_ref()).into_owned(),
        }
    }

    pub fn plain(text: impl AsRef<str>) -> Self {
        Self::new(Tone::Plain, text)
    }
}

/// A reason or a finding.
pub struct Entry {
    pub tag: Span,
    pub title: Span,
    /// Lines under the title, each with a short label.
    pub details: Vec<(&'static str, Span)>,
    pub command: Option<Span>,
    /// Only in HTML: whether all but the title is folded away.
    pub is_folded: bool,
}

impl Entry {
    pub fn of_cure(position: usize, cure: &Cure) -> Self {
        Self {
            tag: Span::plain(format!("{}.", position + 1)),
            title: Span::plain(text::sentence(&cure.title())),
            details: cure
                .warning
                .iter()
                .map(|warning| ("", Span::new(Tone::Warning, warning)))
                .collect(),
            command: cure.command.as_ref().map(Span::plain),
            is_folded: false,
        }
    }
}

pub struct Picture {
    /// The zone that is hit is marked by its tone.
    pub zones: Vec<Span>,
    pub rows: Vec<PictureRow>,
}

pub struct PictureRow {
    pub workload: Span,
    pub verdict: Span,
    /// One for each zone, and a last one for the pods that are in none.
    pub cells: Vec<Vec<Marks>>,
}

/// Some pods that fare alike.
pub struct Marks {
    pub fate: &'static str,
    pub count: usize,
}

pub enum Block {
    Conclusion(Span),
    Heading(Span),
    Text(Span),
    Table {
        header: Vec<Span>,
        rows: Vec<Vec<Span>>,
    },
    Entry(Entry),
    Bullets(Vec<Span>),
    /// Short keys, each with its meaning.
    Legend(Vec<(Span, Span)>),
    Html(Html),
}

/// What only a web page shows.
pub enum Html {
    /// Each line links to the [`Html::Anchor`] with its number.
    Contents(Vec<(usize, Span)>),
    Anchor(usize),
    Picture(Picture),
    /// What follows is folded away under this title, up to [`Html::EndOfFold`].
    Fold(Span),
    EndOfFold,
    /// What follows, up to [`Html::NextPane`], stands beside the rest, up to [`Html::EndOfPanes`].
    Panes,
    NextPane,
    EndOfPanes,
}

pub struct Page {
    pub command: &'static str,
    pub blocks: Vec<Block>,
    pub room: Room,
}

impl Page {
    pub fn new(command: &'static str, room: Room) -> Self {
        Self {
            command,
            blocks: Vec::new(),
            room,
        }
    }

    /// How many of something to show, where the terminal has room for `tight`.
    pub fn most(&self, tight: usize) -> usize {
        if self.room == Room::Tight {
            tight
        } else {
            tight * 40
        }
    }

    pub fn conclusion(&mut self, tone: Tone, text: impl AsRef<str>) {
        self.blocks.push(Block::Conclusion(Span::new(tone, text)));
    }

    pub fn heading(&mut self, text: impl AsRef<str>) {
        self.blocks.push(Block::Heading(Span::plain(text)));
    }

    pub fn aside(&mut self, text: impl AsRef<str>) {
        self.blocks.push(Block::Text(Span::new(Tone::Quiet, text)));
    }

    /// Says how many of `total` went unshown.
    pub fn overflow(&mut self, total: usize, shown: usize, what: &str) {
        if total > shown {
            self.aside(format!("More {what}: {}. -o json has them all.", total - shown));
        }
    }

    pub fn table(&mut self, header: impl IntoIterator<Item = impl AsRef<str>>, rows: Vec<Vec<Span>>) {
        if !rows.is_empty() {
            self.blocks.push(Block::Table {
                header: header.into_iter().map(Span::plain).collect(),
                rows,
            });
        }
    }

    pub fn paragraphs(&mut self, texts: &[String]) {
        self.blocks.extend(texts.iter().map(Span::plain).map(Block::Text));
    }

    pub fn bullets(&mut self, heading: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        let lines: Vec<Span> = lines.into_iter().map(Span::plain).collect();
        if !lines.is_empty() {
            self.heading(heading);
            self.blocks.push(Block::Bullets(lines));
        }
    }

    pub fn cures<'a>(&mut self, cures: impl IntoIterator<Item = &'a Cure>) {
        let entries = cures
            .into_iter()
            .enumerate()
            .map(|(position, cure)| Entry::of_cure(position, cure));
        self.blocks.extend(entries.map(Block::Entry));
    }

    pub fn zones(&mut self, zones: &ZoneTable) {
        if !zones.is_empty() {
            self.heading("Zones");
            self.table(
                ["NAME", "ID"],
                zones
                    .iter()
                    .map(|zone| vec![Span::plain(&zone.name), Span::plain(&zone.id)])
                    .collect(),
            );
        }
    }

    /// A page that travels, as on a ticket, needs the table with it. In a terminal, `nodes` is at hand.
    pub fn zones_for_reference(&mut self, zones: &ZoneTable) {
        if self.room == Room::Ample {
            self.zones(zones);
        }
    }

    /// Leads with where the pods or volumes in `names` fit.
    pub fn verdict(&mut self, names: &[&str], fits: &NodeSet) {
        let (who, fit) = (
            text::list(names, self.most(3).min(10)),
            if names.len() == 1 { "fits" } else { "fit" },
        );
        let all = text::count(fits.out_of(), "node");
        if fits.is_empty() {
            self.conclusion(Tone::Bad, format!("{who} {fit} none of {all}"));
        } else {
            self.conclusion(Tone::Good, format!("{who} {fit} {} of {all}", fits.len()));
            self.aside(self.nodes(fits));
        }
    }

    pub fn nodes(&self, nodes: &NodeSet) -> String {
        text::list(nodes.iter(), self.most(4))
    }

    /// The reasons of each rule, those that reject the most nodes first.
    pub fn rejections(&mut self, rejected: &[Rejection]) {
        if !rejected.is_empty() {
            self.heading("Why not");
        }
        for of_one_rule in rejected.chunk_by(|a, b| a.rule == b.rule) {
            let mut largest: Vec<&Rejection> = of_one_rule.iter().collect();
            largest.sort_by_key(|rejection| std::cmp::Reverse(rejection.nodes.len()));
            for rejection in largest.iter().take(self.most(6)) {
                let nodes = format!(
                    "{}: {}",
                    text::count(rejection.nodes.len(), "node"),
                    self.nodes(&rejection.nodes)
                );
                self.blocks.push(Block::Entry(Entry {
                    tag: Span::new(Tone::Bad, rejection.rule),
                    title: Span::plain(&rejection.message),
                    details: vec![("", Span::new(Tone::Quiet, nodes))],
                    command: None,
                    is_folded: false,
                }));
            }
            self.overflow(
                largest.len(),
                self.most(6),
                &format!("{} reasons", of_one_rule[0].rule),
            );
        }
    }
}

/// Gathers the names that share one verdict, in the order of first appearance.
pub fn group_by_verdict<'a, V>(
    named: impl IntoIterator<Item = (&'a str, &'a V)>,
) -> Vec<(Vec<&'a str>, &'a V)> {
    let (mut groups, mut positions) = (Vec::new(), std::collections::HashMap::new());
    for (name, verdict) in named {
        let position = *positions.entry(std::ptr::from_ref(verdict)).or_insert_with(|| {
            groups.push((Vec::new(), verdict));
            groups.len() - 1
        });
        groups[position].0.push(name);
    }
    groups
}
