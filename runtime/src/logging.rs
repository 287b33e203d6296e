//! One JSON object a line, on standard error.

use tracing::Level;
use tracing_subscriber::{Registry, filter::Targets, layer::SubscriberExt, reload, util::SubscriberInitExt};

/// The target of audit lines, which no log level hides.
pub const AUDIT: &str = "audit";

/// Changes the level while the process runs.
#[derive(Clone)]
pub struct LogLevel {
    own: Level,
    filter: reload::Handle<Targets, Registry>,
}

/// Call it once. Panics are logged too.
pub fn start(level: Level) -> anyhow::Result<LogLevel> {
    let (filter, handle) = reload::Layer::new(targets(level));
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false);
    tracing_subscriber::registry().with(filter).with(lines.with_writer(std::io::stderr)).try_init()?;
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "a task panicked")));
    Ok(LogLevel { own: level, filter: handle })
}

/// Dependencies are silent at every level: they log headers, and kube even warns with a response's body.
fn targets(level: Level) -> Targets {
    Targets::new().with_target("spokewire", level).with_target(AUDIT, Level::INFO)
}

pub fn parse_level(text: &str) -> Result<Level, &'static str> {
    match text.trim().to_ascii_lowercase().as_str() {
        "error" => Ok(Level::ERROR),
        "warn" | "warning" => Ok(Level::WARN),
        "info" => Ok(Level::INFO),
        "debug" => Ok(Level::DEBUG),
        "trace" => Ok(Level::TRACE),
        _ => Err("expected error, warn, info, debug or trace"),
    }
}

impl LogLevel {
    /// `None`, or a level that is not known, restores the one that the process started with.
    pub fn set(&self, level: Option<&str>) {
        let level = level.and_then(|text| parse_level(text).ok()).unwrap_or(self.own);
        let wanted = targets(level);
        if self.filter.clone_current().is_some_and(|current| current != wanted)
            && self.filter.reload(wanted).is_ok()
        {
            tracing::info!(log_level = level.as_str().to_ascii_lowercase(), "changed the log level");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_level_shows_dependencies_or_hides_the_audit() {
        for dependency in ["kube_client::client", "hyper::proto", "h2::codec", "rustls", "tower_http::trace"]
        {
            assert!(!targets(Level::TRACE).would_enable(dependency, &Level::WARN), "{dependency}");
        }
        assert!(targets(Level::DEBUG).would_enable(module_path!(), &Level::DEBUG));
        assert!(!targets(Level::WARN).would_enable(module_path!(), &Level::INFO));
        assert!(targets(Level::ERROR).would_enable(AUDIT, &Level::INFO));
    }
}
