//! What the process uses, read at each scrape.

use std::{fmt, fs, time::SystemTime};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, counter::ConstCounter},
};
use rustix::{
    param::{clock_ticks_per_second, page_size},
    process::{Resource, getrlimit},
};

#[derive(Debug)]
pub(super) struct Usage {
    started: SystemTime,
}

impl Usage {
    pub fn new() -> Self {
        Self { started: SystemTime::now() }
    }
}

impl Collector for Usage {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        // Where there is no /proc, the series that need it are left out.
        let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
        // Numbered as in proc(5). The second field is the program's name, which may hold anything.
        let field = |number: usize| stat.rsplit_once(") ")?.1.split(' ').nth(number - 3)?.parse::<u64>().ok();

        if let Some((user, system)) = field(14).zip(field(15)) {
            let help = "CPU time used, in user and system mode.";
            let counter =
                encoder.encode_descriptor("process_cpu_seconds", help, None, MetricType::Counter)?;
            ConstCounter::new((user + system) as f64 / clock_ticks_per_second() as f64).encode(counter)?;
        }
        let resident = field(24).map(|pages| pages * page_size() as u64);
        let open = fs::read_dir("/proc/self/fd").ok().map(|entries| entries.count() as u64);
        let runtime = tokio::runtime::Handle::try_current().ok();
        let tasks = runtime.map(|runtime| runtime.metrics().num_alive_tasks() as u64);
        for (name, help, value) in [
            ("process_resident_memory_bytes", "Resident memory.", resident),
            ("process_threads", "Operating-system threads.", field(20)),
            ("process_tasks", "Asynchronous tasks that have not ended.", tasks),
            ("process_open_fds", "Open file descriptors.", open),
            ("process_max_fds", "The limit on open file descriptors.", getrlimit(Resource::Nofile).current),
            (
                "process_start_time_seconds",
                "When the process started.",
                Some(super::unix_seconds(self.started)),
            ),
        ] {
            if let Some(value) = value {
                encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?;
            }
        }
        Ok(())
    }
}
