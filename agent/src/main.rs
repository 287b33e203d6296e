use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // All traffic passes through one tunnel, whose streams share one lock. More threads would only contend.
    spokewire_runtime::executor::run(1, spokewire_agent::run(spokewire_agent::Options::parse()))
}
