//! No module in `src` uses one that comes later in the "Layers" table of `ARCHITECTURE.md`.
//!
//! Sources are read as tokens, which include the bodies of macros but no comment or doc link.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

type Path = Vec<String>;

/// The text of each file, by its path below `src`.
type Sources = BTreeMap<String, String>;

#[test]
fn no_module_uses_a_later_one() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let (src, mut sources) = (root.join("src"), Sources::new());
    let mut entries = vec![src.clone()];
    while let Some(entry) = entries.pop() {
        if entry.is_dir() {
            entries.extend(entry.read_dir().unwrap().map(|child| child.unwrap().path()));
        } else if entry.extension().is_some_and(|extension| extension == "rs") {
            let name = entry.strip_prefix(&src).unwrap().to_str().unwrap().replace('\\', "/");
            sources.insert(name, fs::read_to_string(entry).unwrap());
        }
    }
    let page = fs::read_to_string(root.join("ARCHITECTURE.md")).unwrap();
    let found = violations(&page, &sources);
    assert!(found.is_empty(), "{found:#?}");
}

/// Checks a small crate in which `file` holds `code`.
fn check(file: &str, code: &str) -> Vec<String> {
    let page = "## Layers\n| Folder | Modules |\n| `low` | `a`, `b` | `x` |\n| `high` | | |";
    let root = "pub use {high::High, low::b}; pub mod prelude { pub use crate::High as H; }";
    let files = [
        ("lib.rs", root),
        ("low/mod.rs", "pub use {a::*, b::*};"),
        ("low/a.rs", "pub struct A;"),
        ("low/b/mod.rs", "pub(crate) const fn flat() { crate::low::A; }"),
        ("high/mod.rs", "pub struct High(crate::b::B);"),
    ];
    let mut sources = Sources::from(files.map(|(file, code)| (file.into(), code.into())));
    sources.entry(file.into()).or_default().push_str(code);
    Vec::from_iter(violations(page, &sources))
}

#[test]
fn a_use_of_a_later_module_is_caught_however_it_is_written() {
    for (code, used) in [
        ("use crate::{low::{A, b::{self, B}}};", "low/b"),
        ("fn f() { assert!(crate::high::g()) }", "high"),
        ("macro_rules! m { () => { $crate::high::g() } }", "high"),
        ("use super::b::B as C;", "low/b"),
        ("mod tests { use super::super::super::high; }", "high"),
        ("use crate::High;", "high"),
        ("use crate::b;", "low/b"),
        ("use crate::prelude::*;", "high"),
        ("use crate::low::flat;", "low/b"),
        ("use super::*;", "low/b"),
    ] {
        assert_eq!(check("low/a.rs", code), [format!("low/a.rs uses {used}")], "{code}");
    }
}

#[test]
fn comments_doc_links_and_visibilities_are_not_uses() {
    let code = "// crate::high\n/// [`crate::High`]\npub(in crate::low) mod m { use super::*; }";
    assert_eq!(check("low/a.rs", code), [""; 0]);
}

#[test]
fn the_table_and_the_folders_must_agree() {
    assert_eq!(check("low/c.rs", ""), ["low/c.rs is not in the table"]);
    assert_eq!(check("other/mod.rs", ""), ["other/mod.rs is not in the table"]);
    let empty = Sources::from([("lib.rs".into(), String::new())]);
    let found = violations("## Layers\n| `gone` | | |", &empty);
    assert_eq!(Vec::from_iter(found), ["gone is not in src"]);
}

fn violations(page: &str, sources: &Sources) -> BTreeSet<String> {
    let layers = read_table(page);
    let krate = Crate { layers: &layers, sources };
    let missing = layers.iter().filter(|layer| krate.tokens_of(layer).is_none());
    let mut found: BTreeSet<_> =
        missing.map(|layer| format!("{} is not in src", layer.join("/"))).collect();
    for (file, code) in sources.iter().filter(|(file, _)| *file != "lib.rs") {
        let module = module_of(file);
        let Some(own) = krate.position(&module) else {
            found.insert(format!("{file} is not in the table"));
            continue;
        };
        for path in crate_paths(&tokens(code), &module) {
            found.extend(match krate.resolve(&path) {
                Some(used) if used <= own => None,
                Some(used) => Some(format!("{file} uses {}", layers[used].join("/"))),
                None => Some(format!("{file} uses {}, whose layer is unknown", path.join("::"))),
            });
        }
    }
    found
}

/// The layers in order: each listed module of a folder, or the whole folder if it lists none.
fn read_table(page: &str) -> Vec<Path> {
    let section = page.split("## ").find(|section| section.starts_with("Layers")).unwrap();
    let mut layers = Vec::new();
    for row in section.lines().filter(|line| line.starts_with("| `")) {
        let mut cells = row.split('|').skip(1).map(|cell| cell.split('`').skip(1).step_by(2));
        let folder = cells.next().unwrap().next().unwrap();
        let modules = Vec::from_iter(cells.next().unwrap());
        if modules.is_empty() {
            layers.push(vec![folder.into()]);
        }
        layers.extend(modules.into_iter().map(|module| vec![folder.into(), module.into()]));
    }
    layers
}

struct Crate<'a> {
    layers: &'a [Path],
    sources: &'a Sources,
}

impl Crate<'_> {
    fn tokens_of(&self, module: &[String]) -> Option<Vec<TokenTree>> {
        self.sources.iter().find(|(file, _)| module_of(file) == module).map(|(_, c)| tokens(c))
    }

    /// The layer that `path` is in. A whole folder counts as its last module.
    fn position(&self, path: &[String]) -> Option<usize> {
        self.layers.iter().rposition(|layer| path.starts_with(layer) || layer.starts_with(path))
    }

    /// The latest layer that `path` reaches, through any re-exports.
    fn resolve(&self, path: &[String]) -> Option<usize> {
        self.position(path).or_else(|| {
            let (first, root) = (&path[0], self.tokens_of(&[])?);
            if self.layers.iter().any(|layer| layer[0] == *first) {
                // The folder re-exports the items of its modules.
                return self.layers.iter().position(|layer| {
                    let items = self.tokens_of(layer).unwrap_or_default();
                    layer[0] == *first && exports(&items).contains_key(&path[1])
                });
            }
            if let Some(module) = self.layers.iter().position(|l| l.get(1) == Some(first)) {
                return Some(module);
            }
            if let Some(body) = inline_module(&root, first) {
                return crate_paths(&body, &path[..1]).iter().map(|p| self.resolve(p)).max()?;
            }
            self.resolve(exports(&root).get(first).filter(|target| target.len() > 1)?)
        })
    }
}

fn module_of(file: &str) -> Path {
    let parts = file.trim_end_matches(".rs").split('/');
    parts.filter(|part| !["lib", "mod"].contains(part)).map(String::from).collect()
}

fn tokens(code: &str) -> Vec<TokenTree> {
    Vec::from_iter(code.parse::<TokenStream>().unwrap())
}

/// A token's text, which is empty for a group or past the end.
fn word(tokens: &[TokenTree], at: usize) -> String {
    let token = tokens.get(at).filter(|token| !matches!(token, TokenTree::Group(_)));
    token.map(TokenTree::to_string).unwrap_or_default()
}

fn inline_module(items: &[TokenTree], name: &str) -> Option<Vec<TokenTree>> {
    items.windows(3).find_map(|item| match &item[2] {
        TokenTree::Group(body) if word(item, 0) == "mod" && word(item, 1) == name => {
            Some(Vec::from_iter(body.stream()))
        }
        _ => None,
    })
}

/// The names that `items` make public, each with its path if it is a re-export.
fn exports(items: &[TokenTree]) -> BTreeMap<String, Path> {
    const KEYWORDS: &str = "async const enum fn mod static struct trait type use";
    let is_name = |word: &str| !word.is_empty() && !KEYWORDS.split(' ').any(|key| key == word);
    let mut names = BTreeMap::new();
    for start in (0..items.len()).filter(|&at| word(items, at) == "pub") {
        let at = (start + 1..items.len())
            .find(|&at| word(items, at) == "use" || is_name(&word(items, at)))
            .unwrap();
        match &*word(items, at) {
            "use" => names.extend(use_tree(&items[at + 1..], Path::new())),
            name => names.extend([(name.to_owned(), Path::new())]),
        }
    }
    names
}

/// Expands the path or `use` tree at the start of `tokens` into names and their absolute paths.
fn use_tree(tokens: &[TokenTree], mut path: Path) -> Vec<(String, Path)> {
    match tokens.first() {
        Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => {
            let inner = Vec::from_iter(group.stream());
            let branches = inner.split(|token| token.to_string() == ",").filter(|b| !b.is_empty());
            return branches.flat_map(|branch| use_tree(branch, path.clone())).collect();
        }
        Some(TokenTree::Ident(name)) if name == "crate" => path.clear(),
        Some(TokenTree::Ident(name)) if name == "super" => _ = path.pop(),
        Some(TokenTree::Ident(name)) if name != "self" => path.push(name.to_string()),
        _ => {}
    }
    match [1, 2].map(|at| word(tokens, at)) {
        [one, two] if one == ":" && two == ":" => use_tree(&tokens[3..], path),
        [keyword, alias] if keyword == "as" => vec![(alias, path)],
        _ => vec![(path.last().cloned().unwrap_or_default(), path)],
    }
}

/// Every path that starts with `crate` or `super` in the code of `module`, made absolute.
fn crate_paths(tokens: &[TokenTree], module: &[String]) -> Vec<Path> {
    let mut paths = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        let before = |distance| word(tokens, at.wrapping_sub(distance));
        match token {
            TokenTree::Group(group) if before(1) != "pub" => {
                let inline = Vec::from_iter((before(2) == "mod").then(|| before(1)));
                let inner = Vec::from_iter(group.stream());
                paths.extend(crate_paths(&inner, &[module, &inline].concat()));
            }
            TokenTree::Ident(name)
                if name == "crate" || (name == "super" && before(3) != "super") =>
            {
                paths.extend(use_tree(&tokens[at..], module.to_vec()).into_iter().map(|(_, p)| p));
            }
            _ => {}
        }
    }
    paths
}
