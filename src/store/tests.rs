use serde::Deserialize;
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::*;
use crate::{
    client::{requests::CallError, watch::Event},
    k8s::{json::parse_object, meta::Key},
};

#[derive(Debug, PartialEq, Deserialize)]
struct Note {
    text: String,
}

impl Fact for Note {
    fn read(json: &RawValue) -> Result<Self, String> {
        parse_object(json)
    }
}

/// `path` is `namespace/name`. Only a string is a readable `text`.
fn note(path: &str, version: u64, text: impl Into<Value>) -> Box<RawValue> {
    let (namespace, name) = path.split_once('/').unwrap();
    let version = version.to_string();
    let metadata =
        json!({"namespace": namespace, "name": name, "uid": "1", "resourceVersion": version});
    to_raw_value(&json!({"metadata": metadata, "text": text.into()})).unwrap()
}

fn synced<T: Stored>(paths: &[&str]) -> Table<T> {
    let mut table = Table::default();
    table.apply(Event::Listing);
    for path in paths {
        table.apply(Event::Listed(&note(path, 1, "listed")));
    }
    table.apply(Event::Synced { version: "1" });
    table
}

fn text_after(steps: impl FnOnce(&mut FactTable<Note>)) -> Option<String> {
    let mut table = synced(&[]);
    steps(&mut table);
    Some(table.only()?.fact.text.clone())
}

#[test]
fn an_object_is_absent_only_where_its_kind_was_listed() {
    let mut table = Table::<Note>::default();
    assert_eq!((table.get("a", "one"), table.is_listed()), (Lookup::Unknown, false));

    table.mark_listed(Some("a"));
    assert_eq!([table.get("a", "one"), table.get("b", "one")], [Lookup::Absent, Lookup::Unknown]);
    assert!(table.is_listed() && !table.is_total());

    table.mark_listed(None);
    assert_eq!((table.get("b", "one"), table.is_total()), (Lookup::Absent, true));
}

#[test]
fn an_object_that_was_asked_for_by_name_says_nothing_of_the_others() {
    let mut table = Table::<Note>::default();
    table.load(&note("a/one", 1, "old")).unwrap();

    table.mark_absent(Key::new("a", "one"));

    assert_eq!([table.get("a", "one"), table.get("a", "two")], [Lookup::Absent, Lookup::Unknown]);
}

#[test]
fn a_kind_that_is_not_served_is_known_to_have_no_objects() {
    let mut table = synced::<Note>(&["a/one"]);

    table.set_health(Health::Absent);

    assert_eq!((table.get("a", "one"), table.is_known()), (Lookup::Absent, true));
}

#[test]
fn a_namespace_has_none_of_the_objects_of_one_with_a_longer_name() {
    let table = synced::<Note>(&["a/one", "a/two", "a-b/three", "/four"]);

    assert_eq!(table.within("a").map(|(name, _)| name).collect::<Vec<_>>(), ["one", "two"]);
    assert_eq!(table.namespaces(), ["", "a", "a-b"].into());
}

#[test]
fn a_relist_forgets_what_it_did_not_mention_once_it_ends() {
    let mut table = synced::<Note>(&["a/stays", "a/goes"]);

    table.apply(Event::Listing);
    table.apply(Event::Listed(&note("a/stays", 2, "newer")));
    assert_eq!((table.all().len(), table.get("a", "other")), (2, Lookup::Unknown));

    table.apply(Event::Synced { version: "2" });
    assert_eq!(table.get("a", "stays"), Lookup::Found(&Note { text: "newer".into() }));
    assert_eq!(table.get("a", "goes"), Lookup::Absent);
}

#[test]
fn a_failed_watch_keeps_its_objects_and_proves_no_absence() {
    let mut table = synced::<Note>(&["a/one"]);

    table.apply(Event::Failed { error: &CallError::TimedOut, earlier_failures: 0 });

    assert_eq!((table.all().len(), table.get("a", "two")), (1, Lookup::Unknown));
    assert_eq!(table.failure(), Some(CallError::TimedOut.to_string()));
}

#[test]
fn an_unreadable_object_leaves_its_namespace_unknown_until_it_is_mended() {
    let mut table = synced::<Note>(&[]);

    assert!(table.apply(Event::Changed(&note("a/one", 2, 7))));
    assert!(!table.apply(Event::Changed(&note("a/one", 3, 8))), "it was unreadable already");
    assert_eq!([table.get("a", "one"), table.get("b", "one")], [Lookup::Unknown, Lookup::Absent]);
    assert!(table.failure().unwrap().starts_with("a/one: text: invalid type"));

    assert!(table.apply(Event::Changed(&note("a/one", 4, "mended"))));
    assert!(table.is_total());
}

#[test]
fn an_event_that_changes_no_fact_advances_only_the_revision() {
    let mut table = synced::<Entry<Note>>(&["a/one"]);

    assert!(!table.apply(Event::Changed(&note("a/one", 2, "listed"))));
    assert_eq!(table.only().unwrap().revision.version, 2);
    assert!(table.apply(Event::Changed(&note("a/one", 3, "edited"))));
}

#[test]
fn the_answer_to_a_write_wins_over_an_event_of_its_version_in_either_order() {
    let answer_first = text_after(|table| {
        table.written(&note("a/one", 2, "whole"));
        table.apply(Event::Changed(&note("a/one", 2, "pruned")));
    });
    let event_first = text_after(|table| {
        table.apply(Event::Changed(&note("a/one", 2, "pruned")));
        table.written(&note("a/one", 2, "whole"));
    });

    assert_eq!([answer_first.as_deref(), event_first.as_deref()], [Some("whole"); 2]);
}

#[test]
fn a_late_answer_undoes_neither_a_later_change_nor_a_deletion() {
    let changed = text_after(|table| {
        table.apply(Event::Changed(&note("a/one", 3, "later")));
        table.written(&note("a/one", 2, "ours"));
    });
    let deleted = text_after(|table| {
        table.apply(Event::Changed(&note("a/one", 2, "ours")));
        table.apply(Event::Deleted(&note("a/one", 3, "ours")));
        table.written(&note("a/one", 2, "ours"));
    });

    assert_eq!([changed.as_deref(), deleted.as_deref()], [Some("later"), None]);
}

#[test]
fn a_late_deletion_leaves_the_object_that_we_have_made_since() {
    let text = text_after(|table| {
        table.written(&note("a/one", 3, "made again"));
        table.apply(Event::Deleted(&note("a/one", 2, "old")));
    });

    assert_eq!(text.as_deref(), Some("made again"));
}
