//! The decision about `maxRunTime`, which a webhook carries out.

use crate::plan::{
    context::Context,
    report::{Report, Topic, Verdict, why},
};

const SUBJECT: &str = "maxRunTime";

pub fn report(context: &Context<'_>, report: &mut Report) {
    let Some(sharing) = &context.asked.sharing else { return };
    if sharing.max_run_time.is_none()
        && sharing.teams.iter().all(|team| team.max_run_time.is_none())
    {
        return;
    }
    let verdict = if context.serves_webhooks(Topic::Sharing, SUBJECT) {
        Verdict::enabled(why!(Requested, "each new job is given its queue's time limit"))
    } else {
        Verdict::withheld(why!(
            WebhooksOff,
            "the operator serves no webhooks, so no job is given a time limit"
        ))
    };
    report.add(Topic::Sharing, SUBJECT, verdict.blocking());
}
