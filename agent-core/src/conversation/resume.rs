//! Keeping an agent's start in the log, and its session right across attempts.

use serde_json::Value;
use serde_json::value::to_raw_value;

use super::open_session::OpenSession;
use super::state::Conversation;
use crate::engine::{Recall, Record, Scope, StepLog, journal_error};
use crate::values::{
    Ending, Error, ErrorKind, Fingerprint, Identity, Message, Result, Role, Save, Session, Start,
    State, StepKind, StepPath, clip, repair,
};

/// Is the same for the same input, in whatever order a map in it gave its keys.
pub(crate) fn input_fingerprint(input: &Message) -> u64 {
    as_json(input).map_or_else(|| input.digest(), Fingerprint::of_json)
}

fn as_json(input: &Message) -> Option<Value> {
    serde_json::from_str(&input.text()).ok().filter(|_| input.parts().len() == 1)
}

/// The message that an earlier attempt made of the same input, whose maps and sets may have had
/// another order then. Requests must not differ.
pub(crate) fn same_input(at: &Scope, input: Message) -> Message {
    let meaning = |input: &Message| as_json(input).as_ref().map(Fingerprint::of_meaning);
    let earlier =
        at.run.log().and_then(|log| log.earlier().start(&at.path)).map(|start| start.input);
    earlier
        .filter(|earlier| meaning(earlier).is_some() && meaning(earlier) == meaning(&input))
        .unwrap_or(input)
}

fn identity(agent: &str, start: &Start) -> Identity {
    let input = start.unscreened.unwrap_or_else(|| input_fingerprint(&start.input));
    let fingerprint = Fingerprint::of(&(input, start.mode, &start.session));
    Identity::new(
        StepKind::Agent,
        agent,
        fingerprint,
        &format!("on {:?}", clip(&start.input.text(), 200)),
    )
}

/// Stores the start of a run that a worker will take up. A run that is there already must be the same.
pub(crate) async fn queue(log: &dyn StepLog, agent: &str, start: Start) -> Result<()> {
    let root = StepPath::default();
    let stored = async {
        let is_another_s =
            |earlier: Start| start.tenant.is_some() && earlier.tenant != start.tenant;
        if log.earlier().start(&root).is_some_and(is_another_s) {
            return Err(Error::new(ErrorKind::Journal, "the run of this id is not of this tenant"));
        }
        let Recall::Nothing = log.enter(&root, identity(agent, &start))? else { return Ok(false) };
        let result = Some(to_raw_value(&Start { is_queued: true, ..start })?);
        log.record(&root, Record { result, may_retry: false, data: None, notes: Vec::new() })
            .await
            .map(|()| true)
    };
    let is_new = stored.await;
    let released = log
        .release(if matches!(is_new, Ok(true)) { Ending::Queued } else { Ending::Interrupted })
        .await;
    is_new.and(released)
}

/// An agent's entry in the log. The agent is under way until this is dropped.
pub(super) struct StartEntry {
    at: Scope,
    pub start: Start,
    pub is_new: bool,
    /// How many of the conversation's first messages are the session's own.
    kept: usize,
    /// Whether the history came from the application's loader, which can give it again.
    is_history_loaded: bool,
    /// How many of the messages that were sent to the agent are known to be stored.
    stored_mail: usize,
}

impl StartEntry {
    /// Finds what an earlier attempt started from, or else takes `fresh`. Nothing is written yet.
    pub fn enter(at: &Scope, log: &dyn StepLog, agent: &str, fresh: Start) -> Result<Self> {
        let recall = log.enter(&at.path, at.as_logged(identity(agent, &fresh)))?;
        let mut entry = Self {
            at: at.clone(),
            start: fresh,
            is_new: true,
            kept: 0,
            is_history_loaded: false,
            stored_mail: 0,
        };
        if let Recall::Finished(json, _) = recall {
            let mut earlier: Start = serde_json::from_str(json.get())
                .map_err(|why| journal_error(&at.path, why.into()))?;
            // A type may have been renamed since, so only a shorter list shows that one is missing.
            let given = &entry.start.data_types;
            let missing = earlier
                .data_types
                .iter()
                .filter(|name| given.len() < earlier.data_types.len() && !given.contains(name));
            let _ = at.run.frame.data.missing.set(missing.cloned().collect());
            at.run.handle().0.inbox.restore(&earlier.mail, earlier.is_mail_late);
            (entry.stored_mail, entry.is_new) = (earlier.mail.len(), earlier.is_queued);
            if earlier.unscreened.is_none() && entry.start.unscreened.is_some() {
                (earlier.input, earlier.unscreened) =
                    (entry.start.input.clone(), entry.start.unscreened);
            }
            entry.start = earlier;
        }
        Ok(entry)
    }

    /// Stores a new start. On a resume, it turns `session` back into what the run first saw.
    /// Either way `session` then holds the whole history, with `given` at its end.
    pub async fn open(&mut self, session: &mut Session, given: Vec<Message>) -> Result<()> {
        let (start, Session { messages, summary, data, version, .. }) = (&mut self.start, session);
        // A history that the application keeps may be quite different next time, so it is copied.
        let mut loaded = if *version == 0 { std::mem::take(messages) } else { Vec::new() };
        self.is_history_loaded = !loaded.is_empty();
        if self.is_new {
            loaded.extend(std::mem::take(&mut start.history).into_iter().chain(given));
            start.is_queued = false;
            (start.kept, start.history) = (messages.len(), loaded);
            (start.summary, start.data) = (summary.clone(), data.clone());
            loaded = Vec::new();
        } else if messages.len() < start.kept && (*version == 0 || start.digest.is_none()) {
            return Err(self.conflict("has lost messages that this run began with"));
        }
        messages.truncate(start.kept);
        *messages = repair(std::mem::take(messages))?;
        self.kept = messages.len();
        messages.extend_from_slice(&start.history);
        (*summary, *data) = (start.summary.clone(), start.data.clone());
        if self.is_new {
            start.digest = Some(Message::digest_all(messages));
            return self.write().await;
        }
        if start.digest.is_some_and(|digest| digest != Message::digest_all(messages)) {
            // A finished run has given up its copy, which the loader's history may still begin with.
            let mut digests = loaded
                .iter()
                .scan(1, |digest, it| Some((*digest = it.chain_digest(*digest), *digest).1));
            messages.extend(
                loaded
                    [..digests.position(|it| Some(it) == start.digest).map_or(0, |last| last + 1)]
                    .to_vec(),
            );
            self.at.run.log().inspect(|log| log.earlier().accept_other_history());
        }
        Ok(())
    }

    async fn write(&self) -> Result<()> {
        let (Some(log), shared) = (self.at.run.log(), &self.at.run.frame.shared) else {
            return Ok(());
        };
        let (result, notes) = (Some(to_raw_value(&self.start)?), shared.notes.take_unlogged());
        log.record(&self.at.path, Record { result, may_retry: false, data: None, notes }).await
    }

    async fn keep_signals(&self) -> Result<()> {
        let (inbox, mut was_stored) = (&self.at.run.handle().0.inbox, false);
        while let Some((log, signal)) = self.at.run.log().zip(inbox.unstored_signal(was_stored)) {
            was_stored = log.keep_signal(signal).await.map(|()| true)?;
        }
        Ok(())
    }

    /// Stores the messages and signals that were sent to the agent, if there are new ones.
    pub async fn keep_mail(&mut self) -> Result<()> {
        self.keep_signals().await?;
        let mail = self.at.run.handle().0.inbox.accepted();
        if mail.len() == self.stored_mail {
            return Ok(());
        }
        self.start.mail = mail;
        self.write().await.map(|()| self.stored_mail = self.start.mail.len())
    }

    /// Stores what the next attempt must know of how this one ended.
    pub async fn close(&mut self, ending: State, reason: Option<&str>) -> Result<()> {
        self.keep_signals().await?;
        let frame = &self.at.run.frame;
        if let Some(log) = self.at.run.log().filter(|_| ending == State::Done) {
            log.settle(&self.at.path).await?;
        }
        let is_final = frame.parent.is_none() && matches!(ending, State::Done | State::Cancelled);
        let drops_copy = is_final
            && self.is_history_loaded
            && !std::mem::take(&mut self.start.history).is_empty();
        self.start.cancelled =
            self.start.cancelled.take().or(reason.filter(|_| is_final).map(Into::into));

        let (inbox, known) = (&frame.handle.0.inbox, self.stored_mail);
        let is_late = ending == State::Done && inbox.wants_turn();
        (self.start.mail, self.start.is_mail_late) =
            (inbox.accepted(), self.start.is_mail_late || is_late);
        let has_news =
            is_late || self.start.mail.len() > known || frame.shared.notes.has_unlogged();
        if drops_copy || has_news || self.start.cancelled.is_some() {
            self.write().await
        } else {
            Ok(())
        }
    }

    /// Gives the session what this run added: in place of what an earlier attempt added if that is
    /// still its end, and otherwise after what other runs added meanwhile.
    pub async fn save(
        &mut self,
        open: &mut OpenSession,
        conversation: &Conversation,
        data: Value,
        is_done: bool,
    ) -> Result<()> {
        let mut stored = repair(open.stored.messages.clone())?;
        let is_held = |save: &&Save| {
            stored.get(save.from..save.to).map(Message::digest_all) == Some(save.digest)
        };
        let earlier = self.start.saves.iter().rev().find(is_held);
        let base = match earlier {
            Some(Save { data: Some(own), .. }) => own,
            Some(Save { kept_data: false, .. }) => &open.stored.data,
            _ => &self.start.data,
        };
        let (before, own) =
            conversation.messages().split_at(self.kept.min(conversation.messages().len()));
        let is_whole =
            |save: &&Save| save.is_final && save.skipped + save.to - save.from >= own.len();
        if earlier.filter(is_whole).is_some_and(|save| save.data.is_none() || *base == data) {
            return Ok(());
        }
        let is_final = is_done || self.start.cancelled.is_some();
        let (merged, has_clash) = merge(base, &data, &open.stored.data);
        let saved =
            |own: &[Message]| count_saved(own, self.start.saves.iter().filter(is_held), &stored);
        // Earlier versions saved long results cut.
        let same = saved(own).max(saved(&conversation.plain_from(before.len())));
        let (from, skipped) = match earlier {
            Some(save) if save.to == stored.len() => (save.from, save.skipped.min(same)),
            _ => (stored.len(), same),
        };
        let added = &own[skipped..];
        let (to, digest, kept_data) =
            (from + added.len(), Message::digest_all(added), merged != data);
        self.start.saves.push(Save {
            from,
            to,
            skipped,
            digest,
            is_final,
            data: Some(data),
            kept_data,
        });
        self.write().await?;

        stored.truncate(from);
        // The conversation may have set some of the session's messages aside.
        stored.iter_mut().zip(before).for_each(|(old, new)| old.clone_from(new));
        stored.extend_from_slice(added);
        let summary =
            if from == self.kept { conversation.summary() } else { open.stored.summary.as_ref() };
        open.save(stored, summary.cloned(), merged).await?;
        let why = "had a field of its data changed by this run and by another, whose value stays; the rest was saved";
        if has_clash { Err(self.conflict(why)) } else { Ok(()) }
    }

    fn conflict(&self, why: &str) -> Error {
        let id = self.start.session.as_deref().unwrap_or_default();
        Error::new(ErrorKind::Conflict, format!("session `{id}` {why}"))
    }
}

impl Drop for StartEntry {
    fn drop(&mut self) {
        self.at.run.log().inspect(|log| log.leave(&self.at.path, false));
    }
}

/// How many of a run's first messages its earlier `saves` have put in `stored` just as they are.
fn count_saved<'a>(
    own: &[Message],
    saves: impl Iterator<Item = &'a Save>,
    stored: &[Message],
) -> usize {
    // `None` is a message that was saved, and that another run has since set aside.
    let mut saved = Vec::new();
    for save in saves {
        saved.resize(save.skipped, None);
        saved.extend(stored[save.from..save.to].iter().map(Some));
    }
    let is_same = |(old, new): &(Option<&Message>, &Message)| old.is_none_or(|old| old == *new);
    let same = saved.into_iter().zip(own).take_while(is_same).count();
    // Results that differ now need their calls before them again.
    same - usize::from(same > 0 && own.get(same).is_some_and(|next| next.role() == Role::Tool))
}

/// Applies the changes from `base` to `ours` to `theirs`. True if both changed one field differently.
fn merge(base: &Value, ours: &Value, theirs: &Value) -> (Value, bool) {
    match (ours, theirs) {
        _ if ours == base => (theirs.clone(), false),
        _ if theirs == base => (ours.clone(), false),
        (Value::Object(our_fields), Value::Object(their_fields)) => {
            let (mut fields, mut has_clash) = (serde_json::Map::new(), false);
            for key in our_fields.keys().chain(their_fields.keys()) {
                let (field, clash) = merge(&base[key], &ours[key], &theirs[key]);
                has_clash |= clash;
                if !field.is_null()
                    || (our_fields.contains_key(key) && their_fields.contains_key(key))
                {
                    fields.insert(key.clone(), field);
                }
            }
            (fields.into(), has_clash)
        }
        _ => (theirs.clone(), true),
    }
}
