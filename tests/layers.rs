//! No module in `src` uses one that comes later in the "Layers" table of `ARCHITECTURE.md`.
//!
//! Sources are read as tokens, which include the bodies of macros but no comment or doc link.

use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter::Brace, TokenStream, TokenTree, TokenTree::*};

#[test]
fn no_module_uses_a_later_one() {
    let mut layers = layers();
    assert_eq!(faults(&layers), [""; 0]);
    layers.reverse();
    assert_ne!(faults(&layers), [""; 0], "the check sees no use at all");
}

fn faults(layers: &[PathBuf]) -> Vec<String> {
    let src = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src"));
    let exports = paths(&tokens(&src.join("lib.rs")), Path::new(""), &["use"]);
    // A whole folder counts as its last module.
    let rank =
        |path: &Path| layers.iter().rposition(|it| path.starts_with(it) || it.starts_with(path));
    // The root exports modules by their own names, and a folder exports its modules' items.
    let resolve = |path: &Path| {
        let first = path.iter().next().unwrap_or_default();
        let module = || layers.iter().position(|layer| layer.ends_with(first));
        rank(path).or_else(module).or_else(|| rank(first.as_ref()))
    };

    let is_gone =
        |it: &&PathBuf| !src.join(it).exists() && !src.join(it).with_extension("rs").exists();
    let mut faults =
        Vec::from_iter(layers.iter().filter(is_gone).map(|it| format!("{it:?} is not in src")));
    for file in files(src).iter().filter(|&file| *file != src.join("lib.rs")) {
        let name = file.strip_prefix(src).unwrap().with_extension("");
        let module = PathBuf::from_iter(name.iter().filter(|&part| part != "mod"));
        let Some(own) = rank(&module) else {
            faults.push(format!("{module:?} is not in the table"));
            continue;
        };
        for path in paths(&tokens(file), &module, &["crate", "super"]) {
            let export = || exports.iter().find(|it| it.file_name() == path.iter().next());
            match resolve(&path).or_else(|| resolve(export()?)) {
                Some(used) if used <= own => {}
                Some(used) => faults.push(format!("{module:?} uses {:?}", layers[used])),
                None => faults.push(format!("{module:?} uses {path:?}, which is in no layer")),
            }
        }
    }
    faults
}

/// The table's layers in order: each listed module of a folder, or the folder if it lists none.
fn layers() -> Vec<PathBuf> {
    let section = include_str!("../ARCHITECTURE.md").split("## Layers").nth(1).unwrap();
    let mut layers = Vec::new();
    for row in
        section.lines().take_while(|it| !it.starts_with('#')).filter(|it| it.starts_with("| `"))
    {
        let cells = Vec::from_iter(row.split('|').map(|cell| cell.replace(['`', ' '], "")));
        layers.extend(cells[2].split(',').map(|module| Path::new(&cells[1]).join(module)));
    }
    layers
}

fn files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter((path.extension() == Some("rs".as_ref())).then(|| path.into())),
    }
}

fn tokens(file: &Path) -> Vec<TokenTree> {
    Vec::from_iter(fs::read_to_string(file).unwrap().parse::<TokenStream>().unwrap())
}

/// Every path in the code of `module` that begins with one of `starts`, made absolute.
fn paths(tokens: &[TokenTree], module: &Path, starts: &[&str]) -> Vec<PathBuf> {
    let follows = |at: usize, by, word| matches!(tokens.get(at.wrapping_sub(by)), Some(Ident(it)) if it == word);
    let found = tokens.iter().enumerate().flat_map(|(at, token)| match token {
        Group(group) if !follows(at, 1, "pub") => {
            let inline =
                if follows(at, 2, "mod") { tokens[at - 1].to_string() } else { String::new() };
            paths(&Vec::from_iter(group.stream()), &module.join(inline), starts)
        }
        Ident(word) if starts.iter().any(|it| word == it) && !follows(at, 3, "super") => {
            expand(&tokens[at..], module.into())
        }
        _ => Vec::new(),
    });
    found.collect()
}

/// The path that `tokens` begin with, or each path of a `use` tree.
fn expand(tokens: &[TokenTree], mut path: PathBuf) -> Vec<PathBuf> {
    match tokens.first() {
        Some(Group(tree)) if tree.delimiter() == Brace => {
            let inner = Vec::from_iter(tree.stream());
            let branches = inner.split(|it| it.to_string() == ",").filter(|it| !it.is_empty());
            return branches.flat_map(|branch| expand(branch, path.clone())).collect();
        }
        Some(Ident(word)) if word == "use" => return expand(&tokens[1..], path),
        Some(Ident(word)) if word == "crate" => path.clear(),
        Some(Ident(word)) if word == "super" => _ = path.pop(),
        Some(Ident(word)) if word != "self" => path.push(word.to_string()),
        _ => {}
    }
    match tokens {
        [_, Punct(a), Punct(b), rest @ ..] if [a.as_char(), b.as_char()] == [':'; 2] => {
            expand(rest, path)
        }
        _ => vec![path],
    }
}
