//! How soon LocalQueues exist, against a client that does nothing but create them.

use std::time::{Duration, Instant};

use futures::{AsyncBufReadExt, StreamExt, stream::LocalBoxStream};
use kube::api::WatchParams;
use queue_steward::client::requests::Collection;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{
    fleet,
    footprint::cpu_time,
    results::{Figure, Results, p95_ratio},
    site::{Site, Size, in_bulk},
    support::{
        objects::{LOCAL_QUEUE, NAMESPACE},
        operator::Operator,
        wait::PATIENCE,
    },
};

pub const SAMPLES: usize = 100;
/// Lets the operator and the server finish with one sample before the next.
const REST: Duration = Duration::from_millis(40);

/// A watch, from now on.
pub struct Events(LocalBoxStream<'static, String>);

impl Events {
    pub async fn of(site: &Site, collection: &Collection) -> Self {
        let version = collection.list(&site.plane.client, |_| Ok(())).await.unwrap();
        let params = WatchParams::default().disable_bookmarks();
        let watch = collection.request().watch(&params, &version).unwrap();
        let lines = site.plane.client.request_stream(watch).await.unwrap().lines();
        Self(lines.map(Result::unwrap).boxed_local())
    }

    pub async fn next_within(&mut self, limit: Duration) -> Option<String> {
        timeout(limit, self.0.next()).await.ok().map(|event| event.expect("the watch to last"))
    }

    /// Waits for an event that has each of these in its JSON.
    pub async fn until(&mut self, parts: &[&str]) {
        loop {
            let event = self.next_within(PATIENCE).await.expect("an event");
            if parts.iter().all(|part| event.contains(part)) {
                return;
            }
        }
    }
}

pub async fn after_a_label(site: &Site, operator: &Operator, results: &mut Results) {
    let (labelled, bare) = (|n| format!("labelled-{n}"), |n| format!("bare-{n}"));
    in_bulk(SAMPLES, async |n| {
        site.create(&fleet::namespace(&labelled(n), false)).await;
        site.create(&fleet::namespace(&bare(n), false)).await;
    })
    .await;
    let mut events = Events::of(site, &Collection::new(LOCAL_QUEUE.0, "localqueues")).await;
    let label = json!({"metadata": {"labels": {"kueue.openshift.io/managed": "true"}}});

    let (mut ours, mut base) = (Vec::new(), Vec::new());
    for n in 0..SAMPLES {
        operator.settled().await;
        sleep(REST).await;
        let started = Instant::now();
        site.create_queue_barely(&bare(n)).await;
        base.push(started.elapsed());

        sleep(REST).await;
        let (started, sought) = (Instant::now(), format!(r#""namespace":"{}""#, labelled(n)));
        site.plane.edit(NAMESPACE, &labelled(n), &label).await;
        events.until(&[&sought]).await;
        ours.push(started.elapsed());
    }
    let at_most = (site.size == Size::Large).then_some(10.0);
    results.add(
        site.size,
        p95_ratio("A labelled namespace to its LocalQueue, p95", &ours, &base, at_most),
    );
}

#[derive(Clone, Copy)]
enum Writer {
    Operator,
    Creates,
    Applies,
}

/// The order of the rounds cancels any drift in the server's speed.
pub async fn from_cold(site: &Site, results: &mut Results) {
    use Writer::*;
    let count = site.size.count();
    let (mut times, mut reading, mut cpu) = ([Duration::ZERO; 3], Duration::ZERO, Duration::ZERO);
    for writer in [Operator, Creates, Applies, Applies, Creates, Operator] {
        let name = |n| format!("{}/default", fleet::team(n));
        in_bulk(count, async |n| site.plane.delete(LOCAL_QUEUE, &name(n)).await).await;
        let (started, mut running) = (Instant::now(), None);
        match writer {
            Creates => {
                in_bulk(count, async |n| site.create_queue_barely(&fleet::team(n)).await).await
            }
            Applies => {
                in_bulk(count, async |n| site.apply_queue_barely(&fleet::team(n)).await).await
            }
            Operator => {
                let operator = running.insert(site.start_operator().await);
                site.wait_for_queues(operator, 1).await;
                reading += started.elapsed() / 2;
                site.wait_for_queues(operator, count).await;
            }
        }
        times[writer as usize] += started.elapsed() / 2;
        if let Some(mut operator) = running {
            cpu += cpu_time(&operator) / 2;
            operator.process.terminate().await;
        }
    }
    let [ours, creates, applies] = times;
    let mut add = |name, ours: Duration, base: Duration, at_most, more: &str| {
        let (value, detail) =
            (ours.div_duration_f64(base), format!("{ours:.2?} against {base:.2?}{more}"));
        results.add(site.size, Figure { name, value, unit: "×", at_most, detail });
    };
    let spent = format!("; {reading:.2?} until the first, {cpu:.2?} of our CPU");
    add(
        "All LocalQueues from process start, against bare creates",
        ours,
        creates,
        Some(1.5),
        &spent,
    );
    add(
        "From the first LocalQueue to the last, against bare applies",
        ours - reading,
        applies,
        None,
        "",
    );
}
