//! The manual's links must work both between its files and in rustdoc.

use std::collections::{BTreeMap, BTreeSet};
use std::{fs, path::Path};

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The text of each page outside its code blocks, by its file's name.
fn pages() -> BTreeMap<String, String> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let prose = |name: &str| read(Path::new("docs").join(name)).split("```").step_by(2).collect();
    names.filter(|name| name.ends_with(".md")).map(|name| (name.clone(), prose(&name))).collect()
}

fn definitions(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.lines().filter_map(|line| line.strip_prefix('[')?.split_once("]: "))
}

fn has_heading(page: &str, anchor: &str) -> bool {
    let slug = |heading: &str| {
        let kept = heading.chars().filter(|&c| c.is_alphanumeric() || "-_ ".contains(c));
        kept.collect::<String>().trim().replace(' ', "-").to_lowercase()
    };
    page.lines().any(|line| line.starts_with('#') && slug(line) == anchor)
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let pages = pages();
    for (name, page) in &pages {
        for target in page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let anchor = target.strip_prefix('#');
            assert!(
                anchor.is_some_and(|anchor| has_heading(page, anchor))
                    || target.starts_with("https://"),
                "{name}: {target} is no heading of this page; link to another page with a definition"
            );
        }
        for (_, target) in definitions(page) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let leads =
                pages.get(file).is_some_and(|it| anchor.is_empty() || has_heading(it, anchor));
            assert!(leads, "{name}: {target} leads nowhere");
        }
    }
}

#[test]
fn rustdoc_has_every_page_and_every_definition() {
    let (pages, modules) = (pages(), read("src/manual/mod.rs"));
    for name in pages.keys() {
        assert!(modules.contains(&format!("\"{name}\"")), "src/manual/mod.rs lacks {name}");
    }
    let for_rustdoc = |(label, target): (&str, &str)| {
        let (page, anchor) = target.split_once(".md").unwrap();
        format!("[{label}]: crate::manual::{}{anchor}\n", page.replace('-', "_"))
    };
    let lines: BTreeSet<_> =
        pages.values().flat_map(|page| definitions(page)).map(for_rustdoc).collect();
    let expected: String = lines.into_iter().collect();
    assert!(read("src/manual/links.md") == expected, "src/manual/links.md must be:\n{expected}");
}
