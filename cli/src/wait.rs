use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, timeout_at};

/// The answer to one look at a condition.
pub enum Poll<T> {
    Done(T),
    /// Not yet, and why.
    Pending(String),
}

/// Looks again and again, ever less often. An error ends the wait at once.
pub async fn until<T, F>(what: &str, limit: Duration, mut look: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<Poll<T>>>,
{
    let start = Instant::now();
    let mut state = "no answer".to_owned();
    while start.elapsed() < limit {
        match timeout_at(start + limit, look()).await {
            Ok(Ok(Poll::Done(value))) => return Ok(value),
            Ok(Ok(Poll::Pending(why))) => state = why,
            Ok(Err(error)) => return Err(error),
            Err(_) => break,
        }
        sleep((start.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_secs(1))).await;
    }
    anyhow::bail!("gave up after {} waiting for {what}: {state}", humantime::format_duration(limit))
}

/// Reads a flag's value, such as `90s` or `1h30m`.
pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(10 * 366 * 86_400);
    let parsed = humantime::parse_duration(text.trim()).ok();
    let sensible = parsed.filter(|duration| !duration.is_zero() && *duration <= LONGEST);
    sensible.ok_or_else(|| {
        "write a time with its unit, such as 90s, 5m or 7d: above zero, and at most 10 years".to_owned()
    })
}
