"""The subcommands of `sentilab`. Each has HELP, add_arguments and run."""
