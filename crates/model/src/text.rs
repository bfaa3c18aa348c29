//! Small pieces of English shared by messages.

use itertools::Itertools;
use std::fmt::Display;

/// `1 node`, `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `a, b, c and 4 more`, showing at most `most` items.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).join(", ");
    match items.count() {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

/// `a, b and c`.
pub fn and<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    join(items, "and")
}

/// `a, b or c`.
pub fn or<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    join(items, "or")
}

fn join<T: Display>(items: impl IntoIterator<Item = T>, conjunction: &str) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} {conjunction} {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// A clause that starts with a word of ours, as a sentence. A name such as `distinct_hosts` keeps its case.
pub fn sentence(clause: &str) -> String {
    if clause.split(' ').next().is_some_and(|word| word.contains('_')) {
        return format!("{clause}.");
    }
    let mut letters = clause.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    format!("{}.", first.chain(letters).collect::<String>())
}

/// The sentence that stands in for a command too harmful to print.
pub fn last_resort(why: &str) -> String {
    format!("A last resort: {why}.")
}

/// One word of a shell command, quoted where it has to be.
pub fn shell_word(word: &str) -> String {
    let inert = |c: char| c.is_ascii_alphanumeric() || "-_./=:".contains(c);
    if !word.is_empty() && word.chars().all(inert) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// `40 seconds`, `12 minutes`, `3 hours`, `34 days`. It rounds down.
pub fn duration(seconds: i64) -> String {
    let seconds = usize::try_from(seconds).unwrap_or(0);
    match seconds {
        ..120 => count(seconds, "second"),
        120..7200 => count(seconds / 60, "minute"),
        7200..172_800 => count(seconds / 3600, "hour"),
        _ => count(seconds / 86_400, "day"),
    }
}
