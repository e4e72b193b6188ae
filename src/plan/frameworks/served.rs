//! Whether the cluster serves the kinds that a framework's controller needs.

use crate::{
    cluster::questions::{Answer, Question},
    kueue::framework::Framework,
    plan::{
        capabilities::Support,
        context::Context,
        report::{Report, Why, why},
    },
};

enum Served {
    Yes,
    NoCrd,
    /// The CRD serves these versions instead.
    Other(String),
    Unknown(Why),
}

/// With no CRD at all Kueue waits for one, which is no objection.
pub fn check(context: &Context<'_>, framework: Framework, report: &mut Report) -> Support {
    let Some(crd) = framework.crd() else { return Support::Yes };
    let version = framework.version();
    let own = match served(context, &crd, version, report) {
        Served::NoCrd => return Support::Yes,
        Served::Other(others) => {
            return Support::No(why!(
                DependencyMissing,
                "Kueue queues {framework} only at {version}, and the CRD {crd} serves {others}, so \
                 those jobs bypass quota; install a release of its operator that serves {version}"
            ));
        }
        Served::Yes => Support::Yes,
        Served::Unknown(why) => Support::Unknown(why),
    };
    framework.watches().iter().fold(own, |support, watched| {
        let (crd, version) = (watched.crd, watched.version);
        let release = context.capabilities.feature(framework.name(), watched.since);
        if release.is_no() {
            return support;
        }
        let fault = match served(context, crd, version, report) {
            Served::Yes => return support,
            Served::Unknown(why) => return support.and(Support::Unknown(why)),
            Served::NoCrd => "is not installed".to_owned(),
            Served::Other(others) => format!("serves {others}"),
        };
        let why = why!(
            WouldStopKueue,
            "with {framework} on, Kueue watches {crd} at {version}, and exits because that CRD \
             {fault}; install it at that version"
        );
        support.and(if release == Support::Yes { Support::No(why) } else { Support::Unknown(why) })
    })
}

fn served(context: &Context<'_>, crd: &str, version: &str, report: &mut Report) -> Served {
    let Some(entry) = context.cluster.crds.named(crd).found() else { return Served::NoCrd };
    let question =
        Question::ServedVersions { crd: crd.to_owned(), resource_version: entry.revision.version };
    match report.ask(context.cluster, question) {
        Ok(Answer::Versions(all)) if all.iter().any(|one| one == version) => Served::Yes,
        Ok(Answer::Versions(all)) if all.is_empty() => Served::Other("no version".to_owned()),
        Ok(Answer::Versions(all)) => Served::Other(all.join(", ")),
        Ok(_) => {
            report.note(format!(
                "Not checked: whether {crd} serves {version}. Its CRD in the input has no versions."
            ));
            Served::Yes
        }
        Err(cause) => {
            Served::Unknown(why!(ReadFailed, "cannot tell whether {crd} serves {version}: {cause}"))
        }
    }
}
