//! The thread that owns the cache. It takes changes, and then holds still while it answers.
//!
//! The model borrows the cache, and on a large cluster it is too costly to build for each question.
//! So one model serves for a moment, while the changes wait.

use std::{
    cell::{Cell, OnceCell},
    mem::take,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc::Receiver},
    thread,
    time::{Duration, Instant, SystemTime},
};

use kube::core::Selector;
use typed_arena::Arena;

use super::{
    cache::{Cache, Change, Schedule, Scope},
    history::{Followed, History},
    metrics::Metrics,
    notices::{Notice, Notices},
    questions::{Arenas, Asked},
};
use crate::explain::{Explainer, usage::Usage};

/// How long a model is kept while changes wait, if questions keep coming.
const MAX_AGE: Duration = Duration::from_secs(2);
/// What has been asked stays in memory for as long as the model does.
const MAX_KEPT_BYTES: usize = 512 << 10;
const MAX_TIME_FOR_CHANGES: Duration = Duration::from_millis(400);
/// A burst of changes has ended once none comes for this long.
const QUIET: Duration = Duration::from_millis(2);
const LOOK_AGAIN: Duration = Duration::from_millis(250);

pub struct Model {
    cache: Cache,
    schedule: Schedule,
    inbox: Inbox,
    notices: Arc<Notices>,
    metrics: Arc<Metrics>,
    history: Arc<History>,
}

struct Inbox {
    changes: Receiver<Change>,
    next_change: Option<Change>,
    questions: Receiver<Asked>,
    /// Those that need a model with the changes that wait.
    deferred: Vec<Asked>,
}

impl Inbox {
    fn has_changes(&mut self) -> bool {
        self.next_change = self.next_change.take().or_else(|| self.changes.try_recv().ok());
        self.next_change.is_some()
    }

    fn take_change(&mut self) -> Option<Change> {
        self.next_change.take().or_else(|| self.changes.recv_timeout(QUIET).ok())
    }

    fn answer_next<'a, 'm>(
        &mut self,
        model: impl FnOnce() -> &'m Explainer<'a>,
        arenas: &Arenas<'a, '_>,
    ) -> bool
    where
        'a: 'm,
    {
        let Ok(asked) = self.questions.try_recv() else { return false };
        let is_current = !self.has_changes();
        self.deferred.extend(contained(|| asked.answer(model, arenas, is_current)));
        true
    }
}

/// A fault that one tenant's object brings out must not end everybody's answers. The panic is logged.
fn contained<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok().flatten()
}

impl Model {
    pub fn new(
        changes: Receiver<Change>,
        questions: Receiver<Asked>,
        notices: Arc<Notices>,
        metrics: Arc<Metrics>,
        history: Arc<History>,
    ) -> Self {
        let inbox = Inbox { changes, next_change: None, questions, deferred: Vec::new() };
        Self {
            cache: Cache::default(),
            schedule: Schedule::default(),
            inbox,
            notices,
            metrics,
            history,
        }
    }

    pub fn run(mut self) {
        loop {
            let began = Instant::now();
            while began.elapsed() < MAX_TIME_FOR_CHANGES
                && let Some(change) = self.inbox.take_change()
            {
                let followed = Followed::in_change(&change);
                self.schedule.note(self.cache.apply(change));
                self.history.observe(&self.cache.snapshot, self.cache.is_filled(), followed);
            }
            let is_filled = self.cache.is_filled();
            self.metrics.set_filled(is_filled);
            if is_filled {
                // On a busy cluster, changes wait again by the time that a survey has ended.
                if !self.inbox.has_changes() {
                    self.history.advance();
                }
                self.serve();
                continue;
            }
            self.notices.withdraw();
            self.schedule = Schedule::default();
            // Whoever asked then hears that the cache is not filled.
            self.inbox.deferred.clear();
            self.inbox.questions.try_iter().for_each(drop);
            if !self.inbox.has_changes() {
                thread::park();
            }
        }
    }

    /// Until the model has to be built anew.
    fn serve(&mut self) {
        let Self { cache, schedule, inbox, notices, metrics, history } = self;
        let manifests = Arena::new();
        let candidates = Arena::new();
        let arenas = Arenas { manifests: &manifests, candidates: &candidates, bytes: Cell::new(0) };
        let (built, began) = (OnceCell::new(), Instant::now());
        let model = || built.get_or_init(|| Explainer::new(&cache.snapshot));
        let mut last_asked = None;
        for asked in take(&mut inbox.deferred) {
            contained(|| asked.answer(model, &arenas, true));
            last_asked = Some(Instant::now());
        }
        let surveying = Instant::now();
        if let Some(scope) = schedule.take_due(surveying) {
            let (mut found, everything) = (Vec::new(), Selector::default());
            for waiting in model().waiting_in(|namespace| scope.includes(namespace), &everything) {
                found.extend(contained(|| {
                    Notice::of(model(), &waiting, cache.api_version(waiting.id))
                }));
                inbox.answer_next(model, &arenas);
            }
            notices.replace(&scope, found, surveying);
            if matches!(scope, Scope::Cluster) {
                let usage = Usage::of(model(), None, SystemTime::now());
                metrics.set_figures(notices, &usage);
                history.observe_hardware(&usage);
            }
            metrics.surveys.inc();
            schedule.done(&scope, surveying, surveying.elapsed());
        }
        loop {
            if !inbox.has_changes() {
                history.advance();
            }
            let has_answered = inbox.answer_next(model, &arenas);
            last_asked = has_answered.then(Instant::now).or(last_asked);
            let is_worth_keeping = began.elapsed() < MAX_AGE
                && last_asked.is_some_and(|asked| asked.elapsed() < LOOK_AGAIN);
            if (inbox.has_changes() && !is_worth_keeping)
                || !inbox.deferred.is_empty()
                || arenas.bytes.get() > MAX_KEPT_BYTES
                || schedule.is_due(Instant::now())
            {
                return;
            } else if !has_answered {
                thread::park_timeout(LOOK_AGAIN);
            }
        }
    }
}
