//! Draws a page as one self-contained HTML file. The template escapes every value.

use std::io::{self, Write};

use askama::Template;

use super::page::{Block, Page};
use super::what_if::MOST_MARKS;

#[derive(Template)]
#[template(path = "report.html")]
struct Html<'a> {
    page: &'a Page,
}

pub fn write(page: &Page, out: &mut impl Write) -> io::Result<()> {
    Html { page }.write_into(out)?;
    writeln!(out)
}
