use std::process::ExitCode;

use clap::Parser;
use spokewire_cli::{command::Cli, output};

#[tokio::main]
async fn main() -> ExitCode {
    match Cli::parse().run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::Closed>() => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {}", output::describe(&error)));
            ExitCode::FAILURE
        }
    }
}
