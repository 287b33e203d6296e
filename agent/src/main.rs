use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// All traffic passes through one tunnel, whose streams share one lock. More threads would only contend.
#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    spokewire_runtime::status::exit_code(spokewire_agent::run(spokewire_agent::Options::parse()).await)
}
