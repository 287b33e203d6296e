//! The reference of commands and flags, from the same source as `--help`.

use clap::{Arg, Command};

pub fn markdown(mut root: Command) -> String {
    root.build();
    let title = "# Commands\n\n<!-- Written by `make generate` from the command line's help. -->\n\n\
                 [The command line](cli.md) explains how they fit together. Every command takes these flags:\n\n";
    let mut text = title.to_owned() + &table(root.get_arguments().filter(|arg| arg.is_global_set()));
    sections(&root, &mut text);
    text
}

fn sections(parent: &Command, text: &mut String) {
    for command in
        parent.get_subcommands().filter(|command| !command.is_hide_set() && command.get_name() != "help")
    {
        if command.has_subcommands() {
            sections(command, text);
            continue;
        }
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        *text += &format!("\n## {}\n\n{about}.\n\n", command.get_bin_name().unwrap_or_default());
        *text += &table(command.get_arguments().filter(|arg| !arg.is_global_set() && arg.get_id() != "help"));
        if let Some(examples) = command.get_after_help().map(ToString::to_string) {
            let lines: Vec<&str> = examples.lines().skip(1).map(str::trim).collect();
            *text += &format!("\n```sh\n{}\n```\n", lines.join("\n"));
        }
    }
}

fn table<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    args.fold("| argument | meaning |\n|---|---|\n".to_owned(), |table, arg| {
        let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
        let mut meaning = arg.get_help().map(ToString::to_string).unwrap_or_default();
        if arg.get_action().takes_values() {
            let choices: Vec<String> =
                arg.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
            if !choices.is_empty() {
                meaning += &format!(" [one of: {}]", choices.join(", "));
            }
            if let Some(default) = arg.get_default_values().first().filter(|default| !default.is_empty()) {
                meaning += &format!(" [default: {}]", default.display());
            }
        }
        table + &format!("| `{short}{arg}` | {} |\n", meaning.replace('|', "\\|"))
    })
}
