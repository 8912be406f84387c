"""`hyprl explain`"""

import os
import unicodedata
from argparse import Namespace

from hyprl_spec import Spec, SpecLike, as_spec, suggest_name


def run_command(arguments: Namespace) -> int:
    source = arguments.spec
    if source.isalpha() and not os.path.isfile(source):
        from hyprl_envs import make_world  # a formula file does not need the worlds

        world = make_world(source)
        spec = bind_groups(as_spec(world.formula or "", world.groups), arguments)
        print(spec.explain(world.horizon))
    else:
        print(bind_groups(source, arguments).explain())
    return 0


def bind_groups(formula: SpecLike, arguments: Namespace) -> Spec:
    """Return the formula over the members that `--group` lists. Other groups stay unbound."""
    groups = {unicodedata.normalize("NFC", name): members for name, members in arguments.group}
    if len(groups) < len(arguments.group):
        raise ValueError("--group names one group twice. List its members once, as in robots=a,b.")
    spec = as_spec(formula, groups, outline=True)
    if unknown := groups.keys() - spec.groups.keys():
        variables = [quantifier.variable.name for quantifier in spec.document.prefix]
        name = min(unknown)
        raise ValueError(
            f"--group names '{name}', which no quantifier binds. {suggest_name(name, variables)}"
        )
    return spec
