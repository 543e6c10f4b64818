//! Each caller's rate of requests, and the count of those that are open.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use tokio::time::Instant;

use super::refusal::Refusal;
use crate::caller::Caller;
use crate::limits::Limits;
use crate::shared::lock;

const MINUTE: Duration = Duration::from_secs(60);

type Who = (Option<String>, String);

#[derive(Default)]
pub struct Quotas {
    callers: Mutex<HashMap<Who, Quota>>,
    open: AtomicUsize,
}

struct Quota {
    open: usize,
    /// Each request puts it off by its share of a minute.
    paid_until: Instant,
}

/// One open request.
pub struct Permit(Arc<Quotas>, Who);

impl Quotas {
    pub fn open(&self) -> usize {
        self.open.load(Relaxed)
    }

    pub fn admit(self: &Arc<Self>, caller: &Caller, limits: &Limits) -> Result<Permit, Refusal> {
        let (who, now) = ((caller.tenant.clone(), caller.id.clone()), Instant::now());
        let mut callers = lock(&self.callers);
        if self.open() >= limits.streams {
            let why = format!("the server has its limit of {} open streams", limits.streams);
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why));
        }
        let quota = callers.entry(who.clone()).or_insert(Quota { open: 0, paid_until: now });
        let share = MINUTE.checked_div(limits.requests_per_minute).unwrap_or(MINUTE * 2);
        let paid_until = quota.paid_until.max(now) + share;
        let why = if paid_until > now + MINUTE {
            format!("the limit is {} requests a minute", limits.requests_per_minute)
        } else if quota.open >= limits.streams_per_caller {
            format!("the limit is {} open streams for one caller", limits.streams_per_caller)
        } else {
            *quota = Quota { open: quota.open + 1, paid_until };
            self.open.fetch_add(1, Relaxed);
            return Ok(Permit(self.clone(), who));
        };
        Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, why))
    }

    pub fn forget_idle(&self) {
        let now = Instant::now();
        lock(&self.callers).retain(|_, quota| quota.open > 0 || quota.paid_until > now);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        lock(&self.0.callers).get_mut(&self.1).into_iter().for_each(|quota| quota.open -= 1);
        self.0.open.fetch_sub(1, Relaxed);
    }
}
