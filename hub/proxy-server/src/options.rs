use std::{net::IpAddr, num::NonZeroUsize, time::Duration};

use spokewire_runtime::{
    drain::DrainOptions,
    process::{self, ListenAddress},
};

#[derive(clap::Args, Debug)]
pub struct Options {
    #[command(flatten)]
    pub process: process::Options,
    #[command(flatten)]
    pub drain: DrainOptions,
    /// Where callers connect.
    #[arg(long, value_name = "ADDRESS", default_value = ":9092")]
    pub gateway_address: ListenAddress,
    /// Where agents connect.
    #[arg(long, value_name = "ADDRESS", default_value = ":8091")]
    pub tunnel_address: ListenAddress,
    /// Where other replicas and the manager connect.
    #[arg(long, value_name = "ADDRESS", default_value = ":8093")]
    pub peer_address: ListenAddress,
    /// Where konnectivity clients connect. Off by default.
    #[arg(long, value_name = "ADDRESS")]
    pub konnectivity_address: Option<ListenAddress>,
    /// The address at which other replicas reach this one.
    #[arg(long, value_name = "IP", env = "POD_IP", default_value = "127.0.0.1")]
    pub advertise_ip: IpAddr,
    /// How long to keep taking connections when stopping, while load balancers catch up.
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = humantime::parse_duration)]
    pub drain_delay: Duration,
    /// How much this replica may hold for readers that have stopped.
    #[arg(long, value_name = "MIB", default_value_t = 512, value_parser = clap::value_parser!(u32).range(1..))]
    pub buffer_budget_mib: u32,
    /// How many cores this replica may use. One does the most work for each core, so add replicas first.
    #[arg(long, value_name = "N", default_value = "1")]
    pub threads: NonZeroUsize,
}
