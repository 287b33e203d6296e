//! Spreads tunnels over the replicas again. A replica can only ask an agent to dial anew: the load balancer
//! decides where that lands.

use std::{sync::Arc, time::Duration};

use crate::Hub;

const INTERVAL: Duration = Duration::from_secs(5);
/// The pause doubles up to this while the load balancer keeps sending agents back.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// A new tunnel is left alone, since the replicas may still be coming up.
const SETTLED: Duration = Duration::from_secs(15);

/// Moves a few agents at a time while this replica holds clearly more than its share.
pub async fn rebalance(hub: Arc<Hub>) {
    let mut pace = Pace::default();
    while hub.drain.begun.run_until_cancelled(tokio::time::sleep(INTERVAL)).await.is_some() {
        let (others, entries) = (hub.peers.loads(), hub.directory.all());
        let own = entries.iter().filter(|entry| entry.summary().is_some()).count();
        let mut movable: Vec<_> = entries.iter().flat_map(|entry| entry.movable_tunnels()).collect();
        movable.retain(|tunnel| tunnel.opened.elapsed() >= SETTLED);
        movable.sort_by_key(|tunnel| tunnel.opened);
        movable.truncate(to_move(own, &others));
        if !movable.is_empty() && pace.allows(own, others.len()) {
            movable.iter().for_each(|tunnel| tunnel.replace.notify_one());
        }
    }
}

fn to_move(own: usize, others: &[usize]) -> usize {
    let share = (own + others.iter().sum::<usize>()).div_ceil(others.len() + 1);
    own.saturating_sub(share + share / 4 + 1).min(own / 20 + 2)
}

#[derive(Default)]
struct Pace {
    /// This replica's load and the number of others, when it last moved agents.
    last: (usize, usize),
    pause: Duration,
    waited: Duration,
}

impl Pace {
    /// Asked once in each interval that has agents to move.
    fn allows(&mut self, own: usize, others: usize) -> bool {
        let in_vain = own >= self.last.0 && others == self.last.1;
        self.waited += INTERVAL;
        if in_vain && self.waited < self.pause {
            return false;
        }
        let pause = if in_vain { (self.pause * 2).min(LONGEST_PAUSE) } else { INTERVAL };
        *self = Self { last: (own, others), pause, waited: Duration::ZERO };
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_excess_is_moved_and_only_a_little_at_a_time() {
        assert_eq!(to_move(1000, &[]), 0);
        assert_eq!(to_move(3, &[0]), 0);
        assert_eq!(to_move(600, &[400]), 0);
        assert_eq!(to_move(10, &[0]), 2);
        assert_eq!(to_move(1000, &[1000, 0]), 52);
    }

    #[test]
    fn moves_grow_rare_while_they_change_nothing() {
        let mut pace = Pace::default();
        let moves: Vec<_> = (0..20).filter(|_| pace.allows(100, 1)).collect();
        assert_eq!(moves, [0, 1, 3, 7, 15]);
        assert!(pace.allows(100, 2), "a new replica is worth a try");
        assert!((90..100).rev().all(|own| pace.allows(own, 2)));
    }
}
