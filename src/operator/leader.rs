//! Leader election on a Lease.
//!
//! Every write to the Lease names the version that was read, so two replicas cannot both win.
//! Expiry is timed on our own clock from when we saw the Lease change, so clocks need not agree.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp,
};
use kube::{Api, Client, api::PostParams};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::client::{
    backoff::Backoff,
    requests::{CallError, timely},
};

const POLL: Duration = Duration::from_secs(1);
const RELEASE_DEADLINE: Duration = Duration::from_secs(3);

pub struct Elector {
    leases: Api<Lease>,
    name: &'static str,
    identity: String,
    duration: Duration,
    /// If another replica holds the Lease: the version that we last saw, and when it expires.
    rival: Option<(Option<String>, Instant)>,
    /// When we sent the last renewal that succeeded.
    renewed: Instant,
}

impl Elector {
    pub fn new(client: Client, namespace: &str, name: &'static str, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| name.to_owned());
        let identity = format!("{host}_{:08x}", fastrand::u32(..));
        let leases = Api::namespaced(client, namespace);
        Self { leases, name, identity, duration, rival: None, renewed: Instant::now() }
    }

    pub async fn acquire(&mut self) {
        let mut backoff = Backoff::default();
        loop {
            match self.claim().await {
                // If the answer was slow, the Lease that it granted may have expired already.
                Ok(true) if Instant::now() < self.safe_until() => {
                    return tracing::info!(identity = self.identity, "became the leader");
                }
                Ok(_) => backoff = Backoff::default(),
                Err(error) => {
                    tracing::warn!(cause = error.to_string(), "cannot read or take the Lease");
                    sleep(backoff.after(&error)).await;
                }
            }
            sleep(POLL).await;
        }
    }

    /// Renews the Lease, and returns well before another replica could take it for expired.
    pub async fn hold(&mut self) {
        loop {
            let (deadline, pause) = (self.safe_until(), self.duration / 5);
            let renewal = async {
                sleep(pause).await;
                loop {
                    match timeout(pause, self.claim()).await.unwrap_or(Err(CallError::TimedOut)) {
                        Ok(held) => return held,
                        Err(error) => {
                            tracing::warn!(cause = error.to_string(), "cannot renew the Lease")
                        }
                    }
                    sleep(pause / 3).await;
                }
            };
            if timeout_at(deadline, renewal).await != Ok(true) {
                return tracing::warn!("lost the Lease; no longer writing");
            }
        }
    }

    /// Lets a standby take over without waiting for the Lease to expire.
    pub async fn release(&self) {
        let release = async {
            // A renewal that was cut off may still land between our read and our write.
            while let Some(mut lease) =
                self.leases.get_opt(self.name).await?.filter(|lease| holder(lease) == self.identity)
            {
                lease.spec.get_or_insert_default().holder_identity = None;
                match self.leases.replace(self.name, &PostParams::default(), &lease).await {
                    Err(kube::Error::Api(status)) if status.is_conflict() => {}
                    result => return result.map(drop),
                }
            }
            Ok(())
        };
        if !matches!(timeout(RELEASE_DEADLINE, release).await, Ok(Ok(()))) {
            tracing::warn!("cannot release the Lease; it will expire");
        }
    }

    fn safe_until(&self) -> Instant {
        self.renewed + self.duration * 2 / 3
    }

    /// Takes or renews the Lease. False while another replica holds it.
    async fn claim(&mut self) -> Result<bool, CallError> {
        let found = timely(self.leases.get_opt(self.name)).await?;
        let now = Instant::now();
        // The holder of a Lease that was deleted may not know it yet, so `rival` then stands.
        if let Some(lease) = &found {
            let version = &lease.metadata.resource_version;
            if holder(lease).is_empty() || holder(lease) == self.identity {
                self.rival = None;
            } else if self.rival.as_ref().is_none_or(|(seen, _)| seen != version) {
                let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
                let lasts =
                    seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs().into()));
                self.rival = Some((version.clone(), now + lasts.unwrap_or(self.duration)));
            }
        }
        if self.rival.as_ref().is_some_and(|(_, expires)| now < *expires) {
            return Ok(false);
        }

        let (exists, mut lease) = (found.is_some(), found.unwrap_or_default());
        let renewal = holder(&lease) == self.identity;
        lease.metadata.name = Some(self.name.to_owned());
        let spec = lease.spec.get_or_insert_default();
        spec.renew_time = Some(MicroTime(Timestamp::now()));
        spec.lease_duration_seconds =
            Some(self.duration.as_millis().div_ceil(1000).try_into().unwrap_or(i32::MAX));
        if !renewal {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = spec.renew_time.clone();
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        let params = PostParams::default();
        let written = if exists {
            timely(self.leases.replace(self.name, &params, &lease)).await
        } else {
            timely(self.leases.create(&params, &lease)).await
        };
        match written {
            Ok(_) => self.renewed = now,
            Err(error) if error.code() == Some(409) && !renewal => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(true)
    }
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}
