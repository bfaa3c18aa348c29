//! The HTML reports, in real Chromium.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use zonewise_builders::keys::{ZONE, ZONE_ID};
use zonewise_builders::{B, id, labelled, object};

use crate::{REPORTS, fixture, zonewise};

fn chromium() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    let mut candidates = std::env::split_paths(&path)
        .flat_map(|dir| ["chromium", "chromium-browser", "google-chrome"].map(|name| dir.join(name)));
    candidates
        .find(|program| program.is_file())
        .expect("Chromium is not on PATH; `make test` installs it")
}

/// Opens `html`, and returns the document that Chromium made of it and a screenshot.
fn open(html: &str, dark: bool) -> (String, Vec<u8>) {
    let dir = tempfile::tempdir().unwrap();
    let at = |name| dir.path().join(name).display().to_string();
    std::fs::write(at("report.html"), html).unwrap();
    let is_root =
        std::os::unix::fs::MetadataExt::uid(&Path::new(&at("report.html")).metadata().unwrap()) == 0;
    let output = Command::new(chromium())
        .args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
        ])
        .args([
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--dump-dom",
        ])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!(
            "--blink-settings=preferredColorScheme={}",
            u8::from(!dark)
        ))
        .args([
            format!("--user-data-dir={}", at("profile")),
            format!("--screenshot={}", at("shot.png")),
        ])
        .arg(format!("file://{}", at("report.html")))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    (
        String::from_utf8(output.stdout).unwrap(),
        std::fs::read(at("shot.png")).unwrap(),
    )
}

/// The words that a reader sees, with one space between them.
fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn shown(dom: &str) -> String {
    let text: Vec<&str> = dom
        .split('<')
        .filter_map(|part| Some(part.split_once('>')?.1))
        .collect();
    words(
        &text
            .join(" ")
            .replace("&lt;", "<")
            .replace("&gt;", ">")
            .replace("&amp;", "&"),
    )
}

#[test]
fn the_page_says_all_that_the_terminal_says_and_markup_stays_text() {
    let marked_up = fixture("shop.yaml")
        .replace("pv-7", r#""<img src=x>'&""#)
        .replace("node-b", "<script>x()</script>");
    for report in REPORTS {
        let run = |format| zonewise(&format!("{report} -o {format} -f -"), &marked_up).stdout;
        let (dom, _) = open(&run("html"), false);
        let page = shown(&dom);
        for line in run("table").lines() {
            assert!(
                page.contains(&words(line.trim().trim_start_matches("- "))),
                "{report}: the page lacks {line:?}"
            );
        }
        assert!(
            page.contains("use1-az6") && (page.contains("<img src=x>") || page.contains("<script>")),
            "{report}"
        );
        assert!(
            ["<img", "<script", "<link", "href=", "url("]
                .iter()
                .all(|loader| !dom.replace("href=\"#", "").contains(loader)),
            "{report}"
        );
    }
}

#[test]
fn the_page_follows_the_colour_scheme() {
    let html = zonewise("explain -o html -f shop.yaml", "").stdout;
    assert!(open(&html, false).1 != open(&html, true).1);
}

#[test]
fn five_thousand_nodes_stay_readable() {
    let node = |n: usize| {
        let room = json!({"status": {"allocatable": {"cpu": format!("{}m", n % 400), "pods": 110}}});
        let node = object("Node", &format!("big-{n}"), room);
        labelled(node, json!({ZONE: B, ZONE_ID: id(B)}))
    };
    let run = |arguments| {
        zonewise(
            &format!("{arguments} -f shop.yaml -f -"),
            (0..5000).map(node).collect::<Value>().to_string(),
        )
        .stdout
    };
    assert!(run("explain").lines().count() < 40);
    assert!(shown(&open(&run("explain -o html"), false).0).contains("shop/db-1 is stuck"));
    assert_eq!(
        open(&run("nodes -o html"), false)
            .0
            .matches("<td class=\"plain\">big-")
            .count(),
        5000
    );
}
