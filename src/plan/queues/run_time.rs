//! The decision about `maxRunTime`, which a webhook carries out.

use crate::{
    kueue::capabilities::Feature,
    plan::{
        capabilities::Support,
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
};

const SUBJECT: &str = "maxRunTime";

pub fn report(context: &Context<'_>, report: &mut Report) {
    let Some(sharing) = &context.asked.sharing else { return };
    if sharing.max_run_time.is_none()
        && sharing.teams.iter().all(|team| team.max_run_time.is_none())
    {
        return;
    }
    let support = context.capabilities.feature(SUBJECT, Feature::FREES_QUOTA_AT_TIME_LIMIT);
    let verdict = if let Support::No(mut why) = support {
        why.message += ". Before that, a job that is stopped at its limit can keep its quota";
        Verdict::withheld(why)
    } else if context.serves_webhooks(Topic::Sharing, SUBJECT) {
        Verdict::enabled(why!(Requested, "each new job is given its queue's time limit"))
    } else {
        Verdict::withheld(why!(
            WebhooksOff,
            "the operator serves no webhooks, so no job is given a time limit"
        ))
    };
    report.add(Topic::Sharing, SUBJECT, verdict.blocking());
}
