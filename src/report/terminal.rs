//! Draws a page as text.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::page::{Block, Entry, Page, Span, Tone};
use super::wrap;

const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();

struct Pen<W> {
    out: W,
    colour: bool,
    /// `None` leaves lines as long as they are.
    width: Option<usize>,
}

fn width_of(span: &Span) -> usize {
    textwrap::core::display_width(&span.text)
}

impl<W: Write> Pen<W> {
    fn paint(&self, text: &str, tone: Tone, base: Style) -> String {
        let style = match tone {
            _ if !self.colour => PLAIN,
            Tone::Plain => base,
            Tone::Quiet => base.dimmed(),
            Tone::Good => base.fg_color(Some(AnsiColor::Green.into())),
            Tone::Warning => base.fg_color(Some(AnsiColor::Yellow.into())),
            Tone::Bad => base.fg_color(Some(AnsiColor::Red.into())),
        };
        format!("{style}{text}{style:#}")
    }

    /// `lead` opens the first line, and the others hang under its end.
    fn hang(
        &mut self,
        lead: &str,
        span: &Span,
        base: Style,
        split: fn(&str, usize) -> Vec<String>,
    ) -> io::Result<()> {
        let indent = textwrap::core::display_width(lead);
        let lines = match self.width {
            Some(width) => split(&span.text, width.saturating_sub(indent)),
            None => vec![span.text.clone()],
        };
        let mut lead = lead.to_owned();
        for line in lines {
            writeln!(self.out, "{lead}{}", self.paint(&line, span.tone, base))?;
            lead = " ".repeat(indent);
        }
        Ok(())
    }

    fn paragraph(&mut self, lead: &str, span: &Span, base: Style) -> io::Result<()> {
        self.hang(lead, span, base, wrap::text)
    }

    fn table(&mut self, header: &[Span], rows: &[Vec<Span>]) -> io::Result<()> {
        let lines = || std::iter::once(header).chain(rows.iter().map(Vec::as_slice));
        let widest = |column: usize| lines().map(|cells| width_of(&cells[column])).max().unwrap_or(0);
        let widths: Vec<usize> = (0..header.len()).map(widest).collect();
        let fits = |gap: &usize| {
            self.width.is_none_or(|width| {
                widths.iter().map(|column| column + gap).sum::<usize>() + 2 <= width + gap
            })
        };
        let gap = [3, 2].into_iter().find(fits).unwrap_or(1);
        for cells in lines() {
            let pad = |(cell, widest): (&Span, &usize)| {
                self.paint(&cell.text, cell.tone, PLAIN) + &" ".repeat(widest + gap - width_of(cell))
            };
            let line: String = cells.iter().zip(&widths).map(pad).collect();
            writeln!(self.out, "  {}", line.trim_end())?;
        }
        Ok(())
    }

    fn entry(&mut self, entry: &Entry) -> io::Result<()> {
        let tag = self.paint(&entry.tag.text, entry.tag.tone, BOLD);
        self.paragraph(&format!("  {tag}  "), &entry.title, PLAIN)?;
        for (label, detail) in &entry.details {
            self.paragraph(
                &format!("      {label}{}", if label.is_empty() { "" } else { ": " }),
                detail,
                PLAIN,
            )?;
        }
        match &entry.command {
            Some(command) => self.hang("      ", command, BOLD, wrap::command),
            None => Ok(()),
        }
    }

    fn block(&mut self, block: &Block) -> io::Result<()> {
        match block {
            Block::Conclusion(text) | Block::Heading(text) => self.paragraph("", text, BOLD)?,
            Block::Text(text) => self.paragraph("  ", text, PLAIN)?,
            Block::Table { header, rows } => self.table(header, rows)?,
            Block::Entry(entry) => self.entry(entry)?,
            Block::Bullets(lines) => {
                for line in lines {
                    self.paragraph("  - ", line, PLAIN)?;
                }
            }
            Block::Legend(keys) => {
                for (key, meaning) in keys {
                    self.paragraph(
                        &format!("  {}  ", self.paint(&key.text, key.tone, BOLD)),
                        meaning,
                        PLAIN,
                    )?;
                }
            }
            Block::Html(_) => {}
        }
        Ok(())
    }
}

pub fn write(page: &Page, colour: bool, width: Option<usize>, out: &mut impl Write) -> io::Result<()> {
    let mut pen = Pen { out, colour, width };
    let mut previous = None;
    for block in &page.blocks {
        let opens_a_part = match block {
            Block::Conclusion(_) | Block::Heading(_) => true,
            Block::Table { .. } => !matches!(previous, Some(&Block::Heading(_))),
            Block::Html(_) => continue,
            _ => false,
        };
        if opens_a_part && previous.is_some() {
            writeln!(pen.out)?;
        }
        pen.block(block)?;
        previous = Some(block);
    }
    Ok(())
}
