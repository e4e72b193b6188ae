//! What `check` prints.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    finding::{self, Worded},
    notes,
    viewer::{Viewer, Voice, capital, list, names, sentences},
};
use crate::{
    explain::{
        Explainer,
        check::outcome::{Judgement, MostNow, Outcome, Unknown, Verdict, Wait},
        diagnose::finding::{Finding, Reason},
        few::Few,
        forecast::Outlook,
        scheduler::lines::Place,
    },
    k8s::meta::Id,
    terminal::{Page, Style},
};

#[derive(Serialize)]
pub struct Json<'a> {
    verdicts: Vec<Row<'a>>,
    unseen: BTreeMap<&'a str, &'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    object: String,
    namespace: &'a str,
    verdict: Verdict,
    message: String,
    /// Only those that the viewer may know of.
    preempts: Vec<Preempted<'a>>,
    place: Option<Place>,
    most_now: Vec<MostNow<'a>>,
    findings: Vec<Worded<'a>>,
}

#[derive(Serialize)]
struct Preempted<'a> {
    object: String,
    namespace: &'a str,
}

pub fn json<'a>(
    model: &Explainer<'a>,
    viewer: Viewer<'_>,
    judgements: &[Judgement<'a>],
) -> Json<'a> {
    let rows = judgements.iter().map(|judgement| {
        let named = judgement.preempts.iter().filter(|id| viewer.may_name(**id));
        Row {
            object: judgement.id.to_string(),
            namespace: judgement.id.namespace,
            verdict: judgement.outcome.verdict(),
            message: summary(viewer, judgement),
            preempts: named
                .map(|id| Preempted { object: id.to_string(), namespace: id.namespace })
                .collect(),
            place: judgement.place,
            most_now: judgement.most_now.clone(),
            findings: judgement
                .findings
                .iter()
                .map(|found| Worded::new(viewer, judgement.id, found))
                .collect(),
        }
    });
    Json { verdicts: rows.collect(), unseen: finding::unseen(viewer, &model.snapshot.sight) }
}

pub fn text(
    model: &Explainer<'_>,
    viewer: Viewer<'_>,
    judgements: &[Judgement<'_>],
    mut page: Page,
) -> String {
    for (place, judgement) in judgements.iter().enumerate() {
        if place > 0 {
            page.gap();
        }
        let verdict = judgement.outcome.verdict();
        let style = match verdict {
            Verdict::Starts => Style::Good,
            Verdict::Never => Style::Bad,
            Verdict::Waits | Verdict::Unknown => Style::Notable,
        };
        page.span(&format!("{}: ", judgement.id.seen_from("")), Style::Bold);
        page.line(0, &format!("{verdict:?}"), style);
        page.paragraph(2, &summary(viewer, judgement), Style::Plain);
        finding::write_all(&mut page, viewer, judgement.id, &judgement.findings, false);
    }
    if judgements.iter().any(|judgement| judgement.outcome.verdict() == Verdict::Unknown) {
        finding::write_unseen(&mut page, viewer, &model.snapshot.sight);
    }
    page.finish()
}

/// For whoever has just submitted it.
pub fn warning(viewer: Viewer<'_>, subject: Id<'_>, finding: &Finding<'_>) -> String {
    let finding = Finding { outlook: Outlook::Incidental, ..finding.clone() };
    format!("This will never start. {}", finding::in_one_line(viewer, subject, &finding))
}

fn summary(
    viewer: Viewer<'_>,
    Judgement { id, outcome, findings, preempts, place, most_now }: &Judgement<'_>,
) -> String {
    let voice = viewer.about(*id);
    let outcome = match outcome {
        Outcome::Starts { queue: None, .. } => {
            "It would bypass the queues, and be placed now.".to_owned()
        }
        Outcome::Starts { queue: Some(queue), flavors } if flavors.is_empty() => {
            format!("Queue {queue} would start it now.")
        }
        Outcome::Starts { queue: Some(queue), flavors } => {
            format!("Queue {queue} would start it now, in flavor {}.", names(&Few::of(flavors, 4)))
        }
        Outcome::Waits(wait) => waits(voice, wait),
        Outcome::Unknown(unknown) => is_unknown(voice, unknown),
        // A job that is yet to be submitted may preempt that work.
        Outcome::Never
            if findings.first().is_some_and(|it| it.reason == Reason::HeldByStuckWork) =>
        {
            "It would not run for as long as stuck work keeps the quota.".to_owned()
        }
        Outcome::Never => "It would not run, however long it waited.".to_owned(),
    };
    let preempts = (!preempts.is_empty()).then(|| {
        format!("It would preempt {}.", voice.objects(&Few::of(preempts.iter().copied(), 8)))
    });
    let place = place.and_then(|place| match notes::place(place) {
        Some(ahead) => Some(format!("It would have {ahead}.")),
        None => place.exact.then(|| "It would be first in line.".to_owned()),
    });
    let most = list(&Few::of(most_now, 6), |MostNow { flavor, resource, amount }| {
        format!("{amount} {resource} in {flavor}")
    });
    let most = (!most.is_empty()).then(|| format!("The most that would start now is {most}."));
    sentences([outcome].into_iter().chain(preempts).chain(place).chain(most))
}

fn waits(voice: Voice<'_>, wait: &Wait<'_>) -> String {
    match wait {
        Wait::ForKueue => "It would wait for Kueue to come back.".to_owned(),
        Wait::LikeAnother => "It would wait, as one like it does.".to_owned(),
        Wait::ForItsTurn => "It would wait its turn in a StrictFIFO line.".to_owned(),
        Wait::ForQuota(queue) => format!("It would wait for quota in queue {queue}."),
        Wait::ForCheck(check) => {
            format!("It would wait for AdmissionCheck {check}, with its quota reserved.")
        }
        Wait::ForGate => "It would wait until its admission gate is lifted.".to_owned(),
        Wait::ForPodGroup => "It would wait for the other pods of its group.".to_owned(),
        Wait::ForReadiness(other) => format!(
            "It would wait until the pods of {} are ready (blockAdmission).",
            voice.object(*other)
        ),
        Wait::ForTopology => "It would wait for room in its topology.".to_owned(),
        Wait::ForRoom => "It would wait for room on a node.".to_owned(),
        Wait::ForNewNode => "It would wait for a node to be added.".to_owned(),
        Wait::ForResourceQuota => {
            "Some of its pods would wait for the namespace's ResourceQuota.".to_owned()
        }
        Wait::InPart { started, replicas } => format!(
            "{started} of its {replicas} replicas would start now, and the others would wait."
        ),
    }
}

fn is_unknown(voice: Voice<'_>, unknown: &Unknown<'_>) -> String {
    match unknown {
        Unknown::Unread(object) => format!("{} could not be read.", capital(voice.named(*object))),
        Unknown::NoPodTemplate => format!("Its queue is in order, but a {}'s manifest does not say what its pods request.", voice.subject.kind),
        Unknown::CohortUnread => "The other queues of its cohort could not be read, so what is free is not known.".to_owned(),
        Unknown::NodesUnread => "No quota is in its way. The nodes and their pods could not be read, so it may find no room.".to_owned(),
        Unknown::PreemptionUnread => "Too little is free, and it may preempt. Other jobs, its priority, or Kueue's settings or version could not be read.".to_owned(),
        Unknown::Targets => "Too little quota is free, and it may preempt. What Kueue would stop depends on chance, or on past use.".to_owned(),
        Unknown::Race(other) => format!("It could preempt, but what that frees may go first to {}.", voice.object(*other)),
        Unknown::UsageOrder => "It fits, but its place in a StrictFIFO line depends on what each LocalQueue has used.".to_owned(),
        Unknown::PartialAdmission => "Too little quota is free for all of its pods, and Kueue may start it with fewer.".to_owned(),
        Unknown::TooManyReplicas(tried) => format!("{tried} of its replicas would start now. No more are tried."),
        Unknown::SeeFindings => "It may not start whole.".to_owned(),
        Unknown::Doubt(doubt) => voice.doubt(doubt),
    }
}
