//! The cache's rules, against reviews whose timing the test controls.

use std::{
    collections::BTreeMap,
    future::{pending, ready},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{FutureExt, future::join_all};
use tokio::sync::oneshot;

use super::{
    Access, Unavailable, User,
    cache::{Cache, Key, Limits},
};

const HOUR: Duration = Duration::from_secs(3600);
const LIMITS: Limits = Limits {
    grant_lifetime: HOUR,
    refusal_lifetime: HOUR,
    timeout: HOUR,
    entries: 8,
    running: 2,
    waiting: 2,
};

fn cache(limits: Limits) -> Arc<Cache<u8>> {
    Cache::new("Test", limits, Default::default())
}

fn key(number: u8) -> Key {
    [number; 32]
}

async fn answer(cache: &Arc<Cache<u8>>, number: u8, review: Option<u8>) -> Result<Option<u8>, Unavailable> {
    cache.get(key(number), || ready(Ok(review))).await
}

/// Fills the strangers' queue with reviews that never end.
fn flood(cache: &Arc<Cache<u8>>) {
    for number in 100..104 {
        assert_eq!(cache.get(key(number), pending).now_or_never(), None);
    }
}

#[tokio::test]
async fn many_cold_callers_share_one_review() {
    let (cache, reviews) = (cache(LIMITS), AtomicUsize::new(0));
    let ask = || {
        reviews.fetch_add(1, Relaxed);
        ready(Ok(Some(7)))
    };
    let answers = join_all((0..500).map(|_| cache.get(key(1), ask))).await;
    assert!(answers.iter().all(|answer| *answer == Ok(Some(7))));
    assert_eq!(reviews.load(Relaxed), 1);
}

#[tokio::test]
async fn a_review_outlives_the_caller_that_started_it() {
    let (cache, (finish, finished)) = (cache(LIMITS), oneshot::channel());
    assert_eq!(cache.get(key(1), || finished.map(|value| Ok(value.ok()))).now_or_never(), None);
    finish.send(7).unwrap();
    assert_eq!(answer(&cache, 1, None).await, Ok(Some(7)));
}

#[tokio::test]
async fn grants_and_refusals_each_last_their_own_time() {
    let forgets_refusals = cache(Limits { refusal_lifetime: Duration::ZERO, ..LIMITS });
    assert_eq!(answer(&forgets_refusals, 1, None).await, Ok(None));
    assert_eq!(answer(&forgets_refusals, 1, Some(7)).await, Ok(Some(7)));
    assert_eq!(answer(&forgets_refusals, 1, None).await, Ok(Some(7)));

    let forgets_grants = cache(Limits { grant_lifetime: Duration::ZERO, ..LIMITS });
    assert_eq!(answer(&forgets_grants, 1, Some(7)).await, Ok(Some(7)));
    assert_eq!(answer(&forgets_grants, 1, None).await, Ok(None));
    assert_eq!(answer(&forgets_grants, 1, Some(7)).await, Ok(None));
}

#[tokio::test]
async fn a_failure_is_neither_access_nor_remembered() {
    let cache =
        cache(Limits { grant_lifetime: Duration::ZERO, timeout: Duration::from_millis(10), ..LIMITS });
    assert_eq!(answer(&cache, 1, Some(7)).await, Ok(Some(7)));
    let broken = || ready(Err(kube::Error::LinesCodecMaxLineLengthExceeded));
    assert_eq!(cache.get(key(1), broken).await, Err(Unavailable::Failed));
    assert_eq!(cache.get(key(1), pending).await, Err(Unavailable::TimedOut));
    assert_eq!(answer(&cache, 1, Some(8)).await, Ok(Some(8)));
}

#[tokio::test]
async fn strangers_neither_evict_nor_delay_a_cached_caller() {
    let cache = cache(LIMITS);
    assert_eq!(answer(&cache, 0, Some(7)).await, Ok(Some(7)));
    for number in 1..100 {
        answer(&cache, number, (number % 2 == 0).then_some(number)).await.unwrap();
    }
    flood(&cache);
    assert_eq!(answer(&cache, 0, None).now_or_never(), Some(Ok(Some(7))));
    // These two were past the bound on entries, so they are strangers again.
    for number in [98, 99] {
        assert_eq!(answer(&cache, number, None).now_or_never(), Some(Err(Unavailable::Overloaded)));
    }
}

#[tokio::test]
async fn an_expired_grant_is_renewed_past_a_flood() {
    let cache = cache(Limits { grant_lifetime: Duration::ZERO, ..LIMITS });
    assert_eq!(answer(&cache, 0, Some(7)).await, Ok(Some(7)));
    flood(&cache);
    assert_eq!(answer(&cache, 0, Some(8)).await, Ok(Some(8)));
}

#[tokio::test]
async fn only_a_few_reviews_run_at_once() {
    let (cache, running) = (cache(LIMITS), Arc::new(AtomicUsize::new(0)));
    let review = |running: Arc<AtomicUsize>| async move {
        let beside = running.fetch_add(1, Relaxed);
        tokio::task::yield_now().await;
        running.fetch_sub(1, Relaxed);
        Ok(u8::try_from(beside + 1).ok())
    };
    let answers = join_all((0..4).map(|number| cache.get(key(number), || review(running.clone())))).await;
    assert_eq!(answers.into_iter().map(Result::unwrap).max(), Some(Some(2)));
}

#[tokio::test]
async fn a_grant_in_use_is_reviewed_again_before_it_expires() {
    let cache = cache(Limits { grant_lifetime: Duration::from_secs(4), ..LIMITS });
    assert_eq!(answer(&cache, 0, Some(7)).await, Ok(Some(7)));
    let mut polls = tokio::time::interval(Duration::from_millis(10));
    // Every answer comes at once, the one that follows the revocation too.
    while answer(&cache, 0, None).now_or_never().unwrap() == Ok(Some(7)) {
        polls.tick().await;
    }
    assert_eq!(answer(&cache, 0, Some(7)).await, Ok(None));
}

#[test]
fn no_two_questions_share_a_key() {
    let list = |texts: &[&str]| texts.iter().map(|text| text.to_string()).collect::<Vec<_>>();
    let user = |name: &str, uid: &str, groups, extra: &[(&str, &[&str])]| {
        let extra: BTreeMap<_, _> =
            extra.iter().map(|(key, values)| (key.to_string(), list(values))).collect();
        User::new(name.into(), uid.into(), list(groups), extra)
    };
    let users = [
        user("ab", "", &[], &[]),
        user("a", "b", &[], &[]),
        user("a", "", &["b"], &[]),
        user("a", "", &["b", "c"], &[]),
        user("a", "", &["bc"], &[]),
        user("a", "", &[], &[("b", &["c"])]),
        user("a", "", &[], &[("b", &[]), ("c", &[])]),
    ];
    let spoke = |subresource, name| Access::Resource {
        verb: "use",
        group: "spokewire.io",
        resource: "spokes",
        subresource,
        namespace: "",
        name,
    };
    let accesses = [
        spoke("proxy", "a"),
        spoke("services", "a"),
        spoke("proxya", ""),
        Access::Path { verb: "use", path: "a" },
    ];
    let keys: std::collections::HashSet<_> =
        users.iter().flat_map(|user| accesses.map(|access| access.key(user))).collect();
    assert_eq!(keys.len(), users.len() * accesses.len());
}

#[test]
fn an_access_review_carries_the_whole_identity() {
    let extra = BTreeMap::from([("scopes".to_owned(), vec!["read".to_owned()])]);
    let user = User::new("ada".into(), "42".into(), vec!["ops".into()], extra);
    let spec = serde_json::to_value(Access::Path { verb: "get", path: "/metrics" }.spec(&user)).unwrap();
    let asked = serde_json::json!({"verb": "get", "path": "/metrics"});
    let whole = serde_json::json!({"user": "ada", "uid": "42", "groups": ["ops"], "extra": {"scopes": ["read"]}, "nonResourceAttributes": asked});
    assert_eq!(spec, whole);
}
