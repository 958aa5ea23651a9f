from typing import Annotated

import typer

from firstsight.errors import FirstsightError


def bandit(
    arm: Annotated[
        list[str] | None,
        typer.Option(metavar="R,R,...", help="What an arm pays in each state; repeatable."),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="Instead, a shared project of this many steps.")
    ] = None,
    share: Annotated[
        float, typer.Option(metavar="A", help="The part of the project that its finisher takes.")
    ] = 0.5,
    p: Annotated[
        float, typer.Option("--p", metavar="P", help="The chance that a pull advances an arm.")
    ] = 1.0,
    discount: Annotated[float, typer.Option(metavar="B", help="Per turn.")] = 0.9,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Solve the two-player bandit: does it pay two defenders to work together?"""
    import json

    from firstsight.defence.bandit import Arm, project, solve

    if bool(arm) == (steps is not None):
        raise FirstsightError("give either --arm, such as --arm 5,3,1, or --steps")
    try:
        arms = [Arm([float(reward) for reward in text.split(",")], p) for text in arm or []]
    except ValueError:
        raise FirstsightError("--arm takes numbers with commas between, such as 5,3,1") from None
    found = solve(arms or [project(steps or 0, share, p)], discount)
    if as_json:
        pairs = {"equilibrium": found.equilibrium._asdict(), "myopic": found.myopic._asdict()}
        print(json.dumps(vars(found) | pairs))
        return
    for name, values in (("In equilibrium", found.equilibrium), ("Myopically", found.myopic)):
        print(f"{name}, the first player earns {values.mover:.6g}, the second {values.other:.6g}.")
    print(f"Passing once against a myopic player earns {found.passing:.6g}.")
    print(f"Together they can earn {found.team_best:.6g} at most.")
    print("First move: " + ", ".join(f"{m} {chance:.1%}" for m, chance in found.first_move.items()))
    for claim, holds in (
        ("Myopic play is an equilibrium", found.myopic_is_equilibrium),
        ("Myopic play is best for the team", found.myopic_is_best_for_team),
        ("The first player is ahead", found.first_player_leads),
        ("Both always work", found.cooperation),
    ):
        print(f"{claim}: {'yes' if holds else 'no'}")
