//! Imports point one way: between the top-level modules, and between the modules of each folder.
//! A module may use what its own folder's `mod.rs` declares.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    sync::LazyLock,
};

use regex::Regex;

/// Each may use those on earlier lines.
const LAYERS: [&[&str]; 13] = [
    &["text"],
    &["k8s", "terminal"],
    &["kueue"],
    &["api"],
    &["client"],
    &["store", "history"],
    &["cluster"],
    &["quota"],
    &["steering"],
    &["plan", "webhooks", "explain"],
    &["operator"],
    &["explainer"],
    &["cli"],
];

static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+|::|\S").unwrap());

type Module = Vec<String>;

/// Every path in `code` that starts with `crate` or `super`, with `use` trees spelt out.
fn paths(code: &str, module: &[String]) -> Vec<Module> {
    let code = code.split("#[cfg(test)]").next().unwrap();
    let code: Vec<&str> = code.lines().filter(|line| !line.trim().starts_with("//")).collect();
    let code = code.join("\n");
    let (mut found, mut open, mut path) = (Vec::new(), Vec::<Module>::new(), None::<Module>);
    let mut joined = false;
    for token in TOKEN.find_iter(&code).map(|token| token.as_str()) {
        match (token, &mut path) {
            ("crate", None) => path = Some(Vec::new()),
            ("super", None) => path = module.split_last().map(|(_, parent)| parent.to_vec()),
            ("super", Some(path)) => drop(path.pop()),
            ("::", _) | (_, None) => {}
            ("{", Some(path)) if joined => open.push(path.clone()),
            (word, Some(path)) if joined && word != "}" => path.push(word.to_owned()),
            (end, Some(done)) => {
                found.push(done.clone());
                open.truncate(open.len().saturating_sub(usize::from(end == "}")));
                path = open.last().cloned();
            }
        }
        joined = ["::", "{", ","].contains(&token);
    }
    found
}

fn collect(path: &Path, module: &[String], into: &mut BTreeMap<Module, Vec<Module>>) {
    for entry in fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()) {
        let name = entry.file_stem().unwrap().to_str().unwrap();
        let own = [module, &[name.to_owned()][..usize::from(name != "mod")]].concat();
        if entry.is_dir() {
            collect(&entry, &own, into);
        } else if !["lib", "main", "tests"].contains(&name) {
            into.insert(own.clone(), paths(&fs::read_to_string(&entry).unwrap(), &own));
        }
    }
}

/// For each module, the siblings that it or anything inside it uses.
fn sibling_imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let mut modules = BTreeMap::new();
    collect(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut modules);
    let mut imports: BTreeMap<Module, BTreeSet<Module>> = BTreeMap::new();
    for (from, to) in modules.iter().flat_map(|(from, all)| all.iter().map(move |to| (from, to))) {
        if let Some(depth) = from.iter().zip(to).position(|(a, b)| a != b)
            && modules.contains_key(&to[..=depth])
        {
            imports.entry(from[..=depth].to_vec()).or_default().insert(to[..=depth].to_vec());
        }
    }
    imports
}

#[test]
fn a_top_level_module_uses_only_those_below_it() {
    let layer = |module: &Module| {
        let found = LAYERS.iter().position(|names| names.contains(&module[0].as_str()));
        found.unwrap_or_else(|| panic!("{module:?} is in no layer"))
    };
    let imports = sibling_imports();

    assert!(imports[&vec!["operator".to_owned()]].contains(&vec!["plan".to_owned()]));
    for (from, all) in imports.iter().filter(|(from, _)| from.len() == 1) {
        all.iter().for_each(|to| assert!(layer(to) < layer(from), "{from:?} uses {to:?}"));
    }
}

#[test]
fn no_modules_of_a_folder_use_each_other_in_a_circle() {
    let mut left = sibling_imports();
    assert!(left.keys().any(|module| module.len() > 2), "no import inside a folder was seen");

    while let Some(free) = left.iter().find(|(_, all)| all.iter().all(|to| !left.contains_key(to)))
    {
        left.remove(&free.0.clone());
    }

    assert!(left.is_empty(), "these are in a circle, or lead to one: {:?}", left.keys());
}
