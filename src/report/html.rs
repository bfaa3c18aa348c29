//! Draws a page as one self-contained HTML file. The template escapes every value.

use std::io::{self, Write};

use askama::Template;

use super::page::{Block, Html, Page};
use super::what_if::MOST_MARKS;

#[derive(Template)]
#[template(path = "report.html")]
struct Document<'a> {
    page: &'a Page,
}

pub fn write(page: &Page, out: &mut impl Write) -> io::Result<()> {
    Document { page }.write_into(out)?;
    writeln!(out)
}
