//! Kueue's configuration file with frameworks, mappings and fair sharing added, and everything else kept.

use serde_json::{Value, json};

use crate::{
    client::yaml,
    cluster::facts::plain_kueue::ConfigFile,
    kueue::{configuration::FileMapping, framework::Framework, mapping::Mapping},
};

/// What `plan -o kueue-config` prints.
#[derive(Debug, PartialEq)]
pub struct KueueConfig {
    pub text: String,
    /// Whether it differs from the file that Kueue has.
    pub changed: bool,
    /// How to put it in force, once it is saved as `kueue-config.yaml`.
    pub command: String,
}

/// Lines are inserted, so that comments, order and spelling stay. A file in which that would not give
/// the right values, such as one written as JSON, is printed anew.
pub fn extended(
    file: &ConfigFile,
    frameworks: &[String],
    mappings: &[Mapping],
    sections: &[(&str, Value)],
) -> Result<String, String> {
    let mut frameworks: Vec<Framework> =
        frameworks.iter().filter_map(|name| Framework::named(name)).collect();
    // An empty list means batch/job, and one that is not does not.
    if !frameworks.is_empty() && file.settings.integrations.frameworks.is_empty() {
        frameworks.insert(0, Framework::BatchJob);
    }
    let additions: [(_, _, Vec<Value>); 2] = [
        (
            "integrations",
            "frameworks",
            frameworks.iter().map(|framework| json!(framework.row().integration)).collect(),
        ),
        ("resources", "deviceClassMappings", mappings.iter().map(FileMapping::entry).collect()),
    ];
    let parse = |text: &str| yaml::first_document::<Value>(text).map_err(|error| error.to_string());
    let mut text = file.text.clone();
    let mut wanted = parse(&text)?.ok_or("Kueue runs without a configuration file")?;
    for (section, list, entries) in additions.into_iter().filter(|(.., all)| !all.is_empty()) {
        let lines = yaml::to_string(&entries).map_err(|error| error.to_string())?;
        text = append(&text, section, list, &lines);
        let old = wanted[section][list].as_array().into_iter().flatten().cloned();
        wanted[section][list] = old.chain(entries).collect();
    }
    for (name, section) in sections {
        let lines = yaml::to_string(&json!({*name: section})).map_err(|error| error.to_string())?;
        text = joined(&text, text.lines().chain(lines.lines()));
        json_patch::merge(&mut wanted[name], section);
    }
    match parse(&text) {
        Ok(Some(read)) if read == wanted => Ok(text),
        _ => yaml::for_kubectl(&wanted).map_err(|error| error.to_string()),
    }
}

/// Puts `entries`, a block list, at the end of `section.list`, which is made if need be.
fn append(text: &str, section: &str, list: &str, entries: &str) -> String {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let depth = |line: &str| line.len() - line.trim_start().len();
    let has_value = |line: &str| !line.trim().is_empty() && !line.trim().starts_with('#');
    let opens = |line: &str, key: &str| {
        line.trim().strip_prefix(key).is_some_and(|rest| rest.starts_with(':'))
    };
    // The lines below a key. A list's dashes may stand at the key's own depth.
    let below = |lines: &[String], at: usize| -> Vec<usize> {
        let own = depth(&lines[at]);
        let inside =
            |line: &str| depth(line) > own || (depth(line) == own && line.trim().starts_with("- "));
        let filled = (at + 1..lines.len()).filter(|&index| has_value(&lines[index]));
        filled.take_while(|&index| inside(&lines[index])).collect()
    };

    let found = lines.iter().position(|line| depth(line) == 0 && opens(line, section));
    let section_at = found.unwrap_or_else(|| {
        lines.push(format!("{section}:"));
        lines.len() - 1
    });
    let fields = below(&lines, section_at);
    let field_depth = fields.first().map_or(2, |&first| depth(&lines[first]));
    let is_list = |&&at: &&usize| depth(&lines[at]) == field_depth && opens(&lines[at], list);
    let list_at = fields.iter().find(is_list).copied().unwrap_or_else(|| {
        let at = fields.last().unwrap_or(&section_at) + 1;
        lines.insert(at, format!("{:field_depth$}{list}:", ""));
        at
    });
    let old = below(&lines, list_at);
    let entry_depth = old.first().map_or(field_depth, |&first| depth(&lines[first]));
    let end = old.last().unwrap_or(&list_at) + 1;
    lines.splice(end..end, entries.lines().map(|line| format!("{:entry_depth$}{line}", "")));
    joined(text, lines.iter().map(String::as_str))
}

/// With the line endings of `original`.
fn joined<'a>(original: &str, lines: impl Iterator<Item = &'a str>) -> String {
    let ending = if original.contains("\r\n") { "\r\n" } else { "\n" };
    lines.flat_map(|line| [line, ending]).collect()
}
