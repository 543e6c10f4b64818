//! The messages and signals that are sent to an agent while it runs.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use tokio::sync::Notify;

use crate::values::{Message, Signal, StepPath, lock};

#[derive(Default)]
pub(crate) struct Inbox {
    mail: Mutex<Mail>,
    /// Tells whoever stores what arrives.
    pub arrived: Notify,
    /// Tells every step that waits for a signal.
    pub signalled: Notify,
    /// Held while a message is screened, so that each is screened once and they keep their order.
    pub screening: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Mail {
    /// All that were accepted, in this attempt and earlier ones. The first `read` have been taken.
    accepted: Vec<Message>,
    read: usize,
    /// Those that no guardrail has seen yet. `None` where there are no guardrails on input.
    unscreened: Option<VecDeque<Message>>,
    /// Those that an inner conversation took, and that the run's own history so still lacks.
    read_elsewhere: Vec<Message>,
    /// The unread signals, by name and in the order that they were sent.
    signals: BTreeMap<(String, StepPath), Signal>,
    unstored_signals: VecDeque<Signal>,
    is_closed: bool,
    /// Whether an earlier attempt has shown that no turn will read what is left.
    is_late: bool,
}

impl Inbox {
    pub fn accept(&self, message: Message) -> bool {
        let mut mail = lock(&self.mail);
        let is_open = !mail.is_closed;
        match &mut mail.unscreened {
            Some(unscreened) => unscreened.extend(is_open.then_some(message)),
            None => mail.accepted.extend(is_open.then_some(message)),
        }
        self.arrived.notify_one();
        is_open
    }

    /// Keeps every message back until it is [admitted](Self::admit).
    pub fn require_screening(&self) {
        let mail = &mut *lock(&self.mail);
        mail.unscreened = Some(std::mem::take(&mut mail.accepted).into());
    }

    pub fn first_unscreened(&self) -> Option<Message> {
        lock(&self.mail).unscreened.as_ref()?.front().cloned()
    }

    /// Accepts what the guardrails have left of the first unscreened message.
    pub fn admit(&self, screened: Option<Message>) {
        let mail = &mut *lock(&self.mail);
        mail.unscreened.as_mut().map(VecDeque::pop_front);
        mail.accepted.extend(screened);
        self.arrived.notify_one();
    }

    pub fn accept_signal(&self, signal: Signal) -> bool {
        let mut mail = lock(&self.mail);
        if !mail.is_closed {
            mail.unstored_signals.push_back(signal.clone());
            mail.signals.insert((signal.name.clone(), signal.path.clone()), signal);
            self.arrived.notify_one();
            self.signalled.notify_waiters();
        }
        !mail.is_closed
    }

    pub fn restore_signals(&self, stored: Vec<Signal>) {
        lock(&self.mail)
            .signals
            .extend(stored.into_iter().map(|it| ((it.name.clone(), it.path.clone()), it)));
    }

    /// Takes the first signal of this name that `fits`.
    pub fn take_signal(&self, name: &str, mut fits: impl FnMut(&Signal) -> bool) -> Option<Signal> {
        let signals = &mut lock(&self.mail).signals;
        let mut named = signals
            .range((name.to_owned(), StepPath::default())..)
            .take_while(|(_, it)| it.name == name);
        let key = named.find(|(_, signal)| fits(signal))?.0.clone();
        signals.remove(&key)
    }

    /// The first signal that no journal has yet. With `was_stored`, the one before it is struck off.
    pub fn unstored_signal(&self, was_stored: bool) -> Option<Signal> {
        let unstored = &mut lock(&self.mail).unstored_signals;
        unstored.pop_front_if(|_| was_stored);
        unstored.front().cloned()
    }

    pub fn accepted(&self) -> Vec<Message> {
        lock(&self.mail).accepted.clone()
    }

    /// Puts what earlier attempts accepted before what this one has.
    pub fn restore(&self, earlier: &[Message], is_late: bool) {
        let mut mail = lock(&self.mail);
        mail.accepted.splice(..0, earlier.iter().cloned());
        mail.is_late = is_late;
    }

    pub fn wants_turn(&self) -> bool {
        let mail = lock(&self.mail);
        mail.read < mail.accepted.len() && !mail.is_late
    }

    pub fn unread(&self) -> Vec<Message> {
        let mail = lock(&self.mail);
        mail.accepted[mail.read..].to_vec()
    }

    /// `message` may come from a journal that has it only as the result of a step.
    pub fn mark_read(&self, message: &Message, is_elsewhere: bool) {
        let Mail { accepted, read, read_elsewhere, .. } = &mut *lock(&self.mail);
        if accepted.get(*read) != Some(message) {
            accepted.insert(*read, message.clone());
        }
        *read += 1;
        read_elsewhere.extend(is_elsewhere.then(|| message.clone()));
    }

    pub fn take_read_elsewhere(&self) -> Vec<Message> {
        std::mem::take(&mut lock(&self.mail).read_elsewhere)
    }

    pub fn close(&self) {
        lock(&self.mail).is_closed = true;
    }
}
