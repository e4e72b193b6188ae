//! Which settings the installed release takes, beside those that others have written. They come from
//! `fairSharing` and from a legacy configuration.

use serde_json::json;

use super::{
    capabilities::Support,
    commands,
    draft::Draft,
    fair_sharing::FairSharing,
    legacy::translation::Carried,
    report::{Report, Topic, Verdict, why},
};
use crate::{
    cluster::questions::{Answer, Question},
    k8s::release::Release,
    kueue::{
        config::{Setting, SettingValue},
        scheduler_settings::SchedulerSettings,
    },
};

/// The first kueue-operator that has each setting, by the start of its path. The first match counts,
/// and 1.0 has every setting that is not listed.
const SINCE: [(&str, Release); 4] = [
    ("gangScheduling.byWorkload.admission", Release::new(1, 0)),
    ("gangScheduling.byWorkload.", Release::new(1, 5)),
    ("admissionFairSharing.", Release::new(1, 4)),
    ("multiKueue.", Release::new(1, 3)),
];

/// Kueue 0.19 waits for pods by default, and for 30 minutes. Before it, writing the old defaults
/// would restart Kueue and change nothing.
const NEW_DEFAULTS_SINCE: Release = Release::new(1, 5);

/// The fields that say which other fields their section may have.
const SWITCHES: [&str; 2] = ["gangScheduling.policy", "admissionFairSharing.configuration"];

#[derive(Debug)]
pub struct Settings {
    /// All of them as they will be, in the live order.
    pub result: Vec<Setting>,
    /// The part that we apply.
    pub applied: Vec<Setting>,
}

pub fn plan(draft: &Draft<'_>, report: &mut Report) -> Settings {
    for (from, cause) in &draft.legacy.dropped {
        let why = why!(NotInSchema, "{from} is not carried over: {cause}");
        report.add(Topic::Legacy, from, Verdict::withheld(why));
    }
    let mut planner = Planner { draft, applied: Vec::new(), their_sections: Vec::new() };
    for kind in FairSharing::asked(draft.context) {
        let verdict = planner.turn_on(kind);
        kind.report(draft.context, verdict, report);
    }
    let of_fair_sharing = planner.applied.clone();
    let is_overruled =
        |setting: &Setting| of_fair_sharing.iter().any(|own| section(own) == section(setting));
    for Carried { from, setting } in &draft.legacy.settings {
        let verdict = if is_overruled(setting) && !of_fair_sharing.contains(setting) {
            Verdict::withheld(why!(DisabledByUser, "sharing.fairSharing replaces it")).harmless()
        } else if is_overruled(setting) {
            Verdict::enabled(why!(Requested, "sharing.fairSharing asks for the same"))
        } else {
            planner.carry_over(setting, report)
        };
        report.add(Topic::Legacy, from, verdict);
    }
    for default in draft.legacy.defaults.iter().filter(|default| !is_overruled(&default.setting)) {
        planner.carry_over_default(default, report);
    }
    planner.keep_shared_sections_valid();
    planner.finish()
}

struct Planner<'a> {
    draft: &'a Draft<'a>,
    applied: Vec<Setting>,
    /// Sections in which someone else has set one of the [`SWITCHES`] otherwise.
    their_sections: Vec<String>,
}

impl<'a> Planner<'a> {
    fn in_force(&self, setting: &Setting) -> Option<&'a Setting> {
        self.draft.live.spec.settings.iter().find(|live| live.is_same_field(setting))
    }

    /// Goes on applying the live value, if it is ours.
    fn keep(&mut self, in_force: Option<&Setting>) {
        let ours = in_force.filter(|live| self.draft.live.ownership.ours(&live.steps()));
        self.applied.extend(ours.cloned());
    }

    fn is_in_their_section(&self, setting: &Setting) -> bool {
        self.their_sections.iter().any(|name| name == section(setting))
    }

    fn turn_on(&mut self, kind: FairSharing) -> Verdict {
        let (draft, settings) = (self.draft, kind.settings());
        let switch = &settings[0];
        let is_on = kind.is_on(&SchedulerSettings::of_resource(&draft.live.spec));
        match kind.support(draft.context) {
            Support::Yes => {}
            Support::Unknown(_) if is_on => {}
            Support::No(why) | Support::Unknown(why) => return Verdict::withheld(why),
        }
        match section_owner(draft, switch) {
            Some(owner) if is_on => {
                let restart = (kind == FairSharing::WithinTeams).then_some(
                    "a queue that Kueue knew before follows it from Kueue's next restart",
                );
                return kind.enabled().and(Some(format!("{owner} has turned it on"))).and(restart);
            }
            Some(owner) => {
                let (section, command) =
                    (section(switch), commands::remove_setting(section(switch)));
                return Verdict::conflict(why!(
                    OwnedByOther,
                    "{owner} has set Kueue's {section} otherwise. To hand it to queue-steward: {command}"
                ));
            }
            None => {}
        }
        // Both kinds wait for each other, so that Kueue restarts once.
        let mut asked =
            FairSharing::asked(draft.context).filter(|kind| kind.is_for_queues(draft.context));
        if !is_on && draft.exists && asked.any(|kind| kind.awaits_queues(draft.context)) {
            return Verdict::withheld(why!(
                Pending,
                "Kueue gets this setting once the ClusterQueues have theirs"
            ));
        }
        // The half-life and the weights of a legacy configuration are its author's choice.
        let mut carried = draft.legacy.settings.iter().map(|carried| &carried.setting);
        if kind == FairSharing::BetweenTeams || !carried.any(|setting| setting.path == switch.path)
        {
            self.applied.extend(settings);
        }
        kind.enabled()
    }

    fn carry_over(&mut self, setting: &Setting, report: &mut Report) -> Verdict {
        let in_force = self.in_force(setting);
        let (setting, support) = resolve(self.draft, setting, report);
        match support {
            Support::Yes => {}
            Support::No(why) => return Verdict::withheld(why),
            Support::Unknown(why) => {
                self.keep(in_force);
                return if in_force.is_some() {
                    Verdict::enabled(why)
                } else {
                    Verdict::withheld(why)
                };
            }
        }
        if let Some(conflict) = blocker(self.draft, &setting, in_force) {
            if SWITCHES.contains(&setting.path.as_str()) {
                self.their_sections.push(section(&setting).to_owned());
            }
            self.keep(in_force);
            return conflict;
        }
        if self.is_in_their_section(&setting) {
            return Verdict::conflict(why!(
                OwnedByOther,
                "{} is someone else's",
                section(&setting)
            ));
        }
        if let Some(refusal) = overflow(self.draft, &setting, &self.applied) {
            return refusal;
        }
        let caveat = (setting.path == "integrations.externalFrameworks").then_some(
            "kueue-operator gives Kueue the resource's plural name, but Kueue expects its Kind. \
             Check that Kueue recognises it",
        );
        let verdict = Verdict::enabled(why!(Requested, "carried over to {}", setting.path));
        self.applied.push(setting);
        verdict.and(caveat)
    }

    /// What the file left unsaid gives way to anyone's choice, and is no conflict.
    fn carry_over_default(&mut self, Carried { from, setting }: &Carried, report: &mut Report) {
        let in_force = self.in_force(setting);
        let is_taken =
            blocker(self.draft, setting, in_force).is_some() || self.is_in_their_section(setting);
        let needed = self.draft.context.capabilities.release(from, NEW_DEFAULTS_SINCE);
        let (_, support) = resolve(self.draft, setting, report);
        match needed.and(support) {
            Support::No(_) => {}
            Support::Yes if !is_taken => {
                let (path, value) = (&setting.path, json!(setting.value));
                let why = why!(Requested, "the file leaves it out, which meant {path}: {value}");
                report.add(Topic::Legacy, from, Verdict::enabled(why));
                self.applied.push(setting.clone());
            }
            Support::Yes | Support::Unknown(_) => self.keep(in_force),
        }
    }

    /// What remains of a section that someone else has a part in must still be valid.
    fn keep_shared_sections_valid(&mut self) {
        let draft = self.draft;
        for setting in &draft.live.spec.settings {
            let has_switch = SWITCHES.iter().any(|switch| switch.starts_with(section(setting)));
            let is_shared = has_switch && section_owner(draft, setting).is_some();
            if is_shared && !self.applied.iter().any(|applied| applied.is_same_field(setting)) {
                self.keep(Some(setting));
            }
        }
    }

    fn finish(self) -> Settings {
        let (live, applied) = (self.draft.live, self.applied);
        let merged = live.spec.settings.iter().filter_map(|old| {
            let new = applied.iter().find(|new| new.is_same_field(old));
            new.or(live.ownership.theirs(&old.steps()).map(|_| old))
        });
        let added = applied
            .iter()
            .filter(|new| !live.spec.settings.iter().any(|old| old.is_same_field(new)));
        let result: Vec<Setting> = merged.chain(added).cloned().collect();
        Settings {
            applied: result.iter().filter(|setting| applied.contains(setting)).cloned().collect(),
            result,
        }
    }
}

fn section(setting: &Setting) -> &str {
    setting.path.split('.').next().unwrap_or_default()
}

fn section_owner(draft: &Draft<'_>, setting: &Setting) -> Option<String> {
    let mut siblings =
        draft.live.spec.settings.iter().filter(|other| section(other) == section(setting));
    siblings.find_map(|other| draft.live.ownership.theirs(&other.steps()))
}

/// The setting as it would be written, and whether the cluster takes it.
fn resolve(draft: &Draft<'_>, setting: &Setting, report: &mut Report) -> (Setting, Support) {
    let (mut setting, context) = (setting.clone(), draft.context);
    let since = SINCE
        .iter()
        .find(|(start, _)| setting.path.starts_with(start))
        .map_or(Release::new(1, 0), |(_, since)| *since);
    let mut served = Support::Yes;
    if let SettingValue::Entry(fields) = &mut setting.value
        && let Some(kind) = fields.remove("kind")
    {
        let api_version =
            ["group", "version"].map(|part| fields.get(part).map_or("", String::as_str)).join("/");
        let missing = why!(
            DependencyMissing,
            "{api_version} has no {kind}, so its resource name is unknown; install its CRD"
        );
        match report.ask(context.cluster, Question::Plural { api_version, kind }) {
            Ok(Answer::Plural(Some(plural))) => {
                drop(fields.insert("resource".to_owned(), plural.clone()))
            }
            Ok(_) => served = Support::Unknown(missing),
            Err(cause) => {
                served = Support::Unknown(why!(ReadFailed, "its resource name is unknown: {cause}"))
            }
        }
    }
    let path =
        format!("spec.config.{}{}", setting.path, if setting.key().is_some() { ".*" } else { "" });
    let value = (served == Support::Yes).then(|| json!(setting.value));
    let support =
        context.capabilities.versioned(&setting.path, since, &path, value.as_ref()).and(served);
    (setting, support)
}

/// The conflict, if the setting would change what someone else wrote.
fn blocker(draft: &Draft<'_>, setting: &Setting, in_force: Option<&Setting>) -> Option<Verdict> {
    let in_force = in_force.filter(|other| *other != setting)?;
    let owner = if SWITCHES.contains(&setting.path.as_str()) {
        section_owner(draft, setting)?
    } else {
        draft.live.ownership.theirs(&in_force.steps())?
    };
    let place = if setting.key().is_some() { &setting.path } else { section(setting) };
    Some(Verdict::conflict(why!(
        OwnedByOther,
        "{owner} set {} to {}, where the legacy configuration has {}. To use the latter: {}",
        setting.path,
        json!(in_force.value),
        json!(setting.value),
        commands::remove_setting(place)
    )))
}

/// Others' entries count towards a list's limit too.
fn overflow(draft: &Draft<'_>, setting: &Setting, applied: &[Setting]) -> Option<Verdict> {
    setting.key()?;
    let live = draft.live;
    let theirs =
        live.spec.settings.iter().filter(|other| live.ownership.theirs(&other.steps()).is_some());
    let others = theirs.filter(|other| !applied.contains(other)).chain(applied);
    let list =
        others.filter(|other| other.path == setting.path && *other != setting).chain([setting]);
    let values = json!(list.map(|entry| &entry.value).collect::<Vec<_>>());
    match draft.context.capabilities.schema(
        "one more entry",
        &format!("spec.config.{}", setting.path),
        Some(&values),
    ) {
        Support::No(refusal) => Some(Verdict::withheld(why!(LimitExceeded, "{}", refusal.message))),
        _ => None,
    }
}
