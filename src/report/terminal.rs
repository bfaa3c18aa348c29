//! Draws a page as text.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::page::{Block, Entry, Page, Span, Tone};

struct Pen {
    colour: bool,
}

impl Pen {
    fn paint(&self, span: &Span, base: Style) -> String {
        let style = match span.tone {
            _ if !self.colour => Style::new(),
            Tone::Plain => base,
            Tone::Quiet => base.dimmed(),
            Tone::Good => base.fg_color(Some(AnsiColor::Green.into())),
            Tone::Warning => base.fg_color(Some(AnsiColor::Yellow.into())),
            Tone::Bad => base.fg_color(Some(AnsiColor::Red.into())),
        };
        format!("{style}{}{style:#}", span.text)
    }

    fn plain(&self, span: &Span) -> String {
        self.paint(span, Style::new())
    }

    fn bold(&self, span: &Span) -> String {
        self.paint(span, Style::new().bold())
    }

    fn table(&self, header: &[Span], rows: &[Vec<Span>], out: &mut impl Write) -> io::Result<()> {
        let lines = || std::iter::once(header).chain(rows.iter().map(Vec::as_slice));
        let width = |span: &Span| span.text.chars().count();
        let widths: Vec<usize> = (0..header.len())
            .map(|column| lines().map(|cells| width(&cells[column])).max().unwrap_or(0))
            .collect();
        for cells in lines() {
            let padded = cells
                .iter()
                .zip(&widths)
                .map(|(cell, widest)| self.plain(cell) + &" ".repeat(widest + 3 - width(cell)));
            writeln!(out, "  {}", padded.collect::<String>().trim_end())?;
        }
        Ok(())
    }

    fn entry(&self, entry: &Entry, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "  {}  {}", self.bold(&entry.tag), self.plain(&entry.title))?;
        for (label, detail) in &entry.details {
            writeln!(out, "      {label}{}{}", if label.is_empty() { "" } else { ": " }, self.plain(detail))?;
        }
        entry.command.iter().try_for_each(|command| writeln!(out, "      {}", self.bold(command)))
    }
}

pub fn write(page: &Page, colour: bool, out: &mut impl Write) -> io::Result<()> {
    let pen = Pen { colour };
    let mut previous = None;
    for block in &page.blocks {
        let opens_a_part = match block {
            Block::Conclusion(_) | Block::Heading(_) => true,
            Block::Table { .. } => !matches!(previous, Some(&Block::Heading(_))),
            _ => false,
        };
        if opens_a_part && previous.is_some() {
            writeln!(out)?;
        }
        match block {
            Block::Conclusion(text) | Block::Heading(text) => writeln!(out, "{}", pen.bold(text))?,
            Block::Text(text) => writeln!(out, "  {}", pen.plain(text))?,
            Block::Table { header, rows } => pen.table(header, rows, out)?,
            Block::Entry(entry) => pen.entry(entry, out)?,
            Block::Bullets(lines) => {
                lines.iter().try_for_each(|line| writeln!(out, "  - {}", pen.plain(line)))?
            }
        }
        previous = Some(block);
    }
    Ok(())
}
