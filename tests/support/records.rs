//! Made-up UsageRecords, and reports from a cluster.

use fastrand::Rng;
use queue_steward::history::{
    figures::{Consumption, Figures, FlavorResource, Hardware, Held, Name, Owner, Waits},
    period::{self, DAY, Period},
    record::Record,
};
use serde_json::{Value, json};

use super::{
    control_plane::{ADMIN, ControlPlane, repository},
    crds::read_objects,
    fleet::GPU,
    objects::object,
    requests::Kind,
    rig::items,
    steward::{self, Outcome},
    wait::{eventually, until},
};

pub const USAGE_RECORD: Kind = ("queue-steward.io/v1alpha1", "UsageRecord");

pub fn crds() -> Vec<Value> {
    read_objects(&repository().join("deploy/base/usage-record.yaml"))
}

/// The first second of the day so many before today.
pub fn days_ago(days: u64) -> u64 {
    (period::now() / DAY - days) * DAY
}

/// As Kubernetes writes a time.
pub fn written(time: u64) -> String {
    period::timestamp(time).to_string()
}

pub fn read_time(text: &Value) -> u64 {
    period::seconds(text.as_str().unwrap().parse().unwrap())
}

fn hours(hours: f64) -> Consumption {
    Consumption::of(hours, 3600.0)
}

fn of(flavor: &str, resource: &str) -> FlavorResource {
    FlavorResource { flavor: Name::from_ref(flavor), resource: Name::from_ref(resource) }
}

/// `namespace` is `name/uid`.
fn owner(namespace: &str, team: &str) -> Owner {
    Owner { namespace: Name::from_ref(namespace), queue: Name::from_ref(team) }
}

/// A record that was watched throughout.
pub struct MadeUp(pub Record);

impl MadeUp {
    /// Such as `2026-03-01`.
    pub fn on(date: &str) -> Self {
        Self::of_day(period::start_of(date.parse().unwrap()))
    }

    pub fn of_day(from: u64) -> Self {
        Self::of(Period { from, until: from + DAY })
    }

    pub fn of(period: Period) -> Self {
        let figures = Figures { accelerators: [Name::from_ref(GPU)].into(), ..Figures::default() };
        Self(Record { period, watched_seconds: period.length(), keep_days: None, figures })
    }

    /// GPU-hours: in all, borrowed and preempted. `namespace` is `name/uid`.
    pub fn held(
        mut self,
        (namespace, team, flavor): (&str, &str, &str),
        amounts: [f64; 3],
    ) -> Self {
        let [all, borrowed, preempted] = amounts.map(hours);
        let figures = &mut self.0.figures;
        figures
            .held
            .push(((owner(namespace, team), of(flavor, GPU)), Held { all, borrowed, preempted }));
        figures.hardware.push((of(flavor, GPU), Hardware { used: all, ..Hardware::default() }));
        self
    }

    /// GPU-hours of a team's quota, and as much hardware.
    pub fn quota(mut self, team: &str, flavor: &str, amount: f64) -> Self {
        let (figures, all) = (&mut self.0.figures, hours(amount));
        figures.quota.push(((Name::from_ref(team), of(flavor, GPU)), all));
        figures.hardware.push((of(flavor, GPU), Hardware { all, ..Hardware::default() }));
        self
    }

    pub fn waited(
        mut self,
        (namespace, team, flavor): (&str, &str, &str),
        seconds: &[u64],
        preempted: u64,
    ) -> Self {
        let mut waits = Waits { preempted, ..Waits::default() };
        seconds.iter().for_each(|seconds| waits += Waits::admission_after(*seconds));
        self.0.figures.waits.push(((owner(namespace, team), Name::from_ref(flavor)), waits));
        self
    }

    /// Gives each GPU this much of another resource too, and a little more or less.
    fn with_each_gpu(mut self, resource: &str, amount: f64, random: &mut Rng) -> Self {
        let Figures { held, quota, hardware, .. } = &mut self.0.figures;
        let times = |gpus: Consumption, factor: f64| hours(gpus.hours() * factor);
        let is_gpu = |of: &FlavorResource| *of.resource == GPU;
        for ((owner, gpus), Held { all, borrowed, preempted }) in
            held.clone().into_iter().filter(|row| is_gpu(&row.0.1))
        {
            let factor = amount * (0.5 + random.f64() / 2.0);
            let [all, borrowed, preempted] =
                [all, borrowed, preempted].map(|gpus| times(gpus, factor));
            held.push(((owner, of(&gpus.flavor, resource)), Held { all, borrowed, preempted }));
            hardware
                .push((of(&gpus.flavor, resource), Hardware { used: all, ..Hardware::default() }));
        }
        for ((team, gpus), all) in quota.clone().into_iter().filter(|row| is_gpu(&row.0.1)) {
            let all = times(all, amount * (0.95 + random.f64() / 20.0));
            quota.push(((team, of(&gpus.flavor, resource)), all));
            hardware.push((of(&gpus.flavor, resource), Hardware { all, ..Hardware::default() }));
        }
        self
    }

    pub fn object(mut self) -> Value {
        self.0.figures.add(Figures::default());
        let name = period::date(self.0.period.from).to_string();
        object(USAGE_RECORD, &name, json!({"spec": self.0.into_spec().unwrap()}))
    }
}

/// An organisation whose days are drawn at random. Every team has quota in every flavor.
pub struct Organisation {
    pub teams: Vec<String>,
    pub flavors: Vec<String>,
    pub namespaces: usize,
    /// How many of them work on one day, each in two flavors.
    pub busy: usize,
}

impl Organisation {
    /// 200 teams, 16 flavors and 5,000 namespaces, of which 300 are busy.
    pub fn large() -> Self {
        let teams = (0..200).map(|number| format!("machine-learning-group-{number:03}")).collect();
        let flavors = (0..16).map(|number| format!("nvidia-h100-80gb-hbm3-{number:02}")).collect();
        Self { teams, flavors, namespaces: 5000, busy: 300 }
    }

    /// `seed` alone decides what is drawn.
    pub fn record(&self, period: Period, seed: u64) -> Value {
        let (mut record, random) = (MadeUp::of(period), &mut Rng::with_seed(seed));
        let length = period.length() as f64 / 3600.0;
        let gpus = |team: usize| [16.0, 8.0, 8.0, 4.0][team % 4];
        let usual_part = |team: usize| [1.1, 1.3, 0.6, 0.9, 0.35][team % 5];
        for (number, team) in self.teams.iter().enumerate() {
            for flavor in &self.flavors {
                // Nodes come and go, so that no two figures are alike.
                record =
                    record.quota(team, flavor, gpus(number) * length * (1.0 - random.f64() / 50.0));
            }
        }
        let for_each_team = (self.busy as f64 / self.teams.len() as f64).max(1.0);
        for number in random.choose_multiple(0..self.namespaces, self.busy) {
            let uid = Rng::with_seed(number as u64).u128(..);
            let (namespace, team) =
                (format!("project-{number:04}/{uid:036x}"), number % self.teams.len());
            let share = gpus(team) * length / for_each_team;
            for flavor in random.choose_multiple(&self.flavors, 2) {
                let (whose, all) = (
                    (&*namespace, &*self.teams[team], &**flavor),
                    share * usual_part(team) * (0.3 + random.f64()),
                );
                let borrowed = (all - share * 0.9).max(0.0);
                let longest = 9000.0 * usual_part(team).powi(3);
                let waits = Vec::from_iter(
                    (0..random.u32(1..20)).map(|_| (random.f64().powi(3) * longest) as u64),
                );
                record = record.held(whose, [all, borrowed, borrowed * random.f64() / 2.0]).waited(
                    whose,
                    &waits,
                    (borrowed > 0.0).into(),
                );
            }
        }
        record.with_each_gpu("cpu", 12.0, random).with_each_gpu("memory", 120.0, random).object()
    }
}

/// The sum of a field over the rows of a report's `usage` that have this subject and are of GPUs.
pub fn gpu_hours(report: &Value, subject: &str, field: &str) -> f64 {
    let by = report["by"].as_str().unwrap();
    let rows =
        items(&report["usage"]).iter().filter(|row| row[by] == subject && row["resource"] == GPU);
    rows.map(|row| row[field].as_f64().unwrap()).sum()
}

/// Waits for the clock, and returns that time.
pub async fn at(time: u64) -> u64 {
    eventually("the time to come", async || period::now() >= time).await;
    time
}

impl ControlPlane {
    /// From yesterday on, so that it does not matter when midnight comes.
    pub fn report_as(&self, user: &str, args: &[&str]) -> Outcome {
        let (kubeconfig, from) = (self.kubeconfig(user), written(days_ago(1)));
        steward::run(
            [&["report", "--from", &from, "--kubeconfig", kubeconfig.to_str().unwrap()], args]
                .concat(),
            "",
        )
    }

    pub fn report(&self, by: &str) -> Value {
        self.report_as(ADMIN, &["--by", by, "-o", "json"]).json()
    }

    /// Waits until the records count everything up to `time`, and returns how far they do.
    pub async fn recorded_through(&self, time: u64) -> u64 {
        let look = async || {
            self.list(USAGE_RECORD).await.last().map(|record| read_time(&record["spec"]["until"]))
        };
        until("the records", look, |until| *until > Some(time)).await.unwrap()
    }
}
