//! Waiting for a condition, and making a failure explain itself.

use std::{
    cell::RefCell,
    fs, panic,
    path::PathBuf,
    sync::Once,
    time::{Duration, Instant},
};

use anyhow::Result;
use spokewire_cli::rig::Process;

const LOG_LINES: usize = 25;

thread_local! {
    static LOGS: RefCell<Vec<PathBuf>> = const { RefCell::new(Vec::new()) };
}

/// Prints the end of this process's log if the current test fails in any way.
pub fn show_on_failure(process: &Process) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            for file in LOGS.take() {
                let log = fs::read_to_string(&file).unwrap_or_default();
                let lines: Vec<&str> = log.lines().collect();
                let tail = lines[lines.len().saturating_sub(LOG_LINES)..].join("\n");
                eprintln!("---- end of {} ----\n{tail}", file.display());
            }
            report(panic);
        }));
    });
    LOGS.with_borrow_mut(|logs| {
        if !logs.contains(&process.log_file) {
            logs.push(process.log_file.clone());
        }
    });
}

/// `unwrap`, with the whole chain of causes.
pub trait Must<T> {
    fn must(self) -> T;
}

impl<T, E: Into<anyhow::Error>> Must<T> for Result<T, E> {
    #[track_caller]
    fn must(self) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("{:#}", error.into()),
        }
    }
}

/// Repeats `look` until it succeeds, for a minute at most. Inside, use `ensure!` and `?`.
pub async fn eventually<T>(what: &str, look: impl AsyncFnMut() -> Result<T>) -> T {
    within(Duration::from_secs(60), what, look).await
}

/// [`eventually`], where the deadline is part of the promise.
pub async fn within<T>(limit: Duration, what: &str, mut look: impl AsyncFnMut() -> Result<T>) -> T {
    let start = Instant::now();
    let mut state = "no answer".to_owned();
    while let Some(left) = limit.checked_sub(start.elapsed()) {
        match tokio::time::timeout(left, look()).await {
            Ok(Ok(value)) => return value,
            Ok(Err(error)) => state = format!("{error:#}"),
            Err(_) => break,
        }
        tokio::time::sleep(Duration::from_millis(25).max(start.elapsed() / 20)).await;
    }
    panic!("not within {limit:?}: {what}\nlast state: {state}");
}

/// Waits until the process's log holds `text`, and returns the first line that does.
pub async fn logged(process: &Process, text: &str) -> String {
    eventually(&format!("{} logs {text:?}", process.name), async || {
        let line = process.log().lines().find(|line| line.contains(text)).map(str::to_owned);
        line.ok_or_else(|| anyhow::anyhow!("{}", process.log_tail(3)))
    })
    .await
}

/// Asserts that `text` holds `part`.
#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: impl AsRef<str>) {
    let (text, part) = (text.as_ref(), part.as_ref());
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
