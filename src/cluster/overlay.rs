//! Files whose objects take the place of the cluster's own, for `plan --live`.

use std::path::PathBuf;

use serde_json::value::RawValue;

use super::{
    Cluster, Source,
    offline::{Snapshot, sources_of},
    questions::{Answer, Question},
};
use crate::client::files::{self, Document, Error};

#[derive(Default)]
pub struct Overlay {
    /// The files by themselves, which refuses what `plan -f` refuses.
    files: Snapshot,
    objects: Vec<(Source, Box<RawValue>)>,
}

impl Overlay {
    pub fn read(inputs: &[PathBuf]) -> Result<Self, Error> {
        let mut overlay = Self::default();
        files::read(inputs, |document| overlay.add(document))?;
        Ok(overlay)
    }

    pub fn add(&mut self, document: &Document<'_>) -> Result<(), Error> {
        let copies = sources_of(document).map(|source| (source, document.json.to_owned()));
        self.objects.extend(copies);
        self.files.add(document)
    }

    /// Whether the files bring CRDs, whose kinds the cluster may not serve yet.
    pub fn has_crds(&self) -> bool {
        self.objects.iter().any(|(source, _)| *source == Source::Crds)
    }

    pub fn lay_over(&self, source: Source, cluster: &mut Cluster) -> Result<(), String> {
        let mut objects = self.objects.iter().filter(|(of, _)| *of == source);
        objects.try_for_each(|(_, json)| cluster.load(source, json))
    }

    /// Replaces the API server's answer where the files give a better one.
    pub fn correct(&self, question: &Question, answer: &mut Answer) {
        match (question, &*answer) {
            // Compiling a selector is a dry-run create, which a read-only role may not make.
            (Question::Selector(_), Answer::Failed(_)) => *answer = self.files.answer_one(question),
            (Question::ServedVersions { .. } | Question::Plural { .. }, _) => {
                if let defined @ (Answer::Versions(_) | Answer::Plural(Some(_))) =
                    self.files.answer_one(question)
                {
                    *answer = defined;
                }
            }
            _ => {}
        }
    }
}
