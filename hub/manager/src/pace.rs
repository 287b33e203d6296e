//! A rate limit that allows a burst, and whose whole state is one instant.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Clone, Copy)]
pub struct Rate {
    pub interval: Duration,
    pub burst: u32,
}

/// When the whole burst will be available again.
pub struct Pace(Instant);

impl Pace {
    pub fn new() -> Self {
        Self(Instant::now())
    }

    /// How long until one more is allowed.
    pub fn delay(&self, rate: Rate) -> Duration {
        (self.0 - Instant::now()).saturating_sub(rate.interval * (rate.burst - 1))
    }

    /// Counts one more, and says how long it must wait.
    pub fn reserve(&mut self, rate: Rate) -> Duration {
        let delay = self.delay(rate);
        self.0 = self.0.max(Instant::now()) + rate.interval;
        delay
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn allows_the_burst_and_then_the_rate() {
        let rate = Rate { interval: Duration::from_secs(2), burst: 3 };
        let (mut pace, start) = (Pace::new(), Instant::now());
        let mut times = Vec::new();
        for _ in 0..6 {
            tokio::time::sleep(pace.reserve(rate)).await;
            times.push(start.elapsed().as_secs());
        }
        assert_eq!(times, [0, 0, 0, 2, 4, 6]);
    }
}
