import typer

from firstsight.cli.defend import bandit, init, plan, record, rules, simulate

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Model the network, plan its defence, and export rules.",
)
for command in (init.init, plan.plan, rules.rules, record.record, simulate.simulate, bandit.bandit):
    app.command()(command)
