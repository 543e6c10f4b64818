//! The queue between a run and whoever drives it.
//!
//! The consumer polls the run itself, so an event crosses no task or channel: it is pushed during
//! that poll and popped right after. A run that nobody observes builds no events at all.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::{Poll, Wake, Waker};

use super::listener::{Audience, Listener};
use super::stopwatch::Stopwatch;
use crate::values::{Event, EventMeta, RunId, StepPath, lock, unix_millis};

/// How many events may wait before their producers do.
const BACKLOG: usize = 15;

pub(crate) struct Sink {
    run_id: RunId,
    is_observed: AtomicBool,
    pub listeners: Audience,
    /// The queue's length, readable without its lock.
    waiting: AtomicUsize,
    queue: Arc<SharedQueue>,
}

#[derive(Default)]
struct SharedQueue(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    events: VecDeque<Event>,
    last_seq: u64,
    ended: bool,
    /// Whether the run has been polled since it was last woken.
    is_idle: bool,
    /// Set only while the consumer sleeps.
    consumer: Option<Waker>,
    producers: VecDeque<Waker>,
    stopwatches: Vec<Weak<Stopwatch>>,
}

/// What the consumer should do.
pub(crate) enum Next {
    Hear(Event),
    PollRun,
    Sleep,
}

impl Sink {
    pub fn new(run_id: RunId, is_streamed: bool, listeners: Vec<Listener>) -> Self {
        let is_observed = (is_streamed || !listeners.is_empty()).into();
        let (waiting, queue) = Default::default();
        Self { run_id, is_observed, listeners: Audience::new(listeners), waiting, queue }
    }

    /// An observed run is polled with this waker, so that a consumer that asks for the next event
    /// does not poll a run that has nothing to do.
    pub fn waker(&self) -> Waker {
        self.queue.clone().into()
    }

    pub fn is_observed(&self) -> bool {
        self.is_observed.load(Relaxed)
    }

    /// Lets the listeners of the nested agent at `path` hear the events inside it.
    pub fn listen_within(&self, path: &StepPath, listeners: Vec<Listener>) {
        self.is_observed.fetch_or(!listeners.is_empty(), Relaxed);
        listeners.into_iter().for_each(|listener| self.listeners.add_within(path, listener));
    }

    /// Has `stopwatch` stand still whenever the consumer is busy with an event.
    pub fn pause_with_consumer(&self, stopwatch: &Arc<Stopwatch>) {
        let stopwatches = &mut lock(&self.queue.0).stopwatches;
        stopwatches.retain(|known| known.strong_count() > 0);
        stopwatches.push(Arc::downgrade(stopwatch));
    }

    pub fn emit(&self, step: &StepPath, event: impl FnOnce(EventMeta) -> Event) {
        if let Some((mut queue, meta)) = self.number(step) {
            let event = event(meta);
            queue.ended = event.is_terminal();
            queue.events.push_back(event);
            self.waiting.store(queue.events.len(), Relaxed);
            wake_consumer(queue);
        }
    }

    /// The next event's details, with the queue that stays locked until it has that event.
    fn number(&self, step: &StepPath) -> Option<(MutexGuard<'_, Queue>, EventMeta)> {
        let mut queue =
            self.is_observed().then(|| lock(&self.queue.0)).filter(|queue| !queue.ended)?;
        queue.last_seq += 1;
        let (run_id, seq, step) = (self.run_id, queue.last_seq, step.clone());
        Some((queue, EventMeta { run_id, seq, time_ms: unix_millis(), step, replayed: false }))
    }

    /// After [`Next::Sleep`], the next event or wake-up of the run wakes `consumer`.
    pub fn next(&self, consumer: &Waker) -> Next {
        let mut queue = lock(&self.queue.0);
        let has_event = !queue.events.is_empty();
        for stopwatch in queue.stopwatches.iter().filter_map(Weak::upgrade) {
            stopwatch.update(|time| time.is_consumer_busy = has_event);
        }
        let Some(event) = queue.events.pop_front() else {
            if !std::mem::replace(&mut queue.is_idle, true) {
                return Next::PollRun;
            }
            queue.consumer = Some(consumer.clone());
            return Next::Sleep;
        };
        self.waiting.store(queue.events.len(), Relaxed);
        while queue.events.is_empty()
            && let Some(producer) = queue.producers.pop_front()
        {
            // It may be the run, whose waker takes this lock.
            drop(queue);
            producer.wake();
            queue = lock(&self.queue.0);
        }
        Next::Hear(event)
    }

    /// Whether the consumer is so far behind that producers should wait for it.
    pub fn is_full(&self) -> bool {
        self.waiting.load(Relaxed) > BACKLOG
    }

    /// Waits until the consumer has seen everything so far.
    pub fn drained(&self) -> impl Future<Output = ()> {
        // One wait is enough, or a busy producer could keep another waiting for ever.
        let mut awaited = None;
        std::future::poll_fn(move |cx| {
            if self.is_empty() {
                return Poll::Ready(());
            }
            let mut queue = lock(&self.queue.0);
            let seen = queue.last_seq - queue.events.len() as u64;
            if seen >= *awaited.get_or_insert(queue.last_seq) {
                return Poll::Ready(());
            }
            queue.producers.push_back(cx.waker().clone());
            Poll::Pending
        })
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.load(Relaxed) == 0
    }
}

impl Wake for SharedQueue {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut queue = lock(&self.0);
        queue.is_idle = false;
        wake_consumer(queue);
    }
}

fn wake_consumer(mut queue: MutexGuard<'_, Queue>) {
    if let Some(consumer) = queue.consumer.take() {
        drop(queue);
        consumer.wake();
    }
}
